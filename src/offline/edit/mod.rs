//! Makes new traces from old ones. docs/editing.md says what users can expect.

mod alignment;
pub(crate) mod cut;
pub(crate) mod merge;
mod overview;
#[cfg(test)]
mod tests;

use std::io;

use crate::event::{Event, Sink};

/// A trace that gives the same events each time it is read.
pub(crate) trait Rereadable {
    fn feed(&self, sink: &mut dyn Sink) -> anyhow::Result<()>;
}

/// A closure that can fail, as a sink.
struct Pass<F>(F);

impl<F: FnMut(Event<'_>) -> io::Result<()>> Sink for Pass<F> {
    fn event(&mut self, event: Event<'_>) -> io::Result<()> {
        self.0(event)
    }
}
