//! The ranks of a job side by side, and the one that the others wait for.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use serde::Serialize;

use super::gpu::GpuSummary;
use crate::event::track_table::TrackTable;
use crate::offline::analysis::collectives::{Job, Lateness};
use crate::offline::analysis::ledger::Ledger;
use crate::offline::analysis::names::{NameId, SliceKind, SliceNames, WorkKind};
use crate::offline::analysis::process_name::ProcessName;
use crate::offline::analysis::union::Union;
use crate::offline::analysis::units::time;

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
    /// Each collective was matched across the ranks.
    LastToJoin,
    /// The last to arrive at a collective spends the least time in it.
    LeastTimeInCollectives,
    MostCompute,
    LongestDuration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Straggler {
    pub rank: u32,
    pub evidence: Evidence,
    /// How far it is from the median of the other ranks.
    pub by_ns: u64,
    /// Its GPU among the devices of the trace, if that is known.
    #[serde(skip)]
    pub(super) device: Option<usize>,
}

/// A rank that was the last to join some collectives. Its fields are keys of the JSON output.
#[derive(Debug, Serialize)]
pub(crate) struct LateRank {
    pub rank: u32,
    pub process: ProcessName,
    pub gpu: Option<u32>,
    /// To so many, of so many.
    pub late: u64,
    pub collectives: u64,
    /// The time for which the usual rank waited for it.
    pub cost_ns: u64,
    /// What its GPU did before them and the others' did not, as in "its GPU …".
    pub before: Option<String>,
}

impl Straggler {
    /// `by_ns` is its distance in the time that the sentence is about.
    pub(crate) fn sentence(&self, by_ns: u64, each: &str) -> String {
        let by = time(by_ns);
        let evidence = match self.evidence {
            Evidence::LastToJoin => {
                format!("the others wait {by}{each} for it to join collectives")
            }
            Evidence::LeastTimeInCollectives => {
                format!("the others wait {by}{each} more in collectives")
            }
            Evidence::MostCompute => format!("it computes for {by}{each} more than the others"),
            Evidence::LongestDuration => format!("it takes {by}{each} longer than the others"),
        };
        format!("The straggler is rank {}: {evidence}.", self.rank)
    }
}

/// The ranks that compute within a window, by what they do in it. All have its duration.
pub(super) fn within(
    window: &Range<u64>,
    ledger: &Ledger,
    table: &TrackTable,
    names: &SliceNames,
) -> io::Result<Vec<Rank>> {
    let mut collective_ns = vec![0u64; table.processes.len()];
    let mut compute: Vec<_> = table.devices.iter().map(|_| Union::default()).collect();
    let mut add = |track: u32, name: NameId, time: Range<u64>| {
        let inside = time.start.max(window.start)..time.end.min(window.end);
        let known = table.get(track);
        match (names[name].kind, known.device) {
            _ if inside.is_empty() => {}
            (SliceKind::Work(WorkKind::Compute), Some(device)) => compute[device].add(&inside),
            _ if names[name].collective => {
                let total = &mut collective_ns[known.process];
                *total = total.saturating_add(inside.end - inside.start);
            }
            _ => {}
        }
    };
    ledger
        .work
        .scan(|it| add(it.track, it.name, it.start..it.end))?;
    ledger
        .host
        .scan(|it| add(it.track, it.family, it.start..it.end))?;
    let mut ranks = BTreeMap::<u32, Rank>::new();
    for (device, compute) in table
        .devices
        .iter()
        .zip(compute)
        .filter(|it| it.1.length > 0)
    {
        if let Some(number) = table.processes[device.process].details.rank {
            let rank = ranks.entry(number).or_default();
            (rank.rank, rank.duration_ns) = (number, window.end - window.start);
            rank.compute_ns = rank.compute_ns.saturating_add(compute.length);
        }
    }
    add_collectives(&mut ranks, table, &collective_ns);
    Ok(ranks.into_values().collect())
}

/// `collective_ns` is by process.
fn add_collectives(ranks: &mut BTreeMap<u32, Rank>, table: &TrackTable, collective_ns: &[u64]) {
    for (process, &time) in table.processes.iter().zip(collective_ns) {
        if let Some(rank) = process.details.rank.and_then(|rank| ranks.get_mut(&rank)) {
            rank.collective_ns = rank.collective_ns.saturating_add(time);
        }
    }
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
    let mut ranks = ranks
        .into_iter()
        .map(|(number, (rank, ..))| (number, rank))
        .collect();
    add_collectives(&mut ranks, table, collective_ns);
    ranks.into_values().collect()
}

/// The costliest rank, if it is notably costlier than the usual one in so long a time. Ranks that
/// take turns at being late have no straggler, and one long wait makes none.
pub(super) fn last_to_join(
    job: &Job,
    costliest_first: &[Lateness],
    duration: u64,
) -> Option<Straggler> {
    let (last, others) = costliest_first.split_first()?;
    let lead =
        (last.cost_ns - last.longest.0).saturating_sub(others.get(others.len() / 2)?.cost_ns);
    let participant = job.participants.all[last.participant];
    (lead > duration / 100 * NOTABLE_PERCENT).then_some(Straggler {
        rank: participant.rank,
        evidence: Evidence::LastToJoin,
        by_ns: last.cost_ns,
        device: participant.device,
    })
}

/// For traces whose collectives cannot be matched.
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
            device: None,
        })
    };
    if ranks.iter().all(|rank| rank.collective_ns > 0) {
        return outlier(Evidence::LeastTimeInCollectives, |rank| !rank.collective_ns);
    }
    outlier(Evidence::MostCompute, |rank| rank.compute_ns)
        .or_else(|| outlier(Evidence::LongestDuration, |rank| rank.duration_ns))
}
