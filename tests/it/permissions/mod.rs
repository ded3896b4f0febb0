//! What permissions let through, on every path.

mod catalog;
mod hidden_arrays;
mod hidden_data;
mod operators;
mod paths;
mod predicates;
mod users;
mod write_rules;

use serde_json::{Value, json};

use crate::support::{TestApp, TestAppBuilder};

/// `shop.items` with two documents at the site of the user `clerk`, and one elsewhere.
fn sites() -> TestAppBuilder {
    let clerk = json!({"_id": "clerk", "roles": ["clerk"], "site": "north"});
    let item = |id: &str, site: &str, qty: i32, cost: i32| {
        json!({"_id": id, "site": site, "qty": qty, "cost": cost, "name": format!("{site} bolt"), "at": [qty, 0],
            "lines": [{"sku": id, "cost": cost}]})
    };
    let items =
        json!([item("a", "north", 1, 7001), item("b", "north", 2, 7002), item("s", "south", 0, 7003)]);
    TestApp::builder().user_document(clerk).documents("shop.items", items)
}

/// A permission for one role.
fn allow(role: &str, predicate: &str, mongo: Value) -> Value {
    json!({"roles": [role], "predicate": predicate, "mongo": mongo})
}
