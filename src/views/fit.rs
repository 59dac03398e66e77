//! Which entries do not fit the files that a team gets, and so are suspended for it.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use protocol::{AdaptationId, Entry, Harness, Misfit, Scope, TEAM, Tags, apply};

pub type Misfits = BTreeMap<AdaptationId, Misfit>;

/// Whether some task of a team with these tags is in a scope.
pub fn reaches(tags: &Tags, scope: &Scope) -> bool {
    tags.iter().all(|(key, value)| scope.reaches(key, value))
}

/// Whether a scope tells tasks apart by more than their team.
pub fn is_partial(scope: &Scope) -> bool {
    scope.keys().any(|key| key != TEAM)
}

/// The entries by the tasks that get both them and all that they build on.
fn by_reach(entries: &[&Entry]) -> BTreeMap<Scope, Vec<AdaptationId>> {
    let (mut reach, mut groups) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
    for entry in entries {
        let below = entry.adaptation.builds_on().iter().filter_map(|id| reach.get(id));
        // Where that is too complex to work out, the wider scope stands in.
        let its = below.fold(entry.scope.clone(), |its, other| its.intersect(other).unwrap_or(its));
        reach.extend(entry.adaptation.stands_for().chain([entry.id()]).map(|id| (id, its.clone())));
        groups.entry(its).or_default().push(entry.id());
    }
    groups
}

/// The entries that fit for none of a team's tasks in their scope: neither on top of what all of
/// those tasks get, nor on top of all that some get.
pub fn misfits(base: &Harness, entries: &[Entry], tags: &Tags) -> Misfits {
    let entries = Vec::from_iter(entries.iter().filter(|entry| reaches(tags, &entry.scope)));
    let skipped_among = |bears: &dyn Fn(&Scope) -> bool| {
        let bearing = entries.iter().filter(|entry| bears(&entry.scope));
        let skipped = apply(base, bearing.map(|entry| &entry.adaptation)).skipped;
        Misfits::from_iter(skipped.into_iter().map(|one| (one.id, one.why)))
    };
    let (for_the_team, mut found) = (skipped_among(&|scope| scope.matches(tags)), Misfits::new());
    for (scope, mut ids) in by_reach(&entries) {
        if scope.is_nowhere() || !reaches(tags, &scope) {
            found.extend(ids.into_iter().map(|id| (id, Misfit::Suspended)));
            continue;
        }
        let for_all = match scope.matches(tags) {
            true => &for_the_team,
            false => &skipped_among(&|other| other.matches(tags) || other.contains(&scope)),
        };
        ids.retain(|id| for_all.contains_key(id));
        if !ids.is_empty() {
            let for_some = skipped_among(&|other| other.overlaps(&scope));
            found.extend(ids.into_iter().filter_map(|id| Some((id, *for_some.get(&id)?))));
        }
    }
    found
}

/// The misfits of teams of which only the names are known.
pub struct Fit<'a>(BTreeMap<&'a str, Rc<Misfits>>);

impl<'a> Fit<'a> {
    pub fn of(base: &Harness, entries: &[Entry], teams: &BTreeSet<&'a str>) -> Self {
        let values = entries.iter().flat_map(|entry| entry.scope.values());
        let named = BTreeSet::from_iter(values.map(|(_, value)| value.as_str()));
        // Teams that no scope names share one answer.
        let mut known = BTreeMap::new();
        let of_team = |team: &&'a str| {
            let tags = Tags::from([(TEAM.into(), team.to_string())]);
            let its = known.entry(named.contains(team).then_some(*team));
            (*team, its.or_insert_with(|| Rc::new(misfits(base, entries, &tags))).clone())
        };
        Self(teams.iter().map(of_team).collect())
    }

    pub fn misfit(&self, id: AdaptationId, team: &str) -> Option<Misfit> {
        self.0.get(team)?.get(&id).copied()
    }

    /// Why an entry does not fit, if it is for some of the teams and fits for none of those.
    pub fn misfit_for_all(&self, entry: &Entry) -> Option<Misfit> {
        let reached = self.0.iter().filter(|(team, _)| entry.scope.reaches(TEAM, team));
        let all = Option::<Vec<_>>::from_iter(reached.map(|(_, its)| its.get(&entry.id())))?;
        all.first().map(|why| **why)
    }
}

#[cfg(test)]
mod tests {
    use protocol::{Adaptation, Edit, File, HarnessPath, Kind, resolve};

    use super::*;

    const SCOPES: [&str; 6] = [
        "team not in {x}",
        "team in {a}",
        "team not in {a}",
        "topic in {ant}",
        "topic in {bee}",
        "topic in {ant} or team in {b} and topic in {bee}",
    ];

    /// Three entries. The number picks their scopes, and which earlier ones each builds on.
    fn entries(mut number: usize) -> Vec<Entry> {
        let mut pick = |among: usize| {
            let picked = number % among;
            number /= among;
            picked
        };
        let mut all = Vec::<Entry>::new();
        for name in ["0.md", "1.md", "2.md"] {
            let edit =
                Edit::PutFile { path: HarnessPath::new(name).unwrap(), file: File::from_text("x") };
            let below = all.iter().map(Entry::id).filter(|_| pick(2) == 1).collect();
            let entry = Entry::new(Adaptation::new(Kind::Rule, vec![edit], below), "a", 1);
            all.push(Entry { scope: SCOPES[pick(SCOPES.len())].parse().unwrap(), ..entry });
        }
        all
    }

    #[test]
    fn an_entry_fits_for_a_team_exactly_if_one_of_its_tasks_gets_it() {
        let (base, teams) = (Harness::default(), BTreeSet::from(["a", "b", "c", "d"]));
        for entries in (0..8 * SCOPES.len().pow(3)).map(entries) {
            let fit = Fit::of(&base, &entries, &teams);
            for team in &teams {
                let files = ["ant", "bee", "cat"].map(|topic| {
                    let tags = [(TEAM, *team), ("topic", topic)].map(|(k, v)| (k.into(), v.into()));
                    resolve(&base, &entries, &tags.into()).harness
                });
                for (at, entry) in entries.iter().enumerate() {
                    assert_eq!(
                        entry.scope.reaches(TEAM, team) && fit.misfit(entry.id(), team).is_none(),
                        files.iter().any(|files| files.get(&format!("{at}.md")).is_some()),
                        "entry {at} for {team}, of {entries:?}"
                    );
                }
            }
        }
    }
}
