//! One thread's earlier walks of its native stack.
//!
//! Unwinding reads a few words of each frame. If those hold what they did in an earlier walk from
//! the same registers, the frames are the same, and comparing is twenty times as fast as unwinding.
//! Where a word differs, its new value leads to the walk that was made when it first had that.

use std::ops::Range;

use rustc_hash::FxHashMap;

/// A word of the stack that a walk has depended on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Slot {
    pub(super) address: u64,
    pub(super) value: u64,
}

/// Where the search for a walk went on, or failed to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Fork {
    Start {
        sp: u64,
        bp: u64,
    },
    At {
        walk: usize,
        slot: usize,
        value: u64,
    },
}

struct Walk<T> {
    slots: Box<[Slot]>,
    /// So many of them are those of the walk that this one forks from.
    shared: usize,
    result: T,
}

pub(super) struct Walks<T> {
    stack: Range<u64>,
    walks: Vec<Walk<T>>,
    forks: FxHashMap<Fork, usize>,
    pub(super) slot_count: usize,
}

impl<T> Walks<T> {
    /// `stack` has the addresses of the thread's stack.
    pub(super) fn new(stack: Range<u64>) -> Self {
        Self {
            stack,
            walks: Vec::new(),
            forks: FxHashMap::default(),
            slot_count: 0,
        }
    }

    /// Code without frame pointers keeps any data in that register, which must not tell walks apart.
    pub(super) fn as_frame_pointer(&self, value: u64) -> Option<u64> {
        Some(value).filter(|value| self.stack.contains(value))
    }

    /// The number of the walk that the stack repeats. `read` gets only addresses of earlier slots.
    #[inline]
    pub(super) fn find(&self, sp: u64, bp: u64, read: impl Fn(u64) -> u64) -> Result<usize, Fork> {
        let bp = self.as_frame_pointer(bp).unwrap_or(0);
        let mut fork = Fork::Start { sp, bp };
        let mut checked = 0;
        loop {
            let number = *self.forks.get(&fork).ok_or(fork)?;
            let walk = &self.walks[number];
            checked = checked.min(walk.shared);
            let differs = |slot: &Slot| read(slot.address) != slot.value;
            let Some(equal) = walk.slots[checked..].iter().position(differs) else {
                return Ok(number);
            };
            checked += equal;
            let slot = walk.slots[checked];
            let value = match self.as_frame_pointer(slot.value) {
                Some(_) => self.as_frame_pointer(read(slot.address)).unwrap_or(0),
                None => read(slot.address),
            };
            fork = Fork::At {
                walk: number,
                slot: checked,
                value,
            };
        }
    }

    /// Adds the walk that [`Walks::find`] has just missed, and gives its number.
    pub(super) fn add(&mut self, fork: Fork, slots: Vec<Slot>, result: T) -> usize {
        let earlier = match fork {
            Fork::Start { .. } => &[][..],
            Fork::At { walk, .. } => &self.walks[walk].slots,
        };
        let shared = earlier
            .iter()
            .zip(&slots)
            .take_while(|(a, b)| a == b)
            .count();
        self.slot_count += slots.len() + 1;
        self.forks.insert(fork, self.walks.len());
        self.walks.push(Walk {
            slots: slots.into(),
            shared,
            result,
        });
        self.walks.len() - 1
    }

    pub(super) fn result(&self, walk: usize) -> &T {
        &self.walks[walk].result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A return address here is the size of the next frame, in which the first word is anything.
    fn unwind(stack: &[u64]) -> Vec<Slot> {
        let next = |&address: &u64| Some(address + stack[address as usize]).filter(|&it| it < 24);
        let addresses = std::iter::successors(Some(0), next);
        let slot = |address| Slot {
            address,
            value: stack[address as usize],
        };
        addresses.map(slot).collect()
    }

    #[test]
    fn a_stack_finds_the_walk_that_unwinding_would_make_and_no_other() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut walks = Walks::new(1000..2000);
        let mut seen = Vec::new();
        for _ in 0..3000 {
            let stack: Vec<u64> = (0..24).map(|_| random.u64(3..6)).collect();
            let slots = unwind(&stack);
            match walks.find(1000, random.u64(..1000), |address| stack[address as usize]) {
                Ok(walk) => assert!(*walks.result(walk) == slots),
                Err(fork) => {
                    assert!(!seen.contains(&slots), "it was walked before");
                    seen.push(slots.clone());
                    walks.add(fork, slots.clone(), slots);
                }
            }
        }
        assert!((100..2000).contains(&seen.len()), "{}", seen.len());
    }
}
