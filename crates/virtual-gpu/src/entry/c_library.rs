//! The libc functions through which the runtime reaches the driver.
//!
//! Each has the contract of its namesake. `open` and `ioctl` are variadic in C; on x86-64 their
//! last argument arrives in the same register as a fixed one.

use crate::address::Address;
use crate::node::Node;
use crate::settings::SETTINGS;
use crate::truth::Origin;
use crate::{clock, driver, power, topology};
use libc::{DIR, FILE, c_char, c_int, c_long, c_ulong, c_void, mode_t, off_t};
use std::ffi::CStr;
use std::sync::atomic::{AtomicPtr, Ordering};

/// The definition of a function that ours hides.
macro_rules! next {
    ($name:literal as $signature:ty) => {{
        static FOUND: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
        let mut found = FOUND.load(Ordering::Relaxed);
        if found.is_null() {
            // SAFETY: the name is a C string.
            found = unsafe { libc::dlsym(libc::RTLD_NEXT, $name.as_ptr()) };
            FOUND.store(found, Ordering::Relaxed);
        }
        // SAFETY: libc defines the function, with this signature.
        unsafe { std::mem::transmute::<*mut c_void, $signature>(found) }
    }};
}

/// # Safety
/// `path` is null or a C string that outlives the result.
unsafe fn c_string<'a>(path: *const c_char) -> Option<&'a CStr> {
    // SAFETY: the caller's promise.
    (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) })
}

/// Calls `action` with the path, or with its stand-in if it is in the driver's part of sysfs.
///
/// # Safety
/// `path` is null or a C string.
unsafe fn redirected<T>(path: *const c_char, action: impl FnOnce(*const c_char) -> T) -> T {
    // SAFETY: the caller's promise.
    match unsafe { c_string(path) }.and_then(topology::redirect) {
        Some(stand_in) => action(stand_in.as_ptr()),
        None => action(path),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn open(path: *const c_char, flags: c_int, mode: mode_t) -> c_int {
    // SAFETY: the contract of `open`.
    let name = unsafe { c_string(path) };
    if let Some((gpu, b"/gpu_metrics")) = name.and_then(topology::device_file) {
        Origin { gpu, queue: 0 }.log_reading(clock::now());
        if SETTINGS.device_files.is_none() {
            return power::open_metrics().unwrap_or(-1);
        }
    }
    match name.map(CStr::to_bytes) {
        Some(b"/dev/kfd") => Node::Kfd.open(),
        Some(path) if path.starts_with(b"/dev/dri/renderD") => Node::Render.open(),
        // SAFETY: the contract of `open`.
        _ => unsafe {
            redirected(path, |path| {
                libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path, flags, mode) as c_int
            })
        },
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn open64(path: *const c_char, flags: c_int, mode: mode_t) -> c_int {
    // SAFETY: the same contract.
    unsafe { open(path, flags, mode) }
}

#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn close(fd: c_int) -> c_int {
    Node::forget(fd);
    // SAFETY: the contract of `close`.
    unsafe { libc::syscall(libc::SYS_close, fd) as c_int }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    let outcome = match Node::of(fd) {
        Some(Node::Kfd) => driver::ioctl(request as u8, Address(argument as u64)),
        Some(Node::Render) => Err(libc::EINVAL),
        // SAFETY: the contract of `ioctl`.
        None => return unsafe { libc::syscall(libc::SYS_ioctl, fd, request, argument) as c_int },
    };
    let Err(errno) = outcome else { return 0 };
    // SAFETY: each thread has an `errno`.
    unsafe { *libc::__errno_location() = errno };
    -1
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap(
    address: *mut c_void,
    bytes: usize,
    protection: c_int,
    flags: c_int,
    fd: c_int,
    offset: off_t,
) -> *mut c_void {
    const BLANK: c_int = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    let (protection, flags, fd, offset) = match Node::of(fd) {
        Some(_) => (
            libc::PROT_READ | libc::PROT_WRITE,
            flags & libc::MAP_FIXED | BLANK,
            -1,
            0,
        ),
        None => (protection, flags, fd, offset),
    };
    let [protection, flags, fd] = [protection, flags, fd].map(c_long::from);
    // SAFETY: the contract of `mmap`.
    unsafe {
        libc::syscall(
            libc::SYS_mmap,
            address,
            bytes,
            protection,
            flags,
            fd,
            offset,
        ) as _
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap64(
    address: *mut c_void,
    bytes: usize,
    protection: c_int,
    flags: c_int,
    fd: c_int,
    offset: off_t,
) -> *mut c_void {
    // SAFETY: the same contract.
    unsafe { mmap(address, bytes, protection, flags, fd, offset) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fopen(path: *const c_char, mode: *const c_char) -> *mut FILE {
    let next = next!(c"fopen" as unsafe extern "C" fn(*const c_char, *const c_char) -> *mut FILE);
    // SAFETY: the contract of `fopen`.
    unsafe { redirected(path, |path| next(path, mode)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fopen64(path: *const c_char, mode: *const c_char) -> *mut FILE {
    // SAFETY: the same contract.
    unsafe { fopen(path, mode) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn opendir(path: *const c_char) -> *mut DIR {
    let next = next!(c"opendir" as unsafe extern "C" fn(*const c_char) -> *mut DIR);
    // SAFETY: the contract of `opendir`.
    unsafe { redirected(path, |path| next(path)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn stat(path: *const c_char, out: *mut libc::stat) -> c_int {
    // SAFETY: the contract of `stat`.
    unsafe { redirected(path, |path| libc::fstatat(libc::AT_FDCWD, path, out, 0)) }
}
