//! The cache folder, and how things get into it exactly once.

use crate::OrFail;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};

/// The folder that holds all downloads and compiled programs. It is safe to delete.
pub fn cache() -> PathBuf {
    let base = std::env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute());
    let home = || {
        std::env::home_dir()
            .expect("set HOME or XDG_CACHE_HOME")
            .join(".cache")
    };
    base.unwrap_or_else(home).join("rocfetto-testbed")
}

fn state_file(name: &str) -> PathBuf {
    let folder = cache().join("state");
    fs::create_dir_all(&folder).or_fail(&folder);
    folder.join(name)
}

/// Keeps other threads and processes out until the result is dropped.
pub(crate) fn lock(name: &str) -> File {
    let path = state_file(&format!("{name}.lock"));
    let file = File::create(&path).or_fail(&path);
    file.lock().or_fail(&path);
    file
}

/// Runs `job`, unless a job of this name has run to its end before.
pub(crate) fn once(name: &str, job: impl FnOnce()) {
    let done = state_file(&format!("{name}.done"));
    if done.exists() {
        return;
    }
    let _lock = lock(name);
    if !done.exists() {
        job();
        File::create(&done).or_fail(&done);
    }
}

/// The folder `name` in the cache. If it is new, `fill` gets its path, at which nothing exists.
pub(crate) fn folder(name: &str, fill: impl FnOnce(&Path)) -> PathBuf {
    let path = cache().join(name);
    once(&name.replace('/', "-"), || {
        remove(&path); // An earlier attempt may have been cut short.
        fill(&path);
    });
    path
}

pub(crate) fn remove(folder: &Path) {
    if folder.exists() {
        fs::remove_dir_all(folder).or_fail(folder);
    }
}

pub(crate) fn digest(content: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    content.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// Explains a long wait. Unlike `eprintln!`, this gets past the test harness.
pub(crate) fn announce(what: std::fmt::Arguments) {
    let _ = std::io::stderr().write_all(format!("testbed: {what}\n").as_bytes());
}
