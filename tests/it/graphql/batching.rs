use bson::doc;
use serde_json::{Value, json};

use super::{APPS, app_document, ask, data, from};
use crate::support::TestApp;

const SDL: &str = "
    type Supplier { id: Int, latest: [Order], share: Share }
    type Share { value: Float }
    type Order { id: Int, supplier: Supplier }
    type Query { orders: [Order], suppliers: [Supplier] }";

fn orders_app(id: &str, loader: &Value) -> Value {
    let own_orders = json!({"supplier_id": {"$fk": "_id"}});
    let mappings = json!({
        "Order": {"id": "_id", "supplier": from("suppliers", json!({"find": {"_id": {"$fk": "supplier_id"}}, "dataLoader": loader}))},
        "Supplier": {
            "id": "_id",
            "latest": from("orders", json!({"find": own_orders, "sort": {"_id": -1}, "skip": 1, "limit": 2, "dataLoader": loader})),
            "share": from("orders", json!({
                "stages": [{"$limit": 1}, {"$project": {"value": {"$divide": [{"$add": ["$_id", 6]}, {"$fk": "_id"}]}}}],
                "dataLoader": loader,
            })),
        },
        "Query": {
            "orders": from("orders", json!({"sort": {"_id": 1}})),
            "suppliers": from("suppliers", json!({"sort": {"_id": 1}, "limit": 3})),
        },
    });
    app_document(id, SDL, mappings)
}

/// The result of `query`, and how many commands it sent to the `shop` database.
async fn profile(app: &TestApp, path: &str, query: &str) -> (Value, u64) {
    let shop = app.mongo.client.database("shop");
    let log = app.mongo.collection("shop.system.profile");
    shop.run_command(doc! { "profile": 2 }).await.unwrap();
    let result = data(&app.admin(), path, query).await;
    shop.run_command(doc! { "profile": 0 }).await.unwrap();
    let commands =
        log.count_documents(doc! { "ns": { "$in": ["shop.orders", "shop.suppliers"] } }).await.unwrap();
    log.drop().await.unwrap();
    (result, commands)
}

#[tokio::test]
async fn related_lookups_share_commands_and_give_the_same_results() {
    // The first 100 orders each have a supplier of their own, and each supplier has three orders.
    let orders: Value = (0..300).map(|id| json!({"_id": id, "supplier_id": id % 100})).collect();
    let suppliers: Value = (0..100).map(|id| json!({"_id": id})).collect();
    let apps = json!([
        orders_app("batched", &json!({})),
        orders_app("single", &json!({"batching": false})),
        orders_app("small", &json!({"batching": true, "maxBatchSize": 25})),
    ]);
    let app = TestApp::builder().documents("shop.orders", orders).documents("shop.suppliers", suppliers);
    let app = app.documents(APPS, apps).start().await;

    let query = "{ orders { id supplier { id } } }";
    let expected: Value = (0..100).map(|id| json!({"id": id, "supplier": {"id": id}})).collect();
    for (path, commands) in [("/graphql/batched", 2), ("/graphql/small", 5), ("/graphql/single", 101)] {
        assert_eq!(profile(&app, path, query).await, (json!({"orders": expected}), commands), "{path}");
    }

    // Each parent keeps its own sort, skip and limit, and a supplier that was read once is not read again.
    let nested = "{ orders { supplier { latest { id supplier { id } } } } }";
    let (batched, commands) = profile(&app, "/graphql/batched", nested).await;
    assert_eq!(
        batched["orders"][7]["supplier"]["latest"],
        json!([{"id": 107, "supplier": {"id": 7}}, {"id": 7, "supplier": {"id": 7}}])
    );
    assert_eq!(commands, 3);
    assert_eq!(batched, data(&app.admin(), "/graphql/single", nested).await);

    // Supplier 0 divides by zero, which must not fail the others in its batch.
    let reply =
        ask(&app.admin(), "/graphql/batched", "{ suppliers { share { value } } }").await.expect(200).json();
    assert_eq!(
        reply["data"]["suppliers"],
        json!([{"share": null}, {"share": {"value": 6.0}}, {"share": {"value": 3.0}}])
    );
    assert_eq!(reply["errors"].as_array().unwrap().len(), 1);
}
