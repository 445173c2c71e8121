//! What the launcher watches from outside: the scheduling of the threads that use a GPU, their
//! stacks, and the metrics of those GPUs. It sends no signal and stops no thread.
//!
//! Each process lists them in its spool, and gets the observations back through it. So its
//! own writer puts them in the trace, with its pauses, its rotation and its recovery.

mod cgroup;
mod gpu;
mod perf;
mod process;
mod sampler;
mod states;
mod task;
mod thread;

use std::collections::HashMap;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::thread::Scope;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};

use crate::capture::options::Content;
use crate::event::category;
use crate::perfetto::chunk::TraceId;
use crate::spool::directory::{SPOOL_EXTENSION, SpoolFolders};
use crate::sys;
use crate::sys::clock::boottime;
use gpu::Gpus;
use process::WatchedProcess;
use thread::Wanted;

/// How often the threads' states are read. A process that ends lacks those since the last look.
const LOOK_NANOS: u64 = 20_000_000;
/// A blocked thread is sampled no more often.
const MIN_LOOK_NANOS: u64 = 1_000_000;
/// How often further processes are searched for, once there is one.
const SEARCH_NANOS: u64 = 200_000_000;

/// The watch over one run.
pub(crate) struct Monitor {
    wanted: Wanted,
    /// How often the GPUs are read, if at all.
    reading_nanos: Option<u64>,
    folders: SpoolFolders,
    trace: TraceId,
}

/// By their spools. `None` is one that cannot be watched.
type Processes = HashMap<PathBuf, Option<WatchedProcess>>;

/// Whether this user gets perf events here.
pub(crate) fn try_perf_events() -> io::Result<()> {
    perf::Events::open(sys::thread_id(), None).map(drop)
}

impl Monitor {
    /// `None` if the options leave nothing to watch.
    pub(crate) fn new(content: &Content, folders: SpoolFolders, trace: TraceId) -> Option<Self> {
        let period = |hertz| 1_000_000_000 / u64::from(hertz);
        let reading_nanos = content.readings_a_second().map(period);
        (content.watches_threads() || reading_nanos.is_some()).then(|| Self {
            reading_nanos,
            wanted: Wanted {
                states: content.categories.admits(category::THREAD_STATE),
                sample_nanos: content.samples_a_second().map(period),
            },
            folders,
            trace,
        })
    }

    /// Watches on a thread of its own, until the result is dropped. If that cannot start, the trace
    /// has no states or samples.
    pub(crate) fn spawn_in<'s>(self, scope: &'s Scope<'s, '_>) -> Option<PipeWriter> {
        let (ended, open) = io::pipe().ok()?;
        let thread = std::thread::Builder::new().spawn_scoped(scope, move || self.run(&ended));
        thread.ok().map(|_| open)
    }

    /// Watches until the pipe is closed, and looks once more.
    fn run(self, until: &PipeReader) {
        let period = (self.wanted.sample_nanos)
            .map_or(LOOK_NANOS, |it| it.clamp(MIN_LOOK_NANOS, LOOK_NANOS));
        let (mut next_look, mut next_search) = (boottime(), 0);
        let mut next_reading = self.reading_nanos.map_or(u64::MAX, |_| next_look);
        let mut processes = Processes::new();
        let mut gpus = Gpus::default();
        loop {
            let has_ended = wait(&processes, until, next_look.min(next_reading));
            processes
                .values_mut()
                .flatten()
                .for_each(WatchedProcess::read_events);
            let now = boottime();
            if now >= next_look || has_ended {
                if now >= next_search || processes.is_empty() {
                    self.search(&mut processes);
                    next_search = now + SEARCH_NANOS;
                }
                processes
                    .values_mut()
                    .flatten()
                    .for_each(WatchedProcess::look);
                next_look = (next_look + period).max(now + period / 2);
            }
            if has_ended {
                return;
            }
            if let Some(period) = self.reading_nanos.filter(|_| now >= next_reading) {
                gpus.next_round();
                (processes.values_mut().flatten()).for_each(|process| process.read_gpus(&mut gpus));
                next_reading = (next_reading + period).max(now + period / 2);
            }
        }
    }

    fn search(&self, processes: &mut Processes) {
        let mut known = std::mem::take(processes);
        for entry in self.folders.list_of(self.trace, SPOOL_EXTENSION) {
            let process = match known.remove(&entry.path) {
                Some(process) => process,
                None => match WatchedProcess::open(&entry, self.wanted) {
                    Ok(Some(process)) => Some(process),
                    // Its spool is still being made.
                    Ok(None) => continue,
                    Err(_) => None,
                },
            };
            processes.insert(entry.path, process);
        }
    }
}

/// Returns at the deadline, or with a sample that cannot wait. True if the pipe is closed.
fn wait(processes: &Processes, until: &PipeReader, deadline: u64) -> bool {
    let urgent = processes
        .values()
        .flatten()
        .flat_map(WatchedProcess::urgent_events);
    let files = [until.as_fd()].into_iter().chain(urgent);
    let mut files: Vec<_> = files
        .map(|file| PollFd::from_borrowed_fd(file, PollFlags::IN))
        .collect();
    let timeout = Duration::from_nanos(deadline.saturating_sub(boottime()));
    if poll(&mut files, timeout.try_into().ok().as_ref()).is_err() {
        std::thread::sleep(timeout);
    }
    // The events of a thread that has ended are always ready, until the next look.
    if files[1..]
        .iter()
        .any(|file| file.revents().contains(PollFlags::HUP))
    {
        std::thread::sleep(Duration::from_nanos(MIN_LOOK_NANOS));
    }
    !files[0].revents().is_empty()
}
