//! Draws each replay of a graph over its work, and with it the graph's layers: the ranges that
//! were open when that work was captured.

use std::collections::BTreeMap;

use arrayvec::ArrayVec;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Emit;
use super::projection::{DeviceSpan, Extent};
use super::tracks::{TrackKey, Tracks};
use crate::event::{Argument, argument, category};
use crate::spool::record::{MAX_PROJECTED_DEPTH, ReplayKey};

/// One more, and the oldest is drawn over the work that it has.
const MAX_REPLAYS: usize = 8192;
/// What the layers of the unfinished replays may take. Further ones are not drawn.
const MAX_LAYER_BYTES: usize = 1 << 20;

/// What a piece of work says of its layers; see [`crate::spool::record::Audience::Layers`].
#[derive(Default)]
pub(super) struct PieceLayers<'a> {
    pub(super) names: &'a str,
    instances: ArrayVec<u64, MAX_PROJECTED_DEPTH>,
}

impl PieceLayers<'_> {
    /// Only a damaged record has more than fit.
    #[inline]
    pub(super) fn add_instance(&mut self, instance: u64) {
        let _ = self.instances.try_push(instance);
    }
}

/// A kernel or copy of a replay, which has just been emitted.
pub(super) struct Piece<'a> {
    pub(super) key: ReplayKey,
    pub(super) correlation: Option<u64>,
    pub(super) span: DeviceSpan,
    pub(super) layers: &'a PieceLayers<'a>,
    /// How many ranges were open at the replay's launch. Its layers are drawn below those.
    pub(super) depth: u8,
}

#[derive(Serialize, Deserialize)]
struct Layer {
    name: Box<str>,
    depth: u8,
    extent: Extent,
}

impl Layer {
    fn bytes(&self) -> usize {
        size_of::<Self>() + self.name.len()
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Replay {
    graph: u32,
    correlation: Option<u64>,
    pieces: u32,
    expected_pieces: Option<u32>,
    extent: Extent,
    /// In the order of their first work.
    layers: Vec<Layer>,
    /// By instance, its index in `layers`, or `None` if it found no room.
    instances: FxHashMap<u64, Option<u32>>,
}

impl Replay {
    fn is_whole(&self) -> bool {
        self.expected_pieces == Some(self.pieces)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Replays {
    /// By serial.
    unfinished: BTreeMap<u32, Replay>,
    layer_bytes: usize,
    /// Layers that were not drawn.
    pub(super) evicted: u64,
}

impl Replays {
    pub(super) fn expect(
        &mut self,
        serial: u32,
        pieces: u32,
        tracks: &mut Tracks,
        out: &mut impl Emit,
    ) {
        let replay = self.unfinished.entry(serial).or_default();
        replay.expected_pieces = Some(pieces);
        let whole = replay.is_whole().then_some(serial);
        self.emit_whole_and_excess(whole, tracks, out);
    }

    #[inline]
    pub(super) fn add(&mut self, piece: &Piece<'_>, tracks: &mut Tracks, out: &mut impl Emit) {
        let replay = self.unfinished.entry(piece.key.serial).or_default();
        replay.graph = piece.key.graph;
        replay.correlation = piece.correlation;
        replay.pieces = replay.pieces.wrapping_add(1);
        replay.extent.cover(piece.span);
        for (level, &instance) in piece.layers.instances.iter().enumerate() {
            let index = *replay.instances.entry(instance).or_insert_with(|| {
                let name = piece.layers.names.split('\n').nth(level);
                let layer = Layer {
                    name: name.unwrap_or_default().into(),
                    depth: piece.depth.saturating_add(level as u8),
                    extent: Extent::default(),
                };
                if self.layer_bytes + layer.bytes() > MAX_LAYER_BYTES {
                    self.evicted += 1;
                    return None;
                }
                self.layer_bytes += layer.bytes();
                replay.layers.push(layer);
                Some(replay.layers.len() as u32 - 1)
            });
            if let Some(layer) = index.and_then(|index| replay.layers.get_mut(index as usize)) {
                layer.extent.cover(piece.span);
            }
        }
        let whole = replay.is_whole().then_some(piece.key.serial);
        self.emit_whole_and_excess(whole, tracks, out);
    }

    #[inline]
    fn emit_whole_and_excess(
        &mut self,
        whole: Option<u32>,
        tracks: &mut Tracks,
        out: &mut impl Emit,
    ) {
        if let Some(replay) = whole.and_then(|serial| self.unfinished.remove(&serial)) {
            self.emit(&replay, tracks, out);
        }
        if self.unfinished.len() > MAX_REPLAYS
            && let Some((_, oldest)) = self.unfinished.pop_first()
        {
            self.emit(&oldest, tracks, out);
        }
    }

    pub(super) fn emit_all(&mut self, tracks: &mut Tracks, out: &mut impl Emit) {
        for replay in std::mem::take(&mut self.unfinished).values() {
            self.emit(replay, tracks, out);
        }
    }

    #[inline(never)]
    fn emit(&mut self, replay: &Replay, tracks: &mut Tracks, out: &mut impl Emit) {
        let graph = Argument::new(argument::GRAPH_ID, replay.graph);
        let launch = (replay.correlation).map(|id| Argument::new(argument::CORR_ID, id));
        let args: ArrayVec<_, 2> = launch.into_iter().chain([graph]).collect();
        let name = format!("Graph {}", replay.graph);
        let label = (category::GRAPH_REPLAY, name.as_str(), args.as_slice());
        replay.extent.draw(label, TrackKey::Replays, tracks, out);
        for layer in &replay.layers {
            self.layer_bytes = self.layer_bytes.saturating_sub(layer.bytes());
            let label = (category::MARKER_PROJECTION, &*layer.name, &[graph][..]);
            let depth = layer.depth;
            let track = |device| TrackKey::Projection { device, depth };
            layer.extent.draw(label, track, tracks, out);
        }
    }
}
