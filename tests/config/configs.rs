use super::*;

/// The trace of 3 kernels under a shipped config, which must give no warning.
fn with_shipped(name: &str) -> Perfetto {
    let run = Run::new();
    let config = testbed::workspace().join(format!("perfetto-configs/{name}.cfg"));
    let output = traced(&run, "").env("ROCFETTO_CONFIG", config).succeeds();
    assert_eq!(said(&output).len(), 1, "{output}");
    let trace = Perfetto::load(run.path(DEFAULT_NAME));
    assert_eq!(trace.check().count(STEPS), 3);
    trace
}

#[test]
fn each_shipped_config_gives_its_categories() {
    for (name, expected) in [
        ("default", [true, false]),
        ("kernels-only", [false, false]),
        ("everything", [true, true]),
        ("flight-recorder", [true, false]),
    ] {
        let trace = with_shipped(name);
        let has = |category| trace.count(&format!("slice WHERE category = '{category}'")) > 0;
        assert_eq!(["hip_api", "hsa_api"].map(has), expected, "{name}");
    }
}

#[test]
fn the_config_is_read_once_and_warns_once() {
    let run = Run::new();
    run.write(
        "my.cfg",
        "\u{feff}output_path: '%tag%.t'\r\nnotify_traceur: true\r\n\
         data_sources { config { name: 'track_event' track_event_config {\r\n\
         disabled_categories: ['*_api', 'kernel*', 'rccl'] } } }",
    );
    let script = r#"rm my.cfg && "$0" && "$0""#;
    let output = traced_script(&run, "--config my.cfg --kernel-trace", script).succeeds();
    let lines = said(&output);
    assert_eq!(lines.len(), 3, "{output}");
    assert_has(
        lines[0],
        "my.cfg: line 2: `notify_traceur` is not supported",
    );
    assert_has(
        lines[1],
        "my.cfg: line 4: \"rccl\" matches no ROCm category",
    );
    let trace = Perfetto::load(run.path("sh.t"));
    assert_eq!(trace.count(STEPS), 6);
    assert_eq!(trace.count("slice WHERE category = 'hip_api'"), 0);
}

#[test]
fn a_wrong_config_stops_the_launcher_but_never_the_program() {
    let run = Run::new();
    run.write("my.cfg", "buffers {\n  size_mb: 4\n}");
    let cause = "my.cfg: line 2: `size_mb` is not a field in `buffers`; did you mean `size_kb`?";
    let refused = traced(&run, "--config my.cfg").output();
    assert_eq!(refused.status.code(), Some(1));
    assert_has(&refused.stderr, cause);
    assert_eq!(run.truth().program_kernels().count(), 0);

    let untraced = alone(&run).env("ROCFETTO_CONFIG", "my.cfg").succeeds();
    assert_has(&untraced.stderr, cause);
    assert_eq!(run.truth().program_kernels().count(), 3);
    assert_eq!(files(&run), ["my.cfg"]);
}

#[test]
fn a_ring_keeps_the_end_and_discard_the_start() {
    for (policy, keeps_the_end) in [("RING_BUFFER", true), ("DISCARD", false)] {
        let run = Run::new();
        let config = format!("buffers {{ size_kb: 64 fill_policy: {policy} }} compression {{}}");
        run.write("my.cfg", config);
        traced(&run, "-c my.cfg").arg("5000").succeeds();

        let trace = Perfetto::load(run.path(DEFAULT_NAME));
        assert!(trace.count("slice WHERE name = 'hipLaunchKernel'") < 5000);
        let last = run.truth().program_kernels().map(|work| work.start).max();
        let at_the_end = format!("{STEPS} AND ts > {}", last.unwrap() - 1000);
        assert_eq!(trace.count(&at_the_end) > 0, keeps_the_end, "{policy}");
        assert!(trace.count("slice") > 100);
    }
}
