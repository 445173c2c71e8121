//! Every kernel and copy appears once, at its time, with an arrow from its own launch.

use testbed::{Perfetto, Rocm, Run, SOURCES, TRACE};

use crate::{kernels, pair_up, traced};

fn each_runtime_and_source(check: impl Fn(Rocm, &str)) {
    for rocm in Rocm::ALL.into_iter().chain([Rocm::V5_7]) {
        for source in SOURCES {
            println!("{rocm:?}, source {source}");
            check(rocm, source);
        }
    }
}

#[test]
fn the_example_is_traced_as_the_device_ran_it() {
    each_runtime_and_source(|rocm, source| {
        let program = rocm.compile("examples/hip/pipeline.hip", &[]);
        let untraced = Run::new().command(&program).succeeds();
        let run = Run::new();
        let output = traced(&run, source, &program).succeeds();
        assert_eq!(output.stdout, untraced.stdout);
        let ours = output.said();
        assert!(
            matches!(ours[..], [line] if line.contains(TRACE) && line.ends_with(" copies, 0 lost")),
            "{ours:?}"
        );

        let (trace, truth) = (Perfetto::load(run.path(TRACE)), run.truth());
        let pairs = pair_up(truth.program_kernels(), kernels(trace.check()));
        assert_eq!(pairs.len(), 8 * 4);
        for (work, kernel) in pairs {
            // The names are what c++filt prints for these symbols.
            let expected = match work.symbol.as_str() {
                "_ZN7prepare9normalizeIfEEvPKT_PS1_S1_S1_.kd" => (
                    "void prepare::normalize<float>(float const*, float*, float, float)",
                    "hipLaunchKernel",
                ),
                "_ZN5model8convolveIfLi4EEEvPKT_PS1_.kd" => (
                    "void model::convolve<float, 4>(float const*, float*)",
                    "hipGraphLaunch",
                ),
                "_ZN5model4reluIfEEvPT_.kd" => {
                    ("void model::relu<float>(float*)", "hipGraphLaunch")
                }
                "_ZN5model9histogramEPKfPj.kd" => (
                    "model::histogram(float const*, unsigned int*)",
                    "hipGraphLaunch",
                ),
                other => panic!("unexpected kernel {other}"),
            };
            assert_eq!((kernel.name.as_str(), kernel.launch.as_str()), expected);
        }
    });
}

#[test]
fn each_arrow_joins_its_own_pair() {
    each_runtime_and_source(|rocm, source| {
        let run = Run::new();
        let output = traced(
            &run,
            source,
            &rocm.compile("tests/hip/programs/numbered.hip", &[]),
        )
        .output();
        assert_eq!(
            (output.status.code(), output.stdout.as_str()),
            (Some(7), "done\n"),
            "{}",
            output.stderr
        );
        assert!(!output.stderr.contains("no record"), "{}", output.stderr);

        let (trace, truth) = (Perfetto::load(run.path(TRACE)), run.truth());
        let pairs = pair_up(truth.program_kernels(), kernels(trace.check()));
        let (direct, replayed): (Vec<_>, Vec<_>) = pairs
            .iter()
            .partition(|(work, _)| work.symbol == "direct.kd");
        assert_eq!((direct.len(), replayed.len()), (400, 8 * 64));
        for (work, kernel) in direct {
            let number = work.amount as i64 / 64;
            assert_eq!(
                (&*kernel.name, &*kernel.launch, kernel.launch_number),
                ("direct", "hipLaunchKernel", number)
            );
            assert_eq!(kernel.track, format!("Stream {}", (number - 1) % 4 + 1));
        }
        // The program waits for each replay, so the device ran them in order.
        for (index, (_, kernel)) in replayed.into_iter().enumerate() {
            let expected = ("replayed", "hipGraphLaunch", index as i64 / 64 + 1);
            assert_eq!(
                (&*kernel.name, &*kernel.launch, kernel.launch_number),
                expected
            );
        }

        let copies = trace.query(
            "SELECT copy.name, copy.ts, copy.dur, extract_arg(copy.arg_set_id, 'debug.copy_bytes') AS bytes
             FROM slice call JOIN flow ON slice_out = call.id JOIN slice copy ON copy.id = slice_in
             WHERE call.name = 'hipMemcpyAsync' AND copy.category = 'memory_copy' ORDER BY call.ts",
        );
        assert_eq!(copies.len(), 16);
        for (copy, number) in copies.iter().zip(1..) {
            let direction = if number % 2 == 1 {
                "CopyHostToDevice"
            } else {
                "CopyDeviceToHost"
            };
            assert_eq!(
                (copy.text("name"), copy.int("bytes")),
                (direction, number << 20)
            );
            let (start, end) = (
                copy.int("ts") - 1000,
                copy.int("ts") + copy.int("dur") + 1000,
            );
            let inside = truth
                .copies
                .iter()
                .filter(|moved| start <= moved.start && moved.end <= end);
            assert!(
                inside.map(|moved| moved.amount as i64).sum::<i64>() >= number << 20,
                "copy {number}"
            );
        }
    });
}

/// HIP 6.4 loses whole batches of records when its event thread runs late, as it does on one core.
#[test]
fn no_batch_is_lost_when_the_runtime_reports_late() {
    for rocm in Rocm::RECENT {
        let run = Run::new();
        let output = traced(&run, "hip", "taskset".as_ref())
            .args(["--cpu-list", &first_cpu()])
            .arg(rocm.compile("benches/hip/load.hip", &[]))
            .args(["launches", "20000"])
            .env("VGPU_KERNEL_NS", "100")
            .succeeds();
        assert_eq!(run.truth().program_kernels().count(), 20_001);
        output.assert_says(" 20001 kernels, 0 copies, 0 lost\n");
    }
}

fn first_cpu() -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let list = status
        .lines()
        .find_map(|line| line.strip_prefix("Cpus_allowed_list:"))
        .unwrap();
    list.trim()
        .chars()
        .take_while(char::is_ascii_digit)
        .collect()
}
