//! Using peers' offers while the aggregator is away.

use std::collections::BTreeMap;

use protocol::{Digest, Entry, Manifest, Message};

use super::Serving;
use crate::machine::{
    Local, Out, Sharing,
    measure::{Halt, Pairs, affected},
    pending::Pending,
};

impl Serving<'_> {
    /// While the aggregator is away, takes those of peers' offers that this team gains from.
    pub(super) fn borrow(&mut self, out: &mut Out) -> Result<(), Halt> {
        while self.is_aggregator_away()
            && !self.local.is_running()
            && let Some((record, pending)) = self.next_overheard()
        {
            match self.try_borrowed(&pending) {
                Err(Halt::Need(work)) => return Err(Halt::Need(work)),
                Ok(Some(pairs)) => self.evolving().adopt_borrowed(pending, &pairs, out),
                _ => {}
            }
            let offers = self.link.overheard.values_mut().flat_map(BTreeMap::values_mut);
            offers
                .filter(|(offer, _)| offer.digest() == record)
                .for_each(|(_, tried)| *tried = true);
        }
        Ok(())
    }

    fn try_borrowed(&mut self, pending: &Pending) -> Result<Option<Pairs>, Halt> {
        let (before, after) =
            (self.installed.current.clone(), self.installed.with_proposal(pending));
        let cases = affected(&before, &after, &self.measurer.deciders());
        if cases.is_empty()
            || self
                .measurer
                .validate(&self.installed.current, &pending.adaptations(), &after, &cases)?
                .is_some()
        {
            return Ok(None);
        }
        let pairs = self.measurer.check_once(
            &self.installed.current,
            &before,
            &after,
            &cases,
            pending.key(),
        )?;
        let needed = if self.measurer.is_known_noisy() { trial::RULES.clear } else { 0.0 };
        let gains = pairs.counts().z() > needed;
        Ok((gains
            && !self.measurer.regresses(
                &self.installed.current,
                &before,
                &after,
                &pairs,
                pending.key(),
            )?)
        .then_some(pairs))
    }

    fn next_overheard(&self) -> Option<(Digest, Pending)> {
        let link = &*self.link;
        let is_open = |digest: Digest| {
            link.replica.summaries().all(|summary| !summary.offers.contains(&digest))
        };
        let (record, _) = link
            .overheard
            .values()
            .flat_map(BTreeMap::values)
            .find(|(offer, tried)| !tried && is_open(offer.digest()))?;
        let Message::Offer(offer) = &**record else { return None };
        let team = link.replica.roster()?.team(record.signer()).unwrap_or_default();
        let manifest = Manifest::of(&self.installed.current.base).unwrap_or_default();
        let is_wanted = |adaptation: &&protocol::Adaptation| {
            let id = adaptation.id();
            manifest.admits(adaptation).is_ok()
                && !self.installed.overlay.left_out.contains_key(&id)
                && self.installed.entries().iter().all(|e| e.id() != id)
        };
        let sharing =
            Sharing::Borrowed { offer: record.digest(), round: link.replica.last_round() };
        let local = |adaptation: &protocol::Adaptation| Local {
            entry: Entry::new(adaptation.clone(), team, 0),
            sharing: sharing.clone(),
        };
        let locals = offer
            .bundles
            .iter()
            .filter(|bundle| !bundle.tentative)
            .flat_map(|bundle| &bundle.adaptations)
            .filter(is_wanted)
            .map(local)
            .collect();
        let why = format!("offered by {team} while the aggregator was away");
        Some((record.digest(), Pending { locals, why, by_owner: false, divisible: false }))
    }
}
