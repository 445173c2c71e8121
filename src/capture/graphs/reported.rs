//! Matches a replay's pieces to its nodes by the order of their times.
//!
//! HIP reports a graph's copies, child graphs and branches apart from its other kernels. So a
//! replay's records wait here until all have come, which they mostly do at once.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, Once, TryLockError};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::plan::Identity;
use super::{ClassKey, Plan, Replay};
use crate::capture::{Session, lock};
use crate::spool::Backlog;
use crate::sys;
use crate::sys::clock::Timestamp;
use crate::tracer::CorrelationId;

/// Records wait no longer than this for others, so that a kill loses few of them.
const MAX_WAIT: Duration = Duration::from_millis(50);
/// A replay is over once no record has come for this long, if there is no other way to tell.
const QUIET: Duration = Duration::from_secs(1);
/// The replays that await records, and the nodes of their plans. Past that, the oldest is given up.
const MAX_REPLAYS: usize = 1 << 15;
const MAX_NODES: usize = 1 << 20;

/// A record of HIP's, as far as it does not depend on its node.
pub(crate) trait Piece: Send + 'static {
    fn class(&self, session: &Session) -> ClassKey;
    fn start(&self) -> Timestamp;
    /// Makes one piece of the two.
    fn extend_to_end_of(&mut self, later: &Self);
    /// Whether HIP has named it from a graph's list of packets.
    fn is_of_a_packet(&self) -> bool;
    /// Makes it a kernel of no known name.
    fn forget_name(&mut self);
    /// False if its category is off.
    fn record(&self, session: &Session, replay: Option<&Replay>, node: Option<&Identity>) -> bool;
}

struct Awaited<P> {
    replay: Replay,
    /// By class, how many more pieces it should bring.
    owed: Box<[u64]>,
    /// Their sum.
    owed_in_all: u64,
    /// With their classes.
    waiting: Vec<(Option<usize>, P)>,
    recorded: u32,
    /// HIP 7.2 remembers the names of only the last batch of packets in a row of nodes. It reports
    /// that many pieces, with those names and the times of the first packets, and drops the rest.
    may_be_cut_short: bool,
}

impl<P: Piece> Awaited<P> {
    fn take(&mut self, key: ClassKey, piece: P) {
        let class = self.replay.plan.class_of(key);
        if let Some(owed @ 1..) = class.map(|class| &mut self.owed[class]) {
            *owed -= 1;
            self.owed_in_all -= 1;
        }
        self.waiting.push((class, piece));
    }

    fn has_all(&self) -> bool {
        !self.owed.is_empty() && self.owed_in_all == 0
    }

    /// Records what waits. Only the pieces of a class that is all here can be counted off.
    fn record_waiting(&mut self, session: &Session) {
        let mut pieces = std::mem::take(&mut self.waiting);
        if !self.replay.is_timed {
            return;
        }
        let plan = &self.replay.plan;
        pieces.sort_by_key(|(_, piece)| piece.start());
        join_parts_of_fills(&mut pieces, plan);
        let mut totals = vec![0; plan.classes.len()];
        for class in pieces.iter().filter_map(|(class, _)| *class) {
            totals[class] += 1;
        }
        let mut counted = vec![0; plan.classes.len()];
        for (class, piece) in &pieces {
            let identity = class.map(|index| {
                let class = &plan.classes[index];
                counted[index] += 1;
                match totals[index] == class.total() {
                    true => class.identity_at(counted[index] - 1),
                    false => &class.any,
                }
            });
            let is_recorded = piece.record(session, Some(&self.replay), identity);
            self.recorded = self.recorded.wrapping_add(is_recorded.into());
        }
    }

    fn seems_cut_short(&self) -> bool {
        let has_packets = || self.waiting.iter().any(|(_, piece)| piece.is_of_a_packet());
        self.may_be_cut_short && self.replay.is_timed && self.owed_in_all > 0 && has_packets()
    }

    fn give_up_names(&mut self, session: &Session) {
        static ONCE: Once = Once::new();
        for (class, piece) in self.waiting.iter_mut().filter(|it| it.1.is_of_a_packet()) {
            piece.forget_name();
            *class = None;
        }
        let reported = self.recorded as usize + self.waiting.len();
        for _ in reported..self.replay.plan.working_nodes {
            session.recorder.spool.count_loss();
        }
        ONCE.call_once(|| {
            sys::say(
                "HIP 7 drops and misnames the kernels of a graph that has another kind of node between \
                 them, so they are counted as lost or shown without names; --device-source hsa shows them",
            );
        });
    }

    fn finish(mut self, session: &Session) {
        if self.seems_cut_short() {
            self.give_up_names(session);
        }
        self.record_waiting(session);
        if self.replay.is_timed {
            self.replay.record_piece_count(self.recorded, session);
        }
    }
}

/// HIP fills the unaligned ends of a buffer with kernels of their own. In a chain they follow each
/// other, so if there are as many runs of them as there are fills, each run is one.
fn join_parts_of_fills<P: Piece>(pieces: &mut Vec<(Option<usize>, P)>, plan: &Plan) {
    let Some(fills) = plan.class_of(ClassKey::Fill).filter(|_| plan.is_chain) else {
        return;
    };
    let runs = pieces.chunk_by(|a, b| a.0 == b.0);
    if runs.filter(|run| run[0].0 == Some(fills)).count() as u64 == plan.classes[fills].total() {
        pieces.dedup_by(|(class, later), (same, fill)| {
            let is_part = *class == Some(fills) && class == same;
            if is_part {
                fill.extend_to_end_of(later);
            }
            is_part
        });
    }
}

struct AwaitedReplays<P> {
    by_launch: FxHashMap<CorrelationId, Awaited<P>>,
    /// The launches in their order, each with the nodes that it is charged for. Some are over.
    launches: VecDeque<(CorrelationId, usize)>,
    nodes: usize,
    /// The launches that have had records, and when each is to be looked at again.
    due: BTreeMap<u64, Instant>,
}

/// The replays whose records may still come.
pub(crate) struct ReportedReplays<P> {
    session: Arc<Session>,
    awaited: Mutex<AwaitedReplays<P>>,
    is_hip_7: bool,
    /// Spares a record the lock, under which it is changed.
    any: AtomicBool,
}

impl<P: Piece> ReportedReplays<P> {
    pub(crate) fn new(session: &Arc<Session>, is_hip_7: bool) -> Arc<Self> {
        let replays = Arc::new(Self {
            session: Arc::clone(session),
            awaited: Mutex::new(AwaitedReplays {
                by_launch: FxHashMap::default(),
                launches: VecDeque::new(),
                nodes: 0,
                due: BTreeMap::new(),
            }),
            is_hip_7,
            any: AtomicBool::new(false),
        });
        let spool = &session.recorder.spool;
        spool.add_backlog(Arc::downgrade(&replays) as _);
        replays
    }

    /// The records of a replay that is not timed are dropped.
    pub(crate) fn expect(&self, launch: CorrelationId, replay: Replay, is_first_of_plan: bool) {
        let plan = &replay.plan;
        let mut owed: Box<[u64]> = plan.classes.iter().map(|class| class.total()).collect();
        // Whether these are reported depends on how HIP runs them.
        for key in [ClassKey::Copy, ClassKey::Fill] {
            if let Some(class) = plan.class_of(key)
                && (plan.classes[class].has_host_copy || !self.session.copies.is_admitted())
            {
                owed[class] = 0;
            }
        }
        let nodes = if is_first_of_plan {
            plan.working_nodes
        } else {
            owed.len()
        };
        let replay = Awaited {
            may_be_cut_short: self.is_hip_7 && plan.has_commands,
            replay,
            owed_in_all: owed.iter().sum(),
            owed,
            waiting: Vec::new(),
            recorded: 0,
        };
        let all = &mut *lock(&self.awaited);
        while let Some(&(oldest, its_nodes)) = all.launches.front()
            && (!all.by_launch.contains_key(&oldest)
                || all.launches.len() >= MAX_REPLAYS
                || all.nodes + nodes > MAX_NODES)
        {
            all.launches.pop_front();
            all.nodes -= its_nodes;
            self.finish(all, oldest);
        }
        all.by_launch.insert(launch, replay);
        all.launches.push_back((launch, nodes));
        all.nodes += nodes;
        self.any.store(true, Relaxed);
    }

    fn finish(&self, all: &mut AwaitedReplays<P>, launch: CorrelationId) {
        if let Some(replay) = all.by_launch.remove(&launch) {
            all.due.remove(&launch.get());
            replay.finish(&self.session);
            self.any.store(!all.by_launch.is_empty(), Relaxed);
        }
    }

    /// Records the piece: at once, unless it belongs to a replay.
    #[inline]
    pub(crate) fn take(&self, launch: Option<CorrelationId>, piece: P) {
        // A forked child, which may have inherited the lock, has no open session.
        if let Some(launch) = launch.filter(|_| self.any.load(Relaxed) && self.session.is_open()) {
            let all = &mut *lock(&self.awaited);
            if let Some(replay) = all.by_launch.get_mut(&launch) {
                if replay.waiting.is_empty() {
                    let wait = if replay.may_be_cut_short {
                        QUIET
                    } else {
                        MAX_WAIT
                    };
                    all.due.insert(launch.get(), Instant::now() + wait);
                }
                let class = piece.class(&self.session);
                replay.take(class, piece);
                if replay.owed.is_empty() {
                    // Without a plan there is nothing to wait for.
                    replay.record_waiting(&self.session);
                    all.due.insert(launch.get(), Instant::now() + QUIET);
                } else if replay.has_all() && class != ClassKey::Fill {
                    // After a fill, one more record of the same fill might follow.
                    self.finish(all, launch);
                }
                return;
            }
        }
        piece.record(&self.session, None, None);
    }

    /// The writer must not wait for a thread that waits for it, or that a signal has interrupted.
    fn lock_briefly(&self, attempts: usize) -> Option<MutexGuard<'_, AwaitedReplays<P>>> {
        (0..attempts).find_map(|attempt| {
            std::thread::sleep(Duration::from_millis(attempt.min(1) as u64));
            match self.awaited.try_lock() {
                Ok(all) => Some(all),
                Err(TryLockError::Poisoned(all)) => Some(all.into_inner()),
                Err(TryLockError::WouldBlock) => None,
            }
        })
    }
}

impl<P: Piece> Backlog for ReportedReplays<P> {
    fn record_overdue(&self, is_all_due: bool) {
        let attempts = if is_all_due { 200 } else { 1 };
        let Some(mut all) = self.lock_briefly(attempts) else {
            return;
        };
        let now = Instant::now();
        let is_due = |_: &u64, due: &mut Instant| is_all_due || *due <= now;
        let due: Vec<_> = all.due.extract_if(.., is_due).collect();
        for launch in due.into_iter().filter_map(|(id, _)| CorrelationId::new(id)) {
            let Some(replay) = all.by_launch.get_mut(&launch) else {
                continue;
            };
            if replay.has_all() || replay.owed.is_empty() || replay.seems_cut_short() {
                self.finish(&mut all, launch);
            } else {
                replay.record_waiting(&self.session);
            }
        }
    }
}
