//! What rocfetto itself needs: its library, room for its files, and no other tracer.

use std::env;
use std::ffi::{CStr, CString, OsString};
use std::fs::{self, OpenOptions};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, bail, ensure};

use super::{Findings, Verdict};
use crate::capture::options::{RunOptions, environment};
use crate::capture::runtime::is_tool_library;
use crate::cli::tool_library;
use crate::perfetto::chunk::TraceId;
use crate::spool::directory::SpoolFolders;
use crate::sys;
use crate::sys::library::Library;

/// Less would be gone in moments.
const MIN_FREE_BYTES: u64 = 1 << 20;
/// The libraries of tools that take the same hooks.
const OTHER_TRACERS: &[&str] = &[
    "libroctracer",
    "librocprof",
    "libomnitrace",
    "librpd_tracer",
];

pub(super) fn tool_library() -> anyhow::Result<String> {
    let path = tool_library::path()?;
    // Our library does nothing until a runtime calls it.
    if let Err(cause) = load(&path) {
        bail!("{cause}; set XDG_CACHE_HOME to a folder that programs can run from");
    }
    Ok(path.display().to_string())
}

pub(super) fn load(path: &Path) -> anyhow::Result<Library> {
    let name = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the name is a C string.
    if unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW) }.is_null() {
        // SAFETY: after a failure, `dlerror` gives a C string.
        let cause = unsafe { CStr::from_ptr(libc::dlerror()) }.to_string_lossy();
        bail!("{cause}");
    }
    Library::at(&name).with_context(|| format!("cannot load {}", path.display()))
}

pub(super) fn spool(options: &RunOptions) -> anyhow::Result<String> {
    let folders = SpoolFolders::new(options.output.spool_dir.as_deref());
    let (path, file) = folders.create(&SpoolFolders::stem(TraceId(0))).context(
        "there is no place for one, so a killed process would lose its last second; see --spool-dir",
    )?;
    let _ = fs::remove_file(&path);
    let folder = path.parent().unwrap_or(&path).display();
    Ok(format!(
        "{folder}, {}",
        describe_room(sys::free_bytes(&file)?)
    ))
}

/// It makes no folder, and leaves an earlier trace as it is.
pub(super) fn output(options: &RunOptions, command: &[OsString]) -> anyhow::Result<String> {
    let place = (options.output.place(command, &environment)).map_err(anyhow::Error::msg)?;
    let free_bytes = || {
        place.check_folder()?;
        if place.path.is_file() {
            OpenOptions::new().append(true).open(&place.path)?;
        }
        let existing = place.folder().ancestors().find(|folder| folder.exists());
        sys::free_bytes(&tempfile::tempfile_in(existing.unwrap_or(".".as_ref()))?)
    };
    let path = place.path.display();
    let free = free_bytes().with_context(|| format!("cannot write {path}"))?;
    ensure!(free >= MIN_FREE_BYTES, "the disk of {path} is full");
    Ok(format!("{path}, {}", describe_room(free)))
}

fn describe_room(bytes: u64) -> String {
    format!("with {} free", indicatif::HumanBytes(bytes))
}

pub(super) fn variables(findings: &mut Findings) {
    for name in ["LD_PRELOAD", "HSA_TOOLS_LIB", "ROCP_TOOL_LIBRARIES"] {
        let list = env::var(name).unwrap_or_default();
        for entry in list.split([':', ' ']).filter(|entry| !entry.is_empty()) {
            let is_tool =
                name != "LD_PRELOAD" || OTHER_TRACERS.iter().any(|rival| entry.contains(rival));
            if is_tool && !is_tool_library(entry.as_bytes()) {
                let text = format!(
                    "{name} loads {entry}; if that takes HIP's one tracer callback, HIP's calls are missing"
                );
                findings.add(Verdict::Warning, "variables", text);
            }
        }
    }
    for name in [
        "ROCR_VISIBLE_DEVICES",
        "HIP_VISIBLE_DEVICES",
        "CUDA_VISIBLE_DEVICES",
    ] {
        if let Ok(value) = env::var(name)
            && matches!(value.trim(), "" | "-1")
        {
            // Versions differ in what they make of an empty list.
            let (verdict, effect) = match value.trim() {
                "" => (Verdict::Warning, "may hide"),
                _ => (Verdict::Problem, "hides"),
            };
            findings.add(
                verdict,
                "variables",
                format!("{name}={value} {effect} every GPU"),
            );
        }
    }
}
