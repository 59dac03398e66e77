//! The `evolvenet` command.

fn main() -> std::process::ExitCode {
    evolvenet::run_command_line()
}
