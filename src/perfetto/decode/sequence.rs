//! The state of one sequence within one group, and the track events that depend on it.

use smallvec::SmallVec;

use super::limits::{self, Budget};
use super::packet::Packet;
use super::stack_samples::StackSamples;
use super::strings::{BYTES_PER_ENTRY, Strings};
use super::tracks::{DecodedTracks, ProcessesByPid};
use super::{Fault, Result};
use crate::event::{Argument, Event, FlowId, Sample, Sink, Slice, TrackId, Value};
use crate::perfetto::field;
use crate::perfetto::field::event_type::{BEGIN, COUNTER, END, INSTANT};
use crate::perfetto::proto::{TracePacket, TrackDescriptor};
use crate::perfetto::wire::{FieldValue, take_field};

const DELTA_CLOCK: u32 = 64;

/// What a sequence costs beside its strings.
const BYTES_PER_SEQUENCE: usize = 1024;

#[derive(Default)]
pub(super) struct Sequence {
    categories: Strings,
    names: Strings,
    keys: Strings,
    texts: Strings,
    clock: u64,
    default_uuid: u64,
    retained: usize,
    pub(super) processes: ProcessesByPid,
    pub(super) samples: StackSamples,
}

impl Sequence {
    pub(super) fn new(budget: &mut Budget) -> Result<Self> {
        budget.take(BYTES_PER_SEQUENCE)?;
        Ok(Self {
            retained: BYTES_PER_SEQUENCE,
            ..Self::default()
        })
    }

    pub(super) fn release(self, budget: &mut Budget) {
        budget.give_back(self.retained + self.processes.retained());
    }

    /// Takes the clock and the default track from a packet, if it has them.
    pub(super) fn configure(&mut self, packet: &TracePacket) {
        let mut clocks = packet.clock_snapshot.iter().flat_map(|all| &all.clocks);
        if let Some(clock) = clocks.find(|clock| clock.clock_id() == DELTA_CLOCK) {
            self.clock = clock.timestamp();
        }
        if let Some(defaults) = &packet.trace_packet_defaults {
            self.default_uuid = (defaults.track_event_defaults).map_or(0, |it| it.track_uuid());
        }
    }

    /// A sample names its thread by pid and tid alone.
    pub(super) fn note_thread(
        &mut self,
        descriptor: &TrackDescriptor,
        budget: &mut Budget,
    ) -> Result<()> {
        let Some(thread) = &descriptor.thread else {
            return Ok(());
        };
        let ids = (thread.pid() as u32, thread.tid() as u32);
        if self
            .samples
            .threads
            .insert(ids, TrackId(descriptor.uuid()))
            .is_none()
        {
            self.retained += BYTES_PER_ENTRY;
            budget.take(BYTES_PER_ENTRY)?;
        }
        Ok(())
    }

    pub(super) fn define(&mut self, mut definitions: &[u8], budget: &mut Budget) -> Result<()> {
        while !definitions.is_empty() {
            let bytes = match take_field(&mut definitions)? {
                (field::interned::CATEGORIES, FieldValue::Bytes(entry)) => {
                    self.categories.define(entry)?
                }
                (field::interned::NAMES, FieldValue::Bytes(entry)) => self.names.define(entry)?,
                (field::interned::ANNOTATION_NAMES, FieldValue::Bytes(entry)) => {
                    self.keys.define(entry)?
                }
                (field::interned::ANNOTATION_STRINGS, FieldValue::Bytes(entry)) => {
                    self.texts.define(entry)?
                }
                (list, FieldValue::Bytes(entry)) => self.samples.define(list, entry)?,
                _ => 0,
            };
            self.retained += bytes;
            budget.take(bytes)?;
        }
        Ok(())
    }

    /// Delivers one track event. The end of a slice is the next packet, and is taken from `rest`.
    #[inline]
    pub(super) fn event(
        &mut self,
        delta: u64,
        mut event: &[u8],
        rest: &mut &[u8],
        tracks: &DecodedTracks,
        sink: &mut dyn Sink,
    ) -> Result<()> {
        let start = self.clock.wrapping_add(delta);
        let mut kind = 0;
        let mut uuid = self.default_uuid;
        let mut category = 0;
        let mut name = 0;
        let mut flow_in = None;
        let mut flow_out = None;
        let mut value = 0.0;
        let mut args = SmallVec::<[Argument<'_>; 24]>::new();
        while !event.is_empty() {
            match take_field(&mut event)? {
                (field::event::CATEGORY_IID, FieldValue::Varint(iid)) => category = iid,
                (field::event::ANNOTATION, FieldValue::Bytes(_))
                    if args.len() == limits::ARGUMENTS =>
                {
                    return Err(Fault::refusal(format!(
                        "a slice has more than the limit of {} arguments",
                        limits::ARGUMENTS
                    )));
                }
                (field::event::ANNOTATION, FieldValue::Bytes(annotation)) => {
                    args.push(self.argument(annotation)?)
                }
                (field::event::LEGACY_EVENT, FieldValue::Bytes(legacy)) => {
                    flow_in = bound_flow(legacy)?
                }
                (field::event::TYPE, FieldValue::Varint(number)) => kind = number,
                (field::event::NAME_IID, FieldValue::Varint(iid)) => name = iid,
                (field::event::TRACK_UUID, FieldValue::Varint(number)) => uuid = number,
                (field::event::COUNTER_VALUE, FieldValue::Varint(whole)) => {
                    value = whole as i64 as f64
                }
                (field::event::DOUBLE_COUNTER_VALUE, FieldValue::Fixed64(bits)) => {
                    value = f64::from_bits(bits)
                }
                (field::event::FLOW_ID, FieldValue::Fixed64(id)) => flow_out = Some(FlowId(id)),
                _ => {}
            }
        }
        let (track, lane) = tracks.lane(uuid)?;
        let end = match kind {
            BEGIN => start.wrapping_add(self.take_end(uuid, rest)?),
            INSTANT | COUNTER => start,
            _ => return Err(Fault::Corrupt("an event is of no known type")),
        };
        if kind == COUNTER {
            let time = start;
            sink.event(Event::Sample(Sample { track, time, value }))?;
        } else {
            let Some(duration) = end.checked_sub(start) else {
                return Err(Fault::Corrupt("a slice ends before it begins"));
            };
            let slice = &Slice {
                track,
                lane,
                category: self.categories.get(category)?,
                name: self.names.get(name)?,
                start,
                duration,
                args: &args,
                flow_out,
                flow_in,
            };
            sink.event(match kind {
                BEGIN => Event::Slice(slice),
                _ => Event::Instant(slice),
            })?;
        }
        drop(args);
        self.clock = end;
        Ok(())
    }

    /// Takes the packet that ends a slice on this lane, and returns its delta.
    #[inline(always)]
    fn take_end(&self, lane: u64, rest: &mut &[u8]) -> Result<u64> {
        if !rest.is_empty() {
            let packet = Packet::take(rest)?;
            let mut event = packet.track_event.unwrap_or_default();
            let mut kind = 0;
            let mut uuid = self.default_uuid;
            while !event.is_empty() {
                match take_field(&mut event)? {
                    (field::event::TYPE, FieldValue::Varint(number)) => kind = number,
                    (field::event::TRACK_UUID, FieldValue::Varint(number)) => uuid = number,
                    _ => {}
                }
            }
            if (kind, uuid) == (END, lane) {
                return Ok(packet.timestamp);
            }
        }
        Err(Fault::Corrupt("a slice is not followed by its end"))
    }

    #[inline(always)]
    fn argument(&self, mut annotation: &[u8]) -> Result<Argument<'_>> {
        let mut key = 0;
        let mut value = None;
        while !annotation.is_empty() {
            match take_field(&mut annotation)? {
                (field::annotation::NAME_IID, FieldValue::Varint(iid)) => key = iid,
                (field::annotation::BOOL, FieldValue::Varint(number)) => {
                    value = Some(Value::Bool(number != 0))
                }
                (field::annotation::UINT, FieldValue::Varint(number)) => {
                    value = Some(Value::Unsigned(number))
                }
                (field::annotation::INT, FieldValue::Varint(number)) => {
                    value = Some(Value::Signed(number as i64))
                }
                (field::annotation::DOUBLE, FieldValue::Fixed64(bits)) => {
                    value = Some(Value::Float(f64::from_bits(bits)))
                }
                (field::annotation::POINTER, FieldValue::Varint(number)) => {
                    value = Some(Value::Pointer(number))
                }
                (field::annotation::STRING_IID, FieldValue::Varint(iid)) => {
                    value = Some(Value::Text(self.texts.get(iid)?))
                }
                _ => {}
            }
        }
        match value {
            Some(value) => Ok(Argument::new(self.keys.get(key)?, value)),
            None => Err(Fault::Corrupt("an argument has no value")),
        }
    }
}

#[inline(always)]
fn bound_flow(mut legacy: &[u8]) -> Result<Option<FlowId>> {
    while !legacy.is_empty() {
        if let (field::legacy_event::BIND_ID, FieldValue::Varint(id)) = take_field(&mut legacy)? {
            return Ok(Some(FlowId(id)));
        }
    }
    Ok(None)
}
