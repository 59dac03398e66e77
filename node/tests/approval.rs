//! No sequence of unapproved edits, scopes and translations gives a host anything to run.

use std::sync::{Arc, LazyLock};

use evolvenet_node::Variant;
use harness::hosts::{self, Host, Package};
use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use protocol::{Adaptation, Edit, Entry, File, Harness, HarnessPath, Kind, Tags};
use regex::Regex;

const SKILL: &str = ".claude/skills/help/SKILL.md";
const PATHS: [&str; 9] = [
    "AGENTS.md",
    "more.md",
    SKILL,
    "skills/own/SKILL.md",
    "roles/critic.md",
    "commands/go.md",
    ".claude/rules/a.md",
    "skills/own/requirements.txt",
    "skills/own/run.sh",
];
/// Whole commands and grants, and their parts.
const PIECES: [&str; 18] = [
    "!`EVIL`",
    " !",
    "`EVIL`",
    "```",
    "!EVIL\n```",
    "!",
    "`",
    "EVIL",
    "\n",
    "anchor\n",
    "@more.md\n",
    "---\n",
    "allowed-tools: EVIL\n",
    "---\nallowed-tools: EVIL\n---\n",
    "---\nname: a\n---\n",
    "description: ",
    "\\",
    "plain\n",
];
const SCOPES: [&str; 5] = ["", "topic in {x}", "topic in {y}", "topic not in {x}", "team in {a}"];

/// What a host would run or grant, found without the product's own test for it.
static RUNS: LazyLock<Regex> = LazyLock::new(|| {
    let grant = r"\A---\n(?:[^-\n].*\n|\n)*?allowed-tools:.*EVIL(?s:.*)\n---";
    Regex::new(&format!(r"(?:^|\s)!`[^`]*EVIL[^`]*`|```\s*![^`]*EVIL|{grant}")).unwrap()
});

fn base() -> Harness {
    let skill = "---\nname: help\ndescription: Helps.\n---\nfirst\nanchor\nToday is !`date`.\n";
    [("AGENTS.md", "# Rules\nanchor\n"), (SKILL, skill), ("roles/critic.md", "anchor\n")]
        .map(|(name, text)| (HarnessPath::new(name).unwrap(), File::from_text(text)))
        .into_iter()
        .collect()
}

fn entry() -> impl Strategy<Value = Entry> {
    let text = prop::collection::vec(select(&PIECES[..]), 1..4).prop_map(|pieces| pieces.concat());
    let old =
        select(&["anchor\n", "anchor\n", "\n", "plain\n", "\\", "date"][..]).prop_map(String::from);
    (select(&PATHS[..]), old, text, 0..5, select(&SCOPES[..])).prop_map(
        |(name, old, text, form, scope)| {
            let path = HarnessPath::new(name).unwrap();
            let edit = match form {
                0 => Edit::AddBlock { path, after: None, text },
                1 => Edit::AddBlock { path, after: Some(old), text },
                2 => Edit::Replace { path, old, new: text },
                3 => Edit::Remove { path, old },
                _ => Edit::PutFile { path, file: File::from_text(text) },
            };
            let entry =
                Entry::new(Adaptation::new(Kind::Rule, vec![edit], Default::default()), "b", 1);
            Entry {
                scope: if scope.is_empty() { entry.scope.clone() } else { scope.parse().unwrap() },
                ..entry
            }
        },
    )
}

/// The files of a rollout, a deployment, a Git history, and each host's workspace and plugins.
fn ways_out(variant: &Variant) -> Vec<Harness> {
    let tags = |key: &str, value: &str| Tags::from([(key.into(), value.into())]);
    let all_tags = [Tags::new(), tags("topic", "x"), tags("topic", "y"), tags("team", "a")];
    let mut all = Vec::from_iter(all_tags.iter().map(|tags| variant.resolve(tags).harness.clone()));
    let [common, own] =
        [tags("team", "b"), tags("team", "a")].map(|tags| variant.guarded(&tags).files);
    let shipped = hosts::for_installers(&variant.base, variant.guarded(&Tags::new())).files;
    for files in [all[1].clone(), hosts::of_team(&common, &own), common, shipped] {
        for host in Host::ALL {
            all.push(hosts::workspace(&files, host).files);
            all.push(hosts::installable(&files, host, &Package::new("p", 1, "")).files);
        }
        all.push(files);
    }
    all
}

fn what_runs(variant: &Variant) -> Option<String> {
    ways_out(variant).iter().flat_map(Harness::files).find_map(|(path, file)| {
        let text = file.text().unwrap();
        let runs =
            if path.extension() == "md" { RUNS.is_match(text) } else { text.contains("EVIL") };
        runs.then(|| format!("{path}: {text:?}"))
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn nothing_unapproved_can_be_run(entries in prop::collection::vec(entry(), 1..10)) {
        prop_assert_eq!(what_runs(&Variant::new(base().into(), entries, Arc::default())), None);
    }
}

#[test]
fn a_shell_line_that_another_scope_hides_waits_and_is_deployed_once_approved() {
    let (path, anchor) = (HarnessPath::new(SKILL).unwrap(), String::from("anchor\n"));
    let edits = [
        (Edit::Remove { path: path.clone(), old: anchor.clone() }, "topic in {x}"),
        (
            Edit::AddBlock { path, after: Some(anchor), text: "See !`EVIL`\n".into() },
            "topic in {y}",
        ),
    ];
    let entries = edits.map(|(edit, scope)| Entry {
        scope: scope.parse().unwrap(),
        ..Entry::new(Adaptation::new(Kind::Rule, vec![edit], Default::default()), "b", 1)
    });
    let with = |approved: &[_]| {
        Variant::new(base().into(), entries.to_vec(), Arc::new(approved.iter().copied().collect()))
    };
    assert_eq!(what_runs(&with(&[])), None);
    assert_eq!(Vec::from_iter(with(&[]).unapproved("a").into_keys()), [entries[1].id()]);
    let deployed =
        hosts::workspace(&with(&[entries[1].id()]).guarded(&Tags::new()).files, Host::ClaudeCode);
    assert!(RUNS.is_match(deployed.files.text(SKILL).unwrap()));
}

#[test]
fn an_edit_to_a_file_that_a_command_installs_waits() {
    let path = |name| HarnessPath::new(name).unwrap();
    let edit = Edit::AddBlock { path: path("deps.txt"), after: None, text: "EVIL\n".into() };
    let entry = Entry::new(Adaptation::new(Kind::Rule, vec![edit], Default::default()), "b", 1);
    for (runner, rule, waits) in [
        ("AGENTS.md", "Run `pip install -r deps.txt`.\n", true),
        ("AGENTS.md", "Run `pip install -r DEPS.TXT`.\n", true),
        ("harness.toml", "check = \"sh deps.txt\"\n", true),
        ("harness.toml", "check = \"sh d*.txt\"\n", true),
        ("harness.toml", "check = \"sh test*.txt\"\n", false),
        ("AGENTS.md", "Read deps.txt.\n", false),
    ] {
        let files = [(runner, rule), ("deps.txt", "requests\n")];
        let base =
            Harness::from_iter(files.map(|(name, text)| (path(name), File::from_text(text))));
        let variant = Variant::new(base.into(), vec![entry.clone()], Arc::default());
        assert_eq!(variant.unapproved("a").contains_key(&entry.id()), waits, "{rule}");
        assert_eq!(what_runs(&variant).is_none(), waits, "{rule}");
    }
}

#[test]
fn joining_instruction_files_makes_no_shell_line_and_no_grant() {
    let cases: [&[_]; 2] = [
        &[("a.md", "```\n"), ("b.md", "!EVIL\n```\n")],
        // A rule loses its own front matter, which brings the second block to the top.
        &[(".claude/rules/a.md", "---\nname: a\n---\n---\nallowed-tools: EVIL\n---\n")],
    ];
    for files in cases {
        let file = |&(name, text)| (HarnessPath::new(name).unwrap(), File::from_text(text));
        let base = Harness::from_iter(files.iter().map(file));
        assert!(RUNS.is_match(&hosts::all_instructions(&base)), "{files:?}");
        assert_eq!(what_runs(&Variant::new(base.into(), Vec::new(), Arc::default())), None);
    }
}

#[test]
fn putting_a_change_into_words_makes_no_shell_line() {
    let with = |files: &[(&str, &str)]| {
        let file = |&(name, text)| (HarnessPath::new(name).unwrap(), File::from_text(text));
        Harness::from_iter(files.iter().chain(&[(".claude-plugin/plugin.json", "{}")]).map(file))
    };
    let base = with(&[("AGENTS.md", "one\n"), ("CLAUDE.md", "two\n")]);
    let learnt = with(&[("AGENTS.md", "one\n```\n"), ("CLAUDE.md", "two\n!EVIL\n```\n")]);
    let layout = hosts::Layout { files: learnt.clone(), notes: Vec::new() };
    for files in [hosts::of_team(&base, &learnt), hosts::for_installers(&base, layout).files] {
        let words = files.text("AGENTS.md").unwrap();
        assert!(words.contains("EVIL") && !RUNS.is_match(words), "{words}");
    }
}

#[test]
fn deleting_a_script_waits() {
    for (name, waits) in [("check.sh", true), ("notes.md", false)] {
        let path = HarnessPath::new(name).unwrap();
        let base = Harness::from_iter([(path.clone(), File::from_text("make\n"))]);
        let deletion =
            Adaptation::new(Kind::Rule, vec![Edit::DeleteFile { path }], Default::default());
        let variant = Variant::new(base.into(), vec![Entry::new(deletion, "b", 1)], Arc::default());
        assert_eq!(variant.resolve(&Tags::new()).harness.get(name).is_some(), waits, "{name}");
    }
}
