//! Scratch memory, from the runtime and from a tool that sends odd events.

use testbed::{Rocm, Run};

use crate::{compile, counter, earlier_tool, load, texts, traced};

const EVENTS: &str = "
    SELECT depth || ' ' || name || ' ' || ifnull(extract_arg(arg_set_id, 'debug.agent'), '-')
        || ' ' || ifnull(extract_arg(arg_set_id, 'debug.size'), '-')
        || ' ' || ifnull(extract_arg(arg_set_id, 'debug.flags'), 'unfinished') AS x
    FROM slice WHERE category = 'scratch_memory' ORDER BY ts";

#[test]
fn a_kernel_that_spills_gives_slices_and_a_counter() {
    for (rocm, source) in Rocm::RECENT.into_iter().zip(["hsa", "hip"]) {
        let run = Run::new();
        let program = compile(rocm, "work.hip", &[]);
        let output = traced(&run, &["--device-source", source], &program)
            .env("VGPU_COUNT", "2")
            .env("HSA_TOOLS_LIB", earlier_tool(rocm))
            .succeeds();
        let sizes = output.stderr.lines().filter_map(|line| {
            let size = line.strip_prefix("earlier tool: scratch ")?;
            size.parse::<i64>().ok()
        });
        let [small, large] = sizes.collect::<Vec<_>>()[..] else {
            panic!("{output}");
        };
        assert!(large >= 128 * 64 * 16000 * 4, "{large}");

        let trace = load(&run);
        trace.check();
        let mut events = vec![
            format!("0 allocate scratch GPU 1 {small} none"),
            format!("0 allocate scratch GPU 1 {large} use_once"),
            format!("0 free scratch GPU 1 {large} use_once"),
        ];
        let mut samples = vec![small, large, 0];
        // Only the newer runtime says that it frees the old scratch for the larger one.
        if rocm == Rocm::V7_2 {
            events.insert(2, format!("1 free scratch GPU 1 {small} none"));
            samples.insert(1, 0);
        }
        assert_eq!(texts(&trace, EVENTS), events, "on {rocm}");
        let queues = "(SELECT DISTINCT extract_arg(arg_set_id, 'debug.queue_id') AS id
            FROM slice WHERE category = 'scratch_memory') WHERE id NOT NULL";
        assert_eq!(trace.count(queues), 1);
        assert_eq!(counter(&trace, "Scratch memory")[..samples.len()], samples);
    }
}

#[test]
fn events_out_of_order_or_of_an_unknown_queue_harm_nothing() {
    let tool = earlier_tool(Rocm::V7_2);
    let flags = [tool.to_str().unwrap(), "-lhsa-runtime64"];
    let run = Run::new();
    traced(&run, &[], &compile(Rocm::V7_2, "odd_scratch.c", &flags))
        .env("HSA_TOOLS_LIB", &tool)
        .succeeds();
    let trace = load(&run);
    assert_eq!(
        texts(&trace, EVENTS),
        [
            "0 allocate scratch GPU 0 - unfinished",
            "0 allocate scratch GPU 0 4096 alt",
            "1 free scratch GPU 0 0 alt",
            "0 reclaim scratch GPU 0 4096 alt",
            "0 free scratch - - alt",
        ]
    );
    assert_eq!(counter(&trace, "Scratch memory"), [0, 4096, 0, 0]);
}
