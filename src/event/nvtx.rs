//! The range names that PyTorch's `emit_nvtx()` makes, on ROCm through roctx:
//!
//! ```text
//! aten::add, seq = 12, op_id = 34, sizes = [[8, 4], []], input_op_ids = [(33,0), (0,-1)]
//! ```
//!
//! Any of the suffixes may be absent. With them, no two ranges have the same name.

use arrayvec::ArrayVec;

use super::{Argument, Value};

/// A suffix's text, its argument's key, and how its value is read.
type Suffix = (&'static str, &'static str, TakeValue);
/// Gives the value at the start of a text, and what follows it.
type TakeValue = fn(&str) -> Option<(Value<'_>, &str)>;

/// In the order in which PyTorch appends them.
const SUFFIXES: [Suffix; 5] = [
    (", seq = ", "seq", take_number),
    // Older versions, in the backward pass.
    (", stashed seq = ", "seq", take_number),
    (", op_id = ", "op_id", take_number),
    (", sizes = ", "sizes", take_list),
    (", input_op_ids = ", "input_op_ids", take_list),
];

/// What the suffixes of one name say.
pub(crate) type SuffixArguments<'a> = ArrayVec<Argument<'a>, { SUFFIXES.len() }>;

/// The operator's name and its suffixes as arguments, or `None` for any other name.
pub(crate) fn split_suffixes(name: &str) -> Option<(&str, SuffixArguments<'_>)> {
    name.match_indices(',').find_map(|(at, _)| {
        let (operator, suffixes) = name.split_at(at);
        Some((operator, read_suffixes(suffixes).filter(|_| at > 0)?))
    })
}

/// Whether PyTorch opens such a range to compute a gradient.
pub(crate) fn is_of_backward_pass(name: &str) -> bool {
    split_suffixes(name).is_some_and(|(operator, _)| is_backward_operator(operator))
}

pub(crate) fn is_backward_operator(operator: &str) -> bool {
    operator.contains("autograd::") || operator.contains("Backward")
}

fn read_suffixes(mut rest: &str) -> Option<SuffixArguments<'_>> {
    let mut args = SuffixArguments::new();
    for (text, key, take_value) in SUFFIXES {
        if let Some(after) = rest.strip_prefix(text) {
            let value;
            (value, rest) = take_value(after)?;
            args.push(Argument { key, value });
        }
    }
    rest.is_empty().then_some(args)
}

fn take_number(text: &str) -> Option<(Value<'_>, &str)> {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    Some((Value::Unsigned(digits.parse().ok()?), rest))
}

/// A list may lack its end, since a very long name is cut.
fn take_list(text: &str) -> Option<(Value<'_>, &str)> {
    let mut depth = 0usize;
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'[' => depth += 1,
            _ if depth == 0 => return None,
            b']' if depth == 1 => return Some((Value::Text(&text[..=at]), &text[at + 1..])),
            b']' => depth -= 1,
            b'0'..=b'9' | b'-' | b',' | b' ' | b'(' | b')' => {}
            _ => return None,
        }
    }
    (depth > 0).then_some((Value::Text(text), ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suffixes_become_arguments() {
        let number = |key, value: u64| Argument::new(key, value);
        let text = |key, value: &'static str| Argument::new(key, value);
        for (name, operator, args) in [
            (
                "aten::add, seq = 12, op_id = 34, sizes = [[8, 4], []], input_op_ids = [(33,0), (0,-1)]",
                "aten::add",
                vec![
                    number("seq", 12),
                    number("op_id", 34),
                    text("sizes", "[[8, 4], []]"),
                    text("input_op_ids", "[(33,0), (0,-1)]"),
                ],
            ),
            ("f<a, é>, op_id = 7", "f<a, é>", vec![number("op_id", 7)]),
            (
                "MulBackward0, stashed seq = 0",
                "MulBackward0",
                vec![number("seq", 0)],
            ),
            (
                "cut, sizes = [[1], [2",
                "cut",
                vec![text("sizes", "[[1], [2")],
            ),
        ] {
            let (bare, found) = split_suffixes(name).unwrap();
            assert_eq!((bare, found.to_vec()), (operator, args));
        }
    }

    #[test]
    fn other_names_are_left_alone() {
        for name in [
            "",
            "aten::add",
            "load, decode",
            "trailing,",
            ", seq = 1",
            "request, seq=1",
            "request, seq = ",
            "request, seq = 1st",
            "request, seq = 1, user = 2",
            "request, seq = 99999999999999999999",
            "shirts, sizes = [S, M]",
            "shirts, sizes = 3",
            "shirts, sizes = ",
            "shirts, sizes = [3] and up",
        ] {
            assert_eq!(split_suffixes(name), None, "{name}");
        }
    }
}
