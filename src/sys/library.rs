//! Finds a library that the program has loaded, also one loaded privately. It never loads one.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ops::Range;
use std::ptr::NonNull;

pub(crate) struct Library {
    /// Never closed, so the functions that we take from it stay.
    handle: NonNull<c_void>,
    pub(crate) path: String,
}

/// Calls `visit` for each loaded object, in the order of loading, under the loader's lock.
fn for_each_loaded(mut visit: impl FnMut(&libc::dl_phdr_info)) {
    type Visit<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info);
    unsafe extern "C" fn step(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a live entry, and our own closure.
        unsafe { (*visit.cast::<Visit<'_>>())(&*info) };
        0
    }
    let mut visit: Visit<'_> = &mut visit;
    // SAFETY: the callback takes its data for what it is.
    unsafe { libc::dl_iterate_phdr(Some(step), (&raw mut visit).cast()) };
}

/// How many libraries the process has loaded and unloaded so far.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct LoadCounts {
    pub(crate) loaded: u64,
    pub(crate) unloaded: u64,
}

impl LoadCounts {
    #[inline]
    pub(crate) fn now() -> Self {
        unsafe extern "C" fn first(
            info: *mut libc::dl_phdr_info,
            _: usize,
            to: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader passes a live entry, and our own counts.
            let (info, counts) = unsafe { (&*info, &mut *to.cast::<LoadCounts>()) };
            (counts.loaded, counts.unloaded) = (info.dlpi_adds, info.dlpi_subs);
            1
        }
        let mut counts = Self::default();
        // SAFETY: the callback takes its data for what it is.
        unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut counts).cast()) };
        counts
    }
}

fn headers_of(info: &libc::dl_phdr_info) -> &[libc::Elf64_Phdr] {
    // SAFETY: the entry has this many headers.
    unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) }
}

/// The paths of the loaded libraries whose file name starts with `prefix`.
pub(crate) fn loaded_paths(prefix: &str) -> Vec<CString> {
    let mut paths = Vec::new();
    for_each_loaded(|info| {
        if info.dlpi_name.is_null() {
            return;
        }
        // SAFETY: a name is a C string that lives for the call.
        let path = unsafe { CStr::from_ptr(info.dlpi_name) };
        if file_name(path.to_bytes()).starts_with(prefix.as_bytes()) {
            paths.push(path.to_owned());
        }
    });
    paths
}

/// The addresses of the `.bss` of the library that holds `address`: its variables that start as zero.
pub(crate) fn bss_of_library_at(address: usize) -> Vec<Range<usize>> {
    let segments = segments_of_library_at(address).into_iter();
    (segments.map(|(all, header)| all.start + header.p_filesz as usize..all.end)).collect()
}

/// The addresses of all its variables.
pub(crate) fn data_of_library_at(address: usize) -> Vec<Range<usize>> {
    let segments = segments_of_library_at(address).into_iter();
    let writable = segments.filter(|(_, header)| header.p_flags & libc::PF_W != 0);
    writable.map(|(all, _)| all).collect()
}

fn segments_of_library_at(address: usize) -> Vec<(Range<usize>, libc::Elf64_Phdr)> {
    let mut found = Vec::new();
    for_each_loaded(|info| {
        let loaded = (headers_of(info).iter()).filter(|it| it.p_type == libc::PT_LOAD);
        let segments = loaded.map(|&header| {
            let start = info.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
            (start..start + header.p_memsz as usize, header)
        });
        if segments.clone().any(|(all, _)| all.contains(&address)) {
            found.extend(segments);
        }
    });
    found
}

/// The path of the library that holds `address`.
pub(crate) fn path_of_library_at(address: usize) -> Option<CString> {
    // SAFETY: all zeros is a valid Dl_info, and its name is then null or a C string.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(address as _, &mut info);
        Some(CStr::from_ptr(info.dli_fname.as_ref()?).to_owned())
    }
}

pub(crate) fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

/// The program's own next `dlerror` must not see a failure of ours.
pub(crate) fn clear_error() {
    // SAFETY: the call takes no arguments.
    unsafe { libc::dlerror() };
}

/// A library's thread-local variables.
#[derive(Clone, Copy)]
pub(crate) struct ThreadLocals {
    module: usize,
    pub(crate) bytes: usize,
}

impl ThreadLocals {
    /// Where the calling thread has the byte at `offset`.
    #[inline(always)]
    pub(crate) fn at(self, offset: usize) -> *mut c_void {
        unsafe extern "C" {
            fn __tls_get_addr(module_and_offset: *const [usize; 2]) -> *mut c_void;
        }
        // SAFETY: this is how compiled code asks, and the library is never unloaded.
        unsafe { __tls_get_addr(&[self.module, offset]) }
    }
}

impl Library {
    /// The first loaded library whose file name starts with `prefix`.
    pub(crate) fn find(prefix: &str) -> Option<Self> {
        loaded_paths(prefix).iter().find_map(|path| Self::at(path))
    }

    /// The program, with the libraries whose symbols all others see.
    pub(crate) fn global() -> Option<Self> {
        // SAFETY: a null path loads nothing.
        let handle = unsafe { libc::dlopen(std::ptr::null(), libc::RTLD_LAZY) };
        Some(Self {
            handle: NonNull::new(handle)?,
            path: String::new(),
        })
    }

    /// The first copy of our tool library, which the loader knows by the name that build.rs gives it.
    pub(crate) fn of_rocfetto() -> Option<Self> {
        Self::at(c"librocfetto.so")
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

    pub(crate) fn thread_locals(&self) -> Option<ThreadLocals> {
        let mut module = 0usize;
        // SAFETY: the handle is open, and this request stores one `size_t`.
        unsafe {
            libc::dlinfo(
                self.handle.as_ptr(),
                libc::RTLD_DI_TLS_MODID,
                (&raw mut module).cast(),
            )
        };
        let mut found = None;
        for_each_loaded(|info| {
            if info.dlpi_tls_modid == module {
                let segment = headers_of(info).iter().find(|it| it.p_type == libc::PT_TLS);
                found = segment.map(|segment| ThreadLocals {
                    module,
                    bytes: segment.p_memsz as usize,
                });
            }
        });
        found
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
