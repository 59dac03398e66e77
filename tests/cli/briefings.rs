//! What a model that evolves the harness is shown.

use serde_json::{Value, json};

use crate::{
    models::{project, request_of, said, script},
    support::*,
};

/// A project whose tasks are pages of `page_bytes(n)` that end in their question. Its model has no
/// edits to offer, and is right about every fourth task. Returns it, and a way to get the instructions
/// and the brief of each request that its evolver has made.
fn briefed(
    evolver: &str,
    context: usize,
    page_bytes: impl Fn(usize) -> usize,
) -> (Project, impl Fn() -> Vec<[String; 2]>) {
    let (url, seen) = script(vec![said(r#"{"edits": []}"#, "stop")]);
    let settings = format!("context = {context}\n[evolver]\nkind = \"{evolver}\"\nbatch = 16");
    let project = project(&url, &settings);
    let tasks = (0..40).map(|n| {
        let input = format!("Top of {n}. {} Question {n}?", "é".repeat(page_bytes(n) / 2));
        let expected = if n % 4 == 0 { r#"{"edits": []}"# } else { "yes" };
        let split = if n < 16 { "train" } else { ["val", "test"][n % 2] };
        let task =
            json!({"id": n.to_string(), "input": input, "expected": expected, "split": split});
        format!("{task}\n")
    });
    project.write("tasks.jsonl", String::from_iter(tasks));
    let requests = move || {
        let texts = |request: Value| {
            [0, 1].map(|at| request["messages"][at]["content"].as_str().unwrap().to_owned())
        };
        let seen = seen.lock().unwrap();
        let requests = seen.iter().map(|(_, noted)| texts(request_of(noted)));
        requests.filter(|[system, _]| system.starts_with("You improve")).collect()
    };
    (project, requests)
}

fn first_brief(page_bytes: impl Fn(usize) -> usize) -> String {
    let (project, requests) = briefed("reflect", 8000, page_bytes);
    project.text("evolve");
    requests()[0][1].clone()
}

fn inputs(brief: &str) -> Vec<&str> {
    brief.lines().filter_map(|line| line.strip_prefix("input: ")).collect()
}

#[test]
fn a_long_task_is_shown_whole_where_there_is_room_and_else_loses_its_middle() {
    let brief = first_brief(|_| 1000);
    assert!(inputs(&brief).len() == 14 && !brief.contains('…'), "{brief}");
    assert!(brief.contains("The agent failed 12 of 16 tasks."), "{brief}");

    let brief = first_brief(|_| 12_000);
    assert_eq!((inputs(&brief).len(), brief.matches("# A success").count()), (8, 2), "{brief}");
    for input in inputs(&brief) {
        assert!(input.starts_with("Top of") && input.contains('…') && input.ends_with('?'));
    }
}

#[test]
fn a_failure_that_does_not_fit_hides_no_other() {
    for long in [1, 6, 11, 15] {
        let brief = first_brief(|n| if n == long { 17_000 } else { 0 });
        assert!(inputs(&brief).len() >= 8 && brief.contains("# A success"), "{brief}");
    }
}

#[test]
fn a_file_loses_its_middle_only_if_the_files_do_not_fit() {
    let (project, requests) = briefed("reflect", 8000, |_| 0);
    project.write("harness/rules.md", format!("First.\n{}Last.\n", "Be kind.\n".repeat(1500)));
    project.text("evolve");
    let brief = &requests()[0][1];
    assert!(brief.contains("# File rules.md\nFirst.") && brief.contains("Last.\n"), "{brief}");

    let (project, requests) = briefed("reflect", 8000, |_| 0);
    let rules = "Be kind.\n".repeat(700);
    project.write("harness/rules.md", &rules).write("harness/tips.md", "None.\n").text("evolve");
    assert!(requests()[0][1].contains(&rules) && requests()[0][1].contains("tips.md\nNone."));
}

#[test]
fn a_model_is_not_asked_if_no_failure_fits_its_context() {
    for evolver in ["reflect", "skillopt", "prompt-only", "world-model"] {
        let (project, requests) = briefed(evolver, 160, |_| 0);
        project.fails("evolve", 1, &["no room for even one failure", "raise `context`"]);
        assert!(requests().is_empty());
    }
}

#[test]
fn hooks_and_examples_are_suggested_only_to_a_harness_that_can_use_them() {
    for evolver in ["reflect", "skillopt"] {
        let suggested = |manifest| {
            let (project, requests) = briefed(evolver, 8000, |_| 0);
            project.write("harness/harness.toml", manifest).text("evolve");
            let system = &requests()[0][0];
            ["skills/NAME", "examples/NAME", "hooks/NAME"].map(|file| system.contains(file))
        };
        assert_eq!(suggested(""), [true, false, false]);
        assert_eq!(suggested("learnable = [\"**/*.md\", \"hooks/*\"]"), [true; 3]);
        assert_eq!(suggested("learnable = [\"rules.md\", \"hooks/*\"]"), [false, false, true]);
    }
}
