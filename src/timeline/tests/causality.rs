//! The second layer of clock correction, on a made-up program whose true times are known.

use super::*;

const LAUNCH_LATENCY: u64 = 8 * MICRO;
const WAKE_LATENCY: u64 = 15 * MICRO;
const KERNEL: u64 = 100 * MICRO;
const KERNELS_A_STEP: u64 = 5;
const BEGINNING: u64 = 1000 * SECOND;

/// Ten steps a second, each some back-to-back kernels and a wait. `error` is what the device adds
/// to a stamp at a time. Returns the true start of each kernel, by its number.
fn play(stage: &mut Stage, steps: std::ops::Range<u64>, error: impl Fn(u64) -> i64) -> Vec<u64> {
    let mut truth = Vec::new();
    for step in steps {
        let begin = BEGINNING + step * 100 * MILLI;
        stage.advance(begin);
        for index in 0..KERNELS_A_STEP {
            let id = step * KERNELS_A_STEP + index + 1;
            let launch = begin + index * 4 * MICRO;
            stage.call("launch", launch, launch + 3 * MICRO, launches(id));
            let start = begin + LAUNCH_LATENCY + index * KERNEL;
            let stamp = start.strict_add_signed(error(begin - BEGINNING));
            stage.kernel("kernel", work(id, stamp, stamp + KERNEL));
            truth.push(start);
        }
        let done = begin + LAUNCH_LATENCY + KERNELS_A_STEP * KERNEL;
        stage.call("wait", begin + 50 * MICRO, done + WAKE_LATENCY, waits());
    }
    truth
}

/// How far each kernel is from its true start. Durations and gaps must have survived.
fn errors(seen: &Collected, truth: &[u64]) -> Vec<i64> {
    let kernels: Vec<_> = seen
        .of("kernel_dispatch")
        .filter(|slice| slice.name == "kernel")
        .collect();
    assert_eq!(kernels.len(), truth.len());
    assert!(
        kernels
            .iter()
            .all(|kernel| kernel.end - kernel.start == KERNEL)
    );
    for step in kernels.chunks(KERNELS_A_STEP as usize) {
        assert!(
            step.windows(2).all(|pair| pair[0].end == pair[1].start),
            "{step:?}"
        );
    }
    kernels
        .iter()
        .zip(truth)
        .map(|(kernel, truth)| kernel.start as i64 - *truth as i64)
        .collect()
}

fn errors_with(steps: u64, error: impl Fn(u64) -> i64) -> (Vec<i64>, Report) {
    let mut stage = Stage::new();
    let truth = play(&mut stage, 0..steps, error);
    let (seen, report) = stage.finish(0);
    (errors(&seen, &truth), report)
}

#[test]
fn stamps_that_break_nothing_stay() {
    for error in [0, 10_000, -7_000] {
        let (errors, report) = errors_with(30, |_| error);
        assert!(errors.iter().all(|&left| left == error));
        assert_eq!((report.shifted, report.clamped), (0, 0));
    }
}

#[test]
fn a_constant_error_shrinks_to_the_latency_that_hides_it() {
    let days = 3 * 86_400 * SECOND as i64;
    let ahead = WAKE_LATENCY as i64;
    let behind = 1 - LAUNCH_LATENCY as i64;
    for (error, left) in [
        (300_000, ahead),
        (-300_000, behind),
        (days, ahead),
        (-900 * SECOND as i64, behind),
    ] {
        let (errors, report) = errors_with(30, |_| error);
        assert!(
            errors.iter().all(|&found| found == left),
            "{error}: {errors:?}"
        );
        assert_eq!((report.shifted, report.clamped), (150, 0));
        assert_eq!(report.max_shift_ns, error.abs_diff(left));
    }
}

#[test]
fn an_hour_of_drift_that_no_clock_pair_shows_is_followed() {
    for parts_per_million in [50, -50] {
        let (errors, report) =
            errors_with(36_000, |time| time as i64 / 1_000_000 * parts_per_million);
        assert!(
            errors
                .iter()
                .all(|error| error.unsigned_abs() <= WAKE_LATENCY)
        );
        assert_eq!(report.clamped, 0);
    }
}

#[test]
fn an_error_that_has_ended_is_forgotten() {
    let (errors, _) = errors_with(200, |time| if time < 2 * SECOND { -12_000 } else { 0 });
    assert_eq!(
        (errors[0], errors[errors.len() - 1]),
        (1 - LAUNCH_LATENCY as i64, 0)
    );
}

#[test]
fn one_garbage_stamp_moves_nothing_else() {
    let launch = BEGINNING + 950 * MILLI;
    // Among good stamps it is clamped. Far from them, it is a piece with an offset of its own.
    for (stamp, clamped, shifted) in [(launch - 60 * MILLI, 1, 0), (5, 0, 1)] {
        let mut stage = Stage::new();
        let mut truth = play(&mut stage, 0..10, |_| 0);
        stage.call("launch", launch, launch + MICRO, launches(999));
        stage.kernel("garbage", work(999, stamp, stamp + 20));
        truth.extend(play(&mut stage, 10..20, |_| 0));

        let (seen, report) = stage.finish(0);
        assert!(errors(&seen, &truth).iter().all(|&error| error == 0));
        let garbage = seen.only("kernel_dispatch", "garbage");
        assert_eq!((garbage.start, garbage.end), (launch + 1, launch + 21));
        assert_eq!((report.clamped, report.shifted), (clamped, shifted));
        assert_eq!(
            garbage.args.contains(&"clamped_ns=60000001".into()),
            clamped == 1
        );
    }
}

#[test]
fn a_wait_that_failed_moves_nothing() {
    let mut stage = Stage::new();
    play(&mut stage, 0..10, |_| 0);
    let launch = BEGINNING + 2 * SECOND;
    stage.advance(launch);
    stage.call("launch", launch, launch + MICRO, launches(999));
    stage.call("wait", launch + MILLI, launch + 2 * MILLI, waits());
    stage.kernel(
        "queued",
        work(999, launch + 30 * MILLI, launch + 31 * MILLI),
    );
    let (seen, report) = stage.finish(0);
    assert_eq!(
        (seen.only("kernel_dispatch", "queued").start, report.shifted),
        (launch + 30 * MILLI, 0)
    );
}

/// The records of a graph's replay wait for each other, and so come after those of later work.
#[test]
fn work_that_is_reported_late_gets_the_offset_of_its_neighbours() {
    let mut stage = Stage::new();
    let at = |millis| BEGINNING + millis * MILLI;
    // Each launch and start, and when the work is reported. The quick last one raises the offset.
    for (id, name, launch, start, reported) in [
        (1, "first", at(0), at(0) + 50 * MICRO, at(1)),
        (2, "behind", at(90) + MICRO, at(90) + 150 * MICRO, at(91)),
        (3, "ahead", at(90), at(90) + 50 * MICRO, at(141)),
        (4, "quick", at(150), at(150) + 8 * MICRO, at(151)),
    ] {
        stage.advance(reported);
        stage.call("launch", launch, launch + MICRO, launches(id));
        let stamp = start - 900 * MILLI;
        stage.kernel(name, work(id, stamp, stamp + KERNEL));
    }
    stage.advance(at(401));
    let (seen, _) = stage.finish(0);
    let [ahead, behind] = ["ahead", "behind"].map(|name| seen.only("kernel_dispatch", name));
    assert_eq!(ahead.end, behind.start);
}

#[test]
fn a_copy_engine_with_an_error_of_its_own_stays_before_its_kernel() {
    let mut stage = Stage::new();
    let at = |micros| BEGINNING + micros * MICRO;
    let own_wait = Links {
        sync: Some(Synchronization::WaitsForOwnWork),
        ..launches(1)
    };
    stage.call("copy", at(0), at(110), own_wait);
    // It truly ran from 5 to 105.
    stage.record(
        9,
        RecordKind::Work(work(1, at(505), at(605))),
        "memory_copy",
        "input",
    );
    stage.call("launch", at(120), at(123), launches(2));
    stage.kernel("kernel", work(2, at(128), at(228)));
    let (seen, _) = stage.finish(0);
    let copy = seen.only("memory_copy", "input");
    let kernel = seen.only("kernel_dispatch", "kernel");
    assert_eq!(
        [copy.start, copy.end, kernel.start],
        [at(10), at(110), at(128)]
    );
}

#[test]
fn kernels_and_copies_of_a_real_stream_keep_their_order_under_a_fast_clock() {
    use std::io::Read;
    let path = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/data/pytorch/stamps.tsv.gz"
    );
    let mut text = String::new();
    let mut file = flate2::read::GzDecoder::new(std::fs::File::open(path).unwrap());
    file.read_to_string(&mut text).unwrap();

    let mut stage = Stage::new();
    let mut truth = Vec::new();
    for line in text.lines().skip(1) {
        let fields: Vec<_> = line.split('\t').collect();
        let [id, start, end, delivered] = [1, 3, 4, 5].map(|at| fields[at].parse().unwrap_or(0u64));
        let [start, end] = [start, end].map(|time| BEGINNING + time);
        stage.advance(BEGINNING + delivered);
        let category = match fields[0] {
            "launch" => {
                stage.call("launch", start, end, launches(id));
                continue;
            }
            "waits_for_stream" => {
                stage.call("wait", start, end, waits());
                continue;
            }
            "kernel" => "kernel_dispatch",
            _ => "memory_copy",
        };
        let stamped = work(id, start + 100 * MICRO, end + 100 * MICRO);
        stage.record(9, RecordKind::Work(stamped), category, &start.to_string());
        truth.push((start, end));
    }
    let (seen, _) = stage.finish(0);

    let mut shown: Vec<_> = seen
        .of("kernel_dispatch")
        .chain(seen.of("memory_copy"))
        .collect();
    shown.sort_by_key(|work| work.name.parse::<u64>().unwrap());
    truth.sort();
    assert_eq!(shown.len(), truth.len());
    let pairs = shown.windows(2).zip(truth.windows(2));
    let mut false_overlaps =
        pairs.filter(|(shown, truth)| shown[1].start < shown[0].end && truth[1].0 >= truth[0].1);
    assert_eq!(false_overlaps.next().map(|pair| format!("{pair:?}")), None);
}
