//! Calls and device work that reach us through a callback of someone else's, in roctracer's form.

mod hsa;
mod open_calls;

use std::ffi::{c_char, c_void};
use std::fmt;
use std::sync::{Arc, OnceLock};

use roctracer_sys::client::{
    ACTIVITY_API_PHASE_ENTER, ACTIVITY_API_PHASE_EXIT, hip_api_data_head_t, roctracer_record_t,
};
use roctracer_sys::{
    ACTIVITY_DOMAIN_HIP_API, ACTIVITY_DOMAIN_HIP_OPS, ACTIVITY_DOMAIN_HSA_API,
    ACTIVITY_DOMAIN_HSA_OPS, activity_record_t,
};

use super::{AttachError, Options, unknown_hip};
use crate::capture::hip::arguments::Arguments;
use crate::capture::hip::late_start::LateStart;
use crate::capture::hip::thread_state::STATE;
use crate::capture::hip::{Hip, LIBRARY, activity, calls};
use crate::capture::{Session, catch_panic};
use crate::spool::record::Launches;
use crate::sys::library::Library;
use crate::tracer::{CorrelationId, Tracer};
use hsa::HsaForwarder;
use open_calls::{ForwardedCall, ForwarderId};

/// Takes the callbacks and activity buffers of a tracer that is built on roctracer, and so owns
/// HIP's callback slot.
///
/// ```no_run
/// use std::ffi::{c_char, c_void};
/// use rocfetto::rocm::Forwarder;
///
/// // For `roctracer_enable_domain_callback`, with the forwarder as its argument.
/// unsafe extern "C" fn on_call(domain: u32, op: u32, data: *const c_void, arg: *mut c_void) {
///     unsafe { (*arg.cast::<Forwarder>()).api_callback(domain, op, data) }
/// }
///
/// // For the `buffer_callback_fun` of `roctracer_open_pool`.
/// unsafe extern "C" fn on_buffer(begin: *const c_char, end: *const c_char, arg: *mut c_void) {
///     unsafe { (*arg.cast::<Forwarder>()).activity_buffer(begin, end) }
/// }
/// ```
///
/// At the end, call [`Forwarder::wait_for_records`], `roctracer_flush_activity` and
/// [`Tracer::finish`], in that order. No method unwinds.
///
/// The correlation ids are roctracer's, and would meet those of [`Tracer::correlation_id`]. For
/// launches of your own, make ids as [`CorrelationId`] shows.
pub struct Forwarder {
    id: ForwarderId,
    session: Arc<Session>,
    late_start: LateStart,
    /// Set once HIP is loaded; `None` inside if that HIP is unknown to us.
    hip: OnceLock<Option<Arc<Hip>>>,
    hsa: HsaForwarder,
}

impl Forwarder {
    /// A forwarder that records into `tracer`, and does nothing once its trace has ended. The
    /// runtimes may be loaded later.
    ///
    /// # Errors
    /// If the loaded HIP is unknown, the trace has ended, or `rocfetto run` traces the process.
    pub fn new(tracer: &Tracer, options: &Options) -> Result<Self, AttachError> {
        let session = options.session(tracer)?;
        let late_start = LateStart::new();
        let id = ForwarderId(late_start.serial());
        let hip = match Library::find(LIBRARY) {
            Some(library) => {
                let hip = Hip::new(&session, &library, Some(late_start.clone()));
                OnceLock::from(Some(Arc::new(hip.map_err(unknown_hip(&library))?)))
            }
            None => OnceLock::new(),
        };
        Ok(Self {
            hsa: HsaForwarder::new(&session, id),
            id,
            session,
            late_start,
            hip,
        })
    }

    /// Takes one phase of a HIP or HSA call, on the calling thread. Other domains are ignored.
    ///
    /// # Safety
    /// The arguments must be those that roctracer gave to an API callback that has not returned.
    pub unsafe fn api_callback(&self, domain: u32, op: u32, data: *const c_void) {
        let is_call = matches!(domain, ACTIVITY_DOMAIN_HIP_API | ACTIVITY_DOMAIN_HSA_API);
        if !is_call || data.is_null() || !self.session.is_open() {
            return;
        }
        // SAFETY: the data of both domains starts in this way.
        let head = unsafe { data.cast::<hip_api_data_head_t>().read() };
        let id = head.correlation_id;
        catch_panic((), || match (domain, head.phase) {
            // SAFETY: the data is that of this HIP call, with its arguments.
            (ACTIVITY_DOMAIN_HIP_API, ACTIVITY_API_PHASE_ENTER) => unsafe {
                self.enter(op, data, id)
            },
            // SAFETY: as above.
            (ACTIVITY_DOMAIN_HIP_API, ACTIVITY_API_PHASE_EXIT) => unsafe {
                self.exit(op, data, id)
            },
            (_, ACTIVITY_API_PHASE_ENTER) => self.hsa.enter(op, id),
            (_, ACTIVITY_API_PHASE_EXIT) => self.hsa.exit(id),
            _ => {}
        });
    }

    /// Waits a bounded time until HIP has given roctracer the records of the work that has ended.
    /// They come a little after the call that waited for that work has returned.
    pub fn wait_for_records(&self) {
        if self.session.is_open()
            && let Some(Some(hip)) = self.hip.get()
        {
            catch_panic((), || hip.settle());
        }
    }

    /// Takes the records from `begin` up to `end`, on any thread.
    ///
    /// Those of the domains `HIP_OPS` and `HSA_OPS` become device slices, and the others are
    /// skipped. HIP makes its large copies through HSA, so with both domains those show twice.
    ///
    /// # Safety
    /// The arguments must be those that roctracer gave to a buffer callback that has not returned.
    pub unsafe fn activity_buffer(&self, begin: *const c_char, end: *const c_char) {
        if begin.is_null() || !self.session.is_open() {
            return;
        }
        let count = end.addr().saturating_sub(begin.addr()) / size_of::<roctracer_record_t>();
        let first = begin.cast::<roctracer_record_t>();
        // SAFETY: the buffer holds that many records.
        let records = (0..count).map(|index| unsafe { first.add(index).read_unaligned() });
        catch_panic((), || {
            for record in records {
                match record.domain {
                    // SAFETY: roctracer keeps the kernel's name in the buffer.
                    ACTIVITY_DOMAIN_HIP_OPS => unsafe { self.work(&record) },
                    ACTIVITY_DOMAIN_HSA_OPS => self.hsa.work(&record),
                    _ => {}
                }
            }
        });
    }
}

impl fmt::Debug for Forwarder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Forwarder").finish_non_exhaustive()
    }
}

impl Forwarder {
    /// For use in a callback of HIP's, which shows that it is loaded.
    #[inline]
    fn hip(&self) -> Option<&Hip> {
        let find = || {
            let late_start = Some(self.late_start.clone());
            Hip::new(&self.session, &Library::find(LIBRARY)?, late_start)
                .ok()
                .map(Arc::new)
        };
        self.hip.get_or_init(find).as_deref()
    }

    /// # Safety
    /// `data` must be that of a call of the HIP function `op`, with its arguments.
    #[inline]
    unsafe fn enter(&self, op: u32, data: *const c_void, id: u64) {
        let Some(hip) = self.hip() else { return };
        let Some(function) = hip.functions.get(op) else {
            return;
        };
        let has_slice = hip.shows(function);
        let launches =
            function.launches != Launches::Nothing && self.session.recorder.spool.is_recording();
        if has_slice || launches || function.is_followed {
            // SAFETY: the caller vouches for it.
            let arguments = unsafe { Arguments::new(data) };
            let call_id = CorrelationId::new(id);
            let call = STATE
                .with(|state| calls::begin(hip, state, function, arguments, call_id, has_slice));
            self.id.open(id, ForwardedCall::Hip(call));
        }
    }

    /// # Safety
    /// As for [`Forwarder::enter`].
    #[inline]
    unsafe fn exit(&self, op: u32, data: *const c_void, id: u64) {
        if let Some(ForwardedCall::Hip(call)) = self.id.close(id)
            && let Some(hip) = self.hip()
            && let Some(function) = hip.functions.get(op)
        {
            // SAFETY: the caller vouches for it.
            let arguments = unsafe { Arguments::new(data) };
            STATE.with(|state| calls::end(hip, state, function, arguments, call));
        }
    }

    /// # Safety
    /// The record must be one of HIP's device work, with its kernel's name still alive.
    #[inline]
    unsafe fn work(&self, record: &activity_record_t) {
        if let Some(hip) = self.hip()
            && activity::is_wanted(&self.session, record.op)
        {
            // SAFETY: the caller vouches for it.
            unsafe { activity::record(hip, record, true) };
        }
    }
}
