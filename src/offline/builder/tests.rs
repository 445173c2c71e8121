use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;
use crate::event::Event;

#[test]
fn the_sorter_agrees_with_a_stable_sort() {
    for seed in 0..20 {
        let rng = &mut Rng::with_seed(seed);
        let mut sorter = Sorter::new(rng.usize(1..50_000));
        let mut expected = Vec::new();
        for number in 0..500_u32 {
            let position = SpanPosition {
                start: rng.u64(..20),
                end: rng.u64(20..23),
                is_work: false,
                serial: 0,
            };
            let repeats = if number == 7 { 30_000 } else { rng.usize(..9) };
            let bytes: Box<[u8]> = number.to_le_bytes().repeat(repeats).into();
            expected.push((position.order(), bytes.clone()));
            sorter.push(StoredSpan { position, bytes }).unwrap();
        }
        expected.sort_by_key(|(order, _)| *order);
        let mut sorted = sorter.finish().unwrap();
        for next in expected {
            let found = sorted.next().unwrap().unwrap();
            assert_eq!((found.position.order(), found.bytes), next, "seed {seed}");
        }
        assert!(sorted.next().unwrap().is_none());
    }
}

struct Planted {
    process: usize,
    is_work: bool,
    id: u64,
    start: u64,
}

/// Two processes, each with a thread and then a stream.
fn two_processes() -> Layout {
    let mut layout = Layout::default();
    for process in 0..2 {
        layout.processes.push(LayoutProcess {
            name: String::new(),
            process: Process::default(),
            devices: vec![(0, String::new())],
            lost: 0,
        });
        for (device, kind) in [
            (None, TrackKind::Thread(1)),
            (Some(0), TrackKind::Stream(0)),
        ] {
            layout.tracks.push(LayoutTrack {
                process,
                device,
                kind,
                name: String::new(),
            });
        }
    }
    layout
}

/// By the index of the work, that of its launch.
fn built_arrows(spans: &[Planted], run_bytes: usize) -> BTreeMap<usize, usize> {
    let mut builder = TraceBuilder::with_run_bytes(run_bytes, run_bytes);
    for (index, span) in spans.iter().enumerate() {
        let input = InputSpan {
            track: 2 * span.process + usize::from(span.is_work),
            shape: if span.is_work {
                Shape::Work
            } else {
                Shape::Slice
            },
            category: String::new(),
            name: index.to_string(),
            args: SpanArgs(vec![(argument::CORR_ID.into(), Scalar::Unsigned(span.id))]),
        };
        builder.add(span.start, span.start + 1, &input).unwrap();
    }
    let mut launches = BTreeMap::new();
    let mut arrows = BTreeMap::new();
    let mut sink = |event: Event<'_>| {
        if let Event::Slice(slice) = event {
            let index: usize = slice.name.parse().unwrap();
            launches.extend(slice.flow_out.map(|flow| (flow, index)));
            arrows.extend(slice.flow_in.map(|flow| (index, launches[&flow])));
        }
    };
    builder.finish(&two_processes(), &mut sink).unwrap();
    arrows
}

#[test]
fn work_is_joined_to_the_latest_earlier_call_of_its_process_and_id() {
    for seed in 0..20 {
        let rng = &mut Rng::with_seed(seed);
        let plant = |_| Planted {
            process: rng.usize(..2),
            is_work: rng.bool(),
            id: rng.u64(..40),
            start: rng.u64(..30),
        };
        let spans: Vec<_> = (0..400).map(plant).collect();
        let mut expected = BTreeMap::new();
        for (index, work) in spans.iter().enumerate().filter(|(_, span)| span.is_work) {
            let calls = spans.iter().enumerate().filter(|(_, call)| {
                !call.is_work
                    && (call.process, call.id) == (work.process, work.id)
                    && call.start < work.start
            });
            // Of calls at one time, the later ones lie inside the first.
            let latest = calls.min_by_key(|(_, call)| std::cmp::Reverse(call.start));
            expected.extend(latest.map(|(launch, _)| (index, launch)));
        }
        assert_eq!(
            built_arrows(&spans, rng.usize(500..30_000)),
            expected,
            "seed {seed}"
        );
    }
}
