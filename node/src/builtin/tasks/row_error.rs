//! What can be wrong with one task in a file, and the limits that tasks have.

use harness::input::{Fixable, Mistake};

pub(super) const MAX_TASKS: usize = 1_000_000;
pub(super) const MAX_TASK_BYTES: usize = 4 << 20;
pub(super) const MAX_TAGS: usize = 64;
/// One for each letter.
pub(super) const MAX_CHOICES: usize = 26;
/// List-valued vars multiply a test. Past this, it is more likely a mistake than a wish.
pub(super) const MAX_COMBINATIONS: usize = 10_000;

#[derive(Debug, thiserror::Error)]
pub(super) enum RowError {
    #[error("this is not a task")]
    NotTask,
    #[error("unknown key `{key}`")]
    Slip { key: String, meant: &'static str },
    #[error("`{name}` is missing (this task has: {present})")]
    Missing { name: String, part: &'static str, present: String },
    #[error("a repository task needs `{0}`")]
    RepositoryNeeds(&'static str),
    #[error("there is no repository at `{0}`")]
    NoRepository(String),
    #[error("`{0}` is not a split")]
    Split(String),
    #[error("the tags `{0}` are not a JSON object")]
    Tags(String),
    #[error("a task may have {MAX_TAGS} tags")]
    TooManyTags,
    #[error("this task is over {} MiB", MAX_TASK_BYTES >> 20)]
    TooLarge,
    #[error("there are more than {MAX_TASKS} tasks")]
    TooMany,
    #[error("the assertion `{0}` needs promptfoo's code or a model")]
    Assertion(String),
    #[error("the weight {0} is out of range")]
    Weight(f64),
    #[error("`{0}` is a program, which is never run")]
    Program(String),
    #[error("{0}: {problem}", problem = .1.problem)]
    File(String, Mistake),
    #[error("`vars` is {0}")]
    Vars(String),
    #[error("the test has no `vars`")]
    NoVars,
    #[error("its lists make more than {MAX_COMBINATIONS} tasks")]
    Combinations,
    #[error("`choices` is not a list of 2 to {MAX_CHOICES} items")]
    Choices,
    #[error("promptfoo's `{0}` is not supported, and the scores would be wrong without it")]
    Unsupported(String),
    #[error("{0} does not hold one test")]
    DefaultTest(String),
}

impl Fixable for RowError {
    fn fix(&self) -> String {
        match self {
            Self::Slip { meant, .. } => return format!("did you mean `{meant}`?"),
            Self::Missing { part, .. } => {
                return format!("add it, or name another field as `{part}` under [fields]");
            }
            Self::File(_, mistake) => &mistake.fix,
            Self::NotTask => "write an object with `input` and `expected`",
            Self::RepositoryNeeds(_) => "add it",
            Self::NoRepository(_) => "give a URL, or a path relative to this file",
            Self::Split(_) => "use train, val or test",
            Self::Tags(_) => "write them like topic=billing",
            Self::Unsupported(_) => "remove it, and do its work in the agent or in a command judge",
            Self::DefaultTest(_) => "write a mapping with `assert` or `vars` there",
            Self::Choices => r#"write it like ["red", "green"], or rename the field"#,
            Self::TooManyTags => "remove some",
            Self::TooLarge => "keep large data in a file that the task names",
            Self::TooMany => "use a sample",
            Self::Assertion(_) => "remove it, and check that in a command judge",
            Self::Weight(_) => "use a number from 0 to 1000000",
            Self::Program(_) => "save what it makes as text",
            Self::Vars(_) => "write the variables here, as a mapping",
            Self::NoVars => "give it at least one",
            Self::Combinations => "shorten them",
        }
        .into()
    }
}
