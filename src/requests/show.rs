//! `show`: all that is known about one adaptation or version.

use super::catalogue::{Catalogue, Named, date, evidence_text, headline, outcome_json, word};
use crate::{
    failure::Result,
    output::{Output, count, some_of},
};
use node::{Record, work::RunLog};
use protocol::AdaptationId;
use serde_json::json;

impl Catalogue<'_> {
    pub fn show(&self, name: &str) -> Result<Output> {
        match self.name(name)? {
            Named::Adaptation(id) => Ok(self.show_adaptation(id)),
            Named::Version(number) => {
                let (version, _) = self.numbered(number)?;
                let lines = version.entries.iter().map(|entry| {
                    format!("  {}  for {}\n", headline(&entry.adaptation), entry.scope)
                });
                let text = format!(
                    "version {number}\nhash {}\n{}\n{}",
                    version.hash(),
                    count(version.entries.len(), "adaptation"),
                    String::from_iter(lines)
                );
                let entries: Vec<_> = version.entries.iter().map(|entry| json!({"id": entry.id(), "scope": entry.scope, "since": entry.since, "authors": entry.authors})).collect();
                Ok(Output::new(
                    json!({"version": number, "hash": version.hash(), "base": version.base, "adaptations": entries}),
                    text,
                ))
            }
        }
    }

    /// What the members have written about an adaptation on the review board.
    pub fn remarks(&self, id: AdaptationId) -> Output {
        let (mut text, mut all) = (String::new(), Vec::new());
        for replica in self.replica.iter() {
            for (member, remark) in replica.board().remarks(id) {
                let roster = replica.roster().filter(|roster| roster.has(member));
                let who = roster.map_or("a former member", |roster| {
                    roster.team(member).unwrap_or("the operator")
                });
                text += &match &remark {
                    protocol::Remark::Comment(comment) => {
                        format!("  {who}: {}\n", comment.replace('\n', "\n    | "))
                    }
                    protocol::Remark::Label(label) | protocol::Remark::Unlabel(label) => {
                        format!("  {who} labels it {label:?}\n")
                    }
                };
                let mut item = json!(remark);
                item["by"] = who.into();
                all.push(item);
            }
        }
        Output::new(all.into(), text)
    }

    /// How many of the runs behind a record are missing or altered.
    fn lost_runs(&self, record: &Record) -> usize {
        let is_lost = |log: &RunLog, (key, seal): &(protocol::Digest, protocol::Digest)| {
            log.run(*key).is_none_or(|run| run.seal() != *seal)
        };
        self.runs
            .as_ref()
            .map_or(0, |log| record.runs.iter().filter(|run| is_lost(log, run)).count())
    }

    fn show_adaptation(&self, id: AdaptationId) -> Output {
        let (adaptation, entry) = (
            self.known().find(|a| a.id() == id),
            self.entries.iter().find(|entry| entry.id() == id),
        );
        let mut text = format!("adaptation {id}\n");
        let mut json = json!({"id": id, "in_use": entry.is_some(), "scope": entry.map(|e| &e.scope).or(adaptation.map(|a| &a.claim))});
        if let Some(adaptation) = adaptation {
            let state = entry
                .map_or("not in use here".into(), |entry| format!("in use for: {}", entry.scope));
            text += &format!(
                "kind      {}\nreason    {}\nclaims    {}\nscope     {state}\n",
                adaptation.kind(),
                adaptation.reason,
                adaptation.claim
            );
            text.extend(entry.map(|entry| {
                format!("authors   {}\n", some_of(&Vec::from_iter(entry.authors.iter()), 8))
            }));
            text.extend(
                adaptation.builds_on().iter().map(|below| format!("builds on {}\n", below.short())),
            );
            (json["kind"], json["reason"], json["claim"]) =
                (json!(adaptation.kind()), json!(adaptation.reason), json!(adaptation.claim));
            (json["builds_on"], json["authors"]) =
                (json!(adaptation.builds_on()), json!(entry.map(|entry| &entry.authors)));
        }
        let estimate = self.estimates.of(id);
        text.extend(estimate.map(|estimate| estimate.text("")));
        json["estimate"] = json!(estimate);
        let mut evidence = Vec::new();
        for record in
            self.records.iter().filter(|record| record.adaptations.iter().any(|a| a.id() == id))
        {
            let company = if record.adaptations.len() > 1 {
                format!(", with {}", count(record.adaptations.len() - 1, "other"))
            } else {
                String::new()
            };
            text += &format!(
                "\n{}  {}{company}: {}\n",
                date(record.time),
                word(record.action),
                record.text
            );
            let Some(counts) = &record.evidence else { continue };
            let lost = self.lost_runs(record);
            if lost > 0 {
                text += &format!(
                    "  This evidence supports nothing: {lost} of its {} are missing or altered.\n",
                    count(record.runs.len(), "run")
                );
            } else {
                text += &format!("  evidence  {}\n", evidence_text(counts));
                for (what, ids) in [("fixed", &record.fixed), ("broke", &record.broke)]
                    .into_iter()
                    .filter(|(_, ids)| !ids.is_empty())
                {
                    text += &format!("  {what}     {}\n", some_of(ids, 12));
                }
            }
            evidence.push(json!({"action": record.action, "intact": lost == 0, "counts": counts.total(), "slices": counts.slices, "fixed": record.fixed, "broke": record.broke}));
        }
        let mut outcomes = Vec::new();
        for (summary, outcome) in self
            .summaries
            .iter()
            .flat_map(|s| s.outcomes.iter().map(move |o| (s, o)))
            .filter(|(_, o)| o.id == id)
        {
            text += &format!(
                "\nround {}  {} ({}): {}\n",
                summary.round,
                outcome.fate,
                outcome.scope,
                summary.reason(outcome)
            );
            outcomes.push(outcome_json(summary, outcome));
        }
        let remarks = self.remarks(id);
        text.extend((!remarks.text.is_empty()).then(|| format!("\nboard\n{}", remarks.text)));
        json["board"] = remarks.json;
        let diff = adaptation.map(|adaptation| self.diff_of(adaptation));
        text += &format!("\n{}", diff.as_deref().unwrap_or("Its edits are not kept here.\n"));
        (json["evidence"], json["outcomes"], json["diff"]) =
            (json!(evidence), json!(outcomes), json!(diff));
        Output::new(json, text)
    }
}
