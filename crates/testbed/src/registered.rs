//! ROCr and HIP with rocprofiler-register, as AMD builds them and Debian does not.

use crate::apt::Sysroot;
use crate::host::{require, run_tool, workspace};
use crate::{OrFail, Rocm, cache};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The folder that each source is unpacked to, and a package that Debian builds from it.
const SOURCES: [(&str, &str); 2] = [("rocr", "libhsa-runtime64-1"), ("hip", "libamdhip64-6")];
const HEADERS: &[&str] = &[
    "librocprofiler-register-0-dev",
    "libamd-comgr-dev",
    "libdrm-dev",
    "libelf-dev",
    "libnuma-dev",
    "libgl-dev",
    "libglx-dev",
    "libegl-dev",
    "mesa-common-dev",
    "libx11-dev",
    "x11proto-dev",
];
const REGISTER: &str = "librocprofiler-register.so";

/// The folder of the two libraries. Building them takes minutes.
pub(crate) fn libraries() -> PathBuf {
    cache::folder("rocm-6.4-registered", |out| {
        let debian = Rocm::V6_4.with_packages(&["librocprofiler-register-0"]);
        Rocm::V6_4.prepare();
        require("llvm-objcopy-22", "llvm-22");
        require("xxd", "xxd");
        let sysroot = Sysroot {
            name: "rocm-6.4-headers".into(),
            suite: "sid",
            has_sources: true,
        };
        sysroot.add(&[], HEADERS);
        let build = out.join("build");
        for (folder, package) in SOURCES {
            sysroot.unpack_source(package, &build.join(folder));
        }
        let register = Rocm::V6_4.libraries().join(format!("{REGISTER}.0"));
        std::os::unix::fs::symlink(register, out.join(REGISTER)).or_fail(out);

        cache::announce(format_args!("building ROCm with rocprofiler-register"));
        let variable = |name, path: &Path| format!("{name}={}", path.display());
        let jobs = std::thread::available_parallelism().map_or(1, usize::from);
        run_tool(
            Command::new(require("make", "make"))
                .current_dir(&build)
                .args(["--silent", &format!("--jobs={jobs}"), "--file"])
                .arg(workspace().join("crates/testbed/registered.mk"))
                .arg(variable("OUT", out))
                .arg(variable("HEADERS", &sysroot.root().join("usr/include")))
                .arg(variable("DEBIAN", &debian.join("usr"))),
        );
        fs::remove_dir_all(&build).or_fail(&build);
    })
}
