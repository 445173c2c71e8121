//! Reads Chrome JSON in two passes. The first parses and sorts the events, since a file may have
//! them in any order. The second replays each process through a timeline.

mod collect;
mod decimal;
mod decode;
mod document;
mod json;
mod layout;
mod left_out;
mod limits;
mod replay;
#[cfg(test)]
mod tests;

use std::io::{self, Read};

use self::collect::EventCollector;
use self::json::Json;
use self::left_out::LeftOut;
use crate::event::Sink;

/// What reading could not deliver.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Imported {
    /// The file ends in the middle of something. Every whole event before that was delivered.
    pub(crate) cut_off: bool,
    left_out: LeftOut,
}

impl Imported {
    /// A line on what was left out, if anything was. The cut is the caller's to mention.
    pub(crate) fn warning(&self) -> Option<String> {
        self.left_out.summary()
    }
}

/// Feeds the events of plain or gzipped JSON to `sink`, and flushes it. Equal input gives equal
/// events, ids included.
///
/// # Errors
/// `InvalidData` if the input is corrupt or past a limit, and then `sink` has had no event.
pub(crate) fn read(input: &mut dyn Read, sink: &mut dyn Sink) -> io::Result<Imported> {
    let mut json = Json::new(decode::utf8(input)?);
    let mut collector = EventCollector::default();
    let cut_off = match document::read(&mut json, &mut collector) {
        Ok(()) => false,
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => true,
        Err(error) => return Err(error),
    };
    let mut trace = collector.finish()?;
    trace.left_out.add(limits::TEXTS_CUT, json.texts_cut());
    let processes = trace.layout.processes(&mut trace.left_out);
    if processes.is_empty() {
        let cause = match (cut_off, trace.left_out.summary()) {
            (_, Some(summary)) => format!("the JSON has no event that can be used; {summary}"),
            (true, None) => "the JSON is cut off before its first whole event".into(),
            (false, None) => "the JSON holds no trace events".into(),
        };
        return Err(limits::refusal(cause));
    }
    for process in processes {
        replay::process(process, &mut trace, sink)?;
    }
    sink.flush()?;
    Ok(Imported {
        cut_off,
        left_out: trace.left_out,
    })
}
