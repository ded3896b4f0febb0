//! What a long-running command needs of its process: a log, signals and file descriptors.

use std::io::IsTerminal;

use anyhow::Context;
#[cfg(unix)]
use tokio::signal::unix::{SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows;
use tracing_subscriber::EnvFilter;

use crate::config::settings::{LogFormat, LogSettings};
use crate::store::records::AuditRecord;

pub(super) fn start_log(settings: &LogSettings) -> anyhow::Result<()> {
    let level: tracing::level_filters::LevelFilter = settings.level.parse().context("log.level")?;
    // Libraries log requests and their headers at the finer levels, so those are for Docent's own lines alone.
    let filter = EnvFilter::try_new(format!(
        "{},rmcp=off,docent={level},{}=info",
        level.min(tracing::Level::WARN.into()),
        AuditRecord::LOG_TARGET
    ))?;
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
    #[cfg(unix)]
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    #[cfg(windows)]
    let (mut interrupt, mut terminate) = (windows::ctrl_c()?, windows::ctrl_shutdown()?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        tracing::info!("shutting down");
    })
}

/// Finishes when the terminal is closed.
pub(super) fn terminal_closed() -> anyhow::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let mut closed = signal(SignalKind::hangup())?;
    #[cfg(windows)]
    let mut closed = windows::ctrl_close()?;
    Ok(async move {
        closed.recv().await;
    })
}

/// The usual soft limit of 1,024 open files is far below `limits.max_connections`.
#[cfg(unix)]
pub(super) fn raise_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::debug!(%error, "cannot raise the limit on open files");
    }
}
