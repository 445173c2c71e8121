//! What to fix, in plain words, the largest gain first.

mod device;
mod driver;
mod evidence;
mod finding;
mod hangs;
mod host;
mod hot_spots;
mod late_ranks;
mod slow_steps;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod tests_of_samples;

use std::cmp::Reverse;

use super::profile::Cause;
use super::units::percentage;
pub(super) use driver::{eviction, throttling};
pub(super) use evidence::Evidence;
use finding::NOTABLE_PERCENT;
pub(crate) use finding::{Finding, FindingKind};
pub(crate) use hangs::Hang;
pub(super) use hangs::hangs;
use host::Idle;
pub(super) use late_ranks::what_came_before;
pub(crate) use slow_steps::Difference;
pub(super) use slow_steps::differences;

const MAX_FINDINGS: usize = 5;
/// A GPU that computes this much of the time, with nothing notable to gain, is healthy.
const HEALTHY_PERCENT: u64 = 85;
/// With less, the kernels are not worth naming.
const KERNELS_PERCENT: u64 = 50;

/// A rank that the others wait for. `--rank` picks only a whole process.
pub(super) fn straggler(
    text: String,
    rank: u32,
    is_a_process: bool,
    cost_ns: u64,
    at_ns: u64,
) -> Finding {
    let tables = match is_a_process {
        true => format!(": `summary --rank {rank}` has its tables"),
        false => String::new(),
    };
    let advice = format!(
        "Give it less work, or find what slows it{tables}. A throttled or shared GPU also makes a straggler."
    );
    Finding {
        name: Some(format!("rank {rank}")),
        ..Finding::new(FindingKind::Straggler, text, &advice).costing(cost_ns, at_ns)
    }
}

fn notable(evidence: Evidence<'_>, least: u64) -> Vec<Finding> {
    let idle = Idle::new(evidence, least);
    let mut findings = idle.findings(least);
    findings.extend(device::copies(evidence, &idle.with(&[Cause::CopyCall])));
    findings.push(device::communication(
        evidence,
        &idle.with(&[Cause::HostCollective]),
    ));
    findings.extend(device::stream_wait(evidence));
    findings.retain(|finding| finding.gain_ns >= Some(least.max(1)));
    findings
}

/// Adds those about one GPU to `findings`, and says whether the run is healthy. `is_whole` is false if the trace has lost events.
pub(super) fn find(
    evidence: Evidence<'_>,
    mut findings: Vec<Finding>,
    is_whole: bool,
) -> (Vec<Finding>, bool) {
    let profile = evidence.profile;
    let part = |percent| (u128::from(profile.duration) * u128::from(percent) / 100) as u64;
    let compute = profile.work.split[0];
    findings.extend(notable(evidence, part(NOTABLE_PERCENT[0])));
    let is_healthy = findings.is_empty() && compute >= part(HEALTHY_PERCENT).max(1);
    if findings.is_empty() && !is_healthy {
        findings = notable(evidence, part(NOTABLE_PERCENT[1]));
    }
    findings.sort_by_key(|finding| Reverse(finding.gain_ns));
    if compute >= part(KERNELS_PERCENT) {
        findings.extend(device::kernels(evidence, is_healthy));
    }
    findings.truncate(MAX_FINDINGS);
    let is_evicted = findings.iter().any(|it| it.kind == FindingKind::Eviction);
    for finding in &mut findings {
        finding.percent = percentage(finding.cost_ns, profile.duration);
        if is_evicted && finding.kind != FindingKind::Eviction {
            finding.add_doubt("Some of this time may be that of the evictions.");
        }
        if !is_whole {
            finding.add_doubt(
                "The trace lacks events, so the GPU may have been busier than it shows.",
            );
        }
    }
    (findings, is_healthy)
}
