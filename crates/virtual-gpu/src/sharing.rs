//! Memory that processes share. On its first export, an allocation moves into a file of its own,
//! whose descriptor stands for a DMA buffer.

use crate::Errno;
use crate::address::Address;
use crate::memory::anonymous_file;
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};
use std::os::unix::fs::FileExt;

/// After the content, the file has the GPU's id, and then the size and first word of the metadata.
const TRAILER_BYTES: u64 = 12;
pub(crate) type Metadata = [u8; 8];

#[derive(Clone, Copy)]
pub(crate) struct Buffer {
    pub bytes: u64,
    pub gpu_id: u32,
}

/// The allocations that have an address, by that.
pub(crate) struct Allocations(BTreeMap<u64, (Buffer, Option<File>)>);

fn errno(error: io::Error) -> Errno {
    error.raw_os_error().unwrap_or(libc::EINVAL)
}

fn map_over(start: Address, bytes: u64, descriptor: libc::c_int) {
    let (access, flags) = (
        libc::PROT_READ | libc::PROT_WRITE,
        libc::MAP_SHARED | libc::MAP_FIXED,
    );
    // SAFETY: the runtime has reserved that range for this buffer.
    unsafe {
        libc::mmap(
            start.pointer(),
            bytes as usize,
            access,
            flags,
            descriptor,
            0,
        )
    };
}

fn move_to_file(start: Address, buffer: Buffer) -> io::Result<File> {
    let file = anonymous_file()?;
    file.set_len(buffer.bytes + TRAILER_BYTES)?;
    file.write_all_at(&buffer.gpu_id.to_ne_bytes(), buffer.bytes)?;
    // SAFETY: the allocation is mapped, and has so many bytes.
    let content = unsafe { std::slice::from_raw_parts(start.pointer(), buffer.bytes as usize) };
    file.write_all_at(content, 0)?;
    map_over(start, buffer.bytes, file.as_raw_fd());
    Ok(file)
}

impl Allocations {
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub fn add(&mut self, start: Address, buffer: Buffer) {
        self.0.insert(start.0, (buffer, None));
    }

    pub fn remove(&mut self, handle: u64) {
        self.0.remove(&handle);
    }

    /// A descriptor for the caller to close.
    pub fn export(&mut self, handle: u64) -> Result<libc::c_int, Errno> {
        let (buffer, file) = self.0.get_mut(&handle).ok_or(libc::EINVAL)?;
        let file = match file {
            Some(file) => file,
            None => file.insert(move_to_file(Address(handle), *buffer).map_err(errno)?),
        };
        Ok(file.try_clone().map_err(errno)?.into_raw_fd())
    }
}

/// An exported buffer, in any process.
pub(crate) struct Exported {
    file: ManuallyDrop<File>,
    pub buffer: Buffer,
}

impl Exported {
    /// The caller keeps the descriptor open, and closes it.
    pub fn at(descriptor: libc::c_int) -> Result<Self, Errno> {
        // SAFETY: it is open, and is never dropped here.
        let file = ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) });
        let length = file.metadata().map_err(errno)?.len();
        let bytes = length.checked_sub(TRAILER_BYTES).ok_or(libc::EINVAL)?;
        let mut gpu_id = [0; 4];
        file.read_exact_at(&mut gpu_id, bytes).map_err(errno)?;
        let gpu_id = u32::from_ne_bytes(gpu_id);
        Ok(Self {
            file,
            buffer: Buffer { bytes, gpu_id },
        })
    }

    pub fn map(&self, start: Address) {
        map_over(start, self.buffer.bytes, self.file.as_raw_fd());
    }

    fn metadata_offset(&self) -> u64 {
        self.buffer.bytes + TRAILER_BYTES - size_of::<Metadata>() as u64
    }

    pub fn metadata(&self) -> Result<Metadata, Errno> {
        let mut metadata = Metadata::default();
        self.file
            .read_exact_at(&mut metadata, self.metadata_offset())
            .map_err(errno)?;
        Ok(metadata)
    }

    pub fn set_metadata(&self, metadata: Metadata) -> Result<(), Errno> {
        self.file
            .write_all_at(&metadata, self.metadata_offset())
            .map_err(errno)
    }
}
