//! An index of what a translation unit declares at its top level.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;

use crate::clang::Node;

/// Types and functions by name. A struct, union or enum goes by its typedef, if it has one, and
/// the type of a function `f` by `f_fn`.
#[derive(Default)]
pub struct Declarations<'a> {
    pub by_name: BTreeMap<String, &'a Value>,
    /// The constants of enums that have neither a tag nor a typedef.
    pub loose_constants: Vec<&'a str>,
    typedef_of_tag: HashMap<&'a str, &'a str>,
}

impl<'a> Declarations<'a> {
    pub fn new(unit: &'a Value) -> Self {
        let mut nodes = Vec::new();
        flatten(unit, &mut nodes);
        let by_id: HashMap<_, _> = nodes
            .iter()
            .map(|node| (node["id"].as_str(), *node))
            .collect();
        let named: HashSet<_> = nodes.iter().filter_map(|node| tag_id(node)).collect();
        let has_typedef = |node: &Value| node["id"].as_str().is_some_and(|id| named.contains(id));
        let mut index = Self::default();
        for node in nodes {
            match node.kind() {
                "FunctionDecl" => index.insert(&format!("{}_fn", node.name()), node),
                "EnumDecl" if node.name().is_empty() && !has_typedef(node) => {
                    let constants = node.children_of_kind("EnumConstantDecl");
                    index.loose_constants.extend(constants.map(Node::name));
                }
                "CXXRecordDecl" | "EnumDecl" => index.insert(node.name(), node),
                "TypedefDecl" => match tag_id(node).and_then(|id| by_id.get(&Some(id))) {
                    Some(tag) => {
                        index.by_name.remove(tag.name());
                        index.typedef_of_tag.insert(tag.name(), node.name());
                        index.insert(node.name(), tag);
                    }
                    None => index.insert(node.name(), node),
                },
                _ => {}
            }
        }
        index
    }

    /// The name under which a type is listed, given that name or its tag.
    pub fn canonical<'n>(&'n self, name: &'n str) -> &'n str {
        self.typedef_of_tag.get(name).copied().unwrap_or(name)
    }

    fn insert(&mut self, name: &str, node: &'a Value) {
        if !name.is_empty() {
            self.by_name.insert(name.to_owned(), node);
        }
    }
}

/// The name and C type of each of a function's parameters.
pub fn parameters(function: &Value) -> Vec<(&str, &str)> {
    let nodes = function.children_of_kind("ParmVarDecl");
    nodes.map(|node| (node.name(), node.spelling())).collect()
}

/// The C type that a function returns.
pub fn result(function: &Value) -> &str {
    function
        .spelling()
        .split('(')
        .next()
        .unwrap_or_default()
        .trim()
}

fn flatten<'a>(scope: &'a Value, nodes: &mut Vec<&'a Value>) {
    for node in scope.children() {
        match node.kind() {
            "LinkageSpecDecl" => flatten(node, nodes),
            _ => nodes.push(node),
        }
    }
}

/// The struct, union or enum that a typedef names directly.
fn tag_id(node: &Value) -> Option<&str> {
    let target = node.children().first()?;
    match target.kind() {
        "ElaboratedType" => tag_id(target),
        "RecordType" | "EnumType" => target["decl"]["id"].as_str(),
        _ => None,
    }
}
