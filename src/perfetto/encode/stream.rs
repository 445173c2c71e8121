//! A whole trace file from one stream of events.

use std::io::{self, Write};

use crate::event::{Event, Sink};
use crate::perfetto::Encoder;
use crate::perfetto::chunk::{Effort, TraceId};

/// A [`Sink`] that writes each chunk as it fills. Call [`Sink::flush`] at the end.
///
/// It keeps the order of slices and their lanes, which is what makes ties and overlaps come out
/// right. So feed it from a timeline, or from a reader in the file's order.
pub(crate) struct TraceWriter<W> {
    encoder: Encoder,
    out: W,
}

impl<W: Write> TraceWriter<W> {
    pub(crate) fn new(mut out: W) -> io::Result<Self> {
        out.write_all(&TraceId::random().header())?;
        Ok(Self {
            // No program waits for this, so a smaller file is worth the time.
            encoder: Encoder::with_effort(Effort::Thorough),
            out,
        })
    }

    fn write_chunks(&mut self) -> io::Result<()> {
        if !self.encoder.commit().is_empty() {
            self.out.write_all(self.encoder.commit())?;
            self.encoder.clear_commit();
        }
        Ok(())
    }
}

impl<W: Write> Sink for TraceWriter<W> {
    fn event(&mut self, event: Event<'_>) -> io::Result<()> {
        self.encoder.event(event)?;
        self.write_chunks()
    }

    fn flush(&mut self) -> io::Result<()> {
        self.encoder.flush()?;
        self.write_chunks()?;
        self.out.flush()
    }
}
