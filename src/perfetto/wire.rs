//! Protobuf's wire format, appended to a buffer with no intermediate messages.

const VARINT: u64 = 0;
const FIXED64: u64 = 1;
const LENGTH_DELIMITED: u64 = 2;

pub(super) trait Wire {
    /// Appends the low `count` bytes of the word, up to 8.
    fn put(&mut self, word: u64, count: usize);
    fn put_all(&mut self, bytes: &[u8]);
    /// How many bytes there are.
    fn at(&self) -> usize;
    fn written(&mut self) -> &mut [u8];

    #[inline(always)]
    fn varint(&mut self, value: u64) {
        match value {
            ..0x80 => self.put(value, 1),
            0x80..0x100_0000_0000_0000 => {
                let count = (value.ilog2() as usize + 7) / 7;
                self.put(spread(value) | MORE >> (72 - 8 * count), count);
            }
            _ => {
                let rest = value >> 56;
                self.put(spread(value) | MORE, 8);
                // A top bit is both the ninth byte's "more" and the whole of the tenth.
                self.put(rest | (rest >> 7) << 8, 1 + (rest >> 7) as usize);
            }
        }
    }

    #[inline(always)]
    fn uint(&mut self, field: u64, value: u64) {
        self.varint(field << 3 | VARINT);
        self.varint(value);
    }

    #[inline(always)]
    fn fixed64(&mut self, field: u64, value: u64) {
        self.varint(field << 3 | FIXED64);
        self.put(value, 8);
    }

    fn bytes(&mut self, field: u64, value: &[u8]) {
        self.varint(field << 3 | LENGTH_DELIMITED);
        self.varint(value.len() as u64);
        self.put_all(value);
    }

    /// Starts a message. Nearly every one is short enough for a length of one byte.
    #[inline(always)]
    fn open(&mut self, field: u64) -> OpenMessage {
        self.varint(field << 3 | LENGTH_DELIMITED);
        self.put(0, 1);
        OpenMessage(self.at())
    }

    #[inline(always)]
    fn close(&mut self, OpenMessage(start): OpenMessage) {
        let length = self.at() - start;
        if length < 0x80 {
            self.written()[start - 1] = length as u8;
        } else {
            // The length's first byte has its place already. The others go before the body.
            self.varint(length as u64 >> 7);
            make_room_for_length(&mut self.written()[start - 1..], length);
        }
    }

    #[inline(always)]
    fn message(&mut self, field: u64, body: impl FnOnce(&mut Self)) {
        let message = self.open(field);
        body(self);
        self.close(message);
    }
}

#[must_use]
pub(super) struct OpenMessage(usize);

impl OpenMessage {
    /// Gives the message up, and returns what it held of the buffer's bytes.
    pub(super) fn body(self, written: &[u8]) -> &[u8] {
        &written[self.0..]
    }
}

/// The bit in each byte of a varint that says that another follows.
const MORE: u64 = 0x8080_8080_8080_8080;

/// The low 56 bits, seven to a byte. With no loop, there is no branch on a time's length to miss.
#[inline(always)]
fn spread(value: u64) -> u64 {
    let halves = (value & 0xfff_ffff) | (value & 0xff_ffff_f000_0000) << 4;
    let quarters = (halves & 0x3fff_0000_3fff) | (halves & 0xfff_c000_0fff_c000) << 2;
    (quarters & 0x7f_007f_007f_007f) | (quarters & 0x3f80_3f80_3f80_3f80) << 1
}

#[cold]
fn make_room_for_length(message: &mut [u8], length: usize) {
    message[0] = length as u8 | 0x80;
    let extra = message.len() - 1 - length;
    message[1..].rotate_right(extra);
}

impl Wire for Vec<u8> {
    fn put(&mut self, word: u64, count: usize) {
        self.put_all(&word.to_le_bytes()[..count]);
    }

    fn put_all(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }

    fn at(&self) -> usize {
        self.len()
    }

    fn written(&mut self) -> &mut [u8] {
        self
    }
}

/// Writes into a buffer that is known to be large enough, with eight bytes to spare. Unlike a
/// vector, it stays in registers.
pub(super) struct Cursor<'a> {
    buffer: &'a mut [u8],
    at: usize,
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub(super) fn new(buffer: &'a mut [u8]) -> Self {
        Self { buffer, at: 0 }
    }
}

impl Wire for Cursor<'_> {
    #[inline(always)]
    fn put(&mut self, word: u64, count: usize) {
        self.buffer[self.at..self.at + 8].copy_from_slice(&word.to_le_bytes());
        self.at += count;
    }

    fn put_all(&mut self, bytes: &[u8]) {
        self.buffer[self.at..][..bytes.len()].copy_from_slice(bytes);
        self.at += bytes.len();
    }

    #[inline(always)]
    fn at(&self) -> usize {
        self.at
    }

    #[inline(always)]
    fn written(&mut self) -> &mut [u8] {
        &mut self.buffer[..self.at]
    }
}

/// Takes a varint off the front, if a whole one is there.
pub(super) fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for (index, &byte) in bytes.iter().enumerate().take(10) {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            *bytes = &bytes[index + 1..];
            return Some(value);
        }
    }
    None
}

#[cfg(all(test, feature = "read"))]
mod tests {
    use super::*;

    #[test]
    fn varints_of_every_length_equal_prosts() {
        let mut rng = fastrand::Rng::with_seed(5);
        for shift in 0..64 {
            for value in [
                1 << shift,
                (1 << shift) - 1,
                u64::MAX >> shift,
                rng.u64(..) >> shift,
            ] {
                let (mut ours, mut theirs) = (Vec::new(), Vec::new());
                ours.varint(value);
                prost::encoding::encode_varint(value, &mut theirs);
                assert_eq!(ours, theirs, "{value}");
            }
        }
    }
}
