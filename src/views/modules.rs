//! `modules`: the version's adaptations, as a tree of scopes.

use std::collections::BTreeMap;

use protocol::{AdaptationId, Scope, capability, resolve};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Catalogue, Standing, catalogue::headline};
use crate::text::{Report, count};

const SHOWN: usize = 6;

/// The adaptations with one scope, and the modules whose scopes it is the narrowest to contain.
#[derive(Serialize, Deserialize)]
pub struct Module {
    scope: Scope,
    /// The words by which the router picks it, if its scope is a capability.
    cues: Option<String>,
    /// Each with its headline.
    adaptations: Vec<(AdaptationId, String, Standing)>,
    modules: Vec<Module>,
}

impl Catalogue<'_> {
    pub fn modules(&self) -> Module {
        let (global, standings) = (Scope::global(), self.standings());
        let mut members = BTreeMap::from([(&global, Vec::new())]);
        for entry in &self.entries {
            let member = (entry.id(), headline(&entry.adaptation), standings.of(entry.id()));
            members.entry(&entry.scope).or_default().push(member);
        }
        let mut parents = BTreeMap::new();
        for &scope in members.keys().filter(|scope| ***scope != global) {
            let wider =
                members.keys().filter(|other| other.contains(scope) && !scope.contains(other));
            parents.insert(
                scope,
                wider.fold(&global, |best, other| if best.contains(other) { other } else { best }),
            );
        }
        let harness = resolve(&self.base, &self.entries, &self.tags).harness;
        let leaf = |scope: &Scope| {
            let route = capability::routes(&harness)
                .find(|(name, _)| *scope == Scope::tag_in(capability::TAG, [*name]));
            let (cues, adaptations) =
                (route.map(|(_, cues)| cues.to_owned()), members[scope].clone());
            Module { scope: scope.clone(), cues, adaptations, modules: Vec::new() }
        };
        tree(&global, &parents, &leaf)
    }
}

fn tree(
    scope: &Scope,
    parents: &BTreeMap<&Scope, &Scope>,
    leaf: &impl Fn(&Scope) -> Module,
) -> Module {
    let children = parents.iter().filter(|(_, parent)| **parent == scope);
    Module {
        modules: children.map(|(child, _)| tree(child, parents, leaf)).collect(),
        ..leaf(scope)
    }
}

impl Report for Module {
    fn text(&self) -> String {
        let cues = self
            .cues
            .as_ref()
            .map_or(String::new(), |cues| format!("; tasks are routed here by the words {cues}"));
        let tasks = match self.scope.is_global() {
            true => "all tasks".into(),
            false => format!("tasks where {}", self.scope),
        };
        let adaptations = match self.adaptations.len() {
            0 => "the base".into(),
            all => count(all, "adaptation"),
        };
        let mut text = format!("{tasks}: {adaptations}{cues}\n");
        for (_, headline, standing) in self.adaptations.iter().take(SHOWN) {
            let unused = (!standing.is_in_use()).then(|| format!(" ({})", standing.label()));
            text += &format!("  {headline}{}\n", unused.unwrap_or_default());
        }
        if let Some(more @ 1..) = self.adaptations.len().checked_sub(SHOWN) {
            text += &format!("  and {more} more, which --json lists\n");
        }
        for module in &self.modules {
            text.extend(module.text().lines().map(|line| format!("  {line}\n")));
        }
        text
    }

    fn json(&self) -> Value {
        json!({
            "scope": self.scope,
            "cues": self.cues,
            "adaptations": Vec::from_iter(self.adaptations.iter().map(|(id, ..)| id)),
            "standings": BTreeMap::from_iter(self.adaptations.iter().map(|(id, _, standing)| (id, standing))),
            "modules": Vec::from_iter(self.modules.iter().map(Self::json)),
        })
    }
}
