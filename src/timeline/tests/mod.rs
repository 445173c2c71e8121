//! Scripts drive the timeline. What they should give is worked out by hand, or read back by
//! Perfetto's importer.

mod causality;
mod helpers;
mod importer;
mod joining;

use super::{MemoryTimeline, Origin};
use crate::event::{Event, FlowId, Process, Report, Sink, TrackId};
use crate::spool::record::{
    Label, Launches, Links, QueueKey, RecordKind, SliceKey, Synchronization, Work,
};

const MICRO: u64 = 1_000;
const MILLI: u64 = 1_000_000;
const SECOND: u64 = 1_000_000_000;
const QUEUE: QueueKey = QueueKey {
    device: 0,
    queue: 1,
};

#[derive(Clone, Debug)]
struct Seen {
    track: TrackId,
    category: String,
    name: String,
    start: u64,
    end: u64,
    args: Vec<String>,
    flow_out: Option<FlowId>,
    flow_in: Option<FlowId>,
}

#[derive(Default)]
struct Collected {
    slices: Vec<Seen>,
    tracks: Vec<(TrackId, String)>,
}

impl Collected {
    fn only(&self, category: &str, name: &str) -> &Seen {
        let mut found = self
            .slices
            .iter()
            .filter(|slice| slice.category == category && slice.name == name);
        let first = found
            .next()
            .unwrap_or_else(|| panic!("no {category} slice {name}"));
        assert!(found.next().is_none(), "{name} is there twice");
        first
    }

    fn of(&self, category: &str) -> impl Iterator<Item = &Seen> {
        self.slices
            .iter()
            .filter(move |slice| slice.category == category)
    }

    fn track_of(&self, slice: &Seen) -> &str {
        &self
            .tracks
            .iter()
            .rfind(|(id, _)| *id == slice.track)
            .unwrap()
            .1
    }
}

impl Sink for Collected {
    fn event(&mut self, event: Event<'_>) -> std::io::Result<()> {
        match event {
            Event::Track(track) => self.tracks.push((track.id, track.name.clone())),
            Event::Slice(slice) => self.slices.push(Seen {
                track: slice.track,
                category: slice.category.into(),
                name: slice.name.into(),
                start: slice.start,
                end: slice.end(),
                args: slice
                    .args
                    .iter()
                    .map(|arg| format!("{}={}", arg.key, arg.value))
                    .collect(),
                flow_out: slice.flow_out,
                flow_in: slice.flow_in,
            }),
            _ => {}
        }
        Ok(())
    }
}

/// A script with its sink.
struct Stage<S = Collected> {
    script: MemoryTimeline,
    sink: S,
}

impl Stage {
    fn new() -> Self {
        Self::with(Collected::default(), 1)
    }
}

impl<S: Sink> Stage<S> {
    fn with(mut sink: S, pid: u32) -> Self {
        let process = Process {
            pid,
            ..Process::default()
        };
        let origin = Origin {
            name: "test".into(),
            process,
            first_id: u64::from(pid) << 48,
            correct_skew: true,
        };
        Self {
            script: MemoryTimeline::new(origin, &mut sink).unwrap(),
            sink,
        }
    }

    fn record(&mut self, tid: u32, kind: RecordKind, category: &str, name: &str) {
        let label = Label {
            category: self.script.name(category),
            name: name.into(),
            args: &[],
        };
        self.script
            .record(tid, kind, label, &mut self.sink)
            .unwrap();
    }

    fn begin(&mut self, tid: u32, name: &str, ticks: u64, links: Links) {
        self.record(tid, RecordKind::Begin { ticks, links }, "host", name);
    }

    fn end(&mut self, tid: u32, began: u64, ticks: u64) {
        self.record(
            tid,
            RecordKind::End {
                ticks,
                key: SliceKey::of(began),
            },
            "",
            "",
        );
    }

    fn call(&mut self, name: &str, start: u64, end: u64, links: Links) {
        self.begin(1, name, start, links);
        self.end(1, start, end);
    }

    fn kernel(&mut self, name: &str, work: Work) {
        self.record(9, RecordKind::Work(work), "kernel_dispatch", name);
    }

    fn advance(&mut self, now: u64) {
        self.script.advance(now, &mut self.sink).unwrap();
    }

    fn finish(mut self, now: u64) -> (S, Report) {
        let report = self.script.finish(now, &mut self.sink).unwrap();
        (self.sink, report)
    }
}

fn launches(id: u64) -> Links {
    Links {
        correlation: Some(id),
        launches: Launches::Surely,
        ..Links::default()
    }
}

fn waits() -> Links {
    Links {
        sync: Some(Synchronization::WaitsForDevice(0)),
        ..Links::default()
    }
}

fn work(id: u64, start: u64, end: u64) -> Work {
    Work {
        queue: QUEUE,
        by_stream: true,
        needs_launch: false,
        start,
        end,
        correlation: Some(id),
        reported_ticks: None,
        replay: None,
    }
}
