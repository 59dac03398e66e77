//! One round: call for offers, try the candidate, release it.
//!
//! Nothing of an open round is stored but its offers. After a restart the round opens again under
//! the same number, and members answer its trials from their caches.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use protocol::{Ask, Call, Digest, MemberId, Message, Report, Summary, Time, Version};

use crate::{Aggregator, Answers, Inquiry, Schedule, compose, machine::Out};

/// The longest pause between rounds of a quiet network.
const MAX_REST: Duration = Duration::from_secs(600);

/// A round asks at most this many teams, so that a node's work and traffic do not grow with the
/// network. The others evolve for themselves until their turn, and check each version.
const PANEL: usize = 32;
/// The bundles of one offer whose evidence the summary repeats.
const MAX_CLAIMS: usize = 16;

pub(crate) struct Round {
    pub number: u64,
    ends: Time,
    pub phase: Phase,
}

pub(crate) enum Phase {
    Offers {
        deadline: Time,
    },
    Trial(Box<Trials>),
    /// The operator has to approve this release.
    Review(Box<Release>),
}

pub(crate) struct Trials {
    inquiry: Inquiry,
    offers: Vec<Digest>,
    first: bool,
    call: Digest,
    deadline: Time,
    asked: BTreeSet<MemberId>,
    reports: BTreeMap<MemberId, Arc<Report>>,
}

pub(crate) struct Release {
    pub version: Option<Version>,
    pub summary: Summary,
}

impl Round {
    pub fn deadline(&self) -> Option<Time> {
        match &self.phase {
            Phase::Offers { deadline } => Some(*deadline),
            Phase::Trial(trials) => Some(trials.deadline),
            Phase::Review(_) => None,
        }
    }

    pub fn take_report(&mut self, from: MemberId, report: Arc<Report>) {
        if let Phase::Trial(trials) = &mut self.phase
            && report.call == trials.call
            && trials.asked.contains(&from)
        {
            trials.reports.entry(from).or_insert(report);
        }
    }
}

impl Aggregator {
    pub(crate) fn has_run_its_rounds(&self) -> bool {
        self.settings.rounds.is_some_and(|last| self.replica.last_round() >= last)
    }

    /// Does all that can be done at this moment.
    pub(crate) fn advance(&mut self, now: Time, out: &mut Out) {
        let may_sign = self.is_caught_up(now) && self.replica.fork().is_none();
        if may_sign {
            self.amend(out);
        }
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
                !self.books.pending.is_empty() || now.since(closed) >= rest
            }
            Schedule::Every(period) => {
                self.books.last_opened.is_none_or(|last| now.since(last) >= period)
            }
            Schedule::OnDemand => false,
        };
        (scheduled || interrupted || self.books.round_requested)
            && !self.has_run_its_rounds()
            && self.roster().members.len() >= self.quorum(now)
            && (!self.is_starting(now) || self.invited(now).is_empty())
    }

    fn open(&mut self, now: Time, out: &mut Out) {
        let number = self.replica.last_round() + 1;
        tracing::info!(round = number, version = self.version().number, "round opened");
        (self.books.round_requested, self.books.last_opened) = (false, Some(now));
        self.books.invites.retain(|_, invite| invite.expires > now);
        self.books.save(out);
        self.panel = self.draw_panel(number);
        self.call(number, Ask::Offers, out);
        let phase = Phase::Offers { deadline: now + self.settings.deadline / 2 };
        self.round = Some(Round { number, ends: now + self.settings.deadline, phase });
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
        let call =
            Call { round, serial, version: self.version().number, ask, panel: self.panel.clone() };
        self.replica.publish(Message::Call(Arc::new(call)), out);
        self.replica.call().map(|call| call.digest()).unwrap_or_default()
    }

    fn step(&mut self, now: Time, round: Round, out: &mut Out) {
        let roster = self.roster();
        let called: Vec<_> = roster
            .members
            .iter()
            .filter(|(_, member)| self.is_called(&member.team))
            .map(|(id, _)| id)
            .collect();
        // The same share of the panel as of all members.
        let quorum = (self.quorum(now) * called.len()).div_ceil(roster.members.len().max(1));
        let missing: Vec<MemberId> = match &round.phase {
            Phase::Offers { .. } => {
                let offered = |id: &MemberId| {
                    self.books.last_offers.get(id).is_some_and(|o| o.round >= round.number)
                };
                called.iter().copied().filter(|id| !offered(id)).copied().collect()
            }
            Phase::Trial(t) => {
                t.asked.iter().filter(|id| !t.reports.contains_key(id)).copied().collect()
            }
            Phase::Review(_) => return self.round = Some(round),
        };
        let needs_quorum = !matches!(&round.phase, Phase::Trial(trials) if !trials.first);
        let present = called.len().saturating_sub(missing.len());
        let quorate = !needs_quorum || present >= quorum;
        let complete = quorate && !missing.iter().any(|member| self.is_expected(now, *member));
        if !complete && round.deadline().is_some_and(|deadline| now < deadline) {
            return self.round = Some(round);
        }
        if !quorate {
            let note = format!(
                "only {present} of the {quorum} members needed answered in time; offers are \
                 carried over"
            );
            let summary = Summary { round: round.number, note: Some(note), ..Summary::default() };
            return self.close(now, Release { version: None, summary }, out);
        }
        let trials = match round.phase {
            Phase::Trial(trials) => trials,
            _ => self.begin_trials(),
        };
        self.next_trial(now, round.number, round.ends, trials, out);
    }

    fn begin_trials(&self) -> Box<Trials> {
        let (roster, version) = (self.roster(), self.version());
        let pending = self.books.pending.values();
        let offers: Vec<_> =
            pending.filter_map(|offer| Some((roster.team(offer.signer())?, &**offer))).collect();
        let base = self.replica.base().map(|base| base.shared()).unwrap_or_default();
        let mut candidate = compose(
            &base,
            &version,
            &offers,
            &self.books.withdrawn,
            self.settings.policy,
            &self.books.record,
        );
        self.add_merges(&mut candidate);
        let teams = roster
            .members
            .values()
            .map(|member| member.team.clone())
            .filter(|team| self.is_called(team))
            .collect();
        Box::new(Trials {
            inquiry: Inquiry::new(
                candidate,
                teams,
                &self.settings,
                version.number,
                self.books.record.clone(),
            ),
            offers: self.books.pending.keys().copied().collect(),
            first: true,
            call: Digest::default(),
            deadline: Time::default(),
            asked: BTreeSet::new(),
            reports: BTreeMap::new(),
        })
    }

    fn next_trial(
        &mut self,
        now: Time,
        number: u64,
        ends: Time,
        mut trials: Box<Trials>,
        out: &mut Out,
    ) {
        let roster = self.roster();
        let reports = std::mem::take(&mut trials.reports);
        let answers: Answers = reports
            .iter()
            .filter_map(|(id, report)| Some((roster.team(*id)?, &**report)))
            .collect();
        let mut trial = trials.inquiry.next(&answers);
        // Out of time, the inquiry hears nothing more, and so ends on the safe side.
        while now >= ends && trial.is_some() && !trials.asked.is_empty() {
            trial = trials.inquiry.next(&Answers::new());
        }
        let Some(trial) = trial else { return self.conclude(now, number, *trials, out) };
        trials.first = trials.asked.is_empty();
        let asked =
            roster.members.iter().filter(|(_, member)| trial.questions.contains_key(&member.team));
        trials.asked = asked.map(|(id, _)| *id).collect();
        // Half of what is left, so that one slow member cannot use up the time of later trials.
        trials.deadline = now + ends.since(now) / 2;
        tracing::info!(round = number, teams = trials.asked.len(), "trial opened");
        trials.call = self.call(number, Ask::Trial(trial), out);
        self.round = Some(Round { number, ends, phase: Phase::Trial(trials) });
    }

    fn conclude(&mut self, now: Time, number: u64, trials: Trials, out: &mut Out) {
        let Inquiry { mut candidate, findings, mut record, .. } = trials.inquiry;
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
            ..self.books.unreported.clone()
        };
        candidate.report(&mut summary);
        self.note_disputes(&candidate);
        for offer in summary.offers.iter().filter_map(|digest| self.books.pending.get(digest)) {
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
        let release = Release { version: (next.hash() != current.hash()).then_some(next), summary };
        if !release.summary.offers.is_empty() {
            record.fade();
        }
        self.books.record = record;
        if self.settings.approve_releases && release.version.is_some() {
            tracing::info!(round = number, "a release waits for approval");
            self.round = Some(Round { number, ends: now, phase: Phase::Review(Box::new(release)) });
        } else {
            self.close(now, release, out);
        }
    }

    /// The version, the outcomes and the removal of their offers are one write.
    pub(crate) fn close(&mut self, now: Time, release: Release, out: &mut Out) {
        let Release { version, mut summary } = release;
        if let Some(version) = version {
            self.replica.publish(Message::Version(Arc::new(version)), out);
            self.archive.keep(&self.replica, out);
        }
        summary.version = self.version().number;
        tracing::info!(
            round = summary.round,
            version = summary.version,
            outcomes = summary.outcomes.len(),
            note = summary.note,
            "round closed"
        );
        self.rest = (now, if summary.offers.is_empty() { self.rest.1 + 1 } else { 0 });
        if summary.outcomes.starts_with(&self.books.unreported.outcomes) {
            self.books.unreported = Summary::default();
        }
        self.books.discharge(&summary.offers, out);
        self.books.save(out);
        self.served.clear();
        self.replica.publish(Message::Summary(Arc::new(summary)), out);
    }
}
