//! What a pass over a trace of any length remembers of its flows.

use rustc_hash::FxHashMap;

/// A map that keeps an entry for at least `GENERATION` later ones, and holds at most twice that.
pub(crate) struct Recent<V, const GENERATION: usize> {
    young: FxHashMap<u64, V>,
    old: FxHashMap<u64, V>,
}

impl<V, const GENERATION: usize> Default for Recent<V, GENERATION> {
    fn default() -> Self {
        Self {
            young: FxHashMap::default(),
            old: FxHashMap::default(),
        }
    }
}

impl<V: Copy, const GENERATION: usize> Recent<V, GENERATION> {
    pub(crate) fn insert(&mut self, id: u64, value: V) {
        if self.young.len() == GENERATION {
            std::mem::swap(&mut self.young, &mut self.old);
            self.young.clear();
        }
        self.young.insert(id, value);
    }

    pub(crate) fn get(&self, id: u64) -> Option<V> {
        self.young.get(&id).or_else(|| self.old.get(&id)).copied()
    }
}
