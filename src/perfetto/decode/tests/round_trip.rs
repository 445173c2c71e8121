use std::io::Read;

use flate2::read::ZlibDecoder;
use prost::Message;

use super::random::{Log, random_trace};
use super::script::{slice, trace};
use crate::event::frame::FrameText;
use crate::event::{Argument, Event, Process, Report, Slice, TrackKind};
use crate::perfetto::decode::{ReadOutcome, read};
use crate::perfetto::proto::{InternedData, TracePacket};
use crate::perfetto::wire::{FieldValue, take_field};

#[test]
fn events_come_back_as_they_were_written() {
    for seed in 0..16 {
        let (file, written) = random_trace(seed, 300);
        let mut log = Log::default();
        let outcome = read(&mut &file[..], &mut log).unwrap();
        assert_eq!(outcome, ReadOutcome::default(), "seed {seed}");
        assert_eq!(log.repeated_tracks, 0, "seed {seed}");
        assert_eq!(log.lines.len(), written.lines.len(), "seed {seed}");
        for (process, lines) in &written.lines {
            assert_eq!(log.lines[process].len(), lines.len(), "seed {seed}");
            for (back, line) in log.lines[process].iter().zip(lines) {
                assert_eq!(back, line, "seed {seed}");
            }
        }
    }
}

/// The values of one field of a message, which must be length-delimited.
fn values(mut message: &[u8], number: u32) -> Vec<&[u8]> {
    let mut found = Vec::new();
    while !message.is_empty() {
        match take_field(&mut message).unwrap() {
            (field, FieldValue::Bytes(bytes)) if field == number => found.push(bytes),
            _ => {}
        }
    }
    found
}

/// Checks a packet and those inside it, and returns how many there were.
fn check_against_prost(bytes: &[u8]) -> usize {
    let packet = TracePacket::decode(bytes).unwrap();
    let again = packet.encode_to_vec();
    if let [ours] = values(bytes, 12)[..] {
        // Definitions come last, and in order of first use where prost sorts them by list.
        assert_eq!(again.len(), bytes.len());
        let (head, theirs) = again.split_at(bytes.len() - ours.len());
        assert_eq!(head, &bytes[..head.len()]);
        assert_eq!(InternedData::decode(ours), InternedData::decode(theirs));
    } else {
        assert_eq!(again, bytes, "{packet:?}");
    }
    let mut inner = Vec::new();
    if let Some(deflated) = &packet.compressed_packets {
        let mut inflater = ZlibDecoder::new(&deflated[..]);
        inflater.read_to_end(&mut inner).unwrap();
    }
    let inner = values(&inner, 1).into_iter().map(check_against_prost);
    1 + inner.sum::<usize>()
}

#[test]
fn every_packet_is_what_prost_would_write() {
    for seed in 100..120 {
        let (file, _) = random_trace(seed, 300);
        let packets: usize = values(&file, 1).into_iter().map(check_against_prost).sum();
        assert!(packets > 300, "seed {seed}");
    }
}

#[test]
fn a_file_cut_at_any_byte_yields_its_whole_chunks() {
    let file = trace(|script| {
        let process = script.process("app", Process::default());
        let thread = script.track(process, "main", TrackKind::Thread(1));
        for time in 0..3 {
            script.slice(slice(thread, "hip_api", "call", time, time + 1));
            script.flush();
        }
        script.finish(process, Report::default());
    });
    let ends: Vec<_> = (values(&file, 1).iter())
        .map(|packet| packet.as_ptr_range().end.addr() - file.as_ptr().addr())
        .collect();
    assert_eq!(ends.len(), 5);

    let count = |bytes: &[u8]| {
        let mut slices = 0;
        let mut sink = |event: Event<'_>| slices += usize::from(matches!(event, Event::Slice(_)));
        let outcome = read(&mut &bytes[..], &mut sink).unwrap();
        (slices, outcome.cut_off, outcome.unfinished.len())
    };
    for length in 2..file.len() {
        let slices = ends[1..].iter().filter(|&&end| end <= length).count();
        let expected = (slices, !ends.contains(&length), slices.min(1));
        assert_eq!(count(&file[..length]), expected, "cut at {length}");
        // What a machine's crash leaves: the file has its length, but not its last pages.
        if length >= ends[0] && file[length] != 0 {
            let padded = [&file[..length], &[0; 4096]].concat();
            assert_eq!(count(&padded), (slices, true, slices.min(1)), "{length}");
        }
    }
    assert_eq!(count(&file), (3, false, 0));
}

#[test]
fn files_joined_by_cat_read_as_one() {
    let (first, one) = random_trace(1, 50);
    let (second, other) = random_trace(2, 50);
    let mut log = Log::default();
    read(&mut first.as_slice().chain(&second[..]), &mut log).unwrap();
    let both = one.lines.into_iter().chain(other.lines).collect();
    assert!(log.lines == both);
}

#[test]
fn cpu_samples_come_back_on_their_own_threads_though_two_processes_have_one_pid() {
    let stacks = [
        "f at /a.py:7\ng in /lib/b.so\n(more frames)",
        "f at /a.py:8",
        "",
        "a in \n at :0",
    ];
    let mut written = Vec::new();
    let file = trace(|script| {
        let threads = [(); 2].map(|()| {
            let process = script.process("twin", Process::default());
            script.track(process, "main", TrackKind::Thread(5))
        });
        for (time, stack) in (10..).zip(stacks.iter().cycle().take(12)) {
            let thread = threads[time as usize % 3 % 2];
            let name = FrameText::innermost_function(stack);
            script.event(Event::Instant(&Slice {
                args: &[Argument::new("stack", *stack)],
                ..slice(thread, "cpu_sample", name, time, time)
            }));
            written.push((thread, time, stack.to_string()));
        }
    });
    let mut found = Vec::new();
    let mut note = |event: Event<'_>| {
        if let Event::Instant(it) = event {
            found.push((it.track, it.start, it.args[0].value.to_string()));
        }
    };
    read(&mut &file[..], &mut note).unwrap();
    assert_eq!(found, written);
}
