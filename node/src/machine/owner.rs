//! What a node's owner can ask of it, whether or not it is running.

use std::sync::Arc;

use protocol::{Adaptation, AdaptationId, Digest, Entry, Evidence, Harness, Time, Version};

use super::{Action, LeftOut, Node, Out, Record, Share, Sharing, pairs::Pairs, state::Pending};
use crate::work::Screened;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum OrderError {
    #[error("there is no version {0} here; `evolvenet log` lists the versions")]
    NoSuchVersion(u64),
    #[error("adaptation {0} is not in use here; `evolvenet log` shows what is")]
    NotInUse(String),
    #[error("{0} does not wait for you; `evolvenet review` lists what does")]
    NotWaiting(String),
    #[error("this node follows a network, so its operator {0}")]
    Follows(&'static str),
    #[error("this node is in no network, so there is nothing to pin; use `evolvenet revert`")]
    Alone,
}

/// An adaptation that needs the owner's word.
pub struct Waiting {
    pub adaptation: Adaptation,
    pub authors: Vec<String>,
    /// What approval would let it do: `run` or `send`.
    pub to: &'static str,
    pub why: String,
    pub evidence: Option<Evidence>,
}

impl Node {
    /// Carries out an order, and stores what it changed.
    pub fn order<T>(
        &mut self,
        now: Time,
        out: &mut Out,
        order: impl FnOnce(&mut Self, &mut Out) -> T,
    ) -> T {
        self.now = now;
        let result = order(self, out);
        self.link.iter_mut().for_each(|link| link.check_failed = None);
        self.changed = true;
        self.refresh();
        self.save(out);
        result
    }

    /// Whether nothing has been done here yet, so that the base can still simply follow the folder.
    pub fn is_untouched(&self) -> bool {
        self.history.version().number == 0
            && !self.follows_network()
            && self.state.evolution.is_none()
    }

    /// Replaces the base of version 0.
    pub fn start_from(&mut self, base: Harness, out: &mut Out) {
        if self.is_untouched() && base.digest() != self.history.version().base {
            self.history.install(Arc::new(Version::first(base.digest())), Arc::new(base), out);
            self.history.forget_unused_bases(out);
            self.forget_rejections(out);
        }
    }

    /// What failed with another base may work with this one.
    fn forget_rejections(&mut self, out: &mut Out) {
        if !self.trial.tested.is_empty() {
            self.trial =
                super::own_trial::OwnTrial { waves: self.trial.waves, ..Default::default() };
            self.trial.save(out);
        }
        self.state.rejected.clear();
        self.state.pending.clear();
    }

    /// Makes a new version with another base, under the same adaptations.
    pub fn rebase(&mut self, base: Harness, out: &mut Out) -> Result<(), OrderError> {
        if self.follows_network() {
            return Err(OrderError::Follows("publishes a new base"));
        }
        let version = self.history.version();
        let entries = version.entries.clone();
        let text = format!(
            "a new base of {} files, under {} adaptations",
            base.files().len(),
            entries.len()
        );
        self.history.install(Arc::new(version.next(base.digest(), entries)), Arc::new(base), out);
        self.history.write(self.now, Record::new(Action::Base, text), out);
        self.forget_rejections(out);
        Ok(())
    }

    /// Takes what has changed in the repository that the harness is kept in.
    pub fn follow(
        &mut self,
        base: Option<Harness>,
        changes: &[Entry],
        out: &mut Out,
    ) -> Result<(), OrderError> {
        if self.follows_network() {
            return Err(OrderError::Follows("runs `evolvenet sync`"));
        }
        let (version, base) = (self.history.version(), base.map_or(self.history.base(), Arc::new));
        let next = version.next(base.digest(), version.amended(changes));
        self.state
            .disowned
            .extend(changes.iter().filter(|entry| entry.scope.is_nowhere()).map(Entry::id));
        if next.hash() != version.hash() {
            self.history.install(Arc::new(next), base, out);
            self.history.write(
                self.now,
                Record::new(Action::Base, "from the repository's main branch"),
                out,
            );
            self.forget_rejections(out);
        }
        Ok(())
    }

    /// Queues the owner's own edits to be tried, or with `force` adopts them untried.
    pub fn propose(&mut self, screened: Screened, force: bool, out: &mut Out) -> Vec<AdaptationId> {
        let pending = self.divide(screened, true);
        let ids = pending.ids();
        self.state.overlay.left_out.retain(|id, _| !ids.contains(id));
        if force {
            Arc::make_mut(&mut self.state.overlay.approved).extend(&ids);
            let record = pending.record(Action::Adopted, "adopted untried, by the owner");
            self.adopt(vec![(pending, record)], &Pairs::default(), out);
        } else {
            self.state.pending.retain(|queued| queued.ids() != ids);
            self.state.pending.push_front(pending);
        }
        Vec::from_iter(ids)
    }

    /// Takes an adaptation out: by a new version, or in a network by a veto for this team.
    pub fn revert(&mut self, id: AdaptationId, out: &mut Out) -> Result<(), OrderError> {
        let waiting = self.waiting().into_iter().map(|waiting| waiting.adaptation);
        let mut known = self.entries().iter().map(|entry| entry.adaptation.clone()).chain(waiting);
        let adaptation = known
            .find(|adaptation| adaptation.id() == id)
            .ok_or(OrderError::NotInUse(id.short()))?;
        self.state.waiting.retain(|(pending, _)| !pending.ids().contains(&id));
        self.state.overlay.retain_locals(|local| local.entry.id() != id);
        let version = self.history.version();
        let text = if self.follows_network() || version.entry(id).is_none() {
            self.state.overlay.left_out.insert(id, LeftOut::Vetoed);
            "vetoed for this team"
        } else {
            let entries =
                version.entries.iter().filter(|entry| entry.id() != id).cloned().collect();
            self.history.install(
                Arc::new(version.next(version.base, entries)),
                self.history.base(),
                out,
            );
            "reverted by the owner"
        };
        self.refresh();
        self.disown(&adaptation);
        self.history.write(
            self.now,
            Record { adaptations: vec![adaptation], ..Record::new(Action::Reverted, text) },
            out,
        );
        Ok(())
    }

    /// Keeps the evolver from bringing back what the owner took out.
    fn disown(&mut self, adaptation: &Adaptation) {
        self.state.disowned.insert(adaptation.id());
        let local = super::Local {
            entry: Entry::new(adaptation.clone(), self.team(), 0),
            sharing: Sharing::Ready { approved: false },
        };
        let pending = Pending {
            locals: vec![local],
            why: adaptation.reason.to_string(),
            by_owner: false,
            divisible: false,
        };
        self.remember_rejection(&pending, "the owner took it out", true);
    }

    /// Makes a new version with the content of an old one.
    pub fn revert_to(&mut self, number: u64, out: &mut Out) -> Result<(), OrderError> {
        if self.follows_network() {
            return Err(OrderError::Follows(
                "reverts versions; veto an adaptation, or pin a version, with `evolvenet review`",
            ));
        }
        let (old, base) = self.history.numbered(number).ok_or(OrderError::NoSuchVersion(number))?;
        let next = self.history.version().next(old.base, old.entries.clone());
        self.history.install(Arc::new(next), base, out);
        self.history.write(
            self.now,
            Record::new(Action::Reverted, format!("back to the content of version {number}")),
            out,
        );
        Ok(())
    }

    /// Installs nothing after the given version, or with `None` follows the network again.
    pub fn pin(&mut self, number: Option<u64>) -> Result<(), OrderError> {
        self.state.overlay.pin = number;
        if self.membership().is_some() || number.is_none() {
            Ok(())
        } else {
            self.pin(None).and(Err(OrderError::Alone))
        }
    }

    pub fn waiting(&self) -> Vec<Waiting> {
        let mut all = Vec::new();
        let mut add = |entry: &Entry, to, why: &str, evidence: Option<&Evidence>| {
            let (adaptation, authors) =
                (entry.adaptation.clone(), entry.authors.iter().cloned().collect());
            all.push(Waiting {
                adaptation,
                authors,
                to,
                why: why.to_owned(),
                evidence: evidence.cloned(),
            });
        };
        for (pending, why) in &self.state.waiting {
            pending.locals.iter().for_each(|local| add(&local.entry, "run", why, None));
        }
        let mut entries = self.entries().to_vec();
        if let Some(replica) = self.replica()
            && let Some(trial) = replica
                .call()
                .filter(|call| call.round > replica.last_round())
                .and_then(|call| call.ask.candidate())
        {
            entries.extend(
                trial
                    .added
                    .iter()
                    .filter(|entry| !self.state.overlay.left_out.contains_key(&entry.id()))
                    .cloned(),
            );
        }
        let variant = self.current.with(entries);
        for (id, why) in variant.unapproved(self.team()) {
            variant
                .entries
                .iter()
                .find(|entry| entry.id() == id)
                .into_iter()
                .for_each(|entry| add(entry, "run", &why, None));
        }
        for bundle in self
            .state
            .overlay
            .bundles
            .iter()
            .filter(|_| self.follows_network() && self.settings.share != Share::Never)
        {
            for local in &bundle.locals {
                match &local.sharing {
                    Sharing::Private(why) => add(&local.entry, "send", why, Some(&bundle.evidence)),
                    Sharing::Ready { approved: false } if self.settings.share == Share::Hold => {
                        add(
                            &local.entry,
                            "send",
                            "this node holds what it would send",
                            Some(&bundle.evidence),
                        );
                    }
                    _ => {}
                }
            }
        }
        all
    }

    /// Lets an adaptation be run or sent, or gives one that was left out another test.
    pub fn approve(&mut self, id: AdaptationId) -> Result<(), OrderError> {
        let waiting = self.waiting().into_iter().find(|waiting| waiting.adaptation.id() == id);
        let own = self.state.waiting.iter().position(|(pending, _)| pending.ids().contains(&id));
        let (follows, overlay) = (self.follows_network(), &mut self.state.overlay);
        match (waiting.map(|waiting| waiting.to), own) {
            (_, Some(at)) => {
                // Its parts were proposed together, and are tried once all that need it are approved.
                Arc::make_mut(&mut overlay.approved).insert(id);
                let (pending, _) = self.state.waiting.remove(at);
                self.state.pending.push_back(pending);
            }
            (Some("send"), _) => {
                overlay
                    .locals_mut()
                    .filter(|local| local.entry.id() == id)
                    .for_each(|local| local.sharing = Sharing::Ready { approved: true });
            }
            (None, _) if !overlay.left_out.contains_key(&id) => {
                return Err(OrderError::NotWaiting(id.short()));
            }
            (waiting, _) => {
                Arc::make_mut(&mut overlay.approved).extend(waiting.map(|_| id));
                overlay.left_out.remove(&id);
                overlay.left_out.extend(follows.then_some((id, LeftOut::Untested)));
                self.state.disowned.remove(&id);
            }
        }
        Ok(())
    }

    /// Writes on the review board.
    pub fn remark(
        &mut self,
        about: AdaptationId,
        remark: &protocol::Remark,
        out: &mut Out,
    ) -> bool {
        self.link.as_mut().is_some_and(|link| link.replica.remark(about, remark, out))
    }

    pub fn approve_base(&mut self, digest: Digest) {
        self.state.overlay.approved_base = Some(digest);
    }
}
