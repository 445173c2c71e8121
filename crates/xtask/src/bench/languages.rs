//! What a slice costs from Rust and from C, and a range from Python, with the release installed.

use std::ffi::OsString;

use testbed::{Run, require, workspace};

use super::Bench;
use super::table::Table;
use crate::Outcome;

impl Bench {
    pub(super) fn languages(&self) -> Outcome {
        let mut rust = crate::on_package("build", "benches/api");
        crate::run(rust.args(["--release", "--no-default-features"]))?;
        let run = Run::new();
        let prefix = crate::dist::install(&self.rocfetto, &run)?;
        let library = prefix.join("lib/rocfetto");
        let source = |name| workspace().join("benches/languages").join(name);
        (run.command_without_gpu(require("cc", "gcc")))
            .args(["-O2", "-o", "slice", "-I"])
            .args([
                prefix.join("include"),
                source("slice.c"),
                library.join("librocfetto.so"),
            ])
            .arg(format!("-Wl,-rpath,{}", library.display()))
            .succeeds();

        let python = [prefix.join("bin/python").into(), source("ranges.py").into()];
        let contenders: [(&str, Vec<OsString>); 4] = [
            (
                "Rust",
                vec![
                    crate::target_dir().join("release/api-bench").into(),
                    "rocfetto".into(),
                ],
            ),
            ("C", vec![run.path("slice").into(), "trace".into()]),
            ("Python", [&python[..], &["trace".into()]].concat()),
            ("Python, no trace", python.into()),
        ];
        let columns = super::interleave(&contenders, self.rounds, |(name, words)| {
            let mut command = run.command_without_gpu(&words[0]);
            let said = command
                .args(&words[1..])
                .env_remove("ROCFETTO_SPOOL_DIR")
                .succeeds()
                .stdout;
            let first = said.lines().next().and_then(|line| line.parse().ok());
            first.ok_or(format!("{name} printed {said:?}"))
        })?;
        let names = contenders.iter().map(|&(name, _)| name);
        (Table::start("One slice or range", names, columns))
            .row("caller's CPU, ns", |nanos| *nanos)
            .ratios(0);
        Ok(())
    }
}
