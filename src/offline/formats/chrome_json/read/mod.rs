//! Reads Chrome JSON. It parses the events and puts them in our terms; the builder does the rest.

mod collect;
mod document;
mod json;
mod layout;
mod left_out;
mod limits;
mod raw_event;
#[cfg(test)]
mod tests;

use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::event::Sink;
use crate::offline::formats::{Format, Omissions};
use collect::EventCollector;
use json::Json;

pub(crate) struct ChromeJson;

/// The text as UTF-8, whatever byte-order mark it has.
fn utf8(input: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(input)
}

impl Format for ChromeJson {
    fn recognises(&self, start: &[u8]) -> bool {
        encoding_rs::Encoding::for_bom(start).is_some()
            || matches!(start.trim_ascii_start().first(), Some(b'[' | b'{'))
    }

    /// If the input is corrupt or past a limit, `sink` has had no event.
    fn read(&self, input: &mut dyn Read, sink: &mut dyn Sink) -> io::Result<Omissions> {
        let mut json = Json::new(Box::new(utf8(input)));
        let mut events = EventCollector::default();
        let cut_off = match document::read(&mut json, &mut events) {
            Ok(()) => false,
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => true,
            Err(error) => return Err(error),
        };
        events.end_open_slices()?;
        let mut left_out = events.left_out;
        left_out.add(limits::TEXTS_CUT, json.texts_cut());
        let layout = events.layout.finish(&mut left_out);
        if layout.processes.is_empty() {
            let cause = match (cut_off, left_out.summary()) {
                (_, Some(summary)) => format!("the JSON has no event that can be used; {summary}"),
                (true, None) => "the JSON is cut off before its first whole event".into(),
                (false, None) => "the JSON holds no trace events".into(),
            };
            return Err(limits::refusal(cause));
        }
        events.builder.finish(&layout, sink)?;
        sink.flush()?;
        Ok(Omissions {
            cut_off,
            left_out: left_out.summary(),
            unfinished: Vec::new(),
        })
    }
}
