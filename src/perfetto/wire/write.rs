//! Protobuf's wire format, appended to a buffer with no intermediate messages.

use super::{FIXED64, LENGTH_DELIMITED, VARINT};

pub(crate) trait Wire {
    /// Appends the low `count` bytes of the word, up to 8.
    fn put(&mut self, word: u64, count: usize);
    fn put_all(&mut self, bytes: &[u8]);
    /// How many bytes there are.
    fn at(&self) -> usize;
    fn written(&mut self) -> &mut [u8];

    #[inline(always)]
    fn overwrite(&mut self, at: usize, byte: u8) {
        self.written()[at] = byte;
    }

    #[inline(always)]
    fn varint(&mut self, value: u64) {
        self.after(Short::EMPTY, value);
    }

    /// A varint after a prefix of up to two bytes. The usual ones take one store.
    #[inline(always)]
    fn after(&mut self, prefix: Short, value: u64) {
        if value < 1 << 7 {
            self.short(prefix.then(Short(value, 1)));
        } else if value < 1 << 14 {
            self.short(prefix.then(Short::varint(value)));
        } else if value < 1 << 28 {
            let is_long = u64::from(value >= 1 << 21);
            let word = spread(value) | 0x8080 | is_long << 23;
            self.short(prefix.then(Short(word, 3 + is_long as usize)));
        } else {
            self.short(prefix);
            let count = (value.ilog2() as usize + 7) / 7;
            let rest = value >> 56;
            let low = spread(value) | spread(value >> 28) << 32;
            if rest == 0 {
                return self.put(low | MORE >> (72 - 8 * count), count);
            }
            self.put(low | MORE, 8);
            // A top bit is both the ninth byte's "more" and the whole of the tenth.
            self.put(rest | (rest >> 7) << 8, count - 8);
        }
    }

    #[inline(always)]
    fn short(&mut self, Short(word, count): Short) {
        self.put(word, count);
    }

    #[inline(always)]
    fn uint(&mut self, field: u32, value: u64) {
        self.after(Short::key(field, VARINT), value);
    }

    /// As [`Wire::uint`], for a value that is as likely to take one byte as two. It has no branch
    /// on that to miss.
    #[inline(always)]
    fn time(&mut self, field: u32, value: u64) {
        if value < 1 << 14 {
            self.short(Short::key(field, VARINT).then(Short::varint(value)))
        } else {
            self.uint(field, value)
        }
    }

    #[inline(always)]
    fn fixed64(&mut self, field: u32, value: u64) {
        self.short(Short::key(field, FIXED64));
        self.put(value, 8);
    }

    fn bytes(&mut self, field: u32, value: &[u8]) {
        self.after(Short::key(field, LENGTH_DELIMITED), value.len() as u64);
        self.put_all(value);
    }

    /// Starts a message. Nearly every one is short enough for a length of one byte.
    #[inline(always)]
    fn open(&mut self, field: u32) -> OpenMessage {
        self.after(Short::key(field, LENGTH_DELIMITED), 0);
        OpenMessage(self.at())
    }

    #[inline(always)]
    fn close(&mut self, OpenMessage(start): OpenMessage) {
        let length = self.at() - start;
        if length < 0x80 {
            self.overwrite(start - 1, length as u8);
        } else {
            // The length's first byte has its place already. The others go before the body.
            self.varint(length as u64 >> 7);
            make_room_for_length(&mut self.written()[start - 1..], length);
        }
    }

    #[inline(always)]
    fn message(&mut self, field: u32, body: impl FnOnce(&mut Self)) {
        let message = self.open(field);
        body(self);
        self.close(message);
    }
}

#[must_use]
pub(crate) struct OpenMessage(usize);

/// Up to eight bytes in a word, and their number.
#[derive(Clone, Copy)]
pub(crate) struct Short(u64, usize);

impl Short {
    const EMPTY: Self = Self(0, 0);

    /// A whole field, to be written many times.
    pub(crate) fn uint(field: u32, value: u32) -> Self {
        let mut bytes = Vec::new();
        bytes.uint(field, value.into());
        let word = (bytes.iter()).rfold(0, |word, &byte| word << 8 | u64::from(byte));
        Self(word, bytes.len())
    }

    #[inline(always)]
    fn key(field: u32, kind: u32) -> Self {
        Self::varint((field << 3 | kind).into())
    }

    /// For a value below 2^14.
    #[inline(always)]
    fn varint(value: u64) -> Self {
        let more = u64::from(value >= 0x80);
        Self((value + (value & 0x3f80)) | more << 7, 1 + more as usize)
    }

    #[inline(always)]
    fn then(self, next: Self) -> Self {
        Self(self.0 | next.0 << (8 * self.1), self.1 + next.1)
    }
}

/// The bit in each byte of a varint that says that another follows.
const MORE: u64 = 0x8080_8080_8080_8080;

/// The low 28 bits, seven to a byte.
#[inline(always)]
fn spread(value: u64) -> u64 {
    let halves = (value & 0x3fff) | (value & 0xfff_c000) << 2;
    // Adding the upper seven bits of each half to themselves moves them up by one.
    halves + (halves & 0x3f80_3f80)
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
                let mut ours = Vec::new();
                let mut theirs = Vec::new();
                ours.varint(value);
                prost::encoding::encode_varint(value, &mut theirs);
                assert_eq!(ours, theirs, "{value}");
                for field in [8, 47] {
                    ours.uint(field, value);
                    ours.time(field, value);
                    prost::encoding::uint64::encode_repeated(field, &[value; 2], &mut theirs);
                }
                assert_eq!(ours, theirs, "{value}");
            }
        }
    }
}
