//! HIP's calls, and its records of device work.
//!
//! [`Hip`] turns both into slices. It has four owners: the tool library from the start ([`source`]),
//! the same on a late visit, `rocm::attach` and a `Forwarder` (all in [`embed`]). The first three take HIP's tracer
//! [`callback`], and a forwarder is told of calls by the program's own tracer.

mod activity;
mod arguments;
mod callback;
mod callback_slot;
mod calls;
mod captures;
mod copies;
mod copy_times;
pub(crate) mod embed;
mod functions;
mod graph_signatures;
mod graphs;
mod late_start;
mod launched_kernels;
mod rccl_callers;
mod results;
mod settle;
mod source;
mod state_changes;
pub(super) mod thread_state;
mod untimed_copies;
mod work;

use std::sync::Arc;

use roctracer_sys::RegisterTracerCallback_fn;
use roctracer_sys::hip::{ApiLayout, hipApiName_fn};

pub(super) use settle::handlers::call_before_each_handler;
pub(super) use source::{is_hooked, source};

use super::Session;
use super::graphs::reported::ReportedReplays;
use crate::event::category;
use crate::sys::library::{self, Library};
use crate::tracer::Category;
use late_start::LateStart;
use untimed_copies::UntimedCopies;

pub(crate) const LIBRARY: &str = "libamdhip64";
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
    copies: copies::Copies,
    work_names: activity::WorkNames,
    captures: captures::Captures,
    /// `None` in a forwarder, whose host tracer would take the calls that we make for the program's.
    results: Option<results::Results>,
    streams: Option<Arc<settle::Streams>>,
    graphs: graphs::Graphs,
    replays: Arc<ReportedReplays<work::HipWork>>,
    late_records: Option<settle::GraphRecords>,
    /// `None` if we were there from the runtime's start.
    late_start: Option<LateStart>,
    untimed_copies: UntimedCopies,
    /// See [`callback::id_tag`].
    id_tag: u64,
}

pub(crate) fn is_loaded() -> bool {
    !library::loaded_paths(LIBRARY).is_empty()
}

/// Whether a HIP is loaded whose records we can read.
pub(crate) fn is_traceable() -> bool {
    Library::find(LIBRARY)
        .is_some_and(|library| layout_in(&library).is_ok() && register_function(&library).is_ok())
}

fn layout_in(library: &Library) -> Result<ApiLayout, String> {
    let has_large_properties = library.has(c"hipGetDevicePropertiesR0600");
    layout_of(library.soname().as_deref(), has_large_properties)
}

impl Hip {
    /// An error says why this HIP cannot be traced.
    fn new(
        session: &Arc<Session>,
        library: &Library,
        late_start: Option<LateStart>,
    ) -> Result<Self, String> {
        let major_version = major_version(library.soname().as_deref());
        let is_hip_7 = major_version >= Some(7);
        let layout = layout_in(library)?;
        // SAFETY: that is the function's type in every version.
        let api_name = unsafe { library.function::<hipApiName_fn>(c"hipApiName") }
            .ok_or("it has no hipApiName")?;
        Ok(Self {
            session: Arc::clone(session),
            category: session.recorder.category(category::HIP_API),
            layout,
            functions: functions::Functions::new(session, api_name),
            keys: arguments::Keys::new(session),
            launched_kernels: launched_kernels::LaunchedKernels::new(session, library, is_hip_7),
            copies: copies::Copies::new(session),
            work_names: activity::WorkNames::new(session),
            captures: captures::Captures::new(),
            results: None,
            streams: settle::Streams::new(library).map(Arc::new),
            graphs: graphs::Graphs::new(library, major_version),
            replays: ReportedReplays::new(session, is_hip_7),
            late_records: major_version.map(settle::GraphRecords::new),
            untimed_copies: UntimedCopies::new(major_version, late_start.as_ref()),
            id_tag: callback::id_tag(late_start.as_ref()),
            late_start,
        })
    }

    /// For an owner that takes HIP's callback.
    fn with_results(self, library: &Library) -> Self {
        Self {
            results: results::Results::new(library),
            ..self
        }
    }
}

/// HIP's function that takes a tracer's callback.
fn register_function(library: &Library) -> Result<RegisterTracerCallback_fn, String> {
    // SAFETY: that is the function's type in every version.
    let register = unsafe { library.function(c"hipRegisterTracerCallback") };
    register.ok_or_else(|| "it has no tracer callback".into())
}

fn major_version(soname: Option<&str>) -> Option<u32> {
    let (_, version) = soname?.split_once(".so.")?;
    version.split('.').next()?.parse().ok()
}

/// The callback's data has no size in it, and a wrong guess would overwrite the caller's stack.
pub(crate) fn layout_of(
    soname: Option<&str>,
    has_large_properties: bool,
) -> Result<ApiLayout, String> {
    match (major_version(soname), has_large_properties) {
        (Some(5), false) => Ok(ApiLayout::HIP_5),
        (Some(6 | 7), true) => Ok(ApiLayout::HIP_6),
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
