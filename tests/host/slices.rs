//! What a slice tells, and which track it is on.

use testbed::{Perfetto, Rocm, Run};

use crate::{compile, dump, load, texts, trace, traced};

const SPILLS: &str = "SELECT name AS x FROM slice
    WHERE category = 'kernel_dispatch' AND name GLOB '*spill*' ORDER BY ts";

/// The first slice whose name fits, as `key=value` for each of these keys.
fn arguments(trace: &Perfetto, name: &str, keys: &[&str]) -> String {
    let parts = keys
        .iter()
        .map(|key| format!("'{key}=' || ifnull(extract_arg(arg_set_id, 'debug.{key}'), '?')"));
    let parts = Vec::from_iter(parts).join(" || ' ' || ");
    let sql =
        format!("SELECT {parts} AS x FROM slice WHERE name GLOB '{name}' ORDER BY ts LIMIT 1");
    texts(trace, &sql).concat()
}

#[test]
fn calls_and_kernels_show_the_arguments_that_matter() {
    for rocm in Rocm::RECENT {
        let (trace, output) = trace(&[], &compile(rocm, "work.hip", &[]));
        let (device, host) = output.stdout.trim().split_once(' ').unwrap();
        let shown = |name, keys: &[&str]| arguments(&trace, name, keys);
        assert_eq!(shown("hipSetDevice", &["device"]), "device=0");
        assert_eq!(
            shown("hipMalloc", &["size", "ptr"]),
            format!("size=12582912 ptr={device}")
        );
        assert_eq!(
            shown("hipMemcpy", &["dst", "src", "size", "kind", "stream"]),
            format!("dst={device} src={host} size=4000 kind=HostToDevice stream=0")
        );
        assert_eq!(shown("hipFree", &["ptr"]), format!("ptr={device}"));
        assert_eq!(
            shown("hipLaunchKernel", &["kernel", "stream"]),
            "kernel=void demo::spill<64>(int*, int) stream=0"
        );
        let shape = [
            "grid_size",
            "grid_x",
            "grid_y",
            "workgroup_size",
            "stream",
            "device",
        ];
        assert_eq!(
            shown("*spill<64>*", &shape),
            "grid_size=384 grid_x=128 grid_y=3 workgroup_size=64 stream=0 device=0"
        );
    }
}

#[test]
fn kernel_names_can_be_mangled_or_truncated() {
    let program = compile(Rocm::V7_2, "work.hip", &[]);
    let mangled = [
        "_ZN4demo5spillILi64EEEvPii",
        "_ZN4demo5spillILi16000EEEvPii",
    ];
    assert_eq!(texts(&trace(&["-M"], &program).0, SPILLS), mangled);
    assert_eq!(texts(&trace(&["-T"], &program).0, SPILLS), ["spill"; 2]);
}

#[test]
fn gpus_have_their_hip_ordinals() {
    for rocm in Rocm::RECENT {
        let run = Run::new();
        traced(&run, &[], &compile(rocm, "work.hip", &[]))
            .env("VGPU_COUNT", "3")
            .env("HIP_VISIBLE_DEVICES", "1,2")
            .succeeds();
        assert!(run.truth().program_kernels().all(|kernel| kernel.gpu == 2));
        let trace = load(&run);
        assert_eq!(arguments(&trace, "*spill<64>*", &["device"]), "device=1");
        let owner = "SELECT extract_arg(arg_set_id, 'debug.agent') AS x FROM slice
            WHERE name = 'allocate' AND extract_arg(arg_set_id, 'debug.size') = 12 << 20";
        assert_eq!(texts(&trace, owner), ["GPU 1"]);
        let dump = dump(&run);
        assert!(dump.contains("GPU 1: Virtual MI210 (gfx90a)"), "{dump}");
    }
}

#[test]
fn hundreds_of_streams_take_few_tracks() {
    let program = compile(Rocm::V7_2, "streams.hip", &[]);
    let tracks = "SELECT DISTINCT track.name AS x FROM slice JOIN track ON track.id = track_id
        WHERE slice.name = 'tick()'";
    let streams = "(SELECT DISTINCT extract_arg(arg_set_id, 'debug.stream') FROM slice
        WHERE name = 'tick()')";
    // HIP shares four hardware queues among its streams.
    for (flags, expected) in [(&[][..], [16, 1, 0]), (&["--group-by-queue"], [0, 0, 4])] {
        let (trace, _) = trace(flags, &program);
        assert_eq!(trace.count(streams), 300);
        let tracks = texts(&trace, tracks);
        let count = |kind| tracks.iter().filter(|name| name.starts_with(kind)).count();
        assert_eq!(
            ["Stream ", "Other streams", "Queue "].map(count),
            expected,
            "{tracks:?}"
        );
    }
}

#[test]
fn host_functions_name_their_stream_and_hip_calls_need_no_waits_for() {
    for rocm in Rocm::RECENT {
        let (trace, _) = trace(&[], &compile(rocm, "host_functions.hip", &[]));
        for (call, stream) in [
            ("hipLaunchHostFunc", "1"),
            ("hipStreamAddCallback", "2"),
            ("hipStreamSynchronize", "1"),
            ("hipDeviceSynchronize", "?"),
        ] {
            assert_eq!(
                arguments(&trace, call, &["stream", "waits_for", "device"]),
                format!("stream={stream} waits_for=? device=?")
            );
        }
        assert_eq!(trace.count("slice WHERE category = 'hsa_api'"), 0);
    }
}
