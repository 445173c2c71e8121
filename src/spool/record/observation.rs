//! What the launcher and the driver see of a process from outside. Times are `CLOCK_BOOTTIME`.

use serde::{Deserialize, Serialize};

use super::{Frame, MAX_FRAMES, MAX_WORDS, code};
use crate::event::{Unit, name};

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

/// Something that the driver measures of a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Metric {
    Power,
    GpuClock,
    MemoryClock,
    Temperature,
    MemoryTemperature,
    GpuBusy,
    MemoryBusy,
    VramUsed,
    XgmiRead,
    XgmiWritten,
    ThrottledByPower,
    ThrottledByHeat,
}

impl Metric {
    /// In the order of their declaration, each with the name and unit of its counter.
    const ALL: [(Self, &str, Unit); 12] = [
        (Self::Power, "Power", Unit::Watts),
        (Self::GpuClock, "GPU clock", Unit::Hertz),
        (Self::MemoryClock, "Memory clock", Unit::Hertz),
        (Self::Temperature, "Temperature", Unit::Celsius),
        (Self::MemoryTemperature, "Memory temperature", Unit::Celsius),
        (Self::GpuBusy, "GPU busy", Unit::Percent),
        (Self::MemoryBusy, "Memory busy", Unit::Percent),
        (Self::VramUsed, "VRAM used", Unit::Bytes),
        (Self::XgmiRead, "xGMI read a second", Unit::Bytes),
        (Self::XgmiWritten, "xGMI written a second", Unit::Bytes),
        (Self::ThrottledByPower, "Throttled by power", Unit::Percent),
        (Self::ThrottledByHeat, "Throttled by heat", Unit::Percent),
    ];

    pub(crate) fn counter(self) -> (&'static str, Unit) {
        let (_, name, unit) = Self::ALL[self as usize];
        (name, unit)
    }
}

/// A time for which the driver had taken the process's queues off a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Eviction {
    pub(crate) gpu: u16,
    pub(crate) start: u64,
    pub(crate) end: u64,
    /// A `KFD_QUEUE_EVICTION_TRIGGERS`.
    pub(crate) trigger: u32,
}

impl Eviction {
    pub(crate) fn cause(&self) -> &'static str {
        const CAUSES: [&str; 6] = [
            "shared virtual memory was moved or unmapped",
            "the kernel changed pinned host pages",
            "VRAM ran short, or a buffer was moved",
            "the GPU was suspended",
            "a checkpoint was taken",
            "a checkpoint was restored",
        ];
        CAUSES.get(self.trigger as usize).unwrap_or(&"unknown")
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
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
    Reading {
        gpu: u16,
        metric: Metric,
        time: u64,
        value: f64,
    },
    Evicted(Eviction),
}

const STATE: u64 = 0;
const SAMPLE: u64 = 1;
const GONE: u64 = 2;
const THROTTLED: u64 = 3;
const LOST: u64 = 4;
const UNWATCHED: u64 = 5;
const READING: u64 = 6;
const EVICTED: u64 = 7;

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
            Self::Reading {
                gpu,
                metric,
                time,
                value,
            } => {
                words.extend([READING, gpu.into(), metric as u64, time, value.to_bits()]);
            }
            Self::Evicted(it) => {
                words.extend([EVICTED, it.gpu.into(), it.start, it.end, it.trigger.into()]);
            }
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
            [READING, gpu, metric, time, value] => Self::Reading {
                gpu: gpu as u16,
                metric: Metric::ALL.get(metric as usize)?.0,
                time,
                value: f64::from_bits(value),
            },
            [EVICTED, gpu, start, end, trigger] => Self::Evicted(Eviction {
                gpu: gpu as u16,
                start,
                end,
                trigger: trigger as u32,
            }),
            _ => return None,
        })
    }
}
