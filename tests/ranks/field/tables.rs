//! Each format of `gpu_metrics` from 1.3 to 1.9, with random numbers.

use crate::metrics::counters_of;
use crate::{assert_near, smi};

/// The revisions that have a fixed layout, with their sizes.
const SIZES: [(u8, usize); 6] = [
    (3, 120),
    (4, 288),
    (5, 360),
    (6, 1664),
    (7, 2208),
    (8, 3872),
];
/// Attributes of 1.9 as the driver gives them: id, bytes and instances.
const ATTRIBUTES: [(u64, usize, usize); 18] = [
    (0, 2, 1),
    (1, 2, 1),
    (2, 2, 1),
    (3, 2, 1),
    (4, 2, 1),
    (5, 2, 1),
    (7, 8, 1),
    (9, 4, 1),
    (10, 4, 1),
    (11, 4, 1),
    (12, 4, 1),
    (13, 4, 1),
    (14, 4, 1),
    (29, 8, 8),
    (30, 8, 8),
    (33, 2, 8),
    (34, 2, 4),
    (37, 2, 1),
];

/// Two tables. Each 16 bits are larger in the second, and so is every number of any width.
fn tables(revision: u8, seed: u64) -> [Vec<u8>; 2] {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut tables = [0; 2].map(|_| vec![0, 0, 1, revision]);
    let mut append = |fixed: &[u8], bytes: usize| {
        tables.iter_mut().for_each(|table| table.extend(fixed));
        for _ in 0..bytes / 2 {
            let first = random.u16(1..500);
            tables[0].extend(first.to_le_bytes());
            tables[1].extend((first + random.u16(1..500)).to_le_bytes());
        }
    };
    if let Some((_, size)) = SIZES.iter().find(|it| it.0 == revision) {
        append(&[], size - 4);
    } else {
        append(&(ATTRIBUTES.len() as u32).to_le_bytes(), 0);
        for (id, bytes, instances) in ATTRIBUTES {
            let word = u64::from(bytes.ilog2() * 2) << 20 | id << 10 | instances as u64;
            append(&word.to_le_bytes(), bytes * instances);
        }
    }
    let size = (tables[0].len() as u16).to_le_bytes();
    tables.map(|table| [&size, &table[2..]].concat())
}

#[test]
#[ignore = "fetches libamd_smi; run `cargo xtask field`"]
fn every_format_is_read_as_libamd_smi_reads_it() {
    let mut unsaturated = 0;
    for (revision, seed) in
        (3..=9).flat_map(|revision| [1, 2].map(|seed| (revision, seed + 2 * u64::from(revision))))
    {
        println!("format 1.{revision}, seed {seed}");
        let [first, second] = tables(revision, seed);
        let (counters, _) = counters_of(&[("gpu_metrics", &first), ("next_metrics", &second)]);
        let [before, after] = [first, second].map(|table| smi::judge(&table));
        smi::assert_levels_agree(&counters, &before);
        if revision == 3 {
            continue;
        }
        let rise = |field: &str| (after[field] - before[field]) as f64;
        // The one period in which the file changed.
        let at = counters["xGMI read a second"]
            .iter()
            .position(|it| it.1 > 0.0)
            .unwrap();
        let (start, end) = (counters["Power"][at].0, counters["Power"][at + 1].0);
        let in_period = |name: &str| counters[name].iter().find(|it| it.0 == start).unwrap().1;
        let total = |name| in_period(name) * (end - start) as f64 / 1e9;
        assert_near(
            total("xGMI read a second"),
            rise("xgmi_read") * 1024.0,
            1e-6,
        );
        assert_near(
            total("xGMI written a second"),
            rise("xgmi_written") * 1024.0,
            1e-6,
        );
        assert_near(total("Power"), rise("energy_accumulator") / 65536.0, 1e-6);
        if revision <= 5 {
            assert_eq!(
                in_period("Throttled by power") == 100.0,
                before["throttle_status"] & 2 != 0
            );
            continue;
        }
        let percent = |limit: &str| {
            (100.0 * rise(&format!("{limit}_residency_acc")) / rise("accumulation_counter"))
                .min(100.0)
        };
        let heat = ["prochot", "socket_thm", "vr_thm", "hbm_thm"].map(percent);
        assert_near(in_period("Throttled by power"), percent("ppt"), 1e-6);
        assert_near(
            in_period("Throttled by heat"),
            heat.into_iter().fold(0.0, f64::max),
            1e-6,
        );
        unsaturated += usize::from(percent("ppt") < 100.0);
    }
    assert!(unsaturated >= 3);
}
