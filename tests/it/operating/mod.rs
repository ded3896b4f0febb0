//! The operator's commands: the demo, and definitions that are drafted, kept in files, linted and applied.

mod apply;
mod check;
mod demo;
mod export;
mod suggest;

use std::fs;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{CommandOutput, docent};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/mcp-mongodb");

/// A temporary folder of definitions.
struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        files.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    }

    fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn remove(&self, name: &str) {
        fs::remove_file(self.0.path().join(name)).unwrap();
    }
}

/// Runs a command that is given no cluster.
async fn offline(arguments: &[&str]) -> CommandOutput {
    let mut command = docent();
    command.args(arguments);
    CommandOutput::of(command).await
}

/// The findings that a command printed under `--json`, whether or not it failed.
fn findings(output: &CommandOutput) -> Vec<Value> {
    let report: Value = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:#?}"));
    report["findings"].as_array().unwrap().clone()
}

/// The changes that a successful `apply --json` printed, as `create permission x`.
fn changes(output: &CommandOutput) -> Vec<String> {
    let describe = |change: &Value| format!("{} {}", change["action"], change["definition"]).replace('"', "");
    output.json()["changes"].as_array().unwrap().iter().map(describe).collect()
}

#[tokio::test]
async fn completions_name_every_command() {
    for shell in ["bash", "zsh", "fish"] {
        let script = offline(&["completions", shell]).await;
        assert!(script.status.success(), "{script:?}");
        for word in ["serve", "demo", "suggest", "export", "apply", "check", "dry-run"] {
            assert!(script.stdout.contains(word), "{shell} lacks {word}");
        }
    }
    assert!(!offline(&["completions", "dos"]).await.status.success());
}
