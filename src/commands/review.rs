use std::path::Path;

use protocol::Remark;

use super::output::Output;
use crate::{
    error::Result,
    requests::{Done, Request},
    views,
};

/// Show what waits for your word, with its diff and evidence, and decide on it
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  evolvenet review\n  evolvenet review approve 4f2a9c")]
pub struct Review {
    #[command(subcommand)]
    decision: Option<Decision>,
}

#[derive(clap::Subcommand)]
enum Decision {
    /// Let adaptations or a new base be run or sent; on an aggregator, release the waiting version
    #[command(after_help = "Example:\n  evolvenet review approve 4f2a9c")]
    Approve(Ids),
    /// Keep adaptations or a new base out for this team; on an aggregator, turn the waiting version down
    #[command(alias = "reject")]
    #[command(after_help = "Example:\n  evolvenet review veto 4f2a9c")]
    Veto(Ids),
    /// Take back a veto, or the revert of an adaptation on a node; this approves nothing
    #[command(after_help = "Example:\n  evolvenet review undo 4f2a9c")]
    Undo(Ids),
    /// Comment on an adaptation, on the board that all members share
    #[command(after_help = "Example:\n  evolvenet review comment 4f2a9c \"this breaks refunds\"")]
    Comment { id: String, text: String },
    /// Put a label on an adaptation, on the board
    #[command(after_help = "Example:\n  evolvenet review label 4f2a9c risky")]
    Label {
        id: String,
        label: String,
        /// Take this team's label off again
        #[arg(long)]
        remove: bool,
    },
    /// Install no version after this one
    #[command(after_help = "Example:\n  evolvenet review pin v3")]
    Pin {
        #[arg(value_parser = super::values::version)]
        version: u64,
    },
    /// Follow the network again
    #[command(after_help = "Example:\n  evolvenet review unpin")]
    Unpin,
    /// Preview all that the next offer would send
    #[command(after_help = "Example:\n  evolvenet review outgoing")]
    Outgoing,
}

#[derive(clap::Args)]
struct Ids {
    /// The start of each id, as `evolvenet review` prints it
    id: Vec<String>,
}

impl Ids {
    fn joined(self) -> Option<String> {
        (!self.id.is_empty()).then(|| self.id.join(","))
    }
}

impl Review {
    pub fn run(self, folder: &Path) -> Result<Output> {
        let request = match self.decision {
            None => return Output::ask::<views::Review>(folder, Request::Review),
            Some(Decision::Approve(ids)) => Request::Approve(ids.joined()),
            Some(Decision::Veto(ids)) => Request::Veto(ids.joined()),
            Some(Decision::Undo(ids)) => Request::UndoVeto(ids.joined()),
            Some(Decision::Pin { version }) => Request::Pin(Some(version)),
            Some(Decision::Comment { id, text }) => Request::Remark(id, Remark::Comment(text)),
            Some(Decision::Label { id, label, remove: false }) => {
                Request::Remark(id, Remark::Label(label))
            }
            Some(Decision::Label { id, label, remove: true }) => {
                Request::Remark(id, Remark::Unlabel(label))
            }
            Some(Decision::Unpin) => Request::Pin(None),
            Some(Decision::Outgoing) => {
                return Output::ask::<views::Outgoing>(folder, Request::Outgoing);
            }
        };
        Output::ask::<Done>(folder, request)
    }
}
