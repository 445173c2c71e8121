//! Makes new traces from old ones. docs/editing.md says what users can expect.

pub(crate) mod cut;
pub(crate) mod merge;
#[cfg(test)]
mod tests;
mod tree;

use crate::event::Sink;

/// A trace that gives the same events each time it is read.
pub(crate) trait Source {
    fn feed(&self, sink: &mut dyn Sink) -> anyhow::Result<()>;
}
