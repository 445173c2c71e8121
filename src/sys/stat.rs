//! The `stat` file that /proc has for each process and thread.

use std::fs;

pub(crate) struct Stat(pub(crate) String);

impl Stat {
    pub(crate) fn of(pid: u32) -> Option<Self> {
        Self::in_folder(&format!("/proc/{pid}"))
    }

    pub(crate) fn in_folder(folder: &str) -> Option<Self> {
        let bytes = fs::read(format!("{folder}/stat")).ok()?;
        Some(Self(String::from_utf8_lossy(&bytes).into()))
    }

    /// Fields count from 1, as in proc(5).
    pub(crate) fn text(&self, number: usize) -> Option<&str> {
        // The second field is the name, which may hold anything.
        let after_name = self.0.rsplit(')').next()?;
        after_name.split_whitespace().nth(number - 3)
    }

    /// Zero if it is no number.
    pub(crate) fn field(&self, number: usize) -> u64 {
        let text = self.text(number);
        text.and_then(|text| text.parse().ok()).unwrap_or(0)
    }
}
