//! The step that a program repeats, and how long each one took.
//!
//! The host may be far ahead of the GPU, so a step ends when its work is done and the host has
//! begun the next.

mod named;
mod sequence;
#[cfg(test)]
mod tests;
mod unit;

use std::io;
use std::ops::Range;

use super::distribution::{deviation, median};
use super::ledger::{Delay, IdleEntry, Subject};
use super::names::{SliceKind, SliceNames, WorkKind};
pub(crate) use unit::Source;
use unit::{Boundaries, MAX_STEPS};

/// A step is unusual past this many deviations, if that is also this part of the median.
const UNUSUAL_DEVIATIONS: u64 = 3;
const UNUSUAL_PERCENT: u64 = 10;
/// Steps that no range names must have this much of the compute.
const ASIDE_PERCENT: u128 = 2;

pub(super) struct Steps {
    pub source: Source,
    pub name: Option<String>,
    /// When each step began on the host, and when the last ended.
    pub on_host: Vec<u64>,
    /// The same, once the work of the earlier steps was done.
    pub on_gpu: Vec<u64>,
    /// Without pauses.
    pub durations: Vec<u64>,
    /// From the first steady step to the last.
    pub steady: Range<usize>,
    /// The steps among those that are judged, in order. One with an untimed replay is not, unless
    /// all have one.
    pub judged: Vec<usize>,
}

/// Finds the step that a time is in, quickly if it is near the last one.
struct Cursor<'a> {
    boundaries: &'a [u64],
    step: usize,
}

/// Finds which of the judged steps a time is in.
pub(super) struct JudgedCursor<'a> {
    all: Cursor<'a>,
    judged: &'a [usize],
    /// The last step that was found, and its place among the judged ones.
    last: (usize, Option<usize>),
}

impl JudgedCursor<'_> {
    #[inline]
    pub fn step_at(&mut self, time: u64) -> Option<usize> {
        let step = self.all.step_at(time)?;
        self.place_of(step)
    }

    /// Gives `visit` each judged step that has some of this time, and how much.
    #[inline]
    pub fn share_out(&mut self, mut time: Range<u64>, mut visit: impl FnMut(usize, u64)) {
        while let Some((step, part)) = self.all.take_part(&mut time) {
            if let Some(place) = self.place_of(step) {
                visit(place, part);
            }
        }
    }

    #[inline]
    fn place_of(&mut self, step: usize) -> Option<usize> {
        if step != self.last.0 {
            self.last = (step, self.judged.binary_search(&step).ok());
        }
        self.last.1
    }
}

impl<'a> Cursor<'a> {
    fn new(boundaries: &'a [u64]) -> Self {
        Self {
            boundaries,
            step: 0,
        }
    }

    #[inline]
    fn step_at(&mut self, time: u64) -> Option<usize> {
        let holds = |step| {
            let edges = self.boundaries.get(step..step + 2);
            edges.is_some_and(|edges: &[u64]| (edges[0]..edges[1]).contains(&time))
        };
        if !holds(self.step) {
            self.step = match holds(self.step + 1) {
                true => self.step + 1,
                false if time >= *self.boundaries.last()? => return None,
                false => (self.boundaries.partition_point(|&it| it <= time)).checked_sub(1)?,
            };
        }
        Some(self.step)
    }

    /// Takes off this time the first step that has some of it, and says how much.
    #[inline]
    fn take_part(&mut self, time: &mut Range<u64>) -> Option<(usize, u64)> {
        let start = time.start.max(self.boundaries[0]);
        if start >= time.end {
            return None;
        }
        let step = self.step_at(start)?;
        time.start = time.end.min(self.boundaries[step + 1]);
        Some((step, time.start - start))
    }
}

fn boundaries(subject: Subject<'_>, names: &SliceNames) -> io::Result<Option<Boundaries>> {
    let range = named::step_range(subject, names)?;
    if let Some(range) = range.as_ref().filter(|range| range.is_sure) {
        return named::of_range(range.family, subject, names).map(Some);
    }
    let (period, is_mostly_graphs) = sequence::period(subject)?;
    if let Some(range) = range
        && period
            .as_ref()
            .is_none_or(|it| it.count.abs_diff(range.count) <= 1)
    {
        return named::of_range(range.family, subject, names).map(Some);
    }
    let period = period.map(|period| period.boundaries(subject));
    let found = match period.transpose()?.flatten() {
        None if is_mostly_graphs => named::of_graph_launches(subject, names)?,
        found => found,
    };
    match found {
        Some(found) if !is_an_aside(&found, subject, names)? => Ok(Some(found)),
        _ => Ok(None),
    }
}

/// Whether what repeats has next to none of the GPU's compute, as with a loop that prints a result.
fn is_an_aside(found: &Boundaries, subject: Subject<'_>, names: &SliceNames) -> io::Result<bool> {
    let steps = found.starts.first().copied().unwrap_or(found.end)..found.end;
    let (mut inside, mut all) = (0, 0);
    subject.scan_work(|work, launched| {
        if names[work.name].kind == SliceKind::Work(WorkKind::Compute) {
            let time = u128::from(work.end - work.start);
            all += time;
            inside += if steps.contains(&launched) { time } else { 0 };
        }
    })?;
    Ok(100 * inside < ASIDE_PERCENT * all)
}

impl Steps {
    /// `pattern` names the range or call with which each step begins.
    pub fn find(
        subject: Subject<'_>,
        names: &SliceNames,
        pattern: Option<&str>,
    ) -> io::Result<Option<Self>> {
        let found = match pattern {
            None => boundaries(subject, names)?,
            Some(pattern) => {
                Some(named::of_pattern(pattern, subject, names)?.ok_or_else(|| {
                    io::Error::other(format!(
                        "--step: no range, mark or call is named {pattern:?}"
                    ))
                })?)
            }
        };
        let found = found.filter(|found| !found.starts.is_empty());
        found
            .map(|found| Self::measure(found, subject, names))
            .transpose()
    }

    /// All of a time as one step, for a trace that has none.
    pub fn whole(time: Range<u64>, paused: u64) -> Self {
        Self {
            source: Source::Kernels,
            name: None,
            on_host: vec![0, u64::MAX],
            on_gpu: vec![time.start, time.end],
            durations: vec![time.end - time.start - paused],
            steady: 0..1,
            judged: vec![0],
        }
    }

    fn measure(found: Boundaries, subject: Subject<'_>, names: &SliceNames) -> io::Result<Self> {
        let mut on_host = found.starts;
        on_host.push(found.end.max(on_host[on_host.len() - 1]));
        let on_gpu = edges_on_gpu(&on_host, subject)?;
        on_host.truncate(on_gpu.len());
        let mut durations: Vec<_> = on_gpu.windows(2).map(|edges| edges[1] - edges[0]).collect();
        // A gap that leads into the first step has the causes of start-up, not those of a step.
        let mut follows_start_up = false;
        subject.scan_idle(|idle| {
            let inside = idle.end.saturating_sub(on_gpu[0]);
            follows_start_up |= idle.start <= on_gpu[0] && inside > durations[0] / 50;
            if idle.delay == Delay::Paused {
                leave_out(idle, &on_gpu, &mut durations);
            }
        })?;
        let steady = steady(&durations, follows_start_up);
        let judged = judged(steady.clone(), &on_host, subject, names)?;
        Ok(Self {
            source: found.source,
            name: found.name,
            steady,
            judged,
            on_host,
            on_gpu,
            durations,
        })
    }

    pub fn count(&self) -> usize {
        self.durations.len()
    }

    pub fn is_at_limit(&self) -> bool {
        self.count() >= MAX_STEPS
    }

    /// Of the judged steps.
    pub fn steady_durations(&self) -> Vec<u64> {
        self.judged
            .iter()
            .map(|&step| self.durations[step])
            .collect()
    }

    pub fn steady_window(&self) -> Range<u64> {
        self.on_gpu[self.steady.start]..self.on_gpu[self.steady.end]
    }

    /// `edges` are those of all steps, on the host or on the GPU.
    pub fn cursor<'a>(&'a self, edges: &'a [u64]) -> JudgedCursor<'a> {
        JudgedCursor {
            all: Cursor::new(edges),
            judged: &self.judged,
            last: (usize::MAX, None),
        }
    }

    /// The judged steps that are unusually slow, by their place among those. The slowest first.
    pub fn slow(&self) -> Vec<usize> {
        let durations = self.steady_durations();
        let longest_usual = usual(&durations).end;
        let mut slow: Vec<_> = (0..durations.len())
            .filter(|&it| durations[it] >= longest_usual)
            .collect();
        slow.sort_by_key(|&step| std::cmp::Reverse(durations[step]));
        slow
    }
}

/// Moves each edge to where the earlier steps' work is done. The last steps are left out if the
/// trace ends before their work.
fn edges_on_gpu(on_host: &[u64], subject: Subject<'_>) -> io::Result<Vec<u64>> {
    // A stream with little work runs beside the steps, as for a checkpoint.
    let mut is_in_steps = vec![false; subject.table.tracks.len()];
    let main = subject.main_track();
    for (track, work) in subject.work_tracks() {
        is_in_steps[track as usize] = track == main || 4 * work >= on_host.len() as u64;
    }
    let mut done = vec![0; on_host.len()];
    let mut cursor = Cursor::new(on_host);
    subject.scan_work(|work, launched| {
        let edge = cursor.step_at(launched).map(|step| step + 1);
        let edge = edge.or((launched < on_host[0]).then_some(0));
        if let Some(edge) = edge.filter(|_| is_in_steps[work.track as usize]) {
            done[edge] = work.end.max(done[edge]);
        }
    })?;
    let last = done.iter().rposition(|&end| end > 0).unwrap_or(0).max(1);
    done.truncate(last + 1);
    let mut latest = 0;
    for (edge, end) in done.iter_mut().enumerate() {
        // What the host does after the last work delays nothing.
        let begun = if edge < last { on_host[edge] } else { 0 };
        latest = latest.max(*end).max(begun);
        *end = latest;
    }
    Ok(done)
}

/// The steady steps in which no untimed replay was launched, or else all of them.
fn judged(
    steady: Range<usize>,
    on_host: &[u64],
    subject: Subject<'_>,
    names: &SliceNames,
) -> io::Result<Vec<usize>> {
    let mut has_untimed = vec![false; on_host.len()];
    if subject.ledger.has_untimed_replays {
        let mut cursor = Cursor::new(on_host);
        subject.scan_work(|work, launched| {
            if let (SliceKind::Work(WorkKind::Untimed), Some(step)) =
                (names[work.name].kind, cursor.step_at(launched))
            {
                has_untimed[step] = true;
            }
        })?;
    }
    let timed: Vec<_> = steady.clone().filter(|&step| !has_untimed[step]).collect();
    Ok(if timed.is_empty() {
        steady.collect()
    } else {
        timed
    })
}

/// Takes the paused part of a gap, which is its first, off the steps that it lies in.
fn leave_out(pause: &IdleEntry, edges: &[u64], durations: &mut [u64]) {
    let (mut cursor, mut time) = (Cursor::new(edges), pause.start..pause.start + pause.time);
    while let Some((step, part)) = cursor.take_part(&mut time) {
        durations[step] = durations[step].saturating_sub(part);
    }
}

/// The durations that are not unusual among these.
fn usual(durations: &[u64]) -> Range<u64> {
    let middle = median(durations.to_vec());
    let spread = deviation(durations).saturating_mul(UNUSUAL_DEVIATIONS);
    let spread = spread.max(middle / 100 * UNUSUAL_PERCENT);
    middle.saturating_sub(spread)..middle.saturating_add(spread).saturating_add(1)
}

/// Sets apart the slow steps at the start. The first and the last may also be short, as the trace
/// has only a part of them.
fn steady(durations: &[u64], follows_start_up: bool) -> Range<usize> {
    let count = durations.len();
    if count < 2 {
        return 0..count;
    }
    let usual = usual(&durations[1..]);
    let first_is_odd = count > 2 && (follows_start_up || durations[0] < usual.start);
    let is_warm_up = |&step: &usize| durations[step] >= usual.end || (step == 0 && first_is_odd);
    let warm_up = (0..count / 2).take_while(is_warm_up).count();
    let is_cut_short = count - warm_up > 1 && durations[count - 1] < usual.start;
    warm_up..count - usize::from(is_cut_short)
}
