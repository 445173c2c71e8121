//! The `hsa` source of device times.
//!
//! Each kernel and copy is given a signal of ours, which the device stamps with its times. It
//! then travels through [`in_flight`] to the [`collector`], which records it. Only after that does the
//! program's own signal count down, so whatever the program has seen complete is in the spool.

mod collector;
mod copies;
mod in_flight;
mod intercept;
mod packet;
mod queues;
pub(crate) mod runtime;
mod shut_down;
mod signal;
mod thread_trace;
mod work;

use std::sync::{Arc, Mutex};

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
    queues: queues::InterceptedQueues,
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
            queues: queues::InterceptedQueues::default(),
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
