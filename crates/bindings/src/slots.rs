//! Describes how each function in HSA's tables is called under the x86-64 System V convention.

use std::fmt::Write;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::clang::{Headers, Node};
use crate::declarations::{self, Declarations};

const TABLES: [(&str, &str); 3] = [
    ("CoreApiTable", "CORE_SLOTS"),
    ("AmdExtTable", "AMD_EXT_SLOTS"),
    ("ImageExtTable", "IMAGE_EXT_SLOTS"),
];
const INTEGER_REGISTERS: i64 = 6;
/// Larger arguments are passed in memory.
const REGISTER_PAIR_BYTES: i64 = 16;

pub fn generate(headers: &Headers, declarations: &Declarations) -> Result<String> {
    let mut text = String::from("use crate::slot::{Returns::*, Slot, slot};\n");
    for (table, list) in TABLES {
        let functions = functions(table, declarations)?;
        let parameters = functions
            .iter()
            .flat_map(|node| declarations::parameters(node));
        let sizes = headers.evaluate(parameters.map(|(_, c)| format!("sizeof({c})")).collect())?;
        writeln!(
            text,
            "\n/// The functions of [`{table}`](crate::{table}), in slot order."
        )?;
        writeln!(text, "pub const {list}: &[Slot] = &[")?;
        for function in functions {
            let types: Vec<_> = declarations::parameters(function)
                .iter()
                .map(|p| p.1)
                .collect();
            let bytes: Vec<_> = types
                .iter()
                .map(|c| sizes[&format!("sizeof({c})")])
                .collect();
            let result = declarations::result(function);
            let is_plain = bytes.iter().all(|&size| size <= REGISTER_PAIR_BYTES)
                && !types
                    .iter()
                    .chain([&result])
                    .any(|c| holds_float(c, declarations));
            let returns = match result {
                "hsa_status_t" => "Status",
                "void" => "Nothing",
                _ => "Integer",
            };
            let name = function.name();
            let words = argument_words(&bytes);
            writeln!(text, "    slot({name:?}, {words}, {returns}, {is_plain}),")?;
        }
        text.push_str("];\n");
    }
    Ok(text)
}

fn functions<'a>(table: &str, declarations: &Declarations<'a>) -> Result<Vec<&'a Value>> {
    let find = |name: &str| {
        let node = declarations.by_name.get(name).copied();
        node.with_context(|| format!("the headers do not declare {name}"))
    };
    // The first field is the version.
    let slots = find(table)?.children_of_kind("FieldDecl").skip(1);
    slots
        .map(|slot| {
            let function = slot.spelling().split(['(', ')']).nth(1).unwrap_or_default();
            find(&format!("{function}_fn"))
        })
        .collect()
}

fn holds_float(c: &str, declarations: &Declarations) -> bool {
    let c = c.trim_start_matches("const ");
    match declarations.by_name.get(declarations.canonical(c)) {
        Some(node) if node.kind() == "TypedefDecl" => holds_float(node.spelling(), declarations),
        Some(node) => (node.children_of_kind("FieldDecl"))
            .any(|field| holds_float(field.spelling(), declarations)),
        None => matches!(c, "float" | "double"),
    }
}

/// How many 64-bit arguments a wrapper must take to pass on arguments of these sizes.
fn argument_words(sizes: &[i64]) -> i64 {
    let mut registers = 0;
    let mut stack = 0;
    for &size in sizes {
        let words = (size + 7) / 8;
        if size <= REGISTER_PAIR_BYTES && registers + words <= INTEGER_REGISTERS {
            registers += words;
        } else {
            stack += words;
        }
    }
    if stack == 0 {
        registers
    } else {
        INTEGER_REGISTERS + stack
    }
}

#[cfg(test)]
mod tests {
    use super::argument_words;

    #[test]
    fn words_follow_the_calling_convention() {
        assert_eq!(argument_words(&[]), 0);
        assert_eq!(argument_words(&[1, 12, 8]), 4);
        assert_eq!(argument_words(&[4; 8]), 8);
        // A pair that does not fit goes to the stack whole, and leaves a register unused.
        assert_eq!(argument_words(&[8, 8, 8, 8, 8, 16]), 8);
        assert_eq!(argument_words(&[8, 24]), 9);
    }
}
