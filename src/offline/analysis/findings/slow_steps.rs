//! What was different in a slow step.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::evidence::Evidence;
use crate::offline::analysis::places::PlaceId;
use crate::offline::analysis::profile::{Cause, Excess};

const MAX_DIFFERENCES: usize = 3;
/// Three periods at the default rate. With fewer samples, chance decides which function they find.
const MIN_SAMPLED_NANOS: i128 = 30_000_000;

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
    let mut idle = BTreeMap::<Cause, Vec<(PlaceId, i128)>>::new();
    // A larger batch makes every kernel a little longer, and none stands out.
    let mut spread = 0;
    for (what, time) in evidence.profile.excesses(step, evidence.names) {
        match what {
            Excess::Idle(cause, place) => idle.entry(cause).or_default().push((place, time)),
            Excess::Work(name) if is_notable(time) => {
                add(time, format!("in {}", evidence.short(name)))
            }
            Excess::Work(_) => spread += time,
        }
    }
    add(spread, "spread over many kernels".to_owned());
    for (cause, parts) in idle {
        let net = parts.iter().map(|&(_, time)| time).sum();
        if let Some(reason) = reason_for_idling(evidence, cause, &parts, net) {
            add(net, format!("idle, as {reason}"));
        }
    }
    differences.sort_by_key(|difference| Reverse(difference.extra_ns));
    differences.truncate(MAX_DIFFERENCES);
    differences
}

/// `parts` are what each place took beyond its usual time, and `net` is their sum.
fn reason_for_idling(
    evidence: Evidence<'_>,
    cause: Cause,
    parts: &[(PlaceId, i128)],
    net: i128,
) -> Option<String> {
    let slice_of = |place: PlaceId| evidence.places[place].slice;
    let has_too_few_samples = cause == Cause::HostWork
        && net < MIN_SAMPLED_NANOS
        && parts.iter().any(|&(place, _)| slice_of(place) != place);
    let mut by_place = BTreeMap::<PlaceId, i128>::new();
    for &(place, time) in parts {
        let place = if has_too_few_samples {
            slice_of(place)
        } else {
            place
        };
        *by_place.entry(place).or_default() += time;
    }
    let longer: Vec<_> = (by_place.into_iter())
        .filter_map(|(place, time)| Some((cause, place, u64::try_from(time).ok()?)))
        .collect();
    let (_, place) = evidence.main_cause(&longer)?;
    Some(if has_too_few_samples {
        format!("the host is {}", evidence.doing(place))
    } else {
        evidence.because(cause, place)
    })
}

#[cfg(test)]
mod tests {
    use crate::offline::analysis::testing::{Program, US};

    /// One gap has the end of a step and the start of the next, and either may be the longer.
    #[test]
    fn a_gap_between_two_steps_is_shared_out_as_it_was_spent() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let [load, extra] = [(); 2].map(|()| random.u64(10_000..50_000));
            let (culprit, is_preempted) = (random.choice(["load", "save"]).unwrap(), random.bool());
            let program = Program::of(12, Some("step"), |program, step| {
                let work = |program: &mut Program, name, usual: u64| {
                    let extra = extra * u64::from(step == 6 && name == culprit);
                    let middle = program.now + usual / 2;
                    if is_preempted && extra > 0 {
                        program.trace.state("Preempted", (middle, middle + extra));
                    }
                    program.work(name, usual + extra);
                };
                work(program, "load", load);
                program.launch("gemm", 500);
                program.sync();
                work(program, "save", 1000);
            });
            let slow = program.trace.summary().steady.steps.unwrap().slow;
            let said = slow.iter().flat_map(|step| {
                (step.differences.iter()).map(|it| (step.number, &*it.text, it.extra_ns / US))
            });
            let reason = match is_preempted {
                true => "idle, as the launching thread has no core".to_owned(),
                false => format!("idle, as the host is busy in {culprit}"),
            };
            let said = Vec::from_iter(said);
            let is_right = |text, micros: u64| text == reason && micros.abs_diff(extra) < 200;
            assert!(
                matches!(said[..], [(7, text, micros)] if is_right(text, micros)),
                "seed {seed}: {extra} µs in {culprit}, but {said:?}"
            );
        }
    }
}
