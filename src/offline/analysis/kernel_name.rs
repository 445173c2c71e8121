//! The parts of a kernel's name, whichever tool wrote it.

use std::borrow::Cow;

use crate::stacks::demangle::demangle;

const ANONYMOUS: &str = "(anonymous namespace)::";

/// Without its return type and parameters: `ns::scale<float>` for `void ns::scale<float>(float*)`.
/// Any other name stays as it is.
pub(super) fn without_signature(name: &str) -> Cow<'_, str> {
    let name = name.strip_suffix(" [clone .kd]").unwrap_or(name);
    let name = name.strip_suffix(".kd").unwrap_or(name);
    let name = name.strip_prefix("void ").unwrap_or(name);
    let name = &name[..parameters_at(name).unwrap_or(name.len())];
    if name.contains(ANONYMOUS) {
        return name.replace(ANONYMOUS, "").into();
    }
    name.into()
}

/// Where the list begins that ends the name. `Memcpy HtoD (Pinned -> Device)` has none.
fn parameters_at(name: &str) -> Option<usize> {
    let mut depth = 0;
    for (at, byte) in name.strip_suffix(')')?.bytes().enumerate().rev() {
        match byte {
            b')' => depth += 1,
            b'(' if depth > 0 => depth -= 1,
            b'(' => return (at > 0 && !name[..at].ends_with(' ')).then_some(at),
            _ => {}
        }
    }
    None
}

/// As [`without_signature`], and the same whether the tool demangled the name or not.
pub(super) fn comparable(name: &str) -> String {
    let name = name.strip_suffix(".kd").unwrap_or(name);
    // Demanglers differ in their spaces, as in `> >`.
    without_signature(&demangle(name)).replace(" >", ">")
}

/// The namespaces and the function, without the template's arguments.
pub(super) fn function(name: &str) -> String {
    let Some(mut rest) = name.strip_prefix("_Z") else {
        let name = without_signature(name);
        return name.split('<').next().unwrap_or_default().to_owned();
    };
    // The start of a symbol is easy to read even where a demangler gives up on its types.
    rest = rest.trim_start_matches(['N', 'L']);
    let mut words = Vec::new();
    while let Some(digits) = rest.find(|letter: char| !letter.is_ascii_digit())
        && let Ok(length) = rest[..digits].parse()
        && let Some((word, after)) = rest[digits..].split_at_checked(length)
    {
        words.push(word);
        if !name.starts_with("_ZN") {
            break;
        }
        rest = after.trim_start_matches('L');
    }
    words.join("::")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_signature_is_dropped() {
        for (name, expected) in [
            ("void a::b<int, 2>(int*, void (*)(int))", "a::b<int, 2>"),
            ("scale(float*) [clone .kd]", "scale"),
            ("void (anonymous namespace)::f<(E)1>(T)", "f<(E)1>"),
            ("Memcpy HtoD (Pinned -> Device)", ""),
            ("(other names)", ""),
            ("Cijk_Ailk_MT128", ""),
        ] {
            let expected = if expected.is_empty() { name } else { expected };
            assert_eq!(without_signature(name), expected);
        }
    }

    #[test]
    fn a_symbol_and_its_text_are_one_kernel() {
        let symbol = "_ZN4vllm6reduceIfLi8EEEvPT_.kd";
        let text = "void vllm::reduce<float, 8>(float*)";
        assert_eq!(
            [symbol, text].map(comparable),
            ["vllm::reduce<float, 8>"; 2]
        );
        assert_eq!([symbol, text].map(function), ["vllm::reduce"; 2]);
        assert_eq!(function("_Z4gemm8ncclComm"), "gemm");
        assert_eq!(function("_ZN99999999999999999999é"), "");
    }
}
