//! Random graphs run in random orders that their edges allow.

use super::{ClassKey, Graph, Node, NodeWork, Plan, Shape};
use crate::capture::options::DeviceSource;

/// Each node launches one of a few shapes, which the `hsa` source tells apart.
struct RandomGraph {
    shapes: Vec<Shape>,
    /// From a lower index to a higher one.
    edges: Vec<(usize, usize)>,
}

impl RandomGraph {
    fn new(random: &mut fastrand::Rng) -> Self {
        let count = random.usize(1..90);
        let shape = |_| Shape {
            grid: [random.u32(1..4), 1, 1],
            workgroup: [1; 3],
        };
        let shapes = (0..count).map(shape).collect();
        let odds_of_a_gap = [2, 10, u32::MAX][random.usize(..3)];
        let mut edges = Vec::new();
        for to in 1..count {
            let has_gap = random.u32(..odds_of_a_gap) == 0;
            edges.extend((!has_gap).then_some((to - 1, to)));
            edges.extend((has_gap && to > 1).then(|| (random.usize(..to - 1), to)));
            edges.extend((has_gap && to + 1 < count).then_some((to - 1, to + 1)));
        }
        edges.sort_unstable();
        edges.dedup();
        Self { shapes, edges }
    }

    fn plan(&self) -> Plan {
        let mut graph = Graph::default();
        for (handle, &shape) in (0..).zip(&self.shapes) {
            let work = NodeWork::Kernel {
                name: None,
                shape: Some(shape),
                dynamic_lds_bytes: None,
            };
            graph.add_node(handle, Node::new(work, None));
        }
        for &(from, to) in &self.edges {
            graph.add_edge(from as u64, to as u64).unwrap();
        }
        Plan::new(&graph, DeviceSource::Hsa)
    }

    fn run(&self, random: &mut fastrand::Rng) -> Vec<usize> {
        let mut has_run = vec![false; self.shapes.len()];
        let mut order = Vec::new();
        loop {
            let mut is_ready: Vec<_> = has_run.iter().map(|has_run| !has_run).collect();
            (self.edges.iter()).for_each(|&(from, to)| is_ready[to] &= has_run[from]);
            let ready: Vec<_> = (0..has_run.len()).filter(|&node| is_ready[node]).collect();
            let Some(node) = random.choice(ready) else {
                return order;
            };
            has_run[node] = true;
            order.push(node);
        }
    }

    fn has_path(&self, from: usize, to: usize) -> bool {
        let mut is_reached = vec![false; self.shapes.len()];
        is_reached[from] = true;
        (self.edges.iter()).for_each(|&(from, to)| is_reached[to] |= is_reached[from]);
        is_reached[to]
    }

    /// Whether the edges put it before or after each node that looks the same.
    fn has_fixed_place(&self, node: usize) -> bool {
        (0..self.shapes.len())
            .filter(|&other| self.shapes[other] == self.shapes[node])
            .all(|other| self.has_path(node.min(other), node.max(other)))
    }
}

#[test]
fn a_piece_has_its_own_number_wherever_the_edges_fix_its_place_and_else_none() {
    let mut numbered = [0, 0];
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let graph = RandomGraph::new(&mut random);
        let plan = graph.plan();
        let mut passed = vec![0; plan.classes.len()];
        for node in graph.run(&mut random) {
            let key = ClassKey::Kernel(None, Some(graph.shapes[node]));
            let class = plan.class_of(key).unwrap();
            let number = plan.classes[class].identity_at(passed[class]).number;
            passed[class] += 1;
            let expected = graph.has_fixed_place(node).then_some(node as u32);
            assert_eq!(number, expected, "seed {seed}");
            numbered[usize::from(number.is_some())] += 1;
        }
    }
    assert!(numbered.iter().all(|&count| count > 200), "{numbered:?}");
}
