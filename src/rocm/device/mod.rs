use super::Session;
use super::table::Tables;

/// This module's part of the session.
pub(crate) struct State {}

impl State {
    pub(super) fn new(
        _recorder: &crate::tracer::Recorder,
        _options: &crate::options::Options,
    ) -> Self {
        Self {}
    }
}

pub(super) fn on_load(_session: &'static Session, _tables: Tables) {}

pub(super) fn on_unload(_session: &'static Session) {}

/// Records what has completed, and says whether the source missed work. The process is exiting.
pub(crate) fn at_exit(_session: &'static Session) {}
