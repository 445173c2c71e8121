//! The ways in which a program, a queue or the runtime can end.

use std::process::Stdio;

use testbed::{Rocm, Run};

use crate::common::{Traced, case, tracer};

#[test]
fn what_the_program_has_waited_for_survives_a_kill() {
    for rocm in Rocm::RECENT {
        let run = Run::new();
        let output = tracer(&run, &[]).args(case(rocm, "killed")).output();
        assert!(!output.status.success());
        let traced = Traced::of(run, output);
        assert_eq!(traced.has_every_kernel(), 301);
        assert_eq!(traced.slices("memory_copy", &[]).len(), 1);
    }
}

#[test]
fn kernels_that_nobody_waited_for_survive_an_exit() {
    let endings = ["unsynchronised", "unsynchronised-then-shut-down"];
    for (rocm, ending) in Rocm::RECENT
        .into_iter()
        .flat_map(|rocm| endings.map(|ending| (rocm, ending)))
    {
        let run = Run::new();
        let mut child = tracer(&run, &[])
            .args(case(rocm, ending))
            .configure(|command| command.stdin(Stdio::piped()))
            .spawn();
        child.wait_until("the kernels", || run.truth().kernels.len() >= 50);
        drop(child.take_stdin());
        let output = child.wait();
        assert!(output.status.success());
        assert_eq!(Traced::of(run, output).has_every_kernel(), 50);
    }
}

#[test]
fn kernels_that_never_end_hold_nothing_up_and_are_named() {
    for rocm in Rocm::RECENT {
        for ending in ["stuck", "stuck-then-destroyed"] {
            let traced = Traced::case(rocm, ending);
            assert_eq!(traced.has_every_kernel(), 2);
            traced.output.assert_says("reverse_tiles");
        }
    }
}

#[test]
fn queues_and_the_runtime_can_end_and_start_again() {
    for rocm in Rocm::RECENT {
        let traced = Traced::case(rocm, "restart");
        traced.trace.check();
        assert_eq!(traced.has_every_kernel(), 24);
        assert_eq!(traced.slices("memory_copy", &[]).len(), 3);
        // Queue 0 is the program's first, and each short-lived one takes the next number.
        let kernels = traced.slices("kernel_dispatch", &["queue"]);
        assert!(kernels.iter().all(|kernel| kernel.int("queue") == 1));
    }
}

#[test]
fn a_fork_leaves_the_kernels_to_the_parent() {
    for rocm in Rocm::RECENT {
        assert_eq!(Traced::case(rocm, "forks").has_every_kernel(), 100);
    }
}
