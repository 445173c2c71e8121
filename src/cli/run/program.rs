//! Finds the program, and gives it the environment that loads the tool library.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Why a program cannot be run, with the status that a shell would give.
pub(super) struct Unrunnable {
    pub(super) reason: &'static str,
    pub(super) status: u8,
}

/// Checks before the output is touched, so that a typing error costs no earlier trace.
pub(super) fn check(program: &OsStr) -> Result<(), Unrunnable> {
    let is_path = program.as_bytes().contains(&b'/');
    let search = env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
    let candidates: Vec<PathBuf> = if is_path {
        vec![program.into()]
    } else {
        env::split_paths(&search)
            .map(|folder| folder.join(program))
            .collect()
    };
    let found: Vec<_> = candidates
        .iter()
        .filter_map(|path| path.metadata().ok())
        .collect();
    if found
        .iter()
        .any(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    {
        return Ok(());
    }
    Err(match (found.is_empty(), is_path) {
        (false, _) => Unrunnable {
            reason: "it is not an executable file",
            status: 126,
        },
        (true, false) if Path::new(program).exists() => Unrunnable {
            reason: "no such program on the PATH; put ./ before its name",
            status: 127,
        },
        (true, _) => Unrunnable {
            reason: "no such program",
            status: 127,
        },
    })
}

/// The preload gives us roctx and `_exit`. ROCr's own list works where a child clears the preload.
pub(super) fn load_tool(command: &mut Command, library: &Path) {
    let joined = |first: Option<OsString>, separator: &str, second: Option<OsString>| {
        let parts: Vec<_> = [first, second]
            .into_iter()
            .flatten()
            .filter(|part| !part.is_empty())
            .collect();
        parts.join(OsStr::new(separator))
    };
    let ours = || Some(library.into());
    command
        // Ours goes last, as a sanitizer's runtime must be first.
        .env("LD_PRELOAD", joined(env::var_os("LD_PRELOAD"), ":", ours()))
        .env(
            "HSA_TOOLS_LIB",
            joined(env::var_os("HSA_TOOLS_LIB"), " ", ours()),
        )
        // Or AMD's builds skip all such tools once rocprofiler-sdk is in the process.
        .env("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "1");
}
