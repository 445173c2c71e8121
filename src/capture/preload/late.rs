//! The trace that a guest starts in a running process, for `rocfetto attach`, Python or the C API.
//! There is one at a time. It ends with its tracer, and leaves nothing behind.

use std::sync::{Arc, Mutex, MutexGuard};

use super::roctx::callback;
use super::{role, start};
use crate::capture::hip::embed::visit::{Visit, check_hip};
use crate::capture::hsa::sdk::{self, Sdk};
use crate::capture::options::{DeviceSource, RunOptions};
use crate::capture::roctx::{self, Markers};
use crate::capture::tables::Tables;
use crate::capture::tracer_slot::TracerSlot;
use crate::capture::{Session, lock};
use crate::sys::{self, ForkGuard};
use crate::tracer::{Source, Target, Tracer};

const IS_TRACED: &str = "rocfetto is tracing this process already";

static CURRENT: Mutex<Option<LateTrace>> = Mutex::new(None);
/// The process that has last started one.
static OWNER: ForkGuard = ForkGuard::unclaimed();

struct LateTrace {
    tracer: Tracer,
    hip: Visit,
    roctx_slots: Vec<TracerSlot>,
    notes: Notes,
}

/// What the user should know of a trace, once it has ended.
#[derive(Clone, Default)]
pub(crate) struct Notes(Arc<Mutex<Vec<String>>>);

impl Notes {
    pub(crate) fn take(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.0))
    }

    fn add(&self, note: Option<String>) {
        lock(&self.0).extend(note);
    }
}

/// `None` in a forked child, which may have inherited the lock.
fn current() -> Option<MutexGuard<'static, Option<LateTrace>>> {
    OWNER.is_this_process().then(|| lock(&CURRENT))
}

/// The tracer of this process's trace: the run's, or else a late one.
pub(crate) fn process_tracer() -> Option<Tracer> {
    match start::running() {
        Some(running) => Some(running.tracer.clone()),
        None => Some(current()?.as_ref()?.tracer.clone()),
    }
}

/// An error says why no trace can start.
pub(crate) fn check() -> Result<(), String> {
    let current = claim()?;
    check_is_untraced(&current)?;
    check_hip().map(drop)
}

fn check_is_untraced(current: &Option<LateTrace>) -> Result<(), String> {
    if role::is_tool() || current.is_some() {
        return Err(IS_TRACED.into());
    }
    Ok(())
}

fn claim() -> Result<MutexGuard<'static, Option<LateTrace>>, String> {
    if let Some(current) = current() {
        return Ok(current);
    }
    let mut current = CURRENT.try_lock().map_err(|_| IS_TRACED)?;
    // One that is here is the parent's, and its threads are gone.
    std::mem::forget(current.take());
    OWNER.claim();
    Ok(current)
}

/// Starts a trace with the options of `rocfetto run`.
pub(crate) fn start(mut options: RunOptions, target: Target) -> Result<(Tracer, Notes), String> {
    check()?;
    options.thread_trace = Default::default();
    options.content.group_by_queue = false;
    let mut builder = options.builder();
    builder.target = Some(target);
    builder.warn = Some(sys::say);
    let tracer = builder.build().map_err(|error| error.to_string())?;
    let session = Session::new(tracer.recorder().clone(), options);
    session.choose_device_source(DeviceSource::Hip);
    let notes = record_into(&tracer, &Arc::new(session))?;
    Ok((tracer, notes))
}

/// Until the tracer is finished, it gets HIP's calls and work, and the program's markers.
pub(crate) fn record_into(tracer: &Tracer, session: &Arc<Session>) -> Result<Notes, String> {
    let mut current = claim()?;
    check_is_untraced(&current)?;
    let markers = Markers::new(session);
    let hip = Visit::begin(session)?;
    // Only now, or the first ranges would seem to have launched nothing.
    roctx::set_late(Some(markers));
    let notes = Notes::default();
    if hip.tables().map(sdk::locate) == Some(Sdk::Below) {
        notes.add(Some(
            "rocprofiler-sdk is in the process; while it traces, the times of kernels and copies \
             are WRONG. `rocfetto run` gets true ones"
                .into(),
        ));
    }
    *current = Some(LateTrace {
        tracer: tracer.clone(),
        hip,
        roctx_slots: callback::borrow(),
        notes: notes.clone(),
    });
    drop(current);
    tracer.attach(Box::new(LateSource(session.recorder.spool.id())));
    Ok(notes)
}

/// HSA is starting, perhaps for a HIP that was loaded after the trace began.
pub(super) fn runtime_starts(tables: Tables) {
    // The loader's lock may be held here, which whoever has ours may be waiting for.
    if OWNER.is_this_process()
        && let Ok(Some(trace)) = CURRENT.try_lock().as_deref_mut()
    {
        trace.notes.add(trace.hip.catch_up(Some(tables)).err());
        trace.roctx_slots = callback::borrow();
    }
}

/// Stands for the trace whose spool has this id.
struct LateSource(u32);

impl LateSource {
    fn is(&self, trace: &LateTrace) -> bool {
        trace.tracer.recorder().spool.id() == self.0
    }
}

impl Source for LateSource {
    fn start(&self) {}

    fn settle(&self) {
        if let Some(Some(trace)) = current().as_deref()
            && self.is(trace)
        {
            trace.hip.settle();
        }
    }

    fn stop(&self) {
        let Some(mut current) = current() else { return };
        if let Some(trace) = current.take_if(|trace| self.is(trace)) {
            trace
                .roctx_slots
                .into_iter()
                .for_each(TracerSlot::give_back);
            trace.notes.add(trace.hip.end());
            roctx::set_late(None);
        }
    }
}
