//! Scripted traces, held against their golden dumps and read by Perfetto's importer.
//!
//! To accept a change: `ROCFETTO_BLESS=1 cargo test --test golden`, then read the diff.

mod scenarios;
mod script;

use std::path::Path;

use rocfetto::dump::{Detail, Dump};
use script::{Expected, ORIGIN, Script};
use testbed::{Perfetto, Run};

/// The dump is checked last, so that a trace that Perfetto reads wrongly cannot be blessed.
fn check(name: &str, script: fn(&mut Script)) {
    let (trace, expected) = Script::run(script);
    let has_times = expected.slices.iter().all(|(_, time)| time.is_some());
    let run = Run::new();
    let perfetto = Perfetto::load(run.write("golden.perfetto-trace", &trace));
    assert_eq!(as_imported(perfetto.check(), has_times), expected);

    let detail = if has_times {
        Detail::Full
    } else {
        Detail::NoTimes
    };
    let dumps = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden/dumps");
    let dump = Dump::from_bytes(&trace, detail).unwrap();
    dump.assert_golden(dumps.join(format!("{name}.txt")));
}

fn as_imported(trace: &Perfetto, with_times: bool) -> Expected {
    let time = |row: &testbed::Row, column| row.int(column) as u64 - ORIGIN;
    let slices =
        trace.query("SELECT name, ts, ts + dur AS te FROM slice WHERE category != 'rocfetto'");
    let arrows = trace.query(
        "SELECT launch.name AS launch, work.name AS work
         FROM flow JOIN slice launch ON launch.id = slice_out JOIN slice work ON work.id = slice_in",
    );
    let samples =
        trace.query("SELECT name, ts, value FROM counter JOIN track ON track.id = track_id");
    let expected = Expected {
        slices: (slices.iter())
            .map(|row| {
                let times = with_times.then(|| (time(row, "ts"), time(row, "te")));
                (row.text("name").into(), times)
            })
            .collect(),
        arrows: (arrows.iter())
            .map(|row| (row.text("launch").into(), row.text("work").into()))
            .collect(),
        samples: (samples.iter())
            .map(|row| (row.text("name").into(), time(row, "ts"), row.real("value")))
            .collect(),
    };
    expected.sorted()
}

scenarios::test_each_with!(check);
