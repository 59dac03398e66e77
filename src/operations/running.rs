//! Running a project's node with its worker, alone or in a network.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use net::{Driver, Store};
use node::{Action, Fault, Goal, Node, Sharing, Worker};

use crate::{
    error::{Result, cannot},
    project::{Equipment, Project},
    requests::{self, Installed, socket},
    state::SEEN,
};

pub struct Running<'a> {
    project: &'a Project,
    node: Node,
    worker: Worker,
    store: Store,
}

impl<'a> Running<'a> {
    /// `address` is where other members can dial this node.
    pub fn prepare(project: &'a Project, goal: Goal, address: Option<String>) -> Result<Self> {
        let installed = if goal == Goal::Propose {
            Installed::of(project)
        } else {
            Installed::minding_folder(project)
        }?;
        // The store is the lock, so it comes before the meter is read and the splits are written.
        let (store, stored) = socket::take(&project.home)?;
        let Equipment { mut settings, mut worker, cases } =
            project.equip(goal, installed.team.as_deref())?;
        project.tell_notes(&cases);
        settings.address = address;
        let seen = project.home.folder.join(SEEN);
        let has_marks = seen.exists();
        let tasks = project.split(&cases, &worker, &installed.variant, true)?;
        if goal != Goal::Propose && project.has_evolver() {
            let experience = project.experience(&tasks)?;
            experience
                .notice("the evolver")
                .iter()
                .for_each(|text| project.observer.note(&format!("note: {text}")));
            experience.give_to(&mut worker)?;
        }
        let identity = requests::node::identity(&project.home, &stored)?;
        let node = Node::load(identity, settings, tasks, &stored, worker.log.meter())?;
        // The first release kept no marks, so what it has held back stands in for them.
        if !has_marks {
            let held = node
                .overlay()
                .locals()
                .filter(|local| matches!(local.sharing, Sharing::Private(_)));
            let mut edits = held.flat_map(|local| local.entry.adaptation.edits());
            edits
                .try_for_each(|edit| worker.scanner.withhold(edit))
                .map_err(cannot("write", &seen))?;
        }
        Ok(Self { project, node, worker, store })
    }

    pub fn longest_round(&self) -> std::time::Duration {
        self.node.longest_round()
    }

    /// Runs with no network, and tells the observer of each decision as it is made.
    pub fn alone(mut self) -> Result<(Node, Worker)> {
        let (observer, budget) =
            (&self.project.observer, self.project.settings(Goal::Evolve, None).budget.rollouts);
        if self.node.is_evolving() {
            observer.note("resuming");
        }
        let (mut told, first) = (self.node.history().next_record(), self.node.meter());
        let spent = Arc::new(AtomicU64::new(0));
        let (watcher, last_known) = (observer.clone(), spent.clone());
        self.worker.on_rollout =
            Box::new(move || watcher.progress(last_known.load(Relaxed), budget));
        self.run(Driver::new(None)?, None, |node| {
            spent.store(node.meter() - first, Relaxed);
            observer.progress(node.meter() - first, budget);
            let news = node.history().records_from(told).map(|(_, record)| record);
            news.filter(|record| record.action != Action::Verdict)
                .for_each(|record| observer.decided(&record));
            told = node.history().next_record();
        })
    }

    /// Runs until the node is finished or is stopped. Commands can reach it meanwhile.
    pub fn run(
        mut self,
        driver: Driver<Node>,
        metrics: Option<&str>,
        watch: impl FnMut(&Node),
    ) -> Result<(Node, Worker)> {
        let (handle, shell, home) =
            (driver.handle(), self.worker.shell.clone(), &self.project.home);
        self.project.observer.stoppable(Box::new(move || handle.stop()));
        let state = home.folder.clone();
        let answer = move |node: &mut Node, store: &Store, request, out: &mut node::Out| {
            requests::node::answer(node, store, request, out, &state, true)
        };
        let _socket = socket::serve(home, &driver, metrics, answer)?;
        driver.run(
            &mut self.node,
            &mut self.store,
            |job| self.worker.work(job),
            || shell.stop().request(),
            watch,
        )?;
        match self.node.failure() {
            Some(problem) => Err(Fault::Fatal(problem.into()).into()),
            None => Ok((self.node, self.worker)),
        }
    }
}
