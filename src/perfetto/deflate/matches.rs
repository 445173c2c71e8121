//! Splits bytes into literals, and copies of earlier bytes.

use std::ops::Range;

/// How many bytes are compared at once.
const VIEW: usize = 64;
const MIN_COPY: usize = 4;
/// More differing bytes than this in a row are no changed number: the earlier packet is another.
const MAX_GAP: usize = 3;
const MAX_DISTANCE: usize = 32 << 10;
const HASHED_BYTES: usize = 5;
/// Copies from further back cost more bits, so after each view a nearer source is sought.
const NEAR: usize = 256;
const HASH_BITS: u32 = 12;

pub(super) trait Tokens {
    fn literal(&mut self, byte: u8);
    /// How far back the next copies are from.
    fn set_distance(&mut self, distance: usize);
    /// A copy of up to 128 bytes, perhaps after one more literal.
    fn copy(&mut self, literal: Option<u8>, length: u8);
}

pub(super) struct Matcher {
    /// By a hash of its bytes, the low bits of the last place where a search looked. An entry is
    /// only a guess, so one from other input does no harm.
    searched: Box<[u16; 1 << HASH_BITS]>,
}

impl Default for Matcher {
    fn default() -> Self {
        Self {
            searched: Box::new([0; 1 << HASH_BITS]),
        }
    }
}

impl Matcher {
    /// Splits the input from `at` on. `tokens` is passed by value so that it stays in registers.
    pub(super) fn split<T: Tokens>(&mut self, input: &[u8], at: usize, tokens: T) -> T {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("popcnt")
        {
            // SAFETY: the processor has those instructions.
            return unsafe { self.split_with_bit_instructions(input, at, tokens) };
        }
        self.split_anywhere(input, at, tokens)
    }

    /// The same code, in a fifth fewer instructions.
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
    fn split_with_bit_instructions<T: Tokens>(&mut self, input: &[u8], at: usize, tokens: T) -> T {
        self.split_anywhere(input, at, tokens)
    }

    #[inline(always)]
    fn split_anywhere<T: Tokens>(&mut self, input: &[u8], mut at: usize, tokens: T) -> T {
        let mut tokens = { tokens };
        let mut distance = 0;
        while let Some(view) = view_at(input, at) {
            let earlier = |distance: usize| {
                let earlier = view_at(input, at.checked_sub(distance)?)?;
                let is_in_reach = (1..=MAX_DISTANCE).contains(&distance);
                (is_in_reach && earlier[..MIN_COPY] == view[..MIN_COPY]).then_some(earlier)
            };
            // Each doubling of the distance costs every copy a bit.
            let worth = |earlier, distance: usize| {
                equal_bytes(view, earlier).count_ones() + distance.leading_zeros()
            };
            let guess = self.guess(view, at);
            distance = match (earlier(guess), earlier(distance)) {
                (Some(new), Some(old)) if worth(new, guess) < worth(old, distance) => distance,
                (Some(_), _) => guess,
                (None, Some(_)) => distance,
                (None, None) => {
                    tokens.literal(view[0]);
                    at += 1;
                    continue;
                }
            };
            tokens.set_distance(distance);
            at = follow(input, at, distance, &mut tokens);
        }
        input[at..].iter().for_each(|&byte| tokens.literal(byte));
        tokens
    }

    /// The distance to the last search that saw the same bytes.
    #[inline(always)]
    fn guess(&mut self, view: &[u8; VIEW], at: usize) -> usize {
        let word = u64::from_le_bytes(*view.first_chunk().unwrap_or(&[0; 8]));
        let hash = (word << (64 - 8 * HASHED_BYTES)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let slot = &mut self.searched[(hash >> (64 - HASH_BITS)) as usize];
        (at as u16)
            .wrapping_sub(std::mem::replace(slot, at as u16))
            .into()
    }
}

#[inline(always)]
fn view_at(input: &[u8], at: usize) -> Option<&[u8; VIEW]> {
    input.get(at..)?.first_chunk()
}

/// Copies from one distance for as long as only short gaps differ. Returns where that ended.
#[inline(always)]
fn follow(input: &[u8], mut at: usize, distance: usize, tokens: &mut impl Tokens) -> usize {
    let compare = |at: usize| {
        let view = view_at(input, at)?;
        Some((view, equal_bytes(view, view_at(input, at - distance)?)))
    };
    while let Some((view, equal)) = compare(at) {
        if equal == u64::MAX {
            let more = compare(at + VIEW).map_or(0, |(_, equal)| equal.trailing_ones() as usize);
            tokens.copy(None, (VIEW + more) as u8);
            at += VIEW + more;
            continue;
        }
        let pairs = equal & equal >> 1;
        let copyable = pairs & pairs >> 2;
        let mut firsts = copyable & !(copyable << 1);
        // A run that reaches the end of the view may go on, and is left to the next.
        let mut lasts = copyable & !(copyable >> 1) & !(1 << (VIEW - MIN_COPY));
        let mut done = 0;
        if equal & 0xf == 0xf && lasts != 0 {
            done = lasts.trailing_zeros() as usize + MIN_COPY;
            tokens.copy(None, done as u8);
            firsts = firsts & (firsts - 1);
            lasts = lasts & (lasts - 1);
        }
        while lasts != 0 {
            let first = firsts.trailing_zeros() as usize;
            if first - done > 1 {
                if first - done > MAX_GAP {
                    return at + done;
                }
                literals(view, done..first - 1, tokens);
            }
            done = lasts.trailing_zeros() as usize + MIN_COPY;
            tokens.copy(Some(view[(first - 1) % VIEW]), (done - first) as u8);
            firsts = firsts & (firsts - 1);
            lasts = lasts & (lasts - 1);
        }
        if done == 0 {
            done = firsts.trailing_zeros() as usize;
            if done > MAX_GAP {
                break;
            }
            literals(view, 0..done, tokens);
        }
        at += done;
        if distance > NEAR {
            break;
        }
    }
    at
}

#[inline(always)]
fn literals(view: &[u8; VIEW], range: Range<usize>, tokens: &mut impl Tokens) {
    range.for_each(|at| tokens.literal(view[at % VIEW]));
}

/// A bit for each place where the two agree.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn equal_bytes(one: &[u8; VIEW], other: &[u8; VIEW]) -> u64 {
    use std::arch::x86_64::{__m128i, _mm_cmpeq_epi8, _mm_movemask_epi8};
    let [one, other]: [[__m128i; 4]; 2] = [bytemuck::cast(*one), bytemuck::cast(*other)];
    (0..4).fold(0, |bits, part| {
        // SAFETY: every x86-64 processor has SSE2.
        let equal = unsafe { _mm_movemask_epi8(_mm_cmpeq_epi8(one[part], other[part])) };
        bits | u64::from(equal as u32) << (16 * part)
    })
}

#[cfg(not(target_arch = "x86_64"))]
fn equal_bytes(one: &[u8; VIEW], other: &[u8; VIEW]) -> u64 {
    (0..VIEW).fold(0, |bits, at| bits | u64::from(one[at] == other[at]) << at)
}
