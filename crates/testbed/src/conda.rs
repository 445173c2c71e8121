//! Environments from conda-forge.

use crate::cache;
use crate::host::{find_program, run_tool};
use std::path::PathBuf;
use std::process::Command;

pub(crate) fn installer() -> Option<PathBuf> {
    ["micromamba", "mamba", "conda"]
        .into_iter()
        .find_map(find_program)
}

/// The cache's folder `name`, with these packages, such as `sysroot_linux-64=2.28`.
pub fn conda(name: &str, packages: &[&str]) -> PathBuf {
    cache::folder(name, |root| {
        let installer = installer()
            .unwrap_or_else(|| panic!("{name} comes from conda-forge: install micromamba"));
        cache::announce(format_args!("fetching {name} into {}", root.display()));
        let mut create = Command::new(installer);
        create.args(["create", "-y", "-q", "-c", "conda-forge", "-p"]);
        run_tool(create.arg(root).args(packages));
    })
}

/// The `python` of an environment with a CPU build of PyTorch, which takes 1 GB.
pub fn pytorch() -> PathBuf {
    conda("pytorch-cpu", &["pytorch=*=cpu_generic*", "python=3.12"]).join("bin/python")
}
