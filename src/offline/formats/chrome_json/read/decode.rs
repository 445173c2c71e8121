//! From the bytes of a file to UTF-8: gzip, byte-order marks and UTF-16.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use flate2::read::MultiGzDecoder;

use super::limits;

type Input<'a> = Box<dyn Read + 'a>;

pub(super) fn utf8(input: &mut dyn Read) -> io::Result<Input<'_>> {
    let (start, rest) = first_bytes(Box::new(input))?;
    let (mut start, rest) = if start.starts_with(b"\x1f\x8b") {
        let input = Cursor::new(start).chain(rest).take(u64::MAX);
        let decoder = MultiGzDecoder::new(input);
        first_bytes(Box::new(GzipReader { decoder, total: 0 }))?
    } else {
        (start, rest)
    };
    let (mark, to_unit): (_, Option<ToUnit>) = match start[..] {
        [0xef, 0xbb, 0xbf] => (3, None),
        [0xff, 0xfe, ..] => (2, Some(u16::from_le_bytes)),
        [0xfe, 0xff, ..] => (2, Some(u16::from_be_bytes)),
        _ => (0, None),
    };
    let text: Input<'_> = Box::new(Cursor::new(start.split_off(mark)).chain(rest));
    Ok(match to_unit {
        None => text,
        Some(to_unit) => Box::new(Utf16 {
            input: BufReader::new(text),
            to_unit,
            decoded: Cursor::default(),
        }),
    })
}

fn first_bytes(mut input: Input<'_>) -> io::Result<(Vec<u8>, Input<'_>)> {
    let mut start = Vec::new();
    match input.by_ref().take(3).read_to_end(&mut start) {
        Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => Err(error),
        _ => Ok((start, input)),
    }
}

struct GzipReader<R> {
    /// The `Take` only counts what was read.
    decoder: MultiGzDecoder<io::Take<R>>,
    total: u64,
}

impl<R: Read> Read for GzipReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = (self.decoder.read(buffer)).map_err(|error| match error.kind() {
            io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData => {
                limits::refusal(format!("the gzip data is corrupt: {error}"))
            }
            _ => error,
        })?;
        self.total += bytes as u64;
        let deflated = u64::MAX - self.decoder.get_ref().limit();
        if self.total > limits::FREE_INFLATED_BYTES.max(deflated * limits::INFLATION) {
            return Err(limits::refusal(format!(
                "the gzip data inflates more than the limit of {} times; if you trust the file, \
                 unpack it first",
                limits::INFLATION
            )));
        }
        Ok(bytes)
    }
}

type ToUnit = fn([u8; 2]) -> u16;

/// What Windows PowerShell writes when output is redirected.
struct Utf16<'a> {
    input: BufReader<Input<'a>>,
    to_unit: ToUnit,
    decoded: Cursor<Vec<u8>>,
}

impl Read for Utf16<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.decoded.fill_buf()?.is_empty() {
            let mut units = Vec::new();
            // Stop before the next read, which may fail, but never within a surrogate pair.
            while !self.input.fill_buf()?.is_empty() {
                let mut bytes = [0; 2];
                self.input.read_exact(&mut bytes)?;
                let unit = (self.to_unit)(bytes);
                units.push(unit);
                let is_half = (0xd800..0xdc00).contains(&unit);
                if (self.input.buffer().len() < 2 && !is_half) || units.len() > 1 << 16 {
                    break;
                }
            }
            self.decoded = Cursor::new(String::from_utf16_lossy(&units).into_bytes());
        }
        self.decoded.read(buffer)
    }
}
