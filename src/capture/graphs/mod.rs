//! Tells which node of a graph each kernel and copy of a replay is.
//!
//! No runtime says so. But a [`Graph`] is known from its making, and its [`plan`] sorts the nodes
//! into classes that look alike on the device. If a replay brings as many pieces of a class as the
//! plan has, then the order of the pieces tells their nodes, wherever the graph's edges fix it.
//!
//! The `hsa` source matches pieces as they are [`submitted`]. HIP's records come in any order, so
//! the `hip` source keeps them until all of a replay are [`reported`].

mod graph;
mod layers;
mod order;
mod plan;
mod replay;
pub(super) mod reported;
pub(super) mod submitted;
#[cfg(test)]
mod tests;

pub(super) use graph::{Graph, Node, NodeWork, Shape};
pub(super) use layers::{LayerNames, Layers};
pub(super) use plan::{ClassKey, Identity, Plan};
pub(super) use replay::Replay;
