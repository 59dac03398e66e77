//! Joint trials with a noisy agent, as real processes.

use serde_json::Value;

use crate::{network::Hub, support::*};

/// Right by chance: far more often with the line `good`, unless `model` says that it has changed.
const NOISY: &str = r#"cat >> calls.log; echo >> calls.log; chance=30
grep -qx good "$EVOLVENET_HARNESS/rules.md" && chance=$(cat model)
lot=$(echo "$EVOLVENET_SEED" | cksum); if [ $((${lot%% *} % 100)) -lt $chance ]; then echo yes; else echo no; fi
"#;

/// Proposes each line of `ideas` once. Calls that overlap leave a mark.
const IDEAS: &str = r#"cat > "brief.$$"; mkdir busy 2>/dev/null || touch overlapped; sleep 0.2; rmdir busy 2>/dev/null
for idea in $(cat ideas); do mkdir "had-$idea" 2>/dev/null && echo "$idea" >> "$EVOLVENET_HARNESS/rules.md" && break; done; true
"#;

fn noisy_team(ideas: &str, rollouts: u64) -> Project {
    let project = Project::with_topics(&["ant"], 60);
    project
        .write("agent.sh", NOISY)
        .write("evolver.sh", IDEAS)
        .write("ideas", ideas)
        .write("model", "85");
    project.append("evolvenet.toml", &format!("[budget]\nrollouts = {rollouts}\nproposals = 5\n"));
    project
}

fn briefs(project: &Project) -> Vec<Value> {
    let is_brief = |file: &std::path::PathBuf| file.file_stem().is_some_and(|stem| stem == "brief");
    let files = files_under(&project.path("")).into_iter().filter(is_brief);
    files.map(|file| serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()).collect()
}

#[test]
fn one_trial_finds_the_good_edit_and_a_changed_agent_puts_it_on_trial_again() {
    let project = noisy_team("idle good vain moot", 300);
    let result = project.json("evolve");
    assert!(result["rollouts"].as_u64() <= Some(300) && result["held_out"]["tasks"] == 18);
    assert!(project.path("overlapped").exists(), "proposals run `jobs` at a time");
    assert!(briefs(&project).iter().any(|brief| brief["open"].to_string().contains("+idle")));
    let log = project.json("log");
    let ids = log["adaptations"].as_array().unwrap().iter().map(|one| one["id"].as_str().unwrap());
    let id =
        ids.into_iter().find(|id| project.text(&format!("show {id}")).contains("+good")).unwrap();
    let estimate = || project.json(&format!("show {id}"))["estimate"].clone();
    assert!(
        estimate()["low"].as_f64() > Some(0.1) && estimate()["stale"] == false,
        "{}",
        estimate()
    );
    assert!(project.text("check").contains("since the agent is noisy"));

    project.write("model", "0").write(
        "evolvenet.toml",
        project.read("evolvenet.toml").replace("jobs = 2", "jobs = 2\nversion = \"2\""),
    );
    assert!(project.text("check").contains("the estimates are stale"));
    let output = project.output("evolve");
    assert!(String::from_utf8_lossy(&output.stderr).contains("agent has changed"));
    assert!(!project.text("diff").contains("+good") && estimate()["mean"].as_f64().unwrap() < 0.0);
}

#[test]
fn an_evolver_that_saves_state_is_called_once_at_a_time() {
    let project = noisy_team("idle good vain moot", 120);
    project.append("evolver.sh", r#"echo '{"state": 1}'"#).text("evolve");
    assert!(briefs(&project).len() > 2 && !project.path("overlapped").exists());
}

#[test]
fn an_edit_that_was_not_shown_to_help_is_not_ruled_out() {
    let project = noisy_team("idle", 80);
    let result = project.json("evolve");
    assert_eq!((&result["verdict"], &result["adopted"]), (&"undecided".into(), &0.into()));
}

#[test]
fn check_and_a_dry_run_say_what_the_budget_buys_in_money_and_hours() {
    let project = noisy_team("", 300);
    project.append("agent.sh", r#"echo '{"money": 0.3}' > "$EVOLVENET_ARTIFACTS/usage.json""#);
    let text = project.text("check");
    for part in [
        "262 to try proposals, and 38 kept for the verdict on held-out tasks",
        "if they vary between runs, up to 5, tried 5 at a time",
        "up to 90.00",
        "with 2 jobs",
        "18 held-out tasks can confirm a gain of",
        "would confirm one of 20 points.",
    ] {
        assert!(text.contains(part), "{text}");
    }
    let calls = project.calls();
    let dry = project.json("evolve --dry-run");
    assert_eq!(
        (&dry["money"], &dry["plan"]["waves"], project.calls()),
        (&90.0.into(), &6.into(), calls)
    );
}

#[test]
fn fresh_runs_replace_the_cached_ones_and_eval_says_which_it_used() {
    let project = Project::new();
    project.write("agent.sh", ". ./model").write("model", "echo no");
    assert!(!project.text("eval").contains("cache"));
    project.write("model", "echo yes");
    assert!(project.text("eval").contains("Every result came from the cache"));
    let scores =
        ["eval", "eval --fresh", "eval"].map(|command| project.json(command)["score"].clone());
    assert_eq!(scores, [0.0, 1.0, 1.0]);
}

#[test]
fn a_node_that_is_up_only_briefly_answers_whole_waves() {
    let (hub, author, brief) = (Hub::new(), noisy_team("good idle", 200), noisy_team("", 200));
    let (first, second) = (hub.invite("author"), hub.invite("brief"));
    let _aggregator = hub.run("--quorum 2 --every 1h --grace 1m");
    let _node = author.spawn(&format!("node run --join {first}"));
    wait_for(|| {
        brief.text(&format!("node run --once --time-limit 1m --join {second}"));
        brief.json("status")["version"] == 1
    });
    assert!(brief.text("diff").contains("+good"));
    let shown = brief.json(&format!("show {}", brief.first_adaptation()));
    assert!(shown["estimate"]["teams"]["brief"]["pairs"].as_u64() >= Some(40), "{shown}");
    assert!(brief.json("status")["with_others"]["change"].as_f64() > Some(0.0));
}

#[test]
fn every_pair_that_is_paid_for_counts() {
    let project = noisy_team("good", 100);
    let spent = project.json("evolve")["rollouts"].as_u64().unwrap();
    let pairs = project.json(&format!("show {}", project.first_adaptation()))["estimate"]["pairs"]
        .as_u64()
        .unwrap();
    // The rest are 8 visible tasks, 6 to measure noise, and 16 held-out tasks twice.
    assert_eq!(2 * pairs, spent - 8 - 6 - 32);
}

#[test]
fn a_noisy_trial_ends_in_a_decision_under_no_regressions() {
    let project = noisy_team("good idle vain", 300);
    project
        .write("model", "100")
        .append("evolvenet.toml", "[gate]\nno_regressions = true\n")
        .text("evolve");
    assert!(project.text("diff").contains("+good"));
}

#[test]
fn waves_run_on_no_task_that_the_evolver_was_shown() {
    let project = noisy_team("good idle vain", 300);
    let log_arm = r#"[ "$(wc -l < "$EVOLVENET_HARNESS/rules.md")" -gt "$(wc -l < harness/rules.md)" ] &&
! grep -q '<!--' "$EVOLVENET_HARNESS/rules.md" && { cat >> edited.log; echo >> edited.log; }
"#;
    project.write("agent.sh", format!("{log_arm}{NOISY}")).text("evolve");
    let edited = project.read("edited.log");
    let tasks = edited.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let tried: std::collections::BTreeSet<_> =
        tasks.map(|task| task["input"].to_string()).collect();
    let shown: String = briefs(&project).iter().map(Value::to_string).collect();
    assert!(tried.len() > 18 + 18, "only {} tasks: the hidden and the held-out", tried.len());
    assert!(!tried.is_empty() && shown.contains("input"));
    assert!(tried.iter().all(|input| !shown.contains(input)), "{shown}");
}

#[test]
fn check_counts_a_family_of_held_out_tasks_as_one() {
    let project = Project::new();
    assert!(project.json("check")["smallest_gain"].is_number());
    let related = project
        .read("tasks.jsonl")
        .replace(r#""id":"ant"#, r#""family":"ant","split":"held-out","id":"ant"#);
    project.write(
        "tasks.jsonl",
        related
            .replace(r#""id":"bee"#, r#""split":"hidden","id":"bee"#)
            .replace(r#""id":"cat"#, r#""split":"visible","id":"cat"#),
    );
    assert!(project.json("check")["smallest_gain"].is_null());
    let text = project.text("check");
    assert!(text.contains("Related tasks count as one, so they count as 1."), "{text}");
    assert!(text.contains(" unrelated tasks would confirm"), "{text}");
}
