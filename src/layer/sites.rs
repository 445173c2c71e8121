//! The names of each call site, interned once.

use std::sync::{Arc, PoisonError};

use crossbeam_utils::sync::ShardedLock;
use rustc_hash::FxHashMap;
use tracing_core::Metadata;
use tracing_core::callsite::Identifier;

use crate::tracer::Recorder;
use crate::{Category, Name};

/// A program can make call sites at run time. Further ones are looked up anew each time.
const MAX_SITES: usize = 1 << 15;

pub(super) struct Site {
    pub(super) category: Category,
    pub(super) name: Name,
    /// By the field's index.
    pub(super) keys: Box<[Name]>,
    /// The index of the field `message`.
    pub(super) message: Option<usize>,
}

pub(super) struct Sites {
    recorder: Recorder,
    category: Option<Category>,
    /// `None` for a site whose category is off.
    known: ShardedLock<FxHashMap<Identifier, Option<Arc<Site>>>>,
}

impl Sites {
    pub(super) fn new(recorder: Recorder) -> Self {
        Self {
            recorder,
            category: None,
            known: ShardedLock::default(),
        }
    }

    pub(super) fn use_category(&mut self, name: &str) {
        self.category = Some(self.recorder.category(name));
    }

    /// False after the trace's end, and in a forked child, where a lock may be held for good.
    pub(super) fn is_open(&self) -> bool {
        self.recorder.spool.is_accepting()
    }

    /// The site, unless nothing of it will ever be recorded.
    pub(super) fn get(&self, metadata: &Metadata<'_>) -> Option<Arc<Site>> {
        if !self.is_open() {
            return None;
        }
        let known = self.known.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(site) = known.get(&metadata.callsite()) {
            return site.clone();
        }
        let has_room = known.len() < MAX_SITES;
        drop(known);
        let site = self.describe(metadata);
        if has_room {
            let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
            known.insert(metadata.callsite(), site.clone());
        }
        site
    }

    fn describe(&self, metadata: &Metadata<'_>) -> Option<Arc<Site>> {
        let Self { recorder, .. } = self;
        let category =
            (self.category.clone()).unwrap_or_else(|| recorder.category(metadata.target()));
        let fields = metadata.fields();
        category.is_admitted().then(|| {
            Arc::new(Site {
                category,
                name: recorder.spool.intern(metadata.name()),
                keys: (fields.iter())
                    .map(|field| recorder.spool.intern(field.name()))
                    .collect(),
                message: fields.field("message").map(|field| field.index()),
            })
        })
    }
}
