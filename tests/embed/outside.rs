//! A crate outside the checkout, which depends on the library by git URL.

use std::fs;
use std::process::Command;

use testbed::{Perfetto, Run, run_tool, workspace};

#[test]
fn a_crate_elsewhere_builds_on_the_bare_library_and_runs() {
    let (run, cache) = (Run::new(), testbed::cache().join("outside"));
    fs::create_dir_all(&cache).unwrap();
    let turn = fs::File::create(cache.join("lock")).unwrap();
    turn.lock().unwrap();

    // A repository of the files as they are now, committed or not.
    let repository = cache.join("rocfetto.git");
    let git = |arguments: &[&str]| {
        let mut git = Command::new("git");
        git.env("GIT_DIR", &repository).current_dir(workspace());
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
        run_tool(git.args(["-c", "commit.gpgsign=false"]).args(arguments))
    };
    git(&["init", "--bare"]);
    git(&["--work-tree=.", "add", "--all"]);
    if !git(&["--work-tree=.", "diff", "--cached", "--name-only"]).is_empty() {
        git(&[
            "--work-tree=.",
            "commit",
            "--no-verify",
            "--message=Snapshot",
        ]);
    }

    let manifest = format!(
        r#"
        [package]
        name = "outside"
        edition = "2024"

        [dependencies]
        rocfetto = {{ git = "file://{}", default-features = false }}

        [profile.dev]
        debug = false
        incremental = false
        "#,
        repository.display()
    );
    run.write("Cargo.toml", manifest);
    fs::create_dir(run.path("src")).unwrap();
    run.write("src/main.rs", include_str!("../../examples/minimal.rs"));
    // With the checkout's versions, all that it needs has been downloaded already.
    fs::copy(workspace().join("Cargo.lock"), run.path("Cargo.lock")).unwrap();
    let cargo = |arguments: &[&str]| {
        let mut cargo = testbed::cargo();
        cargo.env("CARGO_TARGET_DIR", cache.join("target"));
        run_tool(cargo.current_dir(run.folder()).args(arguments))
    };
    assert!(cargo(&["run"]).contains("3 kernels"));
    let trace = Perfetto::load(run.path("minimal.perfetto-trace"));
    assert_eq!(trace.check().count("flow"), 3);

    let tree = cargo(&["tree", "--prefix=none"]);
    for unwanted in ["clap", "hsa-sys", "roctracer-sys", "prost", "tracing"] {
        assert!(
            !tree.lines().any(|line| line.starts_with(unwanted)),
            "{tree}"
        );
    }
}
