//! The allocations that are live, so that a free can tell its size and its agent.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

/// For allocations, and again for mappings. This many fill a hash table of 2^18 slots.
pub(super) const MAX_ENTRIES: usize = if cfg!(test) { 4 } else { 229_000 };

/// Whose memory it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum MemoryOwner {
    Cpu,
    Gpu(u16),
}

/// What the program knows an allocation by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum AllocationKey {
    Address(u64),
    Handle(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Allocation {
    pub(super) owner: MemoryOwner,
    pub(super) size: u64,
}

/// What became of an allocation that lost a holder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Release {
    Freed(Allocation),
    StillHeld,
    Unknown,
}

struct LiveAllocation {
    allocation: Allocation,
    /// A handle's memory stays until every reference is released and every mapping is gone.
    holders: u32,
}

#[derive(Default)]
pub(super) struct LiveAllocations {
    entries: FxHashMap<AllocationKey, LiveAllocation>,
    /// From where a mapping starts to its handle.
    mappings: BTreeMap<u64, u64>,
    totals: FxHashMap<MemoryOwner, u64>,
}

impl LiveAllocations {
    pub(super) fn total(&self, owner: MemoryOwner) -> u64 {
        self.totals.get(&owner).copied().unwrap_or(0)
    }

    pub(super) fn owners(&self) -> impl Iterator<Item = MemoryOwner> {
        self.totals.keys().copied()
    }

    /// False if there is no room, and then it is not counted either.
    pub(super) fn add(&mut self, key: AllocationKey, allocation: Allocation) -> bool {
        // A key that is given out again was freed in some way that we do not see.
        self.remove(key);
        let has_room = self.entries.len() < MAX_ENTRIES;
        if has_room {
            let holders = 1;
            self.entries.insert(
                key,
                LiveAllocation {
                    allocation,
                    holders,
                },
            );
            let total = self.totals.entry(allocation.owner).or_default();
            *total = total.wrapping_add(allocation.size);
        }
        has_room
    }

    fn remove(&mut self, key: AllocationKey) -> Option<Allocation> {
        let allocation = self.entries.remove(&key)?.allocation;
        let total = self.totals.entry(allocation.owner).or_default();
        *total = total.wrapping_sub(allocation.size);
        Some(allocation)
    }

    pub(super) fn hold(&mut self, key: AllocationKey) {
        if let Some(entry) = self.entries.get_mut(&key) {
            entry.holders = entry.holders.saturating_add(1);
        }
    }

    pub(super) fn release(&mut self, key: AllocationKey) -> Release {
        match self.entries.get_mut(&key) {
            Some(entry) if entry.holders > 1 => {
                entry.holders -= 1;
                Release::StillHeld
            }
            _ => self.remove(key).map_or(Release::Unknown, Release::Freed),
        }
    }

    /// The runtime refused the call that `release` was for.
    pub(super) fn undo(&mut self, key: AllocationKey, release: Release) {
        match release {
            Release::Freed(allocation) => {
                self.add(key, allocation);
            }
            Release::StillHeld => self.hold(key),
            Release::Unknown => {}
        }
    }

    /// Whether the mapping is kept, and so is one more holder for the caller to count.
    pub(super) fn map(&mut self, address: u64, handle: u64) -> bool {
        self.entries.contains_key(&AllocationKey::Handle(handle))
            && self.mappings.len() < MAX_ENTRIES
            && self.mappings.insert(address, handle).is_none()
    }

    /// Takes out the mappings that start in this range: their addresses and handles.
    pub(super) fn unmap(&mut self, range: Range<u64>) -> Vec<(u64, u64)> {
        self.mappings.extract_if(range, |_, _| true).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GPU: MemoryOwner = MemoryOwner::Gpu(0);

    fn of(size: u64) -> Allocation {
        Allocation { owner: GPU, size }
    }

    #[test]
    fn a_handle_is_freed_by_its_last_holder() {
        let mut ledger = LiveAllocations::default();
        let key = AllocationKey::Handle(7);
        ledger.add(key, of(100));
        ledger.add(AllocationKey::Address(7), of(20));
        assert!(ledger.map(0x1000, 7));
        ledger.hold(key);
        assert_eq!(ledger.release(key), Release::StillHeld);
        assert_eq!(ledger.total(GPU), 120);
        assert_eq!(ledger.unmap(0..0x1000), []);
        assert_eq!(ledger.unmap(0x1000..0x2000), [(0x1000, 7)]);
        assert_eq!(ledger.release(key), Release::Freed(of(100)));
        assert_eq!(ledger.release(key), Release::Unknown);
        assert_eq!(ledger.total(GPU), 20);
    }

    #[test]
    fn a_refused_free_and_a_reused_address_keep_the_total_true() {
        let mut ledger = LiveAllocations::default();
        let key = AllocationKey::Address(1);
        ledger.add(key, of(100));
        let release = ledger.release(key);
        ledger.undo(key, release);
        assert_eq!(ledger.total(GPU), 100);
        ledger.add(key, of(30));
        assert_eq!(ledger.total(GPU), 30);
    }

    #[test]
    fn what_finds_no_room_is_neither_added_nor_taken_off() {
        let mut ledger = LiveAllocations::default();
        let kept = (0..6).filter(|&address| ledger.add(AllocationKey::Address(address), of(10)));
        assert_eq!(kept.count(), 4);
        assert_eq!(ledger.release(AllocationKey::Address(5)), Release::Unknown);
        assert_eq!(ledger.total(GPU), 40);
    }
}
