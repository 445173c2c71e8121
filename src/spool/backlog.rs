//! Records that a source holds back for a moment, and that must not wait for the source's next call.

use std::sync::{MutexGuard, PoisonError, Weak};

use super::Spool;

pub(crate) trait Backlog: Send + Sync {
    /// Records what has waited long enough, or everything. The writer calls this between its passes.
    fn record_overdue(&self, is_all_due: bool);
}

pub(super) type Backlogs = Vec<Weak<dyn Backlog>>;

impl Spool {
    fn backlogs(&self) -> MutexGuard<'_, Backlogs> {
        self.backlogs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn add_backlog(&self, backlog: Weak<dyn Backlog>) {
        self.backlogs().push(backlog);
    }

    pub(crate) fn record_backlogs(&self, is_all_due: bool) {
        self.backlogs().retain(|backlog| {
            let backlog = backlog.upgrade();
            backlog
                .inspect(|it| it.record_overdue(is_all_due))
                .is_some()
        });
    }
}
