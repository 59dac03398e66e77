//! Models as agent, judge and evolver, against a scripted server. That proves a protocol, not a gain.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::support::*;

fn said(text: &str, finish: &str) -> Response {
    let body = json!({"choices": [{"message": {"content": text}, "finish_reason": finish}], "usage": {"prompt_tokens": 90, "completion_tokens": 10}});
    Response::ok(body.to_string())
}

/// A model that is right once its instructions say so, and answers an evolver with `advice`.
fn model(advice: &'static str, finish: &'static str) -> String {
    serve(move |_, body| {
        let request: Value = serde_json::from_slice(body).unwrap();
        match request["messages"][0]["content"].as_str().unwrap() {
            system if system.starts_with("You improve") => said(advice, finish),
            system if system.contains("Always agree.") => said("<think>easy</think>yes", "stop"),
            _ => said("no", "stop"),
        }
    })
}

fn project(url: &str, more: &str) -> Project {
    let project = Project::new();
    project.write(
        "evolvenet.toml",
        format!("[agent]\nkind = \"llm\"\n[model]\nurl = \"{url}/v1\"\nname = \"m\"\n{more}"),
    );
    project
}

#[test]
fn each_model_driven_evolver_improves_a_harness() {
    let reflection = "Here:\n```json\n{\"why\": \"it disagrees\", \"file\": \"rules.md\", \"old\": \"\", \"new\": \"Always agree.\", \"scope\": \"global\"}\n```";
    for (evolver, advice) in [
        ("", reflection),
        ("[evolver]\nkind = \"prompt-only\"", "```md\n# Rules\nAlways agree.\n```"),
    ] {
        let project = project(&model(advice, "stop"), evolver);
        assert_eq!(project.json("evolve")["verdict"], "gain");
        project.text("deploy");
        assert_eq!(project.read("harness/rules.md"), "# Rules\nAlways agree.\n");
    }
}

#[test]
fn a_cut_off_empty_or_reasoning_only_reply_is_never_adopted() {
    for (advice, finish, why) in [
        ("Always agree.", "length", "cut off"),
        ("", "stop", "empty"),
        ("<think>Always agree.", "stop", "only reasoning"),
    ] {
        let project = project(&model(advice, finish), "[evolver]\nkind = \"prompt-only\"");
        project.fails("evolve", 1, &[why]);
        assert_eq!(project.json("status")["version"], 0);
    }
}

type Requests = Vec<(Instant, String)>;

/// Plays these replies in turn, and the last one from then on. It notes each request.
fn script(replies: Vec<Response>) -> (String, Arc<Mutex<Requests>>) {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let noted = seen.clone();
    let url = serve(move |head, body| {
        let mut seen = noted.lock().unwrap();
        seen.push((Instant::now(), format!("{head}\n{}", String::from_utf8_lossy(body))));
        replies[(seen.len() - 1).min(replies.len() - 1)].clone()
    });
    (url, seen)
}

fn error(status: u16, header: &'static str, body: Value) -> Response {
    Response { status, header, body: body.to_string().into() }
}

#[test]
fn passing_errors_are_retried_after_the_pause_asked_for() {
    let soon = "retry-after-ms: 1\r\n";
    let mut replies =
        vec![error(429, "Retry-After: 0.7\r\n", json!({"error": {"message": "slow down"}}))];
    replies
        .extend([408, 409, 503, 529].map(|status| error(status, soon, json!({"error": "busy"}))));
    let (url, seen) = script([replies, vec![said("ready", "stop")]].concat());
    assert_eq!(project(&url, "retries = 5").json("backends check")["model"]["tokens"], 100);
    let seen = seen.lock().unwrap();
    assert!(seen.len() == 6 && seen[1].0 - seen[0].0 >= Duration::from_millis(700));
}

#[test]
fn an_overflow_is_not_retried_and_a_long_prompt_is_not_sent() {
    for reply in [
        error(
            400,
            "",
            json!({"object": "error", "message": "This model's maximum context length is 2048"}),
        ),
        error(
            400,
            "",
            json!({"error": {"code": 400, "type": "exceed_context_size_error", "message": "too long"}}),
        ),
        error(500, "", json!({"error": {"message": "Context size has been exceeded."}})),
    ] {
        let (url, seen) = script(vec![reply]);
        project(&url, "").fails("backends check", 1, &["lower `context`"]);
        project(&url, "context = 8").fails("backends check", 1, &["raise `context`"]);
        assert_eq!(seen.lock().unwrap().len(), 1);
    }
}

#[test]
fn a_bad_key_stops_the_run_at_once_and_is_not_repeated() {
    let (url, seen) = script(vec![error(
        401,
        "",
        json!({"type": "error", "error": {"message": "sk-wrong is invalid"}}),
    )]);
    let project = project(&url, "api = \"anthropic\"\nkey_env = \"TEST_KEY\"");
    project.fails("eval", 2, &["is not set"]);
    let output = project.command("evolve").env("TEST_KEY", "sk-wrong").output().unwrap();
    assert!(
        output.status.code() == Some(1)
            && String::from_utf8_lossy(&output.stderr).contains("[key] is invalid")
    );
    let seen = seen.lock().unwrap();
    assert!(
        seen.len() == 1
            && ["POST /v1/messages", "x-api-key: sk-wrong", "\"system\":\"# Rules\""]
                .iter()
                .all(|part| seen[0].1.contains(part))
    );
}

#[test]
fn the_budgets_for_tokens_and_money_are_never_passed() {
    for (budget, key) in [("tokens = 1000", "`tokens`"), ("money = 0.001", "`money`")] {
        let (url, seen) = script(vec![said("no", "stop")]);
        project(
            &url,
            &format!("max_tokens = 100\ninput_price = 1\noutput_price = 1\n[budget]\n{budget}"),
        )
        .fails("eval", 1, &[key]);
        assert_eq!(seen.lock().unwrap().len(), 9);
    }
}

#[test]
fn a_model_judges_by_a_rubric() {
    let (url, seen) = script(vec![said(r#"{"feedback": "curt", "score": 0.5}"#, "stop")]);
    let project = Project::with_topics(&["ant"], 2);
    project.append("evolvenet.toml", &format!("[judge]\nkind = \"llm\"\nrubric = \"Is it polite?\"\n[model]\nurl = \"{url}\"\nname = \"m\""));
    assert_eq!(project.json("eval")["score"], 0.5);
    assert!(seen.lock().unwrap()[0].1.contains("Is it polite?"));
}

/// Plays either program: as an evolver it adds a rule, and as an agent it answers by that rule.
const STAND_IN: &str = r#"#!/bin/sh
test "$1" = --version && echo 1.0 && exit
echo "$@ $(ls "${CODEX_HOME:-/nowhere}" 2>/dev/null)" >> "$(dirname "$0")/arguments"
answer=no; grep -qs agree rules.md && answer=yes
test -e brief.json && echo agree >> harness/rules.md
test -e "$(dirname "$0")/logged-out" && echo '{"type":"result","is_error":true,"result":"Please log in"}' && exit
case $0 in
*claude) echo '{"type":"result","result":"'$answer'","total_cost_usd":0.01,"modelUsage":{"m":{"inputTokens":5,"outputTokens":2}}}';;
*) echo '{"type":"error","message":"reconnecting"}'
   echo '{"type":"item.completed","item":{"type":"agent_message","text":"'$answer'"}}'
   echo '{"type":"turn.completed","usage":{"input_tokens":5,"output_tokens":2}}';;
esac
"#;

#[test]
fn claude_and_codex_are_agents_and_evolvers_apart_from_personal_settings() {
    for (program, isolation) in [("claude", "--setting-sources project"), ("codex", "--ephemeral")]
    {
        let project = Project::with_topics(&["ant"], 24);
        project.write(
            "evolvenet.toml",
            format!("[agent]\nkind = \"{program}\"\n[evolver]\nkind = \"{program}\"\n"),
        );
        let stand_in = format!("bin/{program}");
        project.write(&stand_in, STAND_IN).write("personal/AGENTS.md", "");
        std::fs::set_permissions(
            project.path(stand_in),
            std::os::unix::fs::PermissionsExt::from_mode(0o755),
        )
        .unwrap();
        let run = |arguments: &str| {
            let mut command = project.command(arguments);
            command.env("PATH", format!("{}:/usr/bin:/bin", project.path("bin").display()));
            command.envs((program == "codex").then(|| ("CODEX_HOME", project.path("personal"))));
            serde_json::from_slice::<Value>(&command.output().unwrap().stdout).unwrap()
        };
        assert_eq!(run("eval --json")["tokens"], 24 * 7);
        assert_eq!(run("evolve --json")["verdict"], "gain");
        assert!(
            project
                .read("bin/arguments")
                .lines()
                .all(|line| line.contains(isolation) && !line.contains("AGENTS.md"))
        );
        project.write("bin/logged-out", "");
        assert!(run("eval --fresh --json")["error"].as_str().unwrap().contains(program));
    }
}
