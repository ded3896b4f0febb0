//! `docent suggest`, `export`, `apply` and `check`.

use std::fmt::Write;
use std::path::PathBuf;

use anstream::eprintln;
use anyhow::{Result, ensure};
use clap::Args;
use serde_json::json;

use super::options::ClusterOptions;
use super::output::{Output, counted};
use crate::base::ejson::{JsonMode, to_value};
use crate::edge::check::{self, Samples};
use crate::edge::node::Purpose;
use crate::edge::operator::suggest::DEFAULT_SAMPLE_SIZE;
use crate::edge::operator::{Action, Rollout, connect, drafts, export};
use crate::store::folder::Users;
use crate::store::folder::{self, Finding, Folder, Format};

#[derive(Args)]
#[command(after_help = "Examples:\n  docent suggest shop/orders\n  docent suggest shop --out catalog")]
pub(super) struct Suggest {
    /// A database, or one of its collections
    #[arg(value_name = "DB[/COLL]")]
    target: String,
    /// Write the drafts into this folder, for `--catalog` or `docent apply`, instead of printing them
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Replace the files that the folder already has for these definitions
    #[arg(long, requires = "out")]
    force: bool,
    /// Enable the drafted blocks, and draft permissions that let the role `reader` read all but the secrets
    #[arg(long)]
    enable: bool,
    /// How many documents to read from each collection
    #[arg(long, value_name = "N", default_value_t = DEFAULT_SAMPLE_SIZE, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    sample: u32,
    /// The syntax of new files
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    cluster: ClusterOptions,
    #[command(flatten)]
    output: Output,
}

impl Suggest {
    pub async fn run(self) -> Result<()> {
        let settings = &self.cluster.settings()?;
        let node = connect(settings.clone(), Purpose::Inspect).await?;
        let snapshot = node.api.store.snapshot()?;
        let existing = self.out.as_ref().map(|out| Folder::open_for_writing(out, settings.limits.max_depth));
        let existing = existing.transpose()?.unwrap_or_default();
        let progress = |number, total, ns: &_| eprintln!("[{number}/{total}] sampling {ns}");
        let order = drafts::Order { target: &self.target, sample_size: self.sample, enables: self.enable };
        let mut drafts = drafts::draft(&node.cluster.client, &snapshot, settings, order, progress).await?;
        let kept = if self.force { Vec::new() } else { drafts.drop_existing(&existing) };
        let files = folder::render(&drafts.definitions, &drafts.comments, &existing, self.format)?;

        let mut text = String::new();
        if let Some(out) = &self.out {
            folder::write(out, &files)?;
            for written in &files {
                writeln!(text, "wrote {}", out.join(&written.file).display())?;
            }
            for file in &kept {
                writeln!(text, "kept {file}; --force replaces it")?;
            }
        } else {
            for draft in &files {
                write!(text, "--- # {}\n{}", draft.file, draft.text)?;
            }
        }
        let warnings = drafts
            .warnings
            .iter()
            .flat_map(|(key, warnings)| warnings.iter().map(move |warning| (key, warning)));
        if !self.output.json {
            for (key, warning) in warnings.clone() {
                eprintln!("warning: {}", format!("{key}: {warning}").replace(char::is_control, " "));
            }
        }
        let content = |key| {
            drafts.definitions.get(key).map(|draft| to_value(&draft.body.clone().into(), JsonMode::Exact))
        };
        let files = files.iter().map(|draft| json!({ "file": draft.file, "definition": draft.definition, "content": content(&draft.definition) }));
        let warnings = warnings.map(|(key, warning)| json!({ "definition": key, "message": warning }));
        self.output.show(
            &json!({ "files": Vec::from_iter(files), "kept": kept, "warnings": Vec::from_iter(warnings) }),
            text,
        )
    }
}

#[derive(Args)]
pub(super) struct Export {
    /// The folder to write. It is created if it is missing
    dir: PathBuf,
    /// The syntax of new files
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Delete the files of definitions that the cluster does not have
    #[arg(long)]
    prune: bool,
    #[command(flatten)]
    cluster: ClusterOptions,
    #[command(flatten)]
    output: Output,
}

impl Export {
    pub async fn run(self) -> Result<()> {
        let node = connect(self.cluster.settings()?, Purpose::Inspect).await?;
        let done = export::export(&node, &self.dir, self.format, self.prune).await?;
        let mut text = String::new();
        for written in &done.written {
            writeln!(text, "wrote {}", written.file)?;
        }
        for file in &done.removed {
            writeln!(text, "deleted {file}")?;
        }
        for file in &done.stale {
            writeln!(text, "kept {file}: the cluster lacks it, and --prune would delete it")?;
        }
        writeln!(text, "{} written, {} unchanged.", counted(done.written.len(), "file"), done.unchanged)?;
        self.output.show(&done, text)
    }
}

#[derive(Args)]
#[command(
    after_help = "The folder holds databases/DB/_meta.yaml, databases/DB/COLLECTION.yaml, databases/DB/_schemas/ID.yaml,\n\
                        apps/ID.yaml and permissions/ID.yaml, in YAML or JSON."
)]
pub(super) struct Apply {
    /// A folder such as `docent export` or `docent suggest --out` writes
    dir: PathBuf,
    /// Validate and show the differences, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// With --dry-run, fail if the cluster differs from the folder
    #[arg(long, requires = "dry_run")]
    exit_code: bool,
    /// Also remove the definitions that the folder lacks, in the subfolders that it has. Data is never removed
    #[arg(long)]
    prune: bool,
    #[command(flatten)]
    cluster: ClusterOptions,
    #[command(flatten)]
    output: Output,
}

impl Apply {
    pub async fn run(self) -> Result<()> {
        let settings = self.cluster.settings()?;
        let folder = Folder::read(&self.dir, settings.limits.max_depth)?;
        let node = connect(settings, Purpose::Inspect).await?;
        let rollout = Rollout::prepare(&node.api, &folder, self.prune)?;
        let (plan, findings) = (&rollout.plan, &rollout.findings);
        if rollout.is_blocked() {
            self.output.show(&json!({ "applied": false, "findings": findings }), listed(findings))?;
            anyhow::bail!("nothing was applied: {}", tally(findings));
        }
        if !self.output.json {
            self.output.show(&(), format_args!("{}{plan}", listed(findings)))?;
        }
        if !self.dry_run {
            rollout.run(|number, key| eprintln!("[{number}/{}] writing {key}", plan.changes.len())).await?;
        }
        let [created, updated, removed] =
            [Action::Create, Action::Update, Action::Remove].map(|action| plan.count(action));
        let counts =
            format!("{created} created, {updated} updated, {removed} removed, {} unchanged", plan.unchanged);
        let summary = if self.dry_run {
            format!("Dry run, so nothing was written. It would leave {counts}.\n")
        } else {
            format!("{counts}.\n")
        };
        let result = json!({
            "applied": !self.dry_run, "findings": findings, "changes": plan.changes, "unchanged": plan.unchanged, "kept": plan.kept,
        });
        self.output.show(&result, summary)?;
        ensure!(!self.exit_code || plan.changes.is_empty(), "the cluster differs from the folder");
        Ok(())
    }
}

#[derive(Args)]
#[command(
    after_help = "Examples:\n  docent check catalog --strict\n  docent check --mongo-uri mongodb://localhost"
)]
pub(super) struct Check {
    /// A folder to check. With --mongo-uri, against that cluster's documents too. Without one, the cluster is checked
    dir: Option<PathBuf>,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    cluster: ClusterOptions,
    #[command(flatten)]
    output: Output,
}

impl Check {
    pub async fn run(self) -> Result<()> {
        let settings = self.cluster.settings()?;
        let depth = settings.limits.max_depth;
        let sampled = async || {
            let node = connect(settings.clone(), Purpose::Inspect).await?;
            let snapshot = node.api.store.snapshot()?;
            let names = snapshot
                .collections()
                .filter(|found| found.info.is_some() && settings.may_be_resource(&found.ns));
            let samples =
                Samples::take(&node.cluster.client, names.map(|found| found.ns.clone()).collect()).await?;
            anyhow::Ok((snapshot, samples))
        };
        let report = match self.dir.as_ref().or(settings.catalog.as_ref()) {
            Some(dir) => {
                let (folder, users) = (Folder::read(dir, depth)?, Users::read(dir, depth)?);
                let samples =
                    if self.cluster.mongo_uri.is_some() { sampled().await?.1 } else { Samples::default() };
                check::folder(&folder, &users, &samples, &settings)
            }
            None => {
                let (snapshot, samples) = sampled().await?;
                check::cluster(&snapshot, &samples, &settings)
            }
        };
        let summary =
            format!("Checked {}: {}.\n", counted(report.checked, "definition"), tally(&report.findings));
        self.output.show(&report, listed(&report.findings) + &summary)?;
        ensure!(!report.findings.iter().any(|finding| self.strict || finding.is_error()), "the check failed");
        Ok(())
    }
}

fn listed(findings: &[Finding]) -> String {
    findings.iter().map(Finding::to_string).collect()
}

fn tally(findings: &[Finding]) -> String {
    let errors = findings.iter().filter(|finding| finding.is_error()).count();
    format!("{} and {}", counted(errors, "error"), counted(findings.len() - errors, "warning"))
}
