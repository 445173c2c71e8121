//! The recording API. The ROCm hooks use it too, with a few parts that are not public.

mod builder;
mod category;
mod device;
mod error;
mod filter;
mod keep;
mod live_files;
mod origin;
mod slice;
mod source;

use std::fmt;
use std::marker::PhantomData;
use std::num::NonZeroU64;
use std::path::Path;
use std::sync::Arc;

pub use builder::Builder;
pub(crate) use builder::Target;
pub use category::{Category, Counter};
pub use device::{Device, DeviceTime, Queue, Stream, Ticks, WorkBuilder};
pub use error::Error;
pub(crate) use filter::{Filter, glob_matches};
pub use slice::{OpenRange, OpenSlice, SliceBuilder, SliceGuard};
pub(crate) use source::Source;

use crate::event::Report;
use crate::spool::record::{Arg, Audience, Label, Name, Record, RecordKind, Subject};
use crate::spool::{Gate, Spool, Urgency};
use crate::sys::clock::Timestamp;
use crate::writer::{Ending, WriterThread};

/// Keeps a type on the thread that made it.
type NotSend = PhantomData<*const ()>;

/// One trace in the making, with the thread that writes it.
///
/// Clones share the trace. It ends at [`Tracer::finish`], or when the last clone is dropped. After
/// that, and in the child of a `fork`, the tracer and its handles record nothing.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("app.perfetto-trace");
/// let tracer = rocfetto::Tracer::to_file(path)?;
/// let io = tracer.category("io");
/// io.slice("read").enter().end();
/// assert_eq!(tracer.finish()?.host_slices, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Tracer {
    recorder: Recorder,
    writer: Arc<FinishOnDrop>,
}

struct FinishOnDrop {
    thread: WriterThread,
    source: source::AttachedSource,
}

impl FinishOnDrop {
    fn finish(&self) -> std::io::Result<(Ending, Option<std::io::Error>)> {
        if let Some(source) = self.source.get() {
            source.settle();
            source.stop();
        }
        self.thread.finish()
    }
}

impl Drop for FinishOnDrop {
    fn drop(&mut self) {
        // Whoever wants the outcome calls `Tracer::finish`.
        let _ = self.finish();
    }
}

impl Tracer {
    /// Starts to choose a tracer's outputs and options.
    pub fn builder() -> Builder {
        Builder::new()
    }

    /// A tracer with the default options. See [`Builder::file`].
    ///
    /// # Errors
    /// As for [`Builder::build`].
    pub fn to_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::builder().file(path).build()
    }

    /// The handle through which events of this category are recorded. Make it once and keep it.
    pub fn category(&self, name: &str) -> Category {
        self.recorder.category(name)
    }

    /// Stores text once, for use as a name, a key or a value. Make it once and keep it.
    ///
    /// A tracer holds 32,768 names of 2 MiB in all. Further ones show as a placeholder, so pass
    /// text that varies without bound as a plain `&str`.
    pub fn name(&self, text: &str) -> Name {
        self.recorder.spool.intern(text)
    }

    /// Names the track of the thread with this id. A thread that records is otherwise called as
    /// the system calls it.
    pub fn name_thread(&self, tid: u32, name: &str) {
        self.recorder.give_name(Subject::OtherThread(tid), name);
    }

    /// A device whose times are [`Timestamp`]s. Equal numbers mean the same device, so give none
    /// to both this and [`Tracer::device_with_clock`].
    ///
    /// The `rocm` module numbers GPUs from 0, as HIP does, and also uses 65,535. Beside it, number
    /// your own devices from 1,000.
    pub fn device(&self, number: u16, name: &str) -> Device {
        self.recorder.device(number, name)
    }

    /// A device with a clock of its own, which counts at about `hertz` and read `ticks` at `time`.
    /// See [`Device::clock_pair`].
    pub fn device_with_clock(
        &self,
        number: u16,
        name: &str,
        hertz: u64,
        ticks: Ticks,
        time: Timestamp,
    ) -> Device<Ticks> {
        let device = Device::new(&self.recorder, number, name, hertz);
        device.clock_pair(ticks, time);
        device
    }

    /// An id that this tracer has not given out before. It is below 2^48: see [`CorrelationId`].
    #[inline]
    pub fn correlation_id(&self) -> CorrelationId {
        self.recorder.correlation_id()
    }

    /// Until the guard is dropped, this thread's slices and the device work that they launch get
    /// the argument `external_id`. Of several guards, the newest that lives counts.
    pub fn external_id(&self, id: u64) -> ExternalIdGuard<'_> {
        let ticket = self.recorder.spool.producer().push_external_id(id);
        ExternalIdGuard {
            spool: &self.recorder.spool,
            ticket,
            _thread: PhantomData,
        }
    }

    /// Stops recording. Slices that have begun still end, and their device work still arrives.
    pub fn pause(&self) {
        (self.recorder.spool).set_gate(Gate::Switch, false, Urgency::CanWait);
    }

    /// Starts recording again. If anything was recorded before the pause, that shows as a slice.
    pub fn resume(&self) {
        (self.recorder.spool).set_gate(Gate::Switch, true, Urgency::CanWait);
    }

    /// Waits until all that has ended is in the outputs. Without this, they are under a second
    /// behind.
    ///
    /// # Errors
    /// If a write or a sink has ever failed, or the output takes nothing for ten seconds. Also if
    /// it is called from one of the tracer's own sinks or writers, or in a forked child.
    pub fn flush(&self) -> Result<(), Error> {
        if let Some(source) = self.writer.source.get() {
            source.settle();
        }
        self.writer
            .thread
            .flush()
            .map_err(|cause| Error::new(cause, None))
    }

    /// Ends the trace, and says what it holds. Slices that are still open are marked unfinished.
    /// A second call gives the same answer. A flight recorder reports what it kept, and a rotation
    /// the whole run.
    ///
    /// # Errors
    /// As for [`Tracer::flush`]. [`Error::report`] then counts what was lost.
    pub fn finish(&self) -> Result<Report, Error> {
        match self.end()? {
            (ending, None) => Ok(ending.held()),
            (ending, Some(cause)) => Err(Error::new(cause, Some(ending.held()))),
        }
    }

    pub(crate) fn end(&self) -> Result<(Ending, Option<std::io::Error>), Error> {
        self.writer
            .finish()
            .map_err(|cause| Error::new(cause, None))
    }

    /// Starts the source, settles it at each flush, and stops it at the trace's end.
    pub(crate) fn attach(&self, source: Box<dyn Source>) {
        self.writer.source.start(source);
    }

    pub(crate) fn recorder(&self) -> &Recorder {
        &self.recorder
    }
}

impl fmt::Debug for Tracer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tracer")
            .field("recording", &self.recorder.spool.is_recording())
            .finish_non_exhaustive()
    }
}

/// The recording half of a tracer. Holding it does not keep the trace open.
#[derive(Clone)]
pub(crate) struct Recorder {
    pub(crate) spool: Arc<Spool>,
    filter: Arc<Filter>,
}

impl Recorder {
    pub(crate) fn category(&self, name: &str) -> Category {
        Category::new(&self.spool, name, self.filter.admits(name))
    }

    pub(crate) fn device(&self, number: u16, name: &str) -> Device {
        Device::new(self, number, name, 0)
    }

    #[inline]
    pub(crate) fn correlation_id(&self) -> CorrelationId {
        CorrelationId::new(self.spool.producer().fresh_id())
            .unwrap_or(CorrelationId(NonZeroU64::MAX))
    }

    pub(crate) fn give_name(&self, subject: Subject, name: &str) {
        give_name(&self.spool, subject, name);
    }

    /// Adds arguments to the work of a launch that this thread has just made.
    pub(crate) fn describe_work(&self, launch: CorrelationId, args: &mut [Arg<'_>]) {
        args.iter_mut()
            .for_each(|arg| *arg = arg.meant_for(Audience::Work));
        let record = Record {
            kind: RecordKind::Named(Subject::Work(launch.get())),
            label: Label {
                args,
                ..Label::NONE
            },
        };
        self.spool.producer().event(&record, Urgency::CanWait);
    }
}

fn give_name(spool: &Arc<Spool>, subject: Subject, name: &str) {
    let record = Record {
        kind: RecordKind::Named(subject),
        label: Label::named(name),
    };
    spool.producer().record(&record, Urgency::CannotWait);
}

/// Joins device work to the host slice that launched it. It shows as the argument `corr_id`.
///
/// An id is its number, wherever that came from, and work belongs to the latest launch with its id.
/// [`Tracer::correlation_id`] and `rocm::attach` draw from one supply, which counts up from 1 and
/// leaves the numbers from 2^48 up to you. roctracer's ids, which a `rocm::Forwarder` keeps, also
/// count from 1. So beside any of these, set a high bit in ids of your own:
///
/// ```
/// use rocfetto::{CorrelationId, Timestamp};
/// # let tracer = rocfetto::Tracer::builder().writer(std::io::sink()).build()?;
/// # let (api, queue) = (tracer.category("api"), tracer.device(0, "NPU").queue(0, "Compute"));
/// let job_number = 1;
/// let own = CorrelationId::new(1 << 48 | job_number).unwrap();
/// api.slice("submit").launches(own).enter().end();
/// api.slice("stuck").launches(tracer.correlation_id()).enter().end();
///
/// let now = Timestamp::now();
/// api.work(&queue, "job").launched_by(own).record(now..now);
/// assert_eq!(tracer.finish()?.missing[0].name, "stuck");
/// # Ok::<(), rocfetto::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CorrelationId(NonZeroU64);

impl CorrelationId {
    /// An id of your own or your runtime's. Zero means none, as it does in ROCm.
    pub const fn new(id: u64) -> Option<Self> {
        match NonZeroU64::new(id) {
            Some(id) => Some(Self(id)),
            None => None,
        }
    }

    /// The id as a number.
    pub const fn get(self) -> u64 {
        self.0.get()
    }
}

/// Keeps an external id in force on its thread. See [`Tracer::external_id`].
#[must_use = "the id is in force only until the guard is dropped"]
pub struct ExternalIdGuard<'a> {
    spool: &'a Arc<Spool>,
    ticket: usize,
    _thread: NotSend,
}

impl fmt::Debug for ExternalIdGuard<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ExternalIdGuard").finish_non_exhaustive()
    }
}

impl Drop for ExternalIdGuard<'_> {
    fn drop(&mut self) {
        self.spool.producer().remove_external_id(self.ticket);
    }
}
