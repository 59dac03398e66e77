//! Task files in each format, as people really save them.

use serde_json::{Value, json};

use crate::support::*;

pub fn with_file(name: &str, content: impl AsRef<[u8]>, more: &str) -> Project {
    let project = Project::new();
    project
        .write("harness/rules.md", "ant\n")
        .write(name, content)
        .write("evolvenet.toml", format!("tasks = \"{name}\"\n{CONFIG}{more}"));
    project
}

pub fn inputs(project: &Project) -> Vec<Value> {
    let mut inputs: Vec<_> = project
        .read("calls.log")
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["input"].clone())
        .collect();
    inputs.sort_by_key(Value::to_string);
    inputs
}

#[test]
fn every_form_of_the_same_two_tasks_reads_alike() {
    let utf16: Vec<u8> = "\u{feff}input\texpected\r\nant é\tyes\r\nbee 2\tyes\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let files: [(&str, &[u8], &str); 15] = [
        ("t.yaml", "prompts: ['{{prompt}}']\ndefaultTest: {assert: [{type: equals, value: 'yes'}]}\ntests: [{prompt: ant é, expected_output: a}, {prompt: bee 2, expected_output: a}]".as_bytes(), ""),
        ("t.csv", "input,expected\nant é,yes\n\u{feff}Input, Expected\nbee 2,yes\n\u{1a}".as_bytes(), ""),
        ("t.csv", "| input | expected |\n|:-|---|\n| ant é | yes |\n| bee 2 | yes |\n".as_bytes(), ""),
        ("t.json", r#"{"evals": [{"Prompt": "ant é", "expectedOutput": "yes"}, {"prompt": "bee 2", "Expectations": ["yes"]}]}"#.as_bytes(), "[judge]\ncommand = \"grep -q '.output.:.yes' && echo 1 || echo 0\"\n"),
        ("t.jsonl", "\u{feff}{\"input\": \"ant é\", \"expected\": \"yes\"}\r\n\r\n{\"Input\": \"bee 2\", \"Expected\": \"yes\"}".as_bytes(), ""),
        ("t.json", "[\n {\"input\": \"ant é\",\n \"ideal\": [\"yes\", \"y\"]},\n {\"input\": \"bee 2\", \"ideal\": \"yes\"}]".as_bytes(), ""),
        ("t.jsonl", "{\"id\": 1, \"input\": \"ant é\", \"target\": \"yes\"}\n{\"id\": 2, \"input\": \"bee 2\", \"target\": \"yes\"}".as_bytes(), ""),
        ("t.CSV", "\u{feff}input,expected\nant é,yes\n\"bee 2\",yes\n".as_bytes(), ""),
        ("t.csv", "Our tasks;\r\n\r\nINPUT; Expected\r\nant é;yes\r\n;\r\nbee 2;yes;\r\n".as_bytes(), ""),
        ("t.tsv", &utf16, ""),
        ("t.csv", "question,answer\nant é,yes\nbee 2,yes\n".as_bytes(), "[fields]\ninput = \"question\"\nexpected = \"answer\"\n"),
        ("t.yaml", "tasks:\n- input: ant é\n  expected: yes\n- {input: bee 2, expected: \"yes\"}\n".as_bytes(), ""),
        ("t.yaml", "defaultTest:\n  assert: [{type: icontains, value: YES}]\ntests:\n  - vars: {q: [ant é, bee 2]}\n".as_bytes(), ""),
        ("t.csv", "q,__expected\nant é,yes\nbee 2,not-contains: no\n".as_bytes(), ""),
        ("t.json", "{\"tests\": [{\"vars\": {\"q\": [\"ant é\", \"bee 2\"]}, \"assert\": [{\"type\": \"equals\", \"value\": \"yes\"}]}]}".as_bytes(), ""),
    ];
    for (at, (name, content, more)) in files.into_iter().enumerate() {
        let project = with_file(name, content, more);
        assert_eq!(project.json("eval")["score"], 0.5, "file {at}");
        assert_eq!(inputs(&project), [json!("ant é"), json!("bee 2")], "file {at}");
    }
}

#[test]
fn an_unquoted_json_cell_is_read_whole() {
    let project = with_file("t.csv", "input,expected\n{\"city\":\"Oslo\"},no\n", "");
    assert_eq!(
        (&project.json("eval")["score"], inputs(&project)),
        (&1.0.into(), vec![json!("{\"city\":\"Oslo\"}")])
    );
}

#[test]
fn a_list_that_multiplies_a_test_is_reported() {
    let project = with_file(
        "t.yaml",
        "- vars: {items: [tea, milk], size: [s, m]}\n  assert: [{type: equals, value: 'no'}]\n",
        "",
    );
    assert!(project.text("check").contains("1 tests made 4 tasks"));
}

#[test]
fn a_mistake_names_file_line_and_fix() {
    let good = "{\"id\": \"a\", \"input\": \"x\", \"expected\": \"y\"}\n";
    let files: [(&str, Vec<u8>, [&str; 2]); 16] = [
        ("t.csv", "|input|expected|\n|\"a | no |\n| b 5\"| no |\n".into(), ["t.csv:2", "rows of their own"]),
        ("t.jsonl", r#"{"input": "x", "expected": "y", "expected": "z"}"#.into(), ["t.jsonl:1", "`expected` twice"]),
        ("t.csv", "input,expected\na, \"b\"\n".into(), ["t.csv:2", "a space before"]),
        ("t.csv", "input,expected\n\"Hi\" he said,b\n".into(), ["t.csv:2", "text after"]),
        ("t.tsv", "input\texpected\n\"Hi\ta\nis 5\"\tb\n".into(), ["t.tsv:2", "rows of their own"]),
        ("t.csv", "q,__expected\na,contains : b\n".into(), ["t.csv:2", "space before the colon"]),
        ("t.yaml", "prompts: [hi]\nTests:\n- vars: {q: a}\n".into(), ["t.yaml:2", "did you mean `tests`"]),
        ("t.jsonl", format!("{good}{{\"input\": \"x\",\n{good}").into(), ["t.jsonl:2", "not valid JSON"]),
        ("t.jsonl", format!("{good}\n{good}").into(), ["t.jsonl:3", "duplicate id `a`"]),
        ("t.jsonl", format!("{good}{{\"input\": \"x\", \"expectd\": 1}}").into(), ["t.jsonl:2", "did you mean `expected`"]),
        ("t.jsonl", format!("{good}{{\"input\": \"x\"}}").into(), ["t.jsonl:2", "`expected` is missing"]),
        ("t.jsonl", "\n".into(), ["t.jsonl:1", "no tasks"]),
        ("t.csv", "input,expected\r\na,b\r\n{\"a\":1,\"b\":2},c\r\n".into(), ["t.csv:3", "double quotes"]),
        ("t.csv", "input,expected\na,\"b\nc,d\n".into(), ["t.csv:2", "never closes"]),
        ("t.csv", b"input,expected\ncaf\xe9,b\n".into(), ["t.csv:2", "UTF-8"]),
        ("t.yaml", "- vars: {q: a}\n  assert: [{type: equals, value: b}]\n- vars: {q: b}\n  assert: [{type: javascript, value: x}]\n".into(), ["t.yaml:3", "command judge"]),
    ];
    for (name, content, [place, words]) in files {
        with_file(name, content, "").fails("eval", 2, &[place, words, "fix: "]);
    }
}

#[test]
fn choices_in_a_cell_reach_the_agent() {
    for cell in ["\"leek, plum\"", "leek plum", "leek | plum", r#""[""leek"", ""plum""]""#] {
        let project = with_file("t.csv", format!("input,target,choices\nFruit?,B,{cell}\n"), "");
        project.write("agent.sh", "cat > calls.log").json("eval");
        assert_eq!(inputs(&project), [json!("Fruit?\n\nA) leek\nB) plum")]);
    }
}

#[test]
fn a_field_that_is_not_used_is_named() {
    let content = r#"{"title": "t", "samples": [{"input": "a", "expected": "b", "ideal": "c", "setup": "x", "files": {}}]}"#;
    let notes = with_file("t.json", content, "").text("check");
    assert!(notes.contains("files, ideal, setup") && notes.contains("not used: title"), "{notes}");
}

#[test]
fn an_answer_in_yaml_is_what_was_typed() {
    let tasks = ["+44", "True", "0x10", "1.10", "7"]
        .map(|text| format!("- input: {text}\n  expected: {text}\n"));
    let project = with_file("t.yaml", format!("tasks:\n{}", tasks.concat()), "");
    project.write("agent.sh", r#"tee -a calls.log | sed 's/.*"input":"*\([^",]*\).*/\1/'"#);
    assert_eq!(project.json("eval")["score"], 1.0);
    assert_eq!(
        inputs(&project),
        [json!("+44"), json!("0x10"), json!("1.10"), json!("True"), json!(7)]
    );
    let exported = with_file(
        "t.jsonl",
        r#"{"input": "ant 1", "expected": "yes", "__index_level_0__": 3}"#,
        "",
    );
    assert_eq!(exported.json("eval")["score"], 1.0);
}

#[test]
fn a_table_in_a_fence_has_no_more_tasks() {
    assert_eq!(
        with_file("t.csv", "```csv\ninput,expected\nant 1,yes\n```\n", "").json("eval")["tasks"],
        1
    );
}

#[test]
fn quotes_and_variables_reach_the_agent_as_they_were_meant() {
    let files = [
        ("input\texpected\tid\n\"Hi\" he said\tno\t\n", json!("\"Hi\" he said")),
        ("expected\tinput\r\nno\t\"def \"\"f\"\":\n\treturn\"\r\n", json!("def \"f\":\n\treturn")),
        ("| input | expected |\n| \"Hi\" in French | no |\n", json!("\"Hi\" in French")),
        (
            "prompt,expected_output,__expected\nq,a,no\n",
            json!({"prompt": "q", "expected_output": "a"}),
        ),
    ];
    for (content, input) in files {
        let project = with_file("t.csv", content, "");
        project.write("agent.sh", "cat >> calls.log; echo no");
        assert_eq!((&project.json("eval")["score"], inputs(&project)), (&1.0.into(), vec![input]));
    }
}

#[test]
fn a_footer_that_a_command_would_judge_is_named() {
    let project = with_file(
        "t.csv",
        "input,expected\na,b\nExported today\n",
        "[judge]\ncommand = \"echo 1\"\n",
    );
    assert!(project.text("check").contains("t.csv:3: 1 of the table's rows"));
}

#[test]
fn a_skill_that_hosts_cannot_read_is_named() {
    let unread = "its description cannot be read";
    let forms: [(&[u8], &str); 6] = [
        (b"---\ndescription: a\n---\nPolit\xe9", "it is not UTF-8"),
        (b"---\rdescription: a\r---\rText", unread),
        (b"# Title\n---\ndescription: a\n---\n", unread),
        (b"---\nDescription: a\n---\n", unread),
        (b"---\ndescription: a\ndescription: b\n---\n", "it has two descriptions"),
        (b"\xef\xbb\xbf---\r\ndescription: a\r\n---\r\ndescription: text\r\n", ""),
    ];
    for (content, flaw) in forms {
        let project = Project::new();
        project.write("harness/skills/a/SKILL.md", content);
        for command in
            ["check", "deploy --host codex --to out", "convert --target claude-code --to plugin"]
        {
            let said = project.json(command)["notes"].to_string();
            let named = ["it is not UTF-8", unread, "it has two descriptions"]
                .into_iter()
                .find(|words| said.contains(words));
            assert_eq!(named.unwrap_or_default(), flaw, "{command}: {said}");
        }
    }
}
