//! The writer's thread in a traced process, and the requests that others make of it.

use std::io;
use std::os::unix::thread::JoinHandleExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::control::conclude::conclude_with;
use super::control::run::Run;
use super::control::{reports, snapshot};
use super::{Controller, Kept, WriteOutcome, Writer};
use crate::event::Report;
use crate::spool::Spool;
use crate::spool::directory::SpoolFolders;
use crate::sys;
use crate::sys::clock::{self, FastClock};

/// The writer polls, so that a traced call never has to wake it.
const POLL: Duration = Duration::from_millis(10);
/// A thread that records at full speed from the start would take the whole pool's page faults.
const FIRST_POLL: Duration = Duration::from_micros(500);
/// How long the end of a trace waits for the sweep of other runs' spools.
const MAX_SWEEP_WAIT: Duration = Duration::from_secs(2);
const CLOCK_PAIR_NANOS: u64 = 8_000_000;
/// A request is given up when the writer has shown no life for this long.
const MAX_STALL: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Requests {
    flushes_asked: u64,
    flushes_done: u64,
    finish: bool,
    error: Option<io::Error>,
    ending: Option<Ending>,
}

/// What is known of a finished trace.
#[derive(Clone)]
pub(crate) struct Ending {
    pub(crate) report: Report,
    /// A launcher has the report, and will tell the user.
    pub(crate) launcher_knows: bool,
    pub(crate) kept: Kept,
}

impl Ending {
    /// The report of what the trace holds, which for a flight recorder is not the whole run.
    pub(crate) fn held(self) -> Report {
        match self.kept {
            Kept::Newest(report) => *report,
            _ => self.report,
        }
    }
}

#[derive(Default)]
struct Mailbox {
    requests: Mutex<Requests>,
    changed: Condvar,
}

impl Mailbox {
    fn lock(&self) -> MutexGuard<'_, Requests> {
        self.requests.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until `is_ready`, at most `limit`.
    fn wait(
        &self,
        limit: Duration,
        is_ready: impl Fn(&Requests) -> bool,
    ) -> MutexGuard<'_, Requests> {
        let waited = self
            .changed
            .wait_timeout_while(self.lock(), limit, |requests| !is_ready(requests));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    fn update<T>(&self, change: impl FnOnce(&mut Requests) -> T) -> T {
        let result = change(&mut self.lock());
        self.changed.notify_all();
        result
    }
}

/// How the thread is to run.
pub(crate) struct Schedule {
    pub(crate) clock: FastClock,
    pub(crate) flush_period: Duration,
    pub(crate) folders: SpoolFolders,
    /// Names the spool and the report.
    pub(crate) stem: String,
    pub(crate) spool_path: Option<PathBuf>,
}

pub(crate) struct WriterThread {
    mailbox: Arc<Mailbox>,
    spool: Arc<Spool>,
    process: sys::ForkGuard,
    /// Not a `ThreadId`, which a signal handler cannot ask for.
    thread: libc::pthread_t,
    run: Option<Run>,
    durable: bool,
}

impl WriterThread {
    pub(crate) fn spawn(
        writer: Writer,
        schedule: Schedule,
        controller: Controller,
    ) -> io::Result<Self> {
        let mut handle = Self {
            mailbox: Arc::default(),
            spool: Arc::clone(&writer.spool),
            process: sys::ForkGuard::for_this_process(),
            thread: 0,
            run: controller.run.clone(),
            durable: writer.durable,
        };
        let mailbox = Arc::clone(&handle.mailbox);
        let spool = Arc::clone(&handle.spool);
        let thread = sys::spawn_quiet_thread("rocfetto", move || {
            let (ending, error) = catch_unwind(AssertUnwindSafe(|| {
                run(writer, &schedule, controller, &mailbox)
            }))
            .unwrap_or_else(|_| {
                spool.stop_accepting();
                let ending = Ending {
                    report: Report::default(),
                    launcher_knows: false,
                    kept: Kept::Whole,
                };
                (ending, Some(io::Error::other("the trace writer panicked")))
            });
            mailbox.update(|requests| (requests.ending, requests.error) = (Some(ending), error));
        })?;
        handle.thread = thread.as_pthread_t();
        Ok(handle)
    }

    /// Returns once all that has ended is in the output.
    pub(crate) fn flush(&self) -> io::Result<()> {
        self.check_process()?;
        let ticket = self.mailbox.update(|requests| {
            requests.flushes_asked += 1;
            requests.flushes_asked
        });
        let requests =
            self.wait(|requests| requests.flushes_done >= ticket || requests.ending.is_some())?;
        copy_error(&requests).map_or(Ok(()), Err)
    }

    /// Ends the trace, or tells how it ended. The inner error is the first write that failed.
    pub(crate) fn finish(&self) -> io::Result<(Ending, Option<io::Error>)> {
        self.check_process()?;
        self.mailbox.update(|requests| requests.finish = true);
        let requests = self.wait(|requests| requests.ending.is_some())?;
        let ending = requests
            .ending
            .clone()
            .ok_or_else(|| io::Error::other("the trace did not end"))?;
        Ok((ending, copy_error(&requests)))
    }

    /// Writes what the flight recorder holds. The calling thread does the work.
    pub(crate) fn snapshot(&self, path: &Path) -> io::Result<Report> {
        self.check_process()?;
        if !self.spool.is_accepting() {
            return Err(io::Error::other("the trace has ended"));
        }
        self.check_thread()?;
        let run = self.run.as_ref().ok_or_else(snapshot::no_recorder)?;
        let unlisted = (!self.durable).then_some(&self.spool);
        snapshot::take(run, unlisted, Some(path)).map(|snapshot| snapshot.report)
    }

    /// A forked child has no writer, and its copy of the mailbox may be locked for good.
    fn check_process(&self) -> io::Result<()> {
        if self.process.is_this_process() {
            return Ok(());
        }
        Err(io::Error::new(
            io::ErrorKind::Unsupported,
            "the tracer belongs to the parent of this forked process",
        ))
    }

    fn check_thread(&self) -> io::Result<()> {
        if self.thread != sys::this_thread() {
            return Ok(());
        }
        Err(io::Error::new(
            io::ErrorKind::Deadlock,
            "a sink or writer cannot wait for its own tracer",
        ))
    }

    fn wait(&self, is_ready: impl Fn(&Requests) -> bool) -> io::Result<MutexGuard<'_, Requests>> {
        // Once the writer has ended, another thread may have its id.
        if !is_ready(&self.mailbox.lock()) {
            self.check_thread()?;
        }
        loop {
            let heartbeat = self.spool.heartbeat();
            let requests = self.mailbox.wait(MAX_STALL, &is_ready);
            if is_ready(&requests) {
                return Ok(requests);
            }
            if self.spool.heartbeat() == heartbeat {
                let message = format!(
                    "the trace's output has taken nothing for {} s",
                    MAX_STALL.as_secs()
                );
                return Err(io::Error::new(io::ErrorKind::TimedOut, message));
            }
        }
    }
}

fn copy_error(requests: &Requests) -> Option<io::Error> {
    requests.error.as_ref().map(super::copy_of)
}

fn run(
    mut writer: Writer,
    schedule: &Schedule,
    mut controller: Controller,
    mailbox: &Mailbox,
) -> (Ending, Option<io::Error>) {
    writer.announce();
    writer.drain.prefault(&writer.spool);
    let own = writer.outputs.file().map(|file| file.id());
    let sweeper = (writer.durable)
        .then(|| super::recover::sweep(&schedule.folders, own))
        .flatten();
    let mut last_pair = 0;
    let mut last_commit = clock::boottime();
    let mut is_behind = false;
    let mut poll = FIRST_POLL;
    let end = loop {
        let limit = if is_behind {
            Duration::ZERO
        } else {
            poll.min(controller.time_to_deadline(clock::boottime()))
        };
        poll = POLL.min(poll * 2);
        let requests = mailbox.wait(limit, |requests| {
            requests.finish || requests.flushes_asked > requests.flushes_done
        });
        let finish = requests.finish;
        let asked = requests.flushes_asked;
        let done = requests.flushes_done;
        drop(requests);
        writer.spool.record_backlogs(finish || asked > done);
        if finish {
            writer.spool.stop_accepting();
        }

        let (ticks, now) = schedule.clock.pair();
        writer.spool.set_heartbeat(now);
        if now - last_pair >= CLOCK_PAIR_NANOS || finish {
            writer.timeline.host_clock_pair(ticks, now);
            writer.timeline.set_time_asleep(clock::time_asleep());
            last_pair = now;
        }
        writer.leave_full_part();
        controller.obey_orders(&mut writer, now);
        if finish && !controller.is_busy(now) {
            break now;
        }
        if finish {
            std::thread::sleep(POLL);
        }

        writer.with_timeline(|timeline, out| timeline.advance(now, out));
        if asked > done {
            writer.write_all_ended();
            mailbox.update(|requests| {
                requests.flushes_done = asked;
                requests.error = writer.outputs.error();
            });
            continue;
        }
        writer.drain.prefault(&writer.spool);
        is_behind = writer.read();
        let is_due = writer.outputs.has_news()
            && now - last_commit >= clock::nanos_of(schedule.flush_period);
        if is_due || writer.outputs.has_enough() || writer.drain.should_return_blocks(&writer.spool)
        {
            writer.commit();
            last_commit = now;
            is_behind = true;
        }
    };
    let WriteOutcome { report, mut error } = writer.finish(end);
    controller.close_orders(&mut writer);
    let launcher_knows =
        reports::hand_over(&mut writer, &schedule.folders, &schedule.stem, &report);
    if let Some(path) = &schedule.spool_path {
        let _ = std::fs::remove_file(path);
    }
    let spool = Arc::clone(&writer.spool);
    let alive = || spool.set_heartbeat(clock::boottime());
    let file = writer.outputs.file().filter(|_| !launcher_knows);
    let kept = file.map_or(Kept::Whole, |file| {
        conclude_with(file, &schedule.folders, alive)
    });
    // A sweep that is cut off is taken up by the next run.
    let deadline = Instant::now() + MAX_SWEEP_WAIT;
    while sweeper.as_ref().is_some_and(|it| !it.is_finished()) && Instant::now() < deadline {
        std::thread::sleep(FIRST_POLL);
    }
    if let Kept::Failed(cause) = &kept {
        error.get_or_insert(io::Error::other(cause.clone()));
    }
    (
        Ending {
            report,
            kept,
            launcher_knows,
        },
        error,
    )
}
