//! HIP's calls, and its records of device work.
//!
//! [`Hip`] turns both into slices. It has three owners: the tool library ([`source`]),
//! `rocm::attach` and a `Forwarder` (both in [`embed`]). The first two take HIP's tracer
//! [`callback`], and a forwarder is told of calls by the program's own tracer.

mod activity;
mod arguments;
mod callback;
mod callback_slot;
mod calls;
pub(crate) mod embed;
mod functions;
mod late_start;
mod launched_kernels;
mod settle;
mod source;
pub(super) mod thread_state;

use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use roctracer_sys::RegisterTracerCallback_fn;
use roctracer_sys::hip::{ApiLayout, hipApiName_fn};

pub(super) use source::{is_hooked, source};

use super::Session;
use crate::event::category;
use crate::sys::library::{self, Library};
use crate::tracer::Category;
use late_start::LateStart;

const LIBRARY: &str = "libamdhip64";
/// Ends a message about a HIP that we decline.
pub(crate) const STILL_SHOWN: &str = "rocfetto run --device-source hsa still shows its kernels";

/// The HIP that the program has loaded, as one trace sees it.
struct Hip {
    session: Arc<Session>,
    category: Category,
    layout: ApiLayout,
    functions: functions::Functions,
    keys: arguments::Keys,
    launched_kernels: launched_kernels::LaunchedKernels,
    copy_names: activity::CopyNames,
    /// How many streams are being captured into graphs.
    captures: AtomicU32,
    streams: Option<settle::Streams>,
    /// `None` in the tool library, which is there from the runtime's start.
    late_start: Option<LateStart>,
}

pub(crate) fn is_loaded() -> bool {
    !library::loaded_paths(LIBRARY).is_empty()
}

impl Hip {
    /// An error says why this HIP cannot be traced.
    fn new(
        session: &Arc<Session>,
        library: &Library,
        late_start: Option<LateStart>,
    ) -> Result<Self, String> {
        let layout = layout_of(
            library.soname().as_deref(),
            library.has(c"hipGetDevicePropertiesR0600"),
        )?;
        // SAFETY: that is the function's type in every version.
        let api_name = unsafe { library.function::<hipApiName_fn>(c"hipApiName") }
            .ok_or("it has no hipApiName")?;
        Ok(Self {
            session: Arc::clone(session),
            category: session.recorder.category(category::HIP_API),
            layout,
            functions: functions::Functions::new(session, api_name),
            keys: arguments::Keys::new(session),
            launched_kernels: launched_kernels::LaunchedKernels::new(session, library),
            copy_names: activity::CopyNames::new(session),
            captures: 0.into(),
            streams: settle::Streams::new(library),
            late_start,
        })
    }
}

/// HIP's function that takes a tracer's callback.
fn register_function(library: &Library) -> Result<RegisterTracerCallback_fn, String> {
    // SAFETY: that is the function's type in every version.
    let register = unsafe { library.function(c"hipRegisterTracerCallback") };
    register.ok_or_else(|| "it has no tracer callback".into())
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
