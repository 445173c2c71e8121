//! HIP calls as host slices, and what they change of HIP's state.

use std::sync::atomic::Ordering::Relaxed;

use roctracer_sys::hip::{Class, hipMemcpyDeviceToHost};

use super::arguments::Arguments;
use super::functions::{Function, Role};
use super::thread_state::{STATE, ThreadState};
use super::{Hip, activity};
use crate::capture::kernels::args::ArgList;
use crate::capture::options::DeviceSource;
use crate::event::Value;
use crate::spool::record::{Arg, Audience, Launches, Links, SliceKey, Synchronization};
use crate::tracer::{CorrelationId, OpenSlice};

/// A call between its entry and its exit.
pub(super) struct OpenCall {
    pub(super) slice: Option<SliceKey>,
    /// The launch that the call is inside of.
    pub(super) outer: Option<CorrelationId>,
}

impl OpenCall {
    pub(super) const WITHOUT_SLICE: Self = Self {
        slice: None,
        outer: None,
    };
}

impl Hip {
    /// Whether a call of this function would get a slice now.
    #[inline(always)]
    pub(super) fn shows(&self, function: &Function) -> bool {
        function.traced && self.category.is_enabled()
    }
}

/// Without an id, the call gets no slice and only changes what we know of HIP's state.
#[inline]
pub(super) fn begin(
    hip: &Hip,
    state: &ThreadState,
    function: &Function,
    arguments: Arguments,
    id: Option<CorrelationId>,
) -> OpenCall {
    let session = &*hip.session;
    if let Some(late_start) = &hip.late_start {
        late_start.catch_up(hip, state, function, arguments);
    }
    follow_state(hip, state, function, arguments);
    let outer = state.launch.get();
    let Some(id) = id.filter(|_| !state.is_ours.get()) else {
        hip.before_call(state, function, arguments);
        return OpenCall { slice: None, outer };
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
            super::arguments::add_shape(&session.kernel_keys, dispatch, arguments, &mut args);
        }
    } else if function.launches != Launches::Nothing
        && session.device_source() == Some(DeviceSource::Hip)
    {
        activity::note_copy(hip, function, arguments, id, &mut args);
    }
    let stream = arguments.stream(function);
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
    let slice = hip
        .category
        .slice(function.name)
        .args(&args)
        .links(links)
        .begin()
        .into_key();
    if function.launches != Launches::Nothing {
        state.launch.set(Some(id));
    }
    // Inside the slice, so that a stream that hangs shows as an unfinished call.
    hip.before_call(state, function, arguments);
    OpenCall { slice, outer }
}

#[inline]
pub(super) fn end(hip: &Hip, function: &Function, arguments: Arguments, call: OpenCall) {
    // SAFETY: it is null, or where the program asked HIP to store the address.
    let result = function
        .result
        .and_then(|result| unsafe { (arguments.word(result) as *const u64).as_ref() });
    let result = result.map(|&address| Arg::new(hip.keys.ptr, Value::Pointer(address)));
    hip.category
        .end(OpenSlice::from_key(call.slice), result.as_slice());
    if function.launches != Launches::Nothing {
        STATE.with(|state| state.launch.set(call.outer));
    }
    if function.role == Role::UnloadsKernels {
        hip.launched_kernels.forget();
    }
    if let Role::CreatesStream(place) = function.role
        && let (Some(streams), None) = (&hip.streams, &hip.late_start)
    {
        // SAFETY: it is null, or where the program asked HIP to store the handle.
        let stream = unsafe { (arguments.word(place) as *const u64).as_ref() };
        streams.was_created(stream.copied().unwrap_or_default());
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

fn follow_state(hip: &Hip, state: &ThreadState, function: &Function, arguments: Arguments) {
    match function.role {
        Role::SetsDevice => {
            // We are not told whether it succeeds, but it fails only for an ordinal out of range.
            let ordinal = arguments
                .shown_word(function, Class::I32)
                .and_then(|word| u16::try_from(word).ok());
            if let Some(ordinal) = ordinal.filter(|&ordinal| ordinal < hip.session.gpus.hip_count())
            {
                state.device.set(Some(ordinal));
            }
        }
        Role::SetsContext if hip.session.gpus.hip_count() > 1 => state.device.set(None),
        Role::BeginsCapture => {
            hip.captures.fetch_add(1, Relaxed);
        }
        Role::EndsCapture => {
            let _ = (hip.captures).fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
        }
        _ => {}
    }
}
