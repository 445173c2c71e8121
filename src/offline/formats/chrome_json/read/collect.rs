//! Puts each event in our terms, and hands it to the builder.

use std::collections::BTreeMap;
use std::io;

use super::dialect::{Reading, Uncategorised};
use super::layout::PidLayout;
use super::raw_event::RawEvent;
use crate::event::{Unit, argument};
use crate::offline::builder::{InputSpan, Scalar, Shape, SpanArgs, TraceBuilder};
use crate::offline::decimal;
use crate::offline::formats::chrome_json::conventions;
use crate::offline::formats::left_out::LeftOut;
use crate::offline::formats::limits;
use crate::offline::formats::recording::{Recording, Times};

/// About what a span takes in memory.
fn bytes_of(span: &InputSpan) -> usize {
    let text = |value: &Scalar| match value {
        Scalar::Text(text) => text.len(),
        _ => 0,
    };
    let args = (span.args.0.iter()).map(|(key, value)| 128 + key.len() + text(value));
    256 + span.category.len() + span.name.len() + args.sum::<usize>()
}

#[derive(Default)]
pub(super) struct EventCollector {
    pub(super) layout: PidLayout,
    pub(super) left_out: LeftOut,
    pub(super) builder: TraceBuilder,
    uncategorised: Uncategorised,
    /// The `B` events of each pid and tid that wait for their `E`, innermost last.
    open: BTreeMap<(String, String), Vec<(u64, InputSpan)>>,
    open_bytes: usize,
    last_time: u64,
}

impl EventCollector {
    pub(super) fn event(&mut self, mut event: RawEvent) -> io::Result<()> {
        for id in [&mut event.pid, &mut event.tid] {
            normalise(id);
        }
        match Uncategorised::wants(&event) {
            true => self.uncategorised.push(&event),
            false => self.translate(event),
        }
    }

    /// Reads the events that had no category. Those of no tool that we know become plain slices.
    pub(super) fn read_uncategorised(&mut self) -> io::Result<Option<Recording>> {
        match std::mem::take(&mut self.uncategorised).finish(&self.layout)? {
            Reading::Recording(recording) => Ok(Some(*recording)),
            Reading::OfNoKnownTool(events) => {
                events.replay(|_, event| self.translate(event))?;
                Ok(None)
            }
        }
    }

    /// Takes an event as the PyTorch profiler means it.
    fn translate(&mut self, event: RawEvent) -> io::Result<()> {
        let kind = match event.phase.as_str() {
            "X" | "B" | "E" | "i" | "I" | "R" | "C" => return self.timed(event),
            "M" if self.layout.metadata(&event)? => return Ok(()),
            // The correlation ids say the same, and are there also where these are not.
            "s" | "f" if event.category == conventions::LAUNCH_FLOW => return Ok(()),
            // Some writers end the list with `{}`, to be rid of the last comma.
            "" if event.name.is_empty() && event.time.is_empty() => return Ok(()),
            "M" => ("metadata", &event.name),
            "s" | "t" | "f" => ("flow events of category", &event.category),
            "b" | "n" | "e" | "S" | "T" | "F" => ("async events of category", &event.category),
            _ => ("events of phase", &event.phase),
        };
        self.left_out.add_named(kind.0, kind.1);
        Ok(())
    }

    fn timed(&mut self, mut event: RawEvent) -> io::Result<()> {
        let Some(Times { start, end }) = event.times(&mut self.left_out) else {
            return Ok(());
        };
        self.last_time = self.last_time.max(end);
        let shape = match event.phase.as_str() {
            "C" => return self.samples(&event, start),
            "E" => return self.end(event, start),
            "X" | "B" => Shape::Slice,
            _ => Shape::Instant,
        };
        if let Some(ours) = conventions::our_category(&event.category) {
            ours.clone_into(&mut event.category);
        }
        if let Some(ours) = conventions::our_name(&event.name, &event.category) {
            event.name = ours.into();
        }
        translate(&mut event.args, &event.category);
        let track = self.layout.row_of(&event)?;
        self.layout.note_event(track, &event);
        let span = InputSpan {
            track,
            shape,
            category: event.category,
            name: event.name,
            args: event.args,
        };
        if event.phase != "B" {
            return self.push(start, end, span);
        }
        self.open_bytes += bytes_of(&span);
        if self.open_bytes > limits::PENDING_BYTES {
            return Err(limits::refusal(format!(
                "the `B` events that have no `E` yet are past the limit of {} MiB",
                limits::PENDING_BYTES >> 20
            )));
        }
        let open = self.open.entry((event.pid, event.tid)).or_default();
        open.push((start, span));
        Ok(())
    }

    fn end(&mut self, mut event: RawEvent, time: u64) -> io::Result<()> {
        let open = self.open.get_mut(&(event.pid, event.tid));
        let Some((start, mut span)) = open.and_then(|open| open.pop_if(|open| open.0 <= time))
        else {
            self.left_out.add("`E` events that end nothing", 1);
            return Ok(());
        };
        self.open_bytes -= bytes_of(&span);
        translate(&mut event.args, &span.category);
        (span.args.0).retain(|old| event.args.0.iter().all(|new| new.0 != old.0));
        span.args.0.append(&mut event.args.0);
        self.push(start, time, span)
    }

    fn samples(&mut self, event: &RawEvent, time: u64) -> io::Result<()> {
        let unit = (conventions::UNITS.iter()).find(|unit| unit.0 == event.category);
        let unit = unit.map_or(Unit::Count, |unit| unit.1);
        for (name, value) in event.counters(&mut self.left_out) {
            let span = InputSpan {
                track: self.layout.counter(&event.pid, &name, unit)?,
                shape: Shape::Sample(value),
                category: String::new(),
                name: String::new(),
                args: SpanArgs::default(),
            };
            self.push(time, time, span)?;
        }
        Ok(())
    }

    fn push(&mut self, start: u64, end: u64, mut span: InputSpan) -> io::Result<()> {
        // A `B` and its `E` may together have more than either.
        let dropped = span.args.0.len().saturating_sub(limits::ARGUMENTS);
        self.left_out.add(limits::ARGUMENTS_DROPPED, dropped as u64);
        span.args.0.truncate(limits::ARGUMENTS);
        if self.layout.holds_work(span.track) {
            span.shape = Shape::Work;
        }
        if let Some(id) = span.args.whole(argument::CORR_ID) {
            self.layout.note_correlation(span.track, id);
        }
        self.builder.add(start, end, &span)
    }

    /// The `B` events that have no `E` end with the trace, marked unfinished.
    pub(super) fn end_open_slices(&mut self) -> io::Result<()> {
        for (start, mut span) in std::mem::take(&mut self.open).into_values().flatten() {
            let mark = (argument::UNFINISHED.into(), Scalar::Bool(true));
            span.args.0.insert(0, mark);
            self.push(start, self.last_time, span)?;
        }
        Ok(())
    }
}

/// Spells equal pids or tids in one way.
fn normalise(id: &mut String) {
    if id.len() > 20 || !id.bytes().all(|byte| byte.is_ascii_digit()) {
        *id = decimal::whole::<i128>(id).map_or_else(|| limits::short(id), |id| id.to_string());
    }
}

fn translate(args: &mut SpanArgs, category: &str) {
    for (key, value) in &mut args.0 {
        if let Some(ours) = conventions::our_key(key, category)
            && let Some(number) = value.whole()
        {
            ours.clone_into(key);
            *value = Scalar::Unsigned(number);
        }
    }
}
