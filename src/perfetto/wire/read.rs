//! Protobuf's wire format, read in place with no allocation.

use std::io;

use super::{FIXED32, FIXED64, LENGTH_DELIMITED, VARINT};

/// What is wrong with some bytes.
#[derive(Debug)]
pub(crate) struct Damage(pub(crate) &'static str);

impl From<Damage> for io::Error {
    fn from(Damage(cause): Damage) -> Self {
        Self::new(
            io::ErrorKind::InvalidData,
            format!("a chunk is damaged: {cause}"),
        )
    }
}

type Result<T> = std::result::Result<T, Damage>;

const TRUNCATED: Damage = Damage("a field runs past the end of its message");

/// A field's value, by how it is written.
#[derive(Clone, Copy)]
pub(crate) enum FieldValue<'a> {
    Varint(u64),
    Fixed64(u64),
    Bytes(&'a [u8]),
    Fixed32,
}

#[inline(always)]
pub(crate) fn take_varint(bytes: &mut &[u8]) -> Result<u64> {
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
    Err(Damage("a number does not end"))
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
pub(crate) fn take_field<'a>(bytes: &mut &'a [u8]) -> Result<(u32, FieldValue<'a>)> {
    let tag = take_varint(bytes)?;
    let field = match tag as u32 & 7 {
        VARINT => FieldValue::Varint(take_varint(bytes)?),
        FIXED64 => FieldValue::Fixed64(u64::from_le_bytes(take_array(bytes)?)),
        LENGTH_DELIMITED => {
            let length = usize::try_from(take_varint(bytes)?).unwrap_or(usize::MAX);
            let Some((value, rest)) = bytes.split_at_checked(length) else {
                return Err(TRUNCATED);
            };
            *bytes = rest;
            FieldValue::Bytes(value)
        }
        FIXED32 => take_array::<4>(bytes).map(|_| FieldValue::Fixed32)?,
        _ => return Err(Damage("a field has an unknown wire type")),
    };
    // No field of ours has a number that large.
    Ok(((tag >> 3).try_into().unwrap_or(u32::MAX), field))
}
