//! A cache from numbers to names that takes no lock, and that threads only read once it is warm.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::spool::record::Name;

const SLOT_BITS: u32 = 13;
const PROBES: usize = 8;
const ID_BITS: u32 = 16;

/// A slot has the low 48 bits of its key, which is all of an address, above the name's id.
pub(crate) struct NameTable {
    slots: Box<[AtomicU64]>,
    owner: u32,
}

impl NameTable {
    /// `sample` is any name of the tracer.
    pub(crate) fn new(sample: Name) -> Self {
        Self {
            slots: (0..1 << SLOT_BITS).map(|_| AtomicU64::new(0)).collect(),
            owner: sample.owner,
        }
    }

    #[inline]
    fn probes(&self, key: u64) -> impl Iterator<Item = &AtomicU64> + Clone {
        let first = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOT_BITS)) as usize;
        (first..first + PROBES).map(|index| &self.slots[index % (1 << SLOT_BITS)])
    }

    #[inline]
    pub(crate) fn get(&self, key: u64) -> Option<Name> {
        let mut entries = self
            .probes(key)
            .map(|slot| slot.load(Acquire))
            .take_while(|&entry| entry != 0);
        let entry = entries.find(|entry| (entry ^ key << ID_BITS) >> ID_BITS == 0)?;
        Some(Name {
            id: u32::from(entry as u16),
            owner: self.owner,
        })
    }

    /// Where there is no room, it takes another key's place.
    pub(crate) fn insert(&self, key: u64, name: Name) {
        let Ok(id) = u16::try_from(name.id) else {
            return;
        };
        let slot = self.probes(key).find(|slot| slot.load(Relaxed) == 0);
        if let Some(slot) = slot.or_else(|| self.probes(key).nth(usize::from(id) % PROBES)) {
            slot.store(key << ID_BITS | u64::from(id), Release);
        }
    }

    pub(crate) fn clear(&self) {
        self.slots.iter().for_each(|slot| slot.store(0, Relaxed));
    }
}
