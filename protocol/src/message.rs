//! Everything that members say to each other. The order of variants and fields is the wire format.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{
    Adaptation, AdaptationId, Digest, Estimates, Evidence, Harness, MemberId, Profile, Roster,
    Summary, Trial, Version, VersionId, Wave, WaveReport,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Message {
    // From the aggregator, to all.
    Roster(Arc<Roster>),
    Base(Arc<Harness>),
    Version(Arc<Version>),
    Call(Arc<Call>),
    Summary(Arc<Summary>),
    // From the aggregator, to one.
    /// The offer with this digest is on the aggregator's disk.
    Receipt(Digest),
    /// Why the request to join that has this digest is refused.
    Refusal(Digest, String),
    // From a node.
    Join(Join),
    Offer(Arc<Offer>),
    Report(Arc<Report>),
    // From any member.
    Hello(Hello),
    /// The signer's change to the review board with this number.
    Board(u32, Bytes),
    // Wire format 2: from a node, and from the aggregator to all.
    Profile(Profile),
    WaveReport(Arc<WaveReport>),
    Estimates(Arc<Estimates>),
    Withdrawn(Arc<Withdrawn>),
}

/// What the operator has reverted for good. Nodes keep it for the aggregator, and hand it back, so
/// that restoring an older backup does not undo a revert.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Withdrawn {
    /// The newest version when it was signed.
    pub version: u64,
    pub adaptations: BTreeSet<AdaptationId>,
}

/// The aggregator asks for something. Only the latest call matters.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    pub round: u64,
    /// Rises with each call, across rounds and restarts.
    pub serial: u64,
    /// The number of the version that the round is open on.
    pub version: u64,
    pub ask: Ask,
    /// In a large network, the teams that offer and try in this round. None means all.
    pub panel: BTreeSet<String>,
}

impl Call {
    pub fn asks(&self, team: &str) -> bool {
        self.panel.is_empty() || self.panel.contains(team)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Ask {
    Offers,
    Trial(Trial),
    /// Wire format 2.
    Wave(Wave),
}

impl Ask {
    /// The candidate that it is about, if any.
    pub fn candidate(&self) -> Option<&Trial> {
        match self {
            Self::Offers => None,
            Self::Trial(candidate) | Self::Wave(Wave { candidate, .. }) => Some(candidate),
        }
    }
}

/// A node asks to join, or tells its new address.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Join {
    /// The secret of its invite.
    pub secret: Digest,
    pub address: Option<String>,
}

/// Adaptations that went through their author's gate together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Offered {
    pub adaptations: Vec<Adaptation>,
    pub evidence: Evidence,
    /// The author's few tasks could not tell, so it does not use them, and asks the others to.
    pub tentative: bool,
}

impl Offered {
    pub fn new(adaptations: Vec<Adaptation>, evidence: Evidence) -> Self {
        Self { adaptations, evidence, tentative: false }
    }
}

/// All that one node offers in one round. An empty offer says that it has finished.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Offer {
    pub round: u64,
    /// Rises with each of this node's offers, until it is restored from a backup.
    pub sequence: u64,
    pub bundles: Vec<Offered>,
}

impl Offer {
    /// These bound what one member can make the others read in a round.
    pub const MAX_ADAPTATIONS: usize = 1000;
    pub const MAX_BYTES: usize = 2 << 20;

    pub fn adaptations(&self) -> impl Iterator<Item = &Adaptation> {
        self.bundles.iter().flat_map(|bundle| &bundle.adaptations)
    }
}

/// A node's answers to its team's questions, in order. `None` means that it could not run one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    /// The digest of the call.
    pub call: Digest,
    pub noisy: bool,
    pub answers: Vec<Option<Evidence>>,
}

/// What a member holds. Whoever hears it sends what is missing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hello {
    /// The roster's count of key changes, then its serial.
    pub roster: Option<(u64, u64)>,
    pub version: Option<(u64, VersionId)>,
    pub base: Option<Digest>,
    pub call: u64,
    pub summaries: BTreeSet<u64>,

    /// How many of each member's changes to the review board it has.
    pub board: BTreeMap<MemberId, u32>,
}

impl Hello {
    pub(crate) const MAX_SUMMARIES: usize = 64;
}

impl Message {
    /// The oldest wire format that has this message. It is sent in that one, so that members of an
    /// earlier release can read all that they know.
    pub(crate) fn format(&self) -> u8 {
        match self {
            Self::Profile(_) | Self::WaveReport(_) | Self::Estimates(_) | Self::Withdrawn(_) => 2,
            Self::Call(call) if matches!(call.ask, Ask::Wave(_)) => 2,
            _ => 1,
        }
    }

    pub(crate) fn is_well_formed(&self) -> bool {
        match self {
            Self::Roster(roster) => roster.is_well_formed(),
            Self::Base(base) => base.files().all(|(path, _)| !base.obstructs(path)),
            Self::Call(call) => match &call.ask {
                Ask::Offers => true,
                Ask::Trial(t) => t.questions.values().all(|q| q.len() <= Trial::MAX_QUESTIONS),
                Ask::Wave(wave) => {
                    wave.factors.len() <= Wave::MAX_FACTORS
                        && wave.rivals.len() <= Wave::MAX_FACTORS.pow(2)
                }
            },
            Self::WaveReport(report) => report.is_well_formed(),
            Self::Join(join) => join.address.as_ref().is_none_or(|address| {
                address.len() <= 300 && address.chars().all(|c| c.is_ascii_graphic())
            }),
            Self::Offer(offer) => {
                offer.adaptations().count() <= Offer::MAX_ADAPTATIONS
                    && offer.adaptations().all(Adaptation::is_well_formed)
                    && offer
                        .bundles
                        .iter()
                        .all(|b| !b.adaptations.is_empty() && b.evidence.is_well_formed())
            }
            Self::Report(report) => {
                report.answers.len() <= Trial::MAX_QUESTIONS
                    && report.answers.iter().flatten().all(Evidence::is_well_formed)
            }
            Self::Hello(hello) => {
                hello.summaries.len() <= Hello::MAX_SUMMARIES
                    && hello.board.len() <= 2 * Roster::MAX_MEMBERS
            }
            _ => true,
        }
    }
}
