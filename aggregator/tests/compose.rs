//! The laws of composition, on seeded random offers.

use std::collections::BTreeSet;

use evolvenet_aggregator::{Candidate, Policy, compose};
use proptest::{prelude::*, test_runner::RngSeed};
use protocol::*;

fn base() -> Harness {
    Harness::from_iter([(HarnessPath::new("a.md").unwrap(), File::from_text("one\ntwo\nthree\n"))])
}

fn adaptation() -> impl Strategy<Value = Adaptation> {
    ("(one|two|two\nthree)\n", "[xy]\n", 0..4, "(global|k in \\{p\\}|k not in \\{p\\})").prop_map(
        |(old, text, form, claim)| {
            let path = HarnessPath::new("a.md").unwrap();
            let edit = match form {
                0 => Edit::AddBlock { path, after: None, text },
                1 => Edit::AddBlock { path, after: Some(old), text },
                2 => Edit::Replace { path, old, new: text },
                _ => Edit::PutFile { path, file: File::from_text(text) },
            };
            let mut adaptation = Adaptation::new(Kind::Rule, vec![edit], BTreeSet::new());
            adaptation.claim = claim.parse().unwrap();
            adaptation
        },
    )
}

fn offers() -> impl Strategy<Value = Vec<(String, Offer)>> {
    let offer = ("[abc]", prop::collection::vec(adaptation(), 1..3), 1..4u32).prop_map(
        |(team, adaptations, fixed)| {
            let slices = vec![Slice {
                tags: Tags::new(),
                counts: Counts { tasks: 9, fixed, ..Counts::default() },
            }];
            (
                team,
                Offer {
                    round: 1,
                    sequence: 1,
                    bundles: vec![Offered::new(
                        adaptations,
                        Evidence { slices, runs: Digest::default() },
                    )],
                },
            )
        },
    );
    prop::collection::vec(offer, 1..5)
}

fn composed(offers: &[(String, Offer)], policy: Policy) -> Candidate {
    let offers: Vec<_> = offers.iter().map(|(team, offer)| (team.as_str(), offer)).collect();
    compose(
        &base(),
        &Version::first(base().digest()),
        &offers,
        &BTreeSet::new(),
        policy,
        &Default::default(),
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn order_and_duplicates_do_not_matter(
        (offers, shuffled) in offers().prop_flat_map(|offers| (Just(offers.clone()), Just([offers.clone(), offers].concat()).prop_shuffle())),
    ) {
        prop_assert_eq!(composed(&offers, Policy::Scoped), composed(&shuffled, Policy::Scoped));
    }

    #[test]
    fn a_conflict_is_never_settled_silently(offers in offers(), policy in prop::sample::select(vec![Policy::Scoped, Policy::Union])) {
        let candidate = composed(&offers, policy);
        let mut summary = Summary::default();
        candidate.report(&mut summary);
        for a in &candidate.entries {
            for b in candidate.entries.iter().filter(|b| b.id() != a.id() && b.scope.overlaps(&a.scope)) {
                prop_assert_eq!(overlapping_edits(&a.adaptation, &b.adaptation, &base()), None);
            }
            if !a.scope.contains(&a.adaptation.claim) {
                let outcome = summary.outcomes.iter().find(|outcome| outcome.id == a.id()).unwrap();
                let recorded = summary.conflicts.iter().any(|conflict| [conflict.first, conflict.second].contains(&a.id()));
                // A block may also land inside another block's anchor, which then no longer applies.
let reason = summary.reason(outcome);
prop_assert!(recorded && reason.contains("conflicts with") || reason.contains("no longer applies"), "{reason}");
            }
        }
    }
}

#[test]
fn two_teams_that_rewrite_one_line_each_keep_their_own() {
    let offer = |new: &str| {
        let edit = Edit::Replace {
            path: HarnessPath::new("a.md").unwrap(),
            old: "two".into(),
            new: new.into(),
        };
        Offer {
            round: 1,
            sequence: 1,
            bundles: vec![Offered::new(
                vec![Adaptation::new(Kind::Rule, vec![edit], BTreeSet::new())],
                Evidence::default(),
            )],
        }
    };
    let candidate = composed(
        &[("a".into(), offer("Retry 5 times")), ("b".into(), offer("Retry 10 times"))],
        Policy::Scoped,
    );
    for (team, line) in [("a", "Retry 5 times"), ("b", "Retry 10 times")] {
        let resolved = resolve(&base(), &candidate.entries, &[(TEAM.into(), team.into())].into());
        assert_eq!(resolved.harness.text("a.md").unwrap(), format!("one\n{line}\nthree\n"));
    }
}
