//! Gets the packets out of a chunk.

use flate2::{Decompress, FlushDecompress, Status};

use super::field;
use super::wire::{Damage, FieldValue, take_field};

/// One chunk, deflated or inflated. The encoder ends a chunk after 256 KiB.
pub(crate) const MAX_CHUNK_BYTES: usize = 32 << 20;
const FIRST_BUFFER_BYTES: usize = 4 << 10;

pub(super) struct Inflater {
    state: Decompress,
    buffer: Vec<u8>,
}

impl Inflater {
    pub(super) fn new() -> Self {
        Self {
            state: Decompress::new(true),
            buffer: Vec::new(),
        }
    }

    /// Inflates the packets in the body of a chunk. False if they take over [`MAX_CHUNK_BYTES`].
    pub(super) fn inflate(&mut self, body: &[u8]) -> Result<bool, Damage> {
        let deflated = compressed_packets(body)?;
        self.state.reset(true);
        loop {
            let taken = self.state.total_in() as usize;
            let made = self.state.total_out() as usize;
            if made == self.buffer.len() {
                if made >= MAX_CHUNK_BYTES {
                    return Ok(false);
                }
                self.buffer.resize((2 * made).max(FIRST_BUFFER_BYTES), 0);
            }
            let output = &mut self.buffer[made..];
            match self
                .state
                .decompress(&deflated[taken..], output, FlushDecompress::None)
            {
                Ok(Status::StreamEnd) => return Ok(true),
                Ok(_) if self.state.total_out() as usize == self.buffer.len() => {}
                _ => return Err(Damage("its compressed data is damaged")),
            }
        }
    }

    /// What was last inflated.
    pub(super) fn packets(&self) -> &[u8] {
        &self.buffer[..self.state.total_out() as usize]
    }
}

fn compressed_packets(mut body: &[u8]) -> Result<&[u8], Damage> {
    while !body.is_empty() {
        if let (field::packet::COMPRESSED_PACKETS, FieldValue::Bytes(deflated)) =
            take_field(&mut body)?
        {
            return Ok(deflated);
        }
    }
    Err(Damage("it holds no packets"))
}
