//! Gathers a whole trace, as a dump's order is not the file's.

use std::fmt::Write;
use std::io;

use super::Detail;
use super::text::{Quoted, Word, check_size};
use crate::event::argument::{CORR_ID, STACK};
use crate::event::track_table::TrackTable;
use crate::event::{Argument, Event, FlowId, Sink, Slice, TrackId, Value, category};

/// A slice, instant or sample.
#[derive(Default)]
pub(super) struct DumpLine {
    pub(super) lane: u32,
    pub(super) start: u64,
    /// Only a slice has one.
    pub(super) end: Option<u64>,
    /// Its line, less times and arrows.
    pub(super) text: String,
    /// With the name that arrows from here are known by.
    pub(super) flow_out: Option<(FlowId, String)>,
    pub(super) flow_in: Option<FlowId>,
}

/// All that a dump shows.
#[derive(Default)]
pub(super) struct Gathered {
    pub(super) table: TrackTable,
    /// By the index of their track.
    pub(super) lines: Vec<Vec<DumpLine>>,
}

/// A [`Sink`] that makes a [`Dump`].
pub(crate) struct DumpSink {
    pub(super) detail: Detail,
    pub(super) gathered: Gathered,
    bytes: usize,
}

impl DumpSink {
    pub(crate) fn new(detail: Detail) -> Self {
        Self {
            detail,
            gathered: Gathered::default(),
            bytes: 0,
        }
    }

    fn slice(&mut self, slice: &Slice<'_>, end: Option<u64>) -> io::Result<()> {
        if self.detail != Detail::Full && category::is_observed(slice.category) {
            return Ok(());
        }
        let name = Word(slice.name);
        let mut text = format!("{} {name}", Word(slice.category));
        if end.is_none() {
            text += " (instant)";
        }
        let shown = |arg: &&Argument<'_>| self.detail == Detail::Full || !varies_between_runs(arg);
        for arg in slice.args.iter().filter(shown) {
            let key = Word(arg.key);
            let written = match arg.value {
                Value::Text(value) => write!(text, " {key}={}", Quoted(value)),
                Value::Float(value) => write!(text, " {key}={value:?}"),
                value => write!(text, " {key}={value}"),
            };
            written.map_err(io::Error::other)?;
            check_size(text.len())?;
        }
        let item = DumpLine {
            lane: slice.lane,
            start: slice.start,
            end,
            text,
            flow_out: slice.flow_out.map(|flow| (flow, name.to_string())),
            flow_in: slice.flow_in,
        };
        self.add(slice.track, item)
    }

    fn add(&mut self, track: TrackId, item: DumpLine) -> io::Result<()> {
        self.bytes += size_of::<DumpLine>() + item.text.len();
        check_size(self.bytes)?;
        let index = self.gathered.table.index(track)?;
        self.gathered.lines[index as usize].push(item);
        Ok(())
    }
}

fn varies_between_runs(arg: &Argument<'_>) -> bool {
    matches!(arg.value, Value::Pointer(_))
        || matches!(arg.key, CORR_ID | STACK | "pid" | "tid")
        || arg.key.ends_with("_ns")
}

impl Sink for DumpSink {
    fn event(&mut self, event: Event<'_>) -> io::Result<()> {
        match event {
            Event::Slice(slice) => self.slice(slice, Some(slice.end())),
            Event::Instant(slice) => self.slice(slice, None),
            Event::Sample(sample) => {
                let item = DumpLine {
                    start: sample.time,
                    text: format!("= {}", sample.value),
                    ..DumpLine::default()
                };
                self.add(sample.track, item)
            }
            Event::Track(_) | Event::TrackClosed(_) | Event::Finished(..) => {
                let Gathered { table, lines } = &mut self.gathered;
                table.note(event)?;
                lines.resize_with(table.tracks.len(), Vec::new);
                Ok(())
            }
        }
    }
}
