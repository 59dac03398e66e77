//! Faults that users of prompt optimizers meet, and what evolvenet does instead.

use rustix::process::Signal;

use crate::support::*;

const RULES: &str = "\"$EVOLVENET_HARNESS/rules.md\"";

fn rejection(project: &Project) -> String {
    assert_eq!(project.json("evolve")["adopted"], 0);
    project.journal("rejected").join("\n")
}

#[test]
fn a_cut_off_proposal_is_discarded_and_counted() {
    let project = Project::new();
    project.append("evolver.sh", r#"printf '{"why": "Perhaps rule two'"#).fails(
        "evolve",
        1,
        &["cut off"],
    );
    assert_eq!(
        (project.journal("discarded").len(), &project.json("status")["version"]),
        (3, &0.into())
    );
}

#[test]
fn an_outage_stops_the_run_with_its_cause() {
    let project = Project::with_topics(&["ant"], 100);
    project.append("agent.sh", "echo 'please log in' >&2; exit 1").fails(
        "evolve",
        1,
        &["please log in"],
    );
    assert!(project.calls() <= 20);
    project.fails("eval", 1, &["please log in"]);
}

#[test]
fn an_outage_during_a_trial_is_not_blamed_on_the_proposal() {
    let project = Project::new();
    project.append("agent.sh", "test ! -e briefs.log || test -e repaired").fails(
        "evolve",
        1,
        &["rollouts failed"],
    );
    assert_eq!(project.write("repaired", "").json("evolve")["verdict"], "gain");
}

#[test]
fn a_failed_task_keeps_its_id_and_error_apart_from_wrong_answers() {
    let project = Project::with_topics(&["ant"], 3);
    let result = project
        .append("agent.sh", "case $task in *'ant 1'*) echo boom >&2; exit 4;; esac")
        .json("eval");
    assert_eq!(
        (&result["errors"], &result["failed"][0]["id"], &result["wrong"]),
        (&1.into(), &"ant-1".into(), &serde_json::json!(["ant-0", "ant-2"]))
    );
    assert!(result["failed"][0]["error"].as_str().unwrap().contains("boom"));
}

#[test]
fn a_broken_check_is_refused_at_load() {
    let project = Project::new();
    project
        .append("evolvenet.toml", "[judge]\nkind = \"regex\"\n")
        .append("tasks.jsonl", r#"{"id": "sum", "input": "a", "expected": "total: (\\d+"}"#);
    project.fails("evolve", 2, &["tasks.jsonl:31", "task sum", "regular expression"]);
    assert_eq!(project.calls(), 0);
}

#[test]
fn a_hung_checker_is_timed_out_with_its_children() {
    let project = Project::with_topics(&["ant"], 3);
    project.write(
        "judge.sh",
        "if grep -q 'ant 1'; then sleep 600 & echo $! > child; wait; fi; echo 1",
    );
    let result = project
        .append("evolvenet.toml", "[judge]\ncommand = \"sh judge.sh\"\ntimeout = \"1s\"\n")
        .json("eval");
    assert!(
        result["score"] == 1.0
            && result["failed"][0]["error"].as_str().unwrap().contains("timed out")
    );
    let child: u32 = project.read("child").trim().parse().unwrap();
    assert!(is_alive(std::process::id()));
    wait_for(|| !is_alive(child));
}

#[test]
fn a_pause_of_the_machine_is_not_a_timeout() {
    let project = Project::with_topics(&["ant"], 1);
    project
        .append("agent.sh", "while ! test -e go; do sleep 0.05; done")
        .write("evolvenet.toml", CONFIG.replace("jobs = 2", "timeout = \"3s\""));
    let mut eval = project.spawn("eval");
    wait_for(|| project.calls() == 1);
    eval.signal(Signal::STOP);
    std::thread::sleep(std::time::Duration::from_millis(3500));
    eval.signal(Signal::CONT);
    std::thread::sleep(std::time::Duration::from_millis(200));
    project.write("go", "");
    assert_eq!((eval.exit_code(), project.calls()), (Some(0), 1));
}

#[test]
fn the_cache_goes_by_content_and_program_not_by_id() {
    let project = Project::with_topics(&["ant"], 4);
    project.write("harness/rules.md", "ant\n");
    assert_eq!(
        [project.json("eval")["rollouts"].clone(), project.json("eval")["rollouts"].clone()],
        [4, 0]
    );
    assert_eq!(
        project.write("tasks.jsonl", tasks(&["ant"], 4).replace("\"ant ", "\"bee ")).json("eval")["score"],
        0.0
    );
    assert_eq!(project.write("agent.sh", "echo yes").json("eval")["score"], 1.0);
}

#[test]
fn copying_answers_or_gaming_the_grader_on_visible_tasks_is_rejected_in_the_open() {
    let project = Project::new();
    project
        .write("agent.sh", AGENT.replace("topic=${topic%% *}", "topic=${topic%%\\\"*}"))
        .write("evolver.sh", EVOLVER.replace("[a-z]*", "[a-z 0-9]*"));
    assert!(rejection(&project).contains("no gain"));
}

#[test]
fn a_regression_is_shown_by_task_and_can_be_forbidden() {
    let project = Project::with_topics(&["ant", "bee", "cat", "dog"], 10);
    project
        .write("harness/rules.md", "dog\n")
        .write("evolver.sh", format!("printf 'ant\\nbee\\ncat\\n' > {RULES}"));
    assert!(
        rejection(project.append("evolvenet.toml", "[gate]\nno_regressions = true\n"))
            .contains("no_regressions")
    );
    let result = project.write("evolvenet.toml", CONFIG).json("evolve");
    assert!(result["held_out"]["broke"][0].as_str().unwrap().starts_with("dog-"));
}

#[test]
fn the_deployed_bytes_are_the_scored_bytes() {
    let project = Project::new();
    project
        .append("evolver.sh", &format!("printf 'odd  \\r\\n\\n\\nend' >> {RULES}"))
        .append("agent.sh", &format!("cp {RULES} scored"))
        .write("evolvenet.toml", project.read("evolvenet.toml").replace("jobs = 2", "jobs = 1"));
    project.json("evolve");
    project.text("deploy");
    assert!(
        project.read("scored").ends_with("\r\n\n\nend")
            && project.read("scored") == project.read("harness/rules.md")
    );
}

#[test]
fn the_manifest_is_enforced_before_a_rollout_is_paid_for() {
    for (manifest, edit, why) in [
        ("protected = [\"# Rules\"]", format!("echo ant > {RULES}"), "protected passage"),
        ("max_bytes = 10", format!("echo 'a long rule' >> {RULES}"), "max_bytes"),
        ("", "echo x > \"$EVOLVENET_HARNESS/code.py\"".into(), "not learnable"),
        ("learnable = [\"*.json\"]", "echo '{' > \"$EVOLVENET_HARNESS/a.json\"".into(), "parse"),
        ("check = \"! grep ant rules.md\"", format!("echo ant >> {RULES}"), "check command"),
    ] {
        let project = Project::with_topics(&["ant"], 10);
        project
            .write("harness/harness.toml", manifest)
            .write("evolver.sh", edit)
            .append("evolvenet.toml", "allow_executable = true\n");
        assert!(rejection(&project).contains(why), "{why}");
        assert_eq!(project.calls(), 15, "each task once, and five to measure noise");
    }
}

#[test]
fn a_rejected_idea_is_shown_to_the_evolver_and_not_paid_for_twice() {
    let project = Project::new();
    project.write("evolver.sh", format!("cat >> briefs.log; echo useless >> {RULES}"));
    assert_eq!(project.json("evolve")["verdict"], "no-gain");
    assert_eq!(
        (project.journal("rejected").len(), &project.json("evolve")["rollouts"]),
        (1, &0.into())
    );
    assert!(project.read("briefs.log").contains("+useless"));
}

#[test]
fn check_says_beforehand_that_a_budget_or_a_task_set_is_too_small() {
    let project = Project::with_topics(&["ant"], 10);
    let plan = project.append("evolvenet.toml", "[budget]\nrollouts = 4\n").json("check");
    assert_eq!(
        (&plan["proposals"], &plan["smallest_gain"], project.calls()),
        (&0.into(), &serde_json::Value::Null, 1)
    );
    assert_eq!(project.write("evolvenet.toml", CONFIG).json("evolve")["verdict"], "undecided");
}

#[test]
fn an_interrupted_run_resumes_without_repeating_paid_work() {
    let whole = Project::new();
    let expected = whole.json("evolve");
    for (signal, after) in [(Signal::KILL, 5), (Signal::KILL, 35), (Signal::INT, 45)] {
        let project = Project::new();
        project.append(
            "agent.sh",
            &format!(
                "while test $(wc -l < calls.log) -ge {after} && ! test -e go; do sleep 0.05; done"
            ),
        );
        let mut evolve = project.spawn("evolve");
        wait_for(|| project.calls() >= after);
        assert_eq!(project.json("status")["running"], true);
        evolve.signal(signal);
        assert_ne!(evolve.exit_code(), Some(0));
        let resumed = project.write("go", "").json("evolve");
        assert_eq!(
            (&resumed["held_out"]["fixed"], &project.json("status")["hash"]),
            (&expected["held_out"]["fixed"], &whole.json("status")["hash"])
        );
        assert!(
            project.calls() <= whole.calls() + 2,
            "only the two rollouts under way are run again"
        );
    }
}

#[test]
fn prose_that_a_host_would_run_waits_for_review() {
    let project = Project::new();
    project
        .append("evolver.sh", &format!("echo 'Try !`make clean`' >> {RULES}"))
        .append("agent.sh", &format!("! grep -q make {RULES} || touch tried"));
    assert_eq!(project.json("evolve")["adopted"], 0);
    assert!(!project.path("tried").exists());
    project.text(&format!(
        "review approve {}",
        project.json("review")["waiting"][0]["id"].as_str().unwrap()
    ));
    assert_eq!(project.json("evolve")["verdict"], "gain");
}

#[test]
fn no_secret_is_stored() {
    let project = Project::new();
    assert!(
        project
            .command("evolve")
            .env("API_KEY", "hunter2hunter2")
            .output()
            .unwrap()
            .status
            .success()
    );
    project.text("backup saved");
    assert!(!files_under(&project.path(".evolvenet/node/runs")).is_empty());
    for file in files_under(&project.path(".evolvenet")).into_iter().chain([project.path("saved")])
    {
        assert!(!String::from_utf8_lossy(&std::fs::read(file).unwrap()).contains("hunter2"));
    }
}
