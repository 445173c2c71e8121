//! The texts that records refer to: names, and in a build that can resolve them, stacks.

use std::sync::Arc;

use crate::spool::record::Names;
#[cfg(feature = "rocm")]
use crate::spool::record::{Frame, StackId};
use crate::spool::{NameCache, Spool};
#[cfg(feature = "rocm")]
use crate::stacks::Resolver;

pub(super) struct Texts {
    spool: Arc<Spool>,
    names: NameCache,
    #[cfg(feature = "rocm")]
    stacks: Resolver,
}

impl Texts {
    pub(super) fn new(spool: &Arc<Spool>) -> Self {
        Self {
            spool: Arc::clone(spool),
            names: NameCache::default(),
            #[cfg(feature = "rocm")]
            stacks: Resolver::new(Arc::clone(spool)),
        }
    }

    /// Records that were published before this call can then be read.
    pub(super) fn refresh(&mut self) {
        self.names.refresh(&self.spool);
        #[cfg(feature = "rocm")]
        self.stacks.trim();
    }
}

impl Names for Texts {
    #[inline(always)]
    fn text(&self, id: u32) -> Option<&str> {
        self.names.text(id)
    }

    #[cfg(feature = "rocm")]
    fn stack(&self, stack: StackId) -> Option<&str> {
        Some(self.stacks.stack(stack))
    }

    #[cfg(feature = "rocm")]
    fn frames(&self, frames: &[Frame]) -> Option<String> {
        Some(self.stacks.text(frames))
    }
}
