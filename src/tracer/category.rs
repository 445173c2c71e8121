//! Categories, through which everything is recorded, and their counters.

use std::fmt;
use std::sync::Arc;

use super::{CorrelationId, Device, OpenSlice, Queue, SliceBuilder, WorkBuilder};
use crate::event::Unit;
use crate::spool::record::{Arg, CounterKey, Label, Name, Record, RecordKind, Text, Time};
use crate::spool::{Spool, Urgency};
use crate::sys::clock::Timestamp;

/// A kind of event that can be turned off as a whole. Made by [`Tracer::category`].
///
/// Recording takes no lock, allocates nothing and makes no system call, except for a thread's first
/// event and when the writer falls behind. While the category is off it costs a branch.
///
/// An event keeps at most 32 arguments and 4,096 bytes of text that is not a [`Name`]; the rest is
/// cut. A thread can have 180 slices open; deeper ones are counted as lost.
///
/// [`Tracer::category`]: crate::Tracer::category
#[derive(Clone)]
pub struct Category {
    pub(super) spool: Arc<Spool>,
    pub(super) name: Name,
    pub(super) admitted: bool,
}

impl Category {
    pub(super) fn new(spool: &Arc<Spool>, name: &str, admitted: bool) -> Self {
        Self {
            spool: Arc::clone(spool),
            name: spool.intern(name),
            admitted,
        }
    }

    /// Whether an event would be recorded now. Ask before you compute costly arguments.
    #[inline(always)]
    pub fn is_enabled(&self) -> bool {
        self.admitted && self.spool.is_recording()
    }

    /// Whether the tracer's options let it in, whatever pauses there are.
    pub(crate) fn is_admitted(&self) -> bool {
        self.admitted
    }

    /// Another category, which is on whenever this one is.
    pub(crate) fn renamed(&self, name: &str) -> Self {
        Self::new(&self.spool, name, self.admitted)
    }

    /// Turns the category off for this handle alone.
    pub(crate) fn exclude(&mut self) {
        self.admitted = false;
    }

    /// Turns the category on for this handle alone.
    pub(crate) fn include(&mut self) {
        self.admitted = true;
    }

    /// Describes a slice or instant on the host.
    #[inline(always)]
    pub fn slice<'a>(&self, name: impl Into<Text<'a>>) -> SliceBuilder<'_, 'a> {
        SliceBuilder::new(self, name.into())
    }

    /// Ends a slice that [`SliceBuilder::begin`] began in this category, with more arguments.
    #[inline(always)]
    pub fn end(&self, slice: OpenSlice, args: &[Arg<'_>]) {
        slice.end(self, args);
    }

    /// Says what an open slice [launches](SliceBuilder::launches), for a call that knows it only
    /// as it ends. `None` withdraws a launch that has failed, so that its work is not missed.
    pub fn set_launch(&self, slice: &OpenSlice, id: impl Into<Option<CorrelationId>>) {
        slice.set_launch(self, id.into());
    }

    /// Describes a kernel, copy or other work of a device's queue.
    ///
    /// The report counts work of the categories `memory_copy` and `barrier` as such, and all other
    /// work as kernels.
    #[inline(always)]
    pub fn work<'a, T>(
        &self,
        queue: &Queue<T>,
        name: impl Into<Text<'a>>,
    ) -> WorkBuilder<'_, 'a, T> {
        WorkBuilder::new(self, queue.key, name.into())
    }

    /// A counter of the process. Equal names and units mean the same counter.
    pub fn counter(&self, name: &str, unit: Unit) -> Counter {
        self.counter_with(name, CounterKey { device: None, unit })
    }

    /// A counter that is shown with a device.
    pub fn device_counter<T>(&self, device: &Device<T>, name: &str, unit: Unit) -> Counter {
        self.counter_with(
            name,
            CounterKey {
                device: Some(device.number),
                unit,
            },
        )
    }

    pub(crate) fn counter_with(&self, name: &str, key: CounterKey) -> Counter {
        Counter {
            category: self.clone(),
            name: self.spool.intern(name),
            key,
        }
    }
}

impl fmt::Debug for Category {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Category")
            .field("enabled", &self.is_enabled())
            .finish_non_exhaustive()
    }
}

/// A value that changes over time, drawn as a graph.
#[derive(Clone, Debug)]
pub struct Counter {
    category: Category,
    name: Name,
    key: CounterKey,
}

impl Counter {
    /// The counter has this value from now on.
    #[inline]
    pub fn set(&self, value: f64) {
        if self.category.is_enabled() {
            self.sample(
                Time::Ticks(self.category.spool.ticks()),
                value,
                Urgency::CanWait,
            );
        }
    }

    /// The counter has this value from that time on.
    #[inline]
    pub fn set_at(&self, time: Timestamp, value: f64) {
        if self.category.is_enabled() {
            self.sample(Time::Nanos(time.as_nanos()), value, Urgency::CanWait);
        }
    }

    /// As [`Counter::set`], for a thread that must not be held up.
    pub(crate) fn set_without_waiting(&self, value: f64) {
        if self.category.is_enabled() {
            self.sample(
                Time::Ticks(self.category.spool.ticks()),
                value,
                Urgency::CannotWait,
            );
        }
    }

    #[inline]
    fn sample(&self, time: Time, value: f64, urgency: Urgency) {
        let record = Record {
            kind: RecordKind::Sample {
                time,
                counter: self.key,
                value,
            },
            label: Label::named(self.name),
        };
        self.category.spool.producer().event(&record, urgency);
    }
}
