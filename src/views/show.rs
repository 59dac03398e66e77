//! `show`: all that is known about one adaptation or version.

use std::{collections::BTreeSet, fmt, sync::Arc};

use node::{Record, work::RunLog};
use protocol::{Adaptation, AdaptationId, Entry, Remark, Version};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Catalogue, Named, Standing,
    catalogue::{evidence_text, headline, tasks_in},
    estimates::Measured,
    gains::{Gain, Gains},
    history::RoundOutcome,
    holders::{Explainer, Holders},
    proposals::Proposals,
};
use crate::{
    error::Result,
    packed::Packed,
    text::{Report, count, date, one_line, some_of, word},
};

#[derive(Serialize, Deserialize)]
pub enum Shown {
    Version(Packed<Arc<Version>>, Worth),
    Adaptation(Box<Dossier>),
}

/// What a version does for the teams.
#[derive(Serialize, Deserialize)]
pub struct Worth {
    /// Whether the operator has yet to release it.
    waits: bool,
    verdict: Option<String>,
    gains: Vec<Gain>,
}

#[derive(Serialize, Deserialize)]
pub struct Dossier {
    id: AdaptationId,
    standing: Standing,
    /// Of another team's that was never in a version, a node has only the outcome.
    adaptation: Option<Adaptation>,
    entry: Option<Entry>,
    estimate: Option<Measured>,
    authors: Option<Arc<BTreeSet<String>>>,
    is_executable: bool,
    teams: Vec<Holders>,
    /// The other parts of its proposal.
    parts: Vec<AdaptationId>,
    /// Each with how many of the runs behind it are missing or altered.
    records: Vec<(Record, usize)>,
    outcomes: Vec<RoundOutcome>,
    board: Vec<Post>,
    diff: Option<String>,
}

/// What a member has written about an adaptation on the review board.
#[derive(Serialize, Deserialize)]
pub(super) struct Post {
    #[serde(flatten)]
    remark: Remark,
    by: String,
}

impl fmt::Display for Post {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.remark {
            Remark::Comment(text) => {
                writeln!(f, "  {}: {}", self.by, text.replace('\n', "\n    | "))
            }
            Remark::Label(label) | Remark::Unlabel(label) => {
                writeln!(f, "  {} labels it {label:?}", self.by)
            }
        }
    }
}

impl Catalogue<'_> {
    pub fn show(&self, name: &str) -> Result<Shown> {
        Ok(match self.name(name)? {
            Named::Adaptation(id) => Shown::Adaptation(self.dossier(id).into()),
            Named::Version(number) => self.version_shown(number)?,
        })
    }

    fn version_shown(&self, number: u64) -> Result<Shown> {
        let waiting = self.release.map(|(next, _)| next).filter(|next| next.number == number);
        let (version, base) = match waiting {
            Some(next) => (Arc::new(next.clone()), self.base.clone()),
            None => self.numbered(number)?,
        };
        let gains = Gains::new(self);
        let held = match number == self.version.number {
            true => gains.held_now(&self.standings()),
            false => gains.held_in(&version, &base),
        };
        let worth = Worth {
            waits: waiting.is_some(),
            verdict: gains.verdict(&version),
            gains: gains.by_team(&held),
        };
        Ok(Shown::Version(Packed(version), worth))
    }

    pub(super) fn posts(&self, id: AdaptationId) -> Vec<Post> {
        let Some(replica) = self.replica else { return Vec::new() };
        let post = |(member, remark)| {
            let roster = replica.roster().filter(|roster| roster.has(member));
            let by = roster
                .map_or("a former member", |roster| roster.team(member).unwrap_or("the operator"));
            Post { remark, by: by.into() }
        };
        replica.board().remarks(id).into_iter().map(post).collect()
    }

    /// How many of the runs behind a record are altered, or missing without having been pruned.
    fn lost_runs(&self, record: &Record) -> usize {
        let is_lost = |log: &RunLog, (key, seal): &(protocol::Digest, protocol::Digest)| {
            log.run(*key).map_or(!log.was_pruned(*key), |run| run.seal() != *seal)
        };
        self.runs
            .as_ref()
            .map_or(0, |log| record.runs.iter().filter(|run| is_lost(log, run)).count())
    }

    fn dossier(&self, id: AdaptationId) -> Dossier {
        let adaptation = self.known().find(|known| known.id() == id);
        let records = self
            .records
            .iter()
            .filter(|record| record.adaptations.iter().any(|one| one.id() == id));
        let outcomes = self.summaries.iter().flat_map(|summary| {
            let its = summary.outcomes.iter().filter(|outcome| outcome.id == id);
            its.map(|outcome| RoundOutcome::new(summary, outcome))
        });
        let (gains, standings) = (Gains::new(self), self.standings());
        Dossier {
            id,
            standing: standings.of(id),
            authors: gains.effects.authors.get(&id).cloned(),
            is_executable: gains.effects.executable.contains(&id),
            teams: Explainer::new(self, &gains, &standings).holders(id),
            parts: Proposals::of(self).others(id),
            adaptation: adaptation.cloned(),
            entry: self.entries.iter().find(|entry| entry.id() == id).cloned(),
            estimate: self.estimates.of(id).cloned(),
            records: records.map(|record| (record.clone(), self.lost_runs(record))).collect(),
            outcomes: outcomes.collect(),
            board: self.posts(id),
            diff: adaptation.map(|adaptation| self.diff_of(adaptation)),
        }
    }
}

fn record_text((record, lost): &(Record, usize)) -> String {
    let company = match record.adaptations.len() {
        0 | 1 => String::new(),
        all => format!(", with {}", count(all - 1, "other")),
    };
    let mut text =
        format!("\n{}  {}{company}: {}\n", date(record.time), word(record.action), record.text);
    let Some(evidence) = &record.evidence else { return text };
    if *lost > 0 {
        let runs = count(record.runs.len(), "run");
        return format!(
            "{text}  This evidence supports nothing: {lost} of its {runs} are missing or altered.\n"
        );
    }
    text += &format!("  evidence  {}\n", evidence_text(evidence));
    for (what, ids) in [("fixed", &record.fixed), ("broke", &record.broke)] {
        text.extend((!ids.is_empty()).then(|| format!("  {what}     {}\n", some_of(ids, 12))));
    }
    text
}

impl Report for Dossier {
    fn text(&self) -> String {
        let mut text = format!("adaptation {}\n", self.id);
        if let Some(one) = &self.adaptation {
            text += &format!(
                "kind      {}\nreason    {}\nmeant for {}\n",
                one.kind(),
                one_line(&one.reason),
                tasks_in(&one.claim)
            );
        }
        text += &format!("standing  {}\n", one_line(&self.standing));
        let authors = self.authors.as_ref().map(|all| some_of(&Vec::from_iter(all.iter()), 8));
        text.extend(authors.map(|authors| format!("authors   {authors}\n")));
        if !self.parts.is_empty() {
            let parts = Vec::from_iter(self.parts.iter().map(AdaptationId::short));
            text += &format!("proposed  together with {}\n", some_of(&parts, 8));
        }
        let below = self.adaptation.iter().flat_map(Adaptation::builds_on);
        text.extend(below.map(|id| format!("builds on {}\n", id.short())));
        text.extend(self.estimate.as_ref().map(|estimate| estimate.text("")));
        if let Some(estimate) = self.estimate.as_ref().filter(|estimate| estimate.is_of_network()) {
            text += &estimate.caveats(self.is_executable, "");
        }
        text.extend((!self.teams.is_empty()).then_some("\n"));
        text.extend(self.teams.iter().map(|holders| holders.text() + "\n"));
        text.extend(self.records.iter().map(record_text));
        for RoundOutcome { round, fate, scope, reason, .. } in &self.outcomes {
            let scope = (!scope.is_nowhere()).then(|| format!(", for {}", tasks_in(scope)));
            let reason = (!reason.is_empty()).then(|| format!(": {}", one_line(reason)));
            text += &format!(
                "\nround {round}  {fate}{}{}\n",
                scope.unwrap_or_default(),
                reason.unwrap_or_default()
            );
        }
        text.extend((!self.board.is_empty()).then_some("\nboard\n"));
        text.extend(self.board.iter().map(Post::to_string));
        text + "\n" + self.diff.as_deref().unwrap_or("Its edits are not kept here.\n")
    }

    fn json(&self) -> Value {
        let evidence = self.records.iter().filter_map(|(record, lost)| {
            let evidence = record.evidence.as_ref()?;
            Some(json!({
                "action": record.action,
                "intact": *lost == 0,
                "counts": evidence.total(),
                "slices": evidence.slices,
                "fixed": record.fixed,
                "broke": record.broke,
            }))
        });
        let (one, entry) = (self.adaptation.as_ref(), self.entry.as_ref());
        json!({
            "id": self.id,
            "in_use": self.standing.is_in_use(),
            "standing": self.standing,
            "scope": entry.map(|entry| &entry.scope).or(one.map(|one| &one.claim)),
            "kind": one.map(Adaptation::kind),
            "reason": one.map(|one| &one.reason),
            "claim": one.map(|one| &one.claim),
            "builds_on": one.map(Adaptation::builds_on),
            "authors": self.authors,
            "estimate": self.estimate,
            "teams": self.teams,
            "parts": self.parts,
            "board": self.board,
            "evidence": Vec::from_iter(evidence),
            "outcomes": self.outcomes,
            "diff": self.diff,
        })
    }
}

impl Report for Shown {
    fn text(&self) -> String {
        match self {
            Self::Adaptation(dossier) => dossier.text(),
            Self::Version(Packed(version), Worth { waits, verdict, gains }) => {
                let line = |entry: &Entry| {
                    format!("  {}  for {}\n", headline(&entry.adaptation), tasks_in(&entry.scope))
                };
                let (size, lines) =
                    (count(version.entries.len(), "adaptation"), version.entries.iter().map(line));
                let waits = if *waits { " (not yet released)" } else { "" };
                let mut text =
                    format!("version {}{waits}\nhash {}\n{size}\n", version.number, version.hash());
                text.extend(lines);
                text += "\nEstimated gain on each team's hidden tasks, against the base with no adaptation:\n";
                text.extend(gains.iter().map(|gain| format!("  {}\n", gain.text())));
                text.extend(verdict.iter().map(|verdict| {
                    format!("Verdict of the `evolve` that ended with it: {}\n", one_line(verdict))
                }));
                text
            }
        }
    }

    fn json(&self) -> Value {
        match self {
            Self::Adaptation(dossier) => dossier.json(),
            Self::Version(Packed(version), Worth { waits, verdict, gains }) => {
                let entry = |e: &Entry| json!({"id": e.id(), "scope": e.scope, "since": e.since, "authors": e.authors});
                let entries = Vec::from_iter(version.entries.iter().map(entry));
                json!({
                    "version": version.number,
                    "hash": version.hash(),
                    "base": version.base,
                    "adaptations": entries,
                    "waits": waits,
                    "gains": gains,
                    "verdict": verdict,
                })
            }
        }
    }
}
