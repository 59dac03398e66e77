//! What people do to a network while it runs: they revert, restore, set clocks, lie and rewrite.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    time::Duration,
};

use aggregator::Amendment;
use evolvenet_sim::World;
use node::work::Screened;
use protocol::{Edit, File, HarnessPath, Kind, Scope, Stored, Verified, frame_of};

use crate::{Dice, FAULTS, checker::Checker, lies::lie};

const DAY: i64 = 86_400_000;
/// A clock that is set back loses the time since its member last looked at it.
const LONGEST_GAP: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Default)]
pub struct Habits {
    pub reverts: bool,
    pub restores: bool,
    pub sets_clocks: bool,
    /// The last team lies, also after the other faults have stopped.
    pub lies: bool,
    /// The first team rewrites a file, once for each of so many versions.
    pub rewrites: u64,
}

pub struct People {
    habits: Habits,
    dice: Dice,
    backups: BTreeMap<usize, Stored>,
    /// The line that the operator has reverted.
    pub reverted: Option<String>,
    rewritten: u64,
}

/// Each word has a letter, since a row of digits would stay on the node as a card number.
pub fn diary(page: u64) -> String {
    format!("page {page}\n{}\n", format!("p{page:06} ").repeat(4000))
}

/// Whether the aggregator may be restored. It cannot learn again what only absent members know.
fn is_safe_to_restore(world: &World) -> bool {
    let Some(hub) = world.aggregator() else { return false };
    let is_shared = |(key, record): (&String, _)| {
        crate::nodes(world).all(|node| world.disk(node).0.get(key) == Some(record))
    };
    let mut records = world.disk(0).0.iter().filter(|(key, _)| {
        ["version", "roster", "summary"]
            .iter()
            .any(|kind| key.starts_with(&format!("record/{kind}")))
    });
    let knows_reverts =
        |node| hub.withdrawn().is_empty() || world.disk(node).0.contains_key("withdrawn");
    records.all(is_shared)
        && crate::nodes(world).all(knows_reverts)
        && hub.taken_out() == *hub.withdrawn()
}

impl People {
    pub fn new(habits: Habits, seed: u64) -> Self {
        Self { habits, dice: Dice(seed, 0), backups: BTreeMap::new(), reverted: None, rewritten: 0 }
    }

    pub fn have_finished(&self) -> bool {
        self.rewritten == self.habits.rewrites
    }

    /// What they do in one second.
    pub fn act(&mut self, world: &mut World, checker: &mut Checker) {
        let Habits { reverts, restores, sets_clocks, lies, .. } = self.habits;
        let member = self.dice.below(*crate::nodes(world).end() as u64 + 1) as usize;
        let is_stormy = FAULTS.until.is_some_and(|until| world.elapsed() < until);
        if reverts && self.reverted.is_none() && world.elapsed().as_secs() > 60 {
            self.revert(world);
        }
        if sets_clocks && is_stormy && self.dice.one_in(8) {
            world.move_clock(member, self.dice.pick([-400 * DAY, -DAY, -3000, DAY]));
            checker.slack += LONGEST_GAP * u32::from(member == 0);
        }
        if restores && is_stormy && self.dice.one_in(6) {
            let member = self.dice.pick([0, member]);
            self.back_up_or_restore(member, world, checker);
        }
        if lies {
            (0..2).for_each(|_| self.lie(member, world, checker));
        }
        if !self.have_finished() {
            self.rewrite(world);
        }
    }

    fn revert(&mut self, world: &mut World) {
        let Some(version) = world.aggregator().map(|hub| hub.version()) else { return };
        let line = |entry: &protocol::Entry| entry.adaptation.edits()[0].added().trim().to_owned();
        let Some(entry) = version.entries.iter().find(|entry| line(entry).starts_with('c')) else {
            return;
        };
        world.operate(|hub, _, out| hub.order(Amendment::Revert(entry.id()), out).unwrap());
        // The order may have been lost in a crash, and its operator would have seen that.
        let stored: serde_json::Value = serde_json::from_slice(&world.disk(0).0["books"]).unwrap();
        let is_queued = stored["amendments"].to_string().contains(&entry.id().to_string());
        self.reverted = is_queued.then(|| line(entry));
    }

    fn back_up_or_restore(&mut self, member: usize, world: &mut World, checker: &mut Checker) {
        if let Entry::Vacant(place) = self.backups.entry(member) {
            place.insert(world.disk(member).clone());
        } else if member != 0 || is_safe_to_restore(world) {
            world.crash(member, Duration::from_secs(2), self.backups.remove(&member));
            checker.note_restore(member);
        }
    }

    fn lie(&mut self, member: usize, world: &mut World, checker: &mut Checker) {
        let liar = *crate::nodes(world).end();
        let key = world.network.participants[liar - 1].identity.clone();
        let Some(message) = world.aggregator().and_then(|hub| lie(&mut self.dice, hub, key.id()))
        else {
            return;
        };
        let record = Verified::sign(message, &key, world.network.identity.id().network());
        checker.lies.insert(record.digest());
        for to in [0, member].into_iter().filter(|to| *to != liar) {
            world.inject(liar, to, frame_of(record.bytes().clone()));
        }
    }

    fn rewrite(&mut self, world: &mut World) {
        let Some(node) = world.node(1).filter(|node| node.follows_network()) else { return };
        let (files, path) =
            (node.current().resolve(node.tags()), HarnessPath::new("diary.md").unwrap());
        let is_there = self.rewritten == 0
            || files.harness.text(path.as_str()) == Some(&diary(self.rewritten));
        if node.overlay().locals().next().is_none() {
            // The last order may have been lost in a crash.
            self.rewritten += u64::from(is_there);
            let edit = Edit::PutFile { path, file: File::from_text(diary(self.rewritten)) };
            let edits = vec![(Kind::Knowledge, edit, None)];
            let screened = Screened {
                edits,
                why: String::new(),
                why_is_private: false,
                scope: Scope::global(),
            };
            world.command(1, |node, out| node.propose(screened, true, out));
        }
    }
}
