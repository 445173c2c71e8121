//! Slices by total time: flat for each category, or as a tree under the ranges.

use std::cmp::Reverse;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::event::category;
use crate::offline::analysis::collect::{Moved, SpanCollector};
use crate::offline::analysis::distribution::{Distribution, Statistics};
use crate::offline::analysis::names::{NameId, SliceNames, as_text};
use crate::offline::analysis::span::Span;

const MAX_BRANCHES: usize = 30_000;
const MAX_TREE_DEPTH: u32 = 32;
/// These come first, in this order.
const KNOWN_CATEGORIES: [&str; 5] = [
    category::KERNEL_DISPATCH,
    category::MEMORY_COPY,
    category::HIP_API,
    category::HSA_API,
    category::MARKER_API,
];

#[derive(Debug, Serialize)]
pub(crate) struct CategoryTable {
    pub category: String,
    pub count: u64,
    pub total_ns: u64,
    pub rows: Vec<TableRow>,
}

#[derive(Debug, Serialize)]
pub(crate) struct TableRow {
    pub name: String,
    #[serde(flatten)]
    pub statistics: Statistics,
    /// Of the copies that say how much they moved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes_per_second: Option<f64>,
}

pub(super) fn flat(trace: &SpanCollector) -> Vec<CategoryTable> {
    let SpanCollector {
        names, durations, ..
    } = trace;
    let mut categories = FxHashMap::<&str, Vec<TableRow>>::default();
    for (id, durations) in (0..).map(NameId).zip(durations) {
        let statistics = durations.statistics();
        if statistics.count > 0 {
            let name = names.text(id);
            let rows = categories.entry(&names[id].category).or_default();
            let moved = trace.moved.get(&id);
            rows.push(TableRow {
                name,
                statistics,
                bytes: moved.map(|moved| moved.bytes),
                bytes_per_second: moved.and_then(Moved::bytes_per_second),
            });
        }
    }
    let table = |(category, mut rows): (&str, Vec<TableRow>)| {
        rows.sort_by(|a, b| {
            (b.statistics.total_ns, &a.name).cmp(&(a.statistics.total_ns, &b.name))
        });
        let totals = rows.iter().map(|row| row.statistics.total_ns);
        CategoryTable {
            category: category.to_owned(),
            count: rows.iter().map(|row| row.statistics.count).sum(),
            total_ns: totals.fold(0, u64::saturating_add),
            rows,
        }
    };
    let mut tables: Vec<_> = categories.into_iter().map(table).collect();
    tables.sort_by_cached_key(|table| {
        let known = KNOWN_CATEGORIES.iter().position(|k| *k == table.category);
        (known.unwrap_or(usize::MAX), table.category.clone())
    });
    tables
}

pub(super) type BranchId = u32;
pub(super) const ROOT: BranchId = 0;
/// Stands for every range that did not fit, and takes what is under them.
const LEFT_OUT: BranchId = 1;

/// The slices of one name under one chain of ranges.
#[derive(Debug, Serialize)]
pub(crate) struct Branch {
    /// Shared, as a long name can be under thousands of ranges.
    #[serde(serialize_with = "as_text")]
    pub name: Rc<str>,
    #[serde(serialize_with = "as_text")]
    pub category: Rc<str>,
    #[serde(flatten)]
    pub statistics: Statistics,
    /// The total of the device work that it is, or that was launched inside it.
    pub device_ns: u64,
    pub children: Vec<Branch>,
}

#[derive(Clone, Default)]
struct TreeNode {
    name: NameId,
    depth: u32,
    durations: Distribution,
    device_ns: u64,
    children: Vec<BranchId>,
}

pub(super) struct Tree {
    nodes: Vec<TreeNode>,
    ids: FxHashMap<(BranchId, NameId), BranchId>,
    pub overflowed: bool,
}

impl Tree {
    pub fn new() -> Self {
        let mut nodes = vec![TreeNode::default(); 2];
        nodes[LEFT_OUT as usize].depth = MAX_TREE_DEPTH;
        Self {
            nodes,
            ids: FxHashMap::default(),
            overflowed: false,
        }
    }

    fn branch(&mut self, parent: BranchId, name: NameId) -> BranchId {
        let known = self.ids.get(&(parent, name)).copied();
        known.unwrap_or_else(|| self.grow(parent, name))
    }

    pub fn add(&mut self, parent: BranchId, span: &Span) -> BranchId {
        let id = self.branch(parent, span.name);
        self.nodes[id as usize].durations.add(span.duration());
        id
    }

    /// A graph's layers took no time on the host, so they get only that of their work.
    pub fn add_work(&mut self, parent: BranchId, layers: &[NameId], span: &Span) {
        let parent = (layers.iter()).fold(parent, |outer, &layer| self.branch(outer, layer));
        let id = self.add(parent, span);
        let total = &mut self.nodes[id as usize].device_ns;
        *total = total.saturating_add(span.duration());
    }

    fn grow(&mut self, parent: BranchId, name: NameId) -> BranchId {
        let depth = self.nodes[parent as usize].depth + 1;
        if depth > MAX_TREE_DEPTH || self.nodes.len() >= MAX_BRANCHES {
            self.overflowed = true;
            return LEFT_OUT;
        }
        let id = self.nodes.len() as BranchId;
        self.nodes.push(TreeNode {
            name,
            depth,
            ..TreeNode::default()
        });
        self.nodes[parent as usize].children.push(id);
        self.ids.insert((parent, name), id);
        id
    }

    pub fn branches(&self, names: &SliceNames) -> Vec<Branch> {
        self.under(ROOT, names)
    }

    fn under(&self, parent: BranchId, names: &SliceNames) -> Vec<Branch> {
        let branch = |&id: &BranchId| {
            let node = &self.nodes[id as usize];
            let children = self.under(id, names);
            let below = children.iter().map(|child| child.device_ns);
            Branch {
                name: Rc::clone(&names[node.name].text),
                category: Rc::clone(&names[node.name].category),
                statistics: node.durations.statistics(),
                device_ns: below.fold(node.device_ns, u64::saturating_add),
                children,
            }
        };
        let children = &self.nodes[parent as usize].children;
        let mut branches: Vec<_> = children.iter().map(branch).collect();
        branches.sort_by_key(|branch| Reverse(branch.statistics.total_ns.max(branch.device_ns)));
        branches
    }
}
