//! One launch of a graph, and the arguments that its pieces get from it.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::Plan;
use super::plan::Identity;
use crate::capture::Session;
use crate::capture::kernels::args::Args;
use crate::spool::Urgency;
use crate::spool::record::{Arg, Audience, Label, Record, RecordKind, ReplayKey, Text};

pub(crate) struct Replay {
    pub(crate) key: ReplayKey,
    /// It has no classes if the graph's nodes are not known.
    pub(super) plan: Arc<Plan>,
    /// False if it is not among those that `--graph-sample` picks.
    pub(crate) is_timed: bool,
    /// The outermost layers that the launch is inside of anyway. They are not drawn twice.
    layers_left_out: usize,
}

impl Replay {
    /// Call it on the launching thread.
    pub(crate) fn new(graph: u32, plan: Arc<Plan>, is_timed: bool) -> Self {
        static SERIALS: AtomicU32 = AtomicU32::new(0);
        let serial = SERIALS.fetch_add(1, Relaxed);
        let outer = plan.outer_layers.as_ref().filter(|_| is_timed);
        Self {
            key: ReplayKey { graph, serial },
            layers_left_out: outer.map_or(0, |layers| layers.count_open_again()),
            plan,
            is_timed,
        }
    }

    /// Adds a piece's node, stack and layers to its arguments.
    #[inline]
    pub(crate) fn describe<'a>(&self, piece: &'a Identity, session: &Session, args: &mut Args<'a>) {
        args.extend((piece.number).map(|number| Arg::new(session.graph_node, number)));
        args.extend((piece.stack).map(|stack| Arg::stack(session.stack_key, stack)));
        let Some(layers) = &piece.layers else { return };
        if let Some(text) = layers.text(self.layers_left_out, &session.layer_names) {
            args.push(Arg::text(session.graph_layer, text).meant_for(Audience::Layers));
            for range in &layers.ranges[self.layers_left_out..] {
                let instance = u64::from(piece.child) << u32::BITS | u64::from(range.serial);
                args.push(Arg::new(Text::EMPTY, instance).meant_for(Audience::Layers));
            }
        }
    }

    /// Tells the writer when it has all of the replay's work, and can draw the slices over it.
    pub(super) fn record_piece_count(&self, count: u32, session: &Session) {
        let serial = self.key.serial;
        let record = Record {
            kind: RecordKind::ReplayPieces { serial, count },
            label: Label::NONE,
        };
        let producer = session.recorder.spool.producer();
        producer.record(&record, Urgency::CannotWait);
    }
}
