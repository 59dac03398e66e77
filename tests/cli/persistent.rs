//! Commands that stay running, here in shell. `tests/python` has Python's functions.

use serde_json::json;

use crate::support::*;

/// Each call is answered by a subshell of its own, so replies come in any order.
fn serving(answer: &str) -> String {
    let number = r#"call=${line##*\"call\":}; call=${call%\}}; harness=${line##*\"harness\":\"}; harness=${harness%%\"*}"#;
    format!(
        "echo $$ >> starts.log; echo a banner\nwhile read -r line; do ({number}\n{answer}\n) & done; wait\n"
    )
}

const ANSWER: &str = r#"topic=${line#*\"input\":\"}; grep -qx "${topic%% *}" "$harness/rules.md" && word=yes
echo "{\"call\": $call, \"output\": \"$word\", \"tokens\": 2, \"artifacts\": {\"a/b.txt\": \"kept\"}}""#;

fn project(agent: &str, more: &str) -> Project {
    let project = Project::new();
    let config = format!(
        "[agent]\ncommand = \"sh agent.sh\"\npersistent = true\njobs = 4\nartifacts = [\"a/b.txt\"]\n{more}"
    );
    project.write("evolvenet.toml", config).write("agent.sh", serving(agent));
    project
}

#[test]
fn one_process_each_serves_as_agent_judge_and_evolver() {
    let table = |name| format!("[{name}]\ncommand = \"sh {name}.sh\"\npersistent = true\n");
    let project = project(ANSWER, &[table("judge"), table("evolver")].concat());
    let judge = r#"case $line in *'"output":"yes"'*) score=1;; *) score=0;; esac; echo "{\"call\": $call, \"score\": $score}""#;
    let evolver = r#"printf 'ant\nbee\ncat\n' > "$harness/rules.md"; echo "{\"call\": $call, \"why\": \"all\"}""#;
    project.write("judge.sh", serving(judge)).write("evolver.sh", serving(evolver));
    assert_eq!(project.json("evolve")["verdict"], "gain");
    let started = project.read("starts.log");
    assert_eq!(started.lines().count(), 3);
    assert!(started.lines().all(|id| !is_alive(id.parse().unwrap())));
}

#[test]
fn a_crash_a_timeout_or_an_error_costs_only_its_own_task() {
    for (trouble, words) in [
        ("kill -9 0", "ended before it replied"),
        ("sleep 600", "timed out"),
        (r#"echo "{\"call\": $call, \"error\": \"no credit\"}""#, "no credit"),
        (r#"echo "{\"call\": $call}""#, "`output`"),
    ] {
        let project = project(
            &format!("case $line in *'bee 3'*) {trouble}; exit;; esac\n{ANSWER}"),
            "timeout = \"3s\"\n",
        );
        let result = project.write("harness/rules.md", "ant\nbee\ncat\n").json("eval");
        assert_eq!(
            [&result["score"], &result["errors"], &result["tokens"]],
            [&json!(1.0), &json!(1), &json!(58)],
            "{trouble}"
        );
        assert!(result["failed"][0]["error"].as_str().unwrap().contains(words), "{result}");
    }
}

#[test]
fn keys_that_do_not_go_together_are_refused_and_set_keeps_the_rest_of_the_file() {
    for (keys, words) in [
        ("agent.python=a:b", "`python` under [agent]"),
        ("agent.ray.threads=2", "any `engine` but `ray`"),
        ("judge.persistent=true", "`persistent` under [judge]"),
    ] {
        let project = Project::new();
        project.append("evolvenet.toml", "# Ours.\n").text(&format!("set {keys}"));
        project.fails("check", 2, &[words, "evolvenet.toml:"]);
        let before = project.read("evolvenet.toml");
        project.fails("set budget.rolouts=3", 2, &["did you mean `rollouts`"]);
        assert!(before.contains("# Ours.") && project.read("evolvenet.toml") == before);
    }
}
