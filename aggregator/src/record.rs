//! What earlier rounds have shown, which the next one starts from.

use std::collections::{BTreeMap, BTreeSet};

use protocol::{AdaptationId, Kind};
use serde::{Deserialize, Serialize};
use trial::{Belief, RULES};

/// What one author brought of one kind into one version. Its entries are tried again together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Cohort {
    pub kind: Kind,
    pub author: String,
    pub since: u64,
}

/// Cohorts are stored as a list, since a key in JSON can only be text.
mod retried {
    use serde::{Deserializer, Serializer, de::Error};

    use super::{BTreeMap, Cohort, Deserialize};

    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Stored {
        List(Vec<(Cohort, u64)>),
        Format1(BTreeMap<String, u64>),
    }

    /// From a key such as "the rule adaptations of payments from version 3".
    fn of_format_1(key: &str) -> Option<Cohort> {
        let (kind, rest) = key.strip_prefix("the ")?.split_once(" adaptations of ")?;
        let (author, since) = rest.rsplit_once(" from version ")?;
        let kind = serde::de::value::StrDeserializer::<serde::de::value::Error>::new(kind);
        Some(Cohort {
            kind: Deserialize::deserialize(kind).ok()?,
            author: author.into(),
            since: since.parse().ok()?,
        })
    }

    pub fn serialize<S: Serializer>(all: &BTreeMap<Cohort, u64>, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(all)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<BTreeMap<Cohort, u64>, D::Error> {
        let migrate = |(key, version): (String, u64)| {
            let cohort = of_format_1(&key)
                .ok_or_else(|| D::Error::custom(format!("`{key}` names no adaptations")))?;
            Ok((cohort, version))
        };
        match Stored::deserialize(from)? {
            Stored::List(all) => Ok(all.into_iter().collect()),
            Stored::Format1(all) => all.into_iter().map(migrate).collect(),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// What an author's adaptations of each kind do for the other teams.
    pub(crate) kinds: BTreeMap<Kind, Belief>,
    /// The kinds that have been shown to help, and have led ever since.
    pub(crate) helpful: BTreeSet<Kind>,
    /// Entries that are in use and have not been shown to help. They stay in the trials.
    pub(crate) doubted: BTreeSet<AdaptationId>,
    /// For each team: the rounds in which its report agreed with most teams', less those in which
    /// it said the opposite, from -3 to 3.
    standing: BTreeMap<String, i8>,
    /// For each cohort, the version under which it was last tried again.
    #[serde(with = "retried")]
    pub(crate) retried: BTreeMap<Cohort, u64>,
}

impl Record {
    pub(crate) fn standing(&self, team: &str) -> i8 {
        self.standing.get(team).copied().unwrap_or(0)
    }

    /// Whether a team is at odds with the rest. Its reports then count only for itself, and its
    /// offers have to prove themselves.
    pub(crate) fn is_at_odds(&self, team: &str) -> bool {
        self.standing(team) < 0
    }

    pub(crate) fn credit(&mut self, team: &str, step: i8) {
        self.standing.insert(team.to_owned(), (self.standing(team) + step).clamp(-3, 3));
    }

    pub(crate) fn learn(&mut self, kind: Kind, belief: Belief) {
        self.kinds.insert(kind, belief.a_round_later());
        if belief.lead() > RULES.clear {
            self.helpful.insert(kind);
        } else if belief.mean < 0.0 {
            self.helpful.remove(&kind);
        }
    }

    /// Whether it is known well enough what a kind does, for better or worse.
    pub(crate) fn is_settled(&self, kind: Kind) -> bool {
        self.helpful.contains(&kind) || self.lead_of(kind) < -RULES.clear
    }

    /// How far a kind is known to help, in standard deviations.
    pub(crate) fn lead_of(&self, kind: Kind) -> f64 {
        self.kinds.get(&kind).map_or(0.0, |belief| belief.lead())
    }
}

#[cfg(test)]
mod tests {
    use protocol::{Effects, Stored};

    use super::*;

    #[test]
    fn a_record_of_format_1_keeps_when_each_cohort_was_tried() {
        let old = r#"{"retried": {"the rule adaptations of payments from version 3": 15}}"#;
        let mut stored = Stored([("record".into(), old.into())].into());
        for _ in ["as it was", "as it is written now"] {
            let record: Record = stored.load("record").unwrap().unwrap();
            let cohort = Cohort { kind: Kind::Rule, author: "payments".into(), since: 3 };
            assert_eq!(record.retried, [(cohort, 15)].into());
            let mut out = Effects::<()>::default();
            out.save("record", &record);
            stored.apply(out.writes);
        }
    }
}
