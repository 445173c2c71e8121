//! The `hsa` source of device times.
//!
//! Each kernel and copy is given a signal, which the device stamps with its times. It then travels
//! through [`in_flight`] until it is recorded. Whatever the program has seen complete is in the spool,
//! in one of two ways:
//!
//! - HIP's queues are timed [`direct`]ly, and HIP's own signals are left alone. A thread that learns
//!   of an end first records what has ended, in [`waits`].
//! - Any other queue is [`intercept`]ed. The program's signal is held back, and counts down only once
//!   the [`collector`] has recorded the work.

mod authors;
mod collector;
mod copies;
mod direct;
mod in_flight;
mod indices;
mod intercept;
mod packet;
mod queues;
pub(crate) mod runtime;
mod shut_down;
mod signal;
mod thread_trace;
mod transfer;
mod waits;
mod work;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

pub(super) use direct::{DIRECT_DOORBELL, is_switched_on};

use super::lock;
use crate::capture::Session;
use crate::capture::global::Global;
use crate::capture::options::DeviceSource;
use crate::capture::tables::Tables;
use crate::sys;
use crate::tracer::Source;
use runtime::Runtime;
use thread_trace::ThreadTracer;

static TIMER: Global<DeviceTimer> = Global::new();
/// What is settled of the next timer before it starts: its runtime, or why there can be none.
static PREPARED: Mutex<Option<Result<Runtime, String>>> = Mutex::new(None);

/// A tool between HIP and our hooks may reach the queues in ways of its own.
static IS_UNDER_A_TOOL: AtomicBool = AtomicBool::new(false);

pub(super) fn set_is_under_a_tool(is_under: bool) {
    IS_UNDER_A_TOOL.store(is_under, Relaxed);
}

/// Sets the hooks ahead of another tool's. They pass everything on until a timer starts.
pub(super) fn hook_early(tables: Tables) {
    *lock(&PREPARED) = Some(hook(tables));
}

/// Keeps the next timer from starting.
pub(super) fn decline(reason: String) {
    *lock(&PREPARED) = Some(Err(reason));
}

/// Gives the runtime's functions as they were before.
fn hook(tables: Tables) -> Result<Runtime, String> {
    let runtime = Runtime::new(tables)?;
    collector::hook(tables);
    queues::hook(tables);
    indices::hook(tables);
    waits::hook(tables);
    shut_down::hook(tables);
    copies::hook(tables);
    Ok(runtime)
}

/// Makes a [`DeviceTimer`] each time the runtime starts, if `hsa` is the source of device times.
struct DeviceTimes {
    session: &'static Session,
}

pub(crate) fn source(session: &'static Arc<Session>) -> &'static dyn Source {
    // A forked child finds its parent's here.
    TIMER.take();
    Box::leak(Box::new(DeviceTimes { session }))
}

impl Source for DeviceTimes {
    fn start(&self) {
        let session = self.session;
        let prepared = lock(&PREPARED).take();
        let runtime = || prepared.unwrap_or_else(|| hook(session.tables()));
        let categories = [&session.kernels, &session.copies, &session.barriers];
        if session.device_source() == Some(DeviceSource::Hsa)
            && categories.iter().any(|category| category.is_admitted())
            && let Err(reason) = runtime().and_then(|runtime| DeviceTimer::start(session, runtime))
        {
            sys::say(&format!("kernels and copies will not show: {reason}"));
        }
    }

    fn settle(&self) {
        if let Some(timer) = DeviceTimer::current().filter(|timer| timer.is_ours()) {
            timer.collector.flush();
        }
    }

    fn stop(&self) {
        if let Some(timer) = TIMER.take().filter(|timer| timer.is_ours()) {
            if let Some(tracer) = &timer.thread_trace {
                tracer.end(timer);
            }
            timer.collector.stop();
            timer.copies.clear();
        }
    }
}

/// Times kernels and copies, from one `hsa_init` to its `hsa_shut_down`.
pub(super) struct DeviceTimer {
    session: &'static Session,
    runtime: Runtime,
    vocabulary: work::Vocabulary,
    collector: collector::CompletionThread,
    queues: queues::TimedQueues,
    times_hip_directly: bool,
    borrowed: waits::BorrowedSignals,
    copies: copies::Copies,
    thread_trace: Option<ThreadTracer>,
}

impl DeviceTimer {
    #[inline]
    fn current() -> Option<&'static Self> {
        TIMER.get()
    }

    /// A forked child has neither the collector nor the device, and may find any lock held.
    fn is_ours(&self) -> bool {
        self.session.process.is_this_process()
    }

    pub(super) fn with_thread_trace() -> Option<(&'static Self, &'static ThreadTracer)> {
        let timer = Self::current().filter(|timer| timer.is_ours())?;
        Some((timer, timer.thread_trace.as_ref()?))
    }

    fn start(session: &'static Session, runtime: Runtime) -> Result<(), String> {
        let thread_trace = Some(&session.options.thread_trace).filter(|options| options.is_on());
        let thread_trace = thread_trace.and_then(|options| {
            let say_why = |reason: &String| sys::say(&format!("no thread trace: {reason}"));
            ThreadTracer::new(options).inspect_err(say_why).ok()
        });
        let timer: &Self = Box::leak(Box::new(Self {
            session,
            collector: collector::CompletionThread::default(),
            vocabulary: work::Vocabulary::new(&session.recorder),
            queues: queues::TimedQueues::default(),
            // Thread trace has to put packets around a kernel's.
            times_hip_directly: thread_trace.is_none()
                && !IS_UNDER_A_TOOL.load(Relaxed)
                && direct::suits_this_process(),
            borrowed: waits::BorrowedSignals::default(),
            copies: copies::Copies::default(),
            thread_trace,
            runtime,
        }));
        collector::start(timer)?;
        TIMER.set(timer);
        copies::start();
        Ok(())
    }
}
