use super::*;

#[test]
fn a_mistyped_variable_gets_one_warning_wherever_it_is_set() {
    let run = Run::new();
    let output = traced_script(&run, "", r#""$0" && ROCFETTO_HSATRACE=1 "$0""#)
        .env("ROCFETTO_OUPTUT", "t")
        .succeeds();
    let warnings: Vec<_> = output
        .stderr
        .lines()
        .filter(|line| line.contains("no effect"))
        .collect();
    assert_eq!(
        warnings,
        [
            "rocfetto: ROCFETTO_OUPTUT has no effect; did you mean ROCFETTO_OUTPUT?",
            "rocfetto: ROCFETTO_HSATRACE has no effect; did you mean ROCFETTO_HSA_TRACE?",
        ]
    );
}

#[test]
fn a_command_line_of_rocprofv3_works() {
    let run = Run::new();
    let flags = "-r --hip-runtime-trace=no -f pftrace --output-directory out --output-file t -T";
    traced(&run, flags).succeeds();
    let trace = Perfetto::load(run.path("out/t"));
    assert_eq!(trace.count(STEPS), 3);
    assert_eq!(trace.count("slice WHERE category = 'hip_api'"), 0);
}

#[test]
fn what_only_rocprofv3_has_is_explained() {
    let run = Run::new();
    for (flags, cause) in [
        (
            "--pmc SQ_WAVES GRBM_COUNT",
            "rocprofv3's --pmc is not in rocfetto: it does not read hardware counters",
        ),
        ("-p 123", "cannot be used with"),
        ("--output-format csv", "summary --format csv"),
    ] {
        let output = traced_script(&run, flags, "touch ran").output();
        assert!(!output.status.success() && files(&run).is_empty());
        assert_has(&output.stderr, cause);
    }
}

#[test]
fn omnitrace_variables_reach_the_tool_library() {
    let run = Run::new();
    alone(&run)
        .env("OMNITRACE_ROCTRACER_HIP_ACTIVITY", "OFF")
        .succeeds();
    let trace = Perfetto::load(run.path(DEFAULT_NAME));
    assert_eq!(trace.count(STEPS), 0);
    assert_eq!(trace.count("slice WHERE name = 'hipLaunchKernel'"), 3);
}
