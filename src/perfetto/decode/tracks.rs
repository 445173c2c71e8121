//! Rebuilds tracks, processes and reports from descriptors and metadata.

use std::mem::discriminant;

use rustc_hash::FxHashMap;

use super::limits::{self, Budget};
use super::{Fault, Result};
use crate::event::{Event, Process, Sink, Track, TrackId, TrackKind, Unit};
use crate::perfetto::encode::tracks::{lane_uuid, unit_code};
use crate::perfetto::proto::TrackDescriptor;
use crate::perfetto::{FORMAT_VERSION, metadata};

const BAD_DESCRIPTOR: Fault = Fault::Corrupt("a track's description makes no sense");

/// What an entry of a map costs, beside the text that it owns.
const BYTES_PER_ENTRY: usize = 48;
const BYTES_PER_TRACK: usize = 2 * size_of::<Known>();

/// For threads that name their process by pid alone. Other sequences may have the same pids.
#[derive(Default)]
pub(super) struct ProcessesByPid(FxHashMap<u32, TrackId>);

impl ProcessesByPid {
    pub(super) fn retained(&self) -> usize {
        self.0.len() * BYTES_PER_ENTRY
    }
}

struct Known {
    track: Track,
    serial: usize,
    depth: u32,
    finished: bool,
}

#[derive(Default)]
pub(super) struct DecodedTracks {
    known: FxHashMap<TrackId, Known>,
    lanes: FxHashMap<u64, (TrackId, u32)>,
    /// What the last metadata said of the process whose descriptor comes next.
    announced: Option<(TrackId, Process)>,
}

impl DecodedTracks {
    #[inline(always)]
    pub(super) fn lane(&self, uuid: u64) -> Result<(TrackId, u32)> {
        match self.lanes.get(&uuid) {
            Some(&lane) => Ok(lane),
            None => Err(Fault::Corrupt("an event is on an unknown track")),
        }
    }

    pub(super) fn unfinished(self) -> Vec<Track> {
        let open = |known: &Known| known.track.parent.is_none() && !known.finished;
        let mut processes: Vec<_> = self.known.into_values().filter(open).collect();
        processes.sort_by_key(|known| known.serial);
        processes.into_iter().map(|known| known.track).collect()
    }

    pub(super) fn describe(
        &mut self,
        descriptor: TrackDescriptor,
        processes: &mut ProcessesByPid,
        budget: &mut Budget,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        let uuid = descriptor.uuid();
        let track = self.track_of(descriptor, processes)?;
        let lane = (uuid.wrapping_sub(track.id.0) >> 32) as u32;
        if lane_uuid(track.id, lane) != uuid || (lane > 0 && !self.known.contains_key(&track.id)) {
            return Err(BAD_DESCRIPTOR);
        }
        if self.lanes.insert(uuid, (track.id, lane)).is_none() {
            budget.take(BYTES_PER_ENTRY)?;
        }
        if let TrackKind::Process(process) = &track.kind
            && processes.0.insert(process.pid, track.id).is_none()
        {
            budget.take(BYTES_PER_ENTRY)?;
        }
        match lane {
            0 => self.update(track, budget, sink),
            _ => Ok(()),
        }
    }

    /// The track that a lane belongs to. Only the first lane has its true name and parent.
    fn track_of(&mut self, described: TrackDescriptor, pids: &ProcessesByPid) -> Result<Track> {
        let id = TrackId(described.uuid());
        if let Some(process) = described.process {
            let announced = self.announced.take().filter(|(track, _)| *track == id);
            let (_, details) = announced.ok_or(Fault::Corrupt("a process has no metadata"))?;
            return Ok(Track {
                id,
                parent: None,
                name: process.process_name().into(),
                kind: TrackKind::Process(Process {
                    pid: process.pid() as u32,
                    command: process.cmdline,
                    ..details
                }),
            });
        }
        if let Some(thread) = described.thread {
            let process = (described.parent_uuid.map(TrackId))
                .or_else(|| self.known.get(&id)?.track.parent)
                .or_else(|| pids.0.get(&(thread.pid() as u32)).copied());
            return Ok(Track {
                id,
                parent: Some(process.ok_or(Fault::Corrupt("a thread has no process"))?),
                name: thread.thread_name().into(),
                kind: TrackKind::Thread(thread.tid() as u32),
            });
        }
        keyed_track(&described).ok_or(BAD_DESCRIPTOR)
    }

    fn update(&mut self, track: Track, budget: &mut Budget, sink: &mut dyn Sink) -> Result<()> {
        if let Some(known) = self.known.get_mut(&track.id) {
            let old = &known.track;
            if *old == track {
                return Ok(());
            }
            if old.parent != track.parent || discriminant(&old.kind) != discriminant(&track.kind) {
                return Err(Fault::Corrupt("two tracks have the same id"));
            }
            budget.give_back(retained(old));
            budget.take(retained(&track))?;
            known.track = track;
            return Ok(sink.event(Event::Track(&known.track))?);
        }
        let depth = match track.parent.map(|parent| self.known.get(&parent)) {
            None => 1,
            Some(Some(parent)) => parent.depth + 1,
            Some(None) => return Err(Fault::Corrupt("a track comes before its parent")),
        };
        if depth > limits::TRACK_DEPTH {
            return Err(Fault::refusal(format!(
                "tracks are nested deeper than the limit of {}",
                limits::TRACK_DEPTH
            )));
        }
        budget.take(retained(&track))?;
        sink.event(Event::Track(&track))?;
        let known = Known {
            track,
            serial: self.known.len(),
            depth,
            finished: false,
        };
        self.known.insert(known.track.id, known);
        Ok(())
    }

    pub(super) fn metadata(&mut self, bundle: &[u8], sink: &mut dyn Sink) -> Result<()> {
        let bundle = metadata::Bundle::read(bundle)?;
        check_version(bundle.format)?;
        let Some(track) = bundle.track else {
            return Ok(());
        };
        let Some(report) = bundle.report else {
            self.announced = Some((track, bundle.process));
            return Ok(());
        };
        match self.known.get_mut(&track) {
            Some(known) if known.track.parent.is_none() => known.finished = true,
            _ => return Err(Fault::Corrupt("a report is of an unknown process")),
        }
        Ok(sink.event(Event::Finished(track, &report))?)
    }
}

/// A track that is described by its merge key, `KIND NUMBER TRACK`.
fn keyed_track(described: &TrackDescriptor) -> Option<Track> {
    let mut words = described.sibling_merge_key().split(' ');
    let kind = words.next()?;
    let number = words.next()?.parse().ok()?;
    let id = words.next()?;
    let kind = match kind {
        "thread" => TrackKind::Thread(number),
        "device" => TrackKind::Device(number),
        "stream" => TrackKind::Stream(number),
        "queue" => TrackKind::Queue(number),
        "counter" => {
            let counter = described.counter.as_ref()?;
            let unit = Unit::ALL.into_iter().find(|&unit| match unit_code(unit) {
                Some(code) => code == counter.unit() as u64,
                None => unit.symbol() == counter.unit_name(),
            });
            // A later release may know more units, and its values are still worth showing.
            TrackKind::Counter(unit.unwrap_or(Unit::Count))
        }
        _ => TrackKind::Other,
    };
    Some(Track {
        id: TrackId(id.parse().ok()?),
        parent: Some(TrackId(described.parent_uuid?)),
        name: described.name().into(),
        kind,
    })
}

fn retained(track: &Track) -> usize {
    let details = match &track.kind {
        TrackKind::Process(process) => (process.command.iter().chain([&process.host]))
            .map(|word| word.len() + BYTES_PER_ENTRY)
            .sum(),
        _ => 0,
    };
    BYTES_PER_TRACK + track.name.len() + details
}

fn check_version(version: u64) -> Result<()> {
    if version > FORMAT_VERSION.into() {
        return Err(Fault::refusal(format!(
            "the trace has format version {version}, and this rocfetto reads up to \
             {FORMAT_VERSION}; use a newer rocfetto"
        )));
    }
    Ok(())
}
