//! The `sql` judge: the answer is a query, and its rows must be those of the expected query.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use protocol::{Digest, Hasher, Task, text_of};
use rusqlite::{
    Connection, OpenFlags,
    hooks::{AuthAction, AuthContext, Authorization},
    limits::Limit,
    types::ValueRef,
};

use super::{CODE_TIMEOUT, Judge, JudgeConfig, Judgement, Made, Unjudgeable, matching::unfenced};
use crate::builtin::setup::{Setup, SetupError};
use crate::lock;
use crate::{
    agent::Answer,
    work::{Fault, Scratch},
};

const MAX_RESULT_BYTES: usize = 64 << 20;
const MAX_VALUE_BYTES: i32 = 16 << 20;

pub struct SqlJudge {
    /// By the task's `db` tag, or under the empty name where there is one for all tasks.
    databases: BTreeMap<String, Mutex<Connection>>,
    timeout: Duration,
    fingerprint: Digest,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SqlError {
    #[error("cannot open {}: {why}", file.display())]
    Open { file: PathBuf, why: String },
    #[error("its `db` tag names no database in the judge's folder")]
    NoDatabase,
    #[error("it is not a query")]
    NotQuery,
    #[error("it timed out")]
    TimedOut,
    #[error("the result is over {} MiB", MAX_RESULT_BYTES >> 20)]
    TooLarge,
    /// In SQLite's words.
    #[error("{0}")]
    Failed(String),
}

impl From<rusqlite::Error> for SqlError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

pub(super) fn make(config: &JudgeConfig, setup: &Setup) -> Made {
    let fix = "set `database` to a SQLite file, a .sql script, or a folder of them";
    let missing = SetupError::Missing { table: "judge", kind: "sql", key: "database", fix };
    let path = setup.shell.folder().join(config.database.as_ref().ok_or(missing)?);
    let judge = SqlJudge::load(&path, config.timeout.unwrap_or(CODE_TIMEOUT))
        .map_err(|error| SetupError::Unusable { key: "judge.database", why: error.into(), fix })?;
    Ok(Arc::new(judge))
}

fn open(file: &Path) -> Result<Connection, SqlError> {
    let connect = || {
        let mut connection = if file.extension().is_some_and(|extension| extension == "sql") {
            let connection = Connection::open_in_memory()?;
            // A dump lists its tables in any order.
            connection.execute_batch("PRAGMA foreign_keys = OFF")?;
            connection.execute_batch(&fs::read_to_string(file)?)?;
            connection
        } else {
            Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY)?
        };
        connection.query_row("SELECT count(*) FROM sqlite_master", [], |_| Ok(()))?;
        connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)?;
        // An answer may read, and nothing else: no writes, no ATTACH, no PRAGMA.
        connection.authorizer(Some(|context: AuthContext| match context.action {
            AuthAction::Select
            | AuthAction::Read { .. }
            | AuthAction::Function { .. }
            | AuthAction::Recursive => Authorization::Allow,
            _ => Authorization::Deny,
        }))?;
        Ok::<_, Box<dyn std::error::Error>>(connection)
    };
    connect().map_err(|error| SqlError::Open { file: file.into(), why: error.to_string() })
}

impl SqlJudge {
    /// `path` is a SQLite file, a `.sql` script, or a folder of them named after tasks' `db` tags.
    pub fn load(path: &Path, timeout: Duration) -> Result<Self, SqlError> {
        let mut files = BTreeMap::from([(String::new(), path.to_owned())]);
        if let Ok(folder) = fs::read_dir(path) {
            let paths = folder.flatten().map(|entry| entry.path());
            let paths = paths.filter(|file| {
                file.extension()
                    .is_some_and(|e| ["sql", "sqlite", "sqlite3", "db"].iter().any(|x| e == *x))
            });
            files = paths
                .filter_map(|file| Some((file.file_stem()?.to_str()?.to_owned(), file)))
                .collect();
        }
        let (mut databases, mut hasher) = (BTreeMap::new(), Hasher::new("sql judge"));
        for (name, file) in files {
            let changed =
                fs::metadata(&file).map(|metadata| (metadata.len(), metadata.modified().ok())).ok();
            hasher = hasher.bytes(&name).value(&changed);
            databases.insert(name, Mutex::new(open(&file)?));
        }
        Ok(Self { databases, timeout, fingerprint: hasher.finish() })
    }

    /// The `CREATE` statements of a task's database, one a line.
    pub fn schema_of(&self, task: &Task) -> Result<String, SqlError> {
        let rows = self.rows(
            task,
            "SELECT replace(sql, char(10), ' ') FROM sqlite_master WHERE type IN ('table', 'view')",
        )?;
        let line = |cell: &String| {
            cell.trim_matches('\'')
                .replace("\\t", " ")
                .replace('\\', "")
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" ")
                + ";\n"
        };
        Ok(rows.iter().flatten().map(line).collect())
    }

    #[deprecated(note = "use `load`")]
    pub fn open(path: &Path, timeout: Duration) -> Result<Self, String> {
        Self::load(path, timeout).map_err(|error| error.to_string())
    }

    #[deprecated(note = "use `schema_of`")]
    pub fn schema(&self, task: &Task) -> Result<String, String> {
        self.schema_of(task).map_err(|error| error.to_string())
    }

    fn rows(&self, task: &Task, query: &str) -> Result<Vec<Vec<String>>, SqlError> {
        let database = self.databases.get("").or_else(|| self.databases.get(task.tags.get("db")?));
        let database = database.ok_or(SqlError::NoDatabase)?;
        let mut connection = lock(database);
        let deadline = Instant::now() + self.timeout;
        let mut run = || {
            connection.progress_handler(10_000, Some(move || Instant::now() > deadline))?;
            let mut statement = connection.prepare(query)?;
            let columns = statement.column_count();
            let (mut found, mut all, mut size) = (statement.query([])?, Vec::new(), 0);
            while let Some(row) = found.next()? {
                let row: Vec<_> =
                    (0..columns).map(|at| row.get_ref(at).map(cell)).collect::<Result<_, _>>()?;
                size += row.iter().map(|cell| cell.len() + size_of::<String>()).sum::<usize>();
                if size > MAX_RESULT_BYTES {
                    return Err(SqlError::TooLarge);
                }
                all.push(row);
            }
            if columns == 0 { Err(SqlError::NotQuery) } else { Ok(all) }
        };
        run().map_err(|error| if Instant::now() > deadline { SqlError::TimedOut } else { error })
    }
}

/// Numbers compare to nine significant digits, whatever their type.
fn cell(value: ValueRef) -> String {
    match value {
        ValueRef::Null => "NULL".into(),
        ValueRef::Integer(number) => number.to_string(),
        ValueRef::Real(number) if number.fract() == 0.0 => (number + 0.0).to_string(),
        ValueRef::Real(number) => format!("{number:.8e}").parse().unwrap_or(number).to_string(),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => format!("'{}'", bytes.escape_ascii()),
    }
}

/// Whether the query as a whole, and not only a part in brackets, has an `ORDER BY`.
fn is_ordered(query: &str) -> bool {
    let mut depth = 0;
    let outside = |c: &char| {
        depth += i32::from(*c == '(') - i32::from(*c == ')');
        depth == 0
    };
    let outer: String = query.to_lowercase().chars().filter(outside).collect();
    outer.split_whitespace().collect::<Vec<_>>().join(" ").contains("order by")
}

fn queries(task: &Task) -> impl Iterator<Item = std::borrow::Cow<'_, str>> {
    task.expected
        .as_array()
        .map_or(std::slice::from_ref(&task.expected), Vec::as_slice)
        .iter()
        .map(text_of)
}

impl Judge for SqlJudge {
    fn fingerprint(&self) -> Digest {
        self.fingerprint
    }

    fn examine(&self, task: &Task) -> Result<(), Unjudgeable> {
        queries(task).try_for_each(|query| {
            self.rows(task, &query)
                .map(drop)
                .map_err(|why| Unjudgeable::FailingQuery(why.to_string()))
        })
    }

    fn vet(&self, task: &Task) -> Result<(), String> {
        self.examine(task).map_err(|flaw| flaw.to_string())
    }

    fn judge(&self, task: &Task, answer: &Answer, _: &Scratch) -> Result<Judgement, Fault> {
        let given = match self.rows(task, unfenced(&answer.output)) {
            Ok(rows) => rows,
            Err(why) => return Ok(Judgement::wrong(format!("the query fails: {why}"))),
        };
        let mut feedback = String::new();
        for query in queries(task) {
            let (mut wanted, mut given) = (
                self.rows(task, &query).map_err(|why| Fault::Failed(why.to_string()))?,
                given.clone(),
            );
            if !is_ordered(&query) {
                wanted.sort();
                given.sort();
            }
            if wanted == given {
                return Ok(Judgement::right());
            }
            let sample = |rows: &[Vec<String>]| {
                let first: Vec<_> =
                    rows.iter().take(3).map(|row| format!("({})", row.join(", "))).collect();
                format!("{} rows, starting {}", rows.len(), first.join(" "))
            };
            feedback = format!("expected {}; got {}", sample(&wanted), sample(&given));
        }
        Ok(Judgement::wrong(feedback))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_decide_and_an_answer_can_only_read() {
        let folder = tempfile::tempdir().unwrap();
        let script = folder.path().join("shop.sql");
        fs::write(&script, "CREATE TABLE t(a); INSERT INTO t VALUES (1), (2);").unwrap();
        let judge = SqlJudge::load(&script, Duration::from_millis(200)).unwrap();
        let score = |expected: &str, output: &str| {
            let task = Task { expected: expected.into(), ..Task::default() };
            let answer = Answer { output: output.into(), ..Answer::default() };
            judge.judge(&task, &answer, &Scratch::default()).unwrap().score
        };
        let attach = format!("ATTACH '{}' AS x", folder.path().join("x.db").display());
        let endless =
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n";
        for answer in ["DELETE FROM t", &attach, endless, "", "SELECT 1"] {
            assert_eq!(score("SELECT a FROM t", answer), 0.0, "{answer}");
        }
        assert!(!folder.path().join("x.db").exists());
        assert_eq!(score("SELECT a FROM t", "```sql\nSELECT 2.0 UNION ALL SELECT 1;\n```"), 1.0);
        assert_eq!(score("SELECT a FROM t ORDER BY a", "SELECT 2 UNION ALL SELECT 1"), 0.0);
    }
}
