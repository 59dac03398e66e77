//! The replies of real providers, as their documentation gives them.

use serde_json::{Value, json};

use crate::{
    models::{error, project, said, script},
    support::*,
};

#[test]
fn a_reasoning_model_works_with_the_usual_settings() {
    let url = serve(|_, body| {
        let request: Value = serde_json::from_slice(body).unwrap();
        let refuse = |message: &str| error(400, "", json!({"error": {"message": message}}));
        match request["max_completion_tokens"].as_u64() {
            None => {
                refuse("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
            }
            _ if request["temperature"] == 0.0 => {
                refuse("'temperature' does not support 0 with this model.")
            }
            Some(..5000) => said("", "length"),
            Some(_) => said("yes", "stop"),
        }
    });
    assert_eq!(project(&url, "temperature = 0").json("eval")["score"], 1.0);
    project(&url, "max_tokens = 100").fails("eval", 1, &["raise `max_tokens`"]);
}

#[test]
fn any_field_or_header_can_be_sent_or_left_out() {
    let (url, seen) = script(vec![error(401, "", json!({"error": "bad key hunter2"}))]);
    let more = "temperature = 0\nwithout = [\"temperature\"]\nreasoning_effort = \"low\"\n\
                body = {seed = 7}\nheaders = {api-key = \"$TEST_KEY\"}";
    let project = project(&url, more);
    project.fails("eval", 2, &["`headers`"]);
    let output = project.command("eval").env("TEST_KEY", "hunter2").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("bad key [key]"));
    let request = &seen.lock().unwrap()[0].1;
    let sent = ["api-key: hunter2", "\"seed\":7", "\"reasoning_effort\":\"low\"", "temperature"];
    assert_eq!(sent.map(|part| request.contains(part)), [true, true, true, false]);
}

#[test]
fn an_outage_with_status_200_is_neither_scored_nor_cached() {
    let (url, _) = script(vec![said("", "error"), said("", "error"), said("yes", "stop")]);
    let project = project(&url, "retries = 0");
    let first = project.json("eval");
    assert_eq!((&first["errors"], &first["score"]), (&json!(1), &json!(1.0)));
    assert_eq!(project.json("eval")["errors"], 0);
}

#[test]
fn moderation_fails_one_task_and_spent_credit_the_run() {
    let flagged = error(403, "", json!({"error": {"message": "Your input was flagged"}}));
    let (url, _) = script(vec![flagged.clone(), flagged, said("yes", "stop")]);
    assert_eq!(project(&url, "").json("eval")["errors"], 1);
    for (status, words) in [
        (400, "Your credit balance is too low"),
        (429, "enforced_spend_limit_reached"),
        (402, "pay"),
    ] {
        let (url, seen) = script(vec![error(status, "", json!({"error": {"message": words}}))]);
        project(&url, "").fails("eval", 1, &["add credit"]);
        assert_eq!(seen.lock().unwrap().len(), 1);
    }
}

#[test]
fn thinking_that_only_the_total_shows_is_counted() {
    let usage = json!({"prompt_tokens": 10, "completion_tokens": 1, "total_tokens": 500});
    let reply = json!({"choices": [{"message": {"content": "ready"}}], "usage": usage});
    let (url, _) = script(vec![Response::ok(reply.to_string())]);
    assert_eq!(project(&url, "").json("backends check")["model"]["tokens"], 500);
}

#[test]
fn an_error_names_the_proxy() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let project = project("http://127.0.0.2:9", "retries = 0");
    let mut command = project.command("backends check");
    command.env_clear().env("ALL_PROXY", format!("http://{closed}"));
    let stderr = String::from_utf8(command.output().unwrap().stderr).unwrap();
    assert!(stderr.contains(&format!("through the proxy {closed}")), "{stderr}");
}
