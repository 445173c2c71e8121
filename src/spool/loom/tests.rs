//! The orders in which a few threads can meet in a pool of four blocks, with the stale values
//! that the memory model allows.

use std::sync::Arc;

use loom::thread::{JoinHandle, spawn};

use super::layout::BLOCKS;
use super::testing::{Reader, Recorder, assert_all_blocks_are_back, spool};
use super::{Spool, Urgency};
use crate::spool::record::MAX_TEXT_BYTES;

/// What was recorded beforehand, and the threads that record now.
type Start = (Recorder, Vec<JoinHandle<Recorder>>);

/// Reads `passes` times while the threads run, and then the rest as after a death.
/// `LOOM_MAX_PREEMPTIONS` asks for a deeper search.
fn check(passes: usize, start: fn(&Arc<Spool>) -> Start) {
    // Loom remembers only the last load of an atomic, so it misses a race with the reader where a
    // thread loads and then swaps. A search that starts with the reader last finds those.
    for reader_is_last in [false, true] {
        let mut model = loom::model::Builder::new();
        model.preemption_bound.get_or_insert(2);
        model.check(move || {
            let spool = spool();
            let (earlier, threads) = start(&spool);
            let mut reader = Reader::new(&spool);
            let read_along = move || {
                for _ in 0..passes {
                    reader.read();
                    reader.commit();
                }
                reader
            };
            let mut reader = if reader_is_last {
                spawn(read_along).join().unwrap()
            } else {
                read_along()
            };
            let mut recorders = vec![earlier];
            recorders.extend(threads.into_iter().map(|thread| thread.join().unwrap()));
            reader.die_and_recover();
            reader.read_all();
            reader.assert_has(recorders.iter().map(|recorder| &recorder.log));
            assert_all_blocks_are_back(&spool);
        });
    }
}

fn thread(spool: &Arc<Spool>, tid: u32, script: fn(&mut Recorder)) -> JoinHandle<Recorder> {
    let mut recorder = Recorder::new(spool, tid, Urgency::CannotWait);
    spawn(move || {
        script(&mut recorder);
        recorder.exit();
        recorder
    })
}

/// No two of these fit in a block.
fn large(recorder: &mut Recorder) {
    recorder.instant(MAX_TEXT_BYTES);
}

/// A recorder that has leased and sealed this many blocks.
fn used_blocks(spool: &Arc<Spool>, count: usize) -> Recorder {
    let mut recorder = Recorder::new(spool, 9, Urgency::CannotWait);
    (0..count).for_each(|_| large(&mut recorder));
    recorder.exit();
    recorder
}

#[test]
fn records_and_their_names_are_whole_when_seen() {
    check(2, |spool| {
        let thread = thread(spool, 1, |recorder| {
            recorder.begin();
            recorder.interned_instant();
            recorder.end(0);
        });
        (used_blocks(spool, 0), vec![thread])
    });
}

#[test]
fn a_thread_stays_in_order_across_blocks() {
    check(2, |spool| {
        let thread = thread(spool, 1, |recorder| {
            recorder.begin();
            large(recorder);
            large(recorder);
            recorder.end(0);
        });
        (used_blocks(spool, 0), vec![thread])
    });
}

#[test]
fn a_block_is_reused_only_after_it_was_read() {
    check(2, |spool| {
        let earlier = used_blocks(spool, BLOCKS - 1);
        let thread = thread(spool, 1, |recorder| {
            recorder.begin();
            large(recorder);
            large(recorder);
            recorder.end(MAX_TEXT_BYTES);
        });
        (earlier, vec![thread])
    });
}

#[test]
fn two_threads_race_for_the_last_block_and_a_returned_one() {
    check(1, |spool| {
        let earlier = used_blocks(spool, BLOCKS - 1);
        let threads = [1, 2].map(|tid| thread(spool, tid, |recorder| recorder.instant(0)));
        (earlier, threads.into())
    });
}

#[test]
fn two_threads_intern_at_once() {
    check(1, |spool| {
        let threads = [1, 2].map(|tid| thread(spool, tid, Recorder::interned_instant));
        (used_blocks(spool, 0), threads.into())
    });
}
