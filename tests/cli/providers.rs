//! The replies of real providers, as their documentation gives them.

use serde_json::{Value, json};

use crate::{
    models::{error, project, request_of, said, script},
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

/// A project with one task, whose answer is 42, and a tool that doubles.
fn with_tool(url: &str, more: &str) -> Project {
    let project = project(url, more);
    project.write("harness/tools/double.rhai", "// Doubles a number.\nfn run(args) { args.n * 2 }");
    project.write("tasks.jsonl", r#"{"input": "twice 21", "expected": "42"}"#);
    project
}

#[test]
fn tools_are_called_through_each_api() {
    let call = |id, arguments| json!({"id": id, "type": "function", "function": {"name": "double", "arguments": arguments}});
    let message = json!({"role": "assistant", "content": null, "tool_calls": [call("a", "{\"n\": 21}"), call("b", "{n")]});
    let calls = json!({"choices": [{"message": message, "finish_reason": "tool_calls"}]});
    let (url, seen) = script(vec![Response::ok(calls.to_string()), said("42", "stop")]);
    assert_eq!(with_tool(&url, "").json("eval")["score"], 1.0);
    let request = request_of(&seen.lock().unwrap()[1].1);
    let parameters = json!({"type": "object", "properties": {"n": {}}});
    assert_eq!(
        request["tools"][0]["function"],
        json!({"name": "double", "description": "Doubles a number.", "parameters": parameters})
    );
    assert_eq!(request["messages"][2], message);
    assert_eq!(
        request["messages"][3],
        json!({"role": "tool", "tool_call_id": "a", "content": "Result: 42"})
    );
    assert!(request["messages"][4]["content"].as_str().unwrap().contains("not a JSON object"));

    let content = json!([{"type": "thinking", "thinking": "hm", "signature": "s"}, {"type": "tool_use", "id": "a", "name": "double", "input": {"n": 21}}]);
    let replies = [
        json!({"content": content, "stop_reason": "tool_use"}),
        json!({"content": [{"type": "text", "text": "42"}]}),
    ];
    let (url, seen) = script(replies.map(|reply| Response::ok(reply.to_string())).into());
    assert_eq!(with_tool(&url, "api = \"anthropic\"").json("eval")["score"], 1.0);
    let request = request_of(&seen.lock().unwrap()[1].1);
    assert_eq!(
        (&request["tools"][0]["input_schema"], &request["messages"][1]["content"]),
        (&parameters, &content)
    );
    assert_eq!(
        request["messages"][2]["content"],
        json!([{"type": "tool_result", "tool_use_id": "a", "content": "Result: 42"}])
    );
}

#[test]
fn a_server_without_tools_gets_calls_as_text() {
    let refusal = error(400, "", json!({"error": {"message": "m:latest does not support tools"}}));
    let (url, seen) =
        script(vec![refusal, said("CALL double {\"n\": 21}", "stop"), said("42", "stop")]);
    assert_eq!(with_tool(&url, "").json("eval")["score"], 1.0);
    let request = request_of(&seen.lock().unwrap()[2].1);
    assert_eq!(
        (&request["tools"], &request["messages"][3]["content"]),
        (&Value::Null, &json!("Result: 42"))
    );
}

#[test]
fn an_image_reaches_the_model_in_the_form_of_its_api() {
    let task = json!({"input": [{"role": "user", "content": [{"type": "text", "text": "Cups?"}, {"type": "image", "image": "cups.png"}]}], "target": "3"});
    for (more, expected) in [
        ("", json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,UE5H"}})),
        (
            "api = \"anthropic\"",
            json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "UE5H"}}),
        ),
    ] {
        let reply = json!({"choices": [{"message": {"content": "3"}}], "content": [{"type": "text", "text": "3"}]});
        let (url, seen) = script(vec![Response::ok(reply.to_string())]);
        let project = project(&url, more);
        project.write("tasks.jsonl", task.to_string()).fails(
            "eval",
            2,
            &["tasks.jsonl:1", "cups.png"],
        );
        assert_eq!(project.write("cups.png", "PNG").json("eval")["score"], 1.0);
        let request = request_of(&seen.lock().unwrap()[0].1);
        assert_eq!(request["messages"].as_array().unwrap().last().unwrap()["content"][1], expected);
    }
}

#[test]
fn a_filtered_reply_is_not_asked_for_with_more_room() {
    let (url, seen) = script(vec![said("", "content_filter")]);
    with_tool(&url, "").fails("eval", 1, &["filter"]);
    assert!(seen.lock().unwrap().iter().all(|(_, noted)| request_of(noted)["max_tokens"] == 2048));
}

#[test]
fn a_login_error_with_exit_0_stops_the_run_and_a_constant_answer_is_scored() {
    for words in [
        "Invalid API key · Please run /login",
        "Not logged in",
        "You are not logged in. Run gh auth signin",
        "API Error: Connection error.",
        "API Error: 401 {request_id: $$}",
        "Error: authentication failed, please log in",
        "Credit balance is too low",
    ] {
        let project = Project::new();
        project
            .write("agent.sh", "cat >> calls.log; . ./answer.sh")
            .write("answer.sh", format!("echo \"{words}\""));
        project.fails("eval", 1, &["no access to its model", &words[..13]]);
        assert!(project.calls() <= 8);
        assert_eq!(project.write("answer.sh", "echo yes").json("eval")["score"], 1.0);
    }
    let project = Project::new();
    assert_eq!(
        project.write("agent.sh", "echo Please log in to see your order.").json("eval")["score"],
        0.0
    );
    let about_keys = Project::new();
    about_keys.append("evolvenet.toml", "[judge]\nkind = \"contains\"\n");
    assert_eq!(
        about_keys.write("agent.sh", "echo Invalid API key: yes").json("eval")["score"],
        1.0
    );
    project.append("tasks.jsonl", r#"{"input": "why 401?", "expected": "Invalid API key"}"#);
    assert_eq!(project.write("agent.sh", "echo Invalid API key").json("eval")["errors"], 0);
}

#[test]
#[ignore = "needs OpenSSL and Python"]
fn an_authority_in_ssl_cert_file_is_trusted() {
    let server = "import http.server as h, ssl\n\
        class H(h.BaseHTTPRequestHandler):\n def do_POST(s):\n  s.rfile.read(int(s.headers['content-length']))\n  b = b'{\"choices\": [{\"message\": {\"content\": \"ready\"}}]}'\n  \
        s.send_response(200); s.send_header('content-length', len(b)); s.end_headers(); s.wfile.write(b)\n\
        s = h.HTTPServer(('127.0.0.1', 0), H); c = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER); c.load_cert_chain('own.pem', 'key.pem')\n\
        s.socket = c.wrap_socket(s.socket, server_side=True); open('port', 'w').write(str(s.server_port)); s.serve_forever()";
    let home = Project::empty();
    let start = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out own.pem -subj /CN=own \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE && exec python3 server.py";
    let mut command = std::process::Command::new("sh");
    command.args(["-c", start]).current_dir(home.write("server.py", server).path(""));
    let _server = Process(command.stderr(std::process::Stdio::null()).spawn().unwrap());
    wait_for(|| !home.read_so_far("port").is_empty());
    let project = project(&format!("https://127.0.0.1:{}", home.read("port")), "");
    project.fails("backends check", 1, &["certificate", "SSL_CERT_FILE"]);
    let with = |file| {
        project
            .command("backends check")
            .env("SSL_CERT_FILE", home.path(file))
            .output()
            .unwrap()
            .status
            .code()
    };
    assert_eq!([with("own.pem"), with("absent.pem")], [Some(0), Some(2)]);
}
