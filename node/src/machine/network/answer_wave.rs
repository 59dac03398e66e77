//! Answering the waves of a network's trial.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use protocol::{
    AdaptationId, Arm, Ask, Call, Digest, Entry, Hasher, Message, Tags, Verified, Wave, WaveReport,
};
use serde::{Deserialize, Serialize};
use trial::{Pair, RULES};

use super::{
    Link, Serving,
    profile::{PARTS, most_pairs},
};
use crate::machine::{
    Out,
    installed::Installed,
    measure::{Draw, Drawn, Halt, Layout, can_be_reported, shared_tags},
    plan::FEWEST_PAIRS,
    privacy::is_shared,
};

pub(super) const KEY: &str = "waves";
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
        self.pairs.len() >= FEWEST_PAIRS && self.tested.contains(id)
    }

    pub fn is_open(&self, last_round: u64) -> bool {
        self.round > last_round
    }
}

impl Link {
    fn candidate_entries(&self, installed: &Installed, wave: &Wave) -> Vec<Entry> {
        let version = self.trusted_version(installed).map(|(version, _)| version);
        version
            .map(|version| wave.candidate.entries(&version, &Arm::candidate()))
            .unwrap_or_default()
    }

    /// The candidate as this node would run it: under its overlay, and without the factors that are off.
    fn layout_of(&self, installed: &Installed, team: &str, wave: &Wave) -> Layout {
        let assignment = wave.teams.get(team).cloned().unwrap_or_default();
        let (version, base) = self
            .trusted_version(installed)
            .unwrap_or((installed.history.version(), installed.history.base()));
        let entries = self.candidate_entries(installed, wave);
        let mut factor_of = BTreeMap::new();
        for (number, factor) in wave.factors.iter().enumerate() {
            factor_of.extend(factor.entries.iter().map(|at| (at, number)));
        }
        let is_on =
            |at: &usize| factor_of.get(at).is_none_or(|number| !assignment.off.has(*number));
        let on = (0..entries.len()).filter(is_on);
        let in_trial: BTreeSet<_> = wave.candidate.added.iter().map(Entry::id).collect();
        let all = installed.overlay.lay_over(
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
            let its = its.filter(|entry| !(factor.spares_authors && entry.authors.contains(team)));
            let positions =
                its.filter_map(|entry| places.get(&(entry.id(), &entry.scope)).copied());
            (number, factor.kind, positions.collect())
        });
        let factors: Vec<_> = factors.collect();
        let place =
            |number: u8| factors.iter().position(|(known, ..)| *known == usize::from(number));
        let rivals = wave.rivals.iter().filter_map(|&(a, b)| place(a).zip(place(b))).collect();
        Layout { factors, rivals, all: installed.variant(base, all) }
    }
}

impl Serving<'_> {
    pub(super) fn answer_wave(&mut self, out: &mut Out) -> Result<(), Halt> {
        let latest = self.link.replica.call().cloned().filter(|call| self.link.is_open(call));
        let passed = self.link.waves.call.take().filter(|call| self.link.is_open(call));
        if let Some(call) =
            passed.filter(|call| latest.as_ref().is_none_or(|l| l.serial != call.serial))
        {
            // Only what has been run by now is wanted.
            let time = self.measurer.results.time.replace(Duration::ZERO);
            let _ = self.work_on_wave(&call, out);
            self.measurer.results.time = time;
        }
        let Some(call) = latest else { return Ok(()) };
        let outcome = self.work_on_wave(&call, out);
        self.link.waves.call = matches!(outcome, Err(Halt::Need(_))).then_some(call);
        outcome
    }

    fn work_on_wave(&mut self, call: &Verified<Call>, out: &mut Out) -> Result<(), Halt> {
        let Ask::Wave(wave) = &call.ask else { return Ok(()) };
        if !wave.teams.contains_key(self.settings.team()) {
            return Ok(());
        }
        if (self.link.waves.trial, self.link.waves.round, self.link.waves.factors)
            != (wave.trial, call.round, wave.factors.len())
        {
            self.measurer.forget_drawn();
            self.link.waves = Waves {
                trial: wave.trial,
                round: call.round,
                factors: wave.factors.len(),
                ..Waves::default()
            };
        }
        while self.link.waves.finished < wave.number {
            match self.run_part(wave, call.round) {
                Err(Halt::Need(work)) => return Err(Halt::Need(work)),
                Ok(true) => {}
                ended => {
                    if let Err(Halt::Failed(problem)) = ended {
                        self.link.troubled(problem);
                    }
                    (self.link.waves.finished, self.link.waves.under_way) = (wave.number, None);
                }
            }
            out.save(KEY, &self.link.waves);
            self.report_sums(wave, out);
        }
        if self.link.waves.report.is_none() {
            self.report_sums(wave, out);
        }
        Ok(())
    }

    /// Runs the next part of a wave, and says whether there are more.
    fn run_part(&mut self, wave: &Wave, round: u64) -> Result<bool, Halt> {
        if self.measurer.deciders().is_empty()
            || self.link.trusted_version(self.installed).is_none()
        {
            return Ok(false);
        }
        self.measurer.is_noisy(&self.installed.current)?;
        let (_, pairs, done, earlier) = match self.link.waves.under_way {
            Some(under_way) if under_way.0 == wave.number => under_way,
            _ => {
                // The comparison that ends the trial must still be paid for.
                let spare = self
                    .measurer
                    .results
                    .affordable()
                    .saturating_sub(2 * self.measurer.deciders().len());
                let share = spare / 2 / usize::from(wave.left.max(1));
                let pairs = share.min(most_pairs(self.measurer, wave.factors.len()));
                *self.link.waves.under_way.insert((
                    wave.number,
                    pairs,
                    0,
                    self.link.waves.pairs.len(),
                ))
            }
        };
        let name = Hasher::new("wave").digest(wave.trial).number(round).number(wave.number.into());
        let earlier = self.link.waves.pairs[..earlier].to_vec();
        let is_bulky = wave.factors.iter().any(|factor| factor.entries.iter().count() > RULES.bulk);
        let by_kind = is_bulky && wave.number == 1;
        let draw = Draw {
            name: name.finish(),
            pairs,
            earlier: &earlier,
            skipped: round as u16 as usize * RULES.steady_pairs,
            by_kind,
        };
        let layout = || self.link.layout_of(self.installed, self.settings.team(), wave);
        let drawn = self.measurer.draw(&self.installed.current, layout, draw);
        let at_once = self.settings.jobs.div_ceil(2).max(1);
        let end = drawn.len().min(done + drawn.len().div_ceil(PARTS).next_multiple_of(at_once));
        let part: &[Drawn] = drawn.get(done..end).unwrap_or_default();
        let results = self.measurer.run_pairs(&self.installed.current, part)?;
        let factors: BTreeSet<_> =
            results.iter().flat_map(|(_, pair)| &pair.signs).map(|(at, _)| *at).collect();
        let entries = self.link.candidate_entries(self.installed, wave);
        let positions = factors.into_iter().flat_map(|at| wave.factors[at].entries.iter());
        self.link.waves.tested.extend(positions.filter_map(|at| entries.get(at).map(Entry::id)));
        for (case, pair) in results {
            self.link.waves.slices.push(shared_tags(&case, &self.settings.shared_tags));
            self.link.waves.pairs.push(pair);
        }
        self.link.waves.under_way.iter_mut().for_each(|under_way| under_way.2 = end);
        Ok(end < drawn.len())
    }

    /// Sends the sums of all pairs so far, with those of this node's own trial of what it offered.
    fn report_sums(&mut self, wave: &Wave, out: &mut Out) {
        let entries = self.link.candidate_entries(self.installed, wave);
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
        let own = self.local.pairs_for(&Vec::from_iter(wave.factors.iter().map(offered)));
        let mut slices: BTreeMap<&Tags, Vec<&Pair>> = BTreeMap::new();
        for (tags, pair) in self.link.waves.slices.iter().zip(&self.link.waves.pairs) {
            slices.entry(tags).or_default().push(pair);
        }
        let (mut reported, mut rest) = (Vec::new(), Vec::from_iter(&own));
        for (tags, pairs) in slices {
            let sums = trial::sums(wave.factors.len(), pairs.iter().copied());
            let may_leave = can_be_reported(tags, sums.tasks) && is_shared(tags, self.settings);
            match may_leave && reported.len() + 1 < Wave::MAX_SLICES {
                true => reported.push((tags.clone(), sums)),
                false => rest.extend(pairs),
            }
        }
        reported.extend(
            (!rest.is_empty()).then(|| (Tags::new(), trial::sums(wave.factors.len(), rest))),
        );
        let (finished, noisy) = (self.link.waves.finished, self.measurer.is_known_noisy());
        let report = WaveReport { trial: wave.trial, finished, noisy, slices: reported };
        if finished == wave.number {
            tracing::info!(
                wave = wave.number,
                pairs = self.link.waves.pairs.len(),
                "ran hidden tasks with and without the adaptations on trial, and sent only the totals"
            );
        }
        self.link.waves.report =
            Some(self.link.tell_aggregator(Message::WaveReport(Arc::new(report)), out));
    }
}
