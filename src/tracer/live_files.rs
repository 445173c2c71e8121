//! The files that this process's tracers are writing. A file's lock keeps out only other processes.

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use crate::spool::Spool;
use crate::writer::file::inode_at;

/// A device and an inode, with the spool that feeds that file.
type LiveFiles = Vec<((u64, u64), Weak<Spool>)>;

/// In a forked child the lock may belong to a thread that is not there, so this can give up.
fn live() -> Option<MutexGuard<'static, LiveFiles>> {
    static FILES: Mutex<LiveFiles> = Mutex::new(Vec::new());
    let mut files = (0..1000).find_map(|_| {
        let files = FILES.try_lock();
        files.inspect_err(|_| std::thread::yield_now()).ok()
    })?;
    files.retain(|(_, spool)| spool.upgrade().is_some_and(|spool| spool.is_accepting()));
    Some(files)
}

pub(super) fn add(path: &Path, spool: &Arc<Spool>) {
    if let (Some(file), Some(mut files)) = (inode_at(path), live()) {
        files.push((file, Arc::downgrade(spool)));
    }
}

/// It does not open the file, since closing that would drop the other tracer's locks.
pub(super) fn check_unused(path: &Path) -> io::Result<()> {
    match (inode_at(path), live()) {
        (Some(file), Some(files)) if files.iter().any(|(known, _)| *known == file) => {
            Err(io::Error::new(
                io::ErrorKind::AlreadyExists,
                "another tracer is writing to it",
            ))
        }
        _ => Ok(()),
    }
}
