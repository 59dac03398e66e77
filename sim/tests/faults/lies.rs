//! What a dishonest member can sign: every kind of message, about whatever the network is doing.

use std::sync::Arc;

use aggregator::Aggregator;
use protocol::*;

use crate::{Dice, rig};

const KINDS: u64 = 16;
const AGES: std::time::Duration = std::time::Duration::from_secs(1 << 40);

fn evidence(dice: &mut Dice) -> Evidence {
    let (tasks, is_gain) = (1_000_000, dice.one_in(2));
    let gain =
        Counts { tasks, fixed: tasks, score: i64::from(tasks) * Counts::ONE, ..Counts::default() };
    let counts = if is_gain { gain } else { gain.reversed() };
    Evidence { slices: vec![Slice { tags: Tags::new(), counts }], runs: Digest::default() }
}

/// Either a line that does nothing, or the removal of one that another team needs.
fn offer(dice: &mut Dice, round: u64) -> Offer {
    let edit = match dice.below(3) {
        0 => Edit::Remove { path: rig::notes(), old: "ant\n".into() },
        _ => rig::add_line("more.md", &format!("lie {}", dice.below(4))).1,
    };
    let adaptation = Adaptation::new(Kind::Rule, vec![edit], Default::default());
    let bundle =
        Offered { tentative: dice.one_in(2), ..Offered::new(vec![adaptation], evidence(dice)) };
    Offer {
        round: dice.pick([0, round, u64::MAX]),
        sequence: dice.pick([0, round, u64::MAX]),
        bundles: vec![bundle],
    }
}

/// Sums that rollouts could give, if every factor decided every pair.
fn wave_report(dice: &mut Dice, wave: &Wave) -> WaveReport {
    let (factors, pairs) = (wave.factors.len(), 1000);
    let overlap = |row| (0..=row).map(move |column| if row == column { pairs as f32 } else { 0.0 });
    let sums = Sums {
        tasks: pairs,
        pairs,
        moved: pairs,
        squares: pairs.into(),
        scores: vec![dice.pick([-1.0, 1.0]) * f64::from(pairs) / factors as f64; factors],
        task_squares: vec![pairs.into(); factors],
        overlaps: (0..factors).flat_map(overlap).collect(),
    };
    let finished = dice.pick([0, wave.number, u8::MAX]);
    WaveReport {
        trial: wave.trial,
        finished,
        noisy: dice.one_in(2),
        slices: vec![(Tags::new(), sums)],
    }
}

/// `None` if that kind of lie has nothing to be about now.
pub fn lie(dice: &mut Dice, hub: &Aggregator, liar: MemberId) -> Option<Message> {
    let (version, call) = (hub.version(), hub.replica().call()?);
    let (round, far) = (call.round, dice.pick([version.number + 1, u64::MAX]));
    Some(match dice.below(KINDS) {
        0 => Message::Roster(Arc::new(Roster { serial: far, ..Roster::founded_by(liar) })),
        1 => Message::Base(Arc::default()),
        2 => Message::Version(Arc::new(Version { number: far, ..Version::first(version.base) })),
        3 => Message::Call(Arc::new(Call { serial: u64::MAX, ..Call::clone(call) })),
        4 => Message::Summary(Arc::new(Summary { round, version: far, ..Summary::default() })),
        5 => Message::Receipt(call.digest()),
        6 => Message::Refusal(call.digest(), "go away".into()),
        7 => Message::Join(Join {
            secret: call.digest(),
            address: dice.one_in(2).then(|| "nowhere".into()),
        }),
        8 => Message::Offer(Arc::new(offer(dice, round))),
        9 => {
            let answers = (0..dice.below(4)).map(|_| Some(evidence(dice))).collect();
            Message::Report(Arc::new(Report {
                call: call.digest(),
                noisy: dice.one_in(2),
                answers,
            }))
        }
        10 => Message::Hello(Hello {
            roster: Some((dice.pick([0, far]), far)),
            version: Some((far, version.id())),
            call: dice.pick([0, u64::MAX]),
            summaries: [round + 1].into(),
            ..Hello::default()
        }),
        11 => Message::Board(dice.pick([0, u32::MAX]), vec![0x85; 40].into()),
        12 => Message::Profile(Profile {
            noisy: true,
            takes_likely: true,
            pairs: dice.pick([0, u32::MAX]),
            offer_time: AGES,
            wave_time: AGES,
        }),
        13 => {
            let Ask::Wave(wave) = &call.ask else { return None };
            Message::WaveReport(Arc::new(wave_report(dice, wave)))
        }
        14 => Message::Estimates(Arc::new(Estimates { round, factors: Vec::new() })),
        _ => Message::Withdrawn(Arc::new(Withdrawn {
            version: far,
            adaptations: version.entries.iter().map(Entry::id).collect(),
        })),
    })
}
