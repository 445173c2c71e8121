//! HIP and libroctx64 each keep one tracer callback, and have no function that tells whose it is.
//! So we find the word of the library's data that changes to ours when we register.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use roctracer_sys::{RegisterTracerCallback_fn, TracerCallback};

use crate::sys::library::{bss_of_library_at, path_of_library_at};
use crate::sys::maps::Mapping;

/// HIP's variables that start as zero take under 64 KiB.
const MAX_DATA_BYTES: usize = 4 << 20;
const WORD: usize = size_of::<usize>();

/// A library's callback, which we have registered.
pub(super) struct TracerSlot {
    register: RegisterTracerCallback_fn,
    /// `None` if its place could not be told.
    word: Option<&'static AtomicUsize>,
    ours: usize,
    /// The callback of another tool, which ours has displaced.
    displaced: Option<usize>,
}

impl TracerSlot {
    /// # Safety
    /// The callback must follow the protocol, and neither it nor the library may ever be unloaded.
    pub(super) unsafe fn take(
        register: RegisterTracerCallback_fn,
        callback: TracerCallback,
    ) -> Self {
        let ours = callback as usize;
        let words = words_of_library(register);
        let before: Vec<_> = words.clone().map(|word| word.load(Relaxed)).collect();
        // SAFETY: the caller vouches for the callback.
        unsafe { register(Some(callback)) };
        let found = (words.zip(before)).find(|(word, _)| word.load(Relaxed) == ours);
        let (word, former) = found.unzip();
        Self {
            register,
            word,
            ours,
            displaced: former.filter(|&former| former != 0 && former != ours),
        }
    }

    /// Names the tool whose callback the library has, unless that is `ours` or none.
    ///
    /// Even a moment with our callback could crash HIP, so this registers none, and puts back what
    /// that has cleared.
    ///
    /// # Safety
    /// The library may never be unloaded.
    pub(super) unsafe fn other_tool(
        register: RegisterTracerCallback_fn,
        ours: TracerCallback,
    ) -> Option<String> {
        let mut code = Mapping::all_in("/proc/self").unwrap_or_default();
        code.retain(|it| it.is_executable);
        let is_code = |value: usize| code.iter().any(|it| it.addresses.contains(&(value as u64)));
        let values = words_of_library(register).map(|word| (word, word.load(Relaxed)));
        let functions = Vec::from_iter(values.filter(|&(_, value)| value != 0 && is_code(value)));
        if functions.is_empty() || functions.iter().any(|&(_, it)| it == ours as usize) {
            return None;
        }
        // SAFETY: that is how a tracer leaves.
        unsafe { register(None) };
        let (word, theirs) = functions
            .into_iter()
            .find(|(word, _)| word.load(Relaxed) == 0)?;
        word.store(theirs, SeqCst);
        Some(owner_of(theirs))
    }

    pub(super) fn displaced_tool(&self) -> Option<String> {
        self.displaced.map(owner_of)
    }

    #[inline]
    pub(super) fn is_lost(&self) -> bool {
        self.word
            .is_some_and(|word| word.load(Relaxed) != self.ours)
    }

    /// Whose callback it is now.
    pub(super) fn holder(&self) -> String {
        owner_of(self.word.map_or(0, |word| word.load(Relaxed)))
    }

    /// Leaves the library as we found it, unless another tool has taken the slot since.
    pub(super) fn give_back(self) {
        match self.word {
            Some(word) => {
                let former = self.displaced.unwrap_or(0);
                let _ = word.compare_exchange(self.ours, former, SeqCst, SeqCst);
            }
            // SAFETY: that is how a tracer leaves.
            None => unsafe { (self.register)(None) },
        }
    }
}

fn words_of_library(
    register: RegisterTracerCallback_fn,
) -> impl Iterator<Item = &'static AtomicUsize> + Clone {
    let words = bss_of_library_at(register as usize)
        .into_iter()
        .flat_map(|segment| {
            let aligned = segment.start.next_multiple_of(WORD)..segment.end & !(WORD - 1);
            // SAFETY: the word is aligned, and mapped for good.
            (aligned.step_by(WORD)).map(|address| unsafe { AtomicUsize::from_ptr(address as _) })
        });
    words.take(MAX_DATA_BYTES / WORD)
}

fn owner_of(function: usize) -> String {
    match path_of_library_at(function) {
        Some(file) => format!("another tool ({})", file.to_string_lossy()),
        None => "another tool".into(),
    }
}
