//! The writer: drains a spool through the timeline into the output, with a checkpoint for each
//! commit. It runs on a thread of the traced process, or after a death in whoever recovers.

mod outputs;
pub(crate) mod plan;
pub(crate) mod recover;
pub(crate) mod reports;
mod thread;

use std::ffi::OsString;
use std::io;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use outputs::{Outputs, Warn};
pub(crate) use thread::{Ending, Schedule, WriterThread};

use crate::clock::FastClock;
use crate::event::Report;
use crate::spool::{Cursor, Drain, NameCache, Slot, Spool};
use crate::timeline::{Origin, Output, Timeline};

/// What a spool says of its trace, for whoever has to finish it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub(crate) origin: Origin,
    pub(crate) output: OsString,
    pub(crate) compress: bool,
    pub(crate) clock: FastClock,
    pub(crate) first_clock_pair: (u64, u64),
    pub(crate) boot_id: String,
}

/// How far the trace has come, beside the timeline and the cursor.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Progress {
    /// Of what is in the output.
    report: Report,
    /// How many of the spool's losses the report has.
    losses_seen: u64,
    finished: bool,
}

/// The timeline is left out if it does not fit.
type Checkpoint = (Progress, Cursor, Option<Timeline>);

pub(crate) struct Writer {
    spool: Arc<Spool>,
    /// Whether the spool outlives the process, so that checkpoints are of use.
    durable: bool,
    /// Whether threads still lease blocks.
    live: bool,
    drain: Drain,
    names: NameCache,
    timeline: Timeline,
    progress: Progress,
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
        outputs: Outputs,
    ) -> Self {
        let (progress, cursor, timeline) = checkpoint;
        let timeline = timeline.unwrap_or_else(|| {
            let mut timeline = Timeline::new(manifest.origin.clone());
            timeline.host_clock_pair(manifest.first_clock_pair.0, manifest.first_clock_pair.1);
            timeline
        });
        let (drain, names) = (Drain::resume(cursor), NameCache::default());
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
        step: impl FnOnce(&mut Timeline, &mut Output<'_, NameCache, Outputs>),
    ) {
        step(
            &mut self.timeline,
            &mut Output {
                names: &self.names,
                sink: &mut self.outputs,
            },
        );
    }

    /// Call this first.
    fn announce(&mut self) {
        self.names.refresh(&self.spool);
        self.timeline.announce(&mut self.outputs);
    }

    /// Reads what is new. Returns true if there is more, which waits for a commit.
    fn read(&mut self) -> bool {
        let Self {
            spool,
            drain,
            names,
            timeline,
            outputs,
            ..
        } = self;
        drain.read(spool, |tid, words| {
            names.refresh(spool);
            timeline.feed(
                tid,
                words,
                &mut Output {
                    names,
                    sink: outputs,
                },
            );
        })
    }

    /// Reads at least all that was recorded before the call.
    fn read_all(&mut self) {
        // A pass reads a quarter of the pool, and threads that go on must not keep us here.
        for _ in 0..4 {
            if !self.read() {
                return;
            }
            self.commit();
        }
        self.read();
    }

    /// Writes what has been emitted. Only then do the blocks that held it go back to the pool.
    fn commit(&mut self) {
        // A recovery that cannot write loses nothing: it leaves the spool for the next.
        let must_stop = |writer: &Self| !writer.live && writer.outputs.error().is_some();
        if must_stop(self) {
            return;
        }
        let before = self.progress.clone();
        let spool = Arc::clone(&self.spool);
        let mut slot = self.checkpoint(&spool);
        let announce = |receipt: &_| {
            slot.as_ref()
                .map_or(Ok(()), |slot| slot.mark_pending(receipt))
        };
        if !self.outputs.commit(announce) {
            if must_stop(self) {
                return;
            }
            let (old, new) = (&before.report, &self.progress.report);
            let (lost, missing) = (new.lost + new.events() - old.events(), new.missing.clone());
            self.progress.report = Report {
                lost,
                missing,
                ..before.report
            };
            self.timeline.forget_emitted_launches();
            slot = self.checkpoint(&spool);
        }
        slot.into_iter().for_each(Slot::make_current);
        if self.live {
            self.drain.return_blocks(&spool)
        } else {
            self.drain.forget_blocks()
        }
    }

    /// Counts what has been emitted as written, and saves the state that goes with that.
    fn checkpoint<'a>(&mut self, spool: &'a Spool) -> Option<Slot<'a>> {
        self.update_report();
        if !self.durable {
            return None;
        }
        self.save(spool, Some(&self.timeline)).or_else(|| {
            self.with_timeline(|timeline, out| timeline.shed(out));
            self.update_report();
            self.save(spool, Some(&self.timeline))
                .or_else(|| self.save(spool, None))
        })
    }

    fn save<'a>(&self, spool: &'a Spool, timeline: Option<&Timeline>) -> Option<Slot<'a>> {
        spool.prepare_checkpoint(&(&self.progress, &self.drain.cursor, timeline))
    }

    fn update_report(&mut self) {
        let losses = self.spool.lost();
        let mut news = self.timeline.take_report();
        news.lost +=
            losses.saturating_sub(std::mem::replace(&mut self.progress.losses_seen, losses));
        self.progress.report.absorb(news);
    }

    /// Ends the trace. Calls that are still open end at `now`.
    fn finish(&mut self, now: u64) -> Outcome {
        if !self.progress.finished {
            self.read_all();
            self.with_timeline(|timeline, out| timeline.finish(now, out));
            // The marker goes alone: it must count this commit's loss, and may fit where this did not.
            self.commit();
            self.timeline
                .sign_off(now, &self.progress.report, &mut self.outputs);
            self.progress.finished = true;
            self.commit();
        }
        Outcome {
            report: self.progress.report.clone(),
            error: self.outputs.error(),
        }
    }
}

/// How a trace ended.
pub(crate) struct Outcome {
    pub(crate) report: Report,
    /// The first write that failed.
    pub(crate) error: Option<io::Error>,
}
