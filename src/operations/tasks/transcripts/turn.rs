//! Following a session, one request at a time, and keeping those that went wrong.
//!
//! A turn is a request with all that follows until the next one. A correction, or a word such as "yes",
//! starts no new turn. Corrections are known by their wording, in English.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::LazyLock,
};

use harness::hosts::Skill;
use node::work::Step;
use regex::Regex;

use super::event::{Event, Place};
use crate::text::{clip, plain_words};

/// A command that fails this often in one turn fails again and again.
pub const OFTEN: usize = 3;
/// These bound the memory of a session, however long it is.
const MAX_TEXT: usize = 8000;
const MAX_STEPS: usize = 10;
const MAX_ITEMS: usize = 200;
const MAX_CORRECTIONS: usize = 5;

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("valid regex")
}

static CORRECTION: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r"(?i)^\W*(?:(?:no|nope|wait|stop|wrong|actually)\s*(?:[,.!:;—–-]|$)|no (?:use|we|i|you|not|don)|stop \w+ing|(?:please )?(?:don'?t|do not|never|undo|revert)\b|not (?:like )?(?:that|this))",
        r"|\b(?:th(?:at|is)(?:'?s| is| was) (?:still )?(?:wrong|incorrect|not (?:what|right|how|correct))|you (?:forgot|missed|broke|ignored|didn'?t|did not|should(?:n'?t| not)? have|were supposed)",
        r"|i (?:said|told you|asked (?:you|for)|didn'?t ask)|why did(?:n'?t)? you|still (?:fails|failing|broken|wrong)|th(?:at|is) (?:didn'?t|doesn'?t|did not|does not) work)",
    ))
});
static ASSENT: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?i)^(?:\W*\b(?:y|yes|yep|ok|okay|sure|please|go|on|ahead|continue|proceed|do|it|that|thanks|thank you|no,? thanks|no,? thank you|great|good|looks|lgtm|\d)\b)+\W*$",
    )
});
static SKILL_FILE: LazyLock<Regex> = LazyLock::new(|| regex(r"([\w.-]+)/SKILL\.md"));
/// What comes before and after the command that is meant.
static AROUND: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^\s*cd \S+\s*&&\s*|\s*(?:2>&1|\|\s*(?:head|tail)\b).*$"));

#[derive(Default)]
pub struct Failing {
    pub command: String,
    pub times: usize,
    pub output: String,
    pub has_passed_since: bool,
}

#[derive(Default)]
pub struct Turn {
    pub request: String,
    pub time: String,
    pub place: Place,
    /// What the agent last said and did before it was corrected.
    pub answer: String,
    pub steps: VecDeque<Step>,
    pub corrections: Vec<String>,
    /// By the first words of the command.
    pub failing: BTreeMap<Vec<String>, Failing>,
    pub missed_skill: Option<String>,
    fired: BTreeSet<String>,
    /// The calls that have no result yet, by id, and those that have.
    open: BTreeMap<String, (bool, String, String)>,
    closed: VecDeque<String>,
    last_prompt: String,
    has_acted: bool,
    was_interrupted: bool,
}

impl Turn {
    pub fn worst_command(&self) -> Option<&Failing> {
        self.failing
            .values()
            .filter(|failing| failing.times >= OFTEN)
            .max_by_key(|failing| failing.times)
    }

    fn step(&mut self, step: Step) {
        if self.corrections.is_empty() {
            self.steps.push_back(step);
            self.steps.drain(..self.steps.len().saturating_sub(MAX_STEPS));
        }
    }

    fn fire(&mut self, skill: &str) {
        if self.fired.len() < MAX_ITEMS {
            self.fired.insert(clip(skill, MAX_ITEMS));
        }
    }

    fn has_fired(&self, skill: &Skill) -> bool {
        self.fired.iter().any(|name| skill.is_called(name))
    }

    fn result(&mut self, id: String, has_failed: bool, output: &str) {
        let Some((is_command, tool, input)) = self.open.remove(&id) else { return };
        self.closed.push_front(id);
        self.closed.truncate(MAX_ITEMS);
        let output = clip(output, MAX_TEXT);
        let command = AROUND.replace_all(&input, "").into_owned();
        let key: Vec<_> = command
            .split_whitespace()
            .filter(|word| !word.starts_with('-'))
            .take(3)
            .map(String::from)
            .collect();
        if is_command && has_failed && self.failing.len() < MAX_ITEMS {
            let failing = self.failing.entry(key).or_default();
            *failing = Failing {
                command,
                times: failing.times + 1,
                output: output.clone(),
                has_passed_since: false,
            };
        } else if let Some(failing) =
            self.failing.get_mut(&key).filter(|_| is_command && !has_failed)
        {
            (failing.command, failing.has_passed_since) = (command, true);
        }
        self.step(Step::Call { tool, input, result: output, failed: has_failed });
    }
}

pub struct Session<'a> {
    /// Those of the harness.
    skills: &'a [Skill],
    place: Place,
    turn: Option<Turn>,
}

impl<'a> Session<'a> {
    pub fn new(skills: &'a [Skill]) -> Self {
        Self { skills, place: Place::default(), turn: None }
    }

    /// A skill that a text names as one, and that has not fired.
    fn unused_skill_in(&self, text: &str, turn: &Turn) -> Option<String> {
        let words = format!(" {} ", plain_words(text).join(" "));
        let is_named = |skill: &&Skill| {
            let name = plain_words(&skill.name).join(" ");
            [format!(" {name} skill "), format!(" skill {name} ")]
                .iter()
                .any(|it| words.contains(it))
        };
        let is_refused = ["t use", "not use", "without the"].iter().any(|it| words.contains(it))
            && !words.contains(" you ");
        self.skills
            .iter()
            .filter(|skill| !turn.has_fired(skill) && !is_refused)
            .find(is_named)
            .map(|skill| skill.name.clone())
    }

    /// Ends the turn, and returns it if it went wrong.
    pub fn close(&mut self) -> Option<Turn> {
        let mut turn =
            self.turn.take().filter(|turn| turn.has_acted || !turn.corrections.is_empty())?;
        // A request may well be about a skill's file, so only one to use it counts.
        let is_order = plain_words(&turn.request)
            .iter()
            .any(|word| ["use", "using", "with", "follow"].contains(&word.as_str()));
        turn.missed_skill = turn
            .missed_skill
            .take()
            .or_else(|| self.unused_skill_in(&turn.request, &turn).filter(|_| is_order));
        (!turn.corrections.is_empty()
            || turn.worst_command().is_some()
            || turn.missed_skill.is_some())
        .then_some(turn)
    }

    fn begin(&mut self, request: String, time: &str) -> Option<Turn> {
        let ended = self.close();
        let place = Place { commit: self.place.commit.take(), ..self.place.clone() };
        let mut turn = Turn {
            last_prompt: request.clone(),
            request,
            time: clip(time, 40),
            place,
            ..Turn::default()
        };
        // A host loads a skill that the user names with a slash or a dollar sign.
        let request = turn.request.clone();
        request
            .split_whitespace()
            .filter_map(|word| word.strip_prefix(['/', '$']))
            .for_each(|name| turn.fire(name));
        self.turn = Some(turn);
        ended
    }

    /// The user has had to start a skill. That is a miss only if the last request was one for it.
    fn note_invoked(&mut self, name: &str) {
        let Some((skill, turn)) =
            self.skills.iter().find(|skill| skill.is_called(name)).zip(self.turn.as_mut())
        else {
            return;
        };
        let asked: BTreeSet<_> =
            plain_words(&turn.request).into_iter().filter(|word| word.len() > 3).collect();
        let shared =
            |text: &str| BTreeSet::from_iter(plain_words(text)).intersection(&asked).count();
        let fits =
            shared(&skill.name) >= 1 || shared(&skill.description) >= 2 || turn.was_interrupted;
        if fits && !skill.is_manual && !turn.has_fired(skill) {
            turn.missed_skill.get_or_insert(skill.name.clone());
        }
    }

    fn prompt(&mut self, text: String, time: &str) -> Option<Turn> {
        if let Some(name) =
            text.split_whitespace().next().and_then(|word| word.strip_prefix(['/', '$']))
            && self.turn.as_ref().is_some_and(|turn| turn.last_prompt != text)
        {
            self.note_invoked(name);
        }
        let missed = self.turn.as_ref().and_then(|turn| self.unused_skill_in(&text, turn));
        let Some(turn) = &mut self.turn else { return self.begin(text, time) };
        let was_interrupted = std::mem::take(&mut turn.was_interrupted);
        if turn.last_prompt == text || ASSENT.is_match(&text) {
            return None;
        }
        // To a question of the agent's, "no" is an answer.
        let is_answer =
            turn.answer.ends_with('?') && turn.corrections.is_empty() && text.len() < 20;
        let is_correction = was_interrupted
            || CORRECTION
                .is_match(&text.to_lowercase().replace('’', "'").replace("n't forget", ""))
                && !is_answer;
        let is_reminder = missed.is_some() && plain_words(&text).len() <= 8;
        if !turn.has_acted || !is_correction && !is_reminder {
            return self.begin(text, time);
        }
        turn.missed_skill = turn.missed_skill.take().or(missed);
        turn.corrections.extend((turn.corrections.len() < MAX_CORRECTIONS).then(|| text.clone()));
        turn.last_prompt = text;
        None
    }

    /// Returns the turn that this event has ended, if that went wrong.
    pub fn follow(&mut self, event: Event, time: &str) -> Option<Turn> {
        match (event, &mut self.turn) {
            (Event::Place(place), _) => self.place = place,
            (Event::Prompt(text), _) => return self.prompt(clip(&text, MAX_TEXT), time),
            (Event::Invoked { name, arguments }, _) => {
                self.note_invoked(&name);
                return self.begin(clip(format!("/{name} {arguments}").trim(), MAX_TEXT), time);
            }
            (_, None) => {}
            (Event::Interrupted, Some(turn)) => turn.was_interrupted = true,
            (Event::Said(text), Some(turn)) => {
                turn.has_acted = true;
                if turn.corrections.is_empty() {
                    turn.answer = clip(text.trim(), MAX_TEXT);
                }
            }
            (Event::Skill(name), Some(turn)) => {
                turn.fire(&name);
                turn.step(Step::Skill { name: clip(&name, MAX_ITEMS) });
            }
            (Event::Call { id, is_command, tool, input }, Some(turn)) => {
                turn.has_acted = true;
                SKILL_FILE.captures_iter(&input).for_each(|found| turn.fire(&found[1]));
                if turn.open.len() >= MAX_ITEMS {
                    turn.open.clear();
                }
                if !turn.closed.contains(&id) {
                    turn.open.insert(id, (is_command, tool, clip(&input, MAX_TEXT)));
                }
            }
            (Event::Result { id, has_failed, output }, Some(turn)) => {
                turn.result(id, has_failed, &output)
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_correction_is_told_from_a_new_request() {
        let is_correction = |reply: &str| {
            let mut session = Session::new(&[]);
            let events = [
                Event::Prompt("Add a flag".into()),
                Event::Said("Done.".into()),
                Event::Prompt(reply.into()),
            ];
            let ended: Vec<_> =
                events.into_iter().filter_map(|event| session.follow(event, "")).collect();
            !ended.is_empty() || session.close().is_some()
        };
        for reply in [
            "No, use pnpm.",
            "Don’t edit generated files",
            "That's not what I meant",
            "ok but you forgot the docs",
        ] {
            assert!(is_correction(reply), "{reply}");
        }
        for reply in [
            "Now add a test",
            "No thanks",
            "Don't forget to add an export",
            "Note the limit in the docs",
            "Stop the server on exit",
            "yes, go ahead",
            "No tests exist yet; add some",
        ] {
            assert!(!is_correction(reply), "{reply}");
        }
    }
}
