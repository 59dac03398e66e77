//! An aggregator and its nodes, as real processes on loopback.

use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt, time::Duration};

use rustix::process::Signal;

use crate::{standing::assert_stands, support::*};

pub struct Hub {
    pub project: Project,
    address: String,
}

impl Hub {
    pub fn new() -> Self {
        let project = Project::empty();
        project
            .write("base/rules.md", "# Rules\n")
            .write("base/notes.md", "")
            .text("aggregator init --harness base");
        Self { project, address: free_address() }
    }

    pub fn run(&self, more: &str) -> Process {
        self.project.spawn(&format!("aggregator run --listen {} {more}", self.address))
    }

    pub fn invite(&self, team: &str) -> String {
        self.project
            .text(&format!("aggregator invite --team {team} --addr {}", self.address))
            .trim()
            .to_owned()
    }
}

fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

fn version(project: &Project) -> u64 {
    project.json("status")["version"].as_u64().unwrap()
}

/// A team that can learn only `own`, and also has tasks on the other teams' topics.
pub fn team(own: &str) -> Project {
    let project = Project::with_topics(&["ant", "bee", "cat"], 7);
    project.write("evolver.sh", EVOLVER.replace("sort -u", &format!("grep -x {own} | sort -u")));
    project
}

#[test]
fn three_teams_end_on_one_hash_and_gain_from_each_other_and_no_task_leaves() {
    const MARKER: &str = "zq7marker4471x";
    let (hub, teams) = (Hub::new(), ["ant", "bee", "cat"].map(team));
    // The first team's tasks, answers and traces have a marker, and its evolver copies them all.
    teams[0].write(
        "tasks.jsonl",
        teams[0]
            .read("tasks.jsonl")
            .replace("\",\"expected\":\"yes", &format!(" {MARKER}\",\"expected\":\"yes")),
    );
    teams[0].append("evolver.sh", &format!("echo \"$brief\" >> \"$EVOLVENET_HARNESS/notes.md\"; echo '{{\"why\": \"saw {MARKER}\"}}'"));
    teams[0].append("evolvenet.toml", "[budget]\nproposals = 4\n");
    let quic = format!("quic://{}", hub.address.replace("127.0.0.1", "localhost"));
    teams[1].write("harness/mine.md", "only here");
    let invites = [
        hub.invite("a"),
        hub.invite("b"),
        hub.project.text(&format!("aggregator invite --team c --addr {quic}")),
    ];
    let mut processes = vec![hub.run(&format!("--listen {quic} --quorum 3 --rounds 2"))];
    for ((team, invite), listen) in teams.iter().zip(&invites).zip([
        format!("--listen {}", free_address()),
        String::new(),
        String::new(),
    ]) {
        processes.push(team.spawn(&format!("node run --rounds 2 --join {invite} {listen}")));
    }
    assert!(processes.iter_mut().all(|process| process.exit_code() == Some(0)));
    for team in &teams {
        assert_eq!(
            (&team.json("status")["hash"], &team.json("eval")["score"]),
            (&hub.project.json("status")["hash"], &1.0.into())
        );
    }
    let has_marker = |project: &Project| {
        files_under(&project.path(".evolvenet"))
            .iter()
            .any(|file| String::from_utf8_lossy(&fs::read(file).unwrap()).contains(MARKER))
    };
    assert_eq!(
        [&teams[0], &teams[1], &teams[2], &hub.project].map(has_marker),
        [true, false, false, false]
    );
    assert_eq!(teams[0].json("review")["waiting"][0]["to"], "send");
    let aside = teams[1].json("deploy")["saved_in"].as_str().unwrap().to_owned();
    assert_eq!(teams[1].read(&format!("{aside}/mine.md")), "only here");
    assert_eq!(
        fs::metadata(teams[0].path(".evolvenet/node/key")).unwrap().permissions().mode() & 0o777,
        0o600
    );
}

#[test]
fn an_invite_works_once_and_a_revoked_node_is_told() {
    let (hub, first, second) = (Hub::new(), team("ant"), team("bee"));
    let mut aggregator = hub.run("--quorum 1");
    let (invite, expired) = (
        hub.invite("a"),
        hub.project
            .text(&format!("aggregator invite --team b --addr {} --expires 1ms", hub.address)),
    );
    first.fails(&format!("node run --join {}", &invite[..invite.len() - 2]), 2, &["damaged"]);
    first.append("evolvenet.toml", "[tags]\nteam = \"b\"\n");
    let mut node = first.spawn(&format!("node run --join {invite}"));
    wait_for(|| hub.project.json("status")["members"] == 1 && version(&hub.project) == 1);
    let calls = first.read("calls.log");
    assert!(
        calls.contains(r#""team":"a""#) && !calls.contains(r#""team":"b""#),
        "it is the roster's"
    );
    for invite in [&invite, &expired] {
        assert_eq!(second.spawn(&format!("node run --once --join {invite}")).exit_code(), Some(1));
        assert!(second.read("stderr.log").contains("refused"));
        second.write("stderr.log", "");
    }
    assert_eq!(second.json("status")["members"], 0, "a stranger learns nothing");
    hub.project.text("aggregator revoke --team a");
    assert_eq!(node.exit_code(), Some(1));
    aggregator.signal(Signal::TERM);
    assert_eq!(aggregator.exit_code(), Some(0));
}

#[test]
fn an_operator_approves_reverts_rebases_and_rotates_and_the_node_follows() {
    let (hub, team) = (Hub::new(), team("ant"));
    team.append("evolvenet.toml", "[node]\ndeploy = \"live\"\n");
    let _node = team.spawn(&format!("node run --join {}", hub.invite("a")));
    let aggregator = hub.run("--require-approval");
    wait_for(|| hub.project.json("status")["waiting"] == 1);
    assert!(hub.project.text("review").contains("+ant") && version(&hub.project) == 0);
    assert_stands(&hub.project, &team.first_adaptation(), "awaits-release", "waiting for release");
    hub.project.text("review approve");
    wait_for(|| version(&team) == 1);

    // A base too large for one frame.
    let large = "0123456789abcdef\n".repeat(40_000);
    hub.project.write("base/large.txt", &large).text("aggregator publish --harness base");
    wait_for(|| {
        team.read_so_far("live/large.txt") == large
            && team.read_so_far("live/rules.md") == "# Rules\nant\n"
    });

    drop(aggregator);
    let id = hub.project.first_adaptation();
    team.text(&format!("review comment {id} written-offline"));
    hub.project.text("aggregator rotate-key");
    hub.project.text(&format!("revert {id}"));
    let metrics = free_address();
    let _aggregator = hub.run(&format!("--metrics {metrics}"));
    wait_for(|| version(&team) == 4 && team.read_so_far("live/rules.md") == "# Rules\n");
    wait_for(|| hub.project.text(&format!("show {id}")).contains("a: written-offline"));
    let mut stream = std::net::TcpStream::connect(metrics).unwrap();
    std::io::Write::write_all(&mut stream, b"GET /metrics HTTP/1.1\r\n\r\n").unwrap();
    assert!(std::io::read_to_string(stream).unwrap().contains("\nevolvenet_version 4\n"));
}

#[test]
fn a_new_key_brings_back_a_node_that_is_ahead_on_another_history() {
    for sees_both in [true, false] {
        let (hub, team) = (Hub::new(), team("ant"));
        let (join, options) =
            (format!("node run --join {}", hub.invite("a")), "--grace 1s --quorum 1 --on-demand");
        let publish = |text: &str| {
            hub.project.write("base/notes.md", text).text("aggregator publish --harness base")
        };
        let running = (hub.run(options), team.spawn(&join));
        let round = |project: &Project| project.json("status")["round"].as_u64();
        hub.project.text("aggregator round");
        wait_for(|| version(&team) == 1);
        hub.project.text("backup old");
        for number in 2..=5 {
            publish(&format!("abandoned {number}"));
            wait_for(|| version(&team) == number && round(&team) == Some(number));
        }
        drop(running);

        hub.project.text("restore old");
        let other = self::team("bee");
        let _other = other.spawn(&format!("node run --join {}", hub.invite("b")));
        let aggregator = hub.run(options);
        hub.project.text("aggregator round");
        wait_for(|| version(&other) == 2);
        let node = sees_both.then(|| team.spawn(&join));
        wait_for(|| !sees_both || team.text("status").contains("HALTED"));
        drop((aggregator, node));

        hub.project.text("aggregator rotate-key");
        let _running = (hub.run(options), team.spawn(&join));
        let hash = |project: &Project| project.json("status")["hash"].clone();
        wait_for(|| version(&team) > 5 && [&team, &other].map(hash) == [&hub.project; 2].map(hash));
        assert!(!team.text("status").contains("HALTED"));
        // A round closes before its deadline only if both teams answer.
        hub.project.text("aggregator round");
        wait_for(|| round(&team) > Some(6));
        // A round that only the team had would make the aggregator wait for it at every start.
        let kept = hub.project.json("log")["rounds"].as_array().unwrap().len();
        assert!(kept >= 7, "{kept}");
    }
}

#[test]
fn a_restored_aggregator_does_not_wait_for_an_offer_that_it_has_lost() {
    for has_new_key in [false, true] {
        let (hub, team, absent) = (Hub::new(), team("ant"), team("bee"));
        let _node = team.spawn(&format!("node run --join {}", hub.invite("a")));
        let joining = absent.spawn(&format!("node run --join {}", hub.invite("b")));
        let aggregator = hub.run("--grace 1h --quorum 1 --on-demand");
        let status = |name: &str| hub.project.json("status")["teams"][name].clone();
        wait_for(|| ["a", "b"].iter().all(|name| status(name)["version"] == 0));
        drop(joining);
        hub.project.text("backup old");
        hub.project.text("aggregator round");
        wait_for(|| status("a")["last_round"] == 1);
        drop(aggregator);

        hub.project.text("restore old");
        if has_new_key {
            hub.project.text("aggregator rotate-key");
        }
        let _aggregator = hub.run("--grace 1s --quorum 1 --on-demand");
        hub.project.text("aggregator round");
        wait_for(|| team.json("status")["round"].as_u64() >= Some(1));
    }
}

#[test]
fn an_owner_holds_pins_and_vetoes() {
    let (hub, team) = (Hub::new(), team("ant"));
    team.append("evolvenet.toml", "[share]\nmode = \"hold\"\n");
    let (_node, _aggregator) =
        (team.spawn(&format!("node run --join {}", hub.invite("a"))), hub.run("--every 1s"));
    wait_for(|| {
        team.json("status")["waiting"] == 1 && team.json("status")["round"].as_u64() >= Some(2)
    });
    assert_eq!(version(&hub.project), 0);
    let id = team.first_adaptation();
    team.text("review pin 0");
    team.text(&format!("review approve {id}"));
    wait_for(|| team.json("status")["newest"] == 1);
    assert_eq!(version(&team), 0);
    team.text(&format!("review veto {id}"));
    team.text("review unpin");
    wait_for(|| version(&team) == 1);
    assert_eq!(team.json("diff")["diff"], "");
    assert_stands(&team, &id, "vetoed", "vetoed");
    assert!(team.text("review").contains("is left out: vetoed"));
    assert_stands(&hub.project, &id, "in-use", "in use");
}

#[test]
fn a_node_in_ci_takes_its_key_from_a_secret_and_its_state_from_a_backup() {
    let hub = Hub::new();
    let (invite, key) = (hub.invite("ci"), "ab".repeat(32));
    let _aggregator = hub.run("--every 1h");
    let run = |project: &Project, arguments: &str| {
        assert!(
            project
                .command(arguments)
                .env("EVOLVENET_KEY", &key)
                .output()
                .unwrap()
                .status
                .success(),
            "{arguments}"
        )
    };
    let (first, second) = (team("ant"), team("ant"));
    run(&first, &format!("node run --once --join {invite}"));
    run(&first, &format!("backup --without-key {}", second.path("state").display()));
    run(&second, "restore state");
    run(&second, &format!("node run --once --join {invite}"));
    assert_eq!((version(&hub.project), second.calls()), (1, 0));
    assert!(!second.path(".evolvenet/node/key").exists());
}

#[test]
fn random_kills_break_no_promise() {
    let kills: u64 = std::env::var("EVOLVENET_KILLS").map_or(12, |kills| kills.parse().unwrap());
    let topics: Vec<String> = (0..kills / 2 + 3)
        .map(|n| format!("t{}{}", (b'a' + (n / 26) as u8) as char, (b'a' + (n % 26) as u8) as char))
        .collect();
    let hub = Hub::new();
    let teams = [0, 1, 2].map(|at| {
        let project = Project::with_topics(
            &topics.iter().skip(at).step_by(3).map(String::as_str).collect::<Vec<_>>(),
            4,
        );
        project.write(
            "evolver.sh",
            EVOLVER.replace(
                "sort -u",
                "sort -u | awk -v n=$(wc -l < briefs.log) '{a[NR]=$0} END {print a[n % NR + 1]}'",
            ),
        );
        project.append("evolvenet.toml", "[budget]\nproposals = 1\n");
        project
    });
    let invites = ["a", "b", "c"].map(|name| hub.invite(name));
    let start = |member: usize| {
        if member == 3 {
            hub.run("--quorum 2 --grace 1s --every 300ms")
        } else {
            teams[member].spawn(&format!("node run --join {}", invites[member]))
        }
    };
    let mut processes = [0, 1, 2, 3].map(start);
    let (mut hashes, mut newest) = (std::collections::BTreeMap::new(), [0; 4]);
    for kill in 0..kills {
        let lot = protocol::Digest::of(&kill.to_le_bytes()).number();
        std::thread::sleep(Duration::from_millis(lot % 900));
        let member = (lot >> 32) as usize % 4;
        assert!(
            processes[member].0.try_wait().unwrap().is_none(),
            "member {member} ended by itself"
        );
        processes[member].signal(Signal::KILL);
        processes[member].exit_code();
        // Every third is killed again as it starts, when it may be opening its store.
        if kill % 3 == 2 {
            let mut starting = start(member);
            std::thread::sleep(Duration::from_micros((lot >> 16) % 60_000));
            starting.signal(Signal::KILL);
            starting.exit_code();
        }
        let status = teams.get(member).unwrap_or(&hub.project).json("status");
        let number = status["version"].as_u64().unwrap();
        assert!(
            number >= std::mem::replace(&mut newest[member], number) && status["halted"] != true
        );
        assert!(
            number == 0
                || *hashes.entry(number).or_insert(status["hash"].clone()) == status["hash"]
        );
        processes[member] = start(member);
    }
    wait_for(|| {
        let hash = hub.project.json("status")["hash"].clone();
        let is_settled = |status: serde_json::Value| {
            status["hash"] == hash
                && status["overlay"]["local"] == serde_json::json!([])
                && status["tested"] == true
        };
        version(&hub.project) > 0 && teams.iter().all(|team| is_settled(team.json("status")))
    });
}

#[test]
#[ignore = "needs root, for a mount namespace"]
fn a_full_disk_gives_a_clear_error_and_loses_nothing() {
    let project = Project::empty();
    project
        .write("base/a.md", "a")
        .write("large/a.md", "0123456789\n".repeat(150_000))
        .write("disk/keep", "");
    let script = "mount -t tmpfs -o size=4m none disk && cd disk && \"$0\" aggregator init --harness ../base && \"$0\" status > ../before
        head -c 3000000 /dev/zero > filler; \"$0\" aggregator publish --harness ../large 2> ../error; test $? = 1 && rm filler && \"$0\" status > ../after";
    let arguments = ["-m", "sh", "-c", script, env!("CARGO_BIN_EXE_evolvenet")];
    assert!(
        std::process::Command::new("unshare")
            .args(arguments)
            .current_dir(project.path(""))
            .output()
            .unwrap()
            .status
            .success()
    );
    assert!(
        project.read("error").contains("disk is full")
            && project.read("before") == project.read("after")
    );
}

/// Network namespaces of this test's own: one for the aggregator, and one for each node, joined to
/// it by a veth pair.
struct Namespaces(Vec<String>);

impl Namespaces {
    fn ip(arguments: &str) {
        assert!(
            std::process::Command::new("ip").args(arguments.split(' ')).status().unwrap().success(),
            "ip {arguments}"
        );
    }

    fn new() -> Self {
        let names = Self((0..4).map(|n| format!("evolvenet-{}-{n}", std::process::id())).collect());
        names.0.iter().for_each(|name| Self::ip(&format!("netns add {name}")));
        for (n, node) in names.0.iter().enumerate().skip(1) {
            Self::ip(&format!(
                "-n {} link add to{n} type veth peer name up0 netns {node}",
                names.0[0]
            ));
            for (name, link, host) in [(&names.0[0], format!("to{n}"), 1), (node, "up0".into(), 2)]
            {
                Self::ip(&format!("-n {name} addr add 10.77.{n}.{host}/24 dev {link}"));
                Self::ip(&format!("-n {name} link set {link} up"));
            }
        }
        names
    }

    fn spawn(&self, at: usize, project: &Project, arguments: &str) -> Process {
        let mut command = std::process::Command::new("ip");
        command
            .args(["netns", "exec", &self.0[at], env!("CARGO_BIN_EXE_evolvenet")])
            .args(arguments.split_whitespace());
        Process(
            command
                .current_dir(project.path(""))
                .stdout(std::process::Stdio::null())
                .stderr(std::process::Stdio::null())
                .spawn()
                .unwrap(),
        )
    }
}

impl Drop for Namespaces {
    fn drop(&mut self) {
        for name in &self.0 {
            let _ = std::process::Command::new("ip").args(["netns", "delete", name]).status();
        }
    }
}

#[test]
#[ignore = "needs root and iproute2"]
fn a_partition_between_network_namespaces_heals() {
    let (spaces, hub, teams) = (Namespaces::new(), Hub::new(), ["ant", "bee", "cat"].map(team));
    let mut processes = vec![spaces.spawn(
        0,
        &hub.project,
        "aggregator run --listen 0.0.0.0:7400 --quorum 2 --on-demand --deadline 16s",
    )];
    for (n, team) in (1..).zip(&teams) {
        let invite =
            hub.project.text(&format!("aggregator invite --team t{n} --addr 10.77.{n}.1:7400"));
        processes.push(spaces.spawn(n, team, &format!("node run --join {invite}")));
    }
    wait_for(|| {
        hub.project.json("status")["connected"] == 3 && teams[2].json("status")["tested"] == true
    });
    Namespaces::ip(&format!("-n {} link set to3 down", spaces.0[0]));
    hub.project.text("aggregator round");
    wait_for(|| version(&teams[0]) == 1);
    assert_eq!(version(&teams[2]), 0);
    Namespaces::ip(&format!("-n {} link set to3 up", spaces.0[0]));
    wait_for(|| version(&teams[2]) == 1);
    hub.project.text("aggregator round");
    wait_for(|| teams.iter().all(|team| version(team) == 2));
    for team in &teams {
        assert_eq!(
            (&team.json("status")["hash"], &team.json("eval")["score"]),
            (&hub.project.json("status")["hash"], &1.0.into())
        );
    }
}

#[test]
fn a_store_that_cannot_grow_gives_a_clear_error_and_no_wrong_version() {
    let hub = Hub::new();
    let before = hub.project.json("status");
    hub.project.write("base/large.txt", (0..200_000).map(|n| format!("{n}\n")).collect::<String>());
    // A limit on file size stands in for a full disk.
    let script = "trap '' XFSZ; ulimit -f 2000; exec \"$0\" aggregator publish --harness base";
    let output = std::process::Command::new("sh")
        .args(["-c", script, env!("CARGO_BIN_EXE_evolvenet")])
        .current_dir(hub.project.path(""))
        .output()
        .unwrap();
    assert!(
        output.status.code() == Some(1)
            && String::from_utf8_lossy(&output.stderr).contains("cannot write the store"),
        "{output:?}"
    );
    assert_eq!(hub.project.json("status"), before);
}

#[test]
fn an_aggregator_deploys_what_it_has_released_and_nothing_executable() {
    let (hub, team) = (Hub::new(), team("ant"));
    let hub_says = |arguments: &str| hub.project.text(arguments);
    hub.project.fails("deploy", 2, &["--to DIR"]);
    let _node = team.spawn(&format!("node run --join {}", hub.invite("a")));
    let aggregator = hub.run("--require-approval");
    wait_for(|| hub.project.json("status")["waiting"] == 1);
    assert!(hub_says("deploy --to out").contains("a newer version waits for your approval"));
    assert_eq!(hub.project.read("out/rules.md"), "# Rules\n");
    hub_says("review approve");
    assert!(hub_says("deploy --to out").contains("Deployed version 1 to"));
    assert_eq!(hub.project.read("out/rules.md"), "# Rules\nant\n");

    // The team approves a shell line for itself, and adds a rule for itself only.
    wait_for(|| version(&team) == 1);
    team.text("deploy --force");
    team.append("harness/notes.md", "!`echo hello`\n").text("propose --force");
    team.write("harness/own.md", "only here\n").text("propose --force --scope team=a");
    wait_for(|| {
        hub.project.output("review approve");
        hub.project.json("status")["adaptations"] == 3
    });
    drop(aggregator);
    for arguments in ["deploy --to out", "deploy --to out2 --host claude-code --team a"] {
        let said = hub_says(arguments);
        assert!(
            said.contains("is left out, because notes.md has a new or changed shell"),
            "{said}"
        );
    }
    assert!(!hub.project.path("out/own.md").exists());
    hub_says("deploy --to out --tag team=a");
    assert_eq!(hub.project.read("out/own.md"), "only here\n");
    let written = ["out", "out2"].map(|folder| files_under(&hub.project.path(folder))).concat();
    assert!(written.iter().all(|file| !fs::read_to_string(file).unwrap().contains("echo hello")));

    hub.project.write("out/own.md", "edited\n");
    hub.project.fails("deploy --to out", 2, &["edits to own.md", "add --force"]);
    assert!(hub_says("deploy --to out3 --tag team=typo").contains("typo: no such team"));
}

#[test]
fn a_stopped_aggregator_says_when_each_team_last_reported_and_not_who_is_connected() {
    let (hub, team) = (Hub::new(), team("ant"));
    let _node = team.spawn(&format!("node run --join {}", hub.invite("a")));
    let aggregator = hub.run("--every 1h");
    wait_for(|| version(&hub.project) == 1);
    assert!(hub.project.text("status").contains("the aggregator is running; 1 team is connected"));
    drop(aggregator);
    let status = hub.project.text("status");
    assert!(
        status.contains("the aggregator is not running; `evolvenet aggregator run` starts it")
            && status.contains(" UTC, in round 1")
            && !status.contains("connected")
            && !status.contains("away"),
        "{status}"
    );
}
