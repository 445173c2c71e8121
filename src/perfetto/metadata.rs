//! What Perfetto has no field for, as text entries of a metadata packet.

use std::str::FromStr;

use super::wire::{Damage, FieldValue, Wire, take_field};
use super::{FORMAT_VERSION, field};
use crate::event::{MissingWork, Process, Report, TrackId};

/// Starts every entry's name.
const PREFIX: &str = "rocfetto.";
const FORMAT: &str = "format";
/// The track of the process that the bundle speaks of, in decimal.
const PROCESS: &str = "process";
const HOST: &str = "host";
const RANK: &str = "rank";
const REALTIME_OFFSET: &str = "realtime_offset_ns";
/// Marks the last bundle of a process, and holds its report as one line for people. The report's
/// numbers follow under their own names.
const FINISHED: &str = "finished";
/// Followed by a serial number. Holds count, stream (or nothing) and name, with tabs between.
const MISSING: &str = "missing.";

const BAD_ENTRY: Damage = Damage("a metadata entry makes no sense");

fn entry(bundle: &mut impl Wire, name: &str, value: impl ToString) {
    bundle.message(field::bundle::ENTRY, |entry| {
        entry.bytes(
            field::bundle_entry::NAME,
            format!("{PREFIX}{name}").as_bytes(),
        );
        entry.bytes(field::bundle_entry::VALUE, value.to_string().as_bytes());
    });
}

pub(super) fn write_process(packet: &mut impl Wire, track: TrackId, process: &Process) {
    packet.message(field::packet::METADATA_BUNDLE, |bundle| {
        entry(bundle, FORMAT, FORMAT_VERSION);
        entry(bundle, PROCESS, track.0);
        entry(bundle, HOST, &process.host);
        if let Some(rank) = process.rank {
            entry(bundle, RANK, rank);
        }
        if let Some(offset) = process.realtime_offset {
            entry(bundle, REALTIME_OFFSET, offset);
        }
    });
}

pub(super) fn write_report(packet: &mut impl Wire, track: TrackId, report: &Report) {
    packet.message(field::packet::METADATA_BUNDLE, |bundle| {
        entry(bundle, PROCESS, track.0);
        entry(bundle, FINISHED, report);
        for (name, value) in report.clone().fields() {
            entry(bundle, name, value);
        }
        for (serial, work) in report.missing.iter().enumerate() {
            let stream = work
                .stream
                .map(|stream| stream.to_string())
                .unwrap_or_default();
            let value = format!("{}\t{stream}\t{}", work.count, work.name);
            entry(bundle, &format!("{MISSING}{serial}"), value);
        }
    });
}

/// A bundle as it was read: the start of a process, or its end.
#[derive(Default)]
pub(super) struct Bundle {
    pub(super) format: u64,
    pub(super) track: Option<TrackId>,
    /// Without its pid and command, which its descriptor has.
    pub(super) process: Process,
    pub(super) report: Option<Report>,
}

impl Bundle {
    /// Of a bundle in a newer format, only that format is read.
    pub(super) fn read(mut bytes: &[u8]) -> Result<Self, Damage> {
        let mut bundle = Self::default();
        let mut report = Report::default();
        let mut is_finished = false;
        while !bytes.is_empty() && bundle.format <= FORMAT_VERSION.into() {
            let (field::bundle::ENTRY, FieldValue::Bytes(entry)) = take_field(&mut bytes)? else {
                continue;
            };
            let (name, value) = read_entry(entry)?;
            match name.strip_prefix(PREFIX) {
                None => {}
                Some(FORMAT) => bundle.format = number(value)?,
                Some(PROCESS) => bundle.track = Some(TrackId(number(value)?)),
                Some(HOST) => bundle.process.host = value.into(),
                Some(RANK) => bundle.process.rank = Some(number(value)?),
                Some(REALTIME_OFFSET) => bundle.process.realtime_offset = Some(number(value)?),
                Some(FINISHED) => is_finished = true,
                Some(name) if name.starts_with(MISSING) => {
                    report.missing.push(missing_work(value)?)
                }
                Some(name) => {
                    let mut counts = report.fields().into_iter();
                    if let Some((_, count)) = counts.find(|(known, _)| *known == name) {
                        *count = number(value)?;
                    }
                }
            }
        }
        bundle.report = is_finished.then_some(report);
        Ok(bundle)
    }
}

/// Its name and its value.
fn read_entry(mut entry: &[u8]) -> Result<(&str, &str), Damage> {
    let text = |bytes| str::from_utf8(bytes).map_err(|_| BAD_ENTRY);
    let mut name = "";
    let mut value = "";
    while !entry.is_empty() {
        match take_field(&mut entry)? {
            (field::bundle_entry::NAME, FieldValue::Bytes(bytes)) => name = text(bytes)?,
            (field::bundle_entry::VALUE, FieldValue::Bytes(bytes)) => value = text(bytes)?,
            _ => {}
        }
    }
    Ok((name, value))
}

fn number<T: FromStr>(text: &str) -> Result<T, Damage> {
    text.parse().map_err(|_| BAD_ENTRY)
}

fn missing_work(text: &str) -> Result<MissingWork, Damage> {
    let (count, rest) = text.split_once('\t').ok_or(BAD_ENTRY)?;
    let (stream, name) = rest.split_once('\t').ok_or(BAD_ENTRY)?;
    Ok(MissingWork {
        name: name.into(),
        stream: (!stream.is_empty()).then(|| number(stream)).transpose()?,
        count: number(count)?,
    })
}
