//! Debian packages: installed on the host, or unpacked from another suite into a folder.

use crate::host::{find_program, run_tool, try_tool};
use crate::{OrFail, cache};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Only Debian's own apt trusts these by itself.
pub(crate) const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// Installs Debian packages on this machine, if they are missing. That takes root; anyone else is
/// told the command to run.
pub(crate) fn install(packages: &[&str]) {
    if packages.iter().all(|package| is_installed(package)) {
        return;
    }
    let names = packages.join(" ");
    assert!(
        find_program("apt-get").is_some(),
        "install your system's equivalent of Debian's {names}"
    );
    assert!(
        is_root(),
        "packages are missing; run: sudo apt-get install {names}"
    );
    let _lock = cache::lock("host-apt");
    if packages.iter().all(|package| is_installed(package)) {
        return;
    }
    cache::announce(format_args!("installing {names}"));
    let install = || {
        let options = [
            "install",
            "-y",
            "--no-install-recommends",
            "-oDPkg::Lock::Timeout=600",
        ];
        try_tool(apt_get().args(options).args(packages))
    };
    // The package lists may be missing or stale.
    if let Err(report) =
        install().or_else(|_| try_tool(apt_get().arg("update")).and_then(|_| install()))
    {
        panic!("cannot install {names}; install them by other means.\n{report}");
    }
}

fn is_installed(package: &str) -> bool {
    let status = try_tool(Command::new("dpkg-query").args(["-Wf", "${db:Status-Status}", package]));
    status.is_ok_and(|status| status == "installed")
}

pub(crate) fn can_install() -> bool {
    is_root() && find_program("apt-get").is_some()
}

fn is_root() -> bool {
    // SAFETY: `geteuid` has no preconditions.
    unsafe { libc::geteuid() == 0 }
}

fn apt_get() -> Command {
    let mut command = Command::new("apt-get");
    command.arg("-qq").env("DEBIAN_FRONTEND", "noninteractive");
    command
}

/// The address of the Debian mirror that the user has named, or that this machine uses.
pub(crate) fn mirror() -> Option<String> {
    let named = std::env::var("ROCFETTO_TEST_DEBIAN_MIRROR").ok();
    if let Some(named) = named.filter(|address| !address.is_empty()) {
        return Some(named);
    }
    let find = || {
        let query = ["indextargets", "--format", "$(REPO_URI)", "Label: Debian"];
        let listed = try_tool(Command::new("apt-get").args(query)).ok()?;
        listed.lines().min().map(str::to_owned)
    };
    let _lock = cache::lock("host-apt");
    if find().is_none() && can_install() {
        try_tool(apt_get().arg("update")).ok()?;
    }
    find()
}

/// A folder of packages from one Debian suite, with an apt state of its own. It needs no root.
pub(crate) struct Sysroot {
    pub name: String,
    pub suite: &'static str,
    pub has_sources: bool,
}

impl Sysroot {
    pub fn root(&self) -> PathBuf {
        cache::cache().join(&self.name)
    }

    fn state(&self) -> PathBuf {
        cache::cache().join(format!("{}.apt", self.name))
    }

    /// Adds `packages` with all that they depend on, and `alone` without.
    pub fn add(&self, packages: &[&str], alone: &[&str]) {
        cache::once(
            &format!("{}-{}", self.name, cache::digest((packages, alone))),
            || {
                let _lock = cache::lock(&self.name);
                cache::announce(format_args!(
                    "fetching {} into {}",
                    [packages, alone].concat().join(" "),
                    self.root().display()
                ));
                // Lists are renewed only if they no longer work, so that versions keep matching.
                let outcome = self.download(packages, alone).or_else(|_| {
                    self.update()?;
                    self.download(packages, alone)
                });
                if let Err(report) = outcome {
                    panic!(
                        "cannot fetch {} from Debian {}.\n{report}",
                        self.name, self.suite
                    );
                }
                self.unpack();
            },
        );
    }

    /// Unpacks the upstream source of `package`, without Debian's changes. Call `add` first.
    pub fn unpack_source(&self, package: &str, folder: &Path) {
        let downloads = folder.with_extension("downloads");
        for new in [folder, &downloads] {
            fs::create_dir_all(new).or_fail(new);
        }
        // A mirror may lack Debian's own files, and apt then fails after it has fetched the rest.
        let mut fetch = self.apt_get();
        fetch.args(["source", "--download-only", package]);
        let report = try_tool(fetch.current_dir(&downloads));
        let archive = entries(&downloads)
            .find(|path| path.to_string_lossy().contains(".orig.tar."))
            .unwrap_or_else(|| panic!("cannot fetch the source of {package}: {report:?}"));
        let mut tar = Command::new("tar");
        tar.args(["--strip-components=1", "-xf"]).arg(archive);
        run_tool(tar.current_dir(folder));
    }

    fn apt_get(&self) -> Command {
        let mut command = apt_get();
        for (option, name) in [
            ("Dir::Etc::SourceList", "sources.list"),
            ("Dir::Etc::SourceParts", "sources.list.d"),
            ("Dir::Cache", "cache"),
            ("Dir::State::Lists", "lists"),
            ("Dir::State::Status", "status"),
        ] {
            command.arg(format!("-o{option}={}", self.state().join(name).display()));
        }
        if is_root() {
            command.arg("-oAPT::Sandbox::User=root"); // apt's own user cannot enter the cache.
        }
        command.args(["-t", self.suite]);
        command
    }

    fn update(&self) -> Result<String, String> {
        let state = self.state();
        let mirror =
            mirror().ok_or("no Debian mirror is known; name one in ROCFETTO_TEST_DEBIAN_MIRROR")?;
        for folder in ["lists/partial", "cache/archives/partial", "sources.list.d"] {
            fs::create_dir_all(state.join(folder)).or_fail(&state);
        }
        // Experimental holds only what differs from sid.
        let suites = if self.suite == "trixie" {
            &["trixie"][..]
        } else {
            &["sid", "experimental"]
        };
        let line = |kind, suite| format!("{kind} [signed-by={KEYRING}] {mirror} {suite} main\n");
        let mut sources: String = suites.iter().map(|suite| line("deb", suite)).collect();
        if self.has_sources {
            sources += &line("deb-src", &self.suite);
        }
        fs::write(state.join("sources.list"), sources).or_fail(&state);
        fs::write(state.join("status"), "").or_fail(&state);
        try_tool(self.apt_get().arg("update"))
    }

    fn download(&self, packages: &[&str], alone: &[&str]) -> Result<(), String> {
        let options = [
            "install",
            "--download-only",
            "--no-install-recommends",
            "-y",
        ];
        try_tool(self.apt_get().args(options).args(packages))?;
        if !alone.is_empty() {
            let archives = self.state().join("cache/archives");
            try_tool(
                self.apt_get()
                    .arg("download")
                    .args(alone)
                    .current_dir(archives),
            )?;
        }
        Ok(())
    }

    /// Unpacks the archives that are new. They stay, so that apt does not fetch them again.
    fn unpack(&self) {
        let archives = self.state().join("cache/archives");
        let draft = self.state().join("draft");
        for archive in entries(&archives).filter(|path| path.extension() == Some("deb".as_ref())) {
            let unpacked = archive.with_extension("unpacked");
            if !unpacked.exists() {
                cache::remove(&draft);
                run_tool(
                    Command::new("dpkg-deb")
                        .arg("--extract")
                        .arg(&archive)
                        .arg(&draft),
                );
                move_missing(&draft, &self.root());
                fs::write(&unpacked, "").or_fail(&unpacked);
            }
        }
        cache::remove(&draft);
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let listed: Vec<_> = fs::read_dir(folder).or_fail(folder).collect();
    listed
        .into_iter()
        .map(move |entry| entry.or_fail(folder).path())
}

/// Merges one tree into another. Files that exist stay: a running test may be using them.
fn move_missing(from: &Path, to: &Path) {
    if to.symlink_metadata().is_err() {
        fs::rename(from, to).or_fail(to);
    } else if from.is_dir() && !from.is_symlink() {
        for entry in entries(from) {
            move_missing(
                &entry,
                &to.join(entry.file_name().expect("an entry has a name")),
            );
        }
    }
}
