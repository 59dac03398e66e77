//! The judge of promptfoo tests that do more than compare text.
//!
//! A test that promptfoo would pass scores 1. One that it would fail scores the weighted share of its
//! assertions that pass, or with a `threshold` the mean that fell short of it.

use std::sync::{Arc, LazyLock};

use protocol::{Digest, Hasher, Task, text_of};
use regex::Regex;
use serde_json::{Value, json};

use super::{Judge, Judgement, Unjudgeable, llm, per_task};
use crate::{
    agent::Answer,
    builtin::{
        checks::{Check, Grading, Rule, Test},
        code::{Code, Language, Runner},
    },
    model::Model,
    words::clip,
    work::{Fault, Scratch},
};

/// The most that a failed test scores.
const NEARLY: f64 = 0.99;
/// promptfoo's `threshold` for `g-eval`, if none is given.
const CRITERIA_THRESHOLD: f64 = 0.7;

pub(in crate::builtin) struct TestJudge {
    /// For all other tasks.
    pub rest: Arc<dyn Judge>,
    pub model: Option<Model>,
    pub runner: Option<Runner>,
    /// Its version, if it is installed and needed.
    pub promptfoo: Option<String>,
}

struct Verdict {
    passes: bool,
    /// As promptfoo has it, which may be any number.
    score: f64,
    reason: String,
}

impl Verdict {
    fn new(passes: bool, reason: String) -> Self {
        Self { passes, score: passes.into(), reason }
    }

    /// From what a function has returned. `None` if that is no verdict.
    fn returned(value: &Value, check: &Check, language: Language) -> Option<Self> {
        let reason = format!("`{}` returned {}", check.name, clip(&value.to_string(), 200));
        match value {
            Value::Bool(passes) => Some(Self::new(*passes != check.negate, reason)),
            Value::Number(number) => {
                let score = number.as_f64()?;
                let passes = check.threshold.map_or(score > 0.0, |least| score >= least);
                Some(Self { passes: passes != check.negate, score, reason })
            }
            Value::String(text) if language == Language::Python => {
                let text = if text.starts_with('{') { text.clone() } else { text.to_lowercase() };
                Self::returned(&serde_json::from_str(&text).ok()?, check, language)
            }
            Value::Object(fields) => {
                let (passes, score) = (
                    fields.get("pass").or(fields.get("pass_"))?.as_bool()?,
                    value["score"].as_f64()?,
                );
                let is_short = language == Language::Python
                    && check.threshold.is_some_and(|least| score < least);
                let reason = value["reason"].as_str().map_or(reason, Into::into);
                Some(Self { passes: (passes && !is_short) != check.negate, score, reason })
            }
            _ => None,
        }
    }
}

/// One answer to one test.
struct Hearing<'a> {
    judge: &'a TestJudge,
    test: &'a Test,
    task: &'a Task,
    answer: &'a Answer,
    scratch: &'a Scratch,
}

impl Hearing<'_> {
    fn runner(&self) -> Result<&Runner, Fault> {
        self.judge.runner.as_ref().ok_or(Fault::Fatal("`run_code` is not set".into()))
    }

    /// What a function returns, or the failure that its exception is.
    fn call(
        &self,
        code: &Code,
        output: &Value,
        config: &Value,
    ) -> Result<Result<Value, String>, Fault> {
        let Test { vars, metadata, folder, .. } = self.test;
        let mut context = json!({
            "prompt": text_of(&self.task.input),
            "vars": vars,
            "test": self.test.written,
            "provider": {"id": "evolvenet", "label": "evolvenet"},
            "providerResponse": {"output": self.answer.output, "cost": self.answer.money, "tokenUsage": {"total": self.answer.tokens}},
        });
        (context["test"]["vars"], context["test"]["metadata"]) = (json!(vars), json!(metadata));
        if !config.is_null() {
            context["config"] = config.clone();
        }
        let outcome = self.runner()?.call(code, ("output", output), &context, folder)?;
        Ok(outcome.map_err(|thrown| thrown.to_string()))
    }

    fn transformed(
        &self,
        transform: Option<&Code>,
        output: &Value,
    ) -> Result<Result<Value, Verdict>, Fault> {
        let Some(code) = transform else { return Ok(Ok(output.clone())) };
        let failure =
            |why: String| Verdict::new(false, format!("`transform` fails on this answer: {why}"));
        Ok(match self.call(code, output, &Value::Null)? {
            Ok(Value::Null) => Err(failure("it returns nothing".into())),
            result => result.map_err(failure),
        })
    }

    fn graded(
        &self,
        check: &Check,
        grading: Grading,
        text: &str,
        output: &Value,
    ) -> Result<Verdict, Fault> {
        let model = self.judge.model.as_ref().ok_or(Fault::Fatal("no model grades".into()))?;
        let rubric = match grading {
            Grading::Requirement => format!(
                "{text}\n\nScore 1 if the answer meets this, and 0 if it does not. A score from 0.5 is a pass."
            ),
            Grading::Criteria => format!("{text}\n\nScore how well the answer meets this."),
            Grading::Reference => format!(
                "An expert answers: {text}\n\nScore 0 if the answer's facts disagree with the expert's, and otherwise 1. It may say less or more, and in any style."
            ),
        };
        let case = json!({"task": llm::readable(&self.task.input), "answer": output});
        let llm::Grade { score, feedback, pass } = llm::grade(model, &rubric, &case)?;
        let passes = match (grading, check.threshold) {
            (Grading::Criteria, least) => score >= least.unwrap_or(CRITERIA_THRESHOLD),
            (_, Some(least)) => pass != Some(false) && score >= least,
            (_, None) => pass.unwrap_or(score >= 0.5),
        };
        let wish = if check.negate { "must not meet" } else { "must meet" };
        Ok(Verdict {
            passes: passes != check.negate,
            score: if check.negate { 1.0 - score } else { score },
            reason: format!("the answer {wish} \"{}\": {feedback}", clip(text.trim(), 300)),
        })
    }

    fn by_promptfoo(
        &self,
        check: &Check,
        [assertion, options, tools]: [&Value; 3],
        output: &Value,
    ) -> Result<Verdict, Fault> {
        // It reports the outage of a service that it calls as a failed assertion.
        static OUTAGE: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r"(?i)^[^:\n]*\b(?:API (?:call )?error|error (?:from|calling)|no output|embedding not found|webhook error|unknown error|API key)";
            Regex::new(pattern).expect("valid regex")
        });
        let Test { vars, metadata, folder, .. } = self.test;
        let arguments = json!({
            "prompt": text_of(&self.task.input),
            "assertion": assertion,
            "tools": tools,
            "test": {"vars": vars, "metadata": metadata, "options": options},
            "providerResponse": {"output": output},
        });
        let failed = |why: &str| {
            Fault::Failed(format!("promptfoo could not judge `{}`: {}", check.name, clip(why, 500)))
        };
        let result = self
            .runner()?
            .ask_promptfoo(arguments, folder)?
            .map_err(|thrown| failed(&thrown.to_string()))?;
        let (passes, reason) = (result["pass"] == true, text_of(&result["reason"]));
        if result["metadata"]["graderError"] == true || OUTAGE.is_match(&reason) {
            return Err(failed(&reason));
        }
        Ok(Verdict {
            passes,
            score: result["score"].as_f64().unwrap_or(passes.into()),
            reason: clip(&reason, 500),
        })
    }

    fn verdict(&self, check: &Check, output: &Value) -> Result<Verdict, Fault> {
        let output = match self.transformed(check.transform.as_ref(), output)? {
            Ok(output) => output,
            Err(failure) => return Ok(failure),
        };
        let within = |amount: f64, what: String| {
            let most = check.threshold.unwrap_or_default();
            Verdict::new(
                (amount <= most) != check.negate,
                format!("{what}, and `{}` has the threshold {most}", check.name),
            )
        };
        Ok(match &check.rule {
            Rule::Match(assertion) => {
                match (per_task::compare(assertion, &text_of(&output))?, check.negate) {
                    (judgement, false) => Verdict::new(judgement.score >= 1.0, judgement.feedback),
                    (judgement, true) => Verdict::new(
                        judgement.score < 1.0,
                        per_task::complaint_of_negated(assertion),
                    ),
                }
            }
            Rule::Graded(grading, text) => self.graded(check, *grading, text, &output)?,
            Rule::Code { code, config } => match self.call(code, &output, config)? {
                Ok(value) => Verdict::returned(&value, check, code.language).unwrap_or_else(|| {
                    let value = clip(&value.to_string(), 200);
                    Verdict::new(
                        false,
                        format!("`{}` returned {value}, which is no verdict", check.name),
                    )
                }),
                Err(thrown) => Verdict::new(false, format!("`{}` threw {thrown}", check.name)),
            },
            Rule::Latency => within(
                self.scratch.millis() as f64,
                format!("the answer took {} ms", self.scratch.millis()),
            ),
            Rule::Cost if self.answer.money <= 0.0 => {
                return Err(Fault::Failed(
                    "the assertion `cost` needs a cost: give `input_price` and `output_price` under [model], or have the agent write usage.json".into(),
                ));
            }
            Rule::Cost => {
                within(self.answer.money, format!("the answer cost {}", self.answer.money))
            }
            Rule::Set(members) => self.together(members, check.threshold, &output)?.0,
            Rule::Promptfoo { assertion, options, tools, .. } => {
                self.by_promptfoo(check, [assertion, options, tools], &output)?
            }
        })
    }

    /// The verdict of several checks, and the weighted share of them that pass.
    fn together(
        &self,
        checks: &[Check],
        threshold: Option<f64>,
        output: &Value,
    ) -> Result<(Verdict, f64), Fault> {
        let (mut score, mut passed, mut total, mut reasons) = (0.0, 0.0, 0.0, Vec::new());
        for check in checks.iter().filter(|check| check.weight > 0.0) {
            let verdict = self.verdict(check, output)?;
            score += verdict.score * check.weight;
            passed += f64::from(verdict.passes) * check.weight;
            total += check.weight;
            reasons.extend((!verdict.passes).then_some(verdict.reason));
        }
        let (score, share) = if total > 0.0 { (score / total, passed / total) } else { (0.0, 1.0) };
        let passes = threshold.map_or(reasons.is_empty(), |least| score >= least);
        reasons.extend(
            threshold.map(|least| format!("the score {score:.2} is below the threshold {least}")),
        );
        Ok((Verdict { passes, score, reason: reasons.join("; ") }, share))
    }

    fn judgement(&self) -> Result<Judgement, Fault> {
        let (test, text) = (self.test, &self.answer.output);
        let parsed = serde_json::from_str(text).ok().filter(|_| test.is_structured);
        let output =
            match self.transformed(test.transform.as_ref(), &parsed.unwrap_or(json!(text)))? {
                Ok(output) => output,
                Err(failure) => return Ok(Judgement::wrong(failure.reason)),
            };
        let (Verdict { passes, score, reason }, share) =
            self.together(&test.checks, test.threshold, &output)?;
        let short = if test.threshold.is_some() { score } else { share };
        Ok(if passes {
            Judgement::right()
        } else {
            Judgement::new(short.clamp(0.0, NEARLY), &reason)
        })
    }
}

impl Judge for TestJudge {
    fn fingerprint(&self) -> Digest {
        let parts = (
            self.model.as_ref().map(Model::fingerprint),
            self.runner.as_ref().map(Runner::fingerprint),
        );
        Hasher::new("promptfoo tests 1")
            .digest(self.rest.fingerprint())
            .value(&(parts, &self.promptfoo))
            .finish()
    }

    fn examine(&self, task: &Task) -> Result<(), Unjudgeable> {
        let Some(test) = Test::of(task) else { return self.rest.examine(task) };
        let may_run = self.runner.is_some();
        if !may_run
            && (test.transform.is_some() || test.leaves().any(|check| check.transform.is_some()))
        {
            return Err(Unjudgeable::NeedsConsent("transform".into()));
        }
        test.leaves().try_for_each(|check| {
            let name = check.name.clone();
            match &check.rule {
                Rule::Match(assertion) => per_task::examine(assertion),
                Rule::Graded(..) if self.model.is_none() => Err(Unjudgeable::NeedsModel(name)),
                Rule::Code { .. } if !may_run => Err(Unjudgeable::NeedsConsent(name)),
                Rule::Promptfoo { .. } if !may_run => Err(Unjudgeable::PromptfooNeedsConsent(name)),
                Rule::Promptfoo { .. } if self.promptfoo.is_none() => {
                    Err(Unjudgeable::NeedsPromptfoo(name))
                }
                _ => Ok(()),
            }
        })
    }

    fn asks_model(&self) -> bool {
        self.rest.asks_model()
    }

    fn reference(&self, task: &Task) -> Option<String> {
        self.rest.reference(task)
    }

    fn judge(&self, task: &Task, answer: &Answer, scratch: &Scratch) -> Result<Judgement, Fault> {
        match Test::of(task) {
            Some(test) => Hearing { judge: self, test: &test, task, answer, scratch }.judgement(),
            None => self.rest.judge(task, answer, scratch),
        }
    }
}
