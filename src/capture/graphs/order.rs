//! How far a graph's edges fix the order in which its nodes run.

use std::ops::Range;

use super::Graph;

/// In a larger graph with branches no order is worked out, as that takes a bit for each pair of nodes.
const MAX_BRANCHED_NODES: usize = 1 << 14;
const WORD_BITS: usize = u64::BITS as usize;

pub(super) struct Order {
    /// The nodes, each after all that it depends on.
    pub(super) nodes: Vec<u32>,
    dependencies: Dependencies,
}

enum Dependencies {
    /// Each node depends on all before it.
    Chain,
    /// For each node a row of bits, with those set that it depends on, directly or not.
    Branched {
        bits: Vec<u64>,
        row_words: usize,
    },
    Unknown,
}

impl Order {
    pub(super) fn of(graph: &Graph) -> Self {
        let count = graph.len();
        let mut edges = graph.edges.clone();
        edges.sort_unstable();
        let followers = |node: u32| {
            let from_here = &edges[edges.partition_point(|edge| edge.0 < node)..];
            let own = from_here.iter().take_while(move |edge| edge.0 == node);
            own.map(|edge| edge.1)
        };
        let mut waits_for = vec![0u32; count];
        edges
            .iter()
            .for_each(|edge| waits_for[edge.1 as usize] += 1);
        let mut nodes: Vec<u32> = (0..count as u32)
            .filter(|&node| waits_for[node as usize] == 0)
            .collect();
        let mut done = 0;
        while let Some(&node) = nodes.get(done) {
            done += 1;
            for next in followers(node) {
                waits_for[next as usize] -= 1;
                nodes.extend((waits_for[next as usize] == 0).then_some(next));
            }
        }

        let dependencies = if graph.is_chain() {
            Dependencies::Chain
        } else if count > MAX_BRANCHED_NODES {
            Dependencies::Unknown
        } else {
            let row_words = count.div_ceil(WORD_BITS);
            let mut bits = vec![0; count * row_words];
            for &node in &nodes {
                let from = node as usize * row_words;
                for next in followers(node) {
                    let to = next as usize * row_words;
                    (0..row_words).for_each(|word| bits[to + word] |= bits[from + word]);
                    bits[to + node as usize / WORD_BITS] |= 1 << (node as usize % WORD_BITS);
                }
            }
            Dependencies::Branched { bits, row_words }
        };
        Self {
            nodes,
            dependencies,
        }
    }

    /// Cuts `members`, which are in the order of [`Order::nodes`], into as many groups as it can,
    /// such that each group runs wholly before the next.
    pub(super) fn groups(&self, members: &[u32]) -> Vec<Range<usize>> {
        let mut groups: Vec<Range<usize>> = Vec::new();
        for (index, &node) in members.iter().enumerate() {
            // Each earlier group runs before the last one. So a node that comes after all of one
            // group comes after all of those before it, too.
            let mut start = index;
            while let Some(group) =
                groups.pop_if(|it| !self.comes_after(node, &members[it.clone()]))
            {
                start = group.start;
            }
            groups.push(start..index + 1);
        }
        groups
    }

    fn comes_after(&self, node: u32, earlier: &[u32]) -> bool {
        match &self.dependencies {
            Dependencies::Chain => true,
            Dependencies::Unknown => false,
            Dependencies::Branched { bits, row_words } => {
                let row = &bits[node as usize * row_words..];
                let is_set = |other: usize| row[other / WORD_BITS] >> (other % WORD_BITS) & 1 != 0;
                // The nearest are the likeliest to be on another branch.
                earlier.iter().rev().all(|&other| is_set(other as usize))
            }
        }
    }
}
