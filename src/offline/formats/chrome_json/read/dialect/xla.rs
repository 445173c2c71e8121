//! The JSON that JAX and xprof make of XLA's profiles.
//!
//! A GPU's work is on its rows `Stream #N`. Its other rows, such as `XLA Ops`, show the same work
//! again under other names, so they are drawn over it and are not work.

use std::io;

use rustc_hash::FxHashMap;

use super::process_name;
use crate::event::{Unit, argument, category};
use crate::offline::builder::SpanArgs;
use crate::offline::decimal;
use crate::offline::formats::chrome_json::read::layout::PidLayout;
use crate::offline::formats::chrome_json::read::raw_event::RawEvent;
use crate::offline::formats::deferred::Deferred;
use crate::offline::formats::recording::{Clock, Entry, Recording, Row};
use crate::offline::formats::vocabulary;

const GPU: &str = "/device:GPU:";
const HOST: &str = "/host:CPU";
/// On the range that `StepTraceAnnotation` makes.
const STEP: &str = "step_num";
const CORRELATION: &str = "correlation_id";

/// The host and the GPU in a process's name such as `node1 /device:GPU:0 (pid 1)`.
pub(super) fn gpu_named(name: &str) -> Option<(&str, u16)> {
    let (host, number) = name.split_once(GPU)?;
    Some((host, leading_number(number)?.try_into().ok()?))
}

fn leading_number(text: &str) -> Option<u64> {
    text.split(|letter: char| !letter.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}

/// What has to be known of the whole file to read an event.
#[derive(Default)]
pub(super) struct Survey {
    has_step_ranges: bool,
}

impl Survey {
    pub(super) fn note(&mut self, event: &RawEvent) {
        self.has_step_ranges |= event.args.has(STEP);
    }
}

pub(super) fn read(
    events: Deferred<RawEvent>,
    survey: &Survey,
    names: &PidLayout,
) -> io::Result<Recording> {
    let host_pids: FxHashMap<_, u64> = (names.process_names())
        .filter_map(|(pid, name)| Some((name.split_once(HOST)?.0, decimal::whole(pid)?)))
        .collect();
    let mut recording = Recording::new(Clock::Unknown);
    events.replay(|_, mut event| {
        let Some(times) = event.times(&mut recording.left_out) else {
            return Ok(());
        };
        let gpu = gpu_named(process_name(names, &event));
        let pid = match gpu {
            Some((host, _)) => host_pids.get(host).copied(),
            None => decimal::whole(&event.pid),
        };
        let gpu = gpu.map(|gpu| gpu.1);
        let process = recording.process(pid.unwrap_or(0))?;
        if event.phase == "C" {
            for (name, value) in event.counters(&mut recording.left_out) {
                recording.sample(
                    process,
                    Row::Counter(gpu, name, Unit::Count),
                    times.start,
                    value,
                )?;
            }
            return Ok(());
        }
        let row_name = names.given_name(&event.pid, Some(&event.tid));
        let correlation = event.args.take_whole(CORRELATION);
        let tid = decimal::whole(&event.tid).unwrap_or(0);
        let (row, category, name) = match gpu {
            Some(gpu) => on_gpu(gpu, tid, row_name.unwrap_or_default(), &mut event, survey),
            None => {
                let (category, name) = on_host(&event, correlation.is_some());
                let row = Row::Thread(tid);
                row_name.map_or(Ok(()), |name| recording.name_row(process, &row, name))?;
                (row, category, name.into())
            }
        };
        event.args.push_number(argument::CORR_ID, correlation);
        let entry = Entry {
            row,
            times,
            category: category.into(),
            name,
            args: event.args,
        };
        recording.add(process, entry)
    })?;
    Ok(recording)
}

fn on_host(event: &RawEvent, has_correlation: bool) -> (&'static str, &str) {
    if has_correlation {
        (category::HIP_API, &event.name)
    } else if event.args.has(STEP) {
        (category::MARKER_API, &event.name)
    } else if let Some(frame) = event.name.strip_prefix('$') {
        ("python_function", frame)
    } else {
        (vocabulary::host_category(&event.name), &event.name)
    }
}

fn on_gpu(
    gpu: u16,
    tid: u64,
    row_name: &str,
    event: &mut RawEvent,
    survey: &Survey,
) -> (Row, &'static str, String) {
    let stream = row_name
        .strip_prefix("Stream #")
        .map(|rest| leading_number(rest).unwrap_or(tid));
    let copy = ["memcpy_details", "memset_details"]
        .into_iter()
        .find_map(|key| event.args.text(key));
    let is_kernel = event.args.has("kernel_details");
    let RawEvent { name, args, .. } = event;
    let stream = stream.or((is_kernel || copy.is_some()).then_some(tid));
    let Some(stream) = stream else {
        let row = Row::Other(Some(gpu), row_name.into());
        // Where the host has the steps too, they would count twice.
        if row_name != "Steps" || survey.has_step_ranges {
            return (row, category::MARKER_PROJECTION, name.clone());
        }
        let word = if name.parse::<u64>().is_ok() {
            "step "
        } else {
            ""
        };
        return (row, category::MARKER_API, format!("{word}{name}"));
    };
    let row = Row::Stream(gpu, stream);
    if !is_kernel && (copy.is_some() || name.starts_with("Memcpy") || name.starts_with("Memset")) {
        push_copy_bytes(&copy.unwrap_or_default(), args);
        return (
            row,
            category::MEMORY_COPY,
            vocabulary::copy_name(name).into(),
        );
    }
    (
        row,
        category::KERNEL_DISPATCH,
        vocabulary::kernel_name(name).into(),
    )
}

/// From details such as `kind_src:pinned kind_dst:device size:4096 dest:0 async:1`.
fn push_copy_bytes(details: &str, args: &mut SpanArgs) {
    let size = |word: &str| {
        (word
            .strip_prefix("size:")
            .or(word.strip_prefix("num_bytes:")))?
        .parse()
        .ok()
    };
    let bytes = details.split(' ').find_map(size);
    args.push_number(argument::COPY_BYTES, bytes.filter(|&bytes| bytes > 0));
}
