//! The node's state machine. It reads no clock, disk or socket, and runs nothing.
//!
//! A [`Node`] is made of five parts, each with its own state. A part uses only those listed before it.
//!
//! 1. [`Installed`]: the versions, the journal, and the harness that is in use.
//! 2. [`Measurer`]: the results of rollouts, and what they say about a change.
//! 3. [`Staleness`]: whether those results are still of today's agent.
//! 4. [`LocalLoop`]: the team's own proposals and their trial.
//! 5. [`Link`]: the network, if the node has joined one.
//!
//! The procedures (evolving, answering a trial, checking a version) are plain functions over the
//! results at hand. One that lacks a result returns [`Halt::Need`], the job is run, and the function
//! is called again from the top. They change state only after their last such point, so a restart,
//! or a more urgent request, costs nothing but a lookup in the cache.

mod approvals;
mod case;
mod divide;
mod evolve;
mod history;
mod installed;
mod job;
mod measure;
mod membership;
mod network;
mod overlay;
mod owner;
mod pending;
mod plan;
mod portable;
mod privacy;
mod renewal;
mod revision;
mod saved;
mod settings;
mod staleness;
#[cfg(test)]
mod tests;
mod variant;
mod vetoes;

use std::{collections::VecDeque, mem::take, sync::Arc};

pub use approvals::{Approval, Permission, Waiting};
pub use case::{Case, Split, Tasks};
pub use evolve::{Conclusion, Ended, HeldOut, Verdict};
use evolve::{Evolving, LocalLoop};
pub use history::{Action, History, Record};
use installed::Installed;
pub use job::{Consultation, Done, Job, Mark, Marks, Outcome, Rejected, Rollout, Screened, Work};
pub use measure::Noise;
use measure::{Halt, Measurer};
pub use membership::Membership;
use network::{Link, Serving};
pub use overlay::{Bundle, LeftOut, Local, Overlay, Sharing};
pub use owner::OrderError;
pub use plan::Plan;
pub use portable::strip_tasks;
use privacy::Privacy;
use protocol::{
    Adaptation, DecodedRecords, Digest, Effect, Effects, Entry, Estimate, Event, Identity, Machine,
    MemberId, Offered, Replica, StoreError, Stored, Time,
};
use saved::{Saved, Saving};
pub use settings::{Adopt, Budget, Goal, Objective, Settings, Share};
pub use staleness::AgentChange;
use staleness::Staleness;
pub use variant::Variant;
pub(crate) use variant::executable_change;

use crate::Fault;

pub type Out = Effects<Job>;

/// Adds to a queue, and drops its oldest item past `limit`.
fn push_bounded<T>(queue: &mut VecDeque<T>, item: T, limit: usize) {
    queue.push_back(item);
    queue.drain(..queue.len().saturating_sub(limit));
}

/// One team's state machine. Events go in through [`Machine::handle`], and the owner's orders
/// through [`Node::order`].
pub struct Node {
    settings: Arc<Settings>,
    tasks: Arc<Tasks>,
    installed: Installed,
    vetoes: vetoes::Vetoes,
    measurer: Measurer,
    staleness: Staleness,
    local: LocalLoop,
    link: Option<Link>,
    /// Whether the agent has changed since the last run, and the journal has yet to say so.
    has_new_agent: bool,
    /// The job that is out. Any other result is stale.
    running: Option<Digest>,
    conclusion: Option<(Conclusion, Option<Ended>)>,
    /// Why the node cannot go on.
    failure: Option<String>,
}

impl Node {
    /// `meter` is the worker's count of agent starts.
    pub fn load(
        identity: Identity,
        settings: Settings,
        tasks: Tasks,
        stored: &Stored,
        meter: u64,
    ) -> Result<Self, StoreError> {
        let Saved {
            membership,
            overlay,
            disowned,
            vetoes,
            mut staleness,
            mut measurer,
            local,
            mut link,
        } = Saved::load(stored)?;
        let (has_run, evolver) = (staleness.agent().is_some(), staleness.evolver());
        let changes = staleness.meet(settings.context(&tasks));
        if changes.agent {
            measurer.forget_noise();
        }
        if changes.gate {
            link.forget_tried();
        }
        let follows_network = membership.as_ref().is_some_and(|member| member.installed.is_some());
        let (settings, tasks) = (Arc::new(settings), Arc::new(tasks));
        Ok(Self {
            link: membership
                .map(|member| Link::load(identity, member, link, stored))
                .transpose()?,
            installed: Installed::new(History::load(stored)?, overlay, disowned, follows_network),
            measurer: Measurer::new(settings.clone(), tasks.clone(), measurer, meter),
            local: LocalLoop::load(local, stored, evolver, changes, meter)?,
            vetoes,
            staleness,
            settings,
            tasks,
            has_new_agent: has_run && changes.agent,
            running: None,
            conclusion: None,
            failure: None,
        })
    }

    /// Lets nodes in one process hold one decoded copy of each large record between them.
    pub fn share_records(&mut self, records: &DecodedRecords) {
        self.link.iter_mut().for_each(|link| link.replica.share_records(records));
    }

    /// What tasks are run with, here and now.
    pub fn current(&self) -> &Variant {
        &self.installed.current
    }

    /// The entries in effect: the installed version's, less those left out, plus the local ones.
    pub fn entries(&self) -> &[Entry] {
        self.installed.entries()
    }

    pub fn history(&self) -> &History {
        &self.installed.history
    }

    pub fn overlay(&self) -> &Overlay {
        &self.installed.overlay
    }

    /// Whether the installed version is a network's. Otherwise this node numbers its own.
    pub fn follows_network(&self) -> bool {
        self.installed.follows_network
    }

    pub fn tasks(&self) -> &Tasks {
        &self.tasks
    }

    pub fn tags(&self) -> &protocol::Tags {
        &self.settings.tags
    }

    pub fn team(&self) -> &str {
        self.settings.team()
    }

    pub fn meter(&self) -> u64 {
        self.measurer.results.meter
    }

    pub fn noise(&self) -> Option<Noise> {
        self.measurer.noise()
    }

    /// The [`Settings::fingerprint`] that the noise and the estimates were measured with.
    pub fn measured_with(&self) -> Option<Digest> {
        self.staleness.agent()
    }

    /// When the agent last changed. Estimates from before then are stale.
    pub fn agent_change(&self) -> Option<AgentChange> {
        self.staleness.agent_change
    }

    /// Whether what is in use has yet to be tried with the changed agent.
    pub fn is_stale(&self) -> bool {
        self.staleness.is_stale
    }

    pub fn is_evolving(&self) -> bool {
        self.local.is_running()
    }

    /// The adaptations that are on this node's own trial, each with its estimate so far.
    pub fn on_trial(&self) -> Vec<(Adaptation, Estimate)> {
        self.local.on_trial(!self.measurer.is_known_noisy())
    }

    /// Its own adaptations that wait for a trial: here, or in the network's next round.
    pub fn untried(&self) -> Vec<Adaptation> {
        let queued = self.local.queued().flat_map(|pending| &pending.locals);
        let tentative = self.local.tentative().flat_map(|bundle| &bundle.locals);
        queued.chain(tentative).map(|local| local.entry.adaptation.clone()).collect()
    }

    /// How `evolve` ended.
    pub fn conclusion(&self) -> Option<&Conclusion> {
        self.conclusion.as_ref().map(|(conclusion, _)| conclusion)
    }

    /// Why that run made no more proposals. [`Conclusion::stopped`] says it in words.
    pub fn ended(&self) -> Option<Ended> {
        self.conclusion.as_ref()?.1
    }

    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref().or_else(|| self.link.as_ref()?.refusal.as_deref())
    }

    pub fn membership(&self) -> Option<&Membership> {
        self.link.as_ref().map(|link| &link.member)
    }

    /// What the network's operator has reverted, or merged into the base.
    pub fn withdrawn(&self) -> Option<&protocol::Withdrawn> {
        match &**self.link.as_ref()?.withdrawn.as_ref()? {
            protocol::Message::Withdrawn(list) => Some(list),
            _ => None,
        }
    }

    pub fn replica(&self) -> Option<&Replica> {
        self.link.as_ref().map(|link| &link.replica)
    }

    /// The aggregator's key: the roster's, or before there is one, the invite's.
    pub fn aggregator(&self) -> Option<MemberId> {
        self.link.as_ref().map(Link::aggregator)
    }

    /// The latest trouble that a serving node carried on after.
    pub fn trouble(&self) -> Option<&str> {
        self.link.as_ref()?.state().trouble.as_deref()
    }

    /// Why the newest version's base waits for the owner. The first base comes with joining.
    pub fn unapproved_base(&self) -> Option<(Digest, String)> {
        let base = self.link.as_ref()?.unapproved_base(&self.installed);
        base.filter(|(digest, _)| self.vetoes.base != Some(*digest))
    }

    /// The bundles that the next offer would hold.
    pub fn outgoing(&self) -> Vec<Offered> {
        let privacy = Privacy::new(&self.settings, &self.tasks, &self.installed.current.base);
        network::outgoing(&self.settings, &privacy, &self.installed, &self.local, self.replica())
    }

    /// How long this node may need for all of one round, if each rollout takes as long as it may.
    pub fn longest_round(&self) -> std::time::Duration {
        network::longest_round(&self.settings, &self.measurer)
    }

    fn evolving(&mut self) -> Evolving<'_> {
        self.local.at_work(&self.settings, &self.tasks, &mut self.installed, &mut self.measurer)
    }

    fn serving(&mut self) -> Option<Serving<'_>> {
        let Self { settings, tasks, installed, measurer, staleness, local, link, .. } = self;
        let link = link.as_mut().filter(|_| matches!(settings.goal, Goal::Serve { .. }))?;
        Some(Serving { link, settings, tasks, installed, measurer, local, staleness })
    }

    fn save(&self, out: &mut Out) {
        let saving = Saving {
            membership: self.membership(),
            overlay: &self.installed.overlay,
            disowned: &self.installed.disowned,
            vetoes: &self.vetoes,
            staleness: &self.staleness,
            measurer: self.measurer.state(),
            local: self.local.state(),
            link: self.link.as_ref().map(Link::state),
        };
        saving.save(out);
    }

    fn take_result(&mut self, done: Done, out: &mut Out) {
        self.measurer.results.meter = done.meter;
        if self.settings.budget.time.is_some() {
            self.local.spend(done.took);
        }
        self.take_outcome(done.outcome, out);
    }

    fn take_outcome(&mut self, outcome: Result<Outcome, Fault>, out: &mut Out) {
        let results = &mut self.measurer.results;
        match outcome {
            Ok(Outcome::Rollouts(marks)) => results.take(marks),
            Ok(Outcome::Grouped(line)) => results.grouped = Some(line),
            Ok(Outcome::Checked(complaint)) => results.take_check(complaint),
            Ok(Outcome::Proposed { screened, state, more }) => {
                self.evolving().take_proposal(screened, state, more, out)
            }
            Ok(Outcome::Each(all)) => all.into_iter().for_each(|one| self.take_outcome(one, out)),
            Err(Fault::Failed(problem)) => self.evolving().take_evolver_fault(problem, out),
            Err(Fault::Fatal(problem)) => self.failure = Some(problem),
            // Or else the time budget ran out, which the next step notices.
            Err(Fault::Stopped) => {
                results.is_out_of_money = matches!(self.settings.goal, Goal::Serve { .. })
            }
        }
    }

    /// Sets aside all that was measured with another model, host version or judge.
    fn note_new_agent(&mut self, out: &mut Out) {
        self.local.forget_results(out);
        self.link.iter_mut().for_each(|link| link.forget_results(out));
        let round = self.replica().map_or(0, Replica::last_round);
        self.staleness.note_new_agent(&mut self.installed, round, out);
        self.save(out);
    }

    fn advance(&mut self, out: &mut Out) {
        if self.running.is_some() || self.is_finished() {
            return;
        }
        let step = match self.settings.goal {
            Goal::Rest => Ok(()),
            Goal::Evolve | Goal::Propose => {
                let Self { settings, tasks, installed, measurer, staleness, local, .. } = self;
                let ended = local
                    .at_work(settings, tasks, installed, measurer)
                    .evolve_alone(staleness, out);
                ended.map(|conclusion| self.conclusion = Some(conclusion))
            }
            Goal::Serve { .. } => self.serving().map_or(Ok(()), |mut serving| serving.serve(out)),
        };
        match step {
            Err(Halt::Need(work)) => {
                let job = Job { work, time: self.measurer.results.time };
                self.running = Some(job.id());
                out.then.push(Effect::Run(job.id(), job));
            }
            Err(Halt::Failed(problem)) => self.failure = Some(problem),
            Ok(()) | Err(Halt::Spent) => {}
        }
    }
}

impl Machine for Node {
    type Job = Job;
    type Done = Done;

    fn handle(&mut self, now: Time, event: Event<Done>) -> Out {
        let mut out = Out::default();
        self.installed.set_time(now);
        if take(&mut self.has_new_agent) {
            self.note_new_agent(&mut out);
        }
        match event {
            Event::Done(id, done) if self.running == Some(id) => {
                self.running = None;
                self.take_result(done, &mut out);
            }
            Event::Done(..) => {}
            event => {
                if let Some(mut serving) = self.serving() {
                    serving.take_event(event, &mut out);
                }
            }
        }
        self.advance(&mut out);
        let link_changed = self.link.as_mut().is_some_and(|link| take(&mut link.changed));
        if take(&mut self.measurer.changed) | take(&mut self.local.changed) | link_changed {
            self.save(&mut out);
        }
        out
    }

    fn wake_at(&self) -> Option<Time> {
        self.replica()
            .filter(|_| matches!(self.settings.goal, Goal::Serve { .. }))
            .map(|replica| self.installed.clock.date(replica.wake_at()))
    }

    fn is_finished(&self) -> bool {
        let has_served = |link: &Link| link.has_served(self.settings.goal, self.installed.now);
        self.failure().is_some()
            || self.conclusion.is_some()
            || self.link.as_ref().is_some_and(has_served)
    }
}
