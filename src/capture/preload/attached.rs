//! The process's side of `rocfetto attach`: a thread that records for as long as its line is open.
//! So the recording ends by itself if the command is killed.

use std::ffi::{CStr, OsStr, c_char};
use std::io;
use std::net::Shutdown;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Once, Weak};
use std::time::{Duration, Instant};

use super::late::{self, Notes};
use crate::capture::attach_line::{Answer, Line, Variables};
use crate::capture::options::{RunOptions, environment};
use crate::capture::tables::Next;
use crate::capture::{catch_panic, lock};
use crate::spool::Order;
use crate::sys::{self, ForkGuard};
use crate::tracer::{Target, Tracer};
use crate::writer::control::run::window_order;

/// How long the end of the recording can hold up the program's exit.
const MAX_EXIT_WAIT: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(5);

#[cfg_attr(tool_library, unsafe(export_name = "rocfetto_attach_entry_1"))]
static ENTRY: Next<unsafe extern "C" fn(*const c_char)> = Next::new();
/// The line of the recording that is going on, and its process.
static SERVED: Mutex<Weak<Line>> = Mutex::new(Weak::new());
static PROCESS: ForkGuard = ForkGuard::unclaimed();

/// The library's constructor calls this last.
pub(super) fn prepare() {
    ENTRY.set(Some(enter));
}

/// It runs on a thread of the program's, which the command has borrowed.
///
/// # Safety
/// `socket` must be a C string.
unsafe extern "C" fn enter(socket: *const c_char) {
    // SAFETY: the caller vouches for it.
    let socket = OsStr::from_bytes(unsafe { CStr::from_ptr(socket) }.to_bytes());
    sys::keeping_errno(|| {
        catch_panic((), || {
            let socket = PathBuf::from(socket);
            // If it cannot start or loses its line, the command sees that and says so.
            let _ = sys::spawn_quiet_thread("rocfetto-attach", move || serve(&socket));
        })
    });
}

fn serve(socket: &Path) -> io::Result<()> {
    let line = Arc::new(Line(UnixStream::connect(socket)?));
    let ready: Answer = late::check();
    line.send(&ready)?;
    let variables = line.receive()?;
    let (tracer, notes) = match start(&variables) {
        Ok(started) => started,
        Err(reason) => return line.send(&Answer::Err(reason)),
    };
    end_before_exit(&line);
    // Whatever ends the line ends the recording.
    let _ = line
        .send(&Answer::Ok(()))
        .and_then(|()| line.receive::<()>());
    close_window(&tracer);
    let failure = tracer.finish().err().map(|error| error.to_string());
    line.send(&Vec::from_iter(notes.take().into_iter().chain(failure)))
}

fn start(variables: &Variables) -> Result<(Tracer, Notes), String> {
    // The process's own variables still say which rank it is.
    let lookup = |name: &str| match name.starts_with("ROCFETTO_") {
        true => variables.get(OsStr::new(name)).cloned(),
        false => environment(name),
    };
    let options = RunOptions::read(lookup).map_err(|refusal| refusal.to_string())?;
    if !options.output.traces_this_rank() {
        return Err("--profile-mpi-ranks leaves out its rank".into());
    }
    let launcher = options.output.launcher.as_ref();
    let file = (launcher.and_then(|it| it.join())).ok_or("it cannot open the trace file")?;
    late::start(options, Target::File(file))
}

/// As `rocfetto stop`: takes no more calls, and gives the work of the earlier ones time to end.
fn close_window(tracer: &Tracer) {
    let spool = &tracer.recorder().spool;
    let order = window_order(false);
    spool.give_order(Order::Window, order);
    while !spool.has_obeyed(Order::Window, order) && spool.is_accepting() && tracer.flush().is_ok()
    {
        std::thread::sleep(POLL);
    }
}

/// We must be out of HIP before it is torn down. Its handlers are older, so they run after ours.
fn end_before_exit(line: &Arc<Line>) {
    extern "C" fn at_exit() {
        // A forked child shares the line.
        if !PROCESS.is_this_process() {
            return;
        }
        let line = lock(&SERVED).clone();
        let _ = line.upgrade().map(|line| line.0.shutdown(Shutdown::Read));
        let since = Instant::now();
        while line.strong_count() > 0 && since.elapsed() < MAX_EXIT_WAIT {
            std::thread::sleep(POLL);
        }
    }
    *lock(&SERVED) = Arc::downgrade(line);
    PROCESS.claim();
    static ONCE: Once = Once::new();
    // SAFETY: the handler's code is never unloaded.
    ONCE.call_once(|| _ = unsafe { libc::atexit(at_exit) });
}
