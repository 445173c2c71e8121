//! A cache from addresses or hashes to small numbers. It takes no lock, and threads only read it
//! once it is warm.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::spool::record::Name;

const SLOT_BITS: u32 = 13;
const PROBES: usize = 8;
const EMPTY: u64 = 0;

/// A slot has the low 48 bits of its key, which is all of an address, above the value.
pub(super) struct Cache(Box<[AtomicU64]>);

impl Default for Cache {
    fn default() -> Self {
        Self((0..1 << SLOT_BITS).map(|_| AtomicU64::new(EMPTY)).collect())
    }
}

#[inline]
fn has_key(entry: u64, key: u64) -> bool {
    (entry ^ key << u16::BITS) >> u16::BITS == 0
}

impl Cache {
    #[inline]
    fn probes(&self, key: u64) -> impl Iterator<Item = &AtomicU64> {
        let first = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOT_BITS)) as usize;
        (first..first + PROBES).map(|index| &self.0[index % (1 << SLOT_BITS)])
    }

    #[inline]
    pub(super) fn get(&self, key: u64) -> Option<u16> {
        let entries = self.probes(key).map(|slot| slot.load(Acquire));
        let mut entries = entries.take_while(|&entry| entry != EMPTY);
        entries
            .find(|&entry| has_key(entry, key))
            .map(|entry| entry as u16)
    }

    /// Replaces the key's value. Where there is no room, it takes another key's place.
    pub(super) fn insert(&self, key: u64, value: u16) {
        let own_or_empty = self.probes(key).find(|slot| {
            let entry = slot.load(Relaxed);
            entry == EMPTY || has_key(entry, key)
        });
        if let Some(slot) =
            own_or_empty.or_else(|| self.probes(key).nth(usize::from(value) % PROBES))
        {
            slot.store(key << u16::BITS | u64::from(value), Release);
        }
    }

    pub(super) fn clear(&self) {
        for slot in &self.0 {
            slot.store(EMPTY, Relaxed);
        }
    }
}

/// A [`Cache`] whose values are names of one tracer.
pub(super) struct NameTable {
    ids: Cache,
    owner: u32,
}

impl NameTable {
    /// `sample` is any name of the tracer.
    pub(super) fn new(sample: Name) -> Self {
        Self {
            ids: Cache::default(),
            owner: sample.owner,
        }
    }

    #[inline]
    pub(super) fn get(&self, key: u64) -> Option<Name> {
        Some(Name {
            id: self.ids.get(key)?.into(),
            owner: self.owner,
        })
    }

    pub(super) fn insert(&self, key: u64, name: Name) {
        if let Ok(id) = u16::try_from(name.id) {
            self.ids.insert(key, id);
        }
    }

    pub(super) fn clear(&self) {
        self.ids.clear();
    }
}
