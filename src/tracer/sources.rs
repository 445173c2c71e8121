//! What records into a tracer by itself, and must be heard before a flush or the end.

use std::sync::{Arc, OnceLock};

pub(crate) trait Source: Send + Sync {
    /// Records what has ended and is not yet recorded, in a bounded time.
    fn settle(&self);

    /// Lets go of the tracer. It may be called again.
    fn detach(&self);
}

/// So far the only source is HIP, of which a process has one.
#[derive(Default)]
pub(super) struct Sources(OnceLock<(u32, Arc<dyn Source>)>);

impl Sources {
    #[cfg(feature = "rocm")]
    pub(super) fn add(&self, source: Arc<dyn Source>) {
        self.0.get_or_init(|| (std::process::id(), source));
    }

    /// A forked child has none of the source's threads, and their locks may be held for good.
    pub(super) fn iter(&self) -> impl Iterator<Item = &dyn Source> {
        let own = self.0.get().filter(|(pid, _)| *pid == std::process::id());
        own.map(|(_, source)| &**source).into_iter()
    }
}
