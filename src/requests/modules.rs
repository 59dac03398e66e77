//! The adaptations in use, as a tree of scopes.

use std::collections::BTreeMap;

use protocol::{Adaptation, Harness, Scope, capability, resolve};
use serde_json::{Value, json};

use super::catalogue::{Catalogue, headline};
use crate::output::{Output, count};

const SHOWN: usize = 6;

struct Tree<'a> {
    modules: BTreeMap<&'a Scope, Vec<&'a Adaptation>>,
    /// Each scope's parent: the narrowest one that contains it.
    parents: BTreeMap<&'a Scope, &'a Scope>,
    harness: Harness,
}

impl Tree<'_> {
    fn write(&self, scope: &Scope, depth: usize, text: &mut String) -> Value {
        let (own, indent) = (&self.modules[scope], "  ".repeat(depth));
        let cues = capability::routes(&self.harness)
            .find(|(name, _)| *scope == Scope::tag_in(capability::TAG, [*name]))
            .map(|(_, cues)| cues);
        *text += &format!(
            "{indent}{scope}: {}{}\n",
            count(own.len(), "adaptation"),
            cues.map_or(String::new(), |cues| format!("; its cues are {cues}"))
        );
        text.extend(
            own.iter()
                .take(SHOWN)
                .map(|adaptation| format!("{indent}  {}\n", headline(adaptation))),
        );
        let children = self.parents.iter().filter(|(_, parent)| **parent == scope);
        let children: Vec<_> =
            children.map(|(child, _)| self.write(child, depth + 1, text)).collect();
        json!({"scope": scope, "cues": cues, "adaptations": Vec::from_iter(own.iter().map(|adaptation| adaptation.id())), "modules": children})
    }
}

impl Catalogue<'_> {
    pub fn modules(&self) -> Output {
        let global = Scope::global();
        let mut modules = BTreeMap::from([(&global, Vec::new())]);
        self.entries
            .iter()
            .for_each(|entry| modules.entry(&entry.scope).or_default().push(&entry.adaptation));
        let mut parents = BTreeMap::new();
        for &scope in modules.keys().filter(|scope| ***scope != global) {
            let wider =
                modules.keys().filter(|other| other.contains(scope) && !scope.contains(other));
            parents.insert(
                scope,
                wider.fold(&global, |best, other| if best.contains(other) { other } else { best }),
            );
        }
        let (tree, mut text) = (
            Tree {
                modules,
                parents,
                harness: resolve(&self.base, &self.entries, &self.tags).harness,
            },
            String::new(),
        );
        Output::new(tree.write(&global, 0, &mut text), text)
    }
}
