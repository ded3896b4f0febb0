//! A server and its MongoDB, set up for one test.

use std::ops::{Deref, DerefMut};

use docent::{Docent, Settings};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{Cluster, Node};

/// A running server on a mongod of its own. It dereferences to its first [`Node`].
pub struct TestApp {
    node: Node,
    /// Direct access to the database.
    pub mongo: Cluster,
    config: Value,
    variables: Vec<(String, String)>,
    flags: Vec<String>,
}

impl TestApp {
    pub fn builder() -> TestAppBuilder {
        TestAppBuilder {
            config: json!({"listen": "127.0.0.1:0", "log": {"format": "json"}}),
            users: vec![json!({"_id": "admin", "roles": ["admin"]})],
            ..TestAppBuilder::default()
        }
    }

    /// A server with default settings and only the user `admin`.
    pub async fn start() -> Self {
        Self::builder().start().await
    }

    /// Another server on the same cluster, with `yaml` (`"{}"` for nothing) laid over the first one's settings.
    pub async fn another_node(&self, yaml: &str) -> Node {
        let mut config = self.config.clone();
        merge(&mut config, parse_yaml(yaml));
        Node::start(&config, &self.variables, &self.flags).await
    }
}

impl Deref for TestApp {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.node
    }
}

impl DerefMut for TestApp {
    fn deref_mut(&mut self) -> &mut Node {
        &mut self.node
    }
}

/// Settings and seed data. The data goes straight into MongoDB, before the server starts.
#[derive(Default)]
pub struct TestAppBuilder {
    config: Value,
    variables: Vec<(String, String)>,
    flags: Vec<String>,
    standalone: bool,
    mongo_roles: Option<Vec<(&'static str, &'static str)>>,
    users: Vec<Value>,
    metadata: Vec<(String, Value)>,
    documents: Vec<(String, Value)>,
}

impl TestAppBuilder {
    /// Lays YAML settings over those given so far.
    pub fn config(mut self, yaml: &str) -> Self {
        merge(&mut self.config, parse_yaml(yaml));
        self
    }

    /// Sets an environment variable of the server and its commands.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Adds command-line arguments to `docent serve`.
    pub fn flags(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(|flag| (*flag).to_owned()));
        self
    }

    /// Runs mongod without a replica set.
    pub fn standalone(mut self) -> Self {
        self.standalone = true;
        self
    }

    /// Turns on MongoDB's access control. The server's MongoDB user has these `(role, database)` pairs.
    pub fn mongo_roles(mut self, roles: &[(&'static str, &'static str)]) -> Self {
        self.mongo_roles = Some(roles.to_vec());
        self
    }

    /// Leaves out the users given so far, `admin` included.
    pub fn without_users(mut self) -> Self {
        self.users.clear();
        self
    }

    /// Adds a user whose password is `PASSWORD`.
    pub fn user(self, name: &str, roles: &[&str]) -> Self {
        self.user_document(json!({"_id": name, "roles": roles}))
    }

    /// Adds a user with further fields, such as `{"_id": "clerk", "roles": ["clerk"], "site": "north"}`.
    pub fn user_document(mut self, user: Value) -> Self {
        self.users.push(user);
        self
    }

    /// Adds an ACL document.
    pub fn permission(self, permission: Value) -> Self {
        self.documents("restheart.acl", permission)
    }

    /// Stores a database's metadata.
    pub fn database(self, name: &str, metadata: Value) -> Self {
        self.collection(name, metadata)
    }

    /// Creates `db.collection` and stores its metadata as given.
    pub fn collection(mut self, namespace: &str, metadata: Value) -> Self {
        self.metadata.push((namespace.to_owned(), metadata));
        self
    }

    /// Inserts one Extended JSON document, or an array of them, into `db.collection`.
    pub fn documents(mut self, namespace: &str, documents: Value) -> Self {
        self.documents.push((namespace.to_owned(), documents));
        self
    }

    pub async fn start(self) -> TestApp {
        let mongo = Cluster::start(self.standalone, self.mongo_roles.is_some()).await;
        self.start_on(mongo).await
    }

    /// Like `start`, on a cluster that the test has made.
    pub async fn start_on(self, mongo: Cluster) -> TestApp {
        for user in self.users {
            mongo.insert_user(user).await;
        }
        for (namespace, documents) in self.documents {
            mongo.insert(&namespace, documents).await;
        }
        for (namespace, metadata) in self.metadata {
            mongo.set_metadata(&namespace, metadata).await;
        }
        let uri = match &self.mongo_roles {
            Some(roles) => mongo.create_mongo_user("docent", roles).await,
            None => mongo.uri.clone(),
        };
        let mut config = json!({"mongo_uri": uri});
        merge(&mut config, self.config);
        let node = Node::start(&config, &self.variables, &self.flags).await;
        TestApp { node, mongo, config, variables: self.variables, flags: self.flags }
    }
}

/// Starts a server inside the test's own runtime, and points the app's callers at it.
pub async fn embed(builder: TestAppBuilder, extend: impl FnOnce(Docent) -> Docent) -> TestApp {
    let mut app = builder.start().await;
    let settings = Settings::from_yaml(&app.config.to_string()).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    app.url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(extend(Docent::new(settings)).serve(listener, std::future::pending()));
    app.anonymous().get("/ready").await.expect(200);
    app
}

fn parse_yaml(yaml: &str) -> Value {
    serde_saphyr::from_str(yaml).expect("valid YAML")
}

fn merge(base: &mut Value, overrides: Value) {
    match (base, overrides) {
        (Value::Object(base), Value::Object(overrides)) => {
            for (key, value) in overrides {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, value) => *base = value,
    }
}
