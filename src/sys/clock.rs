//! The host's clocks: `CLOCK_BOOTTIME`, and a faster counter that is mapped onto it later.

use std::time::{Duration, SystemTime};

use rustix::time::ClockId;
use serde::{Deserialize, Serialize};

/// A moment on the trace's clock, `CLOCK_BOOTTIME`. ROCm's timestamps are on the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(u64);

/// Perfetto takes later times for negative ones, and drops their events.
pub(crate) const LATEST_NANOS: u64 = i64::MAX as u64;

impl Timestamp {
    /// The present.
    pub fn now() -> Self {
        Self(boottime())
    }

    /// The moment at which `CLOCK_BOOTTIME` read this many nanoseconds. It saturates at `i64::MAX`.
    pub const fn from_nanos(nanos: u64) -> Self {
        Self(if nanos < LATEST_NANOS {
            nanos
        } else {
            LATEST_NANOS
        })
    }

    /// The reading of `CLOCK_BOOTTIME`, in nanoseconds.
    pub const fn as_nanos(self) -> u64 {
        self.0
    }
}

impl std::ops::Add<Duration> for Timestamp {
    type Output = Self;

    /// Saturates.
    fn add(self, duration: Duration) -> Self {
        Self::from_nanos(self.0.saturating_add(nanos_of(duration)))
    }
}

pub(crate) fn nanos_of(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

pub(crate) fn boottime() -> u64 {
    read(ClockId::Boottime)
}

fn read(clock: ClockId) -> u64 {
    let time = rustix::time::clock_gettime(clock);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// How long the machine has been suspended since its boot, in nanoseconds.
pub(crate) fn time_asleep() -> u64 {
    // A thread that is preempted between the two readings gets too much.
    let measure = |_| {
        let awake = read(ClockId::Monotonic);
        boottime().saturating_sub(awake)
    };
    (0..3).map(measure).min().unwrap_or(0)
}

/// The Unix time of `CLOCK_BOOTTIME`'s zero, in nanoseconds.
pub(crate) fn realtime_offset() -> Option<i64> {
    let unix = SystemTime::UNIX_EPOCH.elapsed().ok()?.as_nanos();
    i64::try_from(unix).ok()?.checked_sub_unsigned(boottime())
}

/// What a traced call reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum FastClock {
    CycleCounter,
    Boottime,
}

impl FastClock {
    /// The kernel keeps time by the cycle counter only if it is steady and equal on all cores.
    pub(crate) fn detect() -> Self {
        let source =
            std::fs::read("/sys/devices/system/clocksource/clocksource0/current_clocksource");
        match source {
            Ok(name) if cfg!(target_arch = "x86_64") && name.trim_ascii() == b"tsc" => {
                Self::CycleCounter
            }
            _ => Self::Boottime,
        }
    }

    #[inline(always)]
    pub(crate) fn ticks(self) -> u64 {
        #[cfg(target_arch = "x86_64")]
        if self == Self::CycleCounter {
            // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
            return unsafe { std::arch::x86_64::_rdtsc() };
        }
        boottime()
    }

    /// Ticks and `CLOCK_BOOTTIME` at one moment: the tightest of a few tries, as any one of them
    /// may be interrupted.
    pub(crate) fn pair(self) -> (u64, u64) {
        if self == Self::Boottime {
            let now = boottime();
            return (now, now);
        }
        let read = || {
            let before = self.ticks();
            let nanos = boottime();
            let after = self.ticks();
            (after.wrapping_sub(before), before.midpoint(after), nanos)
        };
        let (_, ticks, nanos) = read().min(read()).min(read());
        (ticks, nanos)
    }
}
