//! Peak memory, and allocations that were never freed.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::event::name;
use crate::offline::analysis::call_stacks::CallStackId;
use crate::offline::analysis::collect::SpanCollector;
use crate::offline::analysis::names::NameId;
use crate::offline::analysis::process_name::ProcessName;
use crate::offline::analysis::site::telling_frame;
use crate::offline::analysis::span::Span;

/// This many fill a hash table of 2^19 slots.
const MAX_LIVE: usize = if cfg!(test) { 8 } else { 450_000 };
const LISTED: usize = 10;

/// The memory that one process has from one agent.
#[derive(Debug, Default, Serialize)]
pub(crate) struct MemorySummary {
    pub process: ProcessName,
    pub agent: String,
    pub allocations: u64,
    pub failed: u64,
    pub peak_bytes: u64,
    pub peak_at_ns: u64,
    /// With what was allocated before the trace began, if the trace counts that.
    pub live_at_end_bytes: u64,
    pub never_freed: u64,
    pub never_freed_bytes: u64,
    pub largest_never_freed: Vec<LeakedAllocation>,
}

#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct LeakedAllocation {
    /// In hexadecimal, as JSON's readers round large numbers.
    pub address: String,
    pub bytes: u64,
    pub time_ns: u64,
    pub range: Option<String>,
    /// Of the call that allocated it: the frame to look at, and all of them.
    pub frame: Option<String>,
    pub stack: Option<String>,
}

struct Live {
    bytes: u64,
    time: u64,
    agent: NameId,
    range: Option<NameId>,
    stack: CallStackId,
}

#[derive(Default)]
pub(super) struct MemorySweep {
    /// By process and agent.
    pools: FxHashMap<(usize, NameId), MemorySummary>,
    /// By process and address.
    live: FxHashMap<(usize, u64), Live>,
    pub overflowed: bool,
}

impl MemorySweep {
    pub fn allocate(&mut self, process: usize, span: &Span, range: Option<NameId>) {
        let bytes = span.detail;
        let time = span.start;
        let agent = span.name;
        let Some(address) = span.flow() else {
            self.pools.entry((process, agent)).or_default().failed += 1;
            return;
        };
        // An address that is given out again was freed, though the trace does not show it.
        if let Some(old) = self.live.remove(&(process, address)) {
            self.release(process, old.agent, old.bytes);
        }
        let pool = self.pools.entry((process, agent)).or_default();
        pool.allocations += 1;
        pool.never_freed += 1;
        pool.never_freed_bytes = pool.never_freed_bytes.saturating_add(bytes);
        if pool.never_freed_bytes > pool.peak_bytes {
            pool.peak_bytes = pool.never_freed_bytes;
            pool.peak_at_ns = time;
        }
        if self.live.len() == MAX_LIVE {
            self.overflowed = true;
            return;
        }
        let live = Live {
            bytes,
            time,
            agent,
            range,
            stack: span.stack,
        };
        self.live.insert((process, address), live);
    }

    pub fn free(&mut self, process: usize, span: &Span) {
        let Some(address) = span.flow() else { return };
        match self.live.remove(&(process, address)) {
            Some(live) => self.release(process, live.agent, live.bytes),
            None if self.overflowed => self.release(process, span.name, span.detail),
            // It was allocated before the trace began.
            None => {}
        }
    }

    fn release(&mut self, process: usize, agent: NameId, bytes: u64) {
        if let Some(pool) = self.pools.get_mut(&(process, agent)) {
            pool.never_freed = pool.never_freed.saturating_sub(1);
            pool.never_freed_bytes = pool.never_freed_bytes.saturating_sub(bytes);
        }
    }

    pub fn summaries(&mut self, trace: &SpanCollector) -> Vec<MemorySummary> {
        let SpanCollector {
            names,
            table,
            stacks,
            ..
        } = trace;
        let mut live: Vec<_> = self.live.iter().collect();
        live.sort_unstable_by_key(|(key, live)| (Reverse(live.bytes), live.time, key.1));
        for (&(process, address), live) in live {
            let pool = self.pools.entry((process, live.agent)).or_default();
            if pool.largest_never_freed.len() < LISTED {
                let frames = stacks.call_chain(live.stack).iter().rev().copied();
                pool.largest_never_freed.push(LeakedAllocation {
                    address: format!("{address:#x}"),
                    bytes: live.bytes,
                    time_ns: live.time,
                    range: live.range.map(|range| names.text(range)),
                    frame: telling_frame(frames, names).map(|frame| names.text(frame)),
                    stack: stacks.text(live.stack).map(str::to_owned),
                });
            }
        }
        let mut pools = BTreeMap::new();
        for ((process, agent), mut pool) in self.pools.drain() {
            pool.live_at_end_bytes = pool.never_freed_bytes;
            pools.insert((process, names.text(agent)), pool);
        }
        // The counters also know what was allocated before a window.
        for (&track, level) in &trace.levels {
            let known = table.get(track);
            let agent = match (known.track.name.as_str(), known.device) {
                (name::HOST_MEMORY, _) => "CPU".to_owned(),
                (name::GPU_MEMORY, Some(gpu)) => format!("GPU {}", table.devices[gpu].number),
                _ => continue,
            };
            let pool = pools.entry((known.process, agent)).or_default();
            pool.live_at_end_bytes = level.last.1;
            if level.peak.1 > pool.peak_bytes {
                (pool.peak_at_ns, pool.peak_bytes) = level.peak;
            }
        }
        let mut pools: Vec<_> = (pools.into_iter())
            .map(|((process, agent), pool)| MemorySummary {
                process: ProcessName::of(&table.processes[process]),
                agent,
                ..pool
            })
            .collect();
        pools.sort_by_key(|pool| (pool.process.rank, pool.process.pid));
        pools
    }
}
