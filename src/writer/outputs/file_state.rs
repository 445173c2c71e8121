//! What a process knows of a file that holds only part of its run.

use serde::{Deserialize, Serialize};

use crate::event::{FlowSet, Report, Slice};

/// Work gets no arrow in such a file if this many launches have come after its own.
const MAX_LAUNCHES: usize = 1 << 18;

/// It is part of the checkpoint.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct FileState {
    /// The part of a series that this process is in.
    pub(super) part: Option<u32>,
    /// The launches that the file has.
    launched: FlowSet,
    /// The report when this process last left a part.
    report_at_last_part: Option<Report>,
    /// The file takes no more events.
    pub(super) is_closed: bool,
}

impl FileState {
    /// The state of a process that has just left a part, having written what `report` counts.
    pub(super) fn after_part(report: &Report) -> Self {
        Self {
            report_at_last_part: Some(report.clone()),
            ..Self::default()
        }
    }

    pub(super) fn is_between_parts(&self) -> bool {
        self.report_at_last_part.is_some() && self.part.is_none()
    }

    /// What `report` has counted since this process last left a part.
    pub(crate) fn since_last_part(&self, report: &Report) -> Report {
        let mut news = report.clone();
        let mut old = self.report_at_last_part.clone();
        let old_numbers = old.iter_mut().flat_map(Report::fields);
        for ((_, number), (_, old)) in news.fields().into_iter().zip(old_numbers) {
            *number = number.saturating_sub(*old);
        }
        news.max_shift_ns = report.max_shift_ns * u64::from(news.shifted > 0);
        news
    }

    /// Notes the slice if it is a launch. False if it has an arrow from a launch that the file
    /// lacks, or that has not returned and so may never get there.
    pub(super) fn keeps_arrow(&mut self, slice: &Slice<'_>) -> bool {
        if let Some(flow) = slice.flow_out {
            self.launched.insert(flow);
            self.launched.trim(MAX_LAUNCHES);
        }
        slice
            .flow_in
            .is_none_or(|flow| self.launched.contains(flow))
    }
}
