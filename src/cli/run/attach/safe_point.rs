//! Where a thread may be borrowed: while it waits in a system call that it can simply make again.
//! The C library makes none of these while it holds a lock of its allocator.

use std::fs;

use crate::stacks::memory::Memory;

/// A wait for at most this long may start over, and so last up to twice its time.
const MAX_PROLONGED_MILLIS: i64 = 1000;
const AMDKFD_IOC_WAIT_EVENTS: u32 = 0xc018_4b0c;
/// What a futex holds when it is a lock that others wait for.
const CONTENDED: u64 = 2;

/// A system call that a thread is in.
pub(super) struct SystemCall {
    pub(super) number: i64,
    pub(super) arguments: [u64; 6],
    pub(super) stack_pointer: u64,
    pub(super) address: u64,
}

/// What borrowing does to a wait, the best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cost {
    Nothing,
    /// It is ROCr's event thread, or a wait for the GPU. That news comes a little later.
    DelaysEvents,
    Prolongs,
}

impl SystemCall {
    /// Asks the kernel, which disturbs no thread. `None` unless it is blocked in one.
    pub(super) fn of_thread(pid: u32, tid: u32) -> Option<Self> {
        let line = fs::read_to_string(format!("/proc/{pid}/task/{tid}/syscall")).ok()?;
        let mut words = line.split_whitespace();
        let number = words.next()?.parse().ok()?;
        let values = words.map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
        let values: [u64; 8] = values.collect::<Option<Vec<_>>>()?.try_into().ok()?;
        let [arguments @ .., stack_pointer, address] = values;
        Some(Self {
            number,
            arguments,
            stack_pointer,
            address,
        })
    }

    /// `None` if it is no safe point.
    pub(super) fn cost(&self, memory: &impl Memory) -> Option<Cost> {
        let [first, second, third, fourth, fifth, sixth] = self.arguments;
        let for_millis = |millis: i64| match millis {
            ..0 => Some(Cost::Nothing),
            0..=MAX_PROLONGED_MILLIS => Some(Cost::Prolongs),
            _ => None,
        };
        let for_time_at = |timespec: u64| match timespec {
            0 => Some(Cost::Nothing),
            _ => {
                let [seconds, nanos] = memory.read::<[i64; 2]>(timespec)?;
                for_millis(
                    seconds
                        .saturating_mul(1000)
                        .saturating_add(nanos / 1_000_000),
                )
            }
        };
        match self.number {
            libc::SYS_read | libc::SYS_recvfrom | libc::SYS_recvmsg => Some(Cost::Nothing),
            libc::SYS_accept | libc::SYS_accept4 | libc::SYS_wait4 | libc::SYS_waitid => {
                Some(Cost::Nothing)
            }
            // These count their time down in the caller's memory. None may have a signal mask.
            libc::SYS_select => Some(Cost::Nothing),
            libc::SYS_pselect6 if sixth == 0 => Some(Cost::Nothing),
            libc::SYS_ppoll if fourth == 0 => Some(Cost::Nothing),
            libc::SYS_poll => for_millis((third as i32).into()),
            libc::SYS_epoll_wait => for_millis((fourth as i32).into()),
            libc::SYS_epoll_pwait if fifth == 0 => for_millis((fourth as i32).into()),
            libc::SYS_nanosleep => for_time_at(first),
            libc::SYS_clock_nanosleep if second as i32 & libc::TIMER_ABSTIME != 0 => {
                Some(Cost::Nothing)
            }
            libc::SYS_clock_nanosleep => for_time_at(third),
            libc::SYS_futex if third != CONTENDED => match second as i32 & libc::FUTEX_CMD_MASK {
                libc::FUTEX_WAIT_BITSET => Some(Cost::Nothing),
                libc::FUTEX_WAIT => for_time_at(fourth),
                _ => None,
            },
            libc::SYS_ioctl if second as u32 == AMDKFD_IOC_WAIT_EVENTS => Some(Cost::DelaysEvents),
            _ => None,
        }
    }
}
