//! Protobuf's wire format, appended to a byte vector with no intermediate messages.

const VARINT: u64 = 0;
const FIXED64: u64 = 1;
const LENGTH_DELIMITED: u64 = 2;

pub(super) trait Wire {
    fn varint(&mut self, value: u64);
    fn uint(&mut self, field: u64, value: u64);
    fn fixed64(&mut self, field: u64, value: u64);
    fn bytes(&mut self, field: u64, value: &[u8]);
    fn message(&mut self, field: u64, body: impl FnOnce(&mut Self));
}

impl Wire for Vec<u8> {
    #[inline(always)]
    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.push(value as u8);
    }

    #[inline(always)]
    fn uint(&mut self, field: u64, value: u64) {
        self.varint(field << 3 | VARINT);
        self.varint(value);
    }

    #[inline(always)]
    fn fixed64(&mut self, field: u64, value: u64) {
        self.varint(field << 3 | FIXED64);
        self.extend_from_slice(&value.to_le_bytes());
    }

    fn bytes(&mut self, field: u64, value: &[u8]) {
        self.varint(field << 3 | LENGTH_DELIMITED);
        self.varint(value.len() as u64);
        self.extend_from_slice(value);
    }

    #[inline(always)]
    fn message(&mut self, field: u64, body: impl FnOnce(&mut Self)) {
        self.varint(field << 3 | LENGTH_DELIMITED);
        // Nearly every message is short enough for a length of one byte.
        let length_at = self.len();
        self.push(0);
        body(self);
        match self.len() - length_at - 1 {
            length @ ..0x80 => self[length_at] = length as u8,
            length => widen_length(self, length_at, length),
        }
    }
}

#[cold]
fn widen_length(out: &mut Vec<u8>, length_at: usize, length: usize) {
    let end = out.len();
    out.varint(length as u64);
    let width = out.len() - end;
    out[length_at..].rotate_right(width);
    out.remove(length_at + width);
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
