//! The tracks of one process: their ids, names and lanes.

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::lanes::Lanes;
use super::{Emit, Origin};
use crate::event::{Event, Track, TrackId, TrackKind};
use crate::spool::record::{CounterKey, QueueKey, StreamKey};

/// A device shows this many streams, and those that the program named. The others share one
/// track, since frameworks make hundreds.
const STREAM_TRACKS_PER_DEVICE: u32 = 16;
/// Streams past this many get no number.
const MAX_STREAMS: usize = 8192;

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum TrackKey {
    Thread(u32),
    Device(u16),
    Stream {
        device: u16,
        number: u32,
    },
    OtherStreams(u16),
    /// The streams on which RCCL prepares its buffers, and the group of its own threads.
    RcclSetUp(u16),
    RcclThreads,
    Queue(QueueKey),
    Counter(CounterKey, Box<str>),
    /// The ranges of one category that may cross threads.
    Ranges(Box<str>),
    /// Ranges drawn over their device work, outermost first.
    Projection {
        device: u16,
        depth: u8,
    },
    /// The slices over the replays of graphs on a device.
    Replays(u16),
    ThreadState(u32),
    Throttling,
    Evictions(u16),
    Notices,
}

#[derive(Serialize, Deserialize)]
pub(super) struct TrackLanes {
    track: Track,
    pub(super) lanes: Lanes,
}

impl TrackLanes {
    pub(super) fn id(&self) -> TrackId {
        self.track.id
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Tracks {
    process: Track,
    rows: FxHashMap<TrackKey, TrackLanes>,
    made: u32,
    stream_numbers: FxHashMap<StreamKey, u32>,
    stream_names: FxHashMap<u32, String>,
    stream_tracks: FxHashMap<u16, u32>,
    rccl_streams: FxHashSet<u32>,
    /// The queues that an embedder has declared to be streams.
    stream_queues: FxHashSet<QueueKey>,
}

impl Tracks {
    pub(super) fn new(origin: Origin) -> Self {
        // The importer gives the uuid 0 a meaning of its own.
        let id = TrackId(origin.first_id.max(1));
        Self {
            process: Track {
                id,
                parent: None,
                name: origin.name,
                kind: TrackKind::Process(origin.process),
            },
            rows: FxHashMap::default(),
            made: 0,
            stream_numbers: FxHashMap::default(),
            stream_names: FxHashMap::default(),
            stream_tracks: FxHashMap::default(),
            rccl_streams: FxHashSet::default(),
            stream_queues: FxHashSet::default(),
        }
    }

    pub(super) fn process(&self) -> TrackId {
        self.process.id
    }

    pub(super) fn announce(&self, out: &mut impl Emit) {
        let mut tracks: Vec<_> = self.rows.values().map(|row| &row.track).collect();
        tracks.sort_by_key(|track| (Reverse(track.parent == Some(self.process.id)), track.id));
        for track in [&self.process].into_iter().chain(tracks) {
            out.emit(Event::Track(track));
        }
    }

    /// The track for this key, made and announced if it is new.
    pub(super) fn get(&mut self, key: TrackKey, out: &mut impl Emit) -> &mut TrackLanes {
        self.row(key, None, out)
    }

    pub(super) fn find(&self, key: &TrackKey) -> Option<TrackId> {
        self.rows.get(key).map(TrackLanes::id)
    }

    pub(super) fn rename(&mut self, key: TrackKey, name: &str, out: &mut impl Emit) {
        let track = &mut self.row(key, Some(name), out).track;
        if track.name != name {
            name.clone_into(&mut track.name);
            out.emit(Event::Track(track));
        }
    }

    pub(super) fn close(&mut self, key: &TrackKey, out: &mut impl Emit) {
        if let Some(row) = self.rows.remove(key) {
            out.emit(Event::TrackClosed(row.id()));
        }
    }

    fn row(&mut self, key: TrackKey, name: Option<&str>, out: &mut impl Emit) -> &mut TrackLanes {
        let new = (!self.rows.contains_key(&key)).then(|| self.make(&key, name, out));
        self.rows.entry(key).or_insert_with(|| TrackLanes {
            track: new.unwrap_or_else(|| unreachable!("a missing row was just made")),
            lanes: Lanes::default(),
        })
    }

    fn make(&mut self, key: &TrackKey, given_name: Option<&str>, out: &mut impl Emit) -> Track {
        let (device, kind, name) = match *key {
            TrackKey::Thread(tid) => (None, TrackKind::Thread(tid), "Thread".into()),
            TrackKey::Device(device) => (
                None,
                TrackKind::Device(device.into()),
                format!("Device {device}"),
            ),
            TrackKey::Stream { device, number } => {
                *self.stream_tracks.entry(device).or_default() += 1;
                (
                    Some(device),
                    TrackKind::Stream(number),
                    self.stream_name(number),
                )
            }
            TrackKey::OtherStreams(device) => (
                Some(device),
                TrackKind::OTHER_STREAMS,
                "Other streams".into(),
            ),
            TrackKey::RcclSetUp(device) => {
                (Some(device), TrackKind::RCCL_SET_UP, "RCCL's set-up".into())
            }
            TrackKey::RcclThreads => (None, TrackKind::Other, "RCCL's threads".into()),
            TrackKey::Evictions(device) => {
                (Some(device), TrackKind::Other, "Queue evictions".into())
            }
            TrackKey::Queue(key) if self.stream_queues.contains(&key) => (
                Some(key.device),
                TrackKind::Stream(key.queue),
                format!("Stream {}", key.queue),
            ),
            TrackKey::Queue(QueueKey { device, queue }) => (
                Some(device),
                TrackKind::Queue(queue),
                format!("Queue {queue}"),
            ),
            TrackKey::Counter(counter, ref name) => (
                counter.device,
                TrackKind::Counter(counter.unit),
                name.to_string(),
            ),
            TrackKey::Ranges(ref category) => {
                (None, TrackKind::Other, format!("Ranges ({category})"))
            }
            TrackKey::Projection { device, depth: 0 } => {
                (Some(device), TrackKind::Other, "Ranges".into())
            }
            TrackKey::Projection { device, depth } => (
                Some(device),
                TrackKind::Other,
                format!("Ranges, depth {}", depth + 1),
            ),
            TrackKey::Replays(device) => (Some(device), TrackKind::Other, "Graph replays".into()),
            TrackKey::ThreadState(tid) => {
                (None, TrackKind::Other, format!("State of thread {tid}"))
            }
            TrackKey::Throttling => (None, TrackKind::Other, "CPU quota".into()),
            TrackKey::Notices => (None, TrackKind::Other, "rocfetto".into()),
        };
        let parent = match device {
            Some(device) => self.get(TrackKey::Device(device), out).id(),
            None => self.process.id,
        };
        self.make_under(parent, kind, given_name.map_or(name, str::to_owned), out)
    }

    fn make_under(
        &mut self,
        parent: TrackId,
        kind: TrackKind,
        name: String,
        out: &mut impl Emit,
    ) -> Track {
        self.made = self.made.wrapping_add(1);
        let id = TrackId(self.process.id.0.wrapping_add(self.made.into()));
        let track = Track {
            id,
            parent: Some(parent),
            name,
            kind,
        };
        out.emit(Event::Track(&track));
        track
    }

    /// Gives a thread of RCCL's a new track, in their group. The viewer shows no empty one.
    pub(super) fn fold_thread(&mut self, tid: u32, out: &mut impl Emit) -> TrackId {
        let key = TrackKey::Thread(tid);
        self.close(&key, out);
        let group = self.get(TrackKey::RcclThreads, out).id();
        let track = self.make_under(group, TrackKind::Thread(tid), format!("Thread {tid}"), out);
        let (id, lanes) = (track.id, Lanes::default());
        self.rows.insert(key, TrackLanes { track, lanes });
        id
    }

    pub(super) fn fold_stream(&mut self, stream: StreamKey) {
        let number = self.stream_number(stream);
        self.rccl_streams.extend(number);
    }

    pub(super) fn stream_number(&mut self, stream: StreamKey) -> Option<u32> {
        if stream.is_default() {
            return Some(0);
        }
        if let Some(key) = stream.as_queue() {
            return Some(key.queue);
        }
        let known = self.stream_numbers.len();
        if known == MAX_STREAMS {
            return self.stream_numbers.get(&stream).copied();
        }
        Some(
            *self
                .stream_numbers
                .entry(stream)
                .or_insert(known as u32 + 1),
        )
    }

    fn stream_name(&self, number: u32) -> String {
        match (number, self.stream_names.get(&number)) {
            (0, None) => "Default stream".into(),
            (_, None) => format!("Stream {number}"),
            (_, Some(name)) => format!("Stream {number}: {name}"),
        }
    }

    pub(super) fn rename_stream(&mut self, stream: StreamKey, name: &str, out: &mut impl Emit) {
        if let Some(queue) = stream.as_queue() {
            self.stream_queues.insert(queue);
            return self.rename(TrackKey::Queue(queue), name, out);
        }
        let Some(number) = self.stream_number(stream) else {
            return;
        };
        let name = name[..name.floor_char_boundary(128)].into();
        let is_first_name = self.stream_names.insert(number, name).is_none();
        let devices: Vec<u16> = self.stream_tracks.keys().copied().collect();
        for key in devices
            .into_iter()
            .map(|device| TrackKey::Stream { device, number })
        {
            if is_first_name {
                // Perfetto keeps the first name of such a track, so later work gets a new one.
                self.close(&key, out);
            } else if self.rows.contains_key(&key) {
                self.rename(key, &self.stream_name(number), out);
            }
        }
    }

    /// The track and lane for work of this time.
    #[inline(always)]
    pub(super) fn place_work(
        &mut self,
        queue: QueueKey,
        stream: Option<u32>,
        time: Range<u64>,
        out: &mut impl Emit,
    ) -> (TrackId, u32) {
        let device = queue.device;
        let own = stream.map_or(TrackKey::Queue(queue), |number| TrackKey::Stream {
            device,
            number,
        });
        let row = match self.rows.get_mut(&own) {
            Some(row) => row,
            None => self.new_or_shared_row(queue, stream, out),
        };
        (row.id(), row.lanes.place(time.start, time.end))
    }

    /// Where work is drawn: on its stream's track or the shared one, and without a stream on its queue.
    #[inline(never)]
    fn new_or_shared_row(
        &mut self,
        queue: QueueKey,
        stream: Option<u32>,
        out: &mut impl Emit,
    ) -> &mut TrackLanes {
        let device = queue.device;
        let has_room = self
            .stream_tracks
            .get(&device)
            .is_none_or(|&made| made < STREAM_TRACKS_PER_DEVICE);
        let shown = stream
            .filter(|&number| has_room || number == 0 || self.stream_names.contains_key(&number));
        let key = match (shown, stream) {
            (_, Some(number)) if self.rccl_streams.contains(&number) => TrackKey::RcclSetUp(device),
            (Some(number), _) => TrackKey::Stream { device, number },
            (None, Some(_)) => TrackKey::OtherStreams(device),
            (None, None) => TrackKey::Queue(queue),
        };
        self.get(key, out)
    }
}
