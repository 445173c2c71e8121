//! Host slices: described once, then recorded in one of several ways.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use super::{Category, CorrelationId, Device, NotSend, Queue, Stream};
use crate::spool::record::{
    Arg, Label, Launches, Links, Record, RecordKind, SliceKey, Synchronization, Text, Time,
};
use crate::spool::{Producer, Spool, Urgency};
use crate::sys::clock::Timestamp;

/// A host slice that is not yet recorded. Made by [`Category::slice`].
///
/// ```
/// use rocfetto::{Arg, Timestamp};
/// # let tracer = rocfetto::Tracer::builder().writer(std::io::sink()).build()?;
/// let app = tracer.category("app");
/// {
///     let _step = app.slice("step").args(&[Arg::new("batch", 32)]).enter();
///     app.slice("cache miss").instant();
/// }
/// let start = Timestamp::now();
/// app.slice("told afterwards").record(start..Timestamp::now());
/// assert_eq!(tracer.finish()?.host_slices, 3);
/// # Ok::<(), rocfetto::Error>(())
/// ```
#[must_use = "nothing is recorded until `enter`, `begin`, `start_range`, `record` or `instant`"]
#[derive(Clone, Copy, Debug)]
pub struct SliceBuilder<'c, 'a> {
    category: &'c Category,
    label: Label<'a>,
    links: Links,
    urgency: Urgency,
}

impl<'c, 'a> SliceBuilder<'c, 'a> {
    #[inline(always)]
    pub(super) fn new(category: &'c Category, name: Text<'a>) -> Self {
        let label = Label {
            category: Some(category.name),
            name,
            args: &[],
        };
        Self {
            category,
            label,
            links: Links::default(),
            urgency: Urgency::CanWait,
        }
    }

    /// Sets its arguments.
    #[inline(always)]
    pub fn args(mut self, args: &'a [Arg<'a>]) -> Self {
        self.label.args = args;
        self
    }

    /// Gives it an id, with no arrow.
    #[inline(always)]
    pub fn correlation(mut self, id: CorrelationId) -> Self {
        self.links.correlation = Some(id.get());
        self
    }

    /// It launches device work: each piece that is [launched by] this id gets an arrow from it.
    /// If none comes, the report lists the launch as missing its work.
    ///
    /// [launched by]: crate::WorkBuilder::launched_by
    #[inline(always)]
    pub fn launches(mut self, id: CorrelationId) -> Self {
        self.links.launches = Launches::Surely;
        self.correlation(id)
    }

    /// It ends only after all work that was launched on the queue before it began. That lets the
    /// tracer see and correct a device clock that runs ahead, and `rocfetto critical-path` follow
    /// the wait. The slice gets the arguments `waits_for`, `device` and `queue`.
    #[inline(always)]
    pub fn waits_for_queue<T>(mut self, queue: &Queue<T>) -> Self {
        self.links.sync = Some(Synchronization::WaitsForQueue(queue.key));
        self
    }

    /// As [`SliceBuilder::waits_for_queue`], for all queues of the device.
    #[inline(always)]
    pub fn waits_for_device<T>(mut self, device: &Device<T>) -> Self {
        self.links.sync = Some(Synchronization::WaitsForDevice(device.number));
        self
    }

    /// It launches its work on this stream. The slice and that work get the argument `stream`.
    #[inline(always)]
    pub fn stream<T>(mut self, stream: &Stream<T>) -> Self {
        self.links.stream = Some(stream.key());
        self
    }

    /// As [`SliceBuilder::waits_for_queue`], for a stream.
    #[inline(always)]
    pub fn waits_for_stream<T>(mut self, stream: &Stream<T>) -> Self {
        self.links.sync = Some(Synchronization::WaitsForStream);
        self.stream(stream)
    }

    /// It puts an event behind the work that was launched on the stream so far, as `hipEventRecord`
    /// does. `event` is the event's address, or any other number below 2^60.
    #[inline(always)]
    pub fn marks_event<T>(mut self, stream: &Stream<T>, event: u64) -> Self {
        self.links.sync = Some(Synchronization::MarksEvent(event));
        self.stream(stream)
    }

    /// It ends only after the work that was before this event when that was last
    /// [marked](SliceBuilder::marks_event).
    #[inline(always)]
    pub fn waits_for_event(mut self, event: u64) -> Self {
        self.links.sync = Some(Synchronization::WaitsForEvent(event));
        self
    }

    /// It ends only after the work that it [launches](SliceBuilder::launches), as a blocking copy does.
    #[inline(always)]
    pub fn waits_for_own_work(mut self) -> Self {
        self.links.sync = Some(Synchronization::WaitsForOwnWork);
        self
    }

    /// Also draws it on each device, over the work that this thread launches while it is open.
    /// The work of helper threads, which have no such slices, counts too, unless a second thread
    /// has one open. The main thread is never a helper.
    #[inline(always)]
    pub fn projected(mut self) -> Self {
        self.links.projected = true;
        self
    }

    /// Sets all links at once, also those that only the ROCm hooks know.
    #[inline(always)]
    pub(crate) fn links(mut self, links: Links) -> Self {
        self.links = links;
        self
    }

    #[inline(always)]
    pub(crate) fn urgency(mut self, urgency: Urgency) -> Self {
        self.urgency = urgency;
        self
    }

    /// Runs `body` if the category is on.
    #[inline(always)]
    fn with<T>(&self, body: impl FnOnce(Producer<'_>, Links) -> T) -> Option<T> {
        if !self.category.is_enabled() {
            return None;
        }
        let producer = self.category.spool.producer();
        Some(body(
            producer,
            Links {
                external: producer.external_id(),
                ..self.links
            },
        ))
    }

    /// Begins it now. It ends when the guard is dropped.
    #[inline(always)]
    pub fn enter(self) -> SliceGuard<'c> {
        SliceGuard {
            category: self.category,
            open: self.begin(),
        }
    }

    /// As [`SliceBuilder::enter`], for a slice that began at an earlier reading of the tracer's
    /// clock. It is drawn from no earlier than this thread's last record, so that it nests.
    pub(crate) fn enter_since(self, ticks: u64) -> SliceGuard<'c> {
        let key = self.with(|producer, links| {
            producer.begin_since(Some(ticks), links, self.label, self.urgency)
        });
        SliceGuard {
            category: self.category,
            open: OpenSlice::from_key(key.flatten()),
        }
    }

    /// Begins it now, for code in which begin and end are separate callbacks. It ends at
    /// [`Category::end`], on the same thread.
    #[inline(always)]
    pub fn begin(self) -> OpenSlice {
        if !self.category.is_enabled() {
            return OpenSlice::from_key(None);
        }
        let producer = self.category.spool.producer();
        let links = Links {
            external: producer.external_id(),
            ..self.links
        };
        OpenSlice::from_key(producer.begin(links, self.label, self.urgency))
    }

    /// Begins it now, as a range that any thread may end and that need not nest. Such ranges have
    /// a track of their own.
    pub fn start_range(self) -> OpenRange {
        self.range_from(|spool| Time::Ticks(spool.ticks()))
    }

    /// As [`SliceBuilder::start_range`], for a range that began at an earlier time.
    #[cfg(feature = "tracing")]
    pub(crate) fn start_range_at(self, start: Timestamp) -> OpenRange {
        self.range_from(|_| Time::Nanos(start.as_nanos()))
    }

    fn range_from(self, start: impl FnOnce(&Spool) -> Time) -> OpenRange {
        let spool = &self.category.spool;
        let id = self.with(|producer, links| {
            let id = producer.fresh_id();
            let kind = RecordKind::RangeStart {
                time: start(spool),
                id,
                links,
            };
            producer
                .event(
                    &Record {
                        kind,
                        label: self.label,
                    },
                    self.urgency,
                )
                .then_some(id)
        });
        OpenRange(id.flatten().map(|id| (Arc::clone(spool), id)))
    }

    /// Records it on this thread's track, with times of your own.
    ///
    /// Slices may come in any order. One that cannot nest among the others keeps its times, and is
    /// drawn on a row beside them.
    #[inline]
    pub fn record(self, time: Range<Timestamp>) {
        self.event(|links| RecordKind::Complete {
            start: time.start.as_nanos(),
            end: time.end.as_nanos(),
            links,
        });
    }

    /// As [`SliceBuilder::record`], on the track of the thread with this id, as `gettid` gives it.
    /// Its work is drawn under no [projected](SliceBuilder::projected) slice.
    ///
    /// See also [`Tracer::name_thread`](crate::Tracer::name_thread).
    #[inline]
    pub fn record_on_thread(self, tid: u32, time: Range<Timestamp>) {
        self.event(|links| RecordKind::CompleteOn {
            tid,
            start: time.start.as_nanos(),
            end: time.end.as_nanos(),
            links,
        });
    }

    /// Records it as an instant, now.
    #[inline]
    pub fn instant(self) {
        self.event(|links| RecordKind::Instant {
            time: Time::Ticks(self.category.spool.ticks()),
            links,
        });
    }

    /// Records it as an instant, at a time of your own.
    #[inline]
    pub fn instant_at(self, time: Timestamp) {
        self.event(|links| RecordKind::Instant {
            time: Time::Nanos(time.as_nanos()),
            links,
        });
    }

    #[inline(always)]
    fn event(&self, kind: impl FnOnce(Links) -> RecordKind) {
        self.with(|producer, links| {
            producer.event(
                &Record {
                    kind: kind(links),
                    label: self.label,
                },
                self.urgency,
            )
        });
    }
}

/// A slice that has begun. Pass it to [`Category::end`], or it shows as unfinished.
#[must_use = "pass it to `Category::end`"]
#[derive(Debug)]
pub struct OpenSlice {
    /// `None` if the begin was not recorded.
    key: Option<SliceKey>,
    _thread: NotSend,
}

impl OpenSlice {
    #[inline(always)]
    pub(crate) fn from_key(key: Option<SliceKey>) -> Self {
        Self {
            key,
            _thread: PhantomData,
        }
    }

    /// For a hook that has to keep the slice in a runtime's memory.
    #[inline(always)]
    pub(crate) fn into_key(self) -> Option<SliceKey> {
        self.key
    }

    pub(super) fn set_launch(&self, category: &Category, id: Option<CorrelationId>) {
        if let Some(key) = self.key {
            (category.spool.producer()).set_launch(key, id.map(CorrelationId::get));
        }
    }

    #[inline(always)]
    pub(super) fn end(&self, category: &Category, args: &[Arg<'_>]) {
        if let Some(key) = self.key {
            category.spool.producer().end(key, args);
        }
    }
}

/// Ends its slice when dropped. Made by [`SliceBuilder::enter`].
#[must_use = "the slice ends when the guard is dropped"]
#[derive(Debug)]
pub struct SliceGuard<'c> {
    category: &'c Category,
    open: OpenSlice,
}

impl SliceGuard<'_> {
    /// See [`Category::set_launch`].
    pub fn set_launch(&self, id: impl Into<Option<CorrelationId>>) {
        self.category.set_launch(&self.open, id);
    }

    /// Ends the slice now.
    #[inline(always)]
    pub fn end(self) {
        self.end_with(&[]);
    }

    /// Ends the slice now, with more arguments, such as its result.
    #[inline(always)]
    pub fn end_with(self, args: &[Arg<'_>]) {
        let guard = std::mem::ManuallyDrop::new(self);
        guard.open.end(guard.category, args);
    }
}

impl Drop for SliceGuard<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.open.end(self.category, &[]);
    }
}

/// Ends its range when dropped, on any thread. Made by [`SliceBuilder::start_range`].
#[must_use = "the range ends when this is dropped"]
pub struct OpenRange(Option<(Arc<Spool>, u64)>);

impl OpenRange {
    /// Ends the range now.
    pub fn end(self) {}

    /// Ends the range now, with more arguments.
    pub fn end_with(mut self, args: &[Arg<'_>]) {
        self.close(args);
    }

    fn close(&mut self, args: &[Arg<'_>]) {
        if let Some((spool, id)) = self.0.take() {
            let kind = RecordKind::RangeEnd {
                time: Time::Ticks(spool.ticks()),
                id,
            };
            spool.producer().record(
                &Record {
                    kind,
                    label: Label {
                        args,
                        ..Label::NONE
                    },
                },
                Urgency::CannotWait,
            );
        }
    }
}

impl Drop for OpenRange {
    fn drop(&mut self) {
        self.close(&[]);
    }
}

impl std::fmt::Debug for OpenRange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("OpenRange").finish_non_exhaustive()
    }
}
