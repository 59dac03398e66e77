//! The node's state machine.
//!
//! Its procedures (evolving, answering a trial, checking a version) are written as plain
//! functions over the results at hand. One that lacks a result returns [`Halt::Need`], the job is
//! run, and the function is called again from the top. They change state only after their last
//! such point, so a restart, or a more urgent request, costs nothing but a lookup in the cache.

mod adopt;
mod answer;
mod answer_wave;
mod borrow;
mod compare;
mod decide;
mod divide;
mod evolve;
mod gather;
mod history;
mod install;
mod lab;
mod link;
mod noise;
mod offer;
mod own_trial;
mod owner;
mod pairs;
mod plan;
mod portable;
mod route;
mod screen;
mod settings;
mod shown;
mod state;
mod validate;
mod variant;
mod verdict;
mod wave;

use std::sync::Arc;

pub use history::{Action, History, Record};
use lab::{Halt, Lab};
use link::Link;
pub use owner::{OrderError, Waiting};
pub use plan::Plan;
pub use portable::strip_tasks;
use protocol::{
    Adaptation, Digest, Effect, Effects, Entry, Estimate, Event, Identity, Machine, Replica,
    StoreError, Stored, TEAM, Time,
};
pub use settings::{Adopt, Budget, Goal, Objective, Settings, Share};
use state::State;
pub use state::{AgentChange, Bundle, LeftOut, Local, Membership, Noise, Overlay, Sharing};
pub use variant::Variant;
pub(crate) use variant::executable_change;
pub use verdict::{Conclusion, HeldOut, Verdict};

use crate::{
    Done, Job,
    tasks::Tasks,
    work::{Fault, Outcome},
};

pub type Out = Effects<Job>;

pub struct Node {
    settings: Settings,
    tasks: Tasks,
    state: State,
    trial: own_trial::OwnTrial,
    waves: answer_wave::Waves,
    history: History,
    lab: Lab,
    link: Option<Link>,
    /// The installed version under the overlay.
    current: Arc<Variant>,
    /// That with the proposal at hand, so that it is not resolved again after every job.
    proposed: std::sync::Mutex<Option<(Digest, Arc<Variant>)>>,
    /// The pairs of the wave at hand, so that they are not drawn again after every job.
    drawn: Option<(Digest, Arc<[wave::Drawn]>)>,
    /// Whether the agent has changed since the last run, and the journal has yet to say so.
    has_new_agent: bool,
    /// The job that is out. Any other result is stale.
    running: Option<Digest>,
    /// Whether `state` has changed since it was written.
    changed: bool,
    now: Time,
    conclusion: Option<Conclusion>,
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
        let mut state = State::load(stored)?;
        let has_new_agent = state.meet(settings.context(&tasks), meter);
        state.find_regressions(&tasks);
        let link = state
            .membership
            .as_ref()
            .map(|member| Link::load(identity, member, stored))
            .transpose()?;
        let history = History::load(stored)?;
        let mut node = Self {
            lab: Lab::new(meter, settings.max_errors),
            current: Arc::new(Variant::new(history.base(), Vec::new(), Arc::default())),
            settings,
            tasks,
            state,
            trial: own_trial::OwnTrial::load(stored)?,
            waves: stored.load(answer_wave::KEY)?.unwrap_or_default(),
            drawn: None,
            has_new_agent,
            history,
            link,
            proposed: Default::default(),
            running: None,
            changed: false,
            now: Time::default(),
            conclusion: None,
            failure: None,
        };
        node.refresh();
        Ok(node)
    }

    /// What tasks are run with, here and now.
    pub fn current(&self) -> &Variant {
        &self.current
    }

    /// The entries in effect: the installed version's, less those left out, plus the local ones.
    pub fn entries(&self) -> &[Entry] {
        &self.current.entries
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    pub fn overlay(&self) -> &Overlay {
        &self.state.overlay
    }

    pub fn membership(&self) -> Option<&Membership> {
        self.state.membership.as_ref()
    }

    pub fn replica(&self) -> Option<&Replica> {
        self.link.as_ref().map(|link| &link.replica)
    }

    pub fn tasks(&self) -> &Tasks {
        &self.tasks
    }

    pub fn noise(&self) -> Option<Noise> {
        self.state.noise
    }

    /// The [`Settings::fingerprint`] that the noise and the estimates were measured with.
    pub fn measured_with(&self) -> Option<Digest> {
        self.state.agent()
    }

    /// When the agent last changed. Estimates from before then are stale.
    pub fn agent_change(&self) -> Option<AgentChange> {
        self.state.agent_change
    }

    /// Whether what is in use has yet to be tried with the changed agent.
    pub fn is_stale(&self) -> bool {
        self.state.is_stale
    }

    /// The adaptations that are on this node's own trial, each with its estimate so far.
    pub fn on_trial(&self) -> Vec<(Adaptation, Estimate)> {
        let fit = self.trial.fit(!self.is_known_noisy());
        let open = self.trial.all_open().map(|(at, open, _)| (open, fit.estimate(at, Some(0))));
        open.flat_map(|(open, estimate)| open.adaptations().into_iter().map(move |a| (a, estimate)))
            .collect()
    }

    pub fn meter(&self) -> u64 {
        self.lab.meter
    }

    /// How `evolve` ended.
    pub fn conclusion(&self) -> Option<&Conclusion> {
        self.conclusion.as_ref()
    }

    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }

    /// The latest trouble that a serving node carried on after.
    pub fn trouble(&self) -> Option<&str> {
        self.state.trouble.as_deref()
    }

    pub fn is_evolving(&self) -> bool {
        self.state.evolution.is_some()
    }

    pub fn tags(&self) -> &protocol::Tags {
        &self.settings.tags
    }

    pub fn team(&self) -> &str {
        self.settings.tags.get(TEAM).map_or("local", String::as_str)
    }

    /// Whether the installed version is a network's. Otherwise this node numbers its own.
    pub fn follows_network(&self) -> bool {
        self.membership().is_some_and(|member| member.installed.is_some())
    }

    fn variant(&self, base: Arc<protocol::Harness>, entries: Vec<Entry>) -> Variant {
        Variant::new(base, entries, self.state.overlay.approved.clone())
    }

    fn refresh(&mut self) {
        (self.proposed, self.drawn) = Default::default();
        let version = self.history.version();
        let entries = self
            .state
            .overlay
            .lay_over(version.entries.clone(), version.number, |_| self.follows_network());
        self.current = Arc::new(self.variant(self.history.base(), entries));
    }

    /// Writes the state if it has changed. Every entry point ends here.
    fn save(&mut self, out: &mut Out) {
        if std::mem::take(&mut self.changed) {
            self.state.save(out);
        }
    }

    fn troubled(&mut self, problem: String) {
        tracing::error!("{problem}");
        (self.state.trouble, self.changed) = (Some(problem), true);
    }

    fn take_result(&mut self, done: Done, out: &mut Out) {
        self.lab.meter = done.meter;
        if let Some(evolution) =
            self.state.evolution.as_mut().filter(|_| self.settings.budget.time.is_some())
        {
            evolution.spent += done.took;
            self.changed = true;
        }
        self.take_outcome(done.outcome, out);
    }

    fn take_outcome(&mut self, outcome: Result<Outcome, Fault>, out: &mut Out) {
        match outcome {
            Ok(Outcome::Rollouts(marks)) => self.lab.take(marks),
            Ok(Outcome::Grouped(line)) => self.lab.grouped = Some(line),
            Ok(Outcome::Checked(complaint)) => self.lab.take_check(complaint),
            Ok(Outcome::Proposed { screened, state, more }) => {
                self.take_proposal(screened, state, more, out)
            }
            Ok(Outcome::Each(all)) => all.into_iter().for_each(|one| self.take_outcome(one, out)),
            Err(Fault::Failed(problem)) => self.take_evolver_fault(problem, out),
            Err(Fault::Fatal(problem)) => self.failure = Some(problem),
            // The time budget ran out, which the next step notices.
            Err(Fault::Stopped) => {}
        }
    }

    /// Marks as stale all that was measured with another model, host version or judge.
    fn note_new_agent(&mut self, out: &mut Out) {
        self.trial.forget_results();
        self.trial.save(out);
        self.waves = Default::default();
        out.delete(answer_wave::KEY);
        let round = self.replica().map_or(0, Replica::last_round);
        self.state.agent_change = Some(AgentChange { record: self.history.next_record(), round });
        (self.state.is_stale, self.changed) = (!self.entries().is_empty(), true);
        if self.state.is_stale {
            let text = "the agent, its model or the judge has changed, so earlier estimates are \
                        stale, and the adaptations in use go on trial again";
            if self.follows_network() {
                tracing::warn!("{text}");
            }
            self.history.write(self.now, Record::new(Action::Base, text), out);
        }
    }

    fn advance(&mut self, out: &mut Out) {
        if self.running.is_some() || self.is_finished() {
            return;
        }
        let step = match self.settings.goal {
            Goal::Rest => Ok(()),
            Goal::Evolve | Goal::Propose => self.evolve_alone(out),
            Goal::Serve { .. } => self.serve(out),
        };
        match step {
            Err(Halt::Need(work)) => {
                let job = Job { work, time: self.lab.time };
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
        self.now = now;
        if std::mem::take(&mut self.has_new_agent) {
            self.note_new_agent(&mut out);
        }
        match event {
            Event::Done(id, done) if self.running == Some(id) => {
                self.running = None;
                self.take_result(done, &mut out);
            }
            Event::Done(..) => {}
            event => self.take_network_event(event, &mut out),
        }
        self.advance(&mut out);
        self.save(&mut out);
        out
    }

    fn wake_at(&self) -> Option<Time> {
        self.replica()
            .filter(|_| matches!(self.settings.goal, Goal::Serve { .. }))
            .map(Replica::wake_at)
    }

    fn is_finished(&self) -> bool {
        self.failure.is_some() || self.conclusion.is_some() || self.has_served()
    }
}
