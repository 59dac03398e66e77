//! The `llm` agent: a model, with the harness as its program.
//!
//! Hooks probe for context, the model answers or calls tools, hooks transform and validate the
//! answer, and on a complaint the model tries again with a hint.

use protocol::Digest;

use super::{Agent, Answer, Request, hooks::Hooks, prompt, prompt::Parameters, tools};
use crate::{
    model::Model,
    work::{Fault, Folders},
};

pub struct LlmAgent {
    model: Model,
    folders: Folders,
}

impl LlmAgent {
    pub fn new(model: Model) -> Self {
        Self { model, folders: Folders::default() }
    }
}

impl Agent for LlmAgent {
    fn fingerprint(&self) -> Digest {
        protocol::Hasher::new("llm agent 2").digest(self.model.fingerprint()).finish()
    }

    fn is_deterministic(&self) -> bool {
        self.model.repeats_itself()
    }

    fn answer(&self, request: &Request) -> Result<Answer, Fault> {
        let (harness, hooks) = (&request.harness.harness, Hooks::of(request));
        let Parameters { mut tool_calls, mut retries, .. } = Parameters::of(harness)?;
        let context = hooks.probe()?;
        // The last eighth is for the turns that follow.
        let mut chat = prompt(harness, request.input, &context, self.model.room() / 8 * 7)?;
        let mut answer = Answer {
            trace: context.iter().map(|found| format!("probe: {found}\n")).collect(),
            ..Answer::default()
        };
        loop {
            let reply = self.model.ask(&chat)?;
            if reply.is_all_reasoning() {
                return Err(Fault::Failed(
                    "the model was stopped before it answered, by a filter or by reasoning for too long; \
                     raise `max_tokens` or lower `reasoning_effort` under [model]".into(),
                ));
            }
            answer.tokens = answer.tokens.saturating_add(reply.tokens());
            answer.money += self.model.price(reply.usage.unwrap_or_default());
            answer.trace.extend(
                (!reply.reasoning.is_empty()).then(|| format!("reasoning: {}\n", reply.reasoning)),
            );
            // That is the harness's doing as much as a wrong answer is, and an evolver should know.
            answer.trace.extend(reply.cut_off.then_some("the reply was cut off\n"));
            let result = match tool_calls {
                0 => None,
                _ => tools::answer_call(&reply.text, request, self.model.shell(), &self.folders)?,
            };
            answer.output = hooks.transform(&reply.text)?;
            let next = if result.is_some() {
                tool_calls -= 1;
                result
            } else {
                let complaint = hooks.validate(&answer.output)?.join("\n");
                let again = !complaint.is_empty() && retries > 0;
                retries = retries.saturating_sub(1);
                again.then(|| hooks.hint(complaint, &answer.output)).transpose()?
            };
            answer.trace.extend(
                (next.is_some() || answer.output != reply.text)
                    .then(|| format!("model: {}\n", reply.text)),
            );
            let Some(next) = next else { return Ok(answer) };
            answer.trace += &format!("harness: {next}\n");
            // Anthropic refuses an empty turn.
            let said = if reply.text.is_empty() { "(nothing)".into() } else { reply.text };
            chat.turns.extend([("assistant".into(), said), ("user".into(), next)]);
            if chat.bytes() > self.model.room() {
                answer.trace += "the context is full\n";
                return Ok(answer);
            }
        }
    }
}
