//! Turns spans that come in the order of time into events, each on its track and lane.

use std::io;

use rustc_hash::FxHashMap;

use super::Layout;
use super::span::{InputSpan, Shape, SpanPosition};
use crate::event::{
    Argument, Event, FlowId, Report, Sample, Sink, Slice, Track, TrackId, TrackKind, Value,
    argument, category,
};
use crate::timeline::Lanes;

/// Slices that nest deeper on a thread go to its side lanes.
const MAX_DEPTH: usize = 2048;

struct OpenProcess {
    id: TrackId,
    /// The ids of its other tracks count up from its own.
    last_track: TrackId,
    devices: FxHashMap<u16, TrackId>,
    report: Report,
}

impl OpenProcess {
    fn add_track(
        &mut self,
        parent: TrackId,
        name: &str,
        kind: TrackKind,
        sink: &mut dyn Sink,
    ) -> io::Result<TrackId> {
        let id = TrackId(self.last_track.0.wrapping_add(1));
        self.last_track = id;
        sink.event(Event::Track(&Track {
            id,
            parent: Some(parent),
            name: name.into(),
            kind,
        }))?;
        Ok(id)
    }
}

struct OpenTrack {
    id: TrackId,
    /// On a thread, the ends of the slices that have begun on its first lane, outermost first.
    open_until: Vec<u64>,
    lanes: Lanes,
}

impl OpenTrack {
    /// A thread's slices nest on its first lane. One that cuts through another gets a side lane.
    fn nest(&mut self, start: u64, end: u64) -> u32 {
        while self.open_until.pop_if(|until| *until <= start).is_some() {}
        let fits = self.open_until.last().is_none_or(|&until| end <= until);
        if fits && self.open_until.len() < MAX_DEPTH {
            self.open_until.push(end);
            0
        } else {
            1 + self.lanes.place(start, end)
        }
    }
}

pub(super) struct Emitter<'a> {
    layout: &'a Layout,
    sink: &'a mut dyn Sink,
    processes: Vec<OpenProcess>,
    /// A track is announced at its first span.
    tracks: Vec<Option<OpenTrack>>,
}

impl<'a> Emitter<'a> {
    /// Announces the processes, with these ids, and their devices.
    pub(super) fn new(
        layout: &'a Layout,
        ids: &[TrackId],
        sink: &'a mut dyn Sink,
    ) -> io::Result<Self> {
        let mut processes = Vec::new();
        for (own, &id) in layout.processes.iter().zip(ids) {
            sink.event(Event::Track(&Track {
                id,
                parent: None,
                name: own.name.clone(),
                kind: TrackKind::Process(own.process.clone()),
            }))?;
            let mut process = OpenProcess {
                id,
                last_track: id,
                devices: FxHashMap::default(),
                report: Report {
                    lost: own.lost,
                    ..Report::default()
                },
            };
            for (number, name) in &own.devices {
                if !process.devices.contains_key(number) {
                    let device =
                        process.add_track(id, name, TrackKind::Device((*number).into()), sink)?;
                    process.devices.insert(*number, device);
                }
            }
            processes.push(process);
        }
        let tracks = layout.tracks.iter().map(|_| None).collect();
        Ok(Self {
            layout,
            sink,
            processes,
            tracks,
        })
    }

    /// `flow` ends at the span if that is work, and starts there otherwise.
    pub(super) fn span(
        &mut self,
        position: SpanPosition,
        span: InputSpan,
        flow: Option<FlowId>,
    ) -> io::Result<()> {
        let SpanPosition {
            start,
            end,
            is_work,
            ..
        } = position;
        let planned = &self.layout.tracks[span.track];
        let process = &mut self.processes[planned.process];
        let track = match &mut self.tracks[span.track] {
            Some(track) => track,
            unannounced => {
                let device = planned
                    .device
                    .and_then(|number| process.devices.get(&number));
                let parent = *device.unwrap_or(&process.id);
                unannounced.insert(OpenTrack {
                    id: process.add_track(
                        parent,
                        &planned.name,
                        planned.kind.clone(),
                        self.sink,
                    )?,
                    open_until: Vec::new(),
                    lanes: Lanes::default(),
                })
            }
        };
        let report = &mut process.report;
        if let Shape::Sample(value) = span.shape {
            report.samples += 1;
            return self.sink.event(Event::Sample(Sample {
                track: track.id,
                time: start,
                value,
            }));
        }

        let is_thread = matches!(planned.kind, TrackKind::Thread(_));
        let mut args: Vec<_> = (span.args.0.iter())
            .map(|(key, value)| Argument::new(key, value.value()))
            .collect();
        let flow_out = flow.filter(|_| !is_work);
        if flow_out.is_some() {
            // A launch shows its id first, as in a live trace.
            args.sort_by_key(|arg| arg.key != argument::CORR_ID);
        }
        let slice = Slice {
            track: track.id,
            lane: if is_thread {
                track.nest(start, end)
            } else {
                track.lanes.place(start, end)
            },
            category: &span.category,
            name: &span.name,
            start,
            duration: end - start,
            args: &args,
            flow_out,
            flow_in: flow.filter(|_| is_work),
        };
        if is_work {
            report.count_work(slice.category);
            report.unlinked += u64::from(flow.is_none());
        } else if is_thread || (planned.device.is_none() && slice.category != category::ROCFETTO) {
            report.count_on_host(slice.category);
        }
        report.unfinished += u64::from(slice.arg(argument::UNFINISHED) == Some(Value::Bool(true)));
        self.sink.event(match span.shape {
            Shape::Instant => Event::Instant(&slice),
            _ => Event::Slice(&slice),
        })
    }

    /// Launches whose work is absent are not reported: a profile's window ends with work in flight.
    pub(super) fn finish(self) -> io::Result<()> {
        for process in &self.processes {
            self.sink
                .event(Event::Finished(process.id, &process.report))?;
        }
        Ok(())
    }
}
