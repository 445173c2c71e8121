//! Where spools live, what they are called, and whether their owner still does.
//!
//! A spool is `rocfetto-UID/TRACE-PID-RANDOM.spool`. Its owner holds a lock through its mapping, so
//! the lock lasts exactly as long as the process image, whatever descriptors the program closes.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{FILE_BYTES, SPOOL_BYTES};
use crate::perfetto::chunk::{TraceId, random};
use crate::sys::{self, Lock, Owner};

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
pub(crate) struct SpoolFile {
    pub(crate) path: PathBuf,
    pub(crate) trace: TraceId,
    pub(crate) pid: u32,
}

impl SpoolFolders {
    /// Only `chosen`, if there is one.
    pub(crate) fn new(chosen: Option<&Path>) -> Self {
        let roots = match chosen {
            Some(root) => vec![std::path::absolute(root).unwrap_or_else(|_| root.into())],
            None => default_roots(std::env::temp_dir()),
        };
        let own = |root: &PathBuf| root.join(format!("rocfetto-{}", sys::user_id()));
        Self(roots.iter().map(own).collect())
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

    /// Tries each folder until `make` succeeds in one. The error gives the cause for each.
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
                .open(&path)
                .and_then(sys::above_standard_descriptors)?;
            let to_leave = if folder.parent() == Some(SHARED_MEMORY.as_ref()) {
                SHARED_MEMORY_TO_LEAVE
            } else {
                0
            };
            let prepare = || {
                if sys::free_bytes(&file)? < SPOOL_BYTES + to_leave {
                    return Err(io::Error::new(
                        io::ErrorKind::StorageFull,
                        "too little room",
                    ));
                }
                // Before we locked it, another process may have deleted it as a dead process's
                // spool.
                if !sys::try_lock(&file, OWNER)? || file.metadata()?.nlink() == 0 {
                    return Err(io::Error::other("the new spool was removed"));
                }
                sys::check_file_size(FILE_BYTES)?;
                sys::allocate(&file, SPOOL_BYTES)?;
                file.set_len(FILE_BYTES)
            };
            prepare().inspect_err(|_| sys::discard_file(&path))?;
            Ok((path, file))
        })
    }

    /// The files with this extension, by process id.
    pub(crate) fn list(&self, extension: &str) -> Vec<SpoolFile> {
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
                Some(SpoolFile { path, trace, pid })
            })
            .collect();
        // Two of the folders may be one, through `TMPDIR` or a link.
        entries.sort_by_cached_key(|entry| (entry.pid, entry.path.file_name().map(OsString::from)));
        entries.dedup_by(|one, other| one.path.file_name() == other.path.file_name());
        entries
    }

    /// As [`SpoolFolders::list`], for one trace.
    pub(crate) fn list_of(&self, trace: TraceId, extension: &str) -> Vec<SpoolFile> {
        let mut entries = self.list(extension);
        entries.retain(|entry| entry.trace == trace);
        entries
    }
}

/// A relative `temporary` is left out, as it means another folder after each change of directory.
fn default_roots(temporary: PathBuf) -> Vec<PathBuf> {
    let mut roots = vec![
        SHARED_MEMORY.into(),
        temporary,
        "/tmp".into(),
        "/var/tmp".into(),
    ];
    roots.retain(|root| root.is_absolute());
    roots.dedup();
    roots
}

impl SpoolFile {
    /// The time since it last changed.
    pub(crate) fn age(&self) -> Duration {
        let modified = fs::metadata(&self.path).and_then(|metadata| metadata.modified());
        (modified.ok().and_then(|time| time.elapsed().ok())).unwrap_or_default()
    }

    pub(crate) fn open(&self) -> io::Result<File> {
        OpenOptions::new()
            .read(true)
            .write(true)
            .open(&self.path)
            .and_then(sys::above_standard_descriptors)
    }

    /// Whether its owner lives, or someone is recovering it.
    pub(crate) fn is_in_use(&self) -> bool {
        self.open().is_ok_and(|file| sys::is_locked(&file, OWNER))
    }

    /// Takes over the spool, unless its owner lives or someone else has.
    pub(crate) fn claim(&self) -> io::Result<Claim> {
        let file = match self.open() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Claim::Gone),
            opened => opened?,
        };
        Ok(if !sys::try_lock(&file, OWNER)? {
            Claim::InUse
        } else if file.metadata()?.nlink() == 0 {
            Claim::Gone
        } else {
            Claim::Ours(file)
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
    if metadata.is_dir() && metadata.uid() == sys::user_id() && metadata.mode() & 0o077 == 0 {
        return Ok(());
    }
    Err(io::Error::new(
        io::ErrorKind::PermissionDenied,
        "it is not a private folder of this user",
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_with_two_names_is_listed_once() {
        let root = tempfile::tempdir().unwrap();
        let link = root.path().join("link");
        std::os::unix::fs::symlink(root.path(), &link).unwrap();
        let folders = SpoolFolders(vec![root.path().join("spools"), link.join("spools")]);
        for name in ["7-20-a.run", "7-3-b.run", "7-3-a.run", "8-1-a.run"] {
            (folders.in_any(|folder| fs::write(folder.join(name), ""))).unwrap();
        }
        let entries = folders.list_of(TraceId(7), "run");
        let pids: Vec<_> = entries.iter().map(|entry| entry.pid).collect();
        assert_eq!(pids, [3, 3, 20]);
    }

    #[test]
    fn a_relative_temporary_folder_is_not_used() {
        for temporary in ["", "scratch"] {
            let expected = ["/dev/shm", "/tmp", "/var/tmp"].map(PathBuf::from);
            assert_eq!(default_roots(temporary.into()), expected);
        }
    }
}
