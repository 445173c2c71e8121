//! One traced process, as the launcher watches it.

use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use super::cgroup::Throttling;
use super::gpu::Gpus;
use super::sampler::Sampler;
use super::thread::{Wanted, WatchedThread};
use crate::spool::Spool;
use crate::spool::directory::SpoolFile;
use crate::spool::record::Observation;
use crate::spool::watch::Observer;
use crate::sys::library::file_name;
use crate::sys::maps::Mapping;

pub(super) struct WatchedProcess {
    pid: u32,
    wanted: Wanted,
    spool: Arc<Spool>,
    observer: Observer,
    sampler: Option<Sampler>,
    throttling: Option<Throttling>,
    threads: Vec<WatchedThread>,
}

impl WatchedProcess {
    /// `None` until the spool is ready.
    pub(super) fn open(entry: &SpoolFile, wanted: Wanted) -> io::Result<Option<Self>> {
        let Some(spool) = Spool::open(&entry.open()?)?.map(Arc::new) else {
            return Ok(None);
        };
        // In another PID namespace, the process's ids stand for other threads here.
        let name = file_name(entry.path.as_os_str().as_bytes());
        if !(Mapping::all_of(entry.pid)?.iter()).any(|it| it.file_name() == name) {
            return Err(io::Error::other("the spool is not that process's"));
        }
        let sampler = wanted
            .sample_nanos
            .and_then(|_| Sampler::new(&spool, entry.pid));
        Ok(Some(Self {
            pid: entry.pid,
            wanted: Wanted {
                sample_nanos: wanted.sample_nanos.filter(|_| sampler.is_some()),
                ..wanted
            },
            observer: Observer::new(Arc::clone(&spool)),
            spool,
            sampler,
            throttling: wanted.states.then(|| Throttling::of(entry.pid)).flatten(),
            threads: Vec::new(),
        }))
    }

    /// Those with samples that must be read at once.
    pub(super) fn urgent_events(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.threads.iter().filter_map(WatchedThread::urgent_events)
    }

    pub(super) fn read_events(&mut self) {
        for thread in &mut self.threads {
            thread.read_events(self.sampler.as_mut(), &mut self.observer);
        }
    }

    /// A GPU is left alone during a pause.
    pub(super) fn read_gpus(&mut self, gpus: &mut Gpus) {
        for (gpu, address) in self
            .spool
            .watched_gpus()
            .filter(|_| self.spool.is_recording())
        {
            (gpus.observe(gpu, address)).for_each(|reading| self.observer.record(reading));
        }
    }

    pub(super) fn look(&mut self) {
        let has_python = self.sampler.as_ref().is_some_and(Sampler::has_python);
        for (slot, tid) in self.spool.watched_threads() {
            if self
                .threads
                .iter()
                .all(|thread| thread.subject.slot != slot)
            {
                let thread = WatchedThread::new(self.pid, tid, slot, self.wanted, has_python);
                self.threads.push(thread);
            }
        }
        let is_recording = self.spool.is_recording();
        self.threads.retain_mut(|thread| {
            let lives = thread.look(is_recording, self.sampler.as_mut(), &mut self.observer);
            if !lives {
                self.observer.record(Observation::Gone {
                    tid: thread.subject.tid,
                });
                self.spool.free_slot(thread.subject.slot);
            }
            lives
        });
        if let Some(throttled) = self.throttling.as_mut().and_then(Throttling::look)
            && !self.threads.is_empty()
        {
            self.observer.record(throttled);
        }
    }
}
