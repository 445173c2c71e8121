//! HIP's one tracer callback, which reports both its calls and its device work.
//!
//! HIP first announces a call. For most, the slice begins right there. For those whose arguments
//! matter we ask for `enter`, before which HIP copies the arguments.

use std::ffi::c_void;

use roctracer_sys::hip::{ApiLayout, OP_COPY, OP_DISPATCH, PhaseCallback, RECORD_PROMISED};
use roctracer_sys::{
    ACTIVITY_DOMAIN_HIP_API, ACTIVITY_DOMAIN_HIP_OPS, TRACER_DISABLED, TRACER_ENABLED,
    activity_record_t,
};

use super::arguments::Arguments;
use super::calls::{self, OpenCall};
use super::functions::Function;
use super::late_start::LateStart;
use super::results::Results;
use super::thread_state::STATE;
use super::{Hip, activity, graphs};
use crate::capture::catch_panic;
use crate::spool::record::{Launches, SliceKey};
use crate::tracer::{CorrelationId, OpenSlice};

/// In place of a slice's key, which has fewer bits.
const NO_SLICE: u64 = u64::MAX;
/// A tracer's own correlation ids have no more bits than this.
const ID_BITS: u32 = 48;

/// Keeps the [`Hip`] that the callback records into, since the callback carries no context.
pub(super) trait Holder {
    /// `None` if it has none now.
    fn with_hip<T>(body: impl FnOnce(&Hip) -> Option<T>) -> Option<T>;
}

#[inline(always)]
fn with_hip<H: Holder>(body: impl FnOnce(&Hip) -> Option<()>) -> Option<()> {
    catch_panic(None, || H::with_hip(body))
}

/// An embedder may attach one tracer after another. Each counts its ids from 1, and calls and work
/// can outlast a trace. So the ids that HIP is given have this in their high bits.
pub(super) fn id_tag(late_start: Option<&LateStart>) -> u64 {
    late_start.map_or(0, LateStart::serial) << ID_BITS
}

impl Hip {
    /// The tracer's id for one that HIP was given, or `None` if an earlier tracer gave it.
    #[inline(always)]
    fn own_id(&self, tagged: u64) -> Option<u64> {
        Some(tagged ^ self.id_tag).filter(|id| id >> ID_BITS == 0)
    }
}

/// The data of one call, on HIP's stack.
#[derive(Clone, Copy)]
struct CallData<'a> {
    data: *mut c_void,
    hip: &'a Hip,
}

impl<'a> CallData<'a> {
    /// # Safety
    /// `data` must be what this HIP passes for a call, and the call must outlast the result.
    #[inline(always)]
    unsafe fn new(hip: &'a Hip, data: *mut c_void) -> Self {
        Self { data, hip }
    }

    #[inline(always)]
    fn field<T>(self, offset: usize) -> *mut T {
        self.data.wrapping_byte_add(offset).cast()
    }

    /// Gives the call its id, and asks for these phases.
    #[inline(always)]
    fn accept(
        self,
        id: Option<CorrelationId>,
        enter: Option<PhaseCallback>,
        exit: Option<PhaseCallback>,
    ) {
        let layout = &self.hip.layout;
        let tagged = self.hip.id_tag | id.map_or(0, CorrelationId::get);
        // SAFETY: the layout is that of this HIP, and has these fields.
        unsafe {
            self.field::<u64>(ApiLayout::CORRELATION_ID).write(tagged);
            self.field::<Option<PhaseCallback>>(layout.phase_enter)
                .write(enter);
            self.field::<Option<PhaseCallback>>(layout.phase_exit)
                .write(exit);
        }
    }

    #[inline(always)]
    fn accept_with_arguments<H: Holder>(self, id: Option<CorrelationId>) {
        self.accept(id, Some(enter::<H>), Some(exit::<H>));
        // The exit reads this even if `enter` finds no tracer.
        self.keep(OpenCall::WITHOUT_SLICE);
    }

    /// The id that `accept` gave, or 0. `None` if an earlier tracer accepted the call.
    #[inline(always)]
    fn id(self) -> Option<u64> {
        // SAFETY: the layout has this field.
        self.hip
            .own_id(unsafe { self.field::<u64>(ApiLayout::CORRELATION_ID).read() })
    }

    /// Keeps the call's slice, and the launch that the call is inside of, until its exit.
    #[inline(always)]
    fn keep(self, call: OpenCall) {
        let words = [
            call.slice.map_or(NO_SLICE, |key| key.0),
            call.outer.map_or(0, CorrelationId::get),
        ];
        // SAFETY: these two words are the tracer's to use.
        unsafe {
            self.field::<[u64; 2]>(self.hip.layout.tool_data)
                .write(words)
        };
    }

    /// `None` if an earlier tracer accepted the call.
    #[inline(always)]
    fn kept(self) -> Option<OpenCall> {
        self.id()?;
        // SAFETY: `keep` wrote them.
        let [key, outer] = unsafe { self.field::<[u64; 2]>(self.hip.layout.tool_data).read() };
        Some(OpenCall {
            slice: (key != NO_SLICE).then_some(SliceKey(key)),
            outer: CorrelationId::new(outer),
        })
    }
}

/// # Safety
/// Only HIP calls this.
pub(super) unsafe extern "C" fn callback<H: Holder>(
    domain: u32,
    op: u32,
    data: *mut c_void,
) -> i32 {
    let accepted = with_hip::<H>(|hip| match domain {
        ACTIVITY_DOMAIN_HIP_API => {
            // SAFETY: the data is what HIP passes for this domain.
            let call = unsafe { CallData::new(hip, data) };
            hip.untimed_copies.call_begins();
            announce::<H>(hip.functions.get(op)?, call)
        }
        // SAFETY: as above.
        ACTIVITY_DOMAIN_HIP_OPS => unsafe { report(hip, op, data) },
        _ => None,
    });
    match accepted {
        Some(()) => TRACER_ENABLED,
        None if domain == ACTIVITY_DOMAIN_HIP_OPS && must_time_without_tracer::<H>(op) => {
            TRACER_ENABLED
        }
        None => TRACER_DISABLED,
    }
}

#[inline]
fn must_time_without_tracer<H: Holder>(op: u32) -> bool {
    let has_tracer = || with_hip::<H>(|hip| hip.session.is_open().then_some(())).is_some();
    // Copies too; see `untimed_copies`.
    [OP_DISPATCH, OP_COPY].contains(&op) && graphs::has_timed_kept_packets() && !has_tracer()
}

/// `None` declines the call.
#[inline(always)]
fn announce<H: Holder>(function: &Function, call: CallData<'_>) -> Option<()> {
    let hip = call.hip;
    let is_shown = hip.shows(function);
    if function.is_plain && !is_shown {
        return None;
    }
    STATE.with(|state| {
        // Accepting a call of our own would also clear the id of the program's call around it.
        let is_the_programs = !state.is_ours.get();
        if is_the_programs && function.is_plain {
            hip.await_result(state, function);
        }
        is_the_programs.then_some(())
    })?;
    if !is_shown {
        return announce_without_slice::<H>(function, call);
    }
    let id = hip.session.recorder.correlation_id();
    if function.is_plain {
        call.accept(Some(id), None, Some(exit_plain::<H>));
        let slice = hip.category.slice(function.name).correlation(id).begin();
        call.keep(OpenCall {
            slice: slice.into_key(),
            outer: None,
        });
    } else {
        call.accept_with_arguments::<H>(Some(id));
    }
    Some(())
}

#[inline(never)]
fn announce_without_slice<H: Holder>(function: &Function, call: CallData<'_>) -> Option<()> {
    let recorder = &call.hip.session.recorder;
    let is_recording = recorder.spool.is_recording();
    // The id tells its work from what was launched during a pause.
    let id =
        (function.launches != Launches::Nothing && is_recording).then(|| recorder.correlation_id());
    // A late start learns of streams from the arguments, and they have a copy's direction.
    let needs_arguments = id.is_some() && (call.hip.late_start.is_some() || function.is_copy);
    let may_be_captured = function.can_be_captured && call.hip.captures.any();
    if function.is_followed || needs_arguments || may_be_captured {
        call.accept_with_arguments::<H>(id);
    } else if function.launches == Launches::Surely && !is_recording {
        STATE.with(|state| state.in_untimed_launch.set(true));
        call.accept(None, None, Some(exit_paused_launch));
    } else if id.is_some() {
        call.accept(id, None, None);
    } else {
        return None;
    }
    Some(())
}

unsafe extern "C" fn exit_paused_launch(_: u32, _: *mut c_void) {
    STATE.with(|state| state.in_untimed_launch.set(false));
}

/// A call may outlast its trace, and must then leave nothing behind for the program or the next one.
#[inline(always)]
fn end_call<H: Holder>(body: impl FnOnce(&Hip) -> Option<()>) {
    if with_hip::<H>(body).is_none() {
        STATE.with(|state| {
            Results::restore_earlier_error(state);
            state.forget_call();
        });
    }
}

unsafe extern "C" fn exit_plain<H: Holder>(op: u32, data: *mut c_void) {
    end_call::<H>(|hip| {
        // SAFETY: HIP passes the data of the call that we accepted.
        let call = unsafe { CallData::new(hip, data) }.kept()?;
        let slice = OpenSlice::from_key(call.slice);
        if STATE.with(Results::may_have_failed) {
            end_with_result(hip, op, slice);
        } else {
            hip.category.end(slice, &[]);
        }
        Some(())
    });
}

#[cold]
fn end_with_result(hip: &Hip, op: u32, slice: OpenSlice) {
    let function = hip.functions.get(op);
    let failure = function.and_then(|function| STATE.with(|state| hip.failure(state, function)));
    let error = failure.and_then(|failure| hip.error_arg(failure));
    hip.category.end(slice, error.as_slice());
}

unsafe extern "C" fn enter<H: Holder>(op: u32, data: *mut c_void) {
    with_hip::<H>(|hip| {
        let function = hip.functions.get(op)?;
        // SAFETY: HIP passes the data of the call that we accepted, now with its arguments.
        let (call, arguments) = unsafe { (CallData::new(hip, data), Arguments::new(data)) };
        let has_slice = function.traced && hip.category.is_admitted();
        let id = CorrelationId::new(call.id()?);
        STATE.with(|state| {
            call.keep(calls::begin(hip, state, function, arguments, id, has_slice));
            hip.await_result(state, function);
        });
        Some(())
    });
}

unsafe extern "C" fn exit<H: Holder>(op: u32, data: *mut c_void) {
    end_call::<H>(|hip| {
        // SAFETY: as in `enter`; the arguments are still there.
        let (call, arguments) = unsafe { (CallData::new(hip, data), Arguments::new(data)) };
        let (function, call) = (hip.functions.get(op)?, call.kept()?);
        STATE.with(|state| calls::end(hip, state, function, arguments, call));
        Some(())
    });
}

/// Answers whether we want this kind of work, and records it if `data` is a record.
///
/// # Safety
/// `data` must be what HIP passes for device work.
#[inline]
unsafe fn report(hip: &Hip, op: u32, data: *mut c_void) -> Option<()> {
    // HIP asks with no data both when it queues work and before it delivers a record. Declining
    // the first saves it microseconds. The second may be about earlier work.
    let is_queuing_untimed = data.is_null() && STATE.with(|state| state.in_untimed_launch.get());
    let may_crash = op == OP_DISPATCH && hip.untimed_copies.may_be_on_this_thread();
    if is_queuing_untimed || may_crash {
        return None;
    }
    if !activity::is_wanted(&hip.session, op) {
        let goes_with_kernels = op == OP_COPY && hip.untimed_copies.crash_hip;
        return (goes_with_kernels && activity::is_wanted(&hip.session, OP_DISPATCH)).then_some(());
    }
    if data.addr() > RECORD_PROMISED {
        // SAFETY: anything else is a record, lent for the call.
        let mut record = unsafe { data.cast::<activity_record_t>().read() };
        // Work of an untraced call has no id.
        if record.correlation_id != 0 {
            record.correlation_id = hip.own_id(record.correlation_id)?;
        }
        // SAFETY: as above.
        unsafe { activity::record(hip, &record, false) };
    }
    Some(())
}
