//! Finds the calling thread's state for a spool, and closes it when the thread exits.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::{Arc, OnceLock, Weak};

use super::producer::ProducerState;
use super::record::{Label, Record, RecordKind, Subject};
use super::{Producer, Spool, Urgency};
use crate::sys;

/// A node of the thread's list, which owns it. The last one used comes first.
struct StateNode {
    spool_id: u32,
    state: ProducerState,
    spool: Weak<Spool>,
    next: Cell<Option<NonNull<StateNode>>>,
}

thread_local! {
    // It has no destructor, so it still works in the runtime's own destructors, which make calls.
    static FIRST: Cell<Option<NonNull<StateNode>>> = const { Cell::new(None) };
}

impl Spool {
    /// Only a thread's first call allocates.
    #[inline(always)]
    pub(crate) fn producer(self: &Arc<Self>) -> Producer<'_> {
        // SAFETY: a node is freed only once its spool is gone, or as the thread exits.
        let first = FIRST.get().map(|node| unsafe { node.as_ref() });
        let node = match first {
            Some(node) if node.spool_id == self.id => node,
            // SAFETY: as above.
            _ => unsafe { self.bring_to_front().as_ref() },
        };
        Producer {
            spool: self,
            state: &node.state,
        }
    }

    #[cold]
    #[inline(never)]
    fn bring_to_front(self: &Arc<Self>) -> NonNull<StateNode> {
        let found = FIRST.with(|first| unlink(first, self.id));
        let pointer = found.unwrap_or_else(|| {
            let state = ProducerState::new(sys::thread_id());
            let node = StateNode {
                spool_id: self.id,
                state,
                spool: Arc::downgrade(self),
                next: Cell::new(None),
            };
            Box::leak(Box::new(node)).into()
        });
        // SAFETY: the node was in the list or is new, and its spool lives.
        let node = unsafe { pointer.as_ref() };
        node.next.set(FIRST.replace(Some(pointer)));
        if found.is_none() {
            call_at_thread_exit();
            let name = sys::thread_name();
            let record = Record {
                kind: RecordKind::Named(Subject::Thread),
                label: Label::named(&name),
            };
            Producer {
                spool: self,
                state: &node.state,
            }
            .record(&record, Urgency::CannotWait);
        }
        pointer
    }
}

/// Takes a spool's node out of the list. On the way it frees the nodes of spools that are gone.
fn unlink(
    mut link: &Cell<Option<NonNull<StateNode>>>,
    spool_id: u32,
) -> Option<NonNull<StateNode>> {
    loop {
        let pointer = link.get()?;
        // SAFETY: the list holds only live nodes.
        let node = unsafe { pointer.as_ref() };
        if node.spool_id == spool_id {
            link.set(node.next.get());
            return Some(pointer);
        }
        if node.spool.strong_count() > 0 {
            link = &node.next;
            continue;
        }
        link.set(node.next.get());
        // SAFETY: it came from a box, and a producer would have kept its spool alive.
        drop(unsafe { Box::from_raw(pointer.as_ptr()) });
    }
}

/// A key's destructor runs after those of `thread_local` variables, runs again if they record
/// later still, and does not run at `exit`, where the main thread goes on calling the runtime.
fn call_at_thread_exit() {
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    let key = KEY.get_or_init(|| {
        let mut key = 0;
        // SAFETY: the pointer is to a live key.
        (unsafe { libc::pthread_key_create(&mut key, Some(thread_exit)) } == 0).then_some(key)
    });
    if let Some(key) = *key {
        // SAFETY: the key exists, and its value is only a flag.
        unsafe { libc::pthread_setspecific(key, NonNull::<u8>::dangling().as_ptr().cast()) };
    }
}

extern "C" fn thread_exit(_: *mut c_void) {
    while let Some(pointer) = FIRST.get() {
        // SAFETY: it came from a box, and the thread is past all code that could hold a producer.
        let node = unsafe { Box::from_raw(pointer.as_ptr()) };
        FIRST.set(node.next.get());
        if let Some(spool) = node.spool.upgrade() {
            let producer = Producer {
                spool: &spool,
                state: &node.state,
            };
            producer.record(
                &Record {
                    kind: RecordKind::ThreadExit,
                    label: Label::NONE,
                },
                Urgency::CannotWait,
            );
            producer.give_up_block();
        }
    }
}
