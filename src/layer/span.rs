//! The life of one span.

use std::sync::Arc;

use smallvec::SmallVec;

use super::fields::{Fields, Revision};
use super::sites::Site;
use crate::spool::record::SliceKey;
use crate::{OpenRange, OpenSlice, Timestamp};

pub(super) struct LiveSpan {
    site: Arc<Site>,
    fields: Fields,
    revision: Revision,
    /// The last revision that a slice has shown.
    shown: Option<Revision>,
    created: Timestamp,
    life: Life,
    /// Any threads may be inside the span, each more than once.
    visits: SmallVec<[Visit; 1]>,
}

enum Life {
    NeverEntered,
    EnteredOnce,
    /// With the revision that the range began with.
    Range(OpenRange, Revision),
}

struct Visit {
    thread: usize,
    slice: Option<SliceKey>,
    revision: Revision,
}

/// Unlike a `ThreadId`, it is still to be had in a thread's destructors.
fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}

impl LiveSpan {
    pub(super) fn new(site: Arc<Site>, fields: Fields) -> Self {
        Self {
            site,
            fields,
            revision: 0,
            shown: None,
            created: Timestamp::now(),
            life: Life::NeverEntered,
            visits: SmallVec::new(),
        }
    }

    pub(super) fn record(&mut self, fields: Fields) {
        self.revision += 1;
        self.fields.update(fields, self.revision);
    }

    pub(super) fn enter(&mut self) {
        let site = &*self.site;
        let args = self.fields.args(&site.keys, 0);
        let slice = site.category.slice(site.name).args(&args);
        match self.life {
            Life::NeverEntered => self.life = Life::EnteredOnce,
            // While the tracer is paused, a later entry begins the range.
            Life::EnteredOnce if site.category.is_enabled() => {
                self.life = Life::Range(slice.start_range_at(self.created), self.revision);
            }
            _ => {}
        }
        self.visits.push(Visit {
            thread: this_thread(),
            slice: slice.begin().into_key(),
            revision: self.revision,
        });
    }

    pub(super) fn exit(&mut self) {
        let thread = this_thread();
        if let Some(index) = self.visits.iter().rposition(|visit| visit.thread == thread) {
            let visit = self.visits.remove(index);
            let news = self.fields.args(&self.site.keys, visit.revision + 1);
            (self.site.category).end(OpenSlice::from_key(visit.slice), &news);
            self.shown = Some(self.revision);
        }
    }

    pub(super) fn close(&mut self) {
        let site = &*self.site;
        if let Life::Range(range, seen) = std::mem::replace(&mut self.life, Life::EnteredOnce) {
            range.end_with(&self.fields.args(&site.keys, seen + 1));
        } else if self.shown != Some(self.revision) {
            let args = self.fields.args(&site.keys, 0);
            let slice = site.category.slice(site.name).args(&args);
            slice.start_range_at(self.created).end();
        }
    }
}
