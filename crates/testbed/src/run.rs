//! A scratch folder in which programs run on the virtual GPU.

use crate::{Command, OrFail, Rocm, Truth, cache, virtual_gpu};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

/// Variables of the caller's that would change what a test sees.
const CLEARED_PREFIXES: &[&str] = &[
    "VGPU_",
    "ROCFETTO_",
    "HSA_",
    "HIP_",
    "ROCR_",
    "NCCL_",
    "RCCL_",
];

/// A scratch folder with one ground truth. It is removed when dropped, unless a test is failing.
#[derive(Debug)]
pub struct Run {
    /// Holds `folder`, and beside it our own files, which a program must not come across.
    root: PathBuf,
    folder: PathBuf,
    commands: AtomicU32,
}

impl Run {
    /// Makes an empty folder.
    pub fn new() -> Self {
        static RUNS: AtomicU32 = AtomicU32::new(0);
        let number = RUNS.fetch_add(1, Ordering::Relaxed);
        let root = std::env::temp_dir().join(format!("testbed-{}-{number}", std::process::id()));
        let folder = root.join("run");
        cache::remove(&root);
        fs::create_dir_all(&folder).or_fail(&folder);
        Self {
            root,
            folder,
            commands: AtomicU32::new(0),
        }
    }

    /// The folder, which is the working folder of every command.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The path of a file in the folder.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.join(name)
    }

    /// Writes a file in the folder, and returns its path.
    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::write(&path, content).or_fail(&path);
        path
    }

    /// A command that sees the virtual GPU, as do its children.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.command_without_gpu(program);
        command
            .env("LD_PRELOAD", virtual_gpu())
            .env("VGPU_TRUTH", self.root.join("truth.tsv"));
        command
    }

    /// A [`command`](Self::command) for any ELF program, run on the libraries of `rocm`.
    pub fn command_on(&self, rocm: Rocm, program: impl AsRef<Path>) -> Command {
        let words = rocm.wrap(program);
        let mut command = self.command(&words[0]);
        command.args(&words[1..]);
        command
    }

    /// A command with nothing preloaded.
    ///
    /// Every command gets the run's own spool folder. In a shared one, a launcher would recover the
    /// spools of other tests, and of the user.
    pub fn command_without_gpu(&self, program: impl AsRef<OsStr>) -> Command {
        let number = self.commands.fetch_add(1, Ordering::Relaxed);
        let mut command = Command::new(program.as_ref(), self.root.join(number.to_string()));
        for (name, _) in std::env::vars_os() {
            if CLEARED_PREFIXES
                .iter()
                .any(|prefix| name.to_string_lossy().starts_with(prefix))
            {
                command.env_remove(name);
            }
        }
        command
            .env_remove("LD_PRELOAD")
            .env("ROCFETTO_SPOOL_DIR", self.spool_dir())
            .current_dir(&self.folder);
        command
    }

    /// The spool folder of this run's commands, which is outside [`folder`](Self::folder).
    pub fn spool_dir(&self) -> PathBuf {
        self.root.join("spools")
    }

    /// The files that are in the spool folder now.
    pub fn spool_files(&self) -> Vec<PathBuf> {
        let list = |folder: PathBuf| {
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            entries.map(|entry| entry.path())
        };
        // They are in a folder for each user.
        list(self.spool_dir()).flat_map(list).collect()
    }

    /// What the virtual GPU has done so far, for all commands of this run.
    pub fn truth(&self) -> Truth {
        let path = self.root.join("truth.tsv");
        if path.exists() {
            Truth::read(path)
        } else {
            Truth::default()
        }
    }
}

impl Default for Run {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the files of this run are kept in {}", self.root.display());
        } else {
            let _ = fs::remove_dir_all(&self.root);
        }
    }
}
