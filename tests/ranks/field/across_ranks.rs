//! Late ranks, hangs, and the clocks of hosts.

use std::time::Duration;

use serde_json::{Value, json};
use testbed::Child;

use super::{BOTH, Job, Processes, finish};
use crate::{assert_near, compile, finding, load, summary};

#[test]
#[ignore = "fetches RCCL; run `cargo xtask field`"]
fn a_rank_that_sleeps_is_named_with_its_line_and_its_cost() {
    for processes in BOTH {
        let job = Job::new(processes, "late");
        finish(job.start(&["--rccl-trace", "--cpu-sampling"]));
        let summary = summary(&job.run, job.files());
        let straggler = finding(&summary, "straggler").unwrap_or_else(|| panic!("{summary:#}"));
        let text = straggler["text"].as_str().unwrap();
        assert!(
            straggler["name"] == "rank 1" && text.contains("blocked in load_batch at job.hip:"),
            "{text}"
        );

        let truth = job.run.truth();
        let starts = |gpu| {
            truth
                .kernels
                .iter()
                .filter(move |it| it.gpu == gpu && it.symbol.contains("nccl"))
                .map(|it| it.start)
        };
        let waits: Vec<_> = starts(0)
            .zip(starts(1))
            .map(|(first, last)| (last, last - first))
            .collect();
        let total: i64 = waits.iter().map(|it| it.1.abs()).sum();
        assert_near(
            summary["collectives"][0]["waiting_ns"].as_f64().unwrap(),
            total as f64,
            0.001,
        );
        let [start, duration] =
            ["start_ns", "duration_ns"].map(|key| summary["steps"][key].as_i64().unwrap());
        let steady = waits
            .iter()
            .filter(|it| (start..start + duration).contains(&it.0));
        assert_near(
            straggler["cost_ns"].as_f64().unwrap(),
            steady.map(|it| it.1.max(0)).sum::<i64>() as f64,
            0.001,
        );
    }
}

/// A job whose rank 1 has been stuck in place of its sixth all-reduce for a while.
fn stuck(processes: Processes, options: &[&str]) -> (Job, Vec<Child>) {
    let job = Job::new(processes, "skip");
    let children = job.start(options);
    children.last().unwrap().wait_for_stdout("stuck");
    std::thread::sleep(Duration::from_millis(2500));
    (job, children)
}

#[track_caller]
fn assert_names_rank_1(summary: &Value) {
    let hang = &summary["hangs"][0];
    let facts = ["kind", "collective", "sequence", "launched", "missing"].map(|key| &hang[key]);
    assert_eq!(
        json!(facts),
        json!(["never_joined", "AllReduce", 5, [0], [1]]),
        "{summary:#}"
    );
    let first = &summary["findings"][0];
    let text = first["text"].as_str().unwrap();
    assert!(
        text.starts_with("The job hangs: rank 1 never joined AllReduce #5"),
        "{text}"
    );
    assert!(
        text.contains("was blocked in write_checkpoint at job.hip:") && first["doubt"].is_null(),
        "{first}"
    );
}

#[test]
#[ignore = "fetches RCCL; run `cargo xtask field`"]
fn a_rank_that_skips_a_collective_is_named_after_kill_9_of_the_whole_job() {
    for processes in BOTH {
        let (job, children) = stuck(processes, &["--rccl-trace", "--cpu-sampling"]);
        children
            .iter()
            .for_each(|child| child.signal_group(libc::SIGKILL));
        children.into_iter().for_each(|child| drop(child.wait()));
        for file in job.files() {
            // A process takes a moment to give back its memory, and holds its spool until then.
            let is_whole = || {
                !job.rocfetto(&["dump", file])
                    .stderr
                    .contains("lacks the end")
            };
            let recovered = (0..100).any(|_| {
                std::thread::sleep(Duration::from_millis(100));
                job.run
                    .command_without_gpu(crate::ROCFETTO)
                    .args(["recover", file])
                    .output();
                is_whole()
            });
            assert!(recovered);
        }
        assert_names_rank_1(&summary(&job.run, job.files()));
        if processes == Processes::Two {
            let alone = summary(&job.run, &job.files()[..1]);
            assert!(
                alone["findings"][0]["text"]
                    .as_str()
                    .unwrap()
                    .ends_with("lacks that communicator's rank 1."),
                "{alone:#}"
            );
        }
    }
}

#[test]
#[ignore = "fetches RCCL; run `cargo xtask field`"]
fn snapshots_of_a_live_job_name_it_too() {
    let (job, _children) = stuck(Processes::Two, &["-c", "always-on", "--cpu-sampling"]);
    let snapshots = ["first.perfetto-trace", "second.perfetto-trace"];
    for (file, snapshot) in job.files().iter().zip(snapshots) {
        job.rocfetto(&["snapshot", file, "-o", snapshot]);
    }
    assert_names_rank_1(&summary(&job.run, &snapshots));
}

#[test]
#[ignore = "fetches RCCL; run `cargo xtask field`"]
fn ranks_that_disagree_on_a_count_are_the_first_finding() {
    let job = Job::new(Processes::Two, "mismatch");
    finish(job.start(&["-s"]));
    let summary = summary(&job.run, job.files());
    let text = summary["findings"][0]["text"].as_str().unwrap();
    assert!(
        text.starts_with("The ranks disagree on AllReduce #5"),
        "{text}"
    );
    assert!(
        text.ends_with("4194304 bytes of Float32 on rank 0, and 4000 bytes of Float32 on rank 1."),
        "{text}"
    );
}

/// Both share `CLOCK_BOOTTIME`, so a true merge moves both by the same.
#[test]
#[ignore = "fetches RCCL; run `cargo xtask field`"]
fn hosts_whose_wall_clocks_differ_by_5_ms_are_merged_to_within_100_microseconds() {
    let fast_clock = compile("fast_wall_clock.c", &["-shared", "-fPIC"]);
    let job = Job::new(Processes::Two, "late");
    let on_own_host = |rank: usize| {
        let script = format!("hostname node{rank} && exec \"$@\"");
        let words = [
            "unshare",
            "--map-root-user",
            "--uts",
            "sh",
            "-c",
            &script,
            "sh",
        ]
        .map(String::from);
        [words.into(), job.launcher(&["--rccl-trace"])].concat()
    };
    finish(job.start_with(on_own_host, |rank, command| {
        // RCCL must still take them for one host, whose ranks need no network.
        command.env("NCCL_HOSTID", "one");
        if rank == 1 {
            command.env(
                "LD_PRELOAD",
                format!(
                    "{}:{}",
                    testbed::virtual_gpu().display(),
                    fast_clock.display()
                ),
            );
        }
    }));
    let output = job.rocfetto(&[&["merge", "-o", "job.perfetto-trace"], job.files()].concat());
    output.assert_says("ms to agree with node0; 12 collectives put the offset between");
    let (_, moved) = output.stderr.split_once("moved node1 by ").unwrap();
    assert_near(moved.split(' ').next().unwrap().parse().unwrap(), -5.0, 0.5);

    let merged = load(&job.run, "job.perfetto-trace");
    let truth = job.run.truth();
    let shift = |gpu: u32| {
        let first = truth
            .kernels
            .iter()
            .find(|it| it.gpu == gpu && it.symbol.contains("nccl"))
            .unwrap();
        let sql = format!(
            "SELECT min(ts) AS ts FROM slice WHERE name GLOB 'nccl*' AND extract_arg(arg_set_id, 'debug.device') = {gpu}"
        );
        merged.row(&sql).int("ts") - first.start
    };
    assert!(
        (shift(0) - shift(1)).abs() < 100_000,
        "{} and {}",
        shift(0),
        shift(1)
    );
}
