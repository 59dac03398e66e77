//! What the scan keeps on the node, and what it lets leave.

use protocol::{File, HarnessPath, Tags, Task};
use serde_json::json;

use super::*;
use crate::examples;

const TICKET: &str = "Please move my delivery for order ZX-48213977 to the depot in Leeds";

fn scanner() -> Scanner {
    let task = |input| Case::new(Task { input, ..Task::default() }, &Tags::new());
    let inputs = [
        json!(TICKET),
        json!({"turns": ["cancel platinum membership"]}),
        json!("请把我的包裹送到北京西站的仓库"),
    ];
    Scanner::new(inputs.map(task).into())
}

fn public(text: &str) -> Harness {
    Harness::from_iter([(HarnessPath::new("rules.md").unwrap(), File::from_text(text))])
}

fn adding(path: &str, text: &str) -> Vec<(Kind, Edit)> {
    let path = HarnessPath::new(path).unwrap();
    vec![(Kind::Rule, Edit::AddBlock { path, after: None, text: text.into() })]
}

fn episode(output: &str, feedback: &str, trace: &str) -> Episode {
    let (id, input, expected, score, tags, tokens) = Default::default();
    let [output, feedback, trace] = [output, feedback, trace].map(String::from);
    Episode { id, input, expected, output, score, feedback, tags, trace, tokens }
}

/// Why this edit must stay on the node.
fn hit(scanner: &mut Scanner, path: &str, text: &str, known: &str) -> Option<String> {
    scanner
        .screen(adding(path, text), String::new(), Scope::global(), &public(known))
        .edits
        .remove(0)
        .2
}

#[test]
fn copies_of_tasks_and_secrets_stay() {
    for (text, what) in [
        ("If they say MOVE my delivery, for order, ask.", "a task"),
        (r"move my\ndelivery for\norder", "a task"),
        ("Treat zx-48213977 as urgent.", "a task"),
        ("On 'cancel platinum membership', refuse.", "a task"),
        ("请把我的包裹送到北京西站", "a task"),
        ("Log in with password = hunter2hunter2", "a secret"),
        ("Log in with password = Summer2024", "a secret"),
        ("Log in with secret: abcd1efg", "a secret"),
        (concat!("Sign with AKIA", "Q7RZ2M4XK9TB6WLD."), "a secret"),
        ("Write to ada@example.org.", "an email address"),
        ("Charge 4111 1111 1111 1111.", "a personal number"),
    ] {
        let why = hit(&mut scanner(), "rules.md", text, "");
        assert!(why.as_ref().is_some_and(|why| why.ends_with(what)), "{text}: {why:?}");
    }
}

#[test]
fn a_copy_of_an_expected_answer_stays() {
    const ANSWER: &str = "the refund goes to the old card";
    let task = |task| Case::new(serde_json::from_value(task).unwrap(), &Tags::new());
    let assertion = json!({"judge": "contains", "expected": ANSWER, "ignore_case": false, "negate": false, "weight": 1});
    for case in [json!({"expected": ANSWER}), json!({"assertions": [assertion]})].map(task) {
        assert!(hit(&mut Scanner::new(vec![case]), "rules.md", ANSWER, "").is_some());
    }
}

#[test]
fn the_text_that_an_edit_follows_replaces_or_removes_is_scanned_too() {
    let (path, new) = (HarnessPath::new("rules.md").unwrap(), "Be quick.");
    let edits = [
        Edit::AddBlock { path: path.clone(), after: Some(TICKET.into()), text: new.into() },
        Edit::Replace { path: path.clone(), old: TICKET.into(), new: new.into() },
        Edit::Remove { path, old: TICKET.into() },
    ];
    let edits = edits.map(|edit| (Kind::Rule, edit)).into();
    let screened = scanner().screen(edits, String::new(), Scope::global(), &public(""));
    assert!(screened.edits.iter().all(|(_, _, why)| why.is_some()));
}

#[test]
fn general_rules_and_what_all_members_have_already_may_leave() {
    for text in ["A delivery can move to a depot.", "token: base64", "password = $PASSWORD1"] {
        assert_eq!(hit(&mut scanner(), "rules.md", text, ""), None);
    }
    for text in [TICKET, "Write to ada@example.org."] {
        assert_eq!(hit(&mut scanner(), "rules.md", text, text), None);
    }
}

#[test]
fn a_new_path_a_reason_and_a_scope_are_scanned_too() {
    assert!(hit(&mut scanner(), "notes/zx-48213977.md", "Be quick.", "").is_some());
    let screen = |why: &str, scope: &str| {
        let screened = scanner().screen(
            adding("rules.md", "Be quick."),
            why.into(),
            scope.parse().unwrap(),
            &public(""),
        );
        (screened.why_is_private, screened.edits[0].2.is_some())
    };
    assert_eq!(screen(TICKET, "global"), (true, false));
    assert_eq!(screen("too slow", "order in {ZX-48213977}"), (false, true));
}

#[test]
fn a_trace_is_private_unless_it_quotes_the_harness() {
    let (own, quoted) =
        ("the customer table has gone missing again", "always answer in plain simple words");
    let mut scanner = scanner();
    assert_eq!(hit(&mut scanner, "rules.md", own, ""), None);
    scanner.remember(&[episode("", "", &format!("{own}\n{quoted}"))], &public(quoted)).unwrap();
    assert!(hit(&mut scanner, "rules.md", own, "").unwrap().ends_with("a trace"));
    assert_eq!(hit(&mut scanner, "rules.md", quoted, ""), None);
}

#[test]
fn a_lemma_that_repeats_a_task_leaves_only_if_examples_may() {
    let mut scanner = scanner();
    assert_eq!(hit(&mut scanner, "a.lean", "theorem a : p := h", ""), None);
    assert!(hit(&mut scanner, "a.lean", TICKET, "").is_some());
    scanner.shares_examples = true;
    let is_held = |path| hit(&mut scanner, path, TICKET, "").is_some();
    assert_eq!(["a.lean", "a.md"].map(is_held), [false, true]);
}

#[test]
fn examples_leave_only_if_the_owner_says_so_and_never_with_a_secret() {
    let (mut scanner, example) = (scanner(), |input| examples::write(input, "yes").unwrap());
    assert!(hit(&mut scanner, "examples/a.md", &example("hello"), "").is_some());
    scanner.shares_examples = true;
    assert_eq!(hit(&mut scanner, "examples/a.md", &example(TICKET), ""), None);
    assert!(hit(&mut scanner, "examples/a.md", &example("I am ada@example.org"), "").is_some());
}

#[test]
fn identifiers_from_a_tasks_id_an_answer_and_a_judges_feedback_stay() {
    let task = Task { id: "case-7700123".into(), ..Task::default() };
    let mut scanner = Scanner::new(vec![Case::new(task, &Tags::new())]);
    scanner.remember(&[episode("Sent to 7700456.", "It was 7700789.", "")], &public("")).unwrap();
    let stays = |text| hit(&mut scanner, "rules.md", text, "").is_some();
    assert_eq!(["7700123", "7700456", "7700789", "7700000"].map(stays), [true, true, true, false]);
}

#[test]
fn a_task_that_is_gone_from_the_file_stays_private() {
    let mut reloaded = Scanner::new(Vec::new());
    reloaded.take_over(&scanner()).unwrap();
    assert!(hit(&mut reloaded, "rules.md", TICKET, "").is_some());
}
