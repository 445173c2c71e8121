use std::io::{self, Write};
use std::process::ExitCode;

use clap::CommandFactory;

/// Print a completion script for a shell
///
/// For example: source <(rocfetto completions bash)
#[derive(clap::Args)]
pub(super) struct Args {
    /// The shell that will read the script
    shell: clap_complete::Shell,
}

pub(super) fn run(args: Args) -> anyhow::Result<ExitCode> {
    // The generator panics on a write error, so it gets a buffer and not the pipe.
    let mut script = Vec::new();
    clap_complete::generate(
        args.shell,
        &mut super::Command::command(),
        "rocfetto",
        &mut script,
    );
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
