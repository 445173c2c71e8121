//! The line of an instruction, from a code object's `co_linetable`. Offsets are in bytes.
//!
//! Each function gives the distance from the code's first line, or `None` for no line.

/// Python 3.10 has pairs: a length of code, and how far its line is from the last.
pub(super) fn from_pairs(table: &[u8], offset: i64) -> Option<i64> {
    const NO_LINE: i8 = -128;
    let (mut end, mut line) = (0, 0);
    for &[length, step] in table.as_chunks().0 {
        let step = Some(step.cast_signed()).filter(|&step| step != NO_LINE);
        end += i64::from(length);
        line += step.map_or(0, i64::from);
        if offset < end {
            return step.map(|_| line);
        }
    }
    None
}

/// Later ones have entries of several forms. Only the first byte of each has its top bit set.
pub(super) fn from_locations(table: &[u8], offset: i64) -> Option<i64> {
    let (mut end, mut line) = (0, 0);
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        let step = match entry[0] >> 3 & 15 {
            0..=9 => Some(0),
            form @ 10..=12 => Some(i64::from(form) - 10),
            13 | 14 => Some(signed_varint(&entry[1..])),
            _ => None,
        };
        end += 2 * (i64::from(entry[0] & 7) + 1);
        line += step.unwrap_or(0);
        if offset < end {
            return step.map(|_| line);
        }
    }
    None
}

/// Six bits a byte, the lowest first, and the sign in the lowest bit of all.
fn signed_varint(bytes: &[u8]) -> i64 {
    let mut value = 0;
    for (index, byte) in bytes.iter().take(6).enumerate() {
        value |= i64::from(byte & 63) << (6 * index);
        if byte & 64 == 0 {
            break;
        }
    }
    if value & 1 == 0 {
        value >> 1
    } else {
        -(value >> 1)
    }
}
