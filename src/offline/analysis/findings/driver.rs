//! What the driver does to a GPU. Each is `None` unless it has cost a notable share of `duration`.

use super::finding::{Finding, FindingKind, NOTABLE_PERCENT};
use crate::offline::analysis::gauges::Slowdown;

fn if_notable(finding: Finding, gpu: &str, duration: u64) -> Option<Finding> {
    let finding = Finding {
        name: Some(gpu.into()),
        ..finding
    };
    (finding.cost_ns > duration / 100 * NOTABLE_PERCENT[0]).then_some(finding)
}

pub(in crate::offline::analysis) fn throttling(
    gpu: &str,
    slowdown: &Slowdown,
    duration: u64,
) -> Option<Finding> {
    let (limit, advice) = match slowdown.is_by_heat {
        true => (
            "heat",
            "Check its cooling, and compare its temperature with the other GPUs'.",
        ),
        false => (
            "its power limit",
            "Raise its power cap if `amd-smi static --limit` shows room. Otherwise only kernels that need less energy help.",
        ),
    };
    let clocks = (slowdown.clocks).map_or(String::new(), |(free, throttled)| {
        format!(
            ", as its clock falls from {:.0} to {:.0} MHz",
            free / 1e6,
            throttled / 1e6
        )
    });
    let extra = 100.0 * slowdown.extra;
    let text =
        format!("Kernels take {extra:.0}% longer while {gpu} is throttled by {limit}{clocks}.");
    let doubt = "The trace lacks the GPU's clock, so the slower kernels may just be larger.";
    let finding = Finding {
        doubt: slowdown.clocks.is_none().then(|| doubt.into()),
        ..Finding::new(FindingKind::Throttling, text, advice)
    };
    if_notable(
        finding.costing(slowdown.cost_ns.min(duration), slowdown.first_at),
        gpu,
        duration,
    )
}

pub(in crate::offline::analysis) fn eviction(
    gpu: &str,
    cost_ns: u64,
    at_ns: u64,
    duration: u64,
) -> Option<Finding> {
    let text = format!("The driver evicts the queues of {gpu}, so that none of its work runs.");
    let advice = "Each slice on the track \"Queue evictions\" has its cause. The usual ones are NUMA balancing, a fork, host memory that is freed while it is registered, and too little VRAM.";
    let finding = Finding::new(FindingKind::Eviction, text, advice);
    if_notable(finding.costing(cost_ns.min(duration), at_ns), gpu, duration)
}
