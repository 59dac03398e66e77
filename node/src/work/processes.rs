//! Ending a command with all that it has started, also when this process has to end at once.

use std::{
    collections::BTreeMap,
    fs, io,
    os::unix::process::CommandExt,
    process::{Child, Command, ExitStatus},
    sync::{
        Mutex, PoisonError, RwLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group, waitid,
};

use crate::lock;

// Signals are the whole process's, and so is this list of the commands' ids and marks.
static RUNNING: Mutex<BTreeMap<i32, String>> = Mutex::new(BTreeMap::new());
static STARTED: AtomicU64 = AtomicU64::new(0);
/// Held to start a command. Whoever has it alone knows that the list is complete.
static STARTING: RwLock<()> = RwLock::new(());

/// The variable that has a command's mark. A process keeps it when it leaves its parent.
const MARK: &str = "EVOLVENET_COMMAND";

/// Only Linux tells.
fn marked(mark: &str) -> impl Iterator<Item = i32> {
    let (all, entry) =
        (fs::read_dir("/proc").into_iter().flatten().flatten(), format!("{MARK}={mark}"));
    all.filter_map(move |process| {
        let id = process.file_name().to_str()?.parse().ok()?;
        let variables = fs::read(process.path().join("environ")).ok()?;
        variables
            .split(|byte| *byte == 0)
            .any(|variable| variable == entry.as_bytes())
            .then_some(id)
    })
}

fn children(parent: i32) -> Vec<i32> {
    if !cfg!(target_os = "linux") {
        let listed = Command::new("pgrep")
            .args(["-P", &parent.to_string()])
            .output()
            .map(|done| done.stdout);
        return String::from_utf8_lossy(&listed.unwrap_or_default())
            .lines()
            .filter_map(|id| id.parse().ok())
            .collect();
    }
    let threads = fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
    let lists =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    Vec::from_iter(lists).join(" ").split_whitespace().filter_map(|id| id.parse().ok()).collect()
}

/// Hosts give each shell command a process group of its own, so the leader's is not enough.
fn kill_family(leader: i32, mark: Option<&str>) {
    let (mut family, mut open) = (Vec::new(), vec![leader]);
    open.extend(mark.into_iter().flat_map(marked));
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
        let since_1970 = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let mark = format!("{}-{since_1970}-{}", std::process::id(), STARTED.fetch_add(1, Relaxed));
        let leader = command.env(MARK, &mark).process_group(0).spawn()?;
        lock(&RUNNING).insert(leader.id() as i32, mark);
        Ok(Self { leader })
    }

    /// It is left to be reaped.
    pub fn has_ended(&self) -> bool {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        !matches!(waitid(WaitId::Pid(Pid::from_child(&self.leader)), options), Ok(None))
    }

    /// A command that has ended by itself may leave a detached server for the next one.
    pub fn end(mut self, is_cut_short: bool) -> io::Result<ExitStatus> {
        let id = self.leader.id() as i32;
        let mark = lock(&RUNNING).get(&id).filter(|_| is_cut_short).cloned();
        kill_family(id, mark.as_deref());
        lock(&RUNNING).remove(&id);
        // It is reaped last, so that its id cannot have gone to another process.
        self.leader.wait()
    }
}

/// Ends this process at once, with every command that any [`Shell`](super::Shell) is running.
pub fn exit_with_commands(code: i32) -> ! {
    let _no_more = STARTING.write();
    let running = lock(&RUNNING);
    running.iter().for_each(|(leader, mark)| kill_family(*leader, Some(mark)));
    std::process::exit(code)
}
