//! rocpd, the SQLite database that rocprofv3 writes by default.
//!
//! Each run in a file has its own tables, whose names end in its GUID. They are read in place of the
//! views over them, whose inner joins would silently drop a row that has a bad id.

use std::io;

use rustc_hash::FxHashMap;

use super::agents::{AgentInfo, Agents};
use super::record::{AgentId, Domain, Field, Record};
use super::run::Run;
use crate::offline::decimal;
use crate::offline::formats::database::{Database, SqlRow};
use crate::offline::formats::left_out::BAD_EVENTS;
use crate::offline::formats::recording::{ProcessIndex, Recording};
use crate::offline::formats::{limits, unsupported};

/// How to get the records of one table. In SQL, `$` stands for the GUID, `r` for the record, and `e`
/// for its row in `rocpd_event`.
struct Query {
    table: &'static str,
    domain: &'static str,
    name: &'static str,
    joins: &'static str,
    fields: &'static [(Field, &'static str)],
}

const CATEGORY: &str = "(SELECT string FROM rocpd_string$ WHERE id = e.category_id)";
const NAME: &str = "(SELECT string FROM rocpd_string$ WHERE id = r.name_id)";
const THREAD: &str = "(SELECT tid FROM rocpd_info_thread$ WHERE id = r.tid)";

const CALLS: Query = Query {
    table: "rocpd_region",
    domain: CATEGORY,
    name: NAME,
    joins: "LEFT JOIN (
                SELECT event_id, max(iif(name = 'event', value, NULL)) AS event,
                    max(iif(name = 'event', NULL, value)) AS stream
                FROM rocpd_arg$ WHERE type IN ('ihipStream_t*', 'ihipEvent_t*')
                    AND name IN ('event', 'stream', 'hStream')
                GROUP BY event_id
            ) a ON a.event_id = r.event_id",
    fields: &[
        (Field::Process, "r.pid"),
        (Field::Thread, THREAD),
        (Field::Start, "r.start"),
        (Field::End, "r.end"),
        (Field::Event, "iif(a.event GLOB '0x*', a.event, NULL)"),
        // The `hipStream_t`, which `RunTables::streams` translates.
        (Field::Address, "iif(a.stream GLOB '0x*', a.stream, NULL)"),
    ],
};

/// Other samples are the times of counters' values.
const MARKS: Query = Query {
    table: "rocpd_sample",
    domain: CATEGORY,
    name: "(SELECT string FROM rocpd_string$ WHERE id = t.name_id)",
    joins: "LEFT JOIN rocpd_track$ t ON t.id = r.track_id
            WHERE e.category_id IN (SELECT id FROM rocpd_string$ WHERE string GLOB 'MARKER*')",
    fields: &[
        (Field::Process, "t.pid"),
        (
            Field::Thread,
            "(SELECT tid FROM rocpd_info_thread$ WHERE id = t.tid)",
        ),
        (Field::Start, "r.timestamp"),
        (Field::End, "r.timestamp"),
    ],
};

const KERNELS: Query = Query {
    table: "rocpd_kernel_dispatch",
    domain: "'KERNEL_DISPATCH'",
    name: "s.display_name",
    joins: "LEFT JOIN rocpd_info_kernel_symbol$ s ON s.id = r.kernel_id",
    fields: &[
        (Field::Process, "r.pid"),
        (Field::Start, "r.start"),
        (Field::End, "r.end"),
        (Field::Agent, "r.agent_id"),
        (Field::Queue, "r.queue_id"),
        (Field::Stream, "r.stream_id"),
        (Field::GridX, "r.grid_size_x"),
        (Field::GridY, "r.grid_size_y"),
        (Field::GridZ, "r.grid_size_z"),
        (Field::WorkgroupX, "r.workgroup_size_x"),
        (Field::WorkgroupY, "r.workgroup_size_y"),
        (Field::WorkgroupZ, "r.workgroup_size_z"),
        (Field::LdsBytes, "r.group_segment_size"),
        (Field::ScratchBytes, "r.private_segment_size"),
        (Field::Vgprs, "s.arch_vgpr_count"),
        (Field::AccumVgprs, "s.accum_vgpr_count"),
        (Field::Sgprs, "s.sgpr_count"),
    ],
};

const COPIES: Query = Query {
    table: "rocpd_memory_copy",
    domain: "'MEMORY_COPY'",
    name: NAME,
    joins: "",
    fields: &[
        (Field::Process, "r.pid"),
        (Field::Start, "r.start"),
        (Field::End, "r.end"),
        (Field::Source, "r.src_agent_id"),
        (Field::Destination, "r.dst_agent_id"),
        (Field::Stream, "r.stream_id"),
        (Field::Bytes, "r.size"),
    ],
};

const ALLOCATIONS: Query = Query {
    table: "rocpd_memory_allocate",
    domain: "iif(r.level = 'SCRATCH', 'SCRATCH_MEMORY', 'MEMORY_ALLOCATION')",
    name: "r.type",
    joins: "",
    fields: &[
        (Field::Process, "r.pid"),
        (Field::Thread, THREAD),
        (Field::Start, "r.start"),
        (Field::End, "r.end"),
        (Field::Agent, "r.agent_id"),
        (Field::Queue, "r.queue_id"),
        (Field::Address, "r.address"),
        (Field::Bytes, "r.size"),
    ],
};

/// What follows the names of each run's tables. It goes into SQL, so it may hold only a GUID.
fn suffixes(database: &Database) -> impl Iterator<Item = &str> {
    let tables = database.tables.iter();
    let suffixes = tables.filter_map(|table| table.strip_prefix("rocpd_info_process"));
    suffixes.filter(|suffix| (suffix.bytes()).all(|it| it.is_ascii_alphanumeric() || it == b'_'))
}

pub(crate) fn is_rocpd(database: &Database) -> bool {
    suffixes(database).next().is_some()
}

pub(crate) fn read(database: &Database) -> io::Result<Recording> {
    let mut run = Run::new();
    for suffix in suffixes(database) {
        let mut tables = RunTables {
            database,
            suffix,
            processes: FxHashMap::default(),
            streams: FxHashMap::default(),
        };
        if database.has(&format!("rocpd_timestamp{suffix}")) {
            let way_out = "export it with `rocpd convert -i FILE -f csv`";
            return Err(unsupported::refusal("version 4 of rocpd", way_out));
        }
        run.agents = tables.agents()?;
        tables.read_processes(&mut run)?;
        tables.read_stream_numbers()?;
        for query in [CALLS, MARKS, KERNELS, COPIES, ALLOCATIONS] {
            tables.read_records(&query, &mut run)?;
        }
        let counters = format!("rocpd_pmc_event{suffix}");
        database.leave_out(&counters, "values of counters", &mut run.recording.left_out)?;
    }
    Ok(run.recording)
}

struct RunTables<'a> {
    database: &'a Database,
    suffix: &'a str,
    /// By the id of their row.
    processes: FxHashMap<u64, ProcessIndex>,
    /// The number of each `hipStream_t` that was seen to launch kernels.
    streams: FxHashMap<u64, u64>,
}

impl RunTables<'_> {
    fn sql(&self, template: &str) -> String {
        template.replace('$', self.suffix)
    }

    fn agents(&self) -> io::Result<Agents> {
        let mut agents = Agents::default();
        let query = "SELECT id, type, type_index, product_name, name FROM rocpd_info_agent$";
        self.database.each_row(&self.sql(query), |row| {
            agents.add(AgentInfo {
                ids: Vec::from_iter(row.number(0).map(AgentId::Number)),
                is_gpu: row.text(1) == "GPU",
                type_index: row.number(2),
                product: row.text(3),
                architecture: row.text(4),
            })
        })?;
        Ok(agents)
    }

    fn read_processes(&mut self, run: &mut Run) -> io::Result<()> {
        let query = "SELECT p.id, p.pid, p.command, n.hostname
                     FROM rocpd_info_process$ p LEFT JOIN rocpd_info_node$ n ON n.id = p.nid";
        self.database.each_row(&self.sql(query), |row| {
            let command = row.text(2);
            let words = command.split_whitespace().take(limits::COMMAND_BYTES);
            let pid = row.number(1).unwrap_or(0);
            let words = words.map(String::from).collect();
            let process = run.recording.add_process(pid, &row.text(3), words)?;
            run.agents.name_gpus(process, &mut run.recording);
            self.processes.extend(row.number(0).zip(Some(process)));
            Ok(())
        })
    }

    /// A call has its stream's address, and work has a number. A launch ties the two together. An
    /// address that was used for several streams tells nothing.
    fn read_stream_numbers(&mut self) -> io::Result<()> {
        let query = "SELECT c.address, min(k.stream_id)
            FROM (SELECT DISTINCT e.stack_id, r.stream_id
                  FROM rocpd_kernel_dispatch$ r JOIN rocpd_event$ e ON e.id = r.event_id) k
            JOIN (SELECT DISTINCT e.stack_id, a.value AS address
                  FROM rocpd_arg$ a JOIN rocpd_event$ e ON e.id = a.event_id
                  WHERE a.type = 'ihipStream_t*') c USING (stack_id)
            GROUP BY c.address HAVING min(k.stream_id) = max(k.stream_id)";
        self.database.each_row(&self.sql(query), |row| {
            limits::check_room(self.streams.len(), "streams")?;
            let address = decimal::unsigned(&row.text(0));
            self.streams.extend(address.zip(row.number(1)));
            Ok(())
        })
    }

    fn read_records(&self, query: &Query, run: &mut Run) -> io::Result<()> {
        let Query {
            table,
            domain,
            name,
            joins,
            fields,
        } = query;
        let columns: Vec<_> = fields.iter().map(|field| field.1).collect();
        let sql = self.sql(&format!(
            "SELECT r.id, {domain}, {name}, e.extdata, e.stack_id, {}
             FROM {table}$ r LEFT JOIN rocpd_event$ e ON e.id = r.event_id {joins}",
            columns.join(", ")
        ));
        self.database.each_row(&sql, |row| {
            let record = self.record(row, fields);
            let place = || format!("row {} of {table}", row.text(0));
            let process = record.get(Field::Process);
            match process.and_then(|id| self.processes.get(&id)) {
                Some(&process) if !row.is_null(1) && !row.is_null(2) => {
                    run.add(process, record, place)
                }
                _ => {
                    let fault = || format!("{}: its process or its name is unknown", place());
                    run.recording.left_out.add_fault(BAD_EVENTS, fault);
                    Ok(())
                }
            }
        })
    }

    fn record(&self, row: &SqlRow<'_>, fields: &[(Field, &str)]) -> Record {
        let mut record = Record::new(Domain::named(&row.text(1)), row.text(2));
        let fields = fields.iter().map(|field| field.0);
        for (column, field) in (4..).zip([Field::Correlation].into_iter().chain(fields)) {
            match row.number(column) {
                Some(number) => record.set(field, number),
                None if row.is_null(column) => {}
                None => record.parse(field, &format!("{field:?}"), &row.text(column)),
            }
        }
        match &record.domain {
            domain if domain.is_marker() => {
                let details = serde_json::from_str::<MarkerDetails>(&row.text(3));
                record.name = details.map_or(record.name, |details| details.message);
            }
            Domain::Host(_) => {
                let address = record.get(Field::Address);
                if let Some(&stream) = address.and_then(|address| self.streams.get(&address)) {
                    record.set(Field::Stream, stream);
                }
            }
            _ => {}
        }
        record
    }
}

/// The JSON in a marker's `extdata`.
#[derive(serde::Deserialize)]
struct MarkerDetails {
    message: String,
}
