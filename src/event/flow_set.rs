//! A compact set of flows.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::FlowId;

/// Flow ids, at about a bit each, since those of a process are consecutive.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct FlowSet(BTreeMap<u64, u64>);

impl FlowSet {
    pub(crate) fn insert(&mut self, flow: FlowId) {
        *self.0.entry(flow.0 / 64).or_default() |= 1 << (flow.0 % 64);
    }

    pub(crate) fn contains(&self, flow: FlowId) -> bool {
        let word = self.0.get(&(flow.0 / 64));
        word.is_some_and(|word| word & 1 << (flow.0 % 64) != 0)
    }

    /// Forgets the lowest ids, but none of the highest `count`.
    pub(crate) fn trim(&mut self, count: usize) {
        while self.0.len() > count / 64 + 1 {
            self.0.pop_first();
        }
    }
}
