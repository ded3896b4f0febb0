//! The command line.

mod keys;
mod options;
mod process;
mod serve;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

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
    /// Serve MCP on standard input and output, as one user or role
    Stdio(serve::Stdio),
    /// Create, list and revoke API keys
    #[command(subcommand)]
    Key(keys::KeyCommand),
}

impl Command {
    async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Serve(command) => command.run().await,
            Self::Stdio(command) => command.run().await,
            Self::Key(command) => command.run().await,
        }
    }
}

/// Runs the `docent` command with this process's arguments.
pub fn run_cli() -> ExitCode {
    let command = Cli::parse().command;
    let finished = tokio::runtime::Runtime::new().map_err(anyhow::Error::from).and_then(|runtime| {
        let finished = runtime.block_on(command.run());
        // A read of standard input cannot be cancelled, so the runtime does not wait for one.
        runtime.shutdown_background();
        finished
    });
    finished.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
