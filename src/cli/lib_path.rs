use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use super::tool_library;

/// Print the path of the tool library, to trace without `rocfetto run`
///
/// For example: HSA_TOOLS_LIB=$(rocfetto lib-path) ROCFETTO_OUTPUT=out.perfetto-trace ./program
#[derive(clap::Args)]
pub(super) struct Args {}

pub(super) fn run(_: Args) -> anyhow::Result<ExitCode> {
    let path = tool_library::path()?;
    io::stdout().write_all(&[path.as_os_str().as_bytes(), b"\n"].concat())?;
    Ok(ExitCode::SUCCESS)
}
