//! `rocfetto start`, `stop` and `snapshot`: orders to a run that is being traced.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail};

use super::output::refuse_json_name;
use super::spool_dir::SpoolDir;
use crate::sys;
use crate::writer::control::run::{self, Run};
use crate::writer::control::snapshot;
use crate::writer::file::describe;

#[derive(clap::Subcommand)]
pub(super) enum ControlCommand {
    /// Start recording in a running program
    ///
    /// It acts on every process of the run, also on those that start later. See `rocfetto run
    /// --start-paused`.
    Start(Which),
    /// Stop recording in a running program
    ///
    /// The program runs on. When this returns, the trace has all that was recorded, and can be
    /// opened or copied. `rocfetto start` adds another window to it.
    Stop {
        #[command(flatten)]
        which: Which,
        /// First wait for the end of the input. So `attach` closes its window even if it is killed
        #[arg(long, hide = true)]
        after_input: bool,
    },
    /// Write what a running program's flight recorder holds
    ///
    /// Calls in progress show as unfinished. The program and the recording go on. See `rocfetto run
    /// --flight-recorder`.
    Snapshot {
        #[command(flatten)]
        which: Which,
        /// The Perfetto trace to write [default: like the trace, with .snapshotN in its name]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

#[derive(clap::Args)]
pub(super) struct Which {
    /// The run's trace [default: that of your only run on this machine]
    file: Option<PathBuf>,
    #[command(flatten)]
    spool_dir: SpoolDir,
}

impl Which {
    fn find(&self) -> anyhow::Result<Run> {
        const HINT: &str = "on this machine; if the run has a --spool-dir, give that here too";
        let folders = self.spool_dir.folders();
        if let Some(file) = &self.file {
            let shown = file.display();
            return run::find(&folders, file)
                .with_context(|| format!("cannot read {shown}"))?
                .with_context(|| format!("no run of yours is writing {shown} {HINT}"));
        }
        match &Run::all(&folders)[..] {
            [] => bail!("no run of yours is being traced {HINT}"),
            [only] => Ok(only.clone()),
            several => {
                let lines = several
                    .iter()
                    .map(|it| format!("\n  {}", it.path.display()));
                let list: String = lines.collect();
                bail!("several runs are being traced; name one of their files:{list}")
            }
        }
    }
}

pub(super) fn run(command: ControlCommand) -> anyhow::Result<ExitCode> {
    match command {
        ControlCommand::Start(which) => switch(&which.find()?, true),
        ControlCommand::Stop { which, after_input } => {
            let run = which.find()?;
            if after_input {
                io::copy(&mut io::stdin(), &mut io::sink())?;
            }
            switch(&run, false)
        }
        ControlCommand::Snapshot { which, output } => {
            output.as_deref().map_or(Ok(()), refuse_json_name)?;
            let run = which.find()?;
            let snapshot =
                snapshot::take(&run, None, output.as_deref()).with_context(|| match &output {
                    Some(output) => format!("cannot write {}", output.display()),
                    None => format!("cannot take a snapshot of {}", run.path.display()),
                })?;
            for pid in snapshot.silent {
                sys::say(&format!(
                    "process {pid} did not answer, so its last moments and open calls are missing"
                ));
            }
            sys::say(&describe(&snapshot.path, &snapshot.report));
            Ok(ExitCode::SUCCESS)
        }
    }
}

pub(super) fn switch(run: &Run, on: bool) -> anyhow::Result<ExitCode> {
    let (verb, done) = if on {
        ("start", "started")
    } else {
        ("stop", "stopped")
    };
    let path = run.path.display();
    let answers = run
        .switch(on)
        .with_context(|| format!("cannot {verb} {path}"))?;
    for pid in &answers.silent {
        sys::say(&format!(
            "process {pid} did not answer; it will {verb} when it runs again"
        ));
    }
    let reach = match answers.obeyed {
        0 if answers.silent.is_empty() => ", which has no process on the GPU yet".into(),
        1 => String::new(),
        count => format!(" in {count} processes"),
    };
    sys::say(&format!("{done} recording {path}{reach}"));
    Ok(ExitCode::from(u8::from(!answers.silent.is_empty())))
}
