//! Perfetto's `TraceConfig`, read from its text format.
//!
//! ```
//! use rocfetto::{Tracer, config::TraceConfig};
//!
//! let config: TraceConfig = r#"
//!     data_sources { config {
//!       name: "track_event"
//!       track_event_config { disabled_categories: "debug*" }
//!     } }
//!     flush_period_ms: 250
//! "#.parse()?;
//! assert!(config.warnings().is_empty());
//!
//! let tracer = Tracer::builder().config(&config).writer(std::io::sink()).build()?;
//! assert!(!tracer.category("debug_cache").is_enabled());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod fields;
mod meaning;
pub(crate) mod spelling;
mod syntax;
#[cfg(test)]
mod tests;

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use crate::event::category;
use crate::tracer::{Builder, Filter, glob_matches};
use crate::writer::retention::plan::Plan;

/// The launcher hands the text on in one variable, and Linux limits that to 128 KiB.
const MAX_BYTES: usize = 64 << 10;

/// What a `TraceConfig` asks of a tracer: see [`Builder::config`].
///
/// The text may have up to 64 KiB, nested up to 16 deep. A field that Perfetto has and rocfetto
/// cannot honour gives a [warning](Self::warnings). Any other unknown field is an error.
#[derive(Clone, Debug, Default)]
pub struct TraceConfig {
    pub(crate) plan: Plan,
    pub(crate) output_path: Option<PathBuf>,
    pub(crate) categories: Vec<CategoryRule>,
    pub(crate) graph_sample: Option<NonZeroU32>,
    flush_period: Option<Duration>,
    compress: Option<bool>,
    warnings: Vec<Warning>,
}

/// One entry of `enabled_categories` or `disabled_categories`.
#[derive(Clone, Debug)]
pub(crate) struct CategoryRule {
    pub(crate) pattern: String,
    pub(crate) enables: bool,
    pub(crate) line: usize,
}

impl CategoryRule {
    pub(crate) fn matches_rocm(&self) -> bool {
        category::traced_names().any(|name| glob_matches(&self.pattern, name))
    }

    /// The category that a slip of the pen made into this one.
    pub(crate) fn misspells(&self) -> Option<&'static str> {
        spelling::nearest(&self.pattern, category::traced_names()).filter(|_| !self.matches_rocm())
    }
}

impl TraceConfig {
    /// Reads a file in UTF-8, or in UTF-16 with a byte-order mark.
    ///
    /// # Errors
    /// If the file cannot be read or is no valid config. The message starts with the path.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let config = read_text(path).and_then(|text| text.parse());
        config.map_err(|error| Error {
            path: Some(path.into()),
            ..error
        })
    }

    /// What the text asks for and will not get, in the order of its lines. Show these to the user.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    pub(crate) fn add_rules_to(&self, filter: &mut Filter) {
        for rule in &self.categories {
            let list = if rule.enables {
                &mut filter.enabled
            } else {
                &mut filter.disabled
            };
            list.push(rule.pattern.clone());
        }
    }
}

impl FromStr for TraceConfig {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        check_size(text.len())?;
        meaning::interpret(&syntax::parse(text)?)
    }
}

fn check_size(bytes: usize) -> Result<(), Error> {
    match bytes {
        ..=MAX_BYTES => Ok(()),
        _ => Err(Error::whole("a config may have at most 64 KiB")),
    }
}

/// Bytes that are not text become U+FFFD, which does no harm in a comment.
pub(crate) fn read_text(path: &Path) -> Result<String, Error> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::whole(format!("cannot read it: {error}")))?;
    check_size(bytes.len())?;
    // It goes by a byte-order mark, if there is one.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    Ok(text.into_owned())
}

impl Builder {
    /// Takes what the config sets: the categories, the buffer's size and fill policy, the duration,
    /// the flush period, compression, the file's size limit and its path. Later calls beat it, except
    /// that patterns and periods are added to its own.
    pub fn config(mut self, config: &TraceConfig) -> Self {
        config.add_rules_to(&mut self.filter);
        if config.plan.retention != Default::default() {
            self.plan.retention = config.plan.retention;
        }
        if !config.plan.periods.is_empty() {
            self = self.start_paused(false);
            self.plan.periods = config.plan.periods.clone();
        }
        if let Some(path) = &config.output_path {
            self = self.file(path);
        }
        if let Some(period) = config.flush_period {
            self = self.flush_period(period);
        }
        match config.compress {
            Some(compress) => self.compress(compress),
            None => self,
        }
    }
}

/// Why a config was refused.
#[derive(Clone, Debug)]
pub struct Error {
    path: Option<PathBuf>,
    line: Option<usize>,
    cause: String,
}

impl Error {
    fn at(line: usize, cause: impl Into<String>) -> Self {
        Self {
            line: Some(line),
            ..Self::whole(cause)
        }
    }

    fn whole(cause: impl Into<String>) -> Self {
        Self {
            path: None,
            line: None,
            cause: cause.into(),
        }
    }

    /// The line, counted from 1, unless the fault is in the file as a whole.
    pub fn line(&self) -> Option<usize> {
        self.line
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = &self.path {
            write!(f, "{}: ", path.display())?;
        }
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        f.write_str(&self.cause)
    }
}

impl std::error::Error for Error {}

/// A part of a config that has no effect.
#[derive(Clone, Debug)]
pub struct Warning {
    line: usize,
    message: String,
}

impl Warning {
    /// The line, counted from 1.
    pub fn line(&self) -> usize {
        self.line
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.message)
    }
}
