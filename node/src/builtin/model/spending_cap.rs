//! Hard budgets for tokens and money, shared by all models of one process.

use std::sync::Mutex;

use crate::lock;
use crate::work::Fault;

/// Tokens, and money.
type Cost = (u64, f64);

pub struct SpendingCap {
    tokens: Option<u64>,
    money: Option<f64>,
    /// What has been paid, plus the most that the requests under way can cost.
    committed: Mutex<Cost>,
}

impl SpendingCap {
    pub fn new(tokens: Option<u64>, money: Option<f64>) -> Self {
        Self { tokens, money, committed: Mutex::default() }
    }

    pub(crate) fn counts_money(&self) -> bool {
        self.money.is_some()
    }

    pub(super) fn money_left(&self) -> Option<f64> {
        self.money.map(|limit| limit - lock(&self.committed).1)
    }

    /// Sets aside the most that a request can cost, before it is sent.
    pub(super) fn reserve(&self, most: Cost) -> Result<(), Fault> {
        let mut committed = lock(&self.committed);
        let after = (committed.0.saturating_add(most.0), committed.1 + most.1);
        let over = [
            ("tokens", self.tokens.is_some_and(|limit| after.0 > limit)),
            ("money", self.money.is_some_and(|limit| after.1 > limit)),
        ];
        if let Some((key, _)) = over.into_iter().find(|(_, is_over)| *is_over) {
            return Err(Fault::Fatal(format!(
                "the next request could pass `{key}` under [budget]; finished rollouts are kept, \
                 and the same command resumes"
            )));
        }
        *committed = after;
        Ok(())
    }

    pub(super) fn settle(&self, reserved: Cost, paid: Cost) {
        let mut committed = lock(&self.committed);
        *committed = (
            committed.0.saturating_sub(reserved.0).saturating_add(paid.0),
            committed.1 - reserved.1 + paid.1,
        );
    }
}
