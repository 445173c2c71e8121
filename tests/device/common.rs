//! Runs programs under the tracer, and holds their traces against the device's own log.

use std::ffi::OsString;

use testbed::{Command, Output, Perfetto, Rocm, Row, Run, TRACE, Work};

/// How far ROCr's conversion of a stamp may be off, when its clock pairs were taken under load.
pub const CLOCK_ERROR_NS: i64 = 200_000;

/// `rocfetto run` with these options, up to the program.
pub fn tracer(run: &Run, options: &[&str]) -> Command {
    run.launcher(env!("CARGO_BIN_EXE_rocfetto"), options)
}

pub fn kernels() -> OsString {
    let source = "examples/hsa/kernels.hip";
    Rocm::V7_2.code_object(source, &[]).into()
}

/// The command line of examples/hsa/scale.cpp.
pub fn example(rocm: Rocm) -> [OsString; 2] {
    let program = rocm.compile("examples/hsa/scale.cpp", &["-lhsa-runtime64"]);
    [program.into(), kernels()]
}

/// The command line of one case of programs/cases.cpp.
pub fn case(rocm: Rocm, name: &str) -> [OsString; 4] {
    let program = rocm.compile("tests/device/programs/cases.cpp", &["-lhsa-runtime64"]);
    let other = Rocm::V7_2.code_object("tests/device/programs/other.hip", &[]);
    [program.into(), name.into(), kernels(), other.into()]
}

/// A finished run.
pub struct Traced {
    pub trace: Perfetto,
    pub output: Output,
    pub run: Run,
}

impl Traced {
    /// Traces a program that must succeed.
    pub fn new(options: &[&str], program: &[OsString]) -> Self {
        let run = Run::new();
        let output = tracer(&run, options).args(program).succeeds();
        Self::of(run, output)
    }

    /// The same for a case, which must also succeed untraced.
    pub fn case(rocm: Rocm, name: &str) -> Self {
        let words = case(rocm, name);
        Run::new().command(&words[0]).args(&words[1..]).succeeds();
        Self::new(&[], &words)
    }

    pub fn of(run: Run, output: Output) -> Self {
        let trace = Perfetto::load(run.path(TRACE));
        Self { trace, output, run }
    }

    /// The slices of a category in order, with the arguments `keys` and the name of the slice
    /// whose arrow reaches each.
    pub fn slices(&self, category: &str, keys: &[&str]) -> Vec<Row> {
        let columns: String = keys
            .iter()
            .map(|key| format!(", EXTRACT_ARG(s.arg_set_id, 'debug.{key}') AS {key}"))
            .collect();
        self.trace.query(&format!(
            "SELECT s.name, s.ts, s.dur, o.name AS origin {columns} FROM slice s
             LEFT JOIN flow f ON f.slice_in = s.id LEFT JOIN slice o ON o.id = f.slice_out
             WHERE s.category = '{category}' ORDER BY s.ts"
        ))
    }

    /// As [`Traced::has_every_kernel`], for either source: without sizes, and without the kernels
    /// with which the runtime copies.
    #[track_caller]
    pub fn has_every_program_kernel(&self) -> usize {
        let truth = self.run.truth();
        let mut traced = self.slices("kernel_dispatch", &[]);
        traced.retain(|slice| !slice.text("name").starts_with("__amd_rocclr_"));
        let ran: Vec<_> = truth.program_kernels().collect();
        assert_eq!(traced.len(), ran.len(), "{}", self.output.stderr);
        (traced.iter().zip(&ran)).for_each(|(slice, kernel)| assert_is_slice_of(kernel, slice));
        ran.len()
    }

    /// Asserts that the trace has exactly the kernels that the device ran for the program's own
    /// queues, each with its size, times and an arrow. Gives their number. Names must be symbols.
    /// The runtime's own kernels that copy or fill must be there as copies.
    #[track_caller]
    pub fn has_every_kernel(&self) -> usize {
        let truth = self.run.truth();
        let mut ran: Vec<&Work> = truth.kernels.iter().collect();
        ran.retain(|kernel| !kernel.symbol.is_empty());
        let copies = self.slices("memory_copy", &[]);
        let is_blit = |kernel: &mut &Work| {
            let starts = ["__amd_rocclr_copy", "__amd_rocclr_fill"];
            starts.iter().any(|start| kernel.symbol.starts_with(start))
        };
        for blit in ran.extract_if(.., is_blit) {
            let is_it = |copy| has_times_of(blit, copy);
            assert!(copies.iter().any(is_it), "{blit:?} is not among {copies:?}");
        }
        let traced = self.slices("kernel_dispatch", &["grid_size"]);
        assert_eq!(traced.len(), ran.len(), "{}", self.output.stderr);
        for (slice, kernel) in traced.iter().zip(&ran) {
            assert_is_slice_of(kernel, slice);
            assert_eq!(slice.int("grid_size") as u64, kernel.amount, "{slice:?}");
        }
        ran.len()
    }
}

#[track_caller]
fn assert_is_slice_of(kernel: &Work, slice: &Row) {
    let context = format!("{slice:?} against {kernel:?}");
    let name = format!("{}.kd", slice.text("name"));
    assert_eq!(name, kernel.symbol, "{context}");
    assert!(!slice.is_null("origin"), "{context}");
    assert!(has_times_of(kernel, slice), "{context}");
}

fn has_times_of(kernel: &Work, slice: &Row) -> bool {
    let early = kernel.start - slice.int("ts");
    let longer = slice.int("dur") - kernel.duration();
    early.abs() < CLOCK_ERROR_NS && longer.abs() < 100 + kernel.duration() / 100
}
