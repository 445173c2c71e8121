//! Matches a replay's pieces to its nodes in the order in which HIP submits them.
//!
//! HIP submits a node only after those that it depends on. But its packets may reach us on another
//! thread, and late. So each gets an ordinal as it is reserved, and we check that none overtakes.

use std::cell::RefCell;
use std::sync::{Arc, Mutex, OnceLock};

use super::plan::Identity;
use super::{ClassKey, Replay};
use crate::capture::{Session, lock};

pub(crate) struct SubmittedReplay {
    pub(crate) replay: Replay,
    progress: Mutex<Progress>,
    /// By class, whether it had all that the plan says and no more. Known once all has been seen.
    is_as_planned: OnceLock<Box<[bool]>>,
}

struct Progress {
    /// By class, its measure so far.
    measures: Box<[u64]>,
    /// The packets and copies that have been seen, and how many of them get a slice.
    seen: u32,
    pieces: u32,
    /// How many there are, once the launch has returned.
    submitted: Option<u32>,
    is_in_order: bool,
}

/// Where a piece stands in its replay.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    class: u32,
    /// The class's measure before it, unless pieces have come out of order.
    before: Option<u64>,
}

/// The launch that a thread is in, and how many packets and copies it has reserved.
type Launch = (Arc<SubmittedReplay>, u32);

thread_local! {
    static LAUNCH: RefCell<Option<Launch>> = const { RefCell::new(None) };
}

/// This thread's packets and copies belong to the replay, until [`end_launch`].
pub(crate) fn begin_launch(replay: Replay) {
    let classes = replay.plan.classes.len() * usize::from(replay.is_timed);
    let replay = Arc::new(SubmittedReplay {
        replay,
        progress: Mutex::new(Progress {
            measures: vec![0; classes].into(),
            seen: 0,
            pieces: 0,
            submitted: None,
            is_in_order: true,
        }),
        is_as_planned: OnceLock::new(),
    });
    let _ = LAUNCH.try_with(|launch| launch.replace(Some((replay, 0))));
}

pub(crate) fn end_launch(session: &Session) {
    if let Ok(Some((replay, submitted))) = LAUNCH.try_with(RefCell::take)
        && replay.replay.is_timed
    {
        let mut progress = lock(&replay.progress);
        progress.submitted = Some(submitted);
        replay.conclude_if_whole(&progress, session);
    }
}

/// Packets or a copy that belong to a replay.
#[derive(Clone)]
pub(crate) struct Share {
    pub(crate) replay: Arc<SubmittedReplay>,
    /// That of the next of them.
    pub(crate) ordinal: u32,
}

/// What the work that a thread submits is part of.
#[derive(Clone)]
pub(crate) enum Part {
    NoReplay,
    Timed(Share),
    Untimed,
}

/// This thread is about to submit so many packets or copies. Each that is part of a timed replay
/// must then be given to [`Share::pass`].
#[inline]
pub(crate) fn reserve(count: u32) -> Part {
    let reserve = |launch: &RefCell<Option<Launch>>| match &mut *launch.borrow_mut() {
        None => Part::NoReplay,
        Some((replay, _)) if !replay.replay.is_timed => Part::Untimed,
        Some((replay, reserved)) => Part::Timed(Share {
            replay: Arc::clone(replay),
            ordinal: std::mem::replace(reserved, reserved.wrapping_add(count)),
        }),
    };
    LAUNCH.try_with(reserve).unwrap_or(Part::NoReplay)
}

impl Share {
    /// Takes note of a packet or copy. `piece` is its class and size, if it gets a slice.
    #[inline]
    pub(crate) fn pass(
        &self,
        piece: Option<(ClassKey, Option<u64>)>,
        session: &Session,
    ) -> Option<Place> {
        let plan = &self.replay.replay.plan;
        let mut progress = lock(&self.replay.progress);
        progress.is_in_order &= self.ordinal == progress.seen;
        progress.seen = progress.seen.wrapping_add(1);
        progress.pieces = progress.pieces.wrapping_add(piece.is_some().into());
        let place = piece.and_then(|(key, bytes)| {
            let class = plan.class_of(key)?;
            let before = progress.measures[class];
            progress.measures[class] = before.saturating_add(plan.classes[class].measure(bytes));
            Some(Place {
                class: class as u32,
                before: progress.is_in_order.then_some(before),
            })
        });
        self.replay.conclude_if_whole(&progress, session);
        place
    }
}

impl SubmittedReplay {
    #[inline]
    fn conclude_if_whole(&self, progress: &Progress, session: &Session) {
        if progress.submitted == Some(progress.seen) {
            let classes = self.replay.plan.classes.iter().zip(&progress.measures);
            let is_as_planned = classes.map(|(class, &measure)| class.total() == measure);
            self.is_as_planned.get_or_init(|| is_as_planned.collect());
            self.replay.record_piece_count(progress.pieces, session);
        }
    }

    /// A piece that ends before its launch has returned is judged by what came before it.
    #[inline]
    pub(crate) fn identity(&self, Place { class, before }: Place) -> &Identity {
        let is_as_planned = (self.is_as_planned.get()).is_none_or(|all| all[class as usize]);
        let class = &self.replay.plan.classes[class as usize];
        match before {
            Some(before) if is_as_planned => class.identity_at(before),
            _ => &class.any,
        }
    }
}
