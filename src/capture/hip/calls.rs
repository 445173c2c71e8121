//! HIP calls as host slices.

use roctracer_sys::hip::{Class, hipMemcpyDeviceToHost};

use super::arguments::Arguments;
use super::functions::{Function, Role};
use super::results::Failure;
use super::thread_state::{LastLaunch, PER_THREAD_STREAM, ThreadState};
use super::{Hip, rccl_callers};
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
    /// Whether HIP's records are the source of device slices.
    #[inline(always)]
    pub(super) fn times_device_work(&self) -> bool {
        self.session.device_source() == Some(DeviceSource::Hip)
    }

    /// Whether a call of this function would get a slice now.
    #[inline(always)]
    pub(super) fn shows(&self, function: &Function) -> bool {
        function.traced && self.category.is_enabled()
    }

    #[inline(always)]
    pub(super) fn await_result(&self, state: &ThreadState, function: &Function) {
        if let Some(results) = &self.results {
            results.before_call(state, function);
        }
    }

    #[inline(always)]
    pub(super) fn failure(&self, state: &ThreadState, function: &Function) -> Option<Failure> {
        self.results.as_ref()?.failure(state, function)
    }

    #[cold]
    pub(super) fn error_arg(&self, failure: Failure) -> Option<Arg<'static>> {
        let name = self.results.as_ref()?.name(failure);
        Some(Arg::new(self.keys.error, name))
    }
}

/// A call without a slice only changes what we know of HIP's state and of its work.
#[inline]
pub(super) fn begin(
    hip: &Hip,
    state: &ThreadState,
    function: &Function,
    arguments: Arguments,
    id: Option<CorrelationId>,
    has_slice: bool,
) -> OpenCall {
    let session = &*hip.session;
    session.gpus.note_start_of_hip();
    if !(session.traces_rccl && rccl_callers::fold_thread(session, state)) {
        session.watch_this_thread();
    }
    if let Some(gpu) = state
        .device
        .get()
        .filter(|_| function.launches.is_promise())
    {
        session.watch_gpu(gpu);
    }
    if let Some(hook) = session.on_hip_call.get() {
        hook();
    }
    if let Some(late_start) = &hip.late_start {
        late_start.catch_up(hip, state);
    }
    if function.launches != Launches::Nothing
        && !state.is_ours.get()
        && let (Some(streams), Some(stream)) = (&hip.streams, arguments.stream(function))
        // The tool library knows the other streams from their creation.
        && (stream < PER_THREAD_STREAM || hip.late_start.is_some())
        && streams.has_work(stream, state.device.get())
    {
        hip.learn_of_earlier_capture(state, stream);
    }
    let has_records = hip.times_device_work();
    if let Some(id) = id.filter(|_| function.is_copy && has_records && session.copies.is_admitted())
    {
        hip.copies.note(hip, function, arguments, id);
    }
    if let Some(effect) = function.graph_effect {
        hip.before_graph_change(effect, arguments);
    }
    let replay = (function.is_replay)
        .then(|| hip.begin_replay(state, arguments.word_at(0), id))
        .flatten();
    if let Some(id) = id.filter(|_| function.is_replay) {
        hip.note_replay(
            state,
            arguments,
            arguments.stream(function).unwrap_or_default(),
            id,
        );
    }
    let outer = state.launch.get();
    let Some(id) = id.filter(|_| has_slice && !state.is_ours.get()) else {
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
        if has_records {
            super::arguments::add_shape(
                &session.kernel_keys,
                function,
                dispatch,
                arguments,
                &mut args,
            );
        }
    } else if let Some(replay) = replay {
        let graph = Arg::new(hip.keys.graph_id, replay.graph_id);
        args.extend([graph, graph.meant_for(Audience::Work)]);
        args.extend((!replay.is_timed).then(|| Arg::new(hip.keys.untimed, true)));
    } else if function.launches != Launches::Nothing && has_records {
        // HIP's record of a copy from or to pinned memory has no size.
        let size = arguments.shown_as(function, hip.keys.size);
        args.extend(size.map(|size| Arg::new(session.copy_bytes, size).meant_for(Audience::Work)));
    }
    if function.has_stack
        && let Some(stack) = session.stack_arg()
    {
        args.push(stack);
        args.extend(
            (function.launches != Launches::Nothing).then(|| stack.meant_for(Audience::Work)),
        );
    }
    let stream = arguments.stream(function);
    let owes_nothing = || !session.kernels.is_admitted() || hip.may_be_captured(state, stream);
    let launches = match replay {
        Some(replay) if replay.brings_kernels => Launches::AtLeastOnce,
        _ => function.launches,
    };
    let links = Links {
        correlation: Some(id.get()),
        launches: if launches.is_promise() && owes_nothing() {
            Launches::Perhaps
        } else {
            launches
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
pub(super) fn end(
    hip: &Hip,
    state: &ThreadState,
    function: &Function,
    arguments: Arguments,
    call: OpenCall,
) {
    let failure = hip.failure(state, function);
    // SAFETY: it is null, or where the program asked HIP to store the address.
    let address = |result| unsafe { (arguments.word(result) as *const u64).as_ref() };
    let is_captured = failure.is_none()
        && function.can_be_captured
        && hip.captures.any()
        && hip.note_if_captured(state, function, arguments);
    let outcome = match failure {
        Some(failure) => hip.error_arg(failure),
        None if is_captured => Some(Arg::new(hip.keys.captured, true)),
        None => (function.result.and_then(address))
            .map(|&address| Arg::new(hip.keys.ptr, Value::Pointer(address))),
    };
    hip.category
        .end(OpenSlice::from_key(call.slice), outcome.as_slice());
    if function.dispatch.is_some() {
        state.last_launch.set(match state.launch.get() {
            _ if is_captured => LastLaunch::Captured,
            Some(id) if call.slice.is_some() && failure.is_none() => LastLaunch::Kernel(id),
            _ => LastLaunch::Unknown,
        });
    }
    if function.launches != Launches::Nothing {
        state.launch.set(call.outer);
    }
    if function.is_replay {
        hip.end_replay(state);
    }
    if let Some(effect) = function.graph_effect {
        hip.after_graph_change(state, effect, arguments, failure);
    }
    if function.role.changes_state() {
        hip.follow_state(state, function, arguments, failure);
        hip.after_call(state);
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
