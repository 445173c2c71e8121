//! Times one slice with two arguments and a flow, written to a file. `cargo xtask bench api` runs
//! it. Each measurement has a process to itself, as some tracers are global.

mod ours;
#[cfg(feature = "peers")]
mod peers;
#[path = "../../../crates/xtask/src/bench/table.rs"]
mod table;

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use table::Table;

/// A way of tracing. It must panic if its file lacks a slice.
struct Contender {
    name: &'static str,
    slices: u64,
    run: fn(&mut Stopwatch, &Path, u64),
}

const CONTENDERS: &[Contender] = &[
    Contender {
        name: "floor",
        slices: 2_000_000,
        run: ours::floor,
    },
    Contender {
        name: "rocfetto",
        slices: 2_000_000,
        run: ours::with_flow,
    },
    Contender {
        name: "rocfetto, plain slice",
        slices: 2_000_000,
        run: ours::plain,
    },
    #[cfg(feature = "peers")]
    Contender {
        name: "perfetto-sdk",
        slices: 200_000,
        run: peers::perfetto_sdk,
    },
    #[cfg(feature = "peers")]
    Contender {
        name: "tracing-chrome, no flow",
        slices: 200_000,
        run: peers::tracing_chrome,
    },
    #[cfg(feature = "peers")]
    Contender {
        name: "tracing-perfetto, no flow",
        slices: 200_000,
        run: peers::tracing_perfetto,
    },
];

/// Nanoseconds from the first slice.
#[derive(Default)]
struct Stopwatch {
    caller: f64,
    closed: f64,
    others: f64,
}

impl Stopwatch {
    /// Times `record` for each slice, and then `close`.
    #[inline(always)]
    fn time(&mut self, slices: u64, record: impl FnMut(u64), close: impl FnOnce()) {
        let others = || cpu(libc::CLOCK_PROCESS_CPUTIME_ID) - cpu(libc::CLOCK_THREAD_CPUTIME_ID);
        let (start, others_before, caller_before) =
            (Instant::now(), others(), cpu(libc::CLOCK_THREAD_CPUTIME_ID));
        (1..slices + 1).for_each(record);
        self.caller = cpu(libc::CLOCK_THREAD_CPUTIME_ID) - caller_before;
        close();
        (self.closed, self.others) = (
            start.elapsed().as_nanos() as f64,
            (others() - others_before).max(0.0),
        );
    }
}

fn cpu(clock: libc::clockid_t) -> f64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the pointer is to a live timespec.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
}

fn measure(contender: &Contender) {
    let path = std::env::temp_dir().join(format!("rocfetto-api-bench-{}", std::process::id()));
    let mut watch = Stopwatch::default();
    (contender.run)(&mut watch, &path, contender.slices);
    let bytes = path.metadata().map_or(0, |file| file.len());
    let _ = std::fs::remove_file(path);
    for total in [watch.caller, watch.closed, watch.others, bytes as f64] {
        println!("{}", total / contender.slices as f64);
    }
}

/// The figures that `measure` prints, from a new process.
fn measure_apart(contender: &Contender) -> [f64; 4] {
    let output = Command::new(std::env::current_exe().unwrap())
        .arg(contender.name)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}: {}",
        contender.name,
        String::from_utf8_lossy(&output.stderr)
    );
    let stdout = String::from_utf8_lossy(&output.stdout);
    let mut figures = stdout.lines().map(|line| line.parse().unwrap());
    std::array::from_fn(|_| figures.next().unwrap())
}

fn compare(rounds: usize) {
    let mut columns = vec![Vec::new(); CONTENDERS.len()];
    for _ in 0..rounds {
        for (contender, column) in CONTENDERS.iter().zip(&mut columns) {
            column.push(measure_apart(contender));
        }
    }
    let names = CONTENDERS.iter().map(|contender| contender.name);
    let table = Table::start("One slice", names, columns);
    table.row("caller's CPU, ns", |[ns, ..]| *ns).ratios(0);
    table
        .row("until the file is closed, ns", |[_, ns, ..]| *ns)
        .ratios(1);
    table.row("other threads' CPU, ns", |[.., ns, _]| *ns);
    table.row("bytes", |[.., bytes]| *bytes);
}

fn main() {
    let argument = std::env::args().nth(1).unwrap_or_else(|| "15".into());
    match CONTENDERS
        .iter()
        .find(|contender| contender.name == argument)
    {
        Some(contender) => measure(contender),
        None => compare(
            argument
                .parse()
                .expect("a number of rounds, or a contender's name"),
        ),
    }
}
