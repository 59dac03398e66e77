//! The page in Chromium. The steps are in `tests/clients`.

use crate::{
    hosts::run_client,
    network::{Hub, team},
    support::*,
};

#[test]
#[ignore = "needs Chromium, and playwright in the environment of $EVOLVENET_PYTHON"]
fn a_team_alone_reads_its_page_and_approves_vetoes_and_undoes() {
    let project = Project::new();
    project.append("evolver.sh", "echo '<img src=x onerror=\"window.ran=1\"></script>' >> \"$EVOLVENET_HARNESS/rules.md\"").text("evolve");
    let script = "\necho 'Mind the date.' > \"$EVOLVENET_HARNESS/notes.md\"";
    project.append("tasks.jsonl", &tasks(&["dog"], 10)).append("evolver.sh", script);
    project
        .append("evolver.sh", "\necho '!`date`' >> \"$EVOLVENET_HARNESS/rules.md\"")
        .text("evolve");
    run_client("browser.py", &[&project]);
    assert_eq!(project.json("status")["waiting"], 0);
}

#[test]
#[ignore = "needs Chromium, and playwright in the environment of $EVOLVENET_PYTHON"]
fn a_network_decides_on_a_release_an_edit_and_a_base_and_reverts_across_restarts() {
    let (hub, [a, b]) = (Hub::new(), ["ant", "bee"].map(team));
    run_client("browser_network.py", &[&hub.project, &a, &b]);
}
