//! What Perfetto has no field for, as text entries of a metadata packet.

use super::FORMAT_VERSION;
use super::wire::Wire;
use crate::event::{Process, Report, TrackId};

/// Starts every entry's name.
pub(crate) const PREFIX: &str = "rocfetto.";
pub(crate) const FORMAT: &str = "format";
/// The track of the process that the bundle speaks of, in decimal.
pub(crate) const PROCESS: &str = "process";
pub(crate) const HOST: &str = "host";
pub(crate) const RANK: &str = "rank";
pub(crate) const REALTIME_OFFSET: &str = "realtime_offset_ns";
/// Marks the last bundle of a process, and holds its report as one line for people. The report's
/// numbers follow under their own names.
pub(crate) const FINISHED: &str = "finished";
/// Followed by a serial number. Holds count, stream (or nothing) and name, with tabs between.
pub(crate) const MISSING: &str = "missing.";

fn entry(bundle: &mut impl Wire, name: &str, value: impl ToString) {
    bundle.message(2, |entry| {
        entry.bytes(1, format!("{PREFIX}{name}").as_bytes());
        entry.bytes(2, value.to_string().as_bytes());
    });
}

pub(super) fn write_process(packet: &mut impl Wire, track: TrackId, process: &Process) {
    packet.message(5, |bundle| {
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
    packet.message(5, |bundle| {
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
