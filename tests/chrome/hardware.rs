//! Traces that the PyTorch profiler wrote on real GPUs.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::value::RawValue;
use testbed::{Perfetto, Run, pytorch_trace};

use crate::{arrows, convert, slices};

#[derive(Deserialize)]
struct Document {
    #[serde(rename = "traceEvents")]
    events: Vec<Event>,
}

#[derive(Deserialize)]
struct Event {
    ph: String,
    #[serde(default)]
    cat: String,
    name: String,
    ts: Option<Box<RawValue>>,
    dur: Option<Box<RawValue>>,
    #[serde(default)]
    args: Args,
}

#[derive(Default, Deserialize)]
struct Args {
    correlation: Option<u64>,
}

fn nanos(micros: Option<&RawValue>) -> u64 {
    let text = micros.map_or("0", RawValue::get);
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    assert!(fraction.len() <= 3, "{text}");
    format!("{whole}{fraction:0<3}").parse().unwrap()
}

/// The slices and arrows that the original holds.
fn expected(original: &PathBuf) -> (Vec<String>, Vec<String>) {
    let mut text = String::new();
    let mut gzip = flate2::read::GzDecoder::new(File::open(original).unwrap());
    gzip.read_to_string(&mut text).unwrap();
    let events = serde_json::from_str::<Document>(&text).unwrap().events;
    let start = |event: &Event| nanos(event.ts.as_deref());
    let mut slices: Vec<_> = (events.iter())
        .filter(|event| event.ph == "X" || event.ph == "i")
        .map(|event| {
            let duration = nanos(event.dur.as_deref());
            format!("{}+{duration} {}", start(event), event.name)
        })
        .collect();
    let calls: HashMap<_, _> = (events.iter())
        .filter(|event| matches!(&event.cat[..], "cuda_runtime" | "cuda_driver"))
        .map(|call| (call.args.correlation, start(call)))
        .collect();
    let mut arrows: Vec<_> = (events.iter())
        .filter(|event| matches!(&event.cat[..], "kernel" | "gpu_memcpy" | "gpu_memset"))
        .filter_map(|work| Some((calls.get(&work.args.correlation)?, start(work))))
        .map(|(call, work)| format!("{call} > {work}"))
        .collect();
    slices.sort();
    arrows.sort();
    (slices, arrows)
}

#[track_caller]
fn assert_same(found: &[String], expected: &[String]) {
    let difference = found.iter().zip(expected).find(|(a, b)| a != b);
    assert_eq!((difference, found.len()), (None, expected.len()));
}

/// Converts the file to each of `outputs` in turn, and compares every slice and arrow.
pub(crate) fn check(original: PathBuf, outputs: &[&str]) {
    let (run, (expected_slices, expected_arrows)) = (Run::new(), expected(&original));
    let mut input = original.clone();
    for output in outputs {
        let said = convert(&run, &input, output);
        assert!(!said.contains("without a record"), "{said}");
        input = run.path(output);
        let trace = Perfetto::load(&input);
        assert_same(&slices(trace.check(), "true"), &expected_slices);
        assert_same(&arrows(&trace), &expected_arrows);
    }
    let [ours, theirs] = [run.path(outputs[0]), original].map(|path| fs::metadata(path).unwrap());
    assert!(ours.len() < theirs.len(), "{} bytes", ours.len());
}

#[test]
fn training_steps() {
    for name in [
        "healthy",
        "cross_stream",
        "item_before",
        "item_after",
        "pageable",
        "slow_backward",
        "slow_loader",
        "tiny_ops",
    ] {
        check(pytorch_trace(name), &["t.perfetto-trace"]);
    }
}

#[test]
fn steps_with_python_frames() {
    for name in ["gc_pause_stack", "slow_loader_stack"] {
        check(pytorch_trace(name), &["t.perfetto-trace", "t.json"]);
    }
}

#[test]
fn graph_replays() {
    check(
        pytorch_trace("graph_decode"),
        &["t.perfetto-trace", "t.json.gz"],
    );
}
