//! Lists where each HIP function's arguments lie in the data of its API callback.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::File;
use crate::clang::{Headers, Node, Values};

const SOURCE: &str = "#define __HIP_PLATFORM_AMD__
#include <stddef.h>
#include <hip/hip_runtime_api.h>
#include <hip/amd_detail/hip_prof_str.h>
template <class T> constexpr int shape() {
  return __is_pointer(T) ? 'p' : __is_floating_point(T) ? 'f'
    : __is_enum(T) || __is_signed(T) ? 'i' : __is_unsigned(T) ? 'u' : 0;
}";

/// Functions whose arguments have moved since HIP 5.7, each with the first that did. The table
/// stops before it, so that one table is right for every version.
const MOVED: &[(&str, &str)] = &[
    ("hipDrvGraphExecMemsetNodeSetParams", "ctx"),
    ("hipDrvMemcpy3DAsync", "stream"),
    ("hipMemcpy2DToArray", "wOffset"),
    ("hipMemcpy2DToArrayAsync", "wOffset"),
    ("hipMemcpyAtoH", "srcOffset"),
    ("hipMemcpyHtoA", "dstOffset"),
    ("hipMemcpyToArray", "wOffset"),
    ("hipSignalExternalSemaphoresAsync", "numExtSems"),
    ("hipWaitExternalSemaphoresAsync", "numExtSems"),
];

/// Functions whose arguments HIP 5.7, 6.0 or 6.1 leaves uninitialised. The table lists none of them.
const ONCE_UNFILLED: &[&str] = &[
    "hipDrvGraphAddMemcpyNode",
    "hipDrvGraphAddMemsetNode",
    "hipDrvGraphMemcpyNodeGetParams",
    "hipDrvGraphMemcpyNodeSetParams",
    "hipGraphAddExternalSemaphoresSignalNode",
    "hipGraphAddExternalSemaphoresWaitNode",
    "hipGraphExecExternalSemaphoresSignalNodeSetParams",
    "hipGraphExecExternalSemaphoresWaitNodeSetParams",
    "hipGraphExternalSemaphoresSignalNodeGetParams",
    "hipGraphExternalSemaphoresSignalNodeSetParams",
    "hipGraphExternalSemaphoresWaitNodeGetParams",
    "hipGraphExternalSemaphoresWaitNodeSetParams",
    "hipTexRefGetMipMappedArray",
];

#[derive(PartialEq)]
struct Parameter {
    name: String,
    offset: i64,
    class: &'static str,
}

type Functions = BTreeMap<String, Vec<Parameter>>;

/// Fails unless the table also holds for the headers in each of `others`.
pub fn generate(include: &Path, others: &[PathBuf]) -> Result<File> {
    let functions = read(include)?;
    for other in others {
        let theirs = read(other)?;
        let differs = |name: &&String| {
            let lacks_one =
                |list: &Vec<_>| functions[*name].iter().any(|ours| !list.contains(ours));
            theirs.get(*name).is_some_and(lacks_one)
        };
        let different: Vec<_> = functions.keys().filter(differs).collect();
        ensure!(
            different.is_empty(),
            "arguments differ in {}: {different:?}",
            other.display()
        );
    }
    let mut text =
        String::from("use crate::hip::{Class::*, Function, function as f, parameter as p};\n\n");
    text.push_str("/// Every function that HIP reports, sorted by name.\npub static FUNCTIONS: &[Function] = &[\n");
    for (function, parameters) in functions {
        let list: Vec<_> = (parameters.iter())
            .map(
                |Parameter {
                     name,
                     offset,
                     class,
                 }| format!("p({name:?}, {offset}, {class})"),
            )
            .collect();
        writeln!(text, "    f({function:?}, &[{}]),", list.join(", "))?;
    }
    text.push_str("];\n");
    Ok(File {
        package: "roctracer-sys",
        name: "hip_functions",
        text,
    })
}

fn read(include: &Path) -> Result<Functions> {
    let headers = Headers {
        include,
        source: SOURCE,
    };
    let data = headers.syntax_tree(Some("hip_api_data_s"))?;
    let union = data
        .children_of_kind("CXXRecordDecl")
        .find(|node| node["tagUsed"] == "union");
    let union = union.context("hip_api_data_t has no union of arguments")?;
    // Each member is an unnamed struct, followed by the field of that type.
    let structs = union.children_of_kind("CXXRecordDecl");
    let names = union.children_of_kind("FieldDecl").map(Node::name);
    let members: Vec<_> = names.zip(structs).collect();

    let all = members.iter().flat_map(|(function, member)| {
        arguments(member).flat_map(|field| questions(function, field.name()))
    });
    let values = headers.evaluate(all.collect())?;
    // Some functions have fields that HIP's macros leave uninitialised.
    let macros = fs::read_to_string(include.join("hip/amd_detail/hip_prof_str.h"))?;
    let assignments = macros.lines().filter_map(|line| line.split_once(" = "));
    let assigned: HashSet<_> = assignments.map(|(target, _)| target.trim()).collect();
    let describe = |&(function, member): &(&str, &Value)| {
        let parameters = arguments(member)
            .filter(|_| !ONCE_UNFILLED.contains(&function))
            .take_while(|field| !MOVED.contains(&(function, field.name())))
            .filter(|field| {
                assigned.contains(&*format!("cb_data.args.{function}.{}", field.name()))
            })
            .filter_map(|field| parameter(function, field, &values));
        (function.to_owned(), parameters.collect())
    };
    Ok(members.iter().map(describe).collect())
}

/// A field named `x__val` is room for a copy of `*x`, which HIP itself never fills.
fn arguments(member: &Value) -> impl Iterator<Item = &Value> {
    (member.children_of_kind("FieldDecl")).filter(|field| !field.name().ends_with("__val"))
}

fn questions(function: &str, name: &str) -> [String; 3] {
    let field = format!("args.{function}.{name}");
    [
        format!("offsetof(hip_api_data_t, {field}) - offsetof(hip_api_data_t, args)"),
        format!("sizeof(hip_api_data_t::{field})"),
        format!("shape<decltype(hip_api_data_t::{field})>()"),
    ]
}

/// `None` for a struct passed by value, other than `dim3`.
fn parameter(function: &str, field: &Value, values: &Values) -> Option<Parameter> {
    let [offset, size, shape] = questions(function, field.name()).map(|question| values[&question]);
    let class = match (field.spelling(), u8::try_from(shape).ok()?, size) {
        ("hipStream_t", ..) => "Stream",
        ("hipEvent_t", ..) => "Event",
        ("hipFunction_t", ..) => "FunctionHandle",
        ("hipMemcpyKind", ..) => "MemcpyKind",
        ("dim3", ..) => "Dim3",
        ("const char *", ..) => "CString",
        (_, b'p', _) => "Pointer",
        (_, b'u', 8) => "U64",
        (_, b'u', 4) => "U32",
        (_, b'u', 2) => "U16",
        (_, b'u', 1) => "U8",
        (_, b'i', 4) => "I32",
        (_, b'f', 4) => "F32",
        _ => return None,
    };
    Some(Parameter {
        name: field.name().to_owned(),
        offset,
        class,
    })
}
