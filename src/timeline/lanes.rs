//! Keeps apart the slices that Perfetto would get wrong on one track.
//!
//! The importer sorts begins and ends by time, keeps the file's order for ties, and closes the
//! innermost slice at each end. So a partial overlap swaps ends, and so does a tie whose slices
//! stand in the wrong order. Both are silent.

use serde::{Deserialize, Serialize};

/// Past this many, each further overlapping slice gets a lane to itself, which costs no memory.
const REUSED_LANES: usize = 1024;

/// Rows of slices that follow one another, with no nesting.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Lanes {
    busy_until: Vec<u64>,
    single_use: u32,
}

impl Lanes {
    pub(crate) fn place(&mut self, start: u64, end: u64) -> u32 {
        if let Some(free) = self.busy_until.iter().position(|&busy| busy <= start) {
            self.busy_until[free] = end;
            return free as u32;
        }
        if self.busy_until.len() < REUSED_LANES {
            self.busy_until.push(end);
            return self.busy_until.len() as u32 - 1;
        }
        self.single_use = (self.single_use + 1) % (1 << 31);
        REUSED_LANES as u32 + self.single_use
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Interval {
    start: u64,
    end: u64,
}

impl Interval {
    fn hull(self, other: Self) -> Self {
        Self {
            start: self.start.min(other.start),
            end: self.end.max(other.end),
        }
    }

    /// Whether `new`, written later, lies apart from this span or around it.
    fn is_avoided_by(self, new: Self) -> bool {
        self.end <= new.start
            || new.end < self.start
            || (new.start < self.start && self.end <= new.end)
    }
}

const RECENT_SPANS: usize = 128;
/// How deep complete slices can nest.
const MAX_SPANS: usize = 2048;

/// What is on one row of nested slices, as far as it is needed to judge the next.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(into = "Option<Interval>", from = "Option<Interval>")]
pub(super) struct Nest {
    recent: Vec<Interval>,
    /// Covers the spans that are no longer known one by one.
    forgotten: Option<Interval>,
}

impl Nest {
    pub(super) fn admits(&self, start: u64, end: u64) -> bool {
        let new = Interval { start, end };
        self.forgotten
            .is_none_or(|forgotten| forgotten.is_avoided_by(new))
            && self
                .recent
                .iter()
                .all(|old| old.is_avoided_by(new) || (old.start <= start && end <= old.end))
    }

    #[inline(always)]
    pub(super) fn add(&mut self, start: u64, end: u64) {
        self.recent.push(Interval { start, end });
        if self.recent.len().is_multiple_of(RECENT_SPANS) {
            self.forget_oldest(start);
        }
    }

    /// Keeps the spans that reach past `start`, since the next slices may lie inside them.
    fn forget_oldest(&mut self, start: u64) {
        self.recent.sort_unstable_by_key(|span| span.end);
        let past = self.recent.partition_point(|span| span.end <= start);
        let crowded = self.recent.len() >= MAX_SPANS;
        let count = if crowded {
            MAX_SPANS / 2
        } else {
            past.min(self.recent.len() - RECENT_SPANS / 2)
        };
        self.forgotten = self
            .recent
            .drain(..count)
            .chain(self.forgotten)
            .reduce(Interval::hull);
    }
}

/// A checkpoint keeps only the hull, so that it stays small with thousands of threads.
impl From<Nest> for Option<Interval> {
    fn from(nest: Nest) -> Self {
        nest.recent
            .into_iter()
            .chain(nest.forgotten)
            .reduce(Interval::hull)
    }
}

impl From<Option<Interval>> for Nest {
    fn from(forgotten: Option<Interval>) -> Self {
        Self {
            recent: Vec::new(),
            forgotten,
        }
    }
}
