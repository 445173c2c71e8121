//! Other people's files, from AMD hardware.

use serde_json::json;
use testbed::{Run, corpus_file};

use crate::metrics::{counters_of, first_values};
use crate::{smi, summary};

fn capture(name: &str) -> Vec<u8> {
    std::fs::read(corpus_file(&format!("gpu_metrics/{name}.bin"))).unwrap()
}

#[test]
#[ignore = "`cargo xtask corpus` runs it"]
fn radeons_are_read_as_libamd_smi_reads_them() {
    for name in ["rx6900xt", "rx7600s", "rx7800xt", "rx9070"] {
        let table = capture(name);
        let (counters, run) = counters_of(&[("gpu_metrics", &table)]);
        let fields = smi::judge(&table[..120]);
        smi::assert_levels_agree(&counters, &fields);
        // The RX 7600S says so while it is idle and cool.
        let is_hot = fields["indep_throttle_status"] >> 32 != 0;
        assert_eq!(
            counters["Throttled by heat"][0].1 == 100.0,
            is_hot,
            "{name}"
        );
        assert_eq!(
            crate::finding(&summary(&run, &[testbed::TRACE]), "throttling"),
            None
        );
    }
}

/// The values were read from a hex dump, with Linux's `kgd_pp_interface.h`.
#[test]
#[ignore = "`cargo xtask corpus` runs it"]
fn apus_give_what_has_a_sure_unit() {
    let values = |name| first_values(&counters_of(&[("gpu_metrics", &capture(name))]).0);
    assert_eq!(
        values("phoenix"),
        [
            "GPU clock 800000000",
            "Memory clock 400000000",
            "Temperature 25"
        ]
    );
    let expected = [
        "GPU busy 3",
        "GPU clock 849000000",
        "Memory clock 836000000",
        "Power 9.839",
        "Temperature 38.12",
        "Throttled by heat 0",
        "Throttled by power 0",
    ];
    assert_eq!(values("strixpoint"), expected);
}

/// Each rank has 15 all-reduces and 6 broadcasts, and rank 3 spends a twentieth of the time in them.
#[test]
#[ignore = "`cargo xtask corpus` runs it"]
fn pytorchs_collectives_are_matched_across_four_ranks() {
    let summary = summary(&Run::new(), &[corpus_file("tracelens_fused_ranks.json.gz")]);
    let rows = summary["collectives"].as_array().unwrap();
    assert_eq!(
        rows.iter()
            .map(|row| row["matched"].as_u64().unwrap())
            .sum::<u64>(),
        21
    );
    assert!(
        rows.iter()
            .any(|row| row["collective"] == "AllReduce" && row["bytes"] == 1_257_572 * 4)
    );
    let late = &summary["late_ranks"][0];
    assert_eq!(
        json!([late["rank"], late["late"], late["before"]]),
        json!([3, 15, null])
    );
}
