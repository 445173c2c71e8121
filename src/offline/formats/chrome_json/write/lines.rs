//! The document around the events.

use std::io::{self, Write};

use crate::event::Process;

/// The list of events.
pub(super) struct Lines<W> {
    out: W,
    is_open: bool,
    separator: &'static str,
}

impl<W: Write> Lines<W> {
    pub(super) fn new(out: W) -> Self {
        Self {
            out,
            is_open: false,
            separator: "\n",
        }
    }

    /// Writes what comes before the events. PyTorch has one process in a file, so the first speaks.
    pub(super) fn open(&mut self, process: &Process) -> io::Result<()> {
        if std::mem::replace(&mut self.is_open, true) {
            return Ok(());
        }
        let out = &mut self.out;
        writeln!(out, r#"{{"schemaVersion": 1, "displayTimeUnit": "ns","#)?;
        let rank = process.rank.unwrap_or(0);
        writeln!(out, r#""distributedInfo": {{"rank": {rank}}},"#)?;
        if let Some(offset) = process.realtime_offset {
            writeln!(out, r#""baseTimeNanoseconds": {offset},"#)?;
        }
        write!(out, r#""traceEvents": ["#)
    }

    /// Where to write one more event.
    pub(super) fn next(&mut self) -> io::Result<&mut W> {
        self.open(&Process::default())?;
        let separator = std::mem::replace(&mut self.separator, ",\n");
        self.out.write_all(separator.as_bytes())?;
        Ok(&mut self.out)
    }

    pub(super) fn metadata(
        &mut self,
        name: &str,
        pid: u32,
        tid: u32,
        args: &serde_json::Value,
    ) -> io::Result<()> {
        write!(
            self.next()?,
            r#"{{"ph":"M","pid":{pid},"tid":{tid},"name":"{name}","args":{args}}}"#
        )
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    pub(super) fn close(mut self) -> io::Result<W> {
        self.open(&Process::default())?;
        self.out.write_all(b"\n]}\n")?;
        Ok(self.out)
    }
}
