//! Whether a process records, and what other processes ask of its writer.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::Spool;

/// A process records while all its gates are open. Each is opened and closed by one thing only, so
/// that a program's
/// `roctxProfilerResume` does not undo the user's `rocfetto stop`.
#[derive(Clone, Copy)]
pub(crate) enum Gate {
    /// Closed for good at the end.
    Life = 1,
    /// Pause and resume, `rocfetto start` and `stop`, and periods.
    Switch = 2,
    /// The program's roctx calls.
    Region = 4,
    /// The chosen range.
    Range = 8,
}

pub(super) const ALL_GATES: u32 = 15;

/// An order is a number that grows, such as the time at which it was given.
#[derive(Clone, Copy)]
pub(crate) enum Order {
    /// Start if the number is odd, and stop if it is even.
    Window,
    /// Write what a snapshot needs.
    Tail,
    /// Take a snapshot, if the rate allows.
    Snapshot,
}

impl Spool {
    /// False while paused, after the end, and in a forked child.
    #[inline(always)]
    pub(crate) fn is_recording(&self) -> bool {
        self.header().recording.load(Relaxed) == ALL_GATES
    }

    /// Whether recording has ever been paused, so that work may lack its launch.
    #[inline(always)]
    pub(crate) fn was_paused(&self) -> bool {
        self.header().was_paused.load(Relaxed) != 0
    }

    /// Pauses or resumes.
    pub(crate) fn set_recording(&self, recording: bool) {
        self.set_gate(Gate::Switch, recording);
    }

    pub(crate) fn set_gate(&self, gate: Gate, open: bool) {
        let header = self.header();
        if open {
            header.recording.fetch_or(gate as u32, SeqCst);
        } else {
            header.was_paused.store(1, SeqCst);
            header.recording.fetch_and(!(gate as u32), SeqCst);
        }
    }

    pub(crate) fn give_order(&self, order: Order, number: u64) {
        self.header().ordered[order as usize].fetch_max(number, SeqCst);
    }

    /// The latest order of this kind, unless it has been carried out.
    pub(crate) fn open_order(&self, order: Order) -> Option<u64> {
        let number = self.header().ordered[order as usize].load(SeqCst);
        (!self.has_obeyed(order, number)).then_some(number)
    }

    pub(crate) fn has_obeyed(&self, order: Order, number: u64) -> bool {
        self.header().obeyed[order as usize].load(SeqCst) >= number
    }

    pub(crate) fn mark_obeyed(&self, order: Order, number: u64) {
        self.header().obeyed[order as usize].fetch_max(number, SeqCst);
    }
}
