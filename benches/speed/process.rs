//! A server process, and what `/proc` says of it.

use std::net::{Ipv4Addr, TcpListener};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

const TICKS_PER_SECOND: f64 = 100.0;

/// Killed when it is dropped.
pub struct Server {
    child: Child,
    log: NamedTempFile,
    pub port: u16,
}

impl Server {
    /// Runs the command that `on_port` gives, and waits until it listens.
    pub async fn start(on_port: impl FnOnce(u16) -> Result<Command>) -> Result<Self> {
        let (port, log) =
            (TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port(), NamedTempFile::new()?);
        let child =
            on_port(port)?.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log.reopen()?).spawn()?;
        let (mut server, started) = (Self { child, log, port }, Instant::now());
        while tokio::net::TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.is_err() {
            let is_coming = server.child.try_wait()?.is_none() && started.elapsed() < Duration::from_secs(60);
            ensure!(is_coming, "a server did not start:\n{}", server.log()?);
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        Ok(server)
    }

    pub fn log(&self) -> Result<String> {
        Ok(std::fs::read_to_string(self.log.path())?)
    }

    /// User and system time so far, over all threads.
    pub fn cpu_seconds(&self) -> Result<f64> {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.child.id()))?;
        let after_name = stat.rsplit_once(") ").context("a malformed stat")?.1;
        let ticks = after_name.split(' ').skip(11).take(2).map(str::parse::<f64>);
        Ok(ticks.sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
    }

    pub fn resident_mib(&self) -> Result<f64> {
        self.memory_mib("VmRSS:")
    }

    pub fn peak_mib(&self) -> Result<f64> {
        self.memory_mib("VmHWM:")
    }

    pub fn open_files(&self) -> Result<usize> {
        Ok(std::fs::read_dir(format!("/proc/{}/fd", self.child.id()))?.count())
    }

    fn memory_mib(&self, field: &str) -> Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let kib = status.lines().find_map(|line| line.strip_prefix(field)).context("a malformed status")?;
        Ok(kib.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
