//! Other people's files, from AMD hardware.

use testbed::{Run, corpus_file};

use crate::{arrows, convert_and_compare, summary};

/// From `SELECT apiName, opType, count(*)` over rpd's `rocpd_api_ops`.
const RPD_ARROWS: [&str; 4] = [
    "1 hipExtModuleLaunchKernel > kernel_dispatch",
    "1 hipMemsetAsync > memory_copy",
    "28 hipLaunchKernel > kernel_dispatch",
    "55 hipMemcpyWithStream > memory_copy",
];

#[test]
#[ignore = "`cargo xtask corpus` runs it"]
fn rpd_and_its_json() {
    for (reader, file) in [
        ("rpd", "rpd_matmul.rpd"),
        ("rpd2tracing", "rpd_matmul.json"),
    ] {
        let (trace, said) = convert_and_compare(&Run::new(), reader, corpus_file(file));
        assert_eq!(
            (arrows(&trace), &*said),
            (RPD_ARROWS.map(String::from).into(), "")
        );
    }
}

#[test]
#[ignore = "`cargo xtask corpus` runs it"]
fn older_csv() {
    let file = corpus_file("rocprofv3_older_kernel_trace.csv");
    assert_eq!(convert_and_compare(&Run::new(), "csv_file", file).1, "");
}

#[test]
#[ignore = "`cargo xtask corpus` runs it"]
fn jax_on_eight_gpus() {
    let (run, file) = (Run::new(), corpus_file("xla_mi300_conv.json.gz"));
    let (trace, said) = convert_and_compare(&run, "xla", &file);
    assert_eq!((trace.count("flow"), &*said), (235, ""));
    assert_eq!(summary(&run, file)["gpus"].as_array().unwrap().len(), 8);
}

#[test]
#[ignore = "`cargo xtask corpus` runs it"]
fn four_fused_ranks() {
    let (run, file) = (Run::new(), corpus_file("tracelens_fused_ranks.json.gz"));
    convert_and_compare(&run, "fused", &file);
    let summary = summary(&run, file);
    let gpus = summary["gpus"].as_array().unwrap().iter();
    let ranks: Vec<_> = gpus.map(|gpu| &gpu["process"]["rank"]).collect();
    assert_eq!(ranks, [0, 1, 2, 3]);
}
