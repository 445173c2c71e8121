//! The perf events of one thread: its context switches, and samples on a clock that needs no PMU.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use perf_event_open_sys::bindings as kernel;

use crate::spool::record::ThreadState;
use crate::stacks::Registers;
use crate::sys::PAGE_BYTES;

/// A sample copies so much of the stack. A record cannot be much larger.
const STACK_BYTES: usize = 60 << 10;
/// The registers `rbp`, `rsp` and `rip`, which come in that order.
const REGISTERS: u64 = 7 << 6;
/// This holds 4,000 switches.
const RING_BYTES: usize = 64 << 10;
/// A ring has room for the samples of this time, as far as the user may lock memory.
const SAMPLED_NANOS: u64 = 80_000_000;
const SAMPLE_RING_BYTES: [usize; 2] = [128 << 10, 16 << 20];

#[derive(Clone, Copy)]
pub(super) struct Sampling {
    /// Of the thread's time on a core.
    pub(super) period: u64,
    /// Each sample wakes the reader.
    pub(super) is_urgent: bool,
}

pub(super) struct StackSample {
    pub(super) time: u64,
    pub(super) registers: Registers,
    /// From the stack pointer on.
    pub(super) stack: Vec<u8>,
}

pub(super) enum PerfRecord {
    Switch { time: u64, to: ThreadState },
    Sample(StackSample),
    Lost(u64),
}

pub(super) struct Events {
    /// The mapping keeps the events going, so this is kept only to wait on.
    urgent: Option<OwnedFd>,
    /// A page with the positions, and then the ring.
    mapping: NonNull<kernel::perf_event_mmap_page>,
    ring_bytes: usize,
}

fn open_event(tid: u32, sampling: Option<Sampling>, with_kernel: bool) -> io::Result<OwnedFd> {
    let mut event = kernel::perf_event_attr::default();
    event.size = size_of_val(&event) as u32;
    event.type_ = kernel::PERF_TYPE_SOFTWARE;
    event.config = kernel::PERF_COUNT_SW_DUMMY.into();
    event.sample_type = kernel::PERF_SAMPLE_TIME.into();
    event.clockid = libc::CLOCK_BOOTTIME;
    event.set_use_clockid(1);
    event.set_context_switch(1);
    event.set_sample_id_all(1);
    event.set_exclude_kernel((!with_kernel).into());
    event.set_exclude_hv(1);
    if let Some(Sampling { period, is_urgent }) = sampling {
        event.config = kernel::PERF_COUNT_SW_CPU_CLOCK.into();
        event.sample_period = period;
        event.wakeup_events = is_urgent.into();
        event.sample_type |=
            u64::from(kernel::PERF_SAMPLE_REGS_USER | kernel::PERF_SAMPLE_STACK_USER);
        event.sample_regs_user = REGISTERS;
        event.sample_stack_user = STACK_BYTES as u32;
    }
    let flags = kernel::PERF_FLAG_FD_CLOEXEC.into();
    // SAFETY: the event is whole, and has its size.
    match unsafe { perf_event_open_sys::perf_event_open(&mut event, tid as i32, -1, -1, flags) } {
        ..0 => Err(io::Error::last_os_error()),
        // SAFETY: it is new, and so nobody else's.
        descriptor => Ok(unsafe { OwnedFd::from_raw_fd(descriptor) }),
    }
}

impl Events {
    pub(super) fn open(tid: u32, sampling: Option<Sampling>) -> io::Result<Self> {
        // Without privilege, the time in system calls gets no samples.
        let file = open_event(tid, sampling, sampling.is_some())
            .or_else(|_| open_event(tid, sampling, false))?;
        let [least, most] = sampling.map_or([RING_BYTES; 2], |_| SAMPLE_RING_BYTES);
        let samples = sampling.map_or(0, |sampling| SAMPLED_NANOS / sampling.period);
        let mut ring_bytes = (samples as usize * STACK_BYTES)
            .next_power_of_two()
            .clamp(least, most);
        loop {
            let access = libc::PROT_READ | libc::PROT_WRITE;
            // SAFETY: the kernel picks a free address.
            let address = unsafe {
                let anywhere = std::ptr::null_mut();
                libc::mmap(
                    anywhere,
                    PAGE_BYTES + ring_bytes,
                    access,
                    libc::MAP_SHARED,
                    file.as_raw_fd(),
                    0,
                )
            };
            if let Some(mapping) =
                NonNull::new(address.cast()).filter(|_| address != libc::MAP_FAILED)
            {
                return Ok(Self {
                    urgent: sampling.is_some_and(|it| it.is_urgent).then_some(file),
                    mapping,
                    ring_bytes,
                });
            }
            if ring_bytes == least {
                return Err(io::Error::last_os_error());
            }
            ring_bytes /= 2;
        }
    }

    pub(super) fn urgent(&self) -> Option<BorrowedFd<'_>> {
        self.urgent.as_ref().map(AsFd::as_fd)
    }

    /// The kernel's position and ours.
    fn positions(&self) -> (&AtomicU64, &AtomicU64) {
        let page = self.mapping.as_ptr();
        // SAFETY: both are aligned words of the mapping, which the kernel uses as atomics too.
        unsafe {
            (
                AtomicU64::from_ptr(&raw mut (*page).data_head),
                AtomicU64::from_ptr(&raw mut (*page).data_tail),
            )
        }
    }

    /// A word between our position and the kernel's.
    fn word(&self, position: u64) -> u64 {
        let offset = PAGE_BYTES + position as usize % self.ring_bytes;
        // SAFETY: it is inside the mapping and aligned, and the kernel leaves unread words alone.
        unsafe { self.mapping.byte_add(offset).cast::<u64>().read() }
    }

    pub(super) fn next(&mut self) -> Option<PerfRecord> {
        let (head, tail) = self.positions();
        while let start = tail.load(Relaxed)
            && start < head.load(Acquire)
        {
            let header = self.word(start);
            let record = parse(header, |index| self.word(start + 8 * (index + 1)));
            tail.store(start + (header >> 48).max(8), Release);
            if record.is_some() {
                return record;
            }
        }
        None
    }
}

/// `word` gives those after the header.
fn parse(header: u64, word: impl Fn(u64) -> u64) -> Option<PerfRecord> {
    let has_flag = |flag: u32| (header >> 32) as u32 & flag != 0;
    Some(match header as u32 {
        kernel::PERF_RECORD_SWITCH => PerfRecord::Switch {
            time: word(0),
            to: match has_flag(kernel::PERF_RECORD_MISC_SWITCH_OUT) {
                false => ThreadState::Running,
                true if has_flag(kernel::PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) => {
                    ThreadState::Preempted
                }
                true => ThreadState::Blocked,
            },
        },
        kernel::PERF_RECORD_LOST => PerfRecord::Lost(word(1)),
        // The time, the kind of registers, those, the room for the stack, that, and its length.
        kernel::PERF_RECORD_SAMPLE if word(1) == u64::from(kernel::PERF_SAMPLE_REGS_ABI_64) => {
            let room = word(5) / 8;
            let length = if room == 0 {
                0
            } else {
                (word(6 + room) / 8).min(room)
            };
            let stack: Vec<u64> = (6..6 + length).map(&word).collect();
            PerfRecord::Sample(StackSample {
                time: word(0),
                registers: Registers {
                    bp: word(2),
                    sp: word(3),
                    ip: word(4),
                },
                stack: bytemuck::cast_slice(&stack).to_vec(),
            })
        }
        _ => return None,
    })
}

impl Drop for Events {
    fn drop(&mut self) {
        // SAFETY: this is our mapping, and no reference to it outlives `self`.
        unsafe { libc::munmap(self.mapping.as_ptr().cast(), PAGE_BYTES + self.ring_bytes) };
    }
}
