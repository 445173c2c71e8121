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

/// When a thread has waited for the GPU, as of one launch.
#[derive(Clone, Copy, Default)]
pub(super) struct Waits {
    /// The end of its last wait before the launch before.
    earlier_end: u64,
    /// The start of its first wait since that launch, or 0.
    first_start: u64,
    last_end: u64,
}

impl Waits {
    pub fn add(&mut self, time: Range<u64>) {
        if self.first_start == 0 {
            self.first_start = time.start;
        }
        self.last_end = time.end;
    }

    pub fn launched(&mut self) {
        (self.earlier_end, self.first_start) = (self.last_end, 0);
    }

    /// A launch has turned out to have waited until this time.
    pub fn add_launch(&mut self, end: u64) {
        self.earlier_end = self.earlier_end.max(end);
        self.last_end = self.last_end.max(end);
    }
}

/// How much of the time for which a launch was late is due to a lack of a core.
pub(super) struct Starved {
    pub total: u64,
    /// The part of that by which the thread was late for a wait.
    pub before_wait: u64,
}

impl Scheduling {
    /// A thread that had a core would have run ahead, ever since it last waited for the GPU.
    pub fn take_starved(&mut self, late: Range<u64>, waits: Waits) -> Starved {
        let (lead, since) = self.lead;
        let lead_after = |wait_end: u64| {
            let kept = if wait_end > since { 0 } else { lead };
            kept.saturating_add(self.no_core.total(&(since.max(wait_end)..late.start)))
        };
        // A wait may begin only when the GPU is idle already. The thread would have got there
        // sooner, but no further.
        let wait = waits.first_start.clamp(late.start, late.end);
        let before_wait = lead_after(waits.earlier_end)
            .saturating_add(self.no_core.total(&(late.start..wait)))
            .min(wait - late.start);
        let lead = lead_after(waits.last_end)
            .saturating_add(before_wait + self.no_core.total(&(wait..late.end)));
        let total = lead.min(late.end - late.start);
        self.lead = (lead - total, since.max(late.end));
        Starved { total, before_wait }
    }
}
