//! roctx marks, ranges and names, however the program's call reached us.

mod names;
mod ranges;
mod triggers;

use std::sync::Arc;

pub(super) use names::{name_agent, name_device, name_stream, name_thread};
pub(super) use ranges::{Issuer, LooseRange, RangeId, pop, push, start, stop};

use super::Session;
use super::global::Global;
use crate::event::category;
use crate::tracer::{Category, SliceBuilder, Source};
use triggers::Triggers;

static MARKERS: Global<Markers> = Global::new();

pub(crate) struct Markers {
    session: &'static Session,
    category: Category,
    triggers: Triggers,
    started: ranges::Started,
    device_names: names::DeviceNames,
}

pub(super) fn source(session: &'static Arc<Session>) -> &'static dyn Source {
    MARKERS.install(Markers {
        session,
        category: session.recorder.category(category::MARKER_API),
        triggers: Triggers::new(&session.recorder.spool, &session.options),
        started: ranges::Started::default(),
        device_names: names::DeviceNames::default(),
    })
}

impl Source for Markers {
    /// Markers need no runtime, but the names that the program gave its GPUs have waited for one.
    fn start(&self) {
        names::show_device_names(self);
    }
}

impl Markers {
    /// `None` before this process has started its trace, and after that has ended.
    #[inline]
    pub(super) fn current() -> Option<&'static Self> {
        MARKERS.get().filter(|markers| markers.session.is_open())
    }

    fn range<'a>(&self, name: &'a str) -> SliceBuilder<'_, 'a> {
        self.category.slice(name).projected()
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
