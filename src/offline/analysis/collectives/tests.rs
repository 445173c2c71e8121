use serde_json::{Value as Json, json};

use crate::event::{Value, category};
use crate::offline::analysis::testing::{Span, Trace, US};

const SECOND: u64 = 1_000_000;
const KERNEL: &str = "ncclDevKernel_Generic";

#[derive(Clone, Copy)]
struct Operation {
    kind: &'static str,
    communicator: u64,
    ranks: u32,
    sequence: Option<u64>,
    bytes: u64,
    peer: Option<u32>,
}

fn all_reduce(ranks: u32, sequence: u64) -> Operation {
    Operation {
        kind: "AllReduce",
        communicator: 0xa,
        ranks,
        sequence: Some(sequence),
        bytes: 4000,
        peer: None,
    }
}

impl Operation {
    /// Its kernel is given if it has ended. It is launched 10 µs before `time`.
    fn on(self, trace: &mut Trace, rank: u32, time: u64, end: Option<u64>) {
        let mut args = vec![
            ("collective", self.kind.into()),
            ("collective_bytes", self.bytes.into()),
            ("communicator", Value::Pointer(self.communicator)),
            ("communicator_rank", rank.into()),
            ("ranks", self.ranks.into()),
            ("device", 0u32.into()),
        ];
        args.extend(self.sequence.map(|it| ("sequence", it.into())));
        args.extend(self.peer.map(|it| ("peer", it.into())));
        trace.rank(rank);
        trace.host(
            category::RCCL_API,
            self.kind,
            (time - 4, time - 3),
            args.clone(),
        );
        if let Some(end) = end {
            trace.kernel(time - 10, KERNEL, 0, (time, end));
            trace.add_args(&args);
        }
    }
}

fn summary(trace: &Trace) -> Json {
    serde_json::to_value(trace.summary()).unwrap()
}

fn first_text(summary: &Json) -> &str {
    summary["findings"][0]["text"].as_str().unwrap_or_default()
}

#[test]
fn waits_and_late_ranks_follow_from_the_arrivals_whatever_the_ranks_clocks() {
    for seed in 0..30 {
        let mut random = fastrand::Rng::with_seed(seed);
        let ranks = random.u32(2..9);
        let mut trace = Trace::default();
        let (mut waiting, mut costs) = (0, vec![0; ranks as usize]);
        let offsets: Vec<_> = (0..ranks).map(|_| random.u64(..5000)).collect();
        // Too few for steps, so that all of them count.
        let count = 2;
        for sequence in 0..count {
            let mut arrivals: Vec<_> = (0..ranks)
                .map(|rank| (random.u64(..90) * 100 + u64::from(rank) * 11, rank))
                .collect();
            arrivals.sort_unstable_by(|a, b| b.cmp(a));
            let (last, late_rank) = arrivals[0];
            let wait = last - arrivals[arrivals.len() / 2].0;
            waiting += wait * US;
            costs[late_rank as usize] += wait * US;
            for (arrival, rank) in arrivals {
                let base = (1 + sequence) * 20_000 + offsets[rank as usize];
                all_reduce(ranks, sequence).on(
                    &mut trace,
                    rank,
                    base + arrival,
                    Some(base + last + 50),
                );
            }
        }
        let summary = summary(&trace);
        let row = &summary["collectives"][0];
        let found =
            ["count", "matched", "moving_ns", "waiting_ns"].map(|key| row[key].as_u64().unwrap());
        assert_eq!(
            found,
            [count, count, count * 50 * US, waiting],
            "seed {seed}"
        );
        let speed = 4000.0 / 50e-6 * 2.0 * f64::from(ranks - 1) / f64::from(ranks);
        assert!((row["bus_bytes_per_second"].as_f64().unwrap() / speed - 1.0).abs() < 1e-9);
        let mut found = vec![0; ranks as usize];
        for late in summary["late_ranks"].as_array().unwrap() {
            found[late["rank"].as_u64().unwrap() as usize] = late["cost_ns"].as_u64().unwrap();
        }
        assert_eq!(found, costs, "seed {seed}");
    }
}

/// Twenty steps on four ranks. `delay` gives a rank's time before and in its `gemm`, beyond the usual.
fn training(delay: impl Fn(u64, u32) -> (u64, u64)) -> Json {
    let mut trace = Trace::default();
    let mut start = 1000;
    for step in 0..20 {
        let arrival = |rank| start + 1100 + delay(step, rank).0 + delay(step, rank).1;
        let end = (0..4).map(arrival).max().unwrap() + 100;
        for rank in 0..4 {
            let launched = start + 50 + delay(step, rank).0;
            trace.rank(rank);
            trace.range("load", (start, launched - 1));
            trace.kernel(launched, "gemm", 0, (launched + 10, arrival(rank) - 20));
            all_reduce(4, step).on(&mut trace, rank, arrival(rank), Some(end));
        }
        start = end;
    }
    summary(&trace)
}

#[test]
fn the_straggler_is_told_with_what_it_does_that_the_others_do_not() {
    let text = "The straggler is rank 2: the others wait 300 µs a step for it to join collectives.";
    // Its gemm, and not its delay, comes just before each collective.
    let slow_host = training(|_, rank| (u64::from(rank == 2) * 300, 0));
    assert!(first_text(&slow_host).starts_with(text), "{slow_host:#}");
    assert_eq!(
        slow_host["late_ranks"][0]["before"],
        "is idle for longer, as the host is busy in load"
    );
    let slow_gpu = training(|_, rank| (0, u64::from(rank == 2) * 300));
    assert!(first_text(&slow_gpu).starts_with(text), "{slow_gpu:#}");
    assert_eq!(
        slow_gpu["late_ranks"][0]["before"],
        "works for longer, most of all in gemm"
    );
}

#[test]
fn ranks_that_take_turns_or_are_late_once_have_no_straggler() {
    let turns = training(|step, rank| (u64::from(step % 4 == u64::from(rank)) * 900, 0));
    let once = training(|step, rank| (u64::from(step == 9 && rank == 1) * 9000, 0));
    for (summary, late_ranks) in [(turns, 4), (once, 1)] {
        assert_eq!(summary["late_ranks"].as_array().unwrap().len(), late_ranks);
        assert!(
            summary["straggler"].is_null()
                && !summary["findings"].to_string().contains("\"straggler\"")
        );
    }
}

#[test]
fn the_root_of_a_broadcast_is_not_blamed_for_being_quick() {
    let mut trace = Trace::default();
    for sequence in 0..5 {
        let (broadcast, start) = (
            Operation {
                kind: "Broadcast",
                ..all_reduce(2, sequence)
            },
            1000 * (1 + sequence),
        );
        broadcast.on(&mut trace, 0, start, Some(start + 10));
        broadcast.on(&mut trace, 1, start + 500, Some(start + 900));
    }
    let summary = summary(&trace);
    assert_eq!(
        (
            &summary["collectives"][0]["matched"],
            &summary["late_ranks"]
        ),
        (&json!(5), &json!([]))
    );
}

/// Ranks that have ended five all-reduces together.
fn healthy(ranks: u32) -> Trace {
    let mut trace = Trace::default();
    for (sequence, rank) in (0..5).flat_map(|sequence| (0..ranks).map(move |rank| (sequence, rank)))
    {
        let start = 1000 * (1 + sequence);
        all_reduce(ranks, sequence).on(&mut trace, rank, start, Some(start + 100));
    }
    trace
}

fn waits(trace: &mut Trace, span: Span) {
    trace.call("hipStreamSynchronize", span, &[]);
    trace.add_args(&[("unfinished", true.into())]);
}

fn hangs(trace: &Trace) -> Vec<String> {
    let line = |it: &Json| {
        format!(
            "{} {} {} {}",
            it["kind"], it["collective"], it["sequence"], it["missing"]
        )
        .replace('"', "")
    };
    summary(trace)["hangs"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect()
}

#[test]
fn a_rank_that_stays_away_is_named_only_after_a_second() {
    for (end, expected) in [
        (SECOND / 2, None),
        (3 * SECOND, Some("never_joined AllReduce 5 [2]")),
    ] {
        let mut trace = healthy(3);
        for rank in [0, 1] {
            // The host runs ahead of its GPU.
            (5..8).for_each(|sequence| {
                all_reduce(3, sequence).on(&mut trace, rank, 6000 + 20 * sequence, None)
            });
            waits(&mut trace, (7000, end));
        }
        trace.rank(2);
        trace.range("save", (6000, end));
        trace.add_args(&[("unfinished", true.into())]);
        assert_eq!(hangs(&trace), Vec::from_iter(expected));
        let text = "The job hangs: rank 2 never joined AllReduce #5 of communicator 0xa (3.91 KiB), in which ranks 0-1 waited for 2.99 s. Rank 2's thread 0 was in save, 3.00 s after its last call, hipLaunchKernel.";
        assert_eq!(
            first_text(&summary(&trace)) == text,
            expected.is_some(),
            "{:#}",
            summary(&trace)["findings"]
        );
    }
}

#[test]
fn a_rank_whose_trace_is_short_paused_or_unnumbered_is_not_accused() {
    let mut short = healthy(2);
    all_reduce(2, 5).on(&mut short, 0, 6000, Some(6100));
    all_reduce(2, 6).on(&mut short, 0, 6005, None);
    short.add_args(&[("shares_kernel", true.into())]);
    short.range("save", (7000, 5 * SECOND));
    let waiting = || {
        let mut trace = healthy(2);
        all_reduce(2, 5).on(&mut trace, 0, 6000, None);
        waits(&mut trace, (7000, 5 * SECOND));
        trace.rank(1);
        trace
    };
    let (mut paused, mut unnumbered) = (waiting(), waiting());
    paused.pause((5500, 5 * SECOND));
    Operation {
        sequence: None,
        ..all_reduce(2, 0)
    }
    .on(&mut unnumbered, 1, 6000, None);
    assert_eq!(hangs(&waiting()).len(), 1);
    for trace in [short, paused, unnumbered] {
        assert_eq!(hangs(&trace), [""; 0]);
    }
}

#[test]
fn the_cause_comes_before_the_ranks_that_it_holds_up() {
    let mut trace = healthy(3);
    // Rank 0 waits for rank 1, which waits to receive from rank 2.
    all_reduce(3, 5).on(&mut trace, 0, 6000, None);
    waits(&mut trace, (7000, 3 * SECOND));
    Operation {
        kind: "Recv",
        peer: Some(2),
        ..all_reduce(3, 0)
    }
    .on(&mut trace, 1, 5900, None);
    waits(&mut trace, (7000, 3 * SECOND));
    assert_eq!(
        hangs(&trace),
        ["never_joined Recv 0 [2]", "never_joined AllReduce 5 [1,2]"]
    );
    assert!(
        first_text(&summary(&trace))
            .contains("rank 2 never joined transfer #0 from rank 2 to rank 1")
    );
}

#[test]
fn ranks_that_disagree_on_the_order_or_the_size_are_told_so() {
    let mut order = healthy(2);
    for (rank, kind, sequence) in [(0, "AllReduce", 5), (1, "AllGather", 0)] {
        Operation {
            kind,
            ..all_reduce(2, sequence)
        }
        .on(&mut order, rank, 6000 + u64::from(rank), None);
        waits(&mut order, (7000, 3 * SECOND));
    }
    assert!(
        first_text(&summary(&order))
            .contains("Rank 1 waits in AllGather #0 of communicator 0xa instead.")
    );
    let mut size = healthy(3);
    for rank in 0..3 {
        Operation {
            bytes: 8 + u64::from(rank == 1),
            ..all_reduce(3, 5)
        }
        .on(&mut size, rank, 6000, None);
    }
    let text = "The ranks disagree on AllReduce #5 of communicator 0xa: 9 bytes on rank 1, and 8 bytes on ranks 0 and 2.";
    assert_eq!(first_text(&summary(&size)), text);
}

/// PyTorch's kernels with these counts on each rank. The last rank's are the shortest.
fn pytorch(counts: [&[u64]; 2]) -> Json {
    let mut trace = Trace::default();
    for (rank, counts) in (0..).zip(counts) {
        trace.rank(rank);
        for (index, &count) in (1..).zip(counts) {
            trace.work(
                None,
                KERNEL,
                0,
                (1000 * index + 200 * u64::from(rank), 1000 * index + 300),
            );
            trace.add_args(&[
                ("Collective name", "_reduce_scatter_base".into()),
                ("In msg nelems", (2 * count).into()),
                ("Out msg nelems", count.into()),
                ("dtype", "BFloat16".into()),
                ("Group size", 2u32.into()),
                ("Process Group Name", "0".into()),
            ]);
        }
    }
    summary(&trace)
}

#[test]
fn pytorchs_collectives_are_matched_by_order_only_if_that_agrees() {
    let row = |summary: &Json| {
        ["collective", "bytes", "count", "waiting_ns"]
            .map(|key| summary["collectives"][0][key].clone())
    };
    let same = pytorch([&[5, 7, 5], &[5, 7, 5]]);
    assert_eq!(
        row(&same),
        [json!("ReduceScatter"), json!(10), json!(2), json!(400 * US)]
    );
    let shifted = pytorch([&[5, 7, 5], &[7, 5, 5]]);
    assert!(row(&shifted)[3].is_null() && shifted["notes"].to_string().contains("order differs"));
    assert_eq!(
        shifted["straggler"]["evidence"],
        "least_time_in_collectives"
    );
}
