use super::{Finding, FindingKind};
use crate::offline::analysis::render::{self, TextLayout};
use crate::offline::analysis::testing::{Program, Trace, US};

fn findings(program: &Program) -> Vec<Finding> {
    program.trace.summary().steady.findings
}

fn kinds(program: &Program) -> Vec<FindingKind> {
    findings(program).iter().map(|it| it.kind).collect()
}

/// The first finding, which must be of this kind and about this name.
#[track_caller]
fn first(program: &Program, kind: FindingKind, name: &str) -> Finding {
    let first = findings(program).remove(0);
    assert_eq!(
        (first.kind, first.name.as_deref()),
        (kind, Some(name)),
        "{first:#?}"
    );
    first
}

#[test]
fn each_planted_cause_comes_first_under_any_names_and_times() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut word = || (0..8).map(|_| random.lowercase()).collect::<String>();
        let [range, culprit, hidden, kernel] = [word(), word(), word(), word()];
        let (gpu, steps) = (random.u64(2000..50_000), random.u64(5..12));
        let range = random.bool().then_some(range.as_str());
        let planted = seed % 5;
        let program = Program::of(steps, range, |program, step| {
            program.work(&hidden, gpu / 4);
            match planted {
                1 => program.work(&culprit, 2 * gpu),
                2 if step == steps / 2 + 1 => program.work(&culprit, 20 * gpu),
                3 => program.call("hipMalloc", 2 * gpu),
                _ => {}
            }
            program.launch(&kernel, gpu + random.u64(..gpu / 50));
            program.launch("small", gpu / 20);
            if planted == 4 {
                program.slice("cpu_op", &culprit, Program::sync);
            }
        });
        let (kind, name) = match planted {
            0 => (FindingKind::Kernels, &*kernel),
            1 => (FindingKind::HostWork, &*culprit),
            2 => (FindingKind::Stall, &*culprit),
            3 => (FindingKind::Allocation, "hipMalloc"),
            _ => (FindingKind::Synchronization, "hipDeviceSynchronize"),
        };
        println!("seed {seed}");
        let found = first(&program, kind, name);
        assert_eq!(program.trace.summary().steady.healthy, planted == 0);
        assert!(planted != 4 || found.site.operator == Some(culprit));
    }
}

#[test]
fn start_up_is_no_finding() {
    let mut program = Program::default();
    program.call("hipMalloc", 300_000);
    program.launch("fill", 10);
    program.work("read weights", 900_000);
    for _ in 0..6 {
        program.range("step", |program| program.launch("gemm", 1000));
    }
    assert_eq!(kinds(&program), [FindingKind::Kernels]);
}

#[test]
fn work_made_of_many_small_functions_is_one_finding() {
    let program = Program::of(6, Some("step"), |program, _| {
        program.slice("python_function", "train.py(7): augment", |program| {
            for part in 0..200 {
                program.slice("python_function", &format!("torch/f.py({part}): f"), |it| {
                    it.now += 20
                });
            }
        });
        program.work("log", 1500);
        program.launch("gemm", 100);
    });
    let found = findings(&program);
    let names: Vec<_> = found.iter().map(|it| it.name.as_deref().unwrap()).collect();
    assert_eq!(names, ["train.py(7): augment", "log"]);
    // 4,402 of a step's 5,911 µs, less its part in the 100 µs that the GPU hides.
    assert!((72.0..74.5).contains(&found[0].percent), "{found:#?}");
}

#[test]
fn a_range_counts_though_it_outlasts_the_frame_that_began_it() {
    let program = Program::of(6, Some("step"), |program, _| {
        let start = program.now;
        program.slice("python_function", "torch/profiler.py(1): __enter__", |it| {
            it.now += 5
        });
        program.slice("python_function", "data.py(3): decode", |program| {
            program.slice("python_function", "<built-in function sleep>", |it| {
                it.now += 5000
            });
        });
        program.launch("copy_in", 10);
        program.slice("python_function", "torch/profiler.py(2): __exit__", |it| {
            it.now += 5
        });
        program.trace.range("fetch", (start + 3, program.now - 3));
        program.launch("gemm", 100);
    });
    let site = first(&program, FindingKind::HostWork, "data.py(3): decode").site;
    assert_eq!(site.range.as_deref(), Some("fetch"));
    let tree = program.trace.summary().tree.unwrap();
    let fetch = tree[0].children.iter().find(|it| &*it.name == "fetch");
    assert_eq!(fetch.unwrap().device_ns, 60 * US);
}

#[test]
fn a_wait_also_answers_for_the_slow_launches_after_it() {
    let train = |waits: bool| {
        Program::of(8, Some("step"), |program, _| {
            for _ in 0..50 {
                program.now += 40;
                program.launch("small", 5);
            }
            program.launch("gemm", 5000);
            if waits {
                program.sync();
            }
        })
    };
    assert_eq!(kinds(&train(false)), [FindingKind::Kernels]);
    first(
        &train(true),
        FindingKind::Synchronization,
        "hipDeviceSynchronize",
    );
}

#[test]
fn code_is_bound_by_launches_however_slow_each_is() {
    for between in [10, 250] {
        let program = Program::of(6, Some("step"), |program, _| {
            for _ in 0..30 {
                program.now += between;
                program.launch("add", 2);
            }
        });
        assert_eq!(kinds(&program), [FindingKind::LaunchBound]);
    }
}

#[test]
fn weak_evidence_is_called_so() {
    let unnamed = Program::of(6, Some("step"), |program, _| {
        program.now += 5000;
        program.launch("gemm", 100);
    });
    let doubt = first(&unnamed, FindingKind::HostWork, "step").doubt;
    assert!(doubt.unwrap().contains("--cpu-sampling"));

    let unseen = Program::of(6, Some("step"), |program, _| {
        program.work("prepare", 1000);
        program.launch("gemm", 5000);
        program.wait_unseen();
    });
    let found = first(&unseen, FindingKind::Synchronization, "step");
    assert!(
        found.text.contains("in prepare") && found.doubt.is_some(),
        "{found:#?}"
    );

    let mut kernels_only = Program::default();
    for (name, span) in unseen.trace.device_spans(None) {
        kernels_only.trace.work(None, name, 0, span);
    }
    let found = findings(&kernels_only).remove(0);
    assert_eq!(found.kind, FindingKind::Unexplained);
    assert!(found.advice.contains("--hip-trace"));
}

#[test]
fn a_file_of_collectives_alone_is_not_told_that_its_gpu_is_idle() {
    let mut program = Program::default();
    for step in 0..6 {
        let time = (5000 * step, 5000 * step + 1000);
        program.trace.work(None, "ncclDevKernel_Generic", 0, time);
    }
    let kinds: Vec<_> = findings(&program).iter().map(|it| it.kind).collect();
    assert_eq!(kinds, [FindingKind::Communication]);
}

#[test]
fn another_thread_is_followed_there_and_back() {
    for slow_on_helper in [true, false] {
        let program = Program::of(6, Some("step"), |program, _| {
            program.launch("forward", 50);
            program.work("loss", if slow_on_helper { 10 } else { 4000 });
            program.range("backward", |program| {
                program.on_thread(1, |program| {
                    program.slice("cpu_op", "MmBackward", |it| it.launch("gradient", 70));
                    program.slice("cpu_op", "Hook", |it| {
                        it.now += if slow_on_helper { 4000 } else { 200 }
                    });
                });
            });
            program.launch("update", 10);
        });
        let culprit = if slow_on_helper { "Hook" } else { "loss" };
        first(&program, FindingKind::HostWork, culprit);
        let path = program.trace.path().summary().unwrap();
        assert_eq!(path.rows[0].name.as_deref(), Some(culprit));
        let tree = program.trace.summary().tree.unwrap();
        let backward = tree[0].children.iter().find(|it| &*it.name == "backward");
        assert_eq!(backward.unwrap().device_ns, 6 * 70 * US);
    }
}

#[test]
fn a_worker_with_ranges_of_its_own_keeps_its_work() {
    let mut trace = Trace::default();
    trace.range("serve", (0, 1000));
    trace.kernel(1, "a", 0, (10, 20));
    trace.thread = 1;
    trace.range("request", (100, 200));
    trace.kernel(110, "b", 1, (120, 150));
    trace.kernel(300, "c", 1, (310, 311));
    let tree = trace.summary().tree.unwrap();
    let top: Vec<_> = tree
        .iter()
        .map(|it| (&*it.name, it.device_ns / US))
        .collect();
    assert_eq!(
        top,
        [
            ("serve", 10),
            ("request", 30),
            ("hipLaunchKernel", 0),
            ("c", 1)
        ]
    );
}

#[test]
fn a_wait_across_streams_gains_no_more_than_the_other_stream_is_free() {
    let job = |overlapping: bool| {
        Program::of(6, Some("step"), |program, step| {
            let start = 10 + step * if overlapping { 3000 } else { 4004 };
            program
                .trace
                .kernel(program.now, "produce", 1, (start, start + 3000));
            program.now += 5;
            program.busy_until = start + 3002;
            program.launch("consume", 500);
            program.launch("consume", 500);
        })
    };
    let found = first(&job(false), FindingKind::StreamWait, "produce");
    assert_eq!(found.gain_ns.unwrap() / (1000 * US), 6);
    // The producer never rests, so it alone decides.
    first(&job(true), FindingKind::Kernels, "produce");
}

#[test]
fn a_straggler_is_judged_by_its_steps_and_not_by_its_start() {
    let job = |slow_rank: Option<u32>| {
        let mut program = Program::default();
        for rank in 0..3 {
            program.trace.rank(rank);
            // Rank 0 is last to start, and the others wait long for it.
            let arrives = if rank == 0 { 89_000 } else { 0 };
            program.trace.work(None, "ncclInit", 0, (arrives, 90_000));
            (program.now, program.busy_until) = (100_000, 0);
            for _ in 0..6 {
                program.range("step", |program| {
                    let work = if slow_rank.is_none_or(|slow| slow == rank) {
                        1000
                    } else {
                        400
                    };
                    program.launch("gemm", work);
                    program.launch("ncclAllReduce", 1020 - work);
                });
            }
        }
        program
    };
    assert_eq!(kinds(&job(None)), [FindingKind::Kernels]);
    let found = first(&job(Some(2)), FindingKind::Straggler, "rank 2");
    assert_eq!(found.cost_ns / US, 6 * 600);
}

#[test]
fn no_trace_gets_findings_that_cost_more_than_its_time() {
    for seed in 0..1000 {
        let trace = Trace::random_scaled(seed, 50);
        let summary = trace.summary();
        let findings = &summary.steady.findings;
        assert!(findings.len() <= 5);
        assert!(findings.is_sorted_by_key(|it| std::cmp::Reverse(it.gain_ns)));
        for finding in findings {
            assert!(
                finding.cost_ns <= summary.duration_ns,
                "seed {seed}: {finding:#?}"
            );
        }
        for gpu in &summary.gpus {
            let by = &gpu.idle_by_cause;
            let on_host = by.late_launch_ns + by.synchronization_ns + by.no_core_ns;
            let blamed = on_host + by.queued_ns + by.unknown_ns;
            assert_eq!(blamed, gpu.idle_ns, "seed {seed}");
        }
        let layout = TextLayout {
            columns: 40,
            rows: 3,
        };
        render::summary_text(&summary, layout, &mut Vec::new()).unwrap();
        let path = trace.path().summary().unwrap();
        assert!(path.duration_ns <= summary.duration_ns, "seed {seed}");
    }
}
