//! The loop's part in the owner's orders.

use std::{collections::BTreeSet, sync::Arc};

use protocol::{Adaptation, AdaptationId, Entry};

use super::{Evolving, LocalLoop, own_trial::OwnTrial};
use crate::machine::{
    Action, Local, Out, Screened, Sharing, divide::divide, measure::Pairs, pending::Pending,
};

impl LocalLoop {
    /// What failed with another base may work with this one.
    pub fn forget_rejections(&mut self, out: &mut Out) {
        if !self.trial.tested.is_empty() {
            self.trial = OwnTrial { waves: self.trial.waves, ..Default::default() };
            self.trial.save(out);
        }
        self.state.rejected.clear();
        self.state.pending.clear();
    }

    /// The evolver's proposals that wait for the owner, each with why.
    pub fn waiting(&self) -> &[(Pending, String)] {
        &self.state.waiting
    }

    /// Queues an adaptation that the owner has vetoed and now wants after all, as the owner's own.
    pub fn queue_again(&mut self, entry: Entry) {
        let sharing =
            Sharing::Private("it was vetoed, and what the scan found in it was not kept".into());
        let why = entry.adaptation.reason.to_string();
        self.state.pending.push_back(Pending {
            locals: vec![Local { entry, sharing }],
            why,
            by_owner: true,
            divisible: false,
        });
    }

    /// Lets a proposal wait for the owner again.
    pub fn hold(&mut self, pending: Pending, why: String) {
        self.state.waiting.push((pending, why));
    }

    /// Queues the waiting proposal that has this adaptation, and returns the ids of all its parts.
    pub fn release(&mut self, id: AdaptationId) -> Option<BTreeSet<AdaptationId>> {
        let at = self.state.waiting.iter().position(|(pending, _)| pending.ids().contains(&id))?;
        let (pending, _) = self.state.waiting.remove(at);
        let ids = pending.ids();
        self.state.pending.push_back(pending);
        Some(ids)
    }
}

impl Evolving<'_> {
    /// Queues the owner's own edits to be tried, or with `force` adopts them untried.
    pub fn take_owners(
        &mut self,
        screened: Screened,
        force: bool,
        out: &mut Out,
    ) -> Vec<AdaptationId> {
        let pending = divide(self.installed, self.settings, self.tasks, screened, true);
        let ids = pending.ids();
        self.installed.overlay.left_out.retain(|id, _| !ids.contains(id));
        if force {
            Arc::make_mut(&mut self.installed.overlay.approved).extend(&ids);
            let record = pending.record(Action::Adopted, "the owner forced it in, without a trial");
            self.adopt(vec![(pending, record)], &Pairs::default(), out);
        } else {
            self.state.pending.retain(|queued| queued.ids() != ids);
            self.state.pending.push_front(pending);
        }
        Vec::from_iter(ids)
    }

    /// Keeps the evolver from bringing back what the owner took out.
    pub fn disown(&mut self, adaptation: &Adaptation) {
        self.state.waiting.retain(|(pending, _)| !pending.ids().contains(&adaptation.id()));
        self.installed.disowned.insert(adaptation.id());
        self.remember_rejection(&self.by_itself(adaptation), "the owner took it out", true);
    }

    /// Undoes [`Self::disown`].
    pub fn own_again(&mut self, adaptation: &Adaptation) {
        let key = self.by_itself(adaptation).key();
        self.state.rejected.retain(|(known, _)| *known != key);
        self.installed.disowned.remove(&adaptation.id());
    }

    fn by_itself(&self, adaptation: &Adaptation) -> Pending {
        let local = Local {
            entry: Entry::new(adaptation.clone(), self.settings.team(), 0),
            sharing: Sharing::Ready { approved: false },
        };
        Pending {
            locals: vec![local],
            why: adaptation.reason.to_string(),
            by_owner: false,
            divisible: false,
        }
    }
}
