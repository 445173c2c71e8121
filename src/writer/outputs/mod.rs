//! Takes the timeline's events: encodes them into commits for the trace, and shows them to sinks.

mod file_state;
mod sinks;

use std::io;

pub(super) use file_state::FileState;
use sinks::{UserSinks, unwinding_as_error};

use super::Manifest;
use super::destination::Destination;
use super::file::{Receipt, TraceFile};
use super::retention::Series;
use super::retention::plan::Retention;
use crate::event::{Event, Report, Sink, Slice, TrackId, category};
use crate::perfetto::Encoder;
use crate::timeline::Emit;

/// Tells the user of a problem as it happens.
pub(crate) type Warn = fn(&str);

/// What a full file keeps free for end markers.
const MARKER_ROOM: u64 = 8 << 10;

pub(crate) struct Outputs {
    trace: Option<(Encoder, Destination)>,
    retention: Retention,
    compress: bool,
    sinks: UserSinks,
    pub(super) warn: Option<Warn>,
    pub(super) file_state: FileState,
    pub(super) process: Option<TrackId>,
    /// Something of the commit in hand could not be encoded.
    encode_error: Option<io::Error>,
    first_error: Option<io::Error>,
    has_news: bool,
    /// Of the commit in hand.
    events: u64,
    has_marker: bool,
    /// Arrows that were left out, since the report last took them.
    pub(super) unlinked: u64,
}

impl Outputs {
    pub(crate) fn new(
        destination: Option<Destination>,
        manifest: &Manifest,
        sinks: Vec<Box<dyn Sink + Send>>,
        warn: Option<Warn>,
    ) -> Self {
        let trace = destination.map(|destination| {
            let destination = destination.for_retention(manifest.retention, manifest.max_files);
            (Encoder::new(manifest.compress), destination)
        });
        Self {
            trace,
            retention: manifest.retention,
            compress: manifest.compress,
            sinks: UserSinks(sinks),
            warn,
            file_state: FileState::default(),
            process: None,
            encode_error: None,
            first_error: None,
            has_news: false,
            events: 0,
            has_marker: false,
            unlinked: 0,
        }
    }

    /// Goes on where a dead process was. `report` is of what that had written.
    pub(super) fn restore(&mut self, file_state: FileState, report: &Report) {
        self.file_state = file_state;
        if let (Some(part), Some(series)) = (self.file_state.part, self.series())
            && !series.reenter(part)
        {
            self.file_state = FileState::after_part(report);
        }
    }

    /// Whether events have come since the last commit.
    pub(super) fn has_news(&self) -> bool {
        self.has_news
    }

    /// Whether the commit in hand should grow no more, lest it overshoot the size limit by much.
    pub(super) fn has_enough(&self) -> bool {
        let (Some(limit), Some((encoder, _))) = (self.retention.bytes(), &self.trace) else {
            return false;
        };
        let bytes_per_event = if self.compress { 16 } else { 96 };
        let bytes = (self.events * bytes_per_event).max(encoder.commit().len() as u64);
        bytes > limit / 32 && !self.file_state.is_closed
    }

    fn destination(&mut self) -> Option<&mut Destination> {
        self.trace.as_mut().map(|(_, destination)| destination)
    }

    /// The file that the trace is named after.
    pub(super) fn file(&mut self) -> Option<&mut TraceFile> {
        self.destination()?.file()
    }

    pub(super) fn series(&mut self) -> Option<&mut Series> {
        match self.destination()? {
            Destination::Series(series) => Some(series),
            _ => None,
        }
    }

    pub(super) fn holds(&mut self, receipt: &Receipt) -> io::Result<bool> {
        self.destination()
            .map_or(Ok(false), |destination| destination.holds(receipt))
    }

    /// A copy of the first error.
    pub(super) fn error(&self) -> Option<io::Error> {
        self.first_error.as_ref().map(super::copy_of)
    }

    /// Ends this process's share of its part. Commit next, then call [`Outputs::leave_part`].
    pub(super) fn end_part(&mut self, report: &Report) {
        if let Some(process) = self.process {
            self.encode(Event::Finished(process, report));
        }
        self.file_state = FileState::after_part(report);
    }

    pub(super) fn leave_part(&mut self) {
        if let Some((encoder, Destination::Series(series))) = &mut self.trace {
            encoder.abandon_group();
            series.leave();
        }
    }

    /// Completes the commit in hand and finds its part, so that a checkpoint can name that.
    pub(super) fn prepare(&mut self) {
        let Some((encoder, destination)) = &mut self.trace else {
            return;
        };
        let mut outcome = self
            .encode_error
            .take()
            .map_or_else(|| encoder.flush(), Err);
        if let (Ok(()), Destination::Series(series)) = (&outcome, destination)
            && !series.is_in_part()
            && !encoder.commit().is_empty()
        {
            let entered = series.enter(self.events > 0);
            outcome = entered.map(|part| self.file_state.part = Some(part));
        }
        self.encode_error = outcome.err();
    }

    /// Writes out the events so far. False if the trace has lost them.
    pub(super) fn commit(&mut self, announce: impl FnOnce(&Receipt) -> io::Result<()>) -> bool {
        self.sinks.each(&mut self.first_error, |sink| sink.flush());
        self.prepare();
        let has_events = std::mem::take(&mut self.events) > 0;
        let has_marker = std::mem::take(&mut self.has_marker);
        self.has_news = false;
        let Some((encoder, destination)) = &mut self.trace else {
            return true;
        };
        let room = match self.retention {
            _ if has_marker => u64::MAX,
            _ if self.file_state.is_closed => {
                encoder.abandon_group();
                return !has_events;
            }
            Retention::Oldest(limit) => limit - MARKER_ROOM.min(limit / 4),
            _ => u64::MAX,
        };
        let mut fits = true;
        let outcome = match (self.encode_error.take(), encoder.commit()) {
            (Some(error), _) => Err(error),
            (None, []) => Ok(()),
            (None, bytes) => unwinding_as_error(|| {
                destination.commit(bytes, |receipt| {
                    fits = receipt.offset + bytes.len() as u64 <= room;
                    if fits {
                        announce(receipt)
                    } else {
                        Err(io::ErrorKind::FileTooLarge.into())
                    }
                })
            }),
        };
        let Err(error) = outcome else {
            encoder.clear_commit();
            return true;
        };
        encoder.abandon_group();
        let target = destination.file().map(|file| file.path().display());
        let target = target.map_or("the trace".into(), |path| path.to_string());
        let warn = self.warn.filter(|_| self.first_error.is_none());
        let problem = if fits {
            let problem = format!("cannot write {target}: {error}");
            let error = io::Error::new(error.kind(), problem.clone());
            self.first_error.get_or_insert(error);
            problem
        } else {
            self.file_state.is_closed = true;
            format!("{target} has reached its size limit")
        };
        if let Some(warn) = warn {
            warn(&format!(
                "{problem}; the program runs on, and lost events are counted"
            ));
        }
        false
    }

    #[inline(always)]
    fn encode_as_is(&mut self, event: Event<'_>) {
        if let Some((encoder, _)) = &mut self.trace
            && let Err(error) = encoder.event(event)
        {
            self.encode_error = Some(error);
        }
    }

    fn keeps_arrow(&mut self, slice: &Slice<'_>) -> bool {
        // A flight recorder's arrows are checked when it is written out.
        matches!(self.retention, Retention::Newest(_)) || self.file_state.keeps_arrow(slice)
    }

    /// Encodes an event for a file that holds only some of the run.
    #[inline(never)]
    fn encode(&mut self, event: Event<'_>) {
        match event {
            Event::Track(track) => {
                self.process = self.process.or(Some(track.id));
                self.encode_as_is(event);
            }
            Event::TrackClosed(_) => self.encode_as_is(event),
            Event::Finished(process, report) => {
                let news = self.file_state.since_last_part(report);
                let has_left = self.file_state.is_between_parts();
                if !has_left || news != Report::default() {
                    self.has_marker = true;
                    self.encode_as_is(Event::Finished(process, &news));
                }
            }
            // It may be the notice of losses, which goes with the marker.
            Event::Instant(slice) if slice.category == category::ROCFETTO => {
                self.events += u64::from(self.file_state.is_closed);
                self.encode_as_is(event);
            }
            _ if self.file_state.is_closed => self.events += 1,
            Event::Slice(slice) | Event::Instant(slice) if !self.keeps_arrow(slice) => {
                self.events += 1;
                self.unlinked += 1;
                self.encode_as_is(Event::Slice(&Slice {
                    flow_in: None,
                    ..*slice
                }));
            }
            _ => {
                self.events += 1;
                self.encode_as_is(event);
            }
        }
    }
}

impl Emit for Outputs {
    #[inline(always)]
    fn emit(&mut self, event: Event<'_>) {
        self.has_news = true;
        match self.retention {
            Retention::Everything => self.encode_as_is(event),
            _ => self.encode(event),
        }
        if !self.sinks.0.is_empty() {
            self.sinks
                .each(&mut self.first_error, move |sink| sink.event(event));
        }
    }
}
