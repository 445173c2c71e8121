use super::ranks::Evidence;
use super::*;
use crate::event::Value;
use crate::offline::analysis::render::{self, TextLayout};
use crate::offline::analysis::testing::{Trace, US};

/// The idle time by cause, activity and range, in µs.
fn idle(summary: &Summary) -> Vec<(IdleCause, &str, &str, u64)> {
    let totals = summary.idle.iter().map(|total| {
        let Reason {
            cause,
            activity,
            range,
            ..
        } = &total.reason;
        let [activity, range] = [activity, range].map(|text| text.as_deref().unwrap_or(""));
        (*cause, activity, range, total.total_ns / US)
    });
    totals.collect()
}

#[test]
fn the_time_split_equals_a_count_of_each_microsecond() {
    for seed in 0..200 {
        let trace = Trace::random(seed);
        let summary = trace.summary();
        for gpu in &summary.gpus {
            let mut counted = [0; 4];
            for time in gpu.start_ns / US..(gpu.start_ns + gpu.duration_ns) / US {
                let busy_with = |wanted: &&str| {
                    (trace.device_spans(gpu.process.rank))
                        .any(|(name, (start, end))| name == *wanted && (start..end).contains(&time))
                };
                let first = ["gemm", "ncclKernel", "Copy"].iter().position(busy_with);
                counted[first.unwrap_or(3)] += US;
            }
            let communication = gpu.exposed_communication_ns;
            let copy = gpu.exposed_copy_ns;
            assert_eq!([gpu.compute_ns, communication, copy, gpu.idle_ns], counted);
            let by = &gpu.idle_by_cause;
            let on_host = by.late_launch_ns + by.synchronization_ns + by.no_core_ns;
            let blamed = on_host + by.queued_ns + by.unknown_ns;
            assert_eq!(blamed, gpu.idle_ns, "seed {seed}");
        }
        let columns = 80;
        let rows = 5;
        let mut text = Vec::new();
        render::summary_text(&summary, TextLayout { columns, rows }, &mut text).unwrap();
        let text = String::from_utf8(text).unwrap();
        assert!(text.lines().all(|l| l.chars().count() <= 80), "{text}");
    }
}

#[test]
fn a_late_launch_is_blamed_on_what_its_thread_did() {
    let mut trace = Trace::default();
    trace.range("step", (0, 1000));
    trace.kernel(0, "a", 0, (10, 110));
    trace.range("log", (10, 50));
    trace.range("load", (50, 500));
    trace.kernel(500, "b", 0, (512, 600));
    let summary = trace.summary();
    let late = (IdleCause::LateLaunch, "load", "step", 395);
    assert_eq!(idle(&summary), [late, (IdleCause::Queued, "", "", 7)]);
    let gap = &summary.gaps[0];
    assert_eq!((gap.start_ns, gap.duration_ns), (110 * US, 402 * US));
    assert_eq!(
        (gap.reason.cause, &*gap.next_work),
        (IdleCause::LateLaunch, "b")
    );
    let latency = &summary.gpus[0].launch_latency;
    assert_eq!((latency.min_ns, latency.max_ns), (10 * US, 12 * US));
}

#[test]
fn a_slow_first_launch_is_not_to_blame_for_the_gap_after_its_kernel() {
    let mut trace = Trace::default();
    let first = trace.call("hipLaunchKernel", (0, 5000), &[]);
    trace.work(Some(first), "a", 0, (5000, 5010));
    trace.range("load", (5000, 5100));
    trace.kernel(5100, "a", 0, (5105, 5110));
    assert_eq!(
        idle(&trace.summary()),
        [(IdleCause::LateLaunch, "load", "", 95)]
    );
}

#[test]
fn numbered_ranges_are_one_cause() {
    let mut trace = Trace::default();
    for (step, start) in [(9, 0), (10, 100), (11, 200)] {
        trace.range(&format!("step#{step}"), (start, start + 100));
        trace.range("load 7", (start, start + 80));
        trace.kernel(start + 80, "a", 0, (start + 85, start + 95));
    }
    let summary = trace.summary();
    assert_eq!(
        idle(&summary),
        [(IdleCause::LateLaunch, "load 7", "step#*", 180)]
    );
    assert_eq!(summary.gaps[0].reason.range.as_deref(), Some("step#10"));
}

#[test]
fn a_synchronising_call_is_blamed_for_as_long_as_it_held_the_host() {
    let expected = [
        (
            1000,
            vec![(IdleCause::Synchronization, "hipDeviceSynchronize", "", 305)],
        ),
        (
            100,
            vec![
                (IdleCause::LateLaunch, "prepare", "", 205),
                (IdleCause::Synchronization, "hipDeviceSynchronize", "", 100),
            ],
        ),
    ];
    for (end, expected) in expected {
        let mut trace = Trace::default();
        trace.kernel(0, "a", 0, (5, end));
        trace.call("hipDeviceSynchronize", (10, end + 10), &[]);
        trace.host("hsa_api", "hsa_system_get_info", (11, end), Vec::new());
        trace.range("prepare", (end + 10, end + 300));
        trace.kernel(end + 300, "b", 0, (end + 305, end + 400));
        assert_eq!(idle(&trace.summary()), expected);
    }
}

#[test]
fn a_copy_that_blocks_is_a_synchronising_call() {
    for function in ["hipMemcpy", "hipMemcpyAsync"] {
        let mut trace = Trace::default();
        trace.kernel(0, "a", 0, (5, 1000));
        let copy = trace.call(function, (10, 1020), &[]);
        trace.work(Some(copy), "Copy", 0, (1000, 1010));
        trace.kernel(1100, "b", 0, (1105, 1200));
        let held = (IdleCause::Synchronization, function, "", 95);
        assert_eq!(idle(&trace.summary()), [held]);
    }
}

#[test]
fn a_core_that_is_missing_while_a_copy_blocks_costs_nothing_until_the_copy_ends() {
    for function in ["hipMemcpy", "hipMemcpyAsync"] {
        let mut trace = Trace::default();
        let copy = trace.call(function, (0, 1040), &[]);
        trace.work(Some(copy), "Copy", 0, (10, 1000));
        trace.state("Preempted", (100, 1030));
        trace.kernel(2000, "a", 0, (2005, 2100));
        let idle = &trace.summary().gpus[0].idle_by_cause;
        assert_eq!(idle.no_core_ns, 30 * US, "{function}");
    }
}

#[test]
fn other_gaps_are_queued_or_unknown_or_inside_the_launch() {
    let mut trace = Trace::default();
    let graph = trace.call("hipGraphLaunch", (0, 10), &[]);
    trace.work(Some(graph), "a", 0, (10, 20));
    trace.work(Some(graph), "b", 0, (60, 70));
    trace.work(None, "c", 0, (100, 110));
    let slow = trace.call("hipModuleLaunchKernel", (105, 400), &[]);
    trace.work(Some(slow), "d", 0, (390, 410));
    trace.work(None, "e", 0, (411, 412));
    let summary = trace.summary();
    let expected = [
        (IdleCause::LateLaunch, "hipModuleLaunchKernel", "", 280),
        (IdleCause::Queued, "", "", 40),
        (IdleCause::Unknown, "", "", 31),
    ];
    assert_eq!(idle(&summary), expected);
    let longest: Vec<_> = summary.gaps.iter().map(|g| g.duration_ns / US).collect();
    assert_eq!(longest, [280, 40, 30]);
}

#[test]
fn work_is_under_the_ranges_of_its_launch() {
    let mut trace = Trace::default();
    for start in [0, 100] {
        trace.range("step", (start, start + 50));
        trace.range("forward", (start, start + 20));
        trace.kernel(start, "gemm", 0, (start + 60, start + 90));
        trace.kernel(start + 30, "gemm", 0, (start + 90, start + 97));
    }
    trace.work(None, "early", 0, (0, 1));
    let mut csv = Vec::new();
    render::summary_csv(&trace.summary(), &mut csv).unwrap();
    let csv = String::from_utf8(csv).unwrap().replace('"', "");
    let picked = csv.lines().map(|line| {
        let cells: Vec<_> = line.split(',').collect();
        [0, 1, 2, 11, 12].map(|column| cells[column]).join("|")
    });
    let expected = [
        "Name|Calls|TotalDurationNs|DeviceNs|Ranges",
        "step|2|100000|74000|",
        "forward|2|40000|60000|step",
        "gemm|2|60000|60000|step > forward",
        "hipLaunchKernel|2|10000|0|step > forward",
        "gemm|2|14000|14000|step",
        "hipLaunchKernel|2|10000|0|step",
        "early|1|1000|1000|",
    ];
    assert_eq!(picked.collect::<Vec<_>>(), expected);
}

#[test]
fn csv_has_rocprofs_columns_and_keeps_text_as_text() {
    let mut trace = Trace::default();
    trace.work(None, "f<1, \"a\">\n", 0, (0, 1));
    trace.work(None, "f<1, \"a\">\n", 0, (1, 6));
    trace.work(None, "=1+1", 0, (6, 8));
    let mut summary = trace.summary();
    let mut csv = Vec::new();
    summary.tree = None;
    render::summary_csv(&summary, &mut csv).unwrap();
    let expected = r#""Name","Calls","TotalDurationNs","AverageNs","Percentage","MinNs","MaxNs","StdDev","MedianNs","P99Ns","Category"
"f<1, ""a"">
",2,6000,3000.000000,75.000000,1000,5000,2828.427125,1000,5000,"kernel_dispatch"
"'=1+1",1,2000,2000.000000,25.000000,2000,2000,0.000000,2000,2000,"kernel_dispatch"
"#;
    assert_eq!(String::from_utf8(csv).unwrap(), expected);
}

fn memory(trace: &mut Trace, name: &str, time: u64, (address, size): (u64, u64), failed: bool) {
    let args = vec![
        ("agent", "GPU 0".into()),
        ("address", Value::Pointer(address)),
        ("size", size.into()),
        ("failed", failed.into()),
    ];
    trace.host("memory_allocation", name, (time, time + 1), args);
}

#[test]
fn memory_has_a_peak_and_leaks() {
    let mut trace = Trace::default();
    memory(&mut trace, "free", 0, (0x30, 77), false);
    memory(&mut trace, "allocate", 10, (0x10, 100), false);
    trace.range("load", (15, 25));
    memory(&mut trace, "allocate", 20, (0x20, 50), false);
    memory(&mut trace, "allocate", 30, (0, 9999), true);
    memory(&mut trace, "free", 40, (0x10, 0), false);
    memory(&mut trace, "allocate", 50, (0x10, 5), false);
    let summary = trace.summary();
    let [pool] = &summary.memory[..] else {
        panic!("{:?}", summary.memory)
    };
    assert_eq!((pool.peak_bytes, pool.peak_at_ns), (150, 21 * US));
    assert_eq!((pool.allocations, pool.failed), (3, 1));
    assert_eq!((pool.never_freed, pool.never_freed_bytes), (2, 55));
    let leak = &pool.largest_never_freed[0];
    assert_eq!(
        (&*leak.address, leak.range.as_deref()),
        ("0x20", Some("load"))
    );
}

#[test]
fn memory_totals_hold_past_the_limit_of_live_allocations() {
    let mut trace = Trace::default();
    for n in 0..20 {
        memory(&mut trace, "allocate", 2 * n, (n, 10), false);
        if n > 0 {
            memory(&mut trace, "free", 100 + 2 * n, (n, 10), false);
        }
    }
    let summary = trace.summary();
    let pool = &summary.memory[0];
    assert_eq!((pool.peak_bytes, pool.never_freed_bytes), (200, 10));
    assert_eq!(summary.notes.len(), 1);
}

#[test]
fn names_past_the_limit_keep_their_count_and_time() {
    let mut trace = Trace::default();
    for n in 0..10_500 {
        trace.range(&format!("step {n}"), (2 * n, 2 * n + 1));
    }
    let summary = trace.summary();
    let table = &summary.tables[0];
    assert_eq!((table.count, table.total_ns), (10_500, 10_500 * US));
    let others = &table.rows[0];
    assert_eq!(
        (&*others.name, others.statistics.count),
        ("(other names)", 500)
    );
    assert_eq!(summary.notes.len(), 1);
}

#[test]
fn the_straggler_is_the_rank_that_the_others_wait_for() {
    let job = |arrivals: [u64; 3], collective: bool| {
        let mut trace = Trace::default();
        for (rank, arrival) in (0..).zip(arrivals) {
            trace.rank(rank);
            trace.work(None, "gemm", 0, (0, arrival));
            if collective {
                trace.work(None, "ncclDevKernel_Generic", 0, (arrival, 1000));
            }
        }
        let straggler = trace.summary().straggler;
        straggler.map(|found| (found.rank, found.evidence, found.by_ns / US))
    };
    let waited_for = (1, Evidence::LeastTimeInCollectives, 590);
    assert_eq!(job([300, 900, 310], true), Some(waited_for));
    assert_eq!(
        job([300, 310, 900], false),
        Some((2, Evidence::MostCompute, 590))
    );
    assert_eq!(job([900, 910, 905], true), None);
    assert_eq!(job([900, 910, 905], false), None);
}

#[test]
fn launch_latency_leaves_out_the_loading_of_code() {
    let mut trace = Trace::default();
    for (name, start, took) in [
        ("a", 0, 90_000),
        ("b", 100_000, 8000),
        ("a", 200_000, 5),
        ("b", 300_000, 700),
    ] {
        let call = trace.call("hipLaunchKernel", (start, start + took), &[]);
        trace.work(Some(call), name, 0, (start + took + 2, start + took + 9));
    }
    let latency = &trace.summary().gpus[0].launch_latency;
    assert_eq!((latency.count, latency.max_ns), (2, 702 * US));
}

#[test]
fn the_suffixes_of_emit_nvtx_make_no_new_names() {
    let mut trace = Trace::default();
    for id in 0..3 {
        trace.range(
            &format!("aten::add, seq = 1, op_id = {id}"),
            (2 * id, 2 * id + 1),
        );
    }
    let rows = &trace.summary().tables[0].rows;
    assert_eq!((&*rows[0].name, rows[0].statistics.count), ("aten::add", 3));
}
