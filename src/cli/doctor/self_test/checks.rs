//! Holds a trace of the workload against what the workload saw for itself.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, ensure};

use super::workload::{Operation, Step};
use crate::cli::input;
use crate::event::category::{self, CategoryKind};
use crate::event::{Event, FlowId, Report};
use crate::offline::analysis::union::Union;

/// Two clocks, or two engines of one GPU, may disagree by this much.
const TOLERANCE_NANOS: u64 = 10_000;
/// The events also time the gaps around the work. At best, it must fill this share of their time.
const LEAST_SHARE: f64 = 0.25;

struct Call {
    function: String,
    time: Range<u64>,
    flow: FlowId,
}

/// What the checks need of a trace.
#[derive(Default)]
pub(super) struct Trace {
    launches: Vec<Call>,
    work: Vec<(FlowId, Range<u64>)>,
    pub(super) report: Report,
}

/// A step of the workload, with the times that the trace has for it.
pub(super) struct TracedStep<'a> {
    step: &'a Step,
    call_start: u64,
    /// In the order of their starts.
    pieces: Vec<Range<u64>>,
}

impl TracedStep<'_> {
    fn span(&self) -> Range<u64> {
        let starts = self.pieces.iter().map(|piece| piece.start);
        let ends = self.pieces.iter().map(|piece| piece.end);
        starts.min().unwrap_or(0)..ends.max().unwrap_or(0)
    }

    /// How long any piece ran. Gaps do not count, as the correction of a GPU's clock can change within one.
    fn nanos(&self) -> u64 {
        let mut busy = Union::default();
        for piece in &self.pieces {
            busy.add(piece);
        }
        busy.length
    }

    fn share_of_event_time(&self) -> f64 {
        self.nanos() as f64 / self.step.event_nanos.max(1) as f64
    }
}

fn micros(nanos: u64) -> String {
    format!("{:.2} µs", nanos as f64 / 1e3)
}

impl Trace {
    pub(super) fn read(path: &Path) -> anyhow::Result<Self> {
        let mut trace = Self::default();
        input::read(path, &mut |event: Event<'_>| trace.take(event))?;
        Ok(trace)
    }

    fn take(&mut self, event: Event<'_>) {
        match event {
            Event::Slice(slice) => {
                let time = slice.start..slice.end();
                match (
                    category::kind_of(slice.category),
                    slice.flow_out,
                    slice.flow_in,
                ) {
                    (CategoryKind::Call, Some(flow), _) => {
                        let function = slice.name.into();
                        self.launches.push(Call {
                            function,
                            time,
                            flow,
                        });
                    }
                    (CategoryKind::Kernel | CategoryKind::Copy, _, Some(flow)) => {
                        self.work.push((flow, time))
                    }
                    _ => {}
                }
            }
            Event::Finished(_, report) => self.report.absorb(report.clone()),
            _ => {}
        }
    }

    /// Finds each step's call, and by its arrows its work. It fails if anything is missing.
    pub(super) fn find<'a>(&self, steps: &'a [Step]) -> anyhow::Result<Vec<TracedStep<'a>>> {
        let report = &self.report;
        ensure!(
            report.lost == 0 && report.unlinked == 0 && report.missing.is_empty(),
            "the trace is not whole: {report}"
        );
        steps.iter().map(|step| self.find_step(step)).collect()
    }

    fn find_step<'a>(&self, step: &'a Step) -> anyhow::Result<TracedStep<'a>> {
        let Step {
            operation, called, ..
        } = step;
        let function = operation.function();
        let distance = |call: &&Call| {
            called.start.saturating_sub(call.time.start) + call.time.end.saturating_sub(called.end)
        };
        let call = (self.launches.iter())
            .filter(|call| call.function == function)
            .min_by_key(distance)
            .filter(|call| distance(call) <= TOLERANCE_NANOS)
            .with_context(|| format!("the trace has no {function} at the time of one"))?;
        let work = self.work.iter().filter(|(flow, _)| *flow == call.flow);
        let mut pieces: Vec<_> = work.map(|(_, time)| time.clone()).collect();
        pieces.sort_by_key(|piece| piece.start);
        ensure!(
            pieces.len() >= operation.least_pieces(),
            "a {operation} has {} device slices in place of {}",
            pieces.len(),
            operation.least_pieces()
        );
        Ok(TracedStep {
            step,
            call_start: call.time.start,
            pieces,
        })
    }
}

pub(super) fn counts(steps: &[TracedStep<'_>]) -> String {
    let pieces: usize = steps.iter().map(|step| step.pieces.len()).sum();
    format!(
        "counts: {} calls have arrows to {pieces} device slices, and nothing is lost",
        steps.len()
    )
}

/// All steps are on one stream, with an event between each two.
pub(super) fn order(steps: &[TracedStep<'_>]) -> anyhow::Result<String> {
    for (earlier, later) in steps.iter().zip(steps.iter().skip(1)) {
        let overlap = earlier.span().end.saturating_sub(later.span().start);
        ensure!(
            overlap <= TOLERANCE_NANOS,
            "order: a {} starts {} before the {} ahead of it ends",
            later.step.operation,
            micros(overlap),
            earlier.step.operation
        );
    }
    Ok("order: the work is in the order of its stream".into())
}

pub(super) fn causality(steps: &[TracedStep<'_>], report: &Report) -> anyhow::Result<String> {
    for traced in steps {
        let (operation, span) = (traced.step.operation, traced.span());
        let early = traced.call_start.saturating_sub(span.start);
        ensure!(
            early == 0,
            "causality: a {operation} starts {} before its call",
            micros(early)
        );
        let late = span.end.saturating_sub(traced.step.done_by);
        ensure!(
            late <= TOLERANCE_NANOS,
            "causality: a {operation} ends {} after the program had waited for it",
            micros(late)
        );
    }
    let mut text = "causality: all work lies between its call and the wait for it".to_owned();
    if report.shifted > 0 {
        text += &format!(
            ", once the GPU's clock is corrected by up to {}",
            micros(report.max_shift_ns)
        );
    }
    Ok(text)
}

pub(super) fn durations(steps: &[TracedStep<'_>]) -> anyhow::Result<String> {
    let compare = |traced: &TracedStep<'_>| {
        format!(
            "durations: a {} lasts {} in the trace, and {} by HIP's events",
            traced.step.operation,
            micros(traced.nanos()),
            micros(traced.step.event_nanos)
        )
    };
    for traced in steps {
        ensure!(
            traced.nanos() <= traced.step.event_nanos + TOLERANCE_NANOS,
            compare(traced)
        );
    }
    let mut shares = Vec::new();
    for operation in Operation::ROUND {
        let best = (steps.iter())
            .filter(|traced| traced.step.operation == operation)
            .max_by(|a, b| a.share_of_event_time().total_cmp(&b.share_of_event_time()))
            .context("durations: the workload ran no round")?;
        let share = best.share_of_event_time();
        ensure!(share >= LEAST_SHARE, compare(best));
        shares.push(format!("{operation} {:.0}%", 100.0 * share));
    }
    Ok(format!(
        "durations, of the time between HIP's events: {}",
        shares.join(", ")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_has_no_gaps_and_counts_overlaps_once() {
        let step = Step {
            operation: Operation::Replay,
            called: 0..50,
            done_by: 2_000,
            event_nanos: 400,
        };
        let traced = TracedStep {
            step: &step,
            call_start: 0,
            pieces: vec![100..300, 150..200, 250..350, 1_000..1_050],
        };
        assert_eq!(traced.nanos(), 250 + 50);
    }
}
