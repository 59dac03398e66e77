//! Running a wave: for each hidden task, one rollout with half of the factors and one with the rest.

use std::{collections::BTreeSet, sync::Arc};

use protocol::{AdaptationId, Digest, Entry, Hasher, Kind, Manifest, Resolved};
use trial::Design;

use super::{Halt, Measurer, affected};
use crate::machine::{Case, Mark, Rollout, Variant};

/// A harness with every factor switched on.
pub(crate) struct Layout {
    pub all: Variant,
    /// Each factor that is varied: its number in the trial, its kind, and its positions in `all`.
    pub factors: Vec<(usize, Kind, Vec<usize>)>,
    /// Positions in `factors` that exclude each other.
    pub rivals: Vec<(usize, usize)>,
}

/// Which wave of which trial.
pub(crate) struct Draw<'a> {
    pub name: Digest,
    pub pairs: usize,
    /// The trial's pairs so far. A wave goes on with the next task, and evens out their halves.
    pub earlier: &'a [trial::Pair],
    /// The tasks that the trial's first wave passes over, so that not every trial samples the same.
    pub skipped: usize,
    /// Whether most pairs keep each kind together.
    pub by_kind: bool,
}

/// A pair that has yet to be run.
pub(crate) struct Drawn {
    rollouts: [Rollout; 2],
    signs: Vec<(usize, f32)>,
}

/// The pairs of the wave at hand, so that they are not drawn again after every job.
pub(super) struct LastDrawn {
    name: Digest,
    current: Arc<Variant>,
    pairs: Arc<[Drawn]>,
}

impl Layout {
    fn without(&self, is_off: impl Fn(usize) -> bool) -> Variant {
        let off = self.factors.iter().enumerate().filter(|(at, _)| is_off(*at));
        let off: BTreeSet<_> = off.flat_map(|(_, (_, _, positions))| positions).collect();
        let kept = self.all.entries.iter().enumerate().filter(|(at, _)| !off.contains(at));
        self.all.with(kept.map(|(_, entry)| entry.clone()).collect())
    }

    /// The harness with the factors that are `on`, and those that it really has for this task.
    /// A half can pass a limit or fail to parse where the whole does not; it then loses factors.
    fn arm(
        &self,
        mut on: Vec<usize>,
        case: &Case,
        floor: &Variant,
        unapproved: &BTreeSet<AdaptationId>,
    ) -> (Arc<Resolved>, Vec<usize>) {
        let manifest = Manifest::of(&self.all.base).unwrap_or_default();
        loop {
            let variant = self.without(|at| !on.contains(&at));
            let (resolved, tags) = (variant.for_task(&case.task), variant.tags_of(&case.task));
            if manifest.allows(&floor.for_task(&case.task).harness, &resolved.harness).is_ok()
                || on.is_empty()
            {
                let applies = |entry: &Entry| {
                    entry.scope.matches(&tags)
                        && !unapproved.contains(&entry.id())
                        && resolved.skipped.iter().all(|skipped| skipped.id != entry.id())
                };
                on.retain(|&at| {
                    self.factors[at].2.iter().any(|&at| applies(&self.all.entries[at]))
                });
                return (resolved, on);
            }
            on.remove(resolved.digest.number() as usize % on.len());
        }
    }
}

impl Measurer {
    pub(crate) fn forget_drawn(&mut self) {
        self.drawn = None;
    }

    /// The pairs of the wave with this name, if they were drawn under the harness that is in use.
    fn drawn(&self, current: &Arc<Variant>, name: Digest) -> Option<Arc<[Drawn]>> {
        let last = self.drawn.as_ref()?;
        (last.name == name && Arc::ptr_eq(&last.current, current)).then(|| last.pairs.clone())
    }

    /// The pairs of a wave. The same wave is drawn again after a restart, and finds its runs cached.
    pub(crate) fn draw(
        &mut self,
        current: &Arc<Variant>,
        layout: impl FnOnce() -> Layout,
        draw: Draw,
    ) -> Arc<[Drawn]> {
        if let Some(drawn) = self.drawn(current, draw.name) {
            return drawn;
        }
        let layout = layout();
        let floor = layout.without(|_| true);
        let mut cases = self.deciders();
        cases.extend_from_slice(&self.tasks.hidden[self.settings.plan(&self.tasks).hidden..]);
        if self.is_known_noisy() {
            cases.extend(self.state.shown.unseen(&self.tasks.visible).cloned());
        }
        let mut cases = affected(&floor, &layout.all, &cases);
        // The tasks are in the seed, so no other member can work out the halves or the order.
        let secret = cases.iter().fold(Hasher::new("wave"), |h, case| h.digest(case.key)).finish();
        let seed = Hasher::new("halves").digest(secret).digest(draw.name).finish();
        let turn = (draw.skipped + draw.earlier.len()) % cases.len().max(1);
        cases.rotate_left(turn);
        let dense = |pair: &trial::Pair| {
            let sign = |number: usize| pair.signs.iter().find(|(at, _)| *at == number);
            layout.factors.iter().map(|(n, ..)| sign(*n).map_or(0, |(_, x)| *x as i8)).collect()
        };
        let kinds = layout.factors.iter().map(|(_, kind, _)| *kind).collect();
        let mut design =
            Design::new(kinds, layout.rivals.clone(), draw.earlier.iter().map(dense), seed);
        let unapproved = layout.all.unapproved(self.settings.team()).into_keys().collect();
        let repeats = self.is_known_noisy() && !self.settings.deterministic;
        let pair = |(turn, case): (usize, &Arc<Case>)| {
            let signs = if draw.by_kind && turn % 8 != 7 {
                design.halves_by_kind()
            } else {
                design.halves()
            };
            let half = |sign: i8| (0..signs.len()).filter(|&at| signs[at] == sign).collect();
            let arms = [1, -1].map(|sign| layout.arm(half(sign), case, &floor, &unapproved));
            let signed = arms.iter().zip([1.0, -1.0]).flat_map(|((_, on), sign)| {
                on.iter().map(|&at| layout.factors[at].0).zip(std::iter::repeat(sign))
            });
            let repeat = if repeats { seed.number().wrapping_add(turn as u64) } else { 0 };
            (arms[0].0.digest != arms[1].0.digest).then(|| Drawn {
                signs: signed.collect(),
                rollouts: [0, 1].map(|arm| Rollout {
                    case: case.clone(),
                    harness: arms[arm].0.clone(),
                    repeat,
                }),
            })
        };
        let drawn: Arc<[_]> =
            cases.iter().cycle().take(draw.pairs).enumerate().filter_map(pair).collect();
        self.drawn =
            Some(LastDrawn { name: draw.name, current: current.clone(), pairs: drawn.clone() });
        drawn
    }

    /// Runs pairs all at once, and returns those that the budget and the time covered.
    pub(crate) fn run_pairs(
        &mut self,
        current: &Variant,
        drawn: &[Drawn],
    ) -> Result<Vec<(Arc<Case>, trial::Pair)>, Halt> {
        let check = Manifest::of(&current.base).unwrap_or_default().check;
        let mut valid = Vec::new();
        'pairs: for pair in drawn {
            for (command, rollout) in check.iter().cycle().zip(&pair.rollouts) {
                if self.results.check(command, rollout.harness.clone())?.is_some() {
                    continue 'pairs;
                }
            }
            valid.push(pair);
        }
        let marks =
            self.results.some_of(valid.iter().flat_map(|pair| pair.rollouts.clone()).collect())?;
        let failed = marks.iter().flatten().filter(|mark| mark.error.is_some()).count();
        if let Some(first) = valid.first().filter(|_| failed * 2 > marks.len()) {
            // Before the factors are blamed, the current harness must show that the agent still works.
            let Rollout { case, harness, .. } = &first.rollouts[0];
            let repeat = u64::MAX - (harness.digest.number() >> 8);
            self.results.baseline(current, std::slice::from_ref(case), repeat)?;
        }
        let objective = self.settings.objective;
        let difference = |first: &Mark, second: &Mark| match (&first.error, &second.error) {
            (None, None) => Some(objective.worth(first) - objective.worth(second)),
            (Some(_), None) => Some(-1.0),
            (None, Some(_)) => Some(1.0),
            (Some(_), Some(_)) => None,
        };
        let result = |(drawn, marks): (&Drawn, &[Option<Mark>])| {
            let (case, signs) = (drawn.rollouts[0].case.clone(), drawn.signs.clone());
            let difference = difference(marks[0].as_ref()?, marks[1].as_ref()?)?;
            let task = case.cluster();
            Some((case, trial::Pair { task, signs, difference }))
        };
        if !marks.is_empty() && marks.iter().all(Option::is_none) {
            return Err(Halt::Spent);
        }
        Ok(valid.into_iter().zip(marks.chunks(2)).filter_map(result).collect())
    }
}

#[cfg(test)]
mod tests {
    use protocol::{Adaptation, Edit, File, Harness, HarnessPath, Tags, Task};

    use super::*;
    use crate::machine::Tasks;

    /// The halves of one and the same wave, for a team whose tasks are about `topic`.
    fn halves(topic: &str) -> Vec<Vec<(usize, f32)>> {
        let task = |n| Task { input: format!("{topic} {n}").into(), ..Task::default() };
        let hidden = (0..8).map(|n| Case::new(task(n), &Tags::new())).collect();
        let tasks = Arc::new(Tasks { hidden, ..Tasks::default() });
        let path = HarnessPath::new("rules.md").unwrap();
        let entry = |n| {
            let edit = Edit::AddBlock { path: path.clone(), after: None, text: format!("{n}\n") };
            Entry::new(Adaptation::new(Kind::Rule, vec![edit], Default::default()), "b", 1)
        };
        let base = Harness::from_iter([(path.clone(), File::from_text("# Rules\n"))]);
        let current = Arc::new(Variant::new(base.into(), Vec::new(), Arc::default()));
        let layout = || Layout {
            all: current.with((0..6).map(entry).collect()),
            factors: (0..6).map(|at| (at, Kind::Rule, vec![at])).collect(),
            rivals: Vec::new(),
        };
        let draw =
            Draw { name: Digest::of(b"wave"), pairs: 8, earlier: &[], skipped: 0, by_kind: false };
        let mut measurer = Measurer::new(Arc::default(), tasks, Default::default(), 0);
        measurer.draw(&current, layout, draw).iter().map(|pair| pair.signs.clone()).collect()
    }

    #[test]
    fn the_halves_of_a_wave_cannot_be_worked_out_without_the_tasks() {
        assert_eq!(halves("ant"), halves("ant"));
        assert_ne!(halves("ant"), halves("bee"));
    }
}
