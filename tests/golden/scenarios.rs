//! The scripts. Where a time is corrected, a comment works out the expected one.

use rocfetto::{Arg, Ticks, Unit, Value};

use super::script::{Launch, Script, at};

/// Makes a test for each scenario, which passes its name and its script to a function.
macro_rules! test_each_with {
    ($check:ident) => {
        scenarios::test_each_with!($check:
            nesting_and_ties overlapping_kernels graph_fan_out kernel_before_its_launch
            clock_behind clock_ahead drift counters unfinished missing_work projection
        );
    };
    ($check:ident: $($name:ident)+) => {$(
        #[test]
        fn $name() {
            $check(stringify!($name), scenarios::$name);
        }
    )+};
}
pub(crate) use test_each_with;

pub fn nesting_and_ties(s: &mut Script) {
    s.call("told before its parent", 2_000..3_000);
    let args = [
        Arg::new("flag", true),
        Arg::new("count", u64::from(u32::MAX) + 1),
        Arg::new("offset", -7),
        Arg::new("loss", 0.25),
        Arg::new("address", Value::Pointer(0x7f00_0000_1000)),
        Arg::new("text", "a \"quoted\"\nline, naïve"),
    ];
    s.call_with("outer", 0..10_000, |slice| slice.args(&args));
    s.call("same start", 0..1_000);
    s.call("back to back", 3_000..4_000);
    s.call("no length", 5_000..5_000);
    s.call("same end", 9_000..10_000);
    s.call("twin", 11_000..12_000);
    s.call("twin", 11_000..12_000);
    s.call("crosses the twins", 11_500..13_000);
    s.calls.slice("instant").instant_at(at(6_000));
    s.expect("instant", 6_000..6_000);
}

pub fn overlapping_kernels(s: &mut Script) {
    let (first, second) = (s.gpu_queue(0, 0), s.gpu_queue(0, 1));
    let launches = ["a", "b", "c", "d", "e", "f", "g"].into_iter().zip(0..);
    let launches = launches.map(|(name, n)| s.launch(name, n * 100..n * 100 + 50));
    let launches: Vec<_> = launches.collect();
    s.kernel(&first, "long", launches[0], 1_000..5_000);
    s.kernel(&first, "overlaps by 27 ns", launches[1], 4_973..7_000);
    s.kernel(&first, "touches", launches[2], 7_000..8_000);
    s.kernel(&first, "tied 1", launches[3], 9_000..10_000);
    s.kernel(&first, "tied 2", launches[4], 9_000..10_000);
    s.kernel(&first, "inside long", launches[5], 2_000..3_000);
    s.kernel(&second, "on the other queue", launches[6], 1_000..5_000);
}

pub fn graph_fan_out(s: &mut Script) {
    let (main, side) = (s.gpu_queue(0, 0), s.gpu_queue(0, 1));
    for (replay, start) in [("first replay", 0), ("second replay", 10_000)] {
        let launch = s.launch(replay, start..start + 2_500);
        s.kernel(&main, "fork", launch, start + 1_000..start + 2_000);
        s.kernel(&main, "left", launch, start + 3_000..start + 5_000);
        s.kernel(&side, "right", launch, start + 3_000..start + 6_000);
        s.kernel(&main, "join", launch, start + 7_000..start + 8_000);
    }
}

/// In the order of recording on one device, and by its stamps on another.
pub fn kernel_before_its_launch(s: &mut Script) {
    let (right, wrong) = (s.gpu_queue(0, 0), s.gpu_queue(1, 0));
    let (name, id) = ("told late", s.tracer.correlation_id());
    s.kernel(&right, "told early", Launch { name, id }, 2_000..3_000);
    s.call_with(name, 0..1_000, |slice| slice.launches(id));

    // An arrow must point forward, so the kernel starts 1 ns after its launch does.
    let launch = s.launch("launch", 5_000..6_000);
    let stamps = at(4_500)..at(6_500);
    s.stamped(&wrong, "stamped early", launch, stamps, 5_001..7_001);
}

/// Stamps that are 300 µs early. The quickest start was 5 µs after its launch began, and is moved
/// to 1 ns after it. All others move by the same 295,001 ns, so the gaps stay.
pub fn clock_behind(s: &mut Script) {
    let queue = s.gpu_queue(0, 0);
    for (name, launched, start) in [
        ("a", 400_000, 408_000),
        ("b", 500_000, 505_000),
        ("c", 600_000, 620_000),
    ] {
        let launch = s.launch(name, launched..launched + 2_000);
        let stamps = at(start - 300_000)..at(start - 290_000);
        let shown = start - 4_999..start + 5_001;
        s.stamped(&queue, &format!("kernel {name}"), launch, stamps, shown);
    }
}

/// Stamps that are 300 µs late. The quickest wait returned 3 µs after its kernel ended, so all
/// kernels move back by 297,000 ns.
pub fn clock_ahead(s: &mut Script) {
    let queue = s.gpu_queue(0, 0);
    for (name, launched, returned) in [("a", 0, 30_000), ("b", 100_000, 123_000)] {
        let launch = s.launch(name, launched..launched + 2_000);
        s.call_with("wait", launched + 4_000..returned, |slice| {
            slice.waits_for_queue(&queue)
        });
        let stamps = at(launched + 310_000)..at(launched + 320_000);
        let shown = launched + 13_000..launched + 23_000;
        s.stamped(&queue, &format!("kernel {name}"), launch, stamps, shown);
    }
}

/// A clock of nominally 100 MHz counts 100,010,000 ticks in one second and 99,980,000 in the next.
pub fn drift(s: &mut Script) {
    const MS: u64 = 1_000_000;
    let ticks = |count: u64| Ticks(7_000 + count);
    let device = (s.tracer).device_with_clock(0, "NPU", 100_000_000, ticks(0), at(0));
    device.clock_pair(ticks(100_010_000), at(1_000 * MS));
    device.clock_pair(ticks(199_990_000), at(2_000 * MS));
    let queue = device.queue(0, "Compute");
    let launch = s.launch("submit", 0..MS);
    let (fast, slow) = (
        ticks(50_005_000)..ticks(60_006_000),
        ticks(150_000_000)..ticks(159_998_000),
    );
    s.stamped(&queue, "while fast", launch, fast, 500 * MS..600 * MS);
    s.stamped(&queue, "while slow", launch, slow, 1_500 * MS..1_600 * MS);
}

pub fn counters(s: &mut Script) {
    s.call("step", 0..4_000);
    let gpu = s.tracer.device(0, "GPU 0");
    let memory = s.calls.device_counter(&gpu, "Memory", Unit::Bytes);
    let loss = s.calls.counter("Loss", Unit::Count);
    for (counter, name, time, value) in [
        (&memory, "Memory", 1_000, 68_719_476_736.0),
        (&memory, "Memory", 3_000, 0.0),
        (&memory, "Memory", 2_000, 4_096.0),
        (&loss, "Loss", 1_000, 2.5),
        (&loss, "Loss", 2_000, -0.125),
    ] {
        counter.set_at(at(time), value);
        s.expected.samples.push((name.into(), time, value));
    }
}

/// Only a live slice can be left open, so this one has the clock's times.
pub fn unfinished(s: &mut Script) {
    let _open = s.calls.slice("step").begin();
    s.calls.slice("returned").enter().end();
    let _open = s.calls.slice("hangs").args(&[Arg::new("rank", 3)]).begin();
    std::mem::forget(s.calls.slice("request").start_range());
    let names = ["step", "returned", "hangs", "request"];
    s.expected.slices = names.map(|name| (name.into(), None)).into();
}

pub fn missing_work(s: &mut Script) {
    let queue = s.gpu_queue(0, 0);
    let launch = s.launch("answered", 0..1_000);
    s.kernel(&queue, "ran", launch, 2_000..3_000);
    s.launch("never answered", 4_000..5_000);
    s.launch("never answered", 6_000..7_000);

    let unknown = s.tracer.correlation_id();
    let orphan = s
        .kernels
        .work(&queue, "unknown launch")
        .launched_by(unknown);
    orphan.record(at(8_000)..at(9_000));
    s.expect("unknown launch", 8_000..9_000);
    let anonymous = s.kernels.work(&queue, "no id");
    anonymous.record(at(10_000)..at(11_000));
    s.expect("no id", 10_000..11_000);
}

/// A range is drawn on each device, from its first kernel's start to its last one's end.
pub fn projection(s: &mut Script) {
    let (first, second) = (s.gpu_queue(0, 0), s.gpu_queue(1, 0));
    s.call_with("step", 0..5_000, |slice| slice.projected());
    let a = s.launch("a", 500..1_000);
    s.call_with("layer", 1_500..4_000, |slice| slice.projected());
    let (b, c) = (s.launch("b", 2_000..2_500), s.launch("c", 3_000..3_500));
    let d = s.launch("d", 6_000..6_500);
    s.kernel(&first, "in step", a, 10_000..11_000);
    s.kernel(&first, "in layer", b, 12_000..13_000);
    s.kernel(&second, "in layer, elsewhere", c, 20_000..22_000);
    s.kernel(&first, "outside", d, 14_000..15_000);
    s.expect("step", 10_000..13_000);
    s.expect("layer", 12_000..13_000);
    s.expect("step", 20_000..22_000);
    s.expect("layer", 20_000..22_000);
}
