//! The device work of the steady state: the GPU's split, and what holds up its main stream.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::per_step::PerStep;
use crate::offline::analysis::ledger::{Subject, WorkEntry};
use crate::offline::analysis::names::{NameId, SliceKind, SliceNames, WorkKind};
use crate::offline::analysis::places::PlaceId;
use crate::offline::analysis::steps::{JudgedCursor, Steps};
use crate::offline::analysis::union::BusyTime;

/// A stream that stands still for less than this may just be starting its work.
const STOOD_STILL_NS: u64 = 50_000;

/// The time that work of one name adds, and its piece that adds most.
#[derive(Clone, Copy, Default)]
pub(crate) struct Exposed {
    pub time: u64,
    /// The part in copies that held their calls.
    pub held_calls: u64,
    largest: u64,
    pub at: u64,
    pub place: PlaceId,
}

impl Exposed {
    fn add(&mut self, time: u64, work: &WorkEntry) {
        self.time += time;
        self.held_calls += if work.held_its_call { time } else { 0 };
        if time > self.largest {
            (self.largest, self.at, self.place) = (time, work.start, work.place);
        }
    }
}

#[derive(Default)]
pub(crate) struct WorkProfile {
    /// Compute, exposed communication and exposed copies.
    pub split: [u64; 3],
    pub untimed: u64,
    /// The first three, and the idle time, by step.
    pub split_per_step: [PerStep; 4],
    /// By name: the time by which it keeps the GPU busy when nothing earlier does.
    pub exposed: Vec<Exposed>,
    /// By track and kernel: how long the main stream waited for it.
    pub awaited: FxHashMap<(u32, NameId), Exposed>,
    /// By track of another stream: the time in which it has nothing to run.
    pub free_time: FxHashMap<u32, u64>,
}

/// What another stream has run since the main one last began something.
struct OtherStream {
    track: u32,
    /// The ends of its latest two pieces of work. It may go on at once after the awaited one.
    ends: [u64; 2],
    longest: Option<WorkEntry>,
    /// Within the window: its pieces of work, their time, and that between them.
    count: u64,
    busy: u64,
    rests: u64,
}

pub(super) struct WorkScan<'a> {
    subject: Subject<'a>,
    names: &'a SliceNames,
    window: Range<u64>,
    steps: JudgedCursor<'a>,
    durations: &'a [u64],
    watched: &'a [usize],
    busy: BusyTime,
    /// The step in hand, and the split and the busy time before it.
    step: (usize, [u64; 3], u64),
    main: u32,
    main_end: u64,
    others: Vec<OtherStream>,
    profile: WorkProfile,
}

impl<'a> WorkScan<'a> {
    pub fn new(
        subject: Subject<'a>,
        names: &'a SliceNames,
        steps: &'a Steps,
        durations: &'a [u64],
        watched: &'a [usize],
    ) -> Self {
        Self {
            subject,
            names,
            window: steps.steady_window(),
            steps: steps.cursor(&steps.on_gpu),
            durations,
            watched,
            busy: BusyTime::default(),
            step: (0, [0; 3], 0),
            main: subject.main_track(),
            main_end: 0,
            others: Vec::new(),
            profile: WorkProfile {
                exposed: vec![Exposed::default(); names.len()],
                ..WorkProfile::default()
            },
        }
    }

    /// `items` has the time of each name.
    #[inline]
    pub fn visit(&mut self, work: &WorkEntry, items: &mut [PerStep]) {
        let SliceKind::Work(kind) = self.names[work.name].kind else {
            return;
        };
        let inside = work.start.max(self.window.start)..work.end.min(self.window.end);
        let step = self
            .steps
            .step_at(inside.start)
            .filter(|_| inside.start <= inside.end);
        if work.track == self.main {
            self.main_stream_starts(work, step.is_some());
        } else {
            self.other_stream_starts(work, step.map_or(0, |_| inside.end - inside.start));
        }
        let is_on_gpu = self.subject.table.get(work.track).device == Some(self.subject.device);
        let Some(step) = step.filter(|_| is_on_gpu) else {
            return;
        };
        self.end_steps_before(step);
        let name = usize::from(work.name.0);
        if work.start == inside.start {
            items[name].add(step, work.end - work.start, self.watched);
        }
        let before = self.busy.total();
        self.busy.add(&inside, kind);
        self.profile.exposed[name].add(self.busy.total() - before, work);
    }

    fn end_steps_before(&mut self, next: usize) {
        while let (step, before, busy_before) = self.step
            && step < next
        {
            let now = self.busy.split();
            let idle = self.durations[step].saturating_sub(self.busy.total() - busy_before);
            for (part, per_step) in self.profile.split_per_step[..3].iter_mut().enumerate() {
                let time = now[part].saturating_sub(before[part]);
                per_step.add(step, time, &[]);
            }
            self.profile.split_per_step[3].add(step, idle, &[]);
            self.step = (step + 1, now, self.busy.total());
        }
    }

    fn other_stream_starts(&mut self, work: &WorkEntry, in_window: u64) {
        let known = self.others.iter().position(|it| it.track == work.track);
        let at = known.unwrap_or(self.others.len());
        if known.is_none() {
            self.others.push(OtherStream {
                track: work.track,
                ends: [0; 2],
                longest: None,
                count: 0,
                busy: 0,
                rests: 0,
            });
        }
        let stream = &mut self.others[at];
        if in_window > 0 {
            stream.rests += if stream.count > 0 {
                work.start.saturating_sub(stream.ends[1])
            } else {
                0
            };
            stream.count += 1;
        }
        stream.ends = [stream.ends[1], work.end];
        stream.busy = stream.busy.saturating_add(in_window);
        let since_main = |work: &WorkEntry| work.end.saturating_sub(work.start.max(self.main_end));
        if stream
            .longest
            .is_none_or(|longest| since_main(&longest) <= since_main(work))
        {
            stream.longest = Some(*work);
        }
    }

    /// Work that stands still, and starts just as another stream's work ends, has waited for that.
    fn main_stream_starts(&mut self, work: &WorkEntry, is_in_window: bool) {
        let ready = work
            .launched
            .map(|launched| launched.max(self.main_end).max(self.window.start));
        self.main_end = self.main_end.max(work.end);
        let Some(ready) =
            ready.filter(|&ready| is_in_window && ready + STOOD_STILL_NS < work.start)
        else {
            return;
        };
        let released = |stream: &OtherStream| {
            let end = stream
                .ends
                .into_iter()
                .filter(|&end| end <= work.start)
                .max()?;
            let is_just_before = work.start - end <= end.saturating_sub(ready) / 4;
            is_just_before.then_some((end, stream.longest?))
        };
        let Some((end, awaited)) = self
            .others
            .iter()
            .filter_map(released)
            .max_by_key(|it| it.0)
        else {
            return;
        };
        // Copies and communication that nothing hides are findings of their own.
        if self.names[awaited.name].kind == SliceKind::Work(WorkKind::Compute) {
            let total = self.profile.awaited.entry((awaited.track, awaited.name));
            total.or_default().add(end - ready, &awaited);
        }
    }

    pub fn finish(mut self) -> WorkProfile {
        self.end_steps_before(self.durations.len());
        self.profile.split = self.busy.split();
        self.profile.untimed = self.busy.untimed();
        let duration: u64 = self.durations.iter().sum();
        // A stream that never rests ends a little before the main one, and is no freer for that.
        let free = |stream: &OtherStream| match stream.count > 2 && stream.rests < stream.busy / 20
        {
            true => stream.rests,
            false => duration.saturating_sub(stream.busy),
        };
        self.profile.free_time = self.others.iter().map(|it| (it.track, free(it))).collect();
        self.profile
    }
}
