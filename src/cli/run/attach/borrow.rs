//! Has one thread of another process call a function, and then go on with what it was doing.
//!
//! Only the last step, which sets the thread's registers, changes anything that the program can
//! see. So this command may be killed at any moment.

use std::ffi::CStr;
use std::ops::Range;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use anyhow::{Context, bail};
use libc::user_regs_struct;

use super::frame::{Frame, SIGRETURN_CODE, ThreadState};
use super::image::Image;
use super::ptrace::Stopped;
use super::safe_point::{Cost, SystemCall};
use super::target::{Target, ptrace_is_forbidden};
use crate::cli::process::threads_of;
use crate::sys::maps::Mapping;

const MAX_SEARCH: Duration = Duration::from_secs(5);
/// What a thread's stack must have left, for the frame and for the loader.
const STACK_BYTES: u64 = 64 << 10;
/// What the kernel returns from a call that it will make again, unless a signal handler runs.
const RESTART: i64 = -514;
const RESTARTS: [i64; 4] = [-512, -513, RESTART, -516];
const SYSCALL_BYTES: u64 = 2;

pub(super) const C_LIBRARY: [&str; 5] = ["libc.so", "libc-", "libpthread", "libdl.so", "libdl-"];

/// Calls `function(text, number)`. It does not wait for that to return.
pub(super) fn call(target: &Target, function: u64, text: &CStr, number: u64) -> anyhow::Result<()> {
    let call = Call {
        function,
        text: text.to_bytes_with_nul(),
        number,
    };
    let since = Instant::now();
    let mut was_refused = false;
    while since.elapsed() < MAX_SEARCH {
        let process = Process::now(target)?;
        if let Some(tid) = process.best_thread() {
            // A thread that does not stop cannot be let go, except by the end of the one that holds it.
            let attempt = || process.borrow(tid, &call);
            match thread::scope(|scope| scope.spawn(attempt).join()) {
                Ok(Ok(true)) => return Ok(()),
                Ok(Err(error)) => was_refused = error.kind() == io::ErrorKind::PermissionDenied,
                _ => was_refused = false,
            }
        }
        thread::sleep(Duration::from_millis(1));
    }
    if was_refused {
        return Err(ptrace_is_forbidden());
    }
    bail!(
        "in {} s, none of its threads waited at a point where loading a library is safe. \
         Nothing was changed; try again, or use `rocfetto run`",
        MAX_SEARCH.as_secs()
    )
}

struct Call<'a> {
    function: u64,
    text: &'a [u8],
    number: u64,
}

/// The target, at one look.
struct Process<'a> {
    target: &'a Target,
    mappings: Vec<Mapping>,
    c_library: Vec<Image<'a>>,
    sigreturn: u64,
    /// The loader's variables, among which are its locks.
    loader: Range<u64>,
}

impl<'a> Process<'a> {
    fn now(target: &'a Target) -> anyhow::Result<Self> {
        let mappings = target.mappings()?;
        let images = |names: &[&str]| Image::all(&target.memory, &mappings, names);
        let c_library = images(&C_LIBRARY);
        let sigreturn = c_library.iter().find_map(|it| it.find_code(SIGRETURN_CODE));
        let loader = images(&["ld-", "ld.so"])
            .iter()
            .find_map(|it| it.symbol("_rtld_global"));
        let (sigreturn, loader) = sigreturn
            .zip(loader)
            .context("its C library is not glibc")?;
        Ok(Self {
            target,
            mappings,
            c_library,
            sigreturn,
            loader,
        })
    }

    /// Among equals the newest, as that is seldom the one that launches work or takes signals.
    fn best_thread(&self) -> Option<u32> {
        let pid = self.target.pid;
        let is_ours = |tid: &u32| {
            fs::read(format!("/proc/{pid}/task/{tid}/comm"))
                .is_ok_and(|it| it.starts_with(b"rocfetto"))
        };
        let cost = |tid| self.cost(&SystemCall::of_thread(pid, tid)?, None);
        let threads = threads_of(pid).filter(|tid| !is_ours(tid));
        let usable = threads.filter_map(|tid| Some((cost(tid)?, std::cmp::Reverse(tid))));
        usable
            .min()
            .map(|(_, tid)| tid.0)
            .filter(|_| !self.is_loading())
    }

    /// `thread_block` is where the C library keeps the thread's data: at the top of its own stack.
    fn cost(&self, call: &SystemCall, thread_block: Option<u64>) -> Option<Cost> {
        let stack = (self.mappings.iter()).find(|it| it.addresses.contains(&call.stack_pointer))?;
        // A coroutine's stack has no known size.
        let is_own_stack = thread_block.is_none_or(|block| stack.addresses.contains(&block));
        let has_room = call.stack_pointer - stack.addresses.start >= STACK_BYTES;
        let is_usable = (stack.path == "[stack]"
            || (stack.path != "[heap]" && is_own_stack && has_room))
            && self
                .c_library
                .iter()
                .any(|it| it.code.contains(&call.address));
        call.cost(&self.target.memory).filter(|_| is_usable)
    }

    /// Whether a thread holds a lock of the loader. It might be waiting for the one that we borrow.
    fn is_loading(&self) -> bool {
        const RECURSIVE: u32 = 1;
        let bytes = (self.target.memory).up_to(
            self.loader.start,
            (self.loader.end - self.loader.start) as usize,
        );
        let words = Vec::from_iter(bytes.as_chunks().0.iter().map(|&it| u32::from_le_bytes(it)));
        // A `pthread_mutex_t` starts with its state, its depth, its owner, its users and its kind.
        let is_held_lock = |it: &[u32]| matches!(*it, [1 | 2, (1..), (1..), _, RECURSIVE]);
        words.windows(5).step_by(2).any(is_held_lock)
    }

    /// False if the thread has moved on, and was left as it was.
    fn borrow(&self, tid: u32, call: &Call<'_>) -> io::Result<bool> {
        let Some(thread) = Stopped::seize(tid)? else {
            return Ok(false);
        };
        let mut registers = thread.registers()?;
        let r = &mut registers;
        // Our stop has cut a wait short, such as `epoll_wait`. The program must not see that.
        if r.rax as i64 == -i64::from(libc::EINTR)
            && ![-1, libc::SYS_close].contains(&(r.orig_rax as i64))
        {
            r.rax = RESTART as u64;
            thread.set_registers(r)?;
        }
        let waiting = SystemCall {
            number: r.orig_rax as i64,
            arguments: [r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9],
            stack_pointer: r.rsp,
            address: r.rip,
        };
        let is_safe =
            RESTARTS.contains(&(r.rax as i64)) && self.cost(&waiting, Some(r.fs_base)).is_some();
        if !is_safe || self.is_loading() {
            return Ok(false);
        }
        // It comes back just before its system call.
        (r.rax, r.rip) = (r.orig_rax, r.rip - SYSCALL_BYTES);
        let state = ThreadState {
            registers,
            vectors: thread.vectors()?,
            signal_mask: thread.signal_mask()?,
        };
        let frame =
            Frame::new(&state, self.sigreturn, call.text).ok_or(io::ErrorKind::InvalidData)?;
        thread.write(frame.address, &frame.bytes)?;
        thread.set_registers(&user_regs_struct {
            rip: call.function,
            rsp: frame.address,
            rdi: frame.text_address,
            rsi: call.number,
            rax: 0,
            orig_rax: u64::MAX,
            ..registers
        })?;
        Ok(true)
    }
}
