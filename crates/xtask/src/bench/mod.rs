//! `cargo xtask bench`: what tracing costs on the real runtime, in interleaved rounds.

mod contender;
mod table;

use std::path::PathBuf;

use testbed::Rocm;

use crate::{Outcome, Task};
use contender::{Contender, IS_REAL_TIME, Load, Measurement};
use table::Table;

pub(crate) const TASK: Task = Task {
    name: "bench",
    arguments: "[PART...]",
    about: "time calls, launches, graphs, memory and the api; see `bench --help`",
    run,
};

const USAGE: &str = "\
usage: cargo xtask bench [PART...] [--rounds N] [--rocm 7.2|6.4] [--peer LIBRARY]...
                         [--against ROCFETTO]

Parts: calls launches graphs memory api (default: all).
A peer is any tool library. It is loaded through LD_PRELOAD and HSA_TOOLS_LIB, in an empty folder,
with this command's environment. Whether it lost events is not checked.
--against runs another build of the command beside this one, with the same flags.";

const PARTS: [&str; 5] = ["calls", "launches", "graphs", "memory", "api"];
const CALLS: Load = Load {
    mode: "calls",
    count: 1_000_000,
};
const LAUNCHES: Load = Load {
    mode: "launches",
    count: 100_000,
};
const GRAPHS: Load = Load {
    mode: "graphs",
    count: 100,
};
const NOTHING: Load = Load {
    mode: "calls",
    count: 1,
};

struct Settings {
    parts: Vec<String>,
    rounds: usize,
    rocm: Rocm,
    peers: Vec<PathBuf>,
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
        if PARTS.contains(&word) {
            settings.parts.push(word.into());
            continue;
        }
        match (word, words.next().ok_or(USAGE)?) {
            ("--rounds", count) => {
                settings.rounds = count.parse().ok().filter(|&count| count > 0).ok_or(USAGE)?
            }
            ("--rocm", "7.2") => settings.rocm = Rocm::V7_2,
            ("--rocm", "6.4") => settings.rocm = Rocm::V6_4,
            ("--peer", path) => settings.peers.push(existing(path)?),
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
        peers: peers.into_iter().map(Contender::peer).collect(),
    };
    println!(
        "{rocm:?} on the virtual GPU. Medians of {rounds} rounds, ± half the interquartile range."
    );
    if !*IS_REAL_TIME {
        println!(
            "The virtual GPU has no real-time priority, so waits include its turn for a core."
        );
    }
    parts.iter().try_for_each(|part| match part.as_str() {
        "calls" => bench.calls(),
        "launches" => bench.launches(),
        "graphs" => bench.graphs(),
        "memory" => bench.memory(),
        _ => crate::run(crate::on_package("run", "benches/api").args([
            "--release",
            "--",
            &rounds.to_string(),
        ])),
    })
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
        self.contenders(&[
            ("rocfetto, hip", &[]),
            ("rocfetto, hsa", &["--device-source=hsa"]),
        ])
    }

    /// Each round runs every contender once, so that a slow minute falls on all alike.
    fn measure(
        &self,
        title: &str,
        contenders: &[Contender],
        load: Load,
        rounds: usize,
    ) -> Result<Table<Measurement>, String> {
        let mut columns = vec![Vec::<Measurement>::new(); contenders.len()];
        for _ in 0..rounds {
            for (contender, column) in contenders.iter().zip(&mut columns) {
                column.push(contender.measure(&self.program, load)?);
            }
        }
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
            .ratios(1);
        table
            .row("the same without the waits", |run| {
                (run.thread_cpu - run.wait_cpu) / each
            })
            .ratios(1);
        table
            .row("whole process's CPU, ns a launch", |run| {
                run.process_cpu / each
            })
            .ratios(1);
        table.row("writer's CPU, ns a launch and kernel", |run| {
            run.writer_cpu / each
        });
        table.row("output, bytes a launch", |run| run.output_bytes / each);
        table.row("exit, ms", |run| run.exit / 1e6);
        Ok(())
    }

    fn graphs(&self) -> Outcome {
        let table = self.measure(
            "A graph of 1,000 kernels, 100 times",
            &self.both_sources(),
            GRAPHS,
            self.rounds,
        )?;
        table
            .row("µs a replay", |run| run.wall / 1e3 / GRAPHS.count as f64)
            .ratios(1);
        table
            .row("hipGraphLaunch's CPU, µs", |run| {
                (run.thread_cpu - run.wait_cpu) / 1e3 / GRAPHS.count as f64
            })
            .ratios(1);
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
            let table =
                self.measure(title, &contenders, Load { mode, count }, self.rounds.min(3))?;
            table.row("peak memory with the spool, MiB", Measurement::memory_mib);
            table.row("exit, ms", |run| run.exit / 1e6);
        }
        Ok(())
    }
}
