//! Puts the records of rocprofv3 in our terms.

use std::io;

use rustc_hash::FxHashMap;

use super::agents::Agents;
use super::record::{AgentId, Domain, Field, Record};
use crate::event::argument;
use crate::offline::builder::SpanArgs;
use crate::offline::formats::left_out::{BAD_EVENTS, IMPOSSIBLE_TIMES};
use crate::offline::formats::recording::{
    Agent, Clock, Entry, MemoryChange, MemoryOperation, Pool, ProcessIndex, Recording, Row, Times,
};
use crate::offline::formats::vocabulary::{self, Direction};

/// Why a record cannot be used.
type Lack = &'static str;

enum Translated {
    Slice(Entry),
    Memory(MemoryChange),
}

pub(super) struct Run {
    pub(super) recording: Recording,
    pub(super) agents: Agents,
    /// Where there is no list of agents, those that have done work. They keep the file's numbers.
    unlisted_gpus: FxHashMap<AgentId, u16>,
    /// The GPU of each process's first work.
    first_gpus: FxHashMap<ProcessIndex, u16>,
}

impl Run {
    pub(super) fn new() -> Self {
        Self {
            recording: Recording::new(Clock::SinceBoot),
            agents: Agents::default(),
            unlisted_gpus: FxHashMap::default(),
            first_gpus: FxHashMap::default(),
        }
    }

    /// The record's times, unless it has a bad value and is counted. `place` says where it is.
    pub(super) fn check(&mut self, record: &Record, place: impl Fn() -> String) -> Option<Times> {
        let stamps = record.get(Field::Start).zip(record.get(Field::End));
        let times = stamps.map(|(start, end)| Times::new(start, end));
        let (kind, cause) = match (&record.fault, times) {
            (Some(fault), _) => (BAD_EVENTS, fault.as_str()),
            (None, None) => (BAD_EVENTS, "it lacks a time"),
            (None, Some(None)) => (IMPOSSIBLE_TIMES, "its end is before its start, or too late"),
            (None, Some(times)) => return times,
        };
        let fault = || format!("{}: {cause}", place());
        self.recording.left_out.add_fault(kind, fault);
        None
    }

    /// Adds a record, or counts it if it cannot be used.
    pub(super) fn add(
        &mut self,
        process: ProcessIndex,
        record: Record,
        place: impl Fn() -> String,
    ) -> io::Result<()> {
        let Some(times) = self.check(&record, &place) else {
            return Ok(());
        };
        match self.translate(process, &record, times) {
            Ok(Translated::Slice(entry)) => self.recording.add(process, entry),
            Ok(Translated::Memory(change)) => self.recording.change_memory(process, change),
            Err(lack) => {
                let fault = || format!("{}: {lack}", place());
                self.recording.left_out.add_fault(BAD_EVENTS, fault);
                Ok(())
            }
        }
    }

    fn translate(
        &mut self,
        process: ProcessIndex,
        record: &Record,
        times: Times,
    ) -> Result<Translated, Lack> {
        let mut args = SpanArgs::default();
        // A range has an id too, but it is no launch.
        if !record.domain.is_marker() {
            let id = record.get(Field::Correlation).filter(|&id| id > 0);
            args.push_number(argument::CORR_ID, id);
        }
        let (row, name) = match &record.domain {
            Domain::Allocation | Domain::Scratch => {
                return self.memory_change(record, times).map(Translated::Memory);
            }
            Domain::Host(_) => (call(record, &mut args)?, &*record.name),
            Domain::Kernel => (
                self.kernel(record, &mut args)?,
                vocabulary::kernel_name(&record.name),
            ),
            Domain::Copy => (
                self.copy(process, record, &mut args),
                vocabulary::copy_name(&record.name),
            ),
        };
        if let Some(gpu) = row.gpu() {
            self.first_gpus.entry(process).or_insert(gpu);
        }
        let entry = Entry {
            row,
            times,
            category: record.domain.category().into(),
            name: name.into(),
            args,
        };
        Ok(Translated::Slice(entry))
    }

    /// The number of an agent that has to be a GPU.
    fn gpu(&mut self, id: Option<AgentId>) -> Option<u16> {
        match id? {
            id @ (AgentId::Number(number) | AgentId::Logical(number)) if self.agents.is_empty() => {
                let gpu = number.try_into().ok()?;
                self.unlisted_gpus.insert(id, gpu);
                Some(gpu)
            }
            id => self.agents.find(id)?.gpu(),
        }
    }

    fn kernel(&mut self, record: &Record, args: &mut SpanArgs) -> Result<Row, Lack> {
        let gpu = self.gpu(record.agent(Field::Agent));
        let gpu = gpu.ok_or("its agent is no GPU that the file knows")?;
        use Field::*;
        push_shape("grid", [GridX, GridY, GridZ], record, args);
        push_shape(
            "workgroup",
            [WorkgroupX, WorkgroupY, WorkgroupZ],
            record,
            args,
        );
        for (key, field) in [
            ("lds_bytes", LdsBytes),
            ("scratch_bytes", ScratchBytes),
            ("vgpr_count", Vgprs),
            ("accum_vgpr_count", AccumVgprs),
            ("sgpr_count", Sgprs),
        ] {
            args.push_number(key, record.get(field).filter(|&count| count > 0));
        }
        Ok(match (record.get(Stream), record.get(Queue)) {
            (Some(stream), queue) => {
                args.push_number(argument::QUEUE, queue);
                Row::Stream(gpu, stream)
            }
            (None, queue) => Row::Queue(gpu, queue.unwrap_or(0)),
        })
    }

    fn copy(&mut self, process: ProcessIndex, record: &Record, args: &mut SpanArgs) -> Row {
        let direction = Direction::of(&record.name);
        let [source, destination] =
            [Field::Source, Field::Destination].map(|end| record.agent(end));
        let gpu = match direction {
            Some(Direction::DeviceToHost) => self.gpu(source),
            Some(Direction::HostToHost) => None,
            _ => self.gpu(destination),
        };
        // With pinned memory, the agents need not fit the direction.
        let listed = |id: Option<AgentId>| self.agents.find(id?)?.gpu();
        let gpu = (gpu.or(listed(source)).or(listed(destination)))
            .or(self.first_gpus.get(&process).copied())
            .unwrap_or(0);
        args.push_number(argument::COPY_BYTES, record.get(Field::Bytes));
        let track = direction.map_or("Copies", |direction| direction.names().1);
        match record.get(Field::Stream) {
            Some(stream) => Row::Stream(gpu, stream),
            None => Row::Work(gpu, track.into()),
        }
    }

    fn memory_change(&self, record: &Record, times: Times) -> Result<MemoryChange, Lack> {
        // `MEMORY_ALLOCATION_FREE` has both words.
        let operation = [
            ("FREE", MemoryOperation::Free),
            ("RECLAIM", MemoryOperation::Reclaim),
            ("ALLOC", MemoryOperation::Allocate),
        ];
        let operation = operation.iter().find(|it| record.name.contains(it.0));
        let (pool, id) = match record.domain {
            Domain::Scratch => (Pool::Scratch, record.get(Field::Queue)),
            _ => (Pool::Heap, record.get(Field::Address)),
        };
        let agent = record.agent(Field::Agent).and_then(|id| {
            let unlisted = self.unlisted_gpus.get(&id).map(|&gpu| Agent::Gpu(gpu));
            self.agents.find(id).or(unlisted)
        });
        Ok(MemoryChange {
            pool,
            operation: operation.ok_or("its operation is unknown")?.1,
            times,
            thread: record.get(Field::Thread),
            id: id.ok_or("it lacks its address or queue")?,
            agent,
            size: record.get(Field::Bytes),
        })
    }
}

fn call(record: &Record, args: &mut SpanArgs) -> Result<Row, Lack> {
    // rocprofv3 also writes 0 for a call that has no stream, or one that it does not know.
    let stream = record.get(Field::Stream).filter(|&stream| stream > 0);
    args.push_number(argument::STREAM, stream);
    args.push_pointer(argument::EVENT, record.get(Field::Event));
    Ok(Row::Thread(
        record.get(Field::Thread).ok_or("it lacks its thread")?,
    ))
}

/// The size of a grid or a workgroup, and its axes if there is more than one.
fn push_shape(what: &str, axes: [Field; 3], record: &Record, args: &mut SpanArgs) {
    let [Some(x), y, z] = axes.map(|axis| record.get(axis)) else {
        return;
    };
    let sizes = [x, y.unwrap_or(1), z.unwrap_or(1)];
    let total = sizes.into_iter().fold(1, u64::saturating_mul);
    args.push_number(&format!("{what}_size"), Some(total));
    if total != x {
        for (axis, size) in ["x", "y", "z"].into_iter().zip(sizes) {
            args.push_number(&format!("{what}_{axis}"), Some(size));
        }
    }
}
