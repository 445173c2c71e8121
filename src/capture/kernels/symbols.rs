//! The resources of kernels by their symbols, which is all that HIP's records say of them.

use std::sync::{Mutex, OnceLock};

use rustc_hash::FxHashMap;

use super::names::Symbol;
use super::resources::Resources;
use crate::capture::cache::Cache;
use crate::capture::lock;

/// HIP's records can come after the unload, so symbols are kept for good, up to this many.
const MAX_SYMBOLS: usize = 1 << 17;
/// How many different [`Resources`] can be found without the lock.
const USED_SLOTS: usize = 2048;
/// An index past those slots, for a symbol that has no resources.
const NO_RESOURCES: u16 = u16::MAX;

pub(crate) struct Symbols {
    /// By hash. `None` where kernels of one symbol differ. The lock also guards changes to the rest.
    all: Mutex<FxHashMap<u64, Option<Resources>>>,
    /// From the hash of a symbol that has run to an index into `used`.
    cache: Cache,
    used: Box<[OnceLock<Resources>]>,
}

impl Default for Symbols {
    fn default() -> Self {
        Self {
            all: Mutex::default(),
            cache: Cache::default(),
            used: (0..USED_SLOTS).map(|_| OnceLock::new()).collect(),
        }
    }
}

impl Symbols {
    pub(crate) fn add(&self, Symbol { hash, .. }: Symbol<'_>, resources: Option<Resources>) {
        let mut all = lock(&self.all);
        if let Some(known) = all.get_mut(&hash) {
            if *known != resources {
                *known = None;
                self.cache.insert(hash, NO_RESOURCES);
            }
        } else if all.len() < MAX_SYMBOLS {
            all.insert(hash, resources);
        }
    }

    #[inline]
    pub(crate) fn get(&self, Symbol { hash, .. }: Symbol<'_>) -> Option<Resources> {
        match self.cache.get(hash) {
            Some(index) => self.used.get(usize::from(index))?.get().copied(),
            None => self.look_up(hash),
        }
    }

    #[cold]
    fn look_up(&self, hash: u64) -> Option<Resources> {
        let all = lock(&self.all);
        let Some(resources) = *all.get(&hash)? else {
            self.cache.insert(hash, NO_RESOURCES);
            return None;
        };
        // This finds the slot that has these resources, or else puts them in the first free one.
        let holds_them = |slot: &OnceLock<_>| *slot.get_or_init(|| resources) == resources;
        if let Some(index) = self.used.iter().position(holds_them) {
            self.cache.insert(hash, index as u16);
        }
        Some(resources)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_symbol_has_resources_while_all_its_kernels_agree() {
        let symbols = Symbols::default();
        let mut random = fastrand::Rng::with_seed(7);
        // More than there are slots for.
        let mut added = vec![Vec::new(); 2 * USED_SLOTS];
        for _ in 0..50_000 {
            let number = random.usize(..added.len());
            let kernels = &mut added[number];
            if random.u8(..4) == 0 {
                let vgprs = random.u16(..8).min(1) + number as u16;
                let resources = Resources {
                    vgprs,
                    ..Resources::default()
                };
                kernels.push(resources);
                symbols.add(
                    Symbol::new(format!("k{number}.kd").as_bytes()),
                    Some(resources),
                );
            }
            let agreed = kernels
                .first()
                .filter(|first| kernels.iter().all(|it| it == *first));
            let found = symbols.get(Symbol::new(format!("k{number}").as_bytes()));
            assert_eq!(found.as_ref(), agreed);
        }
    }
}
