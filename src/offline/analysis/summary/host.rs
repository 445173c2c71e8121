//! What a thread did between its launches.

use std::collections::VecDeque;

use super::tables::{BranchId, ROOT, Tree};
use crate::event::calls::CallEffect;
use crate::offline::analysis::names::{NameId, SliceKind, SliceNames};
use crate::offline::analysis::span::Span;
use crate::offline::analysis::stack::Stack;

/// A launch that came late starts at once, so its thread has not got far since.
const REMEMBERED_INTERVALS: usize = 128;
const TALLIED_ACTIVITIES: usize = 16;

/// The innermost open slice, if any, and the innermost range around that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct HostActivity {
    pub name: Option<NameId>,
    pub range: Option<NameId>,
}

/// An activity, and the time spent on it.
pub(super) type Spent = (u64, HostActivity);

#[derive(Clone, Copy)]
pub(super) struct HostLaunch {
    pub start: u64,
    pub end: u64,
    pub track: u32,
    pub activity: HostActivity,
    pub branch: BranchId,
}

/// The time before one launch, back to the last.
#[derive(Clone, Copy)]
struct HostInterval {
    end: u64,
    held: Spent,
    busiest: Spent,
    /// The launch itself, which delays only the later launches of the same gap.
    call: Spent,
}

/// An open slice, and the range that a thread is in while it lasts.
#[derive(Clone, Copy)]
struct Scope {
    activity: HostActivity,
    is_launch: bool,
    range: Option<NameId>,
    branch: BranchId,
}

/// Time by activity. The largest survive when there are too many.
#[derive(Default)]
struct Tally(Vec<Spent>);

impl Tally {
    fn add(&mut self, (time, activity): Spent) {
        if let Some(known) = self.0.iter_mut().find(|known| known.1 == activity) {
            known.0 = known.0.saturating_add(time);
        } else if self.0.len() < TALLIED_ACTIVITIES {
            self.0.push((time, activity));
        } else if let Some(least) = self.0.iter_mut().min() {
            *least = (time, activity).max(*least);
        }
    }

    fn largest(&self) -> Spent {
        self.0.iter().copied().max().unwrap_or_default()
    }

    fn total(&self) -> u64 {
        let times = self.0.iter().map(|spent| spent.0);
        times.fold(0, u64::saturating_add)
    }
}

#[derive(Default)]
pub(super) struct HostThread {
    stack: Stack<Scope>,
    /// Time in synchronising calls since the last launch that did not block.
    held: Tally,
    /// All other time since the last launch.
    busy: Tally,
    intervals: VecDeque<HostInterval>,
    /// The start of the last asynchronous copy that was found to block.
    blocked_copy: Option<u64>,
}

impl HostThread {
    fn advance(&mut self, time: u64, names: &SliceNames) {
        self.stack.advance(time, |start, end, frame| {
            let activity = frame.map(|frame| frame.data.activity).unwrap_or_default();
            match frame.map(|frame| names[frame.name].kind) {
                Some(SliceKind::Call(call)) if call.blocks() => {
                    self.held.add((end - start, activity))
                }
                Some(SliceKind::Call(_)) if frame.is_some_and(|frame| frame.data.is_launch) => {}
                _ => self.busy.add((end - start, activity)),
            }
        });
    }

    pub fn range_at(&mut self, time: u64, names: &SliceNames) -> Option<NameId> {
        self.advance(time, names);
        self.stack.top()?.data.range
    }

    /// Opens a slice, and describes it as a launch.
    pub fn enter(
        &mut self,
        span: &Span,
        names: &SliceNames,
        tree: Option<&mut Tree>,
    ) -> HostLaunch {
        self.advance(span.start, names);
        let kind = names[span.name].kind;
        let around = self.stack.top().map(|top| top.data);
        // These can have an arrow too, but only to a barrier.
        let only_orders = matches!(
            kind,
            SliceKind::Call(call) if call.synchronizes() || matches!(call, CallEffect::RecordsEvent | CallEffect::StreamWaitsForEvent)
        );
        let mut scope = Scope {
            is_launch: span.linked && !only_orders,
            activity: HostActivity {
                name: Some(span.name),
                range: around.and_then(|around| around.range),
            },
            range: around.and_then(|around| around.range),
            branch: around.map_or(ROOT, |around| around.branch),
        };
        let branch = tree
            .filter(|_| kind != SliceKind::Host)
            .map_or(ROOT, |tree| tree.add(scope.branch, span));
        if kind == SliceKind::Range {
            scope.range = Some(span.name);
            scope.branch = branch;
        }
        match around.filter(|_| self.stack.is_inside_opaque(span.start)) {
            Some(call) => scope.activity = call.activity,
            None => self
                .stack
                .push(span, matches!(kind, SliceKind::Call(_)), scope),
        }
        if scope.is_launch {
            self.end_interval(
                span,
                scope.activity,
                kind == SliceKind::Call(CallEffect::BlockingCopy),
            );
        }
        HostLaunch {
            start: span.start,
            end: span.end,
            track: span.track,
            activity: scope.activity,
            branch: scope.branch,
        }
    }

    fn end_interval(&mut self, launch: &Span, activity: HostActivity, still_held: bool) {
        if self.intervals.len() == REMEMBERED_INTERVALS {
            self.intervals.pop_front();
        }
        self.intervals.push_back(HostInterval {
            end: launch.start,
            call: (if still_held { 0 } else { launch.duration() }, activity),
            held: (self.held.total(), self.held.largest().1),
            busiest: self.busy.largest(),
        });
        self.busy.0.clear();
        if !still_held {
            self.held.0.clear();
        }
    }

    /// An asynchronous copy that ends before its call returns has held the thread after all.
    pub fn saw_work(&mut self, launch: &HostLaunch, work: &Span, names: &SliceNames) {
        let is_copy = |name| names[name].kind == SliceKind::Call(CallEffect::AsyncCopy);
        if work.end <= launch.end
            && launch.activity.name.is_some_and(is_copy)
            && self.blocked_copy.replace(launch.start) != Some(launch.start)
        {
            self.held.add((launch.end - launch.start, launch.activity));
        }
    }

    /// What held the thread, and what else it mostly did, before its launches in `(since, until]`.
    pub fn before_launches(&self, since: u64, until: u64) -> (Spent, Spent) {
        let after = |time| self.intervals.partition_point(|past| past.end <= time);
        let intervals = self.intervals.range(after(since.min(until))..after(until));
        intervals.fold(Default::default(), |(held, busiest), past| {
            let call = if past.end < until { past.call } else { busiest };
            (past.held.max(held), past.busiest.max(call).max(busiest))
        })
    }
}
