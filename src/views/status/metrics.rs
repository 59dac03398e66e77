//! A status as Prometheus metrics.

use super::{Member, Status};

impl Status {
    pub fn metrics(&self) -> String {
        let (network, node) = (self.network.as_ref(), self.node());
        let number = |count: Option<usize>| count.map(|count| count as u64);
        let pending_offers = match &self.member {
            Member::Aggregator(own) => Some(own.pending_offers),
            Member::Node(_) => None,
        };
        let silence = node.and_then(|node| node.link.as_ref()?.seconds_since_contact);
        let gauges = [
            ("version", Some(self.version), "The number of the installed version."),
            ("adaptations", number(Some(self.adaptations)), "Adaptations in that version."),
            ("round", network.map(|it| it.round), "The latest round."),
            ("members", number(network.map(|it| it.members)), "Nodes on the roster."),
            (
                "connected",
                number(network.map(|it| it.connected)),
                "Members that are connected to this one.",
            ),
            ("waiting", number(Some(self.waiting)), "Decisions that wait for a person."),
            (
                "left_out",
                number(node.map(|it| it.left_out.len())),
                "Adaptations that this node leaves out.",
            ),
            ("pending_offers", number(pending_offers), "Offers that have no outcome yet."),
            (
                "seconds_since_contact",
                silence,
                "The time since the aggregator was heard, to the minute.",
            ),
            (
                "halted",
                network.map(|it| it.fork.is_some().into()),
                "1 if two versions were signed under one number.",
            ),
        ];
        let counters = [
            (
                "rollouts_total",
                node.map(|it| it.rollouts),
                "Agent runs that counted against a budget.",
            ),
            (
                "refused_frames_total",
                network.map(|it| it.refused_frames),
                "Frames refused since the process started.",
            ),
        ];
        let all = gauges
            .map(|one| ("gauge", one))
            .into_iter()
            .chain(counters.map(|one| ("counter", one)));
        let lines = all.filter_map(|(kind, (name, value, help))| {
            let name = format!("evolvenet_{name}");
            Some(format!("# HELP {name} {help}\n# TYPE {name} {kind}\n{name} {}\n", value?))
        });
        let money = node.and_then(|node| node.spent.as_ref()).map(|spent| {
            let (name, help) =
                ("evolvenet_money_spent", "Money spent, and set aside for requests under way.");
            format!("# HELP {name} {help}\n# TYPE {name} gauge\n{name} {}\n", spent.total)
        });
        lines.chain(money).collect()
    }
}
