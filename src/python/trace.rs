//! The trace of `with rocfetto.trace(...)`.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use crate::capture::late::{self, Notes};
use crate::capture::options::{self, RunOptions, environment};
use crate::capture::{lock, role};
use crate::config::spelling;
use crate::tracer::{Target, Tracer};
use crate::writer::file::FileFormat;

/// The path has the place of these, and the others are for a launcher to act on.
const NO_OPTIONS: [&str; 5] = [
    "output",
    "output-directory",
    "output-format",
    "stats",
    "profile-mpi-ranks",
];

static TRACE: Mutex<Option<(Tracer, Notes, PathBuf)>> = Mutex::new(None);

/// `options` has a line `KEYWORD=VALUE` for each. Returns the lines to show to the user.
pub(super) fn start(path: &Path, options: &str) -> Result<Vec<String>, String> {
    let options = read_options(options)?;
    if role::is_tool() {
        let path = path.display();
        return Ok(vec![format!(
            "this process is traced already, so {path} is not written"
        )]);
    }
    if !matches!(FileFormat::of(path), Ok(FileFormat::Perfetto)) {
        return Err(format!(
            "{} would be a Perfetto trace; `rocfetto convert` makes other formats of that",
            path.display()
        ));
    }
    let mut warnings = options.warnings();
    warnings.extend(options.needing_a_launcher().map(String::from));
    warnings.extend(options.unseen_by_a_late_start());
    let (tracer, notes) = late::start(options, Target::Path(path.into()))?;
    *lock(&TRACE) = Some((
        tracer,
        notes,
        std::path::absolute(path).unwrap_or(path.into()),
    ));
    Ok(warnings)
}

fn read_options(lines: &str) -> Result<RunOptions, String> {
    let settings = || options::settings().filter(|it| !NO_OPTIONS.contains(&it.flag));
    let mut given = HashMap::new();
    for (keyword, value) in lines.lines().filter_map(|line| line.split_once('=')) {
        let flag = keyword.replace('_', "-");
        let Some(setting) = settings().find(|it| it.flag == flag) else {
            return Err(
                match spelling::nearest(&flag, settings().map(|it| it.flag)) {
                    Some(meant) => format!(
                        "there is no option {keyword}; did you mean {}?",
                        meant.replace('-', "_")
                    ),
                    None => format!("there is no option {keyword}; see `rocfetto run --help`"),
                },
            );
        };
        given.insert(setting.variable(), OsString::from(value));
    }
    RunOptions::read(|name| given.get(name).cloned().or_else(|| environment(name))).map_err(|bad| {
        match given.contains_key(&bad.setting.variable()) {
            true => format!(
                "{}={}: {}",
                bad.setting.flag.replace('-', "_"),
                bad.value.display(),
                bad.reason
            ),
            false => bad.to_string(),
        }
    })
}

/// Returns the lines to show to the user.
pub(super) fn finish() -> Result<Vec<String>, String> {
    let Some((tracer, notes, path)) = lock(&TRACE).take() else {
        return Ok(Vec::new());
    };
    // A forked child leaves the block too, but the trace is its parent's.
    if !tracer.recorder().spool.is_accepting() {
        return Ok(Vec::new());
    }
    match tracer.end().map_err(|error| error.to_string())? {
        (_, Some(error)) => Err(format!("cannot write {}: {error}", path.display())),
        (ending, None) => {
            let wrote = ending.kept.describe(&path, &ending.report);
            Ok(notes.take().into_iter().chain([wrote]).collect())
        }
    }
}
