//! Thread trace, with the real aqlprofile. The virtual GPU fills the buffer with a line for each
//! marker and kernel that it meets between a start and a stop.

use std::fs;
use std::path::PathBuf;

use testbed::{Rocm, TRACE};

use crate::common::{Traced, case, example};

/// The only version that comes with aqlprofile.
const ROCM: Rocm = Rocm::V7_2;
/// What aqlprofile puts before a capture of gfx9.
const HEADER_BYTES: usize = 8;

impl Traced {
    fn capture_folder(&self) -> PathBuf {
        let mut folders = fs::read_dir(self.run.path(format!("{TRACE}.att"))).unwrap();
        folders.next().unwrap().unwrap().path()
    }

    fn capture_files(&self, extension: &str) -> Vec<String> {
        let entries = fs::read_dir(self.capture_folder()).unwrap();
        let mut names: Vec<_> = entries
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .filter(|name| name.ends_with(extension))
            .collect();
        names.sort();
        names
    }

    /// For each kernel, the pattern that its slice gives.
    fn patterns(&self) -> Vec<Option<String>> {
        let kernels = self.slices("kernel_dispatch", &["thread_trace"]);
        let pattern = |kernel: &testbed::Row| {
            (!kernel.is_null("thread_trace")).then(|| kernel.text("thread_trace").to_owned())
        };
        kernels.iter().map(pattern).collect()
    }

    fn lines_of(&self, pattern: &str, engine: &str) -> Vec<String> {
        let bytes = fs::read(self.capture_folder().join(pattern.replace('*', engine))).unwrap();
        let text = String::from_utf8_lossy(&bytes[HEADER_BYTES..]);
        let lines = text.lines().filter(|line| !line.is_empty());
        lines.map(str::to_owned).collect()
    }

    fn kernels_in(&self, pattern: &str) -> Vec<String> {
        let lines = self.lines_of(pattern, "0");
        let kernels = lines.iter().filter_map(|line| line.strip_prefix("kernel "));
        kernels.map(str::to_owned).collect()
    }
}

#[test]
fn start_markers_kernel_and_stop_reach_the_device_in_order() {
    let options = ["--att", "--att-shader-engine-mask", "0x5"];
    let words = case(ROCM, "reload");
    let traced = Traced::new(&options, &words);
    assert_eq!(traced.has_every_kernel(), 6);
    let patterns = traced.patterns();
    let is_captured: Vec<_> = patterns.iter().map(Option::is_some).collect();
    assert_eq!(is_captured, [true, true, false, false, false, false]);
    let process = traced.run.truth().kernels[0].pid;
    let names = [(0, 1), (0, 2), (2, 1), (2, 2)]
        .map(|(engine, capture)| format!("{process}_0_shader_engine_{engine}_{capture}.att"));
    assert_eq!(traced.capture_files(".att"), names);

    // The second kernel is in the third code object, and the first two are unloaded by then.
    let lines = traced.lines_of(patterns[1].as_ref().unwrap(), "2");
    let kernel = lines.iter().position(|line| line == "kernel scalf.kd");
    let markers: Vec<_> = (lines[..kernel.unwrap()].iter())
        .map(|line| u64::from_str_radix(line.strip_prefix("marker ").unwrap(), 16).unwrap())
        .collect();
    // A marker is five pairs of a channel and a value. The last has the id above two flags.
    let [_, low, _, high, _, size, _, _, _, id] = *markers.last_chunk().unwrap();
    assert_eq!(id, 3 << 2 | 0b10);
    let kernel = traced.output.stdout.lines().nth(1).unwrap();
    let kernel = u64::from_str_radix(kernel, 16).unwrap();
    assert!((kernel - (high << 32 | low)) < size);
    let saved = traced.capture_folder().join("gfx90a_code_object_id_3.out");
    assert_eq!(fs::read(saved).unwrap(), fs::read(&words[3]).unwrap());
}

#[test]
fn patterns_and_iterations_choose_the_kernels_of_a_hip_program() {
    let program = ROCM.compile("examples/hip/pipeline.hip", &[]);
    let options = [
        "--att",
        "--kernel-include-regex=^void (model|prepare)::",
        "--kernel-exclude-regex=normalize",
        "--kernel-iteration-range=2-3",
        "-M",
    ];
    let traced = Traced::new(&options, &[program.into(), "4".into()]);
    traced.has_every_kernel();
    let kernels = traced.slices("kernel_dispatch", &[]);
    let mut seen = Vec::new();
    for (kernel, pattern) in kernels.iter().zip(traced.patterns()) {
        let name = kernel.text("name");
        seen.push(name);
        let iteration = seen.iter().filter(|other| **other == name).count();
        let is_template_of_model = name.starts_with("_ZN5model") && name.contains("Ev");
        assert_eq!(
            pattern.is_some(),
            is_template_of_model && (2..=3).contains(&iteration),
            "{name}"
        );
        if let Some(pattern) = pattern {
            assert!(traced.kernels_in(&pattern).contains(&format!("{name}.kd")));
        }
    }
    assert!(traced.capture_files(".att").len() >= 2);
}

#[test]
fn captures_on_two_queues_take_turns_whatever_their_order() {
    let options = ["--att", "--kernel-iteration-range=1-10"];
    let traced = Traced::new(&options, &case(ROCM, "crossed"));
    assert_eq!(traced.has_every_kernel(), 10);
    for pattern in traced.patterns() {
        assert_eq!(traced.kernels_in(&pattern.unwrap()), ["scale.kd"]);
    }
    assert_eq!(traced.capture_files(".att").len(), 10);
}

#[test]
fn a_whole_device_capture_has_every_kernel_until_its_buffer_is_full() {
    let whole = Traced::new(&["--att-device"], &example(ROCM));
    let pattern = whole.patterns()[5].clone().unwrap();
    let all = ["scale.kd", "reverse_tiles.kd"].repeat(3);
    assert_eq!(whole.kernels_in(&pattern), all);
    assert!(!whole.output.stderr.contains("full"));

    // Each kernel takes a little over 256 KiB.
    let cut = Traced::new(&["--att-device", "--att-buffer-size=1MiB"], &example(ROCM));
    assert_eq!(
        cut.kernels_in(&cut.patterns()[0].clone().unwrap()),
        all[..4]
    );
    assert!(cut.output.stderr.contains("the buffer was full"));
}

#[test]
fn a_capture_that_never_runs_holds_nothing_up() {
    for ending in ["stuck", "stuck-then-destroyed"] {
        let traced = Traced::new(&["--att"], &case(ROCM, ending));
        assert_eq!(traced.has_every_kernel(), 2);
        assert_eq!(traced.capture_files(".att").len(), 1);
    }
}

#[test]
fn where_it_cannot_work_it_says_why_and_the_trace_goes_on() {
    for (rocm, option, reason) in [
        (
            Rocm::V6_4,
            "--att",
            "could not load libhsa-amd-aqlprofile64.so",
        ),
        (
            ROCM,
            "--att-shader-engine-mask=0x100",
            "beyond its 8 shader engines",
        ),
    ] {
        let traced = Traced::new(&["--att-device", option], &example(rocm));
        let stderr = &traced.output.stderr;
        assert_eq!(stderr.matches(reason).count(), 1, "{stderr}");
        assert_eq!(traced.has_every_kernel(), 6);
    }
    let restarted = Traced::new(&["--att"], &case(ROCM, "restart"));
    assert!(restarted.output.stderr.contains("a second hsa_init"));
    assert_eq!(restarted.has_every_kernel(), 24);
}
