//! Gzip, with a limit on how far it inflates.

use std::io::{self, Read};

use flate2::read::MultiGzDecoder;

pub(super) const MAGIC: &[u8] = b"\x1f\x8b";
/// Real traces inflate about 20 times, and deflate allows 1,032.
const MAX_INFLATION: u64 = 200;
/// This much may come out of any file.
const FREE_INFLATED_BYTES: u64 = 16 << 20;

pub(super) struct GzipReader<R> {
    /// The `Take` only counts what was read.
    decoder: MultiGzDecoder<io::Take<R>>,
    inflated: u64,
}

impl<R: Read> GzipReader<R> {
    pub(super) fn new(input: R) -> Self {
        Self {
            decoder: MultiGzDecoder::new(input.take(u64::MAX)),
            inflated: 0,
        }
    }
}

impl<R: Read> Read for GzipReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let refusal = |cause| io::Error::new(io::ErrorKind::InvalidData, cause);
        let bytes = (self.decoder.read(buffer)).map_err(|error| match error.kind() {
            io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData => {
                refusal(format!("the gzip data is corrupt: {error}"))
            }
            _ => error,
        })?;
        self.inflated += bytes as u64;
        let deflated = u64::MAX - self.decoder.get_ref().limit();
        if self.inflated > FREE_INFLATED_BYTES.max(deflated * MAX_INFLATION) {
            return Err(refusal(format!(
                "the gzip data inflates more than the limit of {MAX_INFLATION} times; if you trust \
                 the file, unpack it first"
            )));
        }
        Ok(bytes)
    }
}
