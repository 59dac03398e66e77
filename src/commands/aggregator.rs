use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use aggregator::{Schedule, Settings};
use harness::input::{Mistake, duration};
use net::Address;

use super::{
    output::Output,
    terminal::{Terminal, note},
};
use crate::{
    error::{Error, Result},
    operations::network,
    packed::Packed,
    requests::{Done, Request, aggregator::ask},
    state::{Home, Role},
    views::Status,
};

/// Start and run a network's aggregator, which combines the teams' adaptations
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
        #[arg(long, value_name = "TIME", value_parser = duration::read, default_value = "7d")]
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
    #[arg(long, value_name = "TIME", value_parser = duration::read)]
    deadline: Option<Duration>,
    /// How long a member that is not connected is still waited for
    #[arg(long, value_name = "TIME", value_parser = duration::read, default_value = "10s")]
    grace: Duration,
    /// Open rounds this far apart [default: one after another, with growing pauses while nothing is offered]
    #[arg(long, value_name = "TIME", value_parser = duration::read)]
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
        let home = &Home::new(folder, Role::Aggregator);
        let read = |harness: PathBuf| {
            let imported = harness::import::read(&super::values::beside(folder, &harness))?;
            imported.notes().iter().for_each(note);
            if imported.is_code_base && imported.harness.files().len() == 0 {
                let fix = "name the folder that holds the harness";
                return Err(Mistake::new(
                    &harness,
                    "this is a code base with no harness in it",
                    fix,
                )
                .into());
            }
            Ok::<_, Error>(imported.harness)
        };
        let order = |request| Output::of_reply::<Done>(home, request, |request| ask(home, request));
        match self {
            Self::Init { harness } => Ok(Output::of(&network::found(home, read(harness)?)?)),
            Self::Invite { team, addr, expires } => {
                Ok(Output::of(&network::invite(home, team, addr, expires)?))
            }
            Self::Run(run) => run.run(home),
            Self::Merge(merge) => merge.run(home),
            Self::Round => order(Request::Round),
            Self::Publish { harness } => order(Request::Rebase(Packed(read(harness)?))),
            Self::Revoke { team } => order(Request::Revoke(team)),
            Self::RotateKey => Ok(Output::of(&network::rotate_key(home)?)),
            Self::Status => {
                Output::of_reply::<Status>(home, Request::Status, |request| ask(home, request))
            }
        }
    }
}

impl Run {
    fn run(self, home: &Home) -> Result<Output> {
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
        let (metrics, terminal) = (self.metrics.as_deref(), Terminal::default());
        Ok(Output::of(&network::run(home, &settings, &self.listen, metrics, &terminal, drop)?))
    }
}
