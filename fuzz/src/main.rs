//! Fuzzes what other members can send. `$FUZZ_TARGET` picks the decoder; `fuzz/run` sets it.
//!
//! A signature would stop every mutation at the door, and a member can sign anything, so the
//! targets go in behind it.

#![no_main]

use std::{collections::BTreeSet, sync::Arc, sync::LazyLock};

use protocol::*;

const WRITER: MemberId = MemberId(Digest([1; 32]));
const ABOUT: AdaptationId = AdaptationId(Digest([7; 32]));

static TARGET: LazyLock<String> =
    LazyLock::new(|| std::env::var("FUZZ_TARGET").expect("FUZZ_TARGET is set"));

fn path(name: &str) -> HarnessPath {
    HarnessPath::new(name).unwrap()
}

fn base() -> Harness {
    let files = [
        ("a.md", "one\ntwo\n"),
        ("b.json", "{\"k\": 1}"),
        ("c.toml", "k = 1\n"),
        ("d.yaml", "k: 1\n"),
        ("harness.toml", "learnable = [\"*\"]"),
    ];
    files.into_iter().map(|(name, text)| (path(name), File::from_text(text))).collect()
}

fn message(bytes: &[u8]) {
    let _ = Verified::verify(record_in(bytes).unwrap_or(bytes.to_vec().into()), WRITER.network());
    match codec::decode(bytes) {
        Ok(Message::Version(version)) => {
            drop((version.id(), resolve(&base(), &version.entries, &Tags::new())))
        }
        Ok(Message::Base(harness)) => drop((harness.digest(), Manifest::of(&harness))),
        Ok(Message::Summary(summary)) => {
            summary.outcomes.iter().for_each(|outcome| drop(summary.reason(outcome)))
        }
        Ok(Message::Call(call)) => {
            let Ask::Trial(trial) = &call.ask else { return };
            for question in trial.questions.values().flatten() {
                Entry::sort(
                    &mut trial.entries(&Version::first(Digest::default()), &question.before),
                );
            }
        }
        _ => {}
    }
}

fn bundle(bytes: &[u8]) {
    let Ok(offers) = codec::decode::<[Offer; 2]>(bytes) else { return };
    let (base, offers) = (base(), [("a", &offers[0]), ("b", &offers[1])]);
    let candidate = aggregator::compose(
        &base,
        &Version::first(base.digest()),
        &offers,
        &BTreeSet::new(),
        aggregator::Policy::Scoped,
        &Default::default(),
    );
    candidate.report(&mut Summary::default());
    for (path, file) in resolve(&base, &candidate.entries, &Tags::new()).harness.files() {
        executable_reason(path, base.get(path.as_str()), Some(file));
    }
}

/// A board with one label, so that a change can also replace or delete something.
fn first_board() -> Board {
    let mut board = Board::default();
    assert!(board.apply(
        WRITER,
        0,
        &board.draft(WRITER, ABOUT, &Remark::Label("risky".into())).unwrap()
    ));
    board
}

fn board(bytes: &[u8]) {
    static FIRST: LazyLock<Board> = LazyLock::new(first_board);
    // Automerge's checksum is no secret either.
    let mut change = bytes.to_vec();
    if change.len() > 8 {
        change[4..8].copy_from_slice(&Digest::of(&bytes[8..]).0[..4]);
    }
    for mut board in [Board::default(), FIRST.clone()] {
        if board.apply(WRITER, board.count(WRITER), &change) {
            assert!(board.remarks(ABOUT).iter().all(|(member, _)| *member == WRITER));
        }
    }
}

/// Valid inputs to start from.
fn seeds() -> Vec<Vec<u8>> {
    let set =
        |name| Edit::SetKey { path: path(name), key: vec!["k".into()], value: Some("[2]".into()) };
    let edits = [
        Edit::AddBlock { path: path("a.md"), after: Some("one\n".into()), text: "!`x`\n".into() },
        Edit::Replace { path: path("a.md"), old: "one".into(), new: "---\nk: v\n---".into() },
        Edit::PutFile { path: path("a.md"), file: File::from_text("x") },
        set("b.json"),
        set("c.toml"),
        set("d.yaml"),
    ];
    let mut adaptations =
        edits.map(|edit| Adaptation::new(Kind::Rule, vec![edit], BTreeSet::new())).to_vec();
    adaptations[0].claim = "x in {a, b} and y not in {c} or z in {d}".parse().unwrap();
    let entries: Vec<_> =
        adaptations.iter().map(|adaptation| Entry::new(adaptation.clone(), "a", 1)).collect();
    let offer = |some: &[Adaptation]| Offer {
        round: 1,
        sequence: 1,
        bundles: vec![Offered::new(some.to_vec(), Evidence::default())],
    };
    let question = Question {
        before: Arm::Current { with: [1].into_iter().collect() },
        after: Arm::candidate(),
        focus: None,
        fresh: false,
    };
    let trial = Trial {
        added: entries.clone(),
        rescoped: Vec::new(),
        questions: [("a".into(), vec![question])].into(),
    };
    let messages = [
        Message::Version(Arc::new(
            Version::first(Digest::default()).next(Digest::default(), entries),
        )),
        Message::Base(Arc::new(base())),
        Message::Call(Arc::new(Call {
            round: 1,
            serial: 1,
            version: 0,
            panel: Default::default(),
            ask: Ask::Trial(trial),
        })),
        Message::Roster(Arc::new(Roster::founded_by(WRITER))),
    ];
    let remarks = [Remark::Comment("fine".into()), Remark::Unlabel("risky".into())];
    match TARGET.as_str() {
        "message" => messages.iter().map(codec::encode).collect(),
        "bundle" => vec![codec::encode(&[offer(&adaptations[..1]), offer(&adaptations[1..])])],
        _ => remarks
            .iter()
            .map(|remark| first_board().draft(WRITER, ABOUT, remark).unwrap().to_vec())
            .collect(),
    }
}

libfuzzer_sys::fuzz_target!(
    init: {
        for (number, seed) in seeds().iter().enumerate() {
            std::fs::write(format!("corpus/{}/seed-{number}", *TARGET), seed).unwrap();
        }
        // The board catches automerge's panics. One that escapes still aborts.
        if *TARGET == "board" {
            std::panic::set_hook(Box::new(|_| {}));
        }
    },
    |bytes: &[u8]| match TARGET.as_str() {
        "message" => message(bytes),
        "bundle" => bundle(bytes),
        _ => board(bytes),
    }
);
