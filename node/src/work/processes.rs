//! Ending a command with all that it has started, also when this process has to end at once.

use std::{
    collections::BTreeSet,
    fs, io,
    os::unix::process::CommandExt,
    process::{Child, Command, ExitStatus},
    sync::{Mutex, PoisonError, RwLock},
};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::lock;

// Signals are the whole process's, and so is this list of the commands' ids.
static RUNNING: Mutex<BTreeSet<i32>> = Mutex::new(BTreeSet::new());
/// Held to start a command. Whoever has it alone knows that the list is complete.
static STARTING: RwLock<()> = RwLock::new(());

/// Only Linux tells.
fn children(parent: i32) -> Vec<i32> {
    let threads = fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
    let lists =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    Vec::from_iter(lists).join(" ").split_whitespace().filter_map(|id| id.parse().ok()).collect()
}

/// Hosts give each shell command a process group of its own, so the leader's is not enough.
fn kill_family(leader: i32) {
    let (mut family, mut open) = (Vec::new(), vec![leader]);
    while let Some(id) = open.pop() {
        family.extend(Pid::from_raw(id));
        open.extend(children(id));
    }
    for member in family {
        let _ = (kill_process_group(member, Signal::KILL), kill_process(member, Signal::KILL));
    }
}

/// A command in a process group of its own.
pub(super) struct Family {
    pub leader: Child,
}

impl Family {
    pub fn start(command: &mut Command) -> io::Result<Self> {
        let _turn = STARTING.read().unwrap_or_else(PoisonError::into_inner);
        let leader = command.process_group(0).spawn()?;
        lock(&RUNNING).insert(leader.id() as i32);
        Ok(Self { leader })
    }

    /// The leader is reaped last, so that its id cannot have gone to another process.
    pub fn end(mut self) -> io::Result<ExitStatus> {
        kill_family(self.leader.id() as i32);
        lock(&RUNNING).remove(&(self.leader.id() as i32));
        self.leader.wait()
    }
}

/// Ends this process at once, with every command that any [`Shell`](super::Shell) is running.
pub fn exit_with_commands(code: i32) -> ! {
    let _no_more = STARTING.write();
    let running = lock(&RUNNING);
    running.iter().copied().for_each(kill_family);
    std::process::exit(code)
}
