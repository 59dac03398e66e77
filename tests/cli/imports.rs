//! Skills, plugins and marketplaces, imported as what they are.

use serde_json::json;

use crate::support::*;

fn skill(name: &str, body: &str) -> String {
    format!("---\nname: {name}\ndescription: About {name}\n---\n{body}\n")
}

#[test]
fn one_skill_or_a_collection_stays_skills_and_its_licence_is_no_instruction() {
    for folder in ["", "skills/.curated/pdf/"] {
        let project = Project::empty();
        project.write(&format!("source/{folder}SKILL.md"), skill("pdf", "See forms.md."));
        project
            .write(&format!("source/{folder}forms.md"), "Forms.\n")
            .write("source/LICENSE.txt", "Terms.\n");
        assert_eq!(project.json("init --from source")["origin"], "skills");
        project.text("deploy --host claude-code --to out");
        assert_eq!(project.read("out/.claude/skills/pdf/forms.md"), "Forms.\n");
        assert!(!project.path("out/CLAUDE.md").exists() && !project.path("out/forms.md").exists());

        project.append(&format!("harness/{folder}forms.md"), "More.\n").adopt_edits();
        let back = project.json("deploy --host codex --to source");
        assert_eq!(back["written"], json!([format!("{folder}forms.md")]));
    }
}

#[test]
fn a_marketplace_brings_its_plugins_their_hooks_and_what_their_skills_link_to() {
    let project = Project::empty();
    let hooks = r#"{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "${CLAUDE_PLUGIN_ROOT}/hooks/done"}]}]}}"#;
    project
        .write(
            "source/.claude-plugin/marketplace.json",
            r#"{"plugins": [{"source": "./plugins/a"}, {"source": "./plugins/b"}]}"#,
        )
        .write(
            "source/plugins/a/skills/review/SKILL.md",
            skill("review", "See [tools](../../../../tools/list.md), $1."),
        )
        .write("source/plugins/a/hooks/hooks.json", hooks)
        .write("source/plugins/a/hooks/done", "true\n")
        .write("source/plugins/b/skills/review/SKILL.md", skill("review", "Another."))
        .write("source/plugins/b/agents/critic.md", skill("critic", "Look hard."))
        .write("source/tools/list.md", "Tools.\n")
        .write("source/tools/release.sh", "")
        .write("source/docs/guide.md", "");
    let started = project.json("init --from source");
    assert_eq!(
        (&started["skills"], &started["not_taken"]),
        (&json!(2), &json!(["docs/", "tools/"]))
    );

    project.text("deploy --host claude-code --to out");
    assert!(
        project
            .read("out/.claude/skills/review/SKILL.md")
            .contains("(../../../tools/list.md), $1.")
    );
    assert!(project.read("out/.claude/skills/b-review/SKILL.md").contains("Another."));
    assert!(
        project
            .read("out/.claude/settings.json")
            .contains("${CLAUDE_PROJECT_DIR}/plugins/a/hooks/done")
    );
    for file in ["tools/list.md", "plugins/a/hooks/done", ".claude/agents/critic.md"] {
        assert!(project.path("out").join(file).exists(), "{file}");
    }
    for folder in ["out", "source"] {
        let again = project.json(&format!("deploy --host claude-code --to {folder}"));
        assert_eq!((&again["written"], &again["removed"]), (&json!([]), &json!([])));
    }
}

#[test]
#[ignore = "needs Git"]
fn a_repository_gets_its_host_and_no_samples_and_sync_takes_the_same_files() {
    let project = Project::empty();
    project.write("source/AGENTS.md", "Key: sk-q7Rt2mZx9Lw4Vb8Nc3Kd\n").write("source/main.c", "");
    let commit =
        "git init -qb main && git add -A && git -c user.name=a -c user.email=a@b commit -qm a";
    let made = std::process::Command::new("sh")
        .args(["-c", commit])
        .current_dir(project.path("source"))
        .status();
    assert!(made.unwrap().success());
    let started = project.json("init --from source");
    assert_eq!((&started["agent"], &started["not_taken"]), (&json!("codex"), &json!(["main.c"])));
    assert!(project.read("tasks.jsonl").is_empty() && !project.path("agent.sh").exists());
    // The file that still has its secret is no edit in the way.
    assert_eq!(project.json("deploy --host codex --to source")["written"], json!([]));
    project.text("sync source");
    assert_eq!(project.json("status")["hash"], started["hash"]);
}

#[test]
fn loose_front_matter_and_a_hosts_own_keys_survive() {
    let project = Project::empty();
    let matter = "description: Use when: money is due,\n  or goods return\nargument-hint: [a] [b]\ndisable-model-invocation: true";
    project
        .write("source/.claude/skills/a/SKILL.md", format!("---\nname: a\n{matter}\n---\nBody\n"));
    project.text("init --from source");
    for host in ["claude-code", "codex", "pi"] {
        project.text(&format!("convert --target {host}"));
        let text = project.read(&format!("dist/{host}/skills/a/SKILL.md"));
        assert!(
            text.contains("or goods return") && text.contains("\ndisable-model-invocation: true"),
            "{text}"
        );
    }
    assert!(project.read("dist/codex/skills/a/agents/openai.yaml").contains("invocation: false"));
}

#[test]
fn what_is_left_out_of_a_harness_is_not_removed_from_the_repository_that_it_came_from() {
    let project = Project::empty();
    project
        .write("source/CLAUDE.md", "Rule.\n")
        .write("source/.claude/skills/a/SKILL.md", skill("a", "Mine."));
    project.text("init --from source");
    std::fs::remove_dir_all(project.path("harness/.claude")).unwrap();
    assert_eq!(project.json("deploy --host claude-code --to source")["removed"], json!([]));
}

#[test]
fn a_plugins_guide_for_contributors_is_not_shipped_but_what_was_learnt_in_it_is() {
    let project = Project::empty();
    project.write("source/.claude-plugin/plugin.json", r#"{"name": "a", "description": "Ours"}"#);
    project.write("source/CLAUDE.md", "Sign the agreement.\n").write("source/gen/run.py", "");
    project
        .write("source/skills/a/SKILL.md", skill("a", "Run `${CLAUDE_PLUGIN_ROOT}/gen/run.py`."));
    project.text("init --from source");
    project
        .append("harness/CLAUDE.md", "Be brief.\n")
        .adopt_edits()
        .text("convert --target claude-code --to out");
    assert_eq!(project.read("out/instructions/001.md"), "Be brief.\n");
    assert!(
        project.path("out/gen/run.py").exists()
            && project.read("out/.claude-plugin/plugin.json").contains("Ours")
    );
}
