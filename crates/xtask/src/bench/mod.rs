//! `cargo xtask bench`: what tracing costs on the real runtime, in interleaved rounds.

mod contender;
mod detail;
mod languages;
mod table;
mod targets;

use std::path::PathBuf;

use testbed::Rocm;

use crate::{Outcome, Task};
use contender::{Contender, Load, Measurement, Priority};
use table::Table;

pub(crate) const TASK: Task = Task {
    name: "bench",
    arguments: "[PART...]",
    about: "time calls, launches, graphs and more; see `bench --help`",
    run,
};

const USAGE: &str = "\
usage: cargo xtask bench [PART...] [--rounds N] [--rocm 7.2|6.4|6.4-registered]
                         [--peer LIBRARY]... [--peer-launcher 'COMMAND OPTION... --']...
                         [--against ROCFETTO]

Parts: calls launches graphs memory api languages targets (the default), llama and detail, which
fetch llama.cpp and PyTorch.
A peer is any tool library, which is loaded through LD_PRELOAD and HSA_TOOLS_LIB, or any launcher,
whose words are put before the program. It runs in an empty folder, with this command's environment.
Whether it lost events is not checked. rocprofv3 needs --rocm 6.4-registered.
--against runs another build of the command beside this one, with the same flags.";

const PARTS: [&str; 7] = [
    "calls",
    "launches",
    "graphs",
    "memory",
    "api",
    "languages",
    "targets",
];
const HIP: &str = "--device-source=hip";
const HSA: &str = "--device-source=hsa";
const CALLS: Load = Load {
    mode: "calls",
    count: 1_000_000,
    kernel_ns: 100,
};
const LAUNCHES: Load = Load {
    mode: "launches",
    count: 100_000,
    ..CALLS
};
const GRAPHS: Load = Load {
    mode: "graphs",
    count: 200,
    kernel_ns: 1000,
};
const NOTHING: Load = Load { count: 1, ..CALLS };

struct Settings {
    parts: Vec<String>,
    rounds: usize,
    rocm: Rocm,
    peers: Vec<Contender>,
    against: Option<PathBuf>,
}

fn existing(path: &str) -> Result<PathBuf, String> {
    std::fs::canonicalize(path).map_err(crate::about(path.as_ref()))
}

fn parse(arguments: &[String]) -> Result<Settings, String> {
    let mut settings = Settings {
        parts: Vec::new(),
        rounds: 15,
        rocm: Rocm::V6_4,
        peers: Vec::new(),
        against: None,
    };
    let mut words = arguments.iter().map(String::as_str);
    while let Some(word) = words.next() {
        if PARTS.contains(&word) || ["llama", "detail"].contains(&word) {
            settings.parts.push(word.into());
            continue;
        }
        match (word, words.next().ok_or(USAGE)?) {
            ("--rounds", count) => {
                settings.rounds = count.parse().ok().filter(|&count| count > 0).ok_or(USAGE)?
            }
            ("--rocm", "7.2") => settings.rocm = Rocm::V7_2,
            ("--rocm", "6.4") => settings.rocm = Rocm::V6_4,
            ("--rocm", "6.4-registered") => settings.rocm = Rocm::Registered,
            ("--peer", path) => settings.peers.push(Contender::peer(existing(path)?)),
            ("--peer-launcher", command) => {
                let words: Vec<_> = command.split_whitespace().collect();
                settings.peers.push(Contender::launcher(&words));
            }
            ("--against", path) => settings.against = Some(existing(path)?),
            _ => return Err(USAGE.into()),
        }
    }
    if settings.parts.is_empty() {
        settings.parts = PARTS.map(String::from).into();
    }
    Ok(settings)
}

struct Bench {
    rounds: usize,
    program: PathBuf,
    rocfetto: PathBuf,
    against: Option<PathBuf>,
    priority: Priority,
    untraced: Contender,
    floor: Contender,
    peers: Vec<Contender>,
}

fn run(arguments: &[String]) -> Outcome {
    if arguments.iter().any(|word| word == "--help") {
        println!("{USAGE}");
        return Ok(());
    }
    let Settings {
        parts,
        rounds,
        rocm,
        peers,
        against,
    } = parse(arguments)?;
    let bench = Bench {
        rounds,
        against,
        rocfetto: crate::build_rocfetto(crate::Profile::Release)?,
        program: rocm.compile("benches/hip/load.hip", &[]),
        untraced: Contender::untraced(),
        floor: Contender::floor(rocm.compile("benches/hip/floor.c", &["-shared", "-fPIC"])),
        peers,
        priority: Priority::best(),
    };
    println!(
        "ROCm {rocm} on the virtual GPU. Medians of {rounds} rounds, ± half the interquartile range."
    );
    if bench.priority == Priority::Normal {
        println!(
            "The virtual GPU has no real-time priority, so waits include its turn for a core."
        );
    }
    parts.iter().try_for_each(|part| match part.as_str() {
        "calls" => bench.calls(),
        "launches" => bench.launches(),
        "graphs" => bench.graphs(),
        "memory" => bench.memory(),
        "languages" => bench.languages(),
        "targets" => bench.targets(false),
        "llama" => bench.targets(true),
        "detail" => bench.detail(rocm),
        _ => crate::run(crate::on_package("run", "benches/api").args([
            "--release",
            "--",
            &rounds.to_string(),
        ])),
    })
}

/// Each round runs every contender once, so that a slow minute falls on all alike. Gives a column
/// for each contender.
fn interleave<C, T>(
    contenders: &[C],
    rounds: usize,
    measure: impl Fn(&C) -> Result<T, String>,
) -> Result<Vec<Vec<T>>, String> {
    let mut columns: Vec<_> = contenders.iter().map(|_| Vec::new()).collect();
    for _ in 0..rounds {
        for (contender, column) in contenders.iter().zip(&mut columns) {
            column.push(measure(contender)?);
        }
    }
    Ok(columns)
}

impl Bench {
    /// Untraced, the floor, rocfetto with each set of flags, and the peers.
    fn contenders(&self, variants: &[(&str, &'static [&'static str])]) -> Vec<Contender> {
        let ours = variants
            .iter()
            .map(|&(name, flags)| Contender::rocfetto(name, &self.rocfetto, flags));
        let other = self.against.iter().flat_map(|command| {
            variants
                .iter()
                .map(|&(name, flags)| Contender::rocfetto(&format!("other {name}"), command, flags))
        });
        [self.untraced.clone(), self.floor.clone()]
            .into_iter()
            .chain(ours)
            .chain(other)
            .chain(self.peers.clone())
            .collect()
    }

    fn both_sources(&self) -> Vec<Contender> {
        self.contenders(&[("rocfetto, hip", &[HIP]), ("rocfetto, hsa", &[HSA])])
    }

    fn measure(
        &self,
        title: &str,
        contenders: &[Contender],
        load: Load,
        rounds: usize,
    ) -> Result<Table<Measurement>, String> {
        let measure = |contender: &Contender| contender.measure(&self.program, load, self.priority);
        let columns = interleave(contenders, rounds, measure)?;
        Ok(Table::start(
            title,
            contenders.iter().map(|contender| contender.name.as_str()),
            columns,
        ))
    }

    fn calls(&self) -> Outcome {
        let contenders = self.contenders(&[("rocfetto", &[]), ("paused", &["--start-paused"])]);
        let each = CALLS.count as f64;
        let table = self.measure("1 M hipGetDevice", &contenders, CALLS, self.rounds)?;
        table
            .row("calling thread's CPU, ns a call", |run| {
                run.thread_cpu / each
            })
            .ratios(1)
            .ratios(0);
        table
            .row("whole process's CPU, ns a call", |run| {
                run.process_cpu / each
            })
            .ratios(1);
        table.row("output, bytes a call", |run| run.output_bytes / each);
        table.row("peak memory, MiB", Measurement::memory_mib);
        table.row("exit, ms", |run| run.exit / 1e6);
        let table = self.measure("One call", &contenders, NOTHING, self.rounds)?;
        table.row("start-up, ms", |run| run.start_up / 1e6);
        table.row("exit, ms", |run| run.exit / 1e6);
        Ok(())
    }

    fn launches(&self) -> Outcome {
        let each = LAUNCHES.count as f64;
        let table = self.measure(
            "100 k launches, a wait every 200",
            &self.both_sources(),
            LAUNCHES,
            self.rounds,
        )?;
        table
            .row("launching thread's CPU, ns a launch", |run| {
                run.thread_cpu / each
            })
            .ratios(0)
            .ratios(1);
        table
            .row("the same without the waits", |run| {
                (run.thread_cpu - run.wait_cpu) / each
            })
            .ratios(0);
        table
            .row("whole process's CPU, ns a launch", |run| {
                run.process_cpu / each
            })
            .ratios(0);
        table
            .row("wall time, ns a launch", |run| run.wall / each)
            .ratios(0);
        table.row("writer's CPU, ns a launch and kernel", |run| {
            run.writer_cpu / each
        });
        table.row("output, bytes a launch", |run| run.output_bytes / each);
        table.row("exit, ms", |run| run.exit / 1e6);
        Ok(())
    }

    fn graphs(&self) -> Outcome {
        let table = self.measure(
            "A graph of 1,000 kernels of 1 µs",
            &self.both_sources(),
            GRAPHS,
            self.rounds,
        )?;
        table
            .row("µs a replay", |run| run.wall / 1e3 / GRAPHS.count as f64)
            .ratios(0);
        table
            .row("the median one", |run| run.median_step / 1e3)
            .ratios(0);
        table.row("writer's CPU, µs", |run| {
            run.writer_cpu / 1e3 / GRAPHS.count as f64
        });
        table
            .row("hipGraphLaunch's CPU, µs", |run| {
                (run.thread_cpu - run.wait_cpu) / 1e3 / GRAPHS.count as f64
            })
            .ratios(0);
        Ok(())
    }

    /// Without the peers, some of which would need hundreds of gigabytes.
    fn memory(&self) -> Outcome {
        let ours = Contender::rocfetto("rocfetto", &self.rocfetto, &[]);
        let contenders = [self.untraced.clone(), ours];
        for (title, mode, count) in [
            ("1 M calls", "calls", 1_000_000),
            ("50 M calls", "calls", 50_000_000),
            ("500 k launches", "launches", 500_000),
        ] {
            let table = self.measure(
                title,
                &contenders,
                Load {
                    mode,
                    count,
                    ..CALLS
                },
                self.rounds.min(3),
            )?;
            table.row("peak memory with the spool, MiB", Measurement::memory_mib);
            table.row("exit, ms", |run| run.exit / 1e6);
        }
        Ok(())
    }
}
