//! The times in which a process recorded nothing.

use std::ops::Range;

const MAX_PAUSES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Pauses {
    /// By process and start, once they are sorted.
    pauses: Vec<(usize, Range<u64>)>,
    pub overflowed: bool,
}

impl Pauses {
    pub fn add(&mut self, process: usize, pause: Range<u64>) {
        if self.pauses.len() < MAX_PAUSES {
            self.pauses.push((process, pause));
        } else {
            self.overflowed = true;
        }
    }

    /// Call it after the last [`Pauses::add`]. Pauses that overlap become one.
    pub fn sort(&mut self) {
        (self.pauses).sort_unstable_by_key(|(process, pause)| (*process, pause.start));
        self.pauses.dedup_by(|(process, next), (same, pause)| {
            let overlaps = process == same && next.start <= pause.end;
            if overlaps {
                pause.end = pause.end.max(next.end);
            }
            overlaps
        });
    }

    pub fn is_empty(&self) -> bool {
        self.pauses.is_empty()
    }

    /// The paused parts of a time, in order.
    pub fn within(
        &self,
        process: usize,
        time: &Range<u64>,
    ) -> impl DoubleEndedIterator<Item = Range<u64>> + use<'_> {
        let Range { start, end } = *time;
        let first = (self.pauses).partition_point(|(own, it)| (*own, it.end) <= (process, start));
        let count =
            self.pauses[first..].partition_point(|(own, it)| (*own, it.start) < (process, end));
        let pauses = self.pauses[first..][..count].iter();
        pauses.map(move |(_, pause)| pause.start.max(start)..pause.end.min(end))
    }

    #[inline]
    pub fn total(&self, process: usize, time: &Range<u64>) -> u64 {
        if self.is_empty() {
            return 0;
        }
        let lengths = (self.within(process, time)).map(|pause| pause.end - pause.start);
        lengths.sum()
    }
}
