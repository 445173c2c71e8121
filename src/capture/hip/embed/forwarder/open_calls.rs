//! The calls that a thread is inside of. Callbacks can be turned on and off in the middle of a
//! call, so an exit may have no entry and an entry no exit.

use std::cell::Cell;

use crate::capture::hip::calls::OpenCall;
use crate::tracer::OpenSlice;

/// Calls nest two or three deep, once for each forwarder.
const MAX_OPEN: usize = 32;

pub(super) enum ForwardedCall {
    Hip(OpenCall),
    Hsa(OpenSlice),
}

/// It has no destructor, as a runtime's own destructors make calls.
struct OpenCalls {
    /// Whose call, and its correlation id.
    keys: [Cell<(ForwarderId, u64)>; MAX_OPEN],
    calls: [Cell<Option<ForwardedCall>>; MAX_OPEN],
    count: Cell<usize>,
}

thread_local! {
    static THREAD: OpenCalls = const {
        OpenCalls {
            keys: [const { Cell::new((ForwarderId(0), 0)) }; MAX_OPEN],
            calls: [const { Cell::new(None) }; MAX_OPEN],
            count: Cell::new(0),

        }
    };
}

impl OpenCalls {
    #[inline]
    fn remove(&self, index: usize) -> Option<ForwardedCall> {
        let call = self.calls[index].take();
        for later in index + 1..self.count.get() {
            self.keys[later - 1].swap(&self.keys[later]);
            self.calls[later - 1].swap(&self.calls[later]);
        }
        self.count.set(self.count.get() - 1);
        call
    }
}

/// Tells apart the calls of several tracers in one process.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct ForwarderId(pub(super) u64);

impl ForwarderId {
    /// Keeps a call until its exit. With no room, the oldest is given up, and stays unfinished.
    #[inline]
    pub(super) fn open(self, id: u64, call: ForwardedCall) {
        THREAD.with(|thread| {
            if thread.count.get() == MAX_OPEN {
                thread.remove(0);
            }
            let index = thread.count.replace(thread.count.get() + 1);
            thread.keys[index].set((self, id));
            thread.calls[index].set(Some(call));
        });
    }

    #[inline]
    pub(super) fn close(self, id: u64) -> Option<ForwardedCall> {
        THREAD.with(|thread| {
            let open = &thread.keys[..thread.count.get()];
            thread.remove(open.iter().rposition(|key| key.get() == (self, id))?)
        })
    }
}
