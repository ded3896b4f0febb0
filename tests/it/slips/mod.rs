//! The slips that people really make. Each gets the right answer, or words that name its cause.

mod bulk;
mod definitions;
mod filters;
mod ids;
mod offers;
mod order;
mod relations;
mod writes;

use serde_json::{Value, json};

use crate::questions::{hints, open, patient};
use crate::support::{Agent, TestApp, TestAppBuilder, document};

const ORDERS: &str = "/shop/orders";

fn orders() -> Value {
    let order = |id: i32, name: &str, status: &str, day: u32, city: &str| {
        json!({
            "_id": id, "name": name, "status": status, "n": id, "code": id.to_string(), "paid": id > 1,
            "at": {"$date": format!("2025-01-{day:02}T10:00:00Z")}, "stamp": format!("2025-01-{day:02} 10:00:00"),
            "price": {"$numberDecimal": "1.99"}, "address": {"city": city, "zip": "1"}, "page": format!("/api/{id}"),
            "items": [{"sku": "a", "qty": id}, {"sku": "b", "qty": 1}], "tags": ["x", "y"], "No. of items": 4,
        })
    };
    let mut rows = json!([
        order(1, "Acme", "OPEN", 1, "Oslo"),
        order(2, "Bolt", "OPEN", 5, "Lima"),
        order(3, "acme ltd", "PAID", 9, "Oslo")
    ]);
    rows[2]["gone"] = true.into();
    rows
}

fn shop() -> TestAppBuilder {
    patient().collection("shop.orders", open()).documents("shop.orders", orders())
}

/// Runs `create` with these options, and opts the result in.
async fn create(app: &TestApp, name: &str, options: Value) {
    let mut command = document(json!({"create": name}));
    command.extend(document(options));
    app.mongo.client.database("shop").run_command(command).await.unwrap();
    app.admin().patch(&format!("/shop/{name}"), open()).await.expect(200);
}

/// One field of each row of a result.
fn column(result: &Value, field: &str) -> Value {
    result["body"]
        .as_array()
        .unwrap_or_else(|| panic!("{result}"))
        .iter()
        .map(|row| row[field].clone())
        .collect()
}

async fn query(agent: &Agent, resource: &str, args: Value) -> Value {
    agent.read(resource, "query", args.clone()).await.unwrap_or_else(|error| panic!("{args}: {error:?}"))
}

/// Empty `words` demand that there is no hint.
#[track_caller]
fn expect_hint(result: &Value, words: &str) {
    let said = hints(result);
    assert!(
        if words.is_empty() { said.is_empty() } else { said.contains(words) },
        "expected `{words}` in {result}"
    );
}
