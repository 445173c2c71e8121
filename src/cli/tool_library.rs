//! Where the tool library is: beside an installed command, or unpacked from this one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;

use crate::spool::directory::SpoolFolders;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/librocfetto.so"));
const FILE_NAME: &str = concat!("librocfetto-", env!("TOOL_LIBRARY_HASH"), ".so");

/// Print the path of the tool library, to trace without `rocfetto run`
///
/// For example: HSA_TOOLS_LIB=$(rocfetto lib-path) ROCFETTO_OUTPUT=out.perfetto-trace ./program
#[derive(clap::Args)]
pub(super) struct Args {}

pub(super) fn run(_: Args) -> anyhow::Result<ExitCode> {
    io::stdout().write_all(&[path()?.as_os_str().as_bytes(), b"\n"].concat())?;
    Ok(ExitCode::SUCCESS)
}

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
    let prefix = std::env::current_exe()
        .ok()
        .and_then(|command| Some(command.parent()?.parent()?.to_owned()));
    let installed = prefix.map(|prefix| prefix.join("lib/rocfetto/librocfetto.so"));
    if let Some(path) = installed.filter(can_preload)
        && is_ours(&path).unwrap_or(false)
    {
        return Ok(path);
    }
    let from =
        |variable, folder| std::env::var_os(variable).map(|root| Path::new(&root).join(folder));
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
            "cannot unpack the tool library; set XDG_CACHE_HOME to a folder that you can write to",
        )
}

/// A thousand ranks ask this of a shared file system, so it reads only the first page. That has
/// the build ID, which is a hash of the rest.
fn is_ours(path: &Path) -> io::Result<bool> {
    let (file, mut start) = (File::open(path)?, [0; 4096]);
    file.read_exact_at(&mut start, 0)?;
    Ok(LIBRARY.starts_with(&start) && file.metadata()?.len() == LIBRARY.len() as u64)
}

fn unpack(folder: &Path) -> io::Result<PathBuf> {
    let path = folder.join(FILE_NAME);
    // Its name is its hash, and it is renamed into place whole.
    if !fs::metadata(&path).is_ok_and(|file| file.len() == LIBRARY.len() as u64) {
        crate::os::check_file_size(LIBRARY.len() as u64)?;
        fs::create_dir_all(folder)?;
        let mut draft = tempfile::Builder::new()
            .permissions(fs::Permissions::from_mode(0o755))
            .tempfile_in(folder)?;
        draft.write_all(LIBRARY)?;
        draft.persist(&path)?;
    }
    Ok(path)
}
