//! From one of promptfoo's assertions to a check: ours where we can do it, and otherwise promptfoo's.

use std::{collections::BTreeSet, convert::Infallible, path::Path, sync::LazyLock};

use harness::input::suggest;
use protocol::{Assertion, Hasher, text_of};
use regex::Regex;
use serde_json::Value;

use super::{
    super::{files, formats, row_error::RowError},
    Object, Remarks, listed, object, prompts,
};
use crate::{
    builtin::{
        checks::{Check, Grading, Rule},
        code::{Code, Language},
    },
    template::{self, Variables, map_texts},
};

/// The types of promptfoo 0.126, by who judges them.
const OURS: &str = "equals contains icontains contains-any icontains-any contains-all icontains-all starts-with regex is-json \
    llm-rubric g-eval factuality model-graded-factuality model-graded-closedqa python javascript latency cost assert-set";
const PROMPTFOOS: &str = "answer-relevance bleu classifier contains-html contains-json contains-sql contains-xml \
    context-faithfulness context-recall context-relevance gleu is-html is-refusal is-sql is-valid-function-call \
    is-valid-openai-function-call is-valid-openai-tools-call is-xml levenshtein meteor moderation pi \
    rouge-l rouge-n rouge-s ruby search-rubric similar similar:cosine similar:dot similar:euclidean tool-call-f1 webhook word-count";
/// These read what only promptfoo's own providers give, or compare several answers.
const NOBODYS: &str = "agent-rubric conversation-relevance finish-reason guardrails max-score perplexity perplexity-score select-best skill-used \
    trace-error-spans trace-span-count trace-span-duration trajectory";
/// The keys that our checks honour, and those that send an assertion to promptfoo.
const OUR_KEYS: [&str; 9] =
    ["type", "value", "weight", "threshold", "metric", "transform", "config", "provider", "assert"];
const PROMPTFOOS_KEYS: [&str; 3] = ["rubricPrompt", "contextTransform", "normalizeUnicode"];
const MAX_WEIGHT: f64 = 1e6;

pub(super) fn known_types() -> impl Iterator<Item = &'static str> {
    [OURS, PROMPTFOOS, NOBODYS].into_iter().flat_map(str::split_whitespace)
}

/// What to write in place of an unknown type.
pub(super) fn advice_on(name: &str) -> String {
    let advice =
        Some(suggest(name, &Vec::from_iter(known_types()))).filter(|advice| advice.ends_with('?'));
    advice.unwrap_or("use one of promptfoo's types, such as `contains`.".into())
}

/// The texts in a value.
fn texts_in(value: &Value) -> Vec<String> {
    let mut texts = Vec::new();
    let Ok(_) = map_texts(value, &mut |text| {
        texts.push(text.to_owned());
        Ok::<_, Infallible>(Value::Null)
    });
    texts
}

/// The content of the files that a value names.
fn files_in(value: &Value, folder: &Path) -> Vec<String> {
    let read = |text: &String| {
        let name = text.strip_prefix(files::PREFIX)?;
        files::text(&folder.join(files::program_in(name).map_or(name, |(file, ..)| file))).ok()
    };
    texts_in(value).iter().filter_map(read).collect()
}

/// The variables that assertions read, in templates or in code.
pub(super) fn variables_in(assertions: &Value, folder: &Path) -> BTreeSet<String> {
    static IN_CODE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"\bvars["']?\]?(?:\.get\(["']|\[["']|\??\.)(\w+)"#).expect("valid regex")
    });
    static UNPACKED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\{([^{}]*)\}\s*=\s*[\w.?]*\bvars\b|\bvars\s*:\s*\{([^{}]*)\}")
            .expect("valid regex")
    });
    let mut names = BTreeSet::new();
    for text in texts_in(assertions).into_iter().chain(files_in(assertions, folder)) {
        names.extend(template::variables_in(&text).unwrap_or_default());
        names.extend(IN_CODE.captures_iter(&text).map(|found| found[1].to_owned()));
        let lists = UNPACKED.captures_iter(&text).filter_map(|found| found.get(1).or(found.get(2)));
        let items = lists.flat_map(|list| list.as_str().split(','));
        names.extend(
            items.filter_map(|item| Some(item.split([':', '=']).next()?.trim().to_owned())),
        );
    }
    names
}

/// Whether code among the assertions may read this key of a test's `metadata`.
pub(super) fn reads_metadata(assertions: &Value, key: &str, folder: &Path) -> bool {
    let mut texts = texts_in(assertions).into_iter().chain(files_in(assertions, folder));
    texts.any(|text| {
        text.contains("metadata")
            && text.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == key)
    })
}

pub(super) fn number(key: &'static str, value: &Value) -> Result<Option<f64>, RowError> {
    let number = value
        .as_f64()
        .or_else(|| value.as_str()?.trim().parse().ok().filter(|it: &f64| it.is_finite()));
    if number.is_none() && !value.is_null() {
        Err(RowError::shape(key, value, "a number"))
    } else {
        Ok(number)
    }
}

pub(super) fn transform(value: &Value, folder: &Path) -> Result<Option<Code>, RowError> {
    match value {
        Value::Null => Ok(None),
        Value::String(text) => files::code(text, "get_transform", folder).map(Some),
        other => Err(RowError::shape("transform", other, "code, or the name of a file")),
    }
}

/// A list in one text, in which an item may be quoted.
fn items_in(text: &str) -> Value {
    static ITEM: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"\s*"((?:\\.|""|[^"\\])*)"\s*|[^,]+"#).expect("valid regex"));
    let item = |found: regex::Captures| match found.get(1) {
        Some(quoted) => {
            quoted.as_str().replace("\"\"", "\"").replace("\\\"", "\"").replace("\\\\", "\\")
        }
        None => found[0].trim().to_owned(),
    };
    ITEM.captures_iter(text).map(item).filter(|item| !item.is_empty()).collect()
}

/// What one task's assertions are read with.
pub(super) struct Checker<'a> {
    pub variables: &'a Variables,
    pub options: &'a Value,
    /// The provider's `tools` and `functions`.
    pub tools: &'a Object,
    pub folder: &'a Path,
}

impl Checker<'_> {
    /// A value with its files read and its templates filled. Those inside a mapping stay as they are.
    fn filled(&self, value: &Value) -> Result<Value, RowError> {
        let fill = |value: &Value| {
            let Some(text) = value.as_str() else { return Ok(value.clone()) };
            if let Some(file) = text.strip_prefix(files::PREFIX).map(|name| self.folder.join(name))
            {
                return match formats::extension(&file).as_str() {
                    "json" | "yaml" | "yml" => files::data(&file),
                    _ => Ok(files::text(&file)?.trim().into()),
                };
            }
            prompts::variables_in(text, self.variables)?;
            Ok(template::render(text, self.variables).map_err(RowError::template(text))?.into())
        };
        value.as_array().map_or_else(|| fill(value), |items| items.iter().map(fill).collect())
    }

    /// `None` if promptfoo has to judge it.
    fn own_rule(
        &self,
        name: &str,
        assertion: &Value,
        remarks: &mut Remarks,
    ) -> Result<Option<Rule>, RowError> {
        static BEYOND_OURS: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\(\?<?[=!]|(?:^|[^\\])\\[1-9k]").expect("valid regex"));
        let given = &assertion["value"];
        let text = given.as_str().unwrap_or_default();
        let is_program = text.starts_with(files::PREFIX) && files::program_in(text).is_some();
        let is_code = ["python", "javascript"].contains(&name);
        let lacks = |key| RowError::Lacks { name: name.into(), key };
        if text.starts_with("package:")
            || is_program && !is_code
            || PROMPTFOOS_KEYS.iter().any(|key| assertion.get(key).is_some())
        {
            return Ok(None);
        }
        let value = if is_program { given.clone() } else { self.filled(given)? };
        let quoted = listed(given)
            .iter()
            .filter_map(|one| template::variables_in(one.as_str()?).ok())
            .flatten();
        remarks.unset.extend(quoted.filter(|name| !self.variables.contains_key(name)));
        let has_own_prompt =
            ["rubricPrompt", "factuality"].iter().any(|key| self.options.get(key).is_some());
        let matching = |judge: &str, expected| {
            let ignore_case = name.starts_with("icontains");
            Rule::Match(Assertion {
                judge: judge.into(),
                expected,
                ignore_case,
                negate: false,
                weight: 1.0,
            })
        };
        let as_list = |value: Value| value.as_str().map(items_in).unwrap_or(value);
        let mut graded = |grading| {
            remarks.names_grader |=
                assertion.get("provider").or(self.options.get("provider")).is_some();
            let lines = Vec::from_iter(listed(&value).iter().map(text_of)).join("\n");
            Rule::Graded(grading, lines)
        };
        Ok(Some(match name {
            "latency" | "cost" if assertion["threshold"].is_null() && assertion["weight"] != 0 => {
                return Err(lacks("threshold"));
            }
            "latency" => Rule::Latency,
            "cost" => Rule::Cost,
            "assert-set" if listed(&assertion["assert"]).is_empty() => return Err(lacks("assert")),
            "assert-set" => Rule::Set(self.checks(&assertion["assert"], remarks)?),
            "is-json" if value.is_null() => matching("is-json", value),
            "is-json" => return Ok(None),
            "llm-rubric" | "factuality" | "model-graded-factuality" | "model-graded-closedqa"
                if has_own_prompt =>
            {
                return Ok(None);
            }
            _ if value.is_null() => return Err(lacks("value")),
            // To JavaScript, 42.0 is 42.
            "equals" if value.is_f64() => {
                matching("exact", value.as_f64().unwrap_or_default().to_string().into())
            }
            "equals" => matching(
                if value.is_object() || value.is_array() { "whole-json" } else { "exact" },
                value,
            ),
            "contains" | "icontains" | "starts-with" | "regex"
                if value.is_object() || value.is_array() =>
            {
                return Err(RowError::shape(
                    "value",
                    &value,
                    "text; for a list, use `contains-any` or `contains-all`",
                ));
            }
            "contains" | "icontains" => matching("contains", value),
            "contains-any" | "icontains-any" => matching("contains", as_list(value)),
            "contains-all" | "icontains-all" => matching("whole-contains-all", as_list(value)),
            "starts-with" => matching("prefix", value),
            "regex" if BEYOND_OURS.is_match(&text_of(&value)) => return Ok(None),
            "regex" => matching("regex", value),
            "llm-rubric" | "model-graded-closedqa" => graded(Grading::Requirement),
            "factuality" | "model-graded-factuality" => graded(Grading::Reference),
            "g-eval" => graded(Grading::Criteria),
            _ => {
                let language =
                    if name == "python" { Language::Python } else { Language::JavaScript };
                // A variable may hold code, and may not name a file of it.
                let code = match is_program {
                    true => files::code(text, "get_assert", self.folder)?,
                    false => Code::inline(language, text_of(&value).trim_end()),
                };
                Rule::Code { code, config: assertion["config"].clone() }
            }
        }))
    }

    fn check(&self, assertion: &Value, remarks: &mut Remarks) -> Result<Check, RowError> {
        let mut fields: Object = object("assert", assertion)?;
        let written = assertion["type"]
            .as_str()
            .ok_or_else(|| RowError::shape("assert", assertion, "a mapping with a `type`"))?;
        let name = written.trim_start_matches("not-");
        let is_in = |list: &str| list.split_whitespace().any(|known| known == name);
        if is_in(NOBODYS) || name.starts_with("trajectory:") || name.starts_with("promptfoo:") {
            return Err(RowError::Assertion(written.into()));
        } else if !is_in(OURS) && !is_in(PROMPTFOOS) {
            return Err(RowError::UnknownAssertion {
                name: written.into(),
                advice: advice_on(name),
            });
        }
        if name.starts_with("is-valid-") && self.tools.is_empty() {
            return Err(RowError::Misplaced(
                "is-valid-…-call",
                "without a provider that has `tools` or `functions`",
            ));
        }
        for key in fields.keys().filter(|key| {
            !OUR_KEYS.contains(&key.as_str()) && !PROMPTFOOS_KEYS.contains(&key.as_str())
        }) {
            if let Some(meant) = OUR_KEYS
                .into_iter()
                .find(|known| strsim::osa_distance(&key.to_lowercase(), known) <= 1)
            {
                return Err(RowError::Slip { key: key.clone(), meant });
            }
            remarks.unused.insert(key.clone());
        }
        let weight = number("weight", &assertion["weight"])?.unwrap_or(1.0);
        if !(0.0..=MAX_WEIGHT).contains(&weight) {
            return Err(RowError::Weight(weight));
        }
        let own = if is_in(OURS) { self.own_rule(name, assertion, remarks)? } else { None };
        let rule = own.unwrap_or_else(|| {
            fields.retain(|key, _| !["weight", "transform"].contains(&key.as_str()));
            let named =
                files_in(&serde_json::json!([assertion, self.options, self.tools]), self.folder);
            let mut options = object("options", self.options).unwrap_or_default();
            options.retain(|key, _| {
                ["provider", "rubricPrompt", "factuality"].contains(&key.as_str())
            });
            Rule::Promptfoo {
                assertion: fields.into(),
                options: options.into(),
                tools: self.tools.clone().into(),
                files: Hasher::new("files").value(&named).finish(),
            }
        });
        Ok(Check {
            name: written.into(),
            rule,
            negate: name != written,
            weight,
            threshold: number("threshold", &assertion["threshold"])?,
            transform: transform(&assertion["transform"], self.folder)?,
        })
    }

    pub fn checks(
        &self,
        assertions: &Value,
        remarks: &mut Remarks,
    ) -> Result<Vec<Check>, RowError> {
        listed(assertions).iter().map(|assertion| self.check(assertion, remarks)).collect()
    }
}
