//! The life cycle of whatever records into a tracer by itself, such as the hooks on a runtime.

use std::sync::OnceLock;

use crate::sys::ForkGuard;

/// A source of records. No method may wait without a bound.
pub(crate) trait Source: Send + Sync {
    /// Installs its hooks. It is called again if the runtime restarts after a [`Source::stop`].
    fn start(&self);

    /// Records the present values of its counters, which were silent during the pause. It runs on
    /// whichever thread resumed, also the writer's, and so must not wait for the writer.
    fn open_window(&self) {}

    /// Records the work that has ended and is not yet recorded, before a flush or the trace's end.
    fn settle(&self) {}

    /// As [`Source::settle`], before `_exit`. It must be safe in a signal handler.
    fn settle_before_abrupt_exit(&self) {}

    /// Lets go of the runtime, because that is shutting down or the tracer is done with it.
    fn stop(&self) {}
}

/// The source that an embedder has attached to a tracer.
#[derive(Default)]
pub(super) struct AttachedSource(OnceLock<(ForkGuard, Box<dyn Source>)>);

impl AttachedSource {
    pub(super) fn start(&self, source: Box<dyn Source>) {
        source.start();
        self.0
            .get_or_init(|| (ForkGuard::for_this_process(), source));
    }

    /// `None` in a forked child.
    pub(super) fn get(&self) -> Option<&dyn Source> {
        let (process, source) = self.0.get()?;
        process.is_this_process().then_some(&**source)
    }
}
