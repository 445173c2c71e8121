//! Traces that keep only part of a run: size limits, rotation and the flight recorder.

mod parts;
pub(crate) mod plan;
mod ring;
mod series;

use serde::{Deserialize, Serialize};

pub(crate) use parts::{Parts, SeriesKind};
pub(crate) use ring::{Tail, assemble};
pub(crate) use series::Series;

/// A place in a series of parts.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct SeriesPosition {
    part: u32,
    offset: u64,
}
