//! Whether a process records, and what other processes ask of its writer.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::record::{Label, Record, RecordKind};
use super::{Spool, Urgency};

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

// One word has the open gates and the start of the pause, so that threads which race to pause and
// resume agree on both. While a process records, the word is `ALL_GATES` and nothing else.
pub(super) const ALL_GATES: u64 = 15;
/// Something was recorded before this pause. The bits above are then the low ones of its start.
const AFTER_WINDOW: u64 = 16;
const TICKS_SHIFT: u32 = 5;

/// How long the pause in `state` has lasted. Zero if another core's clock was slightly ahead.
fn ticks_since(state: u64, now: u64) -> u64 {
    let difference = now.wrapping_sub(state >> TICKS_SHIFT) << TICKS_SHIFT;
    (difference.cast_signed() >> TICKS_SHIFT)
        .max(0)
        .cast_unsigned()
}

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

    /// Has `hook` called whenever recording starts again, by the thread that starts it.
    pub(crate) fn on_window(&self, hook: fn()) {
        self.on_window.get_or_init(|| hook);
    }

    /// Opens or closes a gate. `urgency` is for the record of a pause that this ends.
    pub(crate) fn set_gate(self: &Arc<Self>, gate: Gate, open: bool, urgency: Urgency) {
        if open {
            self.open_gate(gate, urgency);
        } else {
            self.close_gate(gate);
        }
    }

    pub(super) fn close_gate(&self, gate: Gate) {
        let header = self.header();
        header.was_paused.store(1, SeqCst);
        let _ = header.recording.fetch_update(SeqCst, SeqCst, |state| {
            let ends_window = state == ALL_GATES && self.pool().was_used();
            let since = if ends_window {
                self.ticks() << TICKS_SHIFT | AFTER_WINDOW
            } else {
                0
            };
            Some(state & !(gate as u64) | since)
        });
    }

    fn open_gate(self: &Arc<Self>, gate: Gate, urgency: Urgency) {
        let opens_all = |state: u64| (state | gate as u64) & ALL_GATES == ALL_GATES;
        // Read before the gate opens, so that no slice of the window begins inside the pause.
        let mut end = 0;
        let before = (self.header().recording).fetch_update(SeqCst, SeqCst, |state| {
            (state & gate as u64 == 0).then(|| {
                end = self.ticks();
                if opens_all(state) {
                    ALL_GATES
                } else {
                    state | gate as u64
                }
            })
        });
        let Some(paused) = before.ok().filter(|&state| opens_all(state)) else {
            return;
        };
        if paused & AFTER_WINDOW != 0 {
            let start = end.saturating_sub(ticks_since(paused, end));
            let record = Record {
                kind: RecordKind::Pause { start, end },
                label: Label::NONE,
            };
            self.producer().event(&record, urgency);
        }
        if let Some(hook) = self.on_window.get() {
            hook();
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_measured_whatever_the_clock_reads() {
        for start in [100, (1 << 59) - 3, u64::MAX - 10] {
            let state = start << TICKS_SHIFT | AFTER_WINDOW | Gate::Life as u64;
            assert_eq!(ticks_since(state, start + 7), 7);
            assert_eq!(ticks_since(state, start - 1), 0);
        }
    }
}
