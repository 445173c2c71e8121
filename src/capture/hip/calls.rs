//! HIP calls as host slices.
//!
//! HIP first announces a call. For most, the slice begins right there. For those whose arguments
//! matter we ask for `enter`, before which HIP copies the arguments.

use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;

use roctracer_sys::hip::{ApiLayout, Class, PhaseCallback, hipMemcpyDeviceToHost};
use roctracer_sys::{TRACER_DISABLED, TRACER_ENABLED};

use super::arguments::Arguments;
use super::functions::{Function, Role};
use super::thread_state::{STATE, ThreadState};
use super::{Hip, current, late_records};
use crate::capture::kernels::args::ArgList;
use crate::capture::options::DeviceSource;
use crate::capture::{Session, catch_panic};
use crate::event::Value;
use crate::spool::record::{Arg, Audience, Launches, Links, SliceKey, Synchronization};
use crate::tracer::{CorrelationId, OpenSlice};

/// In place of a slice's key, which has fewer bits.
const NO_SLICE: u64 = u64::MAX;

/// The data of one call, on HIP's stack.
#[derive(Clone, Copy)]
struct CallData<'a> {
    data: *mut c_void,
    layout: &'a ApiLayout,
}

impl CallData<'_> {
    #[inline(always)]
    fn field<T>(self, offset: usize) -> *mut T {
        self.data.wrapping_byte_add(offset).cast()
    }

    #[inline(always)]
    fn accept(self, id: u64, enter: Option<PhaseCallback>, exit: Option<PhaseCallback>) {
        // SAFETY: the layout is that of this HIP, and has these fields.
        unsafe {
            self.field::<u64>(ApiLayout::CORRELATION_ID).write(id);
            self.field::<Option<PhaseCallback>>(self.layout.phase_enter)
                .write(enter);
            self.field::<Option<PhaseCallback>>(self.layout.phase_exit)
                .write(exit);
        }
    }

    #[inline(always)]
    fn id(self) -> Option<CorrelationId> {
        // SAFETY: `accept` wrote it.
        CorrelationId::new(unsafe { self.field::<u64>(ApiLayout::CORRELATION_ID).read() })
    }

    /// Keeps the call's slice, and the launch that the call is inside of, until its exit.
    #[inline(always)]
    fn keep(self, call: OpenCall) {
        let words = [
            call.slice.into_key().map_or(NO_SLICE, |key| key.0),
            call.outer.map_or(0, CorrelationId::get),
        ];
        // SAFETY: these two words are the tracer's to use.
        unsafe { self.field::<[u64; 2]>(self.layout.tool_data).write(words) };
    }

    #[inline(always)]
    fn kept(self) -> OpenCall {
        // SAFETY: `keep` wrote them.
        let [key, outer] = unsafe { self.field::<[u64; 2]>(self.layout.tool_data).read() };
        OpenCall {
            slice: OpenSlice::from_key((key != NO_SLICE).then_some(SliceKey(key))),
            outer: CorrelationId::new(outer),
        }
    }
}

/// A call between its entry and its exit.
pub(crate) struct OpenCall {
    slice: OpenSlice,
    outer: Option<CorrelationId>,
}

/// # Safety
/// `data` must be what HIP passes for an API call.
#[inline(always)]
pub(super) unsafe fn announce(session: &Session, hip: &Hip, op: u32, data: *mut c_void) -> i32 {
    let Some(function) = hip.functions.get(op) else {
        return TRACER_DISABLED;
    };
    let data = CallData {
        data,
        layout: &hip.layout,
    };
    if !(function.traced && session.hip_api.is_enabled()) {
        if function.is_plain {
            return TRACER_DISABLED;
        }
        return announce_without_slice(session, function, data);
    }
    let id = session.recorder.correlation_id();
    if function.is_plain {
        data.accept(id.get(), None, Some(exit_plain));
        data.keep(OpenCall {
            slice: session.hip_api.slice(function.name).correlation(id).begin(),
            outer: None,
        });
    } else {
        data.accept(id.get(), Some(enter), Some(exit));
    }
    TRACER_ENABLED
}

#[inline(never)]
fn announce_without_slice(session: &Session, function: &Function, data: CallData<'_>) -> i32 {
    if function.role.changes_state() {
        data.accept(0, Some(enter), Some(exit));
    } else if function.only_launches && !session.recorder.spool.is_recording() {
        STATE.with(|state| state.in_paused_launch.set(true));
        data.accept(0, None, Some(exit_paused_launch));
    } else if function.launches != Launches::Nothing && session.recorder.spool.is_recording() {
        // The id tells its work from what was launched during a pause.
        data.accept(session.recorder.correlation_id().get(), None, None);
    } else {
        return TRACER_DISABLED;
    }
    TRACER_ENABLED
}

unsafe extern "C" fn exit_paused_launch(_: u32, _: *mut c_void) {
    STATE.with(|state| state.in_paused_launch.set(false));
}

/// Whether HIP need not time the work that this thread is queuing, which saves it microseconds.
/// It asks the same question before it delivers a record, so elsewhere the answer must be no:
/// work that was launched before the pause still counts.
#[inline]
pub(super) fn is_queuing_unwanted_work(session: &Session) -> bool {
    !session.recorder.spool.is_recording() && STATE.with(|state| state.in_paused_launch.get())
}

unsafe extern "C" fn exit_plain(_: u32, data: *mut c_void) {
    if let Some((session, hip)) = current() {
        catch_panic((), || {
            session.hip_api.end(
                CallData {
                    data,
                    layout: &hip.layout,
                }
                .kept()
                .slice,
                &[],
            )
        });
    }
}

unsafe extern "C" fn enter(op: u32, data: *mut c_void) {
    let Some((session, hip)) = current() else {
        return;
    };
    let call = CallData {
        data,
        layout: &hip.layout,
    };
    call.keep(OpenCall {
        slice: OpenSlice::from_key(None),
        outer: None,
    });
    if let Some(function) = hip.functions.get(op) {
        // SAFETY: HIP has filled in this function's arguments.
        let arguments = unsafe { Arguments::new(data) };
        catch_panic((), || {
            call.keep(
                STATE.with(|state| begin(session, hip, state, function, arguments, call.id())),
            )
        });
    }
}

unsafe extern "C" fn exit(op: u32, data: *mut c_void) {
    let Some((session, hip)) = current() else {
        return;
    };
    if let Some(function) = hip.functions.get(op) {
        // SAFETY: the arguments are still there from `enter`.
        let arguments = unsafe { Arguments::new(data) };
        catch_panic((), || {
            end(
                session,
                hip,
                function,
                arguments,
                CallData {
                    data,
                    layout: &hip.layout,
                }
                .kept(),
            )
        });
    }
}

/// Without an id, the call gets no slice and only changes what we know of HIP's state.
#[inline]
pub(crate) fn begin(
    session: &Session,
    hip: &Hip,
    state: &ThreadState,
    function: &Function,
    arguments: Arguments,
    id: Option<CorrelationId>,
) -> OpenCall {
    follow_state(session, hip, state, function, arguments);
    let outer = state.launch.get();
    let Some(id) = id.filter(|_| !state.is_ours.get()) else {
        await_records(session, hip, state, function, arguments);
        return OpenCall {
            slice: OpenSlice::from_key(None),
            outer,
        };
    };

    let mut args = ArgList::new();
    hip.keys.add_shown(function, arguments, &mut args);
    if let Some(dispatch) = &function.dispatch {
        let name = hip.launched_kernels.name(
            session,
            dispatch.kernel.class,
            arguments.word(dispatch.kernel),
        );
        args.extend(name.map(|name| Arg::text(hip.keys.kernel, name).meant_for(Audience::Title)));
        if session.device_source() == Some(DeviceSource::Hip) {
            hip.keys.add_shape(dispatch, arguments, &mut args);
        }
    } else if function.launches != Launches::Nothing
        && session.device_source() == Some(DeviceSource::Hip)
    {
        super::activity::note_copy(session, hip, function, arguments, id, &mut args);
    }
    let stream = function
        .stream
        .map(|stream| arguments.word(stream))
        .or(function.on_default_stream.then_some(0));
    // A launch that is captured into a graph runs nothing now.
    let owes_nothing = hip.captures.load(Relaxed) > 0 || !session.kernels.is_admitted();
    let links = Links {
        correlation: Some(id.get()),
        launches: if function.launches == Launches::Surely && owes_nothing {
            Launches::Perhaps
        } else {
            function.launches
        },
        stream: stream.and_then(|handle| state.stream_key(handle)),
        sync: sync_of(state, function, arguments),
        ..Links::default()
    };
    let slice = session
        .hip_api
        .slice(function.name)
        .args(&args)
        .links(links)
        .begin()
        .into_key();
    if function.launches != Launches::Nothing {
        state.launch.set(Some(id));
    }
    // Inside the slice, so that a stream that hangs shows as an unfinished call.
    await_records(session, hip, state, function, arguments);
    OpenCall {
        slice: OpenSlice::from_key(slice),
        outer,
    }
}

#[inline]
pub(crate) fn end(
    session: &Session,
    hip: &Hip,
    function: &Function,
    arguments: Arguments,
    call: OpenCall,
) {
    // SAFETY: it is null, or where the program asked HIP to store the address.
    let result = function
        .result
        .and_then(|result| unsafe { (arguments.word(result) as *const u64).as_ref() });
    let result = result.map(|&address| Arg::new(hip.keys.ptr, Value::Pointer(address)));
    session.hip_api.end(call.slice, result.as_slice());
    if function.launches != Launches::Nothing {
        STATE.with(|state| state.launch.set(call.outer));
    }
    if function.role == Role::UnloadsKernels {
        hip.launched_kernels.forget();
    }
    if let (Role::CreatesStream(place), Some(streams)) = (function.role, &hip.streams) {
        // SAFETY: it is null, or where the program asked HIP to store the handle.
        let stream = unsafe { (arguments.word(place) as *const u64).as_ref() };
        streams.was_created(stream.copied().unwrap_or_default());
    }
}

/// HIP reads a stream and a kernel when it reports their work, even if they have been freed.
#[inline]
fn await_records(
    session: &Session,
    hip: &Hip,
    state: &ThreadState,
    function: &Function,
    arguments: Arguments,
) {
    if matches!(function.role, Role::DestroysStream | Role::UnloadsKernels)
        && (session.device_source() == Some(DeviceSource::Hip) || late_records::is_watching())
    {
        if let (Some(streams), Some(stream)) = (&hip.streams, function.stream) {
            streams.will_be_destroyed(state, arguments.word(stream));
        }
        late_records::wait();
    }
}

fn sync_of(
    state: &ThreadState,
    function: &Function,
    arguments: Arguments,
) -> Option<Synchronization> {
    let event = || function.event.map(|event| arguments.word(event));
    match function.role {
        Role::SyncsDevice => state.device.get().map(Synchronization::WaitsForDevice),
        Role::SyncsStream => Some(Synchronization::WaitsForStream),
        Role::SyncsEvent => event().map(Synchronization::WaitsForEvent),
        Role::RecordsEvent => event().map(Synchronization::MarksEvent),
        // Any other blocking copy may return once its source is free.
        Role::BlockingCopy => {
            let to_host = arguments.shown_word(function, Class::MemcpyKind)
                == Some(hipMemcpyDeviceToHost.into());
            to_host.then_some(Synchronization::WaitsForOwnWork)
        }
        _ => None,
    }
}

fn follow_state(
    session: &Session,
    hip: &Hip,
    state: &ThreadState,
    function: &Function,
    arguments: Arguments,
) {
    match function.role {
        Role::SetsDevice => {
            // We are not told whether it succeeds, but it fails only for an ordinal out of range.
            let ordinal = arguments
                .shown_word(function, Class::I32)
                .and_then(|word| u16::try_from(word).ok());
            if let Some(ordinal) = ordinal.filter(|&ordinal| ordinal < session.gpus.hip_count()) {
                state.device.set(Some(ordinal));
            }
        }
        Role::SetsContext if session.gpus.hip_count() > 1 => state.device.set(None),
        Role::BeginsCapture => drop(hip.captures.fetch_add(1, Relaxed)),
        Role::EndsCapture => drop(
            hip.captures
                .fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1)),
        ),
        _ => {}
    }
}
