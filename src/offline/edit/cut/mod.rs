//! Takes a part of a trace, in three passes: find its edges, find what it refers to, and copy.
//!
//! Slices are kept whole or not at all. Their durations stay true, and so does their order in the
//! file, which settles ties.

mod part;
mod selection;
mod survey;

use anyhow::ensure;

pub(crate) use self::selection::{
    Edge, Occurrences, RangeChoice, Selection, TimePoint, TimeSelection,
};
use self::survey::Survey;
use super::{Pass, Rereadable};
use crate::event::{Event, Report, Sink, TrackId};
use part::{KeptPart, SliceRole};

pub(crate) struct Kept {
    pub(crate) report: Report,
    /// The first event of the whole trace.
    pub(crate) trace_start: u64,
    /// A line for a user who may have meant more.
    pub(crate) remark: Option<String>,
}

pub(crate) fn cut(
    input: &impl Rereadable,
    selection: &Selection,
    out: &mut dyn Sink,
) -> anyhow::Result<Kept> {
    let mut survey = Survey::new(selection);
    input.feed(&mut Pass(|event: Event<'_>| survey.note(event)))?;
    let mut parts: Vec<_> = (survey.windows()?.into_iter())
        .map(|window| window.map(KeptPart::new))
        .collect();

    let table = &survey.overview.table;
    input.feed(&mut Pass(|event: Event<'_>| {
        let track = table.find(track_of(event))?;
        if let Some(part) = &mut parts[track.process] {
            part.prepare(event, SliceRole::of(track));
        }
        Ok(())
    }))?;
    for part in &mut parts {
        part.take_if(|part| part.is_empty());
    }
    ensure!(
        parts.iter().any(Option::is_some),
        "nothing happens in that part of the trace{}",
        survey.extent_hint()
    );

    input.feed(&mut Pass(|event: Event<'_>| {
        let track = table.find(track_of(event))?;
        match &mut parts[track.process] {
            Some(part) => part.copy(event, SliceRole::of(track), out),
            None => Ok(()),
        }
    }))?;
    out.flush()?;
    let mut total = Report::default();
    for part in parts.into_iter().flatten() {
        total.absorb(part.into_report());
    }
    Ok(Kept {
        report: total,
        trace_start: survey.overview.extent.0.map_or(0, |extent| extent.0),
        remark: survey.remark(),
    })
}

fn track_of(event: Event<'_>) -> TrackId {
    match event {
        Event::Track(track) => track.id,
        Event::Slice(slice) | Event::Instant(slice) => slice.track,
        Event::Sample(sample) => sample.track,
        Event::TrackClosed(track) | Event::Finished(track, _) => track,
    }
}
