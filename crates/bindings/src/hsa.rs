//! Writes HSA's constants, types and layout assertions.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::clang::{Headers, Node, Values};
use crate::declarations::{self, Declarations};
use crate::{File, ctype, slots};

const SOURCE: &str = "#define AMD_INTERNAL_BUILD
#include <hsa/hsa_api_trace.h>
#include <hsa/hsa_ven_amd_loader.h>
#include <hsa/amd_hsa_signal.h>
#include <aqlprofile-sdk/aql_profile_v2.h>";

/// Types whose names start like this are written, with every type they mention.
const ROOTS: &[&str] = &[
    "HsaApiTable",
    "hsa_",
    "amd_signal_",
    "amd_queue_t",
    "amd_queue_properties",
    "amd_aql_intercept_marker",
    "aqlprofile_att_",
    "aqlprofile_memory_hint",
];
/// Of the roots, these are written only if another type mentions them.
const NOT_ROOTS: &[&str] = &["hsa_ven_amd_aqlprofile", "hsa_ven_amd_pcs", "hsa_pc_"];
/// A tracer only passes on pointers to these.
const OPAQUE: &[&str] = &["PcSamplingExtTable", "hsa_amd_event_t"];

pub fn generate(include: &Path) -> Result<Vec<File>> {
    let headers = Headers {
        include,
        source: SOURCE,
    };
    let unit = headers.syntax_tree(None)?;
    let declarations = Declarations::new(&unit);
    let items = reachable(&declarations)?;
    let questions = items.iter().flat_map(|(name, item)| item.questions(name));
    let loose = declarations
        .loose_constants
        .iter()
        .map(|name| name.to_string());
    let loose: Vec<_> = loose.filter(|name| name.starts_with("HSA_")).collect();
    let values = headers.evaluate(questions.chain(loose.iter().cloned()).collect())?;

    let mut output = Output::default();
    for (name, item) in &items {
        output.write(name, item, &values)?;
    }
    for name in &loose {
        writeln!(
            output.constants,
            "pub const {name}: u32 = {};",
            values[name]
        )?;
    }
    let Output {
        constants,
        types,
        layout,
    } = output;
    let file = |name, text| File {
        package: "hsa-sys",
        name,
        text,
    };
    Ok(vec![
        file("constants", constants),
        file(
            "types",
            format!("use core::ffi::{{c_char, c_void}};\nuse super::constants::*;\n\n{types}"),
        ),
        file(
            "layout",
            format!("use core::mem::offset_of;\nuse super::types::*;\n\n{layout}"),
        ),
        file("slots", slots::generate(&headers, &declarations)?),
    ])
}

enum Item {
    Alias(String),
    Enum(Vec<String>),
    Opaque,
    Record { is_union: bool, fields: Vec<Field> },
}

struct Field {
    /// `None` for a word of bit fields, which has no offset in C.
    c_name: Option<String>,
    rust_type: String,
}

impl Item {
    /// The constant expressions that the compiler must evaluate for this item.
    fn questions(&self, name: &str) -> Vec<String> {
        let mut questions = vec![format!("sizeof({name})"), format!("alignof({name})")];
        match self {
            Self::Alias(_) | Self::Opaque => questions.clear(),
            Self::Enum(constants) => questions.extend(constants.iter().cloned()),
            Self::Record { fields, .. } => {
                let names = fields.iter().filter_map(|field| field.c_name.as_ref());
                questions.extend(names.map(|field| format!("offsetof({name}, {field})")));
            }
        }
        questions
    }
}

fn reachable(declarations: &Declarations) -> Result<BTreeMap<String, Item>> {
    let starts = |name: &str, list: &[&str]| list.iter().any(|start| name.starts_with(start));
    let mut pending: Vec<String> = (declarations.by_name.keys())
        .filter(|name| starts(name, ROOTS) && !starts(name, NOT_ROOTS))
        .filter(|name| *name != "HsaApiTableContainer")
        .cloned()
        .collect();
    let mut items = BTreeMap::new();
    while let Some(name) = pending.pop() {
        if items.contains_key(&name) {
            continue;
        }
        let mut resolve = |mentioned: &str| {
            let mentioned = declarations.canonical(mentioned).to_owned();
            pending.push(mentioned.clone());
            mentioned
        };
        let node = declarations.by_name.get(&name);
        let node = node.with_context(|| format!("the headers do not declare {name}"))?;
        let item = translate(&name, node, &mut resolve).with_context(|| format!("in {name}"))?;
        items.insert(name, item);
    }
    Ok(items)
}

fn translate(name: &str, node: &Value, resolve: &mut ctype::Resolve) -> Result<Item> {
    Ok(match node.kind() {
        "TypedefDecl" => Item::Alias(ctype::to_rust(node.spelling(), resolve)?),
        "FunctionDecl" => {
            let parameters = declarations::parameters(node);
            Item::Alias(ctype::function(
                declarations::result(node),
                &parameters,
                resolve,
            )?)
        }
        "EnumDecl" => {
            let constants = node.children_of_kind("EnumConstantDecl");
            Item::Enum(constants.map(|node| node.name().to_owned()).collect())
        }
        _ if OPAQUE.contains(&name) || node["completeDefinition"] != true => Item::Opaque,
        _ => {
            let fields = fields(node, resolve)?;
            let is_union = node["tagUsed"] == "union" && fields.len() > 1;
            Item::Record { is_union, fields }
        }
    })
}

/// A union without a name stands as its first member, and a struct without one inside a union is
/// left out. The layout assertions fail wherever that changes a size or an offset.
fn fields(record: &Value, resolve: &mut ctype::Resolve) -> Result<Vec<Field>> {
    let mut list: Vec<Field> = Vec::new();
    for node in record.children() {
        match (node.kind(), node.name()) {
            ("CXXRecordDecl", "") if node["tagUsed"] == "union" => {
                list.extend(fields(node, resolve)?.into_iter().next());
            }
            ("FieldDecl", name) if !name.is_empty() => {
                let c_name = (node["isBitfield"] != true).then(|| name.to_owned());
                let in_same_word = list.last().is_some_and(|last| last.c_name.is_none());
                if c_name.is_some() || !in_same_word {
                    let rust_type = ctype::to_rust(node.spelling(), resolve)?;
                    list.push(Field { c_name, rust_type });
                }
            }
            _ => {}
        }
    }
    Ok(list)
}

#[derive(Default)]
struct Output {
    constants: String,
    types: String,
    layout: String,
}

impl Output {
    fn write(&mut self, name: &str, item: &Item, values: &Values) -> Result<()> {
        match item {
            Item::Alias(rust) => writeln!(self.types, "pub type {name} = {rust};")?,
            Item::Opaque => {
                writeln!(
                    self.types,
                    "#[repr(C)] pub struct {name} {{ _opaque: [u8; 0] }}"
                )?;
            }
            Item::Enum(constants) => self.write_enum(name, constants, values)?,
            Item::Record { is_union, fields } => {
                self.write_record(name, *is_union, fields, values)?
            }
        }
        Ok(())
    }

    fn write_enum(&mut self, name: &str, constants: &[String], values: &Values) -> Result<()> {
        let is_signed = constants.iter().any(|constant| values[constant] < 0);
        let sign = if is_signed { 'i' } else { 'u' };
        let bits = 8 * values[&format!("sizeof({name})")];
        writeln!(self.constants, "pub type {name} = {sign}{bits};")?;
        for constant in constants {
            writeln!(
                self.constants,
                "pub const {constant}: {name} = {};",
                values[constant]
            )?;
        }
        Ok(())
    }

    fn write_record(
        &mut self,
        name: &str,
        is_union: bool,
        fields: &[Field],
        values: &Values,
    ) -> Result<()> {
        ensure!(!fields.is_empty(), "{name} has no fields");
        let size = values[&format!("sizeof({name})")];
        let align = values[&format!("alignof({name})")];
        let repr = if align > 8 {
            format!("C, align({align})")
        } else {
            "C".to_owned()
        };
        let is_handle = matches!(fields, [only] if only.c_name.as_deref() == Some("handle"));
        let more = if is_handle {
            ", Debug, Default, PartialEq, Eq, Hash"
        } else {
            ""
        };
        let keyword = if is_union { "union" } else { "struct" };
        writeln!(
            self.types,
            "#[repr({repr})] #[derive(Clone, Copy{more})]\npub {keyword} {name} {{"
        )?;
        writeln!(self.layout, "const _: () = {{\n    type T = {name};")?;
        writeln!(
            self.layout,
            "    assert!(size_of::<T>() == {size} && align_of::<T>() == {align});"
        )?;
        for Field { c_name, rust_type } in fields {
            let field = ctype::identifier(c_name.as_deref().unwrap_or("bits"));
            writeln!(self.types, "    pub {field}: {rust_type},")?;
            let offset = c_name
                .as_ref()
                .map(|c| values[&format!("offsetof({name}, {c})")]);
            if let Some(offset @ 1..) = offset {
                writeln!(
                    self.layout,
                    "    assert!(offset_of!(T, {field}) == {offset});"
                )?;
            }
        }
        self.types.push_str("}\n");
        self.layout.push_str("};\n");
        Ok(())
    }
}
