//! `docent key`.

use anstream::{eprintln, println};
use anyhow::ensure;
use bson::DateTime;
use clap::Subcommand;
use serde_json::{Value, json};

use super::options::AccountOptions;
use crate::base::ejson::dates;
use crate::edge::operator::Accounts;
use crate::store::records::{ApiKey, Confinement};

#[derive(Subcommand)]
pub(super) enum KeyCommand {
    /// Create a key that acts as a user. It is shown once
    Create {
        /// The user whose permissions the key has
        #[arg(long)]
        user: String,
        /// What the key is for
        #[arg(long)]
        label: Option<String>,
        /// When it stops working: a span such as 90d, 12h, 30m or 45s, or an ISO 8601 date
        #[arg(long, value_name = "WHEN", value_parser = parse_expiry)]
        expires: Option<DateTime>,
        /// Refuse every write
        #[arg(long)]
        read_only: bool,
        /// Work only on /mcp, so that an agent cannot get around the guardrails over HTTP
        #[arg(long)]
        mcp_only: bool,
        #[command(flatten)]
        common: AccountOptions,
    },
    /// List keys, without their secrets
    List {
        /// Only this user's
        #[arg(long)]
        user: Option<String>,
        #[command(flatten)]
        common: AccountOptions,
    },
    /// Revoke a key on every node
    Revoke {
        /// The key's id, or the key itself
        id: String,
        #[command(flatten)]
        common: AccountOptions,
    },
}

impl KeyCommand {
    pub async fn run(self) -> anyhow::Result<()> {
        let (Self::Create { common, .. } | Self::List { common, .. } | Self::Revoke { common, .. }) = &self;
        let (settings, json) = (common.settings()?, common.output.json);
        let mut accounts = Accounts::open(&settings).await?;
        match self {
            Self::Create { user, label, expires, read_only, mcp_only, .. } => {
                if !read_only && !mcp_only && accounts.has_role(&user, &settings.auth.root_role).await? {
                    eprintln!(
                        "warning: {user} is root, so this key can set passwords and add users over HTTP. Whoever holds it can keep access after it is revoked. For an agent, use --mcp-only."
                    );
                }
                let (key, token) =
                    accounts.create_key(&user, label, Confinement { read_only, mcp_only }, expires).await?;
                if json {
                    let mut created = as_json(&key);
                    created["key"] = token.into();
                    println!("{created}");
                } else {
                    eprintln!("Created the key {} for {user}. It is not shown again.", key.id);
                    println!("{token}");
                }
            }
            Self::List { user, .. } if json => {
                println!("{}", accounts.keys(user.as_deref()).await?.iter().map(as_json).collect::<Value>())
            }
            Self::List { user, .. } => {
                println!("{:<16}  {:<16}  {:<18}  {:<24}  LABEL", "ID", "USER", "LIMITS", "EXPIRES");
                for key in accounts.keys(user.as_deref()).await? {
                    println!("{}", as_row(&key));
                }
            }
            Self::Revoke { id, .. } => {
                let id = ApiKey::split(id.trim()).map_or(id.trim(), |(id, _)| id);
                ensure!(
                    accounts.revoke_key(id).await?,
                    "there is no such key; `docent key list` shows the ids"
                );
                if json {
                    println!("{}", json!({ "revoked": id }))
                } else {
                    println!("Revoked the key {id}.")
                }
            }
        }
        Ok(())
    }
}

fn as_json(key: &ApiKey) -> Value {
    json!({
        "id": key.id, "user": key.user, "label": key.label, "read_only": key.read_only, "mcp_only": key.mcp_only,
        "created_at": dates::format(key.created_at), "expires_at": key.expires_at.and_then(dates::format),
    })
}

fn as_row(key: &ApiKey) -> String {
    let limits: Vec<&str> = [(key.read_only, "read-only"), (key.mcp_only, "mcp-only")]
        .into_iter()
        .filter_map(|(set, name)| set.then_some(name))
        .collect();
    let expires = key.expires_at.and_then(dates::format).unwrap_or_else(|| "never".into());
    format!(
        "{:<16}  {:<16}  {:<18}  {expires:<24}  {}",
        key.id,
        key.user.escape_debug().to_string(),
        limits.join(","),
        key.label.as_deref().unwrap_or_default().escape_debug()
    )
}

fn parse_expiry(text: &str) -> Result<DateTime, String> {
    let in_span = || {
        let span: jiff::Span = text.parse().ok()?;
        let duration = span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?;
        Some(DateTime::now().saturating_add_duration(duration.try_into().ok()?))
    };
    let end = dates::parse(text)
        .or_else(in_span)
        .ok_or("give a span such as 90d or 12h, or a date such as 2027-01-31")?;
    if end > DateTime::now() { Ok(end) } else { Err("that is not in the future".into()) }
}
