//! A node's answers.

use std::path::Path;

use harness::diff;
use net::Store;
use node::{Goal, Membership, Node, Out, Variant, tasks::Tasks, work::RunLog};
use protocol::{Harness, Identity, Stored, TEAM, Tags, Verified};
use serde_json::json;

use super::{
    Request, backup,
    catalogue::{Catalogue, Named, evidence_text},
    pack, status, unpack,
};
use crate::{
    failure::{Failure, Result, cannot},
    output::{Output, count, note, some_of},
    project::{Project, deployment::Deployment},
    state::{Home, KEY, Reached},
};

/// The node's key. It is made on first use, and never again once the node has joined.
pub fn identity(home: &Home, stored: &Stored) -> Result<Identity> {
    match home.read_key(KEY)? {
        Some(identity) => Ok(identity),
        None if Membership::of(stored)?.is_some_and(|member| member.installed.is_some()) => {
            Err(Failure::input(format!(
                "the key of this node is missing; restore {}, or set $EVOLVENET_KEY",
                home.folder.join(KEY).display()
            )))
        }
        None => home.new_key(KEY),
    }
}

/// Loads a node that only takes orders.
pub fn at_rest(project: &Project, stored: &Stored) -> Result<Node> {
    let team = Membership::of(stored)?.map(|member| member.team);
    let meter = RunLog::on_disk(&project.home.folder, true)
        .map_err(cannot("write", &project.home.folder))?
        .meter();
    let settings = project.settings(Goal::Rest, team.as_deref());
    Ok(Node::load(identity(&project.home, stored)?, settings, Tasks::default(), stored, meter)?)
}

pub fn ask(project: &Project, request: Request) -> Result<Output> {
    let (mut store, stored) = match project.home.reach(&request)? {
        Reached::Answer(output) => return Ok(output),
        Reached::Store(opened) => *opened,
    };
    let (mut node, mut out) = (at_rest(project, &stored)?, Out::default());
    // A project's first command, whichever it is, takes the harness folder as version 0.
    if !stored.0.contains_key("node")
        && !matches!(request, Request::Installed { start_from: Some(_) })
        && project.harness_folder().exists()
    {
        let base = project.read_harness()?;
        node.order(net::now(), &mut out, |node, out| node.start_from(base.clone(), out));
        Deployment::open(&project.home, &project.harness_folder(), &[])?
            .accept_as_original(base)?;
    }
    let output = answer(&mut node, &store, request, &mut out, &project.home.folder, false)?;
    store.commit(&out.writes)?;
    Ok(output)
}

/// What a node runs, as another process sees it.
pub struct Installed {
    pub variant: Variant,
    pub version: u64,
    pub hash: serde_json::Value,
    /// The team on the roster, if the node has joined a network.
    pub team: Option<String>,
    pub follows_network: bool,
    /// The fingerprint of the agent that has been measured, and whether it was noisy.
    pub measured: Option<(protocol::Digest, bool)>,
}

impl Installed {
    /// Whether the agent with this fingerprint is noisy, if that has been measured.
    pub fn is_noisy(&self, agent: protocol::Digest) -> Option<bool> {
        self.measured.filter(|(known, _)| *known == agent).map(|(_, is_noisy)| is_noisy)
    }

    fn from(project: &Project, start_from: Option<&Harness>) -> Result<(Self, bool)> {
        let json = ask(project, Request::Installed { start_from: start_from.map(pack) })?.json;
        let variant = Variant::from_bytes(&unpack::<bytes::Bytes>(
            json["variant"].as_str().unwrap_or_default(),
        )?)
        .map_err(Failure::running)?;
        let (version, team) =
            (json["version"].as_u64().unwrap_or(0), json["team"].as_str().map(str::to_owned));
        Ok((
            Self {
                variant,
                version,
                hash: json["hash"].clone(),
                team,
                follows_network: json["follows"] == true,
                measured: serde_json::from_value(json["measured"].clone()).unwrap_or_default(),
            },
            json["untouched"] == true,
        ))
    }

    pub fn of(project: &Project) -> Result<Self> {
        Ok(Self::from(project, None)?.0)
    }

    /// The same, after a look at the harness folder. Until something is adopted, the folder is the
    /// base. After that, edits to it count only through `propose`, and this says so.
    pub fn minding_folder(project: &Project) -> Result<Self> {
        if !project.harness_folder().exists()
            && let Some(installed) =
                Some(Self::of(project)?).filter(|installed| installed.team.is_some())
        {
            return Ok(installed);
        }
        let files = project.read_harness()?;
        let (installed, untouched) = Self::from(project, Some(&files))?;
        let mut deployment =
            Deployment::open(&project.home, &project.harness_folder(), &installed.variant.entries)?;
        if untouched {
            deployment.accept_as_original(files)?;
        } else {
            let edited: Vec<_> = diff::changed_paths(deployment.written(), &files)
                .into_iter()
                .map(|path| path.as_str())
                .collect();
            if !edited.is_empty() {
                note(format!(
                    "note: your edits to {} are not in version {}; `evolvenet propose` tries them",
                    some_of(&edited, 3),
                    installed.version
                ));
            }
        }
        Ok(installed)
    }
}

fn catalogue<'a>(node: &'a Node, tags: Tags, folder: &Path) -> Catalogue<'a> {
    let waiting = node.waiting().into_iter().map(|waiting| waiting.adaptation);
    Catalogue {
        version: node.history().version(),
        base: node.history().base(),
        entries: node.entries().to_vec(),
        others: waiting
            .chain(node.on_trial().into_iter().map(|(adaptation, _)| adaptation))
            .collect(),
        estimates: super::estimates::Measurements::of_node(node),
        tags,
        records: node.history().records().collect(),
        summaries: node
            .replica()
            .into_iter()
            .flat_map(|replica| replica.summaries().map(Verified::shared))
            .collect(),
        numbered: Box::new(|number| node.history().numbered(number)),
        runs: RunLog::on_disk(folder, false).ok(),
        replica: node.replica(),
    }
}

pub fn answer(
    node: &mut Node,
    store: &Store,
    request: Request,
    out: &mut Out,
    folder: &Path,
    running: bool,
) -> Result<Output> {
    let mut tags = node.tags().clone();
    tags.entry(TEAM.into()).or_insert_with(|| node.team().into());
    let (now, view) = (net::now(), || catalogue(node, tags.clone(), folder));
    let done = |node: &Node, text: String| {
        Output::new(
            json!({"version": node.history().version().number, "hash": node.history().version().hash()}),
            text,
        )
    };
    match request {
        Request::Status => Ok(status::of_node(node, running)),
        Request::Log { all } => Ok(view().log(all)),
        Request::Step(number) => Ok(view().step(number, None)),
        Request::Page => Ok(crate::page::of_member(
            &view(),
            status::of_node(node, running).json,
            review(node, &view()).json,
        )),
        Request::Follow { change, .. } => {
            let (base, changes): super::Change = unpack(&change)?;
            node.order(now, out, |node, out| node.follow(base, &changes, out))?;
            Ok(done(node, format!("This is version {}.", node.history().version().number)))
        }
        Request::Modules => Ok(view().modules()),
        Request::Show(name) => view().show(&name),
        Request::Diff { from, to, tags } => view().diff(from, to, tags),
        Request::Review => Ok(review(node, &view())),
        Request::Outgoing => Ok(outgoing(node, &view())),
        Request::Backup => backup(store),
        Request::Remark(name, remark) => {
            let id = view().adaptation(&name)?;
            super::remarked(node.remark(id, &remark, out))
        }
        Request::Installed { start_from } => {
            if let Some(base) = start_from.filter(|_| node.is_untouched()) {
                let base = unpack(&base)?;
                node.order(now, out, |node, out| node.start_from(base, out));
            }
            let mut output = done(node, String::new());
            output.json["variant"] = pack(&bytes::Bytes::from(node.current().to_bytes())).into();
            output.json["team"] = json!(node.membership().map(|member| &member.team));
            let is_noisy = node.noise().map(|noise| noise.changed > 0);
            output.json["measured"] = json!(node.measured_with().zip(is_noisy));
            (output.json["untouched"], output.json["follows"]) =
                (node.is_untouched().into(), node.follows_network().into());
            Ok(output)
        }
        Request::Rebase(base) => {
            let base = unpack(&base)?;
            node.order(now, out, |node, out| node.rebase(base, out))?;
            Ok(done(node, String::new()))
        }
        Request::Propose { screened, force } => {
            let ids = node.order(now, out, |node, out| node.propose(screened, force, out));
            Ok(Output::new(
                json!({"ids": ids, "running": running, "record": node.history().next_record()}),
                "",
            ))
        }
        Request::Revert(name) | Request::Veto(Some(name)) => {
            let named = view().name(&name)?;
            let what = match named {
                Named::Adaptation(id) => node
                    .order(now, out, |node, out| node.revert(id, out))
                    .map(|()| format!("Adaptation {} is out", id.short()))?,
                Named::Version(number) => node
                    .order(now, out, |node, out| node.revert_to(number, out))
                    .map(|()| format!("The content is that of version {number} again"))?,
            };
            let suspended = node.current().resolve(&tags).skipped.len();
            let also = if suspended > 0 {
                format!(", and {} that no longer fit are suspended", count(suspended, "other"))
            } else {
                String::new()
            };
            Ok(done(
                node,
                format!(
                    "{what}{also}. This is version {}; `evolvenet deploy` writes it.",
                    node.history().version().number
                ),
            ))
        }
        Request::Approve(Some(name)) => {
            if let Some((digest, _)) = node
                .unapproved_base()
                .filter(|(digest, _)| name.len() >= 4 && digest.to_string().starts_with(&name))
            {
                node.order(now, out, |node, _| node.approve_base(digest));
            } else {
                let id = view().adaptation(&name)?;
                node.order(now, out, |node, _| node.approve(id))?;
            }
            let when = if node.membership().is_some() {
                "The node acts on it when it next runs."
            } else {
                "The next `evolvenet evolve` tries it."
            };
            Ok(done(node, format!("Approved. {}", if running { "" } else { when })))
        }
        Request::Pin(number) => {
            node.order(now, out, |node, _| node.pin(number))?;
            Ok(done(
                node,
                number.map_or("This node follows the network again.".into(), |number| {
                    format!("No version after {number} will be installed.")
                }),
            ))
        }
        Request::Approve(None) | Request::Veto(None) => {
            Err(Failure::input("name an adaptation; `evolvenet review` lists those that wait"))
        }
        Request::Invite { .. }
        | Request::Revoke(_)
        | Request::Round
        | Request::Disputes
        | Request::Suggest(..) => Err(Failure::input("only an aggregator can do that")),
    }
}

fn review(node: &Node, view: &Catalogue) -> Output {
    let (mut text, mut items) = (String::new(), Vec::new());
    if let Some(((digest, why), base)) =
        node.unapproved_base().zip(node.replica().and_then(|replica| replica.base()))
    {
        let diff = diff::unified(&view.base, base);
        text += &format!("{}  a new base waits to be run: {why}\n{diff}\n", digest.short());
        items.push(json!({"id": digest, "to": "run", "why": why, "diff": diff}));
    }
    for waiting in node.waiting() {
        let (adaptation, diff) = (&waiting.adaptation, view.diff_of(&waiting.adaptation));
        let claims = view
            .summaries
            .iter()
            .filter(|summary| summary.outcomes.iter().any(|outcome| outcome.id == adaptation.id()));
        let claim = claims
            .flat_map(|summary| &summary.claims)
            .find(|claim| waiting.authors.contains(&claim.team));
        let evidence =
            waiting.evidence.as_ref().map(evidence_text).or(claim
                .map(|claim| format!("{} says: {} {}", claim.team, claim.subject, claim.counts)));
        text += &format!(
            "{}  waits to be {}: {}\n",
            adaptation.id().short(),
            if waiting.to == "run" { "run" } else { "sent" },
            waiting.why
        );
        text += &format!(
            "  by        {}\n  reason    {}\n  claims    {}\n",
            some_of(&waiting.authors, 5),
            adaptation.reason,
            adaptation.claim
        );
        text += &format!("  evidence  {}\n", evidence.as_deref().unwrap_or("none yet"));
        let estimate = view.estimates.of(adaptation.id());
        text.extend(estimate.map(|estimate| estimate.text("  ")));
        text += &format!("{}{diff}\n", view.remarks(adaptation.id()).text);
        items.push(json!({"id": adaptation.id(), "to": waiting.to, "why": waiting.why, "authors": waiting.authors, "reason": adaptation.reason, "evidence": evidence, "estimate": estimate, "diff": diff}));
    }
    text += if items.is_empty() {
        "Nothing waits for you.\n"
    } else {
        "Decide with `evolvenet review approve ID` or `evolvenet review veto ID`.\n"
    };
    for (id, why) in &node.overlay().left_out {
        text += &match why {
            node::LeftOut::Vetoed => format!("{} is left out: you vetoed it\n", id.short()),
            node::LeftOut::Harmful(harm) => format!("{} is left out: {harm}\n", id.short()),
            node::LeftOut::Untested => {
                format!("{} is left out until it has been tested\n", id.short())
            }
        };
    }
    Output::new(json!({"waiting": items, "left_out": node.overlay().left_out}), text)
}

/// All that the next offer would say.
fn outgoing(node: &Node, view: &Catalogue) -> Output {
    let (bundles, mut text) = (node.outgoing(), String::new());
    for bundle in &bundles {
        text += &format!("evidence  {}\n", evidence_text(&bundle.evidence));
        for adaptation in &bundle.adaptations {
            text += &format!(
                "{}  {}, for {}: {}\n{}\n",
                adaptation.id().short(),
                adaptation.kind(),
                adaptation.claim,
                adaptation.reason,
                view.diff_of(adaptation)
            );
        }
    }
    Output::new(
        json!({"bundles": bundles}),
        if text.is_empty() { "Nothing is ready to be sent.".into() } else { text },
    )
}
