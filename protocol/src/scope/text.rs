//! Scopes as people read and write them.

use std::{collections::BTreeSet, fmt, iter::Peekable, str::FromStr, sync::LazyLock, vec};

use regex::Regex;
use serde_json::Value;

use super::{
    Scope, ScopeError,
    clause::{Clause, Test},
};
use crate::text_of;

static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|!=|[^\s{},"=!]+|\S"#).expect("valid regex"));

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_global() {
            return f.write_str("global");
        }
        if self.is_nowhere() {
            return f.write_str("nowhere");
        }
        let test = |(key, test): (&String, &Test)| {
            let verb = if matches!(test, Test::In(_)) { "in" } else { "not in" };
            let values: Vec<_> = test.values().iter().map(|value| quoted(value)).collect();
            format!("{} {verb} {{{}}}", quoted(key), values.join(", "))
        };
        let clause = |c: &Clause| c.0.iter().map(test).collect::<Vec<_>>().join(" and ");
        f.write_str(&self.0.iter().map(clause).collect::<Vec<_>>().join(" or "))
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

fn quoted(word: &str) -> String {
    let plain = |c: char| c.is_alphanumeric() || "-_./:".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        word.to_owned()
    } else {
        Value::from(word).to_string()
    }
}

impl FromStr for Scope {
    type Err = ScopeError;

    fn from_str(text: &str) -> Result<Self, ScopeError> {
        match text.trim().to_lowercase().as_str() {
            "global" | "" => return Ok(Self::global()),
            "nowhere" => return Ok(Self::nowhere()),
            _ => {}
        }
        let tokens: Vec<_> = TOKEN.find_iter(text).map(|token| token.as_str()).collect();
        let mut parser = Parser(tokens.into_iter().peekable());
        let mut clauses = Vec::new();
        loop {
            clauses.extend(parser.clause()?);
            if !parser.eat("or") {
                break;
            }
        }
        match parser.0.next() {
            None => Self::bounded(clauses),
            Some(extra) => Err(ScopeError::Syntax(format!("`{extra}` is not `and` or `or`"))),
        }
    }
}

struct Parser<'a>(Peekable<vec::IntoIter<&'a str>>);

impl Parser<'_> {
    fn eat(&mut self, word: &str) -> bool {
        self.0.next_if(|token| token.eq_ignore_ascii_case(word)).is_some()
    }

    fn expect(&mut self, word: &str) -> Result<(), ScopeError> {
        let missing = || ScopeError::Syntax(format!("`{word}` is missing"));
        self.eat(word).then_some(()).ok_or_else(missing)
    }

    fn word(&mut self) -> Result<String, ScopeError> {
        match self.0.next() {
            Some(token) if token.starts_with('"') => serde_json::from_str(token).ok(),
            Some(token) if !token.contains(['{', '}', ',', '=', '!']) => Some(token.to_owned()),
            _ => None,
        }
        .ok_or_else(|| ScopeError::Syntax("a tag or a value is missing".into()))
    }

    fn clause(&mut self) -> Result<Option<Clause>, ScopeError> {
        let mut clause = Some(Clause::default());
        loop {
            let (key, test) = (self.word()?, self.test()?);
            clause = clause.and_then(|clause| clause.and(&key, &test));
            if !self.eat("and") {
                return Ok(clause);
            }
        }
    }

    fn test(&mut self) -> Result<Test, ScopeError> {
        if self.eat("=") {
            self.eat("=");
            return Ok(Test::In([self.word()?].into()));
        }
        if self.eat("!=") {
            return Ok(Test::NotIn([self.word()?].into()));
        }
        let negated = self.eat("not");
        self.expect("in")?;
        self.expect("{")?;
        let mut values = BTreeSet::from([self.word()?]);
        while self.eat(",") {
            values.insert(self.word()?);
        }
        self.expect("}")?;
        Ok(if negated { Test::NotIn(values) } else { Test::In(values) })
    }
}

/// Reads the text form, `{"tag": value or [values]}`, or a list of either.
pub(super) fn from_json(value: &Value) -> Result<Scope, ScopeError> {
    match value {
        Value::Null => Ok(Scope::global()),
        Value::String(text) => text.parse(),
        Value::Array(any) => {
            any.iter().try_fold(Scope::nowhere(), |all, one| all.union(&from_json(one)?))
        }
        Value::Object(tests) => tests.iter().try_fold(Scope::global(), |all, (key, values)| {
            let values = values.as_array().map_or(std::slice::from_ref(values), Vec::as_slice);
            if values.iter().any(|value| value.is_object() || value.is_array()) {
                return Err(ScopeError::Syntax(format!("`{key}` needs a value or a list of them")));
            }
            all.intersect(&Scope::tag_in(key, values.iter().map(text_of)))
        }),
        other => Err(ScopeError::Syntax(format!("{other} is not a scope"))),
    }
}
