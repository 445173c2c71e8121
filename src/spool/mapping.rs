//! Maps a spool, and takes it away from forked children.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::ptr::{self, NonNull};
use std::sync::Once;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::SeqCst;

use super::layout::SpoolLayout;

const BYTES: usize = size_of::<SpoolLayout>();
const MAX_SPOOLS: usize = 256;

/// The mappings of this process. A fixed table, because the child of a fork may take no lock.
static MAPPED: [AtomicPtr<SpoolLayout>; MAX_SPOOLS] =
    [const { AtomicPtr::new(ptr::null_mut()) }; MAX_SPOOLS];

pub(super) struct Mapping {
    layout: NonNull<SpoolLayout>,
    slot: Option<&'static AtomicPtr<SpoolLayout>>,
}

// SAFETY: the layout is atomics, and cells whose users are ordered by those atomics.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// The file must have the layout's size.
    pub(super) fn new(file: Option<&File>) -> io::Result<Self> {
        static AT_FORK: Once = Once::new();
        AT_FORK.call_once(|| {
            // SAFETY: the handler only calls mmap, which is safe in the child of a threaded process.
            unsafe { libc::pthread_atfork(None, None, Some(detach_all)) };
        });

        let (flags, fd) = match file {
            Some(file) => (libc::MAP_SHARED, file.as_raw_fd()),
            None => (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1),
        };
        // SAFETY: the kernel picks a free address.
        let address = unsafe {
            libc::mmap(
                ptr::null_mut(),
                BYTES,
                libc::PROT_READ | libc::PROT_WRITE,
                flags,
                fd,
                0,
            )
        };
        let layout = NonNull::new(address.cast()).filter(|_| address != libc::MAP_FAILED);
        let mut mapping = Self {
            layout: layout.ok_or_else(io::Error::last_os_error)?,
            slot: None,
        };
        let claim = |slot: &&AtomicPtr<_>| {
            slot.compare_exchange(ptr::null_mut(), address.cast(), SeqCst, SeqCst)
                .is_ok()
        };
        mapping.slot = MAPPED.iter().find(claim);
        match mapping.slot {
            Some(_) => Ok(mapping),
            None => Err(io::Error::other(format!(
                "a process can have at most {MAX_SPOOLS} tracers at once"
            ))),
        }
    }

    #[inline(always)]
    pub(super) fn layout(&self) -> &SpoolLayout {
        // SAFETY: it is mapped until `drop`, and any bytes are a valid layout.
        unsafe { self.layout.as_ref() }
    }

    /// Takes the page faults of the blocks, so that no traced call has to.
    pub(super) fn prefault_blocks(&self, blocks: std::ops::Range<usize>) {
        const POPULATE_WRITE: i32 = 23;
        let blocks = self.layout().blocks[blocks].as_ptr_range();
        let start = blocks.start.cast_mut().map_addr(|address| address & !0xfff);
        // SAFETY: the range is inside the mapping, and its contents stay. Kernels before 5.14
        // refuse, which only leaves the faults where they were.
        unsafe {
            libc::madvise(
                start.cast(),
                blocks.end.addr() - start.addr(),
                POPULATE_WRITE,
            )
        };
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if let Some(slot) = self.slot {
            slot.store(ptr::null_mut(), SeqCst);
        }
        // SAFETY: this is our mapping, and no reference to it outlives `self`.
        unsafe { libc::munmap(self.layout.as_ptr().cast(), BYTES) };
    }
}

/// Replaces each spool with private zeros, which accept nothing. The hot path then needs no check
/// for a fork, and the child does not keep the parent's lock alive.
extern "C" fn detach_all() {
    let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    for layout in MAPPED
        .iter()
        .map(|slot| slot.load(SeqCst))
        .filter(|layout| !layout.is_null())
    {
        // SAFETY: the range is one of our mappings, and the child's only thread is in `fork`.
        unsafe {
            libc::mmap(
                layout.cast(),
                BYTES,
                libc::PROT_READ | libc::PROT_WRITE,
                flags,
                -1,
                0,
            )
        };
    }
}
