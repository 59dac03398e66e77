//! The settings of joint trials, each with its reason. Leads are in standard deviations of an
//! estimate, and effects in score, from 0 to 1.

pub struct Rules {
    /// The factors that one team keeps open. With more, each gets too little of the budget; with
    /// fewer, too few of the proposals are good ones.
    pub factors_alone: usize,
    /// The waves of a trial that a node runs alone. Losers leave after each, but each takes as long
    /// as the slowest rollout.
    pub waves_alone: u32,
    /// The waves with which a node in a network drops its plain losers before it offers the rest.
    pub waves_before_offer: u32,
    /// The waves of a network's trial, in which every wave waits for the slowest team.
    pub waves_together: u8,
    /// A factor needs about this many waves to prove itself, so none joins later.
    pub waves_to_prove: u32,
    /// A trial holds one factor for this many pairs that it can pay for.
    pub pairs_per_factor: usize,
    /// A steady team's pairs in one wave. It needs few, since an exact comparison follows.
    pub steady_pairs: usize,
    /// A noisy team may run this many in a network's wave even if it has fewer hidden tasks.
    pub noisy_pairs: usize,
    /// Edits that overlap exclude each other, so each is in fewer rollouts. More gain nothing.
    pub rivals: usize,
    /// A factor of more adaptations than this is a mass of small edits, which its kind speaks for.
    pub bulk: usize,

    /// How far the mean effect of a kind is expected to be from nothing.
    pub kind_spread: f64,
    /// The share of itself by which that mean may change from one round to the next.
    pub drift: f64,
    /// How far a factor's effect may be from its kind's, a team's from the network's, and an
    /// author's from another team's. The data choose one of each; the first is expected.
    pub own_spreads: &'static [f64],
    pub team_spreads: &'static [f64],
    pub author_spreads: &'static [f64],
    /// The share of the first two that is left for a mass of small edits, which average out.
    pub bulk_spread: f64,
    /// A team weighs at most this many times as much as the middle team, whatever it reports.
    pub weight_bound: f64,

    /// An open factor is used if it leads by this much. A worthless line costs little, but not nothing.
    pub lead: f64,
    /// A factor leaves the trial once it trails by this much, and a new proposal gets its place.
    pub trail: f64,
    /// A factor that is presumed to help is kept from a team only if it trails by this much.
    pub harm: f64,
    /// Evidence this strong stands by itself: a team's own tasks overrule the other teams', and a
    /// kind's record speaks for edits that are too small to measure one by one.
    pub clear: f64,
    /// How well a node's tasks must predict each other at the end of a run, which pure noise does
    /// about one time in ten, and at an earlier look.
    pub prediction: f64,
    pub early_prediction: f64,
    /// The chance that a noisy agent's best factor stands out by luck. It is an upper bound, and a loose
    /// one with few tasks.
    pub lucky_best: f64,
    /// The chance that a steady agent's comparisons stand out by luck.
    pub lucky_comparison: f64,
    /// The level of a network's guard. Nodes offer what looked best on the tasks that they go on to
    /// use, so pure noise passes several times as often as this.
    pub false_alarm: f64,
    /// So many good edits that either half fixes nearly every task leave a wave nothing to see. The
    /// teams' comparisons then pass the guard if together they gain this much. They run the tasks that
    /// made the choice, so it takes far more than `clear`.
    pub overwhelming: f64,
}

pub const RULES: Rules = Rules {
    factors_alone: 20,
    waves_alone: 6,
    waves_before_offer: 4,
    waves_together: 4,
    waves_to_prove: 3,
    pairs_per_factor: 5,
    steady_pairs: 24,
    noisy_pairs: 32,
    rivals: 5,
    bulk: 8,
    kind_spread: 0.04,
    drift: 0.25,
    own_spreads: &[0.08, 0.005, 0.02, 0.04, 0.16, 0.4],
    team_spreads: &[0.02, 0.005, 0.07, 0.25],
    author_spreads: &[0.03, 0.1],
    bulk_spread: 0.06,
    weight_bound: 2.0,
    lead: 0.3,
    trail: 0.0,
    harm: 1.0,
    clear: 2.4,
    prediction: 1.25,
    early_prediction: 2.2,
    lucky_best: 0.1,
    lucky_comparison: 0.1,
    false_alarm: 0.015,
    overwhelming: 4.0,
};
