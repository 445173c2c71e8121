//! The oldest C library that a release runs on: that of RHEL 8, which many clusters have.

use crate::TARGET;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use testbed::{require, run_tool, workspace};

/// The minor number of a glibc 2.
pub(super) const OLDEST: u32 = 28;

pub(super) struct OldGlibc {
    sysroot: PathBuf,
    /// A `libgcc_s` that needs no newer glibc, as the host's does.
    libgcc: PathBuf,
}

impl OldGlibc {
    pub(super) fn fetch() -> Self {
        let package = format!("sysroot_linux-64=2.{OLDEST}");
        let root = testbed::conda(&format!("glibc-2.{OLDEST}"), &[&package, "libgcc"]);
        Self {
            sysroot: root.join("x86_64-conda-linux-gnu/sysroot"),
            libgcc: root.join("lib"),
        }
    }

    /// What makes a C compiler link against it. Debian's look in the host's folders in spite of
    /// `--sysroot`, so its folders are named too.
    pub(super) fn link_options(&self) -> [String; 5] {
        let sysroot = self.sysroot.display();
        let libgcc = self.libgcc.display();
        [
            format!("-Wl,--sysroot={sysroot}"),
            format!("-B{sysroot}/usr/lib64"),
            format!("-L{sysroot}/usr/lib64"),
            format!("-L{sysroot}/lib64"),
            format!("-L{libgcc}"),
        ]
    }

    /// An optimised `cargo build` that links against it. Returns the folder of the results.
    pub(super) fn build(&self, selection: &[&str]) -> Result<PathBuf, String> {
        let links = self.link_options();
        let mut flags = Vec::from(links.map(|option| format!("-Clink-arg={option}")));
        // Panic messages would otherwise name the builder's folders.
        let home = std::env::home_dir().map(|home| home.join(".cargo"));
        let cargo_home = std::env::var_os("CARGO_HOME").map(PathBuf::from).or(home);
        let remap = |(from, to): (&Path, _)| format!("--remap-path-prefix={}={to}", from.display());
        flags.push(remap((workspace(), "rocfetto")));
        flags.extend(cargo_home.map(|home| remap((&home.join("registry/src"), "crates"))));

        let folder = crate::target_dir().join("old-glibc");
        let mut cargo = testbed::cargo();
        cargo
            .args(["build", "--release", "--locked", "--target", TARGET])
            .args(selection)
            .arg("--target-dir")
            .arg(&folder)
            // SQLite is C, and newer headers would make it call newer functions.
            .env("CFLAGS", format!("--sysroot={}", self.sysroot.display()))
            .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
        crate::run(&mut cargo)?;
        Ok(folder.join(TARGET).join("release"))
    }

    /// The command line that runs a program on it, with a further folder of libraries.
    pub(super) fn wrap(&self, program: &Path, libraries: &Path) -> [OsString; 4] {
        let own = self.sysroot.join("lib64");
        let path = [&own, &self.libgcc, libraries].map(Path::as_os_str);
        [
            own.join("ld-linux-x86-64.so.2").into(),
            "--library-path".into(),
            path.join(":".as_ref()),
            program.into(),
        ]
    }
}

/// The newest glibc whose symbols a file names, as a minor number.
pub(super) fn needed_by(file: &Path) -> u32 {
    let mut readelf = Command::new(require("readelf", "binutils"));
    let listing = run_tool(readelf.args(["--version-info", "--wide"]).arg(file));
    let minor = |rest: &str| {
        rest.split(|c: char| !c.is_ascii_digit())
            .next()?
            .parse()
            .ok()
    };
    let versions = listing.split("GLIBC_2.").skip(1).filter_map(minor);
    versions.max().unwrap_or(0)
}
