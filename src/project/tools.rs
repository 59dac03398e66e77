//! Making the agent, the judge and the evolver that a configuration names.

use std::{sync::Arc, time::Duration};

use node::{
    Agent, Evolver, Goal, Worker,
    agent::{CoderAgent, CommandAgent, LlmAgent, Router},
    evolver::{Brief, CoderEvolver, CommandEvolver, Proposal},
    judge::{CommandJudge, Judge, LlmJudge, Matcher, Matching, PerTask, SqlJudge},
    model::{Coder, Endpoint, Model, Program},
    work::{Fault, RunLog, Sandbox, Shell},
};
use protocol::{Digest, Hasher};

use super::{
    Cases, Project,
    config::{AgentKind, EvolverKind, JudgeKind, SandboxKind},
};
use crate::failure::{Result, cannot};

const AGENT_TIMEOUT: Duration = Duration::from_secs(300);
const EVOLVER_TIMEOUT: Duration = Duration::from_secs(1800);
const QUERY_TIMEOUT: Duration = Duration::from_secs(10);

type Payee = Option<Option<Model>>;

/// All that it takes to run a node.
pub struct Equipment {
    pub settings: node::Settings,
    pub worker: Worker,
    pub cases: Cases,
}

/// Stands in where a project names no evolver. It can still score, try and install.
struct NoEvolver;

impl Evolver for NoEvolver {
    fn propose(&self, _: &Brief) -> Result<Proposal, Fault> {
        Ok(Proposal::default())
    }
}

impl Project {
    /// Rollouts count against the budgets unless the goal is to rest, as for `eval` and `check`.
    pub fn equip(&self, goal: Goal, team: Option<&str>) -> Result<Equipment> {
        let shell = Arc::new(Shell::new(self.folder.clone(), self.sandbox()?));
        let (agent, judge) = (self.agent(&shell)?, Arc::new(PerTask(self.judge(&shell)?)));
        let mut settings = self.settings(goal, team);
        let cases = self.read_cases(&settings.tags, &*judge)?;
        let evolver = match self.evolver(&shell)? {
            Some(evolver) => evolver,
            None if goal == Goal::Evolve => {
                return Err(self.mistake(
                    "evolver",
                    "there is no evolver",
                    "add [evolver] with a `command`, or with `kind = \"cards\"`",
                ));
            }
            None => {
                settings.budget.proposals = Some(0);
                Arc::new(NoEvolver)
            }
        };
        settings.fingerprint =
            Hasher::new("tools").digest(agent.fingerprint()).digest(judge.fingerprint()).finish();
        let described = &self.config.evolver;
        let program = described.command.as_ref().map(|command| shell.fingerprint(command));
        settings.evolver = Digest::of(format!("{:?} {program:?}", self.evolver_kind()).as_bytes());
        settings.deterministic |= agent.is_deterministic();
        settings.timeout = self.config.agent.timeout.unwrap_or(AGENT_TIMEOUT);
        let state = self.home.make()?;
        let mut worker = Worker {
            log: RunLog::on_disk(state, goal != Goal::Rest).map_err(cannot("write", state))?,
            shell,
            jobs: settings.jobs,
            timeout: self.judge_timeout(),
            required_artifacts: self.config.agent.artifacts.clone(),
            ..Worker::new(agent, judge, evolver, cases.all.clone())
        };
        // `eval --fresh` says that the agent has changed in a way that cannot be seen from here.
        settings.fingerprint = worker.log.since_fresh_start(settings.fingerprint);
        worker.scanner.shares_examples = self.config.share.examples;
        Ok(Equipment { settings, worker, cases })
    }

    pub fn has_evolver(&self) -> bool {
        self.evolver_kind().is_some()
    }

    /// With no word on it, the evolver is the command if there is one, else the model if there is one.
    fn evolver_kind(&self) -> Option<EvolverKind> {
        let evolver = &self.config.evolver;
        let has_model = evolver.model.is_some() || self.config.model.url.is_some();
        evolver
            .kind
            .or(evolver.command.as_ref().map(|_| EvolverKind::Command))
            .or(has_model.then_some(EvolverKind::Reflect))
    }

    /// `[model]`, under the keys of another table if that is there.
    fn model(
        &self,
        own: Option<(&str, &Endpoint)>,
        timeout: Duration,
        shell: &Arc<Shell>,
    ) -> Result<Model> {
        let (table, endpoint) = own.map_or(("model", self.config.model.clone()), |(table, own)| {
            (table, own.over(&self.config.model))
        });
        Model::new(endpoint, timeout, self.purse.clone(), shell.clone()).map_err(|message| {
            let (problem, fix) = harness::input::explain(&message);
            self.mistake(table, problem, fix)
        })
    }

    fn coder(
        &self,
        program: Program,
        own: Option<&Endpoint>,
        timeout: Duration,
        shell: &Arc<Shell>,
    ) -> Result<Coder> {
        if program == Program::Codex && self.config.budget.money.is_some() {
            return Err(self.mistake(
                "budget.money",
                "codex reports no price",
                "cap `tokens` instead",
            ));
        }
        // A name that comes with a URL is some other server's model.
        let named = own.into_iter().chain([&self.config.model]).filter(|model| model.url.is_none());
        let model = named.filter_map(|model| model.name.clone()).next();
        Ok(Coder {
            program,
            model,
            tools: Vec::new(),
            timeout,
            purse: self.purse.clone(),
            shell: shell.clone(),
        })
    }

    /// Every model that the configuration describes, by its table.
    pub fn models(&self) -> Result<Vec<(&str, Model)>> {
        let shell = Arc::new(Shell::new(self.folder.clone(), None));
        let own = [
            ("evolver.model", &self.config.evolver.model),
            ("judge.model", &self.config.judge.model),
        ];
        let mut tables: Vec<_> =
            own.into_iter().filter_map(|(table, own)| Some((table, own.as_ref()?))).collect();
        if tables.is_empty() || self.config.model.name.is_some() {
            tables.insert(0, ("model", &self.config.model));
        }
        tables
            .into_iter()
            .map(|own| Ok((own.0, self.model(Some(own), AGENT_TIMEOUT, &shell)?)))
            .collect()
    }

    /// Whether the agent and the evolver are paid for: each by request to its model, or by session.
    pub fn paid_tools(&self) -> Result<(Payee, Payee)> {
        let shell = Arc::new(Shell::new(self.folder.clone(), None));
        let model = |own| self.model(own, AGENT_TIMEOUT, &shell).map(|model| Some(Some(model)));
        let agent = match self.config.agent.kind {
            Some(AgentKind::Llm) => model(None)?,
            Some(AgentKind::Claude | AgentKind::Codex) => Some(None),
            _ => None,
        };
        let evolver = match self.evolver_kind() {
            Some(EvolverKind::Claude | EvolverKind::Codex) => Some(None),
            // An evolver that can be made without a model has none.
            Some(kind) if kind.built_in(false, || Err(())).is_err() => {
                model(self.config.evolver.model.as_ref().map(|own| ("evolver.model", own)))?
            }
            _ => None,
        };
        Ok((agent, evolver))
    }

    fn judge_timeout(&self) -> Duration {
        self.config.judge.timeout.or(self.config.agent.timeout).unwrap_or(AGENT_TIMEOUT)
    }

    /// The command of a table, which must be there exactly if its kind is `command` or not given.
    fn command(&self, table: &str, command: Option<&String>, wanted: bool) -> Result<String> {
        match (command.filter(|command| !command.trim().is_empty()), wanted) {
            (None, true) => Err(self.mistake(
                table,
                format!("[{table}] has no `command`"),
                "add `command`, or name a built-in `kind`",
            )),
            (Some(_), false) => Err(self.mistake(
                &format!("{table}.command"),
                format!("[{table}] has both a built-in `kind` and a `command`"),
                "remove one",
            )),
            (command, _) => Ok(command.cloned().unwrap_or_default()),
        }
    }

    fn agent(&self, shell: &Arc<Shell>) -> Result<Arc<dyn Agent>> {
        let agent = &self.config.agent;
        let kind = agent.kind.unwrap_or(AgentKind::Command);
        let command = self.command("agent", agent.command.as_ref(), kind == AgentKind::Command)?;
        let timeout = agent.timeout.unwrap_or(AGENT_TIMEOUT);
        Ok(match kind {
            AgentKind::Command => {
                Arc::new(CommandAgent::new(command, timeout, &agent.version, shell.clone()))
            }
            AgentKind::Router => Arc::new(Router::default()),
            AgentKind::Claude | AgentKind::Codex => {
                let program =
                    if kind == AgentKind::Claude { Program::Claude } else { Program::Codex };
                let coder = Coder {
                    tools: agent.tools.clone(),
                    ..self.coder(program, None, timeout, shell)?
                };
                Arc::new(CoderAgent::new(coder).map_err(|fault| {
                    self.mistake("agent.kind", fault, "install the program, and put it on the PATH")
                })?)
            }
            AgentKind::Llm => Arc::new(LlmAgent::new(self.model(None, timeout, shell)?)),
        })
    }

    fn judge(&self, shell: &Arc<Shell>) -> Result<Arc<dyn Judge>> {
        let judge = &self.config.judge;
        let kind = judge.kind.unwrap_or(if judge.command.is_some() {
            JudgeKind::Command
        } else {
            JudgeKind::Exact
        });
        let command = self.command("judge", judge.command.as_ref(), kind == JudgeKind::Command)?;
        let matcher = |kind| {
            let usual = Matcher::new(kind);
            let tolerance = judge.tolerance.unwrap_or(usual.tolerance);
            Arc::new(Matcher { ignore_case: judge.ignore_case, tolerance, ..usual })
        };
        Ok(match kind {
            JudgeKind::Command => {
                Arc::new(CommandJudge::new(command, self.judge_timeout(), shell.clone()))
            }
            JudgeKind::Llm => {
                let rubric = judge.rubric.clone().ok_or_else(|| {
                    self.mistake(
                        "judge",
                        "the llm judge has no `rubric`",
                        "say in `rubric` what a good answer is",
                    )
                })?;
                let model = self.model(
                    judge.model.as_ref().map(|own| ("judge.model", own)),
                    self.judge_timeout(),
                    shell,
                )?;
                Arc::new(LlmJudge { model, rubric })
            }
            JudgeKind::Sql => {
                let fix = "set `database` to a SQLite file, a .sql script, or a folder of them";
                let database = judge
                    .database
                    .as_ref()
                    .ok_or_else(|| self.mistake("judge", "the sql judge has no `database`", fix))?;
                let opened = SqlJudge::open(
                    &self.source.beside(database),
                    judge.timeout.unwrap_or(QUERY_TIMEOUT),
                );
                Arc::new(opened.map_err(|problem| self.mistake("judge.database", problem, fix))?)
            }
            JudgeKind::Python if self.config.sandbox.is_none() => {
                return Err(self.mistake(
                    "judge.kind",
                    "this judge runs generated code, and there is no sandbox",
                    "add [sandbox]",
                ));
            }
            JudgeKind::Python => Arc::new(node::judge::PythonJudge {
                python: judge.python.clone().unwrap_or("python3".into()),
                timeout: judge.timeout.unwrap_or(QUERY_TIMEOUT),
                shell: shell.clone(),
            }),
            JudgeKind::Call => Arc::new(node::judge::CallJudge),
            JudgeKind::Exact => matcher(Matching::Exact),
            JudgeKind::Contains => matcher(Matching::Contains),
            JudgeKind::ContainsAll => matcher(Matching::ContainsAll),
            JudgeKind::Prefix => matcher(Matching::Prefix),
            JudgeKind::Fuzzy => matcher(Matching::Fuzzy),
            JudgeKind::Regex => matcher(Matching::Regex),
            JudgeKind::Number => matcher(Matching::Number),
            JudgeKind::Json => matcher(Matching::Json),
        })
    }

    fn evolver(&self, shell: &Arc<Shell>) -> Result<Option<Arc<dyn Evolver>>> {
        let evolver = &self.config.evolver;
        let Some(kind) = self.evolver_kind() else {
            return Ok(None);
        };
        let command =
            self.command("evolver", evolver.command.as_ref(), kind == EvolverKind::Command)?;
        let timeout = evolver.timeout.unwrap_or(EVOLVER_TIMEOUT);
        let model =
            || self.model(evolver.model.as_ref().map(|own| ("evolver.model", own)), timeout, shell);
        let coder =
            |program| self.coder(program, evolver.model.as_ref(), timeout, shell).map(CoderEvolver);
        Ok(match kind {
            EvolverKind::Command => {
                Some(Arc::new(CommandEvolver { command, timeout, shell: shell.clone() }))
            }
            EvolverKind::Claude => Some(Arc::new(coder(Program::Claude)?)),
            EvolverKind::Codex => Some(Arc::new(coder(Program::Codex)?)),
            _ => kind.built_in(evolver.mute, model)?,
        })
    }

    fn sandbox(&self) -> Result<Option<Sandbox>> {
        let Some(described) = &self.config.sandbox else { return Ok(None) };
        if described
            .kind
            .is_some_and(|kind| (kind == SandboxKind::Wrapper) != described.wrapper.is_some())
        {
            return Err(self.mistake(
                "sandbox.kind",
                "`kind` and `wrapper` disagree",
                "give `wrapper` exactly if the kind is `wrapper`",
            ));
        }
        let hidden = [
            self.folder.join(&self.config.tasks),
            self.folder.join(crate::state::FOLDER),
            self.folder.join(".git"),
        ];
        let sandbox = Sandbox {
            wrapper: described.wrapper.clone(),
            env: described.env.clone(),
            network: described.network,
            read: described.read.iter().map(|path| self.folder.join(path)).collect(),
            hide: hidden.into_iter().filter_map(|path| path.canonicalize().ok()).collect(),
        };
        let refuse = |why| {
            self.mistake(
                "sandbox",
                format!("the sandbox does not work: {why}"),
                "install or repair it, or remove [sandbox] to run without one",
            )
        };
        sandbox.probe(&self.folder).map_err(refuse)?;
        Ok(Some(sandbox))
    }
}
