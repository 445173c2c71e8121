//! The recent launches of a sweep, by flow.

use rustc_hash::FxHashMap;

/// A launch is remembered for at least this many later ones. It cannot be dropped at its first
/// work, because a graph has more. This many fill a hash table of 2^18 slots.
pub(super) const REMEMBERED: usize = 229_000;

pub(super) struct Launches<T> {
    young: FxHashMap<u64, T>,
    old: FxHashMap<u64, T>,
}

impl<T> Default for Launches<T> {
    fn default() -> Self {
        Self {
            young: FxHashMap::default(),
            old: FxHashMap::default(),
        }
    }
}

impl<T: Copy> Launches<T> {
    pub fn insert(&mut self, flow: u64, launch: T) {
        if self.young.len() == REMEMBERED {
            std::mem::swap(&mut self.young, &mut self.old);
            self.young.clear();
        }
        self.young.insert(flow, launch);
    }

    pub fn get(&self, flow: u64) -> Option<T> {
        let launch = self.young.get(&flow).or_else(|| self.old.get(&flow));
        launch.copied()
    }
}
