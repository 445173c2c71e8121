//! Gives each process and device a pid, and each lane of a track a tid.
//!
//! The viewer drops a slice that partly overlaps another of its tid, so lanes cannot share one.

use std::io::{self, Write};

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::json;

use super::lines::Lines;
use crate::event::{Track, TrackId, TrackKind};
use crate::offline::formats::chrome_json::conventions::TRACK_METADATA;
use crate::offline::formats::chrome_json::ids::FIRST_MADE_UP;

/// Where the slices of one lane go.
#[derive(Clone, Copy, Default)]
pub(super) struct PidAndTid {
    pub(super) pid: u32,
    pub(super) tid: u32,
    /// How many processes came before this one's.
    pub(super) process_index: u32,
    device: Option<u32>,
    /// For device work, the numbers of its device and of its stream or queue.
    pub(super) work: Option<(u32, u32)>,
}

#[derive(Default)]
pub(super) struct Rows {
    /// With the place of the process or device that each is or belongs to.
    tracks: FxHashMap<TrackId, (Track, PidAndTid)>,
    lanes: FxHashMap<(TrackId, u32), PidAndTid>,
    /// Pids, and tids with their pid.
    taken: FxHashSet<(Option<u32>, u32)>,
    made_up: u32,
    processes: u32,
}

fn unknown(track: TrackId) -> io::Error {
    io::Error::other(format!("an event is on the unknown track {}", track.0))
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
        let (track, place) = self.tracks.get(&id).ok_or_else(|| unknown(id))?;
        Ok((place.pid, track))
    }

    pub(super) fn track(&mut self, track: &Track, out: &mut Lines<impl Write>) -> io::Result<()> {
        let place = match self.tracks.get(&track.id) {
            Some((known, _)) if known == track => return Ok(()),
            Some((_, place)) => *place,
            None => self.add(track, out)?,
        };
        self.tracks.insert(track.id, (track.clone(), place));
        let (pid, name) = (place.pid, json!({ "name": track.name }));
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

    fn add(&mut self, track: &Track, out: &mut Lines<impl Write>) -> io::Result<PidAndTid> {
        if let TrackKind::Process(process) = &track.kind {
            out.open(process)?;
            let place = PidAndTid {
                pid: self.claim(None, Some(process.pid)),
                process_index: self.processes,
                ..PidAndTid::default()
            };
            self.processes += 1;
            let labels = json!({ "labels": "CPU" });
            out.metadata("process_labels", place.pid, place.pid, &labels)?;
            return Ok(place);
        }
        let parent = track.parent.and_then(|parent| self.tracks.get(&parent));
        let parent = parent.ok_or_else(|| unknown(track.id))?.1;
        let TrackKind::Device(number) = track.kind else {
            return Ok(parent);
        };
        let pid = self.claim(None, Some(number));
        let args = json!({ "kind": "device", "number": number, "process": parent.pid });
        out.metadata(TRACK_METADATA, pid, pid, &args)?;
        let labels = json!({ "labels": format!("GPU {number} of process {}", parent.pid) });
        out.metadata("process_labels", pid, pid, &labels)?;
        Ok(PidAndTid {
            pid,
            device: Some(number),
            ..parent
        })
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
        let (track, owner) = self.tracks.get(&id).ok_or_else(|| unknown(id))?.clone();
        let (kind, number) = match track.kind {
            TrackKind::Thread(tid) => ("thread", Some(tid)),
            TrackKind::Stream(number) => ("stream", Some(number)),
            TrackKind::Queue(number) => ("queue", Some(number)),
            _ => ("other", None),
        };
        let place = PidAndTid {
            tid: self.claim(Some(owner.pid), number),
            work: owner.device.zip(number),
            ..owner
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
