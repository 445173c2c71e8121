//! Users' text within a line of a dump.

use std::{fmt, io};

/// A dump is made in memory, and a small file can name one long string very often.
const MAX_BYTES: usize = 256 << 20;

pub(super) fn check_size(bytes: usize) -> io::Result<()> {
    if bytes > MAX_BYTES {
        let limit = MAX_BYTES >> 20;
        return Err(io::Error::new(
            io::ErrorKind::FileTooLarge,
            format!("the dump is larger than the limit of {limit} MiB; cut the trace first"),
        ));
    }
    Ok(())
}

/// Text in double quotes, on one line. `Debug` would do, but its escapes change with Rust's version.
pub(super) struct Quoted<'a>(pub(super) &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("\"")?;
        for letter in self.0.chars() {
            if letter.is_control() || matches!(letter, '"' | '\\' | '\u{2028}' | '\u{2029}') {
                letter.escape_default().fmt(f)?;
            } else {
                letter.fmt(f)?;
            }
        }
        f.write_str("\"")
    }
}

/// A name, in quotes unless it is one plain word.
pub(super) struct Word<'a>(pub(super) &'a str);

impl fmt::Display for Word<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_.:".contains(&byte);
        if !self.0.is_empty() && self.0.bytes().all(plain) {
            f.write_str(self.0)
        } else {
            Quoted(self.0).fmt(f)
        }
    }
}

/// Replaces `word` wherever it is not part of a longer word or number.
pub(super) fn replace_word(text: &str, word: &str, replacement: &str) -> String {
    let mut result = String::new();
    let mut done = 0;
    for (at, _) in text.match_indices(word).filter(|_| !word.is_empty()) {
        let before = &text[..at];
        let after = &text[at + word.len()..];
        if !before.ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric) {
            result.extend([&text[done..at], replacement]);
            done = at + word.len();
        }
    }
    result + &text[done..]
}
