//! Times one slice with two arguments and a flow, written to a file. `cargo xtask bench api` runs
//! it. Each measurement has a process to itself, as some tracers are global.

mod ours;
#[cfg(feature = "peers")]
mod peers;

use std::path::Path;
use std::process::Command;
use std::time::Instant;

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
const FIGURES: [&str; 4] = [
    "Caller's CPU, ns",
    "Until the file is closed, ns",
    "Other threads' CPU, ns",
    "Bytes",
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

fn compare(rounds: usize) {
    let mut samples = vec![FIGURES.map(|_| Vec::<f64>::new()); CONTENDERS.len()];
    for _ in 0..rounds {
        for (contender, figures) in CONTENDERS.iter().zip(&mut samples) {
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
            for (line, figure) in String::from_utf8_lossy(&output.stdout).lines().zip(figures) {
                figure.push(line.parse().unwrap());
            }
        }
    }
    println!(
        "\n| One slice | {} | Caller over floor |\n| --- |{}",
        FIGURES.join(" | "),
        " --: |".repeat(5)
    );
    let mut floor = None;
    for (contender, figures) in CONTENDERS.iter().zip(samples) {
        let quartiles = figures.map(|mut values| {
            values.sort_by(f64::total_cmp);
            [1, 2, 3].map(|quarter| values[((values.len() - 1) * quarter + 2) / 4])
        });
        let cells =
            quartiles.map(|[low, median, high]| format!("{median:.1} ±{:.1}", (high - low) / 2.0));
        let ratio = quartiles[0][1] / *floor.get_or_insert(quartiles[0][1]);
        println!(
            "| {} | {} | {ratio:.2} |",
            contender.name,
            cells.join(" | ")
        );
    }
}

fn main() {
    let argument = std::env::args().nth(1).unwrap_or_else(|| "7".into());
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
