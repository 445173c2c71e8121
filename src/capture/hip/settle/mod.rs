//! Gets HIP's last records, at a flush, at the exit, and before something that they refer to is freed.
//!
//! A record comes late for two reasons, and each has its step:
//!
//! 1. HIP keeps a stream's records until the stream is synchronised, which `hipEventSynchronize`
//!    and HIP 7's blocking copies do not do. So [`Streams`] synchronises those that are idle.
//! 2. HIP then delivers them from ROCr's event thread, after the synchronising call has returned.
//!    So [`Hip::wait_for_event_thread`] waits for that.

pub(super) mod exit;
pub(super) mod handlers;
mod probe;
mod streams;

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

pub(super) use streams::Streams;

use super::Hip;
use super::arguments::Arguments;
use super::functions::{Function, Role};
use super::thread_state::{STATE, ThreadState};
use crate::capture::options::DeviceSource;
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

impl Hip {
    /// Returns once HIP has reported the work that has ended, or after a bounded time.
    pub(super) fn settle(self: &Arc<Self>) {
        self.flush_on_own_thread();
        self.wait_for_event_thread();
    }

    /// A thread of our own leaves the caller's device and last error as they are.
    fn flush_on_own_thread(self: &Arc<Self>) {
        let mut pending = self.streams.as_ref().map(Streams::all).unwrap_or_default();
        if pending.is_empty() {
            return;
        }
        let hip = Arc::clone(self);
        let (running, ended) = mpsc::channel::<()>();
        let flush = move || {
            STATE.with(|state| state.is_ours.set(true));
            hip.flush_idle(&mut pending);
            drop(running);
        };
        // HIP's own clean-up of the thread must not race with the program's exit, hence the join.
        if let Ok(thread) = sys::spawn_quiet_thread("rocfetto-flush", flush)
            && ended.recv_timeout(MAX_WAIT) == Err(mpsc::RecvTimeoutError::Disconnected)
        {
            let _ = thread.join();
        }
    }

    /// Synchronises the streams in `pending` that have no work left, and removes them from it.
    fn flush_idle(&self, pending: &mut Vec<streams::KnownStream>) {
        if let Some(streams) = &self.streams {
            pending.retain(|&stream| streams.flush_or_say_busy(stream, &self.captures));
        }
    }

    /// Only `OnLoad` gives out HSA's tables, through which HIP's handlers can be watched.
    fn wait_for_event_thread(&self) {
        if self.late_start.is_some() {
            probe::wait();
        } else {
            handlers::wait();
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
        match (function.role, &self.streams) {
            (Role::BeginsCapture, Some(streams)) => streams.wait_for_flushes(),
            // HIP reads a stream and a kernel when it reports their work, even if they are freed.
            (Role::DestroysStream | Role::UnloadsKernels, streams) if self.has_records() => {
                if let Some(streams) = streams {
                    match function.stream {
                        Some(stream) => streams.will_be_destroyed(state, arguments.word(stream)),
                        None => streams.wait_for_flushes(),
                    }
                }
                self.wait_for_event_thread();
            }
            _ => {}
        }
    }

    fn has_records(&self) -> bool {
        self.session.device_source() == Some(DeviceSource::Hip) || handlers::is_watching()
    }
}
