//! roctx marks, ranges and names, however the program's call reached us.

mod names;
mod ranges;
mod triggers;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, PoisonError};

use crossbeam_utils::sync::ShardedLock;

pub(super) use names::{name_agent, name_device, name_stream, name_thread};
pub(super) use ranges::{Issuer, LooseRange, RangeId, pop, push, start, stop};

use super::Session;
use super::global::Global;
use crate::event::category;
use crate::spool::record::Arg;
use crate::tracer::{Category, SliceBuilder, Source};
use triggers::Triggers;

static MARKERS: Global<Markers> = Global::new();
/// Those of a trace that has started late, and so may end and be freed.
static LATE: LazyLock<ShardedLock<Option<Markers>>> = LazyLock::new(ShardedLock::default);
/// Spares a program that is not traced the lock.
static HAS_LATE: AtomicBool = AtomicBool::new(false);

pub(crate) struct Markers {
    session: Arc<Session>,
    category: Category,
    triggers: Triggers,
    started: ranges::Started,
    device_names: names::DeviceNames,
}

pub(super) fn source(session: &'static Arc<Session>) -> &'static dyn Source {
    MARKERS.install(Markers::new(session))
}

/// Has markers recorded by these, or by none.
pub(super) fn set_late(markers: Option<Markers>) {
    HAS_LATE.store(markers.is_some(), Relaxed);
    *LATE.write().unwrap_or_else(PoisonError::into_inner) = markers;
}

impl Source for Markers {
    /// Markers need no runtime, but the names that the program gave its GPUs have waited for one.
    fn start(&self) {
        names::show_device_names(self);
    }
}

impl Markers {
    /// It closes the gates that the program has to open.
    pub(super) fn new(session: &Arc<Session>) -> Self {
        Self {
            session: Arc::clone(session),
            category: session.recorder.category(category::MARKER_API),
            triggers: Triggers::new(&session.recorder.spool, &session.options),
            started: ranges::Started::default(),
            device_names: names::DeviceNames::default(),
        }
    }

    /// Those of the tool library's own trace. `None` before that has started, and after its end.
    #[inline]
    pub(super) fn of_the_run() -> Option<&'static Self> {
        MARKERS.get().filter(|markers| markers.session.is_open())
    }

    /// Gives `body` those, or else those of a late trace.
    #[inline]
    pub(super) fn with_current<T>(body: impl FnOnce(Option<&Self>) -> T) -> T {
        if !HAS_LATE.load(Relaxed) {
            return body(Self::of_the_run());
        }
        // They change only between traces, so there is nothing to wait for while they do.
        let late = LATE.try_read().ok();
        let markers = late.as_deref().and_then(Option::as_ref);
        body(markers.filter(|markers| markers.session.is_open()))
    }

    fn range<'a>(&self, name: &'a str, args: &'a [Arg<'a>]) -> SliceBuilder<'_, 'a> {
        self.category.slice(name).args(args).projected()
    }

    pub(super) fn category(&self) -> &Category {
        &self.category
    }
}

pub(super) fn mark(markers: &Markers, name: &str) {
    markers.category.slice(name).instant();
}

/// `roctxProfilerResume` if `on`, else `roctxProfilerPause`. They act on the whole process,
/// whichever thread they name.
pub(super) fn ask_for_recording(markers: &Markers, on: bool) {
    markers
        .triggers
        .program_asks(&markers.session.recorder.spool, on);
}
