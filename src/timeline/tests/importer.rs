//! Whatever the order, ties and overlaps, Perfetto's importer must see the times that went in.

use std::collections::BTreeSet;

use fastrand::Rng;
use testbed::{Perfetto, Run};

use super::*;
use crate::perfetto::TraceWriter;
use crate::spool::record::Time;

#[derive(Default)]
struct Expected {
    slices: BTreeSet<(String, u64, u64)>,
    arrows: BTreeSet<(String, String)>,
}

/// Times are drawn from so few values that most slices tie with or overlap another.
fn play<S: Sink>(seed: u32, sink: S, expected: &mut Expected) -> S {
    let mut rng = Rng::with_seed(seed.into());
    let mut stage = Stage::with(sink, seed);
    let tid = seed * 10;
    let mut now = 100;
    let mut open = Vec::<(String, u64)>::new();
    let mut launched = Vec::<(u64, String, u64)>::new();
    let told_share = rng.u32(..3);
    for step in 0..400 {
        let name = format!("{seed}.{step}");
        let start = now - 20 + rng.u64(..25);
        let end = start + rng.u64(..12);
        match rng.u32(..8 + told_share * 3) {
            0..=2 => {
                now += 1;
                stage.begin(tid, &name, now, launches(step + 1));
                launched.push((step + 1, name.clone(), now));
                open.push((name, now));
            }
            3..=5 if !open.is_empty() => {
                let index = if rng.u32(..8) == 0 {
                    rng.usize(..open.len())
                } else {
                    open.len() - 1
                };
                let (name, began) = open.remove(index);
                now += rng.u64(..3);
                stage.end(tid, began, now);
                expected.slices.insert((name, began, now));
            }
            6 if !launched.is_empty() => {
                let (id, launch, began) =
                    rng.choice(launched.iter().rev().take(5)).unwrap().clone();
                let start = start.max(began + 1);
                stage.kernel(&name, work(id, start, end.max(start)));
                expected.arrows.insert((launch, name.clone()));
                expected.slices.insert((name, start, end.max(start)));
            }
            7 => {
                now += 1;
                stage.record(
                    tid,
                    RecordKind::Instant {
                        time: Time::Ticks(now),
                        links: Links::default(),
                    },
                    "host",
                    &name,
                );
                expected.slices.insert((name, now, now));
            }
            8.. => {
                stage.record(
                    tid,
                    RecordKind::Complete {
                        start,
                        end,
                        links: Links::default(),
                    },
                    "host",
                    &name,
                );
                expected.slices.insert((name, start, end));
            }
            _ => {}
        }
        if rng.u32(..10) == 0 {
            stage.advance(step * SECOND);
        }
        if rng.u32(..100) == 0 {
            stage.script.save_and_restore();
        }
    }
    expected
        .slices
        .extend(open.into_iter().map(|(name, began)| (name, began, now + 1)));
    stage.finish(now + 1).0
}

#[test]
fn the_importer_sees_every_slice_and_arrow_as_it_was_recorded() {
    let run = Run::new();
    let mut expected = Expected::default();
    let path = run.path("random.perfetto-trace");
    let mut writer = TraceWriter::new(std::fs::File::create(&path).unwrap()).unwrap();
    for seed in 1..=60 {
        writer = play(seed, writer, &mut expected);
    }
    writer.flush().unwrap();

    let trace = Perfetto::load(path);
    let rows = trace
        .check()
        .query("SELECT name, ts, ts + dur AS end FROM slice");
    let slices: BTreeSet<_> = rows
        .iter()
        .map(|row| {
            (
                row.text("name").to_owned(),
                row.int("ts") as u64,
                row.int("end") as u64,
            )
        })
        .collect();
    let wrong: Vec<_> = slices
        .symmetric_difference(&expected.slices)
        .take(20)
        .collect();
    assert!(wrong.is_empty() && rows.len() == slices.len(), "{wrong:?}");

    let rows = trace.query(
        "SELECT source.name AS source, target.name AS target
         FROM flow JOIN slice source ON source.id = slice_out JOIN slice target ON target.id = slice_in",
    );
    let arrows: BTreeSet<_> = rows
        .iter()
        .map(|row| (row.text("source").to_owned(), row.text("target").to_owned()))
        .collect();
    assert!(arrows == expected.arrows && rows.len() == arrows.len() && arrows.len() > 1000);
}

#[test]
fn told_slices_nest_on_their_thread_in_either_order() {
    let spans = [
        ("step", 100, 200),
        ("first", 100, 150),
        ("inner", 100, 100),
        ("second", 150, 200),
    ];
    let run = Run::new();
    let path = run.path("told.perfetto-trace");
    let mut stage = Stage::with(
        TraceWriter::new(std::fs::File::create(&path).unwrap()).unwrap(),
        1,
    );
    for (tid, order) in [(1, [0, 1, 2, 3]), (2, [2, 1, 3, 0])] {
        for (name, start, end) in order.map(|index| spans[index]) {
            stage.record(
                tid,
                RecordKind::Complete {
                    start,
                    end,
                    links: Links::default(),
                },
                "host",
                name,
            );
        }
    }
    stage.finish(300).0.flush().unwrap();

    let rows = Perfetto::load(path).query(
        "SELECT group_concat(name || depth, ' ') AS nesting
         FROM (SELECT slice.name, depth, utid FROM slice JOIN thread_track t ON t.id = track_id ORDER BY ts, depth)
         GROUP BY utid",
    );
    let nestings: Vec<_> = rows.iter().map(|row| row.text("nesting")).collect();
    assert_eq!(nestings, ["step0 first1 inner2 second1"; 2]);
}
