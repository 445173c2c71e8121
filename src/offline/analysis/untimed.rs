//! Stands in for the work of the replays that `--graph-sample` has left untimed.
//!
//! Such a replay may be running from its launch until the trace shows that it is over: until later
//! work starts on its stream, or a call returns that has waited for it. A sweep gets that time as
//! work, so that it is not taken for idle time.

use std::collections::VecDeque;
use std::io;

use rustc_hash::FxHashMap;

use super::RecentLaunches;
use super::graphs::Graphs;
use super::names::{NameId, SliceKind, SliceNames};
use super::span::{Span, tier};
use crate::event::TrackKind;
use crate::event::calls::CallEffect;
use crate::event::track_table::TrackTable;

/// Past this many on one stream, a launch is taken for part of the one before.
const MAX_LAUNCHES: usize = 1 << 16;
const MAX_EVENTS: usize = 1 << 12;

type Visit<'a> = &'a mut dyn FnMut(&Span) -> io::Result<()>;

struct UntimedLaunch {
    start: u64,
    flow: u64,
    /// When a call returned that had waited for it.
    waited_for: Option<u64>,
}

/// The untimed replays of one stream that may still be running.
struct Backlog {
    process: usize,
    stream: Option<u32>,
    track: u32,
    /// Oldest first.
    launches: VecDeque<UntimedLaunch>,
    /// The time before this is accounted for.
    since: u64,
}

impl Backlog {
    /// Gives the time up to `end` to the oldest launch, or none of it if it is accounted for.
    fn run_until(&mut self, end: u64, name: NameId, visit: Visit<'_>) -> io::Result<()> {
        let Some(oldest) = self.launches.front() else {
            return Ok(());
        };
        let start = self.since.max(oldest.start).min(end);
        self.since = self.since.max(end);
        visit(&Span {
            start,
            end,
            link: oldest.flow,
            linked: true,
            detail: Span::detail(self.stream.map(u64::from), None),
            track: self.track,
            name,
            tier: tier::WORK,
            ..Span::default()
        })
    }

    /// Ends the oldest launches, as long as `end_of` gives them an end.
    fn end_launches(
        &mut self,
        end_of: impl Fn(&UntimedLaunch) -> Option<u64>,
        name: NameId,
        visit: Visit<'_>,
    ) -> io::Result<()> {
        while let Some(end) = self.launches.front().and_then(&end_of) {
            self.run_until(end, name, visit)?;
            self.launches.pop_front();
        }
        Ok(())
    }
}

pub(super) struct UntimedReplays<'a> {
    table: &'a TrackTable,
    names: &'a SliceNames,
    graphs: &'a Graphs,
    /// That of the stand-ins.
    name: NameId,
    backlogs: Vec<Backlog>,
    /// By flow, when its launch began.
    launches: RecentLaunches<u64>,
    /// By process and event, on which stream it was last recorded, and when.
    events: FxHashMap<(usize, u32), (Option<u32>, u64)>,
    last_end: u64,
}

impl<'a> UntimedReplays<'a> {
    pub fn new(
        name: NameId,
        table: &'a TrackTable,
        names: &'a SliceNames,
        graphs: &'a Graphs,
    ) -> Self {
        Self {
            table,
            names,
            graphs,
            name,
            backlogs: Vec::new(),
            launches: RecentLaunches::default(),
            events: FxHashMap::default(),
            last_end: 0,
        }
    }

    /// Visits the span, after the stand-ins that it shows to be over.
    pub fn visit(&mut self, span: &Span, visit: Visit<'_>) -> io::Result<()> {
        if span.tier == tier::OBSERVED {
            return visit(span);
        }
        let process = self.table.get(span.track).process;
        self.last_end = self.last_end.max(span.end);
        for backlog in &mut self.backlogs {
            let is_over = |end: &u64| *end <= span.start;
            backlog.end_launches(|it| it.waited_for.filter(is_over), self.name, visit)?;
        }
        match span.kind(self.names) {
            SliceKind::Work(_) => self.before_work(span, process, visit)?,
            SliceKind::Call(call) => self.note_call(span, process, call),
            _ => {}
        }
        self.backlogs.retain(|backlog| !backlog.launches.is_empty());
        visit(span)
    }

    fn before_work(&mut self, work: &Span, process: usize, visit: Visit<'_>) -> io::Result<()> {
        let launched = work.flow().and_then(|flow| self.launches.get(flow));
        let device = |track| self.table.get(track).device;
        let on_its_gpu =
            |it: &&mut Backlog| it.process == process && device(it.track) == device(work.track);
        for backlog in self.backlogs.iter_mut().filter(on_its_gpu) {
            if backlog.stream == work.stream() {
                let end_of = |it: &UntimedLaunch| (Some(it.start) < launched).then_some(work.start);
                backlog.end_launches(end_of, self.name, visit)?;
                // The others are behind it.
                backlog.since = backlog.since.max(work.end);
            } else if backlog.since < work.start {
                // A sweep needs a GPU's work in the order of its starts.
                backlog.run_until(work.start, self.name, visit)?;
            }
        }
        Ok(())
    }

    fn note_call(&mut self, call: &Span, process: usize, effect: CallEffect) {
        if let Some(flow) = call.flow() {
            self.launches.insert(flow, call.start);
            if call.is_untimed {
                self.add_launch(call, process, flow);
            }
        }
        let event = call.event_or_queue().map(|event| (process, event));
        // The stream that it waits for, unless it waits for all, and for the launches before when.
        let (stream, before) = match (effect, event) {
            (CallEffect::SynchronizesDevice, _) => (None, call.start),
            (CallEffect::SynchronizesStream, _) => (Some(call.stream()), call.start),
            (CallEffect::SynchronizesEvent, Some(event)) => match self.events.get(&event) {
                Some(&(stream, recorded)) => (Some(stream), recorded),
                None => return,
            },
            (CallEffect::RecordsEvent, Some(event)) => {
                if self.events.len() == MAX_EVENTS {
                    self.events.clear();
                }
                self.events.insert(event, (call.stream(), call.start));
                return;
            }
            _ => return,
        };
        let is_awaited =
            |it: &&mut Backlog| it.process == process && stream.is_none_or(|own| own == it.stream);
        for backlog in self.backlogs.iter_mut().filter(is_awaited) {
            for launch in backlog
                .launches
                .iter_mut()
                .take_while(|it| it.start < before)
            {
                launch.waited_for =
                    Some(launch.waited_for.map_or(call.end, |end| end.min(call.end)));
            }
        }
    }

    fn add_launch(&mut self, call: &Span, process: usize, flow: u64) -> Option<()> {
        let stream = call.stream();
        let known =
            (self.backlogs.iter()).position(|it| (it.process, it.stream) == (process, stream));
        if known.is_none() {
            self.backlogs.push(Backlog {
                process,
                stream,
                track: self.track_for(call, process)?,
                launches: VecDeque::new(),
                since: call.start,
            });
        }
        let index = known.unwrap_or(self.backlogs.len() - 1);
        let launches = &mut self.backlogs[index].launches;
        (launches.len() < MAX_LAUNCHES).then(|| {
            launches.push_back(UntimedLaunch {
                start: call.start,
                flow,
                waited_for: None,
            });
        })
    }

    /// That of the launch's stream, on the GPU on which its graph has run if that is known.
    fn track_for(&self, launch: &Span, process: usize) -> Option<u32> {
        let Self { table, graphs, .. } = self;
        let of_graph = graphs.track_of((process, launch.event_or_queue()?.into()));
        let is_of_stream = |&track: &u32| {
            let known = table.get(track);
            known.process == process
                && launch.stream().map(TrackKind::Stream).as_ref() == Some(&known.track.kind)
                && of_graph.is_none_or(|other| table.get(other).device == known.device)
        };
        (0..table.tracks.len() as u32)
            .find(is_of_stream)
            .or(of_graph)
    }

    /// Nothing shows that the last ones ended before the trace did.
    pub fn finish(mut self, visit: Visit<'_>) -> io::Result<()> {
        for backlog in &mut self.backlogs {
            let end_of = |it: &UntimedLaunch| Some(it.waited_for.unwrap_or(self.last_end));
            backlog.end_launches(end_of, self.name, visit)?;
        }
        Ok(())
    }
}
