//! Learns what the other sources need to know of a runtime that has just started.

use std::sync::Arc;

use super::device::DIRECT_DOORBELL;
use super::sdk::{self, PRELOAD_US, Sdk};
use super::{device, event_thread, memory};
use crate::capture::global::Global;
use crate::capture::options::DeviceSource;
use crate::capture::tables::{Next, call_next, slot};
use crate::capture::{Session, catch_panic, hip};
use crate::sys;
use crate::tracer::Source;

static STARTUP: Global<Startup> = Global::new();
static NEXT_INIT: Next<hsa_sys::hsa_init_fn> = Next::new();

struct Startup {
    session: &'static Session,
}

pub(crate) fn source(session: &'static Arc<Session>) -> &'static dyn Source {
    STARTUP.install(Startup { session })
}

impl Startup {
    fn safe_device_source(&self, sdk: Sdk) -> DeviceSource {
        let hip_can_time = hip::is_traceable() && sdk != Sdk::Above;
        let wanted = self.session.wanted_device_source(hip_can_time);
        if wanted == DeviceSource::Hsa && hip_can_time && device::is_switched_on(DIRECT_DOORBELL) {
            sys::say(&format!(
                "with {DIRECT_DOORBELL}, --device-source hsa could hang the program; \
                 the times of kernels and copies come from hip instead"
            ));
            return DeviceSource::Hip;
        }
        wanted
    }

    fn number_gpus(&self) {
        let session = self.session;
        let tables = session.tables();
        if let Some(iterate) = slot!(tables.core, hsa_iterate_agents_fn).get()
            && let Some(info) = slot!(tables.core, hsa_agent_get_info_fn).get()
        {
            session.gpus.discover(iterate, info, &session.recorder);
        }
    }
}

/// MPI or another runtime may start HSA before the program has chosen its GPU. HIP's own
/// `hsa_init` comes just after it has read that choice.
unsafe extern "C" fn init_again() -> hsa_sys::hsa_status_t {
    catch_panic((), || {
        if let Some(startup) = STARTUP.get()
            && startup.session.is_open()
            && startup.session.gpus.are_misnumbered()
        {
            startup.number_gpus();
            memory::learn_owners_anew();
        }
    });
    call_next!(NEXT_INIT())
}

impl Source for Startup {
    fn start(&self) {
        let session = self.session;
        let tables = session.tables();
        self.number_gpus();
        let sdk = sdk::locate(tables);
        session.choose_device_source(self.safe_device_source(sdk));
        device::set_is_under_a_tool(sdk == Sdk::Above);
        match (sdk, session.device_source()) {
            (Sdk::Above, Some(DeviceSource::Hip)) => warn_of_times("use --device-source hsa"),
            (Sdk::Below, Some(DeviceSource::Hip)) => warn_of_times(PRELOAD_US),
            (Sdk::Below, _) => device::decline(format!(
                "rocprofiler-sdk has taken the queues first; {PRELOAD_US}"
            )),
            _ => {}
        }
        event_thread::find(tables);
        slot!(tables.core, hsa_init_fn).hook(init_again, &NEXT_INIT);
    }
}

fn warn_of_times(remedy: &str) {
    sys::say(&format!(
        "while rocprofiler-sdk traces, as under PyTorch's profiler, HIP's times of kernels and \
         copies are WRONG; {remedy}"
    ));
}
