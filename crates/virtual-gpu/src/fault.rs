//! Faults that a test can plant, to show that a check can fail.

use std::ops::Range;
use std::str::FromStr;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    None,
    /// Kernels get no stamps.
    NoStamps,
    /// A kernel's stamps are 20 ns apart.
    ShortStamps,
    /// A kernel's end stamp is a second late.
    LongStamps,
    /// Kernels that fill or copy change nothing.
    LostWrites,
    /// No kernel ever ends.
    Hang,
}

impl FromStr for Fault {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Ok(match name {
            "none" => Self::None,
            "no-stamps" => Self::NoStamps,
            "short-stamps" => Self::ShortStamps,
            "long-stamps" => Self::LongStamps,
            "lost-writes" => Self::LostWrites,
            "hang" => Self::Hang,
            _ => return Err("there is no such fault"),
        })
    }
}

impl Fault {
    /// The times that are stamped on a kernel which ran at `time`.
    pub fn stamped(self, time: Range<u64>) -> Option<Range<u64>> {
        match self {
            Self::NoStamps => None,
            Self::ShortStamps => Some(time.start..time.start + 20),
            Self::LongStamps => Some(time.start..time.end + 1_000_000_000),
            _ => Some(time),
        }
    }
}
