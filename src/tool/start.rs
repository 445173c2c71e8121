//! Starts this process's trace from its environment, when it first uses the GPU.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use once_cell::sync::OnceCell;

use crate::options::{Options, RUN_VARIABLE};
use crate::os;
use crate::output::TraceFile;
use crate::rocm::Session;
use crate::tracer::{Target, Tracer};

/// The trace of this process.
pub(super) struct Running {
    pub(super) tracer: Tracer,
    pub(super) session: &'static Session,
    pub(super) path: PathBuf,
}

/// A forked child finds its parent's here, and makes its own.
struct Attempt {
    pid: u32,
    outcome: OnceCell<Option<Running>>,
}

static ATTEMPT: AtomicPtr<Attempt> = AtomicPtr::new(std::ptr::null_mut());

fn own_attempt(pointer: *mut Attempt) -> Option<&'static Attempt> {
    // SAFETY: it is null or leaked.
    unsafe { pointer.as_ref() }.filter(|attempt| attempt.pid == std::process::id())
}

/// The trace, if this process has started one. It is safe in a signal handler.
pub(super) fn if_started() -> Option<&'static Running> {
    own_attempt(ATTEMPT.load(Acquire))?.outcome.get()?.as_ref()
}

/// The trace, started if need be. If it cannot be, the user is told once.
pub(super) fn running() -> Option<&'static Running> {
    let seen = ATTEMPT.load(Acquire);
    let attempt = own_attempt(seen).or_else(|| {
        let new = Box::into_raw(Box::new(Attempt {
            pid: std::process::id(),
            outcome: OnceCell::new(),
        }));
        own_attempt(
            ATTEMPT
                .compare_exchange(seen, new, AcqRel, Acquire)
                .map_or_else(|other| other, |_| new),
        )
    })?;
    let say_why = |reason: &String| os::say(&format!("{reason}; the program runs untraced"));
    attempt
        .outcome
        .get_or_init(|| start().inspect_err(say_why).ok())
        .as_ref()
}

fn start() -> Result<Running, String> {
    let options = Options::read(|name| std::env::var_os(name)).map_err(|bad| {
        format!(
            "{}={}: {}",
            bad.setting.variable(),
            bad.value.display(),
            bad.reason
        )
    })?;
    let wanted = options.output.path();
    let file =
        open(&wanted).map_err(|error| format!("cannot write {}: {error}", wanted.display()))?;
    let path = file.path().to_owned();

    let mut builder = options.builder();
    builder.target = Some(Target::File(file));
    builder.warn = Some(os::say);
    let tracer = builder.build().map_err(|error| error.to_string())?;
    let session = Session::new(tracer.recorder().clone(), &options).install();
    Ok(Running {
        tracer,
        session,
        path,
    })
}

/// Under a launcher, all processes add to its file. Alone, none may overwrite another's trace.
fn open(path: &Path) -> io::Result<TraceFile> {
    if let Ok(run) = std::env::var(RUN_VARIABLE)
        && let Ok(file) = TraceFile::join(path)
        && run == format!("{:x}", file.id().0)
    {
        return Ok(file);
    }
    let pid = std::process::id();
    let tags = [pid.to_string()]
        .into_iter()
        .chain((2..1000).map(|serial| format!("{pid}-{serial}")));
    [path.to_owned()]
        .into_iter()
        .chain(tags.map(|tag| crate::output::with_tag(path, &tag)))
        .map(|path| TraceFile::create_new(&path))
        .find(
            |opened| !matches!(opened, Err(error) if error.kind() == io::ErrorKind::AlreadyExists),
        )
        .unwrap_or_else(|| Err(io::ErrorKind::AlreadyExists.into()))
}
