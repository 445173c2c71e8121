//! The Chrome JSON of XLA, rocprof v1 and rpd2tracing.
//!
//! Their events have no category. What an event is follows from the names of its process and thread,
//! which may come anywhere in the file, so such events wait on disk until its end.

mod flows;
mod rocprof_v1;
mod rpd2tracing;
mod xla;

use std::io;

use super::layout::PidLayout;
use super::raw_event::RawEvent;
use crate::offline::formats::deferred::Deferred;
use crate::offline::formats::recording::Recording;

/// The categories of the flows from a launch to its work.
const LAUNCH_FLOWS: [&str; 2] = ["DataFlow", "api_op"];

#[derive(Default)]
pub(super) struct Uncategorised {
    events: Deferred<RawEvent>,
    /// Whether an event has had the argument that gives its tool away.
    has_exact_times: bool,
    has_descriptions: bool,
    rocprof_v1: rocprof_v1::Survey,
    xla: xla::Survey,
}

pub(super) enum Reading {
    Recording(Box<Recording>),
    OfNoKnownTool(Deferred<RawEvent>),
}

impl Uncategorised {
    pub(super) fn wants(event: &RawEvent) -> bool {
        match event.phase.as_str() {
            "X" | "i" | "I" | "C" => event.category.is_empty(),
            "s" | "t" | "f" => LAUNCH_FLOWS.contains(&event.category.as_str()),
            _ => false,
        }
    }

    pub(super) fn push(&mut self, event: &RawEvent) -> io::Result<()> {
        self.has_exact_times |= event.args.has(rocprof_v1::START);
        self.has_descriptions |= event.args.has(rpd2tracing::DESCRIPTION);
        self.rocprof_v1.note(event);
        self.xla.note(event);
        self.events.push((0, 0), event)
    }

    /// Reads the events as the tool that wrote them means them.
    pub(super) fn finish(self, names: &PidLayout) -> io::Result<Reading> {
        let has_process = |fits: fn(&str) -> bool| names.process_names().any(|it| fits(it.1));
        let recording = if has_process(|name| xla::gpu_named(name).is_some()) {
            xla::read(self.events, &self.xla, names)?
        } else if self.has_exact_times && has_process(rocprof_v1::is_section) {
            rocprof_v1::read(self.events, &self.rocprof_v1, names)?
        } else if self.has_descriptions && has_process(|name| gpu_named(name).is_some()) {
            rpd2tracing::read(self.events, names)?
        } else {
            return Ok(Reading::OfNoKnownTool(self.events));
        };
        Ok(Reading::Recording(Box::new(recording)))
    }
}

/// From a process's name such as `GPU2`.
fn gpu_named(name: &str) -> Option<u16> {
    name.rsplit_once("GPU")?.1.parse().ok()
}

fn process_name<'a>(names: &'a PidLayout, event: &RawEvent) -> &'a str {
    names.given_name(&event.pid, None).unwrap_or_default()
}
