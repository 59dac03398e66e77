//! From estimates to decisions.

use protocol::{Counts, Sums};

use crate::{Fit, RULES, estimate::by_itself};

/// Who has the burden of proof.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It is used if it probably helps.
    Open,
    /// There is a reason to do without it, so it is used only if it is shown to help.
    Doubted,
    /// It is in use, or proved itself to its author, and is used unless it is shown to harm.
    Presumed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Use,
    /// More waves may tell. Until then it is not used.
    Open,
    Drop,
}

/// Whether a comparison shows a team worse off. A steady team's counts are exact, so any loss on
/// balance counts. A noisy team's must stand out from chance.
pub fn loses(counts: Counts, steady: bool) -> bool {
    if steady {
        counts.score < 0 || counts.score == 0 && counts.net() < 0
    } else {
        counts.z() < -2.0 * RULES.harm
    }
}

/// Whether so many of a steady team's tasks broke that a harmful edit may hide behind a helpful one.
pub fn may_hide_harm(counts: Counts) -> bool {
    counts.broke > 0 && counts.broke >= counts.tasks / 10
}

impl Fit {
    /// The best guess for a factor and a team, or with `None` for a team that has not reported.
    pub fn decide(&self, factor: usize, team: Option<usize>, standing: Standing) -> Decision {
        let (lead, kind) = (self.belief(factor, team).lead(), self.kind_lead(factor));
        let own = team.map_or(0.0, |team| self.teams[team].alone[factor].lead());
        if own.abs() > RULES.clear {
            return if own > 0.0 { Decision::Use } else { Decision::Drop };
        }
        if standing == Standing::Presumed {
            // One team's report, true or not, takes nothing from another.
            let losers = self.teams.iter().filter(|team| team.alone[factor].lead() < -0.1).count();
            let is_witnessed =
                losers >= self.teams.len().min(2) || own < -RULES.harm || kind < -RULES.clear;
            let harms =
                lead < -RULES.harm && kind < RULES.clear || lead < 0.0 && kind < -RULES.harm;
            return if harms && is_witnessed { Decision::Drop } else { Decision::Use };
        }
        let needed = if standing == Standing::Doubted { RULES.harm } else { RULES.lead };
        let is_bulk = self.factors[factor].is_bulk;
        if lead > needed || lead > 0.0 && (kind > RULES.clear || is_bulk && kind > 0.0) {
            Decision::Use
        } else if lead < -RULES.trail {
            Decision::Drop
        } else {
            Decision::Open
        }
    }

    fn kind_lead(&self, factor: usize) -> f64 {
        let factor = self.factors[factor];
        if factor.size > 0.0 { self.kinds[&factor.kind].lead() } else { 0.0 }
    }

    /// Whether a factor has shown its worth, by itself or by its kind, and needs no further trial.
    pub fn is_proven(&self, factor: usize) -> bool {
        self.belief(factor, None).lead().max(self.kind_lead(factor)) > RULES.clear
    }

    /// The factors that clearly harm the tasks behind these sums, such as one slice of a team's.
    pub fn harmful(sums: &Sums, steady: bool) -> Vec<usize> {
        let beliefs = by_itself(sums, steady);
        (0..beliefs.len()).filter(|&at| beliefs[at].lead() < -RULES.clear).collect()
    }
}
