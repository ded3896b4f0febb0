//! A private mongod in a temporary folder.
//!
//! Tests and benchmarks include this file by path, so it imports nothing from the crate.

use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anstream::eprintln;
use anyhow::{Context, Result, bail, ensure};
use bson::doc;
use mongodb::Client;
use tempfile::TempDir;

const USUAL_VERSION: &str = "8.0";
/// Names the release to run, such as `6.0`, in place of any mongod on `PATH`.
const VERSION_VARIABLE: &str = "MONGODB_VERSION";
const START_TIMEOUT: Duration = Duration::from_secs(90);
const POLL_INTERVAL: Duration = Duration::from_millis(25);
const PORT_ATTEMPTS: usize = 3;
const LOG_TAIL_LINES: usize = 12;

/// With these a fresh data folder takes 2 MB instead of 200, and a signal stops mongod at once.
pub(crate) const SMALL_FOOTPRINT: [&str; 5] = [
    "--wiredTigerCacheSizeGB=0.25",
    "--wiredTigerEngineConfigString=log=(file_max=10MB,prealloc=false)",
    "--setParameter=diagnosticDataCollectionEnabled=false",
    "--setParameter=shutdownTimeoutMillisForSignaledShutdown=0",
    "--bind_ip=127.0.0.1",
];

const INSTALL_STEPS: &str = "\
mongod was not found, and neither was micromamba, which could install it. Do one of these:
  - install micromamba (https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html)
    and run this again
  - install MongoDB 8.0 (https://www.mongodb.com/docs/manual/installation/) and put mongod on PATH";

/// How to run mongod. The default is a one-node replica set without access control.
#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    /// Runs without a replica set, and so without change streams or transactions.
    pub(crate) standalone: bool,
    /// Further command-line arguments.
    pub(crate) arguments: Vec<String>,
}

/// A mongod on a loopback port. Dropping it stops the process and deletes its data.
#[derive(Debug)]
pub(crate) struct Mongod {
    program: PathBuf,
    options: Options,
    port: u16,
    process: Option<Child>,
    folder: TempDir,
}

impl Mongod {
    /// Finds or installs mongod, starts it on a free port and waits until it takes writes.
    pub(crate) async fn start(options: Options) -> Result<Self> {
        let program = tokio::task::spawn_blocking(find_or_install).await??;
        let folder = tempfile::Builder::new().prefix("docent-mongod-").tempdir()?;
        let mut mongod = Self { program, options, port: 0, process: None, folder };
        for attempt in 1.. {
            // Another process can take the port between this probe and mongod's own bind.
            mongod.port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
            match mongod.launch().await {
                Ok(()) => break,
                Err(_) if attempt < PORT_ATTEMPTS && mongod.log().contains("already in use") => {}
                Err(error) => return Err(error),
            }
        }
        if !mongod.options.standalone {
            mongod.initiate_replica_set().await?;
        }
        mongod.wait_until_writable().await?;
        Ok(mongod)
    }

    /// The connection string.
    pub(crate) fn uri(&self) -> String {
        format!("mongodb://{}/?directConnection=true", self.address())
    }

    /// The host and port.
    pub(crate) fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// Starts the process on this instance's port and folder, and waits until it listens.
    pub(crate) async fn launch(&mut self) -> Result<()> {
        self.stop();
        let log = File::create(self.log_path())?;
        let mut command = Command::new(&self.program);
        command.arg("--dbpath").arg(self.folder.path()).arg(format!("--port={}", self.port));
        command.args(SMALL_FOOTPRINT).args(&self.options.arguments);
        if cfg!(unix) {
            command.arg("--nounixsocket");
        }
        if !self.options.standalone {
            command.args(["--replSet=docent", "--oplogSize=128"]);
        }
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        let process = command.spawn().with_context(|| format!("cannot run {}", self.program.display()))?;
        self.process = Some(process);

        // Watch the log instead of connecting: another process could be listening on the port.
        let deadline = Instant::now() + START_TIMEOUT;
        while !self.log().contains("Waiting for connections") {
            self.pause_while_starting(deadline).await?;
        }
        Ok(())
    }

    /// Waits until the running process is a writable primary.
    pub(crate) async fn wait_until_writable(&mut self) -> Result<()> {
        let admin = Client::with_uri_str(self.uri()).await?.database("admin");
        let deadline = Instant::now() + START_TIMEOUT;
        loop {
            let hello = admin.run_command(doc! { "hello": 1 }).await;
            if hello.is_ok_and(|hello| hello.get_bool("isWritablePrimary").unwrap_or(false)) {
                return Ok(());
            }
            self.pause_while_starting(deadline).await?;
        }
    }

    /// Kills the process. The data stays until this value is dropped.
    pub(crate) fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            // Both calls fail only if the process is already gone.
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    async fn initiate_replica_set(&self) -> Result<()> {
        let config = doc! { "_id": "docent", "members": [{ "_id": 0, "host": self.address() }] };
        let admin = Client::with_uri_str(self.uri()).await?.database("admin");
        admin.run_command(doc! { "replSetInitiate": config }).await.context("cannot form a replica set")?;
        Ok(())
    }

    async fn pause_while_starting(&mut self, deadline: Instant) -> Result<()> {
        if let Some(status) = self.process.as_mut().context("mongod is not running")?.try_wait()? {
            bail!("mongod stopped while starting ({status}):\n{}", self.log_tail());
        }
        ensure!(Instant::now() < deadline, "mongod did not start in {START_TIMEOUT:?}:\n{}", self.log_tail());
        tokio::time::sleep(POLL_INTERVAL).await;
        Ok(())
    }

    fn log_path(&self) -> PathBuf {
        self.folder.path().join("mongod.log")
    }

    fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_path()).unwrap_or_default()).into_owned()
    }

    fn log_tail(&self) -> String {
        let log = self.log();
        let lines: Vec<&str> = log.lines().collect();
        lines[lines.len().saturating_sub(LOG_TAIL_LINES)..].join("\n")
    }
}

impl Drop for Mongod {
    fn drop(&mut self) {
        self.stop();
    }
}

/// The mongod on `PATH`, else the cached copy, which is installed first if need be. `MONGODB_VERSION` picks a cached one.
pub(crate) fn find_or_install() -> Result<PathBuf> {
    let wanted = std::env::var(VERSION_VARIABLE).ok().filter(|version| !version.is_empty());
    if wanted.is_none()
        && let Ok(program) = which::which("mongod")
    {
        return Ok(program);
    }
    let version = wanted.as_deref().unwrap_or(USUAL_VERSION);
    let is_version = version.split('.').all(|part| part.parse::<u16>().is_ok());
    ensure!(is_version, "{VERSION_VARIABLE} must be a release such as {USUAL_VERSION}");
    let folder = format!("mongodb-{version}");
    let cache = dirs::cache_dir().context("this user has no cache folder to keep mongod in")?.join("docent");
    let prefix = cache.join(&folder);
    let program = prefix.join("bin").join("mongod");
    // Present from before an install starts until it ends, so that half an install is never used.
    let unfinished = cache.join(format!("{folder}.unfinished"));
    let installed = || program.is_file() && !unfinished.exists();

    if !installed() {
        let micromamba = which::which("micromamba").ok().context(INSTALL_STEPS)?;
        fs::create_dir_all(&cache).with_context(|| format!("cannot create {}", cache.display()))?;
        let lock = File::create(cache.join(format!("{folder}.lock")))?;
        lock.lock().context("cannot lock the mongod install")?;
        if !installed() {
            File::create(&unfinished)?;
            install(&micromamba, &prefix, &format!("mongodb={version}"))?;
            ensure!(program.is_file(), "micromamba left no mongod at {}", program.display());
            fs::remove_file(&unfinished)?;
        }
    }
    Ok(program)
}

fn install(micromamba: &Path, prefix: &Path, package: &str) -> Result<()> {
    eprintln!("Installing MongoDB from conda-forge into {} (once; a 110 MB download)", prefix.display());
    if prefix.exists() {
        fs::remove_dir_all(prefix).with_context(|| format!("cannot clear {}", prefix.display()))?;
    }
    let status = Command::new(micromamba)
        .args(["create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(prefix)
        .arg(package)
        .stdin(Stdio::null())
        .stdout(io::stderr())
        .status()
        .context("cannot run micromamba")?;
    ensure!(status.success(), "micromamba could not install {package} ({status})");
    Ok(())
}
