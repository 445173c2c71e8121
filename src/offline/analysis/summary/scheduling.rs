//! When a thread was blocked, and when it had no core.

use std::collections::VecDeque;
use std::ops::Range;

use crate::offline::analysis::names::NameId;

/// Past this many, the older ones are joined in pairs.
const MAX_STRETCHES: usize = 1024;

/// Stretches of time in the order of their starts, each with how much of it counts.
#[derive(Default)]
pub(super) struct Stretches(VecDeque<(Range<u64>, u64)>);

impl Stretches {
    pub fn add(&mut self, time: Range<u64>) {
        if self.0.len() == MAX_STRETCHES {
            let older: Vec<_> = self.0.drain(..MAX_STRETCHES / 2).collect();
            for [(first, in_first), (second, in_second)] in older.as_chunks().0.iter().rev() {
                self.0
                    .push_front((first.start..second.end, in_first + in_second));
            }
        }
        // In a sound trace they do not overlap.
        let start = self
            .0
            .back()
            .map_or(0, |(last, _)| last.end)
            .max(time.start);
        if start < time.end {
            self.0.push_back((start..time.end, time.end - start));
        }
    }

    /// When each begins inside this time, and how much of it counts there. The latest first.
    #[inline]
    pub fn within(&self, time: &Range<u64>) -> impl Iterator<Item = (u64, u64)> {
        let latest_first = self
            .0
            .iter()
            .rev()
            .take_while(|(it, _)| it.end > time.start);
        let part = |(stretch, counted): &(Range<u64>, u64)| {
            let start = stretch.start.max(time.start);
            let common = stretch.end.min(time.end).saturating_sub(start);
            let whole = stretch.end - stretch.start;
            let part = u128::from(*counted) * u128::from(common) / u128::from(whole);
            (start, part as u64)
        };
        latest_first.map(part).filter(|&(_, part)| part > 0)
    }

    #[inline]
    pub fn total(&self, time: &Range<u64>) -> u64 {
        self.within(time).map(|(_, part)| part).sum()
    }
}

#[derive(Default)]
pub(super) struct Scheduling {
    pub blocked: Stretches,
    /// That of the state, once the thread has been in it.
    pub blocked_name: Option<NameId>,
    pub no_core: Stretches,
    /// How far ahead the thread would be if it had always had a core, and at what time.
    lead: (u64, u64),
}

impl Scheduling {
    /// How much of the time for which a launch was late is due to a lack of a core. A thread that
    /// had one would have run ahead, ever since it last waited for the GPU.
    pub fn take_starved(&mut self, late: Range<u64>, last_wait_end: u64) -> u64 {
        let (lead, since) = self.lead;
        let kept = if last_wait_end > since { 0 } else { lead };
        let before = self.no_core.total(&(since.max(last_wait_end)..late.start));
        let lead = kept
            .saturating_add(before)
            .saturating_add(self.no_core.total(&late));
        let starved = lead.min(late.end - late.start);
        self.lead = (lead - starved, since.max(late.end));
        starved
    }
}
