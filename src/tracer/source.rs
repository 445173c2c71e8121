//! What records into a tracer by itself, and must be heard before a flush or the end.

use std::sync::{Arc, OnceLock};

pub(crate) trait Source: Send + Sync {
    /// Records what has ended and is not yet recorded, in a bounded time.
    fn settle(&self);

    /// Lets go of the tracer. It may be called again.
    fn detach(&self);
}

/// The only source is HIP, of which a process has one. It is kept with the id of that process.
#[derive(Default)]
pub(super) struct SourceSlot(OnceLock<(u32, Arc<dyn Source>)>);

impl SourceSlot {
    #[cfg(feature = "rocm")]
    pub(super) fn set(&self, source: Arc<dyn Source>) {
        self.0.get_or_init(|| (std::process::id(), source));
    }

    /// A forked child has none of the source's threads, and their locks may be held for good.
    pub(super) fn get(&self) -> Option<&dyn Source> {
        let own = self.0.get().filter(|(pid, _)| *pid == std::process::id());
        own.map(|(_, source)| &**source)
    }
}
