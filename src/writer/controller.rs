//! What a live writer does besides writing: it keeps the periods, and obeys orders.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use super::Writer;
use super::control::run::Run;
use super::control::snapshot::{self, SnapshotCause};
use super::file::describe;
use super::retention::Tail;
use super::retention::plan::{self, Period};
use crate::event::{Event, Report, Sink, argument, category};
use crate::perfetto::Encoder;
use crate::spool::{Gate, Order, Spool, Urgency};
use crate::sys;
use crate::timeline::{Emit, EventOutput, Timeline};

/// After a stop, the window's calls and work get this long to end. Later ones are still written.
const SETTLE_NANOS: u64 = 1_000_000_000;
const SETTLE_CHECK_NANOS: u64 = 50_000_000;
/// The end of the program waits this long for a snapshot.
const MAX_SNAPSHOT_NANOS: u64 = 60_000_000_000;

pub(crate) struct Controller {
    /// `None` if the trace has no file.
    pub(super) run: Option<Run>,
    /// An order from outside ends them.
    periods: Vec<Period>,
    epoch: u64,
    next_edge: u64,
    snapshot_interval: Duration,
    /// Names this process's tail.
    owner: u64,
    window: u64,
    /// When a stop was seen, and when to look again whether its window is complete.
    stopping: Option<(u64, u64)>,
    snapshot: Option<(JoinHandle<()>, u64)>,
}

impl Controller {
    pub(crate) fn new(
        run: Option<Run>,
        periods: Vec<Period>,
        epoch: u64,
        snapshot_interval: Duration,
        owner: u64,
    ) -> Self {
        Self {
            run,
            periods,
            epoch,
            next_edge: 0,
            snapshot_interval,
            owner,
            window: 0,
            stopping: None,
            snapshot: None,
        }
    }

    /// Pauses or resumes, as the periods and orders say.
    pub(crate) fn set_switch(&mut self, spool: &Arc<Spool>, now: u64) {
        // The writer cannot wait for itself.
        let switch = |on| spool.set_gate(Gate::Switch, on, Urgency::CannotWait);
        if let Some(order) = spool.open_order(Order::Window)
            && order != self.window
        {
            let on = order & 1 == 1;
            self.window = order;
            self.periods.clear();
            switch(on);
            self.stopping = (!on).then_some((now, now));
            if on {
                spool.mark_obeyed(Order::Window, order);
            }
        }
        if !self.periods.is_empty() && now >= self.next_edge {
            let (on, until) = plan::phase(&self.periods, now.saturating_sub(self.epoch));
            self.next_edge = self.epoch.saturating_add(until);
            switch(on);
        }
    }

    /// The time until the next period begins or ends.
    pub(super) fn time_to_deadline(&self, now: u64) -> Duration {
        if self.periods.is_empty() {
            Duration::MAX
        } else {
            Duration::from_nanos(self.next_edge.saturating_sub(now))
        }
    }

    pub(super) fn obey_orders(&mut self, writer: &mut Writer, now: u64) {
        let spool = Arc::clone(&writer.spool);
        self.set_switch(&spool, now);
        if let Some((since, _)) = self.stopping.filter(|(_, check)| now >= *check) {
            writer.read_all();
            self.stopping = Some((since, now + SETTLE_CHECK_NANOS));
            if now - since >= SETTLE_NANOS || writer.is_settled(now) {
                writer.write_all_ended();
                spool.mark_obeyed(Order::Window, self.window);
                self.stopping = None;
            }
        }
        if let Some(order) = spool.open_order(Order::Tail) {
            writer.write_tail(self.owner, now);
            spool.mark_obeyed(Order::Tail, order);
        }
        if let Some(order) = spool.open_order(Order::Snapshot) {
            spool.mark_obeyed(Order::Snapshot, order);
            self.start_snapshot(writer, SnapshotCause::text_of(order), now);
        }
    }

    /// On a thread of its own, since it takes a while and needs this writer's tail.
    fn start_snapshot(&mut self, writer: &mut Writer, cause: &'static str, now: u64) {
        let (Some(run), Some(series)) = (self.run.clone(), writer.outputs.series()) else {
            return;
        };
        if self.is_busy(now)
            || !series
                .take_turn(now, self.snapshot_interval)
                .unwrap_or(true)
        {
            return;
        }
        let unlisted = (!writer.durable).then(|| Arc::clone(&writer.spool));
        let tell = writer.outputs.warn;
        let thread = sys::spawn_quiet_thread("rocfetto-snap", move || {
            let news = match snapshot::take(&run, unlisted.as_ref(), None) {
                Ok(snapshot) => describe(&snapshot.path, &snapshot.report),
                Err(error) => format!("cannot write a snapshot: {error}"),
            };
            if let Some(tell) = tell {
                tell(&format!("{cause}; {news}"));
            }
        });
        self.snapshot = thread.ok().map(|thread| (thread, now));
    }

    /// Whether the trace must not end yet.
    pub(super) fn is_busy(&self, now: u64) -> bool {
        let snapshot = self.snapshot.as_ref();
        snapshot.is_some_and(|(thread, since)| {
            !thread.is_finished() && now - since < MAX_SNAPSHOT_NANOS
        })
    }

    /// Marks every order as carried out. Call it once the trace has ended.
    pub(super) fn close_orders(&self, writer: &mut Writer) {
        if let Some(series) = writer.outputs.series() {
            let _ = std::fs::remove_file(Tail::path(series.parts(), self.owner));
        }
        for order in [Order::Window, Order::Tail] {
            writer.spool.mark_obeyed(order, u64::MAX);
        }
    }
}

struct Observer<F>(F);

impl<F: FnMut(Event<'_>)> Emit for Observer<F> {
    fn emit(&mut self, event: Event<'_>) {
        self.0(event);
    }
}

impl Writer {
    /// Shows what would still be emitted if the trace ended now, and gives the counts of that.
    fn preview(&self, now: u64, observe: impl FnMut(Event<'_>)) -> Option<Report> {
        let saved = postcard::to_stdvec(&self.timeline).ok()?;
        let mut copy: Timeline = postcard::from_bytes(&saved).ok()?;
        let names = &self.names;
        let sink = &mut Observer(observe);
        copy.announce(sink);
        copy.finish(now, &mut EventOutput { names, sink });
        Some(copy.take_report())
    }

    /// Whether every call has returned, and all its work has come. A range may stay open for long.
    fn is_settled(&self, now: u64) -> bool {
        let mut has_open_call = false;
        let report = self.preview(now, |event| {
            if let Event::Slice(slice) = event {
                has_open_call |= slice.category != category::MARKER_API
                    && slice.arg(argument::UNFINISHED).is_some();
            }
        });
        !has_open_call && report.is_none_or(|report| report.missing.is_empty())
    }

    /// A snapshot does without a tail that cannot be written.
    fn write_tail(&mut self, owner: u64, now: u64) -> Option<()> {
        let ring = self.outputs.series()?.parts().clone();
        let path = Tail::path(&ring, owner);
        self.read_all();
        self.commit();
        let mut encoder = Encoder::new(true);
        let mut report = self
            .outputs
            .file_state
            .since_last_part(&self.progress.report);
        report.absorb(self.preview(now, |event| {
            let _ = encoder.event(event);
        })?);
        let process = self.outputs.process?;
        encoder.event(Event::Finished(process, &report)).ok()?;
        encoder.flush().ok()?;
        let tail = Tail {
            process,
            from: self.outputs.series()?.reached(),
            chunks: encoder.commit().into(),
        };
        let stored = ring.make_folder().and_then(|()| tail.store(&path));
        // An older tail would cut off what has been written since.
        stored.map_err(|_| std::fs::remove_file(path)).ok()
    }
}
