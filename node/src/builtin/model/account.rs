//! What a project has spent today, this month and in all. Every process that runs for it shares the file.

use std::{
    fs,
    io::{self, Read},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use serde::{Deserialize, Serialize};

use crate::calendar::Calendar;

/// The file is written over in place, which works on a full disk and cannot be torn by a kill.
const SIZE: usize = 512;

/// Money, in the unit of the prices. Requests that are under way count with the most that they can cost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Spent {
    /// In UTC.
    days: Calendar,
    pub today: f64,
    pub this_month: f64,
    pub total: f64,
    /// Whether a cap for the day or the month has refused the latest request.
    pub is_capped: bool,
}

impl Spent {
    /// Reads the account in `file`. Without one, nothing has been spent.
    pub fn read(file: &Path) -> io::Result<Self> {
        match fs::File::open(file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            open => open.and_then(|open| Self::locked(&open, file)),
        }
    }

    fn locked(mut open: &fs::File, file: &Path) -> io::Result<Self> {
        open.lock()?;
        let mut text = String::new();
        open.read_to_string(&mut text)?;
        let damaged = |_| {
            io::Error::other(format!("{} is damaged; delete it to start from 0", file.display()))
        };
        let spent = if text.is_empty() {
            Self::default()
        } else {
            serde_json::from_str(&text).map_err(damaged)?
        };
        let now = SystemTime::now().max(SystemTime::UNIX_EPOCH);
        Ok(spent.on(&humantime::format_rfc3339_seconds(now).to_string()[..10]))
    }

    fn on(mut self, day: &str) -> Self {
        let [is_new_day, is_new_month] = self.days.turn_to(day);
        if is_new_day {
            (self.today, self.is_capped) = (0.0, false);
        }
        if is_new_month {
            self.this_month = 0.0;
        }
        self
    }

    fn add(&mut self, money: f64) {
        for sum in [&mut self.today, &mut self.this_month, &mut self.total] {
            *sum = ((*sum + money).max(0.0) * 1e9).round() / 1e9;
        }
    }
}

pub(super) struct Account {
    pub file: PathBuf,
    pub per_day: Option<f64>,
    pub per_month: Option<f64>,
}

impl Account {
    pub fn has_caps(&self) -> bool {
        self.per_day.or(self.per_month).is_some()
    }

    fn change<T>(&self, change: impl FnOnce(&mut Spent) -> T) -> io::Result<T> {
        let open = fs::File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(&self.file)?;
        let mut spent = Spent::locked(&open, &self.file)?;
        let result = change(&mut spent);
        open.write_all_at(format!("{:SIZE$}", serde_json::to_string(&spent)?).as_bytes(), 0)?;
        Ok(result)
    }

    /// What each cap has left, with its key.
    fn room(&self, spent: &Spent) -> impl Iterator<Item = (&'static str, f64)> + use<> {
        let caps = [
            ("money_per_day", self.per_day, spent.today),
            ("money_per_month", self.per_month, spent.this_month),
        ];
        caps.into_iter().filter_map(|(key, cap, used)| Some((key, cap? - used)))
    }

    pub fn left(&self) -> Option<f64> {
        self.room(&Spent::read(&self.file).ok()?).map(|(_, left)| left).reduce(f64::min)
    }

    /// Books `money` before it is spent, or returns the key of the cap that forbids it.
    pub fn reserve(&self, money: f64) -> io::Result<Option<&'static str>> {
        if money == 0.0 && !self.has_caps() {
            return Ok(None);
        }
        self.change(|spent| {
            let passed = self
                .room(spent)
                .find(|(_, left)| money > *left + 1e-9 || *left <= 0.0)
                .map(|(key, _)| key);
            spent.is_capped = passed.is_some();
            spent.add(if spent.is_capped { 0.0 } else { money });
            passed
        })
    }

    /// Corrects a booking by `money`, which is negative for what was not used.
    pub fn settle(&self, money: f64) -> io::Result<()> {
        if money == 0.0 { Ok(()) } else { self.change(|spent| spent.add(money)) }
    }
}
