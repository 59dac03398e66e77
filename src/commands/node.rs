use std::{path::Path, time::Duration};

use harness::input::duration;
use net::Address;

use super::{output::Output, terminal::open};
use crate::{
    error::Result,
    operations::serve::{Serving, serve},
};

/// Take part in a network as one team
#[derive(clap::Subcommand)]
pub enum Node {
    /// Evolve in each round, try the other teams' adaptations, and install new versions
    #[command(after_help = "Examples:\n  evolvenet node run --join INVITE\n  evolvenet node run \
                            --once --time-limit 20m")]
    Run {
        /// The line that `aggregator invite` printed; needed once
        #[arg(long, value_name = "INVITE", env = "EVOLVENET_INVITE", hide_env_values = true)]
        join: Option<String>,
        /// Let other members connect here: HOST:PORT or quic://HOST:PORT; may be repeated
        #[arg(long, value_name = "HOST:PORT")]
        listen: Vec<Address>,
        /// The address that they should dial, if it is not the first --listen
        #[arg(long, value_name = "HOST:PORT", requires = "listen")]
        advertise: Option<Address>,
        /// Exit once the result of this round is installed
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
        rounds: Option<u64>,
        /// Do what is pending, and exit
        #[arg(long)]
        once: bool,
        /// With --once, exit after this long at the latest [default: as long as a round's rollouts
        /// may take, or 15m if no member can be reached]
        #[arg(long, value_name = "TIME", value_parser = duration::read)]
        time_limit: Option<Duration>,
        /// Serve Prometheus metrics here
        #[arg(long, value_name = "HOST:PORT")]
        metrics: Option<String>,
    },
}

impl Node {
    pub fn run(self, folder: &Path) -> Result<Output> {
        let Self::Run { join: invite, listen, advertise, rounds, once, time_limit, metrics } = self;
        let serving = Serving { invite, listen, advertise, rounds, once, time_limit, metrics };
        Ok(Output::of(&serve(&open(folder)?, serving)?))
    }
}
