//! One run of rocprofv3 in each of its formats, and rpd's database.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use testbed::{Perfetto, Run};

use crate::{ROCFETTO, arrows, convert, convert_and_compare, data, dump, rocprofv3_run, shell};
use crate::{slices, summary, text};

const DATABASE: &str = "mixed_results.db";
const CSV: &str = "mixed_kernel_trace.csv";
const PFTRACE: &str = "mixed_results.pftrace";

/// The program launches 106 kernels, of which 5 go into a graph that it then launches three times.
const ARROWS: [&str; 3] = [
    "101 hipLaunchKernel > kernel_dispatch",
    "15 hipGraphLaunch > kernel_dispatch",
    "2 hipMemcpy > memory_copy",
];

fn sql(run: &Run, file: &str, script: &str) {
    let connection = rusqlite::Connection::open(run.path(file)).unwrap();
    connection.execute_batch(script).unwrap();
}

/// What holds whatever the format: the arrows, the marker, and the device's own log.
fn check_run(run: &Run, trace: &Perfetto) {
    assert_eq!(arrows(trace), ARROWS);
    let marker = trace.row("SELECT hex(name) AS name FROM slice WHERE category = 'marker_api'");
    let name: String = (r#"step "1" \ é"#.bytes().map(|byte| format!("{byte:02X}"))).collect();
    assert_eq!(marker.text("name"), name);

    let log = fs::read_to_string(run.path("truth.tsv")).unwrap();
    let logged = log.lines().filter(|line| line.starts_with("kernel"));
    let kernels = trace.query(
        "SELECT dur, extract_arg(arg_set_id, 'debug.grid_size') AS grid,
                extract_arg(arg_set_id, 'debug.stream') AS stream
         FROM slice WHERE category = 'kernel_dispatch' ORDER BY ts",
    );
    assert_eq!((kernels.len(), logged.clone().count()), (116, 116));
    for (kernel, line) in kernels.iter().zip(logged) {
        let number = |column| {
            line.split('\t')
                .nth(column)
                .unwrap()
                .parse::<i64>()
                .unwrap()
        };
        // The device's clock ticks every 10 ns.
        assert!(
            (kernel.int("dur") - (number(5) - number(4))).abs() <= 20,
            "{line}"
        );
        assert_eq!((kernel.int("grid"), kernel.int("stream")), (number(6), 1));
    }
    let copies = trace.query("SELECT name FROM slice WHERE category = 'memory_copy' ORDER BY ts");
    let copies: Vec<_> = copies.iter().map(|copy| copy.text("name")).collect();
    assert_eq!(copies, ["CopyHostToDevice", "CopyDeviceToHost"]);
}

fn counter(trace: &Perfetto, name: &str) -> Vec<f64> {
    let values = trace.query(&format!(
        "SELECT value * 1.0 AS value FROM counter JOIN counter_track t ON t.id = track_id
         WHERE name = '{name}' ORDER BY ts"
    ));
    values.iter().map(|row| row.real("value")).collect()
}

/// The sizes are those in mixed_memory_allocation_trace.csv and mixed_scratch_memory_trace.csv.
fn check_memory(run: &Run, trace: &Perfetto, file: &str) {
    let (array, graph) = (33_554_432.0, 131_712.0);
    assert_eq!(
        counter(trace, "Allocated memory"),
        [array, array + graph, graph]
    );
    assert_eq!(counter(trace, "Scratch memory"), [8_200_192.0, 0.0]);
    let host = f64::from(4 * (1_048_576 + 4_194_304) + 56);
    assert_eq!(counter(trace, "Allocated host memory").last(), Some(&host));
    let memory = &summary(run, file)["memory"][1];
    assert_eq!(memory["agent"], "GPU 0");
    assert_eq!(memory["peak_bytes"].as_f64(), Some(array + graph));
    assert_eq!(memory["never_freed_bytes"].as_f64(), Some(graph));
}

#[test]
fn the_database_gives_what_its_views_show() {
    let run = rocprofv3_run();
    let (trace, said) = convert_and_compare(&run, "rocpd", DATABASE);
    assert_eq!(said, "");
    check_run(&run, &trace);
    check_memory(&run, &trace, DATABASE);
    let argument = |name, key| {
        trace.lines(&format!(
            "SELECT '' || extract_arg(arg_set_id, 'debug.{key}') AS line FROM slice WHERE name = '{name}'"
        ))
    };
    assert_eq!(argument("CopyHostToDevice", "copy_bytes"), ["33554432"]);
    assert_eq!(argument("hipStreamSynchronize", "stream"), ["1"]);
    assert_eq!(
        trace.count("track WHERE name = 'GPU 0: Virtual MI210 (gfx90a)'"),
        1
    );
    assert_eq!(
        trace.count("process WHERE name = 'work' AND pid = 32715"),
        1
    );
}

#[test]
fn one_csv_file_brings_the_others_of_its_run() {
    let run = rocprofv3_run();
    let (trace, said) = convert_and_compare(&run, "csv_folder", CSV);
    assert!(
        said.contains("rest of its run: mixed_agent_info.csv, mixed_hip_api"),
        "{said}"
    );
    assert!(!said.contains("warning"), "{said}");
    check_run(&run, &trace);
    check_memory(&run, &trace, CSV);
}

#[test]
fn a_pftrace_gives_what_perfetto_finds_in_it() {
    let run = rocprofv3_run();
    let (trace, said) = convert(&run, PFTRACE);
    assert_eq!(said, "");
    let original = Perfetto::load(run.path(PFTRACE));
    let expected = slices(&original).into_iter();
    let expected: Vec<_> = expected
        .map(|line| line.replace(" [clone .kd]", ""))
        .collect();
    assert_eq!((slices(&trace), expected.len()), (expected, 453));
    check_run(&run, &trace);
    let theirs = counter(&original, "ALLOCATE BYTES on Agent [1] (GPU)");
    assert_eq!(
        (counter(&trace, "Allocated memory"), theirs.len()),
        (theirs, 8)
    );
}

#[test]
fn every_command_reads_every_format_gzipped_and_from_a_pipe() {
    let run = rocprofv3_run();
    fs::rename(run.path(CSV), run.path("alone.csv")).unwrap();
    for file in [DATABASE, PFTRACE, "alone.csv"] {
        let plain = dump(&run, file).stdout;
        for script in [
            "gzip -c $f > packed && $0 dump packed",
            "cat $f | $0 dump /dev/stdin",
            "gzip -c $f | $0 dump /dev/stdin",
        ] {
            assert_eq!(
                shell(&run, &format!("f={file}; {script}")).stdout,
                plain,
                "{script}"
            );
        }
        let all = "$0 summary $f && $0 critical-path $f && $0 cut $f --start 0% -o part &&
                   $0 merge $f $f -o both";
        let output = shell(&run, &format!("f={file}; {all}"));
        assert!(output.status.success(), "{output}");
        assert!(output.stdout.contains("demo::axpy"), "{output}");
        assert!(output.stderr.contains("116 kernels") && output.stderr.contains("2 processes"));
    }
}

#[test]
fn open_serves_a_database_as_a_trace_that_the_ui_can_read() {
    let run = rocprofv3_run();
    let mut command = run.command_without_gpu(ROCFETTO);
    let ui = "http://127.0.0.1:1";
    command.args(["open", DATABASE, "--no-browser", "--port", "0", "--ui", ui]);
    let server = command.spawn();
    let printed = server.wait_for_stdout("Ctrl-C");
    let after = |start| {
        printed
            .split_once(start)
            .unwrap()
            .1
            .split_whitespace()
            .next()
            .unwrap()
    };
    let mut stream = TcpStream::connect(after("-L 9001:")).unwrap();
    let target = after("url=http://127.0.0.1:9001");
    let headers = format!("Host: 127.0.0.1:9001\r\nOrigin: {ui}\r\nConnection: close");
    write!(stream, "GET {target} HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
    let mut response = Vec::new();
    stream.read_to_end(&mut response).unwrap();
    let body = response
        .windows(4)
        .position(|it| it == b"\r\n\r\n")
        .unwrap()
        + 4;
    assert_eq!(
        arrows(&Perfetto::load(run.write("served", &response[body..]))),
        ARROWS
    );
    assert!(server.wait().status.success());
}

#[test]
fn a_bad_value_in_a_database_costs_its_row() {
    let run = rocprofv3_run();
    let table = "rocpd_kernel_dispatch_00000047_0689_7689_89ea_dfb33a251ce6";
    let changes = [
        "start = 'N/A'",
        "kernel_id = 999",
        "agent_id = 77",
        "end = 5",
        "start = 0",
        "end = -1",
    ];
    for (row, change) in (3..).zip(changes) {
        let script =
            format!("PRAGMA foreign_keys = OFF; UPDATE {table} SET {change} WHERE id = {row}");
        sql(&run, DATABASE, &script);
    }
    let (trace, said) = convert(&run, DATABASE);
    assert_eq!(trace.count("slice WHERE category = 'kernel_dispatch'"), 110);
    assert_eq!(
        said,
        "rocfetto: warning: mixed_results.db: not carried over: events whose times cannot be true \
         (3), events with a bad value (3); first fault: row 3 of rocpd_kernel_dispatch: Start is \
         \"N/A\", which is no whole number\n"
    );
}

#[test]
fn a_database_of_two_runs_gives_both_with_their_marks() {
    let run = rocprofv3_run();
    let guid = "_00000047_0689_7689_89ea_dfb33a251ce6";
    let connection = rusqlite::Connection::open(run.path(DATABASE)).unwrap();
    let query = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name GLOB 'rocpd*'";
    let mut tables = connection.prepare(query).unwrap();
    let tables = tables.query_map([], |row| row.get::<_, String>(0)).unwrap();
    let copies = tables.map(Result::unwrap).map(|table| {
        format!(
            "CREATE TABLE {} AS SELECT * FROM {table};",
            table.replace(guid, "_2")
        )
    });
    let mark = r#"INSERT INTO rocpd_track_2 (id, pid, tid, name_id) VALUES (1, 32715, 32715, 1);
        INSERT INTO rocpd_event_2 (id, category_id, extdata) VALUES (9000, 39, '{"message":"here"}');
        INSERT INTO rocpd_sample_2 (id, track_id, timestamp, event_id) VALUES (1, 1, 4655430000000, 9000)"#;
    sql(&run, DATABASE, &(String::from_iter(copies) + mark));
    let (trace, _) = convert(&run, DATABASE);
    assert_eq!(trace.count("flow"), 2 * 118);
    assert_eq!(trace.count("process WHERE name = 'work'"), 2);
    assert_eq!(trace.count("slice WHERE name = 'here' AND dur = 0"), 1);
}

#[test]
fn the_json_gives_names_to_its_numbers_in_whatever_order_it_has_them() {
    let run = Run::new();
    let expected = r#"process 1 "app" host=1
  thread 1 "Thread"
    0..50 memory_allocation allocate agent="GPU 1" size=8192 address=0x7f0000001000
    100..800 marker_api step
      200..250 hip_api hipLaunchKernel corr_id=4 stream=2 -> #1
      260..270 hip_api hipEventRecord corr_id=5 stream=2 event=0x5a10
      280..700 hip_api hipMemcpy corr_id=6 -> #1
    820..830 memory_allocation free agent="GPU 1" size=8192 address=0x7f0000001000
    900 marker_api done (instant)
  thread 2 "Thread"
    950..990 hsa_api hsa_shut_down corr_id=10
  device 1 "GPU 1: MI300X (gfx942)"
    stream 0 "Default stream"
      550..650 memory_copy CopyDeviceToHost corr_id=6 copy_bytes=4096 device=1 stream=0 <- hipMemcpy#1
    stream 2 "Stream 2"
      300..500 kernel_dispatch "scale(float*)" corr_id=4 grid_size=256 grid_x=128 grid_y=2 grid_z=1 workgroup_size=64 lds_bytes=512 vgpr_count=8 sgpr_count=16 queue=6 device=1 stream=2 <- hipLaunchKernel#1
    counter "Allocated memory" in bytes
      50 = 8192
      820 = 0
  report host_slices=8 kernels=1 copies=1 samples=2
"#;
    let output = dump(&run, data("rocprofv3_results.json"));
    assert_eq!(output.stdout, expected);
    assert!(
        output
            .stderr
            .contains("records of \"pc_sample_host_trap\" (2)")
    );
    // This sorts the keys, which puts the records before their names.
    let sorted: serde_json::Value = serde_json::from_str(&text("rocprofv3_results.json")).unwrap();
    assert_eq!(
        dump(&run, run.write("sorted", format!("{sorted:#}"))).stdout,
        expected
    );

    let bad = text("rocprofv3_results.json").replace("9000000550", "\"N/A\"");
    let output = dump(&run, run.write("bad", bad));
    assert!(
        output
            .stdout
            .ends_with("host_slices=8 kernels=1 samples=2\n"),
        "{output}"
    );
    assert!(
        output
            .stderr
            .contains("record 1 of memory_copy: start_timestamp is \"N/A\"")
    );
}

#[test]
fn rpd_joins_a_graph_to_its_kernels() {
    let run = Run::new();
    sql(&run, "trace.rpd", &text("rpd.sql"));
    let expected = r#"process 1 "Process PID" host=1
  thread 1 "Thread"
    0..90000 marker_api step
      1000..9000 hip_api hipGraphLaunch corr_id=2 -> #1
      10000..80000 hip_api hipMemcpy corr_id=3 -> #1
  device 2 "GPU 2"
    queue 0 "Queue 0"
      60000..70000 memory_copy CopyDeviceToHost corr_id=3 copy_bytes=4096 device=2 queue=0 <- hipMemcpy#1
    queue 1 "Queue 1"
      20000..30000 kernel_dispatch first corr_id=2 device=2 queue=1 <- hipGraphLaunch#1
      30000..50000 kernel_dispatch second corr_id=2 device=2 queue=1 <- hipGraphLaunch#1
  counter "sclk of gpu 0"
    0 = 1700
  report host_slices=3 kernels=2 copies=1 samples=1
"#;
    assert_eq!(dump(&run, "trace.rpd").stdout, expected);
    sql(
        &run,
        "trace.rpd",
        "UPDATE rocpd_op SET gpuId = 'x' WHERE id = 2",
    );
    let output = dump(&run, "trace.rpd");
    assert!(output.stdout.contains("kernels=1 copies=1"), "{output}");
    assert!(
        output
            .stderr
            .contains("bad value (1); first fault: row 2 of rocpd_op")
    );
}
