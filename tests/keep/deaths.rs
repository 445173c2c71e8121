//! Kills a whole run, and then its recovery, at random moments.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::Duration;

use testbed::Run;

use crate::{TRACE, assert_consecutive, files, marks, rocfetto, traced};

/// The marks of each of two processes, over all files.
fn survivors(flags: &str, seed: u64) -> BTreeMap<u64, Vec<u64>> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut wait = |most| sleep(Duration::from_millis(random.u64(..most)));
    let run = Run::new();
    let rest = "marks=500 sleep=2 ".repeat(30);
    let line = format!(
        "$S marks=5000 say=a await=go {rest} await=never & $S marks=5000 say=b await=go {rest} await=never"
    );
    let child = traced(&run, flags, &line).spawn();
    child.wait_for_stdout("a");
    child.wait_for_stdout("b");
    run.write("go", "");
    wait(150);
    child.signal_group(libc::SIGKILL);
    child.wait();

    let recover = || rocfetto(&run, &format!("recover {TRACE}"));
    let interrupted = recover().spawn();
    wait(100);
    interrupted.signal(libc::SIGKILL);
    interrupted.wait();
    // The killed processes may take a moment to go.
    assert!((0..100).any(|_| recover().output().status.success()));

    let mut all = BTreeMap::<_, Vec<_>>::new();
    for (pid, own) in files(&run).iter().flat_map(|name| marks(&run, name)) {
        all.entry(pid).or_default().extend(own);
    }
    all
}

/// `KEEP_DEATHS` asks for more, for a longer search.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("KEEP_DEATHS").map_or(3, |count| count.parse().unwrap())
}

#[test]
fn rotation_has_every_mark_once() {
    for seed in seeds() {
        let all = survivors("--rotate 64K", seed);
        assert_eq!(all.len(), 2, "seed {seed}");
        for own in all.values() {
            assert!(own[0] == 0 && own.len() >= 5000, "seed {seed}");
            assert_consecutive(own);
        }
    }
}

#[test]
fn the_flight_recorder_has_its_marks_once() {
    for seed in seeds() {
        let all = survivors("--flight-recorder 128K", seed);
        assert!(all.values().flatten().count() > 2000, "seed {seed}");
        all.values().for_each(|own| assert_consecutive(own));
    }
}
