use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use aggregator::{Schedule, Settings};
use harness::input::duration;
use net::{Address, Driver};
use serde_json::json;

use crate::{
    failure::{Failure, Result},
    output::{Output, count, note},
    requests::{
        self, Request,
        aggregator::{NEXT_KEY, Out, answer, ask, load, require},
        pack, status,
    },
    signals::on_signal,
    state::{Home, KEY, Role},
};

/// Found and run a network
#[derive(clap::Subcommand)]
pub enum Aggregator {
    /// Found a network, with this harness as version 0
    #[command(after_help = "Example:\n  evolvenet aggregator init --harness ./harness")]
    Init {
        #[arg(long, value_name = "DIR")]
        harness: PathBuf,
    },
    /// Print a one-time invite for a team. If the team has a node, the one that joins replaces it
    #[command(after_help = "Example:\n  evolvenet aggregator invite --team payments --addr \
                            hub.example.org:7400")]
    Invite {
        #[arg(long, value_name = "NAME")]
        team: String,
        /// Where that team's node can reach the aggregator
        #[arg(long, value_name = "HOST:PORT")]
        addr: Address,
        /// How long the invite can be used
        #[arg(long, value_name = "TIME", value_parser = duration::parse, default_value = "7d")]
        expires: Duration,
    },
    Run(Run),
    Merge(super::merge::Merge),
    /// Open a round now
    #[command(after_help = "Example:\n  evolvenet aggregator round")]
    Round,
    /// Make this harness the base of a new version, under the adaptations that still apply
    #[command(after_help = "Example:\n  evolvenet aggregator publish --harness ./harness")]
    Publish {
        #[arg(long, value_name = "DIR")]
        harness: PathBuf,
    },
    /// Take a team off the roster, and cancel its invites
    #[command(after_help = "Example:\n  evolvenet aggregator revoke --team payments")]
    Revoke {
        #[arg(long, value_name = "NAME")]
        team: String,
    },
    /// Hand the network to a new key, which the old one vouches for; stop the aggregator first
    #[command(
        after_help = "Example:\n  evolvenet aggregator rotate-key && evolvenet backup hub.backup"
    )]
    RotateKey,
    /// Show the aggregator's state, in a folder that also holds a node
    #[command(after_help = "Example:\n  evolvenet aggregator status")]
    Status,
}

/// Run rounds, and release versions
#[derive(clap::Args)]
#[command(after_help = "Example:\n  evolvenet aggregator run --listen 0.0.0.0:7400 --every 6h")]
pub struct Run {
    /// HOST:PORT or quic://HOST:PORT; may be repeated
    #[arg(long, value_name = "HOST:PORT", required = true)]
    listen: Vec<Address>,
    /// The members that must answer [default: a majority of the teams joined or invited]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    quorum: Option<u16>,
    /// Exit once this round is over and connected nodes have its result
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    rounds: Option<u64>,
    /// The longest that a round lasts [default: an hour, or as long as the nodes' plans need]
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    deadline: Option<Duration>,
    /// How long a member that is not connected is still waited for
    #[arg(long, value_name = "TIME", value_parser = duration::parse, default_value = "10s")]
    grace: Duration,
    /// Open rounds this far apart [default: one after another, with growing pauses while nothing is offered]
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    every: Option<Duration>,
    /// Open a round only on `aggregator round`
    #[arg(long, conflicts_with = "every")]
    on_demand: bool,
    /// Hold each release for `evolvenet review`
    #[arg(long)]
    require_approval: bool,
    /// Serve Prometheus metrics here
    #[arg(long, value_name = "HOST:PORT")]
    metrics: Option<String>,
}

impl Aggregator {
    pub fn run(self, folder: &Path) -> Result<Output> {
        let home = Home::new(folder, Role::Aggregator);
        let read = |harness: PathBuf| {
            let imported = harness::import::read(&super::beside(folder, &harness))?;
            imported.notes().iter().for_each(note);
            Ok::<_, Failure>(imported.harness)
        };
        match self {
            Self::Init { harness } => init(&home, read(harness)?),
            Self::Invite { addr, .. } if addr.port == 0 || !addr.is_dialable() => {
                Err(Failure::input(format!(
                    "no node can dial {addr}; give the host name or address, and the port, by \
                     which the team reaches this machine"
                )))
            }
            Self::Invite { team, addr, expires } => {
                ask(&home, Request::Invite { team, address: addr.to_string(), valid_for: expires })
            }
            Self::Run(run) => run.run(&home),
            Self::Merge(merge) => merge.run(&home),
            Self::Round => ask(&home, Request::Round),
            Self::Publish { harness } => ask(&home, Request::Rebase(pack(&read(harness)?))),
            Self::Revoke { team } => ask(&home, Request::Revoke(team)),
            Self::RotateKey => rotate(&home),
            Self::Status => ask(&home, Request::Status),
        }
    }
}

fn init(home: &Home, base: protocol::Harness) -> Result<Output> {
    let (mut store, stored) = home.take()?;
    if !stored.0.is_empty() {
        return Err(Failure::input(
            "there is an aggregator here already; `evolvenet aggregator publish` gives it a new \
             base",
        ));
    }
    let (identity, files) = (home.new_key(KEY)?, base.files().len());
    let stored = aggregator::Aggregator::found(&identity, base, BTreeMap::new());
    store.fill(&stored)?;
    let (aggregator, _) = load(home, &stored, &Settings::default())?;
    let text = format!(
        "Founded network {}, with {} as version 0.\nNext: `evolvenet aggregator invite` for each \
         team, then `evolvenet aggregator run`.",
        aggregator.replica().network().short(),
        count(files, "file"),
    );
    Ok(Output { text, ..status::of_aggregator(&aggregator, false) })
}

fn rotate(home: &Home) -> Result<Output> {
    require(home)?;
    let (mut store, stored) = home.take()?;
    let (mut aggregator, mut out) = (load(home, &stored, &Settings::default())?.0, Out::default());
    aggregator.rotate(home.new_key(NEXT_KEY)?, &mut out);
    store.commit(&out.writes)?;
    let (_, identity) = load(home, &store.read_all()?, &Settings::default())?;
    let text = format!(
        "The aggregator's key is now {}. Open invites are cancelled, and older backups are of no \
         use: make a new one.",
        identity.id().short()
    );
    Ok(Output::new(json!({"key": identity.id()}), text))
}

impl Run {
    fn run(self, home: &Home) -> Result<Output> {
        require(home)?;
        let settings = Settings {
            quorum: self.quorum.map(usize::from),
            deadline: self.deadline.unwrap_or(Settings::default().deadline),
            follows_plans: self.deadline.is_none(),
            grace: self.grace,
            schedule: self.every.map_or(
                if self.on_demand { Schedule::OnDemand } else { Schedule::Continuous },
                Schedule::Every,
            ),
            rounds: self.rounds,
            approve_releases: self.require_approval,
            ..Settings::default()
        };
        let (mut store, stored) = home.take()?;
        let (mut aggregator, identity) = load(home, &stored, &settings)?;
        drop(stored);
        let mut driver = Driver::new(Some(&identity))?;
        let handle = driver.handle();
        on_signal(move || handle.stop())?;
        for address in &self.listen {
            let address = driver.listen(address)?;
            tracing::info!(%address, version = aggregator.version().number, "listening");
        }
        let _socket = requests::serve(
            home,
            &driver,
            self.metrics.as_deref(),
            |aggregator, store, request, out| answer(aggregator, store, request, out, true),
        )?;
        let mut halted = false;
        let watch = |aggregator: &aggregator::Aggregator| {
            let stuck = aggregator.replica().fork().is_some() || !aggregator.holds_current_key();
            if stuck && !std::mem::replace(&mut halted, true) {
                tracing::error!(
                    "HALTED: members hold records that this aggregator did not sign here; see \
                     `evolvenet status`"
                );
            }
        };
        driver.run(&mut aggregator, &mut store, |never| never, || (), watch)?;
        Ok(status::of_aggregator(&aggregator, false))
    }
}
