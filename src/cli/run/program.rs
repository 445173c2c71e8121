//! Finds the program, and gives it the environment that loads the tool library.

use std::env;
use std::ffi::OsStr;
use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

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

/// Whether an entry of `LD_PRELOAD` or `HSA_TOOLS_LIB` is the tool library of any rocfetto.
pub(in crate::cli) fn is_tool_library(entry: &[u8]) -> bool {
    let name = entry.rsplit(|byte| *byte == b'/').next().unwrap_or(entry);
    name == b"librocfetto.so" || (name.starts_with(b"librocfetto-") && name.ends_with(b".so"))
}

/// The preload gives us roctx and `_exit`. ROCr's own list works where a child clears the preload.
pub(super) fn load_tool(command: &mut Command, library: &Path) {
    for (variable, separator) in [("LD_PRELOAD", b':'), ("HSA_TOOLS_LIB", b' ')] {
        let before = env::var_os(variable).unwrap_or_default();
        // An outer run's library goes, or two versions would both trace.
        let mut entries: Vec<_> = (before.as_bytes())
            .split(|byte| [separator, b' '].contains(byte))
            .filter(|entry| !entry.is_empty() && !is_tool_library(entry))
            .collect();
        // Ours goes last, as a sanitizer's runtime must be first.
        entries.push(library.as_os_str().as_bytes());
        command.env(variable, OsStr::from_bytes(&entries.join(&separator)));
    }
    // Or AMD's builds skip all such tools once rocprofiler-sdk is in the process.
    command.env("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "1");
}
