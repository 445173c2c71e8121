//! Slices whose end may come in any order and on any thread, as with futures and generators.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};

use super::lock;
use super::roctx::LooseRange;
use crate::spool::record::{Arg, SliceKey};
use crate::tracer::{Category, OpenSlice};

/// The rest of a thread's depth is for the calls inside.
const MAX_OPEN: usize = 96;
/// On a range that another thread ended. It lasts until its own thread's next scope.
const ENDED_ELSEWHERE: &str = "ended_on_another_thread";

pub(super) enum Open {
    Slice(&'static Category, Option<SliceKey>),
    Range(LooseRange),
}

/// Only its own thread can end a slice, so others hand theirs back.
#[derive(Default)]
struct Thread {
    /// Only the thread itself changes this.
    open_count: AtomicUsize,
    ended_elsewhere: Mutex<Vec<Open>>,
    has_ended_elsewhere: AtomicBool,
}

thread_local! {
    static THREAD: Arc<Thread> = Arc::default();
}

impl Thread {
    fn end(&self, open: Open, args: &[Arg<'_>]) {
        self.open_count
            .store(self.open_count.load(Relaxed) - 1, Relaxed);
        match open {
            Open::Slice(category, key) => category.end(OpenSlice::from_key(key), args),
            Open::Range(range) => range.end(args),
        }
    }

    fn catch_up(&self) {
        if self.has_ended_elsewhere.load(Acquire) {
            self.has_ended_elsewhere.store(false, Relaxed);
            for open in std::mem::take(&mut *lock(&self.ended_elsewhere)) {
                self.end(open, &[Arg::new(ENDED_ELSEWHERE, true)]);
            }
        }
    }
}

/// A slice with its thread.
pub(crate) struct Scope(Open, Arc<Thread>);

impl Scope {
    /// `None`, with no call of `begin`, if this thread has too many open or is ending.
    pub(super) fn begin(begin: impl FnOnce() -> Open) -> Option<Self> {
        let thread = THREAD.try_with(Arc::clone).ok()?;
        thread.catch_up();
        let count = thread.open_count.load(Relaxed);
        (count < MAX_OPEN).then(|| {
            let open = begin();
            thread.open_count.store(count + 1, Relaxed);
            Self(open, thread)
        })
    }

    pub(super) fn end(self) {
        let Self(open, thread) = self;
        if THREAD.try_with(|own| Arc::ptr_eq(own, &thread)) == Ok(true) {
            thread.end(open, &[]);
        } else {
            lock(&thread.ended_elsewhere).push(open);
            thread.has_ended_elsewhere.store(true, Release);
        }
    }
}
