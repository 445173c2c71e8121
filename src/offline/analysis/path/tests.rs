use super::*;
use crate::event::Event;
use crate::offline::analysis::testing::{Trace, US};

/// The slices of the path's track: name, start and end in µs.
fn track(trace: &Trace) -> Vec<(String, u64, u64)> {
    let mut steps = Vec::new();
    let mut keep = |event: Event<'_>| match event {
        Event::Slice(step) if step.category == CATEGORY => {
            steps.push((step.name.to_owned(), step.start / US, step.end() / US));
        }
        _ => {}
    };
    trace.feed(&mut Annotator::new(&mut trace.path(), &mut keep).unwrap());
    steps
}

/// Each step as `name end`.
#[track_caller]
fn assert_path(trace: &Trace, expected: &str) {
    let steps = track(trace).into_iter();
    let steps: Vec<_> = steps
        .map(|(name, _, end)| format!("{name} {end}"))
        .collect();
    assert_eq!(steps.join(", "), expected);
}

#[test]
fn a_slow_host_is_the_path_and_its_kernels_are_not() {
    let mut trace = Trace::default();
    trace.kernel(0, "a", 0, (8, 20));
    trace.range("load", (10, 100));
    trace.kernel(100, "b", 0, (108, 120));
    let expected = "hipLaunchKernel 5, (untraced) 10, load 100, hipLaunchKernel 105, \
                    (queued) 108, b 120";
    assert_path(&trace, expected);
}

#[test]
fn a_synchronising_call_takes_the_path_to_the_host_at_a_cost() {
    let mut trace = Trace::default();
    trace.kernel(0, "a", 0, (4, 100));
    trace.kernel(5, "b", 0, (99, 200));
    trace.call("hipDeviceSynchronize", (10, 203), &[]);
    trace.host(
        "hsa_api",
        "hsa_signal_wait_scacquire",
        (11, 202),
        Vec::new(),
    );
    trace.range("prepare", (203, 250));
    trace.kernel(250, "c", 0, (255, 300));
    trace.call("hipStreamSynchronize", (255, 302), &[("stream", 0)]);
    let expected = "hipLaunchKernel 4, a 99, b 200, hipDeviceSynchronize 203, prepare 250, \
                    hipLaunchKernel 255, c 300, hipStreamSynchronize 302";
    assert_path(&trace, expected);
    let cost = SynchronizationCost {
        name: "hipDeviceSynchronize".to_owned(),
        count: 1,
        cost_ns: 55 * US,
    };
    assert_eq!(trace.path().summary().unwrap().synchronizations, [cost]);
}

#[test]
fn a_call_waits_only_for_its_stream_or_event() {
    let calls = [
        ("hipStreamSynchronize", ("stream", 1), "first 90, second 95"),
        ("hipEventSynchronize", ("event", 7), "first 90"),
        (
            "hipDeviceSynchronize",
            ("none", 0),
            "hipLaunchKernel 10, other 98",
        ),
    ];
    for (function, argument, waited_for) in calls {
        let mut trace = Trace::default();
        trace.kernel(0, "first", 1, (5, 90));
        trace.kernel(5, "other", 2, (10, 98));
        trace.call("hipEventRecord", (10, 11), &[("stream", 1), ("event", 7)]);
        trace.kernel(11, "second", 1, (90, 95));
        trace.call(function, (20, 100), &[argument]);
        assert_path(
            &trace,
            &format!("hipLaunchKernel 5, {waited_for}, {function} 100"),
        );
    }
}

#[test]
fn a_stream_waits_for_an_event() {
    let mut trace = Trace::default();
    trace.kernel(0, "producer", 1, (5, 40));
    trace.call("hipEventRecord", (5, 6), &[("stream", 1), ("event", 7)]);
    trace.call("hipStreamWaitEvent", (6, 7), &[("stream", 2), ("event", 7)]);
    trace.kernel(7, "consumer", 2, (43, 60));
    trace.kernel(12, "bystander", 3, (17, 42));
    assert_path(
        &trace,
        "hipLaunchKernel 5, producer 40, (queued) 43, consumer 60",
    );
}

#[test]
fn a_long_wait_that_ends_with_other_work_is_put_down_to_it() {
    let mut trace = Trace::default();
    trace.kernel(0, "producer", 1, (5, 400));
    trace.kernel(7, "consumer", 2, (403, 500));
    assert_path(
        &trace,
        "hipLaunchKernel 5, producer 400, (queued) 403, consumer 500",
    );
}

#[test]
fn work_from_before_the_trace_waits_for_other_streams_too() {
    let mut trace = Trace::default();
    trace.work(None, "before", 0, (0, 10));
    trace.work(None, "reduce", 1, (12, 400));
    trace.work(None, "after", 0, (403, 500));
    assert_path(
        &trace,
        "before 10, (queued) 12, reduce 400, (queued) 403, after 500",
    );
}

#[test]
fn a_blocking_copy_waits_for_earlier_work_and_then_its_own() {
    let mut trace = Trace::default();
    trace.kernel(0, "a", 0, (5, 100));
    let copy = trace.call("hipMemcpy", (10, 130), &[]);
    trace.work(Some(copy), "Copy", 0, (102, 125));
    assert_path(
        &trace,
        "hipLaunchKernel 5, a 100, (queued) 102, Copy 125, hipMemcpy 130",
    );
}

#[test]
fn the_path_follows_a_hand_over_and_ignores_a_thread_that_only_polls() {
    let mut trace = Trace::default();
    trace.kernel(0, "forward", 0, (5, 6));
    trace.thread = 1;
    trace.host("cpu_op", "autograd", (20, 40), Vec::new());
    trace.kernel(35, "backward", 0, (40, 50));
    trace.thread = 2;
    trace.call("hipEventQuery", (90, 91), &[]);
    let expected = "hipLaunchKernel 5, (untraced) 20, autograd 35, hipLaunchKernel 40, backward 50";
    assert_path(&trace, expected);
}

#[test]
fn a_collective_takes_the_path_to_the_rank_that_came_last() {
    for on_host in [false, true] {
        let mut trace = Trace::default();
        for (rank, arrival, end) in [(0, 100, 1002), (1, 900, 1000), (2, 500, 1001)] {
            trace.rank(rank);
            trace.work(None, &format!("gemm{rank}"), 0, (0, arrival));
            if on_host {
                trace.call("hipDeviceSynchronize", (0, arrival), &[]);
                trace.range("MPI_Allreduce", (arrival, end));
            } else {
                trace.work(None, "ncclKernel", 0, (arrival, end));
            }
        }
        let collective = ["ncclKernel", "MPI_Allreduce"][usize::from(on_host)];
        assert_path(&trace, &format!("gemm1 900, {collective} 1002"));
    }
}

#[test]
fn the_path_of_any_trace_has_neither_holes_nor_overlaps() {
    for seed in 0..500 {
        let trace = Trace::random(seed);
        let steps = track(&trace);
        let summary = trace.path().summary().unwrap();
        let mut time = summary.start_ns / US;
        for (_, start, end) in steps {
            assert!(start == time && start < end, "seed {seed}");
            time = end;
        }
        assert_eq!(time * US, summary.start_ns + summary.duration_ns);
        let listed: u64 = summary.rows.iter().map(|row| row.total_ns).sum();
        assert_eq!(listed, summary.duration_ns);
    }
}

#[test]
fn a_thread_that_goes_on_as_its_work_ends_has_waited_for_it() {
    let run = |resumes: u64| {
        let mut trace = Trace::default();
        trace.kernel(0, "a", 0, (5, 10_000));
        trace.kernel(resumes, "b", 0, (resumes + 5, resumes + 50));
        trace
    };
    assert_path(
        &run(10_040),
        "hipLaunchKernel 5, a 10000, (untraced) 10040, hipLaunchKernel 10045, b 10090",
    );
    assert_eq!(run(10_040).path().summary().unwrap().doubt, None);
    assert_path(
        &run(14_000),
        "hipLaunchKernel 5, (untraced) 14000, hipLaunchKernel 14005, b 14050",
    );
    let doubt = run(14_000).path().summary().unwrap().doubt.unwrap();
    assert!(doubt.contains("busy for 71.5%"), "{doubt}");
}

#[test]
fn a_slice_that_says_it_waits_does_so_under_any_name() {
    let mut trace = Trace::default();
    trace.kernel(0, "a", 0, (5, 50));
    trace.host(
        "driver",
        "finish",
        (10, 90),
        vec![("waits_for", "queue".into())],
    );
    assert_path(&trace, "hipLaunchKernel 5, a 50, finish 90");
}

#[test]
fn a_function_on_the_host_holds_up_its_stream() {
    for in_range in [true, false] {
        let mut trace = Trace::default();
        trace.kernel(0, "a", 1, (5, 50));
        trace.call("hipLaunchHostFunc", (5, 8), &[("stream", 1)]);
        trace.kernel(8, "b", 1, (1000, 1050));
        let mut function = "hipLaunchHostFunc 1000";
        if in_range {
            trace.thread = 1;
            trace.range("log", (50, 990));
            function = "log 990, (queued) 1000";
        }
        assert_path(
            &trace,
            &format!("hipLaunchKernel 5, a 50, {function}, b 1050"),
        );
    }
}

#[test]
fn work_that_a_skewed_clock_puts_first_still_follows_its_launch() {
    let mut trace = Trace::default();
    trace.kernel(0, "a", 0, (5, 20));
    trace.range("load", (5, 5000));
    trace.skewed_kernel(5000, "b", (4997, 5100));
    assert_path(&trace, "hipLaunchKernel 5, load 4997, b 5100");
    let summary = trace.summary();
    assert_eq!(summary.gaps[0].reason.activity.as_deref(), Some("load"));
}
