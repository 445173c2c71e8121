//! Lays out a prefix around a command, and packs it as an archive and as a wheel.

use super::{VERSION, glibc, release_name};
use crate::{Outcome, about};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use testbed::{require, run_tool, workspace};

pub(super) const COMMAND: &str = "bin/rocfetto";
/// Where the command looks for it; see `src/cli/tool_library.rs`.
pub(super) const LIBRARY: &str = "lib/rocfetto/librocfetto.so";

/// Where each shell looks under a prefix.
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/rocfetto"),
    ("fish", "share/fish/vendor_completions.d/rocfetto.fish"),
    ("zsh", "share/zsh/site-functions/_rocfetto"),
];

/// The files in `packaging`, and where a build system looks for each under a prefix.
const PACKAGE_FILES: [(&str, &str); 3] = [
    ("rocfetto.pc", "lib/pkgconfig"),
    ("rocfetto-config.cmake", "lib/cmake/rocfetto"),
    ("rocfetto-config-version.cmake", "lib/cmake/rocfetto"),
];
const PYTHON_FILES: [&str; 4] = ["__init__.py", "_install.py", "_native.pyi", "py.typed"];

const WHEEL_TOOL: &[&str] = &["wheel==0.45.1"];

pub(super) struct Release {
    pub(super) archive: PathBuf,
    pub(super) wheel: PathBuf,
    /// The minor number of the oldest glibc that it promises to run on.
    pub(super) glibc: u32,
}

/// The results, and the files on the way to them, go into the empty folder `scratch`.
pub(super) fn pack(command: &Path, scratch: &Path) -> Result<Release, String> {
    let prefix = scratch.join(release_name());
    lay_out(command, &prefix, scratch)?;
    let needed = [COMMAND, LIBRARY].map(|file| glibc::needed_by(&prefix.join(file)));
    let glibc = needed.into_iter().fold(glibc::OLDEST, u32::max);
    let archive = archive(scratch);
    let wheel = wheel(&prefix, glibc, scratch)?;
    Ok(Release {
        archive,
        wheel,
        glibc,
    })
}

fn lay_out(command: &Path, prefix: &Path, scratch: &Path) -> Outcome {
    copy(command, &prefix.join(COMMAND))?;
    run_tool(Command::new(require("strip", "binutils")).arg(prefix.join(COMMAND)));
    let ask = |arguments: &[&str]| {
        let mut command = Command::new(prefix.join(COMMAND));
        run_tool(command.args(arguments).env("XDG_CACHE_HOME", scratch))
    };
    // The command accepts only the very library that it carries, so that one is not stripped.
    copy(
        ask(&["lib-path"]).trim_end().as_ref(),
        &prefix.join(LIBRARY),
    )?;
    for (shell, file) in COMPLETIONS {
        write(&prefix.join(file), &ask(&["completions", shell]))?;
    }
    for (file, folder) in PACKAGE_FILES {
        let source = workspace().join("packaging").join(file);
        let text = fs::read_to_string(&source).map_err(about(&source))?;
        write(
            &prefix.join(folder).join(file),
            &text.replace("@VERSION@", VERSION),
        )?;
    }
    let docs = "share/doc/rocfetto";
    let data = "share/rocfetto";
    for (source, folder) in [
        ("include", ""),
        ("LICENSE", docs),
        ("README.md", docs),
        ("docs", docs),
        ("perfetto-configs", data),
    ] {
        copy(&workspace().join(source), &prefix.join(folder).join(source))?;
    }
    Ok(())
}

fn archive(scratch: &Path) -> PathBuf {
    let archive = scratch.join(release_name() + ".tar.gz");
    let mut tar = Command::new(require("tar", "tar"));
    tar.current_dir(scratch)
        .args(["--sort=name", "--owner=0", "--group=0", "--numeric-owner"])
        .args(["--mode=u+w,go-w,a+rX", "--create", "--gzip", "--file"]);
    run_tool(tar.arg(&archive).arg(release_name()));
    archive
}

/// pip puts `scripts` into an environment's `bin`, and `data` at its root, which gives the
/// archive's layout. No Python runs when the command does.
fn wheel(prefix: &Path, glibc: u32, scratch: &Path) -> Result<PathBuf, String> {
    let root = scratch.join("wheel");
    let data = root.join(format!("rocfetto-{VERSION}.data"));
    for (source, place) in [
        ("bin", "scripts"),
        ("include", "data/include"),
        ("lib", "data/lib"),
        ("share", "data/share"),
    ] {
        copy(&prefix.join(source), &data.join(place))?;
    }

    for file in PYTHON_FILES {
        copy(
            &workspace().join("python/rocfetto").join(file),
            &root.join("rocfetto").join(file),
        )?;
    }

    let info = root.join(format!("rocfetto-{VERSION}.dist-info"));
    let tag = format!("py3-none-manylinux_2_{glibc}_x86_64");
    let readme = workspace().join("README.md");
    let readme = fs::read_to_string(&readme).map_err(about(&readme))?;
    let licence = env!("CARGO_PKG_LICENSE");
    let metadata = format!(
        "Metadata-Version: 2.4\n\
         Name: rocfetto\n\
         Version: {VERSION}\n\
         Summary: A tracer for ROCm programs that streams Perfetto traces\n\
         License-Expression: {licence}\n\
         License-File: LICENSE\n\
         Description-Content-Type: text/markdown\n\n\
         {readme}"
    );
    write(&info.join("METADATA"), &metadata)?;
    write(
        &info.join("WHEEL"),
        &format!("Wheel-Version: 1.0\nGenerator: xtask\nRoot-Is-Purelib: false\nTag: {tag}\n"),
    )?;
    copy(&workspace().join("LICENSE"), &info.join("licenses/LICENSE"))?;

    let mut python = Command::new(testbed::python(WHEEL_TOOL));
    python.args(["-m", "wheel", "pack", "--dest-dir"]);
    run_tool(python.arg(scratch).arg(root));
    Ok(scratch.join(format!("rocfetto-{VERSION}-{tag}.whl")))
}

fn make_parent(path: &Path) -> Outcome {
    let parent = path.parent().unwrap_or(path);
    fs::create_dir_all(parent).map_err(about(parent))
}

fn write(path: &Path, text: &str) -> Outcome {
    make_parent(path)?;
    fs::write(path, text).map_err(about(path))
}

/// Copies a file, or a folder with all that is in it.
pub(super) fn copy(from: &Path, to: &Path) -> Outcome {
    make_parent(to)?;
    if !from.is_dir() {
        let failed = |error| {
            format!(
                "cannot copy {} to {}: {error}",
                from.display(),
                to.display()
            )
        };
        return fs::copy(from, to).map(drop).map_err(failed);
    }
    for entry in fs::read_dir(from).map_err(about(from))? {
        let name = entry.map_err(about(from))?.file_name();
        copy(&from.join(&name), &to.join(&name))?;
    }
    Ok(())
}
