use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::read::ZlibDecoder;
use flate2::write::ZlibEncoder;
use prost::Message;

use super::random::{Log, random_trace};
use super::script::{slice, trace};
use crate::event::{Argument, Process, Slice, TrackKind};
use crate::perfetto::chunk::TraceId;
use crate::perfetto::decode::read;
use crate::perfetto::proto::{Trace, TracePacket};

fn assert_refused(file: &[u8], cause: &str) {
    let error = read(&mut &file[..], &mut Log::default()).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::InvalidData);
    assert!(error.to_string().contains(cause), "{error}");
}

fn chunk(packets: &[u8], starts_group: bool) -> Vec<u8> {
    let mut deflater = ZlibEncoder::new(Vec::new(), Compression::fast());
    deflater.write_all(packets).unwrap();
    let packet = vec![TracePacket {
        trusted_packet_sequence_id: Some(300),
        sequence_flags: Some(starts_group.into()),
        compressed_packets: Some(deflater.finish().unwrap()),
        ..TracePacket::default()
    }];
    Trace { packet }.encode_to_vec()
}

fn file_of(packets: &[u8]) -> Vec<u8> {
    [TraceId::random().header(), chunk(packets, true)].concat()
}

/// The packets of all chunks of a file.
fn inflated(file: &[u8]) -> Vec<u8> {
    let mut packets = Vec::new();
    for outer in &Trace::decode(file).unwrap().packet[1..] {
        let mut inflater = ZlibDecoder::new(outer.compressed_packets());
        inflater.read_to_end(&mut packets).unwrap();
    }
    packets
}

fn one_slice(args: &[Argument<'_>], depth: usize) -> Vec<u8> {
    trace(|script| {
        let mut track = script.process("app", Process::default());
        for _ in 1..depth {
            track = script.track(track, "inner", TrackKind::Other);
        }
        script.slice(Slice {
            args,
            ..slice(track, "category", "name", 10, 20)
        });
    })
}

/// The packets are: snapshot, metadata, process, track, begin, end.
fn edited(edit: impl FnOnce(&mut Vec<TracePacket>)) -> Vec<u8> {
    let mut trace = Trace::decode(&inflated(&one_slice(&[], 2))[..]).unwrap();
    edit(&mut trace.packet);
    file_of(&trace.encode_to_vec())
}

#[test]
fn other_files_are_named_for_what_they_are() {
    assert_refused(b"", "empty");
    assert_refused(b"Name,Calls\n", "not a Perfetto trace");
    assert_refused(&inflated(&one_slice(&[], 2)), "traces of other tools");
    let newer = edited(|packets| {
        let bundle = packets[1].metadata_bundle.as_mut().unwrap();
        bundle.metadata[0].string_value = Some("2".into());
    });
    assert_refused(&newer, "format version 2, and this rocfetto reads up to 1");
}

#[test]
fn damage_is_reported_with_its_place() {
    let mut file = one_slice(&[], 2);
    file[60] ^= 0x55;
    assert_refused(&file, "at byte 26: its compressed data is damaged");
    let orphan = [TraceId::random().header(), chunk(&[], false)].concat();
    assert_refused(&orphan, "lacks the start of its group");

    let without = |index| edited(|packets| drop(packets.remove(index)));
    assert_refused(&without(1), "a process has no metadata");
    assert_refused(&without(2), "before its parent");
    assert_refused(&without(3), "unknown track");
    assert_refused(&without(4), "no known type");
    assert_refused(&without(5), "not followed by its end");
    let unnamed = edited(|packets| packets[4].interned_data = None);
    assert_refused(&unnamed, "not defined");
    let backwards = edited(|packets| packets[5].timestamp = Some(u64::MAX));
    assert_refused(&backwards, "ends before it begins");
    let own_parent = edited(|packets| {
        let mut again = packets[3].clone();
        let track = again.track_descriptor.as_mut().unwrap();
        track.parent_uuid = track.uuid;
        packets.push(again);
    });
    assert_refused(&own_parent, "two tracks have the same id");
}

#[test]
fn limits_hold() {
    assert_refused(&file_of(&vec![0; 33 << 20]), "inflated chunk is larger");
    let endless = [&TraceId::random().header()[..], b"\x0a\xff\xff\xff\xff\x7f"].concat();
    assert_refused(&endless, "a chunk is larger than the limit of 32 MiB");
    assert_refused(&file_of(&chunk(&[], true)), "holds another chunk");

    read(&mut &one_slice(&[], 16)[..], &mut Log::default()).unwrap();
    assert_refused(&one_slice(&[], 17), "deeper than the limit of 16");
    let args = vec![Argument::new("key", true); 65_537];
    assert_refused(&one_slice(&args, 2), "limit of 65536 arguments");
    let wordy = edited(|packets| {
        packets[3].track_descriptor.as_mut().unwrap().name = Some("x".repeat(5 << 20));
    });
    assert_refused(&wordy, "a description is larger than the limit of 4 MiB");
}

/// Deflate's checksum would catch nearly every change to a file, so this changes what is inside.
/// `Log` panics if an event comes before its track.
#[test]
fn mutated_packets_never_panic() {
    let mut accepted = 0;
    let mut refused = 0;
    for seed in 0..30 {
        let packets = inflated(&random_trace(seed, 1).0);
        let rng = &mut fastrand::Rng::with_seed(seed);
        for _ in 0..50 {
            let mut packets = packets.clone();
            for _ in 0..rng.u8(1..4) {
                *rng.choice(&mut packets).unwrap() ^= 1 << rng.u8(..8);
            }
            match read(&mut &file_of(&packets)[..], &mut Log::default()) {
                Ok(_) => accepted += 1,
                Err(_) => refused += 1,
            }
        }
    }
    assert!(accepted > 100 && refused > 100, "{accepted} {refused}");
}
