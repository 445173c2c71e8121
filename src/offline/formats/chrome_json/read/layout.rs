//! What the file's pids and tids stand for: processes, devices, and their tracks.

use std::io;

use rustc_hash::FxHashMap;

use super::raw_event::RawEvent;
use crate::event::{Process, TrackKind, Unit, argument, category};
use crate::offline::builder::{Layout, LayoutProcess, LayoutTrack};
use crate::offline::formats::FIRST_MADE_UP;
use crate::offline::formats::chrome_json::conventions::{REPORT_METADATA, TRACK_METADATA};
use crate::offline::formats::left_out::LeftOut;
use crate::offline::formats::limits::{self, check_room, short};

/// The pids under which the PyTorch profiler marks the window that it recorded.
const PROFILER_PIDS: [&str; 3] = ["Spans", "Traces", ""];

/// A row that is called by one of these is probably a device's.
const DEVICE_WORDS: [&str; 4] = ["gpu", "device", "stream", "kernel"];

/// What the document says outside its events.
#[derive(Default)]
pub(super) struct DocumentHeader {
    pub(super) realtime_offset: Option<i64>,
    pub(super) rank: Option<u32>,
    pub(super) device_names: FxHashMap<u16, String>,
}

/// A pid, as a process or as a device. PyTorch uses 0 for both in one file.
#[derive(Default)]
struct Pid {
    pid: String,
    device: Option<u16>,
    /// The least and the greatest of its correlation ids.
    correlations: Option<(u64, u64)>,
    /// The `rank` that all of its events have, as in a file of fused ranks. `None` before the first.
    rank: Option<Option<u32>>,
    /// The rest is known only of files that we wrote.
    owner: Option<usize>,
    process: Option<Process>,
    lost: u64,
}

/// A track to be.
struct PlannedTrack {
    source: usize,
    kind: TrackKind,
    tid: String,
    /// Its name, unless the file gives its tid one.
    name: String,
    takes_thread_name: bool,
    first_category: String,
}

/// What tells apart the rows of one pid.
#[derive(Clone, PartialEq, Eq, Hash)]
enum RowKey {
    Tid(String),
    /// The slices of a category that PyTorch draws on a stream though they are not its work.
    Beside(String, &'static str),
    Counter(String, Unit),
}

#[derive(Default)]
pub(super) struct PidLayout {
    pub(super) header: DocumentHeader,
    rows: Vec<PlannedTrack>,
    sources: Vec<Pid>,
    /// By pid, and whether it is a device.
    source_index: FxHashMap<(String, bool), usize>,
    row_index: FxHashMap<(usize, RowKey), usize>,
    /// By pid, and by tid for a thread.
    names: FxHashMap<(String, Option<String>), String>,
    /// The memory of the processes that our own metadata describes. Zero for any other file.
    described_bytes: usize,
}

/// The id if it can be a pid or tid in Perfetto, which gives 0 a meaning of its own.
fn number_or_made_up(id: &str, index: usize) -> u32 {
    let number = id.parse().ok().filter(|id| (1..FIRST_MADE_UP).contains(id));
    number.unwrap_or(FIRST_MADE_UP + index as u32)
}

impl PidLayout {
    fn host_source(&mut self, pid: &str) -> io::Result<usize> {
        self.source(pid, None)
    }

    /// A device with no number takes its pid, or else a number that no real one has.
    fn device_source(&mut self, pid: &str, number: Option<u16>) -> io::Result<usize> {
        let made_up = u16::MAX - self.sources.len() as u16;
        let number = number.or_else(|| pid.parse().ok()).unwrap_or(made_up);
        self.source(pid, Some(number))
    }

    fn source(&mut self, pid: &str, device: Option<u16>) -> io::Result<usize> {
        let key = (pid.to_owned(), device.is_some());
        if let Some(&known) = self.source_index.get(&key) {
            return Ok(known);
        }
        let index = self.sources.len();
        check_room(index, "pids")?;
        self.sources.push(Pid {
            pid: pid.into(),
            device,
            ..Pid::default()
        });
        self.source_index.insert(key, index);
        Ok(index)
    }

    /// The device or process that our own metadata has said this pid to be.
    fn described(&self, pid: &str) -> Option<usize> {
        if self.described_bytes == 0 {
            return None;
        }
        let sources = [true, false].map(|device| self.source_index.get(&(pid.into(), device)));
        (sources.into_iter().flatten().copied()).find(|&index| {
            self.sources[index].owner.is_some() || self.sources[index].process.is_some()
        })
    }

    fn row(
        &mut self,
        source: usize,
        key: RowKey,
        make: impl FnOnce(usize) -> (TrackKind, String),
    ) -> io::Result<usize> {
        let key = (source, key);
        if let Some(&known) = self.row_index.get(&key) {
            return Ok(known);
        }
        check_room(self.row_index.len(), "tracks")?;
        let (kind, name) = make(self.rows.len());
        let (RowKey::Tid(tid) | RowKey::Beside(tid, _) | RowKey::Counter(tid, _)) = &key.1;
        self.rows.push(PlannedTrack {
            source,
            kind,
            name,
            tid: tid.clone(),
            first_category: String::new(),
            takes_thread_name: matches!(key.1, RowKey::Tid(_)),
        });
        self.row_index.insert(key, self.rows.len() - 1);
        Ok(self.rows.len() - 1)
    }

    /// The row for a slice or instant whose category and arguments are in our terms.
    pub(super) fn row_of(&mut self, event: &RawEvent) -> io::Result<usize> {
        let RawEvent { pid, tid, args, .. } = event;
        let key = RowKey::Tid(tid.clone());
        if let Some(source) = self.described(pid)
            && let Some(&row) = self.row_index.get(&(source, key.clone()))
        {
            return Ok(row);
        }
        let beside = match event.category.as_str() {
            category::KERNEL_DISPATCH | category::MEMORY_COPY => None,
            category::MARKER_PROJECTION => Some("Ranges"),
            "cuda_sync" => Some("Waits"),
            _ => {
                let source = self.host_source(pid)?;
                let is_window = PROFILER_PIDS.contains(&pid.as_str())
                    && (tid.contains("PyTorch Profiler") || event.name == "Record Window End");
                return self.row(source, key, |index| match number_or_made_up(tid, index) {
                    _ if is_window && tid.is_empty() => (TrackKind::Other, event.name.clone()),
                    _ if is_window => (TrackKind::Other, tid.clone()),
                    number @ ..FIRST_MADE_UP => (TrackKind::Thread(number), "Thread".into()),
                    number => (TrackKind::Thread(number), format!("Thread {tid}")),
                });
            }
        };
        let source = self.device_source(pid, args.whole(argument::DEVICE))?;
        let stream = tid.strip_prefix("stream ").unwrap_or(tid);
        match beside {
            Some(what) => self.row(source, RowKey::Beside(tid.clone(), what), |_| {
                (TrackKind::Other, format!("{what} of stream {stream}"))
            }),
            None => self.row(source, key, |index| {
                let number = (stream.parse().ok()).or_else(|| args.whole(argument::STREAM));
                let name = match number {
                    Some(0) => "Default stream".into(),
                    _ => format!("Stream {stream}"),
                };
                let number = number.unwrap_or(FIRST_MADE_UP + index as u32);
                (TrackKind::Stream(number), name)
            }),
        }
    }

    pub(super) fn counter(&mut self, pid: &str, name: &str, unit: Unit) -> io::Result<usize> {
        let source = self.described(pid);
        let source = source.map_or_else(|| self.host_source(pid), Ok)?;
        self.row(source, RowKey::Counter(short(name), unit), |_| {
            (TrackKind::Counter(unit), short(name))
        })
    }

    /// A thread is never on a device, and a stream or queue always is. Other rows are just rows.
    fn kind_of(&self, row: &PlannedTrack) -> TrackKind {
        match (&row.kind, self.sources[row.source].device) {
            (TrackKind::Thread(_), Some(_))
            | (TrackKind::Stream(_) | TrackKind::Queue(_), None) => TrackKind::Other,
            (kind, _) => kind.clone(),
        }
    }

    pub(super) fn holds_work(&self, row: usize) -> bool {
        matches!(
            self.kind_of(&self.rows[row]),
            TrackKind::Stream(_) | TrackKind::Queue(_)
        )
    }

    pub(super) fn note_correlation(&mut self, row: usize, id: u64) {
        let source = self.rows[row].source;
        let (least, greatest) = self.sources[source].correlations.get_or_insert((id, id));
        *least = id.min(*least);
        *greatest = id.max(*greatest);
    }

    /// Takes what a slice or instant says of its row and its pid.
    pub(super) fn note_event(&mut self, row: usize, event: &RawEvent) {
        let row = &mut self.rows[row];
        if row.first_category.is_empty() {
            row.first_category = short(&event.category);
        }
        let rank = event.args.whole("rank");
        let common = &mut self.sources[row.source].rank;
        *common = Some(rank.filter(|_| common.is_none_or(|common| common == rank)));
    }

    fn rank_of(&self, source: usize) -> Option<u32> {
        self.sources[source].rank.flatten()
    }

    /// The name that the file gives a pid, or one of its tids.
    pub(super) fn given_name(&self, pid: &str, tid: Option<&str>) -> Option<&str> {
        let key = (pid.to_owned(), tid.map(str::to_owned));
        self.names.get(&key).map(String::as_str)
    }

    /// Each pid that has a name, with that name.
    pub(super) fn process_names(&self) -> impl Iterator<Item = (&str, &str)> {
        let processes = self.names.iter().filter(|(key, _)| key.1.is_none());
        processes.map(|(key, name)| (&*key.0, &**name))
    }

    /// In a file with no work that we know, a process, thread or category that seems to be some.
    pub(super) fn unknown_device_row(&self) -> Option<&str> {
        if self.described_bytes > 0 || (0..self.rows.len()).any(|row| self.holds_work(row)) {
            return None;
        }
        let threads = (self.rows.iter()).filter(|row| matches!(row.kind, TrackKind::Thread(_)));
        let mut names = threads.flat_map(|row| {
            let pid = &self.sources[row.source].pid;
            let process = self.given_name(pid, None).unwrap_or(pid);
            let thread = self.given_name(pid, Some(&row.tid)).unwrap_or(&row.tid);
            [process, thread, &row.first_category]
        });
        names.find(|name| {
            let mut words = name.split(|letter: char| !letter.is_ascii_alphabetic());
            words.any(|word| DEVICE_WORDS.iter().any(|it| it.eq_ignore_ascii_case(word)))
        })
    }

    /// Takes an `M` event. False if it is of a kind that we do not know.
    pub(super) fn metadata(&mut self, event: &RawEvent) -> io::Result<bool> {
        match event.name.as_str() {
            kind @ ("process_name" | "thread_name") => {
                check_room(self.names.len(), "names of pids and tids")?;
                let tid = (kind == "thread_name").then(|| event.tid.clone());
                if let Some(name) = event.args.text("name") {
                    self.names.insert((event.pid.clone(), tid), short(&name));
                }
            }
            TRACK_METADATA => return self.describe(event),
            REPORT_METADATA => {
                if let Some(source) = self.described(&event.pid) {
                    self.sources[source].lost = event.args.whole("lost").unwrap_or(0);
                }
            }
            // These only arrange the viewer's rows, which have an order of their own with us.
            "process_labels" | "process_sort_index" | "thread_sort_index" => {}
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn describe(&mut self, event: &RawEvent) -> io::Result<bool> {
        let RawEvent { pid, tid, args, .. } = event;
        let text = |key| args.text(key).unwrap_or_default();
        let number = args.whole("number").unwrap_or(0);
        let kind = match text("kind").as_str() {
            "process" => {
                let command = text("command");
                // A word costs up to 16 times the bytes that it has in the file.
                self.described_bytes += 1 + command.len() + 32 * command.matches(',').count();
                if self.described_bytes > limits::PENDING_BYTES {
                    return Err(limits::refusal("the processes' commands are too long"));
                }
                let source = self.host_source(pid)?;
                self.sources[source].process = Some(Process {
                    pid: number,
                    command: serde_json::from_str(&command).unwrap_or_default(),
                    host: short(&text("host")),
                    rank: args.whole("rank"),
                    realtime_offset: args.whole("realtime_offset"),
                });
                return Ok(true);
            }
            "device" => {
                let owner = self.described(&text("process"));
                let owner = owner.filter(|&owner| self.sources[owner].device.is_none());
                let source = self.device_source(pid, args.whole("number"))?;
                self.sources[source].owner = owner;
                return Ok(true);
            }
            "thread" => TrackKind::Thread(number),
            "stream" => TrackKind::Stream(number),
            "queue" => TrackKind::Queue(number),
            "other" => TrackKind::Other,
            _ => return Ok(false),
        };
        let Some(source) = self.described(pid) else {
            return Ok(false);
        };
        let first_lane = RowKey::Tid(short(&args.text("lane_of").unwrap_or(tid.clone())));
        let row = self.row(source, first_lane, |_| (kind, String::new()))?;
        check_room(self.row_index.len(), "tracks")?;
        self.row_index
            .insert((source, RowKey::Tid(tid.clone())), row);
        Ok(true)
    }

    /// The number and name of a source that is a device.
    fn device(&self, source: usize) -> Option<(u16, String)> {
        let source = &self.sources[source];
        let number = source.device?;
        let ours = (source.owner).and_then(|_| self.names.get(&(source.pid.clone(), None)));
        let name = match (ours, self.header.device_names.get(&number)) {
            (Some(name), _) => name.clone(),
            (None, Some(model)) => format!("GPU {number}: {model}"),
            (None, None) => format!("GPU {number}"),
        };
        Some((number, name))
    }

    fn name_of<'a>(&'a self, row: &'a PlannedTrack) -> &'a str {
        let source = &self.sources[row.source];
        let given = (self.names).get(&(source.pid.clone(), Some(row.tid.clone())));
        // PyTorch names a stream after its number, as we do.
        let says_more = |name: &&String| row.name.is_empty() || !name.starts_with("stream ");
        let given = given.filter(|_| row.takes_thread_name).filter(says_more);
        given.unwrap_or(&row.name)
    }

    /// Gives each device to the process that launched its work.
    pub(super) fn finish(&self, left_out: &mut LeftOut) -> Layout {
        let mut is_process: Vec<_> = (self.sources.iter())
            .map(|source| source.process.is_some())
            .collect();
        for row in self.rows.iter().filter(|row| row.kind != TrackKind::Other) {
            is_process[row.source] |= self.sources[row.source].device.is_none();
        }
        let hosts: Vec<_> = (0..self.sources.len()).filter(|&i| is_process[i]).collect();
        let callers: Vec<_> = (hosts.iter())
            .filter_map(|&host| Some((host, self.sources[host].correlations?)))
            .collect();
        let main = (callers.first().map(|caller| caller.0)).or(hosts.first().copied());

        // A rank's first caller stands for it, or else its first process, or else its first device.
        let mut first_of_rank = FxHashMap::default();
        let by_preference = (callers.iter().map(|caller| caller.0))
            .chain(hosts.iter().copied())
            .chain(0..self.sources.len());
        for source in by_preference {
            if let Some(rank) = self.rank_of(source) {
                first_of_rank.entry(rank).or_insert(source);
            }
        }

        let mut owners = Vec::new();
        for (index, source) in self.sources.iter().enumerate() {
            let mut candidates = callers.iter().filter(|(_, theirs)| {
                (source.correlations).is_some_and(|own| own.0 <= theirs.1 && theirs.0 <= own.1)
            });
            let owner = if is_process[index] {
                index
            } else if let Some(owner) = source.owner {
                owner
            } else if let Some(rank) = self.rank_of(index).filter(|_| first_of_rank.len() > 1) {
                first_of_rank[&rank]
            } else if callers.len() < 2 || source.device.is_none() {
                main.unwrap_or(0)
            } else {
                match (candidates.next(), candidates.next()) {
                    (Some(only), None) => only.0,
                    (None, _) => index,
                    (Some(_), Some(_)) => {
                        left_out.add("arrows to devices that fit several processes", 1);
                        index
                    }
                }
            };
            owners.push(owner);
        }
        self.with_owners(&owners)
    }

    /// `owners` has, for each pid, the one that stands for its process.
    fn with_owners(&self, owners: &[usize]) -> Layout {
        let mut roots = owners.to_vec();
        roots.sort_unstable();
        roots.dedup();
        let process_of = |source: usize| roots.partition_point(|&root| root < owners[source]);
        let mut processes: Vec<_> = roots.iter().map(|&root| self.process(root)).collect();
        for source in 0..self.sources.len() {
            processes[process_of(source)]
                .devices
                .extend(self.device(source));
        }
        let track = |row: &PlannedTrack| LayoutTrack {
            process: process_of(row.source),
            device: self.sources[row.source].device,
            kind: self.kind_of(row),
            name: self.name_of(row).into(),
        };
        let tracks = self.rows.iter().map(track).collect();
        Layout {
            processes,
            tracks,
            clock_starts_at_boot: false,
        }
    }

    fn process(&self, index: usize) -> LayoutProcess {
        let source = &self.sources[index];
        let name = self.names.get(&(source.pid.clone(), None)).cloned();
        let unnamed = || format!("Process {}", source.pid).trim_end().into();
        let usable_pid = if source.device.is_none() {
            &source.pid
        } else {
            ""
        };
        LayoutProcess {
            name: name.unwrap_or_else(unnamed),
            process: source.process.clone().unwrap_or_else(|| Process {
                pid: number_or_made_up(usable_pid, index),
                rank: self.header.rank.or(self.rank_of(index)),
                realtime_offset: self.header.realtime_offset,
                ..Process::default()
            }),
            devices: Vec::new(),
            lost: source.lost,
        }
    }
}
