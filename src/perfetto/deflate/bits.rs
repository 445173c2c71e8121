//! Packs codes into bytes, lowest bit first.

/// Bits in the order of writing.
#[derive(Clone, Copy, Default)]
pub(crate) struct Code {
    pub(super) bits: u64,
    pub(super) count: u32,
}

impl Code {
    #[inline(always)]
    pub(super) fn new(bits: u64, count: u32) -> Self {
        Self { bits, count }
    }

    #[inline(always)]
    pub(super) fn then(self, next: Self) -> Self {
        Self::new(self.bits | next.bits << self.count, self.count + next.count)
    }
}

/// The buffer must have eight bytes to spare.
pub(super) struct Bits<'a> {
    buffer: &'a mut [u8],
    /// Narrow, so that adding to it cannot overflow an index.
    at: u32,
    /// Those of the byte at `at`.
    pending: u64,
    pending_count: u32,
}

impl<'a> Bits<'a> {
    pub(super) fn new(buffer: &'a mut [u8]) -> Self {
        Self {
            buffer,
            at: 0,
            pending: 0,
            pending_count: 0,
        }
    }

    /// Takes up to 56 bits. It stores a whole word each time, which is cheaper than a branch.
    #[inline(always)]
    pub(super) fn put(&mut self, code: Code) {
        let word = self.pending | code.bits << self.pending_count;
        let count = self.pending_count + code.count;
        self.buffer[self.at as usize..self.at as usize + 8].copy_from_slice(&word.to_le_bytes());
        self.at += count / 8;
        self.pending = word >> (count & !7);
        self.pending_count = count % 8;
    }

    pub(super) fn pad_to_byte(&mut self) {
        self.put(Code::new(0, self.pending_count.wrapping_neg() % 8));
    }

    pub(super) fn bytes_written(&self) -> usize {
        self.at as usize
    }
}
