//! Asks clang what some headers declare, and what constant expressions are worth.

use std::collections::HashMap;
use std::env;
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

/// A C++ translation unit made of `#include` lines.
pub struct Headers<'a> {
    pub include: &'a Path,
    pub source: &'static str,
}

/// The values of constant expressions, by their text.
pub type Values = HashMap<String, i64>;

impl Headers<'_> {
    /// The syntax tree of the whole unit, or of the first declaration whose name holds `filter`.
    pub fn syntax_tree(&self, filter: Option<&str>) -> Result<Value> {
        let filter = filter.map(|name| format!("-ast-dump-filter={name}"));
        let mut options = vec!["-fsyntax-only", "-Xclang", "-ast-dump=json"];
        if let Some(filter) = &filter {
            options.extend(["-Xclang", filter]);
        }
        let json = self.compile("", &options)?;
        let first = serde_json::Deserializer::from_str(&json).into_iter().next();
        Ok(first.context("clang found no such declaration")??)
    }

    /// Evaluates integer constant expressions, all in one run of the compiler.
    pub fn evaluate(&self, expressions: Vec<String>) -> Result<Values> {
        let items: String = expressions
            .iter()
            .map(|expression| format!("(long long)({expression}),\n"))
            .collect();
        // The last item keeps LLVM from folding trailing zeros away.
        let code = format!("extern \"C\" {{ long long probe[] = {{ {items} 1 }}; }}");
        let ir = self.compile(&code, &["-S", "-emit-llvm", "-o", "-"])?;
        let line = ir.lines().find(|line| line.starts_with("@probe "));
        let values: Vec<i64> = (line.context("clang wrote no values")?.split("i64 ").skip(1))
            .map(|item| item.split([',', ']']).next().unwrap_or(item).parse())
            .collect::<Result<_, _>>()?;
        ensure!(values.len() == expressions.len() + 1, "values are missing");
        Ok(expressions.into_iter().zip(values).collect())
    }

    fn compile(&self, code: &str, options: &[&str]) -> Result<String> {
        let compilers = match env::var_os("CLANG") {
            Some(chosen) => vec![chosen],
            None => vec!["clang-22".into(), "clang".into()],
        };
        for compiler in &compilers {
            let spawned = Command::new(compiler)
                .args(["-x", "c++", "-std=c++17", "-w", "-"])
                .args(options)
                .arg("-I")
                .arg(self.include)
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn();
            let mut child = match spawned {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                other => other.with_context(|| format!("cannot run {}", compiler.display()))?,
            };
            let mut input = child.stdin.take().context("clang has no input")?;
            writeln!(input, "{}\n{code}", self.source)?;
            drop(input);
            let output = child.wait_with_output()?;
            let include = self.include.display();
            ensure!(
                output.status.success(),
                "clang rejected the headers in {include}"
            );
            return Ok(String::from_utf8(output.stdout)?);
        }
        bail!("none of {compilers:?} was found: install clang, or name it in CLANG")
    }
}

/// The parts of a node in clang's syntax tree that we read.
pub trait Node {
    fn kind(&self) -> &str;
    /// Empty for a declaration without a name.
    fn name(&self) -> &str;
    /// The node's type as the header spells it.
    fn spelling(&self) -> &str;
    fn children(&self) -> &[Value];

    fn children_of_kind(&self, kind: &'static str) -> impl Iterator<Item = &Value> {
        self.children()
            .iter()
            .filter(move |node| node.kind() == kind)
    }
}

impl Node for Value {
    fn kind(&self) -> &str {
        self["kind"].as_str().unwrap_or_default()
    }

    fn name(&self) -> &str {
        self["name"].as_str().unwrap_or_default()
    }

    fn spelling(&self) -> &str {
        self["type"]["qualType"].as_str().unwrap_or_default()
    }

    fn children(&self) -> &[Value] {
        self["inner"].as_array().map_or(&[], Vec::as_slice)
    }
}
