//! `cargo xtask lint`

use crate::{Outcome, Task};
use std::ffi::OsStr;
use std::fs;
use std::process::Command;
use testbed::{cargo, require, run_tool, workspace};

pub(crate) const TASK: Task = Task {
    name: "lint",
    arguments: "[LANGUAGE...]",
    about: "check format and lints of rust, c, python, javascript and shell",
    run,
};

const PYTHON_TOOLS: &[&str] = &["ruff==0.17.8", "mypy==2.5.0"];

type Linter = fn() -> Vec<Command>;

/// The quick ones come first.
const LANGUAGES: &[(&str, Linter)] = &[
    ("c", c),
    ("shell", shell),
    ("python", python),
    ("javascript", javascript),
    ("rust", rust),
];

fn run(wanted: &[String]) -> Outcome {
    let names: Vec<_> = LANGUAGES.iter().map(|&(name, _)| name).collect();
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        return Err(format!(
            "no language '{unknown}'; there are {}",
            names.join(", ")
        ));
    }
    let mut failed = Vec::new();
    for &(name, linter) in LANGUAGES {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            eprintln!("xtask: linting {name}");
            let errors = linter()
                .into_iter()
                .filter_map(|mut check| crate::run(&mut check).err());
            failed.extend(errors.map(|error| format!("\n  {name}: {error}")));
        }
    }
    if wanted.is_empty() || wanted.iter().any(|wanted| wanted == "rust") {
        let circles = crate::imports::check(&sources(&["src/*.rs"])).err();
        failed.extend(circles.map(|error| format!("\n  rust: {error}")));
    }
    match failed.concat() {
        none if none.is_empty() => Ok(()),
        report => Err(format!("lints failed:{report}")),
    }
}

fn tool(program: impl AsRef<OsStr>, options: &[&str], files: &[String]) -> Command {
    let mut command = Command::new(program);
    command.current_dir(workspace()).args(options).args(files);
    command
}

/// The files that match git's `patterns`, whether committed yet or not.
fn sources(patterns: &[&str]) -> Vec<String> {
    let list = [
        "ls-files",
        "-z",
        "--cached",
        "--others",
        "--exclude-standard",
        "--",
    ];
    let listed = run_tool(tool(require("git", "git"), &list, &[]).args(patterns));
    let present = listed
        .split_terminator('\0')
        .filter(|file| workspace().join(file).exists());
    present.map(str::to_owned).collect()
}

fn rust() -> Vec<Command> {
    let mut checks = Vec::new();
    for package in [".", crate::CONFORMANCE, "fuzz"] {
        let mut format = crate::on_package("fmt", package);
        let mut clippy = crate::on_package("clippy", package);
        format.args(["--all", "--check"]);
        clippy.args([
            "--workspace",
            "--all-targets",
            "--all-features",
            "--",
            "-Dwarnings",
        ]);
        // Clippy links nothing, so the fuzzer's C++ need not be compiled.
        clippy.env("CUSTOM_LIBFUZZER_PATH", "./libunused.a");
        checks.extend([format, clippy]);
    }
    // Without its peers, one of which takes minutes to build.
    let [mut format, mut clippy] =
        ["fmt", "clippy"].map(|verb| crate::on_package(verb, "benches/api"));
    format.arg("--check");
    clippy.args(["--no-default-features", "--", "-Dwarnings"]);
    checks.extend([format, clippy]);
    // Embedders choose features, and each choice must build cleanly.
    for features in ["", "rocm", "read,tracing"] {
        let mut clippy = cargo();
        clippy.args([
            "clippy",
            "--no-default-features",
            "--features",
            features,
            "--",
            "-Dwarnings",
        ]);
        checks.push(clippy);
    }
    let mut docs = cargo();
    docs.args([
        "doc",
        "--no-deps",
        "--no-default-features",
        "--features=read,rocm,tracing",
    ])
    .env("RUSTDOCFLAGS", "-Dwarnings");
    checks.push(docs);
    checks
}

/// The compiler's warnings are errors whenever the testbed builds one of these.
fn c() -> Vec<Command> {
    let files = sources(&["*.c", "*.cpp", "*.h", "*.hpp", "*.hip"]);
    vec![tool(
        require("clang-format-22", "clang-format-22"),
        &["--dry-run", "-Werror"],
        &files,
    )]
}

fn shell() -> Vec<Command> {
    vec![tool(
        require("shellcheck", "shellcheck"),
        &[],
        &sources(&["*.sh", ".ci/run"]),
    )]
}

fn python() -> Vec<Command> {
    let files = sources(&["*.py", "*.pyi"]);
    if files.is_empty() {
        return Vec::new();
    }
    let python = testbed::python(PYTHON_TOOLS);
    let ruff = |action: &[&str]| {
        let mut ruff = tool(python.with_file_name("ruff"), action, &files);
        ruff.args(["--no-cache", "--line-length=100", "--target-version=py310"]);
        ruff
    };
    let mut checks = vec![ruff(&["check"]), ruff(&["format", "--diff"])];
    // One run for each, as they are separate scripts and may share a name.
    for file in files
        .iter()
        .filter(|file| !file.split('/').any(|folder| folder == "tests"))
    {
        let options = [
            "--strict",
            "--ignore-missing-imports",
            "--cache-dir=target/mypy",
            file,
        ];
        checks.push(tool(python.with_file_name("mypy"), &options, &[]));
    }
    checks
}

fn javascript() -> Vec<Command> {
    let folder = workspace().join("tools/perfetto");
    require("node", "nodejs");
    let npm = |arguments: &[&str]| {
        let mut npm = Command::new(require("npm", "npm"));
        npm.current_dir(&folder).args(arguments);
        npm
    };
    let modified = |file| {
        fs::metadata(folder.join(file))
            .and_then(|file| file.modified())
            .ok()
    };
    if modified("node_modules/.package-lock.json") < modified("package-lock.json") {
        run_tool(&mut npm(&[
            "ci",
            "--ignore-scripts",
            "--no-audit",
            "--no-fund",
        ]));
    }
    vec![
        npm(&["run", "--silent", "types"]),
        npm(&["run", "--silent", "lint"]),
    ]
}
