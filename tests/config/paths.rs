use super::*;

#[test]
fn keys_are_expanded_once_for_the_whole_tree() {
    let run = Run::new();
    let output = traced_script(
        &run,
        "-o %tag%/%env{NAME}%.%pid%.t",
        r#"cd / && "$0" && "$0""#,
    )
    .env("NAME", "a/%pid%")
    .succeeds();
    let expected = format!("sh/a_%pid%.{}.t", output.pid);
    assert_eq!(files(&run), [expected.as_str()]);
    assert_eq!(steps(&run, &expected), 6);
}

#[test]
fn the_tool_library_alone_takes_keys_and_replaces_nothing() {
    let run = Run::new();
    let mut alone = alone(&run);
    alone
        .env("ROCFETTO_OUTPUT_DIRECTORY", "out/%size%")
        .env("ROCFETTO_OUTPUT", "%tag%.json")
        .env("PMI_RANK", "1")
        .env("PMI_SIZE", "2");
    let (first, second) = (alone.succeeds(), alone.succeeds());
    assert_has(
        &first.stderr,
        "rocfetto convert out/2/launches.rank1.json.perfetto-trace -o out/2/launches.rank1.json",
    );
    let name = |tag: &str| format!("out/2/launches.rank1{tag}.json.perfetto-trace");
    assert_eq!(files(&run), [name(&format!(".{}", second.pid)), name("")]);
}

#[test]
fn a_bad_output_stops_the_run_before_the_program() {
    let run = Run::new();
    for (flags, cause) in [
        ("-o typo/t", "there is no folder typo; -d makes one"),
        ("-o t.json --rotate 1M", "--rotate writes Perfetto files"),
        ("-o .", "it is a folder"),
        ("-o %rnak%", "did you mean %rank%?"),
    ] {
        let output = traced_script(&run, flags, "touch ran").output();
        assert_eq!(output.status.code(), Some(1));
        assert_has(&output.stderr, cause);
    }
    assert_eq!(fs::read_dir(run.folder()).unwrap().count(), 0);
}

#[test]
fn a_nested_run_writes_its_own_file() {
    let run = Run::new();
    let script = r#""$0" 1 && "$1" run -o inner.t "$0" 2 && exec "$1" run "$0" 4"#;
    traced_script(&run, "", script).succeeds();
    let files = files(&run);
    let [inner, moved, outer] = files.as_slice() else {
        panic!("{files:?}");
    };
    assert_eq!([inner, outer], ["inner.t", DEFAULT_NAME]);
    assert_eq!(
        [outer, inner, moved].map(|file| steps(&run, file)),
        [1, 2, 4]
    );
}

#[test]
fn json_and_statistics_come_after_the_program_and_keep_its_status() {
    let run = Run::new();
    run.write("t.perfetto-trace", "an earlier trace");
    let output = traced(&run, "--stats -o t.json.gz")
        .args(["5", "7"])
        .output();
    assert_eq!(
        (output.status.code(), output.stdout.as_str()),
        (Some(7), "")
    );
    assert_has(&output.stderr, "wrote t.json.gz");
    assert_has(&output.stderr, "hipLaunchKernel");
    assert_eq!(files(&run), ["t.json.gz", "t.perfetto-trace"]);
    assert!(
        fs::read(run.path("t.json.gz"))
            .unwrap()
            .starts_with(b"\x1f\x8b")
    );
    assert_eq!(
        Perfetto::load(run.path("t.json.gz")).count("slice WHERE name = 'step'"),
        5
    );
}

#[test]
fn a_failed_conversion_costs_neither_trace_nor_status() {
    let run = Run::new();
    let output = traced_script(&run, "-o t.json", r#"mkdir t.json && "$0" 2 9"#).output();
    assert_eq!(output.status.code(), Some(9));
    assert_has(&output.stderr, "cannot make JSON");
    assert_has(&output.stderr, "wrote t.json.perfetto-trace");
    assert_eq!(steps(&run, "t.json.perfetto-trace"), 2);
}
