//! HIP keeps one tracer callback, and has no function that tells whose it is. So we find the word
//! of its data that changes to ours when we register, and watch that.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use roctracer_sys::{RegisterTracerCallback_fn, TracerCallback};

use crate::sys;

/// HIP's variables that start as zero take under 64 KiB.
const MAX_DATA_BYTES: usize = 4 << 20;
const WORD: usize = size_of::<usize>();

pub(super) struct CallbackSlot {
    word: &'static AtomicUsize,
    ours: usize,
    loss_was_reported: AtomicBool,
}

impl CallbackSlot {
    /// Registers the callback. `None` if its place cannot be told.
    ///
    /// # Safety
    /// The callback must follow the protocol, and neither it nor HIP may ever be unloaded.
    pub(super) unsafe fn take(
        register: RegisterTracerCallback_fn,
        callback: TracerCallback,
    ) -> Option<Self> {
        let ours = callback as usize;
        let data = data_of_library_at(register as usize);
        let words = data.into_iter().flat_map(|segment| {
            let aligned = segment.start.next_multiple_of(WORD)..segment.end & !(WORD - 1);
            // SAFETY: the word is aligned, and mapped for good. We only read it.
            (aligned.step_by(WORD)).map(|address| unsafe { AtomicUsize::from_ptr(address as _) })
        });
        let words = words.take(MAX_DATA_BYTES / WORD);
        let before: Vec<_> = words.clone().map(|word| word.load(Relaxed)).collect();
        // SAFETY: the caller vouches for the callback.
        unsafe { register(Some(callback)) };
        let (word, former) = (words.zip(before)).find(|(word, _)| word.load(Relaxed) == ours)?;
        if former != 0 && former != ours {
            sys::say(&format!(
                "HIP has room for one tracer, so {} gets no more HIP events",
                owner_of(former)
            ));
        }
        Some(Self {
            word,
            ours,
            loss_was_reported: AtomicBool::new(false),
        })
    }

    /// Tells the user, once, if the slot is no longer ours.
    pub(super) fn check(&self) {
        let holder = self.word.load(Relaxed);
        if holder != self.ours && !self.loss_was_reported.swap(true, Relaxed) {
            sys::say(&format!(
                "{} took HIP's one tracer callback, so the trace lacks HIP's events from then on; \
                 turn that tool off, or keep the kernels with --device-source hsa",
                owner_of(holder)
            ));
        }
    }
}

fn owner_of(function: usize) -> String {
    // SAFETY: all zeros is a valid Dl_info, and its name is then null or a C string.
    let file = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(function as _, &mut info);
        info.dli_fname.as_ref().map(|start| CStr::from_ptr(start))
    };
    file.map_or("another tool".into(), |file| {
        format!("another tool ({})", file.to_string_lossy())
    })
}

/// The variables that start as zero, of the library that has its code at this address.
fn data_of_library_at(code: usize) -> Vec<Range<usize>> {
    type Search = (usize, Vec<Range<usize>>);
    unsafe extern "C" fn visit(
        info: *mut libc::dl_phdr_info,
        _: usize,
        data: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a live entry, and our own search.
        let (info, (code, found)) = unsafe { (&*info, &mut *data.cast::<Search>()) };
        // SAFETY: the entry has this many headers.
        let headers = unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
        let start = |it: &libc::Elf64_Phdr| info.dlpi_addr.wrapping_add(it.p_vaddr) as usize;
        let end = |it: &libc::Elf64_Phdr| start(it) + it.p_memsz as usize;
        let segments = headers.iter().filter(|it| it.p_type == libc::PT_LOAD);
        let is_it = (segments.clone()).any(|it| (start(it)..end(it)).contains(code));
        if is_it {
            found.extend(segments.map(|it| start(it) + it.p_filesz as usize..end(it)));
        }
        is_it.into()
    }
    let mut search: Search = (code, Vec::new());
    // SAFETY: the callback takes its data for what it is.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.1
}
