//! libdrm's buffer objects, as far as the runtime needs them to map a virtual-memory handle.
//! A buffer has no content of its own, so two mappings of one handle do not share their bytes.

use crate::address::Address;
use crate::memory;
use libc::{c_int, c_ulong, c_void};

/// An `amdgpu_bo_handle`.
type Buffer = usize;

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_import(_device: isize, _kind: c_int, _fd: u32, out: *mut c_void) -> c_int {
    // The buffer, and its size.
    Address(out as u64).write::<[Buffer; 2]>([1, 0]);
    0
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_export(_buffer: Buffer, _kind: c_int, name: *mut c_void) -> c_int {
    Address(name as u64).write(1_u32);
    0
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_free(_buffer: Buffer) -> c_int {
    0
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_va_op(
    _buffer: Buffer,
    _offset: u64,
    bytes: u64,
    address: u64,
    _flags: u64,
    operation: u32,
) -> c_int {
    const MAP: u32 = 1;
    if operation == MAP {
        memory::commit(Address(address), bytes);
    }
    0
}

#[unsafe(export_name = "drmCommandWriteRead")]
extern "C" fn command(_fd: c_int, command: c_ulong, data: *mut c_void, _size: c_ulong) -> c_int {
    const OFFSET_TO_MAP: c_ulong = 1;
    if command != OFFSET_TO_MAP {
        return -libc::EINVAL;
    }
    Address(data as u64).write(0_u64);
    0
}
