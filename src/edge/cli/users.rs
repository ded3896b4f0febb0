//! `docent user`.

use std::fmt::Write;
use std::io;

use anyhow::{Context, Result, ensure};
use bson::{Bson, Document, doc};
use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::options::AccountOptions;
use crate::access::auth::Passwords;
use crate::base::crypto::random_text;
use crate::base::document::{ETAG, path};
use crate::base::ejson::{self, JsonMode, to_json, to_value};
use crate::edge::operator::Accounts;

/// The fields that `--set` cannot name.
const OWN_FIELDS: [&str; 5] = ["_id", "roles", "password", "keys", ETAG];
const MAX_VALUE_DEPTH: usize = 20;

#[derive(Subcommand)]
pub(super) enum UserCommand {
    /// Add a user. Without --password-stdin, a password is generated and shown once
    Add(Add),
    /// List the users, without their passwords
    List(AccountOptions),
    /// Remove a user, and revoke their keys
    Remove {
        /// The user's name
        name: String,
        #[command(flatten)]
        common: AccountOptions,
    },
}

#[derive(Args)]
pub(super) struct Add {
    /// The name to sign in with
    name: String,
    /// A role. Repeat it, or use commas, for several
    #[arg(long, required = true, value_delimiter = ',')]
    role: Vec<String>,
    /// Another field of the user, which permissions read as @user.FIELD. The value is JSON, or else text
    #[arg(long, value_name = "FIELD=VALUE", value_parser = parse_field)]
    set: Vec<(String, Bson)>,
    /// Read the password from the first line of standard input
    #[arg(long)]
    password_stdin: bool,
    #[command(flatten)]
    common: AccountOptions,
}

impl UserCommand {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Add(add) => add.run().await,
            Self::List(common) => {
                let users = Accounts::open(&common.settings()?).await?.users().await?;
                let mut table = format!("{:<24}  {:<24}  FIELDS\n", "NAME", "ROLES");
                for user in &users {
                    writeln!(table, "{}", as_row(user.clone()).trim_end())?;
                }
                let listed: Value =
                    users.into_iter().map(|user| to_value(&user.into(), JsonMode::Exact)).collect();
                common.output.show(&listed, table)
            }
            Self::Remove { name, common } => {
                Accounts::open(&common.settings()?).await?.remove_user(&name).await?;
                common.output.show(&json!({ "removed": name }), format_args!("Removed the user {name}.\n"))
            }
        }
    }
}

impl Add {
    async fn run(self) -> Result<()> {
        let Self { name, role, set, password_stdin, common } = self;
        // Basic authentication ends the name at its first colon.
        let is_name =
            !name.is_empty() && name.trim() == name && !name.contains(|c: char| c == ':' || c.is_control());
        ensure!(is_name, "a user's name cannot be empty, hold a colon, or start or end with a space");
        let roles: Vec<&str> = role.iter().map(|role| role.trim()).collect();
        ensure!(!roles.contains(&""), "a role cannot be empty");

        let settings = common.settings()?;
        let password = if password_stdin { read_password()? } else { random_text::<16>() };
        let hash = Passwords::new(settings.auth.bcrypt_cost).hash(&password).await?;
        let mut user = doc! { "_id": &name, "roles": roles, "password": hash };
        for (field, value) in set {
            path::set(&mut user, &field, value)?;
        }
        if let Some(folder) = &settings.catalog {
            std::fs::create_dir_all(folder)
                .with_context(|| format!("cannot create the folder {}", folder.display()))?;
        }
        Accounts::open(&settings).await?.add_user(user).await?;

        if password_stdin {
            return common.output.show(&json!({ "user": name }), format_args!("Added the user {name}.\n"));
        }
        let text = format!("Added the user {name} with the password {password}\nIt is not shown again.\n");
        common.output.show(&json!({ "user": name, "password": password }), text)
    }
}

fn read_password() -> Result<String> {
    let line = io::stdin().lines().next().context("standard input has no password")?;
    // PowerShell starts what it pipes with a byte-order mark.
    Ok(line.context("cannot read the password")?.trim_start_matches('\u{feff}').to_owned())
}

fn parse_field(text: &str) -> Result<(String, Bson), String> {
    let (field, value) = text.split_once('=').ok_or("write it as FIELD=VALUE")?;
    let field = field.trim();
    if field.split('.').any(|segment| segment.is_empty() || segment.starts_with('$')) {
        return Err("that is not a field's name".into());
    }
    if OWN_FIELDS.contains(&path::root(field)) {
        return Err(format!("`{}` is not set this way", path::root(field)));
    }
    // Only strict JSON counts, so that `01234` and `/a/` stay text.
    let parsed =
        serde_json::from_str::<Value>(value).ok().and_then(|_| ejson::parse(value, MAX_VALUE_DEPTH).ok());
    Ok((field.to_owned(), parsed.unwrap_or_else(|| value.into())))
}

fn as_row(mut user: Document) -> String {
    let text = |value: &Bson| value.as_str().map_or_else(|| to_json(value, JsonMode::Agent), str::to_owned);
    let name = text(&user.remove("_id").unwrap_or_default());
    let roles: Vec<String> = user.get_array("roles").into_iter().flatten().map(text).collect();
    user.remove("roles");
    let fields = if user.is_empty() { String::new() } else { text(&user.into()) };
    format!("{name:<24}  {:<24}  {fields}", roles.join(","))
}
