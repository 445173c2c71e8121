//! The table of options as command-line flags.

use std::collections::BTreeMap;
use std::ffi::OsString;

use anyhow::{anyhow, bail};
use clap::{Arg, ArgMatches, Command, value_parser};

use crate::capture::options::{self, RunOptions, Setting, Takes, environment, rocprofv3};

pub(in crate::cli) struct Flags {
    /// The flags that were given, as the variables that stand for them.
    pub(super) variables: BTreeMap<String, OsString>,
    /// What to say of a flag that only rocprofv3 has.
    refusal: Option<String>,
}

impl Flags {
    /// A flag beats its variable.
    pub(super) fn lookup(&self, variable: &str) -> Option<OsString> {
        (self.variables.get(variable).cloned()).or_else(|| environment(variable))
    }

    pub(in crate::cli) fn options(&self) -> anyhow::Result<RunOptions> {
        if let Some(refusal) = &self.refusal {
            bail!("{refusal}");
        }
        RunOptions::read(|name| self.lookup(name)).map_err(|bad| {
            if self.variables.contains_key(&bad.setting.variable()) {
                anyhow!(
                    "--{}={}: {}",
                    bad.setting.flag,
                    bad.value.display(),
                    bad.reason
                )
            } else {
                anyhow!("{bad}")
            }
        })
    }
}

fn flag(heading: &'static str, setting: &Setting) -> Arg {
    let aliases = rocprofv3::ALIASES
        .iter()
        .filter(|(_, ours)| *ours == setting.flag);
    let flag = Arg::new(setting.flag)
        .long(setting.flag)
        .short(setting.short)
        .aliases(aliases.map(|(theirs, _)| *theirs))
        .help(setting.help)
        .help_heading(Some(heading).filter(|heading| !["", "Options"].contains(heading)))
        .hide(heading.is_empty())
        .value_parser(value_parser!(OsString))
        .overrides_with(setting.flag);
    match setting.takes {
        Takes::Switch(_) | Takes::Category(_) => with_optional_value(flag.value_name("no")),
        Takes::SwitchOrText(name, _) => with_optional_value(flag.value_name(name)),
        Takes::Text(name, _) => flag.value_name(name),
        Takes::Path(name, _) => flag.value_name(name).value_hint(clap::ValueHint::AnyPath),
    }
}

fn with_optional_value(flag: Arg) -> Arg {
    (flag.num_args(0..=1).require_equals(true)).default_missing_value("yes")
}

/// rocprofv3's flags that we do not have: the name, the letter, and the advice.
fn lacking() -> impl Iterator<Item = (&'static str, Option<char>, &'static str)> {
    let all = rocprofv3::LACKING.iter().flat_map(|(flags, advice)| {
        flags.split_whitespace().map(|flag| {
            let (long, short) = flag.split_once('/').unwrap_or((flag, ""));
            (long, short.chars().next(), *advice)
        })
    });
    all.filter(|(long, ..)| options::settings().all(|setting| setting.flag != *long))
}

impl clap::Args for Flags {
    fn augment_args(command: Command) -> Command {
        let ours = options::GROUPS
            .iter()
            .flat_map(|(heading, settings)| settings.iter().map(|setting| flag(heading, setting)));
        let theirs = lacking().map(|(long, short, _)| {
            with_optional_value(Arg::new(long).long(long).short(short).hide(true))
                .overrides_with(long)
        });
        command.args(ours).args(theirs)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = options::settings().filter_map(|setting| {
            Some((
                setting.variable(),
                matches.get_one::<OsString>(setting.flag)?.clone(),
            ))
        });
        let refused = lacking().find(|(long, ..)| matches.contains_id(long));
        Ok(Self {
            variables: given.collect(),
            refusal: refused.map(|(long, _, advice)| {
                format!("rocprofv3's --{long} is not in rocfetto: {advice}")
            }),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
