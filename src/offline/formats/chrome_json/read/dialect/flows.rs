//! Gives correlation ids to calls and work that only a flow joins.
//!
//! A flow starts within its launch and ends where its work begins, so all are put in the order of
//! time. These tools write whole microseconds, and an event's exact time may be in its arguments, so
//! the order goes by the time that the flows go by.

use std::io;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::event::argument;
use crate::offline::decimal;
use crate::offline::formats::chrome_json::ids::RecentFlows;
use crate::offline::formats::chrome_json::read::raw_event::RawEvent;
use crate::offline::formats::deferred::Deferred;
use crate::offline::formats::limits::check_room;
use crate::offline::formats::recording::{Entry, ProcessIndex, Recording, Times};

/// A start and a duration that were both rounded down end up to this much too early.
const ROUNDING_NANOS: u64 = 1000;
/// No device starts more work than this within one microsecond.
const MAX_ENDS_AT_ONCE: usize = 256;

/// A pid and a tid, as the file has them.
type FileRow = (String, String);

/// In the order that they take at one time.
#[derive(Serialize, Deserialize)]
enum Item {
    /// With the time up to which a flow may start in it.
    Call(ProcessIndex, Entry, u64),
    FlowStart(u64),
    FlowEnd(u64),
    /// Or anything else on a GPU. With its process, if it names one.
    Work(Option<ProcessIndex>, Entry),
}

#[derive(Clone, Copy)]
struct Launch {
    process: ProcessIndex,
    id: u64,
}

#[derive(Default)]
pub(super) struct Flows(Deferred<(FileRow, Item)>);

impl Flows {
    fn push(&mut self, event: &RawEvent, time: u64, item: Item) -> io::Result<()> {
        let rank = match item {
            Item::Call(..) => 0,
            Item::FlowStart(_) => 1,
            Item::FlowEnd(_) => 2,
            Item::Work(..) => 3,
        };
        let row = (event.pid.clone(), event.tid.clone());
        self.0.push((time, rank), &(row, item))
    }

    /// `shown` are the event's `ts` and its end.
    pub(super) fn call(
        &mut self,
        event: &RawEvent,
        shown: Times,
        process: ProcessIndex,
        call: Entry,
    ) -> io::Result<()> {
        let item = Item::Call(process, call, shown.end + ROUNDING_NANOS);
        self.push(event, shown.start, item)
    }

    pub(super) fn work(
        &mut self,
        event: &RawEvent,
        shown: Times,
        process: Option<ProcessIndex>,
        work: Entry,
    ) -> io::Result<()> {
        self.push(event, shown.start, Item::Work(process, work))
    }

    /// Takes a flow's event, and says whether it was one.
    pub(super) fn flow(&mut self, event: &RawEvent, time: u64) -> io::Result<bool> {
        let item = match event.phase.as_str() {
            "s" => Item::FlowStart,
            "t" | "f" => Item::FlowEnd,
            _ => return Ok(false),
        };
        if let Some(id) = decimal::unsigned(&event.id) {
            self.push(event, time, item(id))?;
        }
        Ok(true)
    }

    /// Adds the calls and the work to `recording`.
    pub(super) fn finish(self, recording: &mut Recording) -> io::Result<()> {
        let mut calls = 0;
        let mut latest_calls = FxHashMap::<FileRow, (Launch, u64)>::default();
        let mut started = RecentFlows::<Launch>::default();
        let (mut ends_time, mut ends) = (0, Vec::<(FileRow, Launch)>::new());
        self.0.replay(|time, (row, item)| {
            if std::mem::replace(&mut ends_time, time) != time {
                ends.clear();
            }
            match item {
                Item::Call(process, mut call, until) => {
                    calls += 1;
                    check_room(latest_calls.len(), "threads")?;
                    latest_calls.insert(row, (Launch { process, id: calls }, until));
                    call.args.push_number(argument::CORR_ID, Some(calls));
                    recording.add(process, call)?;
                }
                Item::FlowStart(flow) => {
                    if let Some((launch, _)) = latest_calls.get(&row).filter(|call| time <= call.1)
                    {
                        started.insert(flow, *launch);
                    }
                }
                Item::FlowEnd(flow) => {
                    let launch = started.get(flow).filter(|_| ends.len() < MAX_ENDS_AT_ONCE);
                    ends.extend(launch.map(|launch| (row, launch)));
                }
                Item::Work(process, mut work) => {
                    // rocprof v1 may end a flow on another tid of the right GPU.
                    let end = (ends.iter().position(|end| end.0 == row))
                        .or_else(|| ends.iter().position(|end| end.0.0 == row.0))
                        .filter(|_| work.row.holds_work());
                    let launch = end.map(|end| ends.remove(end).1);
                    (work.args).push_number(argument::CORR_ID, launch.map(|launch| launch.id));
                    let process = process.or(launch.map(|launch| launch.process));
                    let process = process.map_or_else(|| recording.main_process(), Ok)?;
                    recording.add(process, work)?;
                }
            }
            Ok(())
        })
    }
}
