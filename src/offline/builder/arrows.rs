//! Joins device work to its launch: the latest call of the same process and correlation id that
//! began before the work did.

use std::io::{self, Read, Write};

use super::Layout;
use super::span::{Position, SpanOrder};
use crate::event::{FlowId, TrackId, TrackKind};
use crate::offline::sort::{Sortable, Sorted, Sorter, read_words, write_words};

/// A span that has a correlation id.
pub(super) struct Correlated {
    pub(super) id: u64,
    pub(super) position: Position,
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
        let position = Position::read(input)?;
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
    span: Position,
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
        let span = Position::read(input)?;
        let [flow] = read_words(input)?;
        Ok(Self {
            span,
            flow: FlowId(flow),
        })
    }
}

/// The call of a process that work would now be joined to.
struct LatestCall {
    id: u64,
    position: Position,
    /// Set at its first work.
    flow: Option<FlowId>,
}

/// Gives both ends of every arrow, in the order of their spans. The flows of a process count up
/// from the id of its track.
pub(super) fn join(
    mut spans: Sorted<Correlated>,
    layout: &Layout,
    processes: &[TrackId],
    run_bytes: usize,
) -> io::Result<Sorted<ArrowEnd>> {
    let mut ends = Sorter::new(run_bytes);
    let mut last_flows: Vec<_> = processes.iter().map(|track| track.0).collect();
    let mut latest_calls: Vec<Option<LatestCall>> = processes.iter().map(|_| None).collect();
    while let Some(Correlated {
        id,
        position,
        track,
    }) = spans.next()?
    {
        let track = &layout.tracks[track];
        let latest = &mut latest_calls[track.process];
        latest.take_if(|call| call.id != id);
        if position.is_work {
            let Some(call) = latest else { continue };
            let flow = match call.flow {
                Some(flow) => flow,
                None => {
                    let last_flow = &mut last_flows[track.process];
                    *last_flow = last_flow.wrapping_add(1);
                    let flow = *call.flow.insert(FlowId(*last_flow));
                    ends.push(ArrowEnd {
                        span: call.position,
                        flow,
                    })?;
                    flow
                }
            };
            ends.push(ArrowEnd {
                span: position,
                flow,
            })?;
        } else if matches!(track.kind, TrackKind::Thread(_)) {
            // A driver's call inside the runtime's has the same id, and is not the launch.
            let is_inner = latest
                .as_ref()
                .is_some_and(|outer| position.start < outer.position.end);
            if !is_inner {
                *latest = Some(LatestCall {
                    id,
                    position,
                    flow: None,
                });
            }
        }
    }
    ends.finish()
}
