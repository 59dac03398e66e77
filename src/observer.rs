//! How a program follows long work, and stops it.

/// Is told what a [`Project`](crate::Project) does meanwhile. The library itself prints nothing, and
/// handles no signal.
pub trait Observer: Send + Sync {
    /// Something that the user should know, such as a field of the task file that is not used.
    fn note(&self, _text: &str) {}

    /// `done` of at most `total` steps have ended.
    fn progress(&self, _done: u64, _total: u64) {}

    /// A line has been added to the journal, as when a proposal is adopted or rejected.
    fn decided(&self, _record: &node::Record) {}

    /// Work begins that `stop` ends early, from any thread. No finished rollout is lost.
    fn stoppable(&self, _stop: Box<dyn FnOnce() + Send>) {}
}

/// Observes nothing.
impl Observer for () {}
