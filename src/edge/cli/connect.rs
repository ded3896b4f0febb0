//! `docent connect`.

use std::path::Path;

use anstream::eprintln;
use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use serde_json::{Value, json};

use super::options::{ClusterOptions, Identity, SourceOptions};
use super::output;
use crate::config::settings::Settings;

const URI_VARIABLE: &str = "DOCENT_MONGO_URI";
const LOCAL_URI: &str = "mongodb://127.0.0.1:27017";
const SOME_DATABASE: &str = "YOUR_DATABASE";

#[derive(Args)]
#[command(after_help = "Example:\n  docent connect cursor --mongo-uri mongodb://localhost --expose shop")]
pub(super) struct Connect {
    /// The MCP client
    #[arg(value_enum, ignore_case = true)]
    client: Client,
    #[command(flatten)]
    cluster: ClusterOptions,
    #[command(flatten)]
    source: SourceOptions,
    #[command(flatten)]
    identity: Identity,
}

#[derive(Clone, Copy, ValueEnum)]
enum Client {
    ClaudeCode,
    ClaudeDesktop,
    Cursor,
    #[value(name = "vscode", alias = "vs-code")]
    VsCode,
    Codex,
}

impl Connect {
    pub fn run(mut self) -> Result<()> {
        // The client will not have this shell's variables.
        if self.source.expose.is_empty() && self.cluster.config.is_none() {
            self.source.expose = Settings::layered(None, |_| {})?.expose;
        }
        // A client starts its servers in another folder, and often with a shorter PATH.
        let program = absolute(&std::env::current_exe()?)?;
        let arguments = self.arguments()?;
        let uri = self.cluster.mongo_uri.clone().or_else(|| std::env::var(URI_VARIABLE).ok());
        let uri = uri.or_else(|| self.cluster.config.is_none().then(|| LOCAL_URI.to_owned()));
        let env = uri.as_ref().map_or_else(|| json!({}), |uri| json!({ URI_VARIABLE: uri }));

        let pretty = |entry: Value| serde_json::to_string_pretty(&entry);
        let usual =
            json!({ "mcpServers": { "docent": { "command": program, "args": arguments, "env": env } } });
        let (place, entry) = match self.client {
            Client::ClaudeCode => {
                let variable = uri.as_ref().map(|uri| format!("{URI_VARIABLE}={uri}"));
                let mut words = vec!["claude", "mcp", "add", "docent"];
                words.extend(variable.iter().flat_map(|variable| ["--env", variable]));
                words.extend(["--", &program].into_iter().chain(arguments.iter().map(String::as_str)));
                ("Run this:", shlex::try_join(words)?)
            }
            Client::ClaudeDesktop => {
                ("Add this to claude_desktop_config.json (Settings, Developer, Edit Config):", pretty(usual)?)
            }
            Client::Cursor => {
                ("Add this to ~/.cursor/mcp.json, or to a project's .cursor/mcp.json:", pretty(usual)?)
            }
            Client::VsCode => {
                let server = json!({ "type": "stdio", "command": program, "args": arguments, "env": env });
                ("Add this to .vscode/mcp.json:", pretty(json!({ "servers": { "docent": server } }))?)
            }
            Client::Codex => {
                // TOML writes text and lists as JSON does.
                let mut table = format!(
                    "[mcp_servers.docent]\ncommand = {}\nargs = {}",
                    json!(program),
                    json!(arguments)
                );
                table.extend(uri.iter().map(|uri| format!("\nenv = {{ {URI_VARIABLE} = {} }}", json!(uri))));
                ("Add this to ~/.codex/config.toml:", table)
            }
        };
        eprintln!("{place}");
        output::print(format!("{entry}\n").as_bytes())?;
        if arguments.iter().any(|argument| argument == SOME_DATABASE) {
            eprintln!("Put a database's name in place of {SOME_DATABASE}, or run this again with --expose.");
        }
        if uri.is_some_and(|uri| uri.contains('@')) {
            eprintln!("It holds the MongoDB password, so keep it out of git.");
        }
        Ok(())
    }

    /// The arguments of the `docent stdio` that the client is to start.
    fn arguments(&self) -> Result<Vec<String>> {
        let Self { cluster, source, identity, .. } = self;
        let mut pairs: Vec<(&str, String)> = Vec::new();
        for (flag, path) in [("--config", &cluster.config), ("--catalog", &source.catalog)] {
            if let Some(path) = path {
                pairs.push((flag, absolute(path)?));
            }
        }
        pairs.extend(source.expose.iter().map(|pattern| ("--expose", pattern.to_string())));
        pairs.extend(source.show_field.iter().map(|field| ("--show-field", field.clone().into())));
        pairs.extend(identity.user.iter().map(|user| ("--as", user.clone())));
        pairs.extend(identity.role.iter().map(|role| ("--role", role.clone())));
        if source.expose.is_empty()
            && cluster.config.is_none()
            && identity.user.is_none()
            && identity.role.is_empty()
        {
            anyhow::ensure!(source.catalog.is_none(), "with --catalog, give --as USER or --role ROLE");
            pairs.push(("--expose", SOME_DATABASE.into()));
        }
        let mut arguments = vec!["stdio".to_owned()];
        arguments.extend(pairs.into_iter().flat_map(|(flag, value)| [flag.to_owned(), value]));
        if source.allow_writes {
            arguments.push("--allow-writes".into());
        }
        Ok(arguments)
    }
}

fn absolute(path: &Path) -> Result<String> {
    let path = std::path::absolute(path)?;
    path.to_str().map(str::to_owned).with_context(|| format!("{} is not UTF-8", path.display()))
}
