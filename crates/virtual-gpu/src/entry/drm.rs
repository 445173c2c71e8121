//! The few libdrm functions that the runtime calls, each with the contract of its namesake.

use super::c_library::close;
use crate::address::Address;
use crate::clock::DEVICE_KHZ;
use crate::node::Node;
use crate::topology::FIRST_RENDER_NODE;
use libc::{c_char, c_int};

/// An `amdgpu_device_handle`, which here is a file descriptor.
type Handle = isize;

#[unsafe(export_name = "drmOpenRender")]
extern "C" fn open_render(minor: c_int) -> c_int {
    if minor >= FIRST_RENDER_NODE as c_int {
        Node::Render.open()
    } else {
        -1
    }
}

#[unsafe(export_name = "drmClose")]
unsafe extern "C" fn close_render(fd: c_int) -> c_int {
    // SAFETY: the caller owns the descriptor.
    unsafe { close(fd) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_device_initialize(
    _fd: c_int,
    major: *mut u32,
    minor: *mut u32,
    device: *mut Handle,
) -> c_int {
    let handle = Node::Render.open() as Handle;
    // SAFETY: the caller passes three places for the results.
    unsafe { (*major, *minor, *device) = (3, 57, handle) };
    0
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_get_fd(device: Handle) -> c_int {
    device as c_int
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_device_deinitialize(device: Handle) -> c_int {
    // SAFETY: the handle owns its descriptor.
    unsafe { close(device as c_int) }
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_get_marketing_name(device: Handle) -> *const c_char {
    if device == 0 {
        std::ptr::null()
    } else {
        c"Virtual MI210".as_ptr()
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_query_gpu_info(device: Handle, out: *mut u32) -> c_int {
    // `struct amdgpu_gpu_info`, in words.
    const FAMILY_ID: usize = 3;
    const COUNTER_KHZ: usize = 18;
    const VEGA_AND_INSTINCT: u32 = 141;
    let mut info = [0; 104];
    info[FAMILY_ID] = VEGA_AND_INSTINCT;
    info[COUNTER_KHZ] = DEVICE_KHZ;
    Address(out as u64).write(info);
    if device == 0 { -libc::EINVAL } else { 0 }
}
