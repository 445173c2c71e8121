//! What the launcher sees of a process from outside. Times are `CLOCK_BOOTTIME`.

use serde::{Deserialize, Serialize};

use super::{Frame, MAX_FRAMES, MAX_WORDS, code};
use crate::event::name;

const _: () = assert!(MAX_FRAMES + 4 <= MAX_WORDS);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum ThreadState {
    Running,
    Preempted,
    /// Woken, and waiting for a core.
    Runnable,
    Blocked,
}

impl ThreadState {
    const ALL: [Self; 4] = [
        Self::Running,
        Self::Preempted,
        Self::Runnable,
        Self::Blocked,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Running => name::RUNNING,
            Self::Preempted => name::PREEMPTED,
            Self::Runnable => name::RUNNABLE,
            Self::Blocked => name::BLOCKED,
        }
    }
}

/// A stretch of a thread's time in one state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StateSpan {
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) state: ThreadState,
    /// Its length comes from a counter, which does not say just when it was.
    pub(crate) is_estimated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Observation<'a> {
    State {
        tid: u32,
        span: StateSpan,
    },
    Sample {
        tid: u32,
        time: u64,
        frames: &'a [Frame],
    },
    /// Nothing more will come of this thread.
    Gone {
        tid: u32,
    },
    Throttled {
        start: u64,
        end: u64,
    },
    /// So many samples and changes of state were dropped.
    Lost {
        count: u64,
    },
    /// A thread has found no place among the watched ones.
    Unwatched,
}

const STATE: u64 = 0;
const SAMPLE: u64 = 1;
const GONE: u64 = 2;
const THROTTLED: u64 = 3;
const LOST: u64 = 4;
const UNWATCHED: u64 = 5;

impl<'a> Observation<'a> {
    /// The whole record.
    pub(crate) fn words(&self) -> Vec<u64> {
        let mut words = vec![code::OBSERVATION];
        match *self {
            Self::State { tid, span } => words.extend([
                STATE,
                tid.into(),
                span.start,
                span.end,
                span.state as u64,
                span.is_estimated.into(),
            ]),
            Self::Sample { tid, time, frames } => {
                words.extend([SAMPLE, tid.into(), time]);
                words.extend(frames.iter().take(MAX_FRAMES));
            }
            Self::Gone { tid } => words.extend([GONE, tid.into()]),
            Self::Throttled { start, end } => words.extend([THROTTLED, start, end]),
            Self::Lost { count } => words.extend([LOST, count]),
            Self::Unwatched => words.push(UNWATCHED),
        }
        words[0] |= (words.len() as u64) << code::LENGTH_SHIFT;
        words
    }

    /// From the words after the header.
    pub(super) fn read(words: &'a [u64]) -> Option<Self> {
        Some(match *words {
            [STATE, tid, start, end, state, is_estimated] => Self::State {
                tid: tid as u32,
                span: StateSpan {
                    start,
                    end,
                    state: *ThreadState::ALL.get(state as usize)?,
                    is_estimated: is_estimated != 0,
                },
            },
            [SAMPLE, tid, time, ref frames @ ..] => Self::Sample {
                tid: tid as u32,
                time,
                frames,
            },
            [GONE, tid] => Self::Gone { tid: tid as u32 },
            [THROTTLED, start, end] => Self::Throttled { start, end },
            [LOST, count] => Self::Lost { count },
            [UNWATCHED] => Self::Unwatched,
            _ => return None,
        })
    }
}
