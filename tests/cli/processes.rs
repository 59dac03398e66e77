//! No command outlives its run, or prints for ever.

use rustix::process::Signal;

use crate::support::*;

#[test]
fn an_agent_that_prints_without_end_is_stopped_and_told_so() {
    for (agent, limit) in [("yes", "more than 1 MiB"), ("yes >&2", "more than 128 MiB")] {
        Project::with_topics(&["ant"], 1).write("agent.sh", agent).fails(
            "eval",
            1,
            &["stopped", limit],
        );
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs /proc")]
fn no_signal_leaves_a_command_running() {
    for signals in [&[Signal::INT][..], &[Signal::INT, Signal::TERM], &[Signal::QUIT]] {
        let project = Project::with_topics(&["ant"], 1);
        project.write("agent.sh", "(setsid sleep 600 & echo $! > draft); env -i setsid sleep 600 & echo $$ $! >> draft; mv draft ids; wait");
        let mut eval = project.spawn("eval");
        wait_for(|| project.path("ids").exists());
        signals.iter().for_each(|signal| eval.signal(*signal));
        assert_ne!(eval.exit_code(), Some(0));
        wait_for(|| {
            !project.read("ids").split_whitespace().any(|id| is_alive(id.parse().unwrap()))
        });
    }
}

#[test]
fn a_wrong_answer_after_a_denial_is_an_error_that_can_be_learnt_from() {
    let project = Project::new();
    project.append("agent.sh", r#"echo '{"step":"denied","tool":"Bash","input":"make"}' >&2"#);
    project.fails("eval", 1, &["denied a call of Bash"]);
    assert_eq!(project.json("evolve")["verdict"], "gain");
}
