//! The `hsa` source of device times, and the loaded code objects, which both sources consult.
//!
//! Each kernel and copy is given a signal of ours, which the device stamps with its times. It
//! then travels in a [`ring`] to the [`collector`], which records it. Only after that does the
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

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use crate::capture::kernels::args::{ArgList, KernelKeys};
use crate::capture::kernels::code_objects;
use crate::capture::kernels::names::Symbol;
use crate::capture::options::thread_trace::ThreadTrace;
use crate::capture::options::{DeviceSource, Options};
use crate::capture::tables::Tables;
use crate::capture::{Session, lock};
use crate::sys;
use crate::tracer::Recorder;
use thread_trace::ThreadTracer;

/// This module's part of the session.
pub(crate) struct State {
    pub(crate) process: u32,
    thread_trace: ThreadTrace,
    vocabulary: work::Vocabulary,
    pub(crate) code_objects: code_objects::CodeObjects,
    /// Null or leaked, since a hook may still be using one that was replaced.
    source: AtomicPtr<DeviceTimer>,
}

impl State {
    pub(crate) fn new(recorder: &Recorder, options: &Options) -> Self {
        Self {
            thread_trace: options.thread_trace.clone(),
            process: std::process::id(),
            vocabulary: work::Vocabulary::new(recorder),
            code_objects: code_objects::CodeObjects::default(),
            source: AtomicPtr::default(),
        }
    }

    /// Adds the registers, LDS and scratch of the kernel with this symbol, if they are known.
    pub(crate) fn add_resources(&self, symbol: Symbol<'_>, list: &mut ArgList) {
        if let Some(resources) = self.code_objects.by_symbol.get(symbol) {
            self.vocabulary.add_resources(resources, list);
        }
    }
}

/// The `hsa` source, from one `hsa_init` to its `hsa_shut_down`.
pub(crate) struct DeviceTimer {
    session: &'static Session,
    runtime: runtime::Runtime,
    kernel_keys: KernelKeys,
    collector: collector::CompletionThread,
    queues: queues::InterceptedQueues,
    copies: copies::Copies,
    thread_trace: Option<ThreadTracer>,
}

impl DeviceTimer {
    #[inline]
    fn current() -> Option<&'static Self> {
        // SAFETY: it is null or leaked.
        unsafe { Session::current()?.device.source.load(Acquire).as_ref() }
    }

    /// A forked child has neither the collector nor the device, and may find any lock held.
    fn is_ours(&self) -> bool {
        self.session.device.process == std::process::id()
    }

    pub(crate) fn with_thread_trace() -> Option<(&'static Self, &'static ThreadTracer)> {
        let source = Self::current()?;
        Some((
            source,
            source.thread_trace.as_ref().filter(|_| source.is_ours())?,
        ))
    }

    fn start(session: &'static Session, tables: Tables) -> Result<(), String> {
        let runtime = runtime::Runtime::new(tables)?;
        let thread_trace = Some(&session.device.thread_trace).filter(|options| options.is_on());
        let thread_trace = thread_trace.and_then(|options| {
            let say_why = |reason: &String| sys::say(&format!("no thread trace: {reason}"));
            ThreadTracer::new(options).inspect_err(say_why).ok()
        });
        let source: &Self = Box::leak(Box::new(Self {
            session,
            collector: collector::CompletionThread::default(),
            kernel_keys: KernelKeys::new(session),
            queues: queues::InterceptedQueues::default(),
            copies: copies::Copies::default(),
            thread_trace,
            runtime,
        }));
        collector::start(source, tables)?;
        let pointer = std::ptr::from_ref(source).cast_mut();
        session.device.source.store(pointer, Release);
        queues::hook(tables);
        shut_down::hook(tables);
        if session.copies.is_admitted() {
            copies::hook(source, tables);
        }
        Ok(())
    }
}

pub(crate) fn on_load(session: &'static Session, tables: Tables) {
    code_objects::hook(tables);
    let categories = [&session.kernels, &session.copies, &session.barriers];
    if session.device_source() == Some(DeviceSource::Hsa)
        && categories.iter().any(|category| category.is_admitted())
        && let Err(reason) = DeviceTimer::start(session, tables)
    {
        sys::say(&format!("kernels and copies will not show: {reason}"));
    }
}

pub(crate) fn on_unload(session: &'static Session) {
    let source = session.device.source.swap(std::ptr::null_mut(), AcqRel);
    // SAFETY: it is null or leaked.
    if let Some(source) = unsafe { source.as_ref() }.filter(|source| source.is_ours()) {
        if let Some(tracer) = &source.thread_trace {
            tracer.end(source);
        }
        source.collector.stop();
        source.copies.clear();
    }
    session.device.code_objects.clear();
}

/// Records what has completed. The process is exiting, perhaps from a signal handler.
pub(crate) fn at_exit() {
    if let Some(source) = DeviceTimer::current().filter(|source| source.is_ours()) {
        source.collector.flush();
    }
}
