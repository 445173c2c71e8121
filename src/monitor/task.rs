//! What `/proc` says of a thread.

use std::fs;

use crate::stacks::Registers;
use crate::sys::stat::Stat;

/// The kernel's totals for a thread. It adds a wait when that ends, and a run at each of its ticks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Schedule {
    pub(super) ran: u64,
    /// For a core.
    pub(super) waited: u64,
    pub(super) turns: u64,
}

pub(super) struct Task {
    folder: String,
}

impl Task {
    pub(super) fn new(pid: u32, tid: u32) -> Self {
        let folder = format!("/proc/{pid}/task/{tid}");
        Self { folder }
    }

    fn read(&self, file: &str) -> Option<String> {
        fs::read_to_string(format!("{}/{file}", self.folder)).ok()
    }

    /// Whether it runs or waits for a core. `None` once it has ended.
    pub(super) fn is_runnable(&self) -> Option<bool> {
        match Stat::in_folder(&self.folder)?.text(3)? {
            "Z" | "X" => None,
            state => Some(state == "R"),
        }
    }

    /// `None` if the kernel does not count.
    pub(super) fn schedule(&self) -> Option<Schedule> {
        let text = self.read("schedstat")?;
        let mut numbers = text.split_whitespace().map(|word| word.parse().ok());
        let schedule = Schedule {
            ran: numbers.next()??,
            waited: numbers.next()??,
            turns: numbers.next()??,
        };
        (schedule.turns > 0).then_some(schedule)
    }

    /// `None` unless it is blocked.
    pub(super) fn blocked_at(&self) -> Option<Registers> {
        let text = self.read("syscall")?;
        let hex = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
        let mut last_first = text.split_whitespace().rev().map(hex);
        Some(Registers {
            ip: last_first.next()??,
            sp: last_first.next()??,
            // The kernel does not tell it. Unwinding ends at the first frame that needs it.
            bp: 0,
        })
    }
}
