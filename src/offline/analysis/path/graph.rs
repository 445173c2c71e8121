//! The forward sweep: it gives each stretch of time the one stretch that it waited for last.

use std::io;

use rustc_hash::FxHashMap;

use super::node::{Activity, NodeId, Nodes, PathNode};
use super::order::{DeviceWork, WorkOrder};
use super::thread::{LatestNode, PathThread, Surroundings};
use crate::event::calls::CallEffect;
use crate::event::track_table::TrackTable;
use crate::offline::analysis::RecentLaunches;
use crate::offline::analysis::inference::{Bystanders, HandOver};
use crate::offline::analysis::names::{Purpose, SliceKind, SliceNames};
use crate::offline::analysis::span::Span;
use crate::offline::analysis::union::Union;

const MAX_EARLY_WORK: usize = 1 << 16;
const MAX_OPEN_COLLECTIVES: usize = 1024;

#[derive(Clone, Copy)]
struct PathLaunch {
    start: u64,
    end: u64,
    node: NodeId,
    track: u32,
    call: CallEffect,
}

#[derive(Default)]
struct PathProcess {
    order: WorkOrder,
    bystanders: Bystanders,
    /// The end of the latest launch, its node and its track.
    last_launch: Option<(LatestNode, u32)>,
    /// A thread that has been silent since the second took over from it.
    handed_over: Option<(u32, u32)>,
}

/// A collective that is under way.
struct OpenCollective {
    id: NodeId,
    node: PathNode,
    arrived: u64,
}

pub(super) struct Graph<'a> {
    names: &'a SliceNames,
    table: &'a TrackTable,
    nodes: Nodes,
    /// By track.
    threads: Vec<PathThread>,
    processes: Vec<PathProcess>,
    launches: RecentLaunches<PathLaunch>,
    /// By flow: the node of work that waits for the sweep to reach its launch.
    early: FxHashMap<u64, NodeId>,
    /// By device.
    busy: Vec<Union>,
    collectives: Vec<OpenCollective>,
    last_work: Option<LatestNode>,
}

impl<'a> Graph<'a> {
    pub fn new(names: &'a SliceNames, table: &'a TrackTable) -> Self {
        Self {
            names,
            table,
            nodes: Nodes::default(),
            early: FxHashMap::default(),
            busy: table.devices.iter().map(|_| Union::default()).collect(),
            threads: table.tracks.iter().map(|_| PathThread::default()).collect(),
            processes: (table.processes.iter().map(|_| PathProcess::default())).collect(),
            launches: RecentLaunches::default(),
            collectives: Vec::new(),
            last_work: None,
        }
    }

    pub fn visit(&mut self, span: &Span) -> io::Result<()> {
        let known = self.table.get(span.track);
        match (self.names[span.name].kind, known.device) {
            (SliceKind::Work(_), Some(device)) => self.work(span, known.process, device),
            (SliceKind::Memory | SliceKind::Observed(_), _) => Ok(()),
            _ if known.thread_id().is_none() && !span.linked => Ok(()),
            _ => self.host(span, known.process),
        }
    }

    /// Adds the node of a whole slice.
    fn add(&mut self, span: &Span, after: Option<NodeId>) -> io::Result<NodeId> {
        let name = &self.names[span.name];
        let node = PathNode {
            start: span.start,
            end: span.end,
            after,
            waited: 0,
            track: span.track,
            name: Some(span.name),
            activity: Activity::of(span.kind(self.names)),
        };
        let id = self.nodes.push(&node)?;
        if name.collective {
            self.join_collective(id, node)?;
        }
        Ok(id)
    }

    /// Makes the ranks that are already in this collective wait for the one that now arrives.
    fn join_collective(&mut self, id: NodeId, node: PathNode) -> io::Result<()> {
        let owner = |node: &PathNode| {
            let known = self.table.get(node.track);
            (known.process, known.device)
        };
        // A copy, since the node itself will change if a still later rank arrives.
        let end = node.start;
        let arrival = self.nodes.push(&PathNode { end, ..node })?;
        self.collectives.retain(|other| other.node.end > node.start);
        for other in &mut self.collectives {
            // The parts of one collective end closer together than they begin.
            if other.node.name == node.name
                && owner(&other.node) != owner(&node)
                && other.node.end.abs_diff(node.end) < node.start - other.arrived
            {
                other.node.start = node.start;
                other.node.after = Some(arrival);
                self.nodes.set(other.id, &other.node)?;
            }
        }
        if self.collectives.len() < MAX_OPEN_COLLECTIVES {
            let arrived = node.start;
            self.collectives.push(OpenCollective { id, node, arrived });
        }
        Ok(())
    }

    fn host(&mut self, span: &Span, process: usize) -> io::Result<()> {
        let track = span.track as usize;
        let call = match span.kind(self.names) {
            SliceKind::Call(call) => Some(call),
            _ => None,
        };
        let mut own_node = None;
        if !self.threads[track].stack.is_inside_opaque(span.start) {
            own_node = self.open(span, process, call)?;
        }
        let thread = &mut self.threads[track];
        if let Some(flow) = span.flow()
            && let Some(node) = own_node.or(thread.tail.map(|(_, node)| node))
        {
            if !self.names[span.name].only_orders() {
                thread.launch(span.start);
                self.processes[process].last_launch = Some(((span.end, node), span.track));
            }
            let launch = PathLaunch {
                start: span.start,
                end: span.end,
                node,
                track: span.track,
                call: call.unwrap_or(CallEffect::None),
            };
            self.launches.insert(flow, launch);
            if let Some(id) = self.early.remove(&flow) {
                let work = self.nodes.get(id)?;
                self.nodes.set(
                    id,
                    &PathNode {
                        after: Some(node),
                        ..work
                    },
                )?;
            }
        }
        Ok(())
    }

    /// Opens a slice that is in no call. Returns its node, if it has one of its own.
    fn open(
        &mut self,
        span: &Span,
        process: usize,
        call: Option<CallEffect>,
    ) -> io::Result<Option<NodeId>> {
        let name = &self.names[span.name];
        let track = span.track as usize;
        // A thread that only polls is as good as silent.
        if name.purpose == Purpose::Query {
            self.threads[track].query(span);
            return Ok(None);
        }
        self.hand_over(span, process, call.is_some())?;
        self.advance(span.track, span.start)?;
        let opaque = call.is_some() || name.collective;
        let mut own_node = None;
        if opaque || span.linked {
            let after = self.threads[track].tail.map(|(_, node)| node);
            own_node = Some(self.add(span, after)?);
        }
        let thread = &mut self.threads[track];
        thread.stack.push(span, opaque, span.name);
        if opaque {
            thread.tail = own_node.map(|node| (span.end, node));
        }
        let process = &mut self.processes[process];
        match call {
            Some(_) if name.purpose == Purpose::HostFunction => {
                process.bystanders.queued_function(span)
            }
            Some(call) => process.order.call(span, call),
            None if thread.launched.is_none() => process.bystanders.began(span),
            None => {}
        }
        Ok(own_node)
    }

    /// No trace shows one thread waking another, so that is told from their silences.
    fn hand_over(&mut self, span: &Span, process: usize, is_call: bool) -> io::Result<()> {
        let own = &mut self.processes[process];
        let waited_for = own.handed_over.take_if(|(from, _)| *from == span.track);
        let Some((launch, launcher)) = own.last_launch.filter(|it| it.1 != span.track) else {
            return Ok(());
        };
        let other = &self.threads[launcher as usize];
        let hand_over = HandOver {
            resuming: &self.threads[span.track as usize].stack,
            launcher: &other.stack,
            launched: other.launched.unwrap_or(0),
            is_return: waited_for == Some((span.track, launcher)),
        };
        let Some(mut time) = hand_over.time(span.start, is_call) else {
            return Ok(());
        };
        if waited_for.is_none() {
            own.handed_over = Some((launcher, span.track));
        }
        own.order.take_wait(span.track);
        let mut tail = Some(launch);
        if other.stack.is_inside_opaque(time) {
            time = time.min(launch.0);
        } else {
            self.advance(launcher, time)?;
            tail = self.threads[launcher as usize].tail;
        }
        let thread = &mut self.threads[span.track as usize];
        thread.tail = tail.map(|(_, node)| (time, node));
        thread.stack.skip_to(time);
        Ok(())
    }

    /// Adds the nodes of a thread up to a time at which it is in no call.
    fn advance(&mut self, track: u32, time: u64) -> io::Result<()> {
        let process = &mut self.processes[self.table.get(track).process];
        let launcher = process
            .last_launch
            .map(|(_, track)| &self.threads[track as usize]);
        let around = Surroundings {
            names: self.names,
            bystanders: &process.bystanders,
            last_work: launcher.and_then(|launcher| launcher.last_work),
            track,
        };
        let wait = process.order.take_wait(track);
        self.threads[track as usize].advance(time, wait, &around, &mut self.nodes)
    }

    fn work(&mut self, span: &Span, process: usize, device: usize) -> io::Result<()> {
        self.busy[device].add(&(span.start..span.end));
        let launch = span.flow().and_then(|flow| self.launches.get(flow));
        let mut job = DeviceWork {
            span: *span,
            device,
            launch: launch.map(|launch| (launch.start, launch.track)),
            node: 0,
        };
        let is_early = span.is_early && launch.is_none();
        let mut ready = match launch {
            // The call waits for earlier work, so how long it takes says nothing.
            Some(
                launch @ PathLaunch {
                    call: CallEffect::BlockingCopy | CallEffect::AsyncCopy,
                    ..
                },
            ) if span.start < launch.end => launch.start,
            Some(launch) => launch.end.min(span.start),
            None if is_early => span.start,
            None => 0,
        };
        let own = &mut self.processes[process];
        let blocker = own.order.blocker(&job, ready);
        ready = blocker.map_or(ready, |blocker| blocker.span.end);
        let mut after = blocker
            .map(|job| job.node)
            .or(launch.map(|launch| launch.node));
        if let Some(launch) = launch
            && let Some(function) = own.bystanders.function_before(span, launch.start, ready)
        {
            let is_call = matches!(function.kind(self.names), SliceKind::Call(_));
            let (start, end) = if is_call {
                (ready, span.start)
            } else {
                (function.start, function.end)
            };
            after = Some(self.add(
                &Span {
                    start,
                    end,
                    ..function
                },
                after,
            )?);
        }
        job.node = self.add(span, after)?;
        if is_early && blocker.is_none() && self.early.len() < MAX_EARLY_WORK {
            self.early.entry(span.link).or_insert(job.node);
        }
        if let Some(launch) = launch {
            self.threads[launch.track as usize].saw_work(launch.start, (span.end, job.node));
        }
        self.processes[process].order.start(job);
        self.last_work = self.last_work.max(Some((span.end, job.node)));
        Ok(())
    }

    pub fn gpu_busy_ns(&self) -> u64 {
        self.busy.iter().map(|busy| busy.length).max().unwrap_or(0)
    }

    /// Returns the nodes, and the one at which the path ends.
    pub fn finish(mut self) -> io::Result<(Nodes, Option<NodeId>)> {
        for track in 0..self.threads.len() {
            let stack = &self.threads[track].stack;
            if stack.last_begin.is_some() {
                self.advance(track as u32, stack.last_end)?;
            }
        }
        let driving = self.threads.iter().filter(|thread| thread.drives_device);
        let last = (driving
            .filter_map(|thread| thread.tail)
            .chain(self.last_work))
        .max()
        .or_else(|| self.threads.iter().filter_map(|thread| thread.tail).max());
        Ok((self.nodes, last.map(|(_, node)| node)))
    }
}
