//! The process's part of `--gpu-metrics`. It lists its GPUs for the launcher, and reads the evictions
//! of its queues, which the driver tells to no other process of an unprivileged user.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use rustix::fs::OFlags;

use super::gpus::Gpus;
use super::lock;
use crate::spool::record::{Eviction, Observation};
use crate::spool::watch::MAX_GPUS;
use crate::spool::{Backlog, Spool};
use crate::sys;
use crate::sys::clock::boottime;

/// From Linux's `kfd_ioctl.h`.
const AMDKFD_IOC_SMI_EVENTS: libc::c_ulong = 0xc008_4b1f;
const QUEUE_EVICTION: u32 = 9;
const QUEUE_RESTORE: u32 = 10;
/// The driver keeps no more for a reader.
const BUFFER_BYTES: usize = 8192;
/// An eviction that lasts longer gets a further slice, so that a killed process has it too.
const MAX_SLICE_NANOS: u64 = 1_000_000_000;

pub(super) struct Driver {
    spool: Arc<Spool>,
    is_watched: [AtomicBool; MAX_GPUS],
    events: Mutex<Vec<(File, Evictions)>>,
}

impl Driver {
    pub(super) fn new(spool: &Arc<Spool>) -> Arc<Self> {
        let driver = Arc::new(Self {
            spool: Arc::clone(spool),
            is_watched: [const { AtomicBool::new(false) }; MAX_GPUS],
            events: Mutex::default(),
        });
        spool.add_backlog(Arc::downgrade(&driver) as _);
        driver
    }

    pub(super) fn watch(&self, gpu: u16, gpus: &Gpus) {
        let is_new = |it: &AtomicBool| !it.load(Relaxed) && !it.swap(true, Relaxed);
        // A forked child's spool accepts nothing, and it may find our locks held.
        if self.spool.is_accepting()
            && self.is_watched.get(usize::from(gpu)).is_some_and(is_new)
            && let Some(ids) = gpus.driver_ids(gpu)
        {
            self.spool.watch_gpu(gpu, ids.address);
            match open_events(ids.kfd_id) {
                Ok(file) => lock(&self.events).push((file, Evictions::of(gpu))),
                Err(error) => sys::say(&format!(
                    "GPU {gpu}'s queue evictions are not traced: {error}"
                )),
            }
        }
    }
}

fn open_events(kfd_id: u32) -> io::Result<File> {
    let kfd = File::options().read(true).write(true).open("/dev/kfd")?;
    let mut request = [kfd_id, 0];
    // SAFETY: this ioctl reads a GPU's id, and writes a descriptor after it.
    if unsafe { libc::ioctl(kfd.as_raw_fd(), AMDKFD_IOC_SMI_EVENTS, &raw mut request) } != 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, and so ours.
    let given = unsafe { File::from_raw_fd(request[1] as _) };
    // Unlike the driver's descriptor, a copy is closed by an exec.
    let mut events = given.try_clone()?;
    rustix::fs::fcntl_setfl(&events, OFlags::NONBLOCK)?;
    let mask: u64 = 1 << (QUEUE_EVICTION - 1) | 1 << (QUEUE_RESTORE - 1);
    events.write_all(&mask.to_ne_bytes())?;
    Ok(events)
}

impl Backlog for Driver {
    fn record_overdue(&self, is_all_due: bool) {
        let mut text = [0; BUFFER_BYTES];
        for (file, evictions) in &mut *lock(&self.events) {
            // Before the read, so that a restore which that misses comes after this time.
            let now = boottime();
            let length = file.read(&mut text).unwrap_or(0);
            let lines = String::from_utf8_lossy(&text[..length]);
            let mut ended: Vec<_> = lines
                .lines()
                .filter_map(|it| evictions.follow(it))
                .collect();
            ended.extend(evictions.cut(now, if is_all_due { 0 } else { MAX_SLICE_NANOS }));
            for eviction in ended.into_iter().filter(|_| self.spool.is_recording()) {
                if !self
                    .spool
                    .producer()
                    .observe(&Observation::Evicted(eviction))
                {
                    self.spool.count_loss();
                }
            }
        }
    }
}

/// Those of one GPU. The driver drops events silently, so nested ones are not counted: a lost
/// restore would leave the queues evicted for good.
struct Evictions {
    gpu: u16,
    open: Option<Eviction>,
}

impl Evictions {
    fn of(gpu: u16) -> Self {
        Self { gpu, open: None }
    }

    /// Takes a line `EVENT NANOSECONDS -PID GPU DETAIL`, and gives the eviction that it ends.
    fn follow(&mut self, line: &str) -> Option<Eviction> {
        let mut words = line.split(' ');
        let event = u32::from_str_radix(words.next()?, 16).ok()?;
        let time = words.next()?.parse().ok()?;
        match (event, words.nth(2)) {
            (QUEUE_EVICTION, trigger) => {
                self.open.get_or_insert(Eviction {
                    gpu: self.gpu,
                    start: time,
                    end: time,
                    trigger: trigger?.parse().ok()?,
                });
                None
            }
            // The restore has failed, and is rescheduled.
            (QUEUE_RESTORE, Some("R")) => None,
            (QUEUE_RESTORE, _) => self.open.take().map(|open| Eviction { end: time, ..open }),
            _ => None,
        }
    }

    /// Gives the open eviction so far, if that is at least this long.
    fn cut(&mut self, now: u64, least: u64) -> Option<Eviction> {
        let open = self
            .open
            .as_mut()
            .filter(|open| now > open.start.saturating_add(least))?;
        let start = std::mem::replace(&mut open.start, now);
        Some(Eviction {
            start,
            end: now,
            ..*open
        })
    }
}

#[test]
fn an_eviction_lasts_until_a_restore_succeeds() {
    let mut evictions = Evictions::of(3);
    let mut follow = |lines: &str| {
        let ended = lines.lines().filter_map(|line| evictions.follow(line));
        ended
            .map(|it| (it.start, it.end, it.trigger))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        follow("a 5 -7 3e8\n9 10 -7 3e8 1\na 20 -7 3e8 R\n9 25 -7 3e8 2\n"),
        []
    );
    assert_eq!(
        follow("nonsense\na 30 -7 3e8 \0\n9 40 -7 3e8 2\n"),
        [(10, 30, 1)]
    );
    assert_eq!(evictions.cut(45, 10), None);
    assert_eq!(
        evictions.cut(60, 10).map(|it| (it.start, it.end)),
        Some((40, 60))
    );
    assert_eq!(evictions.follow("a 70 -7 3e8").map(|it| it.start), Some(60));
}
