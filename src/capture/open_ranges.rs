//! The names of the ranges that are open on this thread, for the nodes of a graph that it captures.

use std::cell::RefCell;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use crate::event::nvtx;
use crate::spool::record::MAX_PROJECTED_DEPTH;

/// A longer name is cut.
const MAX_NAME_BYTES: usize = 512;

enum Closing {
    /// By the pop that leaves this many pushed ranges.
    Pop(usize),
    /// By any thread, which drops the [`StartedRange`].
    Stop(Weak<()>),
}

struct OpenRange {
    name: String,
    closing: Closing,
    /// Given when it is first asked for, so that threads do not share a counter at each push.
    serial: Option<u32>,
}

#[derive(Default)]
struct OpenRanges {
    /// The outermost ones, in the order in which they were opened.
    open: Vec<OpenRange>,
    /// The names of closed ranges, so that a push need not allocate.
    spare: Vec<String>,
}

thread_local! {
    static RANGES: RefCell<OpenRanges> = RefCell::default();
}

/// `None` while the thread ends, or if a signal handler has interrupted another change.
fn with_ranges<T>(body: impl FnOnce(&mut OpenRanges) -> T) -> Option<T> {
    let borrowed = |ranges: &RefCell<OpenRanges>| Some(body(&mut *ranges.try_borrow_mut().ok()?));
    RANGES.try_with(borrowed).ok()?
}

impl OpenRanges {
    fn forget_stopped(&mut self) {
        self.open.retain(|range| match &range.closing {
            Closing::Pop(_) => true,
            Closing::Stop(range) => range.strong_count() > 0,
        });
    }

    fn add(&mut self, name: &str, closing: Closing) {
        self.forget_stopped();
        if self.open.len() < MAX_PROJECTED_DEPTH {
            let mut kept = self.spare.pop().unwrap_or_default();
            name[..name.floor_char_boundary(MAX_NAME_BYTES)].clone_into(&mut kept);
            self.open.push(OpenRange {
                name: kept,
                closing,
                serial: None,
            });
        }
    }
}

/// `depth` is the number of pushed ranges around it.
pub(super) fn push(depth: usize, name: &str) {
    with_ranges(|ranges| ranges.add(name, Closing::Pop(depth)));
}

pub(super) fn pop(depth: usize) {
    with_ranges(|ranges| {
        let is_popped =
            |range: &OpenRange| matches!(range.closing, Closing::Pop(at) if at == depth);
        if let Some(index) = ranges.open.iter().rposition(is_popped) {
            ranges.spare.push(ranges.open.remove(index).name);
        }
    });
}

/// A range that is open until this is dropped.
pub(super) struct StartedRange(Arc<()>);

pub(super) fn start(name: &str) -> StartedRange {
    let range = StartedRange(Arc::default());
    with_ranges(|ranges| ranges.add(name, Closing::Stop(Arc::downgrade(&range.0))));
    range
}

/// Visits the open ranges, outermost first. Each has a serial that no other range of the process
/// has, and the name that its slice is shown with.
pub(super) fn for_each(mut visit: impl FnMut(u32, &str)) {
    static SERIALS: AtomicU32 = AtomicU32::new(0);
    with_ranges(|ranges| {
        ranges.forget_stopped();
        for OpenRange { name, serial, .. } in &mut ranges.open {
            let serial = *serial.get_or_insert_with(|| SERIALS.fetch_add(1, Relaxed));
            let operator = nvtx::split_suffixes(name).map(|(operator, _)| operator);
            visit(serial, operator.unwrap_or(name));
        }
    });
}
