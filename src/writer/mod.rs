//! The writer: drains a spool through the timeline into the output, with a checkpoint for each
//! commit. It runs on a thread of the traced process, or after a death in whoever recovers.

pub(crate) mod control;
mod controller;
pub(crate) mod destination;
pub(crate) mod file;
mod outputs;
pub(crate) mod recover;
pub(crate) mod retention;
mod texts;
mod thread;

use std::ffi::OsString;
use std::io;
use std::num::NonZeroU32;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use control::conclude::Kept;
pub(crate) use controller::Controller;
use outputs::FileState;
pub(crate) use outputs::{Outputs, Warn};
use retention::plan::Retention;
pub(crate) use thread::{Ending, Schedule, WriterThread};

use crate::event::Report;
use crate::spool::{CheckpointSlot, Drain, DrainCursor, SPOOL_BYTES, Spool};
use crate::sys::clock::FastClock;
use crate::timeline::{EventOutput, Origin, Timeline};
use retention::Series;
use texts::Texts;

/// What a spool says of its trace, for whoever has to finish it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub(crate) origin: Origin,
    pub(crate) output: OsString,
    pub(crate) compress: bool,
    pub(crate) retention: Retention,
    pub(crate) max_files: Option<NonZeroU32>,
    pub(crate) clock: FastClock,
    pub(crate) first_clock_pair: (u64, u64),
    pub(crate) boot_id: String,
}

/// How far the trace has come, beside the timeline and the cursor.
#[derive(Clone, Default, Serialize, Deserialize)]
struct TraceProgress {
    /// Of what is in the output.
    report: Report,
    /// How many of the spool's losses the report has.
    losses_seen: u64,
    finished: bool,
}

/// The timeline is left out if it does not fit.
type Checkpoint = (TraceProgress, DrainCursor, FileState, Option<Timeline>);

pub(crate) struct Writer {
    spool: Arc<Spool>,
    /// Whether the spool outlives the process, so that checkpoints are of use.
    durable: bool,
    /// Whether threads still lease blocks.
    live: bool,
    drain: Drain,
    names: Texts,
    timeline: Timeline,
    progress: TraceProgress,
    outputs: Outputs,
}

impl Writer {
    pub(crate) fn new(
        spool: Arc<Spool>,
        durable: bool,
        manifest: &Manifest,
        outputs: Outputs,
    ) -> Self {
        Self {
            durable,
            live: true,
            ..Self::resume(spool, manifest, Checkpoint::default(), outputs)
        }
    }

    fn resume(
        spool: Arc<Spool>,
        manifest: &Manifest,
        checkpoint: Checkpoint,
        mut outputs: Outputs,
    ) -> Self {
        let (progress, cursor, file_state, timeline) = checkpoint;
        outputs.restore(file_state, &progress.report);
        let timeline = timeline.unwrap_or_else(|| {
            let mut timeline = Timeline::new(manifest.origin.clone());
            timeline.host_clock_pair(manifest.first_clock_pair.0, manifest.first_clock_pair.1);
            timeline
        });
        let drain = Drain::resume(cursor);
        let names = Texts::new(&spool);
        Self {
            spool,
            durable: true,
            live: false,
            drain,
            names,
            timeline,
            progress,
            outputs,
        }
    }

    fn with_timeline(
        &mut self,
        step: impl FnOnce(&mut Timeline, &mut EventOutput<'_, Texts, Outputs>),
    ) {
        step(
            &mut self.timeline,
            &mut EventOutput {
                names: &self.names,
                sink: &mut self.outputs,
            },
        );
    }

    /// Call this first.
    fn announce(&mut self) {
        self.names.refresh();
        self.timeline.announce(&mut self.outputs);
    }

    /// Reads what is new. Returns true if there is more, which waits for a commit.
    fn read(&mut self) -> bool {
        self.read_counting(&mut 0)
    }

    fn read_counting(&mut self, bytes: &mut u64) -> bool {
        let Self {
            spool,
            drain,
            names,
            timeline,
            outputs,
            ..
        } = self;
        let has_more = drain.read(spool, |tid, words| {
            names.refresh();
            timeline.feed(
                tid,
                words,
                &mut EventOutput {
                    names,
                    sink: outputs,
                },
            );
            *bytes += size_of_val(words) as u64;
            !outputs.has_enough()
        });
        timeline.end_pass(!has_more);
        has_more
    }

    /// Reads at least all that was recorded before the call.
    fn read_all(&mut self) {
        // Stop after one spool's worth, as threads may record without end. Also stop if a recovery
        // cannot write.
        let mut bytes = 0;
        while self.read_counting(&mut bytes) && bytes < SPOOL_BYTES && !self.must_stop() {
            self.commit();
            self.leave_full_part();
        }
    }

    /// Writes all that has ended, though more records might have placed it better.
    fn write_all_ended(&mut self) {
        self.read_all();
        // Only a later pass shows that work without a launch will get none.
        self.read_all();
        self.with_timeline(|timeline, out| timeline.flush(out));
        self.commit();
    }

    /// If the trace is a series, and its part is full: gives that an end marker, and moves on.
    fn leave_full_part(&mut self) {
        if !self.outputs.series().is_some_and(Series::is_full) {
            return;
        }
        // Work keeps its arrow only while the part that has its launch is there too.
        self.with_timeline(|timeline, out| timeline.flush(out));
        self.commit();
        self.outputs.end_part(&self.progress.report);
        self.commit();
        self.outputs.leave_part();
    }

    /// A recovery that cannot write loses nothing: it leaves the spool for the next.
    fn must_stop(&self) -> bool {
        !self.live && self.outputs.error().is_some()
    }

    /// Writes what has been emitted. Only then do the blocks that held it go back to the pool.
    fn commit(&mut self) {
        if self.must_stop() {
            return;
        }
        self.outputs.prepare();
        let before = self.progress.clone();
        let spool = Arc::clone(&self.spool);
        let mut slot = self.checkpoint(&spool);
        let announce = |receipt: &_| {
            slot.as_ref()
                .map_or(Ok(()), |slot| slot.mark_pending(receipt))
        };
        if !self.outputs.commit(announce) {
            if self.must_stop() {
                return;
            }
            let old = &before.report;
            let new = &self.progress.report;
            let lost = new.lost + new.events() - old.events();
            let lost_cpu_events = new.lost_cpu_events + new.cpu_samples - old.cpu_samples;
            let missing = new.missing.clone();
            self.progress.report = Report {
                lost,
                lost_cpu_events,
                missing,
                ..before.report
            };
            self.timeline.forget_emitted_launches();
            slot = self.checkpoint(&spool);
        }
        if let Some(slot) = slot {
            slot.make_current();
        }
        if self.live {
            self.drain.return_blocks(&spool)
        } else {
            self.drain.forget_blocks()
        }
    }

    /// Counts what has been emitted as written, and saves the state that goes with that.
    fn checkpoint<'a>(&mut self, spool: &'a Spool) -> Option<CheckpointSlot<'a>> {
        self.update_report();
        if !self.durable {
            return None;
        }
        self.save(spool, Some(&self.timeline)).or_else(|| {
            self.with_timeline(|timeline, out| timeline.flush(out));
            self.update_report();
            self.save(spool, Some(&self.timeline))
                .or_else(|| self.save(spool, None))
        })
    }

    fn save<'a>(
        &self,
        spool: &'a Spool,
        timeline: Option<&Timeline>,
    ) -> Option<CheckpointSlot<'a>> {
        let cursor = &self.drain.cursor;
        let file_state = &self.outputs.file_state;
        spool.prepare_checkpoint(&(&self.progress, cursor, file_state, timeline))
    }

    fn update_report(&mut self) {
        let losses = self.spool.lost();
        let mut news = self.timeline.take_report();
        news.lost +=
            losses.saturating_sub(std::mem::replace(&mut self.progress.losses_seen, losses));
        news.unlinked += std::mem::take(&mut self.outputs.unlinked);
        self.progress.report.absorb(news);
    }

    /// Ends the trace. Calls that are still open end at `now`.
    fn finish(&mut self, now: u64) -> WriteOutcome {
        if !self.progress.finished {
            self.leave_full_part();
            self.read_all();
            self.with_timeline(|timeline, out| timeline.finish(now, out));
            // The end marker gets a commit of its own. If this one fails, the marker then counts
            // its events as lost, and is small enough that it may still be written.
            self.commit();
            self.timeline
                .emit_end_marker(now, &self.progress.report, &mut self.outputs);
            self.progress.finished = true;
            self.commit();
        }
        WriteOutcome {
            report: self.progress.report.clone(),
            error: self.outputs.error(),
        }
    }
}

/// How a trace ended.
pub(crate) struct WriteOutcome {
    pub(crate) report: Report,
    /// The first write that failed.
    pub(crate) error: Option<io::Error>,
}

/// An error cannot be cloned, and every caller is told of the first.
fn copy_of(error: &io::Error) -> io::Error {
    match error.raw_os_error() {
        Some(code) => io::Error::from_raw_os_error(code),
        None => io::Error::new(error.kind(), error.to_string()),
    }
}
