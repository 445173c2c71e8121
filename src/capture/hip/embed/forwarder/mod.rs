//! Calls and device work that reach us through a callback of someone else's, in roctracer's form.

mod hsa;
mod open_calls;

use std::ffi::{c_char, c_void};
use std::fmt;

use once_cell::sync::OnceCell;
use roctracer_sys::client::{
    ACTIVITY_API_PHASE_ENTER, ACTIVITY_API_PHASE_EXIT, hip_api_data_head_t, roctracer_record_t,
};
use roctracer_sys::hip::OP_BARRIER;
use roctracer_sys::{
    ACTIVITY_DOMAIN_HIP_API, ACTIVITY_DOMAIN_HIP_OPS, ACTIVITY_DOMAIN_HSA_API,
    ACTIVITY_DOMAIN_HSA_OPS, activity_record_t,
};

use self::open_calls::{ForwardedCall, ForwarderId};
use super::{AttachError, Options, settle};
use crate::capture::hip::arguments::Arguments;
use crate::capture::hip::functions::{Function, Role};
use crate::capture::hip::thread_state::STATE;
use crate::capture::hip::{Hip, LIBRARY, activity, calls};
use crate::capture::runtime::running_hsa;
use crate::capture::{Session, catch_panic};
use crate::spool::record::Launches;
use crate::sys::library::Library;
use crate::tracer::{CorrelationId, Tracer};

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
    hooks: Hooks,
    hsa: hsa::Hsa,
}

impl Forwarder {
    /// A forwarder that records into `tracer`, and does nothing once its trace has ended. The
    /// runtimes may be loaded later.
    ///
    /// # Errors
    /// If the loaded HIP is unknown, the trace has ended, or `rocfetto run` traces the process.
    pub fn new(tracer: &Tracer, options: &Options) -> Result<Self, AttachError> {
        let hooks = Hooks::new(tracer, options)?;
        let hsa = hsa::Hsa::new(&hooks.session);
        Ok(Self { hooks, hsa })
    }

    /// Takes one phase of a HIP or HSA call, on the calling thread. Other domains are ignored.
    ///
    /// # Safety
    /// The arguments must be those that roctracer gave to an API callback that has not returned.
    pub unsafe fn api_callback(&self, domain: u32, op: u32, data: *const c_void) {
        let Self { hooks, hsa } = self;
        let is_call = matches!(domain, ACTIVITY_DOMAIN_HIP_API | ACTIVITY_DOMAIN_HSA_API);
        if !is_call || data.is_null() || !hooks.is_open() {
            return;
        }
        // SAFETY: the data of both domains starts in this way.
        let head = unsafe { data.cast::<hip_api_data_head_t>().read() };
        let id = head.correlation_id;
        catch_panic((), || match (domain, head.phase) {
            // SAFETY: the data is that of this HIP call, with its arguments.
            (ACTIVITY_DOMAIN_HIP_API, ACTIVITY_API_PHASE_ENTER) => unsafe {
                hooks.enter(op, data, id)
            },
            // SAFETY: as above.
            (ACTIVITY_DOMAIN_HIP_API, ACTIVITY_API_PHASE_EXIT) => unsafe {
                hooks.exit(op, data, id)
            },
            (_, ACTIVITY_API_PHASE_ENTER) => hsa.enter(hooks, op, id),
            (_, ACTIVITY_API_PHASE_EXIT) => hsa.exit(hooks, id),
            _ => {}
        });
    }

    /// Waits a bounded time until HIP has given roctracer the records of the work that has ended.
    /// They come a little after the call that waited for that work has returned.
    pub fn wait_for_records(&self) {
        if self.hooks.is_open() {
            catch_panic((), || self.hooks.settle());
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
        let Self { hooks, hsa } = self;
        if begin.is_null() || !hooks.is_open() {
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
                    ACTIVITY_DOMAIN_HIP_OPS => unsafe { hooks.work(&record, true) },
                    ACTIVITY_DOMAIN_HSA_OPS => hsa.work(hooks, &record),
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

/// A session that has no `OnLoad` to tell it of the runtimes, and so looks for them itself.
pub(super) struct Hooks {
    pub(super) session: Session,
    owner: ForwarderId,
    barriers: bool,
    /// Threads may have chosen their devices before we came.
    came_late: bool,
    gpus_known: OnceCell<()>,
    streams: settle::Streams,
}

impl Hooks {
    pub(super) fn new(tracer: &Tracer, options: &Options) -> Result<Self, AttachError> {
        let session = options.session(tracer)?;
        if let Some(library) = Library::find(LIBRARY) {
            let hip = Hip::new(&session, &library).map_err(|reason| AttachError::UnknownHip {
                library: library.path.into(),
                reason,
            })?;
            session.hip.get_or_init(|| Some(hip));
        }
        Ok(Self {
            session,
            owner: ForwarderId::new(),
            barriers: options.barriers,
            came_late: running_hsa().is_some(),
            gpus_known: OnceCell::new(),
            streams: settle::Streams::new(),
        })
    }

    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.session.recorder.spool.is_accepting()
    }

    #[inline]
    pub(super) fn is_recording(&self) -> bool {
        self.session.recorder.spool.is_recording()
    }

    /// For use in a callback of HIP's, which shows that it is loaded.
    #[inline]
    pub(super) fn hip(&self) -> Option<&Hip> {
        let find = || Hip::new(&self.session, &Library::find(LIBRARY)?).ok();
        self.session.hip.get_or_init(find).as_ref()
    }

    /// Starting the runtime ourselves would change the program, so this waits for it to be up.
    #[inline]
    pub(super) fn learn_gpus(&self) {
        let discover = || {
            let hsa = running_hsa()?;
            // SAFETY: those are the functions' types.
            let (iterate, info) = unsafe {
                let iterate = hsa.function(c"hsa_iterate_agents")?;
                (iterate, hsa.function(c"hsa_agent_get_info")?)
            };
            let Session { gpus, recorder, .. } = &self.session;
            gpus.discover(iterate, info, recorder);
            Some(())
        };
        let _ = self.gpus_known.get_or_try_init(|| discover().ok_or(()));
    }

    #[inline]
    pub(super) fn shows(&self, function: &Function) -> bool {
        function.traced && self.session.hip_api.is_enabled()
    }

    /// The HIP function with this number, if we must see its calls.
    #[inline]
    pub(super) fn function(&self, op: u32) -> Option<(&Hip, &Function)> {
        let hip = self.hip()?;
        let function = hip.functions.get(op)?;
        let launches = function.launches != Launches::Nothing && self.is_recording();
        (self.shows(function) || launches || function.role.changes_state())
            .then_some((hip, function))
    }

    /// # Safety
    /// `data` must be that of a call of the HIP function `op`, with its arguments.
    #[inline]
    pub(super) unsafe fn enter(&self, op: u32, data: *const c_void, id: u64) {
        let session = &self.session;
        let Some((hip, function)) = self.function(op) else {
            return;
        };
        self.learn_gpus();
        // SAFETY: the caller vouches for it.
        let arguments = unsafe { Arguments::new(data) };
        let shown_id = CorrelationId::new(id).filter(|_| self.shows(function));
        STATE.with(|state| {
            if self.owner.is_new_to_this_thread() && self.came_late && session.gpus.hip_count() > 1
            {
                state.device.set(None);
            }
            let call = calls::begin(session, hip, state, function, arguments, shown_id);
            let stream = function.stream.map_or(0, |stream| arguments.word(stream));
            if function.launches != Launches::Nothing
                && !state.is_ours.get()
                && (function.stream.is_some() || function.on_default_stream)
            {
                self.streams.note(stream, state.device.get());
            } else if matches!(function.role, Role::DestroysStream | Role::UnloadsKernels) {
                self.streams.forget(stream);
                self.streams.wait_for_flush();
                // HIP 7.2 would read a freed stream or kernel when it reports their last work.
                settle::wait_for_event_thread();
            } else if function.role == Role::BeginsCapture {
                self.streams.wait_for_flush();
            }
            self.owner.open(id, ForwardedCall::Hip(call));
        });
    }

    /// # Safety
    /// As for [`Hooks::enter`].
    #[inline]
    pub(super) unsafe fn exit(&self, op: u32, data: *const c_void, id: u64) {
        if let Some(ForwardedCall::Hip(call)) = self.owner.close(id)
            && let Some(hip) = self.hip()
            && let Some(function) = hip.functions.get(op)
        {
            // SAFETY: the caller vouches for it.
            let arguments = unsafe { Arguments::new(data) };
            calls::end(&self.session, hip, function, arguments, call);
        }
    }

    /// Returns once HIP has reported the work that has ended, or after a bounded time.
    pub(super) fn settle(&self) {
        if let Some(Some(hip)) = self.session.hip.get() {
            self.streams.flush(&hip.captures);
        }
        settle::wait_for_event_thread();
    }

    #[inline]
    pub(super) fn wants_work(&self, op: u32) -> bool {
        (op != OP_BARRIER || self.barriers) && activity::is_wanted(&self.session, op)
    }

    /// # Safety
    /// The record must be one of HIP's device work, with its kernel's name still alive.
    #[inline]
    pub(super) unsafe fn work(&self, record: &activity_record_t, is_buffered: bool) {
        if let Some(hip) = self.hip().filter(|_| self.wants_work(record.op)) {
            self.learn_gpus();
            // SAFETY: the caller vouches for it.
            unsafe { activity::record(&self.session, &hip.copy_names, record, is_buffered) };
        }
    }
}
