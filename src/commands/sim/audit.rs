//! `sim --check`: what a scenario's checker makes of right and wrong answers.

use serde_json::json;
use sim::{Audit, Scenario};

use crate::{
    failure::Result,
    output::{Output, count},
};

pub fn run(scenario: &Scenario, step: usize) -> Result<Output> {
    let spinner = indicatif::ProgressBar::new_spinner();
    let audits = Audit::of(scenario, step, &|| spinner.inc(1))?;
    spinner.finish_and_clear();

    let mut text = String::new();
    for Audit { source, tasks, left_out, wrong_answers, fooled } in &audits {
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
    Ok(Output::new(json!({"sources": audits}), text))
}
