//! An embedder's sinks, which may fail or panic.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::event::Sink;

pub(super) struct UserSinks(pub(super) Vec<Box<dyn Sink + Send>>);

impl UserSinks {
    /// A sink that fails is dropped, and its error goes into `first_error` if that is empty.
    #[inline(never)]
    pub(super) fn each(
        &mut self,
        first_error: &mut Option<io::Error>,
        mut step: impl FnMut(&mut dyn Sink) -> io::Result<()>,
    ) {
        self.0
            .retain_mut(|sink| match unwinding_as_error(|| step(sink.as_mut())) {
                Ok(()) => true,
                Err(error) => {
                    first_error.get_or_insert(error);
                    false
                }
            });
    }
}

/// An embedder's code must not take the writer down with it.
pub(super) fn unwinding_as_error(step: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    catch_unwind(AssertUnwindSafe(step))
        .unwrap_or_else(|_| Err(io::Error::other("a sink or writer panicked")))
}
