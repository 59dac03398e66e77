//! Confining commands, with bubblewrap or with a wrapper of the user's own.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

/// What a program needs to start. Home folders are not among them.
const SYSTEM: [&str; 9] =
    ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix"];
const ALWAYS_PASSED: [&str; 3] = ["PATH", "LANG", "TZ"];

#[derive(Clone, Debug, Default)]
pub struct Sandbox {
    /// A command that runs its arguments in a container. Without one, bubblewrap is used.
    pub wrapper: Option<String>,
    /// The names of the environment variables that pass.
    pub env: Vec<String>,
    pub network: bool,
    /// More folders that may be read.
    pub read: Vec<PathBuf>,
    /// Files and folders that hold answers or keys.
    pub hide: Vec<PathBuf>,
}

impl Sandbox {
    /// A command line that lacks only the shell's `-c` and its script.
    pub(super) fn command(
        &self,
        project: &Path,
        folder: &Path,
        mounts: &[(PathBuf, bool)],
    ) -> Command {
        let mut command = Command::new(if self.wrapper.is_some() { "/bin/sh" } else { "bwrap" });
        let passed = ALWAYS_PASSED.into_iter().chain(self.env.iter().map(String::as_str));
        command.env_clear().envs(passed.filter_map(|name| Some((name, env::var_os(name)?))));
        if let Some(wrapper) = &self.wrapper {
            command.env("EVOLVENET_PROJECT", project);
            command.arg("-c").arg(format!("cd \"$EVOLVENET_PROJECT\" && exec {wrapper} \"$@\""));
            // The wrapper starts in the project, where its own script is; the command may not.
            command
                .args(["wrapper", "/bin/sh", "-c", "cd \"$0\" && exec /bin/sh \"$@\""])
                .arg(folder);
            return command;
        }
        command.args(["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]);
        command.args(self.network.then_some("--share-net"));
        command.args([
            "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--setenv", "HOME", "/tmp",
        ]);
        let readable = SYSTEM.iter().map(Path::new).chain(self.read.iter().map(PathBuf::as_path));
        // /etc/resolv.conf is often a link to there.
        let resolver = self.network.then_some(Path::new("/run/systemd/resolve"));
        for path in readable.clone().chain(resolver) {
            command.arg("--ro-bind-try").args([path, path]);
        }
        // A repository with the project in it is hidden first, so that the project shows through.
        let (around, beside): (Vec<_>, Vec<_>) =
            self.hide.iter().partition(|path| project.starts_with(path) && project != *path);
        for path in around {
            command.arg("--tmpfs").arg(path);
            let real = readable.clone().filter_map(|inner| inner.canonicalize().ok());
            for inner in real.filter(|inner| inner.starts_with(path) && inner != path) {
                command.arg("--ro-bind-try").args([&inner, &inner]);
            }
        }
        command.arg("--ro-bind-try").args([project, project]);
        for path in beside {
            if path.is_dir() {
                command.arg("--tmpfs").arg(path);
            } else if path.exists() {
                command.args(["--ro-bind", "/dev/null"]).arg(path);
            }
        }
        for (path, writable) in mounts {
            command.arg(if *writable { "--bind" } else { "--ro-bind" }).args([path, path]);
        }
        command.arg("--chdir").arg(folder).args(["--", "/bin/sh"]);
        command
    }
}
