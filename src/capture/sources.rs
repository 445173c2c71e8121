//! The list of the tool library's sources.

use std::sync::Arc;

use super::{Session, catch_panic, hip, hsa, rccl, roctx, torch};
use crate::tracer::Source;

/// They start in this order, and settle and stop in the opposite one. A later hook wraps an
/// earlier one, so HSA's calls come after all that hooks HSA: their slices then cover what we do
/// inside them, and our own calls of the runtime get none.
const SOURCES: &[fn(&'static Arc<Session>) -> &'static dyn Source] = &[
    hsa::startup::source,
    hsa::executables::source,
    hsa::device::source,
    hip::source,
    hsa::scratch::source,
    hsa::memory::source,
    hsa::calls::source,
    hsa::signal_waits::source,
    roctx::source,
    torch::source,
    rccl::source,
];

/// All sources of one process, as one.
pub(super) struct Sources(Vec<&'static dyn Source>);

impl Sources {
    /// From now on the hooks record into this session.
    pub(super) fn new(session: &'static Arc<Session>) -> Self {
        Self(SOURCES.iter().map(|make| make(session)).collect())
    }

    fn last_to_first(&self, step: impl Fn(&dyn Source)) {
        for &source in self.0.iter().rev() {
            catch_panic((), || step(source));
        }
    }
}

impl Source for Sources {
    fn start(&self) {
        for source in &self.0 {
            catch_panic((), || source.start());
        }
    }

    fn open_window(&self) {
        self.last_to_first(|source| source.open_window());
    }

    fn settle(&self) {
        self.last_to_first(|source| source.settle());
    }

    fn settle_before_abrupt_exit(&self) {
        self.last_to_first(|source| source.settle_before_abrupt_exit());
    }

    fn stop(&self) {
        self.last_to_first(|source| source.stop());
    }
}
