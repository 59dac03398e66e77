//! The `llm` agent's hooks, tools and examples, and the evolvers that write them.

use serde_json::Value;

use crate::{
    models::{project, said, script},
    support::{Project, serve},
};

const LEARNABLE: &str = "learnable = [\"**/*.md\", \"**/*.rhai\"]\n";

#[test]
fn hooks_probe_transform_validate_and_retry_in_the_order_of_their_paths() {
    let (url, seen) = script(vec![
        said("CALL double {\"n\": 21}", "stop"),
        said("CALL where", "stop"),
        said("dunno", "stop"),
        said("It is: Y", "stop"),
    ]);
    let project = project(&url, "");
    project.write("tasks.jsonl", crate::support::tasks(&["ant"], 1));
    project.write("harness/data/ant.txt", "Ants have six legs.");
    project.write("harness/tools/double.rhai", "// Doubles n.\nfn run(args) { args.n * 2 }");
    project.write("harness/tools/where.sh", "#!/bin/sh\n# Says where.\necho in the nest");
    std::fs::set_permissions(
        project.path("harness/tools/where.sh"),
        std::os::unix::fs::PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    project.write("harness/hooks/a.rhai", "fn probe(task) { harness_file(`data/${task.tags.topic}.txt`) }\nfn transform(output) { first_match(output, \": (.)\") }");
    project.write("harness/hooks/b.rhai", "fn transform(output) { if output == \"Y\" { \"yes\" } }\nfn validate(output) { output == \"yes\" }\nfn retry(complaint, output) { `Not ${output}.` }");

    assert_eq!(project.json("eval")["score"], 1.0);
    let seen = seen.lock().unwrap();
    for part in [
        "- double: Doubles n.",
        "- where: Says where.",
        "six legs",
        "Result: 42",
        "Result: in the nest",
        "Not dunno.",
    ] {
        assert!(seen.len() == 4 && seen[3].1.contains(part), "{part}");
    }
}

#[test]
fn a_model_that_only_calls_tools_is_stopped() {
    let (url, seen) = script(vec![said("CALL again", "stop")]);
    let project = project(&url, "");
    project
        .write("tasks.jsonl", crate::support::tasks(&["ant"], 1))
        .write("harness/tools/again.rhai", "fn run() { 1 }");
    assert!(project.json("eval")["score"] == 0.0 && seen.lock().unwrap().len() == 5);
}

#[test]
fn a_hook_that_loops_grows_or_imports_is_rejected_and_a_sound_one_needs_no_approval() {
    let (url, _) = script(vec![said("no", "stop")]);
    for (body, adopted) in [
        ("", 1),
        ("loop {}", 0),
        ("let s = \"x\"; loop { s += s }", 0),
        ("import \"../tasks\" as t;", 0),
    ] {
        let project = project(
            &url,
            "[evolver]\ncommand = \"cp -r hooks $EVOLVENET_HARNESS\"\n[budget]\nproposals = 1",
        );
        project
            .write("harness/harness.toml", LEARNABLE)
            .write("hooks/h.rhai", format!("fn transform(output) {{ {body} \"yes\" }}"));
        assert_eq!(project.json("evolve")["adopted"], adopted, "{body}");
        assert!(
            adopted == 1 || project.journal("rejected")[0].contains("hooks/h.rhai was stopped")
        );
    }
}

fn evolved(url: &str, kind: &str) -> Project {
    let project = project(url, &format!("[evolver]\nkind = \"{kind}\""));
    project.write("harness/harness.toml", LEARNABLE);
    assert_eq!(project.json("evolve")["verdict"], "gain");
    project
}

#[test]
fn the_world_model_writes_a_memory_and_a_program_that_the_agent_calls() {
    let update = r#"{"remember": ["The oracle knows."], "briefing": "Ask it.", "programs": [{"name": "oracle", "about": "Knows.", "code": "fn run(args) { \"yes\" }"}, {"name": "broken", "about": "", "code": "fn run( {"}]}"#;
    let url = serve(move |_, body| match String::from_utf8_lossy(body) {
        request if request.contains("You improve") => said(update, "stop"),
        request if request.contains("Result: yes") => said("yes", "stop"),
        request if request.contains("The oracle knows.") => said("CALL oracle {}", "stop"),
        _ => said("no", "stop"),
    });
    let files = evolved(&url, "world-model").json("diff")["files"].clone();
    assert_eq!(files, serde_json::json!(["briefing.md", "memory.md", "tools/oracle.rhai"]));
}

#[test]
fn the_toolbox_finds_an_extractor_or_examples_which_stay_local() {
    let (chatty, _) = script(vec![said("I would say yes to that.", "stop")]);
    assert_eq!(evolved(&chatty, "toolbox").json("diff")["files"][0], "hooks/extract-label.rhai");

    let imitator = serve(|_, body| {
        let request: Value = serde_json::from_slice(body).unwrap();
        said(request["messages"][2]["content"].as_str().unwrap_or("no"), "stop")
    });
    let project = evolved(&imitator, "toolbox");
    assert!(project.json("diff")["files"][0].as_str().unwrap().starts_with("examples/"));
    assert_eq!(project.json("review outgoing")["bundles"], serde_json::json!([]));
}
