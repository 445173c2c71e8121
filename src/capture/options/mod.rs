//! The options of a traced run. Each is a flag of `rocfetto run` and a `ROCFETTO_*` variable.
//!
//! The launcher checks its flags here and passes them on as variables, and the tool library reads
//! those. So both ways of starting a trace go through one table.

mod config_file;
mod content;
pub(crate) mod handover;
pub(crate) mod keep;
mod omnitrace;
mod output;
mod output_path;
mod rank;
pub(crate) mod rocprofv3;
mod template;
#[cfg(test)]
mod tests;
pub(crate) mod thread_trace;
pub(crate) mod units;
mod unknown_variables;

use std::ffi::{OsStr, OsString};
use std::fmt;

pub(crate) use content::{Content, DeviceSource};
pub(crate) use output::OutputOptions;
pub(crate) use output_path::OutputPath;

use crate::event::category;
use crate::tracer::{Builder, Tracer};

/// Gives a variable's value.
pub(crate) type Lookup<'a> = &'a dyn Fn(&str) -> Option<OsString>;

/// The [`Lookup`] of this process's own environment.
pub(crate) fn environment(name: &str) -> Option<OsString> {
    std::env::var_os(name)
}

#[derive(Clone, Debug, Default)]
pub(crate) struct RunOptions {
    pub(crate) output: OutputOptions,
    pub(crate) content: Content,
    pub(crate) keep: keep::Keep,
    pub(crate) thread_trace: thread_trace::ThreadTrace,
    pub(crate) config: Option<config_file::ConfigFile>,
    /// What was asked for and has no effect.
    warnings: Vec<String>,
}

/// The settings under their headings in `--help`, which omits those without one. They are applied
/// in this order, so a later one beats an earlier.
pub(crate) const GROUPS: &[(&str, &[Setting])] = &[
    ("Options", config_file::SETTINGS),
    ("Output", output::SETTINGS),
    ("", rocprofv3::SETTINGS),
    ("What to trace", content::SYS_TRACE),
    ("What to trace", content::CATEGORY_SETTINGS),
    ("What to trace", content::SETTINGS),
    ("", rocprofv3::HSA_SETTINGS),
    ("What to keep", keep::SETTINGS),
    ("Thread trace (experimental)", thread_trace::SETTINGS),
];

/// One option.
pub(crate) struct Setting {
    /// Without its dashes.
    pub(crate) flag: &'static str,
    pub(crate) short: Option<char>,
    pub(crate) help: &'static str,
    pub(crate) takes: Takes,
}

/// What follows a flag, and where it goes. An error says what was expected.
pub(crate) enum Takes {
    /// `--flag`, or `--flag=no`.
    Switch(fn(&mut RunOptions, bool)),
    /// The same, for the category of this name.
    Category(&'static str),
    /// A switch that may have a value in place of `yes`, with the name of that.
    SwitchOrText(
        &'static str,
        fn(&mut RunOptions, &str) -> Result<(), String>,
    ),
    /// Text, with its name in `--help`.
    Text(
        &'static str,
        fn(&mut RunOptions, &str) -> Result<(), String>,
    ),
    /// A path, which need not be UTF-8.
    Path(
        &'static str,
        fn(&mut RunOptions, &OsStr) -> Result<(), String>,
    ),
}

const fn setting(flag: &'static str, help: &'static str, takes: Takes) -> Setting {
    Setting {
        flag,
        short: None,
        help,
        takes,
    }
}

impl Setting {
    const fn short(self, letter: char) -> Self {
        Self {
            short: Some(letter),
            ..self
        }
    }

    pub(crate) fn variable(&self) -> String {
        format!("ROCFETTO_{}", self.flag.to_uppercase().replace('-', "_"))
    }

    fn apply(&self, options: &mut RunOptions, value: &OsStr) -> Result<(), String> {
        let text = || value.to_str().map(str::trim).ok_or("expected UTF-8 text");
        match self.takes {
            Takes::Switch(set) => parse_switch(text()?).map(|on| set(options, on)),
            Takes::Category(name) => {
                parse_switch(text()?).map(|on| content::set(options, &[name], on))
            }
            Takes::Text(_, set) | Takes::SwitchOrText(_, set) => set(options, text()?),
            Takes::Path(_, set) => set(options, value),
        }
    }
}

pub(crate) fn parse_switch(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "y" | "t" | "yes" | "on" | "true" => Ok(true),
        "0" | "n" | "f" | "no" | "off" | "false" => Ok(false),
        _ => Err("expected yes or no".into()),
    }
}

pub(crate) fn settings() -> impl Iterator<Item = &'static Setting> {
    GROUPS.iter().flat_map(|(_, settings)| *settings)
}

/// A value that was refused.
pub(crate) struct Refusal {
    pub(crate) setting: &'static Setting,
    pub(crate) value: OsString,
    pub(crate) reason: String,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let variable = self.setting.variable();
        let value = self.value.display();
        write!(f, "{variable}={value}: {}", self.reason)
    }
}

impl RunOptions {
    /// Reads each setting's variable through `lookup`. An empty value counts as none.
    pub(crate) fn read(lookup: impl Fn(&str) -> Option<OsString>) -> Result<Self, Refusal> {
        let lookup = |name: &str| lookup(name).filter(|value| !value.is_empty());
        let mut options = Self::default();
        options.output.launcher = handover::Handover::read(&lookup);
        omnitrace::apply(&mut options, &lookup);
        if let (None, Some(text)) = (lookup("ROCFETTO_CONFIG"), lookup(handover::CONFIG_VARIABLE))
            && let Err(reason) = config_file::adopt(&mut options, text.to_string_lossy().into())
        {
            (options.warnings).push(format!("the launcher's config is ignored: {reason}"));
        }
        for setting in settings() {
            if let Some(value) = lookup(&setting.variable()) {
                setting
                    .apply(&mut options, &value)
                    .map_err(|reason| Refusal {
                        setting,
                        value,
                        reason,
                    })?;
            }
        }
        options.output.find_job(&lookup);
        Ok(options)
    }

    /// What has no effect, among these options and this process's variables.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let names = std::env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned());
        [unknown_variables::warnings(names), self.warnings.clone()].concat()
    }

    /// Gives each warning once in a job: not again after a launcher, and only on the first rank.
    pub(crate) fn warn(&self) {
        let said = std::env::var(handover::WARNED_VARIABLE).unwrap_or_default();
        for warning in self.warnings() {
            if self.output.is_first_traced_rank() && !said.contains(&warning) {
                crate::sys::say(&warning);
            }
        }
    }

    /// What was asked for, and has no effect without a launcher.
    pub(crate) fn needing_a_launcher(&self) -> impl Iterator<Item = &'static str> {
        let samples = "only `rocfetto run` takes CPU samples, so this trace has none";
        let metrics = "only `rocfetto run` reads GPU metrics, so this trace has none";
        let samples = self.content.sample_hertz.map(|_| samples);
        samples
            .into_iter()
            .chain(self.content.metrics_hertz.map(|_| metrics))
    }

    /// A warning about what was asked for, and needs hooks from the runtime's start.
    pub(crate) fn unseen_by_a_late_start(&self) -> Option<String> {
        let content = &self.content;
        let admits = |name| content.categories.admits(name);
        let asked = [
            ("--hsa-trace", admits(category::HSA_API)),
            ("--rccl-trace", admits(category::RCCL_API)),
            ("--torch-trace", admits(category::CPU_OP)),
            ("--kokkos-trace", admits(category::KOKKOS)),
            (
                "--device-source hsa",
                content.device_source == Some(DeviceSource::Hsa),
            ),
            ("--group-by-queue", content.group_by_queue),
            ("--att", self.thread_trace.is_on()),
        ];
        let flags = asked
            .into_iter()
            .filter_map(|(flag, is_on)| is_on.then_some(flag));
        let flags = Vec::from_iter(flags).join(", ");
        (!flags.is_empty()).then(|| {
            format!(
                "this trace starts late, and so does without {flags}; use `rocfetto run` for that"
            )
        })
    }

    /// A tracer with these options, less its output.
    pub(crate) fn builder(&self) -> Builder {
        let mut builder = Tracer::builder().correct_skew(self.content.correct_skew);
        if let Some(file) = &self.config {
            builder = builder.config(&file.config);
            builder.target = None;
        }
        builder.filter = self.content.categories.clone();
        if let Some(folder) = &self.output.spool_dir {
            builder = builder.spool_dir(folder);
        }
        if let Some(job) = self.output.job {
            builder = builder.rank(job.rank);
        }
        self.keep.apply(builder)
    }
}
