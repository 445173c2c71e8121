//! Gets HIP's last records, at a flush, at the exit, and before something that they refer to is freed.
//!
//! A record comes late for two reasons, and each has its step:
//!
//! 1. HIP keeps a stream's records until the stream is synchronised, which `hipEventSynchronize`
//!    and HIP 7's blocking copies do not do. So [`Streams`] synchronises those that are idle.
//! 2. HIP then delivers them from ROCr's event thread, after the synchronising call has returned.
//!    So [`Hip::wait_for_event_thread`] waits for that.

pub(super) mod exit;
mod graphs;
pub(in crate::capture) mod handlers;
pub(super) mod probe;
mod streams;

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

pub(super) use graphs::GraphRecords;
pub(super) use streams::Streams;

use super::Hip;
use super::arguments::Arguments;
use super::functions::{Function, GraphCall, Role};
use super::thread_state::{PER_THREAD_STREAM, STATE, ThreadState};
use crate::sys;

/// The event thread also runs the program's own callbacks, which may take any time.
const MAX_WAIT: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_micros(200);

/// It is safe in a signal handler.
fn poll(limit: Duration, mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() && start.elapsed() < limit {
        std::thread::sleep(POLL);
    }
}

/// A thread of our own leaves the caller's device and last error as they are. `None` if it took too
/// long.
fn on_own_thread<T: Send + 'static>(calls: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let (sender, receiver) = mpsc::channel();
    let body = move || sender.send(STATE.with(|state| state.as_ours(calls)));
    let thread = sys::spawn_quiet_thread("rocfetto-flush", body).ok()?;
    let result = receiver.recv_timeout(MAX_WAIT).ok()?;
    // HIP's own clean-up of the thread must not race with the program's exit.
    let _ = thread.join();
    Some(result)
}

impl Hip {
    /// Returns once HIP has reported the work that has ended, or after a bounded time.
    pub(super) fn settle(self: &Arc<Self>) {
        self.flush_on_own_thread();
        self.wait_for_event_thread(None);
    }

    fn flush_on_own_thread(self: &Arc<Self>) {
        let mut pending = self
            .streams
            .as_deref()
            .map(Streams::all)
            .unwrap_or_default();
        if !pending.is_empty() {
            let hip = Arc::clone(self);
            on_own_thread(move || {
                hip.flush_idle(&mut pending);
                hip.flush_own_streams_of_hip(&pending);
            });
        }
    }

    /// Synchronises the streams in `pending` that have no work left, and removes them from it.
    fn flush_idle(&self, pending: &mut Vec<streams::KnownStream>) {
        if let Some(streams) = &self.streams {
            pending.retain(|&stream| streams.flush_or_say_busy(stream));
        }
    }

    fn flush_own_streams_of_hip(&self, pending: &[streams::KnownStream]) {
        if let (Some(streams), Some(graphs)) = (&self.streams, &self.late_records)
            && graphs.has_run_branches()
            && !self.captures.any()
        {
            streams.flush_devices_if_idle(pending, self.session.gpus.hip_count());
        }
    }

    /// HIP's handlers are watched through HSA's tables, which only the tool library hooks.
    fn wait_for_event_thread(&self, only_stream: Option<u64>) {
        if self.late_start.is_some() && !handlers::is_watching() {
            probe::wait();
        } else {
            handlers::wait_for(only_stream);
        }
    }

    /// Holds up a call that would harm records on their way, or a flush that is under way.
    #[inline]
    pub(super) fn before_call(
        &self,
        state: &ThreadState,
        function: &Function,
        arguments: Arguments,
    ) {
        if let Role::Graph(call) = function.role {
            self.before_graph_call(state, call, arguments);
        }
        if function.role.changes_state() {
            self.before_change(
                state,
                function.role,
                arguments.stream(function).unwrap_or_default(),
            );
        }
    }

    /// HIP reads a stream and a kernel when it reports their work, even if they are freed.
    #[inline(never)]
    fn before_change(&self, state: &ThreadState, role: Role, stream: u64) {
        let Some(streams) = &self.streams else {
            return;
        };
        let may_capture =
            role == Role::BeginsCapture || (role == Role::WaitsForEvent && self.captures.any());
        if (may_capture || role == Role::ResetsDevice) && !state.blocks_flushes.replace(true) {
            streams.block_flushes();
        }
        let will_be_destroyed = |handle| {
            if self.has_records() {
                streams.will_be_destroyed(state, handle);
            }
            self.forget_stream(handle);
        };
        let only_stream = match role {
            Role::QueuesHostFunction if stream > PER_THREAD_STREAM => {
                return state.host_function_stream.set(stream);
            }
            Role::DestroysStream => {
                will_be_destroyed(stream);
                Some(stream)
            }
            Role::ResetsDevice => {
                streams
                    .of_current_device(state)
                    .into_iter()
                    .for_each(will_be_destroyed);
                None
            }
            Role::Graph(GraphCall::Destroys) | Role::UnloadsKernels => {
                streams.wait_for_flushes();
                None
            }
            _ => return,
        };
        if self.has_records() {
            self.wait_for_event_thread(only_stream);
        }
    }

    /// Undoes what [`Hip::before_call`] set up for the time of the call.
    pub(super) fn after_call(&self, state: &ThreadState) {
        state.host_function_stream.set(0);
        if state.blocks_flushes.replace(false)
            && let Some(streams) = &self.streams
        {
            streams.allow_flushes();
        }
    }

    fn has_records(&self) -> bool {
        self.times_device_work() || handlers::is_watching()
    }
}
