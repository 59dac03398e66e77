//! A round's result that waits for the operator. It is stored, so that it outlasts a restart.

use protocol::{Estimated, Fate, Scope, StoreError, Stored, Summary, Time, Version};

use super::{
    Aggregator, OrderError, Out,
    round::{Phase, Release, Round},
    size::is_unsendable,
    state::Amendment,
};

/// Its keys in the store. At most one of the two is there.
const WAITING: &str = "release/waiting";
const VETOED: &str = "release/vetoed";

impl Release {
    /// The round that waits for the operator, and the release whose veto can still be undone.
    pub(super) fn load(stored: &Stored) -> Result<(Option<Round>, Option<Self>), StoreError> {
        Ok((stored.load(WAITING)?.map(Round::in_review), stored.load(VETOED)?))
    }
}

impl Aggregator {
    fn in_review(&self) -> Option<&Release> {
        let Phase::Review(release) = &self.round.as_ref()?.phase else { return None };
        Some(release)
    }

    /// The release that waits for approval.
    pub fn waiting_release(&self) -> Option<(&Version, &Summary)> {
        let release = self.in_review()?;
        Some((release.version.as_ref()?, &release.summary))
    }

    /// What the trial measured of the release that waits for approval.
    pub fn waiting_estimates(&self) -> &[Estimated] {
        self.in_review().map_or(&[], |release| &release.estimates)
    }

    /// Whether the operator has approved or vetoed the waiting release, if that has yet to be signed.
    pub fn queued_decision(&self) -> Option<bool> {
        self.state.decision
    }

    /// Whether a release waits that a queued revert or new base will discard.
    pub fn is_release_outdated(&self) -> bool {
        self.in_review().is_some() && !self.state.amendments.is_empty()
    }

    /// The version that the operator vetoed, while that can be undone.
    pub fn vetoed_release(&self) -> Option<&Version> {
        self.vetoed.as_ref()?.version.as_ref()
    }

    /// Ends the open round with a release for the operator to decide on.
    pub(super) fn hold(&mut self, release: Release, out: &mut Out) {
        self.abandon_round(out);
        out.save(WAITING, &release);
        self.round = Some(Round::in_review(release));
        self.state.save(out);
    }

    /// Ends the open round with no result, and forgets any release that was made on the same ground.
    pub(super) fn abandon_round(&mut self, out: &mut Out) {
        if self.state.decision == Some(true) {
            tracing::warn!(
                "discarded the approved release, because the network changed before it was signed"
            );
        }
        self.take_release(out);
        self.forget_vetoed(out);
        self.round = None;
    }

    pub(super) fn forget_vetoed(&mut self, out: &mut Out) {
        if self.vetoed.take().is_some() {
            out.delete(VETOED);
        }
    }

    pub(super) fn take_release(&mut self, out: &mut Out) -> Option<Release> {
        let round = self.round.take_if(|round| matches!(round.phase, Phase::Review(_)))?;
        let Phase::Review(release) = round.phase else { return None };
        out.delete(WAITING);
        (self.state.decision, self.state.was_vetoed) = (None, false);
        self.state.save(out);
        Some(*release)
    }

    /// Releases the waiting version, or keeps the current one. Either is signed, so after a start it is
    /// queued until members have shown that this store is not behind.
    pub fn decide_release(
        &mut self,
        now: Time,
        approve: bool,
        out: &mut Out,
    ) -> Result<(), OrderError> {
        self.in_review().ok_or(OrderError::NothingToApprove)?;
        let now = self.clock.read(now);
        self.state.decision = Some(approve);
        self.state.save(out);
        if self.may_sign(now) {
            self.sign_orders(now, out);
        }
        Ok(())
    }

    /// Signs all that the operator has queued. An amendment discards a release that waits, even an
    /// approved one. A veto goes first, or its offers would return.
    pub(super) fn sign_orders(&mut self, now: Time, out: &mut Out) {
        if self.state.decision == Some(false) {
            self.sign_decision(now, out);
        }
        let is_stuck = self.replica.version().is_some_and(|version| is_unsendable(version.bytes()));
        self.state.amendments.extend(is_stuck.then_some(Amendment::Resign));
        self.skip_stranded(now, out);
        self.amend(out);
        self.sign_decision(now, out);
    }

    /// Closes the round as the operator has decided. Run without approvals, it releases what waits.
    fn sign_decision(&mut self, now: Time, out: &mut Out) {
        let unasked = (!self.settings.approve_releases && !self.state.was_vetoed).then_some(true);
        let Some(approve) = self.state.decision.or(unasked) else { return };
        let Some(mut release) = self.take_release(out) else { return };
        if !approve {
            let (reported, current) = (self.state.unreported.outcomes.len(), self.version());
            // This round publishes the estimates, and settles the offers and the amendments' outcomes.
            let mut vetoed = Release { estimates: Vec::new(), ..release.clone() };
            vetoed.summary.offers.clear();
            vetoed.summary.outcomes.drain(..reported.min(release.summary.outcomes.len()));
            out.save(VETOED, &vetoed);
            self.vetoed = Some(vetoed);

            let reasons = vec![release.summary.intern("the operator vetoed the release")];
            for outcome in release.summary.outcomes.iter_mut().skip(reported) {
                (outcome.fate, outcome.scope) = match current.entry(outcome.id) {
                    Some(entry) => (Fate::Adopted, entry.scope.clone()),
                    None => (Fate::Dropped, Scope::nowhere()),
                };
                outcome.reasons.clone_from(&reasons);
            }
            release.version = None;
        }
        self.close(now, release, out);
    }

    /// Lets the vetoed release wait again, in the place of the open round. Returns whether there is one.
    pub fn undo_veto(&mut self, out: &mut Out) -> bool {
        if self.state.decision.take_if(|approve| !*approve).is_none() {
            let Some(mut release) = self.vetoed.clone() else { return false };
            release.summary.round = self.replica.last_round() + 1;
            self.hold(release, out);
        }
        self.state.was_vetoed = true;
        self.state.save(out);
        true
    }
}
