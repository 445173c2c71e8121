//! roctx, by each way in which a program can reach it.

use testbed::{Perfetto, Rocm, Run, SOURCES};

use crate::{compile, dump, load, texts, trace, traced};

const INNER: &str = "inner \"é\" \u{fffd}";
const LIBRARIES: &[&str] = &["-lroctx64", "-lhsa-runtime64"];

#[test]
fn linked_markers_appear_once_and_are_drawn_over_their_kernels() {
    for rocm in Rocm::RECENT {
        let program = compile(rocm, "markers.hip", LIBRARIES);
        let untraced = Run::new().command(&program).succeeds();
        let run = Run::new();
        let output = traced(&run, &[], &program)
            .env("VGPU_COUNT", "2")
            .succeeds();
        assert_eq!(output.stdout, untraced.stdout);
        let trace = load(&run);
        trace.check();

        let markers = "SELECT depth || ' ' || name AS x FROM slice
            WHERE category = 'marker_api' ORDER BY ts";
        let inner = format!("1 {INNER}");
        assert_eq!(
            texts(&trace, markers),
            [
                "0 before the runtime",
                "0 outer",
                &inner,
                "2 mark",
                "0 handed over"
            ]
        );
        // The other thread's pop came before this launch, and closed nothing.
        let launches = "SELECT range.name AS x FROM slice call
            JOIN slice range ON range.id = call.parent_id
            WHERE call.name = 'hipLaunchKernel' ORDER BY call.ts";
        assert_eq!(
            texts(&trace, launches),
            ["before the runtime", "outer", INNER]
        );

        for (range, first, last) in [
            ("before the runtime", "before", "before"),
            ("outer", "first", "second"),
            (INNER, "second", "second"),
            ("handed over", "after", "after"),
        ] {
            let spanning = trace.count(&format!(
                "slice range, slice first, slice last
                 WHERE range.category = 'marker_projection' AND range.name = '{range}'
                 AND first.name = '{first}()' AND last.name = '{last}()'
                 AND range.ts = first.ts AND range.ts + range.dur = last.ts + last.dur"
            ));
            assert_eq!(spanning, 1, "{range} on {rocm}");
        }
        assert_eq!(trace.count("slice WHERE category = 'marker_projection'"), 4);

        assert_eq!(trace.count("thread WHERE name = 'conductor'"), 1);
        let tracks = texts(&trace, "SELECT name AS x FROM track WHERE name NOT NULL");
        for name in ["GPU 0: trainer", "Stream 1: uploads"] {
            assert!(tracks.iter().any(|track| track == name), "{tracks:?}");
        }
        let dump = dump(&run);
        assert!(
            dump.contains("GPU 1: spare") && !dump.contains("absent"),
            "{dump}"
        );
    }
}

#[test]
fn markers_can_be_left_out() {
    let program = compile(Rocm::V7_2, "markers.hip", LIBRARIES);
    let (trace, _) = trace(&["--marker-trace=false"], &program);
    assert_eq!(trace.count("slice WHERE category GLOB 'marker*'"), 0);
    assert_eq!(trace.count("slice WHERE category = 'kernel_dispatch'"), 4);
}

#[test]
fn a_private_library_is_heard_whenever_it_is_loaded() {
    for (rocm, when) in [(Rocm::V7_2, "early"), (Rocm::V6_4, "late")] {
        let program = compile(rocm, "private_markers.c", &[]);
        let plugin = compile(rocm, "plugin.c", &["-shared", "-fPIC", "-lroctx64"]);
        let run = Run::new();
        let output = traced(&run, &[], &program).arg(when).arg(plugin).succeeds();
        assert_eq!(output.stdout, "push 0\nplugin 1\npop 0\n");

        let markers = "SELECT name || ' ' || min(depth) || ' x' || count(*) AS x FROM slice
            WHERE category = 'marker_api' AND dur >= 0 GROUP BY name ORDER BY min(ts)";
        assert_eq!(
            texts(&load(&run), markers),
            [
                "by handle 0 x1",
                "in the plugin 1 x1",
                "in the child 0 x1",
                "deep 1 x127",
                "started 0 x1",
                "last 1 x1"
            ]
        );
        // 200 ranges inside the first, where a thread keeps 128.
        output.assert_says("73 ");
    }
}

#[test]
fn tables_that_are_offered_to_rocprofiler_register_are_heard() {
    Rocm::V7_2.with_packages(&["librocprofiler-register-0"]);
    let register = Rocm::V7_2.libraries().join("librocprofiler-register.so.0");
    let program = compile(Rocm::V7_2, "registered.c", &[register.to_str().unwrap()]);
    let (trace, output) = trace(&[], &program);
    assert_eq!(output.stdout, Run::new().command(program).succeeds().stdout);
    // It knows no such library, and no tool wants the other.
    assert!(
        output.stdout.starts_with("4 1 ") && output.stdout.ends_with(" 7 8 9\n"),
        "{output}"
    );
    let markers = "SELECT name AS x FROM slice WHERE category = 'marker_api'
        AND extract_arg(arg_set_id, 'debug.unfinished') IS NULL ORDER BY ts";
    assert_eq!(texts(&trace, markers), ["pushed", "started"]);
}

fn training(flags: &[&str], mode: &str) -> Perfetto {
    let run = Run::new();
    let program = compile(Rocm::V7_2, "training.hip", &["-lroctx64"]);
    traced(&run, flags, &program).arg(mode).succeeds();
    let trace = load(&run);
    trace.check();
    trace
}

/// Each range on the GPU with the kernels that it begins and ends with, by name and time.
fn projections(trace: &Perfetto) -> Vec<String> {
    let sql = "SELECT range.name || ': ' || first.name || ' to ' || last.name AS x
        FROM slice range, slice first, slice last WHERE range.category = 'marker_projection'
        AND first.category = 'kernel_dispatch' AND last.category = 'kernel_dispatch'
        AND range.ts = first.ts AND range.ts + range.dur = last.ts + last.dur
        ORDER BY range.name, range.ts";
    texts(trace, sql)
}

const BACKWARD: &str = "backward: first_gradient() to last_gradient()";
const STEP: &str = "step: forward() to optimizer()";

#[test]
fn a_range_gets_the_kernels_that_a_helper_thread_launches_inside_it() {
    for source in SOURCES {
        let trace = training(&["--device-source", source], "plain");
        assert_eq!(projections(&trace), [[BACKWARD; 3], [STEP; 3]].concat());
    }
}

#[test]
fn the_suffixes_of_emit_nvtx_are_arguments() {
    let trace = training(&[], "nvtx");
    let add = "aten::add: forward() to forward()";
    let gradient =
        "autograd::engine::evaluate_function: AddBackward0: first_gradient() to first_gradient()";
    assert_eq!(
        projections(&trace),
        [[add; 3], [gradient; 3], [BACKWARD; 3], [STEP; 3]].concat()
    );
    let args = "SELECT substr(key, 7) || ' ' || ifnull(int_value, quote(string_value)) AS x
        FROM args WHERE key GLOB 'debug.*' AND arg_set_id = (SELECT arg_set_id FROM slice
            WHERE category = 'marker_api' AND name = 'aten::add' ORDER BY ts DESC)
        ORDER BY key";
    assert_eq!(
        texts(&trace, args),
        [
            "input_op_ids '[(9,0), (0,-1)]'",
            "op_id 12",
            "seq 2",
            "sizes '[[8, 4], []]'"
        ]
    );
}

#[test]
fn the_workers_of_a_server_keep_their_own_kernels() {
    let (a, b) = (
        "request a: serve_a() to serve_a()",
        "request b: serve_b() to serve_b()",
    );
    assert_eq!(projections(&training(&[], "server")), [a, b]);
    let window = training(&["--range", "request b"], "straddle");
    assert_eq!(window.count("slice WHERE name = 'serve_a()'"), 1);
    assert_eq!(projections(&window), [b]);
}
