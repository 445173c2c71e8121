//! HIP's one tracer callback, which reports both its calls and its device work.

pub(crate) mod activity;
pub(crate) mod arguments;
mod callback_slot;
pub(crate) mod calls;
pub(crate) mod embed;
pub(crate) mod functions;
pub(crate) mod last_flush;
pub(crate) mod late_records;
mod launched_kernels;
mod streams;
pub(crate) mod thread_state;

use std::ffi::c_void;

use once_cell::sync::OnceCell;
use roctracer_sys::hip::{ApiLayout, hipApiName_fn};
use roctracer_sys::{
    ACTIVITY_DOMAIN_HIP_API, ACTIVITY_DOMAIN_HIP_OPS, RegisterTracerCallback_fn, TRACER_DISABLED,
};

use super::options::DeviceSource;
use super::tables::Tables;
use super::{Session, catch_panic};
use crate::sys;
use crate::sys::library::{self, Library};
use callback_slot::CallbackSlot;

const LIBRARY: &str = "libamdhip64";
/// Ends a message about a HIP that we decline.
pub(crate) const STILL_SHOWN: &str = "rocfetto run --device-source hsa still shows its kernels";

/// The HIP that the program has loaded.
pub(crate) struct Hip {
    layout: ApiLayout,
    functions: functions::Functions,
    keys: arguments::Keys,
    launched_kernels: launched_kernels::LaunchedKernels,
    copy_names: activity::CopyNames,
    /// How many streams are being captured into graphs.
    captures: std::sync::atomic::AtomicU32,
    streams: Option<streams::Streams>,
    slot: OnceCell<Option<CallbackSlot>>,
}

pub(crate) fn is_loaded() -> bool {
    !library::loaded_paths(LIBRARY).is_empty()
}

pub(super) fn on_load(session: &Session, tables: Tables) {
    // HIP builds its records for any callback, also for one that declines them.
    if is_loaded() || session.device_source() == Some(DeviceSource::Hip) {
        late_records::on_load(tables);
    }
}

pub(super) fn on_unload() {
    late_records::wait();
    late_records::forget_all();
}

/// Tells the user, once, if another tool has taken HIP's callback from us.
pub(crate) fn check_slot() {
    if let Some(slot) = current().and_then(|(_, hip)| hip.slot.get()?.as_ref()) {
        catch_panic((), || slot.check());
    }
}

/// Takes HIP's callback slot, unless we have. False if HIP is not loaded.
pub(crate) fn attach(session: &'static Session) -> bool {
    if session.hip.get().is_some() {
        return true;
    }
    let Some(library) = Library::find(LIBRARY) else {
        return false;
    };
    // SAFETY: that is the function's type in every version.
    let register =
        unsafe { library.function::<RegisterTracerCallback_fn>(c"hipRegisterTracerCallback") };
    let hip = session.hip.get_or_init(|| {
        let hip = register
            .ok_or_else(|| "it has no tracer callback".to_owned())
            .and_then(|_| Hip::new(session, &library));
        hip.inspect_err(|reason| {
            sys::say(&format!(
                "cannot trace the HIP in {}: {reason}; {STILL_SHOWN}",
                library.path
            ))
        })
        .ok()
    });
    if let (Some(hip), Some(register)) = (hip, register) {
        // SAFETY: the callback follows the protocol, and neither we nor HIP are ever unloaded.
        hip.slot
            .get_or_init(|| unsafe { CallbackSlot::take(register, callback) });
    }
    true
}

impl Hip {
    fn new(session: &Session, library: &Library) -> Result<Self, String> {
        let layout = layout_of(
            library.soname().as_deref(),
            library.has(c"hipGetDevicePropertiesR0600"),
        )?;
        // SAFETY: that is the function's type in every version.
        let api_name = unsafe { library.function::<hipApiName_fn>(c"hipApiName") }
            .ok_or("it has no hipApiName")?;
        Ok(Self {
            layout,
            functions: functions::Functions::new(session, api_name),
            keys: arguments::Keys::new(session),
            launched_kernels: launched_kernels::LaunchedKernels::new(session, library),
            copy_names: activity::CopyNames::new(session),
            captures: 0.into(),
            streams: streams::Streams::new(library),
            slot: OnceCell::new(),
        })
    }
}

/// The callback's data has no size in it, and a wrong guess would overwrite the caller's stack.
pub(crate) fn layout_of(
    soname: Option<&str>,
    has_large_properties: bool,
) -> Result<ApiLayout, String> {
    let version = soname
        .and_then(|name| name.split_once(".so."))
        .map(|(_, version)| version);
    match (
        version.and_then(|version| version.split('.').next()),
        has_large_properties,
    ) {
        (Some("5"), false) => Ok(ApiLayout::HIP_5),
        (Some("6" | "7"), true) => Ok(ApiLayout::HIP_6),
        _ => Err(format!(
            "this rocfetto knows HIP 5.7 to 7.x, and this is {}",
            soname.unwrap_or("a library without a version")
        )),
    }
}

#[inline(always)]
fn current() -> Option<(&'static Session, &'static Hip)> {
    let session = Session::current()?;
    Some((session, session.hip.get()?.as_ref()?))
}

unsafe extern "C" fn callback(domain: u32, op: u32, data: *mut c_void) -> i32 {
    let Some((session, hip)) = current() else {
        return TRACER_DISABLED;
    };
    catch_panic(TRACER_DISABLED, || match domain {
        // SAFETY: the data is what HIP passes for this domain.
        ACTIVITY_DOMAIN_HIP_API => unsafe { calls::announce(session, hip, op, data) },
        ACTIVITY_DOMAIN_HIP_OPS if data.is_null() && calls::is_queuing_unwanted_work(session) => {
            TRACER_DISABLED
        }
        // SAFETY: as above.
        ACTIVITY_DOMAIN_HIP_OPS => unsafe { activity::report(session, hip, op, data) },
        _ => TRACER_DISABLED,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_layout_is_declined() {
        assert_eq!(
            layout_of(Some("libamdhip64.so.5"), false),
            Ok(ApiLayout::HIP_5)
        );
        assert_eq!(
            layout_of(Some("libamdhip64.so.6"), true),
            Ok(ApiLayout::HIP_6)
        );
        assert_eq!(
            layout_of(Some("libamdhip64-3f2a.so.7.2.0"), true),
            Ok(ApiLayout::HIP_6)
        );
        for (soname, large) in [
            (Some("libamdhip64.so.8"), true),
            (Some("libamdhip64.so.6"), false),
            (None, true),
        ] {
            assert!(
                layout_of(soname, large)
                    .unwrap_err()
                    .contains("knows HIP 5.7 to 7.x")
            );
        }
    }
}
