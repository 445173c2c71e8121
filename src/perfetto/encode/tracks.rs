//! Tracks and their lanes as Perfetto's track descriptors.
//!
//! Each lane is a Perfetto track of its own. All but a process and a thread's first lane carry a
//! merge key, `KIND NUMBER TRACK`: it makes the viewer draw the lanes as one, and tells a reader
//! what they stand for.

use crate::event::{Track, TrackId, TrackKind, Unit};
use crate::perfetto::field;
use crate::perfetto::wire::Wire;

const ORDER_BY_RANK: u64 = 3;
const PROCESSES_BY_RANK: u64 = 1;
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

/// Makes Perfetto 57 and later sort processes by their rank. Earlier ones pass over it.
pub(super) fn write_order_of_processes(packet: &mut impl Wire) {
    packet.message(field::packet::TRACK_DESCRIPTOR, |out| {
        out.uint(field::descriptor::UUID, 0);
        out.uint(field::descriptor::PROCESS_ORDERING, PROCESSES_BY_RANK);
    });
}

/// Writes the descriptor of one lane into a packet. `pid` is set for a process and its children.
pub(super) fn write_descriptor(packet: &mut impl Wire, track: &Track, lane: u32, pid: Option<u32>) {
    packet.message(field::packet::TRACK_DESCRIPTOR, |out| {
        out.uint(field::descriptor::UUID, lane_uuid(track.id, lane));
        let name = track.name.as_str();
        let rank = |first: u64, number: u32| first + u64::from(number) % (FIRST_QUEUE_RANK - 1);
        let (kind, number, rank, parent, name) = match &track.kind {
            TrackKind::Process(process) => {
                out.message(field::descriptor::PROCESS, |out| {
                    out.uint(field::process::PID, process.pid.into());
                    process
                        .command
                        .iter()
                        .for_each(|word| out.bytes(field::process::CMDLINE, word.as_bytes()));
                    out.bytes(field::process::NAME, name.as_bytes());
                });
                if let Some(rank) = process.rank.filter(|&rank| i32::try_from(rank).is_ok()) {
                    out.uint(field::descriptor::SIBLING_ORDER_RANK, rank.into());
                }
                return;
            }
            // The viewer would take a real thread out of its group.
            TrackKind::Thread(tid) if lane == 0 && pid.is_none() => {
                ("thread", *tid, 0, track.parent, name)
            }
            TrackKind::Thread(tid) if lane == 0 => {
                out.message(field::descriptor::THREAD, |out| {
                    out.uint(field::thread::PID, pid.unwrap_or(0).into());
                    out.uint(field::thread::TID, (*tid).into());
                    out.bytes(field::thread::NAME, name.as_bytes());
                });
                // Two processes can have one pid, as before and after an exec.
                if let Some(parent) = track.parent {
                    out.uint(field::descriptor::PARENT_UUID, parent.0);
                }
                return;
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
        out.bytes(field::descriptor::NAME, name.as_bytes());
        if let Some(parent) = parent {
            out.uint(field::descriptor::PARENT_UUID, parent.0);
        }
        match track.kind {
            TrackKind::Counter(unit) => out.message(field::descriptor::COUNTER, |counter| {
                match unit_code(unit) {
                    Some(code) => counter.uint(field::counter::UNIT, code),
                    None => counter.bytes(field::counter::UNIT_NAME, unit.symbol().as_bytes()),
                }
            }),
            TrackKind::Device(_) => out.uint(field::descriptor::CHILD_ORDERING, ORDER_BY_RANK),
            _ => {}
        }
        out.uint(field::descriptor::SIBLING_ORDER_RANK, rank);
        if !matches!(track.kind, TrackKind::Counter(_) | TrackKind::Device(_)) {
            out.uint(field::descriptor::SIBLING_MERGE_BEHAVIOR, MERGE_BY_KEY);
        }
        out.bytes(
            field::descriptor::SIBLING_MERGE_KEY,
            format!("{kind} {number} {}", track.id.0).as_bytes(),
        );
    });
}
