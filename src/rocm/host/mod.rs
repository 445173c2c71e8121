use super::Session;
use super::table::Tables;

/// This module's part of the session.
pub(crate) struct State {
    pub(super) markers: super::markers::State,
}

impl State {
    pub(super) fn new(
        recorder: &crate::tracer::Recorder,
        _options: &crate::options::Options,
    ) -> Self {
        Self {
            markers: super::markers::State::new(recorder),
        }
    }
}

pub(super) fn on_load(_session: &'static Session, _tables: Tables) {}

pub(super) fn on_unload(_session: &'static Session) {}
