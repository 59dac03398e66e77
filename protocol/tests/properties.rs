//! The laws of scopes and of `resolve`, on seeded random cases.

use evolvenet_protocol::*;
use proptest::{prelude::*, test_runner::RngSeed};

fn config() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

/// Every way to give two tags one of three values, or none.
fn all_tags() -> Vec<Tags> {
    let values = [None, Some("a"), Some("b"), Some("c")];
    let pairs = values.iter().flat_map(|x| values.iter().map(move |y| [("x", x), ("y", y)]));
    pairs
        .map(|pair| pair.iter().filter_map(|(k, v)| Some((k.to_string(), (**v)?.into()))).collect())
        .collect()
}

fn scope() -> impl Strategy<Value = Scope> {
    let test = "[xy] (not )?in \\{[abc](, [abc])?\\}";
    let clause = prop::collection::vec(test, 1..3).prop_map(|tests| tests.join(" and "));
    prop::collection::vec(clause, 0..3).prop_map(|clauses| clauses.join(" or ").parse().unwrap())
}

fn path(name: &str) -> HarnessPath {
    HarnessPath::new(name).unwrap()
}

fn base() -> Harness {
    [("a.md", "one\ntwo\nthree\n"), ("b.md", "one\none\n")]
        .map(|(name, text)| (path(name), File::from_text(text)))
        .into_iter()
        .collect()
}

fn edit() -> impl Strategy<Value = Edit> {
    ("[abc]\\.md", "(one|two|three|four)\n", "[a-z]{1,4}\n", 0..6).prop_map(
        |(name, old, text, form)| {
            let path = path(&name);
            match form {
                0 => Edit::AddBlock { path, after: None, text },
                1 => Edit::AddBlock { path, after: Some(old), text },
                2 => Edit::Replace { path, old, new: text },
                3 => Edit::Remove { path, old },
                4 => Edit::PutFile { path, file: File::from_text(text) },
                _ => Edit::DeleteFile { path },
            }
        },
    )
}

fn entry_of(edits: Vec<Edit>, builds_on: &[&Entry]) -> Entry {
    Entry::new(
        Adaptation::new(Kind::Rule, edits, builds_on.iter().map(|e| e.id()).collect()),
        "t",
        1,
    )
}

fn entry() -> impl Strategy<Value = Entry> {
    (prop::collection::vec(edit(), 1..3), scope())
        .prop_map(|(edits, scope)| Entry { scope, ..entry_of(edits, &[]) })
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn the_algebra_agrees_with_matching(a in scope(), b in scope()) {
        let (both, either, only) = (a.intersect(&b)?, a.union(&b)?, a.exclude(&b)?);
        for tags in all_tags() {
            let (x, y) = (a.matches(&tags), b.matches(&tags));
            prop_assert_eq!([&both, &either, &only].map(|s| s.matches(&tags)), [x && y, x || y, x && !y]);
        }
        prop_assert_eq!(a.overlaps(&b), all_tags().iter().any(|t| a.matches(t) && b.matches(t)));
        prop_assert_eq!(a.contains(&b), all_tags().iter().all(|t| a.matches(t) || !b.matches(t)));
    }

    #[test]
    fn a_scope_survives_text_and_the_wire(a in scope(), b in scope()) {
        let scope = a.exclude(&b)?;
        prop_assert_eq!(&scope.to_string().parse::<Scope>()?, &scope);
        prop_assert_eq!(codec::decode::<Scope>(&codec::encode(&scope))?, scope);
    }

    #[test]
    fn resolving_is_pure(entries in prop::collection::vec(entry(), 0..8)) {
        let copy: Vec<Entry> = codec::decode(&codec::encode(&entries))?;
        for tags in all_tags() {
            prop_assert_eq!(resolve(&base(), &entries, &tags), resolve(&base(), &copy, &tags));
        }
    }

    #[test]
    fn a_task_outside_a_scope_gets_identical_bytes(
        entries in prop::collection::vec(entry(), 0..6), extra in entry(), at in 0..6usize,
    ) {
        let mut more = entries.clone();
        more.insert(at.min(entries.len()), extra.clone());
        for tags in all_tags().iter().filter(|tags| !extra.scope.matches(tags)) {
            prop_assert_eq!(resolve(&base(), &more, tags), resolve(&base(), &entries, tags));
        }
    }

    #[test]
    fn a_skipped_adaptation_leaves_no_mark(entries in prop::collection::vec(entry(), 1..8)) {
        let mut entries = entries;
        Entry::sort(&mut entries);
        entries.dedup_by_key(|entry| entry.id());
        let all = resolve(&base(), &entries, &Tags::new());
        entries.retain(|entry| all.skipped.iter().all(|skipped| skipped.id != entry.id()));
        prop_assert_eq!(resolve(&base(), &entries, &Tags::new()).harness, all.harness);
    }
}

#[test]
fn a_missing_tag_fails_in_and_passes_not_in() {
    let matches = |text: &str| text.parse::<Scope>().unwrap().matches(&Tags::new());
    assert!(!matches("team in {a}") && matches("team not in {a}"));
}

#[test]
fn blocks_after_one_anchor_keep_their_order() {
    let block = |text: &str| {
        entry_of(
            vec![Edit::AddBlock {
                path: path("a.md"),
                after: Some("one\n".into()),
                text: text.into(),
            }],
            &[],
        )
    };
    let resolved = resolve(&base(), &[block("x\n"), block("y\n")], &Tags::new());
    assert_eq!(resolved.harness.text("a.md"), Some("one\nx\ny\ntwo\nthree\n"));
}

#[test]
fn a_dependent_follows_what_it_builds_on_and_is_suspended_without_it() {
    for word in ["p", "q", "r", "s"] {
        let add = |text: String| vec![Edit::AddBlock { path: path("a.md"), after: None, text }];
        let below = entry_of(add(format!("{word}\n")), &[]);
        let above = entry_of(add("above\n".into()), &[&below]);
        let version =
            Version::first(base().digest()).next(base().digest(), vec![above.clone(), below]);
        assert_eq!(resolve(&base(), &version.entries, &Tags::new()).skipped, []);
        let alone = resolve(&base(), std::slice::from_ref(&above), &Tags::new());
        assert_eq!(alone.skipped, [Skipped { id: above.id(), why: Misfit::Suspended }]);
    }
}

#[test]
fn a_record_counts_only_unchanged_and_on_its_own_network() {
    let (key, other) = (Identity::from_secret([1; 32]), Identity::from_secret([2; 32]));
    let network = key.id().network();
    let record = Verified::sign(Message::Receipt(Digest::of(b"x")), &key, network);
    assert_eq!(Verified::verify(record.bytes().clone(), network).unwrap().signer(), key.id());
    let elsewhere = Verified::verify(record.bytes().clone(), other.id().network());
    assert_eq!(elsewhere.unwrap_err(), Rejection::OtherNetwork);
    for at in 0..record.bytes().len() {
        let mut bytes = record.bytes().to_vec();
        bytes[at] ^= 1;
        assert!(Verified::verify(bytes.into(), network).is_err(), "byte {at}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..config() })]

    #[test]
    fn folding_changes_no_tasks_files_and_can_be_undone(steps in prop::collection::vec(prop::option::weighted(0.15, entry()), 8..24)) {
        let (mut entries, mut versions) = (Vec::<Entry>::new(), Vec::new());
        let mut all = Vec::new();
        for (step, since) in steps.into_iter().zip(1..) {
            let file = File::from_text(format!("one\n{}\n", format!("{since:07} ").repeat(6000)));
            let rewrite = || entry_of(vec![Edit::PutFile { path: path("a.md"), file }], &[]);
            all.push(Entry { since, ..step.unwrap_or_else(rewrite) });
            entries.extend(all.last().cloned());
            let before = entries.clone();
            versions.push(std::sync::Arc::new(Version { entries: before.clone(), ..Version::first(base().digest()) }));
            for (_, replaced) in fold(&base(), &mut entries) {
                let back = unfolded(&entries, replaced[0], versions.iter().rev().cloned()).unwrap();
                prop_assert!(replaced.iter().all(|id| back.iter().any(|entry| entry.id() == *id)));
            }
        }
        for tags in all_tags() {
            prop_assert_eq!(resolve(&base(), &entries, &tags).digest, resolve(&base(), &all, &tags).digest);
        }
    }
}

/// A node's versions of one file that is rewritten again and again.
struct Rewrites {
    all: Vec<Entry>,
    versions: Vec<std::sync::Arc<Version>>,
}

impl Rewrites {
    fn new(count: u64, size: usize, are_dependent: bool) -> Self {
        let first = Version::first(base().digest()).into();
        let mut rewrites = Self { all: Vec::new(), versions: vec![first] };
        (0..count).for_each(|_| rewrites.add(size, are_dependent));
        assert!(rewrites.entries().len() < rewrites.all.len(), "nothing was folded");
        rewrites
    }

    fn add(&mut self, size: usize, are_dependent: bool) {
        let (since, entries) = (self.versions.len() as u64, self.entries());
        let skipped = resolve(&base(), &entries, &Tags::new()).skipped;
        let applies = |entry: &&Entry| skipped.iter().all(|one| one.id != entry.id());
        let below = Vec::from_iter(entries.iter().filter(applies).filter(|_| are_dependent));
        let file = File::from_text(format!("{since:07} ").repeat(size / 8));
        let entry = entry_of(vec![Edit::PutFile { path: path("a.md"), file }], &below);
        self.all.push(Entry { since, ..entry.clone() });
        self.install([entries, vec![Entry { since, ..entry }]].concat());
    }

    fn entries(&self) -> Vec<Entry> {
        self.versions.last().unwrap().entries.clone()
    }

    fn install(&mut self, mut entries: Vec<Entry>) {
        fold(&base(), &mut entries);
        self.versions.push(Version { entries, ..Version::first(base().digest()) }.into());
    }

    /// The positions of the rewrites that the newest version has. None may be there twice.
    fn held(&self) -> Vec<usize> {
        let ids = Vec::from_iter(self.entries().iter().flat_map(Entry::ids));
        let position = |id: &AdaptationId| self.all.iter().position(|entry| entry.id() == *id);
        let mut held = Vec::from_iter(ids.iter().filter_map(position));
        held.sort();
        held
    }

    /// Reverts a rewrite, or undoes its revert.
    fn toggle(&mut self, at: usize) {
        let (id, older) = (self.all[at].id(), self.versions.iter().rev().cloned());
        let (mut entries, mut expected) = (self.entries(), self.held());
        match expected.binary_search(&at) {
            Ok(place) => {
                expected.remove(place);
                entries = unfolded(&entries, id, older).unwrap();
                entries.retain(|entry| entry.id() != id);
            }
            Err(place) => {
                expected.insert(place, at);
                entries.push(self.all[at].clone());
                refold(&mut entries, older);
            }
        }
        self.install(entries);
        assert_eq!(self.held(), expected);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..config() })]

    #[test]
    fn a_revert_takes_out_one_rewrite_and_undoing_all_gives_the_newest(
        steps in prop::collection::vec(0..16_usize, 1..8),
        size in prop::sample::select(vec![24_000, 64_000]),
        are_dependent: bool,
    ) {
        let mut rewrites = Rewrites::new(16, size, are_dependent);
        let newest = resolve(&base(), &rewrites.entries(), &Tags::new()).digest;
        steps.iter().for_each(|at| rewrites.toggle(*at));
        // One more comes meanwhile, and goes at the end.
        rewrites.add(size, are_dependent);
        for at in steps {
            if !rewrites.held().contains(&at) {
                rewrites.toggle(at);
            }
        }
        rewrites.toggle(16);
        prop_assert_eq!(resolve(&base(), &rewrites.entries(), &Tags::new()).digest, newest);
    }
}

#[test]
fn a_fold_of_very_many_small_rewrites_can_be_opened() {
    let mut rewrites = Rewrites::new(560, 240, false);
    rewrites.toggle(540);
    assert_eq!(rewrites.held().len(), 559);
}

#[test]
fn a_file_that_a_command_runs_is_never_folded() {
    for (rules, folds) in [("Read deps.txt", 1), ("pip install -r deps.txt", 0)] {
        let base = Harness::from_iter([(path("a.md"), File::from_text(rules))]);
        let rewrite = |since: u64| {
            let file = File::from_text(format!("{since:07} ").repeat(6000));
            Entry { since, ..entry_of(vec![Edit::PutFile { path: path("deps.txt"), file }], &[]) }
        };
        assert_eq!(fold(&base, &mut (1..10).map(rewrite).collect()).len(), folds);
    }
}
