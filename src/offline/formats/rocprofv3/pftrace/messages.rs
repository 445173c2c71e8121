//! The parts of Perfetto's schema that rocprofv3 fills. Texts are bytes, as they need not be UTF-8.

use prost::Message;

/// `TracePacket`.
#[derive(Message)]
pub(super) struct Packet {
    #[prost(uint64, tag = "8")]
    pub(super) timestamp: u64,
    #[prost(uint32, tag = "10")]
    pub(super) sequence: u32,
    #[prost(message, optional, tag = "11")]
    pub(super) event: Option<TrackEvent>,
    #[prost(message, optional, tag = "12")]
    pub(super) interned: Option<InternedData>,
    #[prost(uint32, tag = "13")]
    pub(super) sequence_flags: u32,
    #[prost(uint32, tag = "58")]
    pub(super) clock: u32,
    #[prost(message, optional, tag = "60")]
    pub(super) track: Option<TrackDescriptor>,
}

#[derive(Message)]
pub(super) struct TrackEvent {
    #[prost(uint64, repeated, packed = "false", tag = "3")]
    pub(super) category_ids: Vec<u64>,
    #[prost(message, repeated, tag = "4")]
    pub(super) annotations: Vec<Annotation>,
    #[prost(uint64, tag = "9")]
    pub(super) kind: u64,
    #[prost(uint64, tag = "10")]
    pub(super) name_id: u64,
    #[prost(uint64, optional, tag = "11")]
    pub(super) track: Option<u64>,
    #[prost(bytes = "vec", repeated, tag = "22")]
    pub(super) categories: Vec<Vec<u8>>,
    #[prost(bytes = "vec", optional, tag = "23")]
    pub(super) name: Option<Vec<u8>>,
    #[prost(int64, optional, tag = "30")]
    pub(super) counter_value: Option<i64>,
}

/// `DebugAnnotation`.
#[derive(Message)]
pub(super) struct Annotation {
    #[prost(uint64, tag = "1")]
    pub(super) name_id: u64,
    #[prost(uint64, optional, tag = "3")]
    pub(super) unsigned: Option<u64>,
    #[prost(int64, optional, tag = "4")]
    pub(super) signed: Option<i64>,
    #[prost(bytes = "vec", tag = "6")]
    pub(super) text: Vec<u8>,
    #[prost(bytes = "vec", optional, tag = "10")]
    pub(super) name: Option<Vec<u8>>,
}

#[derive(Message)]
pub(super) struct InternedData {
    #[prost(message, repeated, tag = "1")]
    pub(super) categories: Vec<InternedText>,
    #[prost(message, repeated, tag = "2")]
    pub(super) names: Vec<InternedText>,
    #[prost(message, repeated, tag = "3")]
    pub(super) annotation_names: Vec<InternedText>,
}

#[derive(Message)]
pub(super) struct InternedText {
    #[prost(uint64, tag = "1")]
    pub(super) id: u64,
    #[prost(bytes = "vec", tag = "2")]
    pub(super) text: Vec<u8>,
}

#[derive(Message)]
pub(super) struct TrackDescriptor {
    #[prost(uint64, tag = "1")]
    pub(super) uuid: u64,
    #[prost(bytes = "vec", tag = "2")]
    pub(super) name: Vec<u8>,
    #[prost(message, optional, tag = "3")]
    pub(super) process: Option<ProcessDescriptor>,
    #[prost(uint64, optional, tag = "5")]
    pub(super) parent: Option<u64>,
    #[prost(message, optional, tag = "8")]
    pub(super) counter: Option<CounterDescriptor>,
}

#[derive(Message)]
pub(super) struct ProcessDescriptor {
    #[prost(uint32, tag = "1")]
    pub(super) pid: u32,
    #[prost(bytes = "vec", repeated, tag = "2")]
    pub(super) command: Vec<Vec<u8>>,
}

#[derive(Message)]
pub(super) struct CounterDescriptor {
    #[prost(int64, optional, tag = "4")]
    pub(super) unit_multiplier: Option<i64>,
}
