//! The table of options as command-line flags.

use std::collections::BTreeMap;
use std::ffi::OsString;

use anyhow::anyhow;
use clap::{Arg, ArgMatches, Command, value_parser};

use crate::options::{self, Options, Takes};

/// The flags that were given, as the variables that stand for them.
pub(super) struct Flags(pub(super) BTreeMap<String, OsString>);

impl Flags {
    /// A flag beats its variable.
    pub(super) fn options(&self) -> anyhow::Result<Options> {
        Options::read(|name| self.0.get(name).cloned().or_else(|| std::env::var_os(name))).map_err(
            |bad| {
                let variable = bad.setting.variable();
                let source = if self.0.contains_key(&variable) {
                    format!("--{}", bad.setting.flag)
                } else {
                    variable
                };
                anyhow!("{source}={}: {}", bad.value.display(), bad.reason)
            },
        )
    }
}

impl clap::Args for Flags {
    fn augment_args(command: Command) -> Command {
        let all = options::GROUPS.iter().flat_map(|(heading, settings)| {
            settings.iter().map(move |setting| (*heading, setting))
        });
        command.args(all.map(|(heading, setting)| {
            let flag = Arg::new(setting.flag)
                .long(setting.flag)
                .short(setting.short)
                .help(setting.help);
            let flag = flag
                .help_heading(heading)
                .value_parser(value_parser!(OsString))
                .overrides_with(setting.flag);
            match setting.takes {
                Takes::Switch(_) => flag
                    .value_name("no")
                    .num_args(0..=1)
                    .require_equals(true)
                    .default_missing_value("yes"),
                Takes::Text(name, _) => flag.value_name(name),
                Takes::Path(name, _) => flag.value_name(name).value_hint(clap::ValueHint::AnyPath),
            }
        }))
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
        Ok(Self(given.collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.extend(Self::from_arg_matches(matches)?.0);
        Ok(())
    }
}
