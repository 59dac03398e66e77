//! Tactic search: the scripts of a harness, each fitted to a goal and tried in turn.

use std::sync::LazyLock;

use protocol::{Harness, Syntax};
use regex::Regex;

use super::{Goal, Hints, Lean, Library};
use crate::Fault;

/// Each of its list items is a script.
pub const FILE: &str = "tactics.md";
const SETTINGS: &str = "prover.toml";
/// In Lean's unit, of which a whole proof usually has 200,000.
const HEARTBEATS: u64 = 20_000;
const MAX_HEARTBEATS: u64 = 200_000;
const MAX_SCRIPTS: usize = 500;
/// How many of a goal's variables or functions are tried in a script, and how many lemmas it is given.
const TRIED: usize = 2;
const LEMMAS: usize = 6;
/// The placeholders for imported theorems, which take time to look up.
const HINTED: [&str; 3] = ["$steps", "$theorem", "$rewrite"];

/// A list item: its code if it starts with some, or else all of it.
static ITEM: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^\u{feff}?[ \t]*(?:[-*+]|[0-9]+[.)]) +(?:`([^`\n]+)`|(.+))")
        .expect("valid regex")
});

/// The scripts of a harness, in order.
pub fn scripts(harness: &Harness) -> Result<Vec<&str>, Fault> {
    let items = ITEM.captures_iter(harness.text(FILE).unwrap_or_default());
    let scripts =
        Vec::from_iter(items.filter_map(|item| Some(item.get(1).or(item.get(2))?.as_str().trim())));
    match scripts.len() {
        1..=MAX_SCRIPTS => Ok(scripts),
        count => Err(Fault::Failed(format!(
            "{FILE} in the harness lists {count} scripts; give it 1 to {MAX_SCRIPTS} lines such as \"- `simp_all`\""
        ))),
    }
}

fn heartbeats(harness: &Harness) -> Result<u64, Fault> {
    let Some(text) = harness.text(SETTINGS) else { return Ok(HEARTBEATS) };
    let settings = Syntax::Toml.read(text).ok();
    let only = settings.as_ref().and_then(|it| it.as_object()).filter(|keys| keys.len() == 1);
    let given = only.and_then(|keys| keys.get("heartbeats")?.as_u64());
    given.filter(|count| (1..=MAX_HEARTBEATS).contains(count)).ok_or_else(|| {
        Fault::Failed(format!(
            "{SETTINGS} in the harness must have one key, `heartbeats`, from 1 to {MAX_HEARTBEATS}"
        ))
    })
}

/// The search for one task's proof.
pub struct Search<'a> {
    lean: &'a Lean,
    task: &'a str,
    library: Library<'a>,
    heartbeats: u64,
    goal: Goal,
    lemmas: Vec<&'a str>,
}

impl<'a> Search<'a> {
    pub fn new(lean: &'a Lean, task: &'a str, harness: &'a Harness) -> Result<Self, Fault> {
        let (goal, library) = (lean.goal(task)?.map_err(Fault::Failed)?, Library::of(harness));
        let mut lemmas = Vec::new();
        for lemma in library.like(&goal.statement) {
            if lemmas.len() < LEMMAS && lean.has(task, &library, lemma)? {
                lemmas.push(lemma);
            }
        }
        Ok(Self { lean, task, library, heartbeats: heartbeats(harness)?, goal, lemmas })
    }

    /// A script with its placeholders filled in. It has no form if the goal has nothing for one.
    fn forms(&self, script: &str) -> Result<Vec<String>, Fault> {
        let Hints { steps, theorems, rewrites, .. } =
            match HINTED.iter().any(|name| script.contains(name)) {
                true => self.lean.hints(self.task)?.unwrap_or_default(),
                false => Hints::default(),
            };
        let list = |names: String| Vec::from_iter((!names.is_empty()).then_some(names));
        let Goal { variables, definitions, .. } = &self.goal;
        let first = |names: &[String]| Vec::from_iter(names.iter().take(TRIED).cloned());
        let fillings = [
            ("$variable", first(variables)),
            ("$other", first(variables)),
            ("$definitions", list(definitions.join(", "))),
            ("$function", first(definitions)),
            ("$lemmas", list(self.lemmas.join(", "))),
        ];
        let hinted = HINTED.into_iter().zip([list(steps.join(", ")), theorems, rewrites]);
        let fillings = Vec::from_iter(fillings.into_iter().chain(hinted));
        let used = fillings.iter().filter(|(name, _)| script.contains(name));
        // Each form has the values that it has taken, so that `$other` is another variable.
        let forms = used.fold(vec![(script.to_owned(), Vec::new())], |forms, (name, values)| {
            let mut filled = Vec::new();
            for (form, taken) in &forms {
                let free =
                    values.iter().filter(|value| *name != "$other" || !taken.contains(value));
                filled
                    .extend(free.map(|it| (form.replace(name, it), [&taken[..], &[it]].concat())));
            }
            filled
        });
        Ok(forms.into_iter().map(|(form, _)| form).collect())
    }

    /// The proof that a script gives, if Lean accepts it.
    pub fn with(&self, script: &str) -> Result<Option<String>, Fault> {
        for form in self.forms(script)? {
            let proof = format!("by\n  {form}");
            if self.lean.attempt(self.task, &self.library, &form, self.heartbeats)?
                && self.lean.check(self.task, &self.library, &proof)?.is_ok()
            {
                return Ok(Some(proof));
            }
        }
        Ok(None)
    }

    /// The first of `scripts` that proves the theorem, with its proof.
    pub fn first<S: AsRef<str>>(
        &self,
        scripts: impl IntoIterator<Item = S>,
    ) -> Result<Option<(S, String)>, Fault> {
        let tried =
            |script: S| Some(self.with(script.as_ref()).transpose()?.map(|it| (script, it)));
        scripts.into_iter().find_map(tried).transpose()
    }
}
