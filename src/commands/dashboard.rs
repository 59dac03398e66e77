use std::{net::SocketAddr, path::Path};

use serde_json::json;

use super::{output::Output, terminal::Terminal};
use crate::{error::Result, operations::dashboard::serve};

/// Serve a live page of scores, adaptations and members, from which you can approve and veto
#[derive(clap::Args)]
#[command(after_help = "Example:\n  evolvenet dashboard --listen 127.0.0.1:7401")]
pub struct Dashboard {
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:0")]
    listen: SocketAddr,
}

impl Dashboard {
    pub fn run(self, folder: &Path, json: bool) -> Result<Output> {
        let ready = |url: &str| _ = Output::new(json!({"url": url}), url).print(json);
        serve(folder, self.listen, &Terminal::default(), ready).map(|()| Output::none())
    }
}
