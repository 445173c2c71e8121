//! A process that was started with the tool library needs only a window in its own trace.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, ensure};

use super::{Request, stop_signals};
use crate::capture::options::RunOptions;
use crate::capture::options::handover::Handover;
use crate::capture::runtime::is_tool_library;
use crate::cli::control;
use crate::cli::process::{Environment, is_dying};
use crate::cli::run::flags::Flags;
use crate::spool::directory::SpoolFolders;
use crate::sys;
use crate::sys::maps::Mapping;
use crate::writer::control::run::Run;

/// The run that a process is part of.
pub(super) struct Launched {
    run: Run,
    spool_dir: Option<PathBuf>,
}

impl Launched {
    pub(super) fn among(pids: &[u32], options: &RunOptions) -> Option<Self> {
        pids.iter().find_map(|&pid| Self::of(pid, options))
    }

    fn of(pid: u32, options: &RunOptions) -> Option<Self> {
        (Mapping::all_of(pid).ok()?.iter()).find(|it| is_tool_library(it.file_name()))?;
        let environment = Environment::of(pid);
        let spool_dir = environment.get("ROCFETTO_SPOOL_DIR").map(PathBuf::from);
        let spool_dir = spool_dir.or_else(|| options.output.spool_dir.clone());
        // It has no spool until it uses the GPU.
        let launcher = Handover::read(&|name| environment.get(name).map(Into::into));
        let has_it = |run: &Run| {
            launcher
                .as_ref()
                .is_some_and(|launcher| launcher.path == run.path)
                || run.members().any(|member| member.pid() == pid)
        };
        let mut runs = Run::all(&SpoolFolders::new(spool_dir.as_deref())).into_iter();
        Some(Self {
            run: runs.find(has_it)?,
            spool_dir,
        })
    }

    pub(super) fn record(&self, request: &Request, flags: &Flags) -> anyhow::Result<ExitCode> {
        let (pid, path) = (request.pid, self.run.path.display());
        ensure!(
            !self.run.members().any(|member| member.spool.is_recording()),
            "process {pid} is being recorded already, into {path}; see `rocfetto stop` and `rocfetto snapshot`"
        );
        if !flags.variables.is_empty() {
            sys::say(&format!(
                "process {pid} was started with rocfetto, so its own options and its own file hold"
            ));
        }
        stop_signals().mask(libc::SIG_BLOCK);
        // It stops the recording when its input closes, and so also if we are killed.
        let mut stopper = Command::new(std::env::current_exe()?);
        stopper.args(["stop", "--after-input"]).arg(&self.run.path);
        stopper.envs(self.spool_dir.iter().map(|it| ("ROCFETTO_SPOOL_DIR", it)));
        let mut stopper = (stopper.stdin(Stdio::piped()).process_group(0).spawn())
            .context("cannot start `rocfetto stop`")?;
        control::switch(&self.run, true)?;
        request.wait(|| !is_dying(pid));
        Ok(ExitCode::from(u8::from(!stopper.wait()?.success())))
    }
}
