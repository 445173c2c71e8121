//! Two slots for the writer's state, so that a death at any moment leaves one that is whole.
//!
//! The writer fills the spare slot, marks it pending with a receipt for the commit that it is about
//! to write, writes the commit, and makes the slot current. A recovery that finds a pending slot
//! looks in the file: the slot counts if its commit is there.

use std::io;
use std::sync::atomic::Ordering::SeqCst;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Spool;
use super::layout::{CheckpointArea, TooLarge};

const CURRENT_SLOT: u32 = 1;
const HAS_CURRENT: u32 = 2;
const SPARE_IS_PENDING: u32 = 4;

/// The spare slot, once it is filled.
#[must_use]
pub(crate) struct CheckpointSlot<'a>(&'a Spool);

impl Spool {
    fn checkpoint_state(&self) -> u32 {
        self.header().checkpoint_state.load(SeqCst)
    }

    fn spare(&self) -> &CheckpointArea {
        &self.layout().checkpoints[usize::from(self.checkpoint_state() & CURRENT_SLOT == 0)]
    }

    /// Fills the spare slot. `None` if the state does not fit.
    pub(crate) fn prepare_checkpoint(&self, state: &impl Serialize) -> Option<CheckpointSlot<'_>> {
        self.header()
            .checkpoint_state
            .fetch_and(!SPARE_IS_PENDING, SeqCst);
        self.spare()
            .state
            .store(state)
            .ok()
            .map(|()| CheckpointSlot(self))
    }

    /// The slot that was being committed when its writer died, with its receipt.
    pub(crate) fn pending_checkpoint<R: DeserializeOwned>(
        &self,
    ) -> io::Result<Option<(CheckpointSlot<'_>, R)>> {
        let is_pending = self.checkpoint_state() & SPARE_IS_PENDING != 0;
        is_pending
            .then(|| Ok((CheckpointSlot(self), self.spare().receipt.load()?)))
            .transpose()
    }

    pub(crate) fn current_checkpoint<T: DeserializeOwned>(&self) -> io::Result<Option<T>> {
        let state = self.checkpoint_state();
        let current = &self.layout().checkpoints[(state & CURRENT_SLOT) as usize];
        (state & HAS_CURRENT != 0)
            .then(|| current.state.load())
            .transpose()
    }
}

impl CheckpointSlot<'_> {
    pub(crate) fn mark_pending(&self, receipt: &impl Serialize) -> io::Result<()> {
        self.0
            .spare()
            .receipt
            .store(receipt)
            .map_err(|TooLarge| io::Error::other("a receipt is too large"))?;
        self.0
            .header()
            .checkpoint_state
            .fetch_or(SPARE_IS_PENDING, SeqCst);
        Ok(())
    }

    pub(crate) fn make_current(self) {
        let other = !self.0.checkpoint_state() & CURRENT_SLOT;
        self.0
            .header()
            .checkpoint_state
            .store(HAS_CURRENT | other, SeqCst);
    }
}
