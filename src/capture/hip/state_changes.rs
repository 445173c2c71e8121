//! Follows what HIP calls change: the thread's device, the streams, and the captures.

use roctracer_sys::hip::Class;

use super::arguments::Arguments;
use super::captures::CaptureOrigin;
use super::functions::{Function, Role};
use super::results::Failure;
use super::thread_state::{LastLaunch, PER_THREAD_STREAM, ThreadState, retire_stream_key};
use super::{Hip, rccl_callers};
use crate::spool::{Gate, Urgency};

impl Hip {
    #[inline(never)]
    pub(super) fn follow_state(
        &self,
        state: &ThreadState,
        function: &Function,
        arguments: Arguments,
        failure: Option<Failure>,
    ) {
        let stream = arguments.stream(function).unwrap_or_default();
        match function.role {
            Role::EndsCapture => (self.captures).ended(CaptureOrigin::new(state, stream), failure),
            // HIP itself only answers that it does not support these calls.
            Role::SelectsRegion(is_open) => {
                (self.session.recorder.spool).set_gate(Gate::Region, is_open, Urgency::CanWait);
            }
            _ if failure.is_some() => {}
            Role::SetsDevice => {
                // A forwarder is not told of failures, and this fails for an ordinal out of range.
                let ordinal = (arguments.shown_word(function, Class::I32))
                    .and_then(|word| u16::try_from(word).ok())
                    .filter(|&ordinal| ordinal < self.session.gpus.hip_count());
                state.device.set(ordinal.or(state.device.get()));
                state.last_launch.set(LastLaunch::Unknown);
            }
            Role::SetsContext if self.session.gpus.hip_count() > 1 => state.device.set(None),
            Role::BeginsCapture => self.captures.began(CaptureOrigin::new(state, stream)),
            Role::CreatesStream(place) => {
                // SAFETY: it is null, or where the program asked HIP to store the handle.
                let created = unsafe { (arguments.word(place) as *const u64).as_ref() };
                if let (Some(streams), Some(&handle), None) =
                    (&self.streams, created, &self.late_start)
                {
                    streams.was_created(handle);
                }
                if let Some(&handle) = created.filter(|_| self.session.traces_rccl) {
                    rccl_callers::fold_stream(&self.session, state, handle);
                }
            }
            Role::UnloadsKernels | Role::ResetsDevice => self.launched_kernels.forget(),
            _ => {}
        }
    }

    /// A late start has not seen the captures begin that were going on.
    #[cold]
    pub(super) fn learn_of_earlier_capture(&self, state: &ThreadState, handle: u64) {
        // Under a forwarder, a call of ours would take the launch's correlation id away.
        if let (Some(_), Some(streams), Some(_)) = (&self.late_start, &self.streams, &self.results)
            && handle > PER_THREAD_STREAM
            && state.as_ours(|| streams.is_captured(handle)) == Some(true)
        {
            self.captures.began(CaptureOrigin::Found(handle));
        }
    }

    /// Call this before HIP frees the stream: another thread may get its address at once.
    pub(super) fn forget_stream(&self, handle: u64) {
        if handle > PER_THREAD_STREAM {
            retire_stream_key(handle);
            self.captures.forget(CaptureOrigin::Handle(handle));
        }
    }

    /// Whether work that is launched on this stream now may go into a graph, and not run.
    #[inline]
    pub(super) fn may_be_captured(&self, state: &ThreadState, stream: Option<u64>) -> bool {
        if !self.captures.any() {
            return false;
        }
        // Under a forwarder, a call of ours would take the launch's correlation id away.
        match (stream, &self.streams, &self.results) {
            (Some(handle), Some(streams), Some(_)) if handle >= PER_THREAD_STREAM => {
                state.as_ours(|| !streams.runs_its_work(handle))
            }
            // Asking about the default stream can fail, and the program would get that error.
            (Some(_), _, Some(_)) => self.captures.any_is_open(),
            _ => true,
        }
    }
}
