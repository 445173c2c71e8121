//! Records: what a source stores, as runs of 64-bit words, and what the timeline reads.
//!
//! ```text
//! header   kind (4 bits) | flags (10) | length in words (10) | category (20) | name (20)
//! fields   a few words, fixed by the kind and the flags
//! name     only if the header's name is 0: a length, then the text
//! args     to the end; each is type (4) | audience (4) | key (24) | small value (32),
//!          then its key's text if the key is 0, then the value if it was not small
//! ```
//!
//! Any change here changes the spool's version.

mod observation;
mod read;
mod text;
mod write;

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

pub(crate) use observation::{Eviction, Metric, Observation, StateSpan, ThreadState};
pub(crate) use read::{Nameless, Names, RawLabel, RawRecord, Records, StoredLabel};
pub(crate) use text::Audience;
pub use text::{Arg, Name, Text};
pub(crate) use write::{END_WORDS, Label, MAX_WORDS, Record, WordSink};

use crate::event::Unit;

/// Arguments past this many are left out.
pub(crate) const MAX_ARGS: usize = 32;
/// The text of one record that is not interned is cut to this many bytes in all.
pub(crate) const MAX_TEXT_BYTES: usize = 4096;
/// Deeper ranges are not drawn on the device.
pub(crate) const MAX_PROJECTED_DEPTH: usize = 8;
/// Names are numbered below this.
pub(crate) const NAME_LIMIT: u32 = 1 << 20;

/// A moment on the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Time {
    /// A reading of the tracer's fast clock.
    Ticks(u64),
    /// `CLOCK_BOOTTIME`.
    Nanos(u64),
}

/// Pairs an end with its begin: the low bits of the begin's ticks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SliceKey(pub(crate) u64);

impl SliceKey {
    #[inline]
    pub(crate) fn of(begin_ticks: u64) -> Self {
        Self(begin_ticks & ((1 << 40) - 1))
    }
}

/// A stream, as its source knows it. The timeline numbers streams in the order it meets them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct StreamKey(pub(crate) u64);

impl StreamKey {
    const DEFAULT: u64 = 1 << 63;
    /// No key of HIP's has both.
    const OF_QUEUE: u64 = 3 << 61;

    /// An embedder's stream, which is a queue and has that one's number.
    pub(crate) fn of_queue(key: QueueKey) -> Self {
        Self(Self::OF_QUEUE | u64::from(key.device) << 32 | u64::from(key.queue))
    }

    #[inline]
    pub(crate) fn as_queue(self) -> Option<QueueKey> {
        (self.0 & Self::OF_QUEUE == Self::OF_QUEUE).then(|| read::queue_key(self.0))
    }

    /// Every device has its own default stream, and each has the number 0.
    pub(crate) fn default_of(device: u16) -> Self {
        Self(Self::DEFAULT | u64::from(device))
    }

    pub(crate) fn is_default(self) -> bool {
        self.0 & Self::DEFAULT != 0
    }
}

/// A call stack in the spool's table of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct StackId(pub(super) NonZeroU32);

/// A frame of a stack, not yet resolved: its source in that table, and an address or a line there.
pub(crate) type Frame = u64;
/// A stack has no more frames.
pub(crate) const MAX_FRAMES: usize = 256;

/// A queue of a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct QueueKey {
    pub(crate) device: u16,
    pub(crate) queue: u32,
}

/// Whether device work will name a host slice as its launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Launches {
    #[default]
    Nothing,
    Perhaps,
    /// If no work comes, the report says so.
    Surely,
    /// The same, for a launch that may bring many pieces of work.
    AtLeastOnce,
}

impl Launches {
    pub(crate) fn is_promise(self) -> bool {
        matches!(self, Self::Surely | Self::AtLeastOnce)
    }
}

/// How a call relates to device work that may have been launched before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Synchronization {
    /// It returns only after all earlier work of this device has ended.
    WaitsForDevice(u16),
    WaitsForQueue(QueueKey),
    /// The same for the stream that the call names.
    WaitsForStream,
    WaitsForOwnWork,
    /// It waits for what was on the stream when this event was last marked.
    WaitsForEvent(u64),
    MarksEvent(u64),
}

/// How a host slice is tied to the rest of the trace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Links {
    pub(crate) correlation: Option<u64>,
    pub(crate) launches: Launches,
    pub(crate) stream: Option<StreamKey>,
    pub(crate) sync: Option<Synchronization>,
    pub(crate) external: Option<u64>,
    /// Draw the slice on each device too, over the work that was launched inside it.
    pub(crate) projected: bool,
}

/// One launch of an executable graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ReplayKey {
    /// The graph's number in its process.
    pub(crate) graph: u32,
    /// Counts the replays of all graphs.
    pub(crate) serial: u32,
}

/// A kernel, copy or barrier that has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Work {
    pub(crate) queue: QueueKey,
    /// Draw it on the stream that its launch named, if there is one, and not on its queue.
    pub(crate) by_stream: bool,
    /// Leave it out unless its launch is in the trace: it was reported during a pause.
    pub(crate) needs_launch: bool,
    /// On the device's clock if it has clock pairs, else `CLOCK_BOOTTIME`.
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) correlation: Option<u64>,
    /// When the host learnt of it. It cannot have ended later.
    pub(crate) reported_ticks: Option<u64>,
    pub(crate) replay: Option<ReplayKey>,
}

/// A counter, less its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct CounterKey {
    pub(crate) device: Option<u16>,
    pub(crate) unit: Unit,
}

/// Something that can be given a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Subject {
    /// The thread that makes the record.
    Thread,
    OtherThread(u32),
    Device(u16),
    Queue(QueueKey),
    Stream(StreamKey),
    /// The work of the launch with this correlation id. It gets the label's arguments.
    Work(u64),
    /// The thread that makes the record, and a stream, are RCCL's own. They need no name.
    RcclThread,
    RcclStream(StreamKey),
    /// An open slice of the thread that makes the record. It launches the work with this id, or none.
    Launch(SliceKey, Option<u64>),
}

/// One reading of a device's clock and the host's at the same moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ClockPair {
    pub(crate) device: u16,
    pub(crate) ticks: u64,
    pub(crate) nanos: u64,
    /// The device clock's nominal rate, which serves until there are two pairs.
    pub(crate) hertz: u64,
}

/// What happened. Each comes with a label: a category, a name and arguments.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum RecordKind {
    /// Opens a slice on the recording thread.
    Begin {
        ticks: u64,
        links: Links,
    },
    /// Closes it. Of the label, only the arguments count.
    End {
        ticks: u64,
        key: SliceKey,
    },
    /// A slice of the recording thread, in `CLOCK_BOOTTIME`, recorded after its end.
    Complete {
        start: u64,
        end: u64,
        links: Links,
    },
    /// The same, for the track of another thread.
    CompleteOn {
        tid: u32,
        start: u64,
        end: u64,
        links: Links,
    },
    Instant {
        time: Time,
        links: Links,
    },
    /// Opens a range that any thread may close.
    RangeStart {
        time: Time,
        id: u64,
        links: Links,
    },
    RangeEnd {
        time: Time,
        id: u64,
    },
    Work(Work),
    /// Says how many pieces of work a replay has. They may come before or after this.
    ReplayPieces {
        serial: u32,
        count: u32,
    },
    Sample {
        time: Time,
        counter: CounterKey,
        value: f64,
    },
    Named(Subject),
    ClockPair(ClockPair),
    ThreadExit,
    /// The recording thread has opened a range during a pause, and so has ranges of its own.
    HiddenRange,
    /// The time between two windows, in ticks.
    Pause {
        start: u64,
        end: u64,
    },
    /// It has an [`Observation`] in place of a label.
    Observation,
}

/// The numbers that stand for kinds, flags and types in the words.
mod code {
    pub(super) const BEGIN: u64 = 1;
    pub(super) const END: u64 = 2;
    pub(super) const COMPLETE: u64 = 3;
    pub(super) const INSTANT: u64 = 4;
    pub(super) const RANGE_START: u64 = 5;
    pub(super) const RANGE_END: u64 = 6;
    pub(super) const WORK: u64 = 7;
    pub(super) const SAMPLE: u64 = 8;
    pub(super) const NAMED: u64 = 9;
    pub(super) const CLOCK_PAIR: u64 = 10;
    pub(super) const THREAD_EXIT: u64 = 11;
    pub(super) const PAUSE: u64 = 12;
    pub(super) const HIDDEN_RANGE: u64 = 13;
    pub(super) const REPLAY_PIECES: u64 = 14;
    pub(super) const OBSERVATION: u64 = 15;

    pub(super) const HAS_CORRELATION: u64 = 1 << 4;
    pub(super) const HAS_STREAM: u64 = 1 << 5;
    pub(super) const HAS_SYNC: u64 = 1 << 6;
    pub(super) const HAS_EXTERNAL: u64 = 1 << 7;
    pub(super) const MAY_LAUNCH: u64 = 1 << 8;
    pub(super) const WILL_LAUNCH: u64 = 1 << 9;
    pub(super) const PROJECTED: u64 = 1 << 10;
    pub(super) const IN_NANOS: u64 = 1 << 11;
    pub(super) const IN_REPLAY: u64 = 1 << 12;
    pub(super) const ON_OTHER_THREAD: u64 = 1 << 13;
    /// Device work has no links, so it gives their bits other meanings.
    pub(super) const BY_STREAM: u64 = HAS_STREAM;
    pub(super) const NEEDS_LAUNCH: u64 = HAS_EXTERNAL;
    pub(super) const WAS_REPORTED: u64 = HAS_SYNC;

    pub(super) const LENGTH_SHIFT: u32 = 14;
    pub(super) const MAX_LENGTH: u64 = (1 << (CATEGORY_SHIFT - LENGTH_SHIFT)) - 1;
    pub(super) const CATEGORY_SHIFT: u32 = 24;
    pub(super) const NAME_SHIFT: u32 = 44;

    pub(super) const BOOL: u64 = 0;
    pub(super) const SMALL_UNSIGNED: u64 = 1;
    pub(super) const UNSIGNED: u64 = 2;
    pub(super) const SIGNED: u64 = 3;
    pub(super) const FLOAT: u64 = 4;
    pub(super) const POINTER: u64 = 5;
    pub(super) const TEXT: u64 = 6;
    pub(super) const NAME: u64 = 7;
    pub(super) const STACK: u64 = 8;

    pub(super) const NO_DEVICE: u64 = 1 << 16;
}

#[cfg(all(test, not(loom)))]
mod tests;
