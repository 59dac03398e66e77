//! Running a project's node with its worker, alone or in a network.

use net::{Driver, Store};
use node::{Goal, Node, Worker};

use crate::{
    failure::{Failure, Result},
    output::{count, note, progress},
    project::{Equipment, Project},
    requests::{self, node::Installed},
    signals::on_signal,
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
        let (store, stored) = project.home.take()?;
        let Equipment { mut settings, worker, cases } =
            project.equip(goal, installed.team.as_deref())?;
        cases.tell();
        settings.address = address;
        let tasks = project.split(&cases, &worker, &installed.variant, true)?;
        let identity = requests::node::identity(&project.home, &stored)?;
        let node = Node::load(identity, settings, tasks, &stored, worker.log.meter())?;
        Ok(Self { project, node, worker, store })
    }

    pub fn longest_round(&self) -> std::time::Duration {
        self.node.longest_round()
    }

    /// Runs with no network, and tells each decision as it is made.
    pub fn alone(mut self) -> Result<Node> {
        if self.node.is_evolving() {
            note("resuming");
        }
        let bar = progress(self.project.settings(Goal::Evolve, None).budget.rollouts, "rollouts");
        let (mut told, first) = (self.node.history().next_record(), self.node.meter());
        let shown = bar.clone();
        self.worker.on_rollout = Box::new(move || shown.tick());
        let tell = |node: &Node| {
            bar.set_position(node.meter() - first);
            for (_, record) in node
                .history()
                .records_from(told)
                .filter(|(_, record)| record.action != node::Action::Verdict)
            {
                let ids: Vec<_> = record.adaptations.iter().map(|one| one.id().short()).collect();
                let action = protocol::text_of(&serde_json::json!(record.action)).to_string();
                bar.suspend(|| match (record.action, ids.as_slice()) {
                    (node::Action::Base, _) => note(&record.text),
                    (_, []) => note(format!("{action}: {}", record.text)),
                    (_, [id]) => note(format!("{action} {id}: {}", record.text)),
                    _ => note(format!(
                        "{action} {}: {}",
                        count(ids.len(), "adaptation"),
                        record.text
                    )),
                });
            }
            told = node.history().next_record();
        };
        let ran = self.run(Driver::new(None)?, None, tell);
        bar.finish_and_clear();
        ran
    }

    /// Runs until the node is finished or a signal comes. Commands can reach it meanwhile.
    pub fn run(
        mut self,
        driver: Driver<Node>,
        metrics: Option<&str>,
        watch: impl FnMut(&Node),
    ) -> Result<Node> {
        let (handle, shell, folder) =
            (driver.handle(), self.worker.shell.clone(), self.project.home.folder.clone());
        on_signal(move || handle.stop())?;
        let answer = move |node: &mut Node, store: &Store, request, out: &mut node::Out| {
            requests::node::answer(node, store, request, out, &folder, true)
        };
        let _socket = requests::serve(&self.project.home, &driver, metrics, answer)?;
        driver.run(
            &mut self.node,
            &mut self.store,
            |job| self.worker.work(job),
            || shell.stop().request(),
            watch,
        )?;
        match self.node.failure() {
            Some(problem) => Err(Failure::running(problem)),
            None => Ok(self.node),
        }
    }
}
