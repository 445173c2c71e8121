//! The CSV files of rocprofv3's `-f csv`, and of `rocpd convert`: one for each kind of record.

mod columns;
mod name;
mod table;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use rustc_hash::FxHashMap;

use super::agents::AgentInfo;
use super::record::{AgentId, Domain, Field, Record};
use super::run::Run;
use crate::event::Sink;
use crate::offline::formats::left_out::BAD_EVENTS;
use crate::offline::formats::recording::ProcessIndex;
use crate::offline::formats::{Format, Input, Omissions, Unpacked, is_cut_off, limits, text_of};
use columns::{Content, FIELDS, TELLTALE_COLUMNS};
use table::{Line, Table};

pub(crate) use name::CsvName;

pub(crate) struct Csv;

impl Format for Csv {
    /// It also takes a file whose header is further down or has other separators, to say so.
    fn recognises(&self, start: &[u8]) -> bool {
        let text = text_of(start).to_ascii_lowercase();
        let mut lines = text
            .lines()
            .take_while(|line| !line.trim_start().starts_with(['[', '{']));
        lines.any(|line| TELLTALE_COLUMNS.iter().any(|column| line.contains(column)))
    }

    fn read(&self, input: Input<'_>, sink: &mut dyn Sink) -> io::Result<Omissions> {
        let name = input.path.and_then(CsvName::of);
        let mut reader = Reader {
            run: Run::new(),
            named_pid: name.as_ref().and_then(CsvName::pid),
            owners: FxHashMap::default(),
            has_kernels: false,
            has_records: false,
        };
        let mut siblings = name.map_or_else(Vec::new, |name| name.run());
        let mut cut_off = false;
        if siblings.is_empty() {
            cut_off = is_cut_off(reader.file(input.bytes, ""))?;
        }
        for path in &siblings {
            cut_off |= match input.path == Some(path) {
                true => is_cut_off(reader.file(input.bytes, ""))?,
                false => reader.sibling(path)?,
            };
        }
        siblings.retain(|path| input.path != Some(path));
        if !reader.has_records && !cut_off {
            let cause = "this CSV only lists rocprofv3's agents; give the run's kernel_trace.csv";
            return Err(limits::refusal(cause));
        }
        let doubt = "the run's kernel_trace.csv was not found, so the trace has no kernels";
        Ok(Omissions {
            doubt: (!reader.has_kernels).then(|| doubt.into()),
            siblings,
            ..reader.run.recording.finish("the CSV", cut_off, sink)?
        })
    }
}

/// Only calls have a pid. Other records share one of these with the calls of their process.
#[derive(PartialEq, Eq, Hash)]
enum Owner {
    Guid(String),
    Thread(u64),
}

struct Reader {
    run: Run,
    /// The pid in the files' names.
    named_pid: Option<u64>,
    owners: FxHashMap<Owner, ProcessIndex>,
    /// Whether there was a file of kernels, and one of any records.
    has_kernels: bool,
    has_records: bool,
}

impl Reader {
    /// Returns whether it is cut off.
    fn sibling(&mut self, path: &Path) -> io::Result<bool> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let outcome = File::open(path).and_then(Unpacked::new).and_then(|file| {
            // A run that was killed leaves empty files.
            match file.start.is_empty() {
                true => Ok(true),
                false => is_cut_off(self.file(&mut file.into_reader(), &format!(" of {name}"))),
            }
        });
        outcome.map_err(|error| {
            io::Error::new(error.kind(), format!("{name}, of the same run: {error}"))
        })
    }

    /// `of_file` follows the number of a line in a warning.
    fn file(&mut self, input: &mut dyn Read, of_file: &str) -> io::Result<()> {
        let mut table = Table::new(input)?;
        let Content::Records {
            domain,
            name_column,
        } = Content::of(&table.header)?
        else {
            return self.agents(&mut table);
        };
        self.has_records = true;
        self.has_kernels |= domain == Some(Domain::Kernel);
        let header = &table.header;
        let fields: Vec<_> = (FIELDS.iter())
            .filter_map(|&(name, field)| Some((header.column(name)?, name, field)))
            .collect();
        let [domain_column, guid_column] = ["Domain", "Guid"].map(|name| header.column(name));
        while let Some(Line { number, values }) = table.next()? {
            let place = || format!("line {number}{of_file}");
            let Some(mut values) = values else {
                let fault = || format!("{}: its columns do not fit the header", place());
                self.run.recording.left_out.add_fault(BAD_EVENTS, fault);
                continue;
            };
            let own_domain = || Domain::named(domain_column.map_or("", |column| &values[column]));
            let domain = domain.clone().unwrap_or_else(own_domain);
            let mut record = Record::new(domain, std::mem::take(&mut values[name_column]));
            // `rocpd convert` lists these in the file of scratch memory too.
            if record.domain == Domain::Allocation && record.name.starts_with("SCRATCH") {
                continue;
            }
            for &(column, name, field) in &fields {
                record.parse(field, name, &values[column]);
            }
            // A bad line must not add a process.
            if self.run.check(&record, place).is_none() {
                continue;
            }
            let owner = match guid_column {
                Some(column) => Some(Owner::Guid(limits::short(&values[column]))),
                None => record.get(Field::Thread).map(Owner::Thread),
            };
            let process = self.process(&record, owner)?;
            self.run.add(process, record, place)?;
        }
        Ok(())
    }

    fn process(&mut self, record: &Record, owner: Option<Owner>) -> io::Result<ProcessIndex> {
        let recording = &mut self.run.recording;
        let own_pid = record.get(Field::Process);
        let known = owner.as_ref().and_then(|owner| self.owners.get(owner));
        let process = match (known.copied(), &owner, recording.first_process()) {
            (Some(known), ..) if own_pid.is_none() => return Ok(known),
            (None, None | Some(Owner::Thread(_)), Some(first)) if own_pid.is_none() => first,
            _ => {
                // The first thread to do anything is most often the main one, whose id is the pid.
                let guess = self
                    .named_pid
                    .filter(|_| self.owners.is_empty())
                    .or(record.get(Field::Thread));
                recording.process(own_pid.or(guess).unwrap_or(0))?
            }
        };
        if known.is_none() {
            limits::check_room(self.owners.len(), "threads")?;
            self.run.agents.name_gpus(process, recording);
            self.owners.extend(owner.map(|owner| (owner, process)));
        }
        Ok(process)
    }

    fn agents(&mut self, table: &mut Table<'_>) -> io::Result<()> {
        let columns = [
            "Node_Id",
            "Logical_Node_Id",
            "Agent_Type",
            "Product_Name",
            "Name",
        ]
        .map(|name| table.header.column(name));
        while let Some(line) = table.next()? {
            let Some(values) = line.values else {
                let fault = || format!("line {} of the list of agents", line.number);
                self.run
                    .recording
                    .left_out
                    .add_fault("agents with a bad value", fault);
                continue;
            };
            let [node, logical, kind, product, name] =
                columns.map(|at| at.map_or("", |at| &values[at]));
            let ids = [
                node.parse().map(AgentId::Number),
                logical.parse().map(AgentId::Logical),
            ];
            self.run.agents.add(AgentInfo {
                ids: ids.into_iter().flatten().collect(),
                is_gpu: kind == "GPU",
                type_index: None,
                product: product.into(),
                architecture: name.into(),
            })?;
        }
        Ok(())
    }
}
