//! What a HIP call returned.
//!
//! The tracer callback is not told, and asking HIP would change the error that the program gets
//! next. But HIP keeps each call's result in a thread-local variable. We find that variable once,
//! by making calls that fail in known ways, and read it as each call ends.

use std::ffi::{CStr, c_char, c_int};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::functions::Function;
use super::thread_state::{ThreadState, Variable};
use crate::sys::library::{Library, ThreadLocals};

pub(super) const SUCCESS: c_int = 0;
/// A query's answer, which is no failure.
pub(super) const NOT_READY: c_int = 600;
/// Stands in for an earlier call's error while a call runs, as a few paths in HIP store no result.
const NOT_STORED: c_int = c_int::MAX;

/// The values of [`Results::offset`] that are no offsets.
const NOT_SOUGHT: usize = usize::MAX;
const NOT_FOUND: usize = usize::MAX - 1;

/// A `hipError_t` that means failure.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Failure(pub(super) c_int);

pub(super) struct Results {
    thread_locals: ThreadLocals,
    /// Of the variable, among HIP's thread-locals.
    offset: AtomicUsize,
    device_count: unsafe extern "C" fn(count: *mut c_int) -> c_int,
    total_memory: unsafe extern "C" fn(bytes: *mut usize, device: c_int) -> c_int,
    error_name: unsafe extern "C" fn(error: c_int) -> *const c_char,
}

impl Results {
    pub(super) fn new(library: &Library) -> Option<Self> {
        // SAFETY: those are the functions' types in every version.
        unsafe {
            Some(Self {
                thread_locals: library.thread_locals()?,
                offset: AtomicUsize::new(NOT_SOUGHT),
                device_count: library.function(c"hipGetDeviceCount")?,
                total_memory: library.function(c"hipDeviceTotalMem")?,
                error_name: library.function(c"hipGetErrorName")?,
            })
        }
    }

    /// Call this as a call begins, after any calls of our own, and [`Results::failure`] as it ends.
    #[inline(always)]
    pub(super) fn before_call(&self, state: &ThreadState, function: &Function) {
        if state
            .result
            .get()
            .is_none_or(|variable| variable.get() != SUCCESS)
        {
            self.before_first_call_or_after_error(state, function);
        }
    }

    #[cold]
    fn before_first_call_or_after_error(&self, state: &ThreadState, function: &Function) {
        if self.offset.load(Relaxed) == NOT_SOUGHT {
            self.find_variable(state);
        }
        state.result.set(self.variable());
        if let Some(variable) = state.result.get()
            && function.has_result
            && ![SUCCESS, NOT_STORED].contains(&variable.get())
        {
            state.earlier_error.set(variable.get());
            variable.set(NOT_STORED);
        }
    }

    /// A quick test, which spares most calls [`Results::failure`].
    #[inline(always)]
    pub(super) fn may_have_failed(state: &ThreadState) -> bool {
        (state.result.get()).is_some_and(|variable| variable.get() != SUCCESS)
    }

    /// `None` if the call succeeded, or if we cannot tell.
    #[inline(always)]
    pub(super) fn failure(&self, state: &ThreadState, function: &Function) -> Option<Failure> {
        let variable = state.result.get()?;
        match variable.get() {
            SUCCESS | NOT_READY => None,
            NOT_STORED => {
                Self::restore_earlier_error(state);
                None
            }
            error => function.has_result.then_some(Failure(error)),
        }
    }

    /// Undoes [`Results::before_call`], if the call has stored no result.
    pub(super) fn restore_earlier_error(state: &ThreadState) {
        if let Some(variable) = state.result.get().filter(|it| it.get() == NOT_STORED) {
            variable.set(state.earlier_error.get());
        }
    }

    pub(super) fn are_known(&self) -> bool {
        self.variable().is_some()
    }

    /// Such as `hipErrorOutOfMemory`.
    #[cold]
    pub(super) fn name(&self, Failure(error): Failure) -> &'static str {
        // SAFETY: it takes any number, and returns a static string.
        let name = unsafe {
            (self.error_name)(error)
                .as_ref()
                .map(|start| CStr::from_ptr(start))
        };
        name.and_then(|name| name.to_str().ok())
            .unwrap_or("hipErrorUnknown")
    }

    fn variable(&self) -> Option<Variable> {
        let offset = self.offset.load(Relaxed);
        (offset < NOT_FOUND).then(|| Variable(self.thread_locals.at(offset).cast()))
    }

    /// Threads may do this at once, and find the same.
    #[cold]
    fn find_variable(&self, state: &ThreadState) {
        let offsets = (0..self.thread_locals.bytes / size_of::<c_int>())
            .map(|index| index * size_of::<c_int>());
        let variable = |offset| Variable(self.thread_locals.at(offset).cast());
        let mut candidates: Vec<_> = offsets
            .map(|offset| (offset, variable(offset).get()))
            .collect();

        let (mut count, mut bytes) = (0, 0);
        // SAFETY: HIP refuses a device that does not exist, before it stores anything.
        let first = state.as_ours(|| unsafe { (self.total_memory)(&mut bytes, -1) });
        candidates.retain(|&(offset, _)| first != SUCCESS && variable(offset).get() == first);
        // SAFETY: HIP refuses a null pointer.
        let second = state.as_ours(|| unsafe { (self.device_count)(std::ptr::null_mut()) });
        candidates.retain(|&(offset, _)| variable(offset).get() == second);
        // SAFETY: the pointer is to a live integer.
        let third = state.as_ours(|| unsafe { (self.device_count)(&mut count) });

        // HIP 7 also has a variable that keeps an error until the program asks for it.
        let found = (candidates.iter().map(|&(offset, _)| offset))
            .rfind(|&offset| variable(offset).get() == third)
            .filter(|_| first != second && third == SUCCESS);
        for (offset, before) in candidates {
            variable(offset).set(before);
        }
        self.offset.store(found.unwrap_or(NOT_FOUND), Relaxed);
    }
}
