//! How long any of several intervals lasted.

use std::ops::Range;

use super::names::WorkKind;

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

/// A GPU's busy time. Each moment counts once: as compute, or else communication, or else a copy,
/// or else an untimed replay.
#[derive(Default)]
pub(super) struct BusyTime {
    compute: Union,
    kernels: Union,
    timed: Union,
    all: Union,
}

impl BusyTime {
    #[inline]
    pub fn add(&mut self, interval: &Range<u64>, work: WorkKind) {
        self.all.add(interval);
        if work == WorkKind::Untimed {
            return;
        }
        self.timed.add(interval);
        if work != WorkKind::Copy {
            self.kernels.add(interval);
        }
        if work == WorkKind::Compute {
            self.compute.add(interval);
        }
    }

    pub fn end(&self) -> u64 {
        self.all.end
    }

    pub fn total(&self) -> u64 {
        self.all.length
    }

    /// Compute, exposed communication and exposed copies.
    pub fn split(&self) -> [u64; 3] {
        let (compute, kernels) = (self.compute.length, self.kernels.length);
        [compute, kernels - compute, self.timed.length - kernels]
    }

    pub fn untimed(&self) -> u64 {
        self.all.length - self.timed.length
    }
}
