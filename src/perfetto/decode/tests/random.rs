//! Seeded traces that use all that the encoder can write.

use std::collections::HashMap;

use fastrand::Rng;

use crate::event::{
    Argument, Event, FlowId, MissingWork, Process, Report, Sample, Sink, Slice, Track, TrackId,
    TrackKind, Unit, Value,
};
use crate::perfetto::Encoder;
use crate::perfetto::chunk::TraceId;

/// Each event as text, with its track and that track's ancestors as they were at that moment.
#[derive(Default)]
pub(super) struct Log {
    tracks: HashMap<TrackId, Track>,
    pub(super) repeated_tracks: usize,
    /// By process, as the chunks of several interleave.
    pub(super) lines: HashMap<TrackId, Vec<String>>,
}

impl Sink for Log {
    fn event(&mut self, event: Event<'_>) -> std::io::Result<()> {
        let mut track = match event {
            Event::Track(track) => {
                let old = self.tracks.insert(track.id, track.clone());
                self.repeated_tracks += usize::from(old.as_ref() == Some(track));
                return Ok(());
            }
            Event::Slice(slice) | Event::Instant(slice) => slice.track,
            Event::Sample(Sample { track, .. }) | Event::Finished(track, _) => track,
            Event::TrackClosed(_) => panic!("files do not close tracks"),
        };
        let mut line = format!("{event:?} on {:?}", self.tracks[&track]);
        while let Some(parent) = self.tracks[&track].parent {
            line += &format!(" in {:?}", self.tracks[&parent]);
            track = parent;
        }
        self.lines.entry(track).or_default().push(line);
        Ok(())
    }
}

/// A file of up to three processes with equal pids, and the log of what went into it.
pub(super) fn random_trace(seed: u64, steps: usize) -> (Vec<u8>, Log) {
    let rng = &mut Rng::with_seed(seed);
    let mut file = TraceId::random().header();
    let mut log = Log::default();
    let mut writers: Vec<_> = (0..rng.u8(1..4))
        .map(|_| Writer::new(rng, &mut log))
        .collect();
    for _ in 0..steps {
        let writer = rng.choice(&mut writers).unwrap();
        writer.step(rng, &mut log);
        file.extend(writer.encoder.commit());
        writer.encoder.clear_commit();
    }
    for writer in &mut writers {
        let event = Event::Finished(writer.tracks[0].id, &report(rng));
        log.event(event).unwrap();
        writer.encoder.event(event).unwrap();
        writer.encoder.flush().unwrap();
        file.extend(writer.encoder.commit());
    }
    (file, log)
}

struct Writer {
    encoder: Encoder,
    tracks: Vec<Track>,
    time: u64,
}

impl Writer {
    fn new(rng: &mut Rng, log: &mut Log) -> Self {
        let process = Process {
            pid: 7,
            command: (0..rng.u8(..3)).map(|_| text(rng)).collect(),
            host: text(rng),
            rank: rng.bool().then(|| rng.u32(..)),
            realtime_offset: rng.bool().then(|| rng.i64(..)),
        };
        let first = rng.u64(..u64::MAX - 100);
        let layout = [
            (None, TrackKind::Process(process)),
            (Some(0), TrackKind::Device(rng.u32(..))),
            (Some(0), TrackKind::Counter(Unit::Count)),
            (Some(1), TrackKind::Counter(Unit::Bytes)),
            (Some(1), TrackKind::Counter(Unit::Nanoseconds)),
            (Some(0), TrackKind::Thread(rng.u32(..))),
            (Some(0), TrackKind::Other),
            (Some(1), TrackKind::Stream(rng.u32(..))),
            (Some(1), TrackKind::Queue(rng.u32(..))),
        ];
        let mut writer = Self {
            encoder: Encoder::new(rng.bool()),
            tracks: Vec::new(),
            time: number(rng) / 2,
        };
        for (serial, (parent, kind)) in (0..).zip(layout) {
            let track = Track {
                id: TrackId(first + serial),
                parent: parent.map(|parent| TrackId(first + parent)),
                name: text(rng),
                kind,
            };
            writer.emit(Event::Track(&track), log);
            writer.tracks.push(track);
        }
        writer
    }

    fn emit(&mut self, event: Event<'_>, log: &mut Log) {
        log.event(event).unwrap();
        self.encoder.event(event).unwrap();
    }

    fn step(&mut self, rng: &mut Rng, log: &mut Log) {
        self.time = match rng.u8(..20) {
            0 => number(rng) / 2,
            _ => self.time.saturating_add_signed(rng.i64(-1000..3000)),
        };
        match rng.u8(..200) {
            0..4 => self.encoder.end_group().unwrap(),
            4..12 => self.encoder.flush().unwrap(),
            12..20 => {
                let track = rng.choice(&mut self.tracks).unwrap();
                track.name = text(rng);
                let track = track.clone();
                self.emit(Event::Track(&track), log);
            }
            20..50 => {
                let values = [number(rng) as i64 as f64, rng.f64(), f64::NAN, 1e300];
                let sample = Sample {
                    track: self.tracks[rng.usize(2..5)].id,
                    time: self.time,
                    value: rng.choice(values).unwrap(),
                };
                self.emit(Event::Sample(sample), log);
            }
            // A long run makes its lane the default track.
            50 => self.slices(300, rng, log),
            _ => self.slices(1, rng, log),
        }
    }

    fn slices(&mut self, count: usize, rng: &mut Rng, log: &mut Log) {
        let texts: Vec<_> = (0..4).map(|_| text(rng)).collect();
        let args = if rng.u8(..30) == 0 { 40 } else { rng.u8(..4) };
        let args: Vec<_> = (0..args)
            .map(|_| {
                let values = [
                    Value::Bool(rng.bool()),
                    Value::Unsigned(number(rng)),
                    Value::Signed((number(rng) as i64).wrapping_neg()),
                    Value::Float(f64::from_bits(rng.u64(..))),
                    Value::Pointer(number(rng)),
                    Value::Text(rng.choice(&texts).unwrap()),
                ];
                Argument::new(rng.choice(&texts).unwrap(), rng.choice(values).unwrap())
            })
            .collect();
        let instant = rng.u8(..5) == 0;
        let slice = &Slice {
            track: self.tracks[rng.usize(5..9)].id,
            lane: rng.choice([0, 0, 0, 1, 2, u32::MAX]).unwrap(),
            category: &texts[0],
            name: &format!("n{}", texts[1]),
            start: self.time,
            duration: if instant { 0 } else { number(rng) / 4 },
            args: &args,
            flow_out: rng.bool().then(|| FlowId(number(rng))),
            flow_in: rng.bool().then(|| FlowId(number(rng))),
        };
        for _ in 0..count {
            let event = if instant {
                Event::Instant(slice)
            } else {
                Event::Slice(slice)
            };
            self.emit(event, log);
        }
    }
}

/// Every length of varint is about as likely.
fn number(rng: &mut Rng) -> u64 {
    rng.u64(..) >> rng.u32(..64)
}

fn text(rng: &mut Rng) -> String {
    let length = match rng.u16(..1000) {
        0 => 17_000,
        1..30 => rng.usize(100..200),
        _ => rng.usize(..4),
    };
    let letters = ['a', 'b', ' ', '\t', '\n', '\0', 'é', '🔥'];
    (0..length).map(|_| rng.choice(letters).unwrap()).collect()
}

fn report(rng: &mut Rng) -> Report {
    let mut report = Report::default();
    for (_, field) in report.fields() {
        *field = number(rng);
    }
    for _ in 0..rng.u8(..13) {
        report.missing.push(MissingWork {
            name: text(rng),
            stream: rng.bool().then(|| rng.u32(..)),
            count: number(rng),
        });
    }
    report
}
