//! What a task needs of the machine, checked before it starts.

use std::process::Command;

use crate::apt;
use crate::host::{find_program, try_tool};

/// One thing that a task needs.
pub struct Need {
    what: &'static str,
    is_met: fn() -> bool,
    /// The Debian package that has it, if a new enough one does.
    package: Option<&'static str>,
}

macro_rules! program {
    ($name:literal, $package:literal) => {
        Need {
            what: $name,
            is_met: || find_program($name).is_some(),
            package: Some($package),
        }
    };
}

fn succeeds(program: &str, arguments: &[&str]) -> bool {
    try_tool(Command::new(program).args(arguments)).is_ok()
}

/// To build Rust.
pub const LINKER: &[Need] = &[program!("cc", "gcc")];

/// To fetch ROCm from Debian, and compile programs for it.
pub const ROCM: &[Need] = &[
    program!("apt-get", "apt"),
    program!("dpkg-deb", "dpkg"),
    program!("clang++-22", "clang-22"),
    program!("ld.lld-22", "lld-22"),
    program!("clang-offload-bundler-22", "clang-tools-22"),
    Need {
        what: "a Debian mirror: on Debian run `apt-get update`, and elsewhere put a mirror's address in ROCFETTO_TEST_DEBIAN_MIRROR",
        is_met: || apt::mirror().is_some(),
        package: None,
    },
    Need {
        what: "Debian's archive keys",
        is_met: || std::path::Path::new(apt::KEYRING).exists(),
        package: Some("debian-archive-keyring"),
    },
];

/// For the tests, beyond [`ROCM`].
pub const TESTS: &[Need] = &[
    program!("nm", "binutils"),
    program!("llvm-offload-binary-22", "llvm-22"),
    program!("mpirun", "openmpi-bin"),
    program!("unshare", "util-linux"),
    program!("python3", "python3"),
    Need {
        what: "Python's pip",
        is_met: || succeeds("python3", &["-c", "import pip"]),
        package: Some("python3-pip"),
    },
    Need {
        what: "Python's venv",
        is_met: || succeeds("python3", &["-c", "import ensurepip"]),
        package: Some("python3-venv"),
    },
    Need {
        what: "Node.js 20 or later",
        is_met: || {
            succeeds(
                "node",
                &[
                    "-e",
                    "process.exit(+(parseInt(process.versions.node) < 20))",
                ],
            )
        },
        package: None,
    },
    program!("npm", "npm"),
    Need {
        what: "Chromium, on PATH or in CHROMIUM",
        is_met: || {
            let names = ["chromium", "chromium-browser", "google-chrome"];
            std::env::var_os("CHROMIUM").is_some()
                || names.into_iter().any(|name| find_program(name).is_some())
        },
        package: Some("chromium"),
    },
    Need {
        what: "micromamba, mamba or conda",
        is_met: || crate::conda::installer().is_some(),
        package: None,
    },
];

/// As root on Debian, installs what packages can provide. An error names all that is missing.
pub fn check(lists: &[&[Need]]) -> Result<(), String> {
    let mut missing: Vec<_> = lists.iter().copied().flatten().collect();
    missing.retain(|need| !(need.is_met)());
    let packages: Vec<_> = missing.iter().filter_map(|need| need.package).collect();
    // Installing takes minutes, so it does not begin if the task would fail anyway.
    if packages.len() == missing.len() && apt::can_install() {
        apt::install(&packages);
        missing.retain(|need| !(need.is_met)());
    }
    if missing.is_empty() {
        return Ok(());
    }
    let mut message = String::from("this machine lacks:");
    for need in &missing {
        message += &format!("\n  {}", need.what);
    }
    let packages: Vec<_> = missing.iter().filter_map(|need| need.package).collect();
    if !packages.is_empty() {
        message += &format!("\nOn Debian: sudo apt-get install {}", packages.join(" "));
    }
    Err(message)
}

#[test]
fn all_that_is_missing_is_named_in_one_message() {
    let need = |what, is_met, package| Need {
        what,
        is_met,
        package,
    };
    let needs = [
        need("a hammer", || false, Some("tools")),
        need("a nail", || true, Some("nails")),
        need("a wall", || false, None),
    ];
    let expected =
        "this machine lacks:\n  a hammer\n  a wall\nOn Debian: sudo apt-get install tools";
    assert_eq!(check(&[&needs]), Err(expected.into()));
    assert_eq!(check(&[&needs[1..2]]), Ok(()));
}
