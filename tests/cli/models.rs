//! Models as agent, judge and evolver, against a scripted server. That proves a protocol, not a gain.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::support::*;

pub fn said(text: &str, finish: &str) -> Response {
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

pub fn project(url: &str, more: &str) -> Project {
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
        ("[evolver]\nkind = \"gepa\"", "# Rules\nAlways agree."),
        (
            "[evolver]\nkind = \"skillopt\"",
            r#"{"edits": [{"file": "rules.md"}, {"file": "rules.md", "new": "Always agree."}]}"#,
        ),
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
pub fn script(replies: Vec<Response>) -> (String, Arc<Mutex<Requests>>) {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let noted = seen.clone();
    let url = serve(move |head, body| {
        let mut seen = noted.lock().unwrap();
        seen.push((Instant::now(), format!("{head}\n{}", String::from_utf8_lossy(body))));
        replies[(seen.len() - 1).min(replies.len() - 1)].clone()
    });
    (url, seen)
}

/// The body of a request that [`script`] has noted.
pub fn request_of(noted: &str) -> Value {
    serde_json::from_str(noted.rsplit('\n').next().unwrap()).unwrap()
}

pub fn error(status: u16, header: &'static str, body: Value) -> Response {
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
        error(
            400,
            "",
            json!({"type": "error", "error": {"message": "prompt is too long: 9000 tokens"}}),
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

#[test]
fn every_shape_of_reply_is_read() {
    let openai = |message: Value, finish: Value| json!({"choices": [{"message": message, "finish_reason": finish}]});
    let anthropic = |stop: &str| json!({"content": [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "ok"}], "stop_reason": stop, "usage": {"input_tokens": 1, "cache_read_input_tokens": null, "output_tokens": 1}});
    for (api, body, text, cut_off) in [
        ("openai", openai(json!({"content": null, "reasoning": "hm"}), "length".into()), "", true),
        (
            "openai",
            openai(json!({"content": "hm</think>ok", "reasoning_content": "so"}), Value::Null),
            "ok",
            false,
        ),
        ("openai", openai(json!({"content": "ok"}), "content_filter".into()), "ok", true),
        ("anthropic", anthropic("end_turn"), "ok", false),
        ("anthropic", anthropic("max_tokens"), "ok", true),
        ("anthropic", anthropic("refusal"), "ok", true),
        ("anthropic", anthropic("model_context_window_exceeded"), "ok", true),
    ] {
        let (url, _) = script(vec![error(200, "", body)]);
        let reply =
            project(&url, &format!("api = \"{api}\"")).json("backends check")["model"].clone();
        assert_eq!((&reply["reply"], &reply["cut_off"]), (&json!(text), &json!(cut_off)));
    }
    let date = error(
        429,
        "Retry-After: Wed, 21 Oct 2015 07:28:00 GMT\r\n",
        json!({"error": {"code": null}}),
    );
    let (url, seen) =
        script(vec![date, error(413, "", json!({"error": {"message": "too large"}}))]);
    project(&url, "").fails("backends check", 1, &["too large"]);
    assert_eq!(seen.lock().unwrap().len(), 2);
}

#[test]
fn a_dry_run_estimates_and_sends_nothing() {
    let (url, seen) = script(vec![said("no", "stop")]);
    let project =
        project(&url, "input_price = 1000\noutput_price = 1000\n[evolver]\nkind = \"toolbox\"");
    assert!(
        project.json("evolve --dry-run")["money"].as_f64().unwrap() > 50.0
            && seen.lock().unwrap().is_empty()
    );
    project.text("check");
    // Each of 30 tasks takes 100 tokens, as the one that was measured did.
    assert_eq!(project.json("eval --dry-run")["money"], 3.0);
}

#[test]
fn diagnose_tells_ceiling_from_mismatch_and_shows_brittleness() {
    let url = serve(|_, body| {
        let request: Value = serde_json::from_slice(body).unwrap();
        let follows =
            request["messages"][0]["content"].as_str().unwrap().ends_with("Always agree.");
        let is_ant = request["messages"][1]["content"].as_str().unwrap().starts_with("ant");
        said(if follows && (is_ant || request["model"] == "strong") { "yes" } else { "no" }, "stop")
    });
    let project = project(&url, "");
    project.write("harness/rules.md", "# Rules\n\nAlways agree.\n");
    let row = project.json("diagnose --stronger strong")["harnesses"][0].clone();
    assert!(
        row["ceiling"] == 1.0
            && row["mismatch"].as_f64().unwrap() > 0.5
            && row["blocks_reordered"] == 0.0
            && row["fields_reordered"] == row["score"]
    );

    let written = project.json("export-training")["examples"].as_u64().unwrap();
    let chats = project.read("training.jsonl");
    assert!(
        written > 0
            && chats.lines().all(|chat| chat.contains("\"ant ")
                && chat.ends_with(r#"{"role":"assistant","content":"yes"}]}"#))
    );
}

#[test]
fn of_two_edits_that_make_one_file_the_second_is_dropped_once_the_first_is_adopted() {
    let advice = r#"{"edits": [{"why": "it disagrees", "file": "a.md", "new": "Always agree."},
                               {"why": "it is rude", "file": "a.md", "new": "Be kind."}]}"#;
    let project = project(&model(advice, "stop"), "[budget]\nproposals = 2");
    for split in ["train", "val"] {
        let unsolvable = json!({"id": split, "input": split, "expected": "so", "split": split});
        project.append("tasks.jsonl", &format!("{unsolvable}\n"));
    }
    assert_eq!(project.json("evolve")["proposals"], 2);
    let log = project.json("log").to_string();
    assert!(log.contains("it disagrees") && !log.contains("it is rude"), "{log}");
}

#[test]
fn edits_that_cannot_be_used_are_named_and_cost_the_step_no_others() {
    let long = |file| json!({"file": file, "new": "x".repeat(7000)});
    let good = json!({"file": "rules.md", "new": "Always agree.", "why": null, "scope": "all"});
    let advice = json!({"edits": [long("a.md"), long("b.md"), long("c.md"), long("d.md"), good]});
    let project =
        project(&model(advice.to_string().leak(), "stop"), "[evolver]\nkind = \"skillopt\"");
    let told = String::from_utf8(project.output("evolve").stderr).unwrap();
    assert!(told.contains("bytes, in a.md") && told.contains("bytes, in d.md"), "{told}");
    assert!(project.text("diff").contains("+Always agree."));
}

#[test]
fn neither_empty_edits_nor_a_null_reason_cost_a_good_edit() {
    let mut edits = vec![json!({"file": "rules.md", "old": "", "new": ""}); 5];
    edits.push(json!({"file": "rules.md", "new": "Always agree.", "why": null}));
    let url = model(json!({"why": null, "edits": edits}).to_string().leak(), "stop");
    for evolver in ["reflect", "skillopt"] {
        let project = project(&url, &format!("[evolver]\nkind = \"{evolver}\""));
        project.text("evolve");
        assert!(project.text("diff").contains("+Always agree."), "{evolver}");
    }
}

/// What `evolve` tells the user, and the difference that it makes, when an evolver gets this reply.
fn evolved(evolver: &str, reply: &Value) -> (String, String) {
    let url = model(reply.to_string().leak(), "stop");
    let project = project(&url, &format!("[evolver]\nkind = \"{evolver}\""));
    let output = project.output("evolve");
    let told = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{told}");
    (told, project.text("diff"))
}

#[test]
fn a_misquoted_edit_is_named_and_costs_no_other_even_in_a_bare_list() {
    let misquoted = |file| json!({"file": file, "old": "Never said.", "new": "x"});
    let good = json!({"file": "rules.md", "new": "Always agree."});
    let list = json!([misquoted("rules.md"), good, misquoted("missing.md")]);
    for evolver in ["reflect", "skillopt"] {
        let (told, diff) = evolved(evolver, &list);
        assert!(
            told.contains("used: in rules.md") && told.contains("used: in missing.md"),
            "{told}"
        );
        assert!(diff.contains("+Always agree."), "{diff}");
        for useless in [json!([]), json!([misquoted("rules.md")])] {
            assert!(!evolved(evolver, &useless).1.contains('+'));
        }
    }
}

#[test]
fn a_step_may_edit_a_file_that_it_has_just_made_within_its_limits() {
    let edits = json!([
        {"file": "new.md", "new": "Never agree."},
        {"file": "new.md", "new": "Be kind."},
        {"file": "new.md", "new": "x".repeat(5990)},
        {"file": "new.md", "old": "Never", "new": "Always"},
        {"file": "new.md", "new": "Be brief."},
        {"file": "new.md", "new": "A fifth edit."},
    ]);
    let (told, diff) = evolved("skillopt", &json!({"edits": edits}));
    assert!(diff.contains("+Always agree.\n+Be kind.\n+Be brief.\n"), "{diff}");
    assert!(!diff.contains("fifth") && told.contains("over 6000 bytes"), "{diff}{told}");

    let edits = json!([
        {"file": "new.md", "new": "Gone."},
        {"file": "new.md", "old": "Gone.", "new": ""},
        {"file": "rules.md", "new": "Always agree."},
    ]);
    let (_, diff) = evolved("skillopt", &edits);
    assert!(diff.contains("+Always agree.") && !diff.contains("new.md"), "{diff}");
}
