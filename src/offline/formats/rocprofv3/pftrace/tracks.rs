//! What the tracks of a pftrace tell: the process of an event, and what a counter counts.

use std::io;

use rustc_hash::FxHashMap;

use super::messages::{TrackDescriptor, TrackEvent};
use crate::offline::formats::limits::{self, check_room};
use crate::offline::formats::recording::{Agent, Pool, ProcessIndex, Recording};

/// rocprofv3 puts every track right under its process.
const MAX_DEPTH: usize = 4;

#[derive(Default)]
struct Track {
    parent: Option<u64>,
    process: Option<ProcessIndex>,
    /// For a counter: its name, and the bytes in each unit of its values.
    counter: Option<(String, i64)>,
}

#[derive(Default)]
pub(super) struct Tracks {
    by_uuid: FxHashMap<u64, Track>,
    latest_process: Option<ProcessIndex>,
}

impl Tracks {
    /// A track may be described again, with less in it.
    pub(super) fn describe(
        &mut self,
        new: TrackDescriptor,
        recording: &mut Recording,
    ) -> io::Result<()> {
        check_room(self.by_uuid.len(), "tracks")?;
        let track = self.by_uuid.entry(new.uuid).or_default();
        track.parent = new.parent.or(track.parent);
        let text = |bytes: &Vec<u8>| String::from_utf8_lossy(bytes).into_owned();
        if let Some(counter) = new.counter {
            let name = limits::short(&text(&new.name));
            track.counter = Some((name, counter.unit_multiplier.unwrap_or(1)));
        }
        if let Some(process) = new.process.filter(|_| track.process.is_none()) {
            let command = process.command.iter().map(text).collect();
            track.process = Some(recording.add_process(process.pid.into(), "", command)?);
            self.latest_process = track.process;
        }
        Ok(())
    }

    pub(super) fn process_of(
        &self,
        uuid: Option<u64>,
        recording: &mut Recording,
    ) -> io::Result<ProcessIndex> {
        let find = |uuid: Option<u64>| self.by_uuid.get(&uuid?);
        let upwards = std::iter::successors(find(uuid), |track| find(track.parent));
        let own = upwards.take(MAX_DEPTH).find_map(|track| track.process);
        (own.or(self.latest_process)).map_or_else(|| recording.process(0), Ok)
    }

    /// Takes a counter's value. `time` is `None` if it is on another clock than the records.
    pub(super) fn sample(
        &self,
        event: &TrackEvent,
        time: Option<u64>,
        recording: &mut Recording,
    ) -> io::Result<()> {
        let track = event.track.and_then(|uuid| self.by_uuid.get(&uuid));
        let counter = track.and_then(|track| track.counter.as_ref());
        let (name, unit) = counter.map_or(("", 1), |(name, unit)| (name, *unit));
        // The copies themselves say the same.
        if name.starts_with("COPY BYTES") {
            return Ok(());
        }
        let (Some((pool, agent)), Some(time), Some(value)) =
            (memory_of(name), time, event.counter_value)
        else {
            recording.left_out.add_named("values of the counter", name);
            return Ok(());
        };
        let process = self.process_of(event.track, recording)?;
        recording.sample(
            process,
            pool.counter(agent),
            time,
            value as f64 * unit as f64,
        )
    }
}

/// From a counter's name such as `ALLOCATE BYTES on Agent [1] (GPU)`.
fn memory_of(name: &str) -> Option<(Pool, Agent)> {
    let (what, agent) = name.split_once(" on ")?;
    let pool = match what {
        "ALLOCATE BYTES" => Pool::Heap,
        "SCRATCH MEMORY" => Pool::Scratch,
        _ => return None,
    };
    let number = agent.split(['[', ']']).nth(1)?.parse().ok()?;
    let is_gpu = agent.contains("GPU");
    Some((
        pool,
        if is_gpu {
            Agent::Gpu(number)
        } else {
            Agent::Cpu
        },
    ))
}
