//! Queries on an SQLite file that someone else wrote.
//!
//! A database can hold code: views, triggers, virtual tables and computed columns. Only its plain
//! tables are read, and the work of all queries together is bounded by the size of the file.

use std::cell::Cell;
use std::fs;
use std::io;
use std::path::Path;

use rusqlite::config::DbConfig;
use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::left_out::LeftOut;
use super::limits;

/// Real files need about one step of SQLite's machine for each of their bytes.
const STEPS_PER_BYTE: u64 = 50;
const STEPS_PER_CHECK: u16 = 1000;
/// A row refers to its texts, so a small file could give a long name millions of times.
const RESULT_BYTES_PER_BYTE: u64 = 200;
const BYTES_PER_ROW: u64 = 1000;
const TOO_MUCH_WORK: &str = "reading the database takes more work than the limit for its size";

pub(super) struct Database {
    connection: Connection,
    /// The plain tables, in the order of their names.
    pub(super) tables: Vec<String>,
    result_bytes_left: Cell<u64>,
}

impl Database {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        // SQLite would take a relative path that starts with `file:` for a URI.
        let path = fs::canonicalize(path)?;
        let bytes = fs::metadata(&path)?.len();
        let mut database = Self {
            connection: connect(&path, bytes).map_err(explain)?,
            tables: Vec::new(),
            result_bytes_left: Cell::new(bytes.saturating_mul(RESULT_BYTES_PER_BYTE)),
        };
        let mut tables = Vec::new();
        let query =
            "SELECT name FROM sqlite_schema WHERE type = 'table' AND rootpage > 0 ORDER BY 1";
        database.each_row(query, |row| {
            limits::check_room(tables.len(), "tables")?;
            tables.push(limits::short(&row.text(0)));
            Ok(())
        })?;
        database.tables = tables;
        // One step can be slow only if it computes a column, and no tool that we read has those.
        let computed = "SELECT s.name FROM sqlite_schema AS s, pragma_table_xinfo(s.name)
            WHERE s.type = 'table' AND s.rootpage > 0 AND s.name LIKE 'rocpd%' AND hidden = 2";
        database.each_row(computed, |row| {
            let table = limits::short(&row.text(0));
            let cause = format!("the table {table:?} has a computed column, which is not allowed");
            Err(limits::refusal(cause))
        })?;
        Ok(database)
    }

    pub(super) fn has(&self, table: &str) -> bool {
        (self
            .tables
            .binary_search_by(|known| known.as_str().cmp(table)))
        .is_ok()
    }

    pub(super) fn each_row(
        &self,
        query: &str,
        mut visit: impl FnMut(&SqlRow<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut statement = self.connection.prepare(query).map_err(explain)?;
        let columns = statement.column_count();
        let mut rows = statement.query([]).map_err(explain)?;
        while let Some(row) = rows.next().map_err(explain)? {
            let row = SqlRow(row);
            let texts = (0..columns).filter_map(|column| row.value(column).as_bytes().ok());
            let bytes = BYTES_PER_ROW + texts.map(|text| text.len() as u64).sum::<u64>();
            let left = self.result_bytes_left.get().checked_sub(bytes);
            (self.result_bytes_left).set(left.ok_or_else(|| limits::refusal(TOO_MUCH_WORK))?);
            visit(&row)?;
        }
        Ok(())
    }

    /// Counts the rows of a table that is not read, if there is such a table.
    pub(super) fn leave_out(
        &self,
        table: &str,
        what: &str,
        left_out: &mut LeftOut,
    ) -> io::Result<()> {
        if !self.has(table) {
            return Ok(());
        }
        self.each_row(&format!("SELECT count(*) FROM {table}"), |row| {
            left_out.add(what, row.number(0).unwrap_or(0));
            Ok(())
        })
    }
}

fn connect(path: &Path, bytes: u64) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(path, flags)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
    connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, limits::RECORD_BYTES as i32)?;
    connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    let mut checks_left = bytes.saturating_mul(STEPS_PER_BYTE) / u64::from(STEPS_PER_CHECK);
    let is_spent = move || {
        checks_left = checks_left.saturating_sub(1);
        checks_left == 0
    };
    connection.progress_handler(STEPS_PER_CHECK.into(), Some(is_spent))?;
    connection.execute_batch("PRAGMA cell_size_check = ON; PRAGMA temp_store = FILE")?;
    Ok(connection)
}

fn explain(error: rusqlite::Error) -> io::Error {
    let cause = match &error {
        // Its text would repeat the whole query.
        rusqlite::Error::SqlInputError { msg, .. } => msg.clone(),
        error => error.to_string(),
    };
    limits::refusal(match error.sqlite_error_code() {
        Some(ErrorCode::OperationInterrupted) => TOO_MUCH_WORK.into(),
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
            format!("the database is damaged or cut off: {cause}")
        }
        _ => format!("cannot read the database: {cause}"),
    })
}

/// A column may hold a value of any type, whatever its table says.
pub(super) struct SqlRow<'a>(&'a rusqlite::Row<'a>);

impl SqlRow<'_> {
    fn value(&self, column: usize) -> ValueRef<'_> {
        self.0.get_ref(column).unwrap_or(ValueRef::Null)
    }

    pub(super) fn is_null(&self, column: usize) -> bool {
        self.value(column) == ValueRef::Null
    }

    /// SQLite's integers are signed, so a large id or address is stored as a negative one.
    pub(super) fn number(&self, column: usize) -> Option<u64> {
        Some(self.value(column).as_i64().ok()? as u64)
    }

    /// Empty for `NULL`.
    pub(super) fn text(&self, column: usize) -> String {
        match self.value(column) {
            ValueRef::Null => String::new(),
            ValueRef::Integer(number) => number.to_string(),
            ValueRef::Real(number) => number.to_string(),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into(),
        }
    }
}
