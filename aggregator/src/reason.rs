//! Why a round does what it does with an adaptation. A summary carries these as sentences.

use std::fmt;

use protocol::{AdaptationId, Counts, Estimate, HarnessPath, Misfit, Scope, Violation};

const TEAMS_NAMED: usize = 3;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Reason {
    #[error("the operator has reverted it, or merged it into the base")]
    Withdrawn,
    #[error("its author offered it for no task")]
    NoScope,
    #[error("it is in the version already, and was offered again")]
    OfferedAgain,
    #[error("it builds on an adaptation that is not in the version")]
    NoFoundation,
    #[error("more was offered than this round's trial could test")]
    NoRoomInTrial,
    #[error("its author uses it, and no other team tried it")]
    OnlyAuthorTried,
    #[error("no team's offer raised the score across all teams")]
    NoOfferGained,
    #[error("all its lines are in the version already")]
    AllLinesPresent,
    #[error("no team ran tasks with and without it")]
    Unmeasured,
    #[error("it was merged into adaptation {}", .0.short())]
    MergedInto(AdaptationId),
    #[error(
        "other adaptations add some of the same lines, so it is replaced by {}",
        Vec::from_iter(.0.iter().map(AdaptationId::short)).join(" and ")
    )]
    GoesOnAs(Vec<AdaptationId>),
    #[error("it conflicts with adaptation {}, which changes the same text in {path}", rival.short())]
    Conflicts { rival: AdaptationId, path: HarnessPath },
    #[error(
        "it conflicts with adaptation {}, which changes the same text in {path} and has the better \
         evidence",
        rival.short()
    )]
    LosesConflict { rival: AdaptationId, path: HarnessPath },
    #[error(transparent)]
    Invalid(Violation),
    #[error("with it, the harness of {0} would be larger than `max_bytes` in harness.toml allows")]
    TooLargeFor(String),
    #[error("it no longer applies to the files: {0}")]
    Misfit(Misfit),
    #[error(
        "across all teams, {0}, from {pairs} of rollouts with and without it",
        pairs = match .0.estimate.pairs { 1 => "1 pair".into(), pairs => format!("{pairs} pairs") }
    )]
    Measured(Effect),
    /// Only `keepers` have it, who may be none.
    #[error("{}, because {doubt}: {measured}", limited_to(keepers))]
    NotForAll { keepers: Vec<String>, doubt: Doubt, measured: Box<Reason> },
    #[error("given to {0}: on that team's hidden tasks, {1}")]
    GivenTo(String, Effect),
    #[error("kept from {0}: on that team's hidden tasks, {1}")]
    KeptFrom(String, Effect),
    #[error("kept from the tasks where `{0}`, which scored lower with it than without")]
    HarmsSlice(Scope),
    #[error(
        "kept from {0}: together, this round's changes for that team {moved}",
        moved = .1.of("hidden task")
    )]
    TeamLoses(String, Counts),
    #[error("the offer of {0} raised the score most across all teams")]
    BestOffer(String),
    #[error("the offer of {0} raised the score more across all teams")]
    BetterOffer(String),
}

/// What a trial found of some adaptations that it switched on and off together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Effect {
    pub estimate: Estimate,
    pub adaptations: usize,
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.adaptations {
            0 | 1 => f.write_str("it")?,
            all => write!(f, "its group of {all} adaptations")?,
        }
        write!(f, " changes the score by an estimated {}", self.estimate)
    }
}

/// Why an adaptation does not go to every team.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Doubt {
    #[error("it was not shown to help teams in general")]
    NoGain,
    /// Its own estimate may look good, but so would the best of many that do nothing.
    #[error("the round's results as a whole could still be chance")]
    Chance,
    #[error("another adaptation of the same text did better")]
    Rival,
}

fn limited_to(teams: &[String]) -> String {
    let named = teams[..teams.len().min(TEAMS_NAMED)].join(", ");
    match teams.len().saturating_sub(TEAMS_NAMED) {
        _ if teams.is_empty() => "given to no team".into(),
        0 => format!("limited to {named}"),
        more => format!("limited to {named} and {more} more"),
    }
}

/// The team that one of a summary's reasons is about, if it is about a single one. The wire has
/// reasons only as sentences, so a view that sorts them by team has to ask this.
pub fn team_of_reason(sentence: &str) -> Option<&str> {
    let rest = sentence.strip_prefix("given to ").or(sentence.strip_prefix("kept from "))?;
    Some(rest.split_once(':')?.0).filter(|team| protocol::Roster::is_team_name(team))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_names_the_team_and_what_was_compared() {
        let estimate = Estimate { mean: 0.03, low: 0.004, high: 0.056, pairs: 232 };
        let limited = Reason::NotForAll {
            keepers: ["a", "b", "c", "d"].map(String::from).into(),
            doubt: Doubt::Chance,
            measured: Reason::Measured(Effect { estimate, adaptations: 12 }).into(),
        };
        assert_eq!(
            limited.to_string(),
            "limited to a, b, c and 1 more, because the round's results as a whole could still be \
             chance: across all teams, its group of 12 adaptations changes the score by an estimated \
             +3.0 points (95%: +0.4 to +5.6), from 232 pairs of rollouts with and without it"
        );
        let counts = Counts { tasks: 60, fixed: 3, broke: 30, ..Counts::default() };
        assert_eq!(
            Reason::TeamLoses("openssh-1".into(), counts).to_string(),
            "kept from openssh-1: together, this round's changes for that team broke 30 and fixed 3 \
             of 60 hidden tasks"
        );
    }

    #[test]
    fn a_reason_is_about_a_team_only_if_it_gives_or_keeps() {
        let about = |reason: Reason| team_of_reason(&reason.to_string()).map(String::from);
        let (team, effect) =
            (|| String::from("it"), || Effect { estimate: Estimate::default(), adaptations: 1 });
        assert_eq!(about(Reason::GivenTo(team(), effect())), Some(team()));
        assert_eq!(about(Reason::KeptFrom(team(), effect())), Some(team()));
        assert_eq!(about(Reason::TeamLoses(team(), Counts::default())), Some(team()));
        assert_eq!(about(Reason::HarmsSlice(Scope::global())), None);
        assert_eq!(about(Reason::OnlyAuthorTried), None);
    }
}
