//! Interned strings.

use super::{Fault, Result};
use crate::perfetto::field;
use crate::perfetto::wire::{FieldValue, take_field};

/// What a string, or another entry, costs beside its content.
pub(super) const BYTES_PER_ENTRY: usize = 48;

/// One list of interned strings. The encoder numbers them from 1, with no gaps.
#[derive(Default)]
pub(super) struct Strings(Vec<Box<str>>);

impl Strings {
    #[inline(always)]
    pub(super) fn get(&self, iid: u64) -> Result<&str> {
        match self.0.get(iid.wrapping_sub(1) as usize) {
            Some(text) => Ok(text),
            None => Err(Fault::Corrupt("an event uses a name that was not defined")),
        }
    }

    /// Returns the memory that the new string takes.
    pub(super) fn define(&mut self, mut entry: &[u8]) -> Result<usize> {
        let mut iid = 0;
        let mut text = &[][..];
        while !entry.is_empty() {
            match take_field(&mut entry)? {
                (field::interned_entry::IID, FieldValue::Varint(number)) => iid = number,
                (field::interned_entry::TEXT, FieldValue::Bytes(bytes)) => text = bytes,
                _ => {}
            }
        }
        if iid != self.0.len() as u64 + 1 {
            return Err(Fault::Corrupt("a name is defined out of turn"));
        }
        let text = str::from_utf8(text).map_err(|_| Fault::Corrupt("a name is not UTF-8"))?;
        self.0.push(text.into());
        Ok(text.len() + BYTES_PER_ENTRY)
    }
}
