//! Everything that receives the timeline's events, and the errors that they gave.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::event::{Event, Sink};
use crate::output::{Destination, Receipt};
use crate::perfetto::Encoder;
use crate::timeline::Emit;

/// Tells the user of a problem as it happens.
pub(crate) type Warn = fn(&str);

pub(crate) struct Outputs {
    trace: Option<(Encoder, Destination)>,
    sinks: Vec<Box<dyn Sink + Send>>,
    warn: Option<Warn>,
    /// Something of the commit in hand could not be encoded.
    spoiled: Option<io::Error>,
    first_error: Option<io::Error>,
    has_news: bool,
}

impl Outputs {
    pub(crate) fn new(
        destination: Option<Destination>,
        compress: bool,
        sinks: Vec<Box<dyn Sink + Send>>,
        warn: Option<Warn>,
    ) -> Self {
        let trace = destination.map(|destination| (Encoder::new(compress), destination));
        Self {
            trace,
            sinks,
            warn,
            spoiled: None,
            first_error: None,
            has_news: false,
        }
    }

    /// Whether events have come since the last commit.
    pub(super) fn has_news(&self) -> bool {
        self.has_news
    }

    pub(super) fn destination(&mut self) -> Option<&mut Destination> {
        self.trace.as_mut().map(|(_, destination)| destination)
    }

    /// A copy of the first error.
    pub(super) fn error(&self) -> Option<io::Error> {
        self.first_error
            .as_ref()
            .map(|error| io::Error::new(error.kind(), error.to_string()))
    }

    /// Writes out the events so far. False if the trace has lost them.
    pub(super) fn commit(&mut self, announce: impl FnOnce(&Receipt) -> io::Result<()>) -> bool {
        self.has_news = false;
        self.each_sink(|sink| sink.flush());
        let Some((encoder, destination)) = &mut self.trace else {
            return true;
        };
        let outcome = self
            .spoiled
            .take()
            .map_or_else(|| encoder.flush(), Err)
            .and_then(|()| match encoder.commit() {
                [] => Ok(()),
                bytes => unwinding_as_error(|| destination.commit(bytes, announce)),
            });
        let Err(error) = outcome else {
            encoder.clear_commit();
            return true;
        };
        encoder.abandon_group();
        let target = match destination {
            Destination::File(file) => file.path().display().to_string(),
            Destination::Stream(_) => "the trace".into(),
        };
        let error = io::Error::new(error.kind(), format!("cannot write {target}: {error}"));
        if let (Some(warn), None) = (self.warn, &self.first_error) {
            warn(&format!(
                "{error}; the program runs on, and lost events are counted"
            ));
        }
        self.first_error.get_or_insert(error);
        false
    }

    #[inline(never)]
    fn each_sink(&mut self, mut step: impl FnMut(&mut dyn Sink) -> io::Result<()>) {
        self.sinks.retain_mut(|sink| {
            let outcome = unwinding_as_error(|| step(sink.as_mut()));
            outcome
                .map_err(|error| self.first_error.get_or_insert(error))
                .is_ok()
        });
    }
}

/// An embedder's code must not take the writer down with it.
fn unwinding_as_error(step: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    catch_unwind(AssertUnwindSafe(step))
        .unwrap_or_else(|_| Err(io::Error::other("a sink or writer panicked")))
}

impl Emit for Outputs {
    #[inline]
    fn emit(&mut self, event: Event<'_>) {
        self.has_news = true;
        if let Some((encoder, _)) = &mut self.trace
            && let Err(error) = encoder.event(event)
        {
            self.spoiled = Some(error);
        }
        if !self.sinks.is_empty() {
            self.each_sink(|sink| sink.event(event));
        }
    }
}
