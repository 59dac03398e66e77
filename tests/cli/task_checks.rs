//! Tasks that prove nothing, gains that took no work, and practice tasks from a scripted model.

use serde_json::{Value, json};

use crate::{models::said, support::*};

const LABELS: [&str; 3] = ["billing", "support", "shipping"];

fn judged_by(judge: &str, task: impl Fn(usize) -> Value) -> Project {
    let project = Project::new();
    project.write("tasks.jsonl", String::from_iter((0..60).map(|n| format!("{}\n", task(n)))));
    project.append("evolvenet.toml", &format!("[judge]\n{judge}\n"));
    project
}

fn labelled(n: usize) -> Value {
    json!({"input": format!("case {n}"), "expected": LABELS[n % 3]})
}

fn warnings(project: &Project, command: &str) -> Vec<String> {
    project.json(command)["warnings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["kind"].as_str().unwrap().into())
        .collect()
}

#[test]
fn each_kind_of_task_that_proves_nothing_is_found() {
    let long = |n: usize| json!({"input": format!("my parcel has not come and I would like to know where it is now {n}"), "expected": LABELS[n % 3]});
    type Task<'a> = &'a dyn Fn(usize) -> Value;
    let all: [(&str, Task, &[&str]); 7] = [
        ("kind = \"exact\"", &labelled, &[]),
        ("kind = \"contains\"", &labelled, &["list-of-answers"]),
        (
            "kind = \"exact\"",
            &|n| json!({"input": n, "expected": if n < 50 { "yes" } else { "no" }}),
            &["constant-answer"],
        ),
        (
            "kind = \"regex\"",
            &|n| json!({"input": n, "expected": if n < 2 { "x*".into() } else { format!("^a{n}$") }}),
            &["passed-idle"],
        ),
        (
            "kind = \"prefix\"",
            &|n| json!({"input": format!("x{n}x is it"), "expected": format!("x{n}x")}),
            &["repeated-question"],
        ),
        ("kind = \"exact\"", &long, &["duplicate-across-splits"]),
        (
            "kind = \"exact\"",
            &|n| json!({"input": n % 59, "expected": n + 100}),
            &["contradiction"],
        ),
    ];
    for (judge, task, expected) in all {
        let project = judged_by(judge, task);
        assert_eq!(warnings(&project, "tasks check"), expected);
        assert_eq!(project.calls(), 0);
        assert_eq!(warnings(&project, "check"), expected);
    }
    let lax = judged_by("command = \"echo 1\"", labelled);
    assert_eq!(warnings(&lax, "tasks check"), ["passed-idle", "constant-answer"]);
    assert_eq!(
        warnings(&judged_by("command = \"echo 0\"", labelled), "tasks check"),
        ["reference-fails"]
    );
}

#[test]
#[ignore = "needs Git"]
fn check_says_when_a_repository_task_passes_with_no_work() {
    let project =
        judged_by("", |n| json!({"input": n, "repo": "repo", "commit": "HEAD", "test": "true"}));
    assert!(
        project
            .commit("Start", &[("a", "")])
            .text("check")
            .contains("an agent that does nothing passes 3 tasks of the 3 tried")
    );
}

#[test]
fn evolve_warns_of_a_gain_from_listing_every_answer_and_of_no_other() {
    let honest = r#"n=$(cat | tr -dc 0-9 | tail -c 1); set -- billing support shipping; shift $((n % 3)); echo $1"#;
    for (improved, warnings) in [("echo billing support shipping", 1), (honest, 0)] {
        let project = judged_by(
            "kind = \"contains\"",
            |n| json!({"input": format!("case {n}"), "expected": LABELS[n % 10 % 3]}),
        );
        project.write(
            "agent.sh",
            format!(
                "if grep -q case \"$EVOLVENET_HARNESS/rules.md\"; then {improved}; else echo no; fi"
            ),
        );
        let evolved = project.json("evolve");
        assert_eq!(
            (&evolved["verdict"], evolved["warnings"].as_array().unwrap().len()),
            (&json!("gain"), warnings)
        );
    }
}

fn inventing(ideas: Value) -> Project {
    let url = serve(move |_, body| {
        assert!(String::from_utf8_lossy(body).contains("ant "));
        said(&json!({"tasks": ideas}).to_string(), "stop")
    });
    let project = Project::new();
    project.append("evolvenet.toml", &format!("[model]\nurl = \"{url}\"\nname = \"m\"\n"));
    project
}

#[test]
fn an_invented_task_is_kept_if_its_checker_tells_work_from_none_and_is_only_visible() {
    let idea = |input, reference, kind, expected| json!({"input": input, "reference": reference, "checker": {"kind": kind, "expected": expected}});
    let project = inventing(json!([
        idea("ant again", "Oh yes", "contains", "yes"),
        idea("ant twice", "no", "exact", "yes"),
        idea("ant thrice", "yes", "regex", "(yes)?"),
        idea("Ant 1", "yes", "exact", "yes"),
        idea("ant more", "yes", "telepathy", "yes"),
        {"input": "ant code", "test": "true"},
    ]));
    let invented = project.json("tasks invent --count 6 --tag topic=ant");
    assert_eq!(invented["added"], 1);
    assert_eq!(
        Vec::from_iter(invented["refused"].as_object().unwrap().keys()),
        ["malformed", "duplicate", "reference-fails", "passed-by-no-work", "needs-sandbox"]
    );
    assert_eq!(project.json("check")["splits"], json!({"visible": 13, "hidden": 9, "held_out": 9}));
    assert_eq!(project.write("harness/rules.md", "ant\nbee\ncat\n").json("eval")["score"], 1.0);
    Project::new().fails("tasks invent", 2, &["no model"]);
}

#[test]
#[ignore = "needs Git"]
fn an_invented_task_with_files_is_a_repository_task() {
    let idea = |input, test| json!({"input": input, "files": {"n": "1"}, "solution": {"n": "2"}, "tests": {"tests/n.sh": test}, "test": "sh tests/n.sh"});
    let project = inventing(json!([idea("Make it two", "grep 2 n"), idea("Leave it", "true")]));
    assert_eq!(
        project
            .append("evolvenet.toml", "[judge]\nrun_code = true\n")
            .json("tasks invent --tag topic=ant")["added"],
        1
    );
    project.write("tasks.jsonl", project.rows().pop().unwrap().to_string());
    assert_eq!(
        project.write("agent.sh", "echo 2 > \"$EVOLVENET_WORKSPACE/n\"").json("eval")["score"],
        1.0
    );
}
