//! The field numbers of `proto/trace.proto`, with a module for each message.

pub(super) mod trace {
    pub(crate) const PACKET: u32 = 1;
}

pub(super) mod packet {
    pub(crate) const METADATA_BUNDLE: u32 = 5;
    pub(crate) const CLOCK_SNAPSHOT: u32 = 6;
    pub(crate) const TIMESTAMP: u32 = 8;
    pub(crate) const SEQUENCE_ID: u32 = 10;
    pub(crate) const TRACK_EVENT: u32 = 11;
    pub(crate) const INTERNED_DATA: u32 = 12;
    pub(crate) const SEQUENCE_FLAGS: u32 = 13;
    pub(crate) const COMPRESSED_PACKETS: u32 = 50;
    pub(crate) const CLOCK_ID: u32 = 58;
    pub(crate) const DEFAULTS: u32 = 59;
    pub(crate) const TRACK_DESCRIPTOR: u32 = 60;
    pub(crate) const PERF_SAMPLE: u32 = 66;
    pub(crate) const TRACE_UUID: u32 = 89;
}

pub(super) mod trace_uuid {
    pub(crate) const MSB: u32 = 1;
    pub(crate) const LSB: u32 = 2;
}

pub(super) mod bundle {
    pub(crate) const ENTRY: u32 = 2;
}

pub(super) mod bundle_entry {
    pub(crate) const NAME: u32 = 1;
    pub(crate) const VALUE: u32 = 2;
}

pub(super) mod clock_snapshot {
    pub(crate) const CLOCK: u32 = 1;
}

pub(super) mod clock {
    pub(crate) const ID: u32 = 1;
    pub(crate) const TIMESTAMP: u32 = 2;
    pub(crate) const IS_INCREMENTAL: u32 = 3;
}

pub(super) mod defaults {
    pub(crate) const TRACK_EVENT: u32 = 11;
    pub(crate) const CLOCK_ID: u32 = 58;
}

pub(super) mod event_defaults {
    pub(crate) const TRACK_UUID: u32 = 11;
}

pub(super) mod interned {
    pub(crate) const CATEGORIES: u32 = 1;
    pub(crate) const NAMES: u32 = 2;
    pub(crate) const ANNOTATION_NAMES: u32 = 3;
    pub(crate) const FUNCTION_NAMES: u32 = 5;
    pub(crate) const FRAMES: u32 = 6;
    pub(crate) const CALLSTACKS: u32 = 7;
    pub(crate) const MAPPING_PATHS: u32 = 17;
    pub(crate) const MAPPINGS: u32 = 19;
    pub(crate) const ANNOTATION_STRINGS: u32 = 29;
}

pub(super) mod mapping {
    pub(crate) const IID: u32 = 1;
    pub(crate) const PATH_IID: u32 = 7;
}

pub(super) mod frame {
    pub(crate) const IID: u32 = 1;
    pub(crate) const FUNCTION_IID: u32 = 2;
    pub(crate) const MAPPING_IID: u32 = 3;
    pub(crate) const ADDRESS: u32 = 4;
    pub(crate) const LINE: u32 = 6;
}

pub(super) mod callstack {
    pub(crate) const IID: u32 = 1;
    pub(crate) const FRAME_IID: u32 = 2;
}

pub(super) mod perf_sample {
    pub(crate) const CPU: u32 = 1;
    pub(crate) const PID: u32 = 2;
    pub(crate) const TID: u32 = 3;
    pub(crate) const CALLSTACK_IID: u32 = 4;
    pub(crate) const CPU_MODE: u32 = 5;
}

pub(super) mod interned_entry {
    pub(crate) const IID: u32 = 1;
    pub(crate) const TEXT: u32 = 2;
}

pub(super) mod descriptor {
    pub(crate) const UUID: u32 = 1;
    pub(crate) const NAME: u32 = 2;
    pub(crate) const PROCESS: u32 = 3;
    pub(crate) const THREAD: u32 = 4;
    pub(crate) const PARENT_UUID: u32 = 5;
    pub(crate) const COUNTER: u32 = 8;
    pub(crate) const CHILD_ORDERING: u32 = 11;
    pub(crate) const SIBLING_ORDER_RANK: u32 = 12;
    pub(crate) const SIBLING_MERGE_BEHAVIOR: u32 = 15;
    pub(crate) const SIBLING_MERGE_KEY: u32 = 16;
    pub(crate) const PROCESS_ORDERING: u32 = 19;
}

pub(super) mod process {
    pub(crate) const PID: u32 = 1;
    pub(crate) const CMDLINE: u32 = 2;
    pub(crate) const NAME: u32 = 6;
}

pub(super) mod thread {
    pub(crate) const PID: u32 = 1;
    pub(crate) const TID: u32 = 2;
    pub(crate) const NAME: u32 = 5;
}

pub(super) mod counter {
    pub(crate) const UNIT: u32 = 3;
    pub(crate) const UNIT_NAME: u32 = 6;
}

pub(super) mod event {
    pub(crate) const CATEGORY_IID: u32 = 3;
    pub(crate) const ANNOTATION: u32 = 4;
    pub(crate) const LEGACY_EVENT: u32 = 6;
    pub(crate) const TYPE: u32 = 9;
    pub(crate) const NAME_IID: u32 = 10;
    pub(crate) const TRACK_UUID: u32 = 11;
    pub(crate) const COUNTER_VALUE: u32 = 30;
    pub(crate) const DOUBLE_COUNTER_VALUE: u32 = 44;
    pub(crate) const FLOW_ID: u32 = 47;
}

pub(super) mod legacy_event {
    pub(crate) const BIND_ID: u32 = 8;
    pub(crate) const FLOW_DIRECTION: u32 = 13;
}

pub(super) mod annotation {
    pub(crate) const NAME_IID: u32 = 1;
    pub(crate) const BOOL: u32 = 2;
    pub(crate) const UINT: u32 = 3;
    pub(crate) const INT: u32 = 4;
    pub(crate) const DOUBLE: u32 = 5;
    pub(crate) const POINTER: u32 = 7;
    pub(crate) const STRING_IID: u32 = 17;
}

/// The values of [`event::TYPE`].
pub(super) mod event_type {
    pub(crate) const BEGIN: u64 = 1;
    pub(crate) const END: u64 = 2;
    pub(crate) const INSTANT: u64 = 3;
    pub(crate) const COUNTER: u64 = 4;
}
