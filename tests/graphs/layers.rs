//! The ranges that were open at a node's capture.

use serde_json::Value;
use testbed::TRACE;

use crate::{Scene, setups};

#[test]
fn layers_are_drawn_over_each_replay_even_after_a_capture_in_a_pause() {
    for (setup, capture) in setups().flat_map(|setup| [(setup, "recorded"), (setup, "paused")]) {
        let scene = Scene::new(setup, &[], &["layers", capture]);
        let kernels = scene.kernels();
        // Each as its name, its depth, and the first and last of the kernels under it.
        let mut expected = vec![("serve".to_owned(), 0, 0, 20)];
        for (step, first) in [(1, 0), (2, 7), (3, 14)] {
            expected.push((format!("step {step}"), 1, first, first + 6));
            for start in [first + 1, first + 4] {
                expected.push(("layer".into(), 2, start, start + 2));
                expected.push(("aten::mm".into(), 3, start, start + 1));
                expected.push(("norm".into(), 3, start + 2, start + 2));
            }
        }
        let ranges = scene.trace.query(
            "SELECT s.name, ts, ts + dur AS end, t.name AS track FROM slice s JOIN track t ON t.id = track_id
             WHERE category = 'marker_projection' ORDER BY ts, t.name",
        );
        let drawn: Vec<_> = (ranges.iter())
            .map(|range| {
                let depth = range.text("track").strip_prefix("Ranges, depth ");
                let depth = depth.map_or(0, |depth| depth.parse::<usize>().unwrap() - 1);
                let kernel = |edge| {
                    kernels
                        .iter()
                        .position(|it| it.slice.int(edge) == range.int(edge))
                };
                (
                    range.text("name").to_owned(),
                    depth,
                    kernel("ts").unwrap(),
                    kernel("end").unwrap(),
                )
            })
            .collect();
        assert_eq!(drawn, expected, "{}, {capture}", scene.setup);
        assert!(kernels[0].slice.is_null("graph_layer"));
        assert_eq!(kernels[4].slice.text("graph_layer"), "layer\naten::mm");
    }
}

/// Each kernel's row, as the names above it and its count.
fn kernel_rows(branches: &Value, above: &str, rows: &mut Vec<(String, u64)>) {
    for branch in branches.as_array().unwrap() {
        let path = format!("{above}/{}", branch["name"].as_str().unwrap());
        if branch["category"] == "kernel_dispatch" {
            rows.push((path.clone(), branch["count"].as_u64().unwrap()));
        }
        kernel_rows(&branch["children"], &path, rows);
    }
}

#[test]
fn the_summary_puts_kernels_under_their_layers_and_tells_nodes_apart() {
    for setup in setups() {
        let scene = Scene::new(setup, &[], &["layers"]);
        let summary = scene.json(&["summary", TRACE, "--tree"]);
        let mut rows = Vec::new();
        kernel_rows(&summary["tree"], "", &mut rows);
        rows.retain(|(path, _)| path.starts_with("/serve/step 2/"));
        rows.sort();
        let expected = [
            ("alpha", 1),
            ("layer/aten::mm/alpha", 4),
            ("layer/norm/alpha", 2),
        ];
        assert_eq!(
            rows,
            expected.map(|(path, count)| (format!("/serve/step 2/{path}"), count))
        );

        let graph = &summary["graphs"][0];
        assert_eq!(
            (&graph["graph_id"], &graph["replays"]["count"]),
            (&1.into(), &3.into())
        );
        let nodes = summary["graph_nodes"].as_array().unwrap();
        // The largest comes first, and the device takes 2 µs and 1 ns for each work-item.
        assert_eq!(nodes.len(), 7);
        for (row, node) in nodes.iter().zip((0..7u64).rev()) {
            assert_eq!(
                (&row["graph_node"], &row["count"]),
                (&node.into(), &3.into())
            );
            let true_total = 3 * (2000 + 64 * (node + 1));
            assert!(
                row["total_ns"].as_u64().unwrap().abs_diff(true_total) < 60,
                "{row}"
            );
        }
        assert_eq!(nodes[1]["layers"], serde_json::json!(["layer", "aten::mm"]));
        assert!(
            scene
                .command(&["summary", TRACE])
                .contains("alpha (in layer > norm)")
        );
    }
}
