use super::{assert_dump, import};
use crate::event::{Event, Process, Report, TrackKind, Unit};
use crate::offline::edit::Rereadable;
use crate::offline::edit::merge::{Merged, merge};
use crate::perfetto::TraceWriter;
use crate::perfetto::decode::tests::script::{slice, trace};

const SECOND: i64 = 1_000_000_000;
const EPOCH: i64 = 1_800_000_000 * SECOND;

/// Every such trace has the same pid, tids, track ids, flow id and correlation id.
fn rank(rank: u32, host: &str, boot: Option<i64>, start: i64) -> Vec<u8> {
    let start = start as u64;
    let details = Process {
        pid: 100,
        host: host.into(),
        rank: Some(rank),
        realtime_offset: boot,
        ..Process::default()
    };
    trace(|script| {
        let process = script.process("app", details);
        let main = script.track(process, "main", TrackKind::Thread(100));
        let worker = script.track(process, "worker", TrackKind::Thread(101));
        let gpu = script.track(process, "GPU", TrackKind::Device(0));
        let stream = script.track(gpu, "stream", TrackKind::Stream(0));
        let memory = script.track(gpu, "memory", TrackKind::Counter(Unit::Bytes));
        script.slice(slice(main, "marker_api", "step", start, start + 50));
        script.launch(worker, 1, start + 10, start + 20);
        script.kernel(stream, 1, &format!("k{rank}"), start + 30, start + 40);
        script.sample(memory, start, rank.into());
        script.flush();
        script.finish(process, Report::default());
    })
}

fn merged(inputs: &[Vec<u8>]) -> (Vec<u8>, Merged) {
    let mut file = Vec::new();
    let merged = merge(inputs, &mut TraceWriter::new(&mut file).unwrap()).unwrap();
    (file, merged)
}

fn starts(trace: &Vec<u8>) -> Vec<i64> {
    let mut starts = Vec::new();
    let mut sink = |event: Event<'_>| match event {
        Event::Slice(slice) if slice.name == "step" => starts.push(slice.start as i64),
        _ => {}
    };
    trace.feed(&mut sink).unwrap();
    starts
}

#[test]
fn perfetto_keeps_256_ranks_apart_and_in_line() {
    // Rank r starts r µs after the wall clock reads EPOCH + 1000 s. Host 31 booted first.
    let mut inputs: Vec<_> = (0..256)
        .map(|r| {
            let boot = (31 - r / 8) * 30 * SECOND;
            let measured = EPOCH + boot + r % 8 * 77;
            let start = 1000 * SECOND - boot + r * 1000;
            rank(r as u32, &format!("node{}", r / 8), Some(measured), start)
        })
        .collect();
    inputs[5].pop();
    let (file, outcome) = merged(&inputs);
    assert_eq!((outcome.processes, outcome.hosts), (256, 32));
    assert_eq!(outcome.unaligned, [0usize; 0]);

    let trace = import(&file);
    trace.check();
    assert_eq!((trace.count("slice"), trace.count("flow")), (768, 256));
    let rows = trace.query(
        "SELECT p.name AS process, t.name AS thread, l.ts, l.dur, k.name AS kernel, k.ts AS runs,
                p.upid AS upid
         FROM flow JOIN slice l ON l.id = slice_out JOIN slice k ON k.id = slice_in
         JOIN thread_track tt ON tt.id = l.track_id JOIN thread t USING (utid)
         JOIN process p USING (upid) ORDER BY l.ts",
    );
    assert_eq!(rows.len(), 256);
    for (r, row) in (0..).zip(&rows) {
        let pid = if r == 0 { "" } else { ", pid 100" };
        let name = format!("app (node{}, rank {r}{pid})", r / 8);
        assert_eq!(
            (row.text("process"), row.text("thread")),
            (&*name, "worker")
        );
        assert_eq!(row.text("kernel"), format!("k{r}"));
        let start = 1000 * SECOND + r * 1000;
        let times = (row.int("ts"), row.int("dur"), row.int("runs"));
        assert_eq!(times, (start + 10, 10, start + 30));
    }
    assert_eq!(
        trace.count("thread WHERE is_main_thread AND name = 'main'"),
        256
    );
    assert_eq!(trace.count("counter WHERE ts = 1e12 + value * 1000"), 256);

    let outcome = crate::perfetto::decode::read(&mut &file[..], &mut |_: Event<'_>| {}).unwrap();
    let unfinished: Vec<_> = outcome.unfinished.iter().map(|it| &it.name).collect();
    assert_eq!(unfinished, ["app (node0, rank 5, pid 100)"]);
}

#[test]
fn the_same_file_twice_gives_two_processes_and_a_second_merge_changes_nothing() {
    let input = rank(0, "node", Some(EPOCH), 500);
    let body = |launch: u32| {
        format!(
            r#" host=1 rank=0
  thread 1 "main"
    0..50 marker_api step
  thread 2 "worker"
    10..20 hip_api hipLaunchKernel corr_id=1 -> #{launch}
  device 0 "GPU"
    stream 0 "stream"
      30..40 kernel_dispatch k0 corr_id=1 <- hipLaunchKernel#{launch}
    counter "memory" in bytes
      0 = 0
  report
"#
        )
    };
    let expected = format!(
        "process 1 \"app (HOST, rank 0)\"{}process 2 \"app (HOST, rank 0, pid 100)\"{}",
        body(1),
        body(2)
    );
    let (twice, _) = merged(&[input.clone(), input]);
    assert_dump(&twice, &expected);
    assert_dump(&merged(&[twice]).0, &expected);
}

#[test]
fn only_another_boot_moves_a_trace() {
    let (file, _) = merged(&[
        rank(0, "a", Some(EPOCH + 60 * SECOND), 1000),
        rank(1, "a", Some(EPOCH + 900), 2000),
        rank(2, "a", Some(EPOCH), 3000),
        rank(3, "b", Some(EPOCH + 905), 4000),
    ]);
    assert_eq!(starts(&file), [60 * SECOND + 100, 2000, 3000, 4005]);
}

#[test]
fn merging_in_stages_gives_the_same_times() {
    let a = rank(0, "a", Some(EPOCH), 1000);
    let [b1, b2] = [1, 2].map(|r| rank(r, "b", Some(EPOCH + SECOND / 2), 1000));
    let (staged, _) = merged(&[merged(&[a, b1]).0, b2]);
    assert_eq!(
        starts(&staged),
        [1000, SECOND / 2 + 1000, SECOND / 2 + 1000]
    );
}

#[test]
fn a_trace_with_no_wall_clock_stays_where_it_is_and_is_named() {
    let (file, outcome) = merged(&[rank(0, "a", Some(EPOCH), 1000), rank(1, "b", None, 7)]);
    assert_eq!((starts(&file), outcome.unaligned), (vec![1000, 7], vec![1]));
}

#[test]
fn times_that_perfetto_cannot_hold_are_refused() {
    let inputs = [i64::MIN, i64::MAX].map(|boot| rank(0, "a", Some(boot), 0));
    let error = merge(&inputs, &mut |_: Event<'_>| {}).unwrap_err();
    assert!(
        error.to_string().contains("input 2 are centuries"),
        "{error}"
    );
}
