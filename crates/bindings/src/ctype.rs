//! Translates a C type, as clang spells it, to Rust.

use anyhow::{Context, Result, ensure};

const PRIMITIVES: &[(&str, &str)] = &[
    ("void", "c_void"),
    ("char", "c_char"),
    ("bool", "bool"),
    ("int", "i32"),
    ("unsigned int", "u32"),
    ("float", "f32"),
    ("double", "f64"),
    ("size_t", "usize"),
    ("uintptr_t", "usize"),
    ("uint8_t", "u8"),
    ("uint16_t", "u16"),
    ("uint32_t", "u32"),
    ("uint64_t", "u64"),
    ("int8_t", "i8"),
    ("int16_t", "i16"),
    ("int32_t", "i32"),
    ("int64_t", "i64"),
];

/// Gives the Rust name of a type that a header declares.
pub type Resolve<'a> = dyn FnMut(&str) -> String + 'a;

/// The Rust spelling of a C type. A function `f` named by `decltype` becomes `f_fn`.
pub fn to_rust(c: &str, resolve: &mut Resolve) -> Result<String> {
    let c = c.trim();
    if let Some(name) = c
        .strip_prefix("decltype(")
        .and_then(|c| c.strip_suffix(") *"))
    {
        return Ok(format!("Option<{}>", resolve(&format!("{name}_fn"))));
    }
    if let Some((result, rest)) = c.split_once('(') {
        let list = rest
            .strip_prefix("*)(")
            .and_then(|list| list.strip_suffix(')'));
        let list = list.with_context(|| format!("cannot translate the type `{c}`"))?;
        let parameters: Vec<_> = split_parameters(list)
            .into_iter()
            .map(|c| ("", c))
            .collect();
        return Ok(format!(
            "Option<{}>",
            function(result, &parameters, resolve)?
        ));
    }
    if let Some((element, rest)) = c.split_once('[') {
        let (length, inner) = rest.split_once(']').context("an array has no end")?;
        let element = to_rust(&format!("{element}{inner}"), resolve)?;
        let length = if length.is_empty() { "0" } else { length };
        return Ok(format!("[{element}; {length}]"));
    }
    if let Some((target, _qualifiers)) = c.rsplit_once('*') {
        let last_level = target.rsplit('*').next().unwrap_or(target);
        let is_const = last_level.split_whitespace().any(|word| word == "const");
        let access = if is_const { "const" } else { "mut" };
        return Ok(format!("*{access} {}", to_rust(target, resolve)?));
    }
    let noise = ["const", "volatile", "struct", "union", "enum"];
    let words: Vec<_> = c
        .split_whitespace()
        .filter(|word| !noise.contains(word))
        .collect();
    let name = words.join(" ");
    if let Some((_, rust)) = PRIMITIVES.iter().find(|(c, _)| *c == name) {
        return Ok((*rust).to_owned());
    }
    ensure!(words.len() == 1, "cannot translate the type `{c}`");
    Ok(resolve(&name))
}

/// A function pointer, from the C result and each parameter's name (or none) and type.
pub fn function(
    result: &str,
    parameters: &[(&str, &str)],
    resolve: &mut Resolve,
) -> Result<String> {
    let mut list = Vec::new();
    for (name, c) in parameters {
        let rust = to_rust(c, resolve)?;
        list.push(match *name {
            "" => rust,
            name => format!("{}: {rust}", identifier(name)),
        });
    }
    let arrow = match result.trim() {
        "void" => String::new(),
        result => format!(" -> {}", to_rust(result, resolve)?),
    };
    Ok(format!(
        "unsafe extern \"C\" fn({}){arrow}",
        list.join(", ")
    ))
}

/// A C name that is safe to use in Rust.
pub fn identifier(name: &str) -> String {
    match name {
        "type" | "in" | "ref" | "fn" | "mod" | "loop" | "match" => format!("{name}_"),
        _ => name.to_owned(),
    }
}

fn split_parameters(list: &str) -> Vec<&str> {
    let mut depth = 0;
    let ends_parameter = |character| {
        depth += i32::from(character == '(') - i32::from(character == ')');
        character == ',' && depth == 0
    };
    list.split(ends_parameter)
        .filter(|c| !matches!(*c, "" | "void"))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::to_rust;

    #[test]
    fn types_translate() {
        for (c, rust) in [
            ("const volatile uint32_t", "u32"),
            ("const char *const *", "*const *const c_char"),
            ("const struct thing **", "*mut *const thing"),
            ("uint8_t[2][3]", "[[u8; 3]; 2]"),
            ("decltype(start) *", "Option<start_fn>"),
            (
                "void *(*)(void (*)(int, bool), size_t)",
                "Option<unsafe extern \"C\" fn(Option<unsafe extern \"C\" fn(i32, bool)>, usize) -> *mut c_void>",
            ),
        ] {
            assert_eq!(to_rust(c, &mut str::to_owned).unwrap(), rust);
        }
    }

    #[test]
    fn unknown_types_are_refused() {
        for c in ["long double", "int (*)[3]"] {
            assert!(to_rust(c, &mut str::to_owned).is_err(), "{c}");
        }
    }
}
