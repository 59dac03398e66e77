//! Times `compose` and `resolve` on 1,000 and on 10,000 adaptations, and prints JSON.

use std::{hint::black_box, sync::Arc, time::Instant};

use aggregator::{Policy, compose};
use node::Variant;
use protocol::{
    Adaptation, Edit, Evidence, File, Harness, HarnessPath, Kind, Offer, Offered, Tags, Version,
};

const TEAMS: usize = 10;
const FILES: usize = 150;

/// The shortest of fifteen runs, in milliseconds.
fn time<T>(mut work: impl FnMut() -> T) -> f64 {
    let once = |_| {
        let started = Instant::now();
        black_box(work());
        started.elapsed().as_secs_f64() * 1000.0
    };
    (0..15).map(once).fold(f64::INFINITY, f64::min)
}

fn main() {
    let path =
        |at: usize| HarnessPath::new(&format!("tools/{}.md", at % FILES)).expect("a plain path");
    let base: Arc<Harness> =
        Arc::new((0..FILES).map(|at| (path(at), File::from_text("# A tool\n"))).collect());
    let names: Vec<_> = (0..TEAMS).map(|team| format!("team-{team}")).collect();
    for count in [1000, 10_000] {
        let adaptation = |at| {
            Adaptation::new(
                Kind::ToolCard,
                vec![Edit::AddBlock {
                    path: path(at),
                    after: None,
                    text: format!("keywords: word{at}\n"),
                }],
                Default::default(),
            )
        };
        let offer = |team| Offer {
            round: 1,
            sequence: 1,
            bundles: vec![Offered::new(
                (team..count).step_by(TEAMS).map(adaptation).collect(),
                Evidence::default(),
            )],
        };
        let offers: Vec<_> = (0..TEAMS).map(offer).collect();
        let offers: Vec<_> = names.iter().map(String::as_str).zip(&offers).collect();
        let composed = || {
            compose(
                &base,
                &Version::first(base.digest()),
                &offers,
                &Default::default(),
                Policy::Scoped,
                &Default::default(),
            )
        };

        let variant = Variant::new(base.clone(), composed().entries, Arc::default());
        let (tags, fresh) = (Tags::new(), || variant.with(variant.entries.clone()));
        let figures = serde_json::json!({
            "adaptations": count,
            "compose": time(composed),
            "resolve_cold": time(|| fresh().resolve(&tags)),
            "resolve_warm": time(|| (0..1000).for_each(|_| drop(black_box(variant.resolve(&tags))))) / 1000.0,
        });
        println!("{figures}");
    }
}
