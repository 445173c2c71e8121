//! The Perfetto traces of rocprofv3's `-f pftrace`, and of `rocpd convert`.
//!
//! The event that begins a slice has all of its record in annotations, its end included. So neither
//! the events that end slices nor their tracks and flows are needed.

mod messages;
mod names;
mod tracks;

use std::io::{self, BufRead, BufReader, Read};

use prost::Message;

use super::record::{Domain, Field, Record};
use super::run::Run;
use crate::event::Sink;
use crate::offline::formats::left_out::BAD_EVENTS;
use crate::offline::formats::{Format, Input, Omissions, is_cut_off, limits, unsupported};
use crate::perfetto::chunk::PACKET_TAG;
use messages::{Packet, TrackEvent};
use names::{Names, Table};
use tracks::Tracks;

/// Values of `TrackEvent.type`.
const BEGIN: u64 = 1;
const INSTANT: u64 = 3;
const COUNTER: u64 = 4;
/// `BUILTIN_CLOCK_BOOTTIME`, which the records have too.
const BOOT_CLOCK: u32 = 6;

pub(crate) struct Pftrace;

impl Format for Pftrace {
    /// The tag is also a line break, but text has no such bytes after it.
    fn recognises(&self, start: &[u8]) -> bool {
        matches!(start, [PACKET_TAG, ..]) && start.iter().take(256).any(|&byte| byte < b'\t')
    }

    fn is_shown_by_perfetto(&self) -> bool {
        true
    }

    fn read(&self, input: Input<'_>, sink: &mut dyn Sink) -> io::Result<Omissions> {
        let mut reader = Reader {
            run: Run::new(),
            names: Names::default(),
            tracks: Tracks::default(),
            position: 0,
            has_records: false,
        };
        let outcome = is_cut_off(reader.packets(&mut BufReader::new(input.bytes)));
        if !reader.has_records {
            return Err(unsupported::refusal(
                "a Perfetto trace with no events of rocfetto or rocprofv3",
                "open it at ui.perfetto.dev, or have its tool write rocpd or Chrome JSON",
            ));
        }
        reader.run.recording.finish("the trace", outcome?, sink)
    }
}

struct Reader {
    run: Run,
    names: Names,
    tracks: Tracks,
    /// Where the packet in hand starts.
    position: u64,
    has_records: bool,
}

impl Reader {
    fn packets(&mut self, input: &mut impl BufRead) -> io::Result<()> {
        let mut bytes = Vec::new();
        while !input.fill_buf()?.is_empty() {
            let head_bytes = self.read_packet(input, &mut bytes)?;
            match Packet::decode(&bytes[..]) {
                Ok(packet) => self.packet(packet)?,
                Err(_) => {
                    let fault = || format!("the packet at byte {} does not decode", self.position);
                    self.run.recording.left_out.add_fault(BAD_EVENTS, fault);
                }
            }
            self.position += (head_bytes + bytes.len()) as u64;
        }
        Ok(())
    }

    /// Fills `body`, and returns the size of the tag and length before it.
    fn read_packet(&self, input: &mut impl Read, body: &mut Vec<u8>) -> io::Result<usize> {
        let mut head = [0; 6];
        let mut filled = 2;
        input.read_exact(&mut head[..filled])?;
        while head[filled - 1] >= 0x80 && filled < head.len() {
            input.read_exact(&mut head[filled..=filled])?;
            filled += 1;
        }
        let corrupt = |cause: &str| {
            limits::refusal(format!(
                "the trace is corrupt at byte {}: {cause}",
                self.position
            ))
        };
        let length = prost::decode_length_delimiter(&head[1..filled]).ok();
        let length = length.filter(|_| head[0] == PACKET_TAG);
        let length = length.ok_or_else(|| corrupt("no packet starts there"))?;
        if length > limits::RECORD_BYTES {
            let limit = limits::RECORD_BYTES >> 20;
            return Err(corrupt(&format!(
                "a packet is past the limit of {limit} MiB"
            )));
        }
        body.resize(length, 0);
        input.read_exact(body)?;
        Ok(filled)
    }

    fn packet(&mut self, mut packet: Packet) -> io::Result<()> {
        self.names.update(&mut packet)?;
        if let Some(track) = packet.track.take() {
            self.tracks.describe(track, &mut self.run.recording)?;
        }
        match &packet.event {
            Some(event) if matches!(event.kind, BEGIN | INSTANT) => {
                self.slice(packet.sequence, event)
            }
            Some(event) if event.kind == COUNTER => {
                let time = (packet.clock == BOOT_CLOCK).then_some(packet.timestamp);
                self.tracks.sample(event, time, &mut self.run.recording)
            }
            _ => Ok(()),
        }
    }

    fn slice(&mut self, sequence: u32, event: &TrackEvent) -> io::Result<()> {
        let text = |table, inline: Option<&Vec<u8>>, id: u64| {
            let bytes = inline
                .map(|it| &it[..])
                .or(self.names.get(sequence, table, id));
            bytes.map(String::from_utf8_lossy).map(String::from)
        };
        let category_id = event.category_ids.first().copied().unwrap_or(0);
        let category = text(Table::Categories, event.categories.first(), category_id);
        let category = category.unwrap_or_default();
        let name = text(Table::Names, event.name.as_ref(), event.name_id);

        let mut record = Record::new(Domain::named(&category), String::new());
        // rocprof-sys annotates its slices with their times too, but not with this.
        let mut has_delta = false;
        for annotation in &event.annotations {
            let key = text(Table::Keys, annotation.name.as_ref(), annotation.name_id);
            let key = key.unwrap_or_default();
            has_delta |= key == "delta_ns";
            let number = (annotation.unsigned).or(annotation.signed.map(|number| number as u64));
            match (field_named(&key), number) {
                (Some(field), Some(number)) => record.set(field, number),
                (Some(field), None) => {
                    record.parse(field, &key, &String::from_utf8_lossy(&annotation.text))
                }
                (None, _) => {}
            }
        }
        if !has_delta {
            (self.run.recording.left_out).add_named("events of category", &category);
            return Ok(());
        }
        self.has_records = true;
        match name.filter(|_| !category.is_empty()) {
            Some(name) => record.name = name,
            None => record.fault = Some("its name or category is not in the file".into()),
        }
        let process = (self.tracks).process_of(event.track, &mut self.run.recording)?;
        let place = || format!("the packet at byte {}", self.position);
        self.run.add(process, record, place)
    }
}

fn field_named(key: &str) -> Option<Field> {
    Some(match key {
        "begin_ns" => Field::Start,
        "end_ns" => Field::End,
        "tid" => Field::Thread,
        "corr_id" => Field::Correlation,
        "stream_ID" | "stream_id" => Field::Stream,
        "queue" => Field::Queue,
        "agent" => Field::Agent,
        "src_agent" => Field::Source,
        "dst_agent" => Field::Destination,
        "copy_bytes" => Field::Bytes,
        "grid_size" => Field::GridX,
        "workgroup_size" => Field::WorkgroupX,
        "LDS_Block_Size" | "group_segment_size" => Field::LdsBytes,
        "Scratch_Size" | "private_segment_size" => Field::ScratchBytes,
        "VGPR_Count" => Field::Vgprs,
        "Accum_VGPR_Count" => Field::AccumVgprs,
        "SGPR_Count" => Field::Sgprs,
        _ => return None,
    })
}
