//! Asynchronous copies.

use testbed::Rocm;

use crate::common::{CLOCK_ERROR_NS, Traced};

#[test]
fn each_kind_of_copy_shows_and_failed_or_empty_ones_leave_nothing() {
    for rocm in Rocm::RECENT {
        let traced = Traced::case(rocm, "copies");
        traced.trace.check();
        let keys = ["copy_bytes", "src_agent", "dst_agent", "bandwidth_gbps"];
        let copies = traced.slices("memory_copy", &keys);
        let told: Vec<_> = copies
            .iter()
            .map(|copy| {
                let [name, from, to] = ["name", keys[1], keys[2]].map(|key| copy.text(key));
                (name, from, to, copy.int("copy_bytes"))
            })
            .collect();
        let expected = [
            ("CopyHostToDevice", "CPU", "GPU 0", 1000),
            ("CopyDeviceToDevice", "GPU 0", "GPU 0", 2000),
            ("CopyDeviceToHost", "GPU 0", "CPU", 3000),
            ("CopyHostToHost", "CPU", "CPU", 4000),
            ("CopyHostToDevice2D", "CPU", "GPU 0", 1024),
            ("CopyDeviceToHost2D", "GPU 0", "CPU", 1024),
        ];
        assert_eq!(told, expected, "{rocm}");

        for copy in &copies {
            assert_eq!(copy.text("origin"), "SubmitCopy");
            let rate = copy.real("copy_bytes") / copy.real("dur");
            assert!((copy.real("bandwidth_gbps") - rate).abs() < 0.001);
        }
        let moved = &traced.run.truth().copies;
        let upload = moved.iter().find(|copy| copy.amount == 1000).unwrap();
        let (start, length) = (copies[0].int("ts"), copies[0].int("dur"));
        assert!(start < upload.start + CLOCK_ERROR_NS);
        assert!(start + length > upload.end - CLOCK_ERROR_NS);
    }
}

#[test]
fn a_shared_signal_counts_down() {
    for rocm in Rocm::RECENT {
        let traced = Traced::case(rocm, "shared-signal");
        assert_eq!(traced.has_every_kernel(), 3);
        let copies = traced.slices("memory_copy", &["copy_bytes"]);
        let sizes: Vec<_> = copies.iter().map(|copy| copy.int("copy_bytes")).collect();
        assert_eq!(sizes, [100, 200, 300]);
    }
}
