//! The formats that a trace file can have. Each is a [`Format`], and has a line in [`FORMATS`].
//! docs/formats.md describes them for users.

pub(crate) mod chrome_json;
mod database;
mod deferred;
mod gzip;
mod json;
mod left_out;
mod limits;
mod perfetto;
mod recording;
mod rocprofv3;
mod rpd;
mod sqlite;
#[cfg(test)]
mod tests;
mod unsupported;
mod vocabulary;

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::event::{Sink, Track};
use chrome_json::ChromeJson;
use gzip::GzipReader;
use perfetto::Perfetto;

pub(crate) use rocprofv3::CsvName;

/// The first that recognises a file reads it.
const FORMATS: &[&dyn Format] = &[
    &Perfetto,
    &sqlite::Sqlite,
    &unsupported::Archive,
    &unsupported::OtherTrace,
    &rocprofv3::Pftrace,
    &rocprofv3::ResultsJson,
    &rocprofv3::Csv,
    &ChromeJson,
];

/// Enough to see past the white space before a JSON document.
const SNIFFED_BYTES: u64 = 4096;

/// Pids, tids and other numbers that we make up start here, above any that Linux gives out.
const FIRST_MADE_UP: u32 = 1 << 30;

trait Format {
    /// Whether a file that starts with these bytes is meant to have this format.
    fn recognises(&self, start: &[u8]) -> bool;

    /// Whether Perfetto's UI opens such a file as it is.
    fn is_shown_by_perfetto(&self) -> bool {
        false
    }

    /// Feeds the file's events to `sink`, and flushes it. Equal input gives equal events.
    ///
    /// # Errors
    /// `InvalidData`, with the cause, if the input is corrupt or past a limit.
    fn read(&self, input: Input<'_>, sink: &mut dyn Sink) -> io::Result<Omissions>;
}

struct Input<'a> {
    /// All of the file, unpacked.
    bytes: &'a mut dyn Read,
    /// The first of those bytes.
    start: &'a [u8],
    /// `None` for a pipe.
    path: Option<&'a Path>,
    is_gzipped: bool,
}

/// What reading a file could not deliver, and what else a user should know of it.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Omissions {
    /// The file ends in the middle of something. Every whole event before that was delivered.
    pub(crate) cut_off: bool,
    /// The processes whose end is not in the file, in order of appearance.
    pub(crate) unfinished: Vec<Track>,
    /// A line on what the format has and a trace of ours does not.
    pub(crate) left_out: Option<String>,
    /// Why the trace may lack work that a GPU did.
    pub(crate) doubt: Option<String>,
    /// The other files of the same run, which were read with this one.
    pub(crate) siblings: Vec<PathBuf>,
}

/// Reads a trace of any format, plain or gzipped. See [`Format::read`].
///
/// `path` is that of a regular file that `input` reads.
pub(crate) fn read(
    input: &mut dyn Read,
    path: Option<&Path>,
    sink: &mut dyn Sink,
) -> io::Result<Omissions> {
    let mut unpacked = Unpacked::new(input)?;
    unpacked.format().read(
        Input {
            bytes: &mut unpacked.start.as_slice().chain(&mut unpacked.rest),
            start: &unpacked.start,
            path,
            is_gzipped: unpacked.is_gzipped,
        },
        sink,
    )
}

/// A file's content, whether or not it is gzipped, with its first bytes read ahead.
pub(crate) struct Unpacked<'a> {
    pub(crate) start: Vec<u8>,
    rest: Box<dyn Read + 'a>,
    pub(crate) is_gzipped: bool,
}

impl<'a> Unpacked<'a> {
    pub(crate) fn new(mut input: impl Read + 'a) -> io::Result<Self> {
        let mut start = sniff(&mut input)?;
        let is_gzipped = start.starts_with(gzip::MAGIC);
        let mut rest: Box<dyn Read + 'a> = Box::new(input);
        if is_gzipped {
            rest = Box::new(GzipReader::new(io::Cursor::new(start).chain(rest)));
            start = sniff(&mut rest)?;
        }
        Ok(Self {
            start,
            rest,
            is_gzipped,
        })
    }

    fn into_reader(self) -> impl Read + 'a {
        io::Cursor::new(self.start).chain(self.rest)
    }

    fn format(&self) -> &'static dyn Format {
        let mut formats = FORMATS.iter().copied();
        let known = formats.find(|format| format.recognises(&self.start));
        known.unwrap_or(&unsupported::Unknown)
    }

    /// False for the formats that we know and Perfetto's UI does not.
    pub(crate) fn is_shown_by_perfetto(&self) -> bool {
        self.format().is_shown_by_perfetto()
    }
}

fn sniff(input: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    // Gzip that is cut off says so again when the format reads that far.
    is_cut_off(input.take(SNIFFED_BYTES).read_to_end(&mut start))?;
    Ok(start)
}

/// Whether reading stopped because the input ended too soon. Any other error stays one.
fn is_cut_off<T>(outcome: io::Result<T>) -> io::Result<bool> {
    match outcome {
        Ok(_) => Ok(false),
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(true),
        Err(error) => Err(error),
    }
}

/// The text as UTF-8, whatever byte-order mark it has.
fn utf8(input: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(input)
}

/// The first bytes of a file as text, to tell its format by.
fn text_of(start: &[u8]) -> String {
    encoding_rs::UTF_8.decode(start).0.into_owned()
}
