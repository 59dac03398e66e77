//! Importing a host's project, and deploying or converting for a host.

use std::{collections::BTreeMap, fs, os::unix::fs::PermissionsExt, path::Path};

use serde_json::{Value, json};

use crate::support::*;

fn snapshot(folder: &Path) -> BTreeMap<String, (Vec<u8>, bool)> {
    let entry = |file: std::path::PathBuf| {
        (
            file.strip_prefix(folder).unwrap().display().to_string(),
            (fs::read(&file).unwrap(), file.metadata().unwrap().permissions().mode() & 0o100 != 0),
        )
    };
    files_under(folder).into_iter().map(entry).collect()
}

/// A project of Claude Code under `source`, imported.
pub fn imported() -> Project {
    let project = Project::empty();
    project
        .write("source/CLAUDE.md", "# Rules\n@docs/style.md\nWrite `@not/this`.\n")
        .write("source/docs/style.md", "Be brief.\n")
        .write("source/src/main.py", "")
        .write("source/.env", "KEY=1")
        .write("source/.claude/settings.local.json", "{}")
        .write("source/.claude/settings.json", r#"{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "$CLAUDE_PROJECT_DIR/scripts/done.sh"}]}]}}"#)
        .write("source/scripts/done.sh", "true\n")
        .write("source/.claude/skills/Big_Refunds/SKILL.md", format!("\u{feff}---\r\ndescription: >\r\n  Refunds: big --- and\r\n  small. {}\r\nallowed-tools: [Read, Grep]\r\nmodel: opus\r\n---\r\nAbove \\$1, ask.\r\n", "x".repeat(1100)))
        .write("source/.claude/agents/critic.md", "---\nname: critic\ndescription: Finds faults: all of them\n---\nLook hard.\n")
        .write("source/.claude/commands/ship.md", "Ship $ARGUMENTS after !`git status`.\n")
        .write("source/.mcp.json", r#"{"mcpServers": {"db": {"command": "db", "env": {"DB_TOKEN": "hunter2hunter2"}}, "web": {"type": "http", "url": "https://example.org", "headers": {"Authorization": "Bearer ${WEB}"}}}}"#);
    let started = project.json("init --from source");
    assert_eq!(
        (&started["left_out"], &started["redacted"]),
        (&json!([".claude/settings.local.json", ".env"]), &json!([".mcp.json"]))
    );
    project
}

fn notes(result: &Value) -> String {
    result["notes"].to_string()
}

#[test]
fn import_then_deploy_to_the_same_host_is_byte_identical_and_a_second_changes_nothing() {
    for (host, instructions, skills, settings) in [
        ("claude-code", "CLAUDE.md", ".claude/skills", ".mcp.json"),
        ("codex", "AGENTS.md", ".agents/skills", ".codex/config.toml"),
        ("pi", "AGENTS.md", ".pi/skills", ".pi/settings.json"),
        ("hermes", ".hermes.md", ".hermes/skills/office", ".hermes/config.yaml"),
    ] {
        let (project, skill) = (Project::empty(), format!("source/{skills}/a"));
        project
            .write(&format!("source/{instructions}"), "\u{feff}# Правила\r\n退款 $1\r\n")
            .write(&format!("source/{settings}"), if host == "codex" { "# none" } else { "{ }" });
        project
            .write(&format!("{skill}/SKILL.md"), "---\nname: a\nodd: [1]\n---")
            .write(&format!("{skill}/logo.png"), [0, 255, 13, 10])
            .write(&format!("{skill}/run"), "true");
        fs::set_permissions(project.path(format!("{skill}/run")), PermissionsExt::from_mode(0o755))
            .unwrap();
        project.text("init --from source");
        project.text(&format!("deploy --host {host} --to out"));
        assert_eq!(snapshot(&project.path("out")), snapshot(&project.path("source")), "{host}");
        for target in ["out", "source"] {
            assert_eq!(
                project.json(&format!("deploy --host {host} --to {target}"))["written"],
                json!([])
            );
        }
    }
}

#[test]
fn another_host_gets_each_part_in_its_own_form_and_is_told_what_it_lacks() {
    let project = imported();
    assert!(
        !project.path("harness/src").exists()
            && project.path("harness/scripts/done.sh").exists()
            && !project.read("harness/.mcp.json").contains("hunter2")
    );
    let said = notes(&project.json("deploy --host codex --to out"));
    assert_eq!(project.read("out/AGENTS.md"), "# Rules\nBe brief.\nWrite `@not/this`.\n");
    assert!(
        project.read("out/.agents/skills/big-refunds/SKILL.md").contains("Above $1, ask.")
            && project.path("out/.agents/skills/role-critic/SKILL.md").exists()
    );
    assert!(
        ["env_vars = [\"DB_TOKEN\"]", "bearer_token_env_var = \"WEB\""]
            .iter()
            .all(|line| project.read("out/.codex/config.toml").contains(line))
    );
    assert!(
        ["settings.json: hooks", "cut to 1024", "`model`", "shell lines stay plain"]
            .iter()
            .all(|loss| said.contains(loss)),
        "{said}"
    );
    assert!(
        notes(&project.json("deploy --host pi --to pi")).contains("left out: db, web")
            && project.path("pi/.pi/prompts/ship.md").exists()
    );

    project.text("convert --target claude-code --name shop");
    assert!(
        project
            .read("dist/claude-code/hooks/hooks.json")
            .contains("\"${CLAUDE_PLUGIN_ROOT}/scripts/done.sh")
    );
    assert!(
        project.read("dist/claude-code/skills/shop-instructions/SKILL.md").contains("Be brief.")
    );
}

#[test]
fn a_deployment_for_one_host_leaves_those_for_others_and_keeps_them_current() {
    let project = imported();
    let before = snapshot(&project.path("source"));
    for host in ["codex", "pi", "claude-code"] {
        assert_eq!(
            project.json(&format!("deploy --host {host} --to source"))["removed"],
            json!([])
        );
    }
    let after = snapshot(&project.path("source"));
    assert!(before.iter().all(|(path, file)| after[path] == *file));
    project
        .append("harness/CLAUDE.md", "New rule.\n")
        .adopt_edits()
        .text("deploy --host claude-code --to source");
    assert!(
        ["source/CLAUDE.md", "source/AGENTS.md"]
            .iter()
            .all(|file| project.read(file).ends_with("New rule.\n"))
    );
}

#[test]
fn prose_does_not_become_an_argument_or_a_command_and_limits_are_linted() {
    let project = Project::empty();
    project.write("source/AGENTS.md", "x".repeat(30_000)).write(
        "source/.agents/skills/a/SKILL.md",
        "---\nname: a\ndescription: d\n---\nAbove $1, try !`make clean`.\n",
    );
    project.text("init --from source");
    project.text("deploy --host claude-code --to out");
    assert!(
        project
            .read("out/.claude/skills/a/SKILL.md")
            .ends_with("Above \\$1, try \\!`make clean`.\n")
    );
    project.write("shop/api/AGENTS.md", "y".repeat(4000));
    assert!(notes(&project.json("deploy --host codex --to shop")).contains("34000 bytes"));
    assert!(notes(&project.json("deploy --host hermes --to h")).contains("cut out its middle"));
}

#[test]
fn a_workspace_keeps_its_own_instructions_and_servers() {
    let project = imported();
    project.write("out/CLAUDE.md", "Mine.\n").write(
        "out/.mcp.json",
        r#"{"mcpServers": {"own": {"command": "x"}, "db": {"command": "mine"}}}"#,
    );
    assert_eq!(
        project.json("deploy --host claude-code --to out")["kept"],
        json!(["`mcpServers.db` in .mcp.json"])
    );
    assert_eq!(project.json("deploy --host claude-code --to out")["written"], json!([]));

    project.append("out/CLAUDE.md", "Also mine.\n").append("harness/CLAUDE.md", "New rule.\n");
    fs::remove_file(project.path("harness/.mcp.json")).unwrap();
    project.text("deploy --host claude-code --to out");
    let (text, servers) = (project.read("out/CLAUDE.md"), project.read("out/.mcp.json"));
    assert!(
        text.starts_with("Mine.\n")
            && text.ends_with("New rule.\n<!-- evolvenet ends -->\nAlso mine.\n")
            && text.matches("# Rules").count() == 1,
        "{text}"
    );
    assert!(servers.contains("own") && servers.contains("mine") && !servers.contains("web"));

    project
        .write("out/CLAUDE.md", text.replace("New rule", "Edited"))
        .append("harness/CLAUDE.md", "Newer.\n");
    project.fails("deploy --host claude-code --to out", 2, &["nothing was written"]);
}

#[test]
fn no_link_leads_a_write_or_an_import_outside() {
    let project = imported();
    project.write("elsewhere/CLAUDE.md", "Theirs.\n");
    for (at, link) in ["CLAUDE.md", ".claude"].into_iter().enumerate() {
        fs::create_dir(project.path(format!("out{at}"))).unwrap();
        std::os::unix::fs::symlink(
            project.path(["elsewhere/CLAUDE.md", "elsewhere"][at]),
            project.path(format!("out{at}/{link}")),
        )
        .unwrap();
        project.fails(&format!("deploy --host claude-code --to out{at}"), 2, &["is a link"]);
    }
    assert_eq!(
        Vec::from_iter(snapshot(&project.path("elsewhere")).into_values()),
        [(b"Theirs.\n".to_vec(), false)]
    );
    assert_eq!(
        Project::empty().json(&format!("init --from {}", project.path("out0").display()))["left_out"],
        json!(["CLAUDE.md"])
    );
}

#[test]
fn scopes_become_guarded_sections_or_a_plugin_for_each_team() {
    let project = Project::new();
    project.append("evolvenet.toml", "[tags]\nteam = \"red\"\n");
    for (line, scope) in [("ant\n", "topic in {ant}"), ("bee\n", "team in {red}")] {
        project.text("deploy --force");
        project.append("harness/rules.md", line);
        assert!(
            project
                .command("propose --force")
                .args(["--scope", scope])
                .output()
                .unwrap()
                .status
                .success()
        );
    }
    assert!(notes(&project.json("deploy --host pi --to out")).contains("the model decides"));
    assert_eq!(
        project.read("out/AGENTS.md"),
        "# Rules\nbee\n\n## Only for tasks where topic in {ant}\n\nant\n"
    );
    // This agent reads rules.md, which no host gets.
    assert!(
        project.json("eval")["score"].as_f64() > Some(0.6)
            && project.json("eval --host pi")["score"] == 0.0
    );

    project.text("deploy --host codex --to shared --team red --team blue");
    assert!(
        !project.read("shared/AGENTS.md").contains("bee")
            && project.read("shared/plugins/red/skills/red-instructions/SKILL.md").contains("bee")
    );
    assert!(
        !project.path("shared/plugins/blue/skills").exists()
            && project.read("shared/.agents/plugins/marketplace.json").contains("./plugins/blue")
    );
}

#[test]
fn the_templates_that_need_no_model_run_as_they_are() {
    for template in ["skills", "world-model"] {
        let project = Project::empty();
        project.text(&format!("init --template {template}"));
        assert_eq!(project.json("check")["notes"], json!([]));
        project.text("deploy --host claude-code");
        assert!(
            project.read("harness/CLAUDE.md").contains("one queue")
                && project.path("harness/harness.toml").exists()
        );
    }
    assert!(Project::empty().text("completions bash").contains("--dry-run"));
}

fn python() -> std::path::PathBuf {
    std::env::var_os("EVOLVENET_PYTHON").expect("EVOLVENET_PYTHON is set").into()
}

#[test]
#[ignore = "needs skills-ref in the environment of $EVOLVENET_PYTHON"]
fn converted_skills_pass_the_reference_validator() {
    let project = imported();
    // Claude Code gets its own skills as they are, with keys that the specification lacks.
    for target in ["codex", "pi", "hermes"] {
        project.text(&format!("convert --target {target} --name 24_Seven"));
    }
    let skills: Vec<_> = files_under(&project.path("dist"))
        .into_iter()
        .filter(|file| file.ends_with("SKILL.md"))
        .collect();
    assert_eq!(skills.len(), 4 + 3 + 4);
    for skill in skills {
        let checked = std::process::Command::new(python().with_file_name("agentskills"))
            .arg("validate")
            .arg(skill.parent().unwrap())
            .output()
            .unwrap();
        assert!(checked.status.success(), "{checked:?}");
    }
}

pub fn run_client(script: &str, projects: &[&Project]) {
    let mut client = std::process::Command::new(python());
    let output = client
        .arg(format!("{}/tests/clients/{script}", env!("CARGO_MANIFEST_DIR")))
        .arg(env!("CARGO_BIN_EXE_evolvenet"))
        .args(projects.iter().map(|project| project.path("")))
        .env("PYTHONDONTWRITEBYTECODE", "1")
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
#[ignore = "needs the package mcp in the environment of $EVOLVENET_PYTHON"]
fn the_official_mcp_client_gets_the_harness_and_reports() {
    let project = Project::new();
    project.write("harness/cards/a.md", "answer: billing\nwhen: invoice\n").text("status");
    project.append("harness/rules.md", "Ants only.\n");
    assert!(
        project
            .command("propose --force")
            .args(["--scope", "topic in {ant}"])
            .output()
            .unwrap()
            .status
            .success()
    );
    run_client("mcp_client.py", &[&project]);
    assert!(project.read(".evolvenet/node/outcomes.jsonl").contains("\"score\":0.5"));
}
