//! One thread's time as nodes, each after the one before or after what the thread waited for.

use std::io;
use std::ops::Range;

use super::node::{Activity, NodeId, Nodes, PathNode};
use super::order::OpenWait;
use crate::offline::analysis::inference::{Bystanders, waited_for};
use crate::offline::analysis::names::{NameId, SliceNames};
use crate::offline::analysis::span::Span;
use crate::offline::analysis::stack::{Stack, Stretch};

/// A node, after the time at which it ends.
pub(super) type LatestNode = (u64, NodeId);

/// What a thread needs to know of its process.
pub(super) struct Surroundings<'a> {
    pub names: &'a SliceNames,
    pub bystanders: &'a Bystanders,
    /// That of the process's latest launch.
    pub last_work: Option<LatestNode>,
    pub track: u32,
}

#[derive(Default)]
pub(super) struct PathThread {
    pub stack: Stack<NameId>,
    pub tail: Option<LatestNode>,
    /// It has launched work or waited for some, unlike a thread that only polls or sleeps.
    pub drives_device: bool,
    /// When its latest launch began, and the work of that which ended last.
    pub launched: Option<u64>,
    pub last_work: Option<LatestNode>,
    /// When it last asked whether work was done, and by which call.
    last_query: Option<(u64, NameId)>,
}

impl PathThread {
    pub fn launch(&mut self, time: u64) {
        self.drives_device = true;
        self.launched = Some(time);
        self.last_work = None;
    }

    pub fn saw_work(&mut self, launched: u64, work: LatestNode) {
        if self.launched == Some(launched) {
            self.last_work = self.last_work.max(Some(work));
        }
    }

    pub fn query(&mut self, call: &Span) {
        self.last_query = Some((call.start, call.name));
        self.stack.last_opaque_end = call.end;
    }

    /// Adds its nodes up to a time at which it is in no call. `wait` is its last call, if that blocks.
    pub fn advance(
        &mut self,
        time: u64,
        wait: Option<OpenWait>,
        around: &Surroundings<'_>,
        nodes: &mut Nodes,
    ) -> io::Result<()> {
        let mut known_until = 0;
        if let Some(OpenWait {
            call,
            last: Some(job),
            ..
        }) = wait
        {
            let work = (job.span.end, job.node);
            self.wait(call.start..call.end, work, Some(call.name), around, nodes)?;
            known_until = call.end;
        }
        while let Some(stretch) = self.stack.advance(time, |name, _| name) {
            if stretch.time.end > known_until {
                self.spend(stretch, around, nodes)?;
            }
        }
        Ok(())
    }

    fn spend(
        &mut self,
        stretch: Stretch<NameId>,
        around: &Surroundings<'_>,
        nodes: &mut Nodes,
    ) -> io::Result<()> {
        let Stretch { mut time, frame } = stretch;
        let name = frame.map(|frame| frame.data);
        let is_collective = name.is_some_and(|name| around.names[name].collective);
        let mut work = [self.last_work, around.last_work].into_iter().flatten();
        if let Some(work) = work.find(|work| !is_collective && waited_for(&time, work.0)) {
            let query = self.last_query.filter(|query| query.0 >= time.start);
            return self.wait(
                time,
                work,
                query.map(|query| query.1).or(name),
                around,
                nodes,
            );
        }
        // Such a slice has had its node from its start.
        if frame.is_some_and(|frame| frame.opaque) {
            return Ok(());
        }
        let mut add = |time: Range<u64>, name: Option<NameId>, track| {
            let node = PathNode {
                start: time.start,
                end: time.end,
                after: self.tail.map(|(_, node)| node),
                waited: 0,
                track,
                name,
                activity: name.map_or(Activity::Untraced, |it| Activity::of(around.names[it].kind)),
            };
            self.tail = Some((time.end, nodes.push(&node)?));
            io::Result::Ok(())
        };
        if let Some(other) = around.bystanders.awaited_by(around.track, &time) {
            add(
                time.start.max(other.start)..other.end,
                Some(other.name),
                other.track,
            )?;
            time.start = other.end;
        }
        add(time, name, around.track)
    }

    /// The thread spent this time waiting for some work, and going on after it.
    fn wait(
        &mut self,
        time: Range<u64>,
        (done, work): LatestNode,
        name: Option<NameId>,
        around: &Surroundings<'_>,
        nodes: &mut Nodes,
    ) -> io::Result<()> {
        let node = PathNode {
            start: done,
            end: time.end,
            after: Some(work),
            waited: done - time.start,
            track: around.track,
            name,
            activity: Activity::Synchronization,
        };
        self.tail = Some((node.end, nodes.push(&node)?));
        self.drives_device = true;
        Ok(())
    }
}
