//! History as people read it: names, `log` and `diff`, for a node or an aggregator.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use harness::diff;
use node::{Record, work::RunLog};
use protocol::{
    Adaptation, AdaptationId, Edit, Entry, Evidence, Harness, Summary, Tags, Time, Version, apply,
    resolve,
};
use serde_json::{Value, json};

use crate::{
    failure::{Failure, Result},
    output::{Output, count, some_of},
};

const RECORDS_SHOWN: usize = 40;
const ADAPTATIONS_SHOWN: usize = 6;

type WithBase = (Arc<Version>, Arc<Harness>);

/// All that one member knows about the past.
pub struct Catalogue<'a> {
    pub version: Arc<Version>,
    pub base: Arc<Harness>,
    /// The entries in use.
    pub entries: Vec<Entry>,
    /// More adaptations that can be named: those that wait, or are on trial.
    pub others: Vec<Adaptation>,
    pub tags: Tags,
    pub records: Vec<Record>,
    pub summaries: Vec<Arc<Summary>>,
    pub numbered: Box<dyn Fn(u64) -> Option<WithBase> + 'a>,
    pub runs: Option<RunLog>,
    pub estimates: super::estimates::Measurements,
    pub replica: Option<&'a protocol::Replica>,
}

/// The change in score for each task.
pub fn mean_change(counts: protocol::Counts) -> f64 {
    counts.score as f64 / protocol::Counts::ONE as f64 / f64::from(counts.tasks.max(1))
}

pub enum Named {
    Adaptation(AdaptationId),
    Version(u64),
}

pub fn date(time: Time) -> String {
    let text =
        humantime::format_rfc3339_seconds(std::time::UNIX_EPOCH + Duration::from_millis(time.0))
            .to_string();
    text[..16].replace('T', " ")
}

pub fn word(value: impl serde::Serialize) -> String {
    protocol::text_of(&json!(value)).replace('-', " ")
}

pub fn headline(adaptation: &Adaptation) -> String {
    format!("{}  {} in {}", adaptation.id().short(), adaptation.kind(), adaptation.files())
}

pub fn evidence_text(evidence: &Evidence) -> String {
    let slices =
        evidence.slices.iter().filter(|slice| !slice.tags.is_empty() && evidence.slices.len() > 1);
    let slices = slices.map(|slice| {
        format!(
            "\n    {}: {}",
            some_of(&slice.tags.iter().map(|(k, v)| format!("{k}={v}")).collect::<Vec<_>>(), 8),
            slice.counts
        )
    });
    format!("{}{}", evidence.total(), String::from_iter(slices))
}

/// Edits as a diff, for one that cannot be applied here.
pub fn bare_diff(adaptation: &Adaptation) -> String {
    let lines = |sign: char, text: &str| {
        text.lines().map(|line| format!("{sign}{line}\n")).collect::<String>()
    };
    let of = |edit: &Edit| {
        let sign = if matches!(edit, Edit::AddBlock { .. }) { ' ' } else { '-' };
        let deleted = if matches!(edit, Edit::DeleteFile { .. }) { " (deleted)" } else { "" };
        format!(
            "+++ b/{}{deleted}\n{}{}",
            edit.path(),
            lines(sign, edit.anchor().unwrap_or_default()),
            lines('+', &edit.added())
        )
    };
    adaptation.edits().iter().map(of).collect()
}

impl Catalogue<'_> {
    pub fn known(&self) -> impl Iterator<Item = &Adaptation> {
        let entries =
            self.entries.iter().chain(&self.version.entries).map(|entry| &entry.adaptation);
        entries
            .chain(&self.others)
            .chain(self.records.iter().rev().flat_map(|record| &record.adaptations))
    }

    /// A version number such as `3` or `v3`, or the start of an adaptation's id.
    pub fn name(&self, name: &str) -> Result<Named> {
        let name = name.trim().to_lowercase();
        let outcomes =
            self.summaries.iter().flat_map(|summary| &summary.outcomes).map(|outcome| outcome.id);
        let ids = self.known().map(Adaptation::id).chain(outcomes);
        let found: BTreeSet<_> =
            ids.filter(|id| name.len() >= 4 && id.to_string().starts_with(&name)).collect();
        match (Vec::from_iter(found).as_slice(), name.trim_start_matches('v').parse()) {
            ([id], _) => Ok(Named::Adaptation(*id)),
            ([], Ok(number)) => Ok(Named::Version(number)),
            ([], Err(_)) => Err(Failure::input(format!(
                "no adaptation's id starts with `{name}`; `evolvenet log` lists them"
            ))),
            (ids, _) => Err(Failure::input(format!(
                "{} ids start with `{name}`; give more of it",
                ids.len()
            ))),
        }
    }

    pub fn adaptation(&self, name: &str) -> Result<AdaptationId> {
        match self.name(name)? {
            Named::Adaptation(id) => Ok(id),
            Named::Version(_) => Err(Failure::input(format!(
                "no adaptation's id starts with `{name}`; give at least four characters of one"
            ))),
        }
    }

    /// What an adaptation does to the files, on top of what comes before it.
    pub fn diff_of(&self, adaptation: &Adaptation) -> String {
        let earlier = self.entries.iter().take_while(|entry| entry.id() != adaptation.id());
        let bears = |entry: &&Entry| {
            entry.scope.matches(&self.tags) || adaptation.builds_on().contains(&entry.id())
        };
        let earlier: Vec<_> = earlier.filter(bears).map(|entry| &entry.adaptation).collect();
        let before = apply(&self.base, earlier.iter().copied()).harness;
        let text = diff::unified(
            &before,
            &apply(&self.base, earlier.into_iter().chain([adaptation])).harness,
        );
        if text.is_empty() { bare_diff(adaptation) } else { text }
    }

    pub fn log(&self, all: bool) -> Output {
        let (mut text, shown) = (String::new(), if all { usize::MAX } else { ADAPTATIONS_SHOWN });
        let list = |lines: Vec<String>| {
            let more = if lines.len() > shown {
                format!("      and {} more\n", lines.len() - shown)
            } else {
                String::new()
            };
            lines.iter().take(shown).map(|line| format!("      {line}\n")).collect::<String>()
                + more.as_str()
        };
        let skipped = if all { 0 } else { self.records.len().saturating_sub(RECORDS_SHOWN) };
        for record in &self.records[skipped..] {
            text += &format!(
                "v{:<3} {}  {}: {}\n",
                record.version,
                date(record.time),
                word(record.action),
                record.text
            );
            text.extend(record.why.lines().next().map(|why| format!("      \"{why}\"\n")));
            text += &list(record.adaptations.iter().map(headline).collect());
        }
        for summary in self
            .summaries
            .iter()
            .filter(|summary| !summary.outcomes.is_empty() || summary.note.is_some())
        {
            let what =
                summary.note.clone().unwrap_or_else(|| count(summary.outcomes.len(), "outcome"));
            text += &format!("v{:<3} round {}: {what}\n", summary.version, summary.round);
            let line = |o: &protocol::Outcome| {
                format!(
                    "{}  {} in {} by {}: {}, {}",
                    o.id.short(),
                    o.kind,
                    o.files,
                    some_of(&Vec::from_iter(o.authors.iter()), 3),
                    o.fate,
                    summary.reason(o)
                )
            };
            text += &list(summary.outcomes.iter().map(line).collect());
            text += &list(
                summary.conflicts.iter().map(|conflict| format!("conflict: {conflict}")).collect(),
            );
        }
        if text.is_empty() {
            text = "Nothing has happened here yet.".into();
        } else if skipped > 0 {
            text = format!("({skipped} earlier entries; --all shows them)\n{text}");
        }
        let brief = |a: &Adaptation| json!({"id": a.id(), "kind": a.kind(), "files": a.files(), "reason": a.reason});
        let record = |r: &Record| {
            let adaptations: Vec<_> = r.adaptations.iter().map(brief).collect();
            json!({"time": r.time, "version": r.version, "action": r.action, "text": r.text, "why": r.why, "adaptations": adaptations, "evidence": r.evidence, "estimate": r.estimate, "fixed": r.fixed, "broke": r.broke})
        };
        let round = |summary: &Arc<Summary>| {
            let outcomes: Vec<_> =
                summary.outcomes.iter().map(|outcome| outcome_json(summary, outcome)).collect();
            json!({"round": summary.round, "version": summary.version, "note": summary.note, "outcomes": outcomes, "conflicts": summary.conflicts, "findings": summary.findings})
        };
        let in_use: Vec<_> = self.entries.iter().map(|entry| brief(&entry.adaptation)).collect();
        let (records, rounds): (Vec<_>, Vec<_>) =
            (self.records.iter().map(record).collect(), self.summaries.iter().map(round).collect());
        Output::new(
            json!({"version": self.version.number, "adaptations": in_use, "journal": records, "rounds": rounds}),
            text,
        )
    }

    pub fn numbered(&self, number: u64) -> Result<WithBase> {
        (self.numbered)(number).ok_or_else(|| {
            Failure::input(format!(
                "there is no version {number} here; the current one is {}",
                self.version.number
            ))
        })
    }

    /// By default, from the base to what is in use.
    pub fn diff(&self, from: Option<u64>, to: Option<u64>, tags: Tags) -> Result<Output> {
        let tags = self.tags.clone().into_iter().chain(tags).collect();
        let of = |number| {
            self.numbered(number)
                .map(|(version, base)| resolve(&base, &version.entries, &tags).harness)
        };
        let before = from.map_or_else(|| Ok((*self.base).clone()), of)?;
        let after = to.map_or_else(|| Ok(resolve(&self.base, &self.entries, &tags).harness), of)?;
        let text = diff::unified(&before, &after);
        let json = json!({"files": diff::changed_paths(&before, &after), "diff": text});
        Ok(Output::new(
            json,
            if text.is_empty() { "No difference for these tags.".into() } else { text },
        ))
    }
}

pub fn outcome_json(summary: &Summary, outcome: &protocol::Outcome) -> Value {
    let protocol::Outcome { id, kind, files, authors, fate, scope, .. } = outcome;
    json!({"id": id, "round": summary.round, "kind": kind, "files": files, "authors": authors, "fate": fate, "scope": scope, "reason": summary.reason(outcome)})
}
