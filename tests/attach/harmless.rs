//! The program does not notice, whenever `attach` comes, goes or dies.

use std::thread::sleep;
use std::time::Duration;

use testbed::{Perfetto, Rocm, Run, TRACE};

use crate::{
    ROCFETTO, ROCMS, assert_ends_well, assert_whole, attach, await_launches, our_threads, record,
    server, start, waiter,
};

/// Without graphs, HIP 6 too gets its callback back each time.
pub(crate) fn attach_at_random_moments(rocm: Rocm, scene: &str, times: usize) {
    let mut random = fastrand::Rng::with_seed(17);
    let run = Run::new();
    let server = start(
        run.command(server(rocm))
            .arg(scene)
            .env("VGPU_KERNEL_NS", "200000"),
    );
    let mut window = |index| {
        sleep(Duration::from_micros(random.u64(..20_000)));
        let (file, launches) = (format!("{index}.perfetto-trace"), random.usize(..60));
        let meanwhile = || await_launches(&run, &server, launches);
        let (time, _) = record(&run, server.pid(), &["-o", &file], meanwhile);
        (file, time)
    };
    let windows = Vec::from_iter((0..times).map(&mut window));
    server.wait_until("our threads to end", || {
        our_threads(server.pid()).is_empty()
    });
    let maps = std::fs::read_to_string(format!("/proc/{}/maps", server.pid())).unwrap();
    assert!(
        !maps.contains(".spool") && run.spool_files().is_empty(),
        "{maps}"
    );
    assert_ends_well(server);
    assert_whole(&run, &windows);
    Perfetto::load(run.path(&windows[times - 1].0)).check();
}

#[test]
fn every_window_has_every_kernel_that_was_launched_in_it() {
    for rocm in ROCMS {
        attach_at_random_moments(rocm, "graphs", 8);
    }
}

/// HIP 6.4 crashes if it is told to time kernels inside a copy that it does not time.
#[test]
fn hip_6_survives_copies_that_began_before_the_trace_or_are_left_out_of_it() {
    let copier = Rocm::V6_4.compile("tests/attach/programs/copier.hip", &[]);
    let run = Run::new();
    let program = start(run.command(&copier).env("VGPU_KERNEL_NS", "10000000"));
    for options in [&[][..], &["--memory-copy-trace=no"]].repeat(5) {
        attach(&run, program.pid(), options)
            .arg("--duration=50ms")
            .succeeds();
    }
    assert_ends_well(program);

    let mut launcher = run.launcher(ROCFETTO, &["--memory-copy-trace=no"]);
    launcher
        .arg(copier)
        .succeeds()
        .assert_says(" 0 copies, 0 lost\n");
}

#[test]
fn the_borrowed_thread_gets_back_its_wait_its_registers_and_its_signal_state() {
    for how in ["read", "epoll", "poll"] {
        let run = Run::new();
        let waiter = start(run.command(waiter()).arg(how));
        for _ in 0..2 {
            attach(&run, waiter.pid(), &["--duration=0"]).succeeds();
        }
        assert_ends_well(waiter);
    }
}

#[test]
fn a_first_attach_may_be_killed_at_any_moment() {
    let mut random = fastrand::Rng::with_seed(18);
    for _ in 0..25 {
        let run = Run::new();
        let waiter = start(run.command(waiter()).arg("read"));
        let attach = attach(&run, waiter.pid(), &[]).spawn();
        sleep(Duration::from_micros(random.u64(..150_000)));
        attach.signal(libc::SIGKILL);
        attach.wait();
        waiter.wait_until("our threads to end", || {
            our_threads(waiter.pid()).is_empty()
        });
        assert_ends_well(waiter);
    }
}

#[test]
fn a_library_that_is_half_loaded_is_not_entered() {
    let run = Run::new();
    let half = run.path("librocfetto-half.so");
    let source = "tests/attach/programs/half_loaded.c";
    // As in a large library, the code begins on a later page of the file.
    let flags = ["-shared", "-fPIC", "-Wl,-z,separate-code"];
    std::fs::copy(Rocm::V7_2.compile(source, &flags), &half).unwrap();
    let preloaded = std::env::join_paths([testbed::virtual_gpu(), &half]).unwrap();
    let mut waiter = run.command(waiter());
    let waiter = start(waiter.arg("read").env("LD_PRELOAD", preloaded));
    attach(&run, waiter.pid(), &["--duration=0"]).succeeds();
    assert_ends_well(waiter);
}

#[test]
fn a_recording_whose_attach_is_killed_ends_by_itself_and_is_whole() {
    let run = Run::new();
    let server = start(&mut run.command(server(Rocm::V7_2)));
    let attach = attach(&run, server.pid(), &["-o", TRACE]).spawn();
    attach.wait_until("the start", || attach.stderr().contains("recording"));
    let start = rocfetto::Timestamp::now().as_nanos();
    await_launches(&run, &server, 50);
    let window = start..rocfetto::Timestamp::now().as_nanos();
    attach.signal(libc::SIGKILL);
    attach.wait();
    server.wait_until("our threads to end", || {
        our_threads(server.pid()).is_empty()
    });
    assert_whole(&run, &[(TRACE.into(), window)]);
    assert_ends_well(server);
}

#[test]
fn a_program_may_end_or_be_killed_while_it_is_recorded() {
    for (rocm, is_killed) in [(Rocm::V7_2, false), (Rocm::V6_4, false), (Rocm::V7_2, true)] {
        let run = Run::new();
        let server = start(run.command(server(rocm)).arg("graphs"));
        let attach = attach(&run, server.pid(), &["-o", TRACE]).spawn();
        attach.wait_until("the start", || attach.stderr().contains("recording"));
        await_launches(&run, &server, 200);
        if is_killed {
            drop(server);
        } else {
            assert_ends_well(server);
        }
        let output = attach.wait();
        assert!(
            output.status.success() && output.stderr.contains("wrote "),
            "{output}"
        );
        let trace = Perfetto::load(run.path(TRACE));
        assert!(trace.check().count("slice WHERE name = 'hipLaunchKernel'") >= 150);
    }
}
