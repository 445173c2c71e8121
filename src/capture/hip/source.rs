//! HIP as a source of the tool library. Its [`Hip`] is never freed, so the callback takes no lock.

use std::sync::{Arc, OnceLock};

use super::callback::{self, Holder};
use super::settle::{exit, handlers};
use super::{Hip, LIBRARY, STILL_SHOWN, callback_slot, copy_times, is_loaded, register_function};
use crate::capture::global::Global;
use crate::capture::options::DeviceSource;
use crate::capture::tables::{Next, call_next, slot};
use crate::capture::{Session, catch_panic};
use crate::sys;
use crate::sys::library::Library;
use crate::tracer::Source;

static SOURCE: Global<HipSource> = Global::new();
static NEXT_INIT: Next<hsa_sys::hsa_init_fn> = Next::new();

struct HipSource {
    session: &'static Arc<Session>,
    /// Set once HIP is loaded; `None` inside if that HIP is unknown to us.
    hip: OnceLock<Option<Hip>>,
}

pub(crate) fn source(session: &'static Arc<Session>) -> &'static dyn Source {
    SOURCE.install(HipSource {
        session,
        hip: OnceLock::new(),
    })
}

/// Whether the tool library has found HIP in this process.
pub(crate) fn is_hooked() -> bool {
    SOURCE
        .get()
        .is_some_and(|source| source.hip.get().is_some())
}

impl Holder for HipSource {
    #[inline(always)]
    fn with_hip<T>(body: impl FnOnce(&Hip) -> Option<T>) -> Option<T> {
        body(SOURCE.get()?.hip()?)
    }
}

impl Source for HipSource {
    fn start(&self) {
        let tables = self.session.tables();
        let times_device_work = self.session.device_source() == Some(DeviceSource::Hip);
        // HIP builds its records for any callback, also for one that declines them.
        if is_loaded() || times_device_work {
            handlers::watch(tables);
        }
        if !self.take_callback() {
            slot!(tables.core, hsa_init_fn).hook(init_and_look_for_hip, &NEXT_INIT);
            if times_device_work {
                sys::say(
                    "--device-source hip: HIP is not loaded, so only work that it launches later will show",
                );
            }
        }
        if times_device_work {
            copy_times::watch(tables);
            exit::prepare(SOURCE.get().and_then(Self::hip));
        }
    }

    /// By now HIP's own teardown, or ours before it, has synchronised the streams.
    fn settle(&self) {
        handlers::wait();
        callback_slot::check();
    }

    fn settle_before_abrupt_exit(&self) {
        exit::before_abrupt_exit();
    }

    fn stop(&self) {
        handlers::wait();
        handlers::forget_all();
    }
}

impl HipSource {
    #[inline(always)]
    fn hip(&self) -> Option<&Hip> {
        self.hip.get()?.as_ref()
    }

    /// Takes HIP's callback slot, unless we have. False if HIP is not loaded.
    fn take_callback(&self) -> bool {
        if self.hip.get().is_some() {
            return true;
        }
        let Some(library) = Library::find(LIBRARY) else {
            return false;
        };
        let mut register = None;
        self.hip.get_or_init(|| {
            let found = register_function(&library).and_then(|function| {
                Ok((
                    function,
                    Hip::new(self.session, &library, None)?.with_results(&library),
                ))
            });
            match found {
                Ok((function, hip)) => {
                    register = Some(function);
                    Some(hip)
                }
                Err(reason) => {
                    let path = &library.path;
                    let rest = match self.session.device_source() {
                        Some(DeviceSource::Hsa) => "the trace has its kernels, but not its calls",
                        _ => STILL_SHOWN,
                    };
                    sys::say(&format!("cannot trace the HIP in {path}: {reason}; {rest}"));
                    None
                }
            }
        });
        if let Some(register) = register {
            // SAFETY: the callback follows the protocol, and neither we nor HIP are ever unloaded.
            unsafe { callback_slot::take(register, callback::callback::<Self>) };
        }
        true
    }
}

/// HIP may be loaded after another runtime has started HSA. Its own `hsa_init` then shows it.
unsafe extern "C" fn init_and_look_for_hip() -> hsa_sys::hsa_status_t {
    catch_panic(None, || SOURCE.get().map(HipSource::take_callback));
    call_next!(NEXT_INIT())
}
