//! Tracing of HIP with no launcher.

use std::ffi::{c_char, c_void};

use super::status::{Failure, ROCFETTO_ERROR_HIP, attempt, given, rocfetto_status};
use super::tracer::rocfetto_tracer;
use super::values::string;
use crate::capture::hip::embed::{AttachError, Forwarder, Options};
use crate::capture::late;

pub type rocfetto_hip_flags = u32;
/// Barriers are recorded as device slices.
pub const ROCFETTO_HIP_BARRIERS: rocfetto_hip_flags = 1;
/// Each launch, copy, wait and allocation gets the argument `stack`.
pub const ROCFETTO_HIP_CALL_STACKS: rocfetto_hip_flags = 2;
pub const ROCFETTO_HIP_MANGLED_KERNELS: rocfetto_hip_flags = 4;
/// Kernel names lose their namespaces, templates and parameters.
pub const ROCFETTO_HIP_TRUNCATE_KERNELS: rocfetto_hip_flags = 8;

/// What to record of HIP. All zeros, and a null pointer, give the defaults of `rocfetto run`.
#[repr(C)]
pub struct rocfetto_hip_options {
    pub flags: rocfetto_hip_flags,
    /// Patterns for the only functions to record, with commas between. `*` stands for any text.
    pub include_api: *const c_char,
    /// The same for the functions to leave out.
    pub exclude_api: *const c_char,
}

/// Takes the callbacks and buffers of a tracer that is built on roctracer, and so has HIP's slot.
pub struct rocfetto_forwarder(Forwarder);

/// # Safety
/// Its patterns must be null or C strings.
unsafe fn options_of(given: Option<&rocfetto_hip_options>) -> Options {
    let Some(given) = given else {
        return Options::new();
    };
    let has = |flag| given.flags & flag != 0;
    let options = Options::new()
        .barriers(has(ROCFETTO_HIP_BARRIERS))
        .call_stacks(has(ROCFETTO_HIP_CALL_STACKS))
        .mangled_kernels(has(ROCFETTO_HIP_MANGLED_KERNELS))
        .truncate_kernels(has(ROCFETTO_HIP_TRUNCATE_KERNELS));
    // SAFETY: the caller vouches for them.
    let (included, excluded) = unsafe { (string(given.include_api), string(given.exclude_api)) };
    let options = patterns(&included).fold(options, Options::include_api);
    patterns(&excluded).fold(options, Options::exclude_api)
}

fn patterns(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|it| !it.is_empty())
}

impl From<AttachError> for Failure {
    fn from(error: AttachError) -> Self {
        Self(ROCFETTO_ERROR_HIP, error.to_string())
    }
}

/// Until its trace ends, the tracer also gets this process's HIP calls, kernels and copies, its
/// roctx markers, and what the `rocfetto_app_` functions record. One tracer can have that at a
/// time. A run's tracer has it already.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub unsafe extern "C" fn rocfetto_trace_process(
    tracer: Option<&rocfetto_tracer>,
    options: Option<&rocfetto_hip_options>,
) -> rocfetto_status {
    attempt(|| {
        let owner = given(tracer, "tracer")?;
        if !owner.is_of_run {
            // SAFETY: the header's contract.
            let session = unsafe { options_of(options) }.session(&owner.tracer)?;
            let notes = late::record_into(&owner.tracer, &session)
                .map_err(|reason| Failure(ROCFETTO_ERROR_HIP, reason))?;
            owner.notes.get_or_init(|| notes);
        }
        Ok(())
    })
}

/// The forwarder belongs to the tracer. Under `rocfetto run` there can be none.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub unsafe extern "C" fn rocfetto_get_forwarder(
    tracer: Option<&rocfetto_tracer>,
    options: Option<&rocfetto_hip_options>,
    forwarder: Option<&mut *const rocfetto_forwarder>,
) -> rocfetto_status {
    attempt(|| {
        let (owner, out) = (
            given(tracer, "tracer")?,
            given(forwarder, "place for the forwarder")?,
        );
        // SAFETY: the header's contract.
        let made = Forwarder::new(&owner.tracer, &unsafe { options_of(options) })?;
        let kept = owner.handle("forwarder".into(), || rocfetto_forwarder(made));
        *out = kept.ok_or(AttachError::Finished)?;
        Ok(())
    })
}

/// For `roctracer_enable_domain_callback`, with the forwarder as its argument.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub unsafe extern "C" fn rocfetto_forward_call(
    domain: u32,
    op: u32,
    data: *const c_void,
    forwarder: *mut c_void,
) {
    // SAFETY: roctracer passes its own data, and the forwarder that it was given.
    unsafe {
        if let Some(it) = forwarder.cast::<rocfetto_forwarder>().as_ref() {
            it.0.api_callback(domain, op, data);
        }
    }
}

/// For the `buffer_callback_fun` of `roctracer_open_pool`, likewise.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub unsafe extern "C" fn rocfetto_forward_buffer(
    begin: *const c_char,
    end: *const c_char,
    forwarder: *mut c_void,
) {
    // SAFETY: as above.
    unsafe {
        if let Some(it) = forwarder.cast::<rocfetto_forwarder>().as_ref() {
            it.0.activity_buffer(begin, end);
        }
    }
}

/// Waits a bounded time until HIP has given roctracer the records of the work that has ended. At
/// the end call this, `roctracer_flush_activity` and `rocfetto_finish`, in that order.
#[cfg_attr(tool_library, unsafe(no_mangle))]
pub extern "C" fn rocfetto_wait_for_records(forwarder: Option<&rocfetto_forwarder>) {
    forwarder.inspect(|it| it.0.wait_for_records());
}
