//! Real RCCL 2.27 on two virtual GPUs, and libamd_smi. The first use fetches 400 MB.

mod across_ranks;
mod operations;
mod tables;

use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use testbed::{Child, Command, Output, Run};

use crate::{ROCFETTO, ROCM, compile};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Processes {
    One,
    Two,
}

const BOTH: [Processes; 2] = [Processes::One, Processes::Two];

fn program() -> PathBuf {
    ROCM.with_packages(&["librccl1", "librccl-dev"]);
    let library = ROCM.libraries().join("librccl.so");
    compile("job.hip", &["-std=c++17", "-g", library.to_str().unwrap()])
}

/// A scene of job.hip, in a folder of its own.
struct Job {
    run: Run,
    processes: Processes,
    scene: &'static str,
    /// Each rank takes 3.5 GB, and another job would make its ranks late.
    _turn: MutexGuard<'static, ()>,
}

impl Job {
    fn new(processes: Processes, scene: &'static str) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        Self {
            run: Run::new(),
            processes,
            scene,
            _turn: TURN.lock().unwrap_or_else(PoisonError::into_inner),
        }
    }

    fn files(&self) -> &'static [&'static str] {
        match self.processes {
            Processes::One => &["rank0.perfetto-trace"],
            Processes::Two => &["rank0.perfetto-trace", "rank1.perfetto-trace"],
        }
    }

    /// Each process gets these words before the program, and what `change` does for its rank.
    fn start_with(
        &self,
        words: impl Fn(usize) -> Vec<String>,
        change: impl Fn(usize, &mut Command),
    ) -> Vec<Child> {
        let start = |rank: usize| {
            let mut command = self.run.command("env");
            command.args(words(rank)).arg(program()).arg(self.scene);
            for setting in [
                "VGPU_COUNT=2",
                "VGPU_COLLECTIVES=meeting",
                "NCCL_P2P_DISABLE=1",
                "NCCL_SOCKET_IFNAME=lo",
                "NCCL_IB_DISABLE=1",
                "NCCL_RAS_ENABLE=0",
                "RCCL_MSCCL_ENABLE=0",
            ] {
                let (name, value) = setting.split_once('=').unwrap();
                command.env(name, value);
            }
            if self.processes == Processes::Two {
                command.env("RANK", rank.to_string()).env("WORLD_SIZE", "2");
            }
            change(rank, &mut command);
            command.spawn()
        };
        (0..self.files().len()).map(start).collect()
    }

    fn launcher(&self, options: &[&str]) -> Vec<String> {
        let output = match self.processes {
            Processes::One => self.files()[0],
            Processes::Two => "rank%rank%.perfetto-trace",
        };
        let words = [&[ROCFETTO, "run", "-o", output], options, &["--"]].concat();
        words.into_iter().map(String::from).collect()
    }

    fn start(&self, options: &[&str]) -> Vec<Child> {
        self.start_with(|_| self.launcher(options), |_, _| {})
    }

    fn rocfetto(&self, words: &[impl AsRef<OsStr>]) -> Output {
        self.run
            .command_without_gpu(ROCFETTO)
            .args(words)
            .succeeds()
    }
}

#[track_caller]
fn finish(children: Vec<Child>) -> Vec<Output> {
    let outputs: Vec<_> = children.into_iter().map(Child::wait).collect();
    for output in &outputs {
        assert!(
            output.status.success() && output.stdout.ends_with("done\n"),
            "{output}"
        );
    }
    outputs
}
