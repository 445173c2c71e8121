//! Which part of a trace the user asks for.

use std::str::FromStr;

use crate::event::Process;

#[derive(Debug, Default)]
pub(crate) struct Selection {
    /// A process is kept if either list has it, or if both are empty.
    pub(crate) pids: Vec<u32>,
    pub(crate) ranks: Vec<u32>,
    pub(crate) span: TimeSelection,
}

impl Selection {
    pub(super) fn wants(&self, process: &Process) -> bool {
        (self.pids.is_empty() && self.ranks.is_empty())
            || self.pids.contains(&process.pid)
            || process.rank.is_some_and(|rank| self.ranks.contains(&rank))
    }
}

#[derive(Debug, Default)]
pub(crate) enum TimeSelection {
    #[default]
    All,
    /// Whatever runs between two moments.
    Between(Option<Edge>, Option<Edge>),
    /// What each process starts within its own marker ranges of this name.
    Range(String, Occurrences),
}

#[derive(Debug)]
pub(crate) enum Edge {
    Time(TimePoint),
    /// The start of the first marker of this name, or the end of the last.
    Marker(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum TimePoint {
    /// As the trace has it.
    Absolute(u64),
    /// Nanoseconds after the first event.
    Relative(u64),
    /// Of the way from the first event to the last.
    Percent(f64),
}

impl TimePoint {
    pub(super) fn resolve(self, (first, last): (u64, u64)) -> u64 {
        match self {
            Self::Absolute(time) => time,
            Self::Relative(nanos) => first.saturating_add(nanos),
            // A window does not hold its end, and this one must hold the last instant.
            Self::Percent(100.0) => last.saturating_add(1),
            Self::Percent(share) => {
                first.saturating_add(((last - first) as f64 * share / 100.0).round() as u64)
            }
        }
    }
}

/// The `first` to the `last` of the ranges of one name, in order of their starts, counting from 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Occurrences {
    pub(super) first: usize,
    pub(super) last: usize,
}

impl FromStr for Occurrences {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        match (first.parse(), last.parse()) {
            (Ok(first @ 1..), Ok(last)) if first <= last => Ok(Self { first, last }),
            _ => Err("expected a number from 1 up, such as 3, or a rising pair such as 3-5"),
        }
    }
}
