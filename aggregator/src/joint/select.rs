//! The `select-best` baseline: every team tries every offer, and one offer wins.

use std::collections::BTreeMap;

use protocol::{Arm, Finding, Kind, Picks, Question, Trial};

use super::{Decided, Factor, JointTrial, Role, choice::Choice};
use crate::{Candidate, reason::Reason};

fn offers(candidate: &Candidate) -> BTreeMap<&str, Vec<usize>> {
    let mut offers: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for at in candidate.added() {
        candidate.entries[at]
            .authors
            .iter()
            .for_each(|author| offers.entry(author.as_str()).or_default().push(at));
    }
    offers
}

/// One for each author, in the order of their names.
pub(super) fn factors(candidate: &Candidate) -> Vec<Factor> {
    let factor = |positions| Factor {
        role: Role::Firm,
        kind: Kind::Rule,
        positions,
        size: 1.0,
        is_bulk: false,
    };
    offers(candidate).into_values().take(Trial::MAX_QUESTIONS).map(factor).collect()
}

fn only(offer: usize) -> Choice {
    Choice { used: [offer].into(), ..Choice::default() }
}

impl JointTrial {
    pub(super) fn ask_each_offer(&mut self) -> Option<Trial> {
        if std::mem::replace(&mut self.comparisons, 1) > 0 {
            return None;
        }
        let question = |author: &str| {
            let (before, after) =
                (Arm::Current { with: Picks::default() }, self.candidate.own_arm(author, &[]));
            Question { before, after, focus: None, fresh: false }
        };
        let questions: Vec<_> =
            offers(&self.candidate).into_keys().take(self.factors.len()).map(question).collect();
        self.teams
            .values_mut()
            .for_each(|team| team.asked = (0..questions.len()).map(only).collect());
        let questions = self.teams.keys().map(|team| (team.clone(), questions.clone())).collect();
        Some(Trial { questions, ..self.candidate.trial() })
    }

    pub(super) fn keep_best_offer(&self) -> Decided {
        let (mut findings, mut gains) = (Vec::new(), Vec::new());
        for (offer, author) in offers(&self.candidate).into_keys().enumerate() {
            let mut gain = 0.0;
            for (name, team) in &self.teams {
                let Some(&Some(counts)) = team.compared.get(&only(offer)) else { continue };
                gain += counts.score as f64 / f64::from(counts.tasks.max(1));
                findings.push(Finding {
                    team: name.clone(),
                    subject: author.to_owned(),
                    counts,
                    authors: Vec::new(),
                });
            }
            gains.push((author, gain));
        }
        let best =
            gains.into_iter().filter(|(_, gain)| *gain > 0.0).max_by(|a, b| a.1.total_cmp(&b.1));
        let mut candidate = self.candidate.clone();
        for at in candidate.added() {
            match best {
                Some((best, _)) if candidate.entries[at].authors.contains(best) => {
                    candidate.note(at, &Reason::BestOffer(best.to_string()));
                }
                Some((best, _)) => candidate.remove(at, &Reason::BetterOffer(best.to_string())),
                None => candidate.remove(at, &Reason::NoOfferGained),
            }
        }
        Decided { candidate, findings, estimates: Vec::new(), record: self.record.clone() }
    }
}
