//! Another tool's trace, for readers that know the process and the row of each event.

mod memory;

use std::io;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::deferred::Deferred;
use super::left_out::{IMPOSSIBLE_TIMES, LeftOut};
use super::limits::{self, check_room, short};
use super::{FIRST_MADE_UP, Omissions};
use crate::event::{Process, Sink, TrackKind, Unit, argument, category};
use crate::offline::builder::{
    InputSpan, Layout, LayoutProcess, LayoutTrack, Shape, SpanArgs, TraceBuilder,
};

pub(super) use memory::{Agent, MemoryChange, MemoryOperation, Pool};

/// A start and an end in nanoseconds, in that order, that Perfetto can hold.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Times {
    pub(super) start: u64,
    pub(super) end: u64,
}

impl Times {
    pub(super) fn new(start: u64, end: u64) -> Option<Self> {
        (start <= end && i64::try_from(end).is_ok()).then_some(Self { start, end })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct ProcessIndex(usize);

/// A track of a process. Each `u16` is the number of a GPU.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Row {
    Thread(u64),
    Stream(u16, u64),
    Queue(u16, u64),
    /// Work whose stream and queue are unknown, by the row's name.
    Work(u16, String),
    Other(Option<u16>, String),
    Counter(Option<u16>, String, Unit),
}

impl Row {
    pub(super) fn gpu(&self) -> Option<u16> {
        match *self {
            Self::Thread(_) => None,
            Self::Stream(gpu, _) | Self::Queue(gpu, _) | Self::Work(gpu, _) => Some(gpu),
            Self::Other(gpu, _) | Self::Counter(gpu, ..) => gpu,
        }
    }

    pub(super) fn holds_work(&self) -> bool {
        matches!(self, Self::Stream(..) | Self::Queue(..) | Self::Work(..))
    }

    /// `made_up` stands in for a number that a track cannot have.
    fn kind_and_name(&self, made_up: u32) -> (TrackKind, String) {
        let fit = |number: u64| match u32::try_from(number) {
            Ok(number @ ..FIRST_MADE_UP) => number,
            _ => made_up,
        };
        match self {
            // Perfetto gives the tid 0 a meaning of its own.
            Self::Thread(0) => (TrackKind::Thread(made_up), "Thread".into()),
            Self::Thread(tid) => (TrackKind::Thread(fit(*tid)), "Thread".into()),
            Self::Stream(_, 0) => (TrackKind::Stream(0), "Default stream".into()),
            Self::Stream(_, id) => (TrackKind::Stream(fit(*id)), format!("Stream {id}")),
            Self::Queue(_, id) => (TrackKind::Queue(fit(*id)), format!("Queue {id}")),
            Self::Work(_, name) => (TrackKind::Queue(made_up), short(name)),
            Self::Other(_, name) => (TrackKind::Other, short(name)),
            Self::Counter(_, name, unit) => (TrackKind::Counter(*unit), short(name)),
        }
    }
}

/// A slice, in our terms.
#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub(super) row: Row,
    pub(super) times: Times,
    pub(super) category: String,
    pub(super) name: String,
    pub(super) args: SpanArgs,
}

pub(super) struct Recording {
    pub(super) left_out: LeftOut,
    builder: TraceBuilder,
    layout: Layout,
    by_pid: FxHashMap<u64, ProcessIndex>,
    tracks: FxHashMap<(ProcessIndex, Row), usize>,
    gpu_models: FxHashMap<(ProcessIndex, u16), String>,
    memory: Deferred<(ProcessIndex, MemoryChange)>,
    has_memory: bool,
}

/// What a file's times count from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Clock {
    SinceBoot,
    Unknown,
}

impl Recording {
    pub(super) fn new(clock: Clock) -> Self {
        Self {
            left_out: LeftOut::default(),
            builder: TraceBuilder::default(),
            layout: Layout {
                clock_starts_at_boot: clock == Clock::SinceBoot,
                ..Layout::default()
            },
            by_pid: FxHashMap::default(),
            tracks: FxHashMap::default(),
            gpu_models: FxHashMap::default(),
            memory: Deferred::default(),
            has_memory: false,
        }
    }

    /// The process with this pid, which is added if it is new.
    pub(super) fn process(&mut self, pid: u64) -> io::Result<ProcessIndex> {
        match self.by_pid.get(&pid) {
            Some(&known) => Ok(known),
            None => self.add_process(pid, "", Vec::new()),
        }
    }

    /// A pid that another host has used gets a made-up one, or Perfetto would join the two.
    pub(super) fn add_process(
        &mut self,
        pid: u64,
        host: &str,
        mut command: Vec<String>,
    ) -> io::Result<ProcessIndex> {
        let index = self.layout.processes.len();
        check_room(index, "processes")?;
        let is_new = self.by_pid.insert(pid, ProcessIndex(index)).is_none();
        let usable = u32::try_from(pid).ok();
        let usable = usable.filter(|pid| is_new && (1..FIRST_MADE_UP).contains(pid));
        let mut bytes = 0;
        command.retain(|word| {
            bytes += word.len() + size_of::<String>();
            bytes <= limits::COMMAND_BYTES
        });
        let program = command.first().and_then(|path| path.rsplit('/').next());
        let program = program.filter(|name| !name.is_empty());
        self.layout.processes.push(LayoutProcess {
            name: program.map_or_else(|| format!("Process {pid}"), short),
            process: Process {
                pid: usable.unwrap_or(FIRST_MADE_UP + index as u32),
                command,
                host: short(host),
                ..Process::default()
            },
            devices: Vec::new(),
            lost: 0,
        });
        Ok(ProcessIndex(index))
    }

    pub(super) fn first_process(&self) -> Option<ProcessIndex> {
        (!self.layout.processes.is_empty()).then_some(ProcessIndex(0))
    }

    /// For an event that names no process.
    pub(super) fn main_process(&mut self) -> io::Result<ProcessIndex> {
        self.first_process().map_or_else(|| self.process(0), Ok)
    }

    /// It shows only on a GPU that has no event yet.
    pub(super) fn set_model(&mut self, process: ProcessIndex, gpu: u16, model: &str) {
        if !model.is_empty() && self.gpu_models.len() < limits::TRACKS {
            self.gpu_models.insert((process, gpu), short(model));
        }
    }

    pub(super) fn name_row(
        &mut self,
        process: ProcessIndex,
        row: &Row,
        name: &str,
    ) -> io::Result<()> {
        let track = self.track(process, row.clone())?;
        self.layout.tracks[track].name = short(name);
        Ok(())
    }

    fn track(&mut self, process: ProcessIndex, mut row: Row) -> io::Result<usize> {
        if let Row::Other(_, name) | Row::Counter(_, name, _) = &mut row {
            *name = short(name);
        }
        let key = (process, row);
        if let Some(&known) = self.tracks.get(&key) {
            return Ok(known);
        }
        let index = self.layout.tracks.len();
        check_room(index, "tracks")?;
        let (kind, name) = key.1.kind_and_name(FIRST_MADE_UP + index as u32);
        let device = key.1.gpu();
        let devices = &mut self.layout.processes[process.0].devices;
        if let Some(gpu) = device.filter(|gpu| devices.iter().all(|known| known.0 != *gpu)) {
            let name = match self.gpu_models.get(&(process, gpu)) {
                Some(model) => format!("GPU {gpu}: {model}"),
                None => format!("GPU {gpu}"),
            };
            devices.push((gpu, name));
        }
        self.layout.tracks.push(LayoutTrack {
            process: process.0,
            device,
            kind,
            name,
        });
        self.tracks.insert(key, index);
        Ok(index)
    }

    /// Work gets the arguments that say where it ran. A range of no length is a mark.
    pub(super) fn add(&mut self, process: ProcessIndex, entry: Entry) -> io::Result<()> {
        let Entry {
            row,
            times,
            category,
            mut name,
            mut args,
        } = entry;
        let shape = if row.holds_work() {
            args.push_number(argument::DEVICE, row.gpu().map(u64::from));
            match row {
                Row::Stream(_, stream) => args.push_number(argument::STREAM, Some(stream)),
                Row::Queue(_, queue) => args.push_number(argument::QUEUE, Some(queue)),
                _ => {}
            }
            Shape::Work
        } else if times.start == times.end && category == category::MARKER_API {
            Shape::Instant
        } else {
            Shape::Slice
        };
        let is_too_long = name.len() > limits::TEXT_BYTES;
        self.left_out.add(limits::TEXTS_CUT, is_too_long.into());
        name.truncate(name.floor_char_boundary(limits::TEXT_BYTES));
        let span = InputSpan {
            track: self.track(process, row)?,
            shape,
            category,
            name,
            args,
        };
        self.builder.add(times.start, times.end, &span)
    }

    /// `row` is a [`Row::Counter`].
    pub(super) fn sample(
        &mut self,
        process: ProcessIndex,
        row: Row,
        time: u64,
        value: f64,
    ) -> io::Result<()> {
        if Times::new(time, time).is_none() {
            self.left_out.add(IMPOSSIBLE_TIMES, 1);
            return Ok(());
        }
        let span = InputSpan {
            track: self.track(process, row)?,
            shape: Shape::Sample(value),
            category: String::new(),
            name: String::new(),
            args: SpanArgs::default(),
        };
        self.builder.add(time, time, &span)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.tracks.is_empty() && !self.has_memory
    }

    /// If no GPU has work, the name of a row that one has nonetheless.
    pub(super) fn unknown_device_row(&self) -> Option<&str> {
        let mut on_gpus = self.layout.tracks.iter().filter(|it| it.device.is_some());
        let row = on_gpus.find(|it| it.kind == TrackKind::Other)?;
        let has_work = self.tracks.keys().any(|key| key.1.holds_work());
        (!has_work).then_some(&row.name)
    }

    /// Feeds the trace to `sink`, and adds what it lacks to `left_out`.
    pub(super) fn feed(mut self, left_out: &mut LeftOut, sink: &mut dyn Sink) -> io::Result<()> {
        self.add_memory()?;
        left_out.absorb(self.left_out);
        left_out.add(IMPOSSIBLE_TIMES, self.builder.finish(&self.layout, sink)?);
        Ok(())
    }

    /// Ends the reading of a file, which errors call `file`.
    pub(super) fn finish(
        self,
        file: &str,
        cut_off: bool,
        sink: &mut dyn Sink,
    ) -> io::Result<Omissions> {
        if self.is_empty() {
            return Err(self.left_out.nothing_to_read(file, cut_off));
        }
        let mut left_out = LeftOut::default();
        self.feed(&mut left_out, sink)?;
        sink.flush()?;
        Ok(Omissions {
            cut_off,
            left_out: left_out.summary(),
            ..Omissions::default()
        })
    }
}
