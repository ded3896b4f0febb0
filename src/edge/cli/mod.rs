//! The command line.

mod access;
mod approvals;
mod audit;
mod connect;
mod demo;
mod embed;
mod keys;
mod operate;
mod options;
mod output;
mod process;
mod ready;
mod serve;
mod users;

use std::process::ExitCode;

use anstream::eprintln;
use clap::error::{ContextKind, ContextValue};
use clap::{CommandFactory, Parser, Subcommand};

/// Puts a MongoDB cluster in front of AI agents over MCP.
#[derive(Parser)]
#[command(name = "docent", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve MCP at /mcp, and the HTTP API
    Serve(serve::Serve),
    /// Serve MCP on standard input and output
    Stdio(serve::Stdio),
    /// Ask the server that runs with these settings whether it is ready, for a health check
    Ready(ready::Ready),
    /// Print the entry that makes an MCP client start `docent stdio`
    Connect(connect::Connect),
    /// Serve an example warehouse from a private MongoDB, and print how to connect an agent
    ///
    /// It uses the mongod on PATH, or installs one with micromamba. With --mongo-uri it loads the example
    /// into that cluster instead, which must have no users or permissions yet.
    Demo(demo::Demo),
    /// Add, list and remove users
    #[command(subcommand)]
    User(users::UserCommand),
    /// Create, list and revoke API keys
    #[command(subcommand)]
    Key(keys::KeyCommand),
    /// Draft metadata from a sample of real data, and write nothing to the cluster
    Suggest(operate::Suggest),
    /// Write the cluster's metadata, schemas, apps and permissions into a folder
    Export(operate::Export),
    /// Validate a folder of definitions, show what differs, and write that to the cluster
    Apply(operate::Apply),
    /// Lint a folder of definitions, or the cluster
    Check(operate::Check),
    /// Fill the vectors that a collection lacks. It can be stopped, and run again to go on
    Embed(embed::Embed),
    /// Print what a role or a user reaches: actions, rows and fields, and the permissions that grant them
    Access(access::Access),
    /// List, approve and reject the writes that wait for a person
    #[command(subcommand)]
    Approvals(approvals::ApprovalsCommand),
    /// Search the audit log, newest first. Letter case makes no difference
    Audit(audit::Audit),
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Command {
    async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Serve(command) => command.run().await,
            Self::Stdio(command) => command.run().await,
            Self::Ready(command) => command.run().await,
            Self::Connect(command) => command.run(),
            Self::User(command) => command.run().await,
            Self::Demo(command) => command.run().await,
            Self::Key(command) => command.run().await,
            Self::Suggest(command) => command.run().await,
            Self::Export(command) => command.run().await,
            Self::Apply(command) => command.run().await,
            Self::Check(command) => command.run().await,
            Self::Embed(command) => command.run().await,
            Self::Access(command) => command.run().await,
            Self::Approvals(command) => command.run().await,
            Self::Audit(command) => command.run().await,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "docent", &mut script);
                output::print(&script)
            }
        }
    }
}

/// A usage error quotes the argument, which may be a connection string that lacks its flag.
fn without_passwords(mut error: clap::Error) -> clap::Error {
    for kind in [ContextKind::InvalidArg, ContextKind::InvalidSubcommand, ContextKind::InvalidValue] {
        if matches!(error.get(kind), Some(ContextValue::String(text)) if text.contains("://") && text.contains('@'))
        {
            error.insert(kind, ContextValue::String("<a URI with credentials>".to_owned()));
        }
    }
    error
}

/// Runs the `docent` command with this process's arguments.
pub fn run_cli() -> ExitCode {
    let command = Cli::try_parse().unwrap_or_else(|error| without_passwords(error).exit()).command;
    let finished = tokio::runtime::Runtime::new().map_err(anyhow::Error::from).and_then(|runtime| {
        let finished = runtime.block_on(command.run());
        // Stopping it would wait for a read of standard input, and can make the driver's tasks panic.
        std::mem::forget(runtime);
        finished
    });
    if let Err(error) = finished {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
