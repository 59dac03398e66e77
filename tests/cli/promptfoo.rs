//! promptfoo's files mean what they mean there.

use serde_json::json;

use crate::{
    models::{request_of, said, script},
    support::*,
    task_files::{inputs, with_file},
};

const CONSENT: &str = "[judge]\nrun_code = true\n";

/// A project whose agent always gives this answer.
fn answering(answer: &str, config: &str, more: &str) -> Project {
    let project = with_file("t.yaml", config, more);
    project.write("answer", answer).write("agent.sh", "cat >> calls.log; cat answer");
    project
}

/// Checks the score of one answer to each of these tests.
#[track_caller]
fn assert_scores(answer: &str, tests: &[(&str, f64)], more: &str, files: &[(&str, &str)]) {
    let test = |(at, (test, _))| {
        format!("- {{vars: {{q: q{at}, city: Oslo}}, metadata: {{at: {at}}}, {test}}}\n")
    };
    let tests_text: String = tests.iter().copied().enumerate().map(test).collect();
    let project = answering(answer, &format!("prompts: ['{{{{q}}}}']\ntests:\n{tests_text}"), more);
    files.iter().for_each(|(name, text)| _ = project.write(name, text));
    let result = project.json("eval");
    assert_eq!(result["failed"], json!([]));
    for (at, (test, expected)) in tests.iter().enumerate() {
        let mut slices = result["slices"].as_array().unwrap().iter();
        let slice = slices.find(|slice| slice["tag"] == format!("at={at}")).unwrap();
        assert_eq!(slice["score"], *expected, "{test}");
    }
}

#[test]
fn the_agent_gets_each_prompt_rendered_and_not_the_answer() {
    let config = "prompts: ['file://p*.txt', file://chat.json]\ndefaultTest: file://shared.yaml\ntests: file://sets/*.csv\n";
    let project = answering("yes", config, "");
    project.write(
        "shared.yaml",
        "assert: [{type: contains-all, value: [e, '{{answer}}']}]\nvars: {tone: file://tone.txt}",
    );
    project
        .write("p1.txt", "A {{ q | upper }}\r\n---\r\nB {{tone}}\r\n")
        .write("tone.txt", "on {{q}}\n");
    project.write("chat.json", r#"[{"role": "user", "content": "{{q}}"}]"#);
    project
        .write("sets/a.csv", "Our tests;\n\nQ;Answer\n\"x\"\"\";yes\n")
        .write("sets/b.csv", "q,answer\ny,no\n");
    assert_eq!(project.json("eval")["score"], 0.5);
    let chat = |text| json!([{"role": "user", "content": text}]);
    let expected =
        [json!("A X\""), json!("A Y"), json!("B on x\""), json!("B on y"), chat("x\""), chat("y")];
    assert_eq!(inputs(&project), expected);
}

#[test]
fn without_prompts_a_variable_that_is_the_answer_is_kept_back() {
    let config = "- vars: {q: a, mood: good}\n  assert: [{type: equals, value: '{{ mood }}'}]\n\
                  - vars: {q: b, city: Oslo, expected_word: c}\n  assert: [{type: contains-any, value: '{{city}}, {{expected_word}}'}]\n\
                  - vars: {q: unchecked}\n";
    let project = answering("good", config, "");
    let notes = project.text("check");
    assert!(
        ["agent: expected_word, mood", "read: city", "1 of 3"]
            .iter()
            .all(|words| notes.contains(words)),
        "{notes}"
    );
    project.write("calls.log", "").json("eval --fresh");
    assert_eq!(inputs(&project), [json!("a"), json!({"q": "b", "city": "Oslo"})]);
}

#[test]
fn a_template_in_the_harness_is_filled_and_evolves() {
    let tests: String =
        (0..60).map(|at| format!("- {{vars: {{q: q{at}, answer: 'yes'}}}}\n")).collect();
    let config = format!(
        "prompts: [file://harness/prompt.txt]\ndefaultTest: {{assert: [{{type: equals, value: '{{{{answer}}}}'}}]}}\ntests:\n{tests}"
    );
    let project = with_file("t.yaml", config, "");
    project.write("harness/prompt.txt", "Is {{q}} so?\n");
    project.write("agent.sh", "tee -a calls.log | grep -q 'so?.*Agree' && echo yes || echo no");
    // Its first edit would put the answer into the prompt.
    let evolver = "if mkdir tried 2>/dev/null; then echo Agree {{answer}}; else echo Agree; fi >> $EVOLVENET_HARNESS/prompt.txt";
    assert_eq!(project.write("evolver.sh", evolver).json("evolve")["verdict"], "gain");
    assert!(project.text("log").contains("`answer`, which is no variable"));
    assert!(inputs(&project).iter().all(|input| input.as_str().unwrap().starts_with("Is q")));
}

#[test]
fn the_llm_agent_fills_the_harness_from_the_variables() {
    let (url, seen) = script(vec![said("Oslo", "stop")]);
    let project = crate::models::project(&url, "");
    project
        .write("evolvenet.toml", format!("tasks = \"t.csv\"\n{}", project.read("evolvenet.toml")));
    project
        .write("harness/ask.md", "Capital of {{country}}?\n")
        .write("t.csv", "country,__expected\nNorway,Oslo\n");
    assert_eq!(project.json("eval")["score"], 1.0);
    let messages = json!([{"role": "system", "content": "# Rules"}, {"role": "user", "content": "Capital of Norway?"}]);
    assert_eq!(request_of(&seen.lock().unwrap()[0].1)["messages"], messages);
}

#[test]
fn scenarios_references_and_lists_make_tasks() {
    let config = "prompts: ['{{a}}{{b}}']\nchecks: {x: {type: contains, value: x}}\n\
                  scenarios: [{config: [{vars: {a: '1'}}, {vars: {a: ['2', '3']}}], tests: [{vars: {b: z}, options: {suffix: '!'}, assert: [{$ref: '#/checks/x'}]}]}]";
    let project = answering("x", config, "");
    assert_eq!(project.json("eval")["score"], 1.0);
    assert_eq!(inputs(&project), [json!("1z!"), json!("2z!"), json!("3z!")]);
}

#[test]
fn text_assertions_and_thresholds_pass_as_in_promptfoo() {
    let two = "assert: [{type: contains, value: MAIL}, {type: contains, value: x, weight: 3}]";
    let tests = [
        ("assert: [{type: not-contains, value: ' AI '}]", 1.0),
        ("assert: [{type: icontains-all, value: [mail, x]}]", 0.0),
        ("assert: [{type: contains-any, value: '\"é, to\", x'}]", 1.0),
        ("assert: [{type: contains, value: '{{ city | upper }}'}]", 1.0),
        (r"assert: [{type: regex, value: '^MAIL \w'}]", 0.0),
        ("assert: [{type: contains, value: MAIL}, {type: contains, value: x, weight: 0}]", 1.0),
        (two, 0.25),
        (&format!("threshold: 0.25, {two}"), 1.0),
        (&format!("threshold: 0.5, {two}"), 0.25),
        (&format!("assert: [{{type: assert-set, threshold: 0.2, {two}}}]"), 1.0),
        (
            "assert: [{type: latency, threshold: 1000000}, {type: not-latency, threshold: 1000000}]",
            0.5,
        ),
    ];
    assert_scores("MAIL é, to OSLO", &tests, "", &[]);
}

#[test]
fn a_rubric_goes_to_the_judging_model() {
    let url = serve(|_, body| match String::from_utf8_lossy(body) {
        asked if asked.contains("names Oslo") => {
            said("It says {\"score\": 0} somewhere.\n{\"score\": 1}", "stop")
        }
        _ => said("{\"score\": 0.6, \"feedback\": \"so-so\"}", "stop"),
    });
    let tests = [
        ("assert: [{type: llm-rubric, value: 'names {{city}}', threshold: 1}]", 1.0),
        ("assert: [{type: llm-rubric, value: polite, threshold: 0.8}]", 0.0),
        ("assert: [{type: not-llm-rubric, value: polite}]", 0.0),
        ("assert: [{type: factuality, value: Bergen}]", 1.0),
        ("assert: [{type: g-eval, value: [polite]}]", 0.0),
    ];
    assert_scores("x", &tests, &format!("[judge.model]\nurl = \"{url}\"\nname = \"m\"\n"), &[]);
}

#[test]
#[ignore = "needs Python and Node.js"]
fn code_runs_with_the_owners_consent() {
    let tests = [
        ("assert: [{type: javascript, value: 'JSON.parse(output).n === 2'}]", 1.0),
        ("assert: [{type: javascript, value: 'const n = JSON.parse(output).n; n > 2'}]", 0.0),
        ("assert: [{type: javascript, value: '0.3'}]", 1.0),
        ("assert: [{type: javascript, value: '0.3', threshold: 0.5}]", 0.0),
        ("assert: [{type: not-javascript, value: 'output.x.y'}]", 0.0),
        ("assert: [{type: javascript, value: 'file://check.cjs:city', config: {is: Oslo}}]", 1.0),
        ("assert: [{type: python, value: 'json.loads(output)[\"n\"] == 2'}]", 1.0),
        ("assert: [{type: python, value: file://check.py}]", 0.0),
        (
            "options: {transform: 'JSON.parse(output)'}, assert: [{type: equals, value: '2', transform: output.n}]",
            1.0,
        ),
        ("options: {transform: 'output.x.y'}, assert: [{type: not-equals, value: a}]", 0.0),
        (
            "options: {transformVars: '({w: vars.city.length / 2})'}, assert: [{type: contains, value: '{{w}}'}]",
            1.0,
        ),
    ];
    let files = [
        (
            "check.cjs",
            "exports.city = async (_, { vars, config }) => (console.log('noise'), vars.city === config.is);",
        ),
        (
            "check.py",
            "def get_assert(output, context):\n    return {'pass_': False, 'score': 1, 'reason': 'no'}",
        ),
    ];
    assert_scores(r#"{"n": 2}"#, &tests, CONSENT, &files);

    let project = answering(
        "x",
        "- {vars: {q: a}, assert: [{type: python, value: file://check.py}]}",
        CONSENT,
    );
    project.write("check.py", "import absent_module").fails("eval", 1, &["absent_module"]);
    for (returned, score) in [("True", 1.0), ("False", 0.0)] {
        project.write("check.py", format!("get_assert = lambda *_: {returned}"));
        assert_eq!(project.json("eval")["score"], score);
    }
    assert_eq!(project.calls(), 1);
}

#[test]
#[ignore = "needs promptfoo"]
fn promptfoo_judges_the_rest_and_its_outage_is_no_wrong_answer() {
    let tests = [
        (
            "assert: [{type: is-json, value: {required: [n]}}, {type: not-levenshtein, value: '{{city}}', threshold: 1}]",
            1.0,
        ),
        ("assert: [{type: contains-json, value: file://schema.json}]", 0.0),
    ];
    assert_scores(r#"{"n": 2}"#, &tests, CONSENT, &[("schema.json", r#"{"required": ["m"]}"#)]);

    let (url, _) =
        script(vec![crate::models::error(400, "", json!({"error": {"message": "down"}}))]);
    let project = answering("x", "- {vars: {q: a}, assert: [{type: similar, value: b}]}", CONSENT);
    let mut command = project.command("eval");
    let output =
        command.env("OPENAI_BASE_URL", url).env("OPENAI_API_KEY", "none").output().unwrap();
    assert!(
        String::from_utf8_lossy(&output.stderr).contains("promptfoo could not judge `similar`"),
        "{output:?}"
    );
}

#[test]
fn what_is_not_honoured_is_refused_by_name_and_nothing_runs() {
    let test = |more: &str| format!("- {{vars: {{q: a}}, {more}}}\n");
    let check = |check: &str| test(&format!("assert: [{{{check}}}]"));
    let plain = "assert: [{type: equals, value: b}]";
    let config = |top: &str| format!("{top}\ntests:\n{}", test(plain));
    for (name, content, words) in [
        ("t.yaml", check("type: python, value: 'open(\"ran\", \"w\")'"), "`run_code = true`"),
        (
            "t.yaml",
            test(&format!("{plain}, options: {{transform: output.x}}")),
            "`transform` runs code",
        ),
        (
            "t.yaml",
            test(&format!("{plain}, options: {{transformVars: vars}}")),
            "`transformVars` runs code",
        ),
        ("t.yaml", check("type: is-sql"), "`is-sql` is judged by promptfoo"),
        ("t.yaml", check("type: llm-rubric, value: kind"), "[judge.model]"),
        ("t.yaml", check("type: select-best, value: kind"), "`select-best`"),
        ("t.yaml", check("type: contians, value: a"), "did you mean `contains`"),
        ("t.yaml", check("type: contains, vaule: a"), "did you mean `value`"),
        ("t.yaml", check("type: contains, value: '{{ env.HOME }}'"), "`env`"),
        ("t.yaml", check("$ref: '#/nothing'"), "`#/nothing`"),
        ("t.yaml", test("asserts: [{type: equals, value: b}]"), "did you mean `assert`"),
        ("t.yaml", test(&format!("{plain}, providerOutput: b")), "`providerOutput`"),
        ("t.yaml", test(&format!("{plain}, options: {{storeOutputAs: b}}")), "`storeOutputAs`"),
        ("t.yaml", config("prompts: ['file://p.py:make']"), "t.yaml:1: `p.py:make` is a program"),
        ("t.yaml", config("prompts: ['{{ q | allcaps }}']"), "allcaps"),
        (
            "t.yaml",
            config("prompts: [x]\nextensions: [file://e.js]"),
            "t.yaml:2: promptfoo's `extensions`",
        ),
        ("t.yaml", "prompts: [x]\ntests: file://none/*.csv".into(), "t.yaml:2: no file matches"),
        ("t.yaml", "prompts: [x]\ntests: https://example.test/sheet".into(), "not a local file"),
        ("t.csv", "q,__expected,__providerOutput\na,b,c\n".into(), "`__providerOutput`"),
        ("t.csv", "q,__expected\na,rouge-n(0.5): b\n".into(), "`rouge-n`"),
        ("t.csv", "q,__expected\na,contains-words: b\n".into(), "`equals:`"),
        ("t.csv", "q,__expected\na,Icontain: b\n".into(), "did you mean `icontains`"),
    ] {
        let project = with_file(name, content, "");
        project.fails("eval", 2, &[words, "fix: "]);
        assert!(project.calls() == 0 && !project.path("ran").exists());
    }
}

#[test]
fn a_table_with_its_own_answers_is_not_taken_for_variables() {
    let config =
        "defaultTest: {assert: [{type: not-contains, value: sorry}]}\ntests: file://t.csv\n";
    let project = with_file("t.yaml", config, "");
    project.write("t.csv", "input,expected\nbee 1,yes\n").fails(
        "eval",
        2,
        &["t.csv:2", "`defaultTest` cannot be used"],
    );
}

#[test]
fn what_promptfoo_would_score_otherwise_is_honoured_or_refused() {
    let tests = [
        ("assert: [{type: regex, value: '^42'}]", 0.0),
        ("assert: [{type: equals, value: 42.0}]", 1.0),
    ];
    assert_scores(" 42", &tests, "", &[]);
    let shared = "prompts: ['Say {{input}}{{tone}}']\ndefaultTest: {vars: {tone: '!'}, assert: [{type: contains, value: e}]}\ntests: t.csv";
    let project = answering("yes", shared, "");
    assert_eq!(project.write("t.csv", "input,expected,tone\nhi,x,\n").json("eval")["score"], 1.0);
    assert_eq!(inputs(&project), ["Say hi"]);

    let test = "tests: [{vars: {q: a, lang: b}, assert: [{type: contains, value: e}]}]";
    for (config, words) in [
        ("prompts: ['{{q}}']\ndefaulttest: {}", "did you mean `defaultTest`"),
        (
            "prompts: ['{{q}}']\nproviders: [{id: x, transform: output.a}]",
            "`transform` cannot be used in a provider",
        ),
        (
            "prompts: ['{{q}}']\nproviders: [{id: x, config: {tools: [1]}}]",
            "`tools` cannot be used",
        ),
        ("prompts: ['{{q}}']", "rules.md in the harness reads the variable `lang`"),
    ] {
        let project = crate::models::project("http://127.0.0.1:9", "");
        project
            .write("harness/rules.md", "In {{lang}}.")
            .write("t.yaml", format!("{config}\n{test}"));
        project.write(
            "evolvenet.toml",
            format!("tasks = \"t.yaml\"\n{}", project.read("evolvenet.toml")),
        );
        project.fails("check", 2, &[words]);
    }
}

#[test]
#[ignore = "needs Python and Node.js"]
fn an_outage_in_an_assertion_is_an_error_and_its_answer_is_not_shown() {
    let python = "class APIConnectionError(Exception): pass\ndef get_assert(output, context): raise APIConnectionError()";
    let javascript =
        "module.exports = () => { throw Object.assign(new Error(), {code: 'ECONNREFUSED'}); };";
    for (kind, file, code) in [("python", "a.py", python), ("javascript", "a.js", javascript)] {
        let project = answering(
            "yes",
            &format!("- {{vars: {{q: a}}, assert: [{{type: {kind}, value: 'file://{file}'}}]}}"),
            CONSENT,
        );
        project.write(file, code).fails("eval", 1, &["code cannot run"]);
    }
    let reading = "const {answer} = context.vars; return answer == context.test.metadata.word && context.test.description == output;";
    let test = json!([{"description": "yes", "vars": {"q": "a", "answer": "b"}, "metadata": {"word": "b"}, "assert": [{"type": "javascript", "value": reading}]}]);
    let project = answering("yes", &test.to_string(), CONSENT);
    assert_eq!(project.json("eval")["score"], 1.0);
    assert!(!project.read("calls.log").contains("\"b\""));
}
