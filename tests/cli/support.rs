//! A project in a temporary folder, with an agent and an evolver in shell.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tempfile::TempDir;

/// A task is `<topic> <number>`. The agent answers `yes` if the rules have its topic as a line.
pub const AGENT: &str = r#"task=$(cat); echo "$task" >> calls.log
topic=${task#*\"input\":\"}; topic=${topic%% *}
echo "thinking about $task" >&2
if grep -qx "$topic" "$EVOLVENET_HARNESS/rules.md"; then echo yes; else echo no; fi
"#;

/// Adds the topic of every failure.
pub const EVOLVER: &str = r#"brief=$(cat); echo "$brief" >> briefs.log
echo "${brief%%\"successes\"*}" | grep -o '"input":"[a-z]*' | cut -d'"' -f4 | sort -u >> "$EVOLVENET_HARNESS/rules.md"
echo '{"why": "learnt topics"}'
"#;

pub const CONFIG: &str =
    "[agent]\ncommand = \"sh agent.sh\"\njobs = 2\n\n[evolver]\ncommand = \"sh evolver.sh\"\n";

pub struct Project(pub TempDir);

pub fn tasks(topics: &[&str], each: usize) -> String {
    let task = |topic, n| {
        format!(
            "{}\n",
            json!({"id": format!("{topic}-{n}"), "input": format!("{topic} {n}"), "expected": "yes", "tags": {"topic": topic}})
        )
    };
    topics.iter().flat_map(|topic| (0..each).map(move |n| task(topic, n))).collect()
}

impl Project {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn with_topics(topics: &[&str], each: usize) -> Self {
        let project = Self::empty();
        project
            .write("evolvenet.toml", CONFIG)
            .write("agent.sh", AGENT)
            .write("evolver.sh", EVOLVER);
        project.write("harness/rules.md", "# Rules\n").write("tasks.jsonl", tasks(topics, each));
        project
    }

    pub fn new() -> Self {
        Self::with_topics(&["ant", "bee", "cat"], 10)
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    /// Adopts the edits to the harness folder, in a project that has no agent or tasks of its own yet.
    pub fn adopt_edits(&self) -> &Self {
        self.write("evolvenet.toml", CONFIG).write("tasks.jsonl", tasks(&["ant"], 1));
        self.text("propose --force");
        self
    }

    pub fn link(&self, name: &str, target: &str) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(target, self.path(name)).unwrap();
        self
    }

    pub fn append(&self, name: &str, text: &str) -> &Self {
        self.write(name, self.read_so_far(name) + text)
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// For a file that a process may not have written yet.
    pub fn read_so_far(&self, name: &str) -> String {
        if self.path(name).exists() { self.read(name) } else { String::new() }
    }

    pub fn calls(&self) -> usize {
        self.read_so_far("calls.log").lines().count()
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_evolvenet"));
        command
            .arg("-C")
            .arg(self.0.path())
            .args(arguments.split_whitespace())
            .env_remove("EVOLVENET_KEY")
            .stdin(Stdio::null());
        command
    }

    pub fn output(&self, arguments: &str) -> Output {
        self.command(arguments).output().unwrap()
    }

    /// What a command that must succeed prints.
    #[track_caller]
    pub fn text(&self, arguments: &str) -> String {
        let output = self.output(arguments);
        assert!(
            output.status.success(),
            "{arguments}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.text(&format!("--json {arguments}"))).unwrap()
    }

    /// Checks a command's exit code, and that its error has all of these words.
    #[track_caller]
    pub fn fails(&self, arguments: &str, code: i32, words: &[&str]) {
        let output = self.output(arguments);
        let error = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(code), "{arguments}: {error}");
        assert!(words.iter().all(|word| error.contains(word)), "{words:?} are not all in: {error}");
    }

    pub fn spawn(&self, arguments: &str) -> Process {
        let log =
            fs::File::options().create(true).append(true).open(self.path("stderr.log")).unwrap();
        Process(self.command(arguments).stdout(Stdio::null()).stderr(log).spawn().unwrap())
    }

    /// The text of each journal entry with this action.
    pub fn journal(&self, action: &str) -> Vec<String> {
        let log = self.json("log");
        let records =
            log["journal"].as_array().unwrap().iter().filter(|record| record["action"] == action);
        records.map(|record| record["text"].as_str().unwrap().to_owned()).collect()
    }

    pub fn first_adaptation(&self) -> String {
        self.json("log")["adaptations"][0]["id"].as_str().unwrap().to_owned()
    }
}

/// A process of ours, which is killed if the test ends first.
pub struct Process(pub Child);

impl Process {
    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.0), signal).unwrap();
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> Option<i32> {
        wait_for(|| self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn is_alive(id: u32) -> bool {
    // Its state follows its name in brackets, and is Z once it has ended.
    fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// Polls. The limit is only there so that a failure ends.
#[track_caller]
pub fn wait_for(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(90), "it never happened");
        std::thread::sleep(Duration::from_millis(25));
    }
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries
        .flat_map(|path| {
            if path.is_dir() {
                files_under(&path)
            } else {
                Vec::from_iter(path.is_file().then_some(path))
            }
        })
        .collect()
}

#[derive(Clone)]
pub struct Response {
    pub status: u16,
    /// More header lines, each with its line end.
    pub header: &'static str,
    pub body: Vec<u8>,
}

impl Response {
    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self { status: 200, header: "", body: body.into() }
    }
}

/// Starts a loopback HTTP server that answers from a request's head and body, and returns its URL.
pub fn serve(answer: impl Fn(&str, &[u8]) -> Response + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let mut reader = BufReader::new(&stream);
            let head: Vec<_> = reader
                .by_ref()
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let length = head.iter().find_map(|line| {
                line.to_lowercase().strip_prefix("content-length: ")?.parse().ok()
            });
            let mut request = vec![0; length.unwrap_or(0)];
            reader.read_exact(&mut request).unwrap();
            let Response { status, header, body } = answer(&head.join("\n"), &request);
            let head = format!(
                "HTTP/1.1 {status} X\r\n{header}Content-Length: {}\r\nConnection: close\r\n\r\n",
                body.len()
            );
            let _ = (&stream).write_all(&[head.into_bytes(), body].concat());
        }
    });
    url
}
