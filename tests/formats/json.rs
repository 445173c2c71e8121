//! The Chrome JSON of tools other than the PyTorch profiler, and that profiler's known defects.

use testbed::Run;

use crate::{arrows, convert, data, dump, slices, summary, text};

#[test]
fn rocprof_v1_has_its_times_and_threads_in_arguments() {
    let run = Run::new();
    // As rocprof writes them, `ts` and `dur` are rounded down.
    let exact = text("rocprof_v1.json.gz").replace("5010000", "5010789");
    let (trace, said) = convert(&run, run.write("results.json", exact));
    let expected = [
        "gpu 5010789 99211 scale(float*)",
        "gpu 5120000 10000 ",
        "host 5000000 4000 ",
    ];
    assert_eq!(
        (slices(&trace), &*said),
        (expected.map(String::from).into(), "")
    );
    assert_eq!(arrows(&trace), ["1 hipLaunchKernel > kernel_dispatch"]);
    assert_eq!(
        trace.count("thread JOIN process USING (upid) WHERE tid = 100 AND pid = 100"),
        1
    );
    assert_eq!(
        summary(&run, "results.json")["gpus"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[test]
fn a_kernel_that_rocprof_v1_saw_through_hip_and_hsa_counts_once() {
    let run = Run::new();
    let from_hsa = r#"{"ph":"X","name":"scale(float*) [clone .kd]","pid":"6","tid":"100","ts":"5010",
        "dur":"100","args":{"BeginNs":"5010000","EndNs":"5110000","pid":"100","gpu-id":"2","queue-id":"1"}}"#;
    let both = text("rocprof_v1.json.gz").replacen("{}", from_hsa, 1);
    let output = dump(&run, run.write("both", &both));
    assert!(output.stdout.contains("kernels=1 copies=1"), "{output}");
    assert!(output.stderr.contains("HSA's second record"), "{output}");
    let hsa_only = format!(
        r#"[{{"ph":"M","name":"process_name","pid":6,"args":{{"name":"GPU2"}}}},{from_hsa}]"#
    );
    let output = dump(&run, run.write("hsa", hsa_only));
    assert!(
        output.stdout.contains("kernel_dispatch \"scale(float*)\""),
        "{output}"
    );
}

#[test]
fn rpd2tracing_has_flows_for_arrows_and_draws_ranges_over_work() {
    let run = Run::new();
    let (trace, said) = convert(&run, data("rpd2tracing.json"));
    let expected = [
        "gpu 5000020000 10000 first",
        "gpu 5000030000 20000 second",
        "gpu 5000060000 10000 ",
        "host 5000000000 90000 ",
        "host 5000001000 8000 ",
        "host 5000010000 70000 ",
    ];
    assert_eq!(
        (slices(&trace), &*said),
        (expected.map(String::from).into(), "")
    );
    assert_eq!(
        arrows(&trace),
        [
            "1 hipMemcpy > memory_copy",
            "2 hipGraphLaunch > kernel_dispatch"
        ]
    );
    assert_eq!(
        trace.count("slice WHERE category = 'marker_api' AND name = 'step'"),
        1
    );
    assert_eq!(trace.count("process WHERE pid > 0"), 1);
}

#[test]
fn xla_has_its_work_on_stream_rows_only() {
    let run = Run::new();
    let (trace, _) = convert(&run, data("xla_gpu.json.gz"));
    assert_eq!(
        slices(&trace),
        ["gpu 20000 100000 fusion_1", "host 10000 4000 "]
    );
    assert_eq!(arrows(&trace), ["1 hipLaunchKernel > kernel_dispatch"]);

    // Here the names of the rows come last, and the clock starts at 0.
    let expected = r#"process 1 "Process PID" host=1
  thread 1 "python"
    0..200000 python_function "train.py:9 step"
      10000..14000 hip_api hipMemcpyHtoDAsync corr_id=1 -> #1
      15000..19000 hip_api hipModuleLaunchKernel corr_id=2 -> #1
  device 3 "GPU 3"
    track "Steps"
      20000..130000 marker_api "step 7"
    track "XLA Ops"
      30000..130000 marker_projection fusion long_name="15/fusion"
    stream 13 "Stream 13"
      30000..130000 kernel_dispatch fusion kernel_details="regs:8" corr_id=2 device=3 stream=13 <- hipModuleLaunchKernel#1
    stream 14 "Stream 14"
      20000..25000 memory_copy CopyHostToDevice memcpy_details="kind_src:pinned kind_dst:device size:4096 dest:0 async:1" copy_bytes=4096 corr_id=1 device=3 stream=14 <- hipMemcpyHtoDAsync#1
  report host_slices=3 kernels=1 copies=1
"#;
    assert_eq!(dump(&run, data("xla_rows.json")).stdout, expected);
    let annotated = text("xla_rows.json").replace(
        r#""$train.py:9 step""#,
        r#""train", "args": {"step_num": "7"}"#,
    );
    let (trace, _) = convert(&run, run.write("annotated", annotated));
    assert_eq!(
        trace.lines("SELECT name AS line FROM slice WHERE category = 'marker_api'"),
        ["train"]
    );
}

#[test]
fn fused_ranks_keep_their_own_gpus_and_launches() {
    let run = Run::new();
    let ranks = |file| {
        let gpus = summary(&run, file)["gpus"].as_array().unwrap().clone();
        Vec::from_iter(
            gpus.iter()
                .map(|gpu| gpu["process"]["rank"].as_u64().unwrap()),
        )
    };
    assert_eq!(ranks(data("fused_ranks.json.gz")), [0, 1, 2, 3]);

    // With the host's side too, and the same ids in each rank.
    let launch = |rank: u64| {
        let (pid, start) = (rank * 100_000_000 + 55, 1_699_999_999_999_990 + rank);
        format!(
            r#"{{"ph":"X","cat":"cuda_runtime","name":"launch{rank}","pid":{pid},"tid":55,"ts":{start},
                "dur":1,"args":{{"correlation":1,"rank":{rank}}}}},"#
        )
    };
    let launches = format!("[{}", String::from_iter((0..4).map(launch)));
    let file = run.write(
        "hosts",
        text("fused_ranks.json.gz").replacen('[', &launches, 1),
    );
    let (trace, said) = convert(&run, &file);
    let expected = [0, 1, 2, 3].map(|rank| format!("1 launch{rank} > kernel_dispatch"));
    assert_eq!((arrows(&trace), &*said), (expected.into(), ""));
    assert_eq!(ranks(file), [0, 1, 2, 3]);
}

#[test]
fn the_defects_of_the_pytorch_profiler_cost_no_kernel() {
    let run = Run::new();
    for (name, warning) in [
        (
            "bare_na",
            "arguments with a bad value (1); first fault: bad JSON at line 12",
        ),
        (
            "empty_value",
            "arguments with a bad value (1); first fault: bad JSON at line 12",
        ),
        (
            "bare_quotes",
            "events with a bad value (1); first fault: bad JSON at line 6",
        ),
        ("zero_stamp", "events whose times cannot be true (1)"),
    ] {
        let file = data(&format!("{name}.json.gz"));
        let (trace, said) = convert(&run, &file);
        assert_eq!(
            arrows(&trace),
            ["2 hipLaunchKernel > kernel_dispatch"],
            "{name}"
        );
        assert!(said.contains(warning), "{said}");
        assert_eq!(summary(&run, &file)["gpus"][0]["idle_ns"], 10_000, "{name}");
    }
}

#[test]
fn device_rows_of_an_unknown_tool_get_a_warning() {
    let run = Run::new();
    let event = |pid: &str, category: &str| {
        format!(
            r#"[{{"ph":"X","cat":"{category}","name":"k","pid":"{pid}","tid":1,"ts":1,"dur":1}}]"#
        )
    };
    let derived_only = text("xla_rows.json")
        .replace("Stream #", "Lane ")
        .replace("_details", "");
    for (json, row) in [
        (event("GPU 0", ""), "GPU 0"),
        (
            event("/device:GPU:0/stream:all", "Op"),
            "/device:GPU:0/stream:all",
        ),
        (event("1", "gpu_op"), "gpu_op"),
        (derived_only, "Lane 14(MemcpyH2D)"),
    ] {
        let said = dump(&run, run.write("json", json)).stderr;
        assert!(
            said.contains(&format!("the events of {row:?} look like a GPU's")),
            "{said}"
        );
    }
    assert_eq!(
        dump(&run, run.write("json", event("1", "cpu_op"))).stderr,
        ""
    );
}
