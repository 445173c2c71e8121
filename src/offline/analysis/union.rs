//! How long any of several intervals lasted.

use std::ops::Range;

/// The length of a union of intervals that come in the order of their starts.
#[derive(Default)]
pub(crate) struct Union {
    pub length: u64,
    pub end: u64,
}

impl Union {
    pub fn add(&mut self, interval: &Range<u64>) {
        self.length += interval.end.saturating_sub(self.end.max(interval.start));
        self.end = self.end.max(interval.end);
    }
}
