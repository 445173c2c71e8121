//! Files that are not read. Each is told what it is, and what to do.

use testbed::Run;

use crate::{shell, text};

#[track_caller]
fn assert_refused(run: &Run, words: &[&str]) {
    for script in ["$0 summary file", "gzip -c file | $0 dump /dev/stdin"] {
        let output = shell(run, script);
        assert_eq!(output.status.code(), Some(1), "{output}");
        assert!(
            words.iter().all(|word| output.stderr.contains(word)),
            "{words:?}: {output}"
        );
    }
}

#[test]
fn a_format_that_we_know_is_refused_by_its_name() {
    let run = Run::new();
    let files: [(&[u8], &[&str]); 15] = [
        (
            b"\n\x80\x03\x08\x01\x12\x0d/device:GPU:0\x1a\x02",
            &["xplane.pb", ".trace.json.gz"],
        ),
        (
            b"NVIDIA Tegra Profiler Report 2@",
            &["nsys-rep", "PyTorch profiler"],
        ),
        (b"\x03\x42OTF2\0\x03", &["OTF2", "-f rocpd"]),
        (b"/* CTF 1.8 */\ntrace {", &["CTF", "rocfetto run"]),
        (b"\xc1\x1f\xfc\xc1\0\0", &["CTF"]),
        (b"PK\x03\x04\x14\0", &["zip", "`unzip`"]),
        (b"\x28\xb5\x2f\xfd\x04", &["`zstd -d`"]),
        (b"\xfd7zXZ\0\0", &["`xz -d`"]),
        (
            b"\n\x06\x40\x01\x5a\x02\x48\x01",
            &["a Perfetto trace with no events of", "ui.perfetto.dev"],
        ),
        (
            b"\"Name\",\"Calls\",\"TotalDurationNs\"\n",
            &["statistics", "kernel_trace.csv"],
        ),
        (
            b"\"Kernel_Name\",\"Counter_Name\",\"Start_Timestamp\"\n",
            &["hardware counters", "--kernel-trace"],
        ),
        (
            b"Index,KernelName,gpu-id,BeginNs,EndNs\n",
            &["rocprof v1's CSV", ".json"],
        ),
        (
            b"Dispatch_ID,GPU_ID,Kernel_Name,Start_Timestamp\n",
            &["rocprofv2"],
        ),
        (
            b"Kernel_Name;Start_Timestamp;End_Timestamp\n",
            &["line 1", "commas"],
        ),
        (
            b"Node_Id,Logical_Node_Id,Agent_Type\n0,0,CPU\n",
            &["agents", "kernel_trace.csv"],
        ),
    ];
    for (content, words) in files {
        run.write("file", content);
        assert_refused(&run, words);
    }
    assert!(
        shell(&run, "mv file inner && tar cf file inner")
            .status
            .success()
    );
    assert_refused(&run, &["a tar archive", "`tar xf`"]);
}

#[test]
fn a_database_is_known_by_its_tables() {
    let cases: [(&[&str], &[&str]); 4] = [
        (&["StringIds"], &["Nsight Systems"]),
        (&["HIP", "OPS"], &["rocprof v1's database", ".json"]),
        (
            &["rocpd_info_process_1", "rocpd_timestamp_1"],
            &["version 4 of rocpd", "-f csv"],
        ),
        (&["customers"], &["neither rocprofv3 nor rpd"]),
    ];
    for (tables, words) in cases {
        let run = Run::new();
        let database = rusqlite::Connection::open(run.path("file")).unwrap();
        for table in tables {
            database
                .execute_batch(&format!("CREATE TABLE {table} (id)"))
                .unwrap();
        }
        assert_refused(&run, words);
    }
}

#[test]
fn a_comment_above_json_is_named_by_its_line() {
    let run = Run::new();
    let long = format!("# {}\n", "words ".repeat(1000));
    for name in ["xla_rows.json", "rocprofv3_results.json"] {
        for (above, line) in [
            ("// mine\n", 1),
            ("\n# mine\n", 2),
            ("/* a\nb */", 1),
            ("Saved\n", 1),
            (&long, 1),
        ] {
            run.write("file", format!("{above}{}", text(name)));
            assert_refused(
                &run,
                &[&format!("bad JSON at line {line} "), "remove what is above"],
            );
        }
    }
}
