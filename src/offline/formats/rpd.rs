//! The database of rpd, the tracer of ROCm's rocmProfileData.

use std::io;

use super::database::{Database, SqlRow};
use super::left_out::{BAD_EVENTS, IMPOSSIBLE_TIMES};
use super::recording::{Clock, Entry, Recording, Row, Times};
use super::vocabulary;
use crate::event::{Unit, argument, category};
use crate::offline::builder::SpanArgs;

/// The function's name on a roctx range or mark, whose text is in its arguments.
const MARKER: &str = "UserMarker";

pub(super) fn read(database: &Database) -> io::Result<Recording> {
    let mut recording = Recording::new(Clock::SinceBoot);
    calls(database, &mut recording)?;
    work(database, &mut recording)?;
    if database.has("rocpd_monitor") {
        monitors(database, &mut recording)?;
    }
    let left_out = &mut recording.left_out;
    database.leave_out("rocpd_counter", "values of hardware counters", left_out)?;
    database.leave_out("rocpd_stackframe", "stack frames", left_out)?;
    Ok(recording)
}

/// The row's id, start and end are its first columns. A row that is of no use is counted.
fn times(
    row: &SqlRow<'_>,
    table: &str,
    is_whole: bool,
    recording: &mut Recording,
) -> Option<Times> {
    let place = || format!("row {} of {table}", row.text(0));
    let Some((start, end)) = row.number(1).zip(row.number(2)).filter(|_| is_whole) else {
        recording.left_out.add_fault(BAD_EVENTS, place);
        return None;
    };
    let times = Times::new(start, end);
    if times.is_none() {
        recording.left_out.add_fault(IMPOSSIBLE_TIMES, place);
    }
    times
}

fn calls(database: &Database, recording: &mut Recording) -> io::Result<()> {
    // From version 3 on, arguments have a table of their own.
    let texts = match database.has("rocpd_ustring") {
        true => "rocpd_ustring",
        false => "rocpd_string",
    };
    let query = format!(
        "SELECT a.id, a.start, a.end, a.pid, a.tid, n.string, t.string FROM rocpd_api a
         LEFT JOIN rocpd_string n ON n.id = a.apiName_id LEFT JOIN {texts} t ON t.id = a.args_id"
    );
    database.each_row(&query, |row| {
        let ids = row.number(3).zip(row.number(4));
        let times = times(
            row,
            "rocpd_api",
            ids.is_some() && !row.is_null(5),
            recording,
        );
        let Some(((pid, tid), times)) = ids.zip(times) else {
            return Ok(());
        };
        let (function, details) = (row.text(5), row.text(6));
        let mut args = SpanArgs::default();
        let (category, name) = if function == MARKER {
            (category::MARKER_API, details)
        } else {
            args.push_number(argument::CORR_ID, row.number(0));
            if !details.is_empty() {
                args.push_text("args", details);
            }
            (vocabulary::host_category(&function), function)
        };
        let entry = Entry {
            row: Row::Thread(tid),
            times,
            category: category.into(),
            name,
            args,
        };
        let process = recording.process(pid)?;
        recording.add(process, entry)
    })
}

fn work(database: &Database, recording: &mut Recording) -> io::Result<()> {
    let (size, copies) = match database.has("rocpd_copyapi") {
        true => ("c.size", "LEFT JOIN rocpd_copyapi c ON c.api_ptr_id = a.id"),
        false => ("NULL", ""),
    };
    let query = format!(
        "SELECT o.id, o.start, o.end, o.gpuId, o.queueId, k.string, d.string, a.id, a.pid, {size}
         FROM rocpd_op o
         LEFT JOIN rocpd_string k ON k.id = o.opType_id
         LEFT JOIN rocpd_string d ON d.id = o.description_id
         LEFT JOIN (SELECT op_id, min(api_id) AS api_id FROM rocpd_api_ops GROUP BY op_id) l
             ON l.op_id = o.id
         LEFT JOIN rocpd_api a ON a.id = l.api_id {copies}"
    );
    database.each_row(&query, |row| {
        let gpu = row.number(3).and_then(|gpu| gpu.try_into().ok());
        let place = gpu.zip(row.number(4));
        let times = times(
            row,
            "rocpd_op",
            place.is_some() && !row.is_null(5),
            recording,
        );
        let Some(((gpu, queue), times)) = place.zip(times) else {
            return Ok(());
        };
        let (kind, description) = (row.text(5), row.text(6));
        let (category, name) = vocabulary::work(&kind, &description);
        let mut args = SpanArgs::default();
        args.push_number(argument::CORR_ID, row.number(7));
        if category == category::MEMORY_COPY {
            let bytes = row.number(9).filter(|&bytes| bytes > 0);
            args.push_number(argument::COPY_BYTES, bytes);
        }
        let process = match row.number(8) {
            Some(pid) => recording.process(pid)?,
            None => recording.main_process()?,
        };
        let entry = Entry {
            row: Row::Queue(gpu, queue),
            times,
            category: category.into(),
            name: name.into(),
            args,
        };
        recording.add(process, entry)
    })
}

/// Clocks and the like. They number the GPUs in another way than work does, so they stay apart.
fn monitors(database: &Database, recording: &mut Recording) -> io::Result<()> {
    let query = "SELECT id, start, value, monitorType, deviceType, deviceId FROM rocpd_monitor";
    database.each_row(query, |row| {
        let Some((time, value)) = row.number(1).zip(row.text(2).parse().ok()) else {
            let place = || format!("row {} of rocpd_monitor", row.text(0));
            recording.left_out.add_fault(BAD_EVENTS, place);
            return Ok(());
        };
        let name = format!("{} of {} {}", row.text(3), row.text(4), row.text(5));
        let process = recording.main_process()?;
        recording.sample(process, Row::Counter(None, name, Unit::Count), time, value)
    })
}
