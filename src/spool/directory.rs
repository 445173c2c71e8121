//! Where spools live, what they are called, and whether their owner still does.
//!
//! A spool is `rocfetto-UID/TRACE-PID-RANDOM.spool`. Its owner holds a lock through its mapping, so
//! the lock lasts exactly as long as the process image, whatever descriptors the program closes.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::SPOOL_BYTES;
use crate::os::{self, Lock, Owner};
use crate::perfetto::chunk::{TraceId, random};

pub(crate) const SPOOL_EXTENSION: &str = "spool";
const OWNER: Lock = Lock {
    owner: Owner::OpenFile,
    byte: 0,
    shared: false,
};
const SHARED_MEMORY: &str = "/dev/shm";
/// RCCL needs shared memory too, and a container may have only 64 MiB of it.
const SHARED_MEMORY_TO_LEAVE: u64 = 256 << 20;

/// The folders that may hold this user's spools, best first.
#[derive(Clone, Debug)]
pub(crate) struct SpoolFolders(Vec<PathBuf>);

/// A file in a spool folder.
pub(crate) struct Entry {
    pub(crate) path: PathBuf,
    pub(crate) trace: TraceId,
    pub(crate) pid: u32,
}

impl SpoolFolders {
    /// Only `chosen`, if there is one.
    pub(crate) fn new(chosen: Option<&Path>) -> Self {
        let mut roots: Vec<PathBuf> = match chosen {
            Some(root) => vec![std::path::absolute(root).unwrap_or_else(|_| root.into())],
            None => vec![
                SHARED_MEMORY.into(),
                std::env::temp_dir(),
                "/tmp".into(),
                "/var/tmp".into(),
            ],
        };
        roots.dedup();
        Self(
            roots
                .into_iter()
                .map(|root| root.join(format!("rocfetto-{}", os::user_id())))
                .collect(),
        )
    }

    /// The name, less its extension, for the files of one process image.
    pub(crate) fn stem(trace: TraceId) -> String {
        format!(
            "{:016x}-{}-{:08x}",
            trace.0,
            std::process::id(),
            random() as u32
        )
    }

    /// Tries each folder until `make` succeeds in one. The error names the first that failed.
    pub(crate) fn in_any<T>(&self, mut make: impl FnMut(&Path) -> io::Result<T>) -> io::Result<T> {
        let mut causes = Vec::new();
        for folder in &self.0 {
            match make_private(folder).and_then(|()| make(folder)) {
                Ok(made) => return Ok(made),
                Err(error) => causes.push(format!("{}: {error}", folder.display())),
            }
        }
        Err(io::Error::other(causes.join("; ")))
    }

    /// Makes a file for a spool: allocated, and locked for as long as it is open or mapped.
    pub(crate) fn create(&self, stem: &str) -> io::Result<(PathBuf, File)> {
        self.in_any(|folder| {
            let path = folder.join(stem).with_extension(SPOOL_EXTENSION);
            let file = OpenOptions::new()
                .read(true)
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(&path)?;
            let to_leave = if folder.parent() == Some(SHARED_MEMORY.as_ref()) {
                SHARED_MEMORY_TO_LEAVE
            } else {
                0
            };
            let prepare = || {
                if os::free_bytes(&file)? < SPOOL_BYTES + to_leave {
                    return Err(io::Error::new(
                        io::ErrorKind::StorageFull,
                        "too little room",
                    ));
                }
                // Someone who clears out dead spools may have taken this one for such.
                if !os::try_lock(&file, OWNER)? || file.metadata()?.nlink() == 0 {
                    return Err(io::Error::other("the new spool was removed"));
                }
                os::allocate(&file, SPOOL_BYTES)
            };
            prepare().inspect_err(|_| drop(fs::remove_file(&path)))?;
            Ok((path, file))
        })
    }

    /// The files with this extension, oldest process first.
    pub(crate) fn list(&self, extension: &str) -> Vec<Entry> {
        let folders = self.0.iter().filter(|folder| check_private(folder).is_ok());
        let paths = folders
            .flat_map(fs::read_dir)
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let mut entries: Vec<_> = paths
            .filter(|path| path.extension().is_some_and(|own| own == extension))
            .filter_map(|path| {
                let mut parts = path.file_stem()?.to_str()?.split('-');
                let trace = TraceId(u64::from_str_radix(parts.next()?, 16).ok()?);
                let pid = parts.next()?.parse().ok()?;
                Some(Entry { path, trace, pid })
            })
            .collect();
        entries.sort_by_key(|entry| entry.pid);
        entries
    }
}

impl Entry {
    pub(crate) fn open(&self) -> io::Result<File> {
        OpenOptions::new().read(true).write(true).open(&self.path)
    }

    /// Whether its owner lives, or someone is recovering it.
    pub(crate) fn is_in_use(&self) -> bool {
        self.open().is_ok_and(|file| os::is_locked(&file, OWNER))
    }

    /// Takes over the spool, unless its owner lives or someone else has.
    pub(crate) fn claim(&self) -> io::Result<Claim> {
        let file = match self.open() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Claim::Gone),
            opened => opened?,
        };
        Ok(match os::try_lock(&file, OWNER)? {
            false => Claim::InUse,
            true if file.metadata()?.nlink() == 0 => Claim::Gone,
            true => Claim::Ours(file),
        })
    }
}

pub(crate) enum Claim {
    Ours(File),
    InUse,
    Gone,
}

fn make_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    check_private(folder)
}

/// The folder's name is easy to guess, and a spool decides which file a recovery writes to.
fn check_private(folder: &Path) -> io::Result<()> {
    let metadata = fs::symlink_metadata(folder)?;
    if metadata.is_dir() && metadata.uid() == os::user_id() && metadata.mode() & 0o077 == 0 {
        return Ok(());
    }
    Err(io::Error::new(
        io::ErrorKind::PermissionDenied,
        "it is not a private folder of this user",
    ))
}
