//! The programs that teams run their harnesses in, and the files that each of them reads.
//!
//! A harness keeps the paths that it was imported with. [`workspace`] and [`plugin`] sort its files
//! into parts, keep what the host reads already, translate the rest, and note what cannot be.

mod guard;
mod hooks;
mod inert;
mod instructions;
mod layout;
mod lint;
mod mcp;
mod parts;
mod plugin;
mod references;
mod skill;
mod standing;
mod translate;
mod workspace;

use std::{fmt, str::FromStr};

pub use guard::{for_installers, guarded, of_team};
pub use instructions::joined as all_instructions;
pub use layout::Layout;
pub use lint::{lint, unreadable_skills};
pub(crate) use parts::{PACKAGING, is_of_a_host, is_paper};
pub use parts::{Skill, instruction_files, is_instructions, is_same_skill, skills};
pub use plugin::{Package, installable, marketplace, plugin};
pub(crate) use references::{beside, imports, links_out};
pub use skill::as_prose;
pub use workspace::{is_source_of, workspace};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Host {
    ClaudeCode,
    Codex,
    Pi,
    Hermes,
}

impl Host {
    pub const ALL: [Self; 4] = [Self::ClaudeCode, Self::Codex, Self::Pi, Self::Hermes];
    pub const NAMES: [&str; 4] = ["claude-code", "codex", "pi", "hermes"];

    /// The folder that only this host reads.
    fn folder(self) -> &'static str {
        [".claude/", ".codex/", ".pi/", ".hermes/"][self as usize]
    }

    /// The folder of a plugin's manifest.
    fn packaging(self) -> Option<&'static str> {
        [Some(".claude-plugin/"), Some(".codex-plugin/"), None, None][self as usize]
    }

    /// The keys of a skill's front matter that it knows, beyond the specification's.
    fn skill_keys(self) -> &'static [&'static str] {
        match self {
            Self::ClaudeCode => &[
                "argument-hint",
                "arguments",
                "disable-model-invocation",
                "user-invocable",
                "model",
                "effort",
                "context",
                "agent",
                "hooks",
                "paths",
                "shell",
            ],
            Self::Codex => &[],
            Self::Pi => &["disable-model-invocation"],
            Self::Hermes => &["version", "platforms"],
        }
    }

    /// The instruction files that it reads. The first is the one to write.
    pub fn instructions(self) -> &'static [&'static str] {
        match self {
            Self::ClaudeCode => &["CLAUDE.md", ".claude/CLAUDE.md"],
            Self::Codex => &["AGENTS.md", "AGENTS.override.md"],
            Self::Pi => &["AGENTS.md", "CLAUDE.md"],
            Self::Hermes => {
                &["AGENTS.md", ".hermes.md", "AGENTS.override.md", "CLAUDE.md", ".cursorrules"]
            }
        }
    }

    /// The folders that it reads skills from. The first is the one to write.
    pub fn skills(self) -> &'static [&'static str] {
        match self {
            Self::ClaudeCode => &[".claude/skills/"],
            Self::Codex => &[".agents/skills/", ".codex/skills/"],
            Self::Pi => &[".pi/skills/", ".agents/skills/"],
            Self::Hermes => &[".hermes/skills/", ".agents/skills/"],
        }
    }

    fn commands(self) -> Option<&'static str> {
        [Some(".claude/commands/"), None, Some(".pi/prompts/"), None][self as usize]
    }

    /// The file that it reads MCP servers from.
    pub fn mcp(self) -> Option<&'static str> {
        [Some(".mcp.json"), Some(".codex/config.toml"), None, Some(".hermes/config.yaml")]
            [self as usize]
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::NAMES[*self as usize])
    }
}

impl FromStr for Host {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        crate::input::named(name, &Self::ALL).map_err(|unknown| unknown.to_string())
    }
}
