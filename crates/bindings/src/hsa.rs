//! Writes HSA's constants, types and layout assertions, with bindgen.

use std::path::Path;

use anyhow::Result;

use crate::clang::Headers;
use crate::declarations::Declarations;
use crate::{File, slots};

const SOURCE: &str = "#define AMD_INTERNAL_BUILD
#include <hsa/hsa_api_trace.h>
#include <hsa/hsa_ven_amd_loader.h>
#include <hsa/amd_hsa_signal.h>
#include <aqlprofile-sdk/aql_profile_v2.h>";

/// Types and functions whose names start like this are written, with every type they mention.
const ROOTS: &str = "(hsa_|amd_signal_|amd_queue_properties|amd_aql_intercept_marker|aqlprofile_att_|aqlprofile_memory_hint).*|HsaApiTable|amd_queue_t";
/// A tracer only passes on pointers to these.
const OPAQUE: &str = "PcSamplingExtTable|hsa_amd_event_t";
/// hsa-sys declares these by hand, in `flat.rs`.
const FLAT: &str = "hsa_kernel_dispatch_packet|hsa_amd_aie_ert_packet|hsa_amd_ais_file_handle|hsa_amd_aie_ert_start_kernel_data|amd_signal|aqlprofile_buffer_desc_flags|aqlprofile_att_parameter|aqlprofile_att_codeobj_data";
/// The headers make these `int`. hsa-sys has released them as unsigned, which is passed alike.
const UNSIGNED: [&str; 3] = [
    "hsa_amd_dma_buf_mapping_type_s",
    "hsa_amd_region_info_s",
    "hsa_region_info_t",
];

pub fn generate(include: &Path) -> Result<Vec<File>> {
    let headers = Headers {
        include,
        source: SOURCE,
    };
    let unit = headers.syntax_tree(None)?;
    let slots = slots::generate(&headers, &Declarations::new(&unit))?;
    let file = |name, text| File {
        package: "hsa-sys",
        name,
        text,
    };
    Ok(vec![file("types", types(include)?), file("slots", slots)])
}

fn types(include: &Path) -> Result<String> {
    let bindings = bindgen::builder()
        .header_contents("hsa.hpp", SOURCE)
        .clang_args(["-x", "c++", "-std=c++17", "-I"])
        .clang_arg(include.to_string_lossy())
        .allowlist_type(ROOTS)
        .allowlist_function(ROOTS)
        .allowlist_var("HSA_.*")
        .opaque_type(OPAQUE)
        .blocklist_type(format!("({FLAT})_[st](__.*)?"))
        .blocklist_function("hsa_ven_amd_(aqlprofile|pcs)_.*")
        .raw_line("use crate::flat::*;")
        .use_core()
        .wrap_unsafe_ops(true)
        .ignore_methods()
        .prepend_enum_name(false)
        .generate_comments(false)
        .derive_debug(false)
        .formatter(bindgen::Formatter::Prettyplease)
        .generate()?;
    let mut text = comparable_handles(&function_types(&bindings.to_string()));
    for name in UNSIGNED {
        let alias = |to| format!("pub type {name} = ::core::ffi::{to};");
        text = text.replace(&alias("c_int"), &alias("c_uint"));
    }
    Ok(text)
}

/// The crate links nothing, so a function `f` becomes the type `f_fn`.
fn function_types(text: &str) -> String {
    let mut blocks = text.split("unsafe extern \"C\" {\n");
    let mut out = blocks.next().unwrap_or_default().to_owned();
    for block in blocks {
        let (declaration, rest) = block.split_once("\n}\n").unwrap_or((block, ""));
        let function = declaration.split_once("pub fn ");
        if let Some((name, signature)) = function.and_then(|(_, rest)| rest.split_once('(')) {
            out += &format!("pub type {name}_fn = unsafe extern \"C\" fn({signature}\n");
        }
        out += rest;
    }
    out
}

/// Lets a struct that is only a handle be compared, and be a key.
fn comparable_handles(text: &str) -> String {
    let mut out = String::new();
    for item in text.split_inclusive("\n}\n") {
        if item.ends_with(" {\n    pub handle: u64,\n}\n") {
            out += &item.replace(
                "Copy, Clone",
                "Copy, Clone, Debug, Default, PartialEq, Eq, Hash",
            );
        } else {
            out += item;
        }
    }
    out
}
