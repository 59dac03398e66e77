//! Links such as `CLAUDE.md -> AGENTS.md`, from import to deployment.

use std::fs;

use serde_json::json;

use crate::support::*;

const SKILL: &str = "---\nname: a\ndescription: A\n---\nBody.\n";

fn target(project: &Project, link: &str) -> String {
    fs::read_link(project.path(link)).unwrap().display().to_string()
}

/// A repository under `source` whose Claude Code files are links, imported.
fn linked() -> Project {
    let project = Project::empty();
    project.write("source/AGENTS.md", "# Rules\n").write("source/package.json", "{}");
    project.write("source/.agents/skills/a/SKILL.md", SKILL);
    project
        .link("source/CLAUDE.md", "AGENTS.md")
        .link("source/.claude/skills", "../.agents/skills");
    project.text("init --from source");
    project
}

#[test]
fn what_is_learnt_through_a_link_is_in_the_one_file_that_all_hosts_read() {
    let project = linked();
    project.write("evolvenet.toml", CONFIG).write("tasks.jsonl", tasks(&["ant"], 24));
    project.write("agent.sh", AGENT.replace("rules.md", "CLAUDE.md"));
    // `sed -i` replaces the link with a file.
    project.write("evolver.sh", "sed -i '$a ant' \"$EVOLVENET_HARNESS/CLAUDE.md\"");
    assert_eq!(project.json("evolve")["verdict"], "gain");
    for arguments in ["", "--host claude-code --to source", "--host codex --to new"] {
        let written = project.json(&format!("deploy {arguments}"))["written"].clone();
        assert!(arguments.ends_with("new") || written == json!(["AGENTS.md"]), "{written}");
    }
    for folder in ["harness", "source", "new"] {
        assert_eq!(project.read(&format!("{folder}/AGENTS.md")), "# Rules\nant\n");
        assert_eq!(target(&project, &format!("{folder}/CLAUDE.md")), "AGENTS.md");
        assert_eq!(target(&project, &format!("{folder}/.claude/skills")), "../.agents/skills");
    }
    project.text("convert --target claude-code");
    assert_eq!(project.read("dist/claude-code/skills/a/SKILL.md"), SKILL);
}

#[test]
fn a_workspace_keeps_its_own_links_and_what_it_has_where_ours_would_go() {
    let project = linked();
    project.write("own/CLAUDE.md", "Mine.\n").write("own/.claude/skills/b/SKILL.md", SKILL);
    project.write("turned/CLAUDE.md", "Mine.\n").link("turned/AGENTS.md", "CLAUDE.md");
    for folder in ["own", "turned"] {
        let deploy = format!("deploy --host claude-code --to {folder}");
        project.text(&deploy);
        assert_eq!(project.json(&deploy)["written"], json!([]));
        let text = project.read(&format!("{folder}/CLAUDE.md"));
        assert!(text.starts_with("Mine.") && text.matches("# Rules").count() == 1, "{text}");
        assert_eq!(project.read(&format!("{folder}/.claude/skills/a/SKILL.md")), SKILL);
    }
    assert!(project.path("own/.claude/skills/b").exists());
    assert_eq!(target(&project, "turned/AGENTS.md"), "CLAUDE.md");
}

#[test]
fn an_evolvers_new_link_waits_for_approval_and_one_that_leads_outside_is_discarded() {
    for (to, waiting) in [("rules.md", 1), ("../../etc/hostname", 0)] {
        let project = Project::new();
        project.append("evolvenet.toml", "[budget]\nproposals = 1\n");
        project.write("evolver.sh", format!("ln -s {to} \"$EVOLVENET_HARNESS/more.md\""));
        project.output("evolve");
        let status = project.json("status");
        assert_eq!((&status["waiting"], &status["version"]), (&json!(waiting), &json!(0)));
        assert_eq!(project.journal("discarded").is_empty(), waiting == 1);
    }
}
