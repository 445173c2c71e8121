//! The `rocfetto` command. This module is no part of the library's API.

mod analysed;
mod completions;
mod control;
mod convert;
mod critical_path;
mod cut;
mod diff;
mod doctor;
mod dump;
mod input;
mod lib_path;
mod merge;
mod open;
mod output;
mod process;
mod progress;
mod recover;
mod report;
mod run;
mod spool_dir;
mod summary;
mod tool_library;
mod window;

use std::io;
use std::process::ExitCode;

use clap::Parser;

use crate::sys;

/// Traces ROCm programs into files for ui.perfetto.dev
#[derive(Parser)]
#[command(name = "rocfetto", version, max_term_width = 100)]
enum Command {
    Run(run::Args),
    Attach(run::attach::Args),
    Open(open::Args),
    Summary(summary::Args),
    CriticalPath(critical_path::Args),
    Diff(diff::Args),
    Cut(cut::Args),
    Merge(merge::Args),
    Convert(convert::Args),
    Dump(dump::Args),
    Recover(recover::Args),
    #[command(flatten)]
    Control(control::ControlCommand),
    Doctor(doctor::Args),
    LibPath(lib_path::Args),
    Completions(completions::Args),
}

pub fn main() -> ExitCode {
    let words = run::loose_values::join_loose_values(std::env::args_os().collect());
    let outcome = match Command::parse_from(words) {
        Command::Run(args) => run::run(args),
        Command::Attach(args) => run::attach::run(&args.request, &args.flags),
        Command::Recover(args) => recover::run(args),
        Command::LibPath(args) => lib_path::run(args),
        Command::Control(command) => control::run(command),
        Command::Doctor(args) => doctor::run(args),
        Command::Open(args) => open::run(args),
        Command::Summary(args) => summary::run(args),
        Command::CriticalPath(args) => critical_path::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Cut(args) => cut::run(args),
        Command::Merge(args) => merge::run(args),
        Command::Convert(args) => convert::run(args),
        Command::Dump(args) => dump::run(args),
        Command::Completions(args) => completions::run(args),
    };
    match outcome {
        Ok(status) => status,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            sys::say(&format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

/// `rocfetto summary FILE | head` is no failure.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let mut causes = error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}
