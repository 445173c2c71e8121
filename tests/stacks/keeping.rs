//! Stacks and samples outlast what is done to a trace.

use std::collections::BTreeSet;

use testbed::{Perfetto, Run, TRACE};

use crate::{ROCFETTO, Traced, samples, scene, stacks};

const ALL: [&str; 2] = ["--call-stacks", "--cpu-sampling=300"];
const KERNELS: &str = "category = 'kernel_dispatch'";

fn states(trace: &Perfetto) -> Vec<String> {
    trace.lines(
        "SELECT ts || ' ' || dur || ' ' || name AS line FROM slice WHERE category = 'thread_state'",
    )
}

#[test]
fn merge_cut_and_convert_keep_them() {
    let traced = Traced::new(&ALL, &scene("slow"));
    let load = |name: &str| {
        let trace = Perfetto::load(traced.run.path(name));
        trace.check();
        trace
    };
    let whole = samples(&traced.trace);
    assert!(whole.len() > 100 && !states(&traced.trace).is_empty());
    traced.command(&["merge", TRACE, "-o", "merged.perfetto-trace"]);
    traced.command(&["convert", TRACE, "-o", "converted.json"]);
    traced.command(&["convert", "converted.json", "-o", "back.perfetto-trace"]);
    for copy in ["merged.perfetto-trace", "back.perfetto-trace"].map(load) {
        assert_eq!(samples(&copy), whole);
        assert_eq!(stacks(&copy, KERNELS), traced.kernel_stacks());
        assert_eq!(states(&copy), states(&traced.trace));
    }

    let time = |sample: &str| sample.split(' ').next().unwrap().to_owned();
    let (start, end) = (time(&whole[20]), time(&whole[80]));
    traced.command(&[
        "cut",
        TRACE,
        "--start",
        &start,
        "--end",
        &end,
        "-o",
        "cut.perfetto-trace",
    ]);
    let part = load("cut.perfetto-trace");
    assert_eq!(samples(&part), whole[20..80]);
    assert_eq!(stacks(&part, KERNELS)[0], traced.kernel_stacks()[0]);
}

#[test]
fn each_rotated_part_and_a_flight_recorder_have_them() {
    for (option, least_files) in [("--rotate=64k", 2), ("--flight-recorder=1M", 1)] {
        let run = Run::new();
        let options = ["--call-stacks", "--cpu-sampling=10000", option];
        let output = run
            .launcher(ROCFETTO, &options)
            .args(scene("slow"))
            .succeeds();
        let (mut files, mut sampled) = (0, BTreeSet::new());
        for entry in std::fs::read_dir(run.folder()).unwrap() {
            let part = Perfetto::load(entry.unwrap().path());
            part.check();
            let is_whole = |stack: &Vec<String>| stack[0].starts_with("solver::forward at ");
            assert!(stacks(&part, KERNELS).iter().all(is_whole));
            sampled.extend(samples(&part));
            files += 1;
        }
        assert!(
            files >= least_files && sampled.len() > 500,
            "{option}: {files}, {output}"
        );
        output.assert_says(&format!(" {} CPU samples", sampled.len()));
    }
}
