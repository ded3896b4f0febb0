//! A command's result on standard output, for people or for programs.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use clap::Args;
use serde::Serialize;

#[derive(Args)]
pub(super) struct Output {
    /// Print the result as one line of JSON
    #[arg(long)]
    pub json: bool,
}

impl Output {
    /// Prints `data` under `--json`, and otherwise `text`.
    pub fn show(&self, data: &impl Serialize, text: impl Display) -> anyhow::Result<()> {
        if self.json {
            return print(format!("{}\n", serde_json::to_string(data)?).as_bytes());
        }
        // Stored text must not be able to steer the terminal.
        let text = text.to_string().replace(|c: char| c.is_control() && !c.is_ascii_whitespace(), "\u{fffd}");
        print(text.as_bytes())
    }
}

/// Writes to standard output. A closed pipe, as after `| head`, is not an error.
pub(super) fn print(bytes: &[u8]) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

/// For example `1 error` or `3 errors`.
pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
