//! Allocations and frees, as the slices and counters of a live trace.
//!
//! Other tools give a free only its address, so the changes are put in the order of time, and each
//! free gets the size and the agent of its allocation.

use std::io;
use std::mem::take;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{Entry, ProcessIndex, Recording, Row, Times};
use crate::event::{Unit, argument, category, name};
use crate::offline::builder::{Scalar, SpanArgs};
use crate::offline::formats::limits;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Agent {
    Cpu,
    Gpu(u16),
}

impl Agent {
    pub(crate) fn gpu(self) -> Option<u16> {
        match self {
            Self::Cpu => None,
            Self::Gpu(gpu) => Some(gpu),
        }
    }

    pub(crate) fn name(self) -> String {
        self.gpu().map_or("CPU".into(), |gpu| format!("GPU {gpu}"))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Pool {
    Heap,
    Scratch,
}

impl Pool {
    pub(crate) fn counter(self, agent: Agent) -> Row {
        let name = match (self, agent) {
            (Self::Scratch, _) => name::SCRATCH_MEMORY,
            (Self::Heap, Agent::Cpu) => name::HOST_MEMORY,
            (Self::Heap, Agent::Gpu(_)) => name::GPU_MEMORY,
        };
        Row::Counter(agent.gpu(), name.into(), Unit::Bytes)
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum MemoryOperation {
    Allocate,
    Free,
    /// The runtime takes scratch memory back.
    Reclaim,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct MemoryChange {
    pub(crate) pool: Pool,
    pub(crate) operation: MemoryOperation,
    pub(crate) times: Times,
    pub(crate) thread: Option<u64>,
    /// The address, which is 0 if the allocation failed. For scratch memory, the queue.
    pub(crate) id: u64,
    pub(crate) agent: Option<Agent>,
    pub(crate) size: Option<u64>,
}

impl MemoryChange {
    fn has_failed(&self) -> bool {
        (self.pool, self.operation, self.id) == (Pool::Heap, MemoryOperation::Allocate, 0)
    }

    fn entry(&self) -> Entry {
        let verb = match self.operation {
            MemoryOperation::Allocate => "allocate",
            MemoryOperation::Free => "free",
            MemoryOperation::Reclaim => "reclaim",
        };
        let mut args = SpanArgs::default();
        if let Some(agent) = self.agent {
            args.push_text(argument::AGENT, agent.name());
        }
        args.push_number(argument::SIZE, self.size);
        let (key, id) = match self.pool {
            Pool::Scratch => ("queue_id", Scalar::Unsigned(self.id)),
            Pool::Heap if self.has_failed() => (argument::FAILED, Scalar::Bool(true)),
            Pool::Heap => (argument::ADDRESS, Scalar::Pointer(self.id)),
        };
        args.0.push((key.into(), id));
        let (category, name) = match self.pool {
            Pool::Heap => (category::MEMORY_ALLOCATION, verb.into()),
            Pool::Scratch => (category::SCRATCH_MEMORY, format!("{verb} scratch")),
        };
        let without_thread = || Row::Other(None, "Allocations".into());
        Entry {
            row: self.thread.map_or_else(without_thread, Row::Thread),
            times: self.times,
            category: category.into(),
            name,
            args,
        }
    }
}

impl Recording {
    pub(crate) fn change_memory(
        &mut self,
        process: ProcessIndex,
        change: MemoryChange,
    ) -> io::Result<()> {
        // Another thread can be given an address before the call that frees it has returned.
        let order = match change.operation {
            MemoryOperation::Allocate => (change.times.end, 1),
            _ => (change.times.start, 0),
        };
        self.has_memory = true;
        self.memory.push(order, &(process, change))
    }

    pub(super) fn add_memory(&mut self) -> io::Result<()> {
        let mut live = FxHashMap::<_, (Agent, u64)>::default();
        let mut totals = FxHashMap::<_, i128>::default();
        take(&mut self.memory).replay(|time, (process, mut change)| {
            let key = (process, change.pool, change.id);
            let is_allocation = change.operation == MemoryOperation::Allocate;
            // An address that is given out again was freed, though the file does not show it.
            let released = live.remove(&key);
            let mut taken =
                (change.agent.zip(change.size)).filter(|_| is_allocation && !change.has_failed());
            if taken
                .take_if(|_| live.len() == limits::LIVE_ALLOCATIONS)
                .is_some()
            {
                (self.left_out).add("allocations past the limit of the counters", 1);
            }
            live.extend(taken.map(|taken| (key, taken)));

            for (allocation, sign) in [(released, -1), (taken, 1)] {
                let Some((agent, size)) = allocation else {
                    continue;
                };
                let total = totals.entry((process, change.pool, agent)).or_default();
                *total += sign * i128::from(size);
                self.sample(process, change.pool.counter(agent), time, *total as f64)?;
            }
            if !is_allocation {
                (change.agent, change.size) = released.unzip();
            }
            self.add(process, change.entry())
        })
    }
}
