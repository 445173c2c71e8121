//! The threads of the traced processes, and how they pass work to one another.

use rustc_hash::FxHashMap;

use super::sampled::EarlierGaps;
use super::scheduling::Waits;
use super::tables::{BranchId, ROOT, Tree};
use super::tally::{HostActivity, Tally};
use super::thread::{Hold, HostThread, Scope, Surroundings};
use crate::event::calls::CallEffect;
use crate::event::nvtx;
use crate::event::track_table::{KnownTrack, TrackTable};
use crate::offline::analysis::SpanCollector;
use crate::offline::analysis::call_stacks::CallStacks;
use crate::offline::analysis::inference::{Bystanders, HandOver};
use crate::offline::analysis::names::{NameId, Purpose, Seen, SliceKind, SliceNames};
use crate::offline::analysis::pauses::Pauses;
use crate::offline::analysis::places::{NOWHERE, Places};
use crate::offline::analysis::span::Span;

#[derive(Clone, Copy)]
pub(super) struct HostLaunch {
    pub start: u64,
    pub end: u64,
    pub track: u32,
    pub activity: HostActivity,
    pub branch: BranchId,
    /// How often its process had waited for a GPU.
    pub waits: u32,
    pub thread_waits: Waits,
}

#[derive(Default)]
struct HostProcess {
    /// The track of the thread that launched last.
    launcher: Option<u32>,
    /// A thread that has been silent since the second took over from it.
    handed_over: Option<(u32, u32)>,
    /// The two threads that last began a slice in a range of their own, the later first.
    in_ranges: [Option<u32>; 2],
    waits: u32,
    bystanders: Bystanders,
}

pub(super) struct Host<'a> {
    names: &'a SliceNames,
    table: &'a TrackTable,
    pauses: &'a Pauses,
    stacks: &'a CallStacks,
    /// By process and tid.
    thread_tracks: FxHashMap<(usize, u64), usize>,
    earlier_gaps: EarlierGaps,
    pub places: Places,
    /// By track.
    pub threads: Vec<HostThread>,
    processes: Vec<HostProcess>,
}

impl<'a> Host<'a> {
    pub fn new(trace: &'a SpanCollector) -> Self {
        let SpanCollector {
            names,
            table,
            pauses,
            stacks,
            ..
        } = trace;
        let thread = |(index, known): (usize, &KnownTrack)| {
            Some(((known.process, known.thread_id()?.into()), index))
        };
        Self {
            stacks,
            thread_tracks: table.tracks.iter().enumerate().filter_map(thread).collect(),
            earlier_gaps: EarlierGaps::default(),
            names,
            table,
            pauses,
            places: Places::default(),
            threads: table.tracks.iter().map(|_| HostThread::default()).collect(),
            processes: (table.processes.iter().map(|_| HostProcess::default())).collect(),
        }
    }

    #[inline]
    fn advance(&mut self, track: u32, process: usize, time: u64) {
        let launcher = self.processes[process].launcher;
        let launcher = launcher.map(|track| &self.threads[track as usize]);
        let mut around = Surroundings {
            names: self.names,
            places: &mut self.places,
            pauses: self.pauses,
            bystanders: &self.processes[process].bystanders,
            process,
            track,
            launched: launcher.and_then(|it| it.launched).unwrap_or(0),
            work_end: launcher.map_or(0, |it| it.work_end),
        };
        let found = self.threads[track as usize].advance(time, &mut around);
        let waits = &mut self.processes[process].waits;
        *waits = waits.wrapping_add(found);
    }

    pub fn range_at(&mut self, track: u32, time: u64) -> Option<NameId> {
        self.advance(track, self.table.get(track).process, time);
        self.threads[track as usize].scope()?.range
    }

    pub fn observe(&mut self, span: &Span, seen: Seen) {
        if seen == Seen::Sample {
            let frames = self.stacks.sample_chain(span.detail as usize);
            let thread = &mut self.threads[span.track as usize];
            return thread.sample(span.start, frames, &mut self.places, self.names);
        }
        let process = self.table.get(span.track).process;
        let Some(&track) = self.thread_tracks.get(&(process, span.detail)) else {
            return;
        };
        let scheduling = &mut self.threads[track].scheduling;
        if seen == Seen::Blocked {
            scheduling.blocked_name = Some(span.name);
            scheduling.blocked.add(span.start..span.end);
        } else {
            scheduling.no_core.add(span.start..span.end);
        }
    }

    /// What held a launch's thread since this time, and what else it did.
    pub fn before_launch(
        &mut self,
        launch: &HostLaunch,
        since: u64,
        starved: u64,
        work: NameId,
    ) -> (Hold, Tally) {
        let thread = &self.threads[launch.track as usize];
        let (held, busy, samples) =
            thread.before_launches(since, launch.start, starved, &self.places);
        (
            held,
            (self.earlier_gaps).refine(busy, &samples, work, (&self.places, self.names)),
        )
    }

    /// Opens a slice. Returns it as a launch, though it may be none, and its scope.
    pub fn enter(&mut self, span: &Span, tree: Option<&mut Tree>) -> (HostLaunch, Scope) {
        let process = self.table.get(span.track).process;
        let track = span.track as usize;
        let mut scope = Scope::new(span, self.names);
        let is_call = scope.is_call();
        let outer_call = (self.threads[track].last_call)
            .filter(|_| self.threads[track].stack.is_inside_opaque(span.start));
        // A thread that only polls is as good as silent.
        let is_query = self.names[span.name].purpose == Purpose::Query;
        if outer_call.is_none() && !is_query {
            self.hand_over(span, process, is_call);
            self.advance(span.track, process, span.start);
            self.find_employer(span, process);
        }
        let thread = &mut self.threads[track];
        let around = outer_call.or(thread.scope());
        scope = scope.inside(around, &mut self.places, self.names);
        if let (frames @ [_, ..], None) = (self.stacks.call_chain(span.stack), outer_call) {
            let outer = around.map_or(NOWHERE, |around| around.activity.place);
            let caller = self.places.in_frames(outer, frames, self.names);
            scope.activity.place = self.places.inside(caller, scope.family, self.names);
        }
        if let Some(tree) = tree.filter(|_| is_call || scope.kind == SliceKind::Range) {
            let branch = tree.add(around.map_or(ROOT, |around| around.branch), span);
            if !is_call {
                scope.branch = branch;
            }
        }
        match outer_call {
            Some(call) => scope.activity = call.activity,
            None if is_query => {
                thread.last_query = Some((span.start, scope.activity));
                thread.last_call = Some(scope);
                thread.stack.last_opaque_end = span.end;
            }
            None => self.open(span, process, scope),
        }
        let thread_waits = self.threads[track].waits;
        if scope.is_launch {
            self.threads[track].launch(span, &scope);
            self.places.note_launch(scope.activity.place);
            self.processes[process].launcher = Some(span.track);
        }
        let launch = HostLaunch {
            start: span.start,
            end: span.end,
            track: span.track,
            activity: scope.activity,
            branch: scope.branch,
            waits: self.processes[process].waits,
            thread_waits,
        };
        (launch, scope)
    }

    fn open(&mut self, span: &Span, process: usize, scope: Scope) {
        let thread = &mut self.threads[span.track as usize];
        let process = &mut self.processes[process];
        let is_call = scope.is_call();
        match self.names[span.name].purpose {
            Purpose::HostFunction => process.bystanders.queued_function(span),
            Purpose::Allocation => {}
            _ => process.waits = process.waits.wrapping_add(scope.blocks().into()),
        }
        if is_call {
            thread.last_call = Some(scope);
        } else if thread.launched.is_none() {
            process.bystanders.began(span);
        }
        if scope.range.is_some()
            && thread.employer.is_none()
            && process.in_ranges[0] != Some(span.track)
        {
            thread.has_own_ranges = true;
            process.in_ranges = [Some(span.track), process.in_ranges[0]];
        }
        thread.stack.push(span, is_call, scope);
    }

    fn hand_over(&mut self, span: &Span, process: usize, is_call: bool) {
        let own = &mut self.processes[process];
        let waited_for = own.handed_over.take_if(|(from, _)| *from == span.track);
        let Some(launcher) = own.launcher.filter(|&track| track != span.track) else {
            return;
        };
        let tracks = [span.track as usize, launcher as usize];
        let other = &self.threads[tracks[1]];
        let hand_over = HandOver {
            resuming: &self.threads[tracks[0]].stack,
            launcher: &other.stack,
            launched: other.launched.unwrap_or(0),
            is_return: waited_for == Some((span.track, launcher)),
        };
        let Some(time) = hand_over.time(span.start, is_call) else {
            return;
        };
        if waited_for.is_none() {
            own.handed_over = Some((launcher, span.track));
        }
        self.advance(launcher, process, time);
        if let Ok([thread, other]) = self.threads.get_disjoint_mut(tracks) {
            thread.take_over(other, time);
        }
    }

    /// A helper's outermost slice belongs to the range that another thread is in, as around
    /// `backward()`. The main thread is no helper, nor is one with ranges of its own.
    fn find_employer(&mut self, span: &Span, process: usize) {
        let thread = &self.threads[span.track as usize];
        if thread.stack.top().is_some() {
            return;
        }
        let others = self.processes[process].in_ranges.into_iter().flatten();
        // They are not advanced, which would cut their silence in two.
        let mut scopes = (others.filter(|&other| other != span.track))
            .filter_map(|other| self.threads[other as usize].stack.innermost_at(span.start))
            .filter(|scope| scope.range.is_some());
        let (Some(mut scope), None) = (scopes.next(), scopes.next()) else {
            return;
        };
        let name = &self.names[span.name];
        let is_main = self.table.get(span.track).thread_id()
            == Some(self.table.processes[process].details.pid);
        let is_worker = thread.has_own_ranges || name.kind == SliceKind::Range;
        if is_main || (is_worker && !nvtx::is_backward_operator(&name.text)) {
            return;
        }
        if scope.is_call() {
            let caller = self.places[scope.activity.place].around;
            scope.activity.place = self.places[caller].slice;
        }
        self.threads[span.track as usize].employer = Some(scope);
    }

    /// Takes note of work. If a function on the host held it up from `ready` on, returns that.
    pub fn saw_work(
        &mut self,
        launch: &HostLaunch,
        work: &Span,
        ready: u64,
    ) -> Option<HostActivity> {
        let thread = &mut self.threads[launch.track as usize];
        if thread.launched == Some(launch.start) {
            thread.work_end = thread.work_end.max(work.end);
        }
        if work.end <= launch.end && launch.is(SliceKind::Call(CallEffect::AsyncCopy), self.names) {
            thread.was_held_by_copy(launch.start..launch.end, launch.activity, &self.places);
        }
        let process = &mut self.processes[self.table.get(launch.track).process];
        let holder = process
            .bystanders
            .function_before(work, launch.start, ready)?;
        Some(
            Scope::new(&holder, self.names)
                .inside(None, &mut self.places, self.names)
                .activity,
        )
    }
}

impl HostLaunch {
    pub fn is(&self, kind: SliceKind, names: &SliceNames) -> bool {
        self.activity
            .name
            .is_some_and(|name| names[name].kind == kind)
    }

    pub fn is_of_a_graph(&self, names: &SliceNames) -> bool {
        (self.activity.name).is_some_and(|name| names[name].purpose == Purpose::GraphLaunch)
    }
}
