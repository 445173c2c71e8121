//! The packets of slices and counters, which are nearly all of a trace.

use super::interner::Interner;
use super::wire::{Cursor, OpenMessage, Wire};
use crate::event::{Sample, Slice, Value};

const BEGIN: u64 = 1;
const END: u64 = 2;
const INSTANT: u64 = 3;
const COUNTER: u64 = 4;
const FLOW_IN: u64 = 1;

/// No two packets of a slice take more, without their arguments and definitions.
const MAX_FIXED_BYTES: usize = 192;
const MAX_ARGUMENT_BYTES: usize = 24;

/// The state that the events of one group share.
pub(super) struct TrackEvents {
    /// The time that the next packet's is counted from.
    pub(super) clock: u64,
    categories: Interner,
    names: Interner,
    keys: Interner,
    strings: Interner,
    /// Definitions of the strings that the packet in hand is the first to use.
    definitions: Vec<u8>,
    scratch: Vec<u8>,
}

impl Default for TrackEvents {
    fn default() -> Self {
        Self {
            clock: 0,
            categories: Interner::new(1),
            names: Interner::new(2),
            keys: Interner::new(3),
            strings: Interner::new(29),
            definitions: Vec::new(),
            scratch: vec![0; MAX_FIXED_BYTES],
        }
    }
}

/// Opens a packet and the track event in it.
#[inline(always)]
fn open(
    out: &mut Cursor<'_>,
    clock: &mut u64,
    time: u64,
    sequence: u64,
) -> (OpenMessage, OpenMessage) {
    let packet = out.open(1);
    out.uint(8, time.wrapping_sub(std::mem::replace(clock, time)));
    out.uint(10, sequence);
    (packet, out.open(11))
}

impl TrackEvents {
    /// What the interned strings take in memory.
    pub(super) fn interned_bytes(&self) -> usize {
        [&self.categories, &self.names, &self.keys, &self.strings]
            .map(Interner::bytes)
            .iter()
            .sum()
    }

    /// `uuid` is the track's, unless that is the default one.
    #[inline]
    pub(super) fn slice(
        &mut self,
        slice: &Slice<'_>,
        is_instant: bool,
        uuid: Option<u64>,
        sequence: u64,
        packets: &mut Vec<u8>,
    ) {
        let Self {
            clock,
            definitions,
            scratch,
            ..
        } = self;
        let room = MAX_FIXED_BYTES + slice.args.len() * MAX_ARGUMENT_BYTES;
        if scratch.len() < room {
            scratch.resize(room, 0);
        }
        let mut out = Cursor::new(scratch);

        let (packet, event) = open(&mut out, clock, slice.start, sequence);
        out.uint(3, self.categories.id(slice.category, definitions));
        for arg in slice.args {
            let annotation = out.open(4);
            out.uint(1, self.keys.id(arg.key, definitions));
            match arg.value {
                Value::Unsigned(value) => out.uint(3, value),
                Value::Bool(value) => out.uint(2, value.into()),
                Value::Signed(value) => out.uint(4, value as u64),
                Value::Float(value) => out.fixed64(5, value.to_bits()),
                Value::Pointer(value) => out.uint(7, value),
                Value::Text(text) => out.uint(17, self.strings.id(text, definitions)),
            }
            out.close(annotation);
        }
        if let Some(flow) = slice.flow_in {
            let legacy = out.open(6);
            out.uint(8, flow.0);
            out.uint(13, FLOW_IN);
            out.close(legacy);
        }
        out.uint(9, if is_instant { INSTANT } else { BEGIN });
        // The importer takes an empty name for none, and calls that an error.
        let name = if slice.name.is_empty() {
            "(unnamed)"
        } else {
            slice.name
        };
        out.uint(10, self.names.id(name, definitions));
        if let Some(uuid) = uuid {
            out.uint(11, uuid);
        }
        if let Some(flow) = slice.flow_out {
            out.fixed64(47, flow.0);
        }
        out.close(event);
        if definitions.is_empty() {
            out.close(packet);
        } else {
            // Definitions have no bound on their size, so this packet is finished in the vector.
            write_with_definitions(packet.body(out.written()), definitions, packets);
            out = Cursor::new(scratch);
        }

        if !is_instant {
            let (packet, event) = open(&mut out, clock, slice.end(), sequence);
            out.uint(9, END);
            if let Some(uuid) = uuid {
                out.uint(11, uuid);
            }
            out.close(event);
            out.close(packet);
        }
        packets.extend_from_slice(out.written());
    }

    pub(super) fn sample(
        &mut self,
        sample: Sample,
        uuid: Option<u64>,
        sequence: u64,
        packets: &mut Vec<u8>,
    ) {
        let mut out = Cursor::new(&mut self.scratch);
        let (packet, event) = open(&mut out, &mut self.clock, sample.time, sequence);
        out.uint(9, COUNTER);
        if let Some(uuid) = uuid {
            out.uint(11, uuid);
        }
        match sample.value as i64 {
            whole if (whole as f64).to_bits() == sample.value.to_bits() => {
                out.uint(30, whole as u64)
            }
            _ => out.fixed64(44, sample.value.to_bits()),
        }
        out.close(event);
        out.close(packet);
        packets.extend_from_slice(out.written());
    }
}

#[cold]
fn write_with_definitions(fields: &[u8], definitions: &mut Vec<u8>, packets: &mut Vec<u8>) {
    packets.message(1, |packet| {
        packet.put_all(fields);
        packet.bytes(12, definitions);
    });
    definitions.clear();
}
