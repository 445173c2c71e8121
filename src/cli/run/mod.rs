//! `rocfetto run`: the launcher.

mod collect;
mod flags;
mod program;
mod supervise;

use std::ffi::OsString;
use std::fs;
use std::process::{Command, ExitCode};

use anyhow::Context;

use super::tool_library;
use crate::options::RUN_VARIABLE;
use crate::os;
use crate::output::TraceFile;
use crate::spool::directory::SpoolFolders;
use crate::writer;
use collect::Collector;

/// Run a program and trace it, with all its child processes
///
/// It ends as the program does. Each option is also a variable: --hsa-trace is ROCFETTO_HSA_TRACE=1.
#[derive(clap::Args)]
#[command(override_usage = "rocfetto run [-o FILE] [OPTIONS] -- PROGRAM [ARG]...")]
pub(super) struct Args {
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    flags: flags::Flags,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let options = args.flags.options()?;
    let (program, arguments) = args.command.split_first().context("no program was given")?;
    if let Err(unrunnable) = program::check(program) {
        os::say(&format!(
            "cannot run {}: {}",
            program.display(),
            unrunnable.reason
        ));
        return Ok(unrunnable.status.into());
    }
    let library = tool_library::path()?;
    let path = options.output.path();
    let mut trace =
        TraceFile::create(&path).with_context(|| format!("cannot write {}", path.display()))?;
    // Without locks, each process reports for itself.
    let _ = trace.become_launcher();

    let mut command = Command::new(program);
    command.args(arguments).envs(&args.flags.0);
    // The program may change its directory.
    command
        .env("ROCFETTO_OUTPUT", trace.path())
        .env(RUN_VARIABLE, format!("{:x}", trace.id().0));
    if let Some(folder) = &options.output.spool_dir {
        command.env("ROCFETTO_SPOOL_DIR", std::path::absolute(folder)?);
    }
    program::load_tool(&mut command, &library);

    let folders = SpoolFolders::new(options.output.spool_dir.as_deref());
    writer::control::announce(&trace, &folders);
    let mut collector = Collector::new(trace, folders.clone());
    let status = supervise::run(command, || drop(collector.gather()));
    let collected = collector.finish();
    let kept = writer::conclude(&mut collector.trace, &folders);
    let is_unused =
        collected.report.is_none() && collected.is_complete && collector.trace.is_empty()?;
    if is_unused {
        let _ = fs::remove_file(&path);
    }
    let status = status.with_context(|| format!("cannot run {}", program.display()))?;
    match collected.report {
        Some(report) => os::say(&kept.describe(&path, &report)),
        None if is_unused => os::say(&format!(
            "no trace was written: {} never started the ROCm runtime. If it should have, see `rocfetto doctor`",
            program.display()
        )),
        None => {}
    }
    Ok(supervise::exit_like(status))
}
