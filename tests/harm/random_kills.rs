//! SIGKILL at seeded moments, for the program, its launcher and the recovery.

use std::thread::sleep;
use std::time::Duration;

use libc::SIGKILL;
use testbed::{Perfetto, Rocm, Run};

use crate::trace::{Trace, assert_consecutive};
use crate::*;

/// What the scene `endless` has done, by its own count.
#[derive(Default)]
struct Progress {
    pid: i32,
    calls: [usize; 2],
    kernels: usize,
}

fn progress(run: &Run) -> Progress {
    let bytes = fs::read(run.path("progress")).unwrap_or_default();
    let words = bytes.as_chunks().0.iter().copied().map(u32::from_ne_bytes);
    match words.map(|word| word as usize).collect::<Vec<_>>()[..] {
        [pid, even, odd, kernels] => Progress {
            pid: pid as i32,
            calls: [even, odd],
            kernels,
        },
        _ => Progress::default(),
    }
}

fn kill_at_random(seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut pause = |micros: u64| sleep(Duration::from_micros(random.u64(..micros)));
    let (source, has_kernels) = (SOURCES[seed as usize / 10 % 2], seed % 10 == seed / 10 % 4);
    let run = Run::new();
    let start = if seed % 4 == 3 { alone } else { traced };
    let mut command = start(
        &run,
        Rocm::V7_2,
        source,
        &format!("endless {}", u8::from(has_kernels)),
    );
    // The writer then spends most of its time in commits, where a death is hardest.
    command.env(
        "ROCFETTO_CONFIG",
        run.write("often.cfg", "file_write_period_ms: 1"),
    );
    let child = command.spawn();
    child.wait_until("its start", || {
        let so_far = progress(&run);
        so_far.pid != 0 && (so_far.kernels > 0 || !has_kernels)
    });
    let program = progress(&run).pid;
    pause(40_000);
    match seed % 4 {
        0 => kill(program, SIGKILL),
        1 => {
            // The launcher dies while it finishes the file.
            kill(program, SIGKILL);
            wait_for_death(program);
            pause(10_000);
            child.signal(SIGKILL);
        }
        _ => child.signal(SIGKILL),
    }
    child.wait();
    wait_for_death(program);
    if !seed.is_multiple_of(4) {
        for _ in 0..2 {
            let interrupted = recover(&run).spawn();
            pause(20_000);
            interrupted.signal(SIGKILL);
            interrupted.wait();
        }
        recover(&run).succeeds();
    }

    assert_eq!(spools(&run).len(), 0);
    let (trace, done) = (Trace::read(run.path(TRACE)), progress(&run));
    assert_eq!((trace.processes().len(), trace.lost()), (1, 0));
    let serials = trace.serials();
    for (thread, returned) in (0..).zip(done.calls) {
        let own = serials
            .iter()
            .filter(|&&serial| serial >= 0 && serial % 2 == thread);
        let own: Vec<_> = own.map(|serial| serial / 2).collect();
        assert_consecutive(&own, 0);
        // One more may have begun.
        assert!(
            (returned..=returned + 1).contains(&own.len()),
            "{} of {returned}",
            own.len()
        );
    }
    let kernels = trace.numbers("kernel_dispatch step", "grid_size");
    assert_consecutive(&kernels, 1);
    assert!(source == "hip" || kernels.len() >= done.kernels);
    assert!(trace.calls("hipLaunchKernel") >= done.kernels);
    if seed.is_multiple_of(25) {
        let imported = Perfetto::load(run.path(TRACE));
        let calls = imported.check().count("slice WHERE name = 'hipSetDevice'");
        assert_eq!(calls, serials.len());
    }
}

fn kill_for_each(seeds: std::ops::Range<u64>) {
    for seed in seeds {
        println!("seed {seed}");
        kill_at_random(seed);
    }
}

// Two tests, so that they run side by side.
#[test]
fn a_hundred_kills_leave_no_gap_or_duplicate() {
    kill_for_each(0..100);
}

#[test]
fn a_hundred_more_kills_leave_no_gap_or_duplicate() {
    kill_for_each(100..200);
}
