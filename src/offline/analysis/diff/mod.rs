//! Two runs side by side, step for step.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::JSON_VERSION;
use super::findings::Finding;
use super::kernel_name;
use super::names::{SliceKind, WorkKind};
use super::profile::PerStep;
use super::summary::{Item, PerStepFigures, StepSummary, Summary};
use crate::event::name::stem;

/// Two runs of one program differ by this much, however alike the steps within each are.
const STEP_NOISE_PERCENT: f64 = 2.0;
/// The same where a run has a single step, which shows no spread.
const SINGLE_STEP_NOISE_PERCENT: f64 = 10.0;
/// The same for the time of one name, on the GPU and on the host.
const WORK_NOISE_PERCENT: f64 = 5.0;
const HOST_NOISE_PERCENT: f64 = 25.0;
/// A change of less than this part of a step is of no interest.
const LEAST_PERCENT_OF_STEP: f64 = 1.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ChangeKind {
    Step,
    Split,
    Kernel,
    Copy,
    Call,
    Operator,
    Range,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verdict {
    Same,
    Faster,
    Slower,
    Appeared,
    Went,
}

impl ChangeKind {
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Step => "step",
            Self::Split => "split",
            Self::Kernel => "kernel",
            Self::Copy => "copy",
            Self::Call => "call",
            Self::Operator => "operator",
            Self::Range => "range",
        }
    }
}

impl Verdict {
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Same => "same",
            Self::Faster => "faster",
            Self::Slower => "slower",
            Self::Appeared => "appeared",
            Self::Went => "went",
        }
    }
}

/// Times and counts are for one step.
#[derive(Debug, Serialize)]
pub(crate) struct Change {
    pub kind: ChangeKind,
    pub name: String,
    pub verdict: Verdict,
    pub before_ns: f64,
    pub after_ns: f64,
    pub change_ns: f64,
    /// A smaller change counts as none.
    pub noise_ns: f64,
    pub before_count: f64,
    pub after_count: f64,
}

impl Change {
    pub(crate) fn percent(&self) -> f64 {
        100.0 * self.change_ns / self.before_ns.max(1.0)
    }
}

#[derive(Serialize)]
pub(crate) struct Run {
    pub steps: Option<StepSummary>,
    pub findings: Vec<Finding>,
}

/// Its fields are the keys of the JSON output.
#[derive(Serialize)]
pub(crate) struct Diff {
    version: u32,
    /// Whether anything differs by more than its noise.
    pub changed: bool,
    pub step: Change,
    pub split: Vec<Change>,
    /// The largest change first.
    pub rows: Vec<Change>,
    pub before: Run,
    pub after: Run,
    pub notes: Vec<String>,
}

/// The time and count of something in one step of one run.
#[derive(Clone, Copy, Default)]
struct Measure {
    time: f64,
    variance: f64,
    count: f64,
    /// Most steps have it.
    is_regular: bool,
}

impl Measure {
    fn add(&mut self, times: &PerStep, steps: usize) {
        self.time += times.mean(steps);
        self.variance += times.variance(steps);
        self.is_regular |= 2 * times.steps > steps as u64;
        self.count += times.count as f64 / steps as f64;
    }
}

/// What tells noise from change.
struct Judge {
    steps: [usize; 2],
    step_ns: f64,
}

impl Judge {
    /// Noise is the spread between steps, and more where few steps leave the mean itself uncertain.
    /// It is at least `percent` of the time, as runs differ more than the steps of one do.
    fn change(
        &self,
        kind: ChangeKind,
        name: String,
        [before, after]: [Measure; 2],
        percent: f64,
    ) -> Change {
        let error = before.variance / self.steps[0] as f64 + after.variance / self.steps[1] as f64;
        let spread = f64::midpoint(before.variance, after.variance).sqrt();
        let percent = if self.steps.contains(&1) {
            percent.max(SINGLE_STEP_NOISE_PERCENT)
        } else {
            percent
        };
        let least = match kind {
            ChangeKind::Step => 0.0,
            ChangeKind::Split => self.step_ns * STEP_NOISE_PERCENT,
            _ => self.step_ns * LEAST_PERCENT_OF_STEP,
        };
        let noise_ns =
            (spread.max(4.0 * error.sqrt())).max(least.max(before.time * percent) / 100.0);
        let change_ns = after.time - before.time;
        // What comes in most steps of one run and never in the other is no chance, however short.
        let is_regular = (before.is_regular || after.is_regular) && !self.steps.contains(&1);
        let verdict = match change_ns.abs() > noise_ns {
            is_large if before.count == 0.0 && (is_large || is_regular) => Verdict::Appeared,
            is_large if after.count == 0.0 && (is_large || is_regular) => Verdict::Went,
            false => Verdict::Same,
            true if change_ns < 0.0 => Verdict::Faster,
            true => Verdict::Slower,
        };
        Change {
            kind,
            name,
            verdict,
            before_ns: before.time,
            after_ns: after.time,
            change_ns,
            noise_ns,
            before_count: before.count,
            after_count: after.count,
        }
    }
}

/// Our name for a copy that the PyTorch profiler has named.
fn copy_direction(name: &str) -> &str {
    const DIRECTIONS: [(&str, &str); 5] = [
        ("Memcpy HtoD", "CopyHostToDevice"),
        ("Memcpy DtoH", "CopyDeviceToHost"),
        ("Memcpy DtoD", "CopyDeviceToDevice"),
        ("Memcpy HtoH", "CopyHostToHost"),
        ("Memset", "FillBuffer"),
    ];
    let known = DIRECTIONS
        .iter()
        .find(|(theirs, _)| name.starts_with(theirs));
    known.map_or(name, |(_, ours)| ours)
}

fn family(range: &str) -> String {
    stem(range).map_or(range.to_owned(), |stem| format!("{stem}*"))
}

/// What two tools would both call an item. Python frames are left out, as their names hold line numbers.
fn key(item: &Item, copies_differ: bool) -> Option<(ChangeKind, String)> {
    let name = &*item.name;
    Some(match item.kind {
        SliceKind::Work(WorkKind::Copy) if copies_differ => {
            (ChangeKind::Copy, copy_direction(name).to_owned())
        }
        SliceKind::Work(WorkKind::Copy) => (ChangeKind::Copy, name.to_owned()),
        SliceKind::Work(_) => (ChangeKind::Kernel, kernel_name::comparable(name)),
        SliceKind::Call(_) => (ChangeKind::Call, name.to_owned()),
        SliceKind::Host => (ChangeKind::Operator, name.to_owned()),
        SliceKind::Range => (ChangeKind::Range, family(name)),
        _ => return None,
    })
}

impl Diff {
    /// Both summaries must be made for a diff. `limit` is the change in a step's time, in percent,
    /// that the user wants to see. None if either has no work on a GPU.
    pub(crate) fn new(summaries: [Summary; 2], limit: Option<f64>) -> Option<Self> {
        let [mut before, mut after] = summaries.map(|summary| summary.steady);
        let figures = [before.per_step.take()?, after.per_step.take()?];
        let judge = Judge {
            steps: figures.each_ref().map(|run| run.steps),
            step_ns: figures[0].median_ns as f64,
        };
        let times = figures.each_ref().map(|run| Measure {
            time: run.median_ns as f64,
            // A median is less certain than a mean.
            variance: (run.deviation_ns as f64).powi(2) * std::f64::consts::FRAC_PI_2,
            count: 1.0,
            is_regular: true,
        });
        let percent = limit.map_or(STEP_NOISE_PERCENT, |limit| limit.min(STEP_NOISE_PERCENT));
        let step = judge.change(ChangeKind::Step, "Step".to_owned(), times, percent);
        let parts = ["Compute", "Communication", "Copies", "Idle"]
            .into_iter()
            .enumerate();
        let split = parts.map(|(part, name)| {
            let measures = figures.each_ref().map(|run| {
                let mut measure = Measure::default();
                measure.add(&run.split[part], run.steps);
                measure
            });
            judge.change(
                ChangeKind::Split,
                name.to_owned(),
                measures,
                STEP_NOISE_PERCENT,
            )
        });
        let mut notes = Vec::new();
        let [before, after] = [before, after].map(|run| Run {
            steps: run.steps,
            findings: run.findings,
        });
        notes.extend(step_note(&before, &after, &figures));
        let mut diff = Self {
            version: JSON_VERSION,
            changed: false,
            step,
            split: split.collect(),
            rows: rows(&figures, &judge, &mut notes),
            before,
            after,
            notes,
        };
        // On the host, the range around a step shows only how far ahead the host is.
        let steps =
            [&diff.before, &diff.after].map(|run| run.steps.as_ref()?.name.as_deref().map(family));
        diff.rows.retain(|row| {
            row.kind != ChangeKind::Range || !steps.contains(&Some(row.name.clone()))
        });
        let changed = diff.changes().any(|change| change.verdict != Verdict::Same);
        diff.changed = changed;
        Some(diff)
    }

    pub(crate) fn changes(&self) -> impl Iterator<Item = &Change> {
        [&self.step]
            .into_iter()
            .chain(&self.split)
            .chain(&self.rows)
    }
}

fn rows(figures: &[PerStepFigures; 2], judge: &Judge, notes: &mut Vec<String>) -> Vec<Change> {
    let mut measures = BTreeMap::<_, [Measure; 2]>::new();
    let has_pytorchs_copies = |run: &PerStepFigures| {
        run.items
            .iter()
            .any(|it| it.kind == SliceKind::Work(WorkKind::Copy) && it.name.starts_with("Mem"))
    };
    let copies_differ = has_pytorchs_copies(&figures[0]) != has_pytorchs_copies(&figures[1]);
    let mut kinds = [BTreeSet::new(), BTreeSet::new()];
    for (side, run) in figures.iter().enumerate() {
        for (item, key) in run
            .items
            .iter()
            .filter_map(|item| Some((item, key(item, copies_differ)?)))
        {
            kinds[side].insert(key.0);
            measures.entry(key).or_default()[side].add(&item.times, run.steps);
        }
    }
    // One tool may not record them at all.
    for kind in kinds[0]
        .symmetric_difference(&kinds[1])
        .filter(|&&kind| kind >= ChangeKind::Call)
    {
        notes.push(format!(
            "only one file has {}s, so they are not compared",
            kind.label()
        ));
        measures.retain(|key, _| key.0 != *kind);
    }
    let change = |((kind, name), measures)| {
        let percent = if kind >= ChangeKind::Call {
            HOST_NOISE_PERCENT
        } else {
            WORK_NOISE_PERCENT
        };
        judge.change(kind, name, measures, percent)
    };
    let mut rows: Vec<_> = measures.into_iter().map(change).collect();
    rows.sort_by(|a, b| b.change_ns.abs().total_cmp(&a.change_ns.abs()));
    rows
}

fn step_note(before: &Run, after: &Run, figures: &[PerStepFigures; 2]) -> Option<String> {
    let kernels = figures.each_ref().map(|run| {
        let work = run
            .items
            .iter()
            .filter(|item| matches!(item.kind, SliceKind::Work(_)));
        work.map(|item| item.times.count).sum::<u64>() / run.steps as u64
    });
    let is_unlike = 2 * kernels[0].max(kernels[1]) > 3 * kernels[0].min(kernels[1]);
    let note = match (&before.steps, &after.steps) {
        (None, None) => {
            "no step repeats, so each whole run counts as one, and its noise is a guess"
        }
        (None, _) | (_, None) => {
            "only one file has steps, and the other counts as a single one: --step names a step for both"
        }
        (Some(a), Some(b)) if is_unlike && (a.name.is_none() || a.name != b.name) => {
            "the steps have very different numbers of kernels, and may not be the same thing: --step names a step for both"
        }
        _ if figures.iter().any(|run| run.steps == 1) => {
            "a file has a single steady step, so its noise is a guess"
        }
        _ => return None,
    };
    Some(note.to_owned())
}

#[cfg(test)]
mod tests;
