//! Joins device work to its launch: the latest call of the same process and correlation id that
//! began before the work did.

use std::io::{self, Read, Write};

use super::Layout;
use super::span::{SpanOrder, SpanPosition};
use super::stamps::PossibleStamps;
use crate::event::{FlowId, TrackId, TrackKind};
use crate::offline::sort::{Sortable, Sorted, Sorter, read_words, write_words};

/// A span that has a correlation id.
pub(super) struct Correlated {
    pub(super) id: u64,
    pub(super) position: SpanPosition,
    pub(super) track: usize,
}

impl Sortable for Correlated {
    type Key = (u64, SpanOrder);

    /// Work comes before a call that starts with it: Perfetto drops an arrow that does not point
    /// forward.
    fn key(&self) -> Self::Key {
        (self.id, self.position.order())
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        self.position.write(out)?;
        write_words([self.id, self.track as u64], out)
    }

    fn read(input: &mut impl Read) -> io::Result<Self> {
        let position = SpanPosition::read(input)?;
        let [id, track] = read_words(input)?;
        Ok(Self {
            id,
            position,
            track: track as usize,
        })
    }
}

/// Says that an arrow starts or ends at a span.
pub(super) struct ArrowEnd {
    span: SpanPosition,
    pub(super) flow: FlowId,
}

impl Sortable for ArrowEnd {
    type Key = SpanOrder;

    fn key(&self) -> SpanOrder {
        self.span.order()
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        self.span.write(out)?;
        write_words([self.flow.0], out)
    }

    fn read(input: &mut impl Read) -> io::Result<Self> {
        let span = SpanPosition::read(input)?;
        let [flow] = read_words(input)?;
        Ok(Self {
            span,
            flow: FlowId(flow),
        })
    }
}

/// What one process has shown so far of the correlation id in hand.
#[derive(Clone, Default)]
struct Join {
    id: u64,
    has_work: bool,
    /// The call that work would now be joined to.
    call: Option<SpanPosition>,
    /// That call's flow, once it is known to be a launch.
    flow: Option<FlowId>,
}

/// Gives both ends of every arrow, in the order of their spans. The flows of a process count up
/// from the id of its track.
pub(super) fn join(
    mut spans: Sorted<Correlated>,
    stamps: &PossibleStamps,
    layout: &Layout,
    processes: &[TrackId],
    run_bytes: usize,
) -> io::Result<Sorted<ArrowEnd>> {
    let mut ends = Sorter::new(run_bytes);
    let mut last_flows: Vec<_> = processes.iter().map(|track| track.0).collect();
    let mut joins = vec![Join::default(); processes.len()];
    while let Some(Correlated {
        id,
        position,
        track,
    }) = spans.next()?
    {
        if !stamps.allow(track, position) {
            continue;
        }
        let track = &layout.tracks[track];
        let join = &mut joins[track.process];
        if join.id != id {
            *join = Join {
                id,
                ..Join::default()
            };
        }
        // A driver's call inside the runtime's has the same id, and is not the launch.
        let is_inner = join.call.is_some_and(|outer| position.start < outer.end);
        if position.is_work {
            join.has_work = true;
        } else if matches!(track.kind, TrackKind::Thread(_)) && !is_inner {
            join.call = Some(position);
            join.flow = None;
        }
        // A call is a launch even if a skewed clock puts its work before it, with no arrow.
        if let (Some(call), true, None) = (join.call, join.has_work, join.flow) {
            let last_flow = &mut last_flows[track.process];
            *last_flow = last_flow.wrapping_add(1);
            let flow = *join.flow.insert(FlowId(*last_flow));
            ends.push(ArrowEnd { span: call, flow })?;
        }
        if let Some(flow) = join.flow.filter(|_| position.is_work) {
            ends.push(ArrowEnd {
                span: position,
                flow,
            })?;
        }
    }
    ends.finish()
}
