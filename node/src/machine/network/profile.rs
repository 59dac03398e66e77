//! What a node can do in a round, by which the aggregator sizes its waves and its deadlines.

use std::time::Duration;

use protocol::{Message, Profile, Wave};
use trial::RULES;

use super::Serving;
use crate::machine::{Adopt, Out, Settings, measure::Measurer};

/// A wave is reported in up to this many parts, so that what is done at a deadline counts.
pub(super) const PARTS: usize = 4;
/// What a plan asks for, as a multiple of the time that it expects to need.
const LEEWAY: u32 = 2;

fn profile(settings: &Settings, measurer: &Measurer) -> Profile {
    let plan = measurer.plan();
    let noisy = measurer.is_known_noisy();
    let own = plan.batch + 2 * plan.pairs * plan.waves as usize;
    let spare = (settings.budget.rollouts as usize).saturating_sub(own + 2 * plan.hidden);
    let wave = most_pairs(measurer, Wave::MAX_FACTORS).min(spare / 2);
    let pairs = (spare / 2).min(wave * usize::from(if noisy { RULES.waves_together } else { 1 }));
    let time = |rollouts: u64, proposals: u32| {
        let at_a_time = rollouts.div_ceil(settings.jobs.max(1) as u64);
        // Each of a plan's steps ends with jobs that are not all busy.
        let turns =
            at_a_time.saturating_add(u64::from(proposals) + u64::from(plan.waves) + PARTS as u64);
        settings.timeout.saturating_mul(u32::try_from(turns).unwrap_or(u32::MAX))
    };
    let offer_time = time(plan.evolving, plan.most_proposals);
    Profile {
        noisy,
        takes_likely: settings.adopt == Adopt::Likely,
        pairs: pairs as u32,
        offer_time: settings.budget.time.map_or(offer_time, |most| offer_time.min(most * LEEWAY)),
        wave_time: time(2 * wave.max(2 * plan.hidden) as u64, 0),
    }
}

/// How long this node may need for all of one round, if each rollout takes as long as it may.
pub(crate) fn longest_round(settings: &Settings, measurer: &Measurer) -> Duration {
    let Profile { offer_time, wave_time, .. } = profile(settings, measurer);
    offer_time.saturating_add(wave_time.saturating_mul(u32::from(RULES.waves_together) + 1))
}

/// More pairs than this in one wave are not worth their price.
pub(super) fn most_pairs(measurer: &Measurer, factors: usize) -> usize {
    let hidden = measurer.plan().hidden;
    if measurer.is_known_noisy() {
        RULES.noisy_pairs.max(hidden).max(factors)
    } else {
        RULES.steady_pairs
    }
}

impl Serving<'_> {
    /// Tells the aggregator, unless it knows. Its own list of reverts goes too, in case it has been restored.
    pub(super) fn send_profile(&mut self, out: &mut Out) {
        let profile = profile(self.settings, self.measurer);
        let round = self.link.replica.call().map_or(0, |call| call.round);
        if self.link.profile.replace((round, profile)) != Some((round, profile)) {
            let (aggregator, link) = (self.link.aggregator(), &mut *self.link);
            link.withdrawn.iter().for_each(|list| link.replica.send(aggregator, list, out));
            link.tell_aggregator(Message::Profile(profile), out);
        }
    }
}
