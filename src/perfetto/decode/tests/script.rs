//! Small traces written event by event, for the tests of everything that reads.

use crate::event::{
    Argument, Event, FlowId, Process, Report, Sample, Sink, Slice, Track, TrackId, TrackKind,
};
use crate::perfetto::TraceWriter;

/// Writes events into a trace in memory.
pub(crate) struct MemoryTimeline<'a> {
    writer: TraceWriter<&'a mut Vec<u8>>,
    tracks: u64,
}

pub(crate) fn trace(body: impl FnOnce(&mut MemoryTimeline<'_>)) -> Vec<u8> {
    let mut bytes = Vec::new();
    let writer = TraceWriter::new(&mut bytes).unwrap();
    let mut script = MemoryTimeline { writer, tracks: 0 };
    body(&mut script);
    script.flush();
    bytes
}

pub(crate) fn slice<'a>(
    track: TrackId,
    category: &'a str,
    name: &'a str,
    start: u64,
    end: u64,
) -> Slice<'a> {
    Slice {
        track,
        lane: 0,
        category,
        name,
        start,
        duration: end - start,
        args: &[],
        flow_out: None,
        flow_in: None,
    }
}

impl MemoryTimeline<'_> {
    pub(crate) fn event(&mut self, event: Event<'_>) {
        self.writer.event(event).unwrap();
    }

    pub(crate) fn flush(&mut self) {
        self.writer.flush().unwrap();
    }

    pub(crate) fn process(&mut self, name: &str, process: Process) -> TrackId {
        self.add(None, name, TrackKind::Process(process))
    }

    pub(crate) fn track(&mut self, parent: TrackId, name: &str, kind: TrackKind) -> TrackId {
        self.add(Some(parent), name, kind)
    }

    fn add(&mut self, parent: Option<TrackId>, name: &str, kind: TrackKind) -> TrackId {
        self.tracks += 1;
        let id = TrackId(self.tracks);
        let name = name.into();
        self.event(Event::Track(&Track {
            id,
            parent,
            name,
            kind,
        }));
        id
    }

    pub(crate) fn slice(&mut self, slice: Slice<'_>) {
        self.event(Event::Slice(&slice));
    }

    /// A call of `hipLaunchKernel`, whose flow and correlation id are both `id`.
    pub(crate) fn launch(&mut self, thread: TrackId, id: u64, start: u64, end: u64) {
        self.slice(Slice {
            args: &[Argument::new("corr_id", id)],
            flow_out: Some(FlowId(id)),
            ..slice(thread, "hip_api", "hipLaunchKernel", start, end)
        });
    }

    pub(crate) fn kernel(&mut self, stream: TrackId, id: u64, name: &str, start: u64, end: u64) {
        self.slice(Slice {
            args: &[Argument::new("corr_id", id)],
            flow_in: Some(FlowId(id)),
            ..slice(stream, "kernel_dispatch", name, start, end)
        });
    }

    pub(crate) fn sample(&mut self, track: TrackId, time: u64, value: f64) {
        self.event(Event::Sample(Sample { track, time, value }));
    }

    pub(crate) fn finish(&mut self, process: TrackId, report: Report) {
        self.event(Event::Finished(process, &report));
    }
}
