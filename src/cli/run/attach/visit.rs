//! One process's part of an attach: gets the tool library into it, and talks to its thread there.

use std::ffi::CString;
use std::fs::Permissions;
use std::io::ErrorKind;
use std::net::Shutdown;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::borrow::{self, C_LIBRARY};
use super::image::Image;
use super::target::Target;
use crate::capture::attach_line::{Answer, ENTRY_SYMBOL, Line, Variables};
use crate::cli::tool_library;
use crate::stacks::memory::Memory;
use crate::sys;

/// For each step that the process takes.
const MAX_WAIT: Duration = Duration::from_secs(20);

pub(super) struct Visit {
    pub(super) pid: u32,
    line: Line,
}

impl Visit {
    /// Returns once the process is ready to record. Dropping the result calls that off.
    pub(super) fn prepare(target: &Target) -> anyhow::Result<Self> {
        let entry = match entry_in(target)? {
            Some(entry) => entry,
            None => load_library(target)?,
        };
        // Only its owner can enter the folder. A socket's path must be short.
        let mut builder = tempfile::Builder::new();
        let private = Permissions::from_mode(0o700);
        let folder = (builder
            .prefix("rocfetto-attach-")
            .permissions(private)
            .tempdir_in("/tmp"))
        .context("cannot make a folder in /tmp")?;
        let socket = folder.path().join("line");
        let listener = UnixListener::bind(&socket).context("cannot make a socket in /tmp")?;
        listener.set_nonblocking(true)?;
        borrow::call(target, entry, &c_string(&socket)?, 0)?;
        let accepted = wait_for(|| {
            target.mappings()?;
            Ok(listener.accept().ok())
        })?;
        let (stream, _) =
            accepted.context("it does not answer; it may have run out of threads or files")?;
        stream.set_read_timeout(Some(MAX_WAIT))?;
        let visit = Self {
            pid: target.pid,
            line: Line(stream),
        };
        visit.answer().map(|()| visit)
    }

    pub(super) fn start(self, variables: &Variables) -> anyhow::Result<Self> {
        self.line.send(variables).context("it has ended")?;
        self.answer().map(|()| self)
    }

    fn answer(&self) -> anyhow::Result<()> {
        let answer: Answer = self.line.receive().context("it does not answer")?;
        answer.map_err(|reason| anyhow!(reason))
    }

    /// Whether it has ended the recording by itself, as it does at its exit.
    pub(super) fn has_ended(&self) -> bool {
        let line = PollFd::new(&self.line.0, PollFlags::IN);
        poll(&mut [line], Some(&Timespec::default())) == Ok(1)
    }

    pub(super) fn ask_to_end(&self) {
        // It fails only if the process has gone.
        let _ = self.line.0.shutdown(Shutdown::Write);
    }

    pub(super) fn wait_for_end(&self) {
        let pid = self.pid;
        match self.line.receive::<Vec<String>>() {
            Ok(notes) => {
                (notes.iter()).for_each(|note| sys::say(&format!("process {pid}: {note}")))
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => sys::say(&format!(
                "process {pid} does not answer; it will end its recording when it runs again"
            )),
            Err(_) => sys::say(&format!("process {pid} has ended")),
        }
    }
}

/// The function to call, if a tool library is loaded and ready.
fn entry_in(target: &Target) -> anyhow::Result<Option<u64>> {
    let libraries = Image::all(&target.memory, &target.mappings()?, &["librocfetto"]);
    let entry = |library: &Image<'_>| {
        let entry = target.memory.read(library.symbol(ENTRY_SYMBOL)?.start)?;
        // While the loader maps the library, the variable has other bytes of the file, and then 0.
        library.code.contains(&entry).then_some(entry)
    };
    // The loader maps from the top down, so this is the first copy, which has the program's markers.
    Ok(libraries.iter().rev().find_map(entry))
}

fn load_library(target: &Target) -> anyhow::Result<u64> {
    let library = tool_library::path()?;
    let c_library = Image::all(&target.memory, &target.mappings()?, &C_LIBRARY);
    let dlopen = c_library.iter().find_map(|it| it.symbol("dlopen"));
    let dlopen = dlopen.context("its C library has no dlopen")?.start;
    borrow::call(target, dlopen, &c_string(&library)?, libc::RTLD_NOW as u64)?;
    wait_for(|| entry_in(target))?.with_context(|| {
        format!(
            "it did not load {}; its C library may be older than the one that rocfetto was built for",
            library.display()
        )
    })
}

fn c_string(path: &Path) -> anyhow::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

/// `None` if it takes too long.
fn wait_for<T>(mut look: impl FnMut() -> anyhow::Result<Option<T>>) -> anyhow::Result<Option<T>> {
    let since = Instant::now();
    loop {
        match look()? {
            None if since.elapsed() < MAX_WAIT => thread::sleep(Duration::from_millis(1)),
            outcome => return Ok(outcome),
        }
    }
}
