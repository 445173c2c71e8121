//! Asks the launcher to watch each thread that uses a GPU.

use std::cell::Cell;
use std::sync::Arc;

use super::OwnPython;
use crate::spool::Spool;
use crate::spool::record::Observation;
use crate::spool::watch::Slot;
use crate::sys;

thread_local! {
    /// The spool in which this thread has asked, and the place that it got.
    static ASKED: Cell<(u32, Option<Slot>)> = const { Cell::new((0, None)) };
}

pub(crate) struct Watch {
    pub(crate) spool: Arc<Spool>,
    pub(crate) is_sampled: bool,
    pub(crate) python: Option<OwnPython>,
}

impl Watch {
    #[inline]
    pub(crate) fn this_thread(&self) {
        let slot = match ASKED.get() {
            (spool, slot) if spool == self.spool.id() => slot,
            _ => self.ask(),
        };
        // A thread that Python did not start gets another state each time that it calls Python.
        if let (true, Some(python), Some(slot)) = (self.is_sampled, &self.python, slot) {
            self.spool.set_python_state(slot, python.thread_state());
        }
    }

    #[cold]
    fn ask(&self) -> Option<Slot> {
        let stack = self.is_sampled.then(sys::stack_bounds).flatten();
        let slot = (self.spool).ask_for_watch(sys::thread_id(), stack.unwrap_or_default());
        ASKED.set((self.spool.id(), slot));
        if slot.is_none() {
            self.spool.producer().observe(&Observation::Unwatched);
        }
        slot
    }
}
