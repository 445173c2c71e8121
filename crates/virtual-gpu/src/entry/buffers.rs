//! libdrm's buffer objects, as far as the runtime needs them to share memory and to map a
//! virtual-memory handle. Such a handle has no content, so two mappings of it share no bytes.

use super::c_library::close;
use crate::address::Address;
use crate::memory;
use crate::sharing::Exported;
use libc::{c_int, c_ulong, c_void};

/// An `amdgpu_bo_handle`, which here is a descriptor of its own.
type Buffer = isize;

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_import(_device: isize, _kind: c_int, fd: c_int, out: *mut c_void) -> c_int {
    // SAFETY: it only copies a descriptor.
    let copy = unsafe { libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, 3) };
    let bytes = Exported::at(fd).map_or(0, |it| it.buffer.bytes);
    Address(out as u64).write([copy as u64, bytes]);
    0
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_query_info(buffer: Buffer, info: *mut c_void) -> c_int {
    const METADATA_SIZE: u64 = 48;
    let metadata = Exported::at(buffer as c_int).and_then(|it| it.metadata());
    metadata.map_or_else(
        |errno| -errno,
        |metadata| {
            Address(info as u64).at(METADATA_SIZE).write(metadata);
            0
        },
    )
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_set_metadata(buffer: Buffer, metadata: *mut c_void) -> c_int {
    const SIZE: u64 = 16;
    let metadata = Address(metadata as u64).at(SIZE).read();
    let outcome = Exported::at(buffer as c_int).and_then(|it| it.set_metadata(metadata));
    -outcome.err().unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_export(_buffer: Buffer, _kind: c_int, name: *mut c_void) -> c_int {
    Address(name as u64).write(1_u32);
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_bo_free(buffer: Buffer) -> c_int {
    // SAFETY: the handle owns its descriptor.
    unsafe { close(buffer as c_int) }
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
