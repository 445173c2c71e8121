//! Allocations and frees as slices, and a counter of the live bytes of each agent.

mod hooks;
mod ledger;

use std::sync::{Arc, Mutex, Once};

use hsa_sys::{HSA_STATUS_SUCCESS, hsa_status_t};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use ledger::{Allocation, AllocationKey, LiveAllocations, MemoryOwner, Release};

use super::{event_thread, lock};
use crate::capture::Session;
use crate::capture::global::Global;
use crate::event::{Unit, Value, argument, category, name};
use crate::spool::record::{Arg, CounterKey, Name};
use crate::tracer::{Category, Counter, Recorder, SliceGuard, Source};

/// How an owner is shown.
struct Agent {
    name: Name,
    live_bytes: Counter,
}

#[derive(Default)]
struct MemoryState {
    /// By the handle of a pool or a region.
    owners: FxHashMap<u64, MemoryOwner>,
    agents: FxHashMap<MemoryOwner, Agent>,
    ledger: LiveAllocations,
}

impl MemoryState {
    /// Done under the lock, so that samples are in the order of their values. So it cannot wait.
    fn show_total(&self, owner: MemoryOwner) {
        if let Some(agent) = self.agents.get(&owner) {
            let total = self.ledger.total(owner);
            agent.live_bytes.set_without_waiting(total as f64);
        }
    }
}

static MEMORY: Global<Memory> = Global::new();

struct Memory {
    session: &'static Session,
    category: Category,
    /// Kept also during a pause, or the counters would be wrong after it.
    state: Mutex<MemoryState>,
    warned_of_overflow: Once,
}

pub(crate) fn source(session: &'static Arc<Session>) -> &'static dyn Source {
    MEMORY.install(Memory {
        session,
        category: session.recorder.category(category::MEMORY_ALLOCATION),
        state: Mutex::default(),
        warned_of_overflow: Once::new(),
    })
}

/// The GPUs have new numbers. What is allocated already stays with the old ones.
pub(super) fn learn_owners_anew() {
    if let Some(memory) = MEMORY.get().filter(|memory| memory.category.is_admitted()) {
        lock(&memory.state).owners.clear();
        hooks::learn_owners(memory, memory.session.tables());
    }
}

impl Source for Memory {
    fn start(&self) {
        if self.category.is_admitted() {
            hooks::install(self);
        }
    }

    fn open_window(&self) {
        let state = lock(&self.state);
        (state.ledger.owners()).for_each(|owner| state.show_total(owner));
    }

    /// The runtime frees all that is left.
    fn stop(&self) {
        if self.session.is_open() {
            self.forget_all();
        }
    }
}

type Args = SmallVec<[Arg<'static>; 5]>;

impl AllocationKey {
    fn arg(self) -> Arg<'static> {
        match self {
            Self::Address(address) => Arg::new(argument::ADDRESS, Value::Pointer(address)),
            Self::Handle(handle) => Arg::new(argument::HANDLE, Value::Pointer(handle)),
        }
    }
}

/// An allocation that the runtime is working on.
struct Allocating<'m> {
    memory: &'m Memory,
    slice: SliceGuard<'m>,
    allocation: Option<Allocation>,
}

/// A call that frees or unmaps memory. We forget the allocations before the runtime frees them,
/// since it may give the same address to another thread at once.
struct Freeing<'m> {
    memory: &'m Memory,
    function: &'static str,
    releases: SmallVec<[(AllocationKey, Release); 1]>,
    slice: Option<SliceGuard<'m>>,
}

impl Memory {
    /// The first owner of a pool stands.
    fn learn_pools(&self, recorder: &Recorder, owner: MemoryOwner, pools: Vec<u64>) {
        let (name, counter, device) = match owner {
            MemoryOwner::Cpu => ("CPU".to_owned(), name::HOST_MEMORY, None),
            MemoryOwner::Gpu(gpu) => (format!("GPU {gpu}"), name::GPU_MEMORY, Some(gpu)),
        };
        let unit = Unit::Bytes;
        let agent = Agent {
            name: recorder.spool.intern(&name),
            live_bytes: (self.category).counter_with(counter, CounterKey { device, unit }),
        };
        let mut state = lock(&self.state);
        state.agents.insert(owner, agent);
        for pool in pools {
            state.owners.entry(pool).or_insert(owner);
        }
    }

    pub(super) fn forget_all(&self) {
        let mut state = lock(&self.state);
        let ledger = std::mem::take(&mut state.ledger);
        ledger.owners().for_each(|owner| state.show_total(owner));
        state.owners.clear();
    }

    fn describe(
        &self,
        function: &'static str,
        owner: Option<MemoryOwner>,
        size: Option<u64>,
    ) -> Args {
        let agent = owner.and_then(|owner| Some(lock(&self.state).agents.get(&owner)?.name));
        let mut args = Args::new();
        args.extend(agent.map(|name| Arg::text(argument::AGENT, name)));
        args.extend(size.map(|size| Arg::new(argument::SIZE, size)));
        args.push(Arg::new("function", function));
        args.extend(self.session.stack_arg());
        args
    }

    fn enter(&self, name: &str, args: &[Arg<'_>]) -> SliceGuard<'_> {
        let slice = self.category.slice(name).args(args);
        slice.urgency(event_thread::urgency()).enter()
    }

    fn begin_allocation(&self, function: &'static str, pool: u64, size: u64) -> Allocating<'_> {
        let owner = lock(&self.state).owners.get(&pool).copied();
        Allocating {
            memory: self,
            slice: self.enter("allocate", &self.describe(function, owner, Some(size))),
            allocation: owner.map(|owner| Allocation { owner, size }),
        }
    }

    /// The slice for a free, unless others still hold the memory.
    fn enter_free(
        &self,
        function: &'static str,
        key: AllocationKey,
        how: Release,
    ) -> Option<SliceGuard<'_>> {
        let mut args = match how {
            Release::Freed(freed) => self.describe(function, Some(freed.owner), Some(freed.size)),
            Release::Unknown => self.describe(function, None, None),
            Release::StillHeld => return None,
        };
        args.push(key.arg());
        Some(self.enter("free", &args))
    }

    fn begin_free(
        &self,
        function: &'static str,
        keys: impl Iterator<Item = AllocationKey>,
    ) -> Freeing<'_> {
        let mut state = lock(&self.state);
        let release = |key| {
            let release = state.ledger.release(key);
            if let Release::Freed(freed) = release {
                state.show_total(freed.owner);
            }
            (key, release)
        };
        let releases: SmallVec<_> = keys.map(release).collect();
        drop(state);
        let first = releases.first();
        Freeing {
            memory: self,
            function,
            slice: first.and_then(|&(key, how)| self.enter_free(function, key, how)),
            releases,
        }
    }

    fn with_ledger<T>(&self, body: impl FnOnce(&mut LiveAllocations) -> T) -> T {
        body(&mut lock(&self.state).ledger)
    }
}

fn failure(status: hsa_status_t) -> [Arg<'static>; 2] {
    [
        Arg::new(argument::FAILED, true),
        Arg::new(argument::STATUS, status),
    ]
}

impl Allocating<'_> {
    fn end(self, outcome: Result<AllocationKey, hsa_status_t>) {
        let key = match outcome {
            Ok(key) => key,
            Err(status) => return self.slice.end_with(&failure(status)),
        };
        self.slice.end_with(&[key.arg()]);
        let Some(allocation) = self.allocation else {
            return;
        };
        let mut state = lock(&self.memory.state);
        if state.ledger.add(key, allocation) {
            state.show_total(allocation.owner);
        } else {
            drop(state);
            self.memory.warned_of_overflow.call_once(|| {
                crate::sys::say(&format!(
                    "over {} allocations are live; the memory counters leave out the rest",
                    ledger::MAX_ENTRIES
                ));
            });
        }
    }
}

impl Freeing<'_> {
    fn end(self, status: hsa_status_t) {
        if status == HSA_STATUS_SUCCESS {
            drop(self.slice);
            // One unmapping can free many handles, and each gets a slice.
            for &(key, how) in self.releases.iter().skip(1) {
                drop(self.memory.enter_free(self.function, key, how));
            }
            return;
        }
        if let Some(slice) = self.slice {
            slice.end_with(&failure(status));
        }
        let mut state = lock(&self.memory.state);
        for &(key, release) in self.releases.iter().rev() {
            state.ledger.undo(key, release);
            if let Release::Freed(freed) = release {
                state.show_total(freed.owner);
            }
        }
    }
}
