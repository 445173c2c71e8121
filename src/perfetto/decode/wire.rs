//! Protobuf's wire format, read in place with no allocation.

use super::{Fault, Result};

const TRUNCATED: Fault = Fault::Corrupt("a field runs past the end of its message");

/// A field's value, by how it is written.
#[derive(Clone, Copy)]
pub(super) enum Field<'a> {
    Varint(u64),
    Fixed64(u64),
    Bytes(&'a [u8]),
    Fixed32,
}

#[inline(always)]
fn take_varint(bytes: &mut &[u8]) -> Result<u64> {
    if let [byte @ ..0x80, rest @ ..] = *bytes {
        *bytes = rest;
        return Ok(u64::from(*byte));
    }
    let mut value = 0;
    for (index, &byte) in bytes.iter().take(10).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            *bytes = &bytes[index + 1..];
            return Ok(value);
        }
    }
    Err(Fault::Corrupt("a number does not end"))
}

#[inline(always)]
fn take_array<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N]> {
    let Some((array, rest)) = bytes.split_first_chunk() else {
        return Err(TRUNCATED);
    };
    *bytes = rest;
    Ok(*array)
}

/// Takes a field off the front of a message, and returns its number and value.
#[inline(always)]
pub(super) fn take_field<'a>(bytes: &mut &'a [u8]) -> Result<(u64, Field<'a>)> {
    let tag = take_varint(bytes)?;
    let field = match tag & 7 {
        0 => Field::Varint(take_varint(bytes)?),
        1 => Field::Fixed64(u64::from_le_bytes(take_array(bytes)?)),
        2 => {
            let length = usize::try_from(take_varint(bytes)?).unwrap_or(usize::MAX);
            let Some((value, rest)) = bytes.split_at_checked(length) else {
                return Err(TRUNCATED);
            };
            *bytes = rest;
            Field::Bytes(value)
        }
        5 => take_array::<4>(bytes).map(|_| Field::Fixed32)?,
        _ => return Err(Fault::Corrupt("a field has an unknown wire type")),
    };
    Ok((tag >> 3, field))
}
