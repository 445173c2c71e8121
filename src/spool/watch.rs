//! How a process tells its launcher which threads and GPUs to watch, and how the launcher reports back.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

pub(crate) use super::layout::MAX_GPUS;
use super::layout::{WATCHED_THREADS, WatchSlot};
use super::producer::ProducerState;
use super::record::Observation;
use super::{Producer, Spool};

/// In place of a thread, while its slot is being filled.
const CLAIMED: u32 = u32::MAX;

/// A place in the list of watched threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot(usize);

/// Where a GPU is on the PCI bus.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PciAddress {
    pub(crate) domain: u32,
    /// Bus (8 bits) | device (5) | function (3).
    pub(crate) location: u16,
}

/// Tells an address from an empty place.
const HAS_ADDRESS: u64 = 1 << 63;

impl Spool {
    pub(crate) fn watch_gpu(&self, gpu: u16, address: PciAddress) {
        let word = HAS_ADDRESS | u64::from(address.domain) << 16 | u64::from(address.location);
        if let Some(place) = self.layout().watch_list.gpus.get(usize::from(gpu)) {
            place.store(word, Relaxed);
        }
    }

    pub(crate) fn watched_gpus(&self) -> impl Iterator<Item = (u16, PciAddress)> {
        let words = self
            .layout()
            .watch_list
            .gpus
            .iter()
            .map(|it| it.load(Relaxed));
        (0..).zip(words).filter(|it| it.1 != 0).map(|(gpu, word)| {
            let (domain, location) = ((word >> 16) as u32, word as u16);
            (gpu, PciAddress { domain, location })
        })
    }

    fn slot(&self, Slot(index): Slot) -> &WatchSlot {
        &self.layout().watch_list.threads[index]
    }

    /// `None` if the list is full.
    pub(crate) fn ask_for_watch(&self, tid: u32, stack: Range<u64>) -> Option<Slot> {
        let claim = |&slot: &Slot| {
            let owner = &self.slot(slot).tid;
            owner.compare_exchange(0, CLAIMED, AcqRel, Relaxed).is_ok()
        };
        let slot = (0..WATCHED_THREADS).map(Slot).find(claim)?;
        let place = self.slot(slot);
        place.stack[0].store(stack.start, Relaxed);
        place.stack[1].store(stack.end, Relaxed);
        place.python_state.store(0, Relaxed);
        place.tid.store(tid, Release);
        Some(slot)
    }

    pub(crate) fn watched_threads(&self) -> impl Iterator<Item = (Slot, u32)> {
        let slots = (0..WATCHED_THREADS).map(Slot);
        let threads = slots.map(|slot| (slot, self.slot(slot).tid.load(Acquire)));
        threads.filter(|&(_, tid)| tid != 0 && tid != CLAIMED)
    }

    /// Its thread has ended.
    pub(crate) fn free_slot(&self, slot: Slot) {
        self.slot(slot).tid.store(0, Release);
    }

    pub(crate) fn stack_bounds(&self, slot: Slot) -> Range<u64> {
        let [start, end] = &self.slot(slot).stack;
        start.load(Relaxed)..end.load(Relaxed)
    }

    /// The address of the thread's `PyThreadState`, or zero.
    pub(crate) fn python_state(&self, slot: Slot) -> u64 {
        self.slot(slot).python_state.load(Relaxed)
    }

    pub(crate) fn set_python_state(&self, slot: Slot, address: u64) {
        // Other threads' slots share the cache line.
        if self.python_state(slot) != address {
            self.slot(slot).python_state.store(address, Relaxed);
        }
    }

    /// The minor version of the process's Python or zero, and the address of its `PyCode_Type`.
    pub(crate) fn python(&self) -> (u64, u64) {
        let list = &self.layout().watch_list;
        let version = list.python_version.load(Acquire);
        (version, list.python_code_type.load(Relaxed))
    }

    pub(crate) fn set_python(&self, version: u64, code_type: u64) {
        let list = &self.layout().watch_list;
        list.python_code_type.store(code_type, Relaxed);
        list.python_version.store(version, Release);
    }
}

/// Records into another process's spool, as one more of its threads would.
pub(crate) struct Observer {
    spool: Arc<Spool>,
    state: ProducerState,
    /// Not yet reported.
    lost: u64,
}

impl Observer {
    pub(crate) fn new(spool: Arc<Spool>) -> Self {
        Self {
            spool,
            state: ProducerState::new(0),
            lost: 0,
        }
    }

    /// It records nothing during a pause.
    pub(crate) fn record(&mut self, observation: Observation<'_>) {
        if !self.spool.is_recording() {
            return;
        }
        let producer = Producer {
            spool: &self.spool,
            state: &self.state,
        };
        if self.lost > 0 && producer.observe(&Observation::Lost { count: self.lost }) {
            self.lost = 0;
        }
        self.lost += u64::from(!producer.observe(&observation));
    }

    pub(crate) fn count_lost(&mut self, count: u64) {
        if self.spool.is_recording() {
            self.lost += count;
        }
    }
}
