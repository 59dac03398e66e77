//! The `lemmas` evolver: it learns Lean tactics and lemmas from visible tasks, and needs no model.
//!
//! On each theorem that the agent missed, it searches far longer than the agent may. A script that
//! succeeds joins the agent's list, and a theorem that took more than the first script to prove
//! joins the library.

use std::sync::{Arc, LazyLock};

use protocol::{Digest, Edit, File, Harness, HarnessPath, Kind, text_of};
use regex::{NoExpand, Regex};
use serde::Deserialize;

use super::{Brief, Evolver, Proposal};
use crate::{
    Fault,
    builtin::{
        lean::{
            Lean, Library,
            tactics::{self, Search},
        },
        setup::{Setup, SetupError},
    },
    words::count,
};

const INDUCTION: &str = "induction $variable <;> ";
const OPENINGS: [&str; 5] = [
    "",
    INDUCTION,
    "ext <;> ",
    "induction $variable generalizing $other <;> cases $other <;> ",
    "fun_induction $function <;> ",
];
const REWRITES: [&str; 3] = ["", "$definitions", "$lemmas"];
/// Openings and rewrites that use the imports' theorems. A placeholder serves other goals too, where
/// a theorem's name would serve only one.
const WITH_IMPORTS: [(&str, &str); 5] = [
    (INDUCTION, "$steps"),
    ("", "$rewrite"),
    ("apply $theorem <;> ", ""),
    ("rw [$rewrite] <;> ", ""),
    (INDUCTION, "$steps, $definitions"),
];
/// The most failures that one call searches.
const SEARCHED: usize = 40;
/// The most scripts that are kept from proposals which were not adopted.
const CARRIED: usize = 8;

static NAMED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"theorem\s+[^\s({:]*[^\s({:.]").expect("valid regex"));

struct Lemmas(Arc<Lean>);

pub(super) fn make(setup: &Setup) -> Result<Arc<dyn Evolver>, SetupError> {
    Ok(Arc::new(Lemmas(setup.working_lean("evolver.kind")?)))
}

/// A script that takes routine steps for as long as one applies.
fn finish(rewrites: &str) -> String {
    format!("repeat' first | rfl | omega | simp_all [{rewrites}] | intro _ | split | constructor")
        .replace(" []", "")
}

impl Lemmas {
    /// The scripts worth trying on a goal, the more general first.
    fn candidates(&self, task: &str) -> Result<Vec<String>, Fault> {
        let after = |opening: &str, rewrites: &str| format!("{opening}({})", finish(rewrites));
        let mut scripts = Vec::new();
        for opening in OPENINGS {
            scripts.extend(REWRITES.map(|rewrites| after(opening, rewrites)));
        }
        scripts.push(format!("{INDUCTION}simp_all [$definitions] <;> solve_by_elim"));
        scripts.extend(WITH_IMPORTS.map(|(opening, rewrites)| after(opening, rewrites)));
        for bridge in self.0.hints(task)?.unwrap_or_default().bridges {
            scripts
                .extend(REWRITES.map(|rewrites| after(&format!("apply {bridge} <;> "), rewrites)));
        }
        Ok(scripts)
    }

    /// A proof as a block of the library, if it holds there and says something new.
    fn lemma(&self, task: &str, harness: &Harness, proof: &str) -> Result<Option<String>, Fault> {
        let (Ok(text), Ok(goal)) =
            (self.0.check(task, &Library::of(harness), proof)?, self.0.goal(task)?)
        else {
            return Ok(None);
        };
        // Two teams that prove one theorem give it one name.
        let digest = Digest::of(NAMED.replace(goal.statement.trim(), "").as_bytes()).to_string();
        let subjects = goal.definitions.iter().take(3).filter_map(|name| name.rsplit('.').next());
        let name = format!(
            "lemma_{}{}",
            String::from_iter(subjects.map(|it| format!("{it}_"))),
            &digest[..6]
        );
        let Some(last) = NAMED.find_iter(&text).last() else { return Ok(None) };
        let renamed =
            NAMED.replace(&text[last.start()..], NoExpand(&format!("theorem {name}"))).into_owned();
        let block = format!("\n{}{renamed}\n", &text[..last.start()]);
        let (known, mut with) = (harness.text(Library::FILE).unwrap_or_default(), harness.clone());
        with.insert(path(Library::FILE), File::from_text(format!("{known}{block}")));
        Ok((!known.contains(&name) && self.0.has(task, &Library::of(&with), &name)?)
            .then_some(block))
    }
}

fn path(name: &str) -> HarnessPath {
    HarnessPath::new(name).expect("a plain name")
}

impl Evolver for Lemmas {
    fn propose(&self, brief: &Brief) -> Result<Proposal, Fault> {
        let known = tactics::scripts(brief.harness)?;
        // A script may help too few theorems to pass a trial alone, so it comes again with the next.
        let (mut scripts, mut lemmas) =
            (Vec::<String>::deserialize(brief.state).unwrap_or_default(), Vec::new());
        scripts.retain(|script| !known.contains(&script.as_str()));
        scripts.drain(..scripts.len().saturating_sub(CARRIED));
        for episode in &brief.successes {
            let task = text_of(&episode.input);
            if Search::new(&self.0, &task, brief.harness)?.with(known[0])?.is_none() {
                lemmas.extend(self.lemma(&task, brief.harness, &episode.output)?);
            }
        }
        for episode in brief.failures.iter().take(SEARCHED) {
            let task = text_of(&episode.input);
            let search = Search::new(&self.0, &task, brief.harness)?;
            let candidates = scripts.iter().cloned().chain(self.candidates(&task)?);
            if let Some((script, proof)) = search.first(candidates)? {
                lemmas.extend(self.lemma(&task, brief.harness, &proof)?);
                if !scripts.contains(&script) && !known.contains(&script.as_str()) {
                    scripts.push(script);
                }
            }
        }
        let state = Some(scripts.clone().into());
        let why = format!(
            "{} and {} from proofs of visible theorems",
            count(scripts.len(), "tactic script"),
            count(lemmas.len(), "lemma")
        );
        let scripts =
            scripts.iter().map(|script| (Kind::Rule, tactics::FILE, format!("- `{script}`\n")));
        let lemmas = lemmas.into_iter().map(|lemma| (Kind::Knowledge, Library::FILE, lemma));
        let edits = scripts.chain(lemmas).map(|(kind, file, text)| {
            (kind, Edit::AddBlock { path: path(file), after: None, text })
        });
        Ok(Proposal { edits: edits.collect(), why, state, ..Proposal::default() })
    }
}
