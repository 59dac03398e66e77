//! The mistakes that a scenario file can have.

use super::{Draw, Misbehaviour, Scenario, Transport, WorkloadKind};
use crate::Faults;
use harness::input::{Mistake, suggest};
use protocol::Roster;
use std::{collections::BTreeSet, path::Path};

const MAX_ROUNDS: u64 = 1000;
const MAX_TEAMS: usize = 1000;
const MAX_BUDGET: u64 = 1_000_000;
const MAX_DRAW: usize = 10_000;

impl Scenario {
    pub(super) fn validate(&self) -> Result<(), Mistake> {
        let require = |holds: bool, key: &str, problem: &str, fix: &str| {
            holds.then_some(()).ok_or_else(|| self.mistake(key, problem, fix))
        };
        require(
            (1..=MAX_ROUNDS).contains(&self.rounds),
            "rounds",
            "`rounds` is out of range",
            &format!("use 1 to {MAX_ROUNDS}"),
        )?;
        require(
            !self.strategies.is_empty(),
            "strategies",
            "no strategy is listed",
            "list some, or remove the key to run all",
        )?;
        require(
            !self.sources.is_empty(),
            "source",
            "there is no source of tasks",
            "add a [[source]] with `name`, `tasks` and `teams`",
        )?;
        require(
            self.proposals.is_none_or(|proposals| (1..=100).contains(&proposals)),
            "proposals",
            "`proposals` is out of range",
            "use 1 to 100",
        )?;
        require(
            self.budget.is_none_or(|budget| (1..=MAX_BUDGET).contains(&budget)),
            "budget",
            "`budget` is out of range",
            &format!("use 1 to {MAX_BUDGET} rollouts"),
        )?;
        let own = self
            .conduct
            .iter()
            .enumerate()
            .filter_map(|(at, conduct)| Some((format!("team.{at}.draw"), conduct.draw?)));
        for (table, Draw { visible, hidden, held_out, home }) in
            own.chain([("draw".into(), self.draw)])
        {
            for (name, size) in [("visible", visible), ("hidden", hidden), ("held_out", held_out)] {
                require(
                    (1..=MAX_DRAW).contains(&size),
                    &format!("{table}.{name}"),
                    &format!("`{name}` is out of range"),
                    &format!("use 1 to {MAX_DRAW}"),
                )?;
            }
            require(
                (0.0..=1.0).contains(&home),
                &format!("{table}.home"),
                "`home` is not a share",
                "use a number from 0 to 1",
            )?;
        }
        if let Some(name) = self.faults.out_of_range() {
            require(
                false,
                &format!("faults.{name}"),
                &format!("`{name}` is out of range"),
                "use a chance from 0 to 0.5",
            )?;
        }
        let (mut names, mut teams) = (BTreeSet::new(), 0usize);
        for (at, source) in self.sources.iter().enumerate() {
            let key = |name: &str| format!("source.{at}.{name}");
            teams = teams.saturating_add(source.teams);
            require(
                source.teams > 0,
                &key("teams"),
                "a source needs at least one team",
                "set `teams` to 1 or more",
            )?;
            require(
                teams <= MAX_TEAMS,
                &key("teams"),
                &format!("a scenario is limited to {MAX_TEAMS} teams"),
                "use fewer",
            )?;
            require(
                matches!(self.workload, WorkloadKind::Coins | WorkloadKind::Costly)
                    || source.tasks != Path::new(""),
                &key("tasks"),
                "`tasks` is missing",
                "add `tasks`",
            )?;
            let is_name = Roster::is_team_name(&format!("{}-{MAX_TEAMS}", source.name));
            require(
                is_name,
                &key("name"),
                "this cannot start a team's name",
                "use up to 59 letters, digits, `-`, `_` and `.`",
            )?;
            require(
                names.insert(&source.name),
                &key("name"),
                &format!("duplicate source `{}`", source.name),
                "give each source its own name",
            )?;
        }
        let known: Vec<_> = self.team_names().collect();
        for (at, edit) in self.coins.edits.iter().enumerate() {
            let key = format!("coins.edit.{at}");
            require(
                Roster::is_team_name(&edit.name),
                &key,
                "this edit has no plain `name`",
                "use letters, digits and `-`",
            )?;
            for team in edit.by.iter().chain(edit.teams.keys()) {
                require(
                    known.contains(team),
                    &key,
                    &format!("there is no team `{team}`"),
                    "name one as SOURCE-NUMBER",
                )?;
            }
        }
        for (at, conduct) in self.conduct.iter().enumerate() {
            let key = |name: &str| format!("team.{at}.{name}");
            let fix = suggest(&conduct.name, &known.iter().map(String::as_str).collect::<Vec<_>>());
            require(
                known.contains(&conduct.name),
                &key("name"),
                &format!("there is no team `{}`", conduct.name),
                &fix,
            )?;
            require(
                self.conduct[..at].iter().all(|other| other.name != conduct.name),
                &key("name"),
                "this team is described twice",
                "merge the two",
            )?;
            for (name, round) in [
                ("joins", Some(conduct.joins)),
                ("leaves", conduct.leaves),
                ("drifts", conduct.drifts),
            ] {
                require(
                    round.is_none_or(|round| round <= self.rounds),
                    &key(name),
                    &format!("`{name}` is after the last round"),
                    "use an earlier round",
                )?;
            }
            let is_routing =
                matches!(self.workload, WorkloadKind::Routing | WorkloadKind::ToolChoice);
            require(
                is_routing
                    || conduct.drifts.is_none()
                        && conduct.misbehaviour != Some(Misbehaviour::WrongLabels),
                &key("name"),
                "drift and wrong labels need domains and tools",
                "use the workload `routing` or `tool-choice`",
            )?;
            require(
                conduct.leaves.is_none_or(|round| round > conduct.joins.max(1)),
                &key("leaves"),
                "it leaves before it has taken part",
                "use a later round",
            )?;
        }
        self.refuse_node_keys()?;
        let passing = self
            .conduct
            .iter()
            .filter(|conduct| conduct.joins > 1 || conduct.leaves.is_some())
            .count();
        require(
            passing < teams,
            "team",
            "no team takes part in every round",
            "let at least one stay",
        )
    }

    /// The tools' tables are a project's, but a scenario decides by itself how its nodes run.
    fn refuse_node_keys(&self) -> Result<(), Mistake> {
        let own =
            self.conduct.iter().enumerate().map(|(at, team)| {
                (format!("team.{at}."), team.agent.as_ref(), team.evolver.as_ref())
            });
        for (table, agent, evolver) in
            own.chain([(String::new(), Some(&self.agent), Some(&self.evolver))])
        {
            let given = [
                ("agent.jobs", agent.is_some_and(|agent| agent.jobs.is_some())),
                ("agent.deterministic", agent.is_some_and(|agent| agent.deterministic)),
                ("agent.artifacts", agent.is_some_and(|agent| !agent.artifacts.is_empty())),
                ("evolver.batch", evolver.is_some_and(|evolver| evolver.batch.is_some())),
                (
                    "evolver.allow_executable",
                    evolver.is_some_and(|evolver| evolver.allow_executable),
                ),
            ];
            if let Some((key, _)) = given.into_iter().find(|(_, is_given)| *is_given) {
                let problem = format!("`{key}` has no effect in a scenario");
                let fix = if key == "agent.jobs" { "use `sim --jobs N`" } else { "remove it" };
                return Err(self.mistake(&format!("{table}{key}"), problem, fix));
            }
        }
        Ok(())
    }

    /// Refuses what only a virtual network can stage.
    pub fn check_transport(&self) -> Result<(), Mistake> {
        let staged = self.conduct.iter().any(|conduct| {
            conduct.joins > 1 || conduct.leaves.is_some() || conduct.drifts.is_some()
        });
        if self.transport == Transport::Libp2p && (staged || self.faults != Faults::default()) {
            let key = if staged { "team" } else { "faults" };
            return Err(self.mistake(
                key,
                "faults, joins, departures and drift need the virtual clock",
                "use the transport `memory`",
            ));
        }
        Ok(())
    }
}
