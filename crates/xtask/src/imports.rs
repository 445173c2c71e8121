//! Finds circles of imports among the modules of `src/`.
//!
//! In each folder, the files and folders must have an order in which none names a later one. What
//! the folder's own `mod.rs` declares or re-exports is open to all of them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use crate::Outcome;

type ModulePath = Vec<String>;
/// From each module to the siblings that it, or a module inside it, names.
type Graph = BTreeMap<ModulePath, BTreeSet<ModulePath>>;

/// `files` are relative to the root of the checkout.
pub(crate) fn check(files: &[String]) -> Outcome {
    let mut modules = BTreeMap::new();
    for file in files.iter().filter(|file| !file.contains("test")) {
        let path = testbed::workspace().join(file);
        let text = fs::read_to_string(&path).map_err(crate::about(&path))?;
        let parts = file.trim_end_matches(".rs").split('/').skip(1);
        let module = parts.filter(|part| !["mod", "lib"].contains(part));
        modules.insert(module.map(String::from).collect(), text);
    }
    let circles = circles(&modules);
    if circles.is_empty() {
        return Ok(());
    }
    Err(format!(
        "these modules are on a circle of imports: {}",
        circles.join(", ")
    ))
}

fn circles(modules: &BTreeMap<ModulePath, String>) -> Vec<String> {
    let mut graph = Graph::new();
    for (from, text) in modules {
        for to in named_paths(from, text) {
            let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
            if let (Some(from), Some(to)) = (from.get(..=shared), to.get(..=shared))
                && modules.contains_key(to)
            {
                graph.entry(from.to_vec()).or_default().insert(to.to_vec());
            }
        }
    }
    let on_circle = graph.keys().filter(|module| reaches_itself(&graph, module));
    on_circle.map(|module| module.join("::")).collect()
}

fn reaches_itself(graph: &Graph, start: &ModulePath) -> bool {
    let mut seen = BTreeSet::new();
    let mut pending = vec![start];
    while let Some(module) = pending.pop() {
        let named = graph.get(module).into_iter().flatten();
        pending.extend(named.filter(|next| seen.insert(*next)));
    }
    seen.contains(start)
}

/// The paths from the crate's root that a module's code names through `crate` or `super`.
fn named_paths(module: &[String], text: &str) -> Vec<ModulePath> {
    let lines = text.lines().take_while(|line| *line != "mod tests {");
    let code: Vec<_> = lines
        .filter(|line| !line.trim().starts_with("//"))
        .collect();
    let code = code.join(" ").replace("pub(in ", "pub(in_");
    let mut paths = Vec::new();
    for root in ["crate::", "super::"] {
        for (at, _) in code.match_indices(root) {
            if !code[..at].ends_with([':', '_']) {
                add_paths(module.to_vec(), &code[at..], &mut paths);
            }
        }
    }
    paths
}

/// Follows the path at the start of `code`, into one level of braces.
fn add_paths(mut path: ModulePath, code: &str, paths: &mut Vec<ModulePath>) {
    let is_in_path = |letter: char| letter.is_alphanumeric() || "_:".contains(letter);
    let rest = code.trim_start_matches(is_in_path);
    for part in code[..code.len() - rest.len()].split_terminator("::") {
        match part {
            "crate" => path.clear(),
            "super" => path.truncate(path.len().saturating_sub(1)),
            name => path.push(name.into()),
        }
    }
    match rest.strip_prefix('{').and_then(|list| list.split_once('}')) {
        Some((list, _)) => {
            for item in list.split(',') {
                add_paths(path.clone(), item.trim(), paths);
            }
        }
        None => paths.push(path),
    }
}

#[test]
fn a_circle_is_found_through_folders_and_lists() {
    let circles_with = |last: &str| {
        let files = [
            ("a", "use crate::b::Thing;"),
            ("b", "mod inner;"),
            (
                "b/inner",
                "use super::Thing;\nuse super::super::{c, Other};",
            ),
            ("c", last),
        ];
        let module = |name: &str| name.split('/').map(String::from).collect();
        circles(&files.map(|(name, text)| (module(name), text.into())).into())
    };
    assert_eq!(circles_with("fn f() { crate::a::g() }"), ["a", "b", "c"]);
    assert_eq!(circles_with("// See crate::a."), [""; 0]);
}
