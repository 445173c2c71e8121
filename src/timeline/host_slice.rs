//! The life of a host slice, wherever it is drawn: what its begin sets up, and its event.

use serde::{Deserialize, Serialize};

use super::arrows::NewLaunch;
use super::output::EventArgs;
use super::projection::{ThreadRanges, split_range_name};
use super::{Common, Emit, EventOutput, waits};
use crate::event::{Argument, Event, Slice, TrackId, argument};
use crate::spool::record::{Audience, Launches, Links, Names, RawLabel};

/// A slice that has begun, less its label.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct HostSlice {
    pub(super) start: u64,
    links: Links,
    stream_number: Option<u32>,
    /// Its serial in the table of launches.
    launch: Option<u64>,
    projection: Option<u32>,
}

/// How a slice came to its end.
#[derive(Clone, Copy)]
pub(super) enum SliceEnd<'a> {
    Plain,
    WithArgs(RawLabel<'a>),
    Instant,
    Unfinished,
}

impl HostSlice {
    /// `ranges` are those of the slice's thread.
    #[inline(always)]
    pub(super) fn begin(
        start: u64,
        links: Links,
        label: RawLabel<'_>,
        ranges: &mut ThreadRanges,
        common: &mut Common,
        names: &impl Names,
    ) -> Self {
        let mut slice = Self {
            start,
            links,
            stream_number: None,
            launch: None,
            projection: None,
        };
        if links.stream.is_some() || links.launches != Launches::Nothing || links.projected {
            slice.link(label, ranges, common, names);
        }
        slice
    }

    #[inline(always)]
    fn link(
        &mut self,
        label: RawLabel<'_>,
        thread: &mut ThreadRanges,
        common: &mut Common,
        names: &impl Names,
    ) {
        let Self { start, links, .. } = *self;
        self.stream_number = links
            .stream
            .and_then(|stream| common.tracks.stream_number(stream));
        if !thread.open.is_empty() {
            common.projections.keep_open(&mut thread.open, start);
        }
        if links.launches != Launches::Nothing
            && let Some(correlation) = links.correlation
        {
            self.add_launch(correlation, label, thread, common);
        }
        if links.projected {
            thread.note_range(|| label.decode(names).1);
            self.projection = common.projections.open(label, start, thread);
            thread.open.extend(self.projection);
        }
    }

    #[inline(always)]
    fn add_launch(
        &mut self,
        correlation: u64,
        label: RawLabel<'_>,
        thread: &ThreadRanges,
        common: &mut Common,
    ) {
        let launch = NewLaunch {
            correlation,
            began: self.start,
            links: &self.links,
            stream_number: self.stream_number,
            ranges: &thread.open,
            helper: thread.helper(),
            label,
        };
        if launch.helper.is_some() {
            common.projections.helper_launched(self.start);
        }
        self.launch = Some(common.launches.add(launch));
        (common.projections).launched(&thread.open, self.links.launches);
        while let Some((ranges, was_promised)) = common.launches.abandoned.pop() {
            common.projections.settled(&ranges, was_promised);
        }
    }

    /// It turns out to launch the work with this id, or none.
    pub(super) fn set_launch(
        &mut self,
        id: Option<u64>,
        label: RawLabel<'_>,
        thread: &mut ThreadRanges,
        common: &mut Common,
    ) {
        if self.launch.is_some() && id == self.links.correlation {
            return;
        }
        self.withdraw_launch(common);
        if let Some(id) = id {
            self.links.correlation = Some(id);
            self.links.launches = Launches::Surely;
            common.projections.keep_open(&mut thread.open, self.start);
            self.add_launch(id, label, thread, common);
        }
    }

    /// It is a range that any thread may end.
    pub(super) fn detach(&self, common: &mut Common) {
        if let Some(range) = self.projection {
            common.projections.detach(range);
        }
    }

    /// No later launch belongs to it.
    #[inline(always)]
    pub(super) fn close_projection(&self, end: u64, common: &mut Common) {
        if let Some(range) = self.projection {
            common.projections.close(range, end, common.now);
        }
    }

    /// Takes back what a call promised, if its end says that it failed.
    pub(super) fn check_result(
        &mut self,
        end: RawLabel<'_>,
        common: &mut Common,
        names: &impl Names,
    ) {
        if !end
            .decode(names)
            .2
            .any(|(_, arg)| arg.key == argument::ERROR)
        {
            return;
        }
        self.links.sync = None;
        self.withdraw_launch(common);
    }

    fn withdraw_launch(&self, common: &mut Common) {
        if let Some(ranges) = self
            .launch
            .and_then(|serial| common.launches.withdraw(serial))
        {
            common.projections.settled(&ranges, true);
            common.projections.launched(&ranges, Launches::Perhaps);
        }
    }

    /// Tells the rest of the timeline that the slice has ended.
    #[inline(always)]
    pub(super) fn returned(&self, end: u64, common: &mut Common) {
        if let Some(serial) = self.launch {
            common.launches.returned(serial, end);
        }
        if self.links.sync.is_some() {
            common.waits.note(&self.links, self.start, end);
        }
        self.close_projection(end, common);
    }

    #[inline(always)]
    pub(super) fn emit<N: Names, E: Emit>(
        &self,
        (track, lane): (TrackId, u32),
        end: u64,
        label: RawLabel<'_>,
        ending: SliceEnd<'_>,
        common: &mut Common,
        out: &mut EventOutput<'_, N, E>,
    ) {
        let (category, mut name, own_args) = label.decode(out.names);
        let mut args = EventArgs::default();
        args.push_some(argument::CORR_ID, self.links.correlation);
        args.push_some(argument::STREAM, self.stream_number);
        for (audience, arg) in own_args {
            if audience != Audience::Work {
                args.push(arg);
            }
        }
        args.push_some(argument::EXTERNAL_ID, self.links.external);
        match ending {
            SliceEnd::Plain | SliceEnd::Instant => {}
            SliceEnd::WithArgs(label) => {
                for (_, arg) in label.decode(out.names).2 {
                    match args.0.iter_mut().find(|known| known.key == arg.key) {
                        Some(known) => *known = arg,
                        None => args.push(arg),
                    }
                }
            }
            SliceEnd::Unfinished => {
                args.push(Argument::new(argument::UNFINISHED, true));
                common.report.unfinished += 1;
            }
        }
        if let Some(sync) = self.links.sync {
            waits::describe(sync, name, &mut args);
        }
        if self.links.projected
            && let Some((operator, details)) = split_range_name(category, name)
        {
            name = operator;
            details.into_iter().for_each(|arg| args.push_if_new(arg));
        }
        common.report.host_slices += 1;
        let slice = Slice {
            track,
            lane,
            category,
            name,
            start: self.start,
            duration: end - self.start,
            args: &args.0,
            flow_out: self.launch.map(|serial| common.launches.flow(serial)),
            flow_in: None,
        };
        out.sink.emit(match ending {
            SliceEnd::Instant => Event::Instant(&slice),
            _ => Event::Slice(&slice),
        });
    }
}
