//! The `world-model` evolver: after each block of episodes, a model updates a memory of the
//! environment, a briefing on how to act in it, and programs that the agent can call.

use harness::diff;
use protocol::{Edit, File};
use serde::Deserialize;

use super::{Brief, Evolver, Proposal};
use crate::{
    agent::{script, tools},
    model::Model,
    words::clip,
    work::Fault,
};

const MEMORY: &str = "memory.md";
const BRIEFING: &str = "briefing.md";
const MAX_FACTS: usize = 8;
const MAX_PROGRAMS: usize = 2;
const MAX_TEXT: usize = 2000;
const TASK: &str = r#"You improve an AI agent's model of its environment. Read the episodes. Note lasting facts about the environment, not answers to single tasks, and drop facts in memory.md that proved false. Rewrite briefing.md only if the agent should act differently. Write a program only for work that the agent keeps getting wrong by hand.
Reply with one JSON object:
{"why": "one sentence", "remember": ["a new fact"], "forget": ["a line of memory.md"], "briefing": "the whole new briefing, or empty",
 "programs": [{"name": "snake_case", "about": "what it does, and its arguments", "code": "fn run(args) { the body, in Rhai }"}]}"#;

pub struct WorldModel(pub Model);

#[derive(Deserialize)]
struct Program {
    name: String,
    about: String,
    code: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Update {
    why: String,
    remember: Vec<String>,
    forget: Vec<String>,
    briefing: Option<String>,
    programs: Vec<Program>,
}

fn one_line(text: &str) -> String {
    clip(
        &text.trim_start_matches("- ").split_whitespace().collect::<Vec<_>>().join(" "),
        MAX_TEXT / 4,
    )
}

impl Evolver for WorldModel {
    fn propose(&self, brief: &Brief) -> Result<Proposal, Fault> {
        let update: Update = self.0.ask(&brief.request(&self.0, TASK)?)?.object()?;
        let mut after = brief.harness.clone();
        let mut write = |name: &str, text: String| {
            if let Some(path) = brief
                .may_learn(name)
                .filter(|_| !text.is_empty() || brief.harness.get(name).is_some())
            {
                after.insert(path, File::from_text(text));
            }
        };

        let known = brief.harness.text(MEMORY).unwrap_or_default().split_inclusive('\n');
        let is_false = |line: &&str| {
            update
                .forget
                .iter()
                .any(|fact| one_line(fact) == one_line(line) && !fact.trim().is_empty())
        };
        let mut memory: String = known.filter(|line| !is_false(line)).collect();
        for fact in update.remember.iter().take(MAX_FACTS).map(|fact| one_line(fact)) {
            if !memory.contains(&fact) {
                memory += &format!(
                    "{}- {fact}\n",
                    if memory.is_empty() || memory.ends_with('\n') { "" } else { "\n" }
                );
            }
        }
        write(MEMORY, memory);
        if let Some(briefing) =
            update.briefing.filter(|text| (1..=MAX_TEXT).contains(&text.trim().len()))
        {
            write(BRIEFING, format!("{}\n", briefing.trim()));
        }
        for Program { name, about, code } in update.programs.iter().take(MAX_PROGRAMS) {
            let is_name =
                !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            if is_name
                && code.len() <= MAX_TEXT
                && code.contains("fn run")
                && script::vet(code).is_ok()
            {
                write(
                    &format!("{}{name}.rhai", tools::FOLDER),
                    format!("// {}\n{}\n", one_line(about), code.trim()),
                );
            }
        }

        let typed = |edit: Edit| (diff::kind_of(edit.path()), edit);
        Ok(Proposal {
            edits: diff::edits(brief.harness, &after).into_iter().map(typed).collect(),
            why: update.why,
            ..Proposal::default()
        })
    }
}
