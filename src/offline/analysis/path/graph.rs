//! The forward sweep: it gives each stretch of time the one stretch that it waited for last.

use std::io;

use super::node::{Activity, NodeId, PathNode};
use super::order::{DeviceWork, WorkOrder};
use super::store::Store;
use crate::event::calls::CallEffect;
use crate::event::track_table::TrackTable;
use crate::offline::analysis::RecentLaunches;
use crate::offline::analysis::names::{SliceKind, SliceNames};
use crate::offline::analysis::span::Span;
use crate::offline::analysis::stack::Stack;

const MAX_OPEN_COLLECTIVES: usize = 1024;

#[derive(Clone, Copy)]
struct PathLaunch {
    start: u64,
    end: u64,
    node: NodeId,
    track: u32,
    call: CallEffect,
}

/// A node, after the time at which it ends.
type LatestNode = (u64, NodeId);

#[derive(Default)]
struct PathThread {
    stack: Stack<()>,
    tail: Option<LatestNode>,
    /// It has launched work or waited for some, unlike a thread that only polls or sleeps.
    drives_device: bool,
}

#[derive(Default)]
struct PathProcess {
    order: WorkOrder,
    /// The end of the latest launch, its node and its track.
    last_launch: Option<(LatestNode, u32)>,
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
    nodes: Store,
    /// By track.
    threads: Vec<PathThread>,
    processes: Vec<PathProcess>,
    launches: RecentLaunches<PathLaunch>,
    collectives: Vec<OpenCollective>,
    last_work: Option<LatestNode>,
}

impl<'a> Graph<'a> {
    pub fn new(names: &'a SliceNames, table: &'a TrackTable) -> Self {
        Self {
            names,
            table,
            nodes: Store::default(),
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
            (SliceKind::Memory, _) => Ok(()),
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
            activity: Activity::of(name.kind),
        };
        let id = self.nodes.push(node.pack())?;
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
        let arrival = self.nodes.push(PathNode { end, ..node }.pack())?;
        self.collectives.retain(|other| other.node.end > node.start);
        for other in &mut self.collectives {
            // The parts of one collective end closer together than they begin.
            if other.node.name == node.name
                && owner(&other.node) != owner(&node)
                && other.node.end.abs_diff(node.end) < node.start - other.arrived
            {
                other.node.start = node.start;
                other.node.after = Some(arrival);
                self.nodes.set(other.id, other.node.pack())?;
            }
        }
        if self.collectives.len() < MAX_OPEN_COLLECTIVES {
            let arrived = node.start;
            self.collectives.push(OpenCollective { id, node, arrived });
        }
        Ok(())
    }

    fn host(&mut self, span: &Span, process: usize) -> io::Result<()> {
        let name = &self.names[span.name];
        let track = span.track as usize;
        let call = match name.kind {
            SliceKind::Call(call) => Some(call),
            _ => None,
        };
        let mut own_node = None;
        if !self.threads[track].stack.is_inside_opaque(span.start) {
            self.hand_over(span, process);
            self.advance(span.track, span.start)?;
            let opaque = call.is_some() || name.collective;
            if opaque || span.linked {
                let after = self.threads[track].tail.map(|(_, node)| node);
                own_node = Some(self.add(span, after)?);
            }
            let thread = &mut self.threads[track];
            thread.stack.push(span, opaque, ());
            if opaque {
                thread.tail = own_node.map(|node| (span.end, node));
            }
            if let Some(call) = call {
                self.processes[process].order.call(span, call);
            }
        }
        let thread = &mut self.threads[track];
        if let Some(flow) = span.flow()
            && let Some(node) = own_node.or(thread.tail.map(|(_, node)| node))
        {
            thread.drives_device = true;
            self.processes[process].last_launch = Some(((span.end, node), span.track));
            let launch = PathLaunch {
                start: span.start,
                end: span.end,
                node,
                track: span.track,
                call: call.unwrap_or(CallEffect::None),
            };
            self.launches.insert(flow, launch);
        }
        Ok(())
    }

    /// No trace shows one thread waking another. A new thread, or a framework's worker that has
    /// been silent, is taken to follow the thread that launched last.
    fn hand_over(&mut self, span: &Span, process: usize) {
        let thread = &mut self.threads[span.track as usize];
        let Some(((launched, node), track)) = self.processes[process].last_launch else {
            return;
        };
        let silent_since = thread.stack.end().max(thread.tail.map(|(end, _)| end));
        let is_framework = self.names[span.name].kind == SliceKind::Host;
        if track != span.track && silent_since.is_none_or(|end| is_framework && end < launched) {
            self.processes[process].order.take_wait(span.track);
            let time = launched.min(span.start);
            thread.stack = Stack::default();
            thread.tail = Some((time, node));
            thread.stack.advance(time, |_, _, _| {});
        }
    }

    /// Adds the nodes of a thread up to a time at which it is in no call.
    fn advance(&mut self, track: u32, time: u64) -> io::Result<()> {
        let thread = &mut self.threads[track as usize];
        let order = &mut self.processes[self.table.get(track).process].order;
        if let Some(wait) = order.take_wait(track)
            && let Some(job) = wait.last
        {
            let node = PathNode {
                start: job.span.end,
                end: wait.call.end,
                after: Some(job.node),
                waited: job.span.end - wait.call.start,
                track,
                name: Some(wait.call.name),
                activity: Activity::Synchronization,
            };
            thread.tail = Some((node.end, self.nodes.push(node.pack())?));
            thread.drives_device = true;
        }
        let mut outcome = Ok(());
        thread.stack.advance(time, |start, end, frame| {
            if frame.is_some_and(|frame| frame.opaque) {
                return;
            }
            let name = frame.map(|frame| frame.name);
            let node = PathNode {
                start,
                end,
                after: thread.tail.map(|(_, node)| node),
                waited: 0,
                track,
                name,
                activity: name.map_or(Activity::Untraced, |n| Activity::of(self.names[n].kind)),
            };
            match self.nodes.push(node.pack()) {
                Ok(id) => thread.tail = Some((end, id)),
                Err(error) => outcome = Err(error),
            }
        });
        outcome
    }

    fn work(&mut self, span: &Span, process: usize, device: usize) -> io::Result<()> {
        let launch = span.flow().and_then(|flow| self.launches.get(flow));
        let mut job = DeviceWork {
            span: *span,
            device,
            launch: launch.map(|launch| (launch.start, launch.track)),
            node: 0,
        };
        let ready = launch.map_or(0, |launch| match launch.call {
            // The call waits for earlier work, so how long it takes says nothing.
            CallEffect::BlockingCopy | CallEffect::AsyncCopy if span.start < launch.end => {
                launch.start
            }
            _ => launch.end.min(span.start),
        });
        let blocker = self.processes[process].order.blocker(&job, ready);
        let after = blocker.map(|job| job.node);
        job.node = self.add(span, after.or(launch.map(|launch| launch.node)))?;
        self.processes[process].order.start(job);
        self.last_work = self.last_work.max(Some((span.end, job.node)));
        Ok(())
    }

    /// Returns the nodes, and the one at which the path ends.
    pub fn finish(mut self) -> io::Result<(Store, Option<NodeId>)> {
        for track in 0..self.threads.len() {
            if let Some(end) = self.threads[track].stack.end() {
                self.advance(track as u32, end)?;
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
