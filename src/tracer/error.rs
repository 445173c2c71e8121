use std::{fmt, io};

use crate::event::Report;

/// Why a trace could not be started or written. Its message is whole, and its `source` is the
/// [`io::Error`] under it.
#[derive(Debug)]
pub struct Error {
    /// What was being done, unless the cause says it.
    context: Option<String>,
    cause: io::Error,
    report: Option<Box<Report>>,
}

impl Error {
    pub(crate) fn new(cause: io::Error, report: Option<Report>) -> Self {
        Self {
            context: None,
            cause,
            report: report.map(Box::new),
        }
    }

    /// The caller asked for something that cannot work.
    pub(super) fn misuse(message: &str) -> Self {
        Self::new(io::Error::new(io::ErrorKind::InvalidInput, message), None)
    }

    /// Puts `context` before the cause's message.
    pub(crate) fn while_doing(context: impl fmt::Display, cause: io::Error) -> Self {
        Self {
            context: Some(context.to_string()),
            ..Self::new(cause, None)
        }
    }

    /// The kind of the failure, such as [`io::ErrorKind::StorageFull`].
    pub fn kind(&self) -> io::ErrorKind {
        self.cause.kind()
    }

    /// What the trace holds and what it lost, if it was finished in spite of the error.
    pub fn report(&self) -> Option<&Report> {
        self.report.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.context {
            Some(context) => write!(f, "{context}: {}", self.cause),
            None => self.cause.fmt(f),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.cause)
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::new(error.kind(), error)
    }
}
