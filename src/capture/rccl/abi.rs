//! What RCCL tells a profiler plugin, in versions 1 to 6 of `profiler_v*.h`.

use std::ffi::{CStr, c_char, c_int, c_void};

use crate::event::name::{RECV, SEND};

/// The types of events, which are also the bits that ask for them.
const GROUP: u64 = 1;
const COLLECTIVE: u64 = 2;
const POINT_TO_POINT: u64 = 4;
/// Any further event would add work for RCCL's proxy, and callbacks to graphs.
pub(crate) const WANTED_EVENTS: c_int = (GROUP | COLLECTIVE | POINT_TO_POINT) as c_int;

/// Version 1 has indices into these in place of names.
const FUNCTIONS: &[&str] = &[
    "Broadcast",
    "Reduce",
    "AllGather",
    "ReduceScatter",
    "AllReduce",
    "SendRecv",
    SEND,
    RECV,
];
const ALGORITHMS: &[&str] = &[
    "TREE",
    "RING",
    "COLLNET_DIRECT",
    "COLLNET_CHAIN",
    "NVLS",
    "NVLS_TREE",
    "PAT",
];
const PROTOCOLS: &[&str] = &["LL", "LL128", "SIMPLE"];
const DATATYPES: &[&str] = &[
    "Int8",
    "Uint8",
    "Int32",
    "Uint32",
    "Int64",
    "Uint64",
    "Float16",
    "Float32",
    "Float64",
    "Bfloat16",
    "Float8e4m3",
    "Float8e5m2",
];
const DATATYPE_BYTES: [u64; DATATYPES.len()] = [1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1];

/// The offsets of an event's fields.
struct Layout {
    /// Later versions give it to `init`.
    hash: Option<usize>,
    collective: Fields,
    sequence: usize,
    algorithm: usize,
    protocol: usize,
    point_to_point: Fields,
}

struct Fields {
    function: usize,
    count: usize,
    datatype: usize,
    root_or_peer: usize,
}

const RANK: usize = 16;
const V1: Layout = Layout {
    algorithm: 106,
    protocol: 107,
    collective: Fields {
        datatype: 84,
        ..V2.collective
    },
    ..V2
};
const V2: Layout = Layout {
    algorithm: 112,
    protocol: 120,
    ..V3
};
const V3: Layout = Layout {
    hash: Some(32),
    collective: Fields {
        function: 48,
        count: 72,
        root_or_peer: 80,
        datatype: 88,
    },
    sequence: 40,
    algorithm: 104,
    protocol: 112,
    point_to_point: Fields {
        function: 40,
        datatype: 56,
        count: 64,
        root_or_peer: 72,
    },
};
/// Versions 5 and 6 only add to it.
const V4: Layout = Layout {
    hash: None,
    collective: Fields {
        function: 32,
        count: 56,
        root_or_peer: 64,
        datatype: 72,
    },
    sequence: 24,
    algorithm: 88,
    protocol: 96,
    point_to_point: Fields {
        function: 24,
        datatype: 40,
        count: 48,
        root_or_peer: 56,
    },
};

pub(crate) enum Event {
    /// The operations of one kernel follow.
    Group,
    Operation(Operation),
}

/// A collective, send or receive. Its texts are RCCL's constants.
#[derive(Clone, Copy)]
pub(crate) struct Operation {
    pub(super) kind: &'static str,
    pub(super) hash: Option<u64>,
    pub(super) rank: u32,
    pub(super) bytes: u64,
    pub(super) datatype: Option<&'static str>,
    pub(super) pattern: Pattern,
}

#[derive(Clone, Copy)]
pub(super) enum Pattern {
    Collective {
        sequence: u64,
        root: u32,
        algorithm: Option<&'static str>,
        protocol: Option<&'static str>,
    },
    PointToPoint {
        peer: u32,
    },
}

/// An `ncclProfilerEventDescr`.
#[derive(Clone, Copy)]
pub(crate) struct Descriptor {
    start: *const c_void,
    version: u8,
}

impl Descriptor {
    /// # Safety
    /// It must be what RCCL has passed to this version of `startEvent`, during that call.
    pub(crate) unsafe fn new(start: *const c_void, version: u8) -> Self {
        Self { start, version }
    }

    fn field<T: Copy>(self, offset: usize) -> T {
        // SAFETY: this version's layout has such a field there.
        unsafe { self.start.byte_add(offset).cast::<T>().read() }
    }

    /// `None` for one that RCCL itself has no name for.
    fn name(self, offset: usize, by_index: &[&'static str]) -> Option<&'static str> {
        if self.version == 1 {
            return by_index.get(usize::from(self.field::<u8>(offset))).copied();
        }
        // SAFETY: it is null or a literal of RCCL's, which we keep only until its group stops.
        let text = unsafe { CStr::from_ptr(self.field::<*const c_char>(offset).as_ref()?) };
        let text = text.to_str().ok()?;
        Some(text.strip_prefix("nccl").unwrap_or(text))
            .filter(|it| !["Unknown", "Invalid"].contains(it))
    }

    /// `None` for any other event: from version 5, the parents of ours come too.
    pub(crate) fn event(self) -> Option<Event> {
        let (layout, kind) = match self.version {
            1 => (&V1, self.field::<u8>(0).into()),
            2 => (&V2, self.field::<u8>(0).into()),
            3 => (&V3, self.field::<u8>(0).into()),
            4 => (&V4, self.field::<u8>(0).into()),
            _ => (&V4, self.field::<u64>(0)),
        };
        let fields = match kind {
            GROUP => return Some(Event::Group),
            COLLECTIVE => &layout.collective,
            POINT_TO_POINT => &layout.point_to_point,
            _ => return None,
        };
        let datatype = self.name(fields.datatype, DATATYPES);
        // The only type that RCCL has no name for is `ncclUint8`.
        let index = DATATYPES.iter().position(|&it| Some(it) == datatype);
        let element_bytes = index.map_or(1, |index| DATATYPE_BYTES[index]);
        let function = self
            .name(fields.function, FUNCTIONS)
            .unwrap_or("Collective");
        Some(Event::Operation(Operation {
            kind: function,
            hash: layout.hash.map(|offset| self.field(offset)),
            rank: self.field(RANK),
            bytes: self
                .field::<u64>(fields.count)
                .saturating_mul(element_bytes),
            // RCCL has turned their elements into bytes by now.
            datatype: datatype.filter(|_| !matches!(function, "AllGather" | "Broadcast")),
            pattern: match kind {
                COLLECTIVE => Pattern::Collective {
                    sequence: self.field(layout.sequence),
                    root: self.field(fields.root_or_peer),
                    algorithm: self.name(layout.algorithm, ALGORITHMS),
                    protocol: self.name(layout.protocol, PROTOCOLS),
                },
                _ => Pattern::PointToPoint {
                    peer: self.field(fields.root_or_peer),
                },
            },
        }))
    }
}
