//! What an operator can ask of the aggregator, whether or not it is running.

use std::{collections::BTreeSet, sync::Arc};

use protocol::{
    AdaptationId, Digest, Entry, Fate, Harness, Identity, Message, Outcome, Roster, Scope,
    Succession, TEAM, Time, Verified, Version, apply,
};
use serde::Serialize;

use super::{
    Aggregator, Out,
    archive::VERSIONS_KEPT,
    round::{Phase, Release},
    size::keep_sendable,
    state::{Amendment, Invite},
    withdrawn::MAX_WITHDRAWN,
};

const MAX_AMENDMENTS: usize = 64;
const REVERTED: &str = "the operator reverted it";

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum OrderError {
    #[error("{0:?} cannot be a team name; use up to 64 letters, digits, `-`, `_` and `.`")]
    TeamName(String),
    #[error("there is no team {0:?}; `evolvenet status` lists the teams")]
    NoSuchTeam(String),
    #[error("version {0} is not among the last {VERSIONS_KEPT}; `evolvenet log` lists them")]
    NoSuchVersion(u64),
    #[error("no release waits for approval; `evolvenet review` shows it when one does")]
    NothingToApprove,
    #[error("too many {0} are waiting; run the aggregator until they are dealt with")]
    Full(&'static str),
}

/// The state of a network, for `status`.
#[derive(Debug, Serialize)]
pub struct Overview {
    pub round: u64,
    pub phase: &'static str,
    pub quorum: usize,
    pub invited: Vec<String>,
    pub pending_offers: usize,
    pub pending_amendments: usize,
}

impl Aggregator {
    pub fn overview(&self, now: Time) -> Overview {
        let now = { self.clock }.read(now);
        Overview {
            round: self.round.as_ref().map_or(self.replica.last_round(), |round| round.number),
            phase: match self.round.as_ref().map(|round| &round.phase) {
                None => "closed",
                Some(Phase::Offers { .. }) => "offers",
                Some(Phase::Trial(_)) => "trial",
                Some(Phase::Review(_)) => "review",
            },
            quorum: self.quorum(now),
            invited: self.invited(now).into_iter().map(str::to_owned).collect(),
            pending_offers: self.state.pending.len(),
            pending_amendments: self.state.amendments.len(),
        }
    }

    /// The teams whose nodes are of a release without joint trials. They still offer, compare and
    /// install, but their tasks do not count in waves.
    pub fn teams_to_upgrade(&self) -> Vec<String> {
        let is_old = |id: &protocol::MemberId| {
            !self.state.profiles.contains_key(id)
                && (self.heard.contains(id) || self.state.last_offers.contains_key(id))
        };
        let roster = self.roster();
        let old = roster.members.iter().filter(|(id, _)| is_old(id));
        let mut teams: Vec<_> = old.map(|(_, member)| member.team.clone()).collect();
        teams.sort();
        teams
    }

    /// The adaptations that have been offered, and have no outcome yet.
    pub fn undecided(&self) -> impl Iterator<Item = &protocol::Adaptation> {
        self.state.pending.values().flat_map(|offer| offer.adaptations())
    }

    /// What the operator has reverted, here or in Git. It is not taken again if it is offered.
    pub fn withdrawn(&self) -> &BTreeSet<AdaptationId> {
        &self.state.withdrawn
    }

    /// The adaptations that were lately merged into the base, or reverted, in Git.
    pub fn settled_in_git(&self) -> impl Iterator<Item = &protocol::Adaptation> {
        self.archive.from_git.values().flatten()
    }

    /// A recent version with its base.
    pub fn archived(&self, number: u64) -> Option<(Arc<Version>, Arc<Harness>)> {
        let version = self.archive.versions.get(&number)?;
        Some((version.clone(), self.archive.bases.get(&version.base)?.clone()))
    }

    /// The current entries with this adaptation among them, if it is in the version. One that has been
    /// folded is found only while a version that had it by itself is kept.
    pub fn unfolded(&self, id: AdaptationId) -> Option<Vec<Entry>> {
        protocol::unfolded(
            &self.version().entries,
            id,
            self.archive.versions.values().rev().cloned(),
        )
    }

    pub fn invite(
        &mut self,
        now: Time,
        team: &str,
        secret: Digest,
        expires: Time,
        out: &mut Out,
    ) -> Result<(), OrderError> {
        if !Roster::is_team_name(team) {
            return Err(OrderError::TeamName(team.to_owned()));
        }
        self.state.invites.retain(|_, invite| invite.expires > now);
        if self.state.invites.len() >= Roster::MAX_MEMBERS {
            return Err(OrderError::Full("invites"));
        }
        self.state.invites.insert(Digest::of(&secret.0), Invite { team: team.to_owned(), expires });
        self.state.save(out);
        Ok(())
    }

    /// Removes a team's node from the roster, and cancels its invites.
    pub fn revoke(&mut self, team: &str, out: &mut Out) -> Result<(), OrderError> {
        let invites = self.state.invites.len();
        self.state.invites.retain(|_, invite| invite.team != team);
        if self.roster().members.values().any(|member| member.team == team) {
            self.publish_roster(
                |roster| roster.members.retain(|_, member| member.team != team),
                out,
            );
        } else if invites == self.state.invites.len() {
            return Err(OrderError::NoSuchTeam(team.to_owned()));
        }
        self.state.save(out);
        Ok(())
    }

    pub fn request_round(&mut self, out: &mut Out) {
        self.state.round_requested = true;
        self.state.save(out);
    }

    pub fn order(&mut self, amendment: Amendment, out: &mut Out) -> Result<(), OrderError> {
        if let Amendment::RevertTo(number) = amendment {
            self.archived(number).ok_or(OrderError::NoSuchVersion(number))?;
        }
        if self.state.amendments.len() >= MAX_AMENDMENTS {
            return Err(OrderError::Full("changes"));
        }
        self.state.amendments.push(amendment);
        self.state.save(out);
        Ok(())
    }

    pub fn order_base(&mut self, base: Harness, out: &mut Out) -> Result<(), OrderError> {
        self.order(Amendment::Base(base.digest()), out)?;
        self.keep_base(base, out);
        Ok(())
    }

    fn keep_base(&mut self, base: Harness, out: &mut Out) -> Digest {
        let (digest, base) = (base.digest(), Arc::new(base));
        out.put(
            format!("archive/base/{digest}"),
            self.replica.sign(Message::Base(base.clone())).bytes().clone(),
        );
        self.archive.bases.insert(digest, base);
        digest
    }

    /// Takes what has changed in the repository that the harness is kept in. If the waiting release
    /// is among those `merged`, its round ends with that. Returns whether the change has to wait.
    pub fn follow(
        &mut self,
        now: Time,
        base: Option<Harness>,
        changes: Vec<Entry>,
        merged: &[Digest],
        out: &mut Out,
    ) -> Result<bool, OrderError> {
        let (current, base) = (self.version(), base.map(|base| self.keep_base(base, out)));
        let room = MAX_WITHDRAWN.saturating_sub(self.state.withdrawn.len());
        self.state.withdrawn.extend(
            changes.iter().filter(|entry| entry.scope.is_nowhere()).map(Entry::id).take(room),
        );
        self.archive.keep_from_git(current.number, &changes, out);
        let is_merged =
            self.waiting_release().is_some_and(|(version, _)| merged.contains(&version.hash()));
        let next = current.next(base.unwrap_or(current.base), current.amended(&changes));
        let now = self.clock.read(now);
        if is_merged
            && self.may_sign(now)
            && let Some(release) = self.take_release(out)
        {
            let base = self.archive.bases.get(&next.base).cloned();
            self.close(now, Release { version: Some(next), ..release }, out);
            base.into_iter().for_each(|base| self.replica.publish(Message::Base(base), out));
            return Ok(false);
        }
        let is_news = next.hash() != current.hash() || !self.state.amendments.is_empty();
        if is_news {
            self.order(Amendment::Follow(base, changes), out)?;
        }
        Ok(is_news)
    }

    /// Hands the network to a new key, which the old one vouches for. Open invites name the old
    /// key, so they are cancelled.
    pub fn rotate(&mut self, next: Identity, out: &mut Out) {
        let succession = Succession::new(&self.identity, next.id());
        self.replica.rekey(next.clone());
        self.identity = next;
        self.publish_roster(|roster| roster.successions.push(succession), out);
        for summary in self.replica.summaries().map(Verified::shared).collect::<Vec<_>>() {
            self.replica.publish(Message::Summary(summary), out);
        }
        self.abandon_round(out);
        self.state.invites.clear();
        self.state.amendments.insert(0, Amendment::Resign);
        self.state.save(out);
    }

    /// Turns the waiting amendments into versions.
    pub(crate) fn amend(&mut self, out: &mut Out) {
        for amendment in std::mem::take(&mut self.state.amendments) {
            let current = self.version();
            let (base, entries) = match amendment {
                Amendment::Follow(base, ref changes) => {
                    (base.unwrap_or(current.base), current.amended(changes))
                }
                Amendment::Revert(id) => {
                    self.state.withdrawn.insert(id);
                    self.state.save(out);
                    let Some(mut entries) = self.unfolded(id) else { continue };
                    let gone = entries.extract_if(.., |entry| entry.id() == id).next();
                    gone.into_iter()
                        .filter(|_| current.entry(id).is_none())
                        .for_each(|gone| self.retire(&gone, REVERTED));
                    (current.base, entries)
                }
                Amendment::RevertTo(number) => match self.archived(number) {
                    Some((old, _)) => (old.base, old.entries.clone()),
                    None => continue,
                },
                Amendment::Base(digest) => (digest, current.entries.clone()),
                Amendment::Resign => (current.base, current.entries.clone()),
            };
            let Some(harness) = self.archive.bases.get(&base).cloned() else { continue };
            let mut next = current.next(base, entries);
            next.number = next.number.max(self.stranded.versions.first_free());
            let [before, after] = [&*current, &next]
                .map(|version| BTreeSet::from_iter(version.entries.iter().flat_map(Entry::ids)));
            for returned in after.difference(&before) {
                if self.state.withdrawn.remove(returned) {
                    self.state.reinstated.insert(*returned, next.number);
                }
            }
            let room = MAX_WITHDRAWN.saturating_sub(self.state.withdrawn.len());
            self.state.withdrawn.extend(before.difference(&after).take(room));
            for gone in current.entries.iter().filter(|entry| !after.contains(&entry.id())) {
                self.retire(
                    gone,
                    if matches!(amendment, Amendment::Follow(..)) {
                        "it was merged into the base, or reverted, in Git"
                    } else if gone.ids().any(|part| after.contains(&part)) {
                        "this fold was opened, since the operator reverted a part of it"
                    } else {
                        REVERTED
                    },
                );
            }
            if next.base != current.base {
                self.retire_misfits(&harness, &mut next.entries);
            }
            keep_sendable(&mut next, &harness, &mut self.state.unreported);
            tracing::info!(version = next.number, "released a version with the operator's change");
            self.replica.publish(Message::Version(Arc::new(next)), out);
            self.replica.publish(Message::Base(harness), out);
            self.archive.keep(&self.replica, out);
            // The round is opened again, on the new version, and carries these outcomes.
            self.abandon_round(out);
            self.state.round_requested = true;
            self.served.clear();
            self.state.save(out);
            self.send_withdrawn(&Vec::from_iter(self.roster().members.keys().copied()), out);
        }
    }

    fn retire(&mut self, entry: &Entry, reason: &str) {
        let reasons = vec![self.state.unreported.intern(reason)];
        let entry = Entry { scope: Scope::nowhere(), ..entry.clone() };
        self.state.unreported.outcomes.push(Outcome::of(&entry, Fate::Retired, reasons));
    }

    /// Takes out the entries that no longer apply for their own author.
    fn retire_misfits(&mut self, base: &Harness, entries: &mut Vec<Entry>) {
        let authors: BTreeSet<_> =
            entries.iter().filter_map(|e| e.authors.first().cloned()).collect();
        for team in authors {
            let reaching = entries.iter().filter(|entry| entry.scope.reaches(TEAM, &team));
            for skipped in apply(base, reaching.map(|entry| &entry.adaptation)).skipped {
                if let Some(at) =
                    entries.iter().position(|e| e.id() == skipped.id && e.authors.contains(&team))
                {
                    self.retire(
                        &entries.remove(at),
                        &format!("it conflicts with the new base: {}", skipped.why),
                    );
                }
            }
        }
    }
}
