//! The function that a program would have called without us.

use std::ffi::{CStr, CString};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::capture::tables::Next;
use crate::sys::library::{Library, clear_error, loaded_paths, path_of_library_at};

/// Changes whenever a search that has failed might now succeed.
static LOADS: AtomicUsize = AtomicUsize::new(1);

/// The loader has brought in another library.
pub(crate) fn library_loaded() {
    LOADS.fetch_add(1, Release);
}

pub(crate) struct Definition<F> {
    name: &'static CStr,
    /// Where to look if it is not in our scope: a privately loaded caller binds to us too.
    libraries: &'static [&'static str],
    found: Next<F>,
    searched_at: AtomicUsize,
}

impl<F: Copy> Definition<F> {
    /// # Safety
    /// `F` must be the type of a pointer to that function.
    pub(crate) const unsafe fn new(name: &'static str, libraries: &'static [&'static str]) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else {
            panic!("a name ends in a zero")
        };
        Self {
            name,
            libraries,
            found: Next::new(),
            searched_at: AtomicUsize::new(0),
        }
    }

    #[inline]
    pub(crate) fn get(&self) -> Option<F> {
        self.found.get().or_else(|| self.search())
    }

    #[cold]
    fn search(&self) -> Option<F> {
        let loads = LOADS.load(Acquire);
        if self.searched_at.load(Acquire) == loads {
            return self.found.get();
        }
        let function = next_in_scope(self.name)
            .into_iter()
            .chain(self.libraries.iter().copied().flat_map(loaded_paths))
            // SAFETY: whoever made this vouched for the type.
            .find_map(|path| unsafe { Library::at(&path)?.function::<F>(self.name) });
        if function.is_some() {
            self.found.set(function);
        }
        self.searched_at.store(loads, Release);
        function
    }
}

/// The path of the first library after ours that defines `name`.
fn next_in_scope(name: &CStr) -> Option<CString> {
    // SAFETY: the name is a C string.
    let address = unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) };
    clear_error();
    path_of_library_at(address.addr())
}
