//! What a long-running command needs of its process: a log, signals and file descriptors.

use std::io::IsTerminal;

use anyhow::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use crate::config::settings::{LogFormat, LogSettings};

pub(super) fn start_log(settings: &LogSettings) -> anyhow::Result<()> {
    let level: tracing::level_filters::LevelFilter = settings.level.parse().context("log.level")?;
    // Libraries log requests and their headers at the finer levels, so those are for Docent's own lines alone.
    let filter =
        EnvFilter::try_new(format!("{},rmcp=off,docent={level}", level.min(tracing::Level::WARN.into())))?;
    let log =
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_target(false);
    match settings.format {
        LogFormat::Text => log.with_ansi(std::io::stderr().is_terminal()).try_init(),
        LogFormat::Json => log.json().try_init(),
    }
    .map_err(anyhow::Error::from_boxed)
}

/// Finishes on Ctrl-C or SIGTERM. Both are caught from the moment that this is called.
pub(super) fn stop_signal() -> anyhow::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        tracing::info!("shutting down");
    })
}

/// The usual soft limit of 1,024 open files is far below `limits.max_connections`.
pub(super) fn raise_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::debug!(%error, "cannot raise the limit on open files");
    }
}
