//! One launch, as a run of words. A million may wait, and in this form they need no
//! allocation each, and go into a checkpoint as they are.
//!
//! ```text
//! fixed      the words that `at` names
//! optional   the stream's key, the external id, and a word for each range
//! inherited  the arguments that its work inherits, to the end
//! ```

use std::num::NonZeroU32;

use smallvec::SmallVec;

use crate::spool::record::{Launches, Links, RawLabel, StreamKey, Synchronization};

/// The projected ranges around a launch, outermost first.
pub(in crate::timeline) type RangeSet = SmallVec<[u32; 4]>;

/// Where the fixed words are.
mod at {
    pub(super) const SERIAL: usize = 0;
    pub(super) const CORRELATION: usize = 1;
    pub(super) const BEGAN: usize = 2;
    pub(super) const RETURNED: usize = 3;
    /// The table's serial when the launch last had work, or zero.
    pub(super) const LAST_WORK: usize = 4;
    /// Flags (8 bits) | ranges (8) | stream number (16) | work that is held (32).
    pub(super) const STATE: usize = 5;
    /// The work's title (32 bits) | the thread if it is a helper, or zero (32).
    pub(super) const TITLE: usize = 6;
    pub(super) const OPTIONAL: usize = 7;
}

const HAS_STREAM: u64 = 1;
const HAS_EXTERNAL: u64 = 1 << 1;
const HAS_RETURNED: u64 = 1 << 2;
const WAITS_FOR_OWN_WORK: u64 = 1 << 3;
const PROMISES_WORK: u64 = 1 << 4;
/// The launch's own slice is known to be absent from the trace.
const LEFT_TRACE: u64 = 1 << 5;
const BRINGS_ONE_PIECE: u64 = 1 << 6;
const RANGES_SHIFT: u32 = 8;
const STREAM_SHIFT: u32 = 16;
const HELD_SHIFT: u32 = 32;
const HELPER_SHIFT: u32 = 32;

/// A launch that has just begun.
#[derive(Clone, Copy)]
pub(in crate::timeline) struct NewLaunch<'a> {
    pub(in crate::timeline) correlation: u64,
    pub(in crate::timeline) began: u64,
    pub(in crate::timeline) links: &'a Links,
    pub(in crate::timeline) stream_number: Option<u32>,
    pub(in crate::timeline) ranges: &'a [u32],
    /// Its thread, if the launch may belong to the ranges of another.
    pub(in crate::timeline) helper: Option<NonZeroU32>,
    pub(in crate::timeline) label: RawLabel<'a>,
}

impl NewLaunch<'_> {
    #[inline(always)]
    pub(super) fn append_to(self, serial: u64, words: &mut Vec<u64>) {
        let links = self.links;
        let start = words.len();
        let stream = links.stream.zip(self.stream_number);
        let flag = |flag: u64, is_set: bool| flag * u64::from(is_set);
        let state = flag(HAS_STREAM, stream.is_some())
            | flag(HAS_EXTERNAL, links.external.is_some())
            | flag(
                WAITS_FOR_OWN_WORK,
                links.sync == Some(Synchronization::WaitsForOwnWork),
            )
            | flag(PROMISES_WORK, links.launches.is_promise())
            | flag(BRINGS_ONE_PIECE, links.launches == Launches::Surely)
            | (self.ranges.len() as u64) << RANGES_SHIFT
            | u64::from(self.stream_number.unwrap_or(0) as u16) << STREAM_SHIFT;
        words.extend([serial, self.correlation, self.began, 0, 0, state, 0]);
        if let Some((key, _)) = stream {
            words.push(key.0);
        }
        if let Some(id) = links.external {
            words.push(id);
        }
        self.ranges
            .iter()
            .for_each(|&range| words.push(range.into()));
        let helper = u64::from(self.helper.map_or(0, NonZeroU32::get));
        words[start + at::TITLE] = self.label.append_inherited_args(words) | helper << HELPER_SHIFT;
    }
}

#[derive(Clone, Copy)]
pub(in crate::timeline) struct Launch<'a> {
    fixed: &'a [u64; at::OPTIONAL],
    rest: &'a [u64],
}

impl<'a> Launch<'a> {
    #[inline(always)]
    pub(super) fn of(words: &'a [u64]) -> Option<Self> {
        let (fixed, rest) = words.split_first_chunk()?;
        Some(Self { fixed, rest })
    }

    #[inline(always)]
    pub(super) fn append_to(self, words: &mut Vec<u64>) {
        words.extend(*self.fixed);
        if !self.rest.is_empty() {
            words.extend(self.rest);
        }
    }

    fn has(self, flag: u64) -> bool {
        self.fixed[at::STATE] & flag != 0
    }

    pub(super) fn serial(self) -> u64 {
        self.fixed[at::SERIAL]
    }

    pub(super) fn correlation(self) -> u64 {
        self.fixed[at::CORRELATION]
    }

    pub(in crate::timeline) fn began(self) -> u64 {
        self.fixed[at::BEGAN]
    }

    pub(in crate::timeline) fn returned(self) -> Option<u64> {
        self.has(HAS_RETURNED).then(|| self.fixed[at::RETURNED])
    }

    pub(in crate::timeline) fn last_work(self) -> Option<u64> {
        Some(self.fixed[at::LAST_WORK]).filter(|&serial| serial != 0)
    }

    /// Whether some of its work has come but is not yet emitted.
    pub(in crate::timeline) fn is_held(self) -> bool {
        self.fixed[at::STATE] >> HELD_SHIFT != 0
    }

    pub(super) fn is_in_trace(self) -> bool {
        !self.has(LEFT_TRACE)
    }

    pub(in crate::timeline) fn promises_work(self) -> bool {
        self.has(PROMISES_WORK)
    }

    /// More work may follow the first.
    pub(in crate::timeline) fn is_open_ended(self) -> bool {
        !self.has(BRINGS_ONE_PIECE)
    }

    /// It promised work, and has had none.
    pub(in crate::timeline) fn owes_work(self) -> bool {
        self.promises_work() && self.last_work().is_none()
    }

    pub(in crate::timeline) fn waits_for_own_work(self) -> bool {
        self.has(WAITS_FOR_OWN_WORK)
    }

    pub(in crate::timeline) fn stream_number(self) -> Option<u32> {
        let number = (self.fixed[at::STATE] >> STREAM_SHIFT) as u16;
        self.has(HAS_STREAM).then_some(number.into())
    }

    pub(in crate::timeline) fn stream(self) -> Option<StreamKey> {
        let key = self.rest.first().filter(|_| self.has(HAS_STREAM));
        key.map(|&key| StreamKey(key))
    }

    pub(in crate::timeline) fn external(self) -> Option<u64> {
        let id = self.rest.get(usize::from(self.has(HAS_STREAM)));
        id.copied().filter(|_| self.has(HAS_EXTERNAL))
    }

    fn ranges_and_inherited_args(self) -> (&'a [u64], &'a [u64]) {
        let before = usize::from(self.has(HAS_STREAM)) + usize::from(self.has(HAS_EXTERNAL));
        let rest = self.rest.get(before..).unwrap_or_default();
        (rest.split_at_checked(self.range_count().into())).unwrap_or_default()
    }

    pub(in crate::timeline) fn range_count(self) -> u8 {
        (self.fixed[at::STATE] >> RANGES_SHIFT) as u8
    }

    #[inline]
    pub(in crate::timeline) fn ranges(self) -> RangeSet {
        let mut ranges = RangeSet::new();
        for &range in self.ranges_and_inherited_args().0 {
            ranges.push(range as u32);
        }
        ranges
    }

    pub(in crate::timeline) fn helper(self) -> Option<NonZeroU32> {
        NonZeroU32::new((self.fixed[at::TITLE] >> HELPER_SHIFT) as u32)
    }

    /// The work's title, and the arguments that it inherits.
    pub(in crate::timeline) fn inherited_args(self) -> RawLabel<'a> {
        RawLabel::of_inherited_args(self.fixed[at::TITLE], self.ranges_and_inherited_args().1)
    }
}

/// What changes while a launch waits.
pub(super) struct LaunchMut<'a>(&'a mut [u64; at::OPTIONAL]);

impl<'a> LaunchMut<'a> {
    #[inline(always)]
    pub(super) fn of(words: &'a mut [u64]) -> Option<Self> {
        words.first_chunk_mut().map(Self)
    }

    #[inline(always)]
    pub(super) fn set_returned(&mut self, time: u64) {
        self.0[at::RETURNED] = time;
        self.0[at::STATE] |= HAS_RETURNED;
    }

    /// `now` is the table's serial. Returns whether this is the first work.
    pub(super) fn hold_work(&mut self, now: u64) -> bool {
        self.0[at::STATE] = self.0[at::STATE].wrapping_add(1 << HELD_SHIFT);
        std::mem::replace(&mut self.0[at::LAST_WORK], now) == 0
    }

    pub(super) fn withdraw(&mut self) {
        self.0[at::STATE] &= !(PROMISES_WORK | BRINGS_ONE_PIECE | WAITS_FOR_OWN_WORK);
    }

    pub(super) fn release_work(&mut self) {
        let state = &mut self.0[at::STATE];
        *state = state.checked_sub(1 << HELD_SHIFT).unwrap_or(*state);
    }

    /// The trace has lost what was emitted so far, and with it every launch that has returned.
    pub(super) fn leave_trace_if_emitted(&mut self) {
        if self.0[at::STATE] & HAS_RETURNED != 0 {
            self.0[at::STATE] |= LEFT_TRACE;
        }
    }
}
