//! The ranks of a job side by side, and the one that the others wait for.

use std::collections::BTreeMap;

use serde::Serialize;

use super::GpuSummary;
use crate::event::track_table::TrackTable;

/// A difference counts from this share of the longest rank's duration.
const NOTABLE_PERCENT: u64 = 5;

/// Sums over the GPUs of one rank.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Rank {
    pub rank: u32,
    /// From its first device work to its last.
    pub duration_ns: u64,
    pub compute_ns: u64,
    pub idle_ns: u64,
    /// In collectives, hidden or not, on the host or a GPU.
    pub collective_ns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Evidence {
    /// The last to arrive at a collective spends the least time in it.
    LeastTimeInCollectives,
    MostCompute,
    LongestDuration,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Straggler {
    pub rank: u32,
    pub evidence: Evidence,
    /// How far it is from the median of the other ranks.
    pub by_ns: u64,
}

pub(super) fn compare(gpus: &[GpuSummary], table: &TrackTable, collective_ns: &[u64]) -> Vec<Rank> {
    let mut ranks = BTreeMap::new();
    for gpu in gpus {
        let Some(number) = gpu.process.rank else {
            continue;
        };
        let (rank, start, end) = ranks
            .entry(number)
            .or_insert((Rank::default(), u64::MAX, 0));
        *start = gpu.start_ns.min(*start);
        *end = (gpu.start_ns + gpu.duration_ns).max(*end);
        rank.rank = number;
        rank.duration_ns = *end - *start;
        rank.compute_ns = rank.compute_ns.saturating_add(gpu.compute_ns);
        rank.idle_ns = rank.idle_ns.saturating_add(gpu.idle_ns);
    }
    for (process, &time) in table.processes.iter().zip(collective_ns) {
        if let Some((rank, ..)) = process.details.rank.and_then(|rank| ranks.get_mut(&rank)) {
            rank.collective_ns = rank.collective_ns.saturating_add(time);
        }
    }
    ranks.into_values().map(|(rank, ..)| rank).collect()
}

pub(super) fn straggler(ranks: &[Rank]) -> Option<Straggler> {
    let longest = ranks.iter().map(|rank| rank.duration_ns).max()?;
    let outlier = |evidence, lateness: fn(&Rank) -> u64| {
        let mut others: Vec<_> = ranks.iter().collect();
        others.sort_by_key(|rank| lateness(rank));
        let last = others.pop()?;
        let by_ns = lateness(last) - lateness(others.get(others.len() / 2)?);
        (by_ns > longest / 100 * NOTABLE_PERCENT).then_some(Straggler {
            rank: last.rank,
            evidence,
            by_ns,
        })
    };
    if ranks.iter().all(|rank| rank.collective_ns > 0) {
        return outlier(Evidence::LeastTimeInCollectives, |rank| !rank.collective_ns);
    }
    outlier(Evidence::MostCompute, |rank| rank.compute_ns)
        .or_else(|| outlier(Evidence::LongestDuration, |rank| rank.duration_ns))
}
