//! The Huffman codes of a block.

use super::bits::{Bits, Code};
use super::matches::Tokens;

/// Two less than the format allows. A literal and a copy then fit one [`Bits::put`], and no chunk
/// can grow past Perfetto's limit for a packet.
pub(super) const MAX_BITS: usize = 13;
/// The bytes, the end of the block, and the lengths.
const SYMBOLS: usize = 286;
const END_OF_BLOCK: usize = 256;
const DISTANCE_SYMBOLS: usize = 30;
/// A symbol in the sample counts as this many that were not.
const SAMPLE_WEIGHT: u32 = 8;

/// Lengths and distances are a symbol and extra bits. The symbol is made of the value's magnitude
/// and of the `precision` bits below its top one.
#[inline(always)]
fn symbol_and_extra(value: usize, precision: u32) -> (usize, Code) {
    let extra = (value | 1).ilog2().saturating_sub(precision);
    let symbol = ((extra as usize) << precision) + (value >> extra);
    (symbol, Code::new(value as u64 & ((1 << extra) - 1), extra))
}

fn length_symbol(length: u8) -> (usize, Code) {
    let (symbol, extra) = symbol_and_extra(length.saturating_sub(3).into(), 2);
    (END_OF_BLOCK + 1 + symbol, extra)
}

#[inline(always)]
fn distance_symbol(distance: usize) -> (usize, Code) {
    symbol_and_extra(distance - 1, 1)
}

/// How likely each symbol is. None is ruled out, since the counts come from a sample.
pub(super) struct Counts {
    symbols: [u32; SYMBOLS],
    distances: [u32; DISTANCE_SYMBOLS],
    distance: usize,
}

impl Default for Counts {
    fn default() -> Self {
        Self {
            symbols: [1; SYMBOLS],
            distances: [1; DISTANCE_SYMBOLS],
            distance: 0,
        }
    }
}

impl Tokens for Counts {
    fn literal(&mut self, byte: u8) {
        self.symbols[usize::from(byte)] += SAMPLE_WEIGHT;
    }

    fn set_distance(&mut self, distance: usize) {
        self.distance = distance_symbol(distance).0;
    }

    fn copy(&mut self, literal: Option<u8>, length: u8) {
        if let Some(byte) = literal {
            self.literal(byte);
        }
        self.symbols[length_symbol(length).0] += SAMPLE_WEIGHT;
        self.distances[self.distance] += SAMPLE_WEIGHT;
    }
}

pub(super) struct Codes {
    literals: [Code; 256],
    /// With their extra bits.
    lengths: [Code; 256],
    distances: Vec<Code>,
    pub(super) end_of_block: Code,
}

impl Codes {
    /// Writes the header of a stream's last block. Without counts, it has the format's fixed codes.
    pub(super) fn start_only_block(counts: Option<&Counts>, bits: &mut Bits<'_>) -> Self {
        let Some(counts) = counts else {
            bits.put(Code::new(0b011, 3));
            let fixed = [[8; 144].as_slice(), &[9; 112], &[7; 24], &[8; 8]].concat();
            return Self::of_widths(&fixed, &[5; DISTANCE_SYMBOLS]);
        };
        let symbols = widths(&counts.symbols);
        let distances = widths(&counts.distances);
        bits.put(Code::new(0b101, 3));
        bits.put(Code::new(SYMBOLS as u64 - 257, 5));
        bits.put(Code::new(DISTANCE_SYMBOLS as u64 - 1, 5));
        // The widths have a code too. Its first three symbols repeat one, and the rest take 4 bits.
        bits.put(Code::new(19 - 4, 4));
        for width in [0; 3].into_iter().chain([4; 16]) {
            bits.put(Code::new(width, 3));
        }
        for width in symbols.iter().chain(&distances) {
            bits.put(Code::new((width.reverse_bits() >> 4).into(), 4));
        }
        Self::of_widths(&symbols, &distances)
    }

    fn of_widths(symbols: &[u8], distances: &[u8]) -> Self {
        let symbols = canonical(symbols);
        Self {
            literals: std::array::from_fn(|byte| symbols[byte]),
            lengths: std::array::from_fn(|length| {
                let (symbol, extra) = length_symbol(length as u8);
                symbols[symbol].then(extra)
            }),
            distances: canonical(distances),
            end_of_block: symbols[END_OF_BLOCK],
        }
    }

    #[inline(always)]
    pub(super) fn literal(&self, byte: u8) -> Code {
        self.literals[usize::from(byte)]
    }

    #[inline(always)]
    pub(super) fn length(&self, length: u8) -> Code {
        self.lengths[usize::from(length)]
    }

    #[inline(always)]
    pub(super) fn distance(&self, distance: usize) -> Code {
        let (symbol, extra) = distance_symbol(distance);
        self.distances[symbol].then(extra)
    }
}

/// The codes that an inflater derives from their widths.
fn canonical(widths: &[u8]) -> Vec<Code> {
    // For each width, the next code, with its first bit at the top.
    let mut next = [0u32; MAX_BITS + 2];
    for &width in widths {
        for longer in &mut next[usize::from(width) + 1..] {
            *longer = longer.wrapping_add(1 << (32 - width));
        }
    }
    let code = |&width: &u8| {
        let next = &mut next[usize::from(width)];
        let bits = std::mem::replace(next, next.wrapping_add(1 << (32 - width)));
        Code::new(bits.reverse_bits().into(), width.into())
    };
    widths.iter().map(code).collect()
}

/// The widths of a Huffman code. If one is too wide, the rare symbols are made likelier.
fn widths(counts: &[u32]) -> Vec<u8> {
    let mut rarest_first: Vec<usize> = (0..counts.len()).collect();
    rarest_first.sort_unstable_by_key(|&symbol| counts[symbol]);
    let mut widths = vec![0; counts.len()];
    for least in (0..u32::BITS).map(|power| 1 << power) {
        let weights = rarest_first.iter().map(|&symbol| counts[symbol].max(least));
        let depths = leaf_depths(weights.collect());
        for (&symbol, depth) in rarest_first.iter().zip(depths) {
            widths[symbol] = depth;
        }
        if widths.iter().all(|&width| usize::from(width) <= MAX_BITS) {
            break;
        }
    }
    widths
}

/// Huffman's tree over rising weights. Joined nodes are appended, and rise too.
fn leaf_depths(mut weights: Vec<u32>) -> Vec<u8> {
    let leaves = weights.len();
    let mut parents = vec![0; 2 * leaves - 1];
    let mut leaf = 0;
    let mut joined = leaves;
    for parent in leaves..parents.len() {
        let mut sum = 0;
        for _ in 0..2 {
            let is_leaf = leaf < leaves && (joined == parent || weights[leaf] <= weights[joined]);
            let lightest = if is_leaf { &mut leaf } else { &mut joined };
            parents[*lightest] = parent;
            sum += weights[*lightest];
            *lightest += 1;
        }
        weights.push(sum);
    }
    let mut depths = vec![0; parents.len()];
    for node in (0..parents.len() - 1).rev() {
        depths[node] = depths[parents[node]] + 1;
    }
    depths.truncate(leaves);
    depths
}
