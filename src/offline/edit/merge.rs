//! Joins traces on one timeline. A first pass finds their clocks and pids, and a second copies them.

use std::collections::BTreeMap;
use std::io;

use anyhow::ensure;
use rustc_hash::{FxHashMap, FxHashSet};

use super::alignment::{self, Correction};
use super::overview::{Hull, Overview};
use super::{Pass, Rereadable};
use crate::event::{
    Event, FlowId, Process, Sample, Sink, Slice, Track, TrackId, TrackKind, category,
};
use crate::offline::collectives::Collectives;
use crate::perfetto::chunk::random;

/// Two readings of one host's boot time are this close, while a reboot takes longer.
const SAME_BOOT_NANOS: u64 = 1_000_000_000;
/// Linux has no pid or tid this large.
const FIRST_SPARE_PID: u32 = 5_000_000;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Merged {
    pub(crate) processes: usize,
    pub(crate) hosts: usize,
    /// The inputs, by index, that do not say how their clock relates to the others'.
    pub(crate) unaligned: Vec<usize>,
    /// The clocks that collectives tie to another.
    pub(crate) checked: Vec<CheckedClock>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct CheckedClock {
    pub(crate) clock: ClockName,
    pub(crate) against: ClockName,
    pub(crate) correction: Correction,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ClockName {
    Host(String),
    /// An input, by index, that names no host.
    Input(usize),
}

/// What the first pass finds in one input.
struct Plan {
    /// By host: an index into the clocks, if it has a wall-clock time.
    clocks: FxHashMap<String, Option<usize>>,
    extent: Hull,
}

/// Also corrects the clocks, and says how.
fn survey(
    inputs: &[impl Rereadable],
    clocks: &mut Clocks,
    pids: &mut Pids,
) -> anyhow::Result<(Vec<Plan>, Vec<CheckedClock>)> {
    let mut plans = Vec::new();
    let mut collectives = Collectives::default();
    // Through all inputs.
    let mut process_clocks = Vec::new();
    for (index, input) in inputs.iter().enumerate() {
        let mut overview = Overview::default();
        input.feed(&mut Pass(|event: Event<'_>| {
            if let Event::Slice(slice) = event
                && slice.category == category::KERNEL_DISPATCH
            {
                let table = &overview.table;
                let track = table.find(slice.track)?;
                let gpu = track.device.map(|device| table.devices[device].number);
                collectives.add(slice, process_clocks.len() + track.process, gpu)?;
            }
            overview.note(event)
        }))?;
        let own = clocks.of_input(index, overview.processes());
        for process in overview.processes() {
            pids.real.insert(process.pid);
            process_clocks.push(own[&process.host]);
        }
        plans.push(Plan {
            clocks: own,
            extent: overview.extent,
        });
    }
    let clock_of =
        |process: usize| process_clocks[process].map(|clock| (clock, clocks.0[clock].boot));
    let mut checked = Vec::new();
    for (clock, (against, correction)) in alignment::corrections(collectives, clock_of)? {
        let against = clocks.0[against].name.clone();
        let clock = &mut clocks.0[clock];
        clock.boot = clock.boot.saturating_add(correction.nanos);
        checked.push(CheckedClock {
            clock: clock.name.clone(),
            against,
            correction,
        });
    }
    Ok((plans, checked))
}

pub(crate) fn merge(inputs: &[impl Rereadable], out: &mut dyn Sink) -> anyhow::Result<Merged> {
    let mut clocks = Clocks::default();
    let mut pids = Pids::default();
    let (plans, checked) = survey(inputs, &mut clocks, &mut pids)?;
    let hosts: FxHashSet<_> = plans.iter().flat_map(|plan| plan.clocks.keys()).collect();

    // The earliest boot sets the clock, so that times only move forward.
    let earliest = clocks.0.iter().map(|clock| clock.boot).min();
    let mut merged = Merged {
        checked,
        ..Merged::default()
    };
    for (
        index,
        (
            input,
            Plan {
                clocks: own,
                extent,
            },
        ),
    ) in inputs.iter().zip(&plans).enumerate()
    {
        let shift = |clock: &Option<usize>| Some(clocks.0[(*clock)?].boot.abs_diff(earliest?));
        let largest = own.values().filter_map(shift).max().unwrap_or(0);
        let last = extent.0.map_or(0, |(_, last)| last);
        ensure!(
            i64::try_from(last.saturating_add(largest)).is_ok(),
            "the times of input {} are centuries from the others'",
            index + 1
        );
        if own.values().any(Option::is_none) && (earliest.is_some() || hosts.len() > 1) {
            merged.unaligned.push(index);
        }
        let mut copier = Copier {
            out,
            // Ids are random, but the same file or the same JSON's ids may come twice.
            salt: random(),
            shifts: own
                .iter()
                .map(|(host, clock)| (&**host, shift(clock)))
                .collect(),
            realtime_offset: earliest,
            pids: &mut pids,
            tracks: FxHashMap::default(),
        };
        input.feed(&mut copier)?;
        copier.close_tracks()?;
    }
    out.flush()?;
    merged.processes = pids.given.len();
    merged.hosts = hosts.len();
    Ok(merged)
}

struct Clock {
    name: ClockName,
    /// The wall-clock time at which it read zero.
    boot: i64,
    /// False for a host in a merged trace, which is on that trace's clock.
    is_hosts_own: bool,
}

#[derive(Default)]
struct Clocks(Vec<Clock>);

impl Clocks {
    /// The clock of each host of one input.
    ///
    /// Every process measures its boot time anew, with an error. Those of one boot share their
    /// clock, so they all get the first measurement.
    fn of_input<'a>(
        &mut self,
        input: usize,
        processes: impl Iterator<Item = &'a Process>,
    ) -> FxHashMap<String, Option<usize>> {
        let mut boots = BTreeMap::<&str, Option<i64>>::new();
        for process in processes {
            let boot = boots.entry(&process.host).or_default();
            *boot = boot.or(process.realtime_offset);
        }
        let is_hosts_own = boots.len() == 1;
        let mut find = |host: &str, boot: i64| {
            let name = match host {
                "" => ClockName::Input(input),
                _ => ClockName::Host(host.into()),
            };
            let is_same = |it: &Clock| {
                is_hosts_own
                    && it.is_hosts_own
                    && it.name == name
                    && it.boot.abs_diff(boot) < SAME_BOOT_NANOS
            };
            self.0.iter().position(is_same).unwrap_or_else(|| {
                self.0.push(Clock {
                    name,
                    boot,
                    is_hosts_own,
                });
                self.0.len() - 1
            })
        };
        let clocks = boots
            .into_iter()
            .map(|(host, boot)| (host.into(), boot.map(|boot| find(host, boot))));
        clocks.collect()
    }
}

/// The viewer takes equal pids for one process, so all but the first get a new one.
#[derive(Default)]
struct Pids {
    real: FxHashSet<u32>,
    given: FxHashSet<u32>,
    spares: u32,
}

impl Pids {
    fn give(&mut self, mut pid: u32) -> u32 {
        if self.given.contains(&pid) {
            while self.real.contains(&pid) {
                pid = FIRST_SPARE_PID + self.spares;
                self.spares += 1;
            }
        }
        self.given.insert(pid);
        pid
    }
}

/// How the tracks of one process change.
#[derive(Clone, Copy)]
struct Change {
    shift: Option<u64>,
    old_pid: u32,
    new_pid: u32,
}

/// Copies one input.
struct Copier<'a> {
    out: &'a mut dyn Sink,
    salt: u64,
    shifts: FxHashMap<&'a str, Option<u64>>,
    realtime_offset: Option<i64>,
    pids: &'a mut Pids,
    tracks: FxHashMap<TrackId, Change>,
}

impl Copier<'_> {
    fn id(&self, track: TrackId) -> TrackId {
        TrackId(track.0.wrapping_add(self.salt))
    }

    fn change(&self, track: TrackId) -> io::Result<Change> {
        let unknown = || io::Error::other("an event comes before its track");
        self.tracks.get(&track).copied().ok_or_else(unknown)
    }

    fn time(&self, track: TrackId, time: u64) -> io::Result<u64> {
        Ok(time.saturating_add(self.change(track)?.shift.unwrap_or(0)))
    }

    fn track(&mut self, old: &Track) -> io::Result<()> {
        let change = match (&old.kind, self.tracks.get(&old.id)) {
            (TrackKind::Process(process), None) => Change {
                shift: self.shifts.get(&*process.host).copied().flatten(),
                old_pid: process.pid,
                new_pid: self.pids.give(process.pid),
            },
            _ => self.change(old.parent.unwrap_or(old.id))?,
        };
        self.tracks.insert(old.id, change);
        let mut track = Track {
            id: self.id(old.id),
            parent: old.parent.map(|parent| self.id(parent)),
            ..old.clone()
        };
        match &mut track.kind {
            TrackKind::Process(process) => {
                track.name = label(&old.name, process, change.new_pid);
                process.pid = change.new_pid;
                process.realtime_offset = change.shift.and(self.realtime_offset);
            }
            // That is how the viewer knows a main thread.
            TrackKind::Thread(tid) if *tid == change.old_pid => *tid = change.new_pid,
            _ => {}
        }
        self.out.event(Event::Track(&track))
    }

    fn slice<'a>(&self, slice: &Slice<'a>) -> io::Result<Slice<'a>> {
        let flow = |flow: FlowId| FlowId(flow.0.wrapping_add(self.salt));
        Ok(Slice {
            track: self.id(slice.track),
            start: self.time(slice.track, slice.start)?,
            flow_in: slice.flow_in.map(flow),
            flow_out: slice.flow_out.map(flow),
            ..*slice
        })
    }

    fn close_tracks(self) -> io::Result<()> {
        for &old in self.tracks.keys() {
            self.out.event(Event::TrackClosed(self.id(old)))?;
        }
        Ok(())
    }
}

impl Sink for Copier<'_> {
    fn event(&mut self, event: Event<'_>) -> io::Result<()> {
        match event {
            Event::Track(track) => self.track(track),
            Event::TrackClosed(_) => Ok(()),
            Event::Slice(slice) => self.out.event(Event::Slice(&self.slice(slice)?)),
            Event::Instant(slice) => self.out.event(Event::Instant(&self.slice(slice)?)),
            Event::Sample(sample) => self.out.event(Event::Sample(Sample {
                track: self.id(sample.track),
                time: self.time(sample.track, sample.time)?,
                ..sample
            })),
            Event::Finished(track, report) => {
                self.out.event(Event::Finished(self.id(track), report))
            }
        }
    }
}

/// Adds host, rank and a lost pid to a process's name, unless it has them already.
fn label(name: &str, process: &Process, new_pid: u32) -> String {
    let pid_is_lost = process.pid != new_pid && process.pid < FIRST_SPARE_PID;
    let details = [
        Some(process.host.clone()).filter(|host| !host.is_empty()),
        process.rank.map(|rank| format!("rank {rank}")),
        pid_is_lost.then(|| format!("pid {}", process.pid)),
    ];
    let is_new = |detail: &String| !name.split(['(', ',', ')']).any(|it| it.trim() == detail);
    let details: Vec<_> = details.into_iter().flatten().filter(is_new).collect();
    match details.join(", ") {
        none if none.is_empty() => name.into(),
        details => format!("{name} ({details})"),
    }
}
