//! Tracks and their lanes as Perfetto's track descriptors.
//!
//! Each lane is a Perfetto track of its own. All but a process and a thread's first lane carry a
//! merge key, `KIND NUMBER TRACK`: it makes the viewer draw the lanes as one, and tells a reader
//! what they stand for.

use crate::event::{Track, TrackId, TrackKind, Unit};
use crate::perfetto::wire::Wire;

const ORDER_BY_RANK: u64 = 3;
const MERGE_BY_KEY: u64 = 3;
/// Under a device come ranges, then streams, queues and counters.
const FIRST_STREAM_RANK: u64 = 1;
const FIRST_QUEUE_RANK: u64 = 1 << 29;
const COUNTER_RANK: u64 = 1 << 30;

pub(crate) fn lane_uuid(track: TrackId, lane: u32) -> u64 {
    track.0.wrapping_add(u64::from(lane) << 32)
}

/// Perfetto's number for the unit. One that has none goes by its symbol.
pub(crate) fn unit_code(unit: Unit) -> Option<u64> {
    match unit {
        Unit::Nanoseconds => Some(1),
        Unit::Count => Some(2),
        Unit::Bytes => Some(3),
        _ => None,
    }
}

/// Writes the descriptor of one lane into a packet. `pid` is that of the track's process.
pub(super) fn write_descriptor(packet: &mut impl Wire, track: &Track, lane: u32, pid: u32) {
    packet.message(60, |out| {
        out.uint(1, lane_uuid(track.id, lane));
        let name = track.name.as_str();
        let rank = |first: u64, number: u32| first + u64::from(number) % (FIRST_QUEUE_RANK - 1);
        let (kind, number, rank, parent, name) = match &track.kind {
            TrackKind::Process(process) => {
                return out.message(3, |out| {
                    out.uint(1, pid.into());
                    process
                        .command
                        .iter()
                        .for_each(|word| out.bytes(2, word.as_bytes()));
                    out.bytes(6, name.as_bytes());
                });
            }
            TrackKind::Thread(tid) if lane == 0 => {
                out.message(4, |out| {
                    out.uint(1, pid.into());
                    out.uint(2, (*tid).into());
                    out.bytes(5, name.as_bytes());
                });
                // Two processes can have one pid, as before and after an exec.
                return track
                    .parent
                    .into_iter()
                    .for_each(|parent| out.uint(5, parent.0));
            }
            TrackKind::Thread(tid) => ("thread", *tid, 0, Some(track.id), "overlapping"),
            TrackKind::Device(number) => ("device", *number, 0, track.parent, name),
            TrackKind::Stream(number) => (
                "stream",
                *number,
                rank(FIRST_STREAM_RANK, *number),
                track.parent,
                name,
            ),
            TrackKind::Queue(number) => (
                "queue",
                *number,
                rank(FIRST_QUEUE_RANK, *number),
                track.parent,
                name,
            ),
            TrackKind::Counter(_) => ("counter", 0, COUNTER_RANK, track.parent, name),
            TrackKind::Other => ("other", 0, 0, track.parent, name),
        };
        out.bytes(2, name.as_bytes());
        if let Some(parent) = parent {
            out.uint(5, parent.0);
        }
        match track.kind {
            TrackKind::Counter(unit) => out.message(8, |counter| match unit_code(unit) {
                Some(code) => counter.uint(3, code),
                None => counter.bytes(6, unit.symbol().as_bytes()),
            }),
            TrackKind::Device(_) => out.uint(11, ORDER_BY_RANK),
            _ => {}
        }
        out.uint(12, rank);
        if !matches!(track.kind, TrackKind::Counter(_) | TrackKind::Device(_)) {
            out.uint(15, MERGE_BY_KEY);
        }
        out.bytes(16, format!("{kind} {number} {}", track.id.0).as_bytes());
    });
}
