//! One sequence of packets, in groups that stand alone: each has its own clock, strings and tracks.
//!
//! Field numbers are those of `proto/trace.proto`, and fields are written in their order, so the
//! bytes equal what prost would write.

mod buffer;
mod interner;
mod stack_samples;
pub(crate) mod stream;
mod track_events;
pub(crate) mod tracks;

use std::io;

use rustc_hash::{FxHashMap, FxHashSet};

use super::chunk::{self, Chunker, Effort};
use super::wire::{Short, Wire};
use super::{field, metadata};
use crate::event::{Event, Report, Sample, Sink, Slice, Track, TrackId, TrackKind};
use buffer::Buffer;
use stack_samples::StackSamples;
use track_events::TrackEvents;
use tracks::lane_uuid;

/// Perfetto wants a deflated packet below 512 KB.
const CHUNK_BYTES: usize = 256 << 10;
const GROUP_BYTES: usize = 16 << 20;
/// Bounds the interners' memory when every slice has a new name.
const MAX_INTERNED_BYTES: usize = 1 << 20;
/// A step of a training job has thousands of stacks of kilobytes each, which a group must outlast.
const MAX_STACK_BYTES: usize = 32 << 20;

/// Descriptors and metadata need no state, so all processes share this sequence. On the events'
/// own, a thread descriptor would make the importer add its thread to every device slice.
const STATELESS_SEQUENCE: u64 = 2;
const REALTIME_CLOCK: u64 = 1;
const BOOTTIME_CLOCK: u64 = 6;
const DELTA_CLOCK: u64 = 64;

/// A track becomes the default after this many slices in a row. The importer copies its interned
/// strings at each change, so a group makes few.
const RUN_TO_BECOME_DEFAULT: u32 = 256;
const MAX_DEFAULT_CHANGES: u32 = 16;

/// The state that the packets of one group share.
#[derive(Default)]
struct Group {
    started: bool,
    /// No chunk of it has been made yet.
    fresh: bool,
    bytes: usize,
    events: TrackEvents,
    samples: Option<StackSamples>,
    described: FxHashSet<u64>,
    /// By pid and tid, the thread that was described last. A sample with those is of that one.
    threads: FxHashMap<(u32, u32), TrackId>,
    default_uuid: Option<u64>,
    default_changes: u32,
    last_uuid: Option<u64>,
    run: u32,
}

/// A [`Sink`] that collects chunks in memory, one commit at a time.
pub(crate) struct Encoder {
    /// The field that names it.
    sequence: Short,
    tracks: FxHashMap<TrackId, Track>,
    group: Box<Group>,

    /// The importer loses a sequence whose snapshots go back in time.
    last_snapshot: u64,
    packets: Buffer,
    chunker: Chunker,
}

impl Encoder {
    /// For a live trace.
    pub(crate) fn new(compress: bool) -> Self {
        Self::with_effort(if compress {
            Effort::Quick
        } else {
            Effort::None
        })
    }

    pub(super) fn with_effort(effort: Effort) -> Self {
        let sequence = chunk::random_sequence();
        Self {
            sequence: Short::uint(field::packet::SEQUENCE_ID, sequence),
            tracks: FxHashMap::default(),
            group: Box::default(),

            last_snapshot: 0,
            packets: Buffer::default(),
            chunker: Chunker::new(sequence, effort),
        }
    }

    /// The chunks made since the last [`Encoder::clear_commit`]. [`Sink::flush`] completes them.
    pub(crate) fn commit(&self) -> &[u8] {
        self.chunker.commit()
    }

    pub(crate) fn clear_commit(&mut self) {
        self.chunker.clear();
    }

    /// Drops all that is not committed. The next chunk needs none before it.
    pub(crate) fn abandon_group(&mut self) {
        self.packets.truncate(0);
        self.chunker.clear();
        *self.group = Group::default();
    }

    /// Makes the next chunk independent of all before it.
    #[cfg(test)]
    pub(crate) fn end_group(&mut self) -> io::Result<()> {
        self.flush()?;
        *self.group = Group::default();
        Ok(())
    }

    #[cold]
    fn start_group(&mut self, time: u64) {
        self.last_snapshot = self.last_snapshot.max(time);
        let time = self.last_snapshot;
        self.group.started = true;
        self.group.fresh = true;
        self.group.events.clock = time;
        self.packets.message(field::trace::PACKET, |packet| {
            packet.message(field::packet::CLOCK_SNAPSHOT, |snapshot| {
                snapshot.message(field::clock_snapshot::CLOCK, |clock| {
                    clock.uint(field::clock::ID, DELTA_CLOCK);
                    clock.uint(field::clock::TIMESTAMP, time);
                    clock.uint(field::clock::IS_INCREMENTAL, 1);
                });
                snapshot.message(field::clock_snapshot::CLOCK, |clock| {
                    clock.uint(field::clock::ID, BOOTTIME_CLOCK);
                    clock.uint(field::clock::TIMESTAMP, time);
                });
            });
            packet.short(self.sequence);
            packet.uint(field::packet::SEQUENCE_FLAGS, 1);
            packet.message(field::packet::DEFAULTS, |defaults| {
                defaults.uint(field::defaults::CLOCK_ID, DELTA_CLOCK)
            });
        });
    }

    /// Describes a lane and the tracks above it, unless this group has done so.
    fn describe(&mut self, id: TrackId, lane: u32) -> io::Result<()> {
        if !self.group.described.insert(lane_uuid(id, lane)) {
            return Ok(());
        }
        let unknown = || io::Error::other(format!("an event is on the unknown track {}", id.0));
        let parent = self.tracks.get(&id).ok_or_else(unknown)?.parent;
        if let Some(above) = if lane == 0 { parent } else { Some(id) } {
            self.describe(above, 0)?;
        }
        let track = &self.tracks[&id];
        let pid = [
            Some(track),
            parent.and_then(|parent| self.tracks.get(&parent)),
        ]
        .into_iter()
        .find_map(|track| match &track?.kind {
            TrackKind::Process(process) => Some(process.pid),
            _ => None,
        });
        if let TrackKind::Process(process) = &track.kind {
            self.packets.message(field::trace::PACKET, |packet| {
                metadata::write_process(packet, id, process);
                packet.uint(field::packet::SEQUENCE_ID, STATELESS_SEQUENCE);
            });
            if let Some(Ok(offset)) = process.realtime_offset.map(u64::try_from) {
                self.packets.message(field::trace::PACKET, |packet| {
                    write_wall_clock(packet, offset);
                    packet.uint(field::packet::SEQUENCE_ID, STATELESS_SEQUENCE);
                });
            }
            if process.rank.is_some() {
                self.packets.message(field::trace::PACKET, |packet| {
                    packet.uint(field::packet::SEQUENCE_ID, STATELESS_SEQUENCE);
                    tracks::write_order_of_processes(packet);
                });
            }
        }
        if let (&TrackKind::Thread(tid), 0, Some(pid)) = (&track.kind, lane, pid) {
            self.group.threads.insert((pid, tid), id);
        }
        self.packets.message(field::trace::PACKET, |packet| {
            packet.uint(field::packet::SEQUENCE_ID, STATELESS_SEQUENCE);
            tracks::write_descriptor(packet, track, lane, pid);
        });
        Ok(())
    }

    /// Prepares for an event on a lane. Returns the uuid that its packets must name, if any.
    #[inline(always)]
    fn enter(&mut self, track: TrackId, lane: u32, time: u64) -> io::Result<Option<u64>> {
        let uuid = Some(lane_uuid(track, lane));
        if uuid == self.group.last_uuid && uuid == self.group.default_uuid {
            return Ok(None);
        }
        self.enter_other(track, lane, time)
    }

    #[inline(never)]
    fn enter_other(&mut self, track: TrackId, lane: u32, time: u64) -> io::Result<Option<u64>> {
        let uuid = Some(lane_uuid(track, lane));
        if uuid != self.group.last_uuid {
            if !self.group.started {
                self.start_group(time);
            }
            self.describe(track, lane)?;
            self.group.last_uuid = uuid;
            self.group.run = 0;
        }
        if uuid == self.group.default_uuid {
            return Ok(None);
        }
        self.group.run += 1;
        if self.group.run < RUN_TO_BECOME_DEFAULT
            || self.group.default_changes == MAX_DEFAULT_CHANGES
        {
            return Ok(uuid);
        }
        self.group.default_uuid = uuid;
        self.group.default_changes += 1;
        self.packets.message(field::trace::PACKET, |packet| {
            packet.short(self.sequence);
            packet.message(field::packet::DEFAULTS, |defaults| {
                defaults.message(field::defaults::TRACK_EVENT, |event| {
                    event.uint(field::event_defaults::TRACK_UUID, lane_uuid(track, lane))
                });
                defaults.uint(field::defaults::CLOCK_ID, DELTA_CLOCK);
            });
        });
        Ok(None)
    }

    #[inline(never)]
    fn slice(&mut self, slice: &Slice<'_>, is_instant: bool) -> io::Result<()> {
        let uuid = self.enter(slice.track, slice.lane, slice.start)?;
        self.group
            .events
            .slice(slice, is_instant, uuid, self.sequence, &mut self.packets);
        Ok(())
    }

    fn instant(&mut self, instant: &Slice<'_>) -> io::Result<()> {
        let sample = stack_samples::stack_of(instant)
            .and_then(|stack| Some((stack, self.pid_and_tid(instant.track)?)));
        let Some((stack, ids)) = sample else {
            return self.slice(instant, true);
        };
        if !self.group.started {
            self.start_group(instant.start);
        }
        if self.group.threads.get(&ids) != Some(&instant.track) {
            self.group.described.remove(&instant.track.0);
            self.describe(instant.track, 0)?;
        }
        let samples = self.group.samples.get_or_insert_default();
        samples.write(
            (instant.start, stack),
            ids,
            self.sequence,
            &mut self.packets,
        );
        Ok(())
    }

    /// `None` unless the track is a thread of a process.
    fn pid_and_tid(&self, track: TrackId) -> Option<(u32, u32)> {
        let thread = self.tracks.get(&track)?;
        match (&self.tracks.get(&thread.parent?)?.kind, &thread.kind) {
            (TrackKind::Process(process), &TrackKind::Thread(tid)) => Some((process.pid, tid)),
            _ => None,
        }
    }

    fn sample(&mut self, sample: Sample) -> io::Result<()> {
        let uuid = self.enter(sample.track, 0, sample.time)?;
        self.group
            .events
            .sample(sample, uuid, self.sequence, &mut self.packets);
        Ok(())
    }

    /// Tracks are described at their first use in a group, so only a change is written here.
    fn track(&mut self, track: &Track) -> io::Result<()> {
        let changed = self
            .tracks
            .insert(track.id, track.clone())
            .is_some_and(|old| old != *track);
        if changed {
            self.group.described.remove(&track.id.0);
            self.describe_now(track.id)?;
        }
        Ok(())
    }

    fn report(&mut self, process: TrackId, report: &Report) -> io::Result<()> {
        self.describe_now(process)?;
        self.packets.message(field::trace::PACKET, |packet| {
            metadata::write_report(packet, process, report);
            packet.uint(field::packet::SEQUENCE_ID, STATELESS_SEQUENCE);
        });
        Ok(())
    }

    fn describe_now(&mut self, track: TrackId) -> io::Result<()> {
        if !self.group.started {
            self.start_group(0);
        }
        self.describe(track, 0)
    }
}

/// The importer refuses snapshots whose `CLOCK_BOOTTIME` falls from one to the next, as it would
/// between processes or joined files. So each is of the moment of the boot.
fn write_wall_clock(packet: &mut impl Wire, unix_time_of_boot: u64) {
    packet.message(field::packet::CLOCK_SNAPSHOT, |snapshot| {
        for (id, time) in [(BOOTTIME_CLOCK, 0), (REALTIME_CLOCK, unix_time_of_boot)] {
            snapshot.message(field::clock_snapshot::CLOCK, |clock| {
                clock.uint(field::clock::ID, id);
                clock.uint(field::clock::TIMESTAMP, time);
            });
        }
    });
}

impl Sink for Encoder {
    #[inline(always)]
    fn event(&mut self, event: Event<'_>) -> io::Result<()> {
        match event {
            Event::Slice(slice) => self.slice(slice, false)?,
            Event::Instant(slice) => self.instant(slice)?,
            Event::Sample(sample) => self.sample(sample)?,
            Event::Track(track) => self.track(track)?,
            Event::TrackClosed(track) => {
                self.tracks.remove(&track);
            }
            Event::Finished(process, report) => self.report(process, report)?,
        }
        if self.packets.at() >= CHUNK_BYTES {
            self.flush()
        } else {
            Ok(())
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.packets.at() == 0 {
            return Ok(());
        }
        self.chunker
            .push(self.packets.written(), self.group.fresh)?;
        self.group.fresh = false;
        self.group.bytes += self.packets.at();
        self.packets.truncate(0);
        let in_arguments = self.group.events.stack_bytes;
        let in_samples = self.group.samples.as_ref().map_or(0, StackSamples::bytes);
        if self.group.bytes >= GROUP_BYTES + in_arguments
            || in_arguments + in_samples >= MAX_STACK_BYTES
            || self.group.events.interned_bytes() >= MAX_INTERNED_BYTES
        {
            *self.group = Group::default();
        }
        Ok(())
    }
}
