//! What was different in a slow step.

use std::cmp::Reverse;

use serde::Serialize;

use super::evidence::Evidence;
use crate::offline::analysis::profile::Excess;

const MAX_DIFFERENCES: usize = 3;

#[derive(Debug, Serialize)]
pub(crate) struct Difference {
    pub text: String,
    /// Beyond what it takes in a usual step.
    pub extra_ns: u64,
}

/// `step` is one of the profile's watched steps, and took `extra` longer than the median.
pub(in crate::offline::analysis) fn differences(
    evidence: Evidence<'_>,
    step: usize,
    extra: u64,
) -> Vec<Difference> {
    let mut idle = Vec::new();
    let mut work = Vec::new();
    for (what, time) in evidence.profile.excesses(step, evidence.names) {
        match what {
            Excess::Idle(cause, place) => idle.push((cause, place, time)),
            Excess::Work(name) => work.push((time, name)),
        }
    }
    let mut differences = Vec::new();
    while let Some((cause, place)) = evidence.main_cause(&idle) {
        let parts = idle.extract_if(.., |part| part.0 == cause);
        differences.push(Difference {
            extra_ns: parts.map(|part| part.2).sum(),
            text: format!("idle, as {}", evidence.because(cause, place)),
        });
    }
    // A larger batch makes every kernel a little longer, and none stands out.
    let is_notable = |time: u64| time >= extra / 10;
    let spread = work
        .extract_if(.., |work| !is_notable(work.0))
        .map(|work| work.0);
    differences.push(Difference {
        extra_ns: spread.fold(0, u64::saturating_add),
        text: "spread over many kernels".to_owned(),
    });
    differences.extend(work.into_iter().map(|(extra_ns, name)| Difference {
        extra_ns,
        text: format!("in {}", evidence.short(name)),
    }));
    differences.retain(|difference| is_notable(difference.extra_ns) && difference.extra_ns > 0);
    differences.sort_by_key(|difference| Reverse(difference.extra_ns));
    differences.truncate(MAX_DIFFERENCES);
    differences
}
