//! Joins traces on one timeline. A first pass finds their clocks and pids, and a second copies them.

use std::io;

use anyhow::ensure;
use rustc_hash::{FxHashMap, FxHashSet};

use super::overview::Overview;
use super::{Pass, Rereadable};
use crate::event::{Event, FlowId, Process, Sample, Sink, Slice, Track, TrackId, TrackKind};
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
}

pub(crate) fn merge(inputs: &[impl Rereadable], out: &mut dyn Sink) -> anyhow::Result<Merged> {
    let mut clocks = Clocks::default();
    let mut pids = Pids::default();
    let mut hosts = FxHashSet::default();
    let mut plans = Vec::new();
    for input in inputs {
        let mut overview = Overview::default();
        input.feed(&mut Pass(|event: Event<'_>| overview.note(event)))?;
        for process in overview.processes() {
            pids.real.insert(process.pid);
            hosts.insert(process.host.clone());
        }
        plans.push((clocks.boots(overview.processes()), overview.extent));
    }

    // The earliest boot sets the clock, so that times only move forward.
    let earliest = plans
        .iter()
        .flat_map(|plan| plan.0.values())
        .flatten()
        .min();
    let mut merged = Merged::default();
    for (index, (input, (boots, extent))) in inputs.iter().zip(&plans).enumerate() {
        let shift = |boot: &Option<i64>| boot.zip(earliest).map(|(a, b)| a.abs_diff(*b));
        let largest = boots.values().filter_map(shift).max().unwrap_or(0);
        let last = extent.0.map_or(0, |(_, last)| last);
        ensure!(
            i64::try_from(last.saturating_add(largest)).is_ok(),
            "the times of input {} are centuries from the others'",
            index + 1
        );
        if boots.values().any(Option::is_none) && (earliest.is_some() || hosts.len() > 1) {
            merged.unaligned.push(index);
        }
        let mut copier = Copier {
            out,
            // Ids are random, but the same file or the same JSON's ids may come twice.
            salt: random(),
            shifts: boots
                .iter()
                .map(|(host, boot)| (&**host, shift(boot)))
                .collect(),
            realtime_offset: earliest.copied(),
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

/// When each host booted, by the wall clock.
#[derive(Default)]
struct Clocks(FxHashMap<String, Vec<i64>>);

impl Clocks {
    /// For each host of one input, the wall-clock time at which its trace clock read zero.
    ///
    /// Every process measures that anew, with an error. Those of one boot share their clock, so
    /// they all get the first measurement.
    fn boots<'a>(
        &mut self,
        processes: impl Iterator<Item = &'a Process>,
    ) -> FxHashMap<String, Option<i64>> {
        let mut boots = FxHashMap::<String, Option<i64>>::default();
        for process in processes {
            let boot = boots.entry(process.host.clone()).or_default();
            *boot = boot.or(process.realtime_offset);
        }
        // An input with several hosts was merged before, and is on none of their own clocks.
        if boots.len() == 1
            && let Some((host, Some(boot))) = boots.iter_mut().next()
            && !host.is_empty()
        {
            let known = self.0.entry(host.clone()).or_default();
            match known.iter().find(|it| it.abs_diff(*boot) < SAME_BOOT_NANOS) {
                Some(first) => *boot = *first,
                None => known.push(*boot),
            }
        }
        boots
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
