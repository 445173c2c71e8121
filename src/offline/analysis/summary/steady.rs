//! The part of the summary that is about the steady steps of one GPU.

use std::cmp::Reverse;
use std::io;
use std::rc::Rc;

use serde::Serialize;

use super::gpu::GpuSummary;
use super::job::JobView;
use super::ranks::{LateRank, Straggler};
use crate::offline::analysis::SpanCollector;
use crate::offline::analysis::distribution::{Distribution, deviation, median};
use crate::offline::analysis::findings::{self, Difference, Evidence, Finding};
use crate::offline::analysis::gauges::GpuMetrics;
use crate::offline::analysis::ledger::Subject;
use crate::offline::analysis::names::SliceKind;
use crate::offline::analysis::process_name::ProcessName;
use crate::offline::analysis::profile::{PerStep, Profile};
use crate::offline::analysis::steps::{Source, Steps};

#[derive(Clone, Copy, Default)]
pub(crate) struct SummaryOptions<'a> {
    /// How many of the longest gaps to keep.
    pub gaps: usize,
    pub tree: bool,
    pub weighted_stacks: bool,
    /// A pattern for the range or call with which each step begins.
    pub step: Option<&'a str>,
    /// Keep what a comparison with another run needs.
    pub for_diff: bool,
}

/// Its fields are keys of the JSON output.
#[derive(Default, Serialize)]
pub(crate) struct SteadyState {
    pub findings: Vec<Finding>,
    pub healthy: bool,
    /// The GPU that the findings and the steps are about.
    pub subject: Option<SubjectName>,
    pub steps: Option<StepSummary>,
    /// These two are about the steady steps too, but on all GPUs.
    pub late_ranks: Vec<LateRank>,
    pub gpu_metrics: Vec<GpuMetrics>,
    #[serde(skip)]
    pub has_too_many_steps: bool,
    #[serde(skip)]
    pub per_step: Option<PerStepFigures>,
}

#[derive(Serialize)]
pub(crate) struct SubjectName {
    pub process: ProcessName,
    pub gpu: u32,
}

#[derive(Serialize)]
pub(crate) struct StepSummary {
    pub count: usize,
    pub source: Source,
    pub name: Option<String>,
    /// The time before the first step.
    pub start_up_ns: u64,
    pub warm_up: usize,
    pub warm_up_ns: u64,
    /// The rest is about these, which follow the warm-up.
    pub steady: usize,
    /// The further steps after the warm-up, which are left out as they have untimed replays.
    pub untimed: usize,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub median_ns: u64,
    pub p99_ns: u64,
    pub slow_count: usize,
    pub slow: Vec<SlowStep>,
}

#[derive(Serialize)]
pub(crate) struct SlowStep {
    /// From 1, among all steps.
    pub number: usize,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub differences: Vec<Difference>,
}

/// What a comparison of two runs needs. A trace without steps is one step.
pub(crate) struct PerStepFigures {
    pub steps: usize,
    pub median_ns: u64,
    pub deviation_ns: u64,
    /// Compute, exposed communication, exposed copies and idle time.
    pub split: [PerStep; 4],
    pub items: Vec<Item>,
}

/// The kernels, copies, calls, operators or ranges of one name.
pub(crate) struct Item {
    pub name: Rc<str>,
    pub(in crate::offline::analysis) kind: SliceKind,
    pub times: PerStep,
}

/// The straggler's GPU if there is one, as the others only wait. Otherwise the busiest.
fn chosen(gpus: &[GpuSummary], straggler: Option<Straggler>) -> Option<&GpuSummary> {
    let is_straggler = |gpu: &GpuSummary| {
        straggler.is_some_and(|it| {
            it.device
                .map_or(gpu.process.rank == Some(it.rank), |device| {
                    device == gpu.index
                })
        })
    };
    gpus.iter()
        .min_by_key(|gpu| Reverse((is_straggler(gpu), gpu.compute_ns, gpu.duration_ns)))
}

impl SteadyState {
    pub(super) fn new(
        view: &JobView<'_>,
        mut straggler: Option<Straggler>,
        options: SummaryOptions<'_>,
    ) -> io::Result<Self> {
        let JobView {
            trace, sweep, gpus, ..
        } = *view;
        let SpanCollector { names, table, .. } = trace;
        let Some(mut gpu) = chosen(gpus, straggler) else {
            return Ok(Self::default());
        };
        let subject_of = |gpu: &GpuSummary| Subject {
            ledger: &sweep.ledger,
            table,
            process: table.devices[gpu.index].process,
            device: gpu.index,
        };
        let mut found = Steps::find(subject_of(gpu), names, options.step)?;
        // Ranks wait long for one another while they start, which says nothing of their steps.
        if let Some(steps) = &found {
            straggler = view.straggler_within(&steps.steady_window(), straggler)?;
            if let Some(late) = straggler
                .and(chosen(gpus, straggler))
                .filter(|it| it.index != gpu.index)
            {
                gpu = late;
                found = Steps::find(subject_of(gpu), names, options.step)?;
            }
        }
        let subject = subject_of(gpu);
        let has_steps = found.is_some();
        let end = gpu.start_ns + gpu.duration_ns + gpu.paused_ns;
        let steps = found.unwrap_or_else(|| Steps::whole(gpu.start_ns..end, gpu.paused_ns));
        let places = &sweep.host.places;
        let mut profile = Profile::new(subject, &steps, names, places)?;
        if options.for_diff {
            profile.add_host(subject, &steps)?;
        }
        let evidence = Evidence {
            subject,
            profile: &profile,
            names,
            places,
        };
        let steps_judged = has_steps.then_some(profile.steps);
        let (late_ranks, late) = view.late_ranks(evidence, straggler, steps_judged)?;
        let (gpu_metrics, of_the_driver) = view.metrics(&profile, steps_judged)?;
        let report = table.processes[subject.process].report.as_ref();
        let is_whole = report.is_none_or(|it| it.lost == 0 && it.missing.is_empty())
            && profile.work.untimed == 0;
        let (findings, healthy) = findings::find(
            evidence,
            late.into_iter().chain(of_the_driver).collect(),
            is_whole,
        );
        let trace_start = trace.extent.map_or(0, |extent| extent.0);
        Ok(Self {
            findings,
            healthy,
            subject: Some(SubjectName {
                process: gpu.process.clone(),
                gpu: gpu.gpu,
            }),
            steps: has_steps.then(|| StepSummary::new(&steps, evidence, trace_start)),
            late_ranks,
            gpu_metrics,
            has_too_many_steps: steps.is_at_limit(),
            per_step: options
                .for_diff
                .then(|| PerStepFigures::new(&steps, evidence)),
        })
    }
}

impl StepSummary {
    fn new(steps: &Steps, evidence: Evidence<'_>, trace_start: u64) -> Self {
        let durations = steps.steady_durations();
        let mut distribution = Distribution::default();
        durations.iter().for_each(|&time| distribution.add(time));
        let median_ns = median(durations.clone());
        let warm_up = steps.steady.start;
        let slow = evidence.profile.watched.iter().map(|&step| SlowStep {
            number: steps.judged[step] + 1,
            start_ns: steps.on_gpu[steps.judged[step]],
            duration_ns: durations[step],
            differences: findings::differences(evidence, step, durations[step] - median_ns),
        });
        Self {
            count: steps.count(),
            source: steps.source,
            name: steps.name.clone(),
            start_up_ns: steps.on_gpu[0].saturating_sub(trace_start),
            warm_up,
            warm_up_ns: steps.durations[..warm_up].iter().sum(),
            steady: durations.len(),
            untimed: steps.steady.len() - durations.len(),
            start_ns: evidence.profile.window.start,
            duration_ns: evidence.profile.duration,
            median_ns,
            p99_ns: distribution.statistics().p99_ns.max(median_ns),
            slow_count: steps.slow().len(),
            slow: slow.collect(),
        }
    }
}

impl PerStepFigures {
    fn new(steps: &Steps, Evidence { profile, names, .. }: Evidence<'_>) -> Self {
        let durations = steps.steady_durations();
        let items = names
            .iter()
            .zip(&profile.items)
            .filter(|(_, times)| times.count > 0);
        let items = items.map(|((_, name), times)| Item {
            name: Rc::clone(&name.text),
            kind: name.kind,
            times: times.clone(),
        });
        Self {
            steps: durations.len(),
            median_ns: median(durations.clone()),
            deviation_ns: deviation(&durations),
            split: profile.work.split_per_step.clone(),
            items: items.collect(),
        }
    }
}
