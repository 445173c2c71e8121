//! What findings make of samples and thread states. Each step takes 10 ms.

use super::{Finding, FindingKind};
use crate::offline::analysis::testing::{Trace, US};

const HIDDEN: &str = "hidden at /app/main.py:5\nmain at /app/main.py:20";
const LOAD: &str = "read in /usr/lib/libc.so.6\nload at /app/main.py:9\nmain at /app/main.py:18";

/// 100 steps, each with a kernel from 3,010 to 10,000 µs, which `body` gets the start of.
fn findings(mut body: impl FnMut(&mut Trace, u64, u64)) -> Vec<Finding> {
    let mut trace = Trace::default();
    for step in 0..100 {
        let start = step * 10_000;
        trace.kernel(start + 3000, "gemm", 0, (start + 3010, start + 10_000));
        trace.call("hipDeviceSynchronize", (start + 9900, start + 10_001), &[]);
        body(&mut trace, step, start);
    }
    trace.summary().steady.findings
}

fn of_kind(findings: &[Finding], kind: FindingKind) -> Vec<(&str, u64)> {
    let own = findings.iter().filter(|finding| finding.kind == kind);
    own.map(|finding| (&*finding.text, finding.cost_ns / US / 1000))
        .collect()
}

#[test]
fn rare_samples_name_all_gaps_like_theirs_and_not_what_the_gpu_hides() {
    let findings = findings(|trace, step, start| match step % 3 {
        0 => trace.sample(start + 1500, LOAD),
        _ => trace.sample(start + 6000, HIDDEN),
    });
    let [(text, millis)] = of_kind(&findings, FindingKind::HostWork)[..] else {
        panic!("{findings:#?}");
    };
    let expected = "The GPU waits for the host, which is busy in load at main.py:9, mostly in read in \
                    libc.so.6, called from main at main.py:18.";
    assert_eq!(text, expected);
    // 3 ms in each steady step, less the 0.1 ms of the wait.
    assert!((275..=290).contains(&millis), "{millis}");
}

#[test]
fn a_range_before_a_wait_is_not_blamed_for_the_gap_after_it() {
    let findings = findings(|trace, _, start| {
        trace.range("load", (start + 1, start + 3000));
        trace.range("hidden", (start + 3010, start + 9900));
    });
    let blamed = of_kind(&findings, FindingKind::HostWork);
    assert!(
        matches!(blamed[..], [(text, _)] if text.ends_with("busy in load.")),
        "{blamed:?}"
    );
}

#[test]
fn time_without_a_core_is_taken_from_the_hosts_work() {
    let findings = findings(|trace, _, start| {
        trace.state("Preempted", (start + 500, start + 2500));
        // It would only have waited longer.
        trace.state("Preempted", (start + 4000, start + 9000));
    });
    assert_eq!(findings[0].kind, FindingKind::NoCore);
    // 2 ms in each of the 99 steps between the first kernel and the last, and the first launch.
    assert_eq!(findings[0].cost_ns, (99 * 2000 + 5) * US);
    assert!(findings[0].advice.starts_with("Other threads"));
}

/// With a core, the thread would reach its wait 2 ms before the kernel ends.
#[test]
fn work_that_only_a_missing_core_brings_out_from_behind_the_gpu_is_not_blamed() {
    for has_ranges in [false, true] {
        let mut trace = Trace::default();
        for start in (0..100).map(|step| step * 15_000) {
            trace.kernel(start + 3000, "gemm", 0, (start + 3010, start + 10_000));
            trace.state("Preempted", (start + 4000, start + 9500));
            trace.state("Preempted", (start + 11_000, start + 12_490));
            trace.call(
                "hipDeviceSynchronize",
                (start + 14_990, start + 15_000),
                &[],
            );
            if has_ranges {
                trace.range("load", (start, start + 3000));
                trace.range("hidden", (start + 3010, start + 14_990));
            } else {
                trace.sample(start + 1500, LOAD);
                trace.sample(start + 13_000, HIDDEN);
            }
        }
        let summary = trace.summary();
        // From each kernel's end to the wait.
        assert_eq!(summary.gpus[0].idle_by_cause.no_core_ns, 99 * 4990 * US);
        let blamed = of_kind(&summary.steady.findings, FindingKind::HostWork);
        assert!(
            matches!(blamed[..], [(text, 290..=297)] if text.contains("busy in load")),
            "{blamed:?}"
        );
    }
}

#[test]
fn a_throttled_or_blocked_thread_is_called_so() {
    let throttled = findings(|trace, _, start| {
        trace.state("Preempted", (start + 100, start + 2900));
        trace.state("Throttled", (start + 500, start + 3300));
    });
    assert!(throttled[0].advice.contains("CPU quota"), "{throttled:#?}");
    let blocked = findings(|trace, _, start| {
        trace.state("Blocked", (start + 100, start + 2900));
        trace.sample(start + 1500, LOAD);
    });
    assert!(
        blocked[0].text.contains("is blocked in load at main.py:9"),
        "{blocked:#?}"
    );
}

#[test]
fn a_slow_step_is_put_down_to_a_function_only_if_it_is_slower_by_several_samples() {
    for (extra, expected) in [
        (4_000, "idle, as the host is outside any range or call"),
        (60_000, "idle, as the host is busy in hidden at main.py:5"),
    ] {
        let mut trace = Trace::default();
        let mut start = 0;
        for step in 0..100 {
            let launch = start + 3000 + if step == 50 { extra } else { 0 };
            trace.kernel(launch, "gemm", 0, (launch + 10, launch + 7000));
            trace.call("hipDeviceSynchronize", (launch + 6900, launch + 7001), &[]);
            for time in (start + 1500..launch).step_by(10_000) {
                trace.sample(time, if step == 50 { HIDDEN } else { LOAD });
            }
            start = launch + 7000;
        }
        let slow = trace.summary().steady.steps.unwrap().slow;
        assert_eq!(slow.len(), 1);
        let text = &slow[0].differences[0].text;
        assert!(text.starts_with(expected), "{text}");
    }
}
