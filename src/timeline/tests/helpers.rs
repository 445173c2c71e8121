//! Work that one thread launches inside the range of another.

use super::*;
use crate::spool::record::{Subject, Time};

const MAIN: u32 = 1;
const HELPER: u32 = 2;
const RIVAL: u32 = 3;

fn projected() -> Links {
    Links {
        projected: true,
        ..Links::default()
    }
}

impl Stage {
    fn push(&mut self, tid: u32, name: &str, ticks: u64) {
        let links = projected();
        self.record(tid, RecordKind::Begin { ticks, links }, "marker_api", name);
    }

    fn range(&mut self, tid: u32, name: &str, start: u64, end: u64) {
        self.push(tid, name, start);
        self.end(tid, start, end);
    }

    /// Its id is its time.
    fn launch(&mut self, tid: u32, time: u64) {
        self.begin(tid, "launch", time, launches(time));
        self.end(tid, time, time + 1);
    }

    /// The kernel of the launch at this time runs a microsecond later, for 5 ns.
    fn report(&mut self, launched: u64) {
        let start = launched + MICRO;
        self.kernel("kernel", work(launched, start, start + 5));
    }

    /// Reports the kernels, and gives each projection's name, and its first and last launch.
    fn projections(mut self, launched: &[u64]) -> Vec<(String, u64, u64)> {
        launched.iter().for_each(|&time| self.report(time));
        let (seen, report) = self.finish(0);
        assert_eq!(report.evicted_ranges, 0);
        let launches = |it: &Seen| (it.name.clone(), it.start - MICRO, it.end - MICRO - 5);
        let mut found: Vec<_> = seen.of("marker_projection").map(launches).collect();
        found.sort();
        found
    }
}

fn over(name: &str, first: u64, last: u64) -> (String, u64, u64) {
    (name.into(), first, last)
}

#[test]
fn a_helper_works_for_the_open_ranges_in_whatever_order_threads_are_read() {
    let main: fn(&mut Stage) = |stage| {
        stage.push(MAIN, "step", 100);
        stage.launch(MAIN, 110);
        stage.range(MAIN, "backward", 200, 300);
        stage.end(MAIN, 100, 400);
    };
    let helper: fn(&mut Stage) = |stage| {
        for time in [50, 210, 290, 350, 450] {
            stage.launch(HELPER, time);
        }
    };
    for threads in [[main, helper], [helper, main]] {
        let mut stage = Stage::new();
        for thread in threads {
            thread(&mut stage);
            stage.script.save_and_restore();
        }
        assert_eq!(
            stage.projections(&[50, 110, 210, 290, 350, 450]),
            [over("backward", 210, 290), over("step", 110, 350)]
        );
    }
}

#[test]
fn a_range_waits_for_a_helpers_late_work_and_no_longer() {
    let mut stage = Stage::new();
    stage.range(MAIN, "backward", 200, 300);
    stage.launch(HELPER, 210);
    stage.launch(HELPER, 290);
    stage.launch(HELPER, 310);
    stage.report(210);
    (1..60).for_each(|second| stage.advance(second * SECOND));
    stage.report(290);
    (60..65).for_each(|second| stage.advance(second * SECOND));
    let range = stage.sink.only("marker_projection", "backward");
    assert_eq!((range.start, range.end), (1210, 1295));
}

#[test]
fn a_crowd_of_ranges_loses_no_work_of_a_helper_that_is_read_later() {
    let mut stage = Stage::new();
    let starts: Vec<u64> = (1..=30_000).map(|step| step * 100).collect();
    for steps in starts.chunks(100) {
        for &start in steps {
            stage.range(MAIN, "backward", start, start + 50);
        }
        for &start in steps {
            stage.launch(HELPER, start + 10);
            stage.report(start + 10);
        }
    }
    let expected = (starts.iter()).map(|start| over("backward", start + 10, start + 10));
    assert!(stage.projections(&[]).into_iter().eq(expected));
}

#[test]
fn workers_with_ranges_of_their_own_keep_their_work() {
    let mut stage = Stage::new();
    stage.push(MAIN, "long request", 100);
    stage.launch(MAIN, 300);
    stage.end(MAIN, 100, 900);
    // Before its first request, inside it, and after it.
    stage.launch(RIVAL, 150);
    stage.push(RIVAL, "short request", 400);
    stage.launch(RIVAL, 410);
    stage.end(RIVAL, 400, 500);
    stage.launch(RIVAL, 600);
    // Its request began during a pause.
    stage.record(4, RecordKind::HiddenRange, "", "request");
    stage.launch(4, 700);
    // It may be working for either request.
    stage.launch(HELPER, 450);
    assert_eq!(
        stage.projections(&[150, 300, 410, 450, 600, 700]),
        [
            over("long request", 300, 300),
            over("short request", 410, 410)
        ]
    );
}

#[test]
fn the_overlapping_requests_of_a_dispatcher_get_only_what_is_clear() {
    let mut stage = Stage::new();
    for (id, name, start) in [(1, "first", 100), (2, "second", 200)] {
        let (time, links) = (Time::Ticks(start), projected());
        stage.record(MAIN, RecordKind::RangeStart { time, id, links }, "", name);
    }
    for (id, time) in [(1, Time::Ticks(300)), (2, Time::Ticks(400))] {
        stage.record(HELPER, RecordKind::RangeEnd { time, id }, "", "");
    }
    let launched = [150, 250, 350];
    launched.iter().for_each(|&time| stage.launch(RIVAL, time));
    assert_eq!(
        stage.projections(&launched),
        [over("first", 150, 150), over("second", 350, 350)]
    );
}

#[test]
fn the_ranges_of_an_autograd_thread_go_below_those_that_it_works_for() {
    let operator = "autograd::engine::evaluate_function: MulBackward0";
    for (thread, range, shown) in [
        ("python", &*format!("{operator}, op_id = 9"), operator),
        ("pt_autograd_0", "my hook", "my hook"),
    ] {
        let mut stage = Stage::new();
        stage.record(HELPER, RecordKind::Named(Subject::Thread), "", thread);
        stage.push(HELPER, range, 210);
        stage.launch(HELPER, 220);
        stage.end(HELPER, 210, 230);
        stage.range(MAIN, "backward", 200, 300);
        stage.report(220);
        let (seen, _) = stage.finish(0);
        let track = |name| seen.track_of(seen.only("marker_projection", name));
        assert_eq!(
            ["backward", shown].map(track),
            ["Ranges", "Ranges, depth 2"]
        );
    }
}

#[test]
fn a_range_that_a_dead_thread_left_open_takes_no_more_work() {
    let mut stage = Stage::new();
    stage.push(RIVAL, "abandoned", 100);
    stage.record(RIVAL, RecordKind::ThreadExit, "", "");
    stage.push(MAIN, "unfinished", 200);
    stage.launch(HELPER, 210);
    assert_eq!(stage.projections(&[210]), [over("unfinished", 210, 210)]);
}

#[test]
fn the_main_thread_does_not_work_for_a_loader() {
    let mut stage = Stage::new();
    stage.range(RIVAL, "load batch", 100, 200);
    stage.launch(MAIN, 150);
    assert_eq!(stage.projections(&[150]), []);
}
