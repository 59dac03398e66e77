//! `log`: what was adopted, rejected and installed.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use node::{Action, Record};
use protocol::{Adaptation, AdaptationId, Fate, Kind, Outcome, Scope, Summary};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Catalogue, Standing, catalogue::headline};
use crate::text::{Report, count, date, some_of, word};

const RECORDS_SHOWN: usize = 40;
const ADAPTATIONS_SHOWN: usize = 6;

/// What has happened to a harness, oldest first.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct History {
    /// The number of the installed version.
    pub version: u64,
    /// That version's adaptations, less those that this node leaves out, plus its own.
    pub adaptations: Vec<Adaptation>,
    /// What this node has decided. An aggregator keeps no journal.
    pub journal: Vec<Record>,
    /// What the network has decided in its latest rounds.
    pub rounds: Vec<Arc<Summary>>,
    /// Where each adaptation that is known here stands now.
    pub standings: BTreeMap<AdaptationId, Standing>,
}

/// A history to be printed. Unless it is `all` of it, long lists are cut.
#[derive(Serialize, Deserialize)]
pub struct Log {
    pub history: History,
    pub all: bool,
}

/// What one round decided on one adaptation.
#[derive(Serialize, Deserialize)]
pub(super) struct RoundOutcome {
    pub id: AdaptationId,
    pub round: u64,
    pub kind: Kind,
    pub files: String,
    pub authors: Vec<String>,
    pub fate: Fate,
    pub scope: Scope,
    pub reason: String,
}

impl RoundOutcome {
    pub fn new(summary: &Summary, outcome: &Outcome) -> Self {
        let Outcome { id, kind, files, authors, fate, scope, .. } = outcome.clone();
        let (authors, reason) = (authors.iter().cloned().collect(), summary.reason(outcome));
        Self { id, round: summary.round, kind, files, authors, fate, scope, reason }
    }
}

impl Catalogue<'_> {
    pub fn history(&self) -> History {
        let adaptations: Vec<_> =
            self.entries.iter().map(|entry| entry.adaptation.clone()).collect();
        let outcomes = self.summaries.iter().flat_map(|summary| &summary.outcomes);
        let ids: BTreeSet<_> =
            self.known().map(Adaptation::id).chain(outcomes.map(|one| one.id)).collect();
        let standings = self.standings();
        History {
            version: self.version.number,
            standings: ids.into_iter().map(|id| (id, standings.of(id))).collect(),
            adaptations,
            journal: self.records.clone(),
            rounds: self.summaries.clone(),
        }
    }
}

impl Log {
    fn list(&self, lines: impl ExactSizeIterator<Item = String>) -> String {
        let shown = if self.all { usize::MAX } else { ADAPTATIONS_SHOWN };
        let more = (lines.len() > shown)
            .then(|| format!("and {} more, which --all shows", lines.len() - shown));
        lines
            .take(shown)
            .chain(more)
            .map(|line| format!("      {}\n", line.replace('\n', " ")))
            .collect()
    }

    /// Corrects a line that says an adaptation was taken, if it is not in use here now.
    fn now(&self, id: AdaptationId, was_taken: bool) -> String {
        let standing = self.history.standings.get(&id).filter(|now| was_taken && !now.is_in_use());
        standing.map_or(String::new(), |now| format!(" (now {})", now.label()))
    }
}

impl Report for Log {
    fn text(&self) -> String {
        let (History { journal, rounds, .. }, mut text) = (&self.history, String::new());
        let skipped = if self.all { 0 } else { journal.len().saturating_sub(RECORDS_SHOWN) };
        for record in &journal[skipped..] {
            let (time, action) = (date(record.time), word(record.action));
            text += &format!("v{:<3} {time}  {action}: {}\n", record.version, record.text);
            text.extend(record.why.lines().next().map(|why| format!("      \"{why}\"\n")));
            let line = |one: &Adaptation| {
                headline(one) + self.now(one.id(), record.action == Action::Adopted).as_str()
            };
            text += &self.list(record.adaptations.iter().map(line));
        }
        for summary in
            rounds.iter().filter(|round| !round.outcomes.is_empty() || round.note.is_some())
        {
            let decided = || format!("decided on {}", count(summary.outcomes.len(), "adaptation"));
            let what = summary.note.clone().unwrap_or_else(decided);
            text += &format!("v{:<3} round {}: {what}\n", summary.version, summary.round);
            let line = |outcome| {
                let RoundOutcome { id, kind, files, authors, fate, scope, reason, .. } =
                    RoundOutcome::new(summary, outcome);
                let (authors, now) = (some_of(&authors, 3), self.now(id, !scope.is_nowhere()));
                format!("{}  {kind} in {files} by {authors}: {fate}{now}; {reason}", id.short())
            };
            text += &self.list(summary.outcomes.iter().map(line));
            text += &self
                .list(summary.conflicts.iter().map(|conflict| format!("conflict: {conflict}")));
        }
        match skipped {
            _ if text.is_empty() => {
                "Nothing has been adopted, rejected or installed here yet.".into()
            }
            0 => text,
            1 => format!("(1 earlier entry; --all shows it)\n{text}"),
            _ => format!("({skipped} earlier entries; --all shows them)\n{text}"),
        }
    }

    fn json(&self) -> Value {
        let History { version, adaptations, journal, rounds, standings } = &self.history;
        let brief = |all: &[Adaptation]| -> Value {
            let one = |a: &Adaptation| json!({"id": a.id(), "kind": a.kind(), "files": a.files(), "reason": a.reason});
            all.iter().map(one).collect()
        };
        let record = |record: &Record| {
            json!({
                "time": record.time,
                "version": record.version,
                "action": record.action,
                "text": record.text,
                "why": record.why,
                "adaptations": brief(&record.adaptations),
                "evidence": record.evidence,
                "estimate": record.estimate,
                "fixed": record.fixed,
                "broke": record.broke,
            })
        };
        let round = |summary: &Arc<Summary>| {
            let outcomes =
                summary.outcomes.iter().map(|outcome| RoundOutcome::new(summary, outcome));
            json!({
                "round": summary.round,
                "version": summary.version,
                "note": summary.note,
                "outcomes": Vec::from_iter(outcomes),
                "conflicts": summary.conflicts,
                "findings": summary.findings,
            })
        };
        json!({
            "version": version,
            "adaptations": brief(adaptations),
            "journal": Vec::from_iter(journal.iter().map(record)),
            "rounds": Vec::from_iter(rounds.iter().map(round)),
            "standings": standings,
        })
    }
}
