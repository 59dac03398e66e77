//! `sim --check`: what a scenario's checker makes of right and wrong answers.

use serde_json::{Value, json};
use sim::Audit;

use crate::text::{Report, count};

impl Report for Vec<Audit> {
    fn text(&self) -> String {
        let mut text = String::new();
        for Audit { source, tasks, left_out, wrong_answers, fooled } in self {
            let (accepted, rejected) = (tasks - left_out.len(), wrong_answers - fooled.len());
            text += &format!(
                "{source}: accepts {accepted} of {}, and rejects {rejected} of {}\n",
                count(*tasks, "reference answer"),
                count(*wrong_answers, "wrong one")
            );
            text.extend(left_out.iter().map(|(id, why)| {
                format!("  left out  {id}: {}\n", why.lines().next().unwrap_or_default())
            }));
            text.extend(fooled.iter().map(|id| format!("  fooled    {id}\n")));
        }
        text
    }

    fn json(&self) -> Value {
        json!({"sources": self})
    }
}
