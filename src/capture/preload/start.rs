//! Starts this process's trace from its environment, when it first uses the GPU.

use std::path::PathBuf;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::{Arc, OnceLock};

use super::role;
use crate::capture::Session;
use crate::capture::options::{OutputOptions, RunOptions, environment};
use crate::capture::sources::Sources;
use crate::sys;
use crate::tracer::{Source, Target, Tracer};
use crate::writer::file::TraceFile;

/// The trace of this process.
pub(super) struct Running {
    pub(super) tracer: Tracer,
    pub(super) session: &'static Session,
    pub(super) sources: Sources,
    pub(super) path: PathBuf,
}

/// A forked child finds its parent's here, and makes its own.
struct Attempt {
    process: sys::ForkGuard,
    outcome: OnceLock<Option<Running>>,
}

static ATTEMPT: AtomicPtr<Attempt> = AtomicPtr::new(std::ptr::null_mut());

fn own_attempt(pointer: *mut Attempt) -> Option<&'static Attempt> {
    // SAFETY: it is null or leaked.
    unsafe { pointer.as_ref() }.filter(|attempt| attempt.process.is_this_process())
}

/// The trace, if this process has started one. It is safe in a signal handler.
pub(super) fn if_started() -> Option<&'static Running> {
    own_attempt(ATTEMPT.load(Acquire))?.outcome.get()?.as_ref()
}

/// The trace, started if need be. If it cannot be, the user is told once. A guest has none.
pub(super) fn running() -> Option<&'static Running> {
    if !role::is_tool() {
        return None;
    }
    let seen = ATTEMPT.load(Acquire);
    let attempt = own_attempt(seen).or_else(|| {
        let new = Box::into_raw(Box::new(Attempt {
            process: sys::ForkGuard::for_this_process(),
            outcome: OnceLock::new(),
        }));
        own_attempt(
            ATTEMPT
                .compare_exchange(seen, new, AcqRel, Acquire)
                .map_or_else(|other| other, |_| new),
        )
    })?;
    let say_why = |reason: &String| sys::say(&format!("{reason}; the program runs untraced"));
    attempt
        .outcome
        .get_or_init(|| start().inspect_err(say_why).ok().flatten())
        .as_ref()
}

/// `None` for a rank that is not to be traced.
fn start() -> Result<Option<Running>, String> {
    let mut options = RunOptions::read(environment).map_err(|refusal| refusal.to_string())?;
    if !options.output.traces_this_rank() {
        return Ok(None);
    }
    options.warn();
    if options.output.launcher.is_none() {
        options.needing_a_launcher().for_each(sys::say);
    }
    let file = open(&options.output)?;
    let path = file.path().to_owned();
    options.thread_trace.put_beside(&path);

    let mut builder = options.builder();
    builder.target = Some(Target::File(file));
    builder.warn = Some(sys::say);
    let tracer = builder.build().map_err(|error| error.to_string())?;
    let session = Session::new(tracer.recorder().clone(), options);
    // Never freed, as a hook may be running on any thread at any time.
    let session: &Arc<Session> = Box::leak(Box::new(Arc::new(session)));
    session.recorder.spool.on_window(|| {
        if let Some(running) = if_started() {
            running.sources.open_window();
        }
    });
    Ok(Some(Running {
        tracer,
        session,
        sources: Sources::new(session),
        path,
    }))
}

/// Under a launcher, all processes add to its file. Alone, none may overwrite another's trace.
fn open(output: &OutputOptions) -> Result<TraceFile, String> {
    let mut place = match output.launcher.as_ref().filter(|_| !output.names_a_file()) {
        Some(launcher) => match launcher.join() {
            Some(file) => return Ok(file),
            None => output.place_beside(launcher),
        },
        None => output.place(&sys::command_line(), &environment)?,
    };
    let file = (place.start_or_move(TraceFile::create_new))
        .map_err(|error| format!("cannot write {}: {error}", place.path.display()))?;
    let perfetto = place.perfetto_path();
    let perfetto = perfetto.display();
    let json = place.path.display();
    if place.is_json() {
        sys::say(&format!(
            "only `rocfetto run` writes JSON; afterwards, use `rocfetto convert {perfetto} -o {json}`"
        ));
    }
    if output.stats && output.launcher.is_none() {
        sys::say(&format!(
            "only `rocfetto run` prints statistics; afterwards, use `rocfetto summary {perfetto}`"
        ));
    }
    Ok(file)
}
