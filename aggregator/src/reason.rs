//! Why a round does what it does with an adaptation. A summary carries these as sentences.

use protocol::{AdaptationId, Counts, Estimate, HarnessPath, Misfit, Scope, Violation};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Reason {
    #[error("the operator has reverted it, or merged it into the base")]
    Withdrawn,
    #[error("it claims no scope")]
    NoScope,
    #[error("it is in the version already, and was offered again")]
    OfferedAgain,
    #[error("what it builds on is not in the version")]
    NoFoundation,
    #[error("the trial had no room for it")]
    NoRoomInTrial,
    #[error("its author uses it, and no other team tried it")]
    OnlyAuthorTried,
    #[error("no offer gained over all teams")]
    NoOfferGained,
    #[error("all its lines are in the version already")]
    AllLinesPresent,
    #[error("no team measured it")]
    Unmeasured,
    #[error("it was merged into {}", .0.short())]
    MergedInto(AdaptationId),
    #[error(
        "other adaptations add some of the same lines, so it goes on as {}",
        Vec::from_iter(.0.iter().map(AdaptationId::short)).join(" and ")
    )]
    GoesOnAs(Vec<AdaptationId>),
    #[error("it conflicts with {} in {path}", rival.short())]
    Conflicts { rival: AdaptationId, path: HarnessPath },
    #[error("it conflicts with {} in {path}, which has the better evidence", rival.short())]
    LosesConflict { rival: AdaptationId, path: HarnessPath },
    #[error(transparent)]
    Invalid(Violation),
    #[error("for {0} it would pass `max_bytes`")]
    TooLargeFor(String),
    #[error("it no longer applies: {0}")]
    Misfit(Misfit),
    #[error("{0} over all teams, in {pairs} pairs of rollouts", pairs = .0.pairs)]
    Measured(Estimate),
    /// With what was measured.
    #[error("not shown to help every team: {0}")]
    NotForAll(Box<Reason>),
    #[error("given to {0}: there, {1}")]
    GivenTo(String, Estimate),
    #[error("kept from {0}: there, {1}")]
    KeptFrom(String, Estimate),
    #[error("kept from `{0}`, where it does harm")]
    HarmsSlice(Scope),
    #[error("kept from {0}: on its hidden tasks, all that it was to get {1}")]
    TeamLoses(String, Counts),
    #[error("the offer of {0} did best")]
    BestOffer(String),
    #[error("the offer of {0} did better")]
    BetterOffer(String),
}
