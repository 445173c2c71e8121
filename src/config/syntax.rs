//! Protobuf's text format, read into a tree without a schema.

use super::Error;

const MAX_DEPTH: usize = 16;
const BYTE_ORDER_MARK: char = '\u{feff}';

/// Each element of a list `name: [a, b]` is a field of its own.
pub(super) struct ConfigField {
    pub(super) name: String,
    pub(super) line: usize,
    pub(super) value: ConfigValue,
}

pub(super) enum ConfigValue {
    /// A number, a truth value or a name of an enum.
    Word(String),
    Text(Vec<u8>),
    Message(Vec<ConfigField>),
}

pub(super) fn parse(text: &str) -> Result<Vec<ConfigField>, Error> {
    if text.contains('\0') {
        return Err(Error::whole(
            "it is not text; a config is read in Perfetto's text format, not the binary one",
        ));
    }
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut parser = Parser {
        rest: &text,
        line: 1,
    };
    let fields = parser.fields(0)?;
    match parser.peek() {
        None => Ok(fields),
        Some(closer) => Err(parser.error(format!("this `{closer}` closes nothing"))),
    }
}

struct Parser<'a> {
    rest: &'a str,
    line: usize,
}

impl<'a> Parser<'a> {
    fn error(&self, cause: impl Into<String>) -> Error {
        Error::at(self.line, cause)
    }

    fn expected(&mut self, what: &str) -> Error {
        let found = match self.peek() {
            None => "the end of the file".into(),
            Some('/') => "`/`; a comment starts with #".into(),
            Some(quote @ ('“' | '”' | '‘' | '’' | '„')) => {
                format!("`{quote}`; use straight quotes")
            }
            Some(other) => format!("`{}`", other.escape_debug()),
        };
        self.error(format!("expected {what}, found {found}"))
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let end = self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len());
        let (taken, rest) = self.rest.split_at(end);
        self.rest = rest;
        self.line += taken.matches('\n').count();
        taken
    }

    /// The next character that is neither space nor comment.
    fn peek(&mut self) -> Option<char> {
        loop {
            self.take_while(|c| c.is_whitespace() || c == BYTE_ORDER_MARK);
            if !self.rest.starts_with('#') {
                return self.rest.chars().next();
            }
            self.take_while(|c| c != '\n');
        }
    }

    fn next_char(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    fn eat(&mut self, wanted: char) -> bool {
        self.peek() == Some(wanted) && self.next_char().is_some()
    }

    fn word(&mut self) -> &'a str {
        self.peek();
        self.take_while(|c| c.is_ascii_alphanumeric() || "_.-+".contains(c))
    }

    /// Reads up to the end of the text or a closing bracket.
    fn fields(&mut self, depth: usize) -> Result<Vec<ConfigField>, Error> {
        let mut fields = Vec::new();
        while let Some(first) = self.peek().filter(|c| !"}>".contains(*c)) {
            if !first.is_ascii_alphabetic() && first != '_' {
                return Err(self.expected("the name of a field"));
            }
            let line = self.line;
            let name = self.word();
            let has_colon = self.eat(':');
            if !has_colon && !matches!(self.peek(), Some('{' | '<' | '[')) {
                let error = self.expected(&format!("`:` or `{{` after `{name}`"));
                return Err(Error::at(line, error.cause));
            }
            let mut push = |line, value| {
                let name = name.into();
                fields.push(ConfigField { name, line, value });
            };
            if self.eat('[') {
                while !self.eat(']') {
                    push(self.line, self.value(name, depth)?);
                    if !self.eat(',') && self.peek() != Some(']') {
                        return Err(self.expected("`,` or `]`"));
                    }
                }
            } else {
                push(line, self.value(name, depth)?);
            }
            let _ = self.eat(',') || self.eat(';');
        }
        Ok(fields)
    }

    fn value(&mut self, name: &str, depth: usize) -> Result<ConfigValue, Error> {
        match self.peek() {
            Some(opener @ ('{' | '<')) => {
                if depth == MAX_DEPTH {
                    return Err(self.error(format!("it is nested more than {MAX_DEPTH} deep")));
                }
                let line = self.line;
                let closer = if opener == '{' { '}' } else { '>' };
                self.next_char();
                let fields = self.fields(depth + 1)?;
                match self.peek() {
                    None => Err(Error::at(
                        line,
                        format!("the `{opener}` of `{name}` is never closed"),
                    )),
                    _ if self.eat(closer) => Ok(ConfigValue::Message(fields)),
                    _ => Err(self.expected(&format!("`{closer}`"))),
                }
            }
            Some('"' | '\'') => {
                let mut text = Vec::new();
                while let Some(quote @ ('"' | '\'')) = self.peek() {
                    self.next_char();
                    self.quoted(quote, &mut text)?;
                }
                Ok(ConfigValue::Text(text))
            }
            _ => match self.word() {
                "" => Err(self.expected(&format!("a value for `{name}`"))),
                word if self.has_digit_groups() => Err(self.error(format!(
                    "the number that starts with `{word}` has a comma or space in it"
                ))),
                word => Ok(ConfigValue::Word(word.into())),
            },
        }
    }

    /// As in `65,536`, which would otherwise be blamed on a field called 536.
    fn has_digit_groups(&self) -> bool {
        matches!(
            self.rest.as_bytes(),
            [b',' | b' ', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', rest @ ..]
                if !rest.iter().take_while(|byte| **byte != b'\n').any(|byte| *byte == b']')
        )
    }

    fn quoted(&mut self, quote: char, text: &mut Vec<u8>) -> Result<(), Error> {
        loop {
            match self.next_char() {
                None | Some('\n') => return Err(self.error("the string has no closing quote")),
                Some(char::REPLACEMENT_CHARACTER) => {
                    return Err(self.error("the string is not UTF-8; save the file as that"));
                }
                Some('\\') => self.escape(text).ok_or_else(|| {
                    self.error(r"the string has an unknown escape; write a backslash as \\")
                })?,
                Some(end) if end == quote => return Ok(()),
                Some(other) => push_char(text, other),
            }
        }
    }

    fn escape(&mut self, text: &mut Vec<u8>) -> Option<()> {
        if let Some(byte) = self.digits(8, 1, 3) {
            text.push(byte.try_into().ok()?);
            return Some(());
        }
        match self.next_char()? {
            'x' | 'X' => text.push(self.digits(16, 1, 2)? as u8),
            'u' => push_char(text, char::from_u32(self.digits(16, 4, 4)?)?),
            'U' => push_char(text, char::from_u32(self.digits(16, 8, 8)?)?),
            letter => text.push(b"\x07\x08\x0c\n\r\t\x0b\\'\"?"[r#"abfnrtv\'"?"#.find(letter)?]),
        }
        Some(())
    }

    fn digits(&mut self, radix: u32, fewest: usize, most: usize) -> Option<u32> {
        let digits = self.rest.chars().take(most);
        let count = digits.take_while(|c| c.is_digit(radix)).count();
        let (number, rest) = self.rest.split_at(count);
        self.rest = rest;
        u32::from_str_radix(number, radix)
            .ok()
            .filter(|_| count >= fewest)
    }
}

fn push_char(text: &mut Vec<u8>, character: char) {
    text.extend(character.encode_utf8(&mut [0; 4]).as_bytes());
}
