//! The ranges that are open: each thread's stack, and those that any thread may stop.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Mutex;

use super::Markers;
use super::triggers::Watch;
use crate::capture::open_ranges::StartedRange;
use crate::capture::{lock, open_ranges};
use crate::event::argument;
use crate::spool::Urgency;
use crate::spool::record::{Arg, Label, Record, RecordKind, SliceKey};
use crate::tracer::{OpenRange, OpenSlice};

/// Deeper ranges are counted as lost. The rest of a thread's depth is for the calls inside.
const MAX_PUSHED: usize = 128;
const _: () = assert!(MAX_PUSHED < crate::spool::MAX_DEPTH);
/// One more, and the oldest is ended as unfinished.
const MAX_STARTED: usize = 1 << 14;

#[derive(Clone, Copy)]
struct Pushed {
    /// The id of its trace's spool.
    trace: u32,
    /// `None` if the begin was not recorded.
    slice: Option<SliceKey>,
    watch: Watch,
}

impl Pushed {
    fn begin(markers: &Markers, name: &str, args: &[Arg<'_>]) -> Self {
        let spool = &markers.session.recorder.spool;
        let watch = markers.triggers.range_begins(spool, name);
        tell_if_hidden(markers, name);
        Self {
            trace: spool.id(),
            slice: markers.range(name, args).begin().into_key(),
            watch,
        }
    }

    fn end(self, args: &[Arg<'_>]) {
        // It may be of an earlier trace, or of the parent of this forked process.
        let is_own = |markers: &&Markers| markers.session.recorder.spool.id() == self.trace;
        Markers::with_current(|markers| {
            if let Some(markers) = markers.filter(is_own) {
                markers.category.end(OpenSlice::from_key(self.slice), args);
                (markers.triggers).range_ended(&markers.session.recorder.spool, self.watch);
            }
        });
    }
}

/// A range on this thread that is on no stack, so that it may outlast one that began before it.
pub(crate) struct LooseRange {
    pushed: Pushed,
    _as_layer: Option<StartedRange>,
}

impl LooseRange {
    pub(crate) fn begin(markers: &Markers, name: &str, args: &[Arg<'_>]) -> Self {
        Self {
            _as_layer: (markers.category.is_admitted()).then(|| open_ranges::start(name)),
            pushed: Pushed::begin(markers, name, args),
        }
    }

    /// Call it on the thread that began it.
    pub(crate) fn end(self, args: &[Arg<'_>]) {
        self.pushed.end(args);
    }
}

/// It has no destructor, so a program's own destructors can still pop.
struct RangeStack {
    /// The id of the spool that it last served, or 0.
    trace: Cell<u32>,
    depth: Cell<usize>,
    /// Whether the writer has been told of a range that this thread opened during a pause.
    has_told_of_hidden: Cell<bool>,
    ranges: [Cell<Option<Pushed>>; MAX_PUSHED],
}

impl RangeStack {
    /// Between two traces no pop is heard, so what the earlier one left open is forgotten.
    #[inline]
    fn serve(&self, trace: u32) {
        if ![0, trace].contains(&self.trace.replace(trace)) {
            (0..self.depth.get()).for_each(|_| pop());
            self.has_told_of_hidden.set(false);
        }
    }
}

thread_local! {
    static STACK: RangeStack = const {
        RangeStack {
            trace: Cell::new(0),
            depth: Cell::new(0),
            has_told_of_hidden: Cell::new(false),
            ranges: [const { Cell::new(None) }; MAX_PUSHED],
        }
    };
}

/// Opens a range on this thread. Without a trace it only keeps count.
pub(crate) fn push(markers: Option<&Markers>, name: &str) {
    STACK.with(|stack| {
        if let Some(markers) = markers {
            stack.serve(markers.session.recorder.spool.id());
        }
        let depth = stack.depth.replace(stack.depth.get() + 1);
        let Some(markers) = markers else { return };
        let Some(place) = stack.ranges.get(depth) else {
            if markers.category.is_enabled() {
                markers.session.recorder.spool.count_loss();
            }
            return;
        };
        if markers.category.is_admitted() {
            open_ranges::push(depth, name);
        }
        place.set(Some(Pushed::begin(markers, name, &[])));
    });
}

/// A worker whose range began before the window must not be taken for another thread's helper.
fn tell_if_hidden(markers: &Markers, name: &str) {
    if markers.category.is_enabled() || !markers.category.is_admitted() {
        return;
    }
    if !STACK.with(|stack| stack.has_told_of_hidden.replace(true)) {
        let record = Record {
            kind: RecordKind::HiddenRange,
            label: Label::named(name),
        };
        let producer = markers.session.recorder.spool.producer();
        producer.record(&record, Urgency::CannotWait);
    }
}

/// Closes this thread's innermost range, if it has one.
pub(crate) fn pop() {
    let pushed = STACK.with(|stack| {
        stack.depth.set(stack.depth.get().checked_sub(1)?);
        open_ranges::pop(stack.depth.get());
        stack.ranges.get(stack.depth.get())?.take()
    });
    if let Some(pushed) = pushed {
        pushed.end(&[]);
    }
}

/// Each roctx library counts its ids from 1, and a process may use both.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Issuer {
    /// libroctx64, heard through its callback.
    Callback,
    /// Whatever else our stand-ins lead to.
    Export,
}

/// The lowest is the oldest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RangeId(pub(crate) u64, pub(crate) Issuer);

pub(super) type Started = Mutex<BTreeMap<RangeId, (OpenRange, Watch, Option<StartedRange>)>>;

pub(crate) fn start(markers: &Markers, id: RangeId, name: &str) {
    let watch = markers
        .triggers
        .range_begins(&markers.session.recorder.spool, name);
    tell_if_hidden(markers, name);
    let range = markers.range(name, &[]).start_range();
    let as_layer = (markers.category.is_admitted()).then(|| open_ranges::start(name));
    let mut started = lock(&markers.started);
    let displaced = started.insert(id, (range, watch, as_layer)).or_else(|| {
        let oldest = (started.len() > MAX_STARTED).then(|| started.pop_first());
        oldest.flatten().map(|(_, open)| open)
    });
    drop(started);
    if let Some((range, watch, _)) = displaced {
        range.end_with(&[Arg::new(argument::UNFINISHED, true)]);
        markers
            .triggers
            .range_ended(&markers.session.recorder.spool, watch);
    }
}

/// An id that is not open closes nothing.
pub(crate) fn stop(markers: &Markers, id: RangeId) {
    let open = lock(&markers.started).remove(&id);
    if let Some((range, watch, _)) = open {
        range.end();
        markers
            .triggers
            .range_ended(&markers.session.recorder.spool, watch);
    }
}
