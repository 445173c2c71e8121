//! What is shipped, made from the command that the other tests use.

mod c_api;
mod header;
mod installed;
mod python;

use std::fs;
use std::path::{Path, PathBuf};

use testbed::Run;

const ROCFETTO: &str = env!("CARGO_BIN_EXE_rocfetto");
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The files in an archive, without its one top folder.
fn listing(run: &Run, archive: &Path) -> Vec<String> {
    let mut tar = run.command_without_gpu("tar");
    let listed = tar.arg("-tf").arg(archive).succeeds().stdout;
    let files = listed.lines().filter(|path| !path.ends_with('/'));
    let inner = |path: &str| path.split_once('/').unwrap().1.to_owned();
    files.map(inner).collect()
}

/// The task itself installs the archive and the wheel, and traces a program with each.
#[test]
fn the_crates_the_archive_and_the_wheel_work_and_hold_no_strays() {
    let run = Run::new();
    let results = &installed::get().results;
    assert_eq!(results.len(), 5, "{results:?}");
    assert!(results.iter().all(|file| file.is_file()));

    let archive = listing(&run, installed::get().result(".tar.gz"));
    for file in [
        "bin/rocfetto",
        "lib/rocfetto/librocfetto.so",
        "share/bash-completion/completions/rocfetto",
        "share/doc/rocfetto/LICENSE",
        "share/doc/rocfetto/README.md",
        "share/rocfetto/perfetto-configs/default.cfg",
    ] {
        assert!(archive.contains(&file.into()), "{file}: {archive:#?}");
    }

    for name in ["hsa-sys", "roctracer-sys", "rocfetto"] {
        let files = listing(
            &run,
            installed::get().result(&format!("/{name}-{VERSION}.crate")),
        );
        assert!(files.contains(&"LICENSE".into()) && files.contains(&"README.md".into()));
        let endings = [".rs", ".md", ".proto", ".cfg", "LICENSE", "_vcs_info.json"];
        let belongs = |file: &&String| {
            file.starts_with("Cargo.") || endings.iter().any(|ending| file.ends_with(ending))
        };
        assert_eq!(files.iter().find(|file| !belongs(file)), None);
    }
}

#[test]
fn only_the_commands_own_library_is_taken_from_beside_it() {
    let run = Run::new();
    for folder in ["bin", "lib/rocfetto"] {
        fs::create_dir_all(run.path(folder)).unwrap();
    }
    // A file that this process wrote could still be open in another test's forked child.
    let mut copy = run.command_without_gpu("cp");
    copy.args([ROCFETTO, "bin"]).succeeds();
    std::os::unix::fs::symlink("bin/rocfetto", run.path("link")).unwrap();
    let lib_path = || {
        let mut command = run.command_without_gpu(run.path("link"));
        command.env("XDG_CACHE_HOME", run.path("cache"));
        PathBuf::from(command.arg("lib-path").succeeds().stdout.trim_end())
    };

    let unpacked = lib_path();
    assert!(unpacked.starts_with(run.path("cache/rocfetto")));
    let library = fs::read(&unpacked).unwrap();
    let beside = run.write("lib/rocfetto/librocfetto.so", &library);
    assert_eq!(lib_path(), beside.canonicalize().unwrap());

    fs::write(&beside, &library[..library.len() - 1]).unwrap();
    assert_eq!(lib_path(), unpacked, "one that was cut short");

    // An ELF note of type 3 and owner GNU holds the build ID.
    let note = b"\x03\0\0\0GNU\0";
    let id = library.windows(note.len()).position(|bytes| bytes == note);
    let mut other_build = library;
    other_build[id.unwrap() + note.len()] ^= 1;
    fs::write(&beside, other_build).unwrap();
    assert_eq!(lib_path(), unpacked, "one from another build");
}

#[test]
fn the_lock_file_names_only_the_standard_registry() {
    let lock = fs::read_to_string(testbed::workspace().join("Cargo.lock")).unwrap();
    let mut sources = Vec::from_iter(lock.lines().filter(|line| line.starts_with("source")));
    sources.dedup();
    let standard = r#"source = "registry+https://github.com/rust-lang/crates.io-index""#;
    assert_eq!(sources, [standard]);
}
