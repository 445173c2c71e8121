//! From spans with ids, in any order, to the tracks, lanes and arrows of a trace.
//!
//! A format's reader adds each [`InputSpan`], and at the end says in a [`Layout`] what their tracks
//! are. Nothing is forgotten on the way, as the live timeline must: memory is bounded by sorting on
//! disk. The spans are sorted by time. Those with a correlation id are also sorted by that, which
//! brings each launch next to its work.

mod arrows;
mod emit;
mod span;
mod stamps;
#[cfg(test)]
mod tests;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;

pub(super) use span::{InputSpan, Scalar, Shape, SpanArgs};

use super::sort::Sorter;
use crate::event::{Process, Sink, TrackId, TrackKind, argument};
use arrows::Correlated;
use span::{SpanPosition, StoredSpan};
use stamps::StampSurvey;

const SPAN_RUN_BYTES: usize = 16 << 20;
const ARROW_RUN_BYTES: usize = 4 << 20;

/// What the tracks of the spans are, which a format may know only at its end.
#[derive(Default)]
pub(super) struct Layout {
    pub(super) processes: Vec<LayoutProcess>,
    /// By [`InputSpan::track`].
    pub(super) tracks: Vec<LayoutTrack>,
    /// Then nothing can have happened at 0. Other clocks may start with the trace.
    pub(super) clock_starts_at_boot: bool,
}

pub(super) struct LayoutProcess {
    pub(super) name: String,
    pub(super) process: Process,
    /// The numbers and names of its devices.
    pub(super) devices: Vec<(u16, String)>,
    /// How many events the file says that it lacks.
    pub(super) lost: u64,
}

pub(super) struct LayoutTrack {
    /// An index into [`Layout::processes`].
    pub(super) process: usize,
    /// The number of one of that process's devices.
    pub(super) device: Option<u16>,
    pub(super) kind: TrackKind,
    pub(super) name: String,
}

pub(super) struct TraceBuilder {
    spans: Sorter<StoredSpan>,
    correlated: Sorter<Correlated>,
    stamps: StampSurvey,
    arrow_run_bytes: usize,
    /// Ids derive from the content, so that they differ between files but not between readings.
    digest: DefaultHasher,
}

impl Default for TraceBuilder {
    fn default() -> Self {
        Self::with_run_bytes(SPAN_RUN_BYTES, ARROW_RUN_BYTES)
    }
}

impl TraceBuilder {
    fn with_run_bytes(spans: usize, arrows: usize) -> Self {
        Self {
            spans: Sorter::new(spans),
            correlated: Sorter::new(arrows),
            stamps: StampSurvey::default(),
            arrow_run_bytes: arrows,
            digest: DefaultHasher::new(),
        }
    }

    /// The argument `corr_id` joins device work to the call that launched it.
    pub(super) fn add(&mut self, start: u64, end: u64, span: &InputSpan) -> io::Result<()> {
        let position = SpanPosition {
            start,
            end,
            is_work: span.shape == Shape::Work,
            serial: self.spans.len(),
        };
        if let Some(id) = span.args.whole(argument::CORR_ID) {
            self.correlated.push(Correlated {
                id,
                position,
                track: span.track,
            })?;
        }
        self.stamps.note(span.track, start);
        let stored = StoredSpan::new(position, span)?;
        (start, &stored.bytes).hash(&mut self.digest);
        self.spans.push(stored)
    }

    /// Feeds the trace to `sink`. Equal input gives equal events, ids included.
    ///
    /// Returns how many spans were set aside, as their times cannot be true.
    pub(super) fn finish(self, layout: &Layout, sink: &mut dyn Sink) -> io::Result<u64> {
        let id_of = |(index, own): (usize, &LayoutProcess)| {
            let mut digest = self.digest.clone();
            let Process {
                pid,
                rank,
                realtime_offset,
                ..
            } = own.process;
            (index, pid, rank, realtime_offset).hash(&mut digest);
            // The importer gives the id 0 a meaning of its own.
            TrackId(digest.finish() | 1 << 62)
        };
        let ids: Vec<_> = layout.processes.iter().enumerate().map(id_of).collect();
        let stamps = self.stamps.finish(layout);
        let mut arrows = arrows::join(
            self.correlated.finish()?,
            &stamps,
            layout,
            &ids,
            self.arrow_run_bytes,
        )?;

        let mut emitter = emit::Emitter::new(layout, &ids, sink)?;
        let mut spans = self.spans.finish()?;
        let mut set_aside = 0;
        while let Some(stored) = spans.next()? {
            let span = stored.span()?;
            if !stamps.allow(span.track, stored.position) {
                set_aside += 1;
                continue;
            }
            let flow = arrows
                .next_with_key(&stored.position.order())?
                .map(|end| end.flow);
            emitter.span(stored.position, span, flow)?;
        }
        emitter.finish()?;
        Ok(set_aside)
    }
}
