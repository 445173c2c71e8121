//! Learns what the other sources need to know of a runtime that has just started.

use std::sync::Arc;

use super::sdk::{self, PRELOAD_US, Sdk};
use super::{device, event_thread};
use crate::capture::options::DeviceSource;
use crate::capture::tables::slot;
use crate::capture::{Session, hip};
use crate::sys;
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
        let sdk = sdk::locate(tables);
        session.choose_device_source(hip::is_traceable() && sdk != Sdk::Above);
        match (sdk, session.device_source()) {
            (Sdk::Above, Some(DeviceSource::Hip)) => warn_of_times("use --device-source hsa"),
            (Sdk::Below, Some(DeviceSource::Hip)) => warn_of_times(PRELOAD_US),
            (Sdk::Below, _) => device::decline(format!(
                "rocprofiler-sdk has taken the queues first; {PRELOAD_US}"
            )),
            _ => {}
        }
        event_thread::find(tables);
    }
}

fn warn_of_times(remedy: &str) {
    sys::say(&format!(
        "while rocprofiler-sdk traces, as under PyTorch's profiler, HIP's times of kernels and \
         copies are WRONG; {remedy}"
    ));
}
