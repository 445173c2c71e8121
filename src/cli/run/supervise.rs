//! Runs the program as if the launcher were not there.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode, ExitStatus};

/// Runs the program to its end. `tick` is called now and then meanwhile.
pub(super) fn run(mut command: Command, mut tick: impl FnMut()) -> io::Result<ExitStatus> {
    let status = command.spawn()?.wait();
    tick();
    status
}

/// Ends as the program did.
pub(super) fn exit_like(status: ExitStatus) -> ExitCode {
    ExitCode::from(
        status
            .code()
            .or(status.signal().map(|signal| 128 + signal))
            .unwrap_or(1) as u8,
    )
}
