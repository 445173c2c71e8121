//! A graph's nodes in classes, within which a source of device times cannot tell them apart.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::order::Order;
use super::{Graph, Layers, Node, NodeWork, Shape};
use crate::capture::options::DeviceSource;
use crate::capture::pointers::Direction;
use crate::spool::record::{Name, StackId};

/// What a source sees of a piece of work.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum ClassKey {
    /// HIP's records have no shape.
    Kernel(Option<Name>, Option<Shape>),
    Copy,
    Fill,
}

/// What is certain of a piece of work: all that the nodes which it may be have in common.
#[derive(Clone)]
pub(crate) struct Identity {
    pub(super) number: Option<u32>,
    pub(crate) work: NodeWork,
    pub(super) layers: Option<Arc<Layers>>,
    pub(super) stack: Option<StackId>,
    pub(super) child: u32,
}

impl Identity {
    fn of(number: u32, node: &Node) -> Self {
        Self {
            number: Some(number),
            work: node.work,
            layers: node.layers.clone(),
            stack: node.stack,
            child: node.child,
        }
    }

    /// The same for a piece that may be only a part of such a node, or no part of it.
    fn of_a_part(mut self) -> Self {
        self.number = None;
        if let NodeWork::Copy { bytes, .. } | NodeWork::Fill { bytes } = &mut self.work {
            *bytes = None;
        }
        self
    }

    fn either(self, other: Self) -> Self {
        let layers = (self.layers.zip(other.layers)).filter(|_| self.child == other.child);
        Self {
            number: None,
            work: agreed_work(self.work, other.work),
            layers: layers.and_then(|(ours, theirs)| Layers::common(&ours, &theirs)),
            stack: agreed(self.stack, other.stack),
            child: self.child,
        }
    }
}

fn agreed<T: PartialEq>(ours: Option<T>, theirs: Option<T>) -> Option<T> {
    ours.filter(|ours| Some(ours) == theirs.as_ref())
}

fn agreed_work(ours: NodeWork, theirs: NodeWork) -> NodeWork {
    use NodeWork::{Copy, Fill, Kernel, Nothing};
    let bytes = agreed(ours.bytes(), theirs.bytes());
    match (ours, theirs) {
        (
            Kernel {
                name,
                shape,
                dynamic_lds_bytes,
            },
            Kernel {
                shape: their_shape,
                dynamic_lds_bytes: their_lds_bytes,
                ..
            },
        ) => Kernel {
            name,
            shape: agreed(shape, their_shape),
            dynamic_lds_bytes: agreed(dynamic_lds_bytes, their_lds_bytes),
        },
        (Copy { direction: a, .. }, Copy { direction: b, .. }) => Copy {
            direction: agreed(a, b),
            bytes,
        },
        (Fill { .. }, Fill { .. }) => Fill { bytes },
        _ => Nothing,
    }
}

/// Nodes that may run in any order among themselves, or one node.
struct Group {
    /// The class's measure up to the end of this group.
    end: u64,
    identity: Identity,
}

pub(super) struct Class {
    /// In the order in which they run.
    groups: Vec<Group>,
    /// Of a piece whose place in the class is not known.
    pub(super) any: Identity,
    /// Its measure is bytes, and not pieces, as a copy or fill can be cut into several.
    counts_bytes: bool,
    /// It has a copy that the CPU may do, so its pieces cannot be counted off.
    pub(super) has_host_copy: bool,
}

impl Class {
    fn new(members: &[u32], graph: &Graph, order: &Order, source: DeviceSource) -> Option<Self> {
        let node = |number: &u32| &graph.nodes[*number as usize];
        let identity = |members: &[u32]| {
            let each = members
                .iter()
                .map(|number| Identity::of(*number, node(number)));
            each.reduce(Identity::either)
        };
        let mut works = members.iter().map(|number| node(number).work);
        let counts_bytes =
            source == DeviceSource::Hsa && works.clone().all(|work| work.bytes().is_some());
        let mut end = 0u64;
        let mut groups = Vec::new();
        for group in order.groups(members) {
            for number in &members[group.clone()] {
                let bytes = node(number).work.bytes().filter(|_| counts_bytes);
                end = end.saturating_add(bytes.unwrap_or(1));
            }
            let identity = identity(&members[group])?;
            groups.push(Group { end, identity });
        }
        Some(Self {
            groups,
            any: identity(members)?.of_a_part(),
            counts_bytes,
            has_host_copy: works.any(|work| {
                matches!(work, NodeWork::Copy { direction, .. } if direction == Some(Direction::ON_HOST))
            }),
        })
    }

    /// What one piece adds to the class.
    #[inline]
    pub(super) fn measure(&self, bytes: Option<u64>) -> u64 {
        bytes.filter(|_| self.counts_bytes).unwrap_or(1)
    }

    /// The measure of one replay.
    pub(super) fn total(&self) -> u64 {
        self.groups.last().map_or(0, |group| group.end)
    }

    /// Of the piece that comes after `before` of the class's measure.
    #[inline]
    pub(super) fn identity_at(&self, before: u64) -> &Identity {
        // In a chain of kernels, each group is one piece.
        let single = (self.groups.get(before as usize)).filter(|group| group.end == before + 1);
        let search = || (self.groups).get(self.groups.partition_point(|group| group.end <= before));
        let group = single.or_else(search).filter(|_| !self.has_host_copy);
        group.map_or(&self.any, |group| &group.identity)
    }
}

#[derive(Default)]
pub(crate) struct Plan {
    pub(super) classes: Vec<Class>,
    by_key: FxHashMap<ClassKey, u32>,
    pub(super) is_chain: bool,
    /// It has a node that HIP may run as a command of its own, between its batches of packets.
    pub(super) has_commands: bool,
    /// The ranges that are around all nodes that have any.
    pub(super) outer_layers: Option<Arc<Layers>>,
    /// The nodes that give the device work.
    pub(super) working_nodes: usize,
}

impl Plan {
    pub(crate) fn new(graph: &Graph, source: DeviceSource) -> Self {
        let order = Order::of(graph);
        let mut members = FxHashMap::<ClassKey, Vec<u32>>::default();
        for &number in &order.nodes {
            let node = &graph.nodes[number as usize];
            let key = match node.work {
                NodeWork::Nothing => continue,
                _ if !node.is_enabled || node.work.bytes() == Some(0) => continue,
                NodeWork::Kernel { name, shape, .. } => {
                    ClassKey::Kernel(name, shape.filter(|_| source == DeviceSource::Hsa))
                }
                NodeWork::Copy { .. } => ClassKey::Copy,
                NodeWork::Fill { .. } => ClassKey::Fill,
            };
            members.entry(key).or_default().push(number);
        }
        let mut layers = graph.nodes.iter().filter_map(|node| node.layers.as_ref());
        let first = layers.next().cloned();
        let mut plan = Self {
            is_chain: graph.is_chain(),
            has_commands: (graph.nodes.iter())
                .any(|node| matches!(node.work, NodeWork::Nothing | NodeWork::Copy { .. })),
            outer_layers: layers.fold(first, |outer, next| Layers::common(&outer?, next)),
            ..Self::default()
        };
        for (key, members) in members {
            if let Some(class) = Class::new(&members, graph, &order, source) {
                plan.by_key.insert(key, plan.classes.len() as u32);
                plan.classes.push(class);
                plan.working_nodes += members.len();
            }
        }
        plan
    }

    pub(crate) fn has_kernels(&self) -> bool {
        (self.by_key.keys()).any(|key| matches!(key, ClassKey::Kernel(..)))
    }

    /// HIP waits for the stream before such a copy, inside the launch.
    pub(crate) fn has_host_copy(&self) -> bool {
        (self.class_of(ClassKey::Copy)).is_some_and(|index| self.classes[index].has_host_copy)
    }

    /// The index of a piece's class.
    #[inline]
    pub(super) fn class_of(&self, key: ClassKey) -> Option<usize> {
        self.by_key.get(&key).map(|&index| index as usize)
    }
}
