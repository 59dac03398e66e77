//! What a node's owner can ask of it, whether or not it is running.

use std::{collections::BTreeSet, sync::Arc};

use protocol::{AdaptationId, Digest, Entry, Harness, Time, Version};

use super::{Action, LeftOut, Node, Out, Record, Screened, Sharing, approvals::Permission};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum OrderError {
    #[error("there is no version {0} here; `evolvenet log` lists the versions")]
    NoSuchVersion(u64),
    #[error("adaptation {0} is not in use here; `evolvenet log` shows what is")]
    NotInUse(String),
    #[error(
        "adaptation {0} has been folded into {1}, with other rewrites of its file; revert that one"
    )]
    Folded(String, String),
    #[error("{0} does not wait for you; `evolvenet review` lists what does")]
    NotWaiting(String),
    #[error("this node follows a network, so its operator {0}")]
    Follows(&'static str),
    #[error("this node is in no network, so there is nothing to pin; use `evolvenet revert`")]
    Alone,
}

impl Node {
    /// Carries out an order, and stores what it changed.
    pub fn order<T>(
        &mut self,
        now: Time,
        out: &mut Out,
        order: impl FnOnce(&mut Self, &mut Out) -> T,
    ) -> T {
        self.installed.set_time(now);
        let result = order(self, out);
        self.link.iter_mut().for_each(|link| link.note_order());
        self.installed.refresh();
        self.save(out);
        result
    }

    /// Whether nothing has been done here yet, so that the base can still simply follow the folder.
    pub fn is_untouched(&self) -> bool {
        self.installed.history.version().number == 0
            && !self.installed.follows_network
            && !self.local.is_running()
    }

    /// Replaces the base of version 0.
    pub fn start_from(&mut self, base: Harness, out: &mut Out) {
        if self.is_untouched() && base.digest() != self.installed.history.version().base {
            self.installed.history.install(
                Arc::new(Version::first(base.digest())),
                Arc::new(base),
                out,
            );
            self.installed.history.forget_unused_bases(out);
            self.local.forget_rejections(out);
        }
    }

    /// Makes a new version with another base, under the same adaptations.
    pub fn rebase(&mut self, base: Harness, out: &mut Out) -> Result<(), OrderError> {
        if self.installed.follows_network {
            return Err(OrderError::Follows("publishes a new base"));
        }
        let version = self.installed.history.version();
        let entries = version.entries.clone();
        let text = "the owner replaced the base files; the adaptations stay on top of them";
        self.installed.history.install(
            Arc::new(version.next(base.digest(), entries)),
            Arc::new(base),
            out,
        );
        self.installed.record(Record::new(Action::Base, text), out);
        self.local.forget_rejections(out);
        Ok(())
    }

    /// Takes what has changed in the repository that the harness is kept in.
    pub fn follow(
        &mut self,
        base: Option<Harness>,
        changes: &[Entry],
        out: &mut Out,
    ) -> Result<(), OrderError> {
        if self.installed.follows_network {
            return Err(OrderError::Follows("runs `evolvenet sync`"));
        }
        let (version, base) = (
            self.installed.history.version(),
            base.map_or(self.installed.history.base(), Arc::new),
        );
        let next = version.next(base.digest(), version.amended(changes));
        self.installed
            .disowned
            .extend(changes.iter().filter(|entry| entry.scope.is_nowhere()).map(Entry::id));
        if next.hash() != version.hash() {
            self.installed.history.install(Arc::new(next), base, out);
            self.installed
                .record(Record::new(Action::Base, "from the repository's main branch"), out);
            self.local.forget_rejections(out);
        }
        Ok(())
    }

    /// Queues the owner's own edits to be tried, or with `force` adopts them untried.
    pub fn propose(&mut self, screened: Screened, force: bool, out: &mut Out) -> Vec<AdaptationId> {
        self.evolving().take_owners(screened, force, out)
    }

    /// What the owner has reverted or vetoed, and not brought back.
    pub fn taken_out(&self) -> BTreeSet<AdaptationId> {
        self.not_in_use(self.installed.disowned.clone())
    }

    /// Brings a list of what has been taken out up to date. A fold that went is listed with its parts.
    pub fn still_out(&self, mut list: BTreeSet<AdaptationId>) -> BTreeSet<AdaptationId> {
        let disowned = &self.installed.disowned;
        for version in self.installed.history.newest_first() {
            let gone = version.entries.iter().filter(|entry| disowned.contains(&entry.id()));
            list.extend(gone.flat_map(Entry::ids));
        }
        self.not_in_use(&list | disowned)
    }

    fn not_in_use(&self, ids: BTreeSet<AdaptationId>) -> BTreeSet<AdaptationId> {
        &ids - &self.installed.entries().iter().flat_map(Entry::ids).collect()
    }

    /// Makes a new version with the content of an old one.
    pub fn revert_to(&mut self, number: u64, out: &mut Out) -> Result<(), OrderError> {
        if self.installed.follows_network {
            return Err(OrderError::Follows(
                "reverts versions; veto an adaptation, or pin a version, with `evolvenet review`",
            ));
        }
        let (old, base) =
            self.installed.history.numbered(number).ok_or(OrderError::NoSuchVersion(number))?;
        let next = self.installed.history.version().next(old.base, old.entries.clone());
        self.installed.history.install(Arc::new(next), base, out);
        self.installed.refresh();
        self.installed.record(
            Record::new(Action::Reverted, format!("back to the content of version {number}")),
            out,
        );
        Ok(())
    }

    /// Installs nothing after the given version, or with `None` follows the network again.
    pub fn pin(&mut self, number: Option<u64>) -> Result<(), OrderError> {
        self.installed.overlay.pin = number;
        if self.membership().is_some() || number.is_none() {
            Ok(())
        } else {
            self.pin(None).and(Err(OrderError::Alone))
        }
    }

    /// Lets an adaptation be run or sent, or gives one that was left out another test. Of the evolver's
    /// proposal, any part stands for the whole.
    pub fn approve(&mut self, id: AdaptationId) -> Result<(), OrderError> {
        if self.vetoes.holds_alone(id) && self.undoable().contains(&id) {
            // It comes back without a new version, so there is nothing to write.
            self.put_back(id, &mut Out::default());
        }
        let waiting = self.approvals().into_iter().find(|waiting| waiting.adaptation.id() == id);
        if let Some(parts) = self.local.release(id) {
            Arc::make_mut(&mut self.installed.overlay.approved).extend(parts);
            return Ok(());
        }
        let is_entry = self.installed.entries().iter().any(|entry| entry.id() == id);
        let (follows, overlay) = (self.installed.follows_network, &mut self.installed.overlay);
        match waiting.map(|waiting| waiting.to) {
            Some(Permission::Send) => {
                overlay
                    .locals_mut()
                    .filter(|local| local.entry.id() == id)
                    .for_each(|local| local.sharing = Sharing::Ready { approved: true });
            }
            // An entry can be executable in a host's files alone, and then `deploy` names it.
            None if !overlay.left_out.contains_key(&id) => {
                if !is_entry && !overlay.approved.contains(&id) {
                    return Err(OrderError::NotWaiting(id.short()));
                }
                Arc::make_mut(&mut overlay.approved).insert(id);
            }
            waiting => {
                Arc::make_mut(&mut overlay.approved).extend(waiting.map(|_| id));
                overlay.left_out.remove(&id);
                overlay.left_out.extend(follows.then_some((id, LeftOut::Untested)));
                self.installed.disowned.remove(&id);
                if !follows && waiting.is_none() {
                    // The veto took it out of the queue, so only the journal has it.
                    let mut recorded =
                        self.installed.history.records().flat_map(|record| record.adaptations);
                    if let Some(adaptation) = recorded.find(|adaptation| adaptation.id() == id) {
                        self.local.queue_again(Entry::new(adaptation, self.settings.team(), 0));
                    }
                }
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
        self.installed.overlay.approved_base = Some(digest);
        self.vetoes.base = None;
    }
}
