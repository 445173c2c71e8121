use serde::{Deserialize, Serialize};

/// Names a [`Track`]. Unique across processes and hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TrackId(pub(crate) u64);

impl TrackId {
    /// The id as it stands in the file.
    pub fn get(self) -> u64 {
        self.0
    }
}

/// A row of the timeline, or a group of rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Track {
    /// What events call this track.
    pub id: TrackId,
    /// The group that holds it. Only a process has none.
    pub parent: Option<TrackId>,
    /// What the viewer calls it.
    pub name: String,
    /// What it stands for.
    pub kind: TrackKind,
}

/// What a [`Track`] stands for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum TrackKind {
    /// A process: the root of its other tracks.
    Process(Process),
    /// The thread with this id, in a process.
    Thread(u32),
    /// The device with this number, in a process. It only groups other tracks.
    Device(u32),
    /// The work of the stream with this number, on a device. The default stream is 0.
    Stream(u32),
    /// The work of the queue with this number, on a device.
    Queue(u32),
    /// A counter, in a process or on a device.
    Counter(Unit),
    /// Slices that are neither calls nor device work, such as ranges that cross threads.
    Other,
}

impl TrackKind {
    /// The tracks that several streams share. Readers take them for queues, with numbers that no
    /// runtime gives.
    pub(crate) const OTHER_STREAMS: Self = Self::Queue(1 << 28);
    pub(crate) const RCCL_SET_UP: Self = Self::Queue((1 << 28) + 1);
}

/// Who a traced process was, and where it ran.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Process {
    /// The process id.
    pub pid: u32,
    /// The program and its arguments.
    pub command: Vec<String>,
    /// The host's name.
    pub host: String,
    /// Its rank in a parallel job.
    pub rank: Option<u32>,
    /// Add this to a time of the trace to get nanoseconds since the Unix epoch.
    pub realtime_offset: Option<i64>,
}

/// What a counter measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Unit {
    /// A plain number.
    Count,
    /// A size.
    Bytes,
    /// A time.
    Nanoseconds,
    /// A power.
    Watts,
    /// A frequency.
    Hertz,
    /// A temperature, in degrees.
    Celsius,
    /// A share, from 0 to 100.
    Percent,
}

impl Unit {
    /// In the order of their declaration, which numbers them in a record.
    pub(crate) const ALL: [Self; 7] = [
        Self::Count,
        Self::Bytes,
        Self::Nanoseconds,
        Self::Watts,
        Self::Hertz,
        Self::Celsius,
        Self::Percent,
    ];

    /// What follows a number of this unit.
    pub(crate) fn symbol(self) -> &'static str {
        match self {
            Self::Count => "",
            Self::Bytes => "bytes",
            Self::Nanoseconds => "ns",
            Self::Watts => "W",
            Self::Hertz => "Hz",
            Self::Celsius => "°C",
            Self::Percent => "%",
        }
    }
}
