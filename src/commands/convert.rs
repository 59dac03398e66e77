use std::path::{Path, PathBuf};

use harness::hosts::{self, Host, Package};
use protocol::Manifest;

use crate::{
    failure::Result,
    output::Output,
    project::{Project, deployment::Deployment},
    requests::node::Installed,
};

/// Write the current version as a host's installable plugin or package
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  evolvenet convert --target claude-code --name support && claude --plugin-dir dist/claude-code"
)]
pub struct Convert {
    /// claude-code, codex, pi or hermes
    #[arg(long, value_name = "HOST")]
    target: Host,
    /// Where to write [default: dist/HOST]
    #[arg(long, alias = "out", value_name = "DIR")]
    to: Option<PathBuf>,
    /// The plugin's name [default: that of the project folder]
    #[arg(long)]
    name: Option<String>,
    /// Resolve for tasks with this tag; may be repeated
    #[arg(long, value_name = "K=V", value_parser = super::tag)]
    tag: Vec<(String, String)>,
    /// Move edits that are in the way to the state folder
    #[arg(long)]
    force: bool,
}

impl Convert {
    pub fn run(self, folder: &Path) -> Result<Output> {
        let project = Project::open(folder)?;
        let installed = Installed::minding_folder(&project)?;
        let (variant, tags) = (
            &installed.variant,
            project.tags(installed.team.as_deref()).into_iter().chain(self.tag).collect(),
        );
        let name = self.name.unwrap_or_else(|| {
            project.folder.file_name().unwrap_or_default().to_string_lossy().into()
        });
        let package = Package::new(
            &name,
            installed.version,
            &Manifest::of(&variant.base).unwrap_or_default().goal,
        );

        let guarded = hosts::guarded(&variant.base, &variant.runnable(), &tags);
        let plugin = hosts::plugin(&guarded.files, self.target, &package);
        let target = folder.join(self.to.unwrap_or_else(|| format!("dist/{}", self.target).into()));
        let changes = Deployment::open(&project.home, &target, &variant.entries)?.deploy(
            &plugin.files,
            &Default::default(),
            self.force,
        )?;
        let notes = [guarded.notes, plugin.notes, hosts::lint(&plugin.files, self.target)].concat();
        Ok(super::deploy::describe(&changes, &installed, &target, &notes))
    }
}
