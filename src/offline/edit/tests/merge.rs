use super::{assert_dump, import};
use crate::event::{Argument, Event, Process, Report, Slice, TrackKind, Unit};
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

/// A host whose wall clock is `error` ahead. In each of 20 all-reduces of its communicators, the
/// host with the greater number is 8 ms late, and the ends differ by up to 20 µs.
fn host_with_collectives(host: u32, error: i64, communicators: &[u64], drift: u64) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(host.into());
    let uptime = u64::from(host) * 1000 * SECOND as u64;
    let details = Process {
        host: format!("host{host}"),
        realtime_offset: Some(EPOCH - uptime as i64 + error),
        ..Process::default()
    };
    trace(|script| {
        let process = script.process("app", details);
        let main = script.track(process, "main", TrackKind::Thread(1));
        let gpu = script.track(process, "GPU", TrackKind::Device(0));
        let stream = script.track(gpu, "stream", TrackKind::Stream(0));
        script.slice(slice(main, "marker_api", "step", uptime, uptime + 1));
        for (sequence, &communicator) in
            (0..20u64).flat_map(|it| communicators.iter().map(move |own| (it, own)))
        {
            let end = uptime + (1 + sequence) * (100_000_000 + drift) + communicator * 20_000_000;
            let wait = if communicator == u64::from(host) {
                8_000_000
            } else {
                0
            };
            let args = [
                Argument::new("collective", "AllReduce"),
                Argument::new("collective_bytes", 8u32),
                Argument::new("communicator", communicator),
                Argument::new("sequence", sequence),
            ];
            let kernel = slice(
                stream,
                "kernel_dispatch",
                "ncclDevKernel",
                end - wait - 50_000,
                end + random.u64(..20_000),
            );
            script.slice(Slice {
                args: &args,
                ..kernel
            });
        }
        script.finish(process, Report::default());
    })
}

#[test]
fn collectives_correct_the_clocks_along_a_chain_of_hosts() {
    let errors = [0, 5_000_000, -3_000_000];
    let communicators: [&[u64]; 3] = [&[0], &[0, 1], &[1]];
    for order in [[0, 1, 2], [2, 0, 1], [1, 2, 0]] {
        let inputs = order
            .map(|host| host_with_collectives(host as u32, errors[host], communicators[host], 0));
        let (file, report) = merged(&inputs);
        let starts = starts(&file);
        assert!(
            starts
                .iter()
                .all(|start| (start - starts[0]).abs() < 20_000),
            "{starts:?}"
        );
        for (checked, host) in report.checked.iter().zip(&order[1..]) {
            let (least, most) = checked.correction.bounds.unwrap();
            assert!(
                (least..=most).contains(&(errors[order[0]] - errors[*host])),
                "{checked:?}"
            );
        }
        // They now agree, so a second merge moves nothing.
        let again = merged(&[file]).1.checked;
        assert_eq!(
            again
                .iter()
                .map(|it| it.correction.nanos)
                .collect::<Vec<_>>(),
            [0, 0]
        );
    }
}

#[test]
fn clocks_that_drift_apart_have_no_bounds() {
    let inputs =
        [0, 1].map(|host| host_with_collectives(host, 0, &[0], u64::from(host) * 1_000_000));
    assert_eq!(merged(&inputs).1.checked[0].correction.bounds, None);
}
