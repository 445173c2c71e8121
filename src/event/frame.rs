//! One line of a `stack`.
//!
//! ```text
//! solve at /src/solver.cpp:42     with debug information, and for Python
//! solve in /lib/libsolver.so      with a symbol
//! 0x1a2b in /lib/libsolver.so     with neither
//! ```

use std::fmt;

const AT: &str = " at ";
const IN: &str = " in ";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FrameText<'a> {
    pub(crate) function: &'a str,
    /// A source file if there is a line, and else a program or library. A remark has none.
    pub(crate) file: &'a str,
    pub(crate) line: Option<u32>,
}

impl<'a> FrameText<'a> {
    /// Any text is a frame, and is displayed as it came.
    pub(crate) fn parse(text: &'a str) -> Self {
        let with_line = || {
            let (function, place) = text.split_once(AT)?;
            let (file, digits) = place.rsplit_once(':')?;
            let line: u32 = digits.parse().ok()?;
            (!function.contains(IN) && line.to_string() == digits).then_some(Self {
                function,
                file,
                line: Some(line),
            })
        };
        with_line().unwrap_or_else(|| {
            let parts = text.split_once(IN).filter(|(_, file)| !file.is_empty());
            let (function, file) = parts.unwrap_or((text, ""));
            Self {
                function,
                file,
                line: None,
            }
        })
    }

    /// The frames of a stack, the innermost first.
    pub(crate) fn all(stack: &'a str) -> impl DoubleEndedIterator<Item = Self> {
        stack.split('\n').map(Self::parse)
    }

    /// The name of a sample with this stack.
    pub(crate) fn innermost_function(stack: &'a str) -> &'a str {
        Self::all(stack).next().map_or("", |frame| frame.function)
    }

    pub(crate) fn has_symbol(&self) -> bool {
        !self.function.starts_with("0x")
    }

    pub(crate) fn file_name(&self) -> &'a str {
        self.file.rsplit('/').next().unwrap_or(self.file)
    }
}

impl fmt::Display for FrameText<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { function, file, .. } = self;
        match self.line {
            Some(line) => write!(f, "{function}{AT}{file}:{line}"),
            None if file.is_empty() => f.write_str(function),
            None => write!(f, "{function}{IN}{file}"),
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_path_may_hold_the_words_that_set_it_apart() {
        for (text, function, file, line) in [
            (
                "at::mm at /a in b/c at d.cc:7",
                "at::mm",
                "/a in b/c at d.cc",
                Some(7),
            ),
            ("f in /a at b/lib.so:1", "f", "/a at b/lib.so:1", None),
            ("(more frames)", "(more frames)", "", None),
        ] {
            assert_eq!(
                FrameText::parse(text),
                FrameText {
                    function,
                    file,
                    line
                }
            );
        }
    }

    #[test]
    fn any_text_is_displayed_as_it_came() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = [" at ", " in ", ":", "0", "7", "+", "f", "/", " ", "é"];
        for _ in 0..5000 {
            let count = random.usize(..7);
            let text: String = (0..count).map(|_| pieces[random.usize(..10)]).collect();
            assert_eq!(FrameText::parse(&text).to_string(), text);
        }
    }
}
