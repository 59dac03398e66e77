//! The store's `node` document. Each part of the node has its own keys in it.

use std::collections::BTreeSet;

use protocol::{AdaptationId, Effects, StoreError, Stored};
use serde::{Deserialize, Serialize};

use super::{
    Membership, Overlay, evolve::LoopState, measure::MeasurerState, network::LinkState,
    staleness::Staleness, vetoes::Vetoes,
};

const KEY: &str = "node";

/// The document as it is read.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Saved {
    pub membership: Option<Membership>,
    pub overlay: Overlay,
    pub disowned: BTreeSet<AdaptationId>,
    pub vetoes: Vetoes,
    #[serde(skip)]
    pub staleness: Staleness,
    #[serde(skip)]
    pub measurer: MeasurerState,
    #[serde(skip)]
    pub local: LoopState,
    #[serde(skip)]
    pub link: LinkState,
}

/// The document as it is written.
#[derive(Serialize)]
pub(super) struct Saving<'a> {
    pub membership: Option<&'a Membership>,
    pub overlay: &'a Overlay,
    pub disowned: &'a BTreeSet<AdaptationId>,
    pub vetoes: &'a Vetoes,
    #[serde(flatten)]
    pub staleness: &'a Staleness,
    #[serde(flatten)]
    pub measurer: &'a MeasurerState,
    #[serde(flatten)]
    pub local: &'a LoopState,
    #[serde(flatten)]
    pub link: Option<&'a LinkState>,
}

impl Saving<'_> {
    pub fn save<J>(&self, out: &mut Effects<J>) {
        out.save(KEY, self);
    }
}

impl Saved {
    pub fn load(stored: &Stored) -> Result<Self, StoreError> {
        Ok(Self {
            staleness: stored.load(KEY)?.unwrap_or_default(),
            measurer: stored.load(KEY)?.unwrap_or_default(),
            local: stored.load(KEY)?.unwrap_or_default(),
            link: stored.load(KEY)?.unwrap_or_default(),
            ..stored.load(KEY)?.unwrap_or_default()
        })
    }

    pub fn save<J>(&self, out: &mut Effects<J>) {
        let Self { membership, overlay, disowned, vetoes, staleness, measurer, local, link } = self;
        let (membership, link) = (membership.as_ref(), Some(link));
        Saving { membership, overlay, disowned, vetoes, staleness, measurer, local, link }
            .save(out);
    }
}

impl Membership {
    /// Makes a store a member's. A second invite to the same network changes only how to reach it.
    pub fn join<J>(mut self, stored: &Stored, out: &mut Effects<J>) -> Result<(), StoreError> {
        let mut saved = Saved::load(stored)?;
        if let Some(old) = saved.membership.take() {
            (self.installed, self.settled, self.contact) =
                (old.installed, old.settled, old.contact);
        }
        saved.membership = Some(self);
        saved.save(out);
        Ok(())
    }

    pub fn of(stored: &Stored) -> Result<Option<Self>, StoreError> {
        Ok(stored.load::<Saved>(KEY)?.and_then(|saved| saved.membership))
    }
}
