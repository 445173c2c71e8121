//! A JSON parser that streams, in fixed memory whatever the size of a value.
//!
//! serde_json would hold each string whole, and refuses what profilers really write: `NaN` and
//! `inf`, trailing commas, and line breaks, stray backslashes or other encodings within strings.
//! The end of the input is the error `UnexpectedEof`.

use std::io::{self, Read};
use std::{error, fmt};

use super::{limits, utf8};

/// How far [`Json::skip_to`] shows its caller what comes next.
const LOOKAHEAD_BYTES: usize = 1024;

/// The text is not JSON. Other errors are the input's own, and nothing can be read after them.
#[derive(Debug)]
struct BadSyntax(String);

impl fmt::Display for BadSyntax {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl error::Error for BadSyntax {}

pub(super) fn is_bad_syntax(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|cause| cause.is::<BadSyntax>())
}

/// The sort of a value whose text was read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Token {
    String,
    /// A number, `true`, `false` or `null`.
    Bare,
    /// A list or an object, as compact JSON.
    Nested,
}

pub(super) struct Json<'a> {
    input: Box<dyn Read + 'a>,
    buffer: Box<[u8]>,
    next: usize,
    filled: usize,
    bytes_before_buffer: u64,
    line: u64,
    /// The value in hand, up to a little past the limit.
    text: Vec<u8>,
    texts_cut: u64,
}

impl<'a> Json<'a> {
    pub(super) fn new(input: impl Read + 'a) -> Self {
        Self {
            input: Box::new(utf8(input)),
            buffer: vec![0; 64 << 10].into(),
            next: 0,
            filled: 0,
            bytes_before_buffer: 0,
            line: 1,
            text: Vec::new(),
            texts_cut: 0,
        }
    }

    pub(super) fn texts_cut(&self) -> u64 {
        self.texts_cut
    }

    #[cold]
    pub(super) fn corrupt(&self, cause: &str) -> io::Error {
        let line = self.line;
        let byte = self.bytes_before_buffer + self.next as u64;
        let message = format!("bad JSON at line {line} (byte {byte}): {cause}");
        io::Error::new(io::ErrorKind::InvalidData, BadSyntax(message))
    }

    /// Skips text that need not be JSON, up to one of `stops` at which what comes next `fits`.
    #[cold]
    pub(super) fn skip_to(&mut self, stops: &[u8], fits: impl Fn(&[u8]) -> bool) -> io::Result<()> {
        loop {
            if stops.contains(&self.peek()?) && fits(self.ahead()?) {
                return Ok(());
            }
            self.next += 1;
        }
    }

    /// The next bytes. They are fewer than [`LOOKAHEAD_BYTES`] only at the end of the input.
    fn ahead(&mut self) -> io::Result<&[u8]> {
        if self.filled - self.next < LOOKAHEAD_BYTES {
            let mut bytes = self.buffer[self.next..self.filled].to_vec();
            let mut more = self.input.by_ref().take(2 * LOOKAHEAD_BYTES as u64);
            more.read_to_end(&mut bytes)?;
            self.buffer[..bytes.len()].copy_from_slice(&bytes);
            self.bytes_before_buffer += self.next as u64;
            (self.next, self.filled) = (0, bytes.len());
        }
        Ok(&self.buffer[self.next..self.filled.min(self.next + LOOKAHEAD_BYTES)])
    }

    /// Reads more if the buffer is used up. False at the end of the input.
    fn fill(&mut self) -> io::Result<bool> {
        while self.next == self.filled {
            match self.input.read(&mut self.buffer) {
                Ok(0) => return Ok(false),
                Ok(bytes) => {
                    self.bytes_before_buffer += self.filled as u64;
                    self.next = 0;
                    self.filled = bytes;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }

    #[inline(always)]
    fn byte(&mut self) -> io::Result<u8> {
        if self.next == self.filled && !self.fill()? {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(self.buffer[self.next])
    }

    /// The next byte that is not white space, if there is one.
    fn peek_or_end(&mut self) -> io::Result<Option<u8>> {
        while self.next < self.filled || self.fill()? {
            match self.buffer[self.next] {
                b'\n' => self.line += 1,
                b' ' | b'\t' | b'\r' => {}
                byte => return Ok(Some(byte)),
            }
            self.next += 1;
        }
        Ok(None)
    }

    pub(super) fn peek(&mut self) -> io::Result<u8> {
        (self.peek_or_end()?).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }

    pub(super) fn end(&mut self) -> io::Result<()> {
        match self.peek_or_end()? {
            None => Ok(()),
            Some(_) => Err(self.corrupt("more follows the end of the trace")),
        }
    }

    pub(super) fn expect(&mut self, wanted: u8) -> io::Result<()> {
        if self.peek()? != wanted {
            return Err(self.corrupt(&format!("expected `{}`", char::from(wanted))));
        }
        self.next += 1;
        Ok(())
    }

    /// Calls `item` to consume each element between two brackets.
    fn sequence(
        &mut self,
        [open, close]: [u8; 2],
        mut item: impl FnMut(&mut Self) -> io::Result<()>,
    ) -> io::Result<()> {
        self.expect(open)?;
        while self.peek()? != close {
            item(self)?;
            match self.peek()? {
                b',' => self.next += 1,
                byte if byte == close => {}
                _ => return Err(self.corrupt(&format!("expected `,` or `{}`", char::from(close)))),
            }
        }
        self.next += 1;
        Ok(())
    }

    pub(super) fn list(&mut self, item: impl FnMut(&mut Self) -> io::Result<()>) -> io::Result<()> {
        self.sequence(*b"[]", item)
    }

    /// Calls `member` with each key, to consume its value. Skips a value that is no object.
    pub(super) fn object(
        &mut self,
        mut member: impl FnMut(&mut Self, &str) -> io::Result<()>,
    ) -> io::Result<()> {
        if self.peek()? != b'{' {
            return self.skip();
        }
        let mut key = String::new();
        self.sequence(*b"{}", |json| {
            json.text.clear();
            json.string()?;
            json.take_text(&mut key);
            json.expect(b':')?;
            member(json, &key)
        })
    }

    /// Reads any value into `text`.
    pub(super) fn value(&mut self, text: &mut String) -> io::Result<Token> {
        self.text.clear();
        let token = if self.peek()? == b'"' {
            self.string().map(|()| Token::String)
        } else {
            self.copy(0)
        }?;
        self.take_text(text);
        Ok(token)
    }

    pub(super) fn skip(&mut self) -> io::Result<()> {
        self.text.clear();
        self.copy(0).map(drop)
    }

    fn take_text(&mut self, text: &mut String) {
        let whole = String::from_utf8_lossy(&self.text);
        self.texts_cut += u64::from(whole.len() > limits::TEXT_BYTES);
        text.clear();
        text.push_str(&whole[..whole.floor_char_boundary(limits::TEXT_BYTES)]);
    }

    fn keep(&mut self, bytes: &[u8]) {
        if self.text.len() <= limits::TEXT_BYTES {
            self.text.extend_from_slice(bytes);
        }
    }

    /// Keeps the input up to the first byte that `ends` it, which is returned and not consumed.
    #[inline(always)]
    fn keep_until(&mut self, ends: impl Fn(u8) -> bool) -> io::Result<u8> {
        loop {
            self.byte()?;
            let start = self.next;
            let bytes = &self.buffer[..self.filled];
            let mut end = start;
            while end < bytes.len() && !ends(bytes[end]) {
                end += 1;
            }
            if self.text.len() <= limits::TEXT_BYTES {
                self.text.extend_from_slice(&bytes[start..end]);
            }
            self.next = end;
            if end < bytes.len() {
                return Ok(bytes[end]);
            }
        }
    }

    /// Keeps a value as JSON, without its white space.
    fn copy(&mut self, depth: u32) -> io::Result<Token> {
        let brackets = match self.peek()? {
            b'"' => return self.copy_string().map(|()| Token::String),
            b'[' => *b"[]",
            b'{' => *b"{}",
            _ => return self.copy_bare().map(|()| Token::Bare),
        };
        if depth == limits::DEPTH {
            return Err(self.corrupt(&format!("nested deeper than the limit of {depth}")));
        }
        self.keep(&brackets[..1]);
        let mut separator: &[u8] = b"";
        self.sequence(brackets, |json| {
            json.keep(std::mem::replace(&mut separator, b","));
            if brackets[0] == b'{' {
                json.copy_string()?;
                json.expect(b':')?;
                json.keep(b":");
            }
            json.copy(depth + 1).map(drop)
        })?;
        self.keep(&brackets[1..]);
        Ok(Token::Nested)
    }

    fn copy_bare(&mut self) -> io::Result<()> {
        let start = self.text.len();
        if !self.byte()?.is_ascii_alphanumeric() && self.byte()? != b'-' {
            return Err(self.corrupt("expected a value"));
        }
        self.keep_until(
            |byte| !matches!(byte, b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' | b'+' | b'-' | b'.'),
        )?;
        let word = str::from_utf8(&self.text[start..]).unwrap_or_default();
        let was_cut = self.text.len() > limits::TEXT_BYTES;
        if was_cut || matches!(word, "true" | "false" | "null") || word.parse::<f64>().is_ok() {
            return Ok(());
        }
        Err(self.corrupt(&format!("{:?} is no value", &word[..word.len().min(40)])))
    }

    /// Keeps a string in quotes, escaped in one way however the file had it.
    fn copy_string(&mut self) -> io::Result<()> {
        self.keep(b"\"");
        let start = self.text.len();
        self.string()?;
        let needs_escape = |byte: &u8| matches!(byte, b'"' | b'\\' | ..0x20);
        if self.text[start..].iter().any(needs_escape) {
            let quoted = serde_json::to_vec(&String::from_utf8_lossy(&self.text[start..]))?;
            self.text.truncate(start);
            self.text.extend_from_slice(&quoted[1..quoted.len() - 1]);
        }
        self.keep(b"\"");
        Ok(())
    }

    /// Keeps what a string stands for.
    fn string(&mut self) -> io::Result<()> {
        self.expect(b'"')?;
        loop {
            let stop = self.keep_until(|byte| byte == b'"' || byte == b'\\')?;
            self.next += 1;
            if stop == b'"' {
                return Ok(());
            }
            self.escape()?;
        }
    }

    /// Follows a backslash. One that escapes nothing, as in a Windows path, stands for itself.
    fn escape(&mut self) -> io::Result<()> {
        let mut units = Vec::new();
        let rest = loop {
            let meant = match self.byte()? {
                b'u' => None,
                b'b' => Some(8),
                b'f' => Some(12),
                b'n' => Some(b'\n'),
                b'r' => Some(b'\r'),
                b't' => Some(b'\t'),
                byte @ (b'"' | b'\\' | b'/') => Some(byte),
                _ => break vec![b'\\'],
            };
            self.next += 1;
            if let Some(byte) = meant {
                break vec![byte];
            }
            let mut digits = String::new();
            while digits.len() < 4 && self.byte()?.is_ascii_hexdigit() {
                digits.push(self.byte()?.into());
                self.next += 1;
            }
            match u16::from_str_radix(&digits, 16) {
                Ok(unit) if digits.len() == 4 => units.push(unit),
                _ => break format!("\\u{digits}").into_bytes(),
            }
            if !matches!(units[..], [0xd800..0xdc00]) || self.byte()? != b'\\' {
                break Vec::new();
            }
            self.next += 1;
        };
        self.keep(String::from_utf16_lossy(&units).as_bytes());
        self.keep(&rest);
        Ok(())
    }
}
