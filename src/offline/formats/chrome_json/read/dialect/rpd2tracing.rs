//! The JSON that rpd2tracing makes of rpd's database. Each GPU is a pid, and each queue a tid.

use std::io;

use super::flows::Flows;
use super::{gpu_named, process_name};
use crate::event::{Unit, category};
use crate::offline::builder::SpanArgs;
use crate::offline::decimal;
use crate::offline::formats::chrome_json::read::layout::PidLayout;
use crate::offline::formats::chrome_json::read::raw_event::RawEvent;
use crate::offline::formats::deferred::Deferred;
use crate::offline::formats::left_out::BAD_EVENTS;
use crate::offline::formats::recording::{Clock, Entry, Recording, Row};
use crate::offline::formats::vocabulary::{self, HOST_WORK};

/// The kind of work, a call's parameters, or a marker's name again.
pub(super) const DESCRIPTION: &str = "desc";

pub(super) fn read(events: Deferred<RawEvent>, names: &PidLayout) -> io::Result<Recording> {
    let mut recording = Recording::new(Clock::SinceBoot);
    let mut flows = Flows::default();
    // These name no process, so they wait until the calls have.
    let mut samples = Deferred::<(Row, f64)>::default();
    events.replay(|_, event| {
        let Some(times) = event.times(&mut recording.left_out) else {
            return Ok(());
        };
        if flows.flow(&event, times.start)? {
            return Ok(());
        }
        let gpu = gpu_named(process_name(names, &event));
        if event.phase == "C" {
            for (name, value) in event.counters(&mut recording.left_out) {
                let name = if gpu.is_some() {
                    name
                } else {
                    format!("{name} ({})", event.pid)
                };
                samples.push(
                    (times.start, 0),
                    &(Row::Counter(gpu, name, Unit::Count), value),
                )?;
            }
            return Ok(());
        }
        let Some((pid, tid)) = decimal::whole(&event.pid).zip(decimal::whole(&event.tid)) else {
            let fault = || format!("the event at {} has no number for a pid or tid", event.time);
            recording.left_out.add_fault(BAD_EVENTS, fault);
            return Ok(());
        };
        let description = event.args.text(DESCRIPTION);
        let entry = |row, category: &str, name: &str, args| Entry {
            row,
            times,
            category: category.into(),
            name: name.into(),
            args,
        };
        let no_args = SpanArgs::default();
        match (gpu, description) {
            (Some(gpu), Some(kind)) if !kind.starts_with("UserMarker frame") => {
                let (category, name) = vocabulary::work(&kind, &event.name);
                flows.work(
                    &event,
                    times,
                    None,
                    entry(Row::Queue(gpu, tid), category, name, no_args),
                )
            }
            // A range or a graph's launch, drawn over its work.
            (Some(gpu), _) => {
                let row = Row::Other(Some(gpu), format!("Ranges of queue {tid}"));
                let range = entry(row, category::MARKER_PROJECTION, &event.name, no_args);
                flows.work(&event, times, None, range)
            }
            (None, description) => {
                let process = recording.process(pid)?;
                let (category, args) = match description.as_ref() == Some(&event.name) {
                    true => (category::MARKER_API, no_args),
                    false => (vocabulary::host_category(&event.name), event.args.clone()),
                };
                let slice = entry(Row::Thread(tid), category, &event.name, args);
                match category {
                    category::MARKER_API | HOST_WORK => recording.add(process, slice),
                    _ => flows.call(&event, times, process, slice),
                }
            }
        }
    })?;
    flows.finish(&mut recording)?;
    samples.replay(|time, (row, value)| {
        let process = recording.main_process()?;
        recording.sample(process, row, time, value)
    })?;
    Ok(recording)
}
