//! All that runs inside a traced ROCm process. docs/architecture.md has a map.

mod gpus;
pub(crate) mod hip;
mod hsa;
pub(crate) mod kernels;
pub(crate) mod options;
mod preload;
pub(crate) mod roctx;
pub(crate) mod runtime;
mod session;
pub(crate) mod tables;
mod triggers;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError};

use hsa::{device, event_thread};
pub(crate) use session::Session;
use tables::{Next, Tables, slot};

use options::DeviceSource;

/// Runs a hook's body. A panic must not unwind into the runtime, so it gives `fallback`.
#[inline(always)]
pub(crate) fn catch_panic<T>(fallback: T, body: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or(fallback)
}

/// Our data stays usable after a panic, which the hook that had it has already survived.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Installs our hooks in a runtime that has just started. It may be called again after
/// `hsa_shut_down`, which resets the tables.
pub(crate) fn on_load(session: &'static Session, tables: Tables) {
    if let (Some(iterate), Some(info)) = (
        slot!(tables.core, hsa_iterate_agents_fn).get(),
        slot!(tables.core, hsa_agent_get_info_fn).get(),
    ) {
        session.gpus.discover(iterate, info, &session.recorder);
    }
    let source = session.settle_device_source(hip::is_loaded());
    event_thread::find(tables);
    // Later hooks wrap earlier ones, so a call's slice covers all that we do for it.
    device::on_load(session, tables);
    hip::on_load(session, tables);
    hsa::on_load(session, tables);
    roctx::attach(session);
    if !hip::attach(session) {
        slot!(tables.core, hsa_init_fn).hook(init_and_look_for_hip, &NEXT_INIT);
    }
    if source == DeviceSource::Hip && !hip::is_loaded() {
        crate::sys::say(
            "--device-source hip: HIP is not loaded, so only work that it launches later will show",
        );
    }
}

/// The last `hsa_shut_down` is about to destroy every agent, queue and signal.
pub(crate) fn on_unload(session: &'static Session) {
    hsa::on_unload(session);
    hip::on_unload();
    device::on_unload(session);
}

static NEXT_INIT: Next<hsa_sys::hsa_init_fn> = Next::new();

/// HIP may be loaded after another runtime has started HSA. Its own `hsa_init` then shows it.
unsafe extern "C" fn init_and_look_for_hip() -> hsa_sys::hsa_status_t {
    catch_panic(false, || Session::current().is_some_and(hip::attach));
    // SAFETY: this stands in for that function.
    NEXT_INIT
        .get()
        .map_or(hsa_sys::HSA_STATUS_ERROR, |init| unsafe { init() })
}
