//! Caps on money, and what `status` says was spent.

use serde_json::json;

use crate::{models, network::Hub, support::*};

const PRICES: &str = "retries = 0\ninput_price = 3\noutput_price = 15\n";

fn at_thirty_cents(caps: &str) -> Project {
    let project = Project::new();
    project.append("agent.sh", r#"echo '{"money": 0.3}' > "$EVOLVENET_ARTIFACTS/usage.json""#);
    project
        .write("evolvenet.toml", format!("{}[budget]\n{caps}\n", CONFIG.replace("jobs = 2", "")));
    project
}

#[test]
fn a_refused_request_costs_nothing() {
    let url = serve(|_, request| match String::from_utf8_lossy(request).contains(" 1") {
        true => Response { status: 400, ..Response::ok(json!({"error": "filtered"}).to_string()) },
        false => models::said("yes", "stop"),
    });
    let project = models::project(&url, &format!("{PRICES}[budget]\nmoney = 0.1\n"));
    assert!(project.json("eval")["errors"].as_u64() > Some(1));
    assert!((1e-6..0.05).contains(&project.json("status")["money"]["total"].as_f64().unwrap()));
}

#[test]
fn a_cap_by_day_or_month_outlasts_the_process_and_a_restore() {
    for key in ["money_per_day", "money_per_month"] {
        let project = at_thirty_cents(&format!("{key} = 1.5"));
        project.text("backup old");
        project.fails("evolve", 1, &[key]);
        project.text("restore old");
        project.fails("evolve", 1, &[key]);
        assert_eq!((project.calls(), &project.json("status")["money"]["total"]), (5, &json!(1.5)));
        assert!(project.text("status").contains("1.50 in all"));
        let config = project.read("evolvenet.toml").replace("1.5", "1000");
        assert_eq!(project.write("evolvenet.toml", config).json("evolve")["verdict"], "gain");
    }
}

#[test]
fn rollouts_that_fail_or_run_at_once_do_not_pass_a_cap() {
    let project = at_thirty_cents("money_per_day = 0.9");
    let config = project.read("evolvenet.toml").replace("[evolver]", "jobs = 16\n[evolver]");
    project.write("evolvenet.toml", config).append("agent.sh", "; exit 1").fails(
        "eval",
        1,
        &["money_per_day"],
    );
    assert_eq!((project.calls(), &project.json("status")["money"]["total"]), (3, &json!(0.9)));
}

#[test]
fn a_serving_node_at_its_cap_stays_in_the_network() {
    let (hub, project) = (Hub::new(), at_thirty_cents("money_per_day = 0.9"));
    let invite = hub.invite("a");
    let _hub = hub.run("--rounds 2");
    assert_eq!(project.spawn(&format!("node run --rounds 2 --join {invite}")).exit_code(), Some(0));
    let status = project.json("status");
    assert_eq!(
        (project.calls(), &status["rollouts"], &status["money"]["is_capped"]),
        (3, &json!(3), &json!(true))
    );
}
