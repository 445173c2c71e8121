//! Perfetto's real importer, through tools/perfetto.

use crate::OrFail;
use crate::host::{require, run_tool, try_tool, workspace};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};

/// A trace, loaded in Perfetto's trace processor. It answers any number of queries.
#[derive(Debug)]
pub struct Perfetto {
    trace: PathBuf,
    session: Mutex<Session>,
}

impl Perfetto {
    /// Loads a trace in any format that Perfetto reads, and panics if Perfetto refuses it.
    #[track_caller]
    pub fn load(trace: impl AsRef<Path>) -> Self {
        match Self::try_load(&trace) {
            Ok(loaded) => loaded,
            Err(error) => panic!("Perfetto cannot load {}: {error}", trace.as_ref().display()),
        }
    }

    /// Loads a trace, or gives Perfetto's reason for refusing it.
    pub fn try_load(trace: impl AsRef<Path>) -> Result<Self, String> {
        let trace = trace.as_ref().to_owned();
        let mut command = Self::script("lib/session.js");
        command
            .arg(&trace)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut process = command.spawn().or_fail("node");
        let replies = BufReader::new(process.stdout.take().expect("stdout is piped"));
        let mut session = Session { process, replies };
        session.reply()?;
        Ok(Self {
            trace,
            session: Mutex::new(session),
        })
    }

    /// Runs SQL, and returns the rows of its last statement.
    #[track_caller]
    pub fn query(&self, sql: &str) -> Vec<Row> {
        self.request(&format!("query\t{}", escape(sql)))
    }

    /// Runs SQL that must give exactly one row.
    #[track_caller]
    pub fn row(&self, sql: &str) -> Row {
        let mut rows = self.query(sql);
        assert!(
            rows.len() == 1,
            "expected one row from {sql}, but got {rows:#?}"
        );
        rows.remove(0)
    }

    /// Runs SQL, and returns the sorted texts of its column `line`.
    #[track_caller]
    pub fn lines(&self, sql: &str) -> Vec<String> {
        let rows = self.query(sql);
        let mut lines: Vec<_> = rows.iter().map(|row| row.text("line").to_owned()).collect();
        lines.sort();
        lines
    }

    /// Counts rows, as in `count("slice WHERE name = 'hipMalloc'")`.
    #[track_caller]
    pub fn count(&self, from: &str) -> usize {
        self.row(&format!("SELECT count(*) AS n FROM {from}"))
            .int("n") as usize
    }

    /// What `perfetto-sql.js --check` objects to, with counts: import errors, lost data, unclosed
    /// or unnamed slices, or no slices at all.
    pub fn problems(&self) -> Vec<(String, i64)> {
        let rows = self.request("check");
        rows.iter()
            .map(|row| (row.text("name").to_owned(), row.int("value")))
            .collect()
    }

    /// Panics if there are any [`problems`](Self::problems).
    #[track_caller]
    pub fn check(&self) -> &Self {
        let problems = self.problems();
        assert!(
            problems.is_empty(),
            "Perfetto objects to {}: {problems:?}",
            self.trace.display()
        );
        self
    }

    /// Fetches the importer, ahead of its first use.
    pub fn prepare() {
        let mut pip = Command::new(require("python3", "python3"));
        if try_tool(pip.args(["-c", "import pip"])).is_err() {
            crate::apt::install(&["python3-pip"]);
        }
        run_tool(&mut Self::script("lib/install.js"));
    }

    /// A command that runs a script of tools/perfetto under Node.js.
    pub fn script(name: &str) -> Command {
        let mut node = Command::new(require("node", "nodejs"));
        node.arg(workspace().join("tools/perfetto").join(name));
        node
    }

    #[track_caller]
    fn request(&self, request: &str) -> Vec<Row> {
        let mut session = self.session.lock().unwrap_or_else(PoisonError::into_inner);
        let requests = session.process.stdin.as_mut().expect("stdin is piped");
        writeln!(requests, "{request}").or_fail("Perfetto's trace processor");
        match session.reply() {
            Ok(rows) => rows,
            Err(error) => panic!("{}: {error}", self.trace.display()),
        }
    }
}

/// Our end of the protocol that tools/perfetto/lib/session.js describes.
#[derive(Debug)]
struct Session {
    process: Child,
    replies: BufReader<ChildStdout>,
}

impl Session {
    fn fields(&mut self) -> Vec<String> {
        let mut line = String::new();
        self.replies
            .read_line(&mut line)
            .or_fail("Perfetto's trace processor");
        let line = line
            .strip_suffix('\n')
            .expect("Perfetto's trace processor ended: see stderr");
        line.split('\t').map(unescape).collect()
    }

    fn reply(&mut self) -> Result<Vec<Row>, String> {
        let head = self.fields();
        let Ok(count) = head[0].parse::<usize>() else {
            return Err(head[1..].concat());
        };
        let columns: Arc<[String]> = head[1..].into();
        let row = |_| {
            let values = self
                .fields()
                .iter()
                .map(|cell| Value::parse(cell))
                .collect();
            Row {
                columns: columns.clone(),
                values,
            }
        };
        Ok((0..count).map(row).collect())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn escape(text: &str) -> String {
    text.replace('%', "%25")
        .replace('\t', "%09")
        .replace('\n', "%0A")
        .replace('\r', "%0D")
}

fn unescape(text: &str) -> String {
    text.replace("%09", "\t")
        .replace("%0A", "\n")
        .replace("%0D", "\r")
        .replace("%25", "%")
}

/// A cell of a result.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// SQL's NULL.
    Null,
    /// An exact integer.
    Int(i64),
    /// A floating-point number.
    Real(f64),
    /// Text, or a blob in hexadecimal.
    Text(String),
}

impl Value {
    fn parse(cell: &str) -> Self {
        match cell.split_at(1) {
            ("i", digits) => Self::Int(digits.parse().expect("an integer")),
            ("r", digits) => Self::Real(digits.parse().expect("a number")),
            ("t", text) => Self::Text(text.to_owned()),
            _ => Self::Null,
        }
    }
}

/// A row of a result. Its getters panic if the column is missing or holds another type.
#[derive(Clone, PartialEq)]
pub struct Row {
    columns: Arc<[String]>,
    values: Vec<Value>,
}

impl Row {
    /// The cell in a column.
    #[track_caller]
    pub fn get(&self, column: &str) -> &Value {
        match self.columns.iter().position(|name| name == column) {
            Some(index) => &self.values[index],
            None => panic!("no column {column} in {self:?}"),
        }
    }

    /// Whether a column holds NULL.
    #[track_caller]
    pub fn is_null(&self, column: &str) -> bool {
        *self.get(column) == Value::Null
    }

    /// The integer in a column.
    #[track_caller]
    pub fn int(&self, column: &str) -> i64 {
        let Value::Int(value) = self.get(column) else {
            panic!("{column} is no integer in {self:?}")
        };
        *value
    }

    /// The number in a column, which may be an integer.
    #[track_caller]
    pub fn real(&self, column: &str) -> f64 {
        match self.get(column) {
            Value::Real(value) => *value,
            _ => self.int(column) as f64,
        }
    }

    /// The text in a column.
    #[track_caller]
    pub fn text(&self, column: &str) -> &str {
        let Value::Text(text) = self.get(column) else {
            panic!("{column} is no text in {self:?}")
        };
        text
    }
}

impl std::fmt::Debug for Row {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter
            .debug_map()
            .entries(self.columns.iter().zip(&self.values))
            .finish()
    }
}
