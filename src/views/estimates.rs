//! What trials have measured of each adaptation, for `show` and `review`.

use std::collections::BTreeMap;

use node::Node;
use protocol::{AdaptationId, Estimate, Estimated, Estimates, Replica};
use serde::{Deserialize, Serialize};

use crate::text::count;

const TEAMS_SHOWN: usize = 12;

/// The latest estimate of what an adaptation adds to the score.
#[derive(Clone, Serialize, Deserialize)]
pub struct Measured {
    #[serde(flatten)]
    pub overall: Estimate,
    pub teams: BTreeMap<String, Estimate>,
    /// The round whose trial it is from, unless it is from this node's own.
    round: Option<u64>,
    /// How many other adaptations were switched on and off with it, and are in the estimate too.
    pub together_with: usize,
    /// Whether this team's agent has changed since.
    pub stale: bool,
}

/// Oldest first.
#[derive(Default)]
pub struct Measurements(Vec<(Vec<AdaptationId>, Measured)>);

impl Measurements {
    fn add(&mut self, estimated: Estimated, round: Option<u64>, stale: bool) {
        let Estimated { adaptations, overall, teams } = estimated;
        let together_with = adaptations.len().saturating_sub(1);
        self.0.push((adaptations, Measured { overall, teams, round, together_with, stale }));
    }

    /// Those of a network's rounds. `waiting` are of the round that has yet to close.
    pub fn of_network(replica: &Replica, waiting: &[Estimated]) -> Self {
        let mut all = Self::default();
        all.add_rounds(replica.estimates().map(|record| &**record), 0);
        waiting.iter().for_each(|one| all.add(one.clone(), Some(replica.last_round() + 1), false));
        all
    }

    pub fn add_rounds<'a>(
        &mut self,
        rounds: impl IntoIterator<Item = &'a Estimates>,
        stale_until: u64,
    ) {
        for estimates in rounds {
            let (round, stale) = (Some(estimates.round), estimates.round <= stale_until);
            estimates.factors.iter().for_each(|one| self.add(one.clone(), round, stale));
        }
    }

    pub fn of_node(node: &Node) -> Self {
        let (mut all, change) = (Self::default(), node.agent_change());
        let own = |adaptations, overall: Estimate| Estimated {
            adaptations,
            overall,
            teams: [(node.team().to_owned(), overall)].into(),
        };
        for (number, record) in node.history().records_from(0) {
            let ids = record.adaptations.iter().map(|adaptation| adaptation.id()).collect();
            let stale = change.is_some_and(|change| number < change.record);
            record
                .estimate
                .map(|estimate| own(ids, estimate))
                .into_iter()
                .for_each(|one| all.add(one, None, stale));
        }
        for (adaptation, estimate) in node.on_trial().into_iter().filter(|(_, e)| e.pairs > 0) {
            all.add(own(vec![adaptation.id()], estimate), None, false);
        }
        let rounds =
            node.replica().into_iter().flat_map(Replica::estimates).map(|record| &**record);
        all.add_rounds(rounds, change.map_or(0, |change| change.round));
        all
    }

    /// The pairs of rollouts that each team gave to each round's trial, up to round `last`.
    pub fn pairs_until(&self, last: u64) -> BTreeMap<(&str, u64), u32> {
        let mut pairs = BTreeMap::new();
        for (_, measured) in &self.0 {
            let Some(round) = measured.round.filter(|round| *round <= last) else { continue };
            for (team, estimate) in &measured.teams {
                // Every pair tests every factor, so they are not added up.
                let most = pairs.entry((team.as_str(), round)).or_insert(0);
                *most = estimate.pairs.max(*most);
            }
        }
        pairs
    }

    pub fn all(&self) -> impl Iterator<Item = (&[AdaptationId], &Measured)> {
        self.0.iter().map(|(ids, measured)| (ids.as_slice(), measured))
    }

    /// One that is not stale if there is any, and then the one of the fewest adaptations.
    pub fn of(&self, id: AdaptationId) -> Option<&Measured> {
        let all = self.0.iter().filter(|(ids, _)| ids.contains(&id)).map(|(_, measured)| measured);
        all.max_by_key(|measured| (!measured.stale, std::cmp::Reverse(measured.together_with)))
    }
}

impl Measured {
    pub fn is_of_network(&self) -> bool {
        self.round.is_some()
    }

    /// The estimate over all teams, and what it rests on.
    pub fn summary(&self) -> String {
        let mut text =
            format!("{} in {} of rollouts", self.overall, count(self.overall.pairs, "pair"));
        text.extend(self.round.map(|round| format!(", in round {round}")));
        if self.together_with > 0 {
            text += &format!(", together with {}", count(self.together_with, "other adaptation"));
        }
        text + if self.stale { "; stale, because the agent has changed since" } else { "" }
    }

    /// How to read a network's estimate, as lines below [`Self::text`].
    pub fn caveats(&self, is_executable: bool, indent: &str) -> String {
        let lines = [
            Some("The first figure is for a team of which nothing is known, so it is drawn towards zero."),
            Some("Where other new edits fix the same tasks, each looks smaller than it is alone."),
            is_executable.then_some("A team that had not approved it ran without it, so that team's figure says nothing."),
        ];
        lines.into_iter().flatten().map(|line| format!("{indent}          {line}\n")).collect()
    }

    /// Lines that each start with `indent`.
    pub fn text(&self, indent: &str) -> String {
        let mut text = format!("{indent}estimate  {}\n", self.summary());
        for (team, estimate) in self.teams.iter().filter(|_| self.round.is_some()).take(TEAMS_SHOWN)
        {
            text += &format!("{indent}          {team}: {estimate}\n");
        }
        if self.teams.len() > TEAMS_SHOWN {
            text += &format!("{indent}          --json has all {} teams\n", self.teams.len());
        }
        text
    }
}
