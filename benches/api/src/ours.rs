//! The floor, and rocfetto with its default options.

use std::hint::black_box;
use std::path::Path;

use rocfetto::{Arg, Tracer};

use crate::Stopwatch;

/// Two cycle counts and a 32-byte store.
pub(crate) fn floor(watch: &mut Stopwatch, _: &Path, slices: u64) {
    // SAFETY: every x86-64 processor has the instruction.
    let cycles = || unsafe { std::arch::x86_64::_rdtsc() };
    let mut ring = vec![[0; 4]; 4096];
    let record = |index| {
        *black_box(&mut ring[index as usize % 4096]) = [cycles(), cycles(), index, index % 64]
    };
    watch.time(slices, record, || {});
}

fn finish(tracer: &Tracer, slices: u64) {
    let report = tracer.finish().unwrap();
    assert_eq!((report.host_slices, report.lost), (slices, 0));
}

pub(crate) fn with_flow(watch: &mut Stopwatch, path: &Path, slices: u64) {
    let tracer = Tracer::to_file(path).unwrap();
    let category = tracer.category("bench");
    let [name, size, stream] = ["launch", "size", "stream"].map(|text| tracer.name(text));
    let record = |index: u64| {
        let args = [Arg::new(size, index % 4096), Arg::new(stream, index % 64)];
        category
            .slice(name)
            .args(&args)
            .launches(tracer.correlation_id())
            .enter()
            .end();
    };
    watch.time(slices, record, || finish(&tracer, slices));
}

pub(crate) fn plain(watch: &mut Stopwatch, path: &Path, slices: u64) {
    let tracer = Tracer::to_file(path).unwrap();
    let (category, name) = (tracer.category("bench"), tracer.name("call"));
    let record = |_| {
        category
            .slice(name)
            .correlation(tracer.correlation_id())
            .enter()
            .end()
    };
    watch.time(slices, record, || finish(&tracer, slices));
}
