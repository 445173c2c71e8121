//! Which part of a run the trace keeps.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) retention: Retention,
    /// If there are any, the tracer records only during these, one after another.
    pub(crate) periods: Vec<Period>,
}

/// Sizes are bytes of trace file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Retention {
    #[default]
    Everything,
    /// Recording stops when the file is this large.
    Oldest(u64),
    /// A flight recorder.
    Newest(u64),
    /// A new file starts whenever one is this large.
    Rotate(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Period {
    pub(crate) delay: Duration,
    pub(crate) duration: Duration,
    /// Zero is for ever.
    pub(crate) repeat: u32,
}
