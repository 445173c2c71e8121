//! Devices, their queues and clocks, and the work that they do.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, Range};
use std::sync::Arc;

use super::{Category, CorrelationId, Recorder, give_name};
use crate::spool::record::{
    Arg, ClockPair, Label, QueueKey, Record, RecordKind, ReplayKey, StreamKey, Subject, Text, Work,
};
use crate::spool::{Spool, Urgency};
use crate::sys::clock::Timestamp;

/// A reading of a device's own clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticks(pub u64);

/// What a device's times are given in: [`Timestamp`] or [`Ticks`].
pub trait DeviceTime: sealed::Reading {}

impl DeviceTime for Timestamp {}
impl DeviceTime for Ticks {}

mod sealed {
    pub trait Reading: Copy {
        fn reading(self) -> u64;
    }

    impl Reading for super::Timestamp {
        fn reading(self) -> u64 {
            self.as_nanos()
        }
    }

    impl Reading for super::Ticks {
        fn reading(self) -> u64 {
            self.0
        }
    }
}

/// A GPU, or anything else that works through queues on its own time. `T` is what its times are in.
///
/// ```
/// use std::time::Duration;
/// use rocfetto::{Ticks, Timestamp};
/// # let tracer = rocfetto::Tracer::builder().writer(std::io::sink()).build()?;
/// let (api, kernels) = (tracer.category("api"), tracer.category("kernel_dispatch"));
/// let now = Timestamp::now();
/// let npu = tracer.device_with_clock(0, "NPU", 100_000_000, Ticks(5_000), now);
/// let queue = npu.queue(0, "Compute");
///
/// let id = tracer.correlation_id();
/// api.slice("submit").launches(id).record(now..now + Duration::from_micros(2));
/// kernels.work(&queue, "matmul").launched_by(id).record(Ticks(5_500)..Ticks(9_000));
///
/// let report = tracer.finish()?;
/// assert_eq!((report.kernels, report.unlinked), (1, 0));
/// # Ok::<(), rocfetto::Error>(())
/// ```
#[derive(Clone)]
pub struct Device<T = Timestamp> {
    spool: Arc<Spool>,
    pub(super) number: u16,
    hertz: u64,
    _time: PhantomData<T>,
}

impl<T> Device<T> {
    pub(crate) fn new(recorder: &Recorder, number: u16, name: &str, hertz: u64) -> Self {
        recorder.give_name(Subject::Device(number), name);
        Self {
            spool: Arc::clone(&recorder.spool),
            number,
            hertz,
            _time: PhantomData,
        }
    }

    /// A queue of this device, which gets a track. Equal numbers mean the same queue, and tracks
    /// are in the order of their numbers.
    pub fn queue(&self, number: u32, name: &str) -> Queue<T> {
        let queue = Queue::unnamed(self.number, number);
        give_name(&self.spool, Subject::Queue(queue.key), name);
        queue
    }

    /// A queue that the program knows as a stream, and orders with events. It gets a stream's
    /// track. It is the queue of this number, so do not make that with [`Device::queue`] too.
    ///
    /// Streams of different devices need different numbers, except 0. That is a default stream:
    /// to the analyses, a wait for it is one for all.
    pub fn stream(&self, number: u16, name: &str) -> Stream<T> {
        let stream = Stream(Queue::unnamed(self.number, number.into()));
        give_name(&self.spool, Subject::Stream(stream.key()), name);
        stream
    }
}

impl Device<Ticks> {
    /// Says that the device's clock read `ticks` at `time`. Two pairs give its offset and drift.
    /// Add one every second or so, since drift changes.
    pub fn clock_pair(&self, ticks: Ticks, time: Timestamp) {
        let pair = ClockPair {
            device: self.number,
            ticks: ticks.0,
            nanos: time.as_nanos(),
            hertz: self.hertz,
        };
        self.spool.producer().record(
            &Record {
                kind: RecordKind::ClockPair(pair),
                label: Label::NONE,
            },
            Urgency::CanWait,
        );
    }
}

impl<T> fmt::Debug for Device<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Device")
            .field("number", &self.number)
            .finish_non_exhaustive()
    }
}

/// A queue of a [`Device`]. Its work may overlap.
#[derive(Clone, Copy, Debug)]
pub struct Queue<T = Timestamp> {
    pub(super) key: QueueKey,
    _time: PhantomData<T>,
}

impl<T> Queue<T> {
    /// Its track is called after its number, and made only when it gets work.
    #[inline]
    pub(crate) fn unnamed(device: u16, queue: u32) -> Self {
        Self {
            key: QueueKey { device, queue },
            _time: PhantomData,
        }
    }
}

/// A stream of a [`Device`]. It serves wherever a [`Queue`] does.
#[derive(Clone, Copy, Debug)]
pub struct Stream<T = Timestamp>(Queue<T>);

impl<T> Stream<T> {
    #[inline(always)]
    pub(super) fn key(&self) -> StreamKey {
        StreamKey::of_queue(self.0.key)
    }
}

impl<T> Deref for Stream<T> {
    type Target = Queue<T>;

    fn deref(&self) -> &Queue<T> {
        &self.0
    }
}

/// Device work that is not yet recorded. Made by [`Category::work`].
#[must_use = "nothing is recorded until `record`"]
#[derive(Clone, Copy, Debug)]
pub struct WorkBuilder<'c, 'a, T> {
    category: &'c Category,
    label: Label<'a>,
    work: Work,
    from_runtime: bool,
    urgency: Urgency,
    _time: PhantomData<T>,
}

impl<'c, 'a, T> WorkBuilder<'c, 'a, T> {
    #[inline(always)]
    pub(super) fn new(category: &'c Category, queue: QueueKey, name: Text<'a>) -> Self {
        let work = Work {
            queue,
            by_stream: false,
            needs_launch: false,
            start: 0,
            end: 0,
            correlation: None,
            reported_ticks: None,
            replay: None,
        };
        let label = Label {
            category: Some(category.name),
            name,
            args: &[],
        };
        Self {
            category,
            label,
            work,
            from_runtime: false,
            urgency: Urgency::CanWait,
            _time: PhantomData,
        }
    }

    /// Sets its arguments.
    #[inline(always)]
    pub fn args(mut self, args: &'a [Arg<'a>]) -> Self {
        self.label.args = args;
        self
    }

    /// Draws an arrow to it from the slice that [launches] this id. The two may be recorded in
    /// either order and on any threads, if the launch is at most 300 ms late.
    ///
    /// [launches]: crate::SliceBuilder::launches
    #[inline(always)]
    pub fn launched_by(mut self, id: impl Into<Option<CorrelationId>>) -> Self {
        self.work.correlation = id.into().map(CorrelationId::get);
        self
    }

    /// Whether it goes on the track of its launch's stream, not that of its queue.
    #[inline(always)]
    pub(crate) fn by_stream(mut self, by_stream: bool) -> Self {
        self.work.by_stream = by_stream;
        self
    }

    /// The work has ended by now, as a runtime says. A thread of the runtime cannot wait.
    #[inline(always)]
    pub(crate) fn reported_by_runtime(mut self, urgency: Urgency) -> Self {
        self.from_runtime = true;
        self.urgency = urgency;
        self
    }

    #[inline(always)]
    pub(crate) fn in_replay(mut self, replay: Option<ReplayKey>) -> Self {
        self.work.replay = replay;
        self
    }
}

impl<T: DeviceTime> WorkBuilder<'_, '_, T> {
    /// Records it. While the tracer is paused, only work whose launch was recorded is kept.
    #[inline]
    pub fn record(self, time: Range<T>) {
        let Category {
            spool, admitted, ..
        } = self.category;
        // A runtime reports late, and its hooks give out ids only while recording.
        let (needs_id, needs_launch) = if self.from_runtime {
            (spool.was_paused(), false)
        } else {
            (!spool.is_recording(), !spool.is_recording())
        };
        if !admitted || (needs_id && self.work.correlation.is_none()) {
            return;
        }
        let start = time.start.reading();
        let end = time.end.reading();
        let reported_ticks = self.from_runtime.then(|| spool.ticks());
        let kind = RecordKind::Work(Work {
            needs_launch,
            start,
            end,
            reported_ticks,
            ..self.work
        });
        spool.producer().event(
            &Record {
                kind,
                label: self.label,
            },
            self.urgency,
        );
    }
}
