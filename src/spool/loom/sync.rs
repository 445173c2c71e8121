//! Loom's atomics, and a run of plain memory whose reads and writes loom checks for races.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use loom::cell::UnsafeCell;
pub(super) use loom::sync::Mutex;
pub(super) use loom::sync::atomic::{AtomicU32, AtomicU64};

pub(super) struct AppendOnly<T, const N: usize> {
    items: Vec<Cell<T>>,
    /// For each place at which a write has begun, a cell that stands for the items from there on.
    pieces: RefCell<BTreeMap<usize, UnsafeCell<()>>>,
}

impl<T: Copy + Default, const N: usize> Default for AppendOnly<T, N> {
    fn default() -> Self {
        Self {
            items: vec![Cell::default(); N],
            pieces: RefCell::default(),
        }
    }
}

impl<T, const N: usize> AppendOnly<T, N> {
    pub(super) fn after(&self, published: usize) -> *mut T {
        let mut pieces = self.pieces.borrow_mut();
        pieces.entry(published).or_default();
        for (_, piece) in pieces.range(published..) {
            piece.with_mut(|_| ());
        }
        self.items[published..].as_ptr().cast_mut().cast()
    }

    pub(super) unsafe fn first(&self, published: usize) -> &[T] {
        for (_, piece) in self.pieces.borrow().range(..published) {
            piece.with(|_| ());
        }
        // SAFETY: a cell has the layout of its value, and loom has found no write that races.
        unsafe { std::slice::from_raw_parts(self.items[..published].as_ptr().cast(), published) }
    }
}
