//! The packets of slices and counters, which are nearly all of a trace.

use super::buffer::{Buffer, CURSOR_BYTES};
use super::interner::Interner;
use crate::event::{Sample, Slice, Value, argument};
use crate::perfetto::field;
use crate::perfetto::field::event_type::{BEGIN, COUNTER, END, INSTANT};
use crate::perfetto::wire::{OpenMessage, Short, Wire};

const FLOW_IN: u64 = 1;

/// The packets of a slice take less than 256 bytes, and 24 more for each argument.
const MAX_CURSOR_ARGUMENTS: usize = (CURSOR_BYTES - 256) / 24;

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
    /// The part of the strings that stacks take.
    pub(super) stack_bytes: usize,
}

impl Default for TrackEvents {
    fn default() -> Self {
        Self {
            clock: 0,
            categories: Interner::new(field::interned::CATEGORIES),
            names: Interner::new(field::interned::NAMES),
            keys: Interner::new(field::interned::ANNOTATION_NAMES),
            strings: Interner::new(field::interned::ANNOTATION_STRINGS),
            definitions: Vec::new(),
            stack_bytes: 0,
        }
    }
}

/// Opens a packet and the track event in it.
#[inline(always)]
fn open(
    out: &mut impl Wire,
    clock: &mut u64,
    time: u64,
    sequence: Short,
) -> (OpenMessage, OpenMessage) {
    let packet = out.open(field::trace::PACKET);
    out.time(
        field::packet::TIMESTAMP,
        time.wrapping_sub(std::mem::replace(clock, time)),
    );
    out.short(sequence);
    (packet, out.open(field::packet::TRACK_EVENT))
}

impl TrackEvents {
    /// What the interned strings take in memory, less the stacks.
    pub(super) fn interned_bytes(&self) -> usize {
        [&self.categories, &self.names, &self.keys, &self.strings]
            .map(Interner::bytes)
            .iter()
            .sum::<usize>()
            .saturating_sub(self.stack_bytes)
    }

    /// `uuid` is the track's, unless that is the default one.
    #[inline(always)]
    pub(super) fn slice(
        &mut self,
        slice: &Slice<'_>,
        is_instant: bool,
        uuid: Option<u64>,
        sequence: Short,
        packets: &mut Buffer,
    ) {
        let start = packets.at();
        let clock = self.clock;
        let fits = slice.args.len() <= MAX_CURSOR_ARGUMENTS;
        if fits {
            packets.append(
                #[inline(always)]
                |out| self.write_slice(slice, is_instant, uuid, sequence, out, |_, _| {}),
            );
        }
        // Definitions have no bound on their size, so a slice that has any is written again.
        if !fits || !self.definitions.is_empty() {
            packets.truncate(start);
            self.clock = clock;
            self.write_large_slice(slice, is_instant, uuid, sequence, packets);
        }
    }

    #[cold]
    fn write_large_slice(
        &mut self,
        slice: &Slice<'_>,
        is_instant: bool,
        uuid: Option<u64>,
        sequence: Short,
        packets: &mut Buffer,
    ) {
        let define = |out: &mut Buffer, definitions: &[u8]| {
            if !definitions.is_empty() {
                out.bytes(field::packet::INTERNED_DATA, definitions);
            }
        };
        self.write_slice(slice, is_instant, uuid, sequence, packets, define);
        if let Some(Value::Text(stack)) = slice.arg(argument::STACK)
            && self.definitions.len() > stack.len()
        {
            self.stack_bytes += stack.len();
        }
        self.definitions.clear();
    }

    #[inline(always)]
    fn write_slice<W: Wire>(
        &mut self,
        slice: &Slice<'_>,
        is_instant: bool,
        uuid: Option<u64>,
        sequence: Short,
        out: &mut W,
        define: impl FnOnce(&mut W, &[u8]),
    ) {
        let (packet, event) = open(out, &mut self.clock, slice.start, sequence);
        self.describe(slice, is_instant, uuid, out);
        out.close(event);
        define(out, &self.definitions);
        out.close(packet);
        if !is_instant {
            let (packet, event) = open(out, &mut self.clock, slice.end(), sequence);
            out.uint(field::event::TYPE, END);
            if let Some(uuid) = uuid {
                out.uint(field::event::TRACK_UUID, uuid);
            }
            out.close(event);
            out.close(packet);
        }
    }

    /// The fields of a slice's first event.
    #[inline(always)]
    fn describe(
        &mut self,
        slice: &Slice<'_>,
        is_instant: bool,
        uuid: Option<u64>,
        out: &mut impl Wire,
    ) {
        let definitions = &mut self.definitions;
        out.uint(
            field::event::CATEGORY_IID,
            self.categories.id(slice.category, definitions),
        );
        for arg in slice.args {
            let annotation = out.open(field::event::ANNOTATION);
            out.uint(
                field::annotation::NAME_IID,
                self.keys.id(arg.key, definitions),
            );
            match arg.value {
                Value::Unsigned(value) => out.uint(field::annotation::UINT, value),
                Value::Bool(value) => out.uint(field::annotation::BOOL, value.into()),
                Value::Signed(value) => out.uint(field::annotation::INT, value as u64),
                Value::Float(value) => out.fixed64(field::annotation::DOUBLE, value.to_bits()),
                Value::Pointer(value) => out.uint(field::annotation::POINTER, value),
                Value::Text(text) => out.uint(
                    field::annotation::STRING_IID,
                    self.strings.id(text, definitions),
                ),
            }
            out.close(annotation);
        }
        if let Some(flow) = slice.flow_in {
            let legacy = out.open(field::event::LEGACY_EVENT);
            out.uint(field::legacy_event::BIND_ID, flow.0);
            out.uint(field::legacy_event::FLOW_DIRECTION, FLOW_IN);
            out.close(legacy);
        }
        out.uint(field::event::TYPE, if is_instant { INSTANT } else { BEGIN });
        // The importer takes an empty name for none, and calls that an error.
        let name = if slice.name.is_empty() {
            "(unnamed)"
        } else {
            slice.name
        };
        out.uint(field::event::NAME_IID, self.names.id(name, definitions));
        if let Some(uuid) = uuid {
            out.uint(field::event::TRACK_UUID, uuid);
        }
        if let Some(flow) = slice.flow_out {
            out.fixed64(field::event::FLOW_ID, flow.0);
        }
    }

    pub(super) fn sample(
        &mut self,
        sample: Sample,
        uuid: Option<u64>,
        sequence: Short,
        packets: &mut Buffer,
    ) {
        packets.append(|out| {
            let (packet, event) = open(out, &mut self.clock, sample.time, sequence);
            out.uint(field::event::TYPE, COUNTER);
            if let Some(uuid) = uuid {
                out.uint(field::event::TRACK_UUID, uuid);
            }
            match sample.value as i64 {
                whole if (whole as f64).to_bits() == sample.value.to_bits() => {
                    out.uint(field::event::COUNTER_VALUE, whole as u64)
                }
                _ => out.fixed64(field::event::DOUBLE_COUNTER_VALUE, sample.value.to_bits()),
            }
            out.close(event);
            out.close(packet);
        });
    }
}
