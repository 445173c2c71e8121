//! Finishes the parts of the processes that died, and sums up what all of them wrote.

use std::thread;
use std::time::{Duration, Instant};

use crate::capture::options::RunOptions;
use crate::cli::process::{MAX_DYING, is_dying};
use crate::event::Report;
use crate::monitor::Monitor;
use crate::spool::directory::SpoolFolders;
use crate::sys;
use crate::writer::Kept;
use crate::writer::control::conclude::conclude;
use crate::writer::control::{reports, run};
use crate::writer::file::TraceFile;
use crate::writer::recover::{Recovery, recover};

/// A worker may end just after the program, because it sees that the program has.
const GRACE: Duration = Duration::from_millis(100);
const POLL: Duration = Duration::from_millis(2);

/// Why a process's part is not finished.
pub(super) enum Unfinished {
    Running,
    Failed(std::io::Error),
}

pub(super) struct RunCollector {
    trace: TraceFile,
    folders: SpoolFolders,
    /// `None` until a process has reported.
    total: Option<Report>,
}

/// How a run's trace stands when its program has ended.
pub(super) struct RunOutcome {
    pub(super) report: Option<Report>,
    /// Whether every process's part is finished.
    pub(super) is_complete: bool,
    pub(super) kept: Kept,
    /// No process has used the file, and so it was removed.
    pub(super) is_unused: bool,
}

impl RunCollector {
    /// Lets `rocfetto start` and `stop` find the run, and prepares the watch over it.
    pub(super) fn start(trace: TraceFile, options: &RunOptions) -> (Self, Option<Monitor>) {
        let folders = SpoolFolders::new(options.output.spool_dir.as_deref());
        run::announce(&trace, &folders);
        let monitor = Monitor::new(&options.content, folders.clone(), trace.id());
        let collector = Self {
            trace,
            folders,
            total: None,
        };
        (collector, monitor)
    }

    /// Returns the processes whose part is not finished.
    pub(super) fn gather(&mut self) -> Vec<(u32, Unfinished)> {
        let mut reports = Vec::new();
        let mut unfinished = Vec::new();
        for (pid, outcome) in recover(&self.trace, &self.folders) {
            match outcome {
                Recovery::Finished(ending) => {
                    reports.extend((!ending.launcher_knows).then_some(ending.report))
                }
                Recovery::InUse => unfinished.push((pid, Unfinished::Running)),
                Recovery::Failed(error) => unfinished.push((pid, Unfinished::Failed(error))),
            }
        }
        for report in reports
            .into_iter()
            .chain(reports::collect(&self.folders, self.trace.id()))
        {
            self.total.get_or_insert_default().absorb(report);
        }
        unfinished
    }

    /// Waits for the processes that are ending with the program, but not for those that live on.
    fn gather_the_dying(&mut self) -> Vec<(u32, Unfinished)> {
        let start = Instant::now();
        loop {
            let waited = start.elapsed();
            let unfinished = self.gather();
            let is_worth_a_wait = |(pid, why): &(u32, Unfinished)| {
                matches!(why, Unfinished::Running)
                    && (waited < GRACE || (waited < MAX_DYING && is_dying(*pid)))
            };
            if !unfinished.iter().any(is_worth_a_wait) {
                return unfinished;
            }
            thread::sleep(POLL);
        }
    }

    pub(super) fn finish(&mut self) -> RunOutcome {
        let unfinished = self.gather_the_dying();
        let remedy = format!("`rocfetto recover {}`", self.trace.path().display());
        for (pid, why) in &unfinished {
            sys::say(&match why {
                Unfinished::Running => format!(
                    "process {pid} still runs, and goes on adding to the trace; if it is killed, use {remedy}"
                ),
                Unfinished::Failed(error) => {
                    format!("cannot finish the part of process {pid}: {error}; try {remedy}")
                }
            });
        }
        let kept = conclude(&mut self.trace, &self.folders);
        let is_unused = self.total.is_none()
            && matches!(kept, Kept::Whole)
            && unfinished.is_empty()
            && self.trace.is_empty().unwrap_or(false);
        if is_unused {
            let _ = std::fs::remove_file(self.trace.path());
        }
        RunOutcome {
            report: self.total.take(),
            is_complete: unfinished.is_empty(),
            kept,
            is_unused,
        }
    }
}
