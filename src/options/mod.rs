//! The options of a traced run. Each is a flag of `rocfetto run` and a `ROCFETTO_*` variable.
//!
//! The launcher checks its flags here and passes them on as variables, and the tool library reads
//! those. So both ways of starting a trace go through one table.

mod content;
pub(crate) mod keep;
mod output;
pub(crate) mod thread_trace;
pub(crate) mod units;

use std::ffi::{OsStr, OsString};

pub(crate) use content::{Content, DeviceSource};
pub(crate) use output::{OutputOptions, RUN_VARIABLE};

use crate::tracer::Builder;

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub(crate) output: OutputOptions,
    pub(crate) content: Content,
    pub(crate) keep: keep::Keep,
    pub(crate) thread_trace: thread_trace::ThreadTrace,
}

/// The settings under their headings in `--help`. They are applied in this order.
pub(crate) const GROUPS: &[(&str, &[Setting])] = &[
    ("Output", output::SETTINGS),
    ("What to trace", content::SETTINGS),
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
    Switch(fn(&mut Options, bool)),
    /// Text, with its name in `--help`.
    Text(&'static str, fn(&mut Options, &str) -> Result<(), String>),
    /// A path, which need not be UTF-8.
    Path(&'static str, fn(&mut Options, &OsStr) -> Result<(), String>),
}

impl Setting {
    pub(crate) fn variable(&self) -> String {
        format!("ROCFETTO_{}", self.flag.to_uppercase().replace('-', "_"))
    }

    fn apply(&self, options: &mut Options, value: &OsStr) -> Result<(), String> {
        let text = || value.to_str().map(str::trim).ok_or("expected UTF-8 text");
        match self.takes {
            Takes::Switch(set) => parse_switch(text()?).map(|on| set(options, on)),
            Takes::Text(_, set) => set(options, text()?),
            Takes::Path(_, set) => set(options, value),
        }
    }
}

fn parse_switch(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "y" | "yes" | "on" | "true" => Ok(true),
        "0" | "n" | "no" | "off" | "false" => Ok(false),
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

impl Options {
    /// Reads each setting's variable through `lookup`. An empty value counts as none.
    pub(crate) fn read(lookup: impl Fn(&str) -> Option<OsString>) -> Result<Self, Refusal> {
        let mut options = Self::default();
        for setting in settings() {
            if let Some(value) = lookup(&setting.variable()).filter(|value| !value.is_empty()) {
                setting
                    .apply(&mut options, &value)
                    .map_err(|reason| Refusal {
                        setting,
                        value,
                        reason,
                    })?;
            }
        }
        Ok(options)
    }

    /// A tracer with these options, less its output.
    pub(crate) fn builder(&self) -> Builder {
        let mut builder = Builder::default().correct_skew(self.content.correct_skew);
        builder.filter = self.content.categories.clone();
        if let Some(folder) = &self.output.spool_dir {
            builder = builder.spool_dir(folder);
        }
        self.keep.apply(builder)
    }
}
