use std::collections::HashMap;

use super::*;
use crate::spool::record::{Launches, Links, RawLabel};

struct OneName;

impl Names for OneName {
    fn text(&self, _: u32) -> Option<&str> {
        Some("kernel")
    }
}

fn launch(table: &mut LaunchTable, correlation: u64, began: u64) {
    let links = Links {
        launches: Launches::Surely,
        ..Links::default()
    };
    let launch = NewLaunch {
        correlation,
        began,
        links: &links,
        stream_number: None,
        ranges: &[],
        helper: None,
        label: RawLabel::EMPTY,
    };
    let serial = table.add(launch);
    table.returned(serial, began + 1);
}

/// When the launch began that the work is given to.
fn work(table: &mut LaunchTable, correlation: u64) -> Option<u64> {
    let (serial, ..) = table.claim(correlation)?;
    table.release(serial).map(|(launch, _)| launch.began())
}

fn restored(table: &LaunchTable) -> LaunchTable {
    postcard::from_bytes(&postcard::to_stdvec(table).unwrap()).unwrap()
}

#[test]
fn work_finds_the_last_launch_with_its_id() {
    for (seed, odds_of_a_fall) in [(1, u32::MAX), (2, 3000), (3, 50), (4, 2)] {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut table = LaunchTable::new(0);
        let mut ids = Vec::new();
        let mut last_with = HashMap::new();
        let mut id = 1 << 20;
        for began in 0..20_000 {
            id = match random.u32(..odds_of_a_fall) {
                0 => id - random.u64(..20),
                _ => id + random.u64(1..40),
            };
            launch(&mut table, id, began);
            ids.push(id);
            last_with.insert(id, began);

            let reach = [1, 10, RECENT][random.usize(..3)].min(ids.len());
            let asked = ids[ids.len() - 1 - random.usize(..reach)];
            assert_eq!(work(&mut table, asked), Some(last_with[&asked]), "{seed}");
            if random.u8(..) == 0 && !last_with.contains_key(&(asked + 1)) {
                assert_eq!(work(&mut table, asked + 1), None, "{seed}");
            }
            if began % 7000 == 0 {
                table = restored(&table);
            }
        }
    }
}

#[test]
fn a_launch_has_its_work_or_is_missing() {
    for seed in 0..6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut table = LaunchTable::new(0);
        let mut answered = 0;
        // The device falls behind, at times by more than the table holds.
        table.max_overdue_bytes = 1 << 20;
        let mut launched = 0;
        let mut done = 0;
        for _ in 0..6 {
            for _ in 0..random.u32(..25_000) {
                launched += 1;
                launch(&mut table, launched, launched);
            }
            if seed % 2 == 0 {
                table = restored(&table);
            }
            let until = random.u64(done..=launched);
            for id in done + 1..=until {
                let found = work(&mut table, id);
                let is_safe = launched - done < (RECENT + FIRST_SIFT[0] / 2) as u64;
                assert!(found == Some(id) || (found.is_none() && !is_safe), "{seed}");
                table.has_stray_work |= found.is_none();
                answered += u64::from(found.is_some());
            }
            done = until;
        }
        let missing: u64 = table.take_missing(&OneName).iter().map(|it| it.count).sum();
        assert_eq!(missing + table.evicted, launched - answered, "{seed}");
        assert!(
            missing <= launched - done,
            "{seed}: work that came is missing"
        );
    }
}

#[test]
fn a_host_may_run_half_a_million_launches_ahead() {
    let mut table = LaunchTable::new(0);
    (1..=500_000).for_each(|id| launch(&mut table, id, id));
    assert!(postcard::to_stdvec(&table).unwrap().len() < 2 << 20);
    assert!((1..=500_000).all(|id| work(&mut table, id) == Some(id)));

    // Once the device keeps up, the table shrinks again.
    for id in 500_001..=1_200_000 {
        launch(&mut table, id, id);
        work(&mut table, id);
    }
    assert!(table.overdue[0].queue.bytes() < 1 << 20);
    assert_eq!((table.take_missing(&OneName), table.evicted), (vec![], 0));
}
