//! One process of the real binary.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::caller::{Caller, Credentials};
use super::{PASSWORD, eventually};

/// The binary under test, cut off from the `DOCENT_*` and `RUST_LOG` of whoever runs the tests.
pub fn docent() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_docent"));
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().starts_with("DOCENT_") || name == "RUST_LOG" {
            command.env_remove(name);
        }
    }
    command
}

/// What a finished command printed.
#[derive(Debug)]
pub struct CommandOutput {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl CommandOutput {
    /// Runs the command to its end.
    pub async fn of(command: Command) -> Self {
        let mut command = tokio::process::Command::from(command);
        let finished = command.stdin(Stdio::null()).kill_on_drop(true).output();
        let output =
            tokio::time::timeout(super::PATIENCE, finished).await.expect("the command ends").unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status, stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// The JSON that a successful command printed.
    #[track_caller]
    pub fn json(&self) -> Value {
        assert!(self.status.success(), "{self:#?}");
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

/// What the commands that belong to one node share.
#[derive(Clone)]
pub(super) struct Environment {
    config_file: PathBuf,
    variables: Vec<(String, String)>,
}

impl Environment {
    pub(super) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = docent();
        command.args(arguments).arg("--config").arg(&self.config_file).envs(self.variables.iter().cloned());
        command
    }

    pub(super) async fn create_key(&self, user: &str, flags: &[&str]) -> Value {
        let arguments = [&["key", "create", "--user", user, "--json"], flags].concat();
        CommandOutput::of(self.command(&arguments)).await.json()
    }
}

/// A running `docent serve`. Dropping it kills the process, and prints its log if the test failed.
pub struct Node {
    /// The base URL, such as `http://127.0.0.1:40123`.
    pub url: String,
    process: Child,
    environment: Environment,
    http: reqwest::Client,
    folder: TempDir,
}

impl Node {
    pub(super) async fn start(config: &Value, variables: &[(String, String)], flags: &[String]) -> Self {
        let folder = TempDir::new().unwrap();
        let config_file = folder.path().join("docent.yaml");
        // JSON is YAML.
        fs::write(&config_file, config.to_string()).unwrap();
        let environment = Environment { config_file, variables: variables.to_vec() };
        let log = File::create(folder.path().join("log")).unwrap();
        let mut command = environment.command(&["serve"]);
        command.args(flags).stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        let http = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        let process = command.spawn().unwrap();
        let mut node = Self { url: String::new(), process, environment, http: http.build().unwrap(), folder };

        let mut address = None;
        eventually("the server listens", async || {
            assert_eq!(node.process.try_wait().unwrap(), None, "the server stopped while starting");
            address = node.log_events("listening").pop().map(|event| event["address"].clone());
            address.is_some()
        })
        .await;
        let address = address.unwrap();
        let scheme = if config.get("tls").is_some() { "https" } else { "http" };
        node.url = format!("{scheme}://{}", address.as_str().expect("the address in the log"));
        node
    }

    /// Everything that the process has printed.
    pub fn logs(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.path().join("log")).unwrap()).into_owned()
    }

    /// The fields of each log line whose message is `message`.
    pub fn log_events(&self, message: &str) -> Vec<Value> {
        let logs = self.logs();
        let lines = logs.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.map(|line| line["fields"].clone()).filter(|fields| fields["message"] == message).collect()
    }

    /// Waits for a log line that holds all of `words`.
    pub async fn expect_log(&self, words: &[&str]) {
        let logged = || self.logs().lines().any(|line| words.iter().all(|word| line.contains(word)));
        eventually(&format!("a log line has {words:?}"), async || logged()).await;
    }

    /// Another command, such as `["key", "list"]`, with this node's settings.
    pub fn command(&self, arguments: &[&str]) -> Command {
        self.environment.command(arguments)
    }

    /// Runs `command(arguments)` to its end.
    pub async fn run(&self, arguments: &[&str]) -> CommandOutput {
        CommandOutput::of(self.command(arguments)).await
    }

    /// Runs `docent key create` with further flags, and gives its `{id, key}`.
    pub async fn create_key(&self, user: &str, flags: &[&str]) -> Value {
        self.environment.create_key(user, flags).await
    }

    /// A caller without credentials.
    pub fn anonymous(&self) -> Caller {
        self.caller(Credentials::None)
    }

    /// The seeded root user.
    pub fn admin(&self) -> Caller {
        self.user("admin")
    }

    /// A seeded user, signed in with Basic.
    pub fn user(&self, name: &str) -> Caller {
        self.basic(name, PASSWORD)
    }

    /// A caller who sends this name and password.
    pub fn basic(&self, user: &str, password: &str) -> Caller {
        self.caller(Credentials::Basic { user: user.to_owned(), password: password.to_owned() })
    }

    /// A caller who sends this API key or token.
    pub fn bearer(&self, token: &str) -> Caller {
        self.caller(Credentials::Bearer(token.to_owned()))
    }

    fn caller(&self, credentials: Credentials) -> Caller {
        Caller::new(self.http.clone(), self.url.clone(), credentials, self.environment.clone())
    }

    /// The most memory that the process has held, in bytes.
    #[cfg(target_os = "linux")]
    pub fn peak_memory(&self) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        peak.trim_end_matches("kB").trim().parse::<usize>().unwrap() * 1024
    }

    /// Sends the process a signal.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    /// Waits for the process to end by itself.
    pub async fn exit_status(&mut self) -> ExitStatus {
        eventually("the server exits", async || self.process.try_wait().unwrap().is_some()).await;
        self.process.wait().unwrap()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        // Both calls fail only if the process is already gone.
        let _ = self.process.kill();
        let _ = self.process.wait();
        if std::thread::panicking() {
            let logs = self.logs();
            let lines: Vec<&str> = logs.lines().collect();
            eprintln!("--- log of {}\n{}", self.url, lines[lines.len().saturating_sub(25)..].join("\n"));
        }
    }
}
