//! What waits for the owner's approval.

use protocol::{Adaptation, Entry, Evidence};
use serde::{Deserialize, Serialize};

use super::{Node, Share, Sharing};

/// What approval would let an adaptation do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Permission {
    Run,
    Send,
}

impl Permission {
    fn name(self) -> &'static str {
        match self {
            Self::Run => "run",
            Self::Send => "send",
        }
    }
}

/// An adaptation that needs the owner's word.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Approval {
    pub adaptation: Adaptation,
    pub authors: Vec<String>,
    pub to: Permission,
    pub why: String,
    pub evidence: Option<Evidence>,
}

/// An [`Approval`], with its permission as a word.
pub struct Waiting {
    pub adaptation: Adaptation,
    pub authors: Vec<String>,
    /// What approval would let it do: `run` or `send`.
    pub to: &'static str,
    pub why: String,
    pub evidence: Option<Evidence>,
}

impl Node {
    /// The adaptations that need the owner's word.
    pub fn approvals(&self) -> Vec<Approval> {
        let mut all = Vec::new();
        let mut add = |entry: &Entry, to, why: &str, evidence: Option<&Evidence>| {
            let (adaptation, authors) =
                (entry.adaptation.clone(), entry.authors.iter().cloned().collect());
            all.push(Approval {
                adaptation,
                authors,
                to,
                why: why.to_owned(),
                evidence: evidence.cloned(),
            });
        };
        for (pending, why) in self.local.waiting() {
            pending.locals.iter().for_each(|local| add(&local.entry, Permission::Run, why, None));
        }
        let mut entries = self.installed.entries().to_vec();
        if let Some(replica) = self.replica()
            && let Some(trial) = replica
                .call()
                .filter(|call| call.round > replica.last_round())
                .and_then(|call| call.ask.candidate())
        {
            entries.extend(
                trial
                    .added
                    .iter()
                    .filter(|entry| !self.installed.overlay.left_out.contains_key(&entry.id()))
                    .cloned(),
            );
        }
        let variant = self.installed.current.with(entries);
        for (id, why) in variant.unapproved(self.settings.team()) {
            variant
                .entries
                .iter()
                .find(|entry| entry.id() == id)
                .into_iter()
                .for_each(|entry| add(entry, Permission::Run, &why, None));
        }
        for bundle in self
            .installed
            .overlay
            .bundles
            .iter()
            .filter(|_| self.installed.follows_network && self.settings.share != Share::Never)
        {
            for local in &bundle.locals {
                match &local.sharing {
                    Sharing::Private(why) => {
                        add(&local.entry, Permission::Send, why, Some(&bundle.evidence))
                    }
                    Sharing::Ready { approved: false } if self.settings.share == Share::Hold => {
                        add(
                            &local.entry,
                            Permission::Send,
                            "this node holds what it would send",
                            Some(&bundle.evidence),
                        );
                    }
                    _ => {}
                }
            }
        }
        all
    }

    #[deprecated(note = "use `approvals`")]
    pub fn waiting(&self) -> Vec<Waiting> {
        let in_words = |Approval { adaptation, authors, to, why, evidence }| Waiting {
            adaptation,
            authors,
            to: to.name(),
            why,
            evidence,
        };
        self.approvals().into_iter().map(in_words).collect()
    }
}
