//! A test's own MongoDB, and direct access to it.

use std::io::Write;

use bson::{Bson, Document, doc};
use mongodb::{Client, Collection};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::mongod::{Mongod, Options};
use super::{PASSWORD, eventually};

const MONGO_PASSWORD: &str = "mongo-test-password";

/// Converts Extended JSON to a BSON document.
pub fn document(json: Value) -> Document {
    match Bson::try_from(json).expect("valid Extended JSON") {
        Bson::Document(document) => document,
        other => panic!("not a document: {other}"),
    }
}

/// A mongod with failpoints enabled, and a driver client that may do anything on it.
pub struct Cluster {
    /// Goes straight to MongoDB, past the server under test.
    pub client: Client,
    /// The connection string of `client`.
    pub uri: String,
    /// `None` where the test runs the processes itself.
    mongod: Option<Mongod>,
    _key_file: Option<NamedTempFile>,
}

impl Cluster {
    pub async fn start(standalone: bool, access_control: bool) -> Self {
        let mut arguments = vec!["--setParameter=enableTestCommands=1".to_owned()];
        let key_file = access_control.then(|| {
            let mut file = NamedTempFile::new().unwrap();
            file.write_all(b"replicaSetKeyForTests").unwrap();
            arguments.push(format!("--keyFile={}", file.path().display()));
            file
        });
        let mongod = Mongod::start(Options { standalone, arguments }).await.expect("a running mongod");
        let uri = mongod.uri();
        let client = Client::with_uri_str(&uri).await.unwrap();
        let mut cluster = Self { client, uri, mongod: Some(mongod), _key_file: key_file };
        if access_control {
            cluster.uri = cluster.create_mongo_user("root", &[("root", "admin")]).await;
            cluster.client = Client::with_uri_str(&cluster.uri).await.unwrap();
        }
        cluster
    }

    /// A cluster that is already running, such as a `Topology`.
    pub async fn connect(uri: &str) -> Self {
        Self {
            client: Client::with_uri_str(uri).await.unwrap(),
            uri: uri.to_owned(),
            mongod: None,
            _key_file: None,
        }
    }

    /// Creates a MongoDB user with these `(role, database)` pairs, and gives its connection string.
    pub async fn create_mongo_user(&self, name: &str, roles: &[(&str, &str)]) -> String {
        let roles: Vec<_> = roles.iter().map(|(role, db)| doc! { "role": *role, "db": *db }).collect();
        self.admin_command(doc! { "createUser": name, "pwd": MONGO_PASSWORD, "roles": roles }).await;
        format!(
            "mongodb://{name}:{MONGO_PASSWORD}@{}/?directConnection=true",
            self.mongod.as_ref().unwrap().address()
        )
    }

    /// Runs a command, such as `configureFailPoint`, on the `admin` database.
    pub async fn admin_command(&self, command: Document) -> Document {
        self.client.database("admin").run_command(command).await.unwrap()
    }

    /// For example 8.
    pub async fn major_version(&self) -> i32 {
        self.admin_command(doc! { "buildInfo": 1 }).await.get_array("versionArray").unwrap()[0]
            .as_i32()
            .unwrap()
    }

    /// The collection named `db.collection`.
    pub fn collection(&self, namespace: &str) -> Collection<Document> {
        let (db, collection) = namespace.split_once('.').expect("a namespace such as db.collection");
        self.client.database(db).collection(collection)
    }

    /// Inserts one Extended JSON document, or an array of them.
    pub async fn insert(&self, namespace: &str, documents: Value) {
        let documents = match documents {
            Value::Array(documents) => documents,
            single => vec![single],
        };
        self.collection(namespace).insert_many(documents.into_iter().map(document)).await.unwrap();
    }

    /// The matching documents in `_id` order, as relaxed Extended JSON.
    pub async fn find(&self, namespace: &str, filter: Value) -> Vec<Value> {
        let collection = self.collection(namespace);
        let mut cursor = collection.find(document(filter)).sort(doc! { "_id": 1 }).await.unwrap();
        let mut found = Vec::new();
        while cursor.advance().await.unwrap() {
            found.push(Bson::Document(cursor.deserialize_current().unwrap()).into_relaxed_extjson());
        }
        found
    }

    /// Replaces the metadata of `db` or `db.collection`, exactly as given, and creates the collection.
    pub async fn set_metadata(&self, namespace: &str, metadata: Value) {
        let (db, id) = match namespace.split_once('.') {
            Some((db, collection)) => {
                let database = self.client.database(db);
                if !database.list_collection_names().await.unwrap().iter().any(|name| name == collection) {
                    database.create_collection(collection).await.unwrap();
                }
                (db, format!("_properties.{collection}"))
            }
            None => (namespace, "_properties".to_owned()),
        };
        let properties = self.collection(&format!("{db}._properties"));
        properties.replace_one(doc! { "_id": id }, document(metadata)).upsert(true).await.unwrap();
    }

    /// Stores a user document. Its password is `PASSWORD` unless it has a stored form of its own.
    pub async fn insert_user(&self, mut user: Value) {
        if user.get("password").is_none() {
            user["password"] = bcrypt::hash(PASSWORD, 4).unwrap().into();
        }
        self.insert("restheart.users", user).await;
    }

    /// Kills mongod and keeps its data.
    pub async fn stop(&mut self) {
        self.admin_command(doc! { "fsync": 1 }).await;
        self.mongod.as_mut().unwrap().stop();
    }

    /// Starts mongod again on the same port and data.
    pub async fn restart(&mut self) {
        self.mongod.as_mut().unwrap().launch().await.unwrap();
        self.mongod.as_mut().unwrap().wait_until_writable().await.unwrap();
        let admin = self.client.database("admin");
        eventually("the driver reconnects", async || admin.run_command(doc! { "ping": 1 }).await.is_ok())
            .await;
    }
}
