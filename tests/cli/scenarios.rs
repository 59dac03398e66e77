//! `sim` and `data fetch`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

use crate::support::*;

const SCENARIO: &str = "workload = \"routing\"\nrounds = 2\n\n[[source]]\nname = \"office\"\ntasks = \"office.csv\"\nteams = 3\n\n[draw]\nvisible = 30\nhidden = 40\n";

fn scenario() -> Project {
    let project = Project::empty();
    project
        .write("s.toml", SCENARIO)
        .write("office.csv", include_str!("../../scenarios/helpdesk/office.csv"));
    project
}

#[test]
fn a_seed_gives_one_hash_on_both_transports_and_twice() {
    let project = scenario();
    let run = |more: &str| {
        project.json(&format!("sim s.toml --mute --strategy scoped {more}"))["strategies"]["scoped"]
            .clone()
    };
    let (first, real) = (run(""), run("--transport libp2p"));
    assert_eq!(first, run(""));
    assert_eq!(
        (&first["hash"], &first["teams"], &first["rollouts"]),
        (&real["hash"], &real["teams"], &real["rollouts"])
    );
    assert_ne!(first["hash"], run("--seed 2")["hash"]);
}

#[test]
fn all_strategies_are_reported_and_written_out() {
    let project = scenario();
    insta::assert_snapshot!(
        project.text("sim s.toml --out out").replace(&project.path("").display().to_string(), "")
    );
    let results: Value = serde_json::from_str(&project.read("out/results.json")).unwrap();
    assert_eq!(
        results["strategies"]["route"]["teams"],
        results["strategies"]["local-only"]["teams"]
    );
    assert_eq!(project.read("out/rounds.csv").lines().count(), 1 + 8 * 3 * 3);
    assert!(
        project.read("out/scores.svg").contains("scoped")
            && project
                .read("out/harness/scoped/office-1/tools/vpn_access.md")
                .contains("# vpn access")
    );
}

#[test]
fn a_mistake_in_a_scenario_names_file_line_and_fix() {
    let project = scenario();
    for (from, to, words) in [
        ("rounds", "ronuds", ["s.toml:2", "did you mean `rounds`"]),
        ("name = \"office\"\n", "", ["s.toml:4", "add `name`"]),
        ("teams = 3", "teams = 0", ["s.toml:7", "1 or more"]),
        ("teams = 3", "teams = ", ["s.toml:7", "fix: "]),
        ("rounds = 2", "strategies = [\"scopd\"]", ["s.toml:2", "did you mean `scoped`"]),
        ("office.csv", "absent/tasks.jsonl", ["s.toml:6", "evolvenet data fetch"]),
    ] {
        project.write("s.toml", SCENARIO.replace(from, to)).fails("sim s.toml", 2, &words);
    }
    project
        .write("s.toml", SCENARIO)
        .write("office.csv", "input,expected,tags.domain,split\na,b,c,train\n")
        .fails("sim s.toml", 2, &["s.toml:6", "too few tasks"]);
    project.append("office.csv", "d,e,,test\n").fails(
        "sim s.toml",
        2,
        &["office.csv:3", "tags.domain"],
    );
}

fn fetch(project: &Project, url: &str) -> std::process::Output {
    project
        .command(&format!("data fetch --to data --from {url}"))
        .env("NO_PROXY", "127.0.0.1")
        .output()
        .unwrap()
}

#[test]
fn a_download_with_another_checksum_is_refused() {
    let project = Project::empty();
    let output = fetch(&project, &serve(|_, _| Response::ok("{}")));
    assert!(
        output.status.code() == Some(1)
            && String::from_utf8_lossy(&output.stderr).contains("SHA-256")
    );
    assert!(!project.path("data").exists());
}

#[test]
#[ignore = "needs $EVOLVENET_DATA with the upstream files"]
fn the_download_converts_to_the_reference_files() {
    let data = PathBuf::from(std::env::var_os("EVOLVENET_DATA").expect("EVOLVENET_DATA is set"));
    let (project, served) = (Project::empty(), data.clone());
    let url = serve(move |head, _| {
        let path = head.split(' ').nth(1).unwrap();
        let hwu = path.split_once("/HWU64/").map(|(_, file)| format!("hwu64/upstream/{file}"));
        let clinc = || format!("clinc150/upstream/{}", path.rsplit('/').next().unwrap());
        Response::ok(fs::read(served.join(hwu.unwrap_or_else(clinc))).unwrap())
    });
    assert!(fetch(&project, &url).status.success());
    let rows = |file: &Path| {
        fs::read_to_string(file)
            .unwrap()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect::<Vec<Value>>()
    };
    for name in ["clinc150/tasks.jsonl", "hwu64/tasks.jsonl"] {
        assert!(rows(&project.path("data").join(name)) == rows(&data.join(name)), "{name}");
    }
}

#[test]
fn teams_can_join_late_drift_and_lie_on_a_faulty_network() {
    let project = scenario();
    let teams = "[[team]]\nname = \"office-1\"\njoins = 3\nevolves = false\n\
                 [[team]]\nname = \"office-2\"\ndrifts = 3\n\
                 [[team]]\nname = \"office-3\"\nmisbehaviour = \"lies\"\n\
                 [faults]\nloss = 0.1\ncrash = 0.01\n";
    project.write(
        "s.toml",
        SCENARIO.replace("rounds = 2", "rounds = 3").replace("teams = 3", "teams = 4") + teams,
    );
    let scoped = project.json("sim s.toml --strategy scoped")["strategies"]["scoped"].clone();
    let score = |round: usize, team: &str| scoped["rounds"][round]["teams"][team].as_f64().unwrap();
    assert!(
        score(1, "office-1") == score(0, "office-1")
            && score(3, "office-1") != score(0, "office-1")
    );
    assert!(scoped["rounds"][3]["earlier"]["office-2"].is_number());
    let honest = ["office-1", "office-2", "office-4"].map(|team| score(3, team));
    assert!((scoped["held_out"].as_f64().unwrap() - honest.iter().sum::<f64>() / 3.0).abs() < 1e-9);
    project.fails("sim s.toml --transport libp2p", 2, &["need the virtual clock"]);
}

fn built_in(arguments: &str) -> Value {
    Project::empty().json(&format!("sim {arguments}"))["strategies"].clone()
}

#[test]
fn small_noisy_teams_prove_together_what_none_can_alone() {
    let (project, scenario) = (Project::empty(), include_str!("../../scenarios/small-teams.toml"));
    project.write("s.toml", format!("budget = 160\nproposals = 1\n{scenario}"));
    let results =
        &project.json("sim s.toml --seeds 6 --strategy local-only --strategy scoped")["strategies"];
    let share = |strategy: &str, edit: &str, team: &str| {
        results[strategy]["adopted"][edit][team].as_f64().unwrap()
    };
    let mean = |strategy, edit| {
        (1..=5).map(|n| share(strategy, edit, &format!("small-{n}"))).sum::<f64>() / 5.0
    };
    assert!(
        mean("scoped", "real") > mean("local-only", "real") + 0.25
            && mean("scoped", "placebo") < 0.3
    );
    assert_eq!(share("scoped", "costly", "small-3"), 0.0);

    // With rollouts to spare, the edit that costs one team reaches the others.
    let costly = &built_in("small-teams --strategy scoped")["scoped"]["adopted"]["costly"];
    assert_eq!((&costly["small-3"], &costly["small-5"]), (&0.0.into(), &1.0.into()));
}

#[test]
fn a_router_keeps_each_adaptation_to_the_tasks_that_need_it() {
    let score = |more: &str| {
        built_in(&format!("capabilities --strategy scoped {more}"))["scoped"]["held_out"]
            .as_f64()
            .unwrap()
    };
    assert!(score("") > score("--without capabilities") + 0.1);

    // Shouting fixes every ant and breaks every bee, and no tag tells them apart.
    let project = Project::empty();
    let task = |n: usize| {
        format!(
            "{{\"input\": \"{} {n}\", \"expected\": \"{}\"}}\n",
            ["ant", "bee", "bee"][n % 3],
            ["LOUD", "soft", "soft"][n % 3]
        )
    };
    project
        .write("tasks.jsonl", String::from_iter((0..60).map(task)))
        .write("harness/capabilities.md", "")
        .write("harness/rules.md", "");
    project.write("evolvenet.toml", "[agent]\ncommand = 'grep -q shout $EVOLVENET_HARNESS/rules.md && echo LOUD || echo soft'\n[evolver]\ncommand = 'echo shout >> $EVOLVENET_HARNESS/rules.md'");
    assert_eq!(project.json("evolve")["held_out"]["after"], 1.0);
    assert_eq!(project.json("modules")["modules"][0]["cues"], "ant");
}

#[test]
fn a_large_network_asks_a_panel_and_everyone_gets_the_result() {
    let project = Project::empty();
    project.write("s.toml", "workload = \"coins\"\nrounds = 2\n[draw]\nvisible = 10\nhidden = 20\nheld_out = 1\n[coins]\nnoisy = false\n[[coins.edit]]\nname = \"real\"\nworth = 0.4\nby = [\"t-7\"]\n[[source]]\nname = \"t\"\nteams = 40");
    let scoped = project.json("sim s.toml --strategy scoped")["strategies"]["scoped"].clone();
    assert!(
        scoped["converged"] == true
            && scoped["adopted"]["real"].as_object().unwrap().values().all(|share| share == 1.0)
    );
}

#[test]
fn a_team_can_have_its_own_tasks_agent_and_evolver() {
    let project = Project::new();
    let scenario = "workload = \"custom\"\nharness = \"harness\"\nrounds = 1\n[agent]\ncommand = \"sh agent.sh\"\n[evolver]\ncommand = \"sh evolver.sh\"\n\
                    [[source]]\nname = \"t\"\ntasks = \"tasks.jsonl\"\nteams = 2\n[[team]]\nname = \"t-2\"\nagent = { command = \"echo no\" }";
    let teams = project.write("s.toml", scenario).json("sim s.toml --strategy scoped")["strategies"]["scoped"]["teams"].clone();
    assert!(teams["t-1"].as_f64() > Some(0.5) && teams["t-2"] == 0.0);
}

#[test]
fn of_a_pair_that_harms_everyone_together_each_team_gets_one() {
    let uses = built_in("interacting-pair --strategy scoped")["scoped"]["adopted"].clone();
    assert!(
        (1..=4)
            .map(|team| format!("team-{team}"))
            .all(|team| uses["left"][&team] != uses["right"][&team]),
        "{uses}"
    );
}

#[test]
fn a_scenario_takes_the_tables_of_a_project() {
    let project = Project::new();
    project.write("db.sql", "CREATE TABLE t(a); INSERT INTO t VALUES (1);");
    let task = |n| format!("{{\"input\": \"{n}\", \"expected\": \"SELECT a FROM t\"}}\n");
    project.write("tasks.jsonl", String::from_iter((0..12).map(task)));
    let scenario = "workload = \"custom\"\nharness = \"harness\"\nrounds = 1\n\
                    [[source]]\nname = \"t\"\ntasks = \"tasks.jsonl\"\nteams = 1\n\
                    [judge]\nkind = \"sql\"\ndatabase = \"db.sql\"\n\
                    [agent]\ncommand = \"echo SELECT 1\"\ntimeout = \"1m\"\n";
    let result = project.write("s.toml", scenario).json("sim s.toml --strategy static");
    assert_eq!(result["strategies"]["static"]["held_out"], 1.0);
    // Each rollout waits for another to start.
    let meeting = "touch met.$$; until [ $(ls met.* | wc -l) -gt 1 ]; do sleep 0.01; done; echo";
    let together = project.write("two.toml", scenario.replace("echo", meeting));
    let result = together.json("sim two.toml --strategy static --jobs 2");
    assert_eq!(result["strategies"]["static"]["held_out"], 1.0);
    project.append("s.toml", "jobs = 2\n").fails("sim s.toml", 2, &["s.toml:14", "no effect"]);
    project.write("s.toml", scenario.replace("database", "rubric"));
    project.fails("sim s.toml", 2, &["s.toml:8", "has no `database`"]);
}
