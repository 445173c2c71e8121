//! Output paths with rocprofv3's keys, such as `%hostname%/%rank%.perfetto-trace`.

use std::ffi::{CStr, OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use super::Lookup;
use super::rank::{Job, is_rank_variable};
use crate::config::spelling;

/// A file name has at most 255 bytes, and a command line may have many more.
const MAX_COMMAND_BYTES: usize = 128;

#[derive(Clone, Debug, PartialEq, Eq)]
enum TemplatePart {
    Byte(u8),
    Placeholder(Placeholder),
    Variable(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Placeholder {
    Host,
    Pid,
    Parent,
    Group,
    Session,
    Siblings,
    Rank,
    Size,
    Job,
    RankOrPid,
    Program,
    LaunchTime,
    Command,
    ProgramAndArguments,
    Arguments,
}

/// Each key's name, and its letter as in `%p`.
const KEYS: &[(&str, Option<u8>, Placeholder)] = &[
    ("hostname", Some(b'h'), Placeholder::Host),
    ("pid", Some(b'p'), Placeholder::Pid),
    ("ppid", None, Placeholder::Parent),
    ("pgid", None, Placeholder::Group),
    ("psid", None, Placeholder::Session),
    ("psize", None, Placeholder::Siblings),
    ("rank", Some(b'r'), Placeholder::Rank),
    ("size", Some(b's'), Placeholder::Size),
    ("job", Some(b'j'), Placeholder::Job),
    ("nid", None, Placeholder::RankOrPid),
    ("tag", None, Placeholder::Program),
    ("launch_time", None, Placeholder::LaunchTime),
    ("argv", None, Placeholder::Command),
    ("argt", None, Placeholder::ProgramAndArguments),
    ("args", None, Placeholder::Arguments),
];

#[derive(Clone, Debug)]
pub(super) struct Template(Vec<TemplatePart>);

/// What the keys stand for.
pub(super) struct Facts<'a> {
    pub(super) job: Option<Job>,
    pub(super) command: &'a [OsString],
    pub(super) lookup: Lookup<'a>,
}

impl Template {
    pub(super) fn parse(path: &OsStr) -> Result<Self, String> {
        let mut parts = Vec::new();
        let mut rest = path.as_bytes();
        while let Some((&byte, after)) = rest.split_first() {
            let (part, length) = match byte {
                b'%' => parse_key(after)?,
                _ => (TemplatePart::Byte(byte), 0),
            };
            parts.push(part);
            rest = &after[length..];
        }
        Ok(Self(parts))
    }

    pub(super) fn uses_rank(&self) -> bool {
        self.0
            .contains(&TemplatePart::Placeholder(Placeholder::Rank))
    }

    /// Whether it is sure to give each rank a path of its own. Two hosts may have equal pids.
    pub(super) fn differs_by_rank(parts: &[&Self]) -> bool {
        let all = || parts.iter().flat_map(|template| &template.0);
        let has = |key| all().any(|part| *part == TemplatePart::Placeholder(key));
        has(Placeholder::Rank)
            || has(Placeholder::RankOrPid)
            || (has(Placeholder::Pid) && has(Placeholder::Host))
            || all()
                .any(|part| matches!(part, TemplatePart::Variable(name) if is_rank_variable(name)))
    }

    pub(super) fn has_key_in_folder(&self) -> bool {
        let mut from_first_key = self
            .0
            .iter()
            .skip_while(|part| matches!(part, TemplatePart::Byte(_)));
        from_first_key.any(|part| *part == TemplatePart::Byte(b'/'))
    }

    /// A key's value is not expanded again, and its slashes are replaced.
    pub(super) fn expand(&self, facts: &Facts) -> Result<PathBuf, String> {
        let mut path = Vec::new();
        for part in &self.0 {
            match part {
                TemplatePart::Byte(byte) => path.push(*byte),
                TemplatePart::Placeholder(key) => {
                    path.extend(as_name(facts.value(*key).as_bytes()))
                }
                TemplatePart::Variable(name) => {
                    let value = ((facts.lookup)(name).filter(|value| !value.is_empty()))
                        .ok_or_else(|| format!("the output path needs {name}, which is not set"))?;
                    path.extend(as_name(value.as_bytes()));
                }
            }
        }
        if path.starts_with(b"/") && self.0.first() != Some(&TemplatePart::Byte(b'/')) {
            path.insert(0, b'.');
        }
        Ok(OsString::from_vec(path).into())
    }
}

/// Reads what follows a `%`, and says how long that is.
fn parse_key(text: &[u8]) -> Result<(TemplatePart, usize), String> {
    if text.starts_with(b"%") {
        return Ok((TemplatePart::Byte(b'%'), 1));
    }
    if let Some(inside) = (text.strip_prefix(b"env{")).or_else(|| text.strip_prefix(b"q{")) {
        let end = (inside
            .iter()
            .position(|byte| *byte == b'}')
            .filter(|end| *end > 0))
        .ok_or("expected a variable's name, as in %env{NAME}%")?;
        let name = String::from_utf8_lossy(&inside[..end]).into_owned();
        let length = text.len() - inside.len() + end + 1;
        let closer = usize::from(text.get(length) == Some(&b'%'));
        return Ok((TemplatePart::Variable(name), length + closer));
    }
    let is_in_word = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
    let word = String::from_utf8_lossy(&text[..text.iter().take_while(is_in_word).count()]);
    let is_closed = text.get(word.len()) == Some(&b'%');
    if let Some((name, _, key)) = KEYS.iter().find(|(name, ..)| *name == word) {
        return if is_closed {
            Ok((TemplatePart::Placeholder(*key), word.len() + 1))
        } else {
            Err(format!("%{name} lacks its second %"))
        };
    }
    if is_closed && text.iter().take(2).all(u8::is_ascii_alphabetic) {
        let names = KEYS.iter().map(|(name, ..)| *name);
        return Err(match spelling::nearest(&word, names) {
            Some(meant) => format!("%{word}% is not a key; did you mean %{meant}%?"),
            None => format!("%{word}% is not a key; write %% for a percent sign"),
        });
    }
    let short =
        (KEYS.iter()).find(|(_, letter, _)| letter.is_some() && letter.as_ref() == text.first());
    Ok(short.map_or((TemplatePart::Byte(b'%'), 0), |(.., key)| {
        (TemplatePart::Placeholder(*key), 1)
    }))
}

fn as_name(value: &[u8]) -> impl Iterator<Item = u8> {
    let is_dots = matches!(value, b"." | b"..");
    (value.iter()).map(move |&byte| if byte == b'/' || is_dots { b'_' } else { byte })
}

impl Facts<'_> {
    fn value(&self, key: Placeholder) -> OsString {
        let pid = std::process::id();
        let parent = std::os::unix::process::parent_id();
        let program = (self.command.first()).and_then(|path| Path::new(path).file_name());
        let whole = self.command.iter().map(OsString::as_os_str);
        let text = match key {
            Placeholder::Host => crate::sys::host_name(),
            Placeholder::Pid => pid.to_string(),
            Placeholder::Parent => parent.to_string(),
            // These two are 0 if the leader is outside our pid namespace, which rustix's `Pid` cannot be.
            // SAFETY: the call takes no pointers.
            Placeholder::Group => unsafe { libc::getpgrp() }.to_string(),
            // SAFETY: as above.
            Placeholder::Session => unsafe { libc::getsid(0) }.to_string(),
            Placeholder::Siblings => {
                std::fs::read_to_string(format!("/proc/{parent}/task/{parent}/children"))
                    .map_or(1, |list| list.split_whitespace().count().max(1))
                    .to_string()
            }
            Placeholder::Rank => self.job.map_or(0, |job| job.rank).to_string(),
            Placeholder::Size => self.job.and_then(|job| job.size).unwrap_or(1).to_string(),
            Placeholder::RankOrPid => self.job.map_or(pid, |job| job.rank).to_string(),
            Placeholder::Job => {
                let names = ["SLURM_JOB_ID", "PBS_JOBID", "FLUX_JOB_ID", "LSB_JOBID"];
                return names
                    .into_iter()
                    .find_map(self.lookup)
                    .unwrap_or("0".into());
            }
            Placeholder::LaunchTime => local_time().unwrap_or_else(|| "unknown".into()),
            Placeholder::Program => return program.unwrap_or_default().into(),
            Placeholder::Command => condensed(whole),
            Placeholder::ProgramAndArguments => condensed(program.into_iter().chain(whole.skip(1))),
            Placeholder::Arguments => condensed(whole.skip(1)),
        };
        text.into()
    }
}

fn condensed<'a>(words: impl Iterator<Item = &'a OsStr>) -> String {
    let trimmed = |word: &OsStr| {
        let word = word.to_string_lossy();
        (word.trim_start_matches(['.', '/'])).replace(char::is_whitespace, "_")
    };
    let mut line = words.map(trimmed).collect::<Vec<_>>().join("_");
    line.truncate(line.floor_char_boundary(MAX_COMMAND_BYTES));
    line
}

/// As in `2025-03-31_14.05`.
fn local_time() -> Option<String> {
    let mut text = [0u8; 32];
    let mut fields = std::mem::MaybeUninit::uninit();
    // SAFETY: each pointer is to enough room, and `fields` is read only once it is filled.
    unsafe {
        let now = libc::time(std::ptr::null_mut());
        let fields = libc::localtime_r(&now, fields.as_mut_ptr()).as_ref()?;
        libc::strftime(
            text.as_mut_ptr().cast(),
            text.len(),
            c"%F_%H.%M".as_ptr(),
            fields,
        );
    }
    Some(
        CStr::from_bytes_until_nul(&text)
            .ok()?
            .to_str()
            .ok()?
            .into(),
    )
}
