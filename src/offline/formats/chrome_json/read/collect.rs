//! The first pass: puts each event in our terms, and hands it to the sorter.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;

use serde::{Deserialize, Serialize};

use super::document::{JsonArgs, RawEvent, Scalar};
use super::layout::PidLayout;
use super::left_out::LeftOut;
use super::{decimal, limits};
use crate::event::{TrackKind, Unit, argument};
use crate::offline::formats::chrome_json::conventions;
use crate::offline::formats::chrome_json::ids::IdFilter;
use crate::offline::sort::{Sorter, Span};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Shape {
    Slice,
    Instant,
    Sample(f64),
}

/// An event, less its times.
#[derive(Serialize, Deserialize)]
pub(super) struct Item {
    /// An index into [`PidLayout::rows`].
    pub(super) row: usize,
    pub(super) shape: Shape,
    pub(super) category: String,
    pub(super) name: String,
    pub(super) args: JsonArgs,
}

impl Item {
    fn bytes(&self) -> usize {
        let text = |value: &Scalar| match value {
            Scalar::Text(text) => text.len(),
            _ => 0,
        };
        let args = (self.args.0.iter()).map(|(key, value)| 128 + key.len() + text(value));
        256 + self.category.len() + self.name.len() + args.sum::<usize>()
    }
}

/// All that the second pass needs.
pub(super) struct Collected {
    pub(super) layout: PidLayout,
    pub(super) left_out: LeftOut,
    pub(super) sorter: Sorter,
    /// The correlation ids of device work. Only calls with one of these are launches.
    pub(super) launched: IdFilter,
    /// Ids derive from the content, so that they differ between files but not between readings.
    pub(super) digest: u64,
}

#[derive(Default)]
pub(super) struct EventCollector {
    pub(super) layout: PidLayout,
    pub(super) left_out: LeftOut,
    sorter: Sorter,
    launched: IdFilter,
    digest: DefaultHasher,
    /// The `B` events of each pid and tid that wait for their `E`, innermost last.
    open: BTreeMap<(String, String), Vec<(u64, Item)>>,
    open_bytes: usize,
    last_time: u64,
    record: Vec<u8>,
}

impl EventCollector {
    pub(super) fn event(&mut self, mut event: RawEvent) -> io::Result<()> {
        for id in [&mut event.pid, &mut event.tid] {
            normalise(id);
        }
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
        let duration = match event.phase.as_str() {
            "X" => decimal::nanos(&event.duration),
            _ => Some(0),
        };
        let span = (decimal::nanos(&event.time).zip(duration))
            .map(|(start, duration)| Span::new(start, start + duration))
            .filter(|span| i64::try_from(span.end()).is_ok());
        let Some(span) = span else {
            let kind = "events whose time is missing, negative or no number";
            self.left_out.add(kind, 1);
            return Ok(());
        };
        self.last_time = self.last_time.max(span.end());
        let shape = match event.phase.as_str() {
            "C" => return self.samples(&event, span),
            "E" => return self.end(event, span.start),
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
        let item = Item {
            row: self.layout.row_of(&event)?,
            shape,
            category: event.category,
            name: event.name,
            args: event.args,
        };
        if event.phase != "B" {
            return self.push(span, &item);
        }
        self.open_bytes += item.bytes();
        if self.open_bytes > limits::PENDING_BYTES {
            return Err(limits::refusal(format!(
                "the `B` events that have no `E` yet are past the limit of {} MiB",
                limits::PENDING_BYTES >> 20
            )));
        }
        let open = self.open.entry((event.pid, event.tid)).or_default();
        open.push((span.start, item));
        Ok(())
    }

    fn end(&mut self, mut event: RawEvent, time: u64) -> io::Result<()> {
        let open = self.open.get_mut(&(event.pid, event.tid));
        let Some((start, mut item)) = open.and_then(|open| open.pop_if(|open| open.0 <= time))
        else {
            self.left_out.add("`E` events that end nothing", 1);
            return Ok(());
        };
        self.open_bytes -= item.bytes();
        translate(&mut event.args, &item.category);
        (item.args.0).retain(|old| event.args.0.iter().all(|new| new.0 != old.0));
        item.args.0.append(&mut event.args.0);
        self.push(Span::new(start, time), &item)
    }

    /// Each argument of a `C` event is a counter of its own.
    fn samples(&mut self, event: &RawEvent, span: Span) -> io::Result<()> {
        let unit = (conventions::UNITS.iter()).find(|unit| unit.0 == event.category);
        let unit = unit.map_or(Unit::Count, |unit| unit.1);
        for (key, value) in &event.args.0 {
            let Ok(value) = value.value().to_string().parse() else {
                self.left_out.add("counter values that are no number", 1);
                continue;
            };
            let series = if key == "value" { "" } else { key };
            let mut words = vec![event.name.as_str(), &event.id, series];
            words.retain(|word| !word.is_empty());
            let item = Item {
                row: self.layout.counter(&event.pid, &words.join(" "), unit)?,
                shape: Shape::Sample(value),
                category: String::new(),
                name: String::new(),
                args: JsonArgs::default(),
            };
            self.push(span, &item)?;
        }
        Ok(())
    }

    fn push(&mut self, span: Span, item: &Item) -> io::Result<()> {
        let row = &self.layout.rows[item.row];
        let source = row.source;
        if let Some(id) = item.args.whole(argument::CORR_ID) {
            if matches!(row.kind, TrackKind::Stream(_) | TrackKind::Queue(_)) {
                self.launched.insert(id);
            }
            self.layout.note_correlation(source, id);
        }
        self.record.clear();
        postcard::to_io(item, &mut self.record).map_err(io::Error::other)?;
        (span.start, &self.record).hash(&mut self.digest);
        self.sorter.push(source, span, &self.record)
    }

    pub(super) fn finish(mut self) -> io::Result<Collected> {
        for (start, mut item) in std::mem::take(&mut self.open).into_values().flatten() {
            let mark = (argument::UNFINISHED.into(), Scalar::Bool(true));
            item.args.0.insert(0, mark);
            self.push(Span::new(start, self.last_time), &item)?;
        }
        self.sorter.end_run()?;
        (self.layout.header.rank, self.layout.header.realtime_offset).hash(&mut self.digest);
        Ok(Collected {
            layout: self.layout,
            left_out: self.left_out,
            sorter: self.sorter,
            launched: self.launched,
            digest: self.digest.finish(),
        })
    }
}

/// Spells equal pids or tids in one way.
fn normalise(id: &mut String) {
    if id.len() > 20 || !id.bytes().all(|byte| byte.is_ascii_digit()) {
        *id = decimal::whole::<i128>(id).map_or_else(|| limits::short(id), |id| id.to_string());
    }
}

fn translate(args: &mut JsonArgs, category: &str) {
    for (key, value) in &mut args.0 {
        if let Some(ours) = conventions::our_key(key, category)
            && let Some(number) = value.whole()
        {
            ours.clone_into(key);
            *value = Scalar::Unsigned(number);
        }
    }
}
