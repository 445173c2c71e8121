//! A buffer for packets that is written with no check of bounds for each field.

use crate::perfetto::wire::Wire;

/// What a [`WriteCursor`] can write. Its position is a `u16`, which cannot be out of bounds.
pub(super) const CURSOR_BYTES: usize = 1 << u16::BITS;
/// A word may be stored at the last position.
const WINDOW_BYTES: usize = CURSOR_BYTES + 8;

#[derive(Default)]
pub(super) struct Buffer {
    /// With its spare room.
    bytes: Vec<u8>,
    length: usize,
}

impl Buffer {
    pub(super) fn truncate(&mut self, length: usize) {
        self.length = self.length.min(length);
    }

    /// The next `room` bytes.
    #[inline(always)]
    fn spare(&mut self, room: usize) -> &mut [u8] {
        if self.bytes.len() - self.length < room {
            self.grow(room);
        }
        &mut self.bytes[self.length..][..room]
    }

    #[cold]
    fn grow(&mut self, room: usize) {
        self.bytes.resize(self.length + room + CURSOR_BYTES / 4, 0);
    }

    /// Appends less than [`CURSOR_BYTES`].
    #[inline(always)]
    pub(super) fn append(&mut self, write: impl FnOnce(&mut WriteCursor<'_>)) {
        if let Some(window) = self.spare(WINDOW_BYTES).first_chunk_mut() {
            let mut cursor = WriteCursor { window, at: 0 };
            write(&mut cursor);
            self.length += cursor.at;
        }
    }
}

impl Wire for Buffer {
    fn put(&mut self, word: u64, count: usize) {
        self.put_all(&word.to_le_bytes()[..count]);
    }

    fn put_all(&mut self, bytes: &[u8]) {
        self.spare(bytes.len()).copy_from_slice(bytes);
        self.length += bytes.len();
    }

    fn at(&self) -> usize {
        self.length
    }

    fn written(&mut self) -> &mut [u8] {
        &mut self.bytes[..self.length]
    }
}

/// Unlike a vector, it stays in registers.
pub(super) struct WriteCursor<'a> {
    window: &'a mut [u8; WINDOW_BYTES],
    at: usize,
}

impl Wire for WriteCursor<'_> {
    #[inline(always)]
    fn put(&mut self, word: u64, count: usize) {
        self.window[usize::from(self.at as u16)..][..8].copy_from_slice(&word.to_le_bytes());
        self.at += count;
    }

    #[inline(always)]
    fn put_all(&mut self, bytes: &[u8]) {
        self.window[self.at..][..bytes.len()].copy_from_slice(bytes);
        self.at += bytes.len();
    }

    #[inline(always)]
    fn at(&self) -> usize {
        self.at
    }

    #[inline(always)]
    fn written(&mut self) -> &mut [u8] {
        &mut self.window[..self.at]
    }

    #[inline(always)]
    fn overwrite(&mut self, at: usize, byte: u8) {
        self.window[usize::from(at as u16)] = byte;
    }
}
