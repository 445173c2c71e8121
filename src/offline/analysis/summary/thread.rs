//! What a thread did between its launches.

use std::collections::VecDeque;
use std::ops::Range;

use super::sampled::{Sample, Samples};
use super::scheduling::{Scheduling, Waits};
use super::tables::{BranchId, ROOT};
use super::tally::{HostActivity, Spent, Tally};
use crate::event::calls::CallEffect;
use crate::offline::analysis::inference::{Bystanders, waited_for};
use crate::offline::analysis::names::{NameId, SliceKind, SliceNames};
use crate::offline::analysis::pauses::Pauses;
use crate::offline::analysis::places::{NOWHERE, Places};
use crate::offline::analysis::span::Span;
use crate::offline::analysis::stack::{Stack, Stretch};

/// A launch that came late starts at once, so its thread has not got far since.
const REMEMBERED_INTERVALS: usize = 128;

/// An open slice, and where a thread is while it lasts.
#[derive(Clone, Copy)]
pub(super) struct Scope {
    pub activity: HostActivity,
    pub family: NameId,
    pub kind: SliceKind,
    pub is_launch: bool,
    /// The innermost range, which may be this slice, and its branch of the tree.
    pub range: Option<NameId>,
    pub branch: BranchId,
}

impl Scope {
    /// A slice that is inside nothing.
    pub fn new(span: &Span, names: &SliceNames) -> Self {
        let kind = span.kind(names);
        Self {
            activity: HostActivity {
                name: Some(span.name),
                ..HostActivity::default()
            },
            family: span.family(names),
            kind,
            is_launch: span.linked && !names[span.name].only_orders(),
            range: Some(span.name).filter(|_| kind == SliceKind::Range),
            branch: ROOT,
        }
    }

    /// The same slice, inside another.
    #[inline]
    pub fn inside(mut self, around: Option<Self>, places: &mut Places, names: &SliceNames) -> Self {
        let outer_place = around.map_or(NOWHERE, |around| around.activity.place);
        self.activity.place = places.inside(outer_place, self.family, names);
        self.activity.range = around.and_then(|around| around.range);
        if self.kind != SliceKind::Range {
            self.range = self.activity.range;
            self.branch = around.map_or(ROOT, |around| around.branch);
        }
        self
    }

    pub fn is_call(&self) -> bool {
        matches!(self.kind, SliceKind::Call(_))
    }

    pub fn blocks(&self) -> bool {
        matches!(self.kind, SliceKind::Call(call) if call.blocks())
    }
}

/// The time before one launch, back to the last.
struct Interval {
    end: u64,
    held: Hold,
    busy: Tally,
    before_wait: BeforeWait,
    samples: Vec<Sample>,
    /// The launch itself, which delays only the later launches of the same gap.
    call: Spent,
}

/// What a thread did before its last wait for the GPU. Doing that faster would only have made the
/// wait longer, so it counts for no more than the time by which it has kept the GPU idle.
#[derive(Clone, Default)]
struct BeforeWait {
    busy: Tally,
    wait_start: u64,
}

/// All the time for which a thread was held, and what held it most.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Hold {
    pub time: u64,
    pub by: HostActivity,
    /// No call shows this wait.
    pub is_inferred: bool,
}

/// What a thread needs to know of its process.
pub(super) struct Surroundings<'a> {
    pub names: &'a SliceNames,
    pub places: &'a mut Places,
    pub pauses: &'a Pauses,
    pub bystanders: &'a Bystanders,
    pub process: usize,
    pub track: u32,
    /// When the process's latest launch began, and when the work of that ended.
    pub launched: u64,
    pub work_end: u64,
}

#[derive(Default)]
pub(super) struct HostThread {
    pub stack: Stack<Scope>,
    /// Where the thread is that this one works for, while it does.
    pub employer: Option<Scope>,
    pub has_own_ranges: bool,
    /// Its latest call that was inside no other.
    pub last_call: Option<Scope>,
    /// When it last asked whether work was done, and where.
    pub last_query: Option<(u64, HostActivity)>,
    /// When its latest launch began, and when the work of that ended.
    pub launched: Option<u64>,
    pub work_end: u64,
    /// Time in waits since the last launch that did not block, and the part that no call shows.
    held: Tally,
    held_unseen: u64,
    /// All other time since the last launch or wait, and that between the two.
    busy: Tally,
    before_wait: BeforeWait,
    samples: Samples,
    pub scheduling: Scheduling,
    pub waits: Waits,
    intervals: VecDeque<Interval>,
    /// The start of the last asynchronous copy that was found to block.
    blocked_copy: Option<u64>,
}

impl HostThread {
    /// The innermost open slice.
    pub fn scope(&self) -> Option<Scope> {
        self.stack.top().map(|top| top.data).or(self.employer)
    }

    /// Returns how many waits it found that no call shows.
    #[inline]
    pub fn advance(&mut self, time: u64, around: &mut Surroundings<'_>) -> u32 {
        let mut waits = 0;
        let employer = self.employer;
        while let Some(stretch) = self.stack.advance(time, |scope, outer| {
            scope.inside(outer.or(employer), around.places, around.names)
        }) {
            waits += u32::from(self.spend(stretch, around));
        }
        if self.stack.top().is_none() {
            self.employer = None;
        }
        waits
    }

    #[inline]
    fn spend(&mut self, stretch: Stretch<Scope>, around: &mut Surroundings<'_>) -> bool {
        let Stretch { mut time, frame } = stretch;
        let start = time.start;
        let scope = frame.map(|frame| frame.data);
        let activity = scope.map(|scope| scope.activity).unwrap_or_default();
        let (pauses, process) = (around.pauses, around.process);
        let length = |time: Range<u64>| time.end - time.start - pauses.total(process, &time);
        match scope {
            Some(call) if call.blocks() => {
                self.held
                    .add((length(time.clone()), activity), around.places);
                self.note_wait(time, around.places);
                return false;
            }
            Some(call) if call.is_launch && call.is_call() => {
                return false;
            }
            Some(_) => {}
            // While another thread was launching, nothing needed this one.
            None => time.start = around.launched.clamp(time.start, time.end),
        }
        let mut ends = [self.work_end, around.work_end].into_iter();
        let awaited = ends.find(|&end| waited_for(&time, end));
        if let Some(end) = awaited {
            let waited = length(time.start..end);
            let query = self.last_query.filter(|(asked, _)| *asked >= time.start);
            self.held_unseen += if query.is_none() { waited } else { 0 };
            let by = query.map_or(activity, |(_, query)| query);
            self.held.add((waited, by), around.places);
            self.note_wait(time.start..end, around.places);
            time.start = end;
        } else if around.places[activity.place].launches
            && let Some(other) = around.bystanders.awaited_by(around.track, &time)
        {
            let other_scope =
                Scope::new(&other, around.names).inside(scope, around.places, around.names);
            self.busy.add(
                (length(time.start..other.end), other_scope.activity),
                around.places,
            );
            time.start = other.end;
        }
        self.samples.forget(start..time.start);
        let Scheduling {
            blocked,
            blocked_name,
            no_core,
            ..
        } = &self.scheduling;
        let mut running = length(time.clone()).saturating_sub(no_core.total(&time));
        if let Some(name) = blocked_name.filter(|_| !scope.is_some_and(|it| it.is_call()))
            && let blocked @ 1.. = blocked.total(&time).min(running)
        {
            let place = around.places.inside(activity.place, name, around.names);
            self.busy
                .add((blocked, HostActivity { place, ..activity }), around.places);
            running -= blocked;
        }
        self.busy.add((running, activity), around.places);
        awaited.is_some()
    }

    fn note_wait(&mut self, time: Range<u64>, places: &Places) {
        for spent in self.busy.0.drain(..) {
            self.before_wait.busy.add(spent, places);
        }
        self.before_wait.wait_start = time.start;
        self.waits.add(time);
    }

    /// Takes a sample with these frames, the outermost first. A call says enough by itself.
    pub fn sample(
        &mut self,
        time: u64,
        frames: &[NameId],
        places: &mut Places,
        names: &SliceNames,
    ) {
        let scope = self.stack.innermost_at(time);
        if scope.is_some_and(|scope| scope.is_call()) {
            return;
        }
        let around = scope.map_or(NOWHERE, |scope| scope.activity.place);
        let mut both = [around, places.in_frames(around, frames, names)];
        if let Some(name) = self.scheduling.blocked_name
            && self
                .scheduling
                .blocked
                .total(&(time..time.saturating_add(1)))
                > 0
        {
            both = both.map(|place| places.inside(place, name, names));
        }
        let [around, place] = both;
        self.samples.add(Sample {
            time,
            around,
            place,
        });
    }

    /// From this time on it carries on another thread's work, and answers for what that did.
    pub fn take_over(&mut self, other: &Self, time: u64) {
        self.stack.skip_to(time);
        self.busy.clone_from(&other.busy);
        self.before_wait.clone_from(&other.before_wait);
        self.samples.clone_from(&other.samples);
        self.held.clone_from(&other.held);
        self.held_unseen = other.held_unseen;
    }

    pub fn launch(&mut self, span: &Span, scope: &Scope) {
        let still_held = scope.kind == SliceKind::Call(CallEffect::BlockingCopy);
        if self.intervals.len() == REMEMBERED_INTERVALS {
            self.intervals.pop_front();
        }
        let time = self.held.total();
        self.intervals.push_back(Interval {
            end: span.start,
            call: (if still_held { 0 } else { span.duration() }, scope.activity),
            held: Hold {
                time,
                by: self.held.largest().1,
                is_inferred: self.held_unseen > time / 2,
            },
            busy: std::mem::take(&mut self.busy),
            before_wait: std::mem::take(&mut self.before_wait),
            samples: std::mem::take(&mut self.samples).kept,
        });
        if !still_held {
            self.held.0.clear();
            self.held_unseen = 0;
        }
        self.waits.launched();
        self.launched = Some(span.start);
        self.work_end = 0;
    }

    /// An asynchronous copy that ends before its call returns has held the thread after all.
    pub fn was_held_by_copy(&mut self, call: Range<u64>, by: HostActivity, places: &Places) {
        if self.blocked_copy.replace(call.start) != Some(call.start) {
            self.held.add((call.end - call.start, by), places);
            self.waits.add_launch(call.end);
        }
    }

    /// What held the thread, and what else it did and was sampled in, before its launches in
    /// `(since, until]`. With a core, it would have reached a wait sooner by `starved`.
    pub fn before_launches(
        &self,
        since: u64,
        until: u64,
        starved: u64,
        places: &Places,
    ) -> (Hold, Tally, Vec<Sample>) {
        let mut held = Hold::default();
        let mut busy = Tally::default();
        let mut samples = Vec::new();
        let first = self.intervals.partition_point(|past| past.end <= since);
        for past in (self.intervals.range(first..)).take_while(|past| past.end <= until) {
            held = held.max(past.held);
            let BeforeWait {
                busy: early,
                wait_start,
            } = &past.before_wait;
            let hidden_until = (since + starved).min(*wait_start);
            samples.extend(
                past.samples
                    .iter()
                    .filter(|sample| sample.time >= hidden_until),
            );
            let early = early.cut_to(wait_start - hidden_until);
            let call = Some(past.call).filter(|_| past.end < until);
            for spent in early.chain(past.busy.0.iter().copied()).chain(call) {
                busy.add(spent, places);
            }
        }
        (held, busy, samples)
    }
}
