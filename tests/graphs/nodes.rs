//! Which graph and node each piece of a replay is.

use std::collections::BTreeMap;

use testbed::{Rocm, Run};

use crate::{Scene, launcher, setups};

#[test]
fn each_kernel_has_its_graph_node_and_shape_and_each_replay_a_slice() {
    for setup in setups() {
        let scene = Scene::new(setup, &[], &["chains"]);
        let long = [0, 1, 2, 3, 4];
        assert_eq!(
            scene.true_nodes(),
            [&long[..], &long, &[0, 1], &long].concat()
        );

        let kernels = scene.kernels();
        let launches = scene.slices("hip_api", &["graph_id", "corr_id", "captured"]);
        let graph_launches = launches
            .iter()
            .filter(|it| it.text("name") == "hipGraphLaunch");
        let replays = scene.slices("graph_replay", &["graph_id", "corr_id"]);
        let graphs: Vec<_> = replays.iter().map(|it| it.int("graph_id")).collect();
        assert_eq!(graphs, [1, 1, 2, 1], "{}", scene.setup);
        for (replay, launch) in replays.iter().zip(graph_launches) {
            let [graph, id] = ["graph_id", "corr_id"].map(|key| launch.int(key));
            assert_eq!((replay.int("graph_id"), replay.int("corr_id")), (graph, id));
            let own: Vec<_> = (kernels.iter().filter(|it| it.slice.int("corr_id") == id)).collect();
            assert!(own.iter().all(|it| it.number("graph_id") == Some(graph)));
            let extent = (own[0].slice.int("ts"), own[own.len() - 1].slice.int("end"));
            assert_eq!((replay.int("ts"), replay.int("end")), extent);
        }

        let kernel_launches = launches
            .iter()
            .filter(|it| it.text("name") == "hipLaunchKernel");
        let are_captured: Vec<_> = kernel_launches.map(|it| !it.is_null("captured")).collect();
        assert_eq!(are_captured, [&[true; 7][..], &[false]].concat());

        let beta = scene.slices(
            "kernel_dispatch",
            &["grid_y", "dynamic_lds_bytes", "sgpr_count"],
        );
        let beta = beta
            .iter()
            .find(|it| it.text("name").contains("beta"))
            .unwrap();
        assert_eq!(
            (beta.int("grid_y"), beta.int("dynamic_lds_bytes")),
            (2, 256)
        );
        assert!(beta.int("sgpr_count") > 0);
    }
}

#[test]
fn each_copy_has_its_node_direction_and_size() {
    for setup in setups() {
        // See the next test.
        let is_hip_7 = setup == (Rocm::V7_2, "hip");
        let memory = if is_hip_7 { "pinned" } else { "pageable" };
        let scene = Scene::new(setup, &[], &["copies", memory]);
        assert_eq!(scene.true_nodes(), [0, 3, 6, 10, 0, 3, 6, 10]);
        // The `hsa` source shows each part of a copy that HIP has cut up.
        let mut replays = BTreeMap::<i64, BTreeMap<_, i64>>::new();
        let keys = ["corr_id", "graph_id", "graph_node", "copy_bytes"];
        let copies = scene.slices("memory_copy", &keys);
        for copy in copies.iter().filter(|copy| !copy.is_null("graph_id")) {
            assert!(
                keys.iter().all(|key| !copy.is_null(key)),
                "{}: {copies:#?}",
                scene.setup
            );
            let replay = replays.entry(copy.int("corr_id")).or_default();
            *replay
                .entry((copy.int("graph_node"), copy.text("name")))
                .or_default() += copy.int("copy_bytes");
        }
        let expected = [1004, 2004].map(|changed| {
            BTreeMap::from([
                ((1, "CopyHostToDevice"), 1001),
                ((2, "CopyDeviceToHost"), 1002),
                ((4, "CopyDeviceToDevice"), changed),
                ((5, "FillBuffer"), 1005),
                ((7, "CopyDeviceToDevice2D"), 1007 * 10),
                ((8, "CopyHostToDevice"), 3_000_008),
                ((9, "FillBuffer"), 4 * 1009),
            ])
        });
        assert_eq!(
            Vec::from_iter(replays.into_values()),
            expected,
            "{}",
            scene.setup
        );
        assert_eq!(scene.slices("graph_replay", &[]).len(), 2);
    }
}

/// HIP 7.2 reports only the first kernel, and under the name of the last.
#[test]
fn kernels_around_another_kind_of_node_are_right_or_counted_as_lost() {
    for setup in setups() {
        if setup != (Rocm::V7_2, "hip") {
            let scene = Scene::new(setup, &[], &["interrupted"]);
            assert_eq!(scene.true_nodes(), [0, 1, 3, 0, 1, 3]);
            continue;
        }
        let run = Run::new();
        let output = launcher(&run, setup, &[], &["interrupted"]).succeeds();
        output.assert_says("2 kernels, 0 copies, 4 lost");
        output.assert_says("--device-source hsa shows them");
        for kernel in Scene::of(setup, run, output).slices("kernel_dispatch", &["graph_node"]) {
            assert_eq!(kernel.text("name"), "(kernel of a graph)");
            assert!(kernel.is_null("graph_node"));
        }
    }
}

#[test]
fn nodes_hold_through_updates_that_succeed_or_fail() {
    for setup in setups() {
        let all = [0, 1, 2, 3];
        let expected = [&all[..], &all, &[0, 2, 3], &all, &all].concat();
        assert_eq!(Scene::new(setup, &[], &["updates"]).true_nodes(), expected);
    }
}

#[test]
fn the_nodes_of_child_graphs_are_numbered_in_their_places() {
    for setup in setups() {
        let scene = Scene::new(setup, &[], &["children"]);
        assert_eq!(scene.true_nodes(), Vec::from_iter((0..8).chain(0..8)));
        for kernel in scene.kernels() {
            assert_eq!(
                kernel.slice.is_null("graph_layer"),
                ![2, 3].contains(&kernel.true_node)
            );
        }
    }
}

/// Asserts that no kernel has a wrong node or size. Gives the true nodes of those without a number.
fn unnumbered(scene: &Scene) -> Vec<i64> {
    let mut nodes = Vec::new();
    for kernel in scene.kernels() {
        let context = format!("{}: {:?}", scene.setup, kernel.slice);
        assert!(kernel.number("graph_id").is_some(), "{context}");
        assert!(
            kernel
                .number("grid_size")
                .is_none_or(|it| it == kernel.true_items),
            "{context}"
        );
        match kernel.number("graph_node") {
            Some(node) => assert_eq!(node, kernel.true_node, "{context}"),
            None => nodes.push(kernel.true_node),
        }
    }
    nodes.sort_unstable();
    nodes
}

#[test]
fn branches_are_numbered_only_where_their_kernels_can_be_told_apart() {
    for setup in setups() {
        // HIP's records have no shape, so there all `alpha` of both branches look alike.
        let (apart, twins) = match setup.1 {
            "hip" => (
                &[1, 1, 1, 2, 2, 2, 3, 3, 3][..],
                &[1, 1, 1, 1, 1, 1, 3, 3, 3][..],
            ),
            _ => (&[][..], &[1; 6][..]),
        };
        let scene = Scene::new(setup, &[], &["forked"]);
        assert_eq!(unnumbered(&scene), apart, "{}", scene.setup);
        assert_eq!(scene.slices("graph_replay", &[]).len(), 3);

        let scene = Scene::new(setup, &[], &["forked", "twins"]);
        assert_eq!(unnumbered(&scene), twins, "{}", scene.setup);
        // The range around both twins is certain, and those around each are not.
        let layers = scene
            .trace
            .lines("SELECT DISTINCT name AS line FROM slice WHERE category = 'marker_projection'");
        assert_eq!(layers, if setup.1 == "hsa" { &["both"][..] } else { &[] });
    }
}

#[test]
fn no_kernel_of_a_random_graph_gets_a_wrong_number() {
    for (seed, setup) in setups().enumerate() {
        let scene = Scene::new(setup, &[], &["tangles", &seed.to_string()]);
        let left_out = unnumbered(&scene).len();
        // Of 240 kernels, the last 20 are those of a chain.
        assert!(
            left_out <= if setup.1 == "hsa" { 0 } else { 220 },
            "{}",
            scene.setup
        );
        assert_eq!(scene.slices("graph_replay", &[]).len(), 24);
    }
}

#[test]
fn nodes_need_no_traced_call() {
    for setup in setups() {
        let scene = Scene::new(setup, &["--hip-trace=false"], &["chains"]);
        assert_eq!(scene.true_nodes().len(), 17);
        assert_eq!(scene.slices("graph_replay", &[]).len(), 4);
    }
}
