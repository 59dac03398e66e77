//! A skill's evals and trigger sets, with a scripted model as the grader.

use serde_json::{Value, json};

use crate::{
    models::{request_of, said},
    support::*,
};

const SKILL: &str = "---\nname: refunds\ndescription: Money\n---\nBe kind.\n";

/// Its agent prints its harness's files and its input files, and a grader looks for each expectation in that.
fn skill_with(file: &str, tasks: Value) -> Project {
    let url = serve(|_, body| {
        let case: Value = serde_json::from_str(
            request_of(&String::from_utf8_lossy(body))["messages"][1]["content"].as_str().unwrap(),
        )
        .unwrap();
        let grade = |wish: &Value| json!({"met": case["answer"].as_str().unwrap().contains(wish.as_str().unwrap())});
        said(&json!({"grades": Vec::from_iter(case["expectations"].as_array().unwrap().iter().map(grade))}).to_string(), "stop")
    });
    let project = Project::new();
    project.write("refunds/SKILL.md", SKILL).write(
        &format!("refunds/evals/{file}"),
        format!("\u{feff}{tasks:#}").replace('\n', "\r\n"),
    );
    project.write(
        "agent.sh",
        "find \"$EVOLVENET_HARNESS\" $EVOLVENET_WORKSPACE -type f -exec cat {} +",
    );
    let config = format!(
        "harness = \"refunds\"\ntasks = \"refunds/evals/{file}\"\n{CONFIG}[judge.model]\nurl = \"{url}\"\nname = \"m\"\n"
    );
    project.write("evolvenet.toml", config);
    project
}

#[test]
fn evals_are_graded_by_their_expectations_which_the_agent_cannot_read() {
    let evals = json!([
        {"id": 1, "prompt": "Refund it", "expected_output": "A refund", "assertions": ["Be kind", "Ask why"], "files": []},
        {"id": 2, "prompt": "Read it", "expectations": [{"text": "order 17"}], "files": ["evals/files/order.txt"]},
        {"id": 3, "prompt": "Only this", "expected_output": "An apology"},
    ]);
    let project = skill_with("evals.json", json!({"skill_name": "refunds", "evals": evals}));
    project.fails("check", 2, &["evals.json:14", "order.txt"]);
    let result = project.write("refunds/evals/files/order.txt", "order 17").json("eval");
    assert_eq!(
        (&result["score"], &result["wrong"]),
        (&json!(0.5), &json!(["refunds-1", "refunds-3"]))
    );
    assert_eq!(
        project.write("refunds/evals/files/order.txt", "order 18").json("eval")["rollouts"],
        1
    );
}

#[test]
fn a_trigger_set_improves_a_description_and_deploy_leaves_the_evals() {
    let trigger = |n: usize| json!({"query": format!("{} {n}", ["refund", "weather"][n % 2]), "should_trigger": n.is_multiple_of(2)});
    let project = skill_with("triggers.json", (0..60).map(trigger).collect());
    let fires = r#"grep -q '"input":"refund' && grep -q '^description:.*back' "$EVOLVENET_HARNESS/SKILL.md" && echo '{"step":"skill","name":"refunds"}' >&2; true"#;
    project.write("agent.sh", fires).write("evolver.sh", r#"grep -q 'should have fired' && sed -i 's/^description: Money$/& back/' "$EVOLVENET_HARNESS/SKILL.md"; true"#);
    assert_eq!(project.json("eval")["score"], 0.5);
    assert_eq!(project.json("evolve")["verdict"], "gain");
    project.text("deploy");
    assert!(
        project.read("refunds/SKILL.md").contains("Money back")
            && project.path("refunds/evals/triggers.json").exists()
    );
}

#[test]
fn init_takes_a_skills_evals_as_its_tasks() {
    let (source, project) = (skill_with("evals.json", json!({"evals": []})), Project::empty());
    assert_eq!(
        project.json(&format!("init --from {}", source.path("refunds").display()))["evals"],
        json!(["evals/evals.json"])
    );
    assert!(
        project.read("tasks.jsonl").contains("refunds/evals/evals.json")
            && !project.path("harness/evals").exists()
    );
}

#[test]
fn evals_that_the_task_file_names_stay_out_of_the_harness_and_a_negative_trigger_is_no_flaw() {
    let project =
        skill_with("triggers.json", json!([{"query": "The weather", "should_trigger": false}]));
    project.write("all.jsonl", "\"refunds/evals/triggers.json\"\n").text("set tasks=all.jsonl");
    assert_eq!(project.json("tasks check")["warnings"], json!([]));
    assert!(project.text("check").contains("harness   version 0, with 1 file;"));
}
