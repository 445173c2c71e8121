//! The formats that a trace file can have. Each is a [`Format`], and has a line in [`FORMATS`].

pub(crate) mod chrome_json;
mod gzip;
mod perfetto;

use std::io::{self, Read};

use crate::event::{Sink, Track};
use chrome_json::ChromeJson;
use gzip::GzipReader;
use perfetto::Perfetto;

/// The first that recognises a file reads it.
const FORMATS: &[&dyn Format] = &[&Perfetto, &ChromeJson];

/// Enough to see past the white space before a JSON document.
const SNIFFED_BYTES: u64 = 4096;

trait Format {
    /// Whether a file that starts with these bytes is meant to have this format.
    fn recognises(&self, start: &[u8]) -> bool;

    /// Feeds the file's events to `sink`, and flushes it. Equal input gives equal events.
    ///
    /// # Errors
    /// `InvalidData`, with the cause, if the input is corrupt or past a limit.
    fn read(&self, input: &mut dyn Read, sink: &mut dyn Sink) -> io::Result<Omissions>;
}

/// What reading a file could not deliver.
#[derive(Debug, PartialEq)]
pub(crate) struct Omissions {
    /// The file ends in the middle of something. Every whole event before that was delivered.
    pub(crate) cut_off: bool,
    /// The processes whose end is not in the file, in order of appearance.
    pub(crate) unfinished: Vec<Track>,
    /// A line on what the format has and a trace of ours does not.
    pub(crate) left_out: Option<String>,
}

/// Reads a trace of any format, plain or gzipped. See [`Format::read`].
pub(crate) fn read(input: &mut dyn Read, sink: &mut dyn Sink) -> io::Result<Omissions> {
    let start = sniff(input)?;
    let mut input = start.as_slice().chain(input);
    // An unknown file goes to the format that it most likely was meant to have, which names the fault.
    if !start.starts_with(gzip::MAGIC) {
        return format_of(&start)
            .unwrap_or(&Perfetto)
            .read(&mut input, sink);
    }
    let mut inflated = GzipReader::new(input);
    let start = sniff(&mut inflated)?;
    let format = format_of(&start).unwrap_or(&ChromeJson);
    format.read(&mut start.as_slice().chain(inflated), sink)
}

fn format_of(start: &[u8]) -> Option<&'static dyn Format> {
    FORMATS
        .iter()
        .copied()
        .find(|format| format.recognises(start))
}

fn sniff(input: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    match input.take(SNIFFED_BYTES).read_to_end(&mut start) {
        // Gzip that is cut off says so again when the format reads that far.
        Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => Err(error),
        _ => Ok(start),
    }
}
