//! What each released format wrote still opens. The fixtures are never written again.

use std::path::Path;

use protocol::{Message, Verified};
use serde_json::Value;

use crate::support::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

fn copy(name: &str) -> Project {
    let (project, root) = (Project::empty(), Path::new(FIXTURES).join(name));
    for file in files_under(&root) {
        let name =
            file.strip_prefix(&root).unwrap().to_str().unwrap().replace("state/", ".evolvenet/");
        project.write(&name, std::fs::read(&file).unwrap());
    }
    project
}

#[test]
fn stores_backups_and_units_of_every_format_open_whole() {
    for format in ["1", "2"] {
        let expected: Value = serde_json::from_slice(
            &std::fs::read(format!("{FIXTURES}/{format}/expected.json")).unwrap(),
        )
        .unwrap();
        let (restored, imported) = (Project::empty(), Project::empty());
        restored.text(&format!("restore {FIXTURES}/{format}/aggregator.backup"));
        imported.text(&format!("import {FIXTURES}/{format}/node.unit"));
        let [node, aggregator] =
            ["node", "aggregator"].map(|role| copy(&format!("{format}/{role}")));
        for project in [node, aggregator, restored, imported] {
            assert_eq!(project.json("status")["hash"], expected["hash"]);
            assert_eq!(project.json("diff")["diff"], expected["diff"]);
            assert_eq!(project.json("log")["rounds"][0]["outcomes"], expected["outcomes"]);
            let shown = project.json(&format!("show {}", project.first_adaptation()));
            assert_eq!(shown["estimate"]["teams"], expected["estimates"]);
        }
    }
}

#[test]
fn a_store_of_format_1_opens_after_a_kill_at_its_opening_and_is_moved_on_the_first_write() {
    let project = copy("1/node");
    let before = project.json("log");
    project.write(".evolvenet/node/store/snap.0000000000000001.generating", "");
    project.text("review pin 9");
    assert_eq!(project.json("log"), before);
    assert!(!project.path(".evolvenet/node/store/db").exists());
}

#[test]
fn every_message_of_every_wire_format_verifies_and_encodes_as_it_did() {
    let network = protocol::Identity::from_secret([1; 32]).id().network();
    let mut kinds = std::collections::BTreeSet::new();
    for file in ["1/wire", "2/wire"]
        .iter()
        .flat_map(|folder| files_under(&Path::new(FIXTURES).join(folder)))
    {
        let record: Verified<Message> =
            Verified::verify(std::fs::read(&file).unwrap().into(), network).unwrap();
        let name = file.file_name().unwrap().to_str().unwrap();
        assert!(format!("{:?}", *record).starts_with(name.split('-').next().unwrap()), "{name}");
        kinds.insert(protocol::codec::encode(&*record)[0]);
    }
    assert_eq!(kinds.len(), 16);
}
