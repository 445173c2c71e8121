//! Real HIP programs on AMD's runtimes, held against the virtual GPU's ground truth.

mod command;
mod habits;
mod kernels;
mod machines;
mod skew;

use std::path::Path;

use testbed::{Command, PROGRAM_KERNELS, Perfetto, Run, Work};

const ROCFETTO: &str = env!("CARGO_BIN_EXE_rocfetto");

/// `rocfetto run` on a program.
fn traced(run: &Run, source: &str, program: &Path) -> Command {
    let mut command = run.launcher(ROCFETTO, &["--device-source", source]);
    command.arg(program);
    command
}

/// A kernel as Perfetto sees it, with the call that its one arrow comes from.
#[derive(Debug)]
struct Kernel {
    name: String,
    start: i64,
    duration: i64,
    track: String,
    launch: String,
    launch_start: i64,
    /// Which call of that name it is, from 1.
    launch_number: i64,
}

/// The program's own kernels in order of time. Each must have exactly one arrow.
fn kernels(trace: &Perfetto) -> Vec<Kernel> {
    let rows = trace.query(&format!(
        "WITH call AS (SELECT *, row_number() OVER (PARTITION BY name ORDER BY ts) AS number
                       FROM slice WHERE category = 'hip_api')
         SELECT kernel.name, kernel.ts, kernel.dur, track.name AS track, count(*) AS arrows,
                call.name AS launch, call.ts AS launch_ts, call.number
         FROM (SELECT * FROM {PROGRAM_KERNELS}) kernel JOIN track ON track.id = kernel.track_id
              JOIN flow ON slice_in = kernel.id JOIN call ON call.id = slice_out
         GROUP BY kernel.id ORDER BY kernel.ts"
    ));
    assert_eq!(
        rows.len(),
        trace.count(PROGRAM_KERNELS),
        "a kernel has no arrow"
    );
    let kernel = |row: &testbed::Row| {
        assert_eq!(row.int("arrows"), 1);
        Kernel {
            name: row.text("name").into(),
            start: row.int("ts"),
            duration: row.int("dur"),
            track: row.text("track").into(),
            launch: row.text("launch").into(),
            launch_start: row.int("launch_ts"),
            launch_number: row.int("number"),
        }
    };
    rows.iter().map(kernel).collect()
}

/// Pairs each kernel of the ground truth with the one slice that has its times, to a microsecond.
fn pair_up<'a>(
    truth: impl Iterator<Item = &'a Work>,
    mut kernels: Vec<Kernel>,
) -> Vec<(&'a Work, Kernel)> {
    let pairs = truth.map(|work| {
        let distance = |kernel: &Kernel| {
            (kernel.start - work.start)
                .abs()
                .max((kernel.duration - work.duration()).abs())
        };
        let nearest = (0..kernels.len()).min_by_key(|&index| distance(&kernels[index]));
        let kernel =
            kernels.swap_remove(nearest.unwrap_or_else(|| panic!("no slice is left for {work:?}")));
        assert!(distance(&kernel) <= 1000, "{work:?} is not {kernel:?}");
        (work, kernel)
    });
    let pairs = pairs.collect();
    assert!(kernels.is_empty(), "the device never ran {kernels:?}");
    pairs
}
