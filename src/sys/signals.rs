//! Signals without handlers. All of this is safe in the child of a fork.

use std::time::Duration;
use std::{io, mem, ptr};

use libc::pid_t;

#[derive(Clone, Copy)]
pub(crate) struct SignalSet(libc::sigset_t);

/// A signal that was taken from those pending.
#[derive(Clone, Copy)]
pub(crate) struct Received {
    pub(crate) signal: i32,
    /// Zero for the kernel, and for a process outside our namespace.
    pub(crate) sender: pid_t,
    code: i32,
    value: libc::sigval,
}

impl SignalSet {
    fn filled_by<T>(fill: impl FnOnce(*mut libc::sigset_t) -> T) -> Self {
        // SAFETY: all zeros is the empty set.
        let mut set = unsafe { mem::zeroed() };
        fill(&raw mut set);
        Self(set)
    }

    /// The C library leaves out the signals that are its own.
    pub(crate) fn all() -> Self {
        // SAFETY: the pointer is to a live set.
        Self::filled_by(|set| unsafe { libc::sigfillset(set) })
    }

    pub(crate) fn of(signals: &[i32]) -> Self {
        Self::filled_by(|set| {
            for &signal in signals {
                // SAFETY: the pointer is to a live set.
                unsafe { libc::sigaddset(set, signal) };
            }
        })
    }

    pub(crate) fn pending() -> Self {
        // SAFETY: the pointer is to a live set.
        Self::filled_by(|set| unsafe { libc::sigpending(set) })
    }

    pub(crate) fn has(&self, signal: i32) -> bool {
        // SAFETY: the set is live.
        unsafe { libc::sigismember(&self.0, signal) == 1 }
    }

    /// Changes this thread's mask, and returns the old one.
    pub(crate) fn mask(&self, how: i32) -> Self {
        // SAFETY: both sets are live.
        Self::filled_by(|before| unsafe { libc::pthread_sigmask(how, &self.0, before) })
    }

    /// Runs `body` with these signals blocked too. It gets the set that was blocked before.
    pub(crate) fn while_blocked<T>(&self, body: impl FnOnce(&Self) -> T) -> T {
        let before = self.mask(libc::SIG_BLOCK);
        let result = body(&before);
        before.mask(libc::SIG_SETMASK);
        result
    }

    /// Waits for one of these signals, which must be blocked.
    pub(crate) fn take(&self, limit: Option<Duration>) -> Option<Received> {
        let limit = limit.map(|limit| libc::timespec {
            tv_sec: limit.as_secs() as _,
            tv_nsec: limit.subsec_nanos().into(),
        });
        let limit = limit.as_ref().map_or(ptr::null(), ptr::from_ref);
        // SAFETY: all zeros is a valid siginfo_t.
        let mut info: libc::siginfo_t = unsafe { mem::zeroed() };
        // SAFETY: the set and the info are live, and the limit is null or live.
        while unsafe { libc::sigtimedwait(&self.0, &mut info, limit) } < 0 {
            if io::Error::last_os_error().kind() != io::ErrorKind::Interrupted {
                return None;
            }
        }
        // SAFETY: these are plain numbers, whatever kind of signal it is.
        let (sender, value) = unsafe { (info.si_pid(), info.si_value()) };
        Some(Received {
            signal: info.si_signo,
            sender,
            code: info.si_code,
            value,
        })
    }
}

impl Received {
    /// A hangup is left out, as it goes to a session's leader alone.
    pub(crate) fn is_from_terminal(&self) -> bool {
        self.code == libc::SI_KERNEL && ![libc::SIGHUP, libc::SIGALRM].contains(&self.signal)
    }

    pub(crate) fn send_to(&self, pid: pid_t) {
        if self.code == libc::SI_QUEUE {
            // SAFETY: the value is only carried.
            unsafe { libc::sigqueue(pid, self.signal, self.value) };
        } else {
            send(pid, self.signal);
        }
    }
}

pub(crate) fn send(pid: pid_t, signal: i32) {
    // SAFETY: the call takes no pointers.
    unsafe { libc::kill(pid, signal) };
}

pub(crate) fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros is a valid sigaction, and this only reads the current one into it.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

pub(crate) fn set_ignored(signal: i32, ignored: bool) {
    let action = if ignored {
        libc::SIG_IGN
    } else {
        libc::SIG_DFL
    };
    // SAFETY: neither action runs any code.
    unsafe { libc::signal(signal, action) };
}

/// Takes the signal's default action: dies, or stops until continued.
pub(crate) fn raise_with_default_action(signal: i32) {
    set_ignored(signal, false);
    // SAFETY: the call takes no pointers.
    unsafe { libc::raise(signal) };
    SignalSet::of(&[signal])
        .mask(libc::SIG_UNBLOCK)
        .mask(libc::SIG_SETMASK);
}
