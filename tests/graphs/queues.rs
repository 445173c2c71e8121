//! The `hsa` source on HIP's own queues.

use testbed::{Rocm, Run};

use crate::{Scene, launcher};

#[test]
fn a_replay_that_the_program_knows_to_be_done_survives_a_kill() {
    let ways = [
        "stream",
        "query",
        "event",
        "blocking-event",
        "copy",
        "host-function",
    ];
    for (rocm, way) in Rocm::RECENT
        .into_iter()
        .flat_map(|rocm| ways.map(|way| (rocm, way)))
    {
        let run = Run::new();
        let output = launcher(&run, (rocm, "hsa"), &[], &["killed", way]).output();
        assert_eq!(output.status.code().unwrap_or(137), 137, "{output}");
        let scene = Scene::of((rocm, "hsa"), run, output);
        assert_eq!(scene.true_nodes(), Vec::from_iter(0..50), "{rocm}, {way}");
        assert_eq!(scene.slices("graph_replay", &[]).len(), 1);
        let copies = scene.slices("memory_copy", &[]);
        let downloads = copies
            .iter()
            .filter(|it| it.text("name") == "CopyDeviceToHost");
        assert_eq!(downloads.count(), usize::from(way == "copy"));
    }
}

#[test]
fn threads_that_share_a_small_queue_keep_their_nodes() {
    for rocm in Rocm::RECENT {
        // With the ring on the device, HIP's queues are intercepted.
        for (ring_on_device, packets) in [("0", "512"), ("1", "16384")] {
            let run = Run::new();
            let output = launcher(&run, (rocm, "hsa"), &[], &["threads"])
                .env("GPU_MAX_HW_QUEUES", "1")
                .env("ROC_AQL_QUEUE_SIZE", packets)
                .env("DEBUG_CLR_AQL_DEV_QUEUE", ring_on_device)
                .succeeds();
            output.assert_says(" 0 lost\n");
            let scene = Scene::of((rocm, "hsa"), run, output);
            assert_eq!(scene.true_nodes().len(), 4 * 20 * 40);
        }
    }
}

#[test]
fn a_setting_that_could_hang_the_program_is_declined() {
    let setup = (Rocm::V7_2, "hsa");
    let run = Run::new();
    let mut command = launcher(&run, setup, &[], &["chains"]);
    let output = command.env("DEBUG_CLR_DIRECT_DOORBELL", "1").succeeds();
    output.assert_says("with DEBUG_CLR_DIRECT_DOORBELL, --device-source hsa could hang");
    assert_eq!(output.said().len(), 2);
    assert_eq!(Scene::of(setup, run, output).true_nodes().len(), 17);
}
