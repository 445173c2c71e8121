//! Sets up a tracer: its output, its spool and its writer.

use std::fmt;
use std::io::{self, Write};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::{Error, Filter, FinishOnDrop, Recorder, Tracer, live_files, origin};
use crate::event::Sink;
use crate::perfetto::chunk::TraceId;
use crate::spool::directory::SpoolFolders;
use crate::spool::{Gate, Spool, Urgency};
use crate::sys;
use crate::sys::clock::{self, FastClock};
use crate::writer::control::run::Run;
use crate::writer::destination::Destination;
use crate::writer::file::TraceFile;
use crate::writer::retention::plan::Plan;
use crate::writer::{Controller, Manifest, Outputs, Schedule, Warn, Writer, WriterThread};

/// Where the Perfetto trace goes.
pub(crate) enum Target {
    Path(PathBuf),
    File(TraceFile),
    Stream(Box<dyn Write + Send>),
}

/// The outputs and options of a [`Tracer`]. Made by [`Tracer::builder`].
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("app.perfetto-trace");
/// let tracer = rocfetto::Tracer::builder()
///     .file(path)
///     .process_name("server")
///     .disable("debug*")
///     .build()?;
/// assert!(!tracer.category("debug_cache").is_enabled());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use]
pub struct Builder {
    pub(crate) target: Option<Target>,
    sinks: Vec<Box<dyn Sink + Send>>,
    pub(crate) filter: Filter,
    process_name: Option<String>,
    rank: Option<u32>,
    flush_period: Duration,
    compress: bool,
    correct_skew: bool,
    /// Never together with periods, which work the same switch.
    pub(super) start_paused: bool,
    spool_dir: Option<PathBuf>,
    pub(crate) warn: Option<Warn>,
    pub(crate) plan: Plan,
    pub(crate) max_files: Option<NonZeroU32>,
    /// The least time between two snapshots that the program triggers.
    pub(crate) snapshot_interval: Duration,
}

impl Builder {
    pub(super) fn new() -> Self {
        Self {
            target: None,
            sinks: Vec::new(),
            filter: Filter::default(),
            process_name: None,
            rank: None,
            flush_period: Duration::from_millis(400),
            compress: true,
            correct_skew: true,
            start_paused: false,
            spool_dir: None,
            warn: None,
            plan: Plan::default(),
            max_files: None,
            snapshot_interval: Duration::from_secs(60),
        }
    }

    /// Writes the trace to this file, in place of what it held. If the process dies,
    /// `rocfetto recover` finishes the file with all that was recorded.
    ///
    /// Of this and [`Builder::writer`], the last call counts.
    pub fn file(mut self, path: impl AsRef<Path>) -> Self {
        self.target = Some(Target::Path(path.as_ref().into()));
        self
    }

    /// Writes the trace to this writer, not to a file. What it has not received dies with the
    /// process.
    pub fn writer(mut self, writer: impl Write + Send + 'static) -> Self {
        self.target = Some(Target::Stream(Box::new(writer)));
        self
    }

    /// Also passes the corrected events to this sink, on the writer's thread. With no file or
    /// writer, sinks are the only output.
    pub fn sink(mut self, sink: impl Sink + Send + 'static) -> Self {
        self.sinks.push(Box::new(sink));
        self
    }

    /// Turns off the categories that match. In the pattern, `*` stands for any text.
    pub fn disable(mut self, pattern: &str) -> Self {
        self.filter.disabled.push(pattern.into());
        self
    }

    /// Makes an exception to [`Builder::disable`]. An exact name beats a pattern; between two names
    /// or two patterns, this wins.
    pub fn enable(mut self, pattern: &str) -> Self {
        self.filter.enabled.push(pattern.into());
        self
    }

    /// What the trace calls this process. The default is the program's name, with its rank if it
    /// has one.
    pub fn process_name(mut self, name: &str) -> Self {
        self.process_name = Some(name.into());
        self
    }

    /// This process's rank in a parallel job.
    pub fn rank(mut self, rank: u32) -> Self {
        self.rank = Some(rank);
        self
    }

    /// How often the outputs are written to, at the least. The default is 400 ms.
    pub fn flush_period(mut self, period: Duration) -> Self {
        self.flush_period = period;
        self
    }

    /// Whether to deflate the trace. The default is yes.
    pub fn compress(mut self, compress: bool) -> Self {
        self.compress = compress;
        self
    }

    /// Whether to shift a device's times when its work seems to start before its launch, or to end
    /// after a call that waited for it. The default is yes. If not, work that starts before its
    /// launch is still moved alone, as its arrow needs that.
    pub fn correct_skew(mut self, correct: bool) -> Self {
        self.correct_skew = correct;
        self
    }

    /// Whether to record nothing until [`Tracer::resume`] or `rocfetto start`. The default is no.
    ///
    /// A paused start replaces any [periods](Builder::period), and a later period replaces it.
    pub fn start_paused(mut self, paused: bool) -> Self {
        if paused {
            self.plan.periods.clear();
        }
        self.start_paused = paused;
        self
    }

    /// Where to keep the spool, the 18 MiB file that holds events until they are written. The
    /// default is `/dev/shm` if that has room to spare, else the temporary folder.
    ///
    /// Only a tracer with a [file](Builder::file) has such a spool. If it cannot be made, the
    /// events wait in memory, and a death loses the last second of them.
    pub fn spool_dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.spool_dir = Some(folder.as_ref().into());
        self
    }

    /// Starts the trace.
    ///
    /// # Errors
    /// If no output was chosen or it does not suit the options, the output cannot be written or
    /// another tracer is writing it, or memory or threads have run out.
    pub fn build(mut self) -> Result<Tracer, Error> {
        if self.plan.retention.needs_file() && matches!(self.target, None | Some(Target::Stream(_)))
        {
            return Err(Error::misuse(
                "rotation and the flight recorder need a file",
            ));
        }
        let destination = self.target.take().map(open).transpose()?;
        if destination.is_none() && self.sinks.is_empty() {
            return Err(Error::misuse("a tracer needs a file, a writer or a sink"));
        }
        let file = match &destination {
            Some(Destination::File(file)) => Some(file),
            _ => None,
        };
        let clock = FastClock::detect();
        let manifest = Manifest {
            origin: origin::of_this_process(
                self.process_name.as_deref(),
                self.rank,
                self.correct_skew,
            ),
            output: file.map(|file| file.path().into()).unwrap_or_default(),
            compress: self.compress,
            retention: self.plan.retention,
            max_files: self.max_files,
            clock,
            first_clock_pair: clock.pair(),
            boot_id: sys::boot_id(),
        };

        let folders = SpoolFolders::new(self.spool_dir.as_deref());
        let stem = SpoolFolders::stem(file.map_or(TraceId(0), TraceFile::id));
        let backing = file.and_then(|_| {
            folders
                .create(&stem)
                .inspect_err(|error| self.warn_of_no_spool(error))
                .ok()
        });
        let (spool_path, spool_file) = backing.unzip();
        let fail = |error: io::Error| {
            if let Some(path) = &spool_path {
                sys::discard_file(path);
            }
            Error::while_doing("cannot start the tracer", error)
        };
        let spool = Arc::new(Spool::create(spool_file.as_ref(), clock, &manifest).map_err(fail)?);
        drop(spool_file);
        if let Some(file) = file {
            live_files::add(file.path(), &spool);
        }

        let run = file.map(|file| Run {
            path: file.path().into(),
            id: file.id(),
            folders: folders.clone(),
        });
        let epoch = (run.as_ref()).map_or_else(clock::boottime, |run| run.join(&spool));
        let periods = self.plan.periods;
        let owner = manifest.origin.first_id;
        let mut controller = Controller::new(run, periods, epoch, self.snapshot_interval, owner);
        spool.set_gate(Gate::Switch, !self.start_paused, Urgency::CanWait);
        controller.set_switch(&spool, clock::boottime());

        let outputs = Outputs::new(destination, &manifest, self.sinks, self.warn);
        let writer = Writer::new(Arc::clone(&spool), spool_path.is_some(), &manifest, outputs);
        let schedule = Schedule {
            clock,
            flush_period: self.flush_period,
            folders,
            stem,
            spool_path: spool_path.clone(),
        };
        let writer = WriterThread::spawn(writer, schedule, controller).map_err(fail)?;
        Ok(Tracer {
            recorder: Recorder {
                spool,
                filter: Arc::new(self.filter),
            },
            writer: Arc::new(FinishOnDrop {
                thread: writer,
                source: Default::default(),
            }),
        })
    }

    fn warn_of_no_spool(&self, error: &io::Error) {
        if let Some(warn) = self.warn {
            warn(&format!(
                "cannot make a spool file ({error}); if this process is killed, its last second is lost"
            ));
        }
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").finish_non_exhaustive()
    }
}

fn open(target: Target) -> Result<Destination, Error> {
    match target {
        Target::File(file) => Ok(Destination::File(file)),
        Target::Path(path) => live_files::check_unused(&path)
            .and_then(|()| TraceFile::create(&path))
            .map(Destination::File)
            .map_err(|error| {
                Error::while_doing(format_args!("cannot write {}", path.display()), error)
            }),
        Target::Stream(mut stream) => match stream.write_all(&TraceId::random().header()) {
            Ok(()) => Ok(Destination::Stream(
                Some(stream),
                TraceId::HEADER_BYTES as u64,
            )),
            Err(error) => Err(Error::while_doing("cannot write the trace", error)),
        },
    }
}
