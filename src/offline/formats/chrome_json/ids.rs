//! Remembers ids in fixed memory.

use crate::offline::recent::Recent;

/// The latest 100,000 flows, at least.
pub(super) type RecentFlows<V> = Recent<V, 100_000>;

/// A set that may hold ids that were never put in, but only among ids over 2^27 apart.
pub(super) struct IdFilter(Vec<u64>);

impl IdFilter {
    const WORDS: usize = 1 << 21;

    fn bit(id: u64) -> (usize, u64) {
        let id = id.wrapping_add((id >> 32).wrapping_mul(0x9e37_79b9));
        ((id / 64) as usize % Self::WORDS, 1 << (id % 64))
    }

    pub(super) fn insert(&mut self, id: u64) {
        let (word, mask) = Self::bit(id);
        self.0[word] |= mask;
    }

    pub(super) fn may_hold(&self, id: u64) -> bool {
        let (word, mask) = Self::bit(id);
        self.0[word] & mask != 0
    }
}

impl Default for IdFilter {
    fn default() -> Self {
        Self(vec![0; Self::WORDS])
    }
}
