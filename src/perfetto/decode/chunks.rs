//! Splits a file into its chunks, and inflates them.

use std::io::{self, BufRead, BufReader, Read};

use super::{Fault, Result, limits};
use crate::perfetto::chunk::{ChunkHead, PACKET_TAG, TraceId};
use crate::perfetto::inflate::{Inflater, MAX_CHUNK_BYTES};

/// The part of the header before the random id.
const MAGIC_BYTES: usize = TraceId::HEADER_BYTES - 10;

/// Whether a file that starts with these bytes is one of ours, be it cut off within them.
pub(crate) fn starts_a_trace(start: &[u8]) -> bool {
    let length = start.len().min(MAGIC_BYTES);
    length > 1 && start[..length] == TraceId(u64::MAX).header()[..length]
}

pub(super) struct Chunk<'a> {
    pub(super) sequence: u32,
    pub(super) starts_group: bool,
    pub(super) packets: &'a [u8],
}

pub(super) struct Chunks<'a> {
    input: BufReader<&'a mut dyn Read>,
    position: u64,
    cut_off: bool,
    /// The outer packet in hand, with its tag and length.
    record: Vec<u8>,
    inflater: Inflater,
}

impl<'a> Chunks<'a> {
    /// Reads the header.
    pub(super) fn new(input: &'a mut dyn Read) -> Result<Self> {
        let mut chunks = Self {
            input: BufReader::with_capacity(64 << 10, input),
            position: TraceId::HEADER_BYTES as u64,
            cut_off: false,
            record: Vec::new(),
            inflater: Inflater::new(),
        };
        chunks.cut_off = !chunks.append(TraceId::HEADER_BYTES)?;
        match chunks.record.first() {
            _ if starts_a_trace(&chunks.record) => Ok(chunks),
            None => Err(Fault::refusal("the file is empty")),
            Some(&PACKET_TAG) => Err(Fault::refusal(
                "not a trace that rocfetto wrote; Perfetto traces of other tools cannot be read",
            )),
            Some(_) => Err(Fault::refusal("not a Perfetto trace")),
        }
    }

    /// Where the next chunk starts in the file.
    pub(super) fn position(&self) -> u64 {
        self.position
    }

    pub(super) fn was_cut_off(&self) -> bool {
        self.cut_off
    }

    pub(super) fn next(&mut self) -> Result<Option<Chunk<'_>>> {
        match self.inflate_next() {
            Ok(found) => Ok(found.map(|head| Chunk {
                sequence: head.sequence,
                starts_group: head.starts_group,
                packets: self.inflater.packets(),
            })),
            // After a crash of the machine, a file can be longer than what reached the disk.
            Err(Fault::Corrupt(_)) if self.record.ends_with(&[0]) && self.rest_is_zero()? => {
                self.cut_off = true;
                Ok(None)
            }
            Err(fault) => Err(fault),
        }
    }

    fn inflate_next(&mut self) -> Result<Option<ChunkHead>> {
        while let Some(body_at) = self.read_record()? {
            self.position += self.record.len() as u64;
            // Whole files may have been joined with `cat`.
            if TraceId::from_header(&self.record).is_some() {
                continue;
            }
            let head = ChunkHead::parse(&self.record).ok_or(Fault::Corrupt("it is no chunk"))?;
            if !self.inflater.inflate(&self.record[body_at..])? {
                return Err(limits::exceeded("an inflated chunk", MAX_CHUNK_BYTES));
            }
            return Ok(Some(head));
        }
        Ok(None)
    }

    /// Fills `record`, and returns where its body starts, unless the file ends first.
    fn read_record(&mut self) -> Result<Option<usize>> {
        self.record.clear();
        if !self.append(1)? {
            return Ok(None);
        }
        if self.record != [PACKET_TAG] {
            return Err(Fault::Corrupt("no packet starts there"));
        }
        let mut length = 0;
        for shift in (0..35).step_by(7) {
            if !self.append(1)? {
                self.cut_off = true;
                return Ok(None);
            }
            let body_at = self.record.len();
            length |= usize::from(self.record[body_at - 1] & 0x7f) << shift;
            if length > MAX_CHUNK_BYTES {
                return Err(limits::exceeded("a chunk", MAX_CHUNK_BYTES));
            }
            if self.record[body_at - 1] < 0x80 {
                self.cut_off = !self.append(length)?;
                return Ok((!self.cut_off).then_some(body_at));
            }
        }
        Err(Fault::Corrupt("its length does not end"))
    }

    /// Adds bytes to `record`, and says whether there were enough.
    fn append(&mut self, bytes: usize) -> io::Result<bool> {
        let mut part = self.input.by_ref().take(bytes as u64);
        Ok(part.read_to_end(&mut self.record)? == bytes)
    }

    fn rest_is_zero(&mut self) -> io::Result<bool> {
        loop {
            let block = self.input.fill_buf()?;
            if block.is_empty() || block.iter().any(|&byte| byte != 0) {
                return Ok(block.is_empty());
            }
            let length = block.len();
            self.input.consume(length);
        }
    }
}
