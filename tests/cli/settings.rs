//! The five settings: their checkers, and whole networks with a model.

use serde_json::Value;

use crate::{
    models::{said, script},
    support::Project,
};

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios/samples");

fn sim(arguments: &str, data: &str) -> Value {
    let output = Project::empty()
        .command(&format!("--json sim {arguments}"))
        .env("EVOLVENET_DATA", data)
        .output()
        .unwrap();
    assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn check_and_run(name: &str) {
    for source in sim(&format!("{name} --check"), SAMPLES)["sources"].as_array().unwrap() {
        assert!(
            source["left_out"] == serde_json::json!([])
                && source["fooled"] == source["left_out"]
                && source["wrong_answers"] == source["tasks"],
            "{source}"
        );
    }
    // An answer that ends the process early must not pass for that.
    let (url, _) = script(vec![said("import os; os._exit(0)", "stop")]);
    let scoped = sim(&format!("{name} --model-url {url} --strategy scoped"), SAMPLES)["strategies"]
        ["scoped"]
        .clone();
    assert!(scoped["held_out"] == 0.0 && scoped["rollouts"].as_u64().unwrap() > 0, "{scoped}");
}

#[test]
fn sql_and_tool_calling_run_on_their_samples() {
    ["sql", "tool-calling"].into_iter().for_each(check_and_run);
}

#[test]
#[ignore = "needs bubblewrap, and Python with numpy"]
fn the_coding_settings_run_on_their_samples() {
    ["programming", "repair", "data-science"].into_iter().for_each(check_and_run);
}

#[test]
#[ignore = "needs bubblewrap, Python with DS-1000's libraries, and $EVOLVENET_DATA"]
fn the_checkers_accept_the_public_references_and_reject_wrong_answers() {
    let data = std::env::var("EVOLVENET_DATA").expect("EVOLVENET_DATA is set");
    for (name, step) in
        [("sql", 1), ("tool-calling", 1), ("programming", 5), ("repair", 6), ("data-science", 40)]
    {
        let audit = sim(&format!("{name} --check={step}"), &data);
        assert!(audit["sources"][0]["wrong_answers"].as_u64().unwrap() > 0, "{audit}");
        for source in audit["sources"].as_array().unwrap() {
            let most = source["tasks"].as_u64().unwrap() as usize * 3 / 100;
            assert!(
                ["left_out", "fooled"]
                    .iter()
                    .all(|list| source[list].as_array().unwrap().len() <= most),
                "{source}"
            );
        }
    }
}

#[test]
#[ignore = "needs a model named smol at $EVOLVENET_TEST_MODEL"]
fn a_real_model_is_agent_and_evolver() {
    let url = std::env::var("EVOLVENET_TEST_MODEL").expect("EVOLVENET_TEST_MODEL is set");
    let project = Project::empty();
    project.text("init --template prompt");
    // The template's tickets are beyond a model this small.
    let capitals = "France:Paris Japan:Tokyo Italy:Rome Spain:Madrid Germany:Berlin Egypt:Cairo \
        Peru:Lima Kenya:Nairobi Greece:Athens Norway:Oslo Cuba:Havana Russia:Moscow China:Beijing \
        Canada:Ottawa Poland:Warsaw Austria:Vienna Portugal:Lisbon Ireland:Dublin Iran:Tehran \
        Chile:Santiago Sweden:Stockholm Finland:Helsinki Hungary:Budapest Thailand:Bangkok";
    let task = |(country, city)| {
        format!("{{\"input\": \"What is the capital of {country}?\", \"expected\": \"{city}\"}}\n")
    };
    let tasks: Vec<_> =
        capitals.split(' ').filter_map(|pair| pair.split_once(':')).map(task).collect();
    project.write("harness/instructions.md", "Answer briefly.\n");
    let config = format!(
        "[agent]\nkind = \"llm\"\n[judge]\nkind = \"contains\"\nignore_case = true\n[model]\nurl = \"{url}\"\nname = \"smol\"\ncontext = 2048\nmax_tokens = 12\ntemperature = 0\n[evolver]\nkind = \"prompt-only\"\nbatch = 3\n[evolver.model]\nmax_tokens = 60\n[budget]\nproposals = 1\n"
    );
    project.write("tasks.jsonl", tasks.concat()).write("evolvenet.toml", &config);
    let scored = project.json("eval");
    assert!(
        scored["errors"] == 0
            && scored["tokens"].as_u64().unwrap() > 0
            && scored["score"].as_f64().unwrap() > 0.5,
        "{scored}"
    );
    // It answers in sentences, so an exact judge gives the evolver failures to read.
    project.write("evolvenet.toml", config.replace("contains", "exact"));
    assert_eq!(project.json("evolve")["proposals"], 1);
}

#[test]
fn a_sandbox_that_apparmor_blocks_says_what_to_do() {
    let project = Project::new();
    project.write("bwrap.sh", "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1");
    project.append("evolvenet.toml", "[sandbox]\nwrapper = \"sh bwrap.sh\"\n");
    project.fails("eval", 2, &["AppArmor", "/etc/apparmor.d/bwrap"]);
}
