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
    /// What each process starts within its own ranges or calls of one name.
    Range(RangeChoice),
}

/// `NAME`, `NAME:5` or `NAME:5-8`, where `*` in the name stands for any text.
#[derive(Debug)]
pub(crate) struct RangeChoice {
    pub(crate) text: String,
    /// Those that the user gave apart from the name.
    pub(crate) occurrences: Option<Occurrences>,
}

/// One way to read a [`RangeChoice`].
pub(super) struct Reading<'a> {
    pub(super) name: &'a str,
    pub(super) is_pattern: bool,
    pub(super) is_call: bool,
    /// None if the user chose none.
    pub(super) occurrences: Option<Occurrences>,
}

impl RangeChoice {
    /// The first that the trace has counts, so that a range can be named `a*b` or `layer:3`.
    pub(super) fn readings(&self) -> [Reading<'_>; 3] {
        let whole = (self.text.as_str(), self.occurrences);
        let numbered = self
            .text
            .rsplit_once(':')
            .filter(|_| self.occurrences.is_none());
        let numbered =
            numbered.and_then(|(name, numbers)| Some((name, Some(numbers.parse().ok()?))));
        let reading = |(name, occurrences), is_pattern, is_call| Reading {
            name,
            is_pattern,
            is_call,
            occurrences,
        };
        let pattern = numbered.unwrap_or(whole);
        [
            reading(whole, false, false),
            reading(pattern, true, false),
            reading(pattern, true, true),
        ]
    }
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
    /// None for all that follow.
    pub(super) last: Option<usize>,
}

impl Default for Occurrences {
    fn default() -> Self {
        Self {
            first: 1,
            last: Some(1),
        }
    }
}

impl FromStr for Occurrences {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        match (first.parse(), last.parse()) {
            (Ok(first @ 1..), _) if last.is_empty() => Ok(Self { first, last: None }),
            (Ok(first @ 1..), Ok(last)) if first <= last => Ok(Self {
                first,
                last: Some(last),
            }),
            _ => Err("expected a number from 1 up, such as 3, or a rising pair such as 3-5 or 3-"),
        }
    }
}
