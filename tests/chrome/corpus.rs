//! Other people's traces, from AMD hardware.

use testbed::corpus_trace;

use crate::hardware::check;

#[test]
#[ignore = "`cargo xtask corpus` runs it"]
fn toy_training() {
    check(
        corpus_trace("mi250_minitoy"),
        &["t.perfetto-trace", "t.json"],
    );
}

#[test]
#[ignore = "`cargo xtask corpus` runs it"]
fn vllm_graph() {
    check(
        corpus_trace("vllm_decode_graph"),
        &["t.perfetto-trace", "t.json.gz"],
    );
}

#[test]
#[ignore = "`cargo xtask corpus` runs it"]
fn qwen_inference() {
    check(
        corpus_trace("mi300_qwen1.5_0.5b"),
        &["t.perfetto-trace", "t.json"],
    );
}

#[test]
#[ignore = "`cargo xtask corpus` runs it"]
fn resnet_training() {
    check(corpus_trace("mi300_resnet_train"), &["t.perfetto-trace"]);
}

#[test]
#[ignore = "`cargo xtask corpus` runs it"]
fn xdit_diffusion() {
    check(corpus_trace("xdit_sd35"), &["t.perfetto-trace"]);
}
