//! Finishes the parts of the processes that died, and sums up what all of them wrote.

use crate::event::Report;
use crate::os;
use crate::output::TraceFile;
use crate::spool::directory::SpoolFolders;
use crate::writer::recover::{Recovery, recover};
use crate::writer::reports;

pub(super) struct Collector {
    pub(super) trace: TraceFile,
    folders: SpoolFolders,
    /// `None` until a process has reported.
    total: Option<Report>,
}

/// How a run's trace stands when its program has ended.
pub(super) struct Collected {
    pub(super) report: Option<Report>,
    /// Whether every process's part is finished.
    pub(super) is_complete: bool,
}

impl Collector {
    pub(super) fn new(trace: TraceFile, folders: SpoolFolders) -> Self {
        Self {
            trace,
            folders,
            total: None,
        }
    }

    /// Returns what is wrong with the processes whose part is not finished.
    pub(super) fn gather(&mut self) -> Vec<String> {
        let mut reports = Vec::new();
        let mut unfinished = Vec::new();
        for (pid, outcome) in recover(&self.trace, &self.folders) {
            match outcome {
                Recovery::Finished(ending) => {
                    reports.extend((!ending.launcher_knows).then_some(ending.report))
                }
                Recovery::InUse => unfinished.push(format!(
                    "process {pid} still runs, and goes on adding to the trace"
                )),
                Recovery::Failed(error) => unfinished.push(format!(
                    "cannot finish the part of process {pid}: {error}; try `rocfetto recover {}`",
                    self.trace.path().display()
                )),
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

    pub(super) fn finish(&mut self) -> Collected {
        let unfinished = self.gather();
        unfinished.iter().for_each(|problem| os::say(problem));
        Collected {
            report: self.total.take(),
            is_complete: unfinished.is_empty(),
        }
    }
}
