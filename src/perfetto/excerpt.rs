//! Makes a sound trace of a stretch of chunks whose beginning is gone.
//!
//! Most chunks are copied as they are. Left out are chunks whose group began earlier, and arrows
//! whose launch is not there. The reports of each process are summed into one.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};

use flate2::read::ZlibDecoder;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::chunk::{self, ChunkHead, Chunker, Effort, TraceId};
use super::metadata;
use super::wire::{Wire, take_varint};
use crate::event::{FlowId, MissingWork, Report, TrackId};

/// Far more than the encoder puts in a chunk.
pub(crate) const MAX_CHUNK_BYTES: u64 = 32 << 20;

// Field numbers of `proto/trace.proto`.
const PACKET: u32 = 1;
const METADATA: u32 = 5;
const SEQUENCE: u32 = 10;
const TRACK_EVENT: u32 = 11;
const DEFLATED: u32 = 50;
const LEGACY_EVENT: u32 = 6;
const BIND_ID: u32 = 8;
const FLOW_IDS: u32 = 47;

/// Flow ids, at about a bit each, since those of a process are consecutive.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct FlowSet(BTreeMap<u64, u64>);

impl FlowSet {
    pub(crate) fn insert(&mut self, flow: FlowId) {
        *self.0.entry(flow.0 / 64).or_default() |= 1 << (flow.0 % 64);
    }

    pub(crate) fn contains(&self, flow: FlowId) -> bool {
        let word = self.0.get(&(flow.0 / 64));
        word.is_some_and(|word| word & 1 << (flow.0 % 64) != 0)
    }

    /// Forgets the lowest ids, but none of the highest `count`.
    pub(crate) fn trim(&mut self, count: usize) {
        while self.0.len() > count / 64 + 1 {
            self.0.pop_first();
        }
    }
}

/// What is to be done with a chunk that belongs in the excerpt.
#[derive(Clone, Copy)]
pub(crate) struct ChunkVerdict {
    process: TrackId,
    needs_mending: bool,
}

#[derive(Default)]
struct ProcessReport {
    report: Report,
    /// Its last chunk has a report, so that the sum covers all its events.
    has_end_marker: bool,
}

/// Every chunk goes through [`Excerpt::survey`], and then those with a verdict through
/// [`Excerpt::copy`], in the same order.
pub(crate) struct Excerpt<W> {
    out: W,
    launched: FlowSet,
    owners: FxHashMap<u32, TrackId>,
    processes: BTreeMap<TrackId, ProcessReport>,
}

impl<W: Write> Excerpt<W> {
    pub(crate) fn new(mut out: W) -> io::Result<Self> {
        out.write_all(&TraceId::random().header())?;
        Ok(Self {
            out,
            launched: FlowSet::default(),
            owners: FxHashMap::default(),
            processes: BTreeMap::new(),
        })
    }

    /// `admits` is told whose chunk it is.
    pub(crate) fn survey(
        &mut self,
        chunk: &[u8],
        admits: impl FnOnce(TrackId) -> bool,
    ) -> io::Result<Option<ChunkVerdict>> {
        let (head, packets) = inflate(chunk)?;
        if head.starts_group {
            let first = contents(&packets, METADATA).find_map(parse_metadata);
            let (process, _) = first.ok_or_else(damaged)?;
            self.owners.insert(head.sequence, process);
        }
        let owner = self.owners.get(&head.sequence).copied();
        let Some(process) = owner.filter(|owner| admits(*owner)) else {
            return Ok(None);
        };
        let own = self.processes.entry(process).or_default();
        own.has_end_marker = false;
        let mut may_dangle = false;
        for field in fields(&packets).flat_map(|packet| fields(packet.body)) {
            if field.number == TRACK_EVENT {
                for field in fields(field.body) {
                    if field.number == FLOW_IDS {
                        self.launched.insert(FlowId(field.value));
                    }
                    may_dangle |= dangles(field, &self.launched);
                }
            } else if let Some(report) = report_in(field) {
                own.report.absorb(report);
                own.has_end_marker = true;
            }
        }
        Ok(Some(ChunkVerdict {
            process,
            needs_mending: may_dangle || own.has_end_marker,
        }))
    }

    pub(crate) fn copy(&mut self, chunk: &[u8], verdict: ChunkVerdict) -> io::Result<()> {
        if !verdict.needs_mending {
            return self.out.write_all(chunk);
        }
        let (head, packets) = inflate(chunk)?;
        let report = &mut self.processes.entry(verdict.process).or_default().report;
        let mut mended = Vec::with_capacity(packets.len());
        let is_report = |packet: &Field<'_>| fields(packet.body).find_map(report_in).is_some();
        for packet in fields(&packets).filter(|packet| !is_report(packet)) {
            mended.message(PACKET, |out| {
                for field in fields(packet.body) {
                    if field.number != TRACK_EVENT {
                        out.extend_from_slice(field.whole);
                        continue;
                    }
                    out.message(TRACK_EVENT, |event| {
                        for field in fields(field.body) {
                            match dangles(field, &self.launched) {
                                true => report.unlinked += 1,
                                false => event.extend_from_slice(field.whole),
                            }
                        }
                    });
                }
            });
        }
        self.write_chunk(&mended, head.sequence, head.starts_group)
    }

    fn write_chunk(&mut self, packets: &[u8], sequence: u32, starts: bool) -> io::Result<()> {
        if packets.is_empty() {
            return Ok(());
        }
        let mut chunker = Chunker::new(sequence, Effort::Quick);
        chunker.push(packets, starts)?;
        self.out.write_all(chunker.commit())
    }

    /// Writes the reports, and gives their sum.
    pub(crate) fn finish(mut self) -> io::Result<Report> {
        let mut total = Report::default();
        let sequence = chunk::random_sequence();
        for (track, process) in std::mem::take(&mut self.processes) {
            if process.has_end_marker {
                let mut packets = Vec::new();
                packets.message(PACKET, |packet| {
                    metadata::write_report(packet, track, &process.report);
                    packet.uint(SEQUENCE, sequence.into());
                });
                self.write_chunk(&packets, sequence, true)?;
            }
            total.absorb(process.report);
        }
        self.out.flush()?;
        Ok(total)
    }
}

fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "a chunk is damaged")
}

fn inflate(chunk: &[u8]) -> io::Result<(ChunkHead, Vec<u8>)> {
    let head = ChunkHead::parse(chunk).ok_or_else(damaged)?;
    let deflated = contents(chunk, DEFLATED).next().ok_or_else(damaged)?;
    let mut packets = Vec::new();
    let mut stream = ZlibDecoder::new(deflated).take(MAX_CHUNK_BYTES);
    stream.read_to_end(&mut packets).map_err(|_| damaged())?;
    Ok((head, packets))
}

/// Whether this field of a track event ends an arrow that nothing starts.
fn dangles(field: Field<'_>, launched: &FlowSet) -> bool {
    field.number == LEGACY_EVENT
        && fields(field.body).any(|id| id.number == BIND_ID && !launched.contains(FlowId(id.value)))
}

fn report_in(field: Field<'_>) -> Option<Report> {
    let bundle = (field.number == METADATA).then_some(field.body)?;
    parse_metadata(bundle)?.1
}

/// The process that a bundle speaks of, and its report if it has one.
fn parse_metadata(bundle: &[u8]) -> Option<(TrackId, Option<Report>)> {
    let (mut process, mut is_report, mut report) = (None, false, Report::default());
    for entry in fields(bundle) {
        let mut texts = fields(entry.body).map(|text| str::from_utf8(text.body).ok());
        let (name, value) = (texts.next()??, texts.next()??);
        match name.strip_prefix(metadata::PREFIX)? {
            metadata::PROCESS => process = value.parse().ok().map(TrackId),
            metadata::FINISHED => is_report = true,
            name if name.starts_with(metadata::MISSING) => {
                let mut columns = value.splitn(3, '\t');
                report.missing.push(MissingWork {
                    count: columns.next()?.parse().ok()?,
                    stream: columns.next()?.parse().ok(),
                    name: columns.next()?.into(),
                });
            }
            name => {
                let mut numbers = report.fields().into_iter();
                if let Some((_, number)) = numbers.find(|(known, _)| *known == name) {
                    *number = value.parse().ok()?;
                }
            }
        }
    }
    Some((process?, is_report.then_some(report)))
}

#[derive(Clone, Copy)]
struct Field<'a> {
    number: u32,
    /// Of a number.
    value: u64,
    /// Of a message or text.
    body: &'a [u8],
    /// With its tag.
    whole: &'a [u8],
}

/// Ends early at bytes that make no sense. A chunk's checksum has ruled those out.
fn fields(mut rest: &[u8]) -> impl Iterator<Item = Field<'_>> {
    std::iter::from_fn(move || {
        let start = rest;
        let tag = take_varint(&mut rest)?;
        let (value, body) = match tag & 7 {
            0 => (take_varint(&mut rest)?, &[][..]),
            1 => {
                let bytes = rest.split_off(..8)?.try_into().ok()?;
                (u64::from_le_bytes(bytes), &[][..])
            }
            2 => {
                let length = take_varint(&mut rest)?.try_into().ok()?;
                (0, rest.split_off(..length)?)
            }
            _ => return None,
        };
        Some(Field {
            number: (tag >> 3).try_into().ok()?,
            value,
            body,
            whole: &start[..start.len() - rest.len()],
        })
    })
}

/// The bodies of one field, in each of a run of packets.
fn contents(packets: &[u8], number: u32) -> impl Iterator<Item = &[u8]> {
    let all = fields(packets).flat_map(|packet| fields(packet.body));
    all.filter_map(move |field| (field.number == number).then_some(field.body))
}
