//! The driver takes a process's queues off the GPUs now and then, and tells those who listen.

use crate::settings::SETTINGS;
use crate::topology::FIRST_GPU_ID;
use crate::truth::Origin;
use crate::{clock, power};
use std::io::{self, Read};
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::net::UnixStream;

const QUEUE_EVICTION: u32 = 9;
const QUEUE_RESTORE: u32 = 10;
const TRIGGER_USERPTR: &str = "1";

struct Listener {
    gpu_id: u32,
    socket: UnixStream,
    /// A bit for each event that it has asked for.
    mask: u64,
}

pub(crate) struct Evictions {
    listeners: Vec<Listener>,
    since: Option<u64>,
}

impl Evictions {
    pub const fn new() -> Self {
        Self {
            listeners: Vec::new(),
            since: None,
        }
    }

    /// A descriptor that takes a mask, and gives a line for each event.
    pub fn listen(&mut self, gpu_id: u32) -> io::Result<libc::c_int> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_nonblocking(true)?;
        self.listeners.push(Listener {
            gpu_id,
            socket,
            mask: 0,
        });
        Ok(theirs.into_raw_fd())
    }

    /// Whether the queues are evicted now.
    pub fn update(&mut self) -> bool {
        if SETTINGS.evict_ms == 0 {
            return false;
        }
        let now = clock::now();
        match (self.since, power::is_in_odd_stretch(now, SETTINGS.evict_ms)) {
            (None, true) => {
                self.since = Some(now);
                self.tell(QUEUE_EVICTION, now, TRIGGER_USERPTR);
            }
            (Some(since), false) => {
                self.since = None;
                self.tell(QUEUE_RESTORE, now, "\0");
                for listener in &self.listeners {
                    Origin {
                        gpu: listener.gpu_id - FIRST_GPU_ID,
                        queue: 0,
                    }
                    .log_eviction(since..now);
                }
            }
            _ => {}
        }
        self.since.is_some()
    }

    fn tell(&mut self, event: u32, time: u64, detail: &str) {
        for Listener {
            gpu_id,
            socket,
            mask,
        } in &mut self.listeners
        {
            let mut written = [0; 8];
            if socket.read_exact(&mut written).is_ok() {
                *mask = u64::from_ne_bytes(written);
            }
            if *mask >> (event - 1) & 1 != 0 {
                let line = format!(
                    "{event:x} {time} -{} {gpu_id:x} {detail}\n",
                    std::process::id()
                );
                // SAFETY: the pointer is to so many bytes. Like the driver, it drops what does not fit.
                unsafe {
                    libc::send(
                        socket.as_raw_fd(),
                        line.as_ptr().cast(),
                        line.len(),
                        libc::MSG_NOSIGNAL,
                    )
                };
            }
        }
    }
}
