//! What /proc says of another process.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use crate::sys::stat::Stat;

/// The kernel can take seconds to free a killed process's memory, and the spool's lock with it.
pub(super) const MAX_DYING: Duration = Duration::from_secs(10);

fn shows_death(stat: &Stat) -> bool {
    // The kernel's PF_EXITING, PF_DUMPCORE and PF_SIGNALED.
    const ENDING: u64 = 0x4 | 0x200 | 0x400;
    // Any fatal signal shows as SIGKILL until the thread has woken up.
    const KILLED: u64 = 1 << (libc::SIGKILL - 1);
    stat.field(9) & ENDING != 0 || stat.field(31) & KILLED != 0
}

/// Whether the process is gone, or is being killed.
pub(super) fn is_dying(pid: u32) -> bool {
    Stat::of(pid).is_none_or(|stat| shows_death(&stat))
}

fn parent_of(pid: u32) -> Option<u32> {
    Stat::of(pid)?.field(4).try_into().ok()
}

pub(super) fn ancestors_of(pid: u32) -> impl Iterator<Item = u32> {
    // Pids are reused, so a chain that is read piece by piece could be a circle.
    std::iter::successors(parent_of(pid), |&child| parent_of(child)).take(100)
}

/// The variables that a process was started with.
pub(super) struct Environment(Vec<u8>);

impl Environment {
    pub(super) fn of(pid: u32) -> Self {
        Self(fs::read(format!("/proc/{pid}/environ")).unwrap_or_default())
    }

    pub(super) fn get(&self, name: &str) -> Option<&OsStr> {
        let mut entries = self.0.split(|&byte| byte == 0);
        let value = entries.find_map(|it| it.strip_prefix(name.as_bytes())?.strip_prefix(b"="));
        value.map(OsStr::from_bytes)
    }
}

pub(super) fn all_pids() -> impl Iterator<Item = u32> {
    numbers_in("/proc".into())
}

pub(super) fn threads_of(pid: u32) -> impl Iterator<Item = u32> {
    numbers_in(format!("/proc/{pid}/task"))
}

fn numbers_in(folder: String) -> impl Iterator<Item = u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_killed_process_is_told_from_a_living_one() {
        let mut child = std::process::Command::new("sleep")
            .arg("600")
            .spawn()
            .unwrap();
        assert!(!is_dying(child.id()));
        child.kill().unwrap();
        while !is_dying(child.id()) {
            std::thread::yield_now();
        }
        child.wait().unwrap();
        assert!(is_dying(child.id()));
        assert!(shows_death(&Stat(
            "7 (a) S 1 (b) R 1 7 7 0 -1 4194308 0".into()
        )));
    }
}
