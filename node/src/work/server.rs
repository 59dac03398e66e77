//! A command that stays running, and answers many calls as lines of JSON, several at a time.
//!
//! Each line has a `call` number, which its reply repeats. A process that lets a call time out gets no
//! more, and is ended once its other calls are. The calls that a crash loses are tried again each in a
//! process of its own, so that one which always crashes takes no other along twice.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsString,
    io::{self, BufRead, BufReader, Read, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
    path::PathBuf,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
        mpsc::{self, Sender},
    },
    time::{Duration, Instant},
};

use protocol::{Digest, text_of};
use serde_json::Value;

use super::{Fault, Shell, processes::Family};
use crate::{lock, words::clip};

const MAX_LINE: u64 = 8 << 20;
const MAX_LOG: usize = 2000;
const MAX_ERROR: usize = 8000;
const POLL: Duration = Duration::from_millis(50);
/// Importing a module or reaching a cluster may take longer than a call is allowed.
const LEAST_TO_START: Duration = Duration::from_secs(120);
/// How long a process has to tidy up once its input has ended.
const GRACE: Duration = Duration::from_secs(3);

/// Where the other end is.
pub(crate) enum Way {
    Command {
        command: String,
        env: Vec<(&'static str, OsString)>,
    },
    /// In the program that has started this one.
    Socket(PathBuf),
}

/// What the threads that read a process share with its callers.
#[derive(Default)]
struct Heard {
    waiting: Mutex<HashMap<u64, Sender<Value>>>,
    has_ended: AtomicBool,
    /// The end of all that it has printed and that is no reply.
    log: Mutex<String>,
}

impl Heard {
    fn note(&self, line: &[u8]) {
        let mut log = lock(&self.log);
        *log += &String::from_utf8_lossy(line);
        let start = log.ceil_char_boundary(log.len().saturating_sub(MAX_LOG));
        log.drain(..start);
    }

    fn listen(self: &Arc<Self>, from: impl Read + Send + 'static, has_replies: bool) {
        let (heard, mut from, mut line) = (self.clone(), BufReader::new(from), Vec::new());
        std::thread::spawn(move || {
            while let Ok(length @ 1..) = from.by_ref().take(MAX_LINE).read_until(b'\n', &mut line) {
                if has_replies && length as u64 == MAX_LINE {
                    heard.note(
                        format!("\nit printed a line of over {} MiB", MAX_LINE >> 20).as_bytes(),
                    );
                    break;
                }
                let reply =
                    has_replies.then(|| serde_json::from_slice::<Value>(&line).ok()).flatten();
                match reply.and_then(|reply| {
                    Some((lock(&heard.waiting).remove(&reply["call"].as_u64()?)?, reply))
                }) {
                    Some((caller, reply)) => drop(caller.send(reply)),
                    None => heard.note(&line),
                }
                line.clear();
            }
            heard.has_ended.fetch_or(has_replies, Relaxed);
        });
    }
}

struct Process {
    /// To the thread that writes, so that no caller waits for a process that does not read.
    input: Option<Sender<String>>,
    heard: Arc<Heard>,
    family: Option<Family>,
    socket: Option<UnixStream>,
    is_cut_short: AtomicBool,
}

impl Process {
    fn has_ended(&self) -> bool {
        self.heard.has_ended.load(Relaxed) || self.family.as_ref().is_some_and(Family::has_ended)
    }

    /// For the end of a message.
    fn last_words(&self) -> String {
        match lock(&self.heard.log).trim() {
            "" => String::new(),
            log => format!("; besides replies, it last printed: {log}"),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let (started, is_cut_short) = (Instant::now(), self.is_cut_short.load(Relaxed));
        self.input = None;
        self.socket.iter().for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
        if let Some(family) = self.family.take() {
            while !is_cut_short && !family.has_ended() && started.elapsed() < GRACE {
                std::thread::sleep(POLL / 25);
            }
            let _ = family.end(is_cut_short);
        }
    }
}

pub(crate) struct Server {
    /// Such as "the agent".
    who: &'static str,
    way: Way,
    /// The first call that each process gets.
    opening: Option<Value>,
    shell: Arc<Shell>,
    timeout: Duration,
    current: Mutex<Option<Arc<Process>>>,
    calls: AtomicU64,
    /// The calls that were under way in a crash.
    suspects: Mutex<HashSet<Digest>>,
    /// A folder that it may write, also in a sandbox. It is last, so that it outlives the process.
    pub folder: tempfile::TempDir,
}

impl Server {
    /// Nothing is started before the first call.
    pub fn new(
        who: &'static str,
        way: Way,
        opening: Option<Value>,
        shell: Arc<Shell>,
        timeout: Duration,
    ) -> io::Result<Self> {
        let (current, calls, suspects) = Default::default();
        let folder = tempfile::Builder::new().prefix("evolvenet-").tempdir()?;
        Ok(Self { who, way, opening, shell, timeout, current, calls, suspects, folder })
    }

    fn start(&self) -> io::Result<Arc<Process>> {
        let (heard, (input, lines)) = (Arc::<Heard>::default(), mpsc::channel::<String>());
        let (mut to, family, socket): (Box<dyn Write + Send>, _, _) = match &self.way {
            Way::Command { command, env } => {
                let mut call = self.shell.call(command, self.timeout);
                env.iter().for_each(|(name, value)| _ = call.env(name, value));
                let mut family = call.writes("EVOLVENET_FOLDERS", self.folder.path()).spawn()?;
                family.leader.stdout.take().into_iter().for_each(|pipe| heard.listen(pipe, true));
                family.leader.stderr.take().into_iter().for_each(|pipe| heard.listen(pipe, false));
                (
                    Box::new(family.leader.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?),
                    Some(family),
                    None,
                )
            }
            Way::Socket(path) => {
                let socket = UnixStream::connect(path)?;
                heard.listen(socket.try_clone()?, true);
                (Box::new(socket.try_clone()?), None, Some(socket))
            }
        };
        std::thread::spawn(move || lines.iter().try_for_each(|line| to.write_all(line.as_bytes())));
        Ok(Arc::new(Process {
            input: Some(input),
            heard,
            family,
            socket,
            is_cut_short: false.into(),
        }))
    }

    /// A new process, and its reply to the opening. Starting takes no call's time.
    fn open(&self) -> Result<(Arc<Process>, Value), Fault> {
        let process = self
            .start()
            .map_err(|error| Fault::Fatal(format!("cannot start {}: {error}", self.who)))?;
        let reply = self
            .opening
            .clone()
            .map(|opening| self.ask(&process, opening, self.timeout.max(LEAST_TO_START)));
        Ok((process, reply.transpose()?.unwrap_or_default()))
    }

    /// Starts it now, and returns its reply to the opening.
    pub fn greet(&self) -> Result<Value, Fault> {
        let (process, reply) = self.open()?;
        *lock(&self.current) = Some(process);
        Ok(reply)
    }

    fn process_for(&self, subject: Digest) -> Result<Arc<Process>, Fault> {
        let open = || self.open().map(|(process, _)| process);
        if lock(&self.suspects).remove(&subject) {
            return open();
        }
        let mut current = lock(&self.current);
        let usable = current
            .take()
            .filter(|process| !process.is_cut_short.load(Relaxed) && !process.has_ended());
        Ok(current.insert(usable.map_or_else(open, Ok)?).clone())
    }

    /// The reply to an object. `subject` is the same when a call is made again.
    pub fn call(&self, subject: Digest, message: Value) -> Result<Value, Fault> {
        let process = self.process_for(subject)?;
        let reply = self.ask(&process, message, self.timeout);
        if reply.is_err() && process.has_ended() {
            lock(&self.suspects).insert(subject);
        }
        if process.is_cut_short.load(Relaxed) {
            lock(&self.current).take_if(|current| Arc::ptr_eq(current, &process));
        }
        reply
    }

    fn ask(
        &self,
        process: &Process,
        mut message: Value,
        timeout: Duration,
    ) -> Result<Value, Fault> {
        let (who, number) = (self.who, self.calls.fetch_add(1, Relaxed) + 1);
        let (caller, replies) = mpsc::channel();
        lock(&process.heard.waiting).insert(number, caller);
        message["call"] = number.into();
        process.input.iter().for_each(|input| drop(input.send(format!("{message}\n"))));
        // Counted in beats, so that the time that the machine sleeps is not.
        let (mut waited, mut had_ended) = (Duration::ZERO, false);
        let fault = loop {
            if let Ok(reply) = replies.recv_timeout(POLL) {
                return match (&reply["fatal"], &reply["error"]) {
                    (Value::Null, Value::Null) => Ok(reply),
                    (Value::Null, error) => Err(Fault::Failed(format!(
                        "{who} failed: {}",
                        clip(&text_of(error), MAX_ERROR)
                    ))),
                    (fatal, _) => Err(Fault::Fatal(clip(&text_of(fatal), MAX_ERROR))),
                };
            }
            waited += POLL;
            if self.shell.stop().is_due() {
                break Fault::Stopped;
            } else if had_ended {
                break Fault::Failed(format!(
                    "{who} ended before it replied{}",
                    process.last_words()
                ));
            } else if waited >= timeout {
                let limit = humantime::format_duration(timeout);
                break Fault::Failed(format!(
                    "{who} timed out after {limit}{}",
                    process.last_words()
                ));
            }
            // One more beat lets its last replies and words be read.
            had_ended = process.has_ended();
        };
        process.is_cut_short.store(true, Relaxed);
        Err(fault)
    }
}
