use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Context;

use super::process::{MAX_DYING, is_dying};
use super::spool_dir::SpoolDir;
use crate::event::Report;
use crate::spool::directory::{SPOOL_EXTENSION, SpoolFolders};
use crate::sys;
use crate::writer::Kept;
use crate::writer::control::conclude;
use crate::writer::file::TraceFile;
use crate::writer::recover::{Recovery, recover};

/// Finish the trace of a program that was killed
///
/// `rocfetto run` does this by itself. Use it when the launcher died too, or was not used. Run it
/// on the same machine, as the same user, before a reboot. It is safe to repeat or interrupt.
#[derive(clap::Args)]
pub(super) struct Args {
    /// The trace that the program was writing
    file: PathBuf,
    #[command(flatten)]
    spool_dir: SpoolDir,
}

/// A dead process keeps its spool's lock for as long as anything holds its memory, as the GPU's
/// driver does until the process's workers have ended too.
fn wait_for_the_dying(trace: &TraceFile, folders: &SpoolFolders) {
    let deadline = Instant::now() + MAX_DYING;
    for spool in folders.list_of(trace.id(), SPOOL_EXTENSION) {
        while spool.is_in_use() && is_dying(spool.pid) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let cannot = || format!("cannot recover {}", args.file.display());
    let mut trace = TraceFile::join(&args.file).with_context(cannot)?;
    trace.repair().with_context(cannot)?;
    let folders = args.spool_dir.folders();
    wait_for_the_dying(&trace, &folders);
    let outcomes = recover(&trace, &folders);
    let kept = conclude::conclude(&mut trace, &folders);
    if outcomes.is_empty() && matches!(kept, Kept::Whole) {
        sys::say(&format!(
            "nothing to recover: no spool of {} is left on this machine",
            args.file.display()
        ));
    }
    let mut total = None::<Report>;
    let mut status = ExitCode::SUCCESS;
    for (pid, outcome) in outcomes {
        let problem = match outcome {
            Recovery::Finished(ending) => {
                total.get_or_insert_default().absorb(ending.report);
                continue;
            }
            Recovery::InUse if is_dying(pid) => format!(
                "process {pid} has ended, but its spool is still held, by its children or by another recovery; try again when they have ended"
            ),
            Recovery::InUse => format!("process {pid} is still running, or is being recovered"),
            Recovery::Failed(error) => format!("cannot recover process {pid}: {error}"),
        };
        sys::say(&problem);
        status = ExitCode::FAILURE;
    }
    if total.is_some() || !matches!(kept, Kept::Whole) {
        sys::say(&kept.describe(&args.file, &total.unwrap_or_default()));
    }
    if let Kept::Failed(_) = kept {
        status = ExitCode::FAILURE;
    }
    Ok(status)
}
