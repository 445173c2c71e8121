//! What was different in a slow step.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::evidence::Evidence;
use crate::offline::analysis::profile::{Cause, Excess};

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
    let is_notable = |time: i128| time > i128::from(extra / 10);
    let mut differences = Vec::new();
    let mut add = |time: i128, text: String| {
        if is_notable(time) {
            differences.push(Difference {
                text,
                extra_ns: time as u64,
            });
        }
    };
    let mut idle = BTreeMap::<Cause, (i128, Vec<_>)>::new();
    // A larger batch makes every kernel a little longer, and none stands out.
    let mut spread = 0;
    for (what, time) in evidence.profile.excesses(step, evidence.names) {
        match what {
            Excess::Idle(cause, place) => {
                let (net, parts) = idle.entry(cause).or_default();
                *net += time;
                parts.extend(u64::try_from(time).map(|time| (cause, place, time)));
            }
            Excess::Work(name) if is_notable(time) => {
                add(time, format!("in {}", evidence.short(name)))
            }
            Excess::Work(_) => spread += time,
        }
    }
    add(spread, "spread over many kernels".to_owned());
    for (net, parts) in idle.into_values() {
        if let Some((cause, place)) = evidence.main_cause(&parts) {
            add(net, format!("idle, as {}", evidence.because(cause, place)));
        }
    }
    differences.sort_by_key(|difference| Reverse(difference.extra_ns));
    differences.truncate(MAX_DIFFERENCES);
    differences
}
