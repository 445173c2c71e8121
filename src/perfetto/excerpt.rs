//! Makes a sound trace of a stretch of chunks whose beginning is gone.
//!
//! Most chunks are copied as they are. Left out are chunks whose group began earlier, and arrows
//! whose launch is not there. The reports of each process are summed into one.

use std::collections::BTreeMap;
use std::io::{self, Write};

use rustc_hash::FxHashMap;

use super::chunk::{self, ChunkHead, Chunker, Effort, TraceId};
use super::field::{event, legacy_event, packet, trace};
use super::inflate::Inflater;
use super::metadata::{self, Bundle};
use super::wire::{Damage, FieldValue, Wire, take_field};
use crate::event::{FlowId, FlowSet, Report, TrackId};

const NO_CHUNK: Damage = Damage("it is no chunk of ours");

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
        let (head, inflated) = inflate(chunk)?;
        let packets = inflated.packets();
        if head.starts_group {
            let first =
                messages(packets, trace::PACKET).find_map(|packet| bundle_in(packet)?.track);
            let process = first.ok_or(NO_CHUNK)?;
            self.owners.insert(head.sequence, process);
        }
        let owner = self.owners.get(&head.sequence).copied();
        let Some(process) = owner.filter(|owner| admits(*owner)) else {
            return Ok(None);
        };
        let own = self.processes.entry(process).or_default();
        own.has_end_marker = false;
        let mut may_dangle = false;
        for packet in messages(packets, trace::PACKET) {
            for (number, value, _) in messages(packet, packet::TRACK_EVENT).flat_map(fields) {
                if let (event::FLOW_ID, FieldValue::Fixed64(id)) = (number, value) {
                    self.launched.insert(FlowId(id));
                }
                may_dangle |= dangles(number, value, &self.launched);
            }
            if let Some(report) = report_in(packet) {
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
        let (head, inflated) = inflate(chunk)?;
        let packets = inflated.packets();
        let report = &mut self.processes.entry(verdict.process).or_default().report;
        let mut mended = Vec::with_capacity(packets.len());
        for packet in messages(packets, trace::PACKET).filter(|packet| report_in(packet).is_none())
        {
            mended.message(trace::PACKET, |out| {
                for (number, value, bytes) in fields(packet) {
                    let (packet::TRACK_EVENT, FieldValue::Bytes(event)) = (number, value) else {
                        out.extend_from_slice(bytes);
                        continue;
                    };
                    out.message(packet::TRACK_EVENT, |out| {
                        for (number, value, bytes) in fields(event) {
                            if dangles(number, value, &self.launched) {
                                report.unlinked += 1;
                            } else {
                                out.extend_from_slice(bytes);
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
                packets.message(trace::PACKET, |packet| {
                    metadata::write_report(packet, track, &process.report);
                    packet.uint(packet::SEQUENCE_ID, sequence.into());
                });
                self.write_chunk(&packets, sequence, true)?;
            }
            total.absorb(process.report);
        }
        self.out.flush()?;
        Ok(total)
    }
}

fn inflate(chunk: &[u8]) -> Result<(ChunkHead, Inflater), Damage> {
    let head = ChunkHead::parse(chunk).ok_or(NO_CHUNK)?;
    let body = messages(chunk, trace::PACKET).next().ok_or(NO_CHUNK)?;
    let mut inflater = Inflater::new();
    if !inflater.inflate(body)? {
        return Err(NO_CHUNK);
    }
    Ok((head, inflater))
}

/// Whether this field of a track event ends an arrow that nothing starts.
fn dangles(number: u32, value: FieldValue<'_>, launched: &FlowSet) -> bool {
    let (event::LEGACY_EVENT, FieldValue::Bytes(legacy)) = (number, value) else {
        return false;
    };
    fields(legacy).any(|field| {
        matches!(field, (legacy_event::BIND_ID, FieldValue::Varint(id), _) if !launched.contains(FlowId(id)))
    })
}

fn bundle_in(packet: &[u8]) -> Option<Bundle> {
    Bundle::read(messages(packet, packet::METADATA_BUNDLE).next()?).ok()
}

fn report_in(packet: &[u8]) -> Option<Report> {
    bundle_in(packet)?.report
}

/// Each field's number, its value, and its bytes with the tag. It ends early at bytes that make no
/// sense, which a chunk's checksum has ruled out.
fn fields(mut rest: &[u8]) -> impl Iterator<Item = (u32, FieldValue<'_>, &[u8])> {
    std::iter::from_fn(move || {
        let start = rest;
        let (number, value) = take_field(&mut rest).ok()?;
        Some((number, value, &start[..start.len() - rest.len()]))
    })
}

/// The messages in the fields with this number.
fn messages(message: &[u8], wanted: u32) -> impl Iterator<Item = &[u8]> {
    fields(message).filter_map(move |field| match field {
        (number, FieldValue::Bytes(body), _) if number == wanted => Some(body),
        _ => None,
    })
}
