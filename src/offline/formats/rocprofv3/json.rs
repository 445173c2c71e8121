//! The JSON of rocprofv3's `-f json`: for each process, tables of names and lists of records.
//!
//! A record names nothing itself. The names of kernels and markers grow with the file, so they are
//! sorted together with the records, which brings each just ahead of those that refer to it.

use std::io;

use serde::{Deserialize, Serialize};

use super::agents::{AgentInfo, Agents};
use super::record::{AgentId, Domain, Field, Record};
use super::run::Run;
use crate::event::Sink;
use crate::offline::decimal;
use crate::offline::formats::deferred::Deferred;
use crate::offline::formats::json::Json;
use crate::offline::formats::left_out::LeftOut;
use crate::offline::formats::{Format, Input, Omissions, is_cut_off, limits, text_of};

const ROOT: &str = "rocprofiler-sdk-tool";
/// `ROCPROFILER_AGENT_TYPE_GPU`.
const GPU_TYPE: u64 = 2;

pub(crate) struct ResultsJson;

impl Format for ResultsJson {
    fn recognises(&self, start: &[u8]) -> bool {
        let text = text_of(start);
        let members = text.trim_start().strip_prefix('{');
        members.is_some_and(|members| members.contains(&format!("\"{ROOT}\"")))
            && !text.contains("\"traceEvents\"")
    }

    fn read(&self, input: Input<'_>, sink: &mut dyn Sink) -> io::Result<Omissions> {
        let mut json = Json::new(input.bytes);
        let mut run = Run::new();
        let outcome = json.object(|json, key| match (key, json.peek()?) {
            (ROOT, b'[') => json.list(|json| read_process(json, &mut run)),
            (ROOT, _) => read_process(json, &mut run),
            _ => json.skip(),
        });
        let cut_off = is_cut_off(outcome.and_then(|()| json.end()))?;
        let mut recording = run.recording;
        recording.left_out.add(limits::TEXTS_CUT, json.texts_cut());
        recording.finish("the JSON", cut_off, sink)
    }
}

fn read_process(json: &mut Json<'_>, run: &mut Run) -> io::Result<()> {
    let mut process = ProcessData::default();
    let left_out = &mut run.recording.left_out;
    let outcome = json.object(|json, key| process.member(json, key, left_out));
    // What came before a cut still counts.
    if outcome
        .as_ref()
        .err()
        .is_none_or(|error| error.kind() == io::ErrorKind::UnexpectedEof)
    {
        process.finish(run)?;
    }
    outcome
}

/// What a kernel's id or a marker's correlation id stands for.
#[derive(Default, Serialize, Deserialize)]
struct Symbol {
    name: String,
    registers: Vec<(Field, u64)>,
}

#[derive(Serialize, Deserialize)]
enum Item {
    Symbol(Symbol),
    /// With its index in its list.
    Record(u64, Record),
}

/// A kind of record, with the names of its operations.
#[derive(Default)]
struct Kind {
    name: String,
    operations: Vec<String>,
}

#[derive(Default)]
struct ProcessData {
    pid: u64,
    host: String,
    command: Vec<String>,
    agents: Agents,
    kinds: Vec<Kind>,
    kinds_bytes: usize,
    by_kernel: Deferred<Item>,
    by_correlation: Deferred<Item>,
}

/// Calls `item` for each element of a list. Skips a value that is no list.
fn each(json: &mut Json<'_>, item: impl FnMut(&mut Json<'_>) -> io::Result<()>) -> io::Result<()> {
    match json.peek()? {
        b'[' => json.list(item),
        _ => json.skip(),
    }
}

fn text(json: &mut Json<'_>) -> io::Result<String> {
    let mut text = String::new();
    json.value(&mut text)?;
    Ok(text)
}

/// An id may stand in an object, as in `{"handle": 5}`.
fn id_text(json: &mut Json<'_>) -> io::Result<String> {
    if json.peek()? != b'{' {
        return text(json);
    }
    let mut id = String::new();
    json.object(|json, key| match key {
        "handle" | "internal" | "value" => json.value(&mut id).map(drop),
        _ => json.skip(),
    })?;
    Ok(id)
}

fn number(json: &mut Json<'_>) -> io::Result<Option<u64>> {
    Ok(decimal::unsigned(&id_text(json)?))
}

impl ProcessData {
    fn member(&mut self, json: &mut Json<'_>, key: &str, left_out: &mut LeftOut) -> io::Result<()> {
        let mut leave_out = |json: &mut Json<'_>, list: &str| {
            each(json, |json| {
                left_out.add_named("records of", list);
                json.skip()
            })
        };
        match key {
            "metadata" => json.object(|json, key| self.metadata(json, key)),
            "agents" => each(json, |json| self.agents.add(agent(json)?)),
            "kernel_symbols" => each(json, |json| push_symbol(json, &mut self.by_kernel)),
            "strings" => json.object(|json, key| match key {
                "buffer_records" => each(json, |json| self.kind(json)),
                "marker_api" => each(json, |json| push_symbol(json, &mut self.by_correlation)),
                _ => json.skip(),
            }),
            "callback_records" => json.object(leave_out),
            "buffer_records" => json.object(|json, list| match Domain::named(list) {
                Domain::Host(_) if !list.ends_with("_api") => leave_out(json, list),
                domain => self.records(json, &domain),
            }),
            _ => json.skip(),
        }
    }

    fn metadata(&mut self, json: &mut Json<'_>, key: &str) -> io::Result<()> {
        match key {
            "pid" => self.pid = number(json)?.unwrap_or(0),
            "command" => self.command = serde_json::from_str(&text(json)?).unwrap_or_default(),
            "node" => json.object(|json, key| match key {
                "hostname" => json.value(&mut self.host).map(drop),
                _ => json.skip(),
            })?,
            _ => json.skip()?,
        }
        Ok(())
    }

    fn kind(&mut self, json: &mut Json<'_>) -> io::Result<()> {
        let mut keep = |name: String| {
            self.kinds_bytes += name.len() + 2 * size_of::<Kind>();
            limits::check_name_table(self.kinds_bytes).map(|()| name)
        };
        let mut kind = Kind {
            name: keep(String::new())?,
            operations: Vec::new(),
        };
        json.object(|json, key| match key {
            "kind" => keep(text(json)?).map(|name| kind.name = name),
            "operations" => each(json, |json| {
                keep(text(json)?).map(|it| kind.operations.push(it))
            }),
            _ => json.skip(),
        })?;
        self.kinds.push(kind);
        Ok(())
    }

    fn records(&mut self, json: &mut Json<'_>, domain: &Domain) -> io::Result<()> {
        let (items, key) = match domain {
            Domain::Kernel => (&mut self.by_kernel, Field::Kernel),
            _ => (&mut self.by_correlation, Field::Correlation),
        };
        let mut index = 0;
        each(json, |json| {
            let mut record = Record::new(domain.clone(), String::new());
            json.object(|json, key| match key {
                "dispatch_info" => json.object(|json, key| field(json, key, &mut record)),
                _ => field(json, key, &mut record),
            })?;
            index += 1;
            let order = (record.get(key).unwrap_or(u64::MAX), 1);
            items.push(order, &Item::Record(index, record))
        })
    }

    fn finish(self, run: &mut Run) -> io::Result<()> {
        let process = (run.recording).add_process(self.pid, &self.host, self.command)?;
        self.agents.name_gpus(process, &mut run.recording);
        run.agents = self.agents;
        for items in [self.by_kernel, self.by_correlation] {
            let mut latest = None;
            items.replay(|id, item| match item {
                Item::Symbol(symbol) => {
                    latest = Some((id, symbol));
                    Ok(())
                }
                Item::Record(index, mut record) => {
                    let symbol = latest.as_ref().filter(|latest| latest.0 == id);
                    let list = record.domain.category().to_owned();
                    name(&mut record, symbol.map(|symbol| &symbol.1), &self.kinds);
                    run.add(process, record, || format!("record {index} of {list}"))
                }
            })?;
        }
        Ok(())
    }
}

/// Gives a record the name that its numbers stand for.
fn name(record: &mut Record, symbol: Option<&Symbol>, kinds: &[Kind]) {
    let index = |field| usize::try_from(record.get(field)?).ok();
    let kind = index(Field::Kind).and_then(|kind| kinds.get(kind));
    let operation = kind.and_then(|kind| kind.operations.get(index(Field::Operation)?));
    if let (Domain::Host(_), Some(kind)) = (&record.domain, kind) {
        record.domain = Domain::named(&kind.name);
    }
    let own_name = symbol.map(|symbol| &symbol.name);
    let name = match &record.domain {
        Domain::Kernel => own_name,
        domain if domain.is_marker() => own_name.or(operation),
        _ => operation,
    };
    match name {
        Some(name) => record.name.clone_from(name),
        None => drop((record.fault).get_or_insert("its name is not in the file".into())),
    }
    for &(field, count) in symbol.iter().flat_map(|symbol| &symbol.registers) {
        record.set(field, count);
    }
}

fn agent(json: &mut Json<'_>) -> io::Result<AgentInfo> {
    let mut agent = AgentInfo::default();
    json.object(|json, key| {
        match key {
            "id" => agent.ids = Vec::from_iter(number(json)?.map(AgentId::Number)),
            "type" => agent.is_gpu = number(json)? == Some(GPU_TYPE),
            "logical_node_type_id" => agent.type_index = number(json)?,
            "product_name" => agent.product = text(json)?,
            "name" => agent.architecture = text(json)?,
            _ => json.skip()?,
        }
        Ok(())
    })?;
    Ok(agent)
}

/// Reads a kernel's symbol, or a marker's message.
fn push_symbol(json: &mut Json<'_>, items: &mut Deferred<Item>) -> io::Result<()> {
    let mut id = None;
    let mut symbol = Symbol::default();
    let mut registers = [Field::Vgprs, Field::AccumVgprs, Field::Sgprs].map(|field| (field, 0));
    json.object(|json, key| {
        match key {
            "kernel_id" | "key" => id = number(json)?,
            "formatted_kernel_name" | "value" => symbol.name = text(json)?,
            "kernel_name" if symbol.name.is_empty() => symbol.name = text(json)?,
            "arch_vgpr_count" => registers[0].1 = number(json)?.unwrap_or(0),
            "accum_vgpr_count" => registers[1].1 = number(json)?.unwrap_or(0),
            "sgpr_count" => registers[2].1 = number(json)?.unwrap_or(0),
            _ => json.skip()?,
        }
        Ok(())
    })?;
    symbol.registers = registers.into();
    id.map_or(Ok(()), |id| items.push((id, 0), &Item::Symbol(symbol)))
}

fn field(json: &mut Json<'_>, key: &str, record: &mut Record) -> io::Result<()> {
    use Field::*;
    let field = match key {
        "kind" => Kind,
        "operation" => Operation,
        "start_timestamp" => Start,
        "end_timestamp" => End,
        "thread_id" => Thread,
        "correlation_id" => Correlation,
        "stream_id" => Stream,
        "queue_id" => Queue,
        "kernel_id" => Kernel,
        "agent_id" => Agent,
        "src_agent_id" => Source,
        "dst_agent_id" => Destination,
        "bytes" | "allocation_size" => Bytes,
        "address" => Address,
        "group_segment_size" => LdsBytes,
        "private_segment_size" => ScratchBytes,
        "grid_size" => return axes(json, [GridX, GridY, GridZ], record),
        "workgroup_size" => return axes(json, [WorkgroupX, WorkgroupY, WorkgroupZ], record),
        "args" => return each(json, |json| event_argument(json, record)),
        _ => return json.skip(),
    };
    record.parse(field, key, &id_text(json)?);
    Ok(())
}

fn axes(json: &mut Json<'_>, fields: [Field; 3], record: &mut Record) -> io::Result<()> {
    json.object(
        |json, key| match ["x", "y", "z"].iter().position(|axis| *axis == key) {
            Some(axis) => text(json).map(|size| record.parse(fields[axis], key, &size)),
            None => json.skip(),
        },
    )
}

/// Of a call's arguments, only its `hipEvent_t` is kept.
fn event_argument(json: &mut Json<'_>, record: &mut Record) -> io::Result<()> {
    let (mut is_event, mut value) = (false, None);
    json.object(|json, key| {
        match key {
            "type" => is_event = text(json)? == "ihipEvent_t*",
            "value" => value = number(json)?,
            _ => json.skip()?,
        }
        Ok(())
    })?;
    if let Some(event) = value.filter(|_| is_event) {
        record.set(Field::Event, event);
    }
    Ok(())
}
