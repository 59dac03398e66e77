//! Telling when a day or a month begins, by a clock that may be wrong.

use serde::{Deserialize, Serialize};

const DAYS_KNOWN: usize = 8;

/// The days that the clock has shown lately, each as `2026-12-31`, with the latest last.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Calendar(Vec<String>);

impl Calendar {
    pub fn starting_on(day: &str) -> Self {
        Self(vec![day.into()])
    }

    fn today(&self) -> Option<&str> {
        self.0.last().map(String::as_str)
    }

    /// Says whether a day begins, and whether a month does. Only a step forward to one that is not
    /// known counts, so setting the clock back buys nothing, and neither does setting it right again.
    pub fn turn_to(&mut self, day: &str) -> [bool; 2] {
        let begins = [10, 7].map(|end| {
            let is_known = self.0.iter().any(|known| known.get(..end) == day.get(..end));
            !is_known && self.today().is_none_or(|today| day > today)
        });
        self.0.retain(|known| known != day);
        self.0.push(day.into());
        self.0.drain(..self.0.len().saturating_sub(DAYS_KNOWN));
        begins
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_begins_only_when_the_date_moves_on_to_a_new_one() {
        let mut calendar = Calendar::starting_on("2026-03-31");
        let days =
            ["2026-02-10", "2026-03-31", "2026-04-01", "2026-04-02", "2025-01-01", "2025-01-02"];
        let (none, day, both) = ([false; 2], [true, false], [true; 2]);
        assert_eq!(days.map(|day| calendar.turn_to(day)), [none, none, both, day, none, day]);
    }
}
