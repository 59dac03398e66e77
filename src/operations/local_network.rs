//! `network run`: several teams and their aggregator in one process, over loopback.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, Mutex, mpsc},
    time::Duration,
};

use aggregator::{Schedule, Settings};
use net::Address;
use node::{Goal, lock};
use protocol::{Roster, TEAM};
use serde_json::{Value, json};

use super::{
    network,
    serve::{Serving, serve},
};
use crate::{
    error::{Error, Result},
    observer::Observer,
    project::Project,
    requests::{Done, Installed, Request, aggregator::ask},
    state::Home,
    text::{Report, table, with_adaptations},
    views::Status,
};

const LOOPBACK: &str = "127.0.0.1:0";
const INVITE_TIME: Duration = Duration::from_secs(3600);

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("{one} and {other} are both the team {0}; give each its own `team` under [tags]", one = .1.display(), other = .2.display())]
    SameTeam(String, PathBuf, PathBuf),
    #[error("the name of {} cannot be a team's; set `team` under [tags] there", .0.display())]
    NoName(PathBuf),
    #[error("round {0} is over already; leave out --rounds for one more, or name a later one")]
    Over(u64),
    #[error("the thread of {0} crashed")]
    Crashed(String),
}

type Stop = Box<dyn FnOnce() + Send>;

/// What ends each member. `None` once they have been ended.
struct Stops(Mutex<Option<Vec<Stop>>>);

impl Stops {
    fn stop_all(&self) {
        let stops = lock(&self.0).take();
        stops.into_iter().flatten().for_each(|stop| stop());
    }
}

/// One member's observer, which passes its notes on under its name.
struct Member {
    name: String,
    stops: Arc<Stops>,
    observer: Arc<dyn Observer>,
}

impl Observer for Member {
    fn note(&self, text: &str) {
        self.observer.note(&format!("{}: {text}", self.name));
    }

    fn stoppable(&self, stop: Stop) {
        match &mut *lock(&self.stops.0) {
            Some(stops) => stops.push(stop),
            None => stop(),
        }
    }
}

pub struct Ran {
    aggregator: Status,
    teams: BTreeMap<String, Status>,
}

/// The projects by their teams' names, in the order given. A project that has joined keeps its
/// name. Another has that of its tags, or of its folder if that is not its alone.
fn named(projects: Vec<Project>) -> Result<Vec<(String, Project)>> {
    let tags: Vec<_> =
        projects.iter().map(|project| project.config.tags.get(TEAM).cloned()).collect();
    let mut teams = Vec::<(String, Project)>::new();
    for (project, tag) in projects.into_iter().zip(&tags) {
        let own = tag.clone().filter(|_| tags.iter().filter(|other| *other == tag).count() == 1);
        let folder =
            || project.folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let name = Installed::minding_folder(&project)?
            .team
            .or(own)
            .unwrap_or_else(folder)
            .replace(' ', "-");
        if let Some((_, other)) = teams.iter().find(|(known, _)| *known == name) {
            return Err(Error::input(Problem::SameTeam(
                name,
                other.folder.clone(),
                project.folder,
            )));
        } else if !Roster::is_team_name(&name) {
            return Err(Error::input(Problem::NoName(project.folder)));
        }
        teams.push((name, project));
    }
    Ok(teams)
}

/// Founds the network on the first team's harness, unless it exists. Returns its last round.
fn found(home: &Home, teams: &[(String, Project)], observer: &dyn Observer) -> Result<u64> {
    if let Some((first, project)) = teams.first().filter(|_| !home.exists()) {
        let base = Installed::of(project)?.variant.base.clone();
        network::found(home, (*base).clone())?;
        for (name, project) in teams {
            if Installed::of(project)?.variant.base != base {
                observer.note(&format!(
                    "note: the network starts from the harness of {first}, and {name}'s is another; \
                     its folder stays as it is until `evolvenet deploy`"
                ));
            }
        }
    }
    // After a restore of the aggregator, only the teams know of the later rounds.
    let of_teams =
        teams.iter().map(|(_, project)| crate::requests::node::ask(project, Request::Status));
    let all: Vec<Status> = of_teams.chain([ask(home, Request::Status)]).collect::<Result<_>>()?;
    Ok(all.into_iter().filter_map(|status| Some(status.network?.round)).max().unwrap_or(0))
}

/// Runs until round `rounds` is over, or else the next one. `home` is the aggregator's.
pub fn run(
    home: &Home,
    folders: &[PathBuf],
    rounds: Option<u64>,
    observer: Arc<dyn Observer>,
) -> Result<Ran> {
    let teams = named(folders.iter().map(Project::open).collect::<Result<_>>()?)?;
    // Mistakes in any project come to light before a rollout is paid for.
    for (name, project) in &teams {
        project.equip(Goal::Rest, Some(name))?;
    }
    let last = found(home, &teams, &*observer)?;
    let rounds = Some(rounds.unwrap_or(last + 1));
    if let Some(over) = rounds.filter(|rounds| *rounds < last) {
        return Err(Error::input(Problem::Over(over)));
    }
    let settings = Settings {
        quorum: Some(teams.len()),
        follows_plans: true,
        schedule: Schedule::Every(Duration::from_secs(1)),
        rounds,
        ..Settings::default()
    };
    let stops = Arc::new(Stops(Mutex::new(Some(Vec::new()))));
    let member =
        |name: &str| Member { name: name.into(), stops: stops.clone(), observer: observer.clone() };
    let all = stops.clone();
    observer.stoppable(Box::new(move || all.stop_all()));
    // One member that fails would leave the others waiting for it.
    let fail = |name: &str, error: Error| {
        observer.note(&format!("{name} cannot go on, so all are stopped"));
        stops.stop_all();
        error
    };
    let listen: [Address; 1] = [LOOPBACK.parse().map_err(Error::failed)?];

    let ran = std::thread::scope(|scope| {
        let (ready, address) = mpsc::channel();
        let aggregator = scope.spawn(|| {
            let _span = tracing::info_span!("aggregator").entered();
            let on_ready = move |address| drop(ready.send(address));
            network::run(home, &settings, &listen, None, &member("aggregator"), on_ready)
                .map_err(|error| fail("the aggregator", error))
        });
        let address: Option<Address> = address.recv().ok();
        let node = |name: &str, project: Project, address: Address| {
            let _span = tracing::info_span!("team", name).entered();
            let invite = match network::invite(home, name.into(), address, INVITE_TIME)? {
                Done::Invited { invite, .. } => Some(invite),
                _ => None,
            };
            serve(
                &project.with_observer(member(name)),
                Serving { invite, rounds, ..Serving::default() },
            )
        };
        let spawn = |(name, project): (String, Project)| {
            let (own, address) = (name.clone(), address.clone()?);
            let run = move || node(&own, project, address).map_err(|error| fail(&own, error));
            Some((name, scope.spawn(run)))
        };
        let nodes: Vec<_> = teams.into_iter().filter_map(spawn).collect();
        let crashed = |name: &str| fail(name, Error::failed(Problem::Crashed(name.into())));
        let ended = |(name, node): (String, std::thread::ScopedJoinHandle<Result<Status>>)| {
            let status = node.join().unwrap_or_else(|_| Err(crashed(&name)));
            status.map(|status| (name, status))
        };
        let teams: Vec<_> = nodes.into_iter().map(ended).collect();
        let aggregator = aggregator.join().unwrap_or_else(|_| Err(crashed("the aggregator")))?;
        Ok::<_, Error>(Ran { aggregator, teams: teams.into_iter().collect::<Result<_>>()? })
    })?;
    if lock(&stops.0).is_none() { Err(Error::Interrupted) } else { Ok(ran) }
}

impl Report for Ran {
    fn text(&self) -> String {
        let Status { version, adaptations, network, .. } = &self.aggregator;
        let round = network.as_ref().map_or(0, |network| network.round);
        let row = |(team, status): (&String, &Status)| {
            vec![
                team.clone(),
                status.version.to_string(),
                status.adaptations.to_string(),
                status.waiting.to_string(),
            ]
        };
        format!(
            "After round {round}, the network has version {version}, {}.\n\n{}\n\
             `evolvenet log` says what became of each offer. For a team, use -C PROJECT with `status`, \
             `review` or `deploy`.",
            with_adaptations(*adaptations),
            table(
                &["team", "version", "adaptations", "waiting for approval"],
                self.teams.iter().map(row),
                1
            )
        )
    }

    fn json(&self) -> Value {
        let teams = self.teams.iter().map(|(team, status)| (team.clone(), status.json()));
        json!({
            "version": self.aggregator.version,
            "hash": self.aggregator.hash,
            "aggregator": self.aggregator.json(),
            "teams": Value::from_iter(teams),
        })
    }
}
