//! Gives each process and device a pid, and each lane of a track a tid.
//!
//! The viewer drops a slice that partly overlaps another of its tid, so lanes cannot share one.

use std::io::{self, Write};

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::json;

use super::lines::Lines;
use crate::event::track_table::TrackTable;
use crate::event::{Event, Track, TrackId, TrackKind};
use crate::offline::formats::FIRST_MADE_UP;
use crate::offline::formats::chrome_json::conventions::TRACK_METADATA;

/// Where the slices of one lane go.
#[derive(Clone, Copy, Default)]
pub(super) struct PidAndTid {
    pub(super) pid: u32,
    pub(super) tid: u32,
    /// How many processes came before this one's.
    pub(super) process_index: u32,
    /// For device work, the numbers of its device and of its stream or queue.
    pub(super) work: Option<(u32, u32)>,
}

#[derive(Default)]
pub(super) struct Rows {
    table: TrackTable,
    /// The pids of the table's processes, and of those of its devices that have a track.
    process_pids: Vec<u32>,
    device_pids: FxHashMap<usize, u32>,
    lanes: FxHashMap<(TrackId, u32), PidAndTid>,
    /// Pids, and tids with their pid.
    taken: FxHashSet<(Option<u32>, u32)>,
    made_up: u32,
}

impl Rows {
    /// The wanted pid, or tid within `pid`, if it is free. Else another.
    fn claim(&mut self, pid: Option<u32>, wanted: Option<u32>) -> u32 {
        let mut id = wanted.filter(|&id| i32::try_from(id).is_ok());
        loop {
            if let Some(id) = id.filter(|&id| self.taken.insert((pid, id))) {
                return id;
            }
            self.made_up += 1;
            id = Some(FIRST_MADE_UP + FIRST_MADE_UP / 2 + self.made_up);
        }
    }

    /// The track, and the pid that it is under.
    pub(super) fn owner(&self, id: TrackId) -> io::Result<(u32, &Track)> {
        let known = self.table.find(id)?;
        let device = known
            .device
            .and_then(|device| self.device_pids.get(&device));
        Ok((
            *device.unwrap_or(&self.process_pids[known.process]),
            &known.track,
        ))
    }

    pub(super) fn track(&mut self, track: &Track, out: &mut Lines<impl Write>) -> io::Result<()> {
        let before = self.table.find(track.id).ok().map(|known| &known.track);
        if before == Some(track) {
            return Ok(());
        }
        let is_new = before.is_none();
        self.table.note(Event::Track(track))?;
        if is_new {
            self.claim_pid(track, out)?;
        }
        let (pid, _) = self.owner(track.id)?;
        let name = json!({ "name": track.name });
        if let TrackKind::Process(process) = &track.kind {
            let args = json!({
                "kind": "process",
                "number": process.pid,
                "command": process.command,
                "host": process.host,
                "rank": process.rank,
                "realtime_offset": process.realtime_offset,
            });
            out.metadata(TRACK_METADATA, pid, pid, &args)?;
        }
        match (&track.kind, self.lanes.get(&(track.id, 0))) {
            (TrackKind::Process(_) | TrackKind::Device(_), _) => {
                out.metadata("process_name", pid, pid, &name)
            }
            (_, Some(lane)) => out.metadata("thread_name", pid, lane.tid, &name),
            (_, None) => Ok(()),
        }
    }

    /// Gives a new process or device its pid.
    fn claim_pid(&mut self, track: &Track, out: &mut Lines<impl Write>) -> io::Result<()> {
        let known = self.table.find(track.id)?;
        if track.parent.is_none() {
            let process = &self.table.processes[known.process].details;
            out.open(process)?;
            let pid = self.claim(None, Some(process.pid));
            self.process_pids.push(pid);
            return out.metadata("process_labels", pid, pid, &json!({ "labels": "CPU" }));
        }
        let (&TrackKind::Device(number), Some(device)) = (&track.kind, known.device) else {
            return Ok(());
        };
        let process = self.process_pids[known.process];
        let pid = self.claim(None, Some(number));
        self.device_pids.insert(device, pid);
        let args = json!({ "kind": "device", "number": number, "process": process });
        out.metadata(TRACK_METADATA, pid, pid, &args)?;
        let labels = json!({ "labels": format!("GPU {number} of process {process}") });
        out.metadata("process_labels", pid, pid, &labels)
    }

    pub(super) fn place(
        &mut self,
        id: TrackId,
        lane: u32,
        out: &mut Lines<impl Write>,
    ) -> io::Result<PidAndTid> {
        if let Some(&known) = self.lanes.get(&(id, lane)) {
            return Ok(known);
        }
        let first = (lane > 0).then(|| self.place(id, 0, out)).transpose()?;
        let (pid, track) = self.owner(id)?;
        let track = track.clone();
        let known = self.table.find(id)?;
        let device = known.device.map(|device| self.table.devices[device].number);
        let (kind, number) = match track.kind {
            TrackKind::Thread(tid) => ("thread", Some(tid)),
            TrackKind::Stream(number) => ("stream", Some(number)),
            TrackKind::Queue(number) => ("queue", Some(number)),
            _ => ("other", None),
        };
        let place = PidAndTid {
            pid,
            process_index: known.process as u32,
            tid: self.claim(Some(pid), number),
            work: device.zip(number),
        };
        self.lanes.insert((id, lane), place);
        let lane_of = first.map(|first| first.tid);
        let args = json!({ "kind": kind, "number": number, "lane_of": lane_of });
        out.metadata(TRACK_METADATA, place.pid, place.tid, &args)?;
        let name = match lane {
            0 => track.name,
            _ => format!("{} (overlapping)", track.name),
        };
        out.metadata(
            "thread_name",
            place.pid,
            place.tid,
            &json!({ "name": name }),
        )?;
        Ok(place)
    }
}
