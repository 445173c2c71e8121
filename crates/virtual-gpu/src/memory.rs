//! Device memory is host memory. A pinned host range gets a second address, for the device.

use crate::address::Address;
use std::fs::File;
use std::io;
use std::os::fd::FromRawFd;

pub(crate) const PAGE_BYTES: u64 = 4096;
pub(crate) const VRAM_BYTES: u64 = 64 << 30;

struct Pin {
    device: u64,
    host: u64,
    bytes: u64,
}

/// The device's view of memory.
pub(crate) struct Memory {
    pins: Vec<Pin>,
}

impl Memory {
    pub const fn new() -> Self {
        Self { pins: Vec::new() }
    }

    pub fn pin(&mut self, device: u64, host: u64, bytes: u64) {
        self.pins.push(Pin {
            device,
            host,
            bytes,
        });
    }

    pub fn unpin(&mut self, device: u64) {
        if let Some(index) = self.pins.iter().rposition(|pin| pin.device == device) {
            self.pins.remove(index);
        }
    }

    /// Where a device address is on the host.
    pub fn host(&self, device: u64) -> Address {
        let pinned = self.pins.iter().rev().find_map(|pin| {
            let offset = device.wrapping_sub(pin.device);
            (offset < pin.bytes).then(|| pin.host + offset)
        });
        Address(pinned.unwrap_or(device))
    }
}

/// Backs a range that the runtime has reserved, so that the device can use it.
pub(crate) fn commit(start: Address, bytes: u64) {
    // SAFETY: this only widens access to a mapping that the runtime owns.
    unsafe {
        libc::mprotect(
            start.pointer(),
            bytes as usize,
            libc::PROT_READ | libc::PROT_WRITE,
        )
    };
}

/// A file in memory, with no name.
pub(crate) fn anonymous_file() -> io::Result<File> {
    // SAFETY: the name is a C string.
    match unsafe { libc::memfd_create(c"virtual-gpu".as_ptr(), libc::MFD_CLOEXEC) } {
        ..0 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new.
        descriptor => Ok(unsafe { File::from_raw_fd(descriptor) }),
    }
}
