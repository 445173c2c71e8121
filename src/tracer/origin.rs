//! What a trace says of the process that recorded it.

use std::ffi::OsStr;

use crate::event::Process;
use crate::perfetto::chunk;
use crate::sys::{self, clock};
use crate::timeline::Origin;

/// The process's name and its command line are each cut to this, so that they fit into the spool.
const MAX_BYTES: usize = 4096;

pub(super) fn of_this_process(name: Option<&str>, rank: Option<u32>, correct_skew: bool) -> Origin {
    let line = sys::command_line().join(OsStr::new("\0"));
    // A program that has set its own title leaves zeros after it.
    let command: Vec<_> = (cut(&line.to_string_lossy())
        .trim_end_matches('\0')
        .split('\0'))
    .map(str::to_owned)
    .collect();
    let name = match (name, rank) {
        (Some(name), _) => cut(name).into(),
        (None, Some(rank)) => format!("{} (rank {rank})", program_name(&command)),
        (None, None) => program_name(&command),
    };
    let process = Process {
        pid: std::process::id(),
        command,
        host: sys::host_name(),
        rank,
        realtime_offset: clock::realtime_offset(),
    };
    Origin {
        name,
        process,
        first_id: chunk::random(),
        correct_skew,
    }
}

fn cut(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_BYTES)]
}

/// The program's file name, and for Python its script or module, since every worker is `python`.
fn program_name(command: &[String]) -> String {
    let mut words = command
        .iter()
        .map(|word| word.rsplit('/').next().unwrap_or(word));
    let mut program = words.next().unwrap_or_default();
    if program.starts_with("ld-linux") {
        // The loader's options that matter here each take a value.
        while let Some(word) = words.next() {
            program = word;
            if !word.starts_with("--") || words.next().is_none() {
                break;
            }
        }
    }
    match python_script(words).filter(|_| program.starts_with("python")) {
        Some(script) => format!("{program} {script}"),
        None => program.into(),
    }
}

fn python_script<'a>(mut arguments: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    loop {
        match arguments.next()? {
            "-c" => return None,
            "-W" | "-X" => {
                arguments.next();
            }
            option if option.starts_with('-') => {}
            script => return Some(script),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_process_is_named_after_what_it_runs() {
        let name = |line: &str| {
            super::program_name(&line.split(' ').map(str::to_owned).collect::<Vec<_>>())
        };
        assert_eq!(name("./build/solver -n 4 input"), "solver");
        assert_eq!(
            name("/usr/bin/python3 -u jobs/train.py --fast"),
            "python3 train.py"
        );
        assert_eq!(name("python -m vllm serve"), "python vllm");
        assert_eq!(name("python -W ignore -X dev a.py"), "python a.py");
        assert_eq!(name("python -c import"), "python");
        assert_eq!(
            name("/lib/ld-linux-x86-64.so.2 --library-path /opt/lib /bin/clinfo -l"),
            "clinfo"
        );
    }
}
