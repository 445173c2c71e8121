//! Puts gathered tracks in an order that does not depend on ids, and writes them out.

use std::cmp::Reverse;
use std::fmt::{Display, Write};
use std::io;

use rustc_hash::FxHashMap;

use super::Detail;
use super::collect::{DumpLine, Gathered};
use super::text::{Quoted, check_size, replace_word};
use crate::event::{FlowId, Report, Track, TrackKind, Unit};

/// Deeper lines state their depth, or the text would grow with its square.
const MAX_INDENT: usize = 40;

pub(super) fn render(mut gathered: Gathered, detail: Detail) -> io::Result<String> {
    for lines in &mut gathered.lines {
        let end = |line: &DumpLine| Reverse(line.end.unwrap_or(line.start));
        lines.sort_by_key(|line| (line.lane, line.start, end(line)));
    }
    let table = &gathered.table;
    let roots =
        (0..table.tracks.len() as u32).filter(|&index| table.get(index).track.parent.is_none());
    let processes = branches(roots, &gathered);
    let first = processes.iter().filter_map(|process| process.first).min();
    let mut page = DumpText {
        origin: (detail == Detail::Full).then(|| first.unwrap_or(0)),
        ..DumpText::default()
    };
    page.number_launches(&processes, &mut FxHashMap::default());
    for process in &processes {
        page.branch(process, 0)?;
    }
    Ok(page.text)
}

/// A track and all below it.
struct TrackTree<'a> {
    track: &'a Track,
    lines: &'a [DumpLine],
    /// Only a process that has ended has one.
    report: Option<&'a Report>,
    /// Its kind and number. A main thread comes before the others.
    place: (u8, u32),
    /// Without the ids and host names that it had.
    name: String,
    /// Orders threads of one name by what they did, as which started first is often a race.
    content: Vec<&'a str>,
    first: Option<u64>,
    children: Vec<TrackTree<'a>>,
}

/// Sorts sibling tracks, and leaves out those with nothing on them, as a file would.
fn branches<'a>(siblings: impl Iterator<Item = u32>, gathered: &'a Gathered) -> Vec<TrackTree<'a>> {
    let mut branches: Vec<_> = siblings
        .map(|index| TrackTree::new(index, gathered))
        .filter(|branch| branch.first.is_some() || branch.report.is_some())
        .collect();
    branches.sort_by(|a, b| a.order().cmp(&b.order()));
    branches
}

impl<'a> TrackTree<'a> {
    fn new(index: u32, gathered: &'a Gathered) -> Self {
        let known = gathered.table.get(index);
        let process = &gathered.table.processes[known.process];
        let lines = &gathered.lines[index as usize];
        let name = &known.track.name;
        let (place, name) = match &known.track.kind {
            TrackKind::Process(own) => {
                let name = replace_word(name, &own.host, "HOST");
                let name = replace_word(&name, &own.pid.to_string(), "PID");
                ((0, own.rank.unwrap_or(u32::MAX)), name)
            }
            &TrackKind::Thread(tid) => (
                (1, (tid != process.details.pid).into()),
                replace_word(name, &tid.to_string(), "TID"),
            ),
            TrackKind::Other => ((2, 0), name.clone()),
            &TrackKind::Device(number) => ((3, number), name.clone()),
            &TrackKind::Stream(number) => ((4, number), name.clone()),
            &TrackKind::Queue(number) => ((5, number), name.clone()),
            TrackKind::Counter(_) => ((6, 0), name.clone()),
        };
        let children = branches(known.children.iter().copied(), gathered);
        let content = (lines.iter().map(|item| item.text.as_str()))
            .chain(children.iter().flat_map(|child| child.content.clone()))
            .collect();
        let first = (lines.iter().map(|item| item.start))
            .chain(children.iter().filter_map(|child| child.first))
            .min();
        Self {
            track: &known.track,
            lines,
            report: process
                .report
                .as_ref()
                .filter(|_| known.track.parent.is_none()),
            place,
            name,
            content,
            first,
            children,
        }
    }

    fn order(&self) -> impl Ord {
        (self.place, &self.name, &self.content, self.first)
    }
}

#[derive(Default)]
struct DumpText<'a> {
    text: String,
    /// The time that is shown as 0, if times are shown.
    origin: Option<u64>,
    /// Each name has its own numbers, so that one more launch changes few lines.
    launches: FxHashMap<FlowId, (&'a str, usize)>,
    hosts: FxHashMap<&'a str, usize>,
    processes: usize,
    threads: usize,
}

impl<'a> DumpText<'a> {
    fn number_launches(&mut self, tree: &[TrackTree<'a>], counts: &mut FxHashMap<&'a str, usize>) {
        for branch in tree {
            let items = branch.lines.iter();
            for (flow, name) in items.filter_map(|item| item.flow_out.as_ref()) {
                let count = counts.entry(name).or_default();
                *count += 1;
                self.launches.insert(*flow, (name, *count));
            }
            self.number_launches(&branch.children, counts);
        }
    }

    fn line(&mut self, depth: usize, content: impl Display) -> io::Result<()> {
        self.text += &"  ".repeat(depth.min(MAX_INDENT));
        if depth > MAX_INDENT {
            self.text += &format!("(depth {depth}) ");
        }
        writeln!(self.text, "{content}").map_err(io::Error::other)?;
        check_size(self.text.len())
    }

    fn branch(&mut self, branch: &TrackTree<'a>, depth: usize) -> io::Result<()> {
        let heading = self.heading(branch);
        self.line(depth, heading)?;
        for lane in branch.lines.chunk_by(|a, b| a.lane == b.lane) {
            match lane[0].lane {
                0 => self.lane(lane, depth + 1)?,
                number => {
                    self.line(depth + 1, format_args!("lane {number}"))?;
                    self.lane(lane, depth + 2)?;
                }
            }
        }
        for child in &branch.children {
            self.branch(child, depth + 1)?;
        }
        match branch.report {
            Some(report) => self.report(report.clone(), depth + 1),
            None if depth == 0 => self.line(1, "no report"),
            None => Ok(()),
        }
    }

    fn heading(&mut self, branch: &TrackTree<'a>) -> String {
        let name = Quoted(&branch.name);
        match &branch.track.kind {
            TrackKind::Process(process) => {
                self.processes += 1;
                self.threads = 0;
                let next = self.hosts.len() + 1;
                let host = self.hosts.entry(&process.host).or_insert(next);
                let rank = process.rank.map(|rank| format!(" rank={rank}"));
                let rank = rank.unwrap_or_default();
                format!("process {} {name} host={host}{rank}", self.processes)
            }
            TrackKind::Thread(_) => {
                self.threads += 1;
                format!("thread {} {name}", self.threads)
            }
            TrackKind::Device(number) => format!("device {number} {name}"),
            TrackKind::Stream(number) => format!("stream {number} {name}"),
            TrackKind::Queue(number) => format!("queue {number} {name}"),
            TrackKind::Counter(Unit::Count) => format!("counter {name}"),
            TrackKind::Counter(unit) => format!("counter {name} in {}", unit.symbol()),
            TrackKind::Other => format!("track {name}"),
        }
    }

    fn lane(&mut self, items: &[DumpLine], depth: usize) -> io::Result<()> {
        let mut open_ends = Vec::new();
        for item in items {
            while open_ends.pop_if(|end| *end <= item.start).is_some() {}
            let mut line = match (self.origin, item.end) {
                (Some(zero), Some(end)) => format!("{}..{} ", item.start - zero, end - zero),
                (Some(zero), None) => format!("{} ", item.start - zero),
                (None, _) => String::new(),
            };
            line += &item.text;
            // The viewer would draw this wrongly, so a golden file must not look innocent.
            if (item.end.zip(open_ends.last())).is_some_and(|(end, outer)| end > *outer) {
                line += " (overlaps the slice above)";
            }
            match item.flow_in.map(|flow| self.launches.get(&flow)) {
                Some(Some((name, number))) => line += &format!(" <- {name}#{number}"),
                Some(None) => line += " <- nowhere",
                None => {}
            }
            if let Some((flow, _)) = &item.flow_out {
                line += &format!(" -> #{}", self.launches[flow].1);
            }
            self.line(depth + open_ends.len(), line)?;
            open_ends.extend(item.end);
        }
        Ok(())
    }

    fn report(&mut self, mut report: Report, depth: usize) -> io::Result<()> {
        if self.origin.is_none() {
            report.shifted = 0;
            report.max_shift_ns = 0;
            report.clamped = 0;
            report.cpu_samples = 0;
            report.lost_cpu_events = 0;
            report.unwatched_threads = 0;
        }
        let mut line = String::from("report");
        for (name, value) in report.fields() {
            if *value > 0 {
                line += &format!(" {name}={value}");
            }
        }
        self.line(depth, line)?;
        (report.missing).sort_by(|a, b| (&a.name, a.stream).cmp(&(&b.name, b.stream)));
        for mut work in report.missing {
            work.name = Quoted(&work.name).to_string();
            self.line(depth + 1, format_args!("no record of {work}"))?;
        }
        Ok(())
    }
}
