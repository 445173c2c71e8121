//! The first pass, which turns a selection into a window of time for each process.

use std::collections::BinaryHeap;
use std::io;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use rustc_hash::FxHashMap;

use super::selection::Reading;
use super::{Edge, Selection, TimePoint, TimeSelection};
use crate::event::category::{self, CategoryKind};
use crate::event::{Event, Process, Slice};
use crate::offline::edit::overview::{Hull, Overview};
use crate::tracer::glob_matches;

/// How many names or processes an error message offers.
const SUGGESTIONS: usize = 8;

/// Holds `start` and not `end`.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) rule: Rule,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rule {
    Everything,
    /// Keep whatever runs during the window.
    Running,
    /// Keep what the host starts during the window, and the work that this launches.
    Started,
}

/// The slices of one process that fit a [`Reading`].
#[derive(Default)]
struct Matches {
    count: usize,
    /// The start and end of the earliest, as many as are needed.
    earliest: BinaryHeap<(u64, u64)>,
    last_end: u64,
}

pub(super) struct Survey<'a> {
    selection: &'a Selection,
    pub(super) overview: Overview,
    /// Each way to read the wanted range, with its matches by process.
    readings: Vec<(Reading<'a>, FxHashMap<usize, Matches>)>,
    /// Where the markers are that the two edges name.
    markers: [Hull; 2],
    some_names: Vec<String>,
}

impl<'a> Survey<'a> {
    pub(super) fn new(selection: &'a Selection) -> Self {
        Self {
            selection,
            overview: Overview::default(),
            readings: match &selection.span {
                TimeSelection::Range(choice) => choice
                    .readings()
                    .map(|it| (it, FxHashMap::default()))
                    .into(),
                _ => Vec::new(),
            },
            markers: Default::default(),
            some_names: Vec::new(),
        }
    }

    pub(super) fn note(&mut self, event: Event<'_>) -> io::Result<()> {
        self.overview.note(event)?;
        let (Event::Slice(slice) | Event::Instant(slice)) = event else {
            return Ok(());
        };
        let is_slice = matches!(event, Event::Slice(_));
        match category::kind_of(slice.category) {
            CategoryKind::Range if is_slice || self.readings.is_empty() => self.named(slice, false),
            CategoryKind::Call if !self.readings.is_empty() => self.named(slice, true),
            _ => Ok(()),
        }
    }

    fn named(&mut self, slice: &Slice<'_>, is_call: bool) -> io::Result<()> {
        let process = self.overview.table.find(slice.track)?.process;
        if !self
            .selection
            .wants(&self.overview.table.processes[process].details)
        {
            return Ok(());
        }
        // A window must hold even a marker that takes no time.
        let end = slice.end().max(slice.start.saturating_add(1));
        for (reading, matches) in self
            .readings
            .iter_mut()
            .filter(|it| it.0.is_call == is_call)
        {
            if reading.name == slice.name
                || (reading.is_pattern && glob_matches(reading.name, slice.name))
            {
                let wanted = reading.occurrences.unwrap_or_default();
                let matches = matches.entry(process).or_default();
                matches.count += 1;
                matches.last_end = matches.last_end.max(end);
                matches.earliest.push((slice.start, end));
                if matches.earliest.len() > wanted.last.unwrap_or(wanted.first) {
                    matches.earliest.pop();
                }
            }
        }
        if let TimeSelection::Between(from, to) = &self.selection.span {
            for (edge, hull) in [from, to].into_iter().zip(&mut self.markers) {
                if matches!(edge, Some(Edge::Marker(name)) if name == slice.name) {
                    hull.add(slice.start, end);
                }
            }
        }
        let names = &mut self.some_names;
        if !is_call && names.len() <= SUGGESTIONS && !names.iter().any(|name| name == slice.name) {
            names.push(slice.name.into());
        }
        Ok(())
    }

    /// A window for each process of the trace, or `None` to leave it out.
    pub(super) fn windows(&self) -> anyhow::Result<Vec<Option<Window>>> {
        for &pid in &self.selection.pids {
            self.require(&format!("pid {pid}"), |process| process.pid == pid)?;
        }
        for &rank in &self.selection.ranks {
            self.require(&format!("rank {rank}"), |it| it.rank == Some(rank))?;
        }
        let window = match &self.selection.span {
            TimeSelection::Range(choice) => return self.range_windows(&choice.text),
            TimeSelection::Between(from, to) => self.window_between(from.as_ref(), to.as_ref())?,
            TimeSelection::All => Window {
                start: 0,
                end: u64::MAX,
                rule: Rule::Everything,
            },
        };
        let wanted = |process| self.selection.wants(process).then_some(window);
        Ok(self.overview.processes().map(wanted).collect())
    }

    fn require(&self, what: &str, test: impl Fn(&Process) -> bool) -> anyhow::Result<()> {
        let describe = |process: &Process| match process.rank {
            Some(rank) => format!("pid {} (rank {rank})", process.pid),
            None => format!("pid {}", process.pid),
        };
        ensure!(
            self.overview.processes().any(test),
            "no process has {what}; the trace has {}",
            list(self.overview.processes().map(describe))
        );
        Ok(())
    }

    fn window_between(&self, from: Option<&Edge>, to: Option<&Edge>) -> anyhow::Result<Window> {
        let extent = self.overview.extent.0.context("the trace has no events")?;
        let resolve = |edge: Option<&Edge>, marker: Hull| match edge {
            None => Ok((0, u64::MAX)),
            // `--start 10` would keep everything, where ten seconds were meant.
            Some(&Edge::Time(TimePoint::Absolute(time @ 1..))) if time < extent.0 / 1000 => bail!(
                "a bare {time} is a timestamp in ns, far before the first event; for seconds write {time}s{}",
                self.extent_hint()
            ),
            Some(Edge::Time(time)) => Ok((time.resolve(extent), time.resolve(extent))),
            Some(Edge::Marker(name)) => marker.0.with_context(|| self.no_such("marker", name)),
        };
        let (start, _) = resolve(from, self.markers[0])?;
        let (_, end) = resolve(to, self.markers[1])?;
        ensure!(
            start < end,
            "the start is not before the end{}",
            self.extent_hint()
        );
        let rule = Rule::Running;
        Ok(Window { start, end, rule })
    }

    /// The reading that counts, its matches, and the most of them that a process has.
    fn matched(&self) -> Option<(&Reading<'a>, &FxHashMap<usize, Matches>, usize)> {
        self.readings.iter().find_map(|(reading, matches)| {
            Some((reading, matches, matches.values().map(|it| it.count).max()?))
        })
    }

    /// Says so if the user chose no occurrence, and got the first of several.
    pub(super) fn remark(&self) -> Option<String> {
        let (reading, _, most) = self.matched()?;
        let name = reading.name;
        (reading.occurrences.is_none() && most > 1)
            .then(|| format!("this is the first {name:?} of {most}; --range '{name}:1-' takes all"))
    }

    fn range_windows(&self, text: &str) -> anyhow::Result<Vec<Option<Window>>> {
        let (reading, matches, most) = self
            .matched()
            .with_context(|| self.no_such("range", text))?;
        let wanted = reading.occurrences.unwrap_or_default();
        let needed = wanted.last.unwrap_or(wanted.first);
        ensure!(
            most >= needed,
            "there is no occurrence {needed} of {:?}; the last is {most}",
            reading.name
        );
        let window = |process| {
            let matches: &Matches = matches.get(&process)?;
            let ranges = matches.earliest.clone().into_sorted_vec();
            let ranges = ranges.get(wanted.first - 1..)?;
            Some(Window {
                start: ranges.first()?.0,
                end: match wanted.last {
                    Some(_) => ranges.iter().map(|range| range.1).max()?,
                    None => matches.last_end,
                },
                rule: Rule::Started,
            })
        };
        Ok((0..self.overview.table.processes.len())
            .map(window)
            .collect())
    }

    fn no_such(&self, kind: &str, name: &str) -> String {
        let names = list(self.some_names.iter().map(|name| format!("{name:?}")));
        format!("no {kind} is named {name:?}; the trace has {names}")
    }

    /// Ends a message about a window that missed.
    pub(super) fn extent_hint(&self) -> String {
        self.overview
            .extent
            .0
            .map_or(String::new(), |(first, last)| {
                let length = Duration::from_nanos(last - first);
                format!("; the trace lasts {length:?}, from the timestamp {first} to {last}")
            })
    }
}

fn list(items: impl Iterator<Item = String>) -> String {
    let mut items: Vec<_> = items.take(SUGGESTIONS + 1).collect();
    if items.is_empty() {
        items.push("none".into());
    } else if let Some(extra) = items.get_mut(SUGGESTIONS) {
        *extra = "and more".into();
    }
    items.join(", ")
}
