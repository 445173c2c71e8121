//! HSA's tables of functions. An older runtime's are shorter than our types, so a table is only
//! ever reached one slot at a time, after a check of its size.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use hsa_sys::{
    AmdExtTable, ApiTableVersion, CoreApiTable, HsaApiTable, ImageExtTable, ToolsApiTable,
    hsa_status_t,
};

/// A table of the type `T`, or none.
pub(crate) struct Table<T>(*mut T);

impl<T> Clone for Table<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Table<T> {}

// SAFETY: a table belongs to no thread, and its slots are only reached atomically.
unsafe impl<T> Send for Table<T> {}

impl<T> Table<T> {
    /// # Safety
    /// Whatever stands at `offset` in such a table must be an `Option<F>`, the size of a pointer.
    pub(crate) unsafe fn slot_at<F: Copy>(self, offset: usize) -> Slot<F> {
        // SAFETY: every table starts with its version, and lives as long as the runtime.
        let version = unsafe { self.0.cast::<ApiTableVersion>().as_ref() };
        let held = version.is_some_and(|version| version.holds(offset));
        // SAFETY: the table has a word there, aligned like every pointer.
        Slot(
            held.then(|| unsafe { AtomicUsize::from_ptr(self.0.byte_add(offset).cast()) }),
            PhantomData,
        )
    }

    /// The slot that `field` points to; use [`slot!`].
    ///
    /// # Safety
    /// `field` must return the address of a field of the value that it is given.
    pub(crate) unsafe fn slot<F: Copy>(
        self,
        field: impl FnOnce(&std::mem::MaybeUninit<T>) -> *const Option<F>,
    ) -> Slot<F> {
        let model = std::mem::MaybeUninit::uninit();
        // SAFETY: the field has that type and offset.
        unsafe { self.slot_at(field(&model).addr() - model.as_ptr().addr()) }
    }
}

/// A slot of a table, by its field: `slot!(tables.core, hsa_init_fn)`.
macro_rules! slot {
    ($table:expr, $field:ident) => {{
        let table = $table;
        // SAFETY: the closure takes the address of a field, and reads nothing.
        unsafe { table.slot(|model| &raw const (*model.as_ptr()).$field) }
    }};
}
pub(crate) use slot;

/// The tables that `OnLoad` is given.
#[derive(Clone, Copy)]
pub(crate) struct Tables {
    pub(crate) core: Table<CoreApiTable>,
    pub(crate) amd: Table<AmdExtTable>,
    pub(crate) image: Table<ImageExtTable>,
    pub(crate) tools: Table<ToolsApiTable>,
}

impl Tables {
    pub(crate) const NONE: Self = Self {
        core: Table(std::ptr::null_mut()),
        amd: Table(std::ptr::null_mut()),
        image: Table(std::ptr::null_mut()),
        tools: Table(std::ptr::null_mut()),
    };

    /// # Safety
    /// `root` must be null or the runtime's table.
    pub(crate) unsafe fn new(root: *mut HsaApiTable) -> Self {
        use std::mem::offset_of;
        // SAFETY: the root holds pointers to the other tables.
        let member = |offset| unsafe { Table(root).slot_at::<std::ptr::NonNull<()>>(offset) }.get();
        let pointer =
            |offset| member(offset).map_or(std::ptr::null_mut(), std::ptr::NonNull::as_ptr);
        Self {
            core: Table(pointer(offset_of!(HsaApiTable, core_)).cast()),
            amd: Table(pointer(offset_of!(HsaApiTable, amd_ext_)).cast()),
            image: Table(pointer(offset_of!(HsaApiTable, image_ext_)).cast()),
            tools: Table(pointer(offset_of!(HsaApiTable, tools_)).cast()),
        }
    }
}

fn from_word<F: Copy>(word: usize) -> Option<F> {
    const { assert!(size_of::<Option<F>>() == size_of::<usize>()) };
    // SAFETY: slots and `Next` hold only an `Option<F>`.
    unsafe { std::mem::transmute_copy(&word) }
}

fn to_word<F: Copy>(function: F) -> usize {
    const { assert!(size_of::<F>() == size_of::<usize>()) };
    // SAFETY: the sizes are equal, and any bits are a `usize`.
    unsafe { std::mem::transmute_copy(&function) }
}

/// The place of one function, if the runtime's table reaches that far.
pub(crate) struct Slot<F>(Option<&'static AtomicUsize>, PhantomData<F>);

impl<F: Copy> Slot<F> {
    pub(crate) fn get(&self) -> Option<F> {
        from_word(self.0?.load(Acquire))
    }

    /// Puts `hook` in the slot, and what was there in `next`: the runtime's function, or that of a
    /// tool before us. False if the table has no such slot.
    pub(crate) fn hook(&self, hook: F, next: &Next<F>) -> bool {
        let Some(slot) = self.0 else { return false };
        let before = slot.load(Acquire);
        let hook = to_word(hook);
        // A slot that was not reset since the last load must not lead to itself.
        if before != hook {
            next.0.store(before, Release);
            slot.store(hook, Release);
        }
        true
    }

    /// Undoes [`Slot::hook`]. False if a later tool has hooked the slot, and so still calls `hook`.
    pub(crate) fn unhook(&self, hook: F, next: &Next<F>) -> bool {
        let before = next.0.load(Acquire);
        (self.0).is_none_or(|slot| {
            (slot.compare_exchange(to_word(hook), before, Release, Acquire)).is_ok()
        })
    }
}

/// A function of the runtime, kept for later.
#[repr(transparent)]
pub(crate) struct Next<F>(AtomicUsize, PhantomData<fn() -> F>);

impl<F: Copy> Next<F> {
    pub(crate) const fn new() -> Self {
        Self(AtomicUsize::new(0), PhantomData)
    }

    #[inline(always)]
    pub(crate) fn get(&self) -> Option<F> {
        from_word(self.0.load(Acquire))
    }

    pub(crate) fn set(&self, function: Option<F>) {
        self.0.store(function.map_or(0, to_word), Release);
    }
}

/// Calls a function of the runtime that was kept in a `Next`, and gives its status.
macro_rules! call_next {
    ($next:ident($($argument:expr),*)) => {
        match $next.get() {
            // SAFETY: the arguments are the program's own, or valid for this function.
            Some(next) => unsafe { next($($argument),*) },
            None => hsa_sys::HSA_STATUS_ERROR,
        }
    };
}
pub(crate) use call_next;

/// The callback for HSA's `iterate` functions that gathers all items.
///
/// # Safety
/// `items` must point to a `Vec<T>`.
pub(crate) unsafe extern "C" fn push_item<T>(item: T, items: *mut c_void) -> hsa_status_t {
    // SAFETY: the caller vouches for it.
    unsafe { &mut *items.cast::<Vec<T>>() }.push(item);
    hsa_sys::HSA_STATUS_SUCCESS
}
