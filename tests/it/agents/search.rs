//! Finding a resource among many.

use serde_json::json;

use super::*;

fn described(description: &str) -> Value {
    opted_in_with(json!({"description": description}))
}

#[tokio::test]
async fn a_query_ranks_by_name_description_and_fields_and_forgives_spelling() {
    let app = with_clerk(TestApp::builder(), "GET", json!({"projectResponse": {"wholesaleMargin": 0}}))
        .collection(
            STORED,
            with_properties(json!({"reorderLevel": {"type": "integer"}, "wholesaleMargin": {}})),
        )
        .collection("shop.suppliers", described("Companies that we buy from."))
        .collection("shop.purchaseOrders", described("What we have asked a supplier to send."))
        .collection("shop.categories", described("How the range is grouped."))
        .collection("shop.addresses", described("Where parcels go."))
        .collection("shop.HTTPLogs", described("Requests to the site."))
        .collection("shop.statuses", described("The stages of a sale."))
        .start()
        .await;
    let search = async |agent: &Agent, query: &str| {
        let found = agent.tool("mcp_discover", json!({"query": query})).await.unwrap();
        if found["total"] == 0 {
            assert_hint(&found, "No resource matches");
            return Vec::new();
        }
        let name = |entry: &Value| entry["uri"].as_str().unwrap().rsplit('/').next().unwrap().to_owned();
        found["resources"].as_array().unwrap().iter().map(name).collect::<Vec<_>>()
    };
    let admin = app.admin().agent().await;
    let cases: [(&str, &[&str]); 14] = [
        ("supplier", &["suppliers", "purchaseOrders"]),
        ("suplier", &["suppliers", "purchaseOrders"]),
        ("purchase order", &["purchaseOrders"]),
        ("purchase_orders", &["purchaseOrders"]),
        ("purchaseorders", &["purchaseOrders"]),
        ("category", &["categories"]),
        ("catgeories", &["categories"]),
        ("address", &["addresses"]),
        ("status", &["statuses"]),
        ("logs", &["HTTPLogs"]),
        ("which company?", &["suppliers"]),
        ("reorder level", &["items"]),
        ("margin", &["items"]),
        ("zebra", &[]),
    ];
    for (query, expected) in cases {
        assert_eq!(search(&admin, query).await, expected, "{query}");
    }
    let clerk = app.user("clerk").agent().await;
    assert_eq!(search(&clerk, "reorder").await, ["items"]);
    assert_eq!(search(&clerk, "margin supplier").await, [] as [&str; 0]);
}

#[tokio::test]
async fn the_tool_list_is_the_same_however_many_collections_there_are() {
    let app = TestApp::start().await;
    let agent = app.admin().agent().await;
    let before = agent.rpc("tools/list", json!({})).await.unwrap();
    for number in 0..12 {
        app.mongo.set_metadata(&format!("shop.range{number}"), opted_in()).await;
    }
    crate::support::eventually("all are listed", async || agent.catalog().await["total"] == 12).await;
    assert_eq!(agent.rpc("tools/list", json!({})).await.unwrap(), before);
    assert!(before.to_string().len() <= 4096);
}
