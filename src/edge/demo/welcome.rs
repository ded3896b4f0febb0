//! What the demo prints once it is ready.

use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};

/// The user whose key goes into the client configurations. It can write, and it is not root.
const FEATURED_USER: &str = "clerk";
const QUESTIONS: [&str; 2] = [
    "Which items are running low, and who supplies them?",
    "We counted 8 of the hex bolts, RTM-FST-101. Update the stock.",
];

/// A user of the example, and how to sign in.
#[derive(Debug, Serialize)]
pub(crate) struct Account {
    pub name: String,
    /// Absent if the operator chose it.
    pub password: Option<String>,
    pub key: String,
}

/// Where the demo is, and how to connect to it.
#[derive(Debug, Serialize)]
pub(crate) struct Welcome {
    url: String,
    mcp_url: String,
    /// Only for the demo's own mongod, whose address holds no secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    mongo_uri: Option<String>,
    users: Vec<Account>,
    clients: Clients,
}

#[derive(Debug, Serialize)]
struct Clients {
    claude_code: String,
    cursor: Value,
    vs_code: Value,
}

impl Welcome {
    pub fn new(url: String, mongo_uri: Option<String>, users: Vec<Account>) -> Self {
        let key = users.iter().find(|user| user.name == FEATURED_USER).map_or("", |user| &user.key);
        let (mcp_url, headers) = (format!("{url}/mcp"), json!({ "Authorization": format!("Bearer {key}") }));
        let clients = Clients {
            claude_code: format!(
                "claude mcp add --transport http docent {mcp_url} --header \"Authorization: Bearer {key}\""
            ),
            cursor: json!({ "mcpServers": { "docent": { "url": mcp_url, "headers": headers } } }),
            vs_code: json!({ "servers": { "docent": { "type": "http", "url": mcp_url, "headers": headers } } }),
        };
        Self { url, mcp_url, mongo_uri, users, clients }
    }
}

impl fmt::Display for Welcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Clients { claude_code, cursor, vs_code } = &self.clients;
        writeln!(f, "\nDocent is serving the warehouse example at {}\n", self.url)?;
        writeln!(
            f,
            "Connect an agent as the {FEATURED_USER}, who reads and changes the Rotterdam site only:\n"
        )?;
        writeln!(f, "  Claude Code\n    {claude_code}\n")?;
        writeln!(f, "  Cursor, in .cursor/mcp.json\n    {cursor}\n")?;
        writeln!(f, "  VS Code, in .vscode/mcp.json\n    {vs_code}\n")?;
        writeln!(f, "Then ask it:\n")?;
        QUESTIONS.iter().zip(1..).try_for_each(|(question, number)| writeln!(f, "  {number}. {question}"))?;
        writeln!(
            f,
            "\nAnother key gives another view. The analyst reads every site, and the admin may do anything.\n"
        )?;
        writeln!(f, "  {:<8} {:<22} KEY", "USER", "PASSWORD")?;
        for Account { name, password, key } in &self.users {
            writeln!(f, "  {name:<8} {:<22} {key}", password.as_deref().unwrap_or("(admin_password)"))?;
        }
        match &self.mongo_uri {
            Some(uri) => writeln!(f, "\nMongoDB is at {uri}\nCtrl-C stops both, and deletes the data."),
            None => writeln!(f, "\nCtrl-C stops the server. The data stays in the cluster."),
        }
    }
}
