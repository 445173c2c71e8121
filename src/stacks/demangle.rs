//! From symbols to the names that people write.

use std::borrow::Cow;

use cpp_demangle::DemangleOptions;

/// A symbol can be made to demangle to gigabytes.
const MAX_DEMANGLED_BYTES: usize = 64 << 10;
const MAX_FUNCTION_BYTES: usize = 256;

/// What cannot be demangled stays as it is.
pub(crate) fn demangle(symbol: &str) -> Cow<'_, str> {
    demangle_with(symbol, &DemangleOptions::new())
}

fn demangle_with<'a>(symbol: &'a str, options: &DemangleOptions) -> Cow<'a, str> {
    struct Bounded(String);

    impl std::fmt::Write for Bounded {
        fn write_str(&mut self, text: &str) -> std::fmt::Result {
            self.0.push_str(text);
            if self.0.len() > MAX_DEMANGLED_BYTES {
                Err(std::fmt::Error)
            } else {
                Ok(())
            }
        }
    }

    // Without the prefix, a C kernel called `f` would be read as the type `float`.
    let parsed = symbol
        .starts_with("_Z")
        .then(|| cpp_demangle::BorrowedSymbol::new(symbol.as_bytes()).ok());
    let mut out = Bounded(String::new());
    match parsed
        .flatten()
        .map(|parsed| parsed.structured_demangle(&mut out, options))
    {
        Some(Ok(())) => out.0.into(),
        _ => symbol.into(),
    }
}

/// A function as a frame shows it: without the types, which can take pages.
pub(super) fn function_name(symbol: &str) -> String {
    let mut name = match rustc_demangle::try_demangle(symbol) {
        Ok(rust) => format!("{rust:#}"),
        Err(_) => {
            // A compiler adds suffixes such as `.cold` to the parts that it splits off.
            let whole = symbol.split('.').next().filter(|it| !it.is_empty());
            let options = DemangleOptions::new().no_params().no_return_type();
            without_template_arguments(&demangle_with(whole.unwrap_or(symbol), &options))
        }
    };
    name.truncate(name.floor_char_boundary(MAX_FUNCTION_BYTES));
    name
}

fn without_template_arguments(name: &str) -> String {
    let mut kept = String::new();
    let mut depth = 0usize;
    for character in name.chars() {
        let is_operator = || {
            kept.trim_end_matches(['<', '=', '>', '-'])
                .ends_with("operator")
        };
        match character {
            '<' if depth > 0 || !is_operator() => depth += 1,
            '>' if depth > 0 => depth -= 1,
            _ if depth == 0 => kept.push(character),
            _ => {}
        }
    }
    kept.trim_end().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_names_its_function_without_types() {
        for (symbol, name) in [
            ("main", "main"),
            (
                "_ZNSt6vectorIiSaIiEE9push_backERKi",
                "std::vector::push_back",
            ),
            ("_ZN2ns5solveIfEEvPT_i.cold", "ns::solve"),
            ("_ZN1AlsEi", "A::operator<<"),
            ("_ZN1AptEv", "A::operator->"),
            ("_ZN4demo4step17h0123456789abcdefE", "demo::step"),
        ] {
            assert_eq!(function_name(symbol), name);
        }
    }
}
