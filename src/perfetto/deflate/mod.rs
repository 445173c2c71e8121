//! A zlib encoder (RFC 1950, 1951) for packets, several times as fast as a general one.
//!
//! A slice's packets mostly equal those of an earlier slice, but for a few bytes of times and ids.
//! So it searches only where that stops being true, and takes its codes from a sample, which lets
//! it write in one pass.

mod bits;
mod codes;
mod matches;

use bits::{Bits, Code};
use codes::{Codes, Counts};
use matches::{Matcher, Tokens};

/// Below this, codes of its own would not make up for their description.
const MIN_BYTES_FOR_OWN_CODES: usize = 4 << 10;
const SAMPLES: usize = 4;
const SAMPLE_BYTES: usize = 3 << 10;
/// Deflate, with a window of 32 KiB, made by the fastest method.
const ZLIB_HEADER: u64 = 0x0178;
/// Holds the header, the description of the codes, the checksum and what [`Bits`] writes ahead.
const OVERHEAD_BYTES: usize = 256;

#[derive(Default)]
pub(super) struct Deflater {
    matcher: Matcher,
    buffer: Vec<u8>,
}

impl Deflater {
    /// One whole zlib stream.
    pub(super) fn deflate(&mut self, input: &[u8]) -> &[u8] {
        let room = input.len() * codes::MAX_BITS / 8 + OVERHEAD_BYTES;
        if self.buffer.len() < room {
            // Fresh zeros take no memory until they are written.
            self.buffer = vec![0; room.next_power_of_two()];
        }
        let counts = (input.len() >= MIN_BYTES_FOR_OWN_CODES).then(|| self.sample(input));
        let mut bits = Bits::new(&mut self.buffer);
        bits.put(Code::new(ZLIB_HEADER, 16));
        let codes = &Codes::start_only_block(counts.as_ref(), &mut bits);
        let writer = TokenWriter {
            bits,
            codes,
            distance: Code::default(),
        };
        let mut bits = self.matcher.split(input, 0, writer).bits;
        bits.put(codes.end_of_block);
        bits.pad_to_byte();
        let checksum = simd_adler32::adler32(&input).swap_bytes();
        bits.put(Code::new(checksum.into(), 32));
        let length = bits.bytes_written();
        &self.buffer[..length]
    }

    fn sample(&mut self, input: &[u8]) -> Counts {
        let stride = (input.len() / SAMPLES).max(SAMPLE_BYTES);
        (0..input.len())
            .step_by(stride)
            .fold(Counts::default(), |counts, start| {
                let end = input.len().min(start + SAMPLE_BYTES);
                self.matcher.split(&input[..end], start, counts)
            })
    }
}

struct TokenWriter<'a> {
    bits: Bits<'a>,
    codes: &'a Codes,
    distance: Code,
}

impl Tokens for TokenWriter<'_> {
    #[inline(always)]
    fn literal(&mut self, byte: u8) {
        self.bits.put(self.codes.literal(byte));
    }

    #[inline(always)]
    fn set_distance(&mut self, distance: usize) {
        self.distance = self.codes.distance(distance);
    }

    #[inline(always)]
    fn copy(&mut self, literal: Option<u8>, length: u8) {
        let copy = self.codes.length(length).then(self.distance);
        self.bits
            .put(literal.map_or(copy, |byte| self.codes.literal(byte).then(copy)));
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    /// Deflates, and has zlib-rs inflate. Gives the size in between.
    fn round_trip(deflater: &mut Deflater, input: &[u8]) -> usize {
        let deflated = deflater.deflate(input);
        let mut inflater = flate2::read::ZlibDecoder::new(deflated);
        let mut back = Vec::new();
        inflater.read_to_end(&mut back).unwrap();
        assert_eq!(inflater.total_in(), deflated.len() as u64);
        assert!(back == input, "{} bytes came back wrong", input.len());
        deflated.len()
    }

    /// Pieces of itself, from near and from just around the window's reach, with bytes changed.
    fn repetitive(rng: &mut fastrand::Rng, length: usize) -> Vec<u8> {
        let alphabet = rng.u8(1..);
        let change_one_in = 1 << rng.u32(1..10);
        let mut data: Vec<u8> = (0..rng.usize(1..200)).map(|_| rng.u8(..alphabet)).collect();
        while data.len() < length {
            let far = [rng.usize(1..300), rng.usize(32_760..32_776), 65_536][rng.usize(..3)];
            let distance = far.min(data.len());
            for _ in 0..rng.usize(..600) {
                let is_changed = rng.u32(..change_one_in) == 0;
                let echo = data[data.len() - distance];
                data.push(if is_changed { rng.u8(..alphabet) } else { echo });
            }
        }
        data.truncate(length);
        data
    }

    #[test]
    fn zlib_inflates_what_was_deflated() {
        let mut rng = fastrand::Rng::with_seed(7);
        let mut deflater = Deflater::default();
        let lengths = (0..300).chain([4095, 4096, 9000, 40_000, 70_000, 140_000].repeat(5));
        for length in lengths {
            round_trip(&mut deflater, &repetitive(&mut rng, length));
            round_trip(&mut deflater, &vec![length as u8; length]);
        }
    }

    #[test]
    fn a_sample_that_misleads_costs_only_size() {
        let mut rng = fastrand::Rng::with_seed(8);
        let length = 256 << 10;
        let is_sampled = |index: usize| index % (length / SAMPLES) < SAMPLE_BYTES;
        let byte = |index| {
            if is_sampled(index) {
                rng.u64(..).trailing_zeros() as u8
            } else {
                rng.u8(..)
            }
        };
        let input: Vec<u8> = (0..length).map(byte).collect();
        // Perfetto's limit for a packet.
        assert!(round_trip(&mut Deflater::default(), &input) < 500_000);
    }

    #[test]
    fn records_that_differ_in_two_bytes_take_under_five() {
        let mut rng = fastrand::Rng::with_seed(9);
        let mut record: [u8; 50] = std::array::from_fn(|_| rng.u8(..));
        let next = |_| {
            record[3] = rng.u8(..64);
            record[30] = rng.u8(..64);
            record
        };
        let input: Vec<u8> = (0..5000).flat_map(next).collect();
        // Two literals of 6 + 1 bits, and two copies of 2 + 2 bits of length and 1 + 4 of distance.
        assert!(round_trip(&mut Deflater::default(), &input) < 5 * 5000);
    }
}
