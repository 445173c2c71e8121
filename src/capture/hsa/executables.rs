//! Follows the executables that the runtime loads, to know their kernels.

use std::ffi::c_char;
use std::sync::Arc;

use hsa_sys::{HSA_STATUS_SUCCESS, hsa_executable_t, hsa_status_t};

use super::device::DeviceTimer;
use super::loader;
use crate::capture::global::Global;
use crate::capture::options::DeviceSource;
use crate::capture::tables::{Next, call_next, slot};
use crate::capture::{Session, catch_panic};
use crate::tracer::Source;

static EXECUTABLES: Global<Executables> = Global::new();
static NEXT_FREEZE: Next<hsa_sys::hsa_executable_freeze_fn> = Next::new();
static NEXT_DESTROY: Next<hsa_sys::hsa_executable_destroy_fn> = Next::new();

struct Executables {
    session: &'static Session,
}

pub(crate) fn source(session: &'static Arc<Session>) -> &'static dyn Source {
    EXECUTABLES.install(Executables { session })
}

impl Source for Executables {
    fn start(&self) {
        let tables = self.session.tables();
        loader::bind(tables);
        slot!(tables.core, hsa_executable_freeze_fn).hook(freeze, &NEXT_FREEZE);
        slot!(tables.core, hsa_executable_destroy_fn).hook(destroy, &NEXT_DESTROY);
    }

    fn stop(&self) {
        self.session.code_objects.clear();
    }
}

/// A forked child records nothing, and may find our lock held.
fn recording_session() -> Option<&'static Session> {
    let session = EXECUTABLES.get()?.session;
    session.process.is_this_process().then_some(session)
}

unsafe extern "C" fn freeze(executable: hsa_executable_t, options: *const c_char) -> hsa_status_t {
    let status = call_next!(NEXT_FREEZE(executable, options));
    if let (HSA_STATUS_SUCCESS, Some(session)) = (status, recording_session()) {
        catch_panic((), || {
            let kernels = loader::read_kernels(executable);
            if session.device_source() == Some(DeviceSource::Hsa) {
                session.code_objects.add_by_address(executable, kernels);
            } else {
                session.code_objects.add_by_symbol(kernels);
            }
            if let Some((timer, tracer)) = DeviceTimer::with_thread_trace() {
                tracer.executable_frozen(timer, executable);
            }
        });
    }
    status
}

unsafe extern "C" fn destroy(executable: hsa_executable_t) -> hsa_status_t {
    if let Some(session) = recording_session() {
        catch_panic((), || {
            session.code_objects.remove(executable);
            if let Some((_, tracer)) = DeviceTimer::with_thread_trace() {
                tracer.executable_destroyed(executable);
            }
        });
    }
    call_next!(NEXT_DESTROY(executable))
}
