//! The little of SQLite's interface that YCSB needs. Any error is a panic.
//!
//! `rusqlite` refuses an SQLite without mutexes, which is what a build for no known system is.

use std::ffi::{CStr, c_int};
use std::{ptr, slice};

use libsqlite3_sys::{
    SQLITE_DONE, SQLITE_OK, SQLITE_ROW, SQLITE_STATIC, sqlite3, sqlite3_bind_text,
    sqlite3_clear_bindings, sqlite3_close, sqlite3_column_bytes, sqlite3_column_text,
    sqlite3_data_count, sqlite3_errstr, sqlite3_finalize, sqlite3_open, sqlite3_prepare_v2,
    sqlite3_reset, sqlite3_step, sqlite3_stmt,
};

/// An open connection.
pub struct Database(*mut sqlite3);

/// A prepared statement. Between calls it is reset and has nothing bound.
pub struct Statement<'a> {
    raw: *mut sqlite3_stmt,
    _database: &'a Database,
}

impl Database {
    pub fn in_memory() -> Self {
        let mut raw = ptr::null_mut();
        // SAFETY: the name ends in NUL, and `raw` is writable.
        check(unsafe { sqlite3_open(c":memory:".as_ptr(), &mut raw) });
        Self(raw)
    }

    pub fn prepare(&self, sql: &str) -> Statement<'_> {
        let (text, length) = (sql.as_ptr().cast(), length(sql.as_bytes()));
        let mut raw = ptr::null_mut();
        // SAFETY: the connection is open, `text` has `length` bytes, and `raw` is writable.
        check(unsafe { sqlite3_prepare_v2(self.0, text, length, &mut raw, ptr::null_mut()) });
        Statement {
            raw,
            _database: self,
        }
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        // SAFETY: the connection is open, and no statement borrows it any more.
        check(unsafe { sqlite3_close(self.0) });
    }
}

impl Statement<'_> {
    pub fn execute<'t>(&mut self, parameters: impl IntoIterator<Item = &'t [u8]>) {
        self.query(parameters, |_| ());
    }

    /// Shows `each_column` the text of each column of each row, and returns the number of rows.
    pub fn query<'t>(
        &mut self,
        parameters: impl IntoIterator<Item = &'t [u8]>,
        mut each_column: impl FnMut(&[u8]),
    ) -> usize {
        let mut run = Run(self.raw);
        for (index, text) in (1..).zip(parameters) {
            let (start, length) = (text.as_ptr().cast(), length(text));
            // SAFETY: the statement is live, and `text` outlives `run`, whose end unbinds it.
            check(unsafe { sqlite3_bind_text(run.0, index, start, length, SQLITE_STATIC()) });
        }
        let mut rows = 0;
        while run.step() {
            // SAFETY: the statement is live.
            (0..unsafe { sqlite3_data_count(run.0) }).for_each(|at| each_column(run.column(at)));
            rows += 1;
        }
        rows
    }
}

impl Drop for Statement<'_> {
    fn drop(&mut self) {
        // SAFETY: the statement is live, and is not used again.
        unsafe { sqlite3_finalize(self.raw) };
    }
}

/// A live statement while it runs.
struct Run(*mut sqlite3_stmt);

impl Run {
    /// Whether there is another row.
    fn step(&mut self) -> bool {
        // SAFETY: the statement is live, and so is all that is bound to it.
        let status = unsafe { sqlite3_step(self.0) };
        if status != SQLITE_ROW && status != SQLITE_DONE {
            check(status);
        }
        status == SQLITE_ROW
    }

    fn column(&mut self, index: c_int) -> &[u8] {
        // SAFETY: the statement is live. Text that is not null has the length that SQLite gives
        // after it, and lasts until the next call on the statement, which `&mut self` holds off.
        unsafe {
            let text = sqlite3_column_text(self.0, index);
            assert!(!text.is_null(), "column {index} has no text");
            slice::from_raw_parts(text, sqlite3_column_bytes(self.0, index) as usize)
        }
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        // SAFETY: the statement is live.
        unsafe {
            sqlite3_reset(self.0);
            sqlite3_clear_bindings(self.0);
        }
    }
}

#[track_caller]
pub fn check(status: c_int) {
    if status != SQLITE_OK {
        // SAFETY: SQLite has a static string for any status.
        panic!("SQLite: {:?}", unsafe {
            CStr::from_ptr(sqlite3_errstr(status))
        });
    }
}

fn length(text: &[u8]) -> c_int {
    text.len().try_into().expect("less than 2 GiB")
}
