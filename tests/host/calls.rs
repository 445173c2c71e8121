//! HSA calls, and the patterns that choose among calls.

use testbed::{Perfetto, Rocm, Run};

use crate::{bare, compile, counter, earlier_tool, load, texts, trace};

fn calls(trace: &Perfetto, category: &str) -> Vec<String> {
    let sql = format!("SELECT name AS x FROM slice WHERE category = '{category}' ORDER BY ts");
    texts(trace, &sql)
}

#[test]
fn a_bare_program_shows_its_own_calls_and_no_others() {
    for rocm in Rocm::RECENT {
        let run = Run::new();
        let output = bare(rocm, &run, &["--hsa-trace"])
            .env("HSA_TOOLS_LIB", earlier_tool(rocm))
            .succeeds();
        assert_eq!(output.stderr.matches("earlier tool: allocate").count(), 5);
        assert!(output.stderr.contains("earlier tool: signal"));

        let trace = load(&run);
        trace.check();
        let statuses = "SELECT substr(name, 5)
            || ' ' || ifnull(extract_arg(arg_set_id, 'debug.status'), '-')
            || ifnull(' ' || extract_arg(arg_set_id, 'debug.error'), '') AS x
            FROM slice WHERE category = 'hsa_api' ORDER BY ts";
        assert_eq!(
            texts(&trace, statuses),
            [
                "amd_memory_pool_allocate 0",
                "amd_memory_pool_allocate 0",
                "amd_memory_pool_allocate 0",
                "memory_allocate 0",
                "amd_memory_pool_allocate 4099 HSA_STATUS_ERROR_INVALID_ALLOCATION",
                "amd_memory_pool_free 4099 HSA_STATUS_ERROR_INVALID_ALLOCATION",
                "memory_free 0",
                "amd_memory_pool_free 0",
                "memory_free 0",
                "memory_free 0",
                "amd_vmem_handle_create 0",
                "amd_vmem_handle_release 0",
                "amd_vmem_handle_create 0",
                "amd_vmem_address_reserve_align 0",
                "amd_vmem_map 0",
                "amd_vmem_retain_alloc_handle 0",
                "amd_vmem_handle_release 0",
                "amd_vmem_handle_release 0",
                "amd_vmem_unmap 0",
                "queue_create 0",
                "queue_destroy 0",
                "signal_create 0",
                "signal_wait_relaxed -",
                "signal_destroy 0",
                "signal_create 4097 HSA_STATUS_ERROR_INVALID_ARGUMENT",
                "ext_sampler_create 4097 HSA_STATUS_ERROR_INVALID_ARGUMENT",
                "shut_down 0",
                "amd_memory_pool_allocate 0",
            ],
            "on {rocm}"
        );
    }
}

#[test]
fn a_pattern_beats_the_default_and_an_exception_passes_through() {
    let run = Run::new();
    let flags = [
        "--hsa-trace",
        "--include-api=hsa_iterate_agents,hsa_signal_*,hsa_status_string",
        "--exclude-api=*_create,*_wait_*",
    ];
    bare(Rocm::V7_2, &run, &flags).succeeds();
    let trace = load(&run);
    trace.check();
    assert_eq!(
        calls(&trace, "hsa_api"),
        [
            "hsa_iterate_agents",
            "hsa_signal_load_relaxed",
            "hsa_signal_destroy",
            "hsa_iterate_agents",
            "hsa_status_string",
            "hsa_iterate_agents",
        ]
    );
    let nested = "SELECT outside.name || ' ' || inside.name AS x FROM slice inside
        JOIN slice outside ON outside.id = inside.parent_id AND outside.ts < inside.ts";
    assert_eq!(
        texts(&trace, nested),
        ["hsa_iterate_agents hsa_status_string"]
    );
}

#[test]
fn nothing_past_the_end_of_a_table_is_touched() {
    let run = Run::new();
    bare(Rocm::V7_2, &run, &["--hsa-trace"])
        .env("HSA_TOOLS_LIB", earlier_tool(Rocm::V7_2))
        .env("SHORT_TABLE", "1")
        .succeeds();
    let trace = load(&run);
    assert_eq!(
        trace.count("slice WHERE name GLOB 'hsa_amd_memory_pool*'"),
        7
    );
    assert_eq!(trace.count("slice WHERE name GLOB 'hsa_amd_vmem*'"), 0);
    assert_eq!(trace.count("args WHERE key = 'debug.handle'"), 0);
}

#[test]
fn calls_nest_under_the_hip_call_that_made_them() {
    for rocm in Rocm::ALL.into_iter().chain([Rocm::V5_7]) {
        let (trace, _) = trace(&["--sys-trace"], &compile(rocm, "work.hip", &[]));
        let chains = "SELECT DISTINCT hip.name || ' ' || hsa.name || ' ' || event.name AS x
            FROM slice event JOIN slice hsa ON hsa.id = event.parent_id
            JOIN slice hip ON hip.id = hsa.parent_id
            WHERE extract_arg(event.arg_set_id, 'debug.size') = 12 << 20 ORDER BY event.ts";
        assert_eq!(
            texts(&trace, chains),
            [
                "hipMalloc hsa_amd_memory_pool_allocate allocate",
                "hipFree hsa_amd_memory_pool_free free"
            ]
        );
        assert_eq!(
            trace.count("slice WHERE name = 'allocate scratch'"),
            2,
            "on {rocm}"
        );
        assert!(
            trace.count("slice WHERE name = 'free scratch'") > 0,
            "on {rocm}"
        );
        assert!(
            counter(&trace, "Allocated memory")
                .iter()
                .any(|&bytes| bytes >= 24 << 20)
        );
        let ids = "(SELECT DISTINCT extract_arg(arg_set_id, 'debug.corr_id') FROM slice
            WHERE category GLOB 'h??_api')";
        assert_eq!(
            trace.count(ids),
            trace.count("slice WHERE category GLOB 'h??_api'")
        );
    }
}

#[test]
fn patterns_choose_among_hip_calls() {
    let program = compile(Rocm::V7_2, "work.hip", &[]);
    let flags = [
        "--include-api=hipMem*,hipLaunch*,hip*etDevice*",
        "--exclude-api=hipSet*",
    ];
    let (trace, _) = trace(&flags, &program);
    assert_eq!(
        calls(&trace, "hip_api"),
        [
            "hipGetDeviceCount",
            "hipMemcpy",
            "hipLaunchKernel",
            "hipLaunchKernel"
        ]
    );
    assert_eq!(trace.count("slice WHERE name GLOB '*demo::spill*'"), 2);
}
