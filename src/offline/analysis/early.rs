//! Work that a skewed clock puts before its own launch. It has no arrow, as Perfetto draws none
//! that points back, but its correlation id says where it belongs.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::span::Span;

/// Such work is near its launch in the file.
const MAX_HELD: usize = 4096;

/// A process and a correlation id.
type Correlation = (usize, u64);

/// Holds work without an arrow back for a while, in case its launch follows.
#[derive(Default)]
pub(super) struct EarlyWork {
    held: VecDeque<(Correlation, Span)>,
    /// How many pieces are held for each id.
    counts: FxHashMap<Correlation, usize>,
}

impl EarlyWork {
    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    /// Returns the oldest work, if it had to make room.
    pub fn hold(&mut self, id: Correlation, work: Span) -> Option<Span> {
        self.held.push_back((id, work));
        *self.counts.entry(id).or_default() += 1;
        (self.held.len() > MAX_HELD).then(|| self.release())?
    }

    pub fn launched(&mut self, id: Correlation, flow: u64) {
        let count = self.counts.remove(&id).unwrap_or(0);
        let own = self.held.iter_mut().rev().filter(|(own, _)| *own == id);
        for (_, work) in own.take(count) {
            work.link = flow;
            work.linked = true;
            work.is_early = true;
        }
    }

    /// Gives up the oldest work.
    pub fn release(&mut self) -> Option<Span> {
        let (id, work) = self.held.pop_front()?;
        if !work.linked
            && let Some(count @ 2..) = self.counts.remove(&id)
        {
            self.counts.insert(id, count - 1);
        }
        Some(work)
    }
}
