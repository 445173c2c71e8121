//! The header and the rows of one CSV file of rocprofv3.
//!
//! rocprofv3 puts a name in quotes without escaping those within it, which no reader of standard CSV
//! can undo. So lines are split at every comma, and the one column that may hold any text gets the
//! pieces that are too many.

use std::io::{self, Read};

use csv::{ByteRecord, ReaderBuilder};

use crate::offline::formats::{limits, utf8};

const FREE_TEXT_COLUMNS: [&str; 3] = ["Kernel_Name", "Function", "Product_Name"];

/// Fails at a line that is too long, which the CSV reader would hold whole.
struct BoundedLines<R> {
    input: R,
    line_bytes: usize,
}

impl<R: Read> Read for BoundedLines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.input.read(buffer)?;
        let last_break = buffer[..bytes]
            .iter()
            .rposition(|byte| b"\r\n".contains(byte));
        self.line_bytes = last_break.map_or(self.line_bytes + bytes, |at| bytes - at);
        if self.line_bytes > limits::RECORD_BYTES {
            let limit = limits::RECORD_BYTES >> 20;
            return Err(limits::refusal(format!(
                "a line is past the limit of {limit} MiB"
            )));
        }
        Ok(bytes)
    }
}

pub(super) struct Header(Vec<String>);

impl Header {
    pub(super) fn column(&self, name: &str) -> Option<usize> {
        self.0
            .iter()
            .position(|own| own.trim().eq_ignore_ascii_case(name))
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.column(name).is_some()
    }
}

pub(super) struct Table<'a> {
    pub(super) header: Header,
    reader: csv::Reader<Box<dyn Read + 'a>>,
    free_text: Option<usize>,
    pieces: ByteRecord,
}

/// A line of a table.
pub(super) struct Line {
    pub(super) number: u64,
    /// `None` if they do not fit the header.
    pub(super) values: Option<Vec<String>>,
}

impl<'a> Table<'a> {
    pub(super) fn new(input: impl Read + 'a) -> io::Result<Self> {
        let input: Box<dyn Read + 'a> = Box::new(BoundedLines {
            input: utf8(input),
            line_bytes: 0,
        });
        let mut reader = (ReaderBuilder::new().quoting(false).flexible(true)).from_reader(input);
        let names = reader.byte_headers().map_err(io_error)?;
        let header = Header(names.iter().take(limits::TRACKS).map(unquote).collect());
        Ok(Self {
            free_text: FREE_TEXT_COLUMNS
                .iter()
                .find_map(|name| header.column(name)),
            header,
            reader,
            pieces: ByteRecord::new(),
        })
    }

    /// The next line that has a value.
    pub(super) fn next(&mut self) -> io::Result<Option<Line>> {
        while (self.reader.read_byte_record(&mut self.pieces)).map_err(io_error)? {
            if !self.pieces.as_slice().trim_ascii().is_empty() {
                return Ok(Some(Line {
                    number: self.pieces.position().map_or(0, csv::Position::line),
                    values: self.values(),
                }));
            }
        }
        Ok(None)
    }

    fn values(&self) -> Option<Vec<String>> {
        let surplus = self.pieces.len().checked_sub(self.header.0.len())?;
        let mut pieces = self.pieces.iter();
        if surplus == 0 {
            return Some(pieces.map(unquote).collect());
        }
        let mut values: Vec<_> = pieces.by_ref().take(self.free_text?).map(unquote).collect();
        let text = pieces
            .by_ref()
            .take(surplus + 1)
            .collect::<Vec<_>>()
            .join(&b',');
        values.push(unquote(&text));
        values.extend(pieces.map(unquote));
        matches!(text.trim_ascii(), [b'"', .., b'"']).then_some(values)
    }
}

fn io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => limits::refusal(format!("bad CSV: {other:?}")),
    }
}

/// Quotes within a value that are all doubled were escaped, as `rocpd convert` does.
fn unquote(value: &[u8]) -> String {
    let [b'"', inner @ .., b'"'] = value.trim_ascii() else {
        return String::from_utf8_lossy(value.trim_ascii()).into();
    };
    let text = String::from_utf8_lossy(inner);
    match text.contains('"') && !text.replace("\"\"", "").contains('"') {
        true => text.replace("\"\"", "\""),
        false => text.into(),
    }
}
