//! Evolving for a round, and offering what has proved itself or is still open.

use std::{collections::BTreeSet, sync::Arc};

use protocol::{Ask, Estimated, Message, Offer, Offered, codec};

use super::{Node, Out, Share, Sharing, lab::Halt, link::MAX_OUTBOX};

impl Node {
    /// Whether the latest round asks other teams only.
    fn sits_out(&self) -> bool {
        self.replica()
            .and_then(|replica| replica.call())
            .is_some_and(|call| !call.asks(self.team()))
    }

    /// The round to evolve for, or round 0 to evolve while the aggregator is away.
    fn due_round(&self) -> Option<u64> {
        let link = self.link.as_ref().filter(|link| link.outbox.len() < MAX_OUTBOX)?;
        let settled = self.membership()?.settled;
        let open = link
            .replica
            .call()
            .filter(|call| call.round > link.replica.last_round().max(self.state.offered_round));
        let is_ready = |round: u64, version: u64| {
            settled + 1 >= round && link.replica.version().is_some_and(|v| v.number >= version)
        };
        let called = open.filter(|call| is_ready(call.round, call.version)).filter(|call| {
            if self.sits_out() {
                call.round > self.state.sat_out
            } else {
                matches!(call.ask, Ask::Offers)
            }
        });
        let rested =
            link.evolved_alone.is_none_or(|last| self.now.since(last) >= self.settings.patience);
        called.map(|call| call.round).or((self.is_aggregator_away() && rested).then_some(0))
    }

    pub(super) fn evolve_for_round(&mut self, out: &mut Out) -> Result<(), Halt> {
        loop {
            if self.state.evolution.is_none() {
                let Some(round) = self.due_round() else { return Ok(()) };
                self.begin_evolution(Some(round));
                self.state.sat_out = if round > 0 && self.sits_out() { round } else { 0 };
            }
            let (round, spent) = self
                .state
                .evolution
                .as_ref()
                .map(|e| (e.round.unwrap_or(0), e.spent))
                .unwrap_or_default();
            self.lab.time = self.settings.budget.time.map(|time| time.saturating_sub(spent));
            match self.evolve(out) {
                Err(Halt::Failed(problem)) => self.troubled(problem),
                done => {
                    done?;
                    self.state.trouble = None;
                }
            }
            self.state.evolution = None;
            self.lab.tidy();
            self.changed = true;
            if round == 0 || round != self.state.sat_out {
                self.offer(round, out);
            }
        }
    }

    /// The bundles that the next offer would hold.
    pub fn outgoing(&self) -> Vec<Offered> {
        let version = self.history.version();
        let mut public: BTreeSet<_> = version
            .entries
            .iter()
            .map(protocol::Entry::id)
            .filter(|_| self.follows_network())
            .collect();
        // What did not even lead in the last trial makes room for something new.
        let last = self.replica().and_then(|replica| replica.estimates().next_back());
        let factors = last.iter().flat_map(|estimates| &estimates.factors);
        let trails = |f: &&Estimated| f.teams.get(self.team()).unwrap_or(&f.overall).mean <= 0.0;
        let trailing: BTreeSet<_> = factors.filter(trails).flat_map(|f| &f.adaptations).collect();
        let (mut bundles, mut count, mut size) = (Vec::new(), 0, 0);
        let firm = self.state.overlay.bundles.iter().map(|bundle| (bundle, false));
        for (bundle, tentative) in firm.chain(
            self.state.hopes.iter().chain(&self.state.last_hopes).map(|bundle| (bundle, true)),
        ) {
            let mut adaptations = Vec::new();
            for local in &bundle.locals {
                let adaptation = &local.entry.adaptation;
                let is_free = match (&local.sharing, self.settings.share) {
                    (Sharing::Ready { approved }, Share::Hold) => *approved,
                    (Sharing::Ready { .. }, Share::Auto) => true,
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
                        || self.state.disowned.contains(&adaptation.id())
                        || trailing.contains(&adaptation.id()));
                let goes = is_free
                    && !is_decided
                    && adaptation.builds_on().is_subset(&public)
                    && count < Offer::MAX_ADAPTATIONS
                    && size + bytes < Offer::MAX_BYTES - 1024;
                if goes || matches!(local.sharing, Sharing::Offered { .. }) {
                    public.insert(adaptation.id());
                }
                if goes {
                    (count, size) = (count + 1, size + bytes);
                    adaptations.push(adaptation.clone());
                }
            }
            bundles.extend((!adaptations.is_empty()).then(|| Offered {
                adaptations,
                evidence: bundle.evidence.clone(),
                tentative,
            }));
        }
        bundles
    }

    fn offer(&mut self, round: u64, out: &mut Out) {
        self.send_profile(out);
        let (bundles, aggregator) = (self.outgoing(), self.aggregator());
        let Some(link) = &mut self.link else { return };
        self.state.last_hopes = std::mem::take(&mut self.state.hopes);
        self.changed = true;
        if round == 0 {
            link.evolved_alone = Some(self.now);
            if bundles.is_empty() {
                return;
            }
        }
        // The clock keeps the sequence rising even if this store is an old backup.
        self.state.sequence = (self.state.sequence + 1).max(self.now.0);
        self.state.offered_round = self.state.offered_round.max(round);
        let offer = Arc::new(Offer { round, sequence: self.state.sequence, bundles });
        let record = link.replica.sign(Message::Offer(offer.clone()));
        let ids: BTreeSet<_> = offer.adaptations().map(protocol::Adaptation::id).collect();
        for local in self.state.overlay.locals_mut().filter(|local| ids.contains(&local.entry.id()))
        {
            local.sharing = Sharing::Offered {
                offer: record.digest(),
                round: round.max(link.replica.last_round()),
            };
        }
        tracing::info!(round, adaptations = ids.len(), "offered");
        out.put(format!("outbox/{:020}", offer.sequence), record.bytes().clone());
        if let Some(aggregator) = aggregator.filter(|_| link.outbox.is_empty()) {
            link.replica.send(aggregator, &record, out);
        }
        // In a large network, peers get offers only while the aggregator is away.
        if !ids.is_empty() && link.replica.call().is_none_or(|call| call.panel.is_empty()) {
            link.replica.announce(&record, aggregator, out);
        }
        link.outbox.insert(offer.sequence, record);
    }
}
