//! Stops one thread of another process, and reads and sets its state.

use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};
use std::{fs, io, mem, ptr, thread};

use libc::user_regs_struct;

/// A thread that is in the kernel for longer is left alone.
const MAX_STOP_WAIT: Duration = Duration::from_secs(1);
const MAX_VECTOR_BYTES: usize = 32 << 10;
const NT_X86_XSTATE: usize = 0x202;
const PTRACE_GETSIGMASK: libc::c_uint = 0x420a;

/// A thread that stands still until this is dropped.
pub(super) struct Stopped {
    tid: libc::pid_t,
    /// A signal of the program's that it was about to take, or 0.
    signal: i32,
}

impl Stopped {
    /// `None` if it did not stop for us.
    pub(super) fn seize(tid: u32) -> io::Result<Option<Self>> {
        let mut thread = Self {
            tid: tid as _,
            signal: 0,
        };
        for request in [libc::PTRACE_SEIZE, libc::PTRACE_INTERRUPT] {
            // SAFETY: these requests take no pointers.
            unsafe { thread.ptrace(request, 0, ptr::null_mut::<()>()) }?;
        }
        let since = Instant::now();
        while since.elapsed() < MAX_STOP_WAIT {
            // WNOWAIT leaves a signal with the thread, which so still gets it if we are killed.
            let options =
                libc::WSTOPPED | libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
            // SAFETY: all zeros is a valid siginfo_t, of which `waitid` sets the status and the pid.
            let (pid, code, status) = unsafe {
                let mut info: libc::siginfo_t = mem::zeroed();
                libc::waitid(libc::P_PID, tid, &mut info, options);
                (info.si_pid(), info.si_code, info.si_status())
            };
            if pid != 0 {
                let is_stopped = code == libc::CLD_TRAPPED;
                let is_for_us = status == libc::PTRACE_EVENT_STOP << 8 | libc::SIGTRAP;
                thread.signal = if is_stopped && status >> 8 == 0 {
                    status
                } else {
                    0
                };
                return Ok((is_stopped && is_for_us).then_some(thread));
            }
            thread::sleep(Duration::from_micros(20));
        }
        Ok(None)
    }

    /// # Safety
    /// `data` must be what the request reads or writes.
    unsafe fn ptrace<T>(
        &self,
        request: libc::c_uint,
        detail: usize,
        data: *mut T,
    ) -> io::Result<()> {
        // SAFETY: the caller vouches for it.
        match unsafe { libc::ptrace(request, self.tid, detail, data) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }

    pub(super) fn registers(&self) -> io::Result<user_regs_struct> {
        // SAFETY: they are plain numbers, which the request fills in.
        unsafe {
            let mut registers: user_regs_struct = mem::zeroed();
            self.ptrace(libc::PTRACE_GETREGS, 0, &raw mut registers)?;
            Ok(registers)
        }
    }

    pub(super) fn set_registers(&self, registers: &user_regs_struct) -> io::Result<()> {
        // SAFETY: the request only reads them.
        unsafe { self.ptrace(libc::PTRACE_SETREGS, 0, ptr::from_ref(registers).cast_mut()) }
    }

    pub(super) fn vectors(&self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0u8; MAX_VECTOR_BYTES];
        let mut room = libc::iovec {
            iov_base: bytes.as_mut_ptr().cast(),
            iov_len: bytes.len(),
        };
        // SAFETY: the request fills the room, and says how much of it.
        unsafe { self.ptrace(libc::PTRACE_GETREGSET, NT_X86_XSTATE, &raw mut room) }?;
        bytes.truncate(room.iov_len);
        Ok(bytes)
    }

    pub(super) fn signal_mask(&self) -> io::Result<u64> {
        let mut mask = 0u64;
        // SAFETY: the request writes as many bytes as it is told.
        unsafe { self.ptrace(PTRACE_GETSIGMASK, size_of::<u64>(), &raw mut mask) }?;
        Ok(mask)
    }

    pub(super) fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        let memory = fs::File::options()
            .write(true)
            .open(format!("/proc/{}/mem", self.tid))?;
        memory.write_all_at(bytes, address)
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        let signal = ptr::without_provenance_mut::<()>(self.signal as usize);
        // SAFETY: the request takes a signal's number in place of a pointer.
        let _ = unsafe { self.ptrace(libc::PTRACE_DETACH, 0, signal) };
    }
}
