//! Answering the waves of a network's trial, and telling the aggregator what this node can do.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use protocol::{
    AdaptationId, Arm, Ask, Call, Digest, Entry, Hasher, Message, Profile, Tags, Verified, Wave,
    WaveReport,
};
use serde::{Deserialize, Serialize};
use trial::{Pair, RULES};

use super::{
    Adopt, Node, Out,
    lab::Halt,
    pairs::{can_be_reported, shared_tags},
    wave::{Draw, Drawn, Layout},
};

pub(super) const KEY: &str = "waves";
/// A wave is reported in up to this many parts, so that what is done at a deadline counts.
const PARTS: usize = 4;
/// What a plan asks for, as a multiple of the time that it expects to need.
const LEEWAY: u32 = 2;

/// This node's pairs in the network's current trial.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Waves {
    trial: Digest,
    round: u64,
    factors: usize,
    finished: u8,
    /// The wave under way: its number, its pairs, how many are done, and the pairs before it.
    under_way: Option<(u8, usize, usize, usize)>,
    pairs: Vec<Pair>,
    /// For each pair, the task's tags that may leave the node.
    slices: Vec<Tags>,
    /// The adaptations that some pair has tested.
    pub tested: BTreeSet<AdaptationId>,
    /// The call for the wave under way, so that a part which ends after it has passed still counts.
    #[serde(skip)]
    call: Option<Verified<Call>>,
    #[serde(skip)]
    pub report: Option<Verified<Message>>,
}

impl Waves {
    /// Whether enough pairs have been run for the trial to speak for this team on an adaptation.
    pub fn has_tested(&self, id: &AdaptationId) -> bool {
        self.pairs.len() >= super::plan::FEWEST_PAIRS && self.tested.contains(id)
    }

    pub fn is_open(&self, last_round: u64) -> bool {
        self.round > last_round
    }
}

impl Node {
    pub(super) fn profile(&self) -> Profile {
        let plan = self.settings.plan(&self.tasks);
        let noisy = self.is_known_noisy();
        let own = plan.batch + 2 * plan.pairs * plan.waves as usize;
        let spare = (self.settings.budget.rollouts as usize).saturating_sub(own + 2 * plan.hidden);
        let wave = self.most_pairs(Wave::MAX_FACTORS).min(spare / 2);
        let pairs =
            (spare / 2).min(wave * usize::from(if noisy { RULES.waves_together } else { 1 }));
        let time = |rollouts: u64, proposals: u32| {
            let at_a_time = rollouts.div_ceil(self.settings.jobs.max(1) as u64);
            // Each of a plan's steps ends with jobs that are not all busy.
            let turns = at_a_time
                .saturating_add(u64::from(proposals) + u64::from(plan.waves) + PARTS as u64);
            self.settings.timeout.saturating_mul(u32::try_from(turns).unwrap_or(u32::MAX))
        };
        let offer_time = time(plan.evolving, plan.most_proposals);
        Profile {
            noisy,
            takes_likely: self.settings.adopt == Adopt::Likely,
            pairs: pairs as u32,
            offer_time: self
                .settings
                .budget
                .time
                .map_or(offer_time, |most| offer_time.min(most * LEEWAY)),
            wave_time: time(2 * wave.max(2 * plan.hidden) as u64, 0),
        }
    }

    /// How long this node may need for all of one round, if each rollout takes as long as it may.
    pub fn longest_round(&self) -> Duration {
        let Profile { offer_time, wave_time, .. } = self.profile();
        offer_time.saturating_add(wave_time.saturating_mul(u32::from(RULES.waves_together) + 1))
    }

    /// More pairs than this in one wave are not worth their price.
    fn most_pairs(&self, factors: usize) -> usize {
        let hidden = self.settings.plan(&self.tasks).hidden;
        if self.is_known_noisy() {
            RULES.noisy_pairs.max(hidden).max(factors)
        } else {
            RULES.steady_pairs
        }
    }

    pub(super) fn answer_wave(&mut self, out: &mut Out) -> Result<(), Halt> {
        let Some(replica) = self.replica() else { return Ok(()) };
        let is_open = |call: &Verified<Call>| {
            call.round > replica.last_round()
                && replica.version().is_some_and(|v| v.number == call.version)
        };
        let latest = replica.call().cloned().filter(is_open);
        let passed = self.waves.call.clone().filter(is_open);
        self.waves.call = None;
        if let Some(call) =
            passed.filter(|call| latest.as_ref().is_none_or(|l| l.serial != call.serial))
        {
            // Only what has been run by now is wanted.
            let time = self.lab.time.replace(Duration::ZERO);
            let _ = self.work_on_wave(&call, out);
            self.lab.time = time;
        }
        let Some(call) = latest else { return Ok(()) };
        let outcome = self.work_on_wave(&call, out);
        self.waves.call = matches!(outcome, Err(Halt::Need(_))).then_some(call);
        outcome
    }

    fn work_on_wave(&mut self, call: &Verified<Call>, out: &mut Out) -> Result<(), Halt> {
        let Ask::Wave(wave) = &call.ask else { return Ok(()) };
        if !wave.teams.contains_key(self.team()) {
            return Ok(());
        }
        if (self.waves.trial, self.waves.round, self.waves.factors)
            != (wave.trial, call.round, wave.factors.len())
        {
            self.drawn = None;
            self.waves = Waves {
                trial: wave.trial,
                round: call.round,
                factors: wave.factors.len(),
                ..Waves::default()
            };
        }
        while self.waves.finished < wave.number {
            match self.run_part(wave, call.round) {
                Err(Halt::Need(work)) => return Err(Halt::Need(work)),
                Ok(true) => {}
                ended => {
                    if let Err(Halt::Failed(problem)) = ended {
                        self.troubled(problem);
                    }
                    (self.waves.finished, self.waves.under_way) = (wave.number, None);
                }
            }
            out.save(KEY, &self.waves);
            self.report_sums(wave, out);
        }
        if self.waves.report.is_none() {
            self.report_sums(wave, out);
        }
        Ok(())
    }

    /// Runs the next part of a wave, and says whether there are more.
    fn run_part(&mut self, wave: &Wave, round: u64) -> Result<bool, Halt> {
        if self.deciders().is_empty() || self.trusted_version().is_none() {
            return Ok(false);
        }
        self.is_noisy()?;
        let (_, pairs, done, earlier) = match self.waves.under_way {
            Some(under_way) if under_way.0 == wave.number => under_way,
            _ => {
                // The comparison that ends the trial must still be paid for.
                let spare = self.lab.affordable().saturating_sub(2 * self.deciders().len());
                let share = spare / 2 / usize::from(wave.left.max(1));
                let pairs = share.min(self.most_pairs(wave.factors.len()));
                *self.waves.under_way.insert((wave.number, pairs, 0, self.waves.pairs.len()))
            }
        };
        let name = Hasher::new("wave").digest(wave.trial).number(round).number(wave.number.into());
        let earlier = self.waves.pairs[..earlier].to_vec();
        let is_bulky = wave.factors.iter().any(|factor| factor.entries.iter().count() > RULES.bulk);
        let by_kind = is_bulky && wave.number == 1;
        let draw = Draw {
            name: name.finish(),
            pairs,
            earlier: &earlier,
            skipped: round as u16 as usize * RULES.steady_pairs,
            by_kind,
        };
        let drawn = self.draw(|node| node.layout_of(wave), draw);
        let at_once = self.settings.jobs.div_ceil(2).max(1);
        let end = drawn.len().min(done + drawn.len().div_ceil(PARTS).next_multiple_of(at_once));
        let part: &[Drawn] = drawn.get(done..end).unwrap_or_default();
        let results = self.run_pairs(part)?;
        let factors: BTreeSet<_> =
            results.iter().flat_map(|(_, pair)| &pair.signs).map(|(at, _)| *at).collect();
        let entries = self.candidate_entries(wave);
        let positions = factors.into_iter().flat_map(|at| wave.factors[at].entries.iter());
        self.waves.tested.extend(positions.filter_map(|at| entries.get(at).map(Entry::id)));
        for (case, pair) in results {
            self.waves.slices.push(shared_tags(&case, &self.settings.shared_tags));
            self.waves.pairs.push(pair);
        }
        self.waves.under_way.iter_mut().for_each(|under_way| under_way.2 = end);
        Ok(end < drawn.len())
    }

    fn candidate_entries(&self, wave: &Wave) -> Vec<Entry> {
        let version = self.trusted_version().map(|(version, _)| version);
        version
            .map(|version| wave.candidate.entries(&version, &Arm::candidate()))
            .unwrap_or_default()
    }

    /// The candidate as this node would run it: under its overlay, and without the factors that are off.
    fn layout_of(&self, wave: &Wave) -> Layout {
        let assignment = wave.teams.get(self.team()).cloned().unwrap_or_default();
        let (version, base) =
            self.trusted_version().unwrap_or((self.history.version(), self.history.base()));
        let entries = self.candidate_entries(wave);
        let mut factor_of = BTreeMap::new();
        for (number, factor) in wave.factors.iter().enumerate() {
            factor_of.extend(factor.entries.iter().map(|at| (at, number)));
        }
        let is_on =
            |at: &usize| factor_of.get(at).is_none_or(|number| !assignment.off.has(*number));
        let on = (0..entries.len()).filter(is_on);
        let in_trial: BTreeSet<_> = wave.candidate.added.iter().map(Entry::id).collect();
        let all = self.state.overlay.lay_over(
            on.clone().map(|at| entries[at].clone()).collect(),
            version.number,
            |local| !in_trial.contains(&local.entry.id()),
        );
        // An entry and its copy for more tasks have one id, and differ in scope.
        let places: BTreeMap<_, _> =
            all.iter().zip(0..).map(|(e, at)| ((e.id(), &e.scope), at)).collect();
        let varied =
            wave.factors.iter().enumerate().filter(|(number, _)| assignment.varied.has(*number));
        let factors = varied.map(|(number, factor)| {
            let its = factor.entries.iter().filter_map(|at| entries.get(at));
            let its =
                its.filter(|entry| !(factor.spares_authors && entry.authors.contains(self.team())));
            let positions =
                its.filter_map(|entry| places.get(&(entry.id(), &entry.scope)).copied());
            (number, factor.kind, positions.collect())
        });
        let factors: Vec<_> = factors.collect();
        let place =
            |number: u8| factors.iter().position(|(known, ..)| *known == usize::from(number));
        let rivals = wave.rivals.iter().filter_map(|&(a, b)| place(a).zip(place(b))).collect();
        Layout { factors, rivals, all: self.variant(base, all) }
    }

    /// Sends the sums of all pairs so far, with those of this node's own trial of what it offered.
    fn report_sums(&mut self, wave: &Wave, out: &mut Out) {
        let entries = self.candidate_entries(wave);
        let first_added = entries.len().saturating_sub(wave.candidate.added.len());
        let offered = |factor: &protocol::Factor| {
            let added = factor
                .entries
                .iter()
                .filter(|at| *at >= first_added)
                .filter_map(|at| entries.get(at));
            added
                .filter(|entry| entry.adaptation.claim.overlaps(&entry.scope))
                .map(Entry::id)
                .collect()
        };
        let own = self.trial.pairs_for(&Vec::from_iter(wave.factors.iter().map(offered)));
        let mut slices: BTreeMap<&Tags, Vec<&Pair>> = BTreeMap::new();
        for (tags, pair) in self.waves.slices.iter().zip(&self.waves.pairs) {
            slices.entry(tags).or_default().push(pair);
        }
        let (mut reported, mut rest) = (Vec::new(), Vec::from_iter(&own));
        for (tags, pairs) in slices {
            let sums = trial::sums(wave.factors.len(), pairs.iter().copied());
            match can_be_reported(tags, sums.tasks) && reported.len() + 1 < Wave::MAX_SLICES {
                true => reported.push((tags.clone(), sums)),
                false => rest.extend(pairs),
            }
        }
        reported.extend(
            (!rest.is_empty()).then(|| (Tags::new(), trial::sums(wave.factors.len(), rest))),
        );
        let (finished, noisy) = (self.waves.finished, self.is_known_noisy());
        let report = WaveReport { trial: wave.trial, finished, noisy, slices: reported };
        if finished == wave.number {
            tracing::info!(wave = wave.number, pairs = self.waves.pairs.len(), "answered a wave");
        }
        if let (Some(aggregator), Some(link)) = (self.aggregator(), &mut self.link) {
            let report = link.replica.sign(Message::WaveReport(Arc::new(report)));
            link.replica.send(aggregator, &report, out);
            self.waves.report = Some(report);
        }
    }
}
