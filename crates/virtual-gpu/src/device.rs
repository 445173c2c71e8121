//! The state of all GPUs, and the one thread that plays their engines.

use crate::Errno;
use crate::code_object::Kernels;
use crate::evictions::Evictions;
use crate::memory::Memory;
use crate::queue::Queue;
use crate::settings::SETTINGS;
use crate::sharing::Allocations;
use std::mem::MaybeUninit;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::thread;
use std::time::Duration;

const MAX_QUEUES: usize = 256;
/// How many packets a queue may run before the next one gets its turn.
const BURST: usize = 256;
const IDLE_PAUSE: Duration = Duration::from_micros(20);

pub(crate) struct Device {
    pub memory: Memory,
    pub allocations: Allocations,
    pub kernels: Kernels,
    pub evictions: Evictions,
    /// Indexed by queue id.
    queues: Vec<Option<Queue>>,
}

pub(crate) fn device() -> MutexGuard<'static, Device> {
    static DEVICE: Mutex<Device> = Mutex::new(Device {
        memory: Memory::new(),
        allocations: Allocations::new(),
        kernels: Kernels::new(),
        evictions: Evictions::new(),
        queues: Vec::new(),
    });
    DEVICE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Device {
    /// Adds the queue that `make` builds for the lowest free id, and returns that id.
    pub fn add_queue(&mut self, make: impl FnOnce(u32) -> Queue) -> Result<u32, Errno> {
        let id = self
            .queues
            .iter()
            .position(Option::is_none)
            .unwrap_or(self.queues.len());
        if id == MAX_QUEUES {
            return Err(libc::ENOMEM);
        }
        if id == self.queues.len() {
            self.queues.push(None);
        }
        self.queues[id] = Some(make(id as u32));
        Ok(id as u32)
    }

    pub fn remove_queue(&mut self, id: u32) {
        if let Some(slot) = self.queues.get_mut(id as usize) {
            *slot = None;
        }
    }

    /// Gives each queue a turn, and counts the steps that they took.
    fn work(&mut self) -> usize {
        if self.evictions.update() {
            return 0;
        }
        let turn = |queue: &mut Queue| {
            (0..BURST)
                .take_while(|_| queue.step(&self.memory, &mut self.kernels))
                .count()
        };
        self.queues.iter_mut().flatten().map(turn).sum()
    }
}

/// Starts the device's thread, unless it runs already.
pub(crate) fn start() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        // SAFETY: `linger` is a plain function, and a preloaded library is never unloaded.
        unsafe { libc::atexit(linger) };
        let spawn = || thread::Builder::new().name("virtual-gpu".into()).spawn(run);
        if let Err(error) = without_signals(spawn) {
            crate::fail(format_args!("cannot start the device's thread: {error}"));
        }
    });
}

fn run() {
    // SAFETY: this option takes one integer. The default slack would triple the idle pause.
    unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 1000 as libc::c_ulong) };
    get_ahead_of_the_program();
    loop {
        let steps = device().work();
        if steps < BURST {
            thread::sleep(IDLE_PAUSE);
        }
    }
}

/// A real device waits for no core.
fn get_ahead_of_the_program() {
    let mut attributes = libc::sched_attr {
        size: size_of::<libc::sched_attr>() as u32,
        // SAFETY: all of its fields are integers.
        ..unsafe { std::mem::zeroed() }
    };
    if SETTINGS.real_time {
        attributes.sched_policy = libc::SCHED_FIFO as u32;
        attributes.sched_priority = 1;
    } else {
        // From Linux 6.12, a thread with a shorter time slice goes first, within its share.
        attributes.sched_runtime = 100_000;
    }
    // SAFETY: the pointer is to live attributes, which state their size.
    let status = unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) };
    if status != 0 && SETTINGS.real_time {
        let error = std::io::Error::last_os_error();
        crate::fail(format_args!("VGPU_REAL_TIME needs CAP_SYS_NICE: {error}"));
    }
}

/// A thread started in here never takes one of the program's signals.
fn without_signals<T>(action: impl FnOnce() -> T) -> T {
    let mut all = MaybeUninit::uninit();
    let mut before = MaybeUninit::uninit();
    // SAFETY: both sets are valid for writes, and `all` is filled before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let result = action();
    // SAFETY: the call above filled `before`.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut()) };
    result
}

/// HIP 7.2 destroys its globals at exit while ROCr's event thread may still be retiring commands.
extern "C" fn linger() {
    thread::sleep(Duration::from_millis(SETTINGS.exit_ms));
}
