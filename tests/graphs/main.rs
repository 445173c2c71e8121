//! Graphs: their nodes, layers and sampled replays, and the `hsa` source's way of timing HIP's queues.

mod layers;
mod nodes;
mod queues;
mod sampling;

use testbed::{Command, Output, Perfetto, Rocm, Row, Run, SOURCES, TRACE};

const ROCFETTO: &str = env!("CARGO_BIN_EXE_rocfetto");
/// See scenes.hip.
const WORKGROUP: u64 = 64;
const UPDATED: i64 = 100;

/// Each recent ROCm, under each source.
fn setups() -> impl Iterator<Item = (Rocm, &'static str)> {
    (Rocm::RECENT.into_iter()).flat_map(|rocm| SOURCES.map(|source| (rocm, source)))
}

/// `rocfetto run` of a scene and its argument.
fn launcher(run: &Run, (rocm, source): (Rocm, &str), options: &[&str], scene: &[&str]) -> Command {
    let program = rocm.compile("tests/graphs/scenes.hip", &["-std=c++17", "-lroctx64"]);
    let mut command = run.launcher(
        ROCFETTO,
        &[&["-M", "--device-source", source], options].concat(),
    );
    command.arg(program).args(scene);
    command
}

/// A finished run.
struct Scene {
    /// For messages.
    setup: String,
    trace: Perfetto,
    output: Output,
    run: Run,
}

/// A kernel's slice, and what the device's log says of it.
struct Kernel {
    slice: Row,
    true_items: i64,
    true_node: i64,
}

impl Kernel {
    fn number(&self, key: &str) -> Option<i64> {
        (!self.slice.is_null(key)).then(|| self.slice.int(key))
    }
}

impl Scene {
    /// It must succeed, and lose nothing.
    fn new(setup: (Rocm, &str), options: &[&str], scene: &[&str]) -> Self {
        let run = Run::new();
        let output = launcher(&run, setup, options, scene).succeeds();
        output.assert_says(" 0 lost");
        Self::of(setup, run, output)
    }

    fn of((rocm, source): (Rocm, &str), run: Run, output: Output) -> Self {
        let trace = Perfetto::load(run.path(TRACE));
        trace.check();
        Self {
            setup: format!("{rocm}, {source}"),
            trace,
            output,
            run,
        }
    }

    /// The slices of a category in order, with their ends and these arguments.
    fn slices(&self, category: &str, keys: &[&str]) -> Vec<Row> {
        let column = |key| format!(", EXTRACT_ARG(arg_set_id, 'debug.{key}') AS {key}");
        let columns: String = keys.iter().map(column).collect();
        self.trace.query(&format!(
            "SELECT name, ts, ts + dur AS end {columns} FROM slice
             WHERE category = '{category}' ORDER BY ts, dur DESC"
        ))
    }

    /// All that the program ran, in order. Kernels of two queues may start together, so each is
    /// found in the log by its end and its length, which grows with its size.
    fn kernels(&self) -> Vec<Kernel> {
        let keys = [
            "graph_id",
            "graph_node",
            "graph_layer",
            "grid_size",
            "corr_id",
        ];
        let slices = self.slices("kernel_dispatch", &keys);
        let truth = self.run.truth();
        let mut ran: Vec<_> = truth.program_kernels().collect();
        assert_eq!(slices.len(), ran.len(), "{}", self.setup);
        let with_truth = |slice: Row| {
            let length = slice.int("end") - slice.int("ts");
            let alike = (0..ran.len()).filter(|&index| (ran[index].duration() - length).abs() < 32);
            let nearest = alike.min_by_key(|&index| (ran[index].end - slice.int("end")).abs());
            let kernel = ran.swap_remove(nearest.unwrap_or_else(|| panic!("{slice:?} never ran")));
            assert_eq!(format!("{}.kd", slice.text("name")), kernel.symbol);
            Kernel {
                slice,
                true_items: kernel.amount as i64,
                true_node: (kernel.amount / WORKGROUP - 1) as i64 % UPDATED,
            }
        };
        slices.into_iter().map(with_truth).collect()
    }

    /// Asserts that each kernel of a replay has its true node and size, and gives those nodes.
    #[track_caller]
    fn true_nodes(&self) -> Vec<i64> {
        let mut kernels = self.kernels();
        kernels.retain(|kernel| kernel.number("graph_id").is_some());
        for kernel in &kernels {
            let told = [kernel.number("graph_node"), kernel.number("grid_size")];
            let truth = [kernel.true_node, kernel.true_items].map(Some);
            assert_eq!(told, truth, "{}: {:?}", self.setup, kernel.slice);
        }
        kernels.iter().map(|kernel| kernel.true_node).collect()
    }

    /// What `rocfetto` prints with these arguments.
    fn command(&self, arguments: &[&str]) -> String {
        let mut command = self.run.command_without_gpu(ROCFETTO);
        command.args(arguments).succeeds().stdout
    }

    fn json(&self, arguments: &[&str]) -> serde_json::Value {
        serde_json::from_str(&self.command(&[arguments, &["--format=json"]].concat())).unwrap()
    }
}
