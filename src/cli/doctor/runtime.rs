//! The program, and the ROCm libraries that it would load.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::elf::Elf;
use super::{Findings, Verdict};
use crate::capture::hip::{STILL_SHOWN, layout_of};
use crate::capture::options::{DeviceSource, RunOptions};
use crate::cli::run::program;

const HIP: &str = "libamdhip64";
const HSA: &str = "libhsa-runtime64";
const SYSTEM_FOLDERS: &[&str] = &[
    "/opt/rocm/lib",
    "/usr/local/lib",
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib64",
    "/usr/lib",
];
/// Where Python's packages bring a runtime of their own.
const WHEEL_FOLDERS: &[&str] = &["torch/lib", "_rocm_sdk_core/lib"];

/// The HIP that the program would load.
pub(super) struct FoundHip {
    pub(super) path: PathBuf,
    /// `None` unless the program is linked with it.
    pub(super) linkage: Option<Linkage>,
}

/// How a program finds its libraries. Its ROCm may work with no other loader and C library.
pub(super) struct Linkage {
    pub(super) loader: PathBuf,
    pub(super) folders: Vec<PathBuf>,
}

impl Linkage {
    fn of(program: &Path, libraries: &[PathBuf]) -> Option<Self> {
        pick(libraries, HIP)?;
        let mut folders = Vec::new();
        for folder in libraries.iter().filter_map(|library| library.parent()) {
            if folder.is_absolute() && !folders.iter().any(|known| known == folder) {
                folders.push(folder.to_owned());
            }
        }
        folders.extend(
            env::var_os("LD_LIBRARY_PATH")
                .iter()
                .flat_map(env::split_paths),
        );
        let loader = Elf::read(program)?.loader?;
        Some(Self { loader, folders })
    }
}

pub(super) fn examine(
    findings: &mut Findings,
    program: Option<&OsString>,
    options: &RunOptions,
) -> Option<FoundHip> {
    let path = program.and_then(|name| match program::find(name) {
        Ok(path) => Some(path),
        Err(unrunnable) => {
            let text = format!("{}: {}", name.display(), unrunnable.reason);
            findings.add(Verdict::Problem, "program", text);
            None
        }
    });
    let mut libraries =
        (path.as_ref()).map_or_else(Vec::new, |path| examine_program(findings, path));
    let linkage = (path.as_ref()).and_then(|path| Linkage::of(path, &libraries));
    if pick(&libraries, HSA).is_none() {
        let folders = folders(path.as_deref())
            .into_iter()
            .map(|folder| entries(&folder));
        libraries.extend(folders.flatten());
    }

    if let Some((path, elf)) = pick(&libraries, HIP) {
        let layout = if elf.names("hipRegisterTracerCallback") {
            layout_of(
                elf.soname.as_deref(),
                elf.names("hipGetDevicePropertiesR0600"),
            )
        } else {
            Err("it has no tracer callback".into())
        };
        let layout = layout.map_err(|reason| format!("{reason}; {STILL_SHOWN}"));
        let (verdict, remark) = match (layout, options.content.device_source) {
            (Ok(_), _) => (Verdict::Fine, "a version that rocfetto knows".into()),
            (Err(reason), Some(DeviceSource::Hsa)) => (Verdict::Warning, reason),
            (Err(reason), _) => (Verdict::Problem, reason),
        };
        findings.add(verdict, "HIP", format!("{}: {remark}", real(path)));
    }
    match pick(&libraries, HSA) {
        Some((path, elf)) => {
            let register = if elf.names("rocprofiler_register_library_api_table") {
                "with rocprofiler-register: without `rocfetto run`, put the tool library in LD_PRELOAD, not only in HSA_TOOLS_LIB"
            } else {
                "without rocprofiler-register"
            };
            findings.add(Verdict::Fine, "HSA", format!("{}, {register}", real(path)));
        }
        // A program can load a library from anywhere.
        None if program.is_some() => {
            let text = "no ROCm runtime was found; a script or Python package may still bring one";
            findings.add(Verdict::Warning, "HSA", text);
        }
        None => {
            let text =
                "no ROCm runtime was found; set ROCM_PATH, or name a program that has its own";
            findings.add(Verdict::Problem, "HSA", text);
        }
    }
    let path = pick(&libraries, HIP)?.0.to_owned();
    Some(FoundHip { path, linkage })
}

/// Returns the libraries that it is linked with.
fn examine_program(findings: &mut Findings, path: &Path) -> Vec<PathBuf> {
    let mut add = |verdict, text: &str| {
        findings.add(verdict, "program", format!("{} {text}", path.display()));
    };
    let Some(elf) = Elf::read(path) else {
        add(
            Verdict::Fine,
            "is taken for a script, so the runtime below is a guess",
        );
        return Vec::new();
    };
    if let Ok(file) = path.metadata()
        && file.mode() & (libc::S_ISUID | libc::S_ISGID) != 0
    {
        let user = rustix::process::getuid().as_raw();
        let group = rustix::process::getgid().as_raw();
        let changes = |bit, is_ours: bool| file.mode() & bit != 0 && !is_ours;
        if changes(libc::S_ISUID, file.uid() == user) || changes(libc::S_ISGID, file.gid() == group)
        {
            add(
                Verdict::Problem,
                "is setuid or setgid, so no tool is loaded into it; trace a plain copy",
            );
        } else {
            add(
                Verdict::Warning,
                "is setuid or setgid, so only its owner can trace it",
            );
        }
    }
    let Some(loader) = elf.loader else {
        add(
            Verdict::Problem,
            "is linked statically, so no tool is loaded into it; only its children can be traced",
        );
        return Vec::new();
    };
    let libraries = match linked_libraries(&loader, path) {
        Ok(libraries) => libraries,
        Err(reason) => {
            add(Verdict::Problem, &format!("would not start: {reason}"));
            return Vec::new();
        }
    };
    add(
        Verdict::Fine,
        match pick(&libraries, HSA) {
            Some(_) => "is linked with ROCm",
            None => "is not linked with ROCm but may load it, so the runtime below is a guess",
        },
    );
    libraries
}

/// Asks the program's own loader, which runs none of the program's code for this.
fn linked_libraries(loader: &Path, program: &Path) -> Result<Vec<PathBuf>, String> {
    // `$ORIGIN` is where the file really is.
    let program = fs::canonicalize(program).map_err(|error| error.to_string())?;
    let listing = (Command::new(loader).arg("--list").arg(program))
        .stdin(Stdio::null())
        .output()
        .map_err(|error| format!("its loader {}: {error}", loader.display()))?;
    if !listing.status.success() {
        let complaint = String::from_utf8_lossy(&listing.stderr);
        let cause = complaint.split_once("shared libraries: ");
        return Err(cause.map_or(&*complaint, |(_, cause)| cause).trim().into());
    }
    let lines = String::from_utf8_lossy(&listing.stdout);
    let path = |line: &str| {
        let (entry, _address) = line.trim().rsplit_once(" (")?;
        Some(
            entry
                .split_once(" => ")
                .map_or(entry, |(_, path)| path)
                .into(),
        )
    };
    Ok(lines.lines().filter_map(path).collect())
}

/// Where a runtime that is loaded later is likely to come from, the likeliest first.
fn folders(program: Option<&Path>) -> Vec<PathBuf> {
    let is_python = |path: &&Path| name_starts_with(path, "python");
    let prefixes = (program
        .filter(is_python)
        .and_then(|path| path.parent()?.parent()))
    .map(Path::to_owned)
    .into_iter()
    .chain(
        ["VIRTUAL_ENV", "CONDA_PREFIX"]
            .into_iter()
            .flat_map(env::var_os)
            .map(PathBuf::from),
    );
    let wheels = prefixes
        .flat_map(|prefix| entries(&prefix.join("lib")))
        .filter(|folder| is_python(&folder.as_path()))
        .flat_map(|python| {
            WHEEL_FOLDERS
                .iter()
                .map(move |wheel| python.join("site-packages").join(wheel))
        });
    let search = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let roots = ["ROCM_PATH", "CONDA_PREFIX"]
        .into_iter()
        .flat_map(env::var_os);
    wheels
        .chain(env::split_paths(&search))
        .chain(roots.map(|root| Path::new(&root).join("lib")))
        .chain(SYSTEM_FOLDERS.iter().map(PathBuf::from))
        .collect()
}

/// The highest version first.
fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort_by(|a, b| b.cmp(a));
    paths
}

fn name_starts_with(path: &Path, start: &str) -> bool {
    (path.file_name()).is_some_and(|name| name.as_encoded_bytes().starts_with(start.as_bytes()))
}

fn pick<'a>(paths: &'a [PathBuf], library: &str) -> Option<(&'a Path, Elf)> {
    (paths.iter().filter(|path| name_starts_with(path, library)))
        .find_map(|path| Some((path.as_path(), Elf::read(path)?)))
}

/// The file behind the links has the full version in its name.
fn real(path: &Path) -> String {
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    path.display().to_string()
}
