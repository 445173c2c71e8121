//! The packets inside a chunk. Frequent ones are decoded in place, and the others by prost.

use prost::Message;

use super::{Fault, Result, limits};
use crate::perfetto::field;
use crate::perfetto::proto::TracePacket;
use crate::perfetto::wire::{FieldValue, take_field};

/// A `TracePacket` whose inner messages are not decoded yet.
#[derive(Default)]
pub(super) struct Packet<'a> {
    pub(super) timestamp: u64,
    pub(super) track_event: Option<&'a [u8]>,
    pub(super) perf_sample: Option<&'a [u8]>,
    pub(super) interned_data: Option<&'a [u8]>,
    pub(super) metadata_bundle: Option<&'a [u8]>,
    /// There is more, which [`Packet::decode`] gives.
    pub(super) has_rare_fields: bool,
    bytes: &'a [u8],
}

impl<'a> Packet<'a> {
    /// Takes the first packet off the front of a chunk.
    #[inline(always)]
    pub(super) fn take(chunk: &mut &'a [u8]) -> Result<Self> {
        let (field::trace::PACKET, FieldValue::Bytes(mut bytes)) = take_field(chunk)? else {
            return Err(Fault::Corrupt("it holds something that is no packet"));
        };
        let mut packet = Self {
            bytes,
            ..Self::default()
        };
        while !bytes.is_empty() {
            match take_field(&mut bytes)? {
                (field::packet::TIMESTAMP, FieldValue::Varint(timestamp)) => {
                    packet.timestamp = timestamp
                }
                (field::packet::SEQUENCE_ID | field::packet::CLOCK_ID, _) => {}
                (field::packet::PERF_SAMPLE, FieldValue::Bytes(sample)) => {
                    packet.perf_sample = Some(sample)
                }
                (field::packet::TRACK_EVENT, FieldValue::Bytes(event)) => {
                    packet.track_event = Some(event)
                }
                (field::packet::INTERNED_DATA, FieldValue::Bytes(definitions)) => {
                    packet.interned_data = Some(definitions)
                }
                (field::packet::COMPRESSED_PACKETS, _) => {
                    return Err(Fault::Corrupt("it holds another chunk"));
                }
                (field::packet::METADATA_BUNDLE, FieldValue::Bytes(bundle)) => {
                    packet.metadata_bundle = Some(bundle);
                    packet.has_rare_fields = true;
                }
                _ => packet.has_rare_fields = true,
            }
        }
        Ok(packet)
    }

    #[cold]
    pub(super) fn decode(&self) -> Result<TracePacket> {
        if self.bytes.len() > limits::DESCRIPTION_BYTES {
            return Err(limits::exceeded("a description", limits::DESCRIPTION_BYTES));
        }
        TracePacket::decode(self.bytes).map_err(|_| Fault::Corrupt("a packet does not decode"))
    }
}
