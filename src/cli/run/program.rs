//! Finds the program as a shell would.

use std::env;
use std::ffi::OsStr;
use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Why a program cannot be run, with the status that a shell would give.
pub(in crate::cli) struct Unrunnable {
    pub(in crate::cli) reason: &'static str,
    pub(super) status: u8,
}

/// The file that a shell would run.
pub(in crate::cli) fn find(program: &OsStr) -> Result<PathBuf, Unrunnable> {
    let is_path = program.as_bytes().contains(&b'/');
    let search = env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
    let candidates: Vec<PathBuf> = if is_path {
        vec![program.into()]
    } else {
        env::split_paths(&search)
            .map(|folder| folder.join(program))
            .collect()
    };
    let found: Vec<_> = (candidates.into_iter())
        .filter_map(|path| Some((path.metadata().ok()?, path)))
        .collect();
    let is_executable = |file: &Metadata| file.is_file() && file.permissions().mode() & 0o111 != 0;
    if let Some((_, path)) = found.iter().find(|(file, _)| is_executable(file)) {
        return Ok(path.clone());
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
