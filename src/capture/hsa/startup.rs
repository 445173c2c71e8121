//! Learns what the other sources need to know of a runtime that has just started.

use std::sync::Arc;

use super::event_thread;
use crate::capture::tables::slot;
use crate::capture::{Session, hip};
use crate::tracer::Source;

struct Startup {
    session: &'static Session,
}

pub(crate) fn source(session: &'static Arc<Session>) -> &'static dyn Source {
    Box::leak(Box::new(Startup { session }))
}

impl Source for Startup {
    fn start(&self) {
        let session = self.session;
        let tables = session.tables();
        if let Some(iterate) = slot!(tables.core, hsa_iterate_agents_fn).get()
            && let Some(info) = slot!(tables.core, hsa_agent_get_info_fn).get()
        {
            session.gpus.discover(iterate, info, &session.recorder);
        }
        session.choose_device_source(hip::is_traceable());
        event_thread::find(tables);
    }
}
