//! `docent audit`.

use std::fmt::Write;

use anstream::eprintln;
use anyhow::Result;
use bson::oid::ObjectId;
use clap::Args;

use super::options::AccountOptions;
use crate::base::ejson::{JsonMode, dates, to_json, to_value};
use crate::base::error::Error;
use crate::edge::node::{Docent, Node, Purpose};
use crate::store::records::{AuditPosition, AuditRecord, AuditSearch};

/// How many ids a line shows. `--json` gives all.
const SHOWN_IDS: usize = 10;

#[derive(Args)]
#[command(
    after_help = "Examples:\n  docent audit --since 2h --outcome failed\n  docent audit --resource /shop/orders --document 1042 --json"
)]
pub(super) struct Audit {
    /// From this day or time in UTC, or this long ago, such as 2h or 7d
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Up to this time, or to the end of this day
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// By this user
    #[arg(long)]
    user: Option<String>,
    /// Through this key or OAuth client: its id, its label or its name
    #[arg(long, visible_aliases = ["key", "client"], value_name = "NAME")]
    via: Option<String>,
    /// On this resource, such as /shop/orders
    #[arg(long, value_name = "PATH")]
    resource: Option<String>,
    /// Of this action, such as update_many
    #[arg(long)]
    action: Option<String>,
    /// About the document with this id
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    document: Option<String>,
    /// That ended so: committed, dry_run, replayed, failed, unknown, pending, approved, rejected or read
    #[arg(long)]
    outcome: Option<String>,
    /// The most records to print
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    limit: u16,
    /// Only those older than the record with this id, for the next page
    #[arg(long, value_name = "RECORD")]
    before: Option<ObjectId>,
    #[command(flatten)]
    common: AccountOptions,
}

impl Audit {
    pub async fn run(self) -> Result<()> {
        let settings = self.common.settings()?;
        let [since, until, user, via, resource, action, document, outcome] = [
            &self.since,
            &self.until,
            &self.user,
            &self.via,
            &self.resource,
            &self.action,
            &self.document,
            &self.outcome,
        ]
        .map(|given| given.as_deref().unwrap_or_default());
        let node = Node::start(Docent::new(settings), Purpose::Inspect).await?;
        let filter = AuditSearch { since, until, user, via, resource, action, document, outcome }
            .read(&*node.api.store.snapshot()?, &node.settings)?;

        let position = self.before.map_or(AuditPosition::Newest, AuditPosition::OlderThan);
        let (limit, ids) =
            (self.limit.into(), if self.common.output.json { AuditRecord::MAX_IDS } else { SHOWN_IDS });
        let mut records =
            node.audit_log()?.find(&filter, position, limit + 1, ids).await.map_err(Error::from)?;
        let has_more = records.len() > limit;
        records.truncate(limit);

        let mut text = String::new();
        records.iter().try_for_each(|record| describe(record, &mut text))?;
        match records.last() {
            None => text.push_str("There are no such records.\n"),
            Some(last) if has_more => {
                eprintln!("There are older records. For those, add --before {}", last.id)
            }
            Some(_) => {}
        }
        self.common.output.show(&to_value(&bson::serialize_to_bson(&records)?, JsonMode::Agent), text)
    }
}

fn describe(record: &AuditRecord, text: &mut String) -> std::fmt::Result {
    let (at, outcome) = (dates::to_the_second(record.at), <&str>::from(record.outcome));
    let [user, action, path] = [&record.user, &record.action, record.shown_path()].map(str::escape_debug);
    write!(text, "{at}  {outcome:<9}  {user} {action} {path}")?;
    if let Some(code) = &record.error {
        write!(text, ": {code}")?;
    }
    if let Some(channel) = record.channel.describe() {
        write!(text, ", through {}", channel.escape_debug())?;
    }
    writeln!(text, "{}", if record.over_http { ", over HTTP" } else { "" })?;
    if record.count() > 0 {
        let ids = Vec::from_iter(record.ids.iter().map(|id| to_json(id, JsonMode::Agent))).join(", ");
        match record.count().saturating_sub(record.ids.len()) {
            0 => writeln!(text, "    {ids}")?,
            more => writeln!(text, "    {ids} and {more} more, which --json lists")?,
        }
    }
    Ok(())
}
