use super::{assert_dump, import};
use crate::dump::{Detail, Dump};
use crate::event::{Event, MissingWork, Process, Report, Slice, TrackKind, Unit};
use crate::offline::edit::Rereadable;
use crate::offline::edit::cut::{Edge, Occurrences, RangeChoice, Selection, TimeSelection, cut};
use crate::perfetto::TraceWriter;
use crate::perfetto::decode::tests::script::{slice, trace};

/// Ranks 0 and 1 make three steps of 100 ns in an epoch, from the timestamps 1000 and 1005 on.
/// Each step's kernel runs in the next step, and a last launch never gets its record.
fn training() -> Vec<u8> {
    trace(|script| {
        for rank in 0..2 {
            let details = Process {
                pid: 100 + rank,
                rank: Some(rank),
                ..Process::default()
            };
            let process = script.process("app", details);
            let main = script.track(process, "main", TrackKind::Thread(100 + rank));
            let gpu = script.track(process, "GPU", TrackKind::Device(0));
            let ranges = script.track(gpu, "ranges", TrackKind::Other);
            let stream = script.track(gpu, "stream", TrackKind::Stream(0));
            let memory = script.track(gpu, "memory", TrackKind::Counter(Unit::Bytes));
            let zero = 1000 + 5 * u64::from(rank);
            let first_id = 1 + 10 * u64::from(rank);
            script.slice(slice(main, "marker_api", "epoch", zero, zero + 400));
            for step in 0..3 {
                let at = zero + 100 * step;
                let id = first_id + step;
                script.launch(main, id, at + 10, at + 20);
                script.slice(slice(main, "marker_api", "step", at, at + 100));
                script.sample(memory, at + 40, step as f64 + 1.0);
                script.kernel(stream, id, "k", at + 130, at + 160);
                script.slice(slice(
                    ranges,
                    "marker_projection",
                    "step",
                    at + 130,
                    at + 160,
                ));
            }
            let at = zero + 300;
            script.event(Event::Instant(&slice(main, "marker_api", "done", at, at)));
            script.launch(main, first_id + 3, at + 10, at + 20);
            let missing = vec![MissingWork {
                name: "k".into(),
                stream: None,
                count: 1,
            }];
            let report = Report {
                host_slices: 9,
                kernels: 3,
                samples: 3,
                shifted: 3,
                max_shift_ns: 4,
                missing,
                ..Report::default()
            };
            script.finish(process, report);
        }
    })
}

fn part(input: &Vec<u8>, ranks: &[u32], span: TimeSelection) -> anyhow::Result<Vec<u8>> {
    let selection = Selection {
        ranks: ranks.into(),
        span,
        ..Selection::default()
    };
    let mut file = Vec::new();
    cut(input, &selection, &mut TraceWriter::new(&mut file)?)?;
    Ok(file)
}

fn between(start: &str, end: &str) -> TimeSelection {
    let edge = |text: &str| Some(text.parse().map_or(Edge::Marker(text.into()), Edge::Time));
    TimeSelection::Between(edge(start), edge(end))
}

fn range(name: &str, occurrences: &str) -> TimeSelection {
    TimeSelection::Range(RangeChoice {
        text: name.into(),
        occurrences: occurrences.parse().ok(),
    })
}

#[test]
fn a_window_keeps_whole_slices_and_the_counters_value_but_no_arrow_from_outside() {
    let expected = r#"process 1 "app" host=1 rank=0
  thread 1 "main"
    0..400 marker_api epoch
      100..200 marker_api step
      200..300 marker_api step
        210..220 hip_api hipLaunchKernel corr_id=3 -> #1
  device 0 "GPU"
    track "ranges"
      130..160 marker_projection step
    stream 0 "stream"
      130..160 kernel_dispatch k corr_id=1
    counter "memory" in bytes
      150 = 2
  report host_slices=4 kernels=1 samples=1 unlinked=1 shifted=1 max_shift_ns=4
"#;
    for (start, end) in [("150ns", "0.23us"), ("1150", "1230")] {
        assert_dump(
            &part(&training(), &[0], between(start, end)).unwrap(),
            expected,
        );
    }
}

#[test]
fn a_range_brings_the_work_that_it_launched_and_no_other() {
    let expected = r#"process 1 "app" host=1 rank=1
  thread 1 "main"
    0..100 marker_api step
      10..20 hip_api hipLaunchKernel corr_id=12 -> #1
  device 0 "GPU"
    track "ranges"
      130..160 marker_projection step
    stream 0 "stream"
      130..160 kernel_dispatch k corr_id=12 <- hipLaunchKernel#1
    counter "memory" in bytes
      0 = 1
      40 = 2
      140 = 3
  report host_slices=2 kernels=1 samples=3 shifted=1 max_shift_ns=4
"#;
    assert_dump(
        &part(&training(), &[1], range("step", "2")).unwrap(),
        expected,
    );
}

#[test]
fn each_process_has_its_own_occurrences() {
    let trace = import(&part(&training(), &[], range("step", "2-3")).unwrap());
    trace.check();
    let times = |from: &str| -> Vec<_> {
        let rows = trace.query(&format!("SELECT ts FROM {from} ORDER BY ts"));
        rows.iter().map(|row| row.int("ts")).collect()
    };
    assert_eq!(
        times("slice WHERE category = 'marker_api'"),
        [1100, 1105, 1200, 1205]
    );
    assert_eq!(
        times("flow JOIN slice ON slice.id = slice_in"),
        [1230, 1235, 1330, 1335]
    );
}

#[test]
fn markers_are_edges_and_a_launch_without_a_record_stays_reported() {
    let file = part(&training(), &[0], between("done", "epoch")).unwrap();
    let text = Dump::from_bytes(&file, Detail::Full).unwrap().to_string();
    assert!(text.contains("300 marker_api done") && !text.contains("marker_api step"));
    assert!(text.ends_with("no record of 1 launch of \"k\"\n"), "{text}");
}

#[test]
fn a_part_that_is_everything_equals_the_whole() {
    let whole = Dump::from_bytes(&training(), Detail::Full).unwrap();
    for span in [
        TimeSelection::All,
        between("0%", "100%"),
        range("epoch", "1"),
    ] {
        assert_dump(
            &part(&training(), &[0, 1], span).unwrap(),
            &whole.to_string(),
        );
    }
}

#[test]
fn a_selection_that_misses_says_what_there_is() {
    let extent = "the trace lasts 405ns, from the timestamp 1000 to 1405";
    let refusal = |ranks: &[u32], span| part(&training(), ranks, span).unwrap_err().to_string();
    assert_eq!(
        refusal(&[0, 2], TimeSelection::All),
        "no process has rank 2; the trace has pid 100 (rank 0), pid 101 (rank 1)"
    );
    assert_eq!(
        refusal(&[], range("done", "1")),
        r#"no range is named "done"; the trace has "epoch", "step""#
    );
    assert_eq!(
        refusal(&[], range("step", "2-4")),
        r#"there is no occurrence 4 of "step"; the last is 3"#
    );
    assert!(refusal(&[], between("nope", "1s")).starts_with("no marker is named \"nope\""));
    assert_eq!(
        refusal(&[], between("10", "20")),
        format!("nothing happens in that part of the trace; {extent}")
    );
    let late = trace(|script| {
        let process = script.process("app", Process::default());
        let main = script.track(process, "main", TrackKind::Thread(1));
        script.slice(slice(main, "marker_api", "epoch", 1 << 40, 1 << 41));
    });
    let bare = part(&late, &[], between("10", "100%")).unwrap_err();
    assert!(bare.to_string().contains("for seconds write 10s"), "{bare}");
    assert!(part(&late, &[], between("0", "100%")).is_ok());
    assert_eq!(
        refusal(&[], between("60%", "50%")),
        format!("the start is not before the end; {extent}")
    );
}

#[test]
fn a_range_may_be_a_pattern_or_a_call_with_its_numbers() {
    let input = training();
    let kept = |text: &str| {
        part(&input, &[0], range(text, ""))
            .map(|file| Dump::from_bytes(&file, Detail::Full).unwrap().to_string())
    };
    let last_two = part(&input, &[0], range("step", "2-3")).unwrap();
    let last_two = Dump::from_bytes(&last_two, Detail::Full)
        .unwrap()
        .to_string();
    for text in ["step:2-3", "st*:2-3", "step:2-"] {
        assert_eq!(kept(text).unwrap(), last_two, "{text}");
    }
    let launches = kept("hipLaunch*:2-3").unwrap();
    assert_eq!(launches.matches("kernel_dispatch").count(), 2, "{launches}");
    assert!(
        launches.contains("corr_id=2") && !launches.contains("corr_id=1"),
        "{launches}"
    );
    let refusal = kept("step:4-").unwrap_err().to_string();
    assert_eq!(
        refusal,
        "there is no occurrence 4 of \"step\"; the last is 3"
    );
}

#[test]
fn a_name_that_looks_like_a_pattern_is_first_taken_as_it_is() {
    let input = trace(|script| {
        let process = script.process("app", Process::default());
        let main = script.track(process, "main", TrackKind::Thread(1));
        for (name, at) in [("layer", 0), ("a+b", 10), ("layer:1", 20), ("a*b", 30)] {
            script.slice(slice(main, "marker_api", name, at, at + 5));
        }
    });
    for name in ["layer:1", "a*b"] {
        let file = part(&input, &[], range(name, "")).unwrap();
        let dump = Dump::from_bytes(&file, Detail::Full).unwrap().to_string();
        assert!(
            dump.contains(name) && dump.matches("marker_api").count() == 1,
            "{dump}"
        );
    }
}

#[test]
fn occurrences_are_parsed_strictly() {
    for text in ["", "0", "3-2", "-1", "-", "1-x"] {
        assert!(text.parse::<Occurrences>().is_err(), "{text}");
    }
}

/// Many random cuts go into one file, as starting the importer is the slow part.
#[test]
fn perfetto_accepts_any_window_and_sees_what_the_report_counts() {
    let rng = &mut fastrand::Rng::with_seed(1);
    let input = trace(|script| {
        let process = script.process("app", Process::default());
        let main = script.track(process, "main", TrackKind::Thread(1));
        let stream = script.track(process, "stream", TrackKind::Stream(0));
        for id in 1..=100 {
            // Work fans out, and here comes before its launch.
            for lane in 0..rng.u32(..4) {
                let start = 100 * id + 300 + rng.u64(..50);
                script.slice(Slice {
                    lane,
                    flow_in: Some(crate::event::FlowId(id)),
                    ..slice(stream, "kernel_dispatch", "k", start, start + 45)
                });
            }
            script.launch(main, id, 100 * id, 100 * id + 90);
        }
        script.finish(process, Report::default());
    });
    let windows: Vec<_> = (0..40)
        .map(|_| rng.u64(100..9000))
        .map(|at| (at, at + 777))
        .collect();
    let cut = |(start, end)| part(&input, &[], between(&format!("{start}"), &format!("{end}")));
    let parts: Vec<_> = windows.iter().map(|&it| cut(it).unwrap()).collect();
    let mut all = Vec::new();
    crate::offline::edit::merge::merge(&parts, &mut TraceWriter::new(&mut all).unwrap()).unwrap();
    let mut total = Report::default();
    all.feed(&mut |event: Event<'_>| {
        if let Event::Finished(_, report) = event {
            total.absorb(report.clone());
        }
    })
    .unwrap();

    let whole = import(&input);
    let parts = import(&all);
    parts.check();
    let mut kernels = 0;
    let mut arrows = 0;
    for (start, end) in windows {
        let runs = |s: &str| format!("{s}.ts < {end} AND {s}.ts + {s}.dur > {start}");
        let launch = runs("l");
        let kernel = runs("k");
        kernels += whole.count(&format!("slice k WHERE name = 'k' AND {kernel}"));
        arrows += whole.count(&format!(
            "flow JOIN slice l ON l.id = slice_out JOIN slice k ON k.id = slice_in
             WHERE {launch} AND {kernel}"
        ));
    }
    assert!(0 < arrows && arrows < kernels);
    assert_eq!(parts.count("slice WHERE name = 'k' AND dur = 45"), kernels);
    assert_eq!(parts.count("flow"), arrows);
    let counted = (total.kernels as usize, total.unlinked as usize);
    assert_eq!(counted, (kernels, kernels - arrows));
}
