//! `convert`: writing the current version as a host's plugin.

use std::path::{Path, PathBuf};

use harness::hosts::{self, Host, Package};
use protocol::{Harness, Manifest, Syntax, Tags};

use super::deploy::Deployed;
use crate::{
    error::{Result, cannot},
    project::{Project, deployment::Deployment},
    requests::Installed,
};

/// The host's own command that installs the plugin `name` from `folder`.
fn install_command(host: Host, name: &str, folder: &Path) -> String {
    let folder = folder.to_string_lossy();
    let quoted = |text: &str| shlex::try_quote(text).unwrap_or_default().into_owned();
    match host {
        Host::ClaudeCode => {
            format!("claude plugin install {name} --marketplace {}", quoted(&folder))
        }
        Host::Codex => {
            let source = serde_json::json!(folder);
            let market = format!("marketplaces.{name}={{source_type=\"local\",source={source}}}");
            format!("codex plugin add {name}@{name} -c {}", quoted(&market))
        }
        Host::Pi => format!("pi install {}", quoted(&folder)),
        // It installs from Git repositories only.
        Host::Hermes => {
            format!(
                "mkdir -p ~/.hermes/plugins && ln -sfnT {} ~/.hermes/plugins/{name} && hermes plugins enable {name}",
                quoted(&folder)
            )
        }
    }
}

/// Writes the current version as a host's plugin. Its `name` is by default that of the project folder.
pub fn convert(
    project: &Project,
    host: Host,
    to: PathBuf,
    name: Option<String>,
    tags: Tags,
    force: bool,
) -> Result<Deployed> {
    let installed = Installed::minding_folder(project)?;
    let (variant, tags) =
        (&installed.variant, installed.tags(project).into_iter().chain(tags).collect());
    let name = name
        .unwrap_or_else(|| project.folder.file_name().unwrap_or_default().to_string_lossy().into());
    let own = variant
        .base
        .text(".claude-plugin/plugin.json")
        .and_then(|json| Syntax::Json.read(json).ok());
    let goal =
        Some(Manifest::of(&variant.base).unwrap_or_default().goal).filter(|goal| !goal.is_empty());
    let about = goal.or_else(|| Some(own?["description"].as_str()?.to_owned()));
    let package = Package::new(&name, installed.version, &about.unwrap_or_default());
    let guarded = variant.guarded(&tags);
    let guarded = hosts::for_installers(&variant.base, guarded);
    let plugin = hosts::installable(&guarded.files, host, &package);
    let mut deployment = Deployment::open(&project.home, &to, &variant.entries)?;
    let changes = deployment.deploy(&plugin.files, &Harness::default(), force)?;
    let notes = [guarded.notes, plugin.notes, hosts::lint(&plugin.files, host)].concat();
    let folder = to.canonicalize().map_err(cannot("find", &to))?;
    let install = Some(install_command(host, package.name(), &folder));
    Ok(Deployed { install, ..Deployed::new(&installed, to, changes, notes) })
}
