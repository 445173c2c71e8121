//! The resources of kernels by their symbols, which is all that HIP's records say of them.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};

use rustc_hash::FxHashMap;

use super::names::Symbol;
use super::resources::Resources;
use crate::capture::lock;

/// HIP's records can come after the unload, so symbols are kept for good, up to this many.
const MAX_SYMBOLS: usize = 1 << 17;
const USED_SLOTS: usize = 2048;
const PROBES: usize = 4;

pub(crate) struct Symbols {
    /// By hash. `None` where kernels of one symbol differ. The lock also guards changes to `used`.
    all: Mutex<FxHashMap<u64, Option<Resources>>>,
    /// The few that have run, so that a record takes no lock.
    used: Box<[OnceLock<Used>]>,
}

struct Used {
    hash: u64,
    resources: Option<Resources>,
    is_stale: AtomicBool,
}

impl Default for Symbols {
    fn default() -> Self {
        Self {
            all: Mutex::default(),
            used: (0..USED_SLOTS + PROBES).map(|_| OnceLock::new()).collect(),
        }
    }
}

impl Symbols {
    fn slots(&self, hash: u64) -> &[OnceLock<Used>] {
        &self.used[hash as usize % USED_SLOTS..][..PROBES]
    }

    #[inline]
    fn find_used(&self, hash: u64) -> Option<&Used> {
        let mut taken = self.slots(hash).iter().map_while(OnceLock::get);
        taken.find(|used| used.hash == hash && !used.is_stale.load(Relaxed))
    }

    pub(super) fn add(&self, Symbol { hash, .. }: Symbol<'_>, resources: Option<Resources>) {
        let mut all = lock(&self.all);
        if let Some(known) = all.get_mut(&hash) {
            if known.take_if(|known| Some(*known) != resources).is_some() {
                (self.find_used(hash)).inspect(|used| used.is_stale.store(true, Relaxed));
            }
        } else if all.len() < MAX_SYMBOLS {
            all.insert(hash, resources);
        }
    }

    #[inline]
    pub(crate) fn get(&self, Symbol { hash, .. }: Symbol<'_>) -> Option<Resources> {
        (self.find_used(hash)).map_or_else(|| self.look_up(hash), |used| used.resources)
    }

    #[cold]
    fn look_up(&self, hash: u64) -> Option<Resources> {
        let all = lock(&self.all);
        let resources = *all.get(&hash)?;
        if self.find_used(hash).is_none()
            && let Some(free) = self.slots(hash).iter().find(|slot| slot.get().is_none())
        {
            free.get_or_init(|| Used {
                hash,
                resources,
                is_stale: false.into(),
            });
        }
        resources
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_symbol_has_resources_while_all_its_kernels_agree() {
        let (symbols, mut random) = (Symbols::default(), fastrand::Rng::with_seed(7));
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
