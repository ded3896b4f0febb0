//! Running without set-up: `--expose`, `--catalog`, narrow MongoDB logins, accounts from the command line and packages.

mod accounts;
mod catalog_folder;
mod clients;
mod expose;
mod foreign_collections;
mod logins;
mod packages;

use std::fs;
use std::path::Path;

use bson::doc;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::definitions::{keys_of, may_read, opted_in};
use crate::support::{
    Agent, Cluster, CommandOutput, LIST_CHANGED, PASSWORD, StdioClient, TestApp, TestAppBuilder, docent,
    eventually,
};

const KEY: &str = "a-key-that-the-operator-chose";
const ORDERS: &str = "/shop/orders";
const CUSTOMERS: &str = "/shop/customers";
const ORDERS_FILE: &str = "databases/shop/orders.yaml";

/// A cluster that has data, and nothing of Docent's.
fn bare_shop() -> TestAppBuilder {
    TestApp::builder()
        .without_users()
        .documents("shop.customers", customers())
        .documents("shop.orders", orders())
}

fn customers() -> Value {
    json!([
        {"_id": 1, "city": "Lima", "passwordHash": "s3cret-1", "login": {"api_key": "s3cret-2", "tries": 2}},
        {"_id": 2, "city": "Oslo", "passwordHash": "s3cret-3"},
    ])
}

fn orders() -> Value {
    json!([{"_id": 1, "customer_id": 1, "total": 10}, {"_id": 2, "customer_id": 2, "total": 20}])
}

/// [`bare_shop`] with no server.
async fn bare_cluster(standalone: bool, access_control: bool) -> Cluster {
    let mongo = Cluster::start(standalone, access_control).await;
    mongo.insert("shop.customers", customers()).await;
    mongo.insert("shop.orders", orders()).await;
    mongo
}

fn exposing(builder: TestAppBuilder, flags: &[&str]) -> TestAppBuilder {
    builder.env("DOCENT_KEY", KEY).flags(&["--expose", "shop"]).flags(flags)
}

async fn stdio(uri: &str, flags: &[&str]) -> StdioClient {
    let mut command = docent();
    command.args(["stdio", "--mongo-uri", uri]).args(flags);
    StdioClient::connect(command).await
}

async fn run(arguments: &[&str]) -> CommandOutput {
    let mut command = docent();
    command.args(arguments).env("DOCENT_AUTH_BCRYPT_COST", "4");
    CommandOutput::of(command).await
}

/// Every collection outside MongoDB's own databases.
async fn collections(mongo: &Cluster) -> Vec<String> {
    let mut found = Vec::new();
    for db in mongo.client.list_database_names().await.unwrap() {
        if !["admin", "config", "local"].contains(&db.as_str()) {
            let names = mongo.client.database(&db).list_collection_names().await.unwrap();
            found.extend(names.into_iter().map(|coll| format!("{db}.{coll}")));
        }
    }
    found.sort();
    found
}

fn write(root: &Path, file: &str, text: &str) {
    let path = root.join(file);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn text_of(path: &Path) -> &str {
    path.to_str().unwrap()
}
