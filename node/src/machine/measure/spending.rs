//! Where the meter stood when the round, the day and the month began.

use protocol::Time;
use serde::{Deserialize, Serialize};

use super::Measurer;
use crate::calendar::Calendar;

/// The meter at the start of the current round, day and month, each with that period's name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Spending {
    round: (u64, u64),
    day: (String, u64),
    month: (String, u64),
    /// A store of format 1 has none.
    days: Option<Calendar>,
}

impl Spending {
    /// The meter starts again if its file is deleted.
    pub fn start_by(&mut self, meter: u64) {
        for start in [&mut self.round.1, &mut self.day.1, &mut self.month.1] {
            *start = meter.min(*start);
        }
    }
}

impl Measurer {
    /// The meter at the start of a round.
    pub(crate) fn meter_before(&mut self, round: u64) -> u64 {
        if self.state.spending.round.0 < round {
            (self.state.spending.round, self.changed) = ((round, self.results.meter), true);
            self.results.begin_round();
        }
        self.state.spending.round.1
    }

    /// Lets the meter rise to `limit`, or only by what is left for today and for this month.
    pub(crate) fn allow(&mut self, limit: u64, now: Time) {
        let budget = self.settings.budget;
        if budget.per_day.is_none() && budget.per_month.is_none() {
            self.results.limit = limit;
            return;
        }
        let moment = std::time::UNIX_EPOCH + std::time::Duration::from_millis(now.0);
        let date = humantime::format_rfc3339_seconds(moment).to_string();
        let spending = &mut self.state.spending;
        let mut limit = limit;
        let days = spending.days.get_or_insert_with(|| Calendar::starting_on(&spending.day.0));
        let [is_new_day, is_new_month] = days.turn_to(&date[..10]);
        for (period, name, is_new, cap) in [
            (&mut spending.day, &date[..10], is_new_day, budget.per_day),
            (&mut spending.month, &date[..7], is_new_month, budget.per_month),
        ] {
            if name != period.0 {
                let start = if is_new { self.results.meter } else { period.1 };
                (*period, self.changed) = ((name.to_owned(), start), true);
            }
            limit = cap.map_or(limit, |cap| limit.min(period.1.saturating_add(cap)));
        }
        self.results.limit = limit;
    }
}
