//! Protobuf's wire format.

mod read;
mod write;

pub(super) use read::{Damage, FieldValue, take_field, take_varint};
pub(super) use write::{OpenMessage, Short, Wire};

const VARINT: u32 = 0;
const FIXED64: u32 = 1;
const LENGTH_DELIMITED: u32 = 2;
const FIXED32: u32 = 5;
