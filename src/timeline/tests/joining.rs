//! Launches, their work and their ranges find each other, in bounded memory.

use super::*;
use crate::spool::record::{StreamKey, Subject, Time};

fn on_stream(id: u64, stream: u64) -> Links {
    Links {
        stream: Some(StreamKey(0x1000 + stream)),
        ..launches(id)
    }
}

#[test]
fn work_may_come_before_its_launch_or_without_one() {
    let mut stage = Stage::new();
    stage.kernel("early", work(1, 200, 300));
    stage.kernel("orphan", work(2, 300, 400));
    stage.kernel(
        "id zero",
        Work {
            correlation: None,
            ..work(0, 400, 500)
        },
    );
    stage.kernel(
        "during a pause",
        Work {
            needs_launch: true,
            ..work(3, 500, 600)
        },
    );
    stage.call("launch", 100, 150, launches(1));
    let (seen, report) = stage.finish(1000);

    let flow = seen.only("host", "launch").flow_out;
    assert!(flow.is_some());
    let flows: Vec<_> = seen
        .of("kernel_dispatch")
        .map(|kernel| kernel.flow_in)
        .collect();
    assert_eq!((flows, report.unlinked), (vec![flow, None, None], 2));
}

#[test]
fn work_waits_for_a_launch_that_the_writer_has_yet_to_read() {
    let mut stage = Stage::new();
    stage.kernel("early", work(1, 200, 300));
    stage.kernel("orphan", work(2, 300, 400));
    for seconds in 1..5 {
        (stage
            .script
            .advance_while_behind(seconds * SECOND, &mut stage.sink))
        .unwrap();
    }
    stage.call("launch", 100, 150, launches(1));
    stage.advance(5 * SECOND);
    let arrows: Vec<_> = (stage.sink.of("kernel_dispatch"))
        .map(|kernel| kernel.flow_in.is_some())
        .collect();
    assert_eq!(arrows, [true, false]);
    assert_eq!(stage.finish(6 * SECOND).1.missing, []);
}

/// A thread that records little fills its block slowly, so a writer that is behind reads that
/// block's last work long before the launches of the same moment.
#[test]
fn work_waits_for_its_launch_while_other_work_passes() {
    let mut stage = Stage::new();
    let (early, all) = (2_000, 20_000);
    let kernel = |id| work(id, id * MICRO + 200, id * MICRO + 300);
    for id in all - early + 1..=all {
        stage.kernel("read early", kernel(id));
    }
    for id in 1..=all {
        stage.call("launch", id * MICRO, id * MICRO + 100, launches(id));
        if id <= all - early {
            stage.kernel("read in order", kernel(id));
        }
    }
    let (_, report) = stage.finish(SECOND);
    assert_eq!((report.kernels, report.unlinked), (all, 0));
    assert_eq!(report.missing, []);
}

#[test]
fn a_launch_outlives_a_hundred_thousand_later_ones() {
    let mut stage = Stage::new();
    stage.call("slow", 10, 20, on_stream(1, 1));
    stage.call("hung", 30, 40, on_stream(2, 2));
    for id in 3..100_000 {
        stage.call("quick", id * 100, id * 100 + 10, launches(id));
        stage.kernel("quick", work(id, id * 100 + 20, id * 100 + 50));
    }
    assert!(stage.script.save_and_restore() < 1 << 20);
    stage.kernel("slow", work(1, 25, 10_000_000));
    let (seen, report) = stage.finish(0);
    assert_eq!(
        seen.only("kernel_dispatch", "slow").flow_in,
        seen.only("host", "slow").flow_out
    );
    assert_eq!(report.unlinked, 0);
    assert_eq!(
        report
            .missing
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>(),
        ["1 launch of hung on stream 2"]
    );
}

#[test]
fn launches_whose_work_never_comes_are_counted_in_bounded_memory() {
    let mut stage = Stage::new();
    for id in 1..=100_000 {
        stage.call(
            ["a", "b"][id as usize % 2],
            id * 100,
            id * 100 + 10,
            on_stream(id, id % 2),
        );
    }
    assert!(stage.script.save_and_restore() < 2 << 20);
    let counts: Vec<_> = stage
        .finish(0)
        .1
        .missing
        .iter()
        .map(|work| work.count)
        .collect();
    assert_eq!(counts, [50_000, 50_000]);
}

#[test]
fn hundreds_of_streams_share_a_track() {
    let mut stage = Stage::new();
    for id in 1..=500 {
        stage.call("launch", id * 100, id * 100 + 10, on_stream(id, id));
        let queue = QueueKey {
            device: 0,
            queue: id as u32 % 4,
        };
        stage.kernel(
            &format!("k{id}"),
            Work {
                queue,
                ..work(id, id * 100 + 20, id * 100 + 50)
            },
        );
    }
    stage.record(
        1,
        RecordKind::Named(Subject::Stream(StreamKey(0x1000 + 400))),
        "",
        "all-reduce",
    );
    let (seen, _) = stage.finish(0);
    let track = |name| seen.track_of(seen.only("kernel_dispatch", name));
    assert_eq!(
        ["k16", "k17", "k400"].map(track),
        ["Stream 16", "Other streams", "Stream 400: all-reduce"]
    );
    assert!(
        seen.only("kernel_dispatch", "k17")
            .args
            .contains(&"stream=17".into())
    );
}

#[test]
fn a_range_is_projected_over_the_work_launched_inside_it() {
    let mut stage = Stage::new();
    let projected = Links {
        projected: true,
        ..Links::default()
    };
    stage.begin(1, "step", 100, projected);
    stage.call("launch", 110, 120, launches(1));
    stage.record(
        1,
        RecordKind::RangeStart {
            time: Time::Ticks(130),
            id: 7,
            links: projected,
        },
        "host",
        "request",
    );
    stage.call(
        "graph",
        140,
        150,
        Links {
            launches: Launches::Perhaps,
            ..launches(2)
        },
    );
    stage.end(1, 100, 160);
    stage.call("launch", 170, 180, launches(3));
    stage.record(
        2,
        RecordKind::RangeEnd {
            time: Time::Ticks(190),
            id: 7,
        },
        "",
        "",
    );
    stage.call("idle", 200, 210, projected);
    stage.call("launch", 220, 230, launches(4));
    stage.advance(10 * SECOND);
    for (id, start) in [(1, 1000), (2, 2000), (2, 3000), (3, 4000), (4, 5000)] {
        stage.kernel("kernel", work(id, start, start + 500));
    }
    let (seen, _) = stage.finish(0);
    let spans: Vec<_> = seen
        .of("marker_projection")
        .map(|range| (range.name.as_str(), range.start, range.end))
        .collect();
    assert_eq!(spans, [("step", 1000, 3500), ("request", 2000, 4500)]);
}

#[test]
fn what_is_open_at_the_end_is_unfinished() {
    let mut stage = Stage::new();
    stage.begin(1, "outer", 100, Links::default());
    stage.begin(1, "hipDeviceSynchronize", 200, waits());
    stage.record(
        2,
        RecordKind::RangeStart {
            time: Time::Ticks(300),
            id: 1,
            links: Links::default(),
        },
        "host",
        "range",
    );
    stage.script.save_and_restore();
    let (seen, report) = stage.finish(900);
    for name in ["outer", "hipDeviceSynchronize", "range"] {
        let slice = seen.only("host", name);
        assert_eq!(
            (slice.end, &slice.args[..]),
            (900, &["unfinished=true".to_owned()][..])
        );
    }
    assert_eq!((report.unfinished, report.host_slices), (3, 3));
}

#[test]
fn damaged_records_never_panic() {
    let mut rng = fastrand::Rng::with_seed(4);
    let mut stage = Stage::with(|_: Event<'_>| {}, 1);
    for round in 0..20_000 {
        let length = rng.u64(1..12);
        let header = (rng.u64(..) & !(0xfff << 12)) | length << 12;
        let mut word = |_| [rng.u64(..), rng.u64(..4), u64::MAX - rng.u64(..2)][rng.usize(..3)];
        let words: Vec<u64> = [header]
            .into_iter()
            .chain((1..length).map(&mut word))
            .collect();
        stage.script.feed(1, &words, &mut stage.sink).unwrap();
        if round % 100 == 0 {
            stage.advance(round * 10 * MILLI);
        }
    }
    assert!(stage.finish(u64::MAX).1.lost > 0);
}
