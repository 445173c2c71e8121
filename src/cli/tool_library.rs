//! Gets the tool library into a program. It lies beside an installed command, or is unpacked from
//! this one.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;
use rustix::fs::StatVfsMountFlags;

use crate::capture::runtime::{RCCL_PLUGIN_VARIABLE, is_tool_library};
use crate::spool::directory::SpoolFolders;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/librocfetto.so"));
const FILE_NAME: &str = concat!("librocfetto-", env!("TOOL_LIBRARY_HASH"), ".so");

/// `LD_PRELOAD` cannot hold a path with a space or a colon, so such places are passed over.
pub(super) fn path() -> anyhow::Result<PathBuf> {
    let can_preload = |path: &PathBuf| {
        path.is_absolute()
            && !path
                .as_os_str()
                .as_bytes()
                .iter()
                .any(|byte| b" :\"".contains(byte))
    };
    let prefix = env::current_exe()
        .ok()
        .and_then(|command| Some(command.parent()?.parent()?.to_owned()));
    let installed = prefix.map(|prefix| prefix.join("lib/rocfetto/librocfetto.so"));
    if let Some(path) = installed.filter(can_preload)
        && is_ours(&path).unwrap_or(false)
    {
        return Ok(path);
    }
    let from = |variable, folder| env::var_os(variable).map(|root| Path::new(&root).join(folder));
    let caches = [
        from("XDG_CACHE_HOME", "rocfetto"),
        from("HOME", ".cache/rocfetto"),
    ];
    let cached = caches
        .into_iter()
        .flatten()
        .filter(can_preload)
        .find_map(|folder| unpack(&folder).ok());
    cached
        .map_or_else(
            || SpoolFolders::new(Some("/tmp".as_ref())).in_any(unpack),
            Ok,
        )
        .context(
            "cannot unpack the tool library; set XDG_CACHE_HOME to a folder that you can write to and run programs from",
        )
}

/// A thousand ranks ask this of a shared file system, so it reads only the first page. That has
/// the build ID, which is a hash of the rest.
fn is_ours(path: &Path) -> io::Result<bool> {
    let file = File::open(path)?;
    let mut start = [0; 4096];
    file.read_exact_at(&mut start, 0)?;
    Ok(LIBRARY.starts_with(&start) && file.metadata()?.len() == LIBRARY.len() as u64)
}

fn unpack(folder: &Path) -> io::Result<PathBuf> {
    fs::create_dir_all(folder)?;
    if rustix::fs::statvfs(folder)?
        .f_flag
        .contains(StatVfsMountFlags::NOEXEC)
    {
        return Err(io::Error::other("it is mounted noexec"));
    }
    let path = folder.join(FILE_NAME);
    // Its name is its hash, and it is renamed into place whole.
    if !fs::metadata(&path).is_ok_and(|file| file.len() == LIBRARY.len() as u64) {
        crate::sys::check_file_size(LIBRARY.len() as u64)?;
        let mut draft = tempfile::Builder::new()
            .permissions(fs::Permissions::from_mode(0o755))
            .tempfile_in(folder)?;
        draft.write_all(LIBRARY)?;
        draft.persist(&path)?;
    }
    Ok(path)
}

/// The preload gives us roctx and `_exit`. ROCr's own list works where a child clears the preload.
pub(super) fn load_into(command: &mut Command, library: &Path) {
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

fn names_another_tool(variable: &str) -> bool {
    env::var_os(variable).is_some_and(|tool| !tool.is_empty() && !is_tool_library(tool.as_bytes()))
}

/// RCCL takes one profiler plugin: the one that its variable names, or else one with this file name.
pub(super) fn offer_to_rccl(command: &mut Command, library: &Path) {
    let folders = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let mut by_default = env::split_paths(&folders).map(|it| it.join("librccl-profiler.so"));
    let other = match names_another_tool(RCCL_PLUGIN_VARIABLE) {
        true => Some(format!("{RCCL_PLUGIN_VARIABLE} names")),
        false => {
            (by_default.find(|path| path.exists())).map(|path| format!("{} is", path.display()))
        }
    };
    match other {
        Some(other) => crate::sys::say(&format!(
            "RCCL's collectives are not traced, as {other} another profiler plugin"
        )),
        None => _ = command.env(RCCL_PLUGIN_VARIABLE, library),
    }
}

/// Kokkos takes one tool, and stops the program if its two variables name different ones.
pub(super) fn offer_to_kokkos(command: &mut Command, library: &Path) {
    const VARIABLES: [&str; 2] = ["KOKKOS_TOOLS_LIBS", "KOKKOS_PROFILE_LIBRARY"];
    match VARIABLES.into_iter().find(|it| names_another_tool(it)) {
        Some(variable) => crate::sys::say(&format!(
            "Kokkos's labels are not traced, as {variable} names another tool"
        )),
        None => _ = command.env(VARIABLES[0], library).env_remove(VARIABLES[1]),
    }
}
