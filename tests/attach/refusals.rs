//! Each refusal says why, and leaves the program and an earlier trace as they were.

use std::os::unix::process::CommandExt;

use testbed::{Command, Run, TRACE, require};

use crate::{assert_ends_well, attach, start, waiter};

#[track_caller]
fn assert_refused(run: &Run, attach: &mut Command, cause: &str) {
    let earlier = run.write(TRACE, "an earlier trace");
    let output = attach.args(["-o", TRACE, "--duration=0"]).output();
    assert!(!output.status.success(), "{output}");
    output.assert_says(cause);
    assert_eq!(std::fs::read(earlier).unwrap(), b"an earlier trace");
}

#[test]
fn a_process_without_hip_or_none_at_all() {
    let run = Run::new();
    let sleeper = run.command_without_gpu("sleep").arg("600").spawn();
    assert_refused(
        &run,
        &mut attach(&run, sleeper.pid(), &[]),
        "has not loaded HIP",
    );
    assert_refused(
        &run,
        &mut attach(&run, 1 << 30, &[]),
        "there is no such process",
    );
}

#[test]
fn a_process_with_another_tracer_or_no_safe_point() {
    for (how, cause) in [
        ("traced", "HIP has room for one tracer, and another tool ("),
        (
            "spin",
            "none of its threads waited at a point where loading a library is safe",
        ),
    ] {
        let run = Run::new();
        let waiter = start(run.command(waiter()).arg(how));
        assert_refused(&run, &mut attach(&run, waiter.pid(), &[]), cause);
        assert_ends_well(waiter);
    }
}

#[test]
fn a_process_that_forbids_ptrace() {
    const CAP_SYS_PTRACE: libc::c_ulong = 19;
    let run = Run::new();
    let waiter = start(run.command(waiter()).arg("private"));
    let as_any_user = || {
        // SAFETY: the call takes no pointers. It fails for a user who has nothing to drop.
        unsafe { libc::prctl(libc::PR_CAPBSET_DROP, CAP_SYS_PTRACE) };
        Ok(())
    };
    let mut attach = attach(&run, waiter.pid(), &[]);
    // SAFETY: it makes only a system call.
    attach.configure(|it| unsafe { it.pre_exec(as_any_user) });
    assert_refused(&run, &mut attach, "ptrace is forbidden");
    assert_ends_well(waiter);
}

#[test]
fn a_process_in_another_mount_namespace() {
    let run = Run::new();
    let mut unshare = run.command_without_gpu(require("unshare", "util-linux"));
    let waiter = start(
        unshare
            .args(["--map-current-user", "--mount"])
            .arg(waiter())
            .arg("read"),
    );
    assert_refused(
        &run,
        &mut attach(&run, waiter.pid(), &[]),
        "another mount namespace",
    );
    assert_ends_well(waiter);
}
