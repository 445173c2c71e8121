//! Finds a library that the program has loaded, also one loaded privately. It never loads one.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr::NonNull;

pub(crate) struct Library {
    /// Never closed, so the functions that we take from it stay.
    handle: NonNull<c_void>,
    pub(crate) path: String,
}

/// The paths of the loaded libraries whose file name starts with `prefix`.
pub(crate) fn loaded_paths(prefix: &str) -> Vec<CString> {
    unsafe extern "C" fn collect(
        info: *mut libc::dl_phdr_info,
        _: usize,
        paths: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a live entry, and our own vector.
        let (name, paths) = unsafe { ((*info).dlpi_name, &mut *paths.cast::<Vec<CString>>()) };
        // SAFETY: a name is a C string that lives for the call.
        paths.extend((!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_owned()));
        0
    }
    let mut paths: Vec<CString> = Vec::new();
    // SAFETY: the callback takes its data for what it is.
    unsafe { libc::dl_iterate_phdr(Some(collect), (&raw mut paths).cast()) };
    paths.retain(|path| file_name(path.to_bytes()).starts_with(prefix.as_bytes()));
    paths
}

pub(crate) fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

/// The program's own next `dlerror` must not see a failure of ours.
pub(crate) fn clear_error() {
    // SAFETY: the call takes no arguments.
    unsafe { libc::dlerror() };
}

impl Library {
    /// The first loaded library whose file name starts with `prefix`.
    pub(crate) fn find(prefix: &str) -> Option<Self> {
        loaded_paths(prefix).iter().find_map(|path| Self::at(path))
    }

    /// The library that was loaded from exactly this path.
    pub(crate) fn at(path: &CStr) -> Option<Self> {
        // SAFETY: the path is a C string, and with RTLD_NOLOAD no constructor runs.
        let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        clear_error();
        Some(Self {
            handle: NonNull::new(handle)?,
            path: path.to_string_lossy().into_owned(),
        })
    }

    pub(crate) fn has(&self, name: &CStr) -> bool {
        // SAFETY: a pointer to nothing in particular is only compared.
        unsafe { self.function::<NonNull<c_void>>(name) }.is_some()
    }

    /// # Safety
    /// `F` must be the type of a pointer to that function.
    pub(crate) unsafe fn function<F>(&self, name: &CStr) -> Option<F> {
        const { assert!(size_of::<Option<F>>() == size_of::<*mut c_void>()) };
        // SAFETY: the handle is open, and the name is a C string.
        let address = unsafe { libc::dlsym(self.handle.as_ptr(), name.as_ptr()) };
        clear_error();
        // SAFETY: the caller vouches for the type.
        unsafe { std::mem::transmute_copy(&address) }
    }

    /// The name that the library gives itself, which has its ABI version whatever its file is called.
    pub(crate) fn soname(&self) -> Option<String> {
        #[repr(C)]
        struct LinkMap {
            base: usize,
            name: *const u8,
            dynamic: *const [usize; 2],
        }
        const STRING_TABLE: usize = 5;
        const SONAME: usize = 14;
        let mut map: *const LinkMap = std::ptr::null();
        // SAFETY: the handle is open, and this request stores one pointer.
        unsafe {
            libc::dlinfo(
                self.handle.as_ptr(),
                libc::RTLD_DI_LINKMAP,
                (&raw mut map).cast(),
            )
        };
        // SAFETY: the loader's entry lives while the library is loaded.
        let map = unsafe { map.as_ref() }?;
        // SAFETY: the dynamic section is pairs of tag and value, up to the tag 0.
        let entries = (0..)
            .map(|index| unsafe { *map.dynamic.add(index) })
            .take_while(|[tag, _]| *tag != 0);
        let value = |wanted| {
            entries
                .clone()
                .find(|[tag, _]| *tag == wanted)
                .map(|[_, value]| value)
        };
        // The loader makes the address absolute only where the section is writable.
        let strings = value(STRING_TABLE).map(|table| {
            if table < map.base {
                table + map.base
            } else {
                table
            }
        })?;
        // SAFETY: the soname is a C string in the string table.
        Some(
            unsafe { CStr::from_ptr((strings + value(SONAME)?) as *const _) }
                .to_string_lossy()
                .into_owned(),
        )
    }
}
