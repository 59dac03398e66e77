//! Evolving for a round, and offering what has proved itself or is still open.

use std::{collections::BTreeSet, sync::Arc};

use protocol::{Ask, Estimated, Message, Offer, Offered, Replica, codec};

use super::{MAX_OUTBOX, Serving};
use crate::machine::{
    Out, Settings, Share, Sharing, evolve::LocalLoop, installed::Installed, measure::Halt,
    privacy::Privacy,
};

/// The bundles that the next offer would hold.
pub(crate) fn outgoing(
    settings: &Settings,
    privacy: &Privacy,
    installed: &Installed,
    local: &LocalLoop,
    replica: Option<&Replica>,
) -> Vec<Offered> {
    let version = installed.history.version();
    let mut public: BTreeSet<_> = version
        .entries
        .iter()
        .flat_map(protocol::Entry::ids)
        .filter(|_| installed.follows_network)
        .collect();
    // What did not even lead in the last trial makes room for something new.
    let last = replica.and_then(|replica| replica.estimates().next_back());
    let factors = last.iter().flat_map(|estimates| &estimates.factors);
    let trails = |f: &&Estimated| f.teams.get(settings.team()).unwrap_or(&f.overall).mean <= 0.0;
    let trailing: BTreeSet<_> = factors.filter(trails).flat_map(|f| &f.adaptations).collect();
    let (mut bundles, mut count, mut size) = (Vec::new(), 0, 0);
    let firm = installed.overlay.bundles.iter().map(|bundle| (bundle, false));
    for (bundle, tentative) in firm.chain(local.tentative().map(|bundle| (bundle, true))) {
        let mut adaptations = Vec::new();
        for local in &bundle.locals {
            let adaptation = &local.entry.adaptation;
            let is_free = match (&local.sharing, settings.share) {
                (Sharing::Ready { approved: true }, Share::Hold | Share::Auto) => true,
                (Sharing::Ready { .. }, Share::Auto) => privacy.objection(adaptation).is_none(),
                _ => false,
            };
            let bytes = if is_free {
                codec::encode(adaptation).len() + codec::encode(&bundle.evidence).len()
            } else {
                0
            };
            // One that builds on a private adaptation may quote it, and is of no use without it.
            let is_decided = tentative
                && (public.contains(&adaptation.id())
                    || installed.disowned.contains(&adaptation.id())
                    || trailing.contains(&adaptation.id()));
            let goes = is_free
                && adaptation.is_well_formed()
                && !is_decided
                && adaptation.builds_on().is_subset(&public)
                && count < Offer::MAX_ADAPTATIONS
                && size + bytes < Offer::MAX_BYTES - 1024;
            if goes || matches!(local.sharing, Sharing::Offered { .. }) {
                public.extend(local.entry.ids());
            }
            if goes {
                (count, size) = (count + 1, size + bytes);
                adaptations.push(privacy.adaptation(adaptation.clone()));
            }
        }
        bundles.extend((!adaptations.is_empty()).then(|| Offered {
            adaptations,
            evidence: privacy.evidence(&bundle.evidence),
            tentative,
        }));
    }
    bundles
}

impl Serving<'_> {
    /// Whether the latest round asks other teams only.
    fn sits_out(&self) -> bool {
        self.link.replica.call().is_some_and(|call| !call.asks(self.settings.team()))
    }

    /// The round to evolve for, or round 0 to evolve while the aggregator is away.
    fn due_round(&self) -> Option<u64> {
        let link = Some(&*self.link).filter(|link| link.outbox.len() < MAX_OUTBOX)?;
        let settled = link.member.settled;
        let open = link
            .replica
            .call()
            .filter(|call| call.round > link.replica.last_round().max(link.state.offered_round));
        let is_ready = |round: u64, version: u64| {
            settled + 1 >= round && link.replica.version().is_some_and(|v| v.number >= version)
        };
        let called = open.filter(|call| is_ready(call.round, call.version)).filter(|call| {
            if self.sits_out() {
                call.round > self.local.sat_out()
            } else {
                matches!(call.ask, Ask::Offers)
            }
        });
        let rested = link
            .evolved_alone
            .is_none_or(|last| self.installed.now.since(last) >= self.settings.patience);
        called.map(|call| call.round).or((self.is_aggregator_away() && rested).then_some(0))
    }

    pub(super) fn evolve_for_round(&mut self, out: &mut Out) -> Result<(), Halt> {
        loop {
            if !self.local.is_running() {
                let Some(round) = self.due_round() else {
                    self.link.pause.lapse();
                    return Ok(());
                };
                if !self.link.pause.lets_pass() {
                    return Ok(());
                }
                let sits_out = self.sits_out();
                self.evolving().begin_round(round, sits_out);
            }
            match self.evolving().evolve_in_round(out) {
                Err(Halt::Failed(problem)) => self.link.troubled(problem),
                done => {
                    done?;
                    self.link.state.trouble = None;
                }
            }
            let round = self.evolving().end_round();
            if round == 0 || round != self.local.sat_out() {
                self.offer(round, out);
            }
        }
    }

    /// An aggregator that was restored may have lost this node's offer for the open round, and would
    /// wait for it until the deadline. So a call for offers that comes again gets an empty one.
    pub(super) fn answer_again(&mut self, out: &mut Out) {
        let link = &*self.link;
        let Some(call) = link.replica.call() else { return };
        let is_due = matches!(call.ask, Ask::Offers)
            && (link.replica.last_round() + 1..=link.state.offered_round).contains(&call.round)
            && link.answered != Some(call.digest())
            && link.outbox.is_empty()
            && link.replica.is_connected(link.aggregator());
        if is_due {
            self.send_offer(call.round, Vec::new(), out);
        }
    }

    fn offer(&mut self, round: u64, out: &mut Out) {
        self.send_profile(out);
        let base = self.installed.current.base.clone();
        let (privacy, replica) =
            (Privacy::new(self.settings, self.tasks, &base), &self.link.replica);
        let bundles = outgoing(self.settings, &privacy, self.installed, self.local, Some(replica));
        // What the scan has kept out of this offer waits for the owner, who is told why.
        for local in
            self.installed.overlay.locals_mut().filter(|_| self.settings.share != Share::Never)
        {
            if local.sharing == (Sharing::Ready { approved: false })
                && let Some(why) = privacy.objection(&local.entry.adaptation)
            {
                local.sharing = Sharing::Private(why);
            }
        }
        self.local.note_offer();
        if round == 0 {
            self.link.evolved_alone = Some(self.installed.now);
        }
        match bundles.iter().map(|bundle| bundle.adaptations.len()).sum::<usize>() {
            0 if round == 0 => return,
            0 => {
                tracing::info!(round, "told the aggregator that this team has nothing new to offer")
            }
            adaptations => {
                tracing::info!(round, adaptations, "offered this team's adaptations to the network")
            }
        }
        self.send_offer(round, bundles, out);
    }

    fn send_offer(&mut self, round: u64, bundles: Vec<Offered>, out: &mut Out) {
        let (aggregator, link) = (self.link.aggregator(), &mut *self.link);
        (link.answered, link.changed) = (link.replica.call().map(|call| call.digest()), true);
        link.state.sequence += 1;
        link.state.offered_round = link.state.offered_round.max(round);
        let offer = Arc::new(Offer { round, sequence: link.state.sequence, bundles });
        let record = link.replica.sign(Message::Offer(offer.clone()));
        let ids: BTreeSet<_> = offer.adaptations().map(protocol::Adaptation::id).collect();
        for local in
            self.installed.overlay.locals_mut().filter(|local| ids.contains(&local.entry.id()))
        {
            local.sharing = Sharing::Offered {
                offer: record.digest(),
                round: round.max(link.replica.last_round()),
            };
        }
        out.put(format!("outbox/{:020}", offer.sequence), record.bytes().clone());
        if link.outbox.is_empty() {
            link.replica.send(aggregator, &record, out);
        }
        // In a large network, peers get offers only while the aggregator is away.
        if !ids.is_empty() && link.replica.call().is_none_or(|call| call.panel.is_empty()) {
            link.replica.announce(&record, Some(aggregator), out);
        }
        link.outbox.insert(offer.sequence, record);
    }
}
