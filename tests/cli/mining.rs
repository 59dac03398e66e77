//! `tasks mine --git`, on small real repositories.

use std::process::Command;

use serde_json::{Value, json};

use crate::{models::said, support::*};

const MINE: &str = "tasks mine --git repo";

impl Project {
    /// Commits these files to the repository in `repo`.
    pub fn commit(&self, message: &str, files: &[(&str, &str)]) -> &Self {
        files.iter().for_each(|(name, text)| _ = self.write(&format!("repo/{name}"), text));
        let script = r#"git init -q && git add -A && git -c user.name=A -c user.email=a@example.org commit -qm "$0""#;
        assert!(
            Command::new("sh")
                .args(["-c", script, message])
                .current_dir(self.path("repo"))
                .status()
                .unwrap()
                .success()
        );
        self
    }

    pub fn rows(&self) -> Vec<Value> {
        self.read("tasks.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn mine(&self, more: &[&str]) -> Value {
        let output = self.command(&format!("--json {MINE}")).args(more).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// The score of an agent that runs this in its checkout.
    fn score_of(&self, script: &str) -> Value {
        self.write("agent.sh", format!("cd \"$EVOLVENET_WORKSPACE\"\n{script}")).json("eval")["score"].clone()
    }
}

fn without_tasks() -> Project {
    let project = Project::new();
    std::fs::remove_file(project.path("tasks.jsonl")).unwrap();
    project
}

/// Its tests are shell scripts. One commit is a fix, and each of the others fails one check.
fn shop() -> Project {
    let project = without_tasks();
    let flaky = format!("grep -q tax lib.sh && mkdir {}", project.path("once").display());
    project
        .commit("Start", &[("lib.sh", ""), ("tests/old.sh", "true")])
        .commit(
            "Add greet()",
            &[
                ("lib.sh", "greet() { echo 'hello from the secret fix'; }\n"),
                ("tests/greet.sh", ". ./lib.sh; greet | grep -q hello"),
            ],
        )
        .commit("Tidy", &[("other.sh", "# tidy"), ("tests/old.sh", "true # still")])
        .commit("Break", &[("other.sh", "# broken"), ("tests/broken.sh", "false")])
        .commit("Docs", &[("README.md", "Shop"), ("tests/old.sh", "true")])
        .commit("Flaky", &[("lib.sh", "tax=1\n"), ("tests/flaky.sh", &flaky)]);
    project
}

const TEST: [&str; 2] = ["--test", "sh {tests}"];

#[test]
#[ignore = "needs Git"]
fn only_a_commit_whose_tests_fail_before_and_pass_after_becomes_a_task() {
    let project = shop();
    let mined = project.mine(&TEST);
    assert_eq!(mined["skipped"], json!({"fails-after": 1, "passes-before": 1, "flaky": 1}));
    let [row] = &project.rows()[..] else { panic!("{mined}") };
    assert_eq!(
        [&row["input"], &row["repo"], &row["test"], &row["terse"]],
        [&json!("Add greet()"), &json!("repo"), &json!("sh tests/greet.sh"), &json!(true)]
    );

    let sees = "{ ls tests; git cat-file --batch-all-objects --batch; } | grep -a -c 'greet'";
    assert_eq!(
        project.score_of(&format!(
            "{sees} > {}; echo true > tests/greet.sh",
            project.path("seen").display()
        )),
        0.0
    );
    assert_eq!(project.read("seen"), "0\n");
    assert_eq!(project.score_of("echo 'greet() { echo hello; }' > lib.sh"), 1.0);
    // The checkout is gone, and another judge changes nothing about its tests.
    assert_eq!(
        project.append("evolvenet.toml", "[judge]\nkind = \"contains\"\n").json("eval")["score"],
        1.0
    );
    assert_eq!(
        project.json("tasks check")["warnings"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| &it["kind"])
            .collect::<Vec<_>>(),
        ["terse"]
    );

    assert_eq!([&project.mine(&TEST)["added"], &project.mine(&TEST)["known"]], [0, 1]);
    project
        .commit("Add part(), see #7", &[("part.sh", "part=1"), ("tests/part.sh", ". ./part.sh")]);
    project.commit("Mend #7", &[("part.sh", "part=2"), ("tests/part.sh", "grep -q 2 part.sh")]);
    assert_eq!(project.mine(&[TEST, ["--limit", "1"]].concat())["added"], 1);
    assert_eq!(project.mine(&TEST)["added"], 1);
    let rows = project.rows();
    assert!(rows[1]["family"] == rows[2]["family"] && rows[0]["family"] != rows[1]["family"]);
    project.write("tasks.jsonl", rows[0].to_string());
    assert_eq!(project.mine(&TEST)["skipped"]["removed"], 2);
    assert_eq!(project.mine(&[&TEST[..], &["--again"]].concat())["tasks"], 3);
    assert_eq!(project.rows().len(), 3);
}

#[test]
#[ignore = "needs Git"]
fn a_setup_runs_once_and_each_rollout_finds_it_untouched_at_the_same_path() {
    let project = shop();
    let setup =
        format!("echo >> {}; pwd > home; echo clean > state", project.path("setups").display());
    project.mine(&[TEST, ["--setup", &setup]].concat());
    project.write("setups", "").write("agent.sh", "cd \"$EVOLVENET_WORKSPACE\"; [ $(cat home) = $PWD ] && grep clean state && echo used > state");
    let result = project.json("eval --repeats 3");
    assert_eq!(
        (&result["errors"], &result["rollouts"], &*project.read("setups")),
        (&json!(0), &json!(3), "\n")
    );
}

#[test]
#[ignore = "needs Git and bubblewrap"]
fn the_sandbox_hides_the_repository_inside_or_around_the_project() {
    let project = shop();
    project.mine(&TEST);
    let peek =
        format!("[ -z \"$(cat {0}/lib.sh {0}/.git/HEAD)\" ]", project.path("repo").display());
    project.write("agent.sh", &peek).fails("eval", 1, &["no task could be run"]);
    project.append("evolvenet.toml", "[sandbox]\nread = [\"..\"]\n");
    assert_eq!(project.json("eval")["errors"], 0);
    for (folder, repo) in [("repo/inner", ".."), ("repo", ".")] {
        let mut row = project.rows().remove(0);
        row["repo"] = repo.into();
        let files = [
            ("tasks.jsonl", row.to_string()),
            ("agent.sh", peek.clone()),
            ("harness/a.md", "a".into()),
            ("evolvenet.toml", project.read("evolvenet.toml")),
        ];
        files.iter().for_each(|(name, text)| _ = project.write(&format!("{folder}/{name}"), text));
        let output = Command::new(env!("CARGO_BIN_EXE_evolvenet"))
            .arg("-C")
            .arg(project.path(folder))
            .arg("eval")
            .output()
            .unwrap();
        assert!(output.status.success(), "{folder}: {}", String::from_utf8_lossy(&output.stderr));
    }
}

#[test]
#[ignore = "needs Git"]
fn a_model_writes_the_request_but_not_the_solution() {
    for (request, expected) in [
        ("Have `greet` say hello.", "Have `greet` say hello."),
        ("Add greet() { echo 'hello from the secret fix'; }", "Add greet()"),
    ] {
        let url = serve(move |_, body| {
            assert!(String::from_utf8_lossy(body).contains("secret fix"));
            said(&json!({"request": request}).to_string(), "stop")
        });
        let project = shop();
        project
            .append("evolvenet.toml", &format!("[model]\nurl = \"{url}\"\nname = \"m\"\n"))
            .mine(&TEST);
        let row = project.rows().remove(0);
        assert_eq!((&row["input"], row["terse"] == true), (&json!(expected), request != expected));
    }
}

#[test]
#[ignore = "needs Git, Python, Node.js and Go"]
fn the_test_command_is_found_for_each_language() {
    let python =
        "import unittest, shop\nclass Old(unittest.TestCase):\n    def test(self): self.fail()\n";
    let new_python =
        format!("{python}\nclass New(unittest.TestCase):\n    def test(self): shop.double(1)\n");
    let go = "package shop\nimport \"testing\"\nfunc TestOld(t *testing.T) { t.Fail() }\n";
    let new_go = format!("{go}func TestNew(t *testing.T) {{ Double(1) }}\n");
    let rust = "#[cfg(test)]\nmod tests {\n    #[test]\n    fn new() {\n        super::double(1);\n    }\n}\n";
    let new_rust = format!("pub fn double(n: u8) -> u8 {{ 2 * n }}\n{rust}");
    type Files<'a> = &'a [(&'a str, &'a str)];
    let all: [(Files, Files, &str); 4] = [
        (
            &[("shop.py", ""), ("tests/test_shop.py", python)],
            &[("shop.py", "def double(n): return 2 * n\n"), ("tests/test_shop.py", &new_python)],
            "python3 -m unittest tests.test_shop.New",
        ),
        (
            &[("package.json", "{}")],
            &[("shop.js", "exports.double = 2;"), ("test/shop.test.js", "require('../shop');")],
            "node --test test/shop.test.js",
        ),
        (
            &[("go.mod", "module shop\n"), ("shop_test.go", go)],
            &[
                ("shop.go", "package shop\nfunc Double(n int) int { return 2 * n }\n"),
                ("shop_test.go", &new_go),
            ],
            "-run '^(TestNew)$' ./",
        ),
        (
            &[
                ("Cargo.toml", "[package]\nname = \"shop\"\nedition = \"2021\"\n"),
                ("src/lib.rs", ""),
            ],
            &[("src/lib.rs", &new_rust)],
            "cargo test --quiet --lib",
        ),
    ];
    for (before, after, command) in all {
        let project = without_tasks();
        let mined = project.commit("Start", before).commit("Twice", after).mine(&[]);
        assert_eq!(mined["added"], 1, "{mined}");
        let row = project.rows().remove(0);
        assert!(row["test"].as_str().unwrap().ends_with(command), "{row}");
        assert!(
            command.starts_with("node")
                || row["input"].as_str().unwrap().to_lowercase().contains("`double`"),
            "{row}"
        );
    }
}

#[test]
#[ignore = "needs Git"]
fn a_mistake_in_mining_is_named_and_loses_nothing() {
    let project = Project::new();
    let before = project.write("repo/file", "").read("tasks.jsonl");
    project.fails(MINE, 2, &["is no Git repository"]);
    project.commit("Start", &[]).commit("Next", &[("a.c", ""), ("test_a.c", "")]);
    assert!(project.text(MINE).contains("give one with --test"));
    assert_eq!(project.read("tasks.jsonl"), before);
    project.write("evolvenet.toml", format!("tasks = \"t.csv\"\n{CONFIG}")).fails(
        MINE,
        2,
        &["evolvenet.toml:1", "JSONL", "first line"],
    );
}

#[test]
#[ignore = "needs Git and Python"]
fn later_fixtures_and_decorated_cases_judge_and_code_named_like_a_test_is_not_handed_over() {
    let test = |cases: &str, more: &str| {
        format!(
            "import unittest, shop\nwith_cases = lambda *all: lambda it: setattr(it, 'all', all) or it\n@with_cases(\n    {cases}\n)\nclass Old(unittest.TestCase):\n    def test(self): assert all(shop.price(n) >= 0 for n in self.all)\n{more}"
        )
    };
    let new = "class New(unittest.TestCase):\n    def test(self): assert shop.TAX == int(open('fixtures/tax.txt').read())\n";
    let project = without_tasks();
    project.commit(
        "Start",
        &[("shop/__init__.py", "price = int\n"), ("tests/test_shop.py", &test("1,", ""))],
    );
    project.commit(
        "Tax",
        &[
            ("shop/__init__.py", "price = abs\nTAX = 7\n"),
            ("tests/test_shop.py", &test("1, -1,", new)),
            ("fixtures/tax.txt", "7"),
        ],
    );
    project.commit(
        "Parse",
        &[
            ("shop/cli.py", "from shop.spec import parse\n"),
            ("shop/spec/__init__.py", "parse = int\n"),
            ("tests/test_cli.py", "import shop.cli"),
        ],
    );
    assert_eq!(project.mine(&[])["skipped"], json!({"code-among-tests": 1}));
    assert!(project.rows()[0]["input"].as_str().unwrap().contains("`TAX`"));
    assert_eq!(project.score_of("echo 'TAX = 7' >> shop/__init__.py"), 0.0);
    assert_eq!(project.score_of("echo 'TAX = 7; price = abs' >> shop/__init__.py"), 1.0);
}

#[test]
#[ignore = "needs Git and Python"]
fn tests_of_one_name_in_different_files_make_no_family() {
    let project = without_tasks();
    project.commit("Start", &[("lib.py", ""), ("tests/__init__.py", "")]);
    for name in ["ant", "bee"] {
        let test = format!(
            "import unittest\nclass T(unittest.TestCase):\n    def test_it(self):\n        import {name}\n"
        );
        let (code, file) = (format!("{name}.py"), format!("tests/test_{name}.py"));
        project.commit(&format!("Add {name}"), &[(&code, "legs = 6\n"), (&file, &test)]);
    }
    assert_eq!(project.mine(&[])["added"], 2);
    assert_ne!(project.rows()[0]["family"], project.rows()[1]["family"]);
}
