//! Hard budgets for tokens and money: for one process, and lasting ones by day and month.

use std::{
    path::PathBuf,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use protocol::Digest;

use super::account::Account;
use crate::{
    lock,
    work::{
        Fault,
        agent::{Agent, Answer, Request},
    },
};

/// Tokens, and money.
type Cost = (u64, f64);

pub struct SpendingCap {
    tokens: Option<u64>,
    money: Option<f64>,
    /// What has been paid, plus the most that the requests under way can cost.
    committed: Mutex<Cost>,
    account: Option<Account>,
    is_patient: AtomicBool,
}

impl SpendingCap {
    pub fn new(tokens: Option<u64>, money: Option<f64>) -> Self {
        Self { tokens, money, committed: Mutex::default(), account: None, is_patient: false.into() }
    }

    /// Books all money in `file`, whose folder has to exist, and caps it by day and month.
    pub fn with_account(self, file: PathBuf, per_day: Option<f64>, per_month: Option<f64>) -> Self {
        Self { account: Some(Account { file, per_day, per_month }), ..self }
    }

    /// Whether a cap by day or month only stops the work at hand, as for a service, and is no error.
    pub fn set_patient(&self, is_patient: bool) {
        self.is_patient.store(is_patient, Relaxed);
    }

    /// Books what an agent reports, if it calls its model by itself.
    pub fn booking(self: &Arc<Self>, agent: Arc<dyn Agent>) -> Arc<dyn Agent> {
        Arc::new(Booked { agent, cap: self.clone(), dearest: Mutex::default() })
    }

    pub(crate) fn counts_money(&self) -> bool {
        self.money.is_some() || self.account.as_ref().is_some_and(Account::has_caps)
    }

    pub(super) fn money_left(&self) -> Option<f64> {
        let own = self.money.map(|limit| limit - lock(&self.committed).1);
        own.into_iter().chain(self.account.as_ref().and_then(Account::left)).reduce(f64::min)
    }

    fn book(&self, money: f64) -> Result<(), Fault> {
        match self.account.as_ref().map(|account| account.reserve(money)).transpose()?.flatten() {
            None => Ok(()),
            Some(key) if self.is_patient.load(Relaxed) => {
                tracing::warn!(
                    "nothing more is run for now, because it could pass `{key}` under [budget]"
                );
                Err(Fault::Stopped)
            }
            Some(key) => Err(over(key)),
        }
    }

    /// What has been paid for is worth keeping, so a failure here does not fail it. The next booking will.
    fn rebook(&self, booked: f64, paid: f64) {
        if let Some(Err(error)) = self.account.as_ref().map(|account| account.settle(paid - booked))
        {
            tracing::error!("what was spent cannot be recorded: {error}");
        }
    }

    /// Sets aside the most that a request can cost, before it is sent.
    pub(super) fn reserve(&self, most: Cost) -> Result<(), Fault> {
        let mut committed = lock(&self.committed);
        let after = (committed.0.saturating_add(most.0), committed.1 + most.1);
        if self.tokens.is_some_and(|limit| after.0 > limit) {
            return Err(over("tokens"));
        } else if self.money.is_some_and(|limit| after.1 > limit) {
            return Err(over("money"));
        }
        self.book(most.1)?;
        *committed = after;
        Ok(())
    }

    pub(super) fn settle(&self, reserved: Cost, paid: Cost) {
        self.rebook(reserved.1, paid.1);
        let mut committed = lock(&self.committed);
        *committed = (
            committed.0.saturating_sub(reserved.0).saturating_add(paid.0),
            committed.1 - reserved.1 + paid.1,
        );
    }
}

fn over(key: &str) -> Fault {
    Fault::Fatal(format!(
        "the next request could pass `{key}` under [budget]; finished rollouts are kept, and the same \
         command resumes"
    ))
}

struct Booked {
    agent: Arc<dyn Agent>,
    cap: Arc<SpendingCap>,
    /// A rollout's price is known only afterwards, so each is booked as the dearest so far.
    dearest: Mutex<Option<f64>>,
}

impl Agent for Booked {
    fn fingerprint(&self) -> Digest {
        self.agent.fingerprint()
    }

    fn is_deterministic(&self) -> bool {
        self.agent.is_deterministic()
    }

    fn answer(&self, request: &Request) -> Result<Answer, Fault> {
        let dearest = lock(&self.dearest);
        let booked = dearest.unwrap_or(0.0);
        // Under a cap the first runs alone, to show what one costs.
        let has_caps = self.cap.account.as_ref().is_some_and(Account::has_caps);
        let alone = (dearest.is_none() && has_caps).then_some(dearest);
        self.cap.book(booked)?;
        let answer = self.agent.answer(request);
        let reported = match &answer {
            Ok(answer) => answer.money,
            Err(_) => request.scratch.reported_usage().map_or(booked, |(_, money)| money),
        };
        let paid = if reported.is_finite() { reported.max(0.0) } else { 0.0 };
        self.cap.rebook(booked, paid);
        let mut dearest = alone.unwrap_or_else(|| lock(&self.dearest));
        *dearest = Some(dearest.unwrap_or(0.0).max(paid));
        answer
    }
}
