//! The spool at its real size, on real threads. `cargo xtask sanitize` runs these under
//! ThreadSanitizer, and `loom/tests.rs` has the search of all orders.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Barrier};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use fastrand::Rng;

use super::layout::{BLOCKS, Block};
use super::producer::ProducerState;
use super::record::{MAX_TEXT_BYTES, RecordKind, Subject};
use super::testing::{Log, Reader, Recorder, assert_all_blocks_are_back, free_blocks, spool};
use super::{FILE_BYTES, MAX_DEPTH, Spool, Urgency};
use crate::sys::clock::FastClock;

fn random_step(recorder: &mut Recorder, rng: &mut Rng) {
    match rng.u8(..16) {
        0..3 => recorder.begin(),
        3..5 => recorder.end(0),
        5..7 => recorder.end(rng.usize(..=MAX_TEXT_BYTES)),
        7 => recorder.interned_instant(),
        8..10 => recorder.instant(0),
        _ => recorder.instant(rng.usize(..=MAX_TEXT_BYTES)),
    }
}

fn random_thread(spool: &Arc<Spool>, seed: u64, urgency: Urgency) -> JoinHandle<Log> {
    let spool = Arc::clone(spool);
    thread::spawn(move || {
        let mut rng = Rng::with_seed(seed);
        let mut recorder = Recorder::of_this_thread(&spool, urgency);
        (0..3000).for_each(|_| random_step(&mut recorder, &mut rng));
        recorder.log
    })
}

/// Reads until the threads have exited, and now and then dies.
fn read_along(spool: &Arc<Spool>, seed: u64, threads: Vec<JoinHandle<Log>>) {
    let mut reader = Reader::new(spool);
    let mut rng = Rng::with_seed(seed);
    while !threads.iter().all(JoinHandle::is_finished) {
        reader.read();
        match rng.u8(..4) {
            0 => reader.die_and_recover(),
            1 => thread::sleep(Duration::from_micros(rng.u64(..2000))),
            _ => reader.commit(),
        }
    }
    let logs = Vec::from_iter(threads.into_iter().map(|thread| thread.join().unwrap()));
    reader.read();
    reader.die_and_recover();
    reader.read_all();
    reader.assert_has(&logs);
    assert_all_blocks_are_back(spool);
}

/// Takes every free block.
fn empty_the_pool(spool: &Arc<Spool>) -> Recorder {
    let mut hog = Recorder::new(spool, u32::MAX, Urgency::CannotWait);
    while hog.log.refused == 0 {
        hog.instant(MAX_TEXT_BYTES);
    }
    assert_eq!(free_blocks(spool), 0);
    hog
}

#[test]
fn records_come_out_once_and_in_order_while_the_reader_keeps_dying() {
    for (seed, urgency) in [(10, Urgency::CanWait), (20, Urgency::CannotWait)] {
        let spool = spool();
        let threads = Vec::from_iter((0..8).map(|n| random_thread(&spool, seed + n, urgency)));
        // They record more than twice what the pool holds, so they run into its end.
        while free_blocks(&spool) > BLOCKS as u64 / 6 {
            thread::yield_now();
        }
        read_along(&spool, seed, threads);
    }
}

/// A reader that lags sees only sealed blocks. The turns here order no memory, so ThreadSanitizer
/// has nothing but the spool's own orderings to go by.
#[test]
fn a_reader_on_the_heels_of_a_thread_sees_whole_records() {
    const STEPS: u32 = 60;
    let spool = spool();
    let turn = AtomicU32::new(0);
    let take_turns = |first: u32, step: &mut dyn FnMut()| {
        for mine in (first..2 * STEPS).step_by(2) {
            while turn.load(Relaxed) < mine {
                thread::sleep(Duration::from_micros(50));
            }
            step();
            turn.store(mine + 1, Relaxed);
        }
    };
    let mut reader = Reader::new(&spool);
    let mut rng = Rng::with_seed(1);
    let mut recorder = Recorder::new(&spool, 1, Urgency::CanWait);
    thread::scope(|scope| {
        scope.spawn(|| take_turns(0, &mut || random_step(&mut recorder, &mut rng)));
        take_turns(1, &mut || reader.read_all());
    });
    reader.read_all();
    reader.assert_has([&recorder.log]);
}

#[test]
fn more_threads_than_blocks_take_turns_at_random() {
    for seed in 0..3 {
        let spool = spool();
        let mut rng = Rng::with_seed(seed);
        let mut reader = Reader::new(&spool);
        let new = |tid| Recorder::new(&spool, tid, Urgency::CannotWait);
        let mut recorders = Vec::from_iter((0..2 * BLOCKS as u32).map(new));
        for _ in 0..60 {
            for _ in 0..rng.usize(..500) {
                let some = if rng.bool() { 4 } else { recorders.len() };
                random_step(&mut recorders[rng.usize(..some)], &mut rng);
            }
            reader.read();
            match rng.u8(..3) {
                0 => reader.die_and_recover(),
                _ => reader.commit(),
            }
        }
        recorders.iter_mut().for_each(Recorder::exit);
        reader.read_all();
        reader.assert_has(recorders.iter().map(|recorder| &recorder.log));
        assert_all_blocks_are_back(&spool);
    }
}

#[test]
fn idle_threads_do_not_sit_on_the_pool() {
    let spool = spool();
    let mut reader = Reader::new(&spool);
    let mut idle = Vec::new();
    for tid in 0..3 * BLOCKS as u32 {
        let mut recorder = Recorder::new(&spool, tid, Urgency::CannotWait);
        recorder.begin();
        recorder.end(0);
        idle.push(recorder);
        if tid % 256 == 0 {
            reader.read_all();
        }
    }
    reader.read_all();
    reader.assert_has(idle.iter().map(|recorder| &recorder.log));
    assert_eq!(spool.lost(), 0);
    assert_eq!(free_blocks(&spool), BLOCKS as u64 / 2);
}

#[test]
fn no_end_is_lost_in_an_empty_pool() {
    let spool = spool();
    let mut deep = Recorder::new(&spool, 1, Urgency::CannotWait);
    (0..MAX_DEPTH + 3).for_each(|_| deep.begin());
    assert_eq!((deep.open.len(), spool.lost()), (MAX_DEPTH, 3));

    let hog = empty_the_pool(&spool);
    while deep.log.refused == 3 {
        deep.instant(0);
    }
    (0..MAX_DEPTH).for_each(|depth| deep.end(depth % 2 * MAX_TEXT_BYTES));

    let mut reader = Reader::new(&spool);
    reader.read_all();
    reader.assert_has([&deep.log, &hog.log]);
    assert_eq!(spool.lost(), 3 + 1 + 1);
}

#[test]
fn a_thread_gives_up_on_a_stuck_writer_and_leaves_the_reserve() {
    let spool = spool();
    let mut patient = Recorder::new(&spool, 1, Urgency::CanWait);
    // If each of the thousand that find no block waited its second, this would not end.
    (0..BLOCKS - 192 + 1000).for_each(|_| patient.instant(MAX_TEXT_BYTES));
    assert_eq!((spool.lost(), free_blocks(&spool)), (1000, 192));

    let mut urgent = Recorder::new(&spool, 2, Urgency::CannotWait);
    urgent.instant(0);
    let mut reader = Reader::new(&spool);
    reader.read_all();
    patient.instant(0);
    reader.read_all();
    reader.assert_has([&patient.log, &urgent.log]);
    assert_eq!(spool.lost(), 1000);
}

#[test]
fn a_thread_that_exits_says_so_and_returns_its_block() {
    let spool = spool();
    let record = || {
        let mut recorder = Recorder::of_this_thread(&spool, Urgency::CanWait);
        recorder.begin();
        recorder.log
    };
    let log = thread::scope(|scope| scope.spawn(record).join().unwrap());

    let mut reader = Reader::new(&spool);
    reader.read_all();
    reader.assert_has([&log]);
    let expected = [RecordKind::Named(Subject::Thread), RecordKind::ThreadExit];
    assert_eq!(reader.others, expected.map(|kind| (log.tid, kind)));
    assert_all_blocks_are_back(&spool);
}

#[test]
fn a_death_at_any_step_leaves_a_whole_checkpoint() {
    let file = tempfile::tempfile().unwrap();
    file.set_len(FILE_BYTES).unwrap();
    let spool = Spool::create(Some(&file), FastClock::Boottime, &()).unwrap();
    let heir_finds = || {
        let heir = Spool::open(&file).unwrap().unwrap();
        let pending = heir.pending_checkpoint::<u32>().unwrap();
        let current = heir.current_checkpoint::<Vec<u32>>().unwrap();
        (current, pending.map(|(_, receipt)| receipt))
    };
    let mut current = None;
    for number in 1..5 {
        let state = vec![number; 100 / number as usize];
        let slot = spool.prepare_checkpoint(&state).unwrap();
        assert_eq!(heir_finds(), (current.clone(), None));
        slot.mark_pending(&number).unwrap();
        assert_eq!(heir_finds(), (current, Some(number)));
        slot.make_current();
        current = Some(state);
        assert_eq!(heir_finds(), (current.clone(), None));
    }
    assert!(spool.prepare_checkpoint(&"x".repeat(4 << 20)).is_none());
    assert_eq!(heir_finds(), (current, None));
}

#[test]
fn threads_get_equal_names_for_equal_texts_and_never_equal_ids() {
    let spool = spool();
    let start = Barrier::new(4);
    let draw = || {
        start.wait();
        let names = Vec::from_iter((0..500).map(|number| spool.intern(&number.to_string())));
        let ids = Vec::from_iter((0..10_000).map(|_| spool.producer().fresh_id()));
        (names, ids)
    };
    let drawn = thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(draw))
            .map(|t| t.join().unwrap())
    });
    assert!(drawn.iter().all(|(names, _)| *names == drawn[0].0));
    assert_eq!(HashSet::<_>::from_iter(&drawn[0].0).len(), 500);
    let ids: HashSet<_> = drawn.iter().flat_map(|(_, ids)| ids).collect();
    assert_eq!(ids.len(), 40_000);
}

/// Processors fetch lines of 64 bytes in pairs.
const LINE: usize = 128;

fn lines<T>(value: &T) -> RangeInclusive<usize> {
    let start = std::ptr::from_ref(value).addr();
    start / LINE..=(start + size_of::<T>() - 1) / LINE
}

#[test]
fn a_call_touches_no_cache_line_that_another_thread_writes() {
    // All that a call writes.
    assert_eq!(align_of::<ProducerState>() % LINE, 0);
    assert_eq!(align_of::<Block>() % LINE, 0);

    let spool = spool();
    let header = spool.header();
    let pool = &spool.layout().pool;
    let read_by_each_call = [
        lines(&spool.mapping),
        lines(&spool.id),
        lines(&spool.clock),
        lines(&header.recording),
    ];
    let written_now_and_then = [
        lines(&spool.interner),
        lines(&spool.leases),
        lines(&spool.next_ids),
        lines(&header.lost),
        lines(&header.heartbeat),
        lines(&header.name_bytes),
        lines(&header.checkpoint_state),
        lines(pool),
    ];
    for read in read_by_each_call.into_iter().flatten() {
        assert!(
            !written_now_and_then
                .iter()
                .any(|lines| lines.contains(&read))
        );
    }
    // That keeps the counts of its `Arc` on another line.
    assert_eq!(align_of::<Spool>() % LINE, 0);

    // The shared counters move once for a block of calls or a batch of ids, not for each.
    let mut recorder = Recorder::new(&spool, 1, Urgency::CanWait);
    for _ in 0..200 {
        recorder.begin();
        recorder.end(0);
    }
    assert_eq!(pool.head.load(Relaxed), 1);
    let first = spool.producer().fresh_id();
    let counter = spool.next_ids.load(Relaxed);
    assert!((1..1000).all(|step| spool.producer().fresh_id() == first + step));
    assert_eq!(spool.next_ids.load(Relaxed), counter);
}
