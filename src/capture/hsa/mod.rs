//! What a program asks of HSA on the host: its calls, its memory, and its queues' scratch.

mod calls;
pub(crate) mod device;
pub(crate) mod event_thread;
mod memory;
mod scratch;

use super::tables::Tables;
use super::{Session, lock, roctx};

use crate::tracer::Recorder;

/// This module's part of the session.
pub(crate) struct State {
    pub(super) markers: roctx::State,
    calls: calls::Calls,
    memory: memory::Memory,
    scratch: scratch::Scratch,
}

impl State {
    pub(super) fn new(recorder: &Recorder) -> Self {
        Self {
            markers: roctx::State::new(recorder),
            calls: calls::Calls::new(recorder),
            memory: memory::Memory::new(recorder),
            scratch: scratch::Scratch::new(recorder),
        }
    }
}

pub(super) fn on_load(session: &'static Session, tables: Tables) {
    let State {
        calls,
        memory,
        scratch,
        ..
    } = &session.host;
    if scratch.category.is_admitted() {
        scratch::install(tables);
    }
    if memory.category.is_admitted() {
        memory::install(session, tables);
    }
    // Last, so that what the others ask of the runtime does not pass through these.
    if calls.category.is_admitted() {
        calls::install(session, tables);
    }
}

/// The runtime frees all that is left.
pub(super) fn on_unload(session: &'static Session) {
    if session.recorder.spool.is_accepting() {
        session.host.memory.forget_all();
        session.host.scratch.forget_all();
    }
}

/// The session, unless it has ended or is a parent's. In a forked child, its locks may be held by
/// threads that are gone.
fn live_session() -> Option<&'static Session> {
    Session::current().filter(|session| session.recorder.spool.is_accepting())
}
