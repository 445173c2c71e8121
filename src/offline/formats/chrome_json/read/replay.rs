//! The second pass: feeds the sorted events of one process through a timeline.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;

use rustc_hash::{FxHashMap, FxHashSet};

use super::collect::{Collected, Item, Shape};
use super::document::Scalar;
use super::layout::{PidLayout, ProcessPlan};
use super::left_out::LeftOut;
use super::limits;
use crate::event::{
    Argument, Event, Report, Sink, Slice, Track, TrackId, TrackKind, Value, argument, category,
};
use crate::offline::formats::chrome_json::ids::{IdFilter, RecentFlows};
use crate::offline::sort::Span;
use crate::spool::record::{
    Arg, CounterKey, Label, Launches, Links, MAX_TEXT_BYTES, QueueKey, RecordKind, Subject, Time,
    Work,
};
use crate::timeline::{Lanes, MemoryTimeline, Origin};

/// The timeline numbers its tracks from the process's id up. Ours start this far above.
const OWN_TRACK_IDS: u64 = 1 << 31;

pub(super) fn process(
    plan: ProcessPlan,
    trace: &mut Collected,
    sink: &mut dyn Sink,
) -> io::Result<()> {
    let seed = (trace.digest, &plan.sources, plan.process.pid);
    let first_id = BuildHasherDefault::<DefaultHasher>::new().hash_one(seed) | 1 << 62;
    let origin = Origin {
        name: plan.name,
        process: plan.process,
        first_id,
        correct_skew: false,
    };
    let mut out = Retouch {
        sink,
        layout: &trace.layout,
        devices: FxHashMap::default(),
        work_tracks: FxHashSet::default(),
        extra: Report {
            lost: plan.lost,
            ..Report::default()
        },
    };
    let mut replay = Replay {
        script: MemoryTimeline::new(origin, &mut out)?,
        out,
        process: TrackId(first_id),
        left_out: &mut trace.left_out,
        launched: &trace.launched,
        launches: RecentFlows::default(),
        named: FxHashSet::default(),
        own_tracks: FxHashMap::default(),
    };
    for (number, name) in (plan.sources.iter()).filter_map(|&source| trace.layout.device(source)) {
        replay.name(0, Subject::Device(number), &name)?;
    }
    let mut last_time = 0;
    trace.sorter.merge(&plan.sources, |span, record| {
        last_time = last_time.max(span.end());
        let item = postcard::from_bytes(record).map_err(io::Error::other)?;
        replay.item(span, item)
    })?;
    replay.script.finish(last_time, &mut replay.out).map(drop)
}

struct Replay<'a> {
    script: MemoryTimeline,
    out: Retouch<'a>,
    process: TrackId,
    left_out: &'a mut LeftOut,
    launched: &'a IdFilter,
    /// The start and end of each launch so far, by correlation id.
    launches: RecentFlows<(u64, u64)>,
    /// The rows whose name the timeline has been told.
    named: FxHashSet<usize>,
    own_tracks: FxHashMap<usize, Lanes>,
}

impl Replay<'_> {
    fn name(&mut self, tid: u32, subject: Subject, name: &str) -> io::Result<()> {
        (self.script).record(
            tid,
            RecordKind::Named(subject),
            Label::named(name),
            &mut self.out,
        )
    }

    fn item(&mut self, span: Span, mut item: Item) -> io::Result<()> {
        let layout = self.out.layout;
        let row = &layout.rows[item.row];
        let (start, end, device) = (span.start, span.end(), layout.device_of(row));
        let is_unfinished = |arg: &(String, Scalar)| {
            arg.0 == argument::UNFINISHED && arg.1.value() == Value::Bool(true)
        };
        self.out.extra.unfinished += u64::from(item.args.0.iter().any(is_unfinished));
        let (tid, subject, kind) = match (&row.kind, item.shape, device) {
            (&TrackKind::Counter(unit), Shape::Sample(value), _) => {
                let kind = RecordKind::Sample {
                    time: Time::Nanos(start),
                    counter: CounterKey { device, unit },
                    value,
                };
                let label = Label::named(layout.name_of(row));
                return self.script.record(0, kind, label, &mut self.out);
            }
            (&TrackKind::Thread(tid), shape, None) => {
                let (links, time) = (self.links(span, &mut item), Time::Nanos(start));
                match shape {
                    Shape::Instant => (tid, Subject::Thread, RecordKind::Instant { time, links }),
                    _ => (
                        tid,
                        Subject::Thread,
                        RecordKind::Complete { start, end, links },
                    ),
                }
            }
            (TrackKind::Stream(_) | TrackKind::Queue(_), _, Some(device)) => {
                let queue = item.row as u32;
                let queue = QueueKey { device, queue };
                // The timeline would move work that does not start after its launch.
                let follows = |id: &u64| self.launches.get(*id).is_some_and(|call| call.0 < start);
                let work = Work {
                    queue,
                    by_stream: false,
                    needs_launch: false,
                    start,
                    end,
                    correlation: item.args.whole(argument::CORR_ID).filter(follows),
                    reported_ticks: None,
                };
                (0, Subject::Queue(queue), RecordKind::Work(work))
            }
            _ => return self.own_slice(span, &item, device),
        };
        if self.named.insert(item.row) {
            self.name(tid, subject, layout.name_of(row))?;
        }
        self.record(tid, kind, &item)
    }

    /// Makes a launch of a call whose work is in the file.
    fn links(&mut self, span: Span, item: &mut Item) -> Links {
        let id = item.args.whole(argument::CORR_ID);
        let is_inner = |id| (self.launches.get(id)).is_some_and(|outer| span.start < outer.1);
        let Some(id) = id.filter(|&id| self.launched.may_hold(id) && !is_inner(id)) else {
            return Links::default();
        };
        self.launches.insert(id, (span.start, span.end()));
        item.args.0.retain(|arg| arg.0 != argument::CORR_ID);
        Links {
            correlation: Some(id),
            // The timeline keeps these the longest.
            launches: Launches::Surely,
            ..Links::default()
        }
    }

    fn record(&mut self, tid: u32, kind: RecordKind, item: &Item) -> io::Result<()> {
        let category = self.script.name(&item.category).ok_or_else(|| {
            limits::refusal("the trace has more distinct names and categories than can be kept")
        })?;
        // Values are often unique, so they stay out of the table of names while they fit the record.
        let (mut room, mut cut) = (MAX_TEXT_BYTES, 0);
        let mut text = |text, repeats: bool| {
            let text: &str = text;
            if (repeats || text.len() > room / 2)
                && let Some(name) = self.script.name(text)
            {
                return name.into();
            }
            cut += u64::from(text.len() > room);
            room = room.saturating_sub(text.len());
            crate::spool::record::Text::from(text)
        };
        let name = text(&item.name, true);
        let args: Vec<_> = (item.args.0.iter())
            .map(|(key, value)| match value.value() {
                Value::Text(value) => Arg::text(text(key, true), text(value, false)),
                value => Arg::new(text(key, true), value),
            })
            .collect();
        let dropped = args.len().saturating_sub(limits::ARGUMENTS);
        self.left_out.add(limits::ARGUMENTS_DROPPED, dropped as u64);
        self.left_out.add(limits::TEXTS_CUT, cut);
        let label = Label {
            category: Some(category),
            name,
            args: &args,
        };
        self.script.record(tid, kind, label, &mut self.out)
    }

    /// Emits a slice that is neither a call nor device work, for which the timeline has no track.
    fn own_slice(&mut self, span: Span, item: &Item, device: Option<u16>) -> io::Result<()> {
        let (layout, out) = (self.out.layout, &mut self.out);
        let track = TrackId(self.process.0.wrapping_add(OWN_TRACK_IDS + item.row as u64));
        if !self.own_tracks.contains_key(&item.row) {
            let device = device.and_then(|number| out.devices.get(&number.into()));
            out.sink.event(Event::Track(&Track {
                id: track,
                parent: Some(*device.unwrap_or(&self.process)),
                name: layout.name_of(&layout.rows[item.row]).into(),
                kind: TrackKind::Other,
            }))?;
        }
        let args: Vec<_> = (item.args.0.iter())
            .map(|(key, value)| Argument::new(key, value.value()))
            .collect();
        let lanes = self.own_tracks.entry(item.row).or_default();
        let slice = Slice {
            track,
            lane: lanes.place(span.start, span.end()),
            category: &item.category,
            name: &item.name,
            start: span.start,
            duration: span.end() - span.start,
            args: &args,
            flow_out: None,
            flow_in: None,
        };
        out.extra.host_slices += u64::from(device.is_none() && item.category != category::ROCFETTO);
        out.sink.event(match item.shape {
            Shape::Instant => Event::Instant(&slice),
            _ => Event::Slice(&slice),
        })
    }
}

/// Puts the file's own streams in place of the queues that stood for them in the timeline.
struct Retouch<'a> {
    sink: &'a mut dyn Sink,
    layout: &'a PidLayout,
    devices: FxHashMap<u32, TrackId>,
    work_tracks: FxHashSet<TrackId>,
    /// What the timeline has not counted.
    extra: Report,
}

impl Sink for Retouch<'_> {
    fn event(&mut self, event: Event<'_>) -> io::Result<()> {
        match event {
            Event::Track(track) => match track.kind {
                TrackKind::Device(number) => drop(self.devices.insert(number, track.id)),
                TrackKind::Queue(row) => {
                    self.work_tracks.insert(track.id);
                    return self.sink.event(Event::Track(&Track {
                        kind: self.layout.rows[row as usize].kind.clone(),
                        ..track.clone()
                    }));
                }
                _ => {}
            },
            Event::Slice(slice) if self.work_tracks.contains(&slice.track) => {
                // The timeline's arguments end with the queue. The file's own come after.
                let queue = slice.args.iter().position(|arg| arg.key == argument::QUEUE);
                let args = &slice.args[queue.map_or(0, |queue| queue + 1)..];
                return self.sink.event(Event::Slice(&Slice { args, ..*slice }));
            }
            Event::Finished(process, report) => {
                let mut report = Report {
                    // The window of a profile ends with work in flight, so this means nothing.
                    missing: Vec::new(),
                    ..report.clone()
                };
                report.absorb(self.extra.clone());
                return self.sink.event(Event::Finished(process, &report));
            }
            _ => {}
        }
        self.sink.event(event)
    }
}
