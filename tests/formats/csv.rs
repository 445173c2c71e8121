//! What is particular to rocprofv3's CSV: its many files, its quoting, and its changing columns.

use std::fs;

use testbed::{Perfetto, Run};

use crate::{arrows, convert, dump, rocprofv3_run, shell, text};

const KERNELS: &str = "rocprofv3/mixed_kernel_trace.csv.gz";

#[test]
fn the_files_of_a_run_count_once_and_other_runs_stay_apart() {
    let run = rocprofv3_run();
    run.write(
        "mixed_kernel_stats.csv",
        "\"Name\",\"Calls\",\"TotalDurationNs\"\n",
    );
    assert!(shell(&run, "gzip mixed_hip_api_trace.csv").status.success());
    let merged = shell(&run, "$0 merge *.csv* -o one");
    assert!(merged.stderr.ends_with("1 process on 1 host\n"), "{merged}");
    let trace = Perfetto::load(run.path("one"));
    assert_eq!((trace.count("slice"), trace.count("flow")), (467, 118));

    // Its name starts as the first run's do.
    run.write("mixed_2_kernel_trace.csv", text(KERNELS));
    let merged = shell(&run, "$0 merge *.csv* -o two");
    assert!(
        merged.stderr.ends_with("2 processes on 1 host\n"),
        "{merged}"
    );
    let trace = Perfetto::load(run.path("two"));
    assert_eq!(
        (trace.count("slice"), trace.count("flow")),
        (467 + 116, 118)
    );
}

#[test]
fn calls_without_their_kernels_get_a_warning() {
    let run = rocprofv3_run();
    fs::remove_file(run.path("mixed_kernel_trace.csv")).unwrap();
    let said = dump(&run, "mixed_hip_api_trace.csv").stderr;
    assert!(said.contains("kernel_trace.csv was not found"), "{said}");
}

#[test]
fn older_columns_are_found_by_their_names() {
    let run = Run::new();
    run.write(
        "7_agent_info.csv",
        "\"Node_Id\",\"Logical_Node_Id\",\"Agent_Type\",\"Name\",\"Product_Name\"\n\
         0,0,\"CPU\",\"c\",\"Maker, Inc.\"\n3,1,\"GPU\",\"gfx90a\",\"\"\n4,2,\"GPU\",\"gfx90a\",\"\"\n",
    );
    run.write(
        "7_kernel_trace.csv",
        "\"Kind\",\"Agent_Id\",\"Queue_Id\",\"Kernel_Name\",\"Correlation_Id\",\"Start_Timestamp\",\
         \"End_Timestamp\",\"Group_Segment_Size\"\n\"KERNEL_DISPATCH\",4,2,\"f(int, \"a\", b)\",1,0,50,64\n",
    );
    run.write(
        "7_memory_copy_trace.csv",
        "\"Kind\",\"Direction\",\"Source_Agent_Id\",\"Destination_Agent_Id\",\"Correlation_Id\",\
         \"Start_Timestamp\",\"End_Timestamp\"\n\"MEMORY_COPY\",\"DEVICE_TO_HOST\",4,0,2,60,70\n",
    );
    let expected = r#"process 1 "Process PID" host=1
  device 1 "GPU 1: gfx90a"
    queue 2 "Queue 2"
      0..50 kernel_dispatch "f(int, \"a\", b)" corr_id=1 lds_bytes=64 device=1 queue=2
    queue 1073741825 "Copies to the host"
      60..70 memory_copy CopyDeviceToHost corr_id=2 device=1
  report kernels=1 copies=1 unlinked=2
"#;
    assert_eq!(dump(&run, "7_kernel_trace.csv").stdout, expected);
}

#[test]
fn the_guids_of_rocpd_convert_keep_processes_apart() {
    let run = Run::new();
    run.write(
        "out_regions_trace.csv",
        "Guid,Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp\n\
         a,HIP_RUNTIME_API_EXT,hipMemcpy,10,10,1,100,200\n\
         b,HIP_RUNTIME_API_EXT,hipMemcpyAsync,20,20,1,110,120\n\
         b,MARKER_CORE_RANGE_API,\"say \"\"a, b\"\"\",20,20,2,130,140\n",
    );
    run.write(
        "out_memory_copy_trace.csv",
        "Guid,Direction,Stream_Id,Destination_Agent_Id,Correlation_Id,Start_Timestamp,End_Timestamp\n\
         a,MEMORY_COPY_HOST_TO_DEVICE,0,GPU 0,1,150,160\nb,MEMORY_COPY_HOST_TO_DEVICE,0,GPU 1,1,150,160\n",
    );
    let (trace, _) = convert(&run, "out_regions_trace.csv");
    assert_eq!(
        arrows(&trace),
        [
            "1 hipMemcpy > memory_copy",
            "1 hipMemcpyAsync > memory_copy"
        ]
    );
    assert_eq!(trace.count("slice WHERE name = 'say \"a, b\"'"), 1);
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let run = Run::new();
    let original = text(KERNELS);
    let expected = dump(&run, run.write("plain", &original)).stdout;
    let utf16 = format!("\u{feff}{original}");
    for variant in [
        utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        utf16.into_bytes(),
        original.replace('\n', "\r\n").into(),
        original.replace('\n', "\n\n,,,\n").into(),
        original
            .replace(",4655430119598,", ",4655430119598.0,")
            .into(),
        original.replace('\n', ",note\n").into(),
    ] {
        let output = dump(&run, run.write("variant", variant));
        assert_eq!((&output.stdout, &*output.stderr), (&expected, ""));
    }
}

#[test]
fn a_bad_value_costs_its_line() {
    let run = Run::new();
    for (bad, fault) in [
        ("N/A", "Start_Timestamp is \"N/A\""),
        // A spreadsheet has rounded it.
        ("4.65543E+12", "Start_Timestamp is \"4.65543E+12\""),
        ("", "it lacks a time"),
        ("9999999999999", "its end is before its start"),
        ("1,2", "its columns do not fit the header"),
    ] {
        let changed = text(KERNELS).replace(",14,4655430127998,", &format!(",14,{bad},"));
        let output = dump(&run, run.write("bad", changed));
        assert!(output.stdout.contains("report kernels=115 "), "{bad}");
        assert!(
            output
                .stderr
                .contains(&format!("(1); first fault: line 3: {fault}")),
            "{}",
            output.stderr
        );
    }
}
