//! Reads Chrome JSON. It parses the events and puts them in our terms; the builder does the rest.

mod collect;
mod dialect;
mod document;
mod layout;
mod raw_event;
#[cfg(test)]
mod tests;

use std::io;

use crate::event::Sink;
use crate::offline::formats::json::Json;
use crate::offline::formats::left_out::IMPOSSIBLE_TIMES;
use crate::offline::formats::{Format, Input, Omissions, is_cut_off, limits};
use collect::EventCollector;

pub(crate) struct ChromeJson;

impl Format for ChromeJson {
    /// It also takes JSON below a comment or a log, so that the error names the line.
    fn recognises(&self, start: &[u8]) -> bool {
        let starts_json = |line: &[u8]| matches!(line.trim_ascii_start(), [b'[' | b'{', ..]);
        let is_text = !start.contains(&0);
        encoding_rs::Encoding::for_bom(start).is_some()
            || starts_json(start)
            || matches!(
                start.trim_ascii_start(),
                [b'#', ..] | [b'/', b'/' | b'*', ..]
            )
            || (is_text && start.split(|&byte| byte == b'\n').any(starts_json))
    }

    fn is_shown_by_perfetto(&self) -> bool {
        true
    }

    /// If the input is corrupt or past a limit, `sink` has had no event.
    fn read(&self, input: Input<'_>, sink: &mut dyn Sink) -> io::Result<Omissions> {
        let mut json = Json::new(input.bytes);
        let mut events = EventCollector::default();
        let cut_off = is_cut_off(document::read(&mut json, &mut events))?;
        let recording = events.read_uncategorised()?;
        events.end_open_slices()?;
        let mut left_out = events.left_out;
        left_out.add(limits::TEXTS_CUT, json.texts_cut());
        let layout = events.layout.finish(&mut left_out);
        let recording = recording.filter(|recording| !recording.is_empty());
        if layout.processes.is_empty() && recording.is_none() {
            return Err(left_out.nothing_to_read("the JSON", cut_off));
        }
        let unknown_row = match &recording {
            Some(recording) => recording.unknown_device_row(),
            None => events.layout.unknown_device_row(),
        };
        let doubt = unknown_row.map(|name| {
            format!(
                "the events of {name:?} look like a GPU's, but are in no form that rocfetto knows, \
                 so they do not count as its work"
            )
        });
        if let Some(recording) = recording {
            recording.feed(&mut left_out, sink)?;
        }
        left_out.add(IMPOSSIBLE_TIMES, events.builder.finish(&layout, sink)?);
        sink.flush()?;
        Ok(Omissions {
            cut_off,
            left_out: left_out.summary(),
            doubt,
            ..Omissions::default()
        })
    }
}
