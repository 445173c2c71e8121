//! The results.json of rocprof v1. Its pids are sections, such as `CPU HIP API` and `GPU0`. The true
//! process, thread and times of an event are in its arguments.

use std::io;
use std::mem::take;

use super::flows::Flows;
use super::{gpu_named, process_name};
use crate::event::{argument, category};
use crate::offline::builder::SpanArgs;
use crate::offline::decimal;
use crate::offline::formats::chrome_json::read::layout::PidLayout;
use crate::offline::formats::chrome_json::read::raw_event::RawEvent;
use crate::offline::formats::deferred::Deferred;
use crate::offline::formats::left_out::IMPOSSIBLE_TIMES;
use crate::offline::formats::recording::{Clock, Entry, Recording, Row, Times};
use crate::offline::formats::vocabulary;

pub(super) const START: &str = "BeginNs";
/// Work has this if HIP reported it. A kernel that rocprof saw in its queue has `gpu-id`.
const HIP_DEVICE: &str = "dev-id";
const BARRIER: &str = "<barrier packet>";

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Host(&'static str),
    Copies,
    Kernels,
}

impl Section {
    /// Some releases put a number before the name.
    fn named(name: &str) -> Option<Self> {
        Some(
            match name.trim_start_matches(|it: char| it.is_ascii_digit() || it == ' ') {
                "CPU HIP API" => Self::Host(category::HIP_API),
                "CPU HSA API" => Self::Host(category::HSA_API),
                "Markers and Ranges" => Self::Host(category::MARKER_API),
                "COPY" => Self::Copies,
                name if name.starts_with("GPU") => Self::Kernels,
                _ => return None,
            },
        )
    }
}

pub(super) fn is_section(name: &str) -> bool {
    Section::named(name).is_some()
}

/// What has to be known of the whole file to read an event.
#[derive(Default)]
pub(super) struct Survey {
    /// With HSA traced as well, the same kernels and copies are there a second time.
    has_hip_work: bool,
    lowest_gpu: Option<u16>,
}

impl Survey {
    pub(super) fn note(&mut self, event: &RawEvent) {
        self.has_hip_work |= event.args.has(HIP_DEVICE);
        self.lowest_gpu = self.lowest_gpu.into_iter().chain(gpu_of(&event.args)).min();
    }
}

fn gpu_of(args: &SpanArgs) -> Option<u16> {
    args.whole(HIP_DEVICE).or_else(|| args.whole("gpu-id"))
}

pub(super) fn read(
    events: Deferred<RawEvent>,
    survey: &Survey,
    names: &PidLayout,
) -> io::Result<Recording> {
    let mut recording = Recording::new(Clock::SinceBoot);
    let mut flows = Flows::default();
    events.replay(|_, mut event| {
        let Some(shown) = event.times(&mut recording.left_out) else {
            return Ok(());
        };
        if flows.flow(&event, shown.start)? {
            return Ok(());
        }
        let mut args = take(&mut event.args);
        let exact = args.take_whole(START).zip(args.take_whole("EndNs"));
        let Some(times) = exact.and_then(|(start, end)| Times::new(start, end)) else {
            recording.left_out.add(IMPOSSIBLE_TIMES, 1);
            return Ok(());
        };
        let process = match args.take_whole("pid") {
            Some(pid) => recording.process(pid)?,
            None => recording.main_process()?,
        };
        let thread = args.take_whole("tid").or(decimal::whole(&event.tid));
        let repeated = ["Name", "KernelName", "DurationNs"];
        args.0.retain(|(key, _)| !repeated.contains(&key.as_str()));

        let section_name = process_name(names, &event);
        let section = Section::named(section_name)
            .unwrap_or(Section::Host(vocabulary::host_category(&event.name)));
        let (category, name) = match section {
            Section::Host(category) => (category, &*event.name),
            _ if survey.has_hip_work && !args.has(HIP_DEVICE) => {
                (recording.left_out).add("HSA's second record of work that HIP reported", 1);
                return Ok(());
            }
            Section::Copies => (category::MEMORY_COPY, vocabulary::copy_name(&event.name)),
            Section::Kernels if event.name.contains(BARRIER) => (category::BARRIER, "Barrier"),
            Section::Kernels => (
                category::KERNEL_DISPATCH,
                vocabulary::kernel_name(&event.name),
            ),
        };
        let row = match section {
            Section::Host(_) => {
                push_handles(&mut args);
                Row::Thread(thread.unwrap_or(0))
            }
            _ => {
                let gpu = gpu_of(&args)
                    .or(gpu_named(section_name))
                    .or(survey.lowest_gpu);
                row_of_work(gpu.unwrap_or(0), &args)
            }
        };
        let entry = Entry {
            row,
            times,
            category: category.into(),
            name: name.into(),
            args,
        };
        match section {
            Section::Host(category::HIP_API | category::HSA_API) => {
                flows.call(&event, shown, process, entry)
            }
            Section::Host(_) => recording.add(process, entry),
            _ => flows.work(&event, shown, Some(process), entry),
        }
    })?;
    flows.finish(&mut recording)?;
    Ok(recording)
}

fn row_of_work(gpu: u16, args: &SpanArgs) -> Row {
    match (args.whole("stream-id"), args.whole("queue-id")) {
        (Some(stream), _) => Row::Stream(gpu, stream),
        (None, Some(queue)) => Row::Queue(gpu, queue),
        (None, None) => Row::Work(gpu, "Copies".into()),
    }
}

/// A call's parameters are one text, such as `( event(0x5a10) stream(2))`.
fn push_handles(args: &mut SpanArgs) {
    let text = args.text("args").unwrap_or_default();
    let number = |start: &str| decimal::unsigned(text.split_once(start)?.1.split_once(')')?.0);
    // Older releases have the stream's address here, and not its number.
    let stream = number(" stream(").filter(|&stream| u16::try_from(stream).is_ok());
    let event = number(" event(");
    args.push_number(argument::STREAM, stream);
    args.push_pointer(argument::EVENT, event);
}
