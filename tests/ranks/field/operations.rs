//! What each operation and its kernel get.

use testbed::{Perfetto, SOURCES};

use super::{BOTH, Job, Processes, finish};
use crate::{compile, load};

/// The kernels of the scene `kinds`, from its source: kinds, bytes, sequence, type and operations.
fn kernels(rank: usize) -> Vec<String> {
    let transfer = ["Send", "Recv"][rank];
    let lines = [
        "AllReduce 4194304 0 Float32 -",
        "AllReduce 100 1 - -",
        "AllGather 6000 0 - -",
        "ReduceScatter 4000 0 Float64 -",
        "Broadcast 512 0 - -",
        "Reduce 20 0 Bfloat16 -",
        &format!("{transfer} 2800 0 Int32 -"),
        &format!("{transfer} 2800 1 Int32 -"),
        "AllReduce 2048 2 Float32 2",
        "Send+Recv 800 0 Float32 4",
        // The graph's replay.
        "- - - - -",
        "AllReduce 48 4 Float32 -",
    ];
    lines.map(String::from).into()
}

/// These arguments of the slices on this GPU, in the order of time.
fn arguments(trace: &Perfetto, keys: &[&str], category: &str, gpu: usize) -> Vec<String> {
    let values: Vec<_> = keys
        .iter()
        .map(|key| format!("coalesce(extract_arg(arg_set_id, 'debug.{key}'), '-')"))
        .collect();
    let rows = trace.query(&format!(
        "SELECT '' || {} AS line FROM slice WHERE category = '{category}' AND dur > 0
         AND extract_arg(arg_set_id, 'debug.device') = {gpu} ORDER BY ts",
        values.join(" || ' ' || ")
    ));
    rows.iter().map(|row| row.text("line").into()).collect()
}

fn found_kernels(trace: &Perfetto, gpu: usize) -> Vec<String> {
    let keys = [
        "collective",
        "collective_bytes",
        "sequence",
        "datatype",
        "operations",
    ];
    arguments(trace, &keys, "kernel_dispatch", gpu)
}

#[test]
#[ignore = "fetches RCCL; run `cargo xtask field`"]
fn each_kernel_has_its_collective_and_the_program_ends_as_it_does_untraced() {
    for (processes, source) in BOTH
        .into_iter()
        .flat_map(|it| SOURCES.map(|source| (it, source)))
    {
        let untraced = Job::new(processes, "kinds");
        let expected = finish(untraced.start_with(|_| Vec::new(), |_, _| {}));
        let work = untraced.run.truth().program_kernels().count();
        drop(untraced);
        let job = Job::new(processes, "kinds");
        for (output, expected) in finish(job.start(&["-r", "--device-source", source]))
            .iter()
            .zip(expected)
        {
            // That has the number of the graph's nodes.
            assert_eq!(output.stdout, expected.stdout);
            output.assert_says(" 0 lost\n");
        }
        assert_eq!(job.run.truth().program_kernels().count(), work);
        for rank in 0..2 {
            let trace = load(&job.run, job.files()[rank % job.files().len()]);
            assert_eq!(
                found_kernels(&trace, rank),
                kernels(rank),
                "{processes:?}, {source}"
            );
            let calls = arguments(
                &trace,
                &["communicator_rank", "ranks", "captured"],
                "rccl_api",
                rank,
            );
            let mut expected = vec![format!("{rank} 2 -"); 16];
            expected[14] = format!("{rank} 2 1");
            assert_eq!(calls, expected);
        }
        let rows = &crate::summary(&job.run, job.files())["collectives"];
        let matched = rows
            .as_array()
            .unwrap()
            .iter()
            .map(|row| row["matched"].as_u64().unwrap());
        assert_eq!(matched.sum::<u64>(), 10, "{rows:#}");
    }
}

/// RCCL 2.27 still serves them, through its own adapters.
#[test]
#[ignore = "fetches RCCL; run `cargo xtask field`"]
fn older_versions_of_the_plugin_say_the_same_and_a_users_own_is_left_in_place() {
    for version in 1..=3 {
        let plugin = compile(
            "older_plugin.c",
            &[
                "-shared",
                "-fPIC",
                &format!("-DPLUGIN=ncclProfiler_v{version}"),
            ],
        );
        let job = Job::new(Processes::One, "kinds");
        let children = job.start_with(
            |_| job.launcher(&["--rccl-trace"]),
            |_, command| {
                command.env("NCCL_PROFILER_PLUGIN", &plugin);
            },
        );
        finish(children)[0].assert_says("NCCL_PROFILER_PLUGIN names another profiler plugin");
        let trace = load(&job.run, job.files()[0]);
        assert_eq!(
            trace.count(&format!(
                "args WHERE key = 'debug.plugin_version' AND int_value = {version}"
            )),
            2
        );
        for rank in 0..2 {
            let (mut found, mut expected) = (found_kernels(&trace, rank), kernels(rank));
            // The adapter for version 1 takes uint8 and bfloat16 for float64.
            for index in [5, 1].into_iter().filter(|_| version == 1) {
                found.remove(index);
                expected.remove(index);
            }
            assert_eq!(found, expected, "version {version}");
            assert_eq!(
                arguments(&trace, &["algorithm", "protocol"], "rccl_api", rank)[0],
                "RING SIMPLE"
            );
        }
        assert_eq!(
            crate::summary(&job.run, job.files())["collectives"][0]["ranks"],
            serde_json::Value::Null
        );
    }
}

#[test]
#[ignore = "fetches RCCL; run `cargo xtask field`"]
fn rccls_own_threads_and_streams_are_folded_away() {
    let job = Job::new(Processes::Two, "late");
    finish(job.start(&["--rccl-trace"]));
    let trace = load(&job.run, job.files()[0]);
    let threads = trace.row(
        "SELECT count(DISTINCT utid) AS shown FROM slice JOIN thread_track track ON track.id = track_id
         WHERE category = 'hip_api'",
    );
    // The main one, and the one that trains.
    assert_eq!(threads.int("shown"), 2);
    let with_parent = "track JOIN track parent ON parent.id = track.parent_id";
    assert!(
        trace.count(&format!(
            "{with_parent} WHERE parent.name = 'RCCL''s threads'"
        )) >= 2
    );
    let tracks = trace.lines(
        "SELECT DISTINCT category || ' on ' || rtrim(track.name, '0123456789 ') AS line
         FROM slice JOIN track ON track.id = track_id WHERE category IN ('kernel_dispatch', 'memory_copy') ORDER BY line",
    );
    assert_eq!(
        tracks,
        ["kernel_dispatch on Stream", "memory_copy on RCCL's set-up"]
    );
}

/// Over the network, a graph's operations come from a callback. RCCL's proxy then waits for data
/// that no virtual kernel sends, so the job is stopped.
#[test]
#[ignore = "fetches RCCL; run `cargo xtask field`"]
fn an_operation_from_a_callback_stays_untied_and_unnumbered() {
    let job = Job::new(Processes::Two, "kinds");
    let children = job.start_with(
        |_| job.launcher(&["--rccl-trace"]),
        |_, command| {
            command.env("NCCL_SHM_DISABLE", "1");
        },
    );
    for child in &children {
        child.wait_for_stdout("waited for all");
    }
    for child in children {
        child.signal(libc::SIGTERM);
        child.wait();
    }
    let trace = load(&job.run, job.files()[0]);
    assert_eq!(found_kernels(&trace, 0)[9..], kernels(0)[9..]);
    let calls = arguments(
        &trace,
        &["collective_bytes", "sequence", "captured"],
        "rccl_api",
        0,
    );
    assert_eq!(calls[14..], ["44 - -", "48 4 -"]);
}
