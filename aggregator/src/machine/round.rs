//! One round: call for offers, try the candidate, release it.
//!
//! Until it has a result, nothing of a round is stored but its offers. After a restart it opens again
//! under the same number, and members answer its trial from the runs that they have.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use protocol::{
    Ask, Call, Digest, Estimated, Estimates, MemberId, Message, Offer, Profile, Summary, Time,
    Version,
};
use serde::{Deserialize, Serialize};

use super::{Aggregator, Out, size::keep_sendable};
use crate::{
    Policy, Schedule, compose,
    joint::{Decided, JointTrial},
    lines::merge_offered_lines,
};

/// The longest pause between rounds of a quiet network.
const MAX_REST: Duration = Duration::from_secs(600);

/// A round asks at most this many teams, so that a node's work and traffic do not grow with the
/// network. The others evolve for themselves until their turn, and check each version.
const PANEL: usize = 32;
/// No member's plan makes the others wait longer than this in one phase.
const MAX_WAIT: Duration = Duration::from_secs(48 * 3600);
/// The bytes of offers that one round takes up, so that its call fits a record. The rest wait.
const MAX_OFFERED: usize = 12 << 20;
/// A member is waited for at most this many times as long as the slowest of the others.
const MAX_SLOWER: u32 = 4;
/// The bundles of one offer whose evidence the summary repeats.
const MAX_CLAIMS: usize = 16;

pub(crate) struct Round {
    pub number: u64,
    /// When it is over at the latest, unless members' plans need longer.
    ends: Time,
    /// When the phase is.
    deadline: Time,
    pub phase: Phase,
}

pub(crate) enum Phase {
    Offers {
        opened: Time,
    },
    Trial(Box<Trials>),
    /// The operator has to approve this release.
    Review(Box<Release>),
}

pub(crate) struct Trials {
    trial: JointTrial,
    offers: Vec<Digest>,
    /// The open call, with its digest.
    call: Option<(Digest, Ask)>,
    is_first: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Release {
    pub version: Option<Version>,
    pub summary: Summary,
    pub estimates: Vec<Estimated>,
}

impl Round {
    pub fn in_review(release: Release) -> Self {
        let (number, (ends, deadline)) = (release.summary.round, Default::default());
        Self { number, ends, deadline, phase: Phase::Review(release.into()) }
    }

    pub fn deadline(&self) -> Option<Time> {
        (!matches!(self.phase, Phase::Review(_))).then_some(self.deadline)
    }

    pub fn take_report(&mut self, team: &str, message: &Message) {
        let Phase::Trial(trials) = &mut self.phase else { return };
        match message {
            Message::WaveReport(report) => trials.trial.take_sums(team, report),
            Message::Report(report)
                if trials.call.as_ref().is_some_and(|(call, _)| *call == report.call) =>
            {
                trials.trial.take_report(team, report);
            }
            _ => {}
        }
    }
}

impl Aggregator {
    pub(crate) fn has_run_its_rounds(&self) -> bool {
        self.settings.rounds.is_some_and(|last| self.replica.last_round() >= last)
    }

    /// Takes the open round as far as it can go at this moment, or opens one.
    pub(crate) fn advance(&mut self, now: Time, may_sign: bool, out: &mut Out) {
        match self.round.take() {
            Some(round) if may_sign => self.step(now, round, out),
            // Unable to sign, it lets the round lapse. It opens again under the same number.
            Some(round) => self.round = round.deadline().is_none_or(|at| now < at).then_some(round),
            None => {}
        }
        if self.round.is_none() && may_sign && self.is_due(now) {
            self.open(now, out);
        }
    }

    fn is_due(&self, now: Time) -> bool {
        let (closed, quiet) = self.rest;
        let interrupted =
            self.replica.call().is_some_and(|call| call.round > self.replica.last_round());
        let scheduled = match self.settings.schedule {
            Schedule::Continuous if self.settings.rounds.is_some() || quiet == 0 => true,
            Schedule::Continuous => {
                let rest = MAX_REST.min(Duration::from_secs(1 << (quiet - 1).min(10)));
                !self.state.pending.is_empty() || now.since(closed) >= rest
            }
            Schedule::Every(period) => {
                self.state.last_opened.is_none_or(|last| now.since(last) >= period)
            }
            Schedule::OnDemand => false,
        };
        (scheduled || interrupted || self.state.round_requested)
            && !self.has_run_its_rounds()
            && self.roster().members.len() >= self.quorum(now)
            && (!self.is_starting(now) || self.invited(now).is_empty())
    }

    fn open(&mut self, now: Time, out: &mut Out) {
        let number = self.replica.last_round() + 1;
        tracing::info!(
            round = number,
            version = self.version().number,
            "round opened: the teams are asked for their new adaptations"
        );
        (self.state.round_requested, self.state.last_opened) = (false, Some(now));
        self.state.save(out);
        self.panel = self.draw_panel(number);
        self.call(number, Ask::Offers, out);
        let (ends, deadline) = (now + self.settings.deadline, now + self.settings.deadline / 2);
        self.round = Some(Round { number, ends, deadline, phase: Phase::Offers { opened: now } });
    }

    /// The longest time that one of the round's teams says it may need, if deadlines follow plans.
    fn time_needed(&self, of: impl Fn(&Profile) -> Duration) -> Duration {
        let roster = self.roster();
        let is_called = |id: &MemberId| roster.team(*id).is_some_and(|team| self.is_called(team));
        let called = self
            .state
            .profiles
            .iter()
            .filter(|(id, _)| self.settings.follows_plans && is_called(id));
        let mut times: Vec<_> = called.map(|(_, profile)| of(profile).min(MAX_WAIT)).collect();
        times.sort();
        let longest = times.pop().unwrap_or_default();
        // The others' profiles may be yet to come.
        let next = times.pop().unwrap_or_default().max(self.settings.deadline);
        if roster.members.len() > 1 { longest.min(next * MAX_SLOWER) } else { longest }
    }

    /// The connected teams take turns, in an order that their names do not decide.
    fn draw_panel(&self, round: u64) -> BTreeSet<String> {
        let roster = self.roster();
        if roster.members.len() <= PANEL {
            return BTreeSet::new();
        }
        let mut teams: Vec<_> =
            self.replica.neighbours().filter_map(|(id, _)| roster.team(id)).collect();
        teams.sort_by_cached_key(|team| Digest::of(team.as_bytes()));
        let first = (round as usize - 1) * PANEL % teams.len().max(1);
        teams.iter().cycle().skip(first).take(PANEL).map(|team| team.to_string()).collect()
    }

    fn is_called(&self, team: &str) -> bool {
        self.panel.is_empty() || self.panel.contains(team)
    }

    fn call(&mut self, round: u64, ask: Ask, out: &mut Out) -> Digest {
        // The round is in the serial, so that it still rises after a new key has dropped the last call.
        let serial = self.replica.call().map_or(0, |call| call.serial).max(round << 16) + 1;
        // A node of an earlier release cannot read a wave, and would be sent it again and again.
        let panel = match &ask {
            Ask::Wave(wave) if !self.teams_to_upgrade().is_empty() => {
                wave.teams.keys().cloned().collect()
            }
            _ => self.panel.clone(),
        };
        let call = Call { round, serial, version: self.version().number, ask, panel };
        self.replica.publish(Message::Call(Arc::new(call)), out);
        self.replica.call().map(|call| call.digest()).unwrap_or_default()
    }

    fn step(&mut self, now: Time, mut round: Round, out: &mut Out) {
        let roster = self.roster();
        let called: Vec<_> =
            roster.members.iter().filter(|(_, member)| self.is_called(&member.team)).collect();
        // The same share of the panel as of all members.
        let quorum = (self.quorum(now) * called.len()).div_ceil(roster.members.len().max(1));
        // For each of them: whether it has answered in full, and whether at all.
        let answers: Vec<(bool, bool)> = match &round.phase {
            Phase::Offers { opened } => {
                round.deadline = round.deadline.max(*opened + self.time_needed(|p| p.offer_time));
                let offered =
                    |id| self.state.last_offers.get(id).is_some_and(|o| o.round >= round.number);
                called.iter().map(|(id, _)| (offered(*id), offered(*id))).collect()
            }
            Phase::Trial(t) => {
                let answer = |team: &str| {
                    t.call.as_ref().map_or((true, true), |(_, ask)| t.trial.has_answered(team, ask))
                };
                called.iter().map(|(_, member)| answer(&member.team)).collect()
            }
            Phase::Review(_) => return self.round = Some(round),
        };
        let is_awaited = |((id, _), (done, _)): (&(&MemberId, _), &(bool, bool))| {
            !done && self.is_expected(now, **id)
        };
        let is_complete = answers.iter().filter(|(done, _)| *done).count() >= quorum
            && !called.iter().zip(&answers).any(is_awaited);
        if !is_complete && now < round.deadline {
            return self.round = Some(round);
        }
        let present = answers.iter().filter(|(_, begun)| *begun).count();
        if present < quorum && !matches!(&round.phase, Phase::Trial(trials) if !trials.is_first) {
            let note = format!(
                "only {present} of the {quorum} members needed answered in time; offers are \
                 carried over"
            );
            let summary = Summary { round: round.number, note: Some(note), ..Summary::default() };
            return self.close(now, Release { version: None, summary, estimates: Vec::new() }, out);
        }
        let trials = match round.phase {
            Phase::Trial(trials) => trials,
            _ => self.begin_trial(),
        };
        self.next_call(now, round.number, round.ends, trials, out);
    }

    fn begin_trial(&self) -> Box<Trials> {
        let (roster, version, state) = (self.roster(), self.version(), &self.state);
        let pending = state.oldest_offers(MAX_OFFERED);
        let mut offers: Vec<_> = pending
            .iter()
            .filter_map(|offer| Some((roster.team(offer.signer())?, Offer::clone(offer))))
            .collect();
        let policy = self.settings.policy;
        let replaced = match policy {
            Policy::Scoped | Policy::GlobalOnly => {
                merge_offered_lines(&version, &mut offers, &state.withdrawn)
            }
            _ => Vec::new(),
        };
        let offers: Vec<_> = offers.iter().map(|(team, offer)| (*team, offer)).collect();
        let base = self.replica.base().map(|base| base.shared()).unwrap_or_default();
        let mut candidate =
            compose(&base, &version, &offers, &state.withdrawn, policy, &state.record);
        self.add_merges(&mut candidate);
        replaced.into_iter().for_each(|(entry, reason)| candidate.add_replaced(entry, &reason));
        let called = roster.members.iter().filter(|(_, member)| self.is_called(&member.team));
        let teams = called
            .map(|(id, member)| (member.team.clone(), state.profiles.get(id).copied()))
            .collect();
        Box::new(Trials {
            trial: JointTrial::new(
                candidate,
                teams,
                &self.settings,
                version.number,
                state.record.clone(),
            ),
            offers: pending.iter().map(|offer| offer.digest()).collect(),
            call: None,
            is_first: true,
        })
    }

    fn next_call(
        &mut self,
        now: Time,
        number: u64,
        ends: Time,
        mut trials: Box<Trials>,
        out: &mut Out,
    ) {
        // A share of what is left, so that one slow member cannot use up the time of later calls.
        let share = ends.since(now) / trials.trial.calls_left().max(2);
        let time = share.max(self.time_needed(|profile| profile.wave_time));
        let may_ask = !time.is_zero() || trials.call.is_none();
        let Some(ask) = may_ask.then(|| trials.trial.next()).flatten() else {
            return self.conclude(now, number, *trials, out);
        };
        match &ask {
            Ask::Wave(wave) => tracing::info!(
                round = number,
                wave = wave.number,
                teams = wave.teams.len(),
                "wave opened: the teams run their hidden tasks with and without the adaptations"
            ),
            _ => tracing::info!(
                round = number,
                "comparison opened: the teams compare the chosen adaptations with what they have"
            ),
        }
        trials.is_first = trials.call.is_none();
        trials.call = Some((self.call(number, ask.clone(), out), ask));
        self.round =
            Some(Round { number, ends, deadline: now + time, phase: Phase::Trial(trials) });
    }

    fn conclude(&mut self, now: Time, number: u64, mut trials: Trials, out: &mut Out) {
        let Decided { mut candidate, findings, estimates, record } = trials.trial.conclude();
        let (base, roster) =
            (self.replica.base().map(|base| base.shared()).unwrap_or_default(), self.roster());
        crate::fit::keep_within_size(
            &mut candidate,
            &base,
            &self.version(),
            roster.members.values().map(|member| member.team.as_str()),
        );
        let mut summary = Summary {
            round: number,
            offers: trials.offers,
            findings,
            ..self.state.unreported.clone()
        };
        candidate.report(&mut summary);
        self.note_disputes(&candidate);
        for offer in summary.offers.iter().filter_map(|digest| self.state.pending.get(digest)) {
            let team = roster.team(offer.signer()).unwrap_or_default().to_owned();
            let claim = |bundle: &protocol::Offered| protocol::Finding {
                team: team.clone(),
                subject: "its own offer".into(),
                authors: Vec::new(),
                counts: bundle.evidence.total(),
            };
            summary.claims.extend(
                offer.bundles.iter().filter(|bundle| !bundle.tentative).take(MAX_CLAIMS).map(claim),
            );
        }
        let current = self.version();
        let next = current.next(current.base, candidate.entries);
        let mut version = (next.hash() != current.hash()).then_some(next);
        version.iter_mut().for_each(|next| keep_sendable(next, &base, &mut summary));
        let version = version.filter(|next| next.hash() != current.hash());
        let release = Release { version, summary, estimates };
        self.state.record = record;
        if self.settings.approve_releases && release.version.is_some() {
            tracing::info!(
                round = number,
                "a release waits for approval; `evolvenet review` shows it"
            );
            self.hold(release, out);
        } else {
            self.close(now, release, out);
        }
    }

    /// The version, the outcomes and the removal of their offers are one write.
    pub(crate) fn close(&mut self, now: Time, release: Release, out: &mut Out) {
        let Release { version, mut summary, estimates: factors } = release;
        if !factors.is_empty() {
            let estimates = Estimates { round: summary.round, factors };
            self.replica.publish(Message::Estimates(Arc::new(estimates)), out);
        }
        if let Some(version) = version {
            self.forget_vetoed(out);
            self.replica.publish(Message::Version(Arc::new(version)), out);
            self.archive.keep(&self.replica, out);
        }
        summary.version = self.version().number;
        tracing::info!(
            round = summary.round,
            version = summary.version,
            outcomes = summary.outcomes.len(),
            note = summary.note,
            "round closed; `evolvenet log` says what became of each adaptation"
        );
        self.rest = (now, if summary.offers.is_empty() { self.rest.1 + 1 } else { 0 });
        if summary.outcomes.starts_with(&self.state.unreported.outcomes) {
            self.state.unreported = Summary::default();
        }
        self.state.discharge(&summary.offers, out);
        self.state.save(out);
        self.served.clear();
        self.replica.publish(Message::Summary(Arc::new(summary)), out);
    }
}
