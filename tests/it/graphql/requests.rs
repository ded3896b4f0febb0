use http::Method;
use serde_json::json;

use super::{APPS, SHOP, ask, expect_error, shop, shop_app};

#[tokio::test]
async fn requests_get_restheart_statuses_and_shapes() {
    let mut disabled = shop_app();
    disabled["_id"] = "off".into();
    disabled["descriptor"] = json!({"uri": "off", "enabled": false});
    let broken =
        json!({"_id": "broken", "descriptor": {"enabled": true}, "schema": "type {", "mappings": {}});
    let app = shop().documents(APPS, json!([disabled, broken])).start().await;
    let admin = app.admin();
    let raw = |content_type: &str, body: &str| {
        admin.request(Method::POST, SHOP).header("content-type", content_type).body(body.to_owned())
    };

    let query = r#"{ item(sku: "nut") { quantity } }"#;
    let as_json =
        json!({"query": query, "variables": null, "operationName": null, "extensions": {}}).to_string();
    let two = json!({"query": format!("query a {{ __typename }} query b {query}"), "operationName": "b"})
        .to_string();
    for (content_type, body) in [
        ("application/json", as_json.as_str()),
        ("Application/JSON; charset=utf-8", &format!("\u{feff}{as_json}\r\n")),
        ("application/json", &json!({"query": query, "variables": "{}", "operationName": ""}).to_string()),
        ("application/json", &two),
        ("application/graphql", query),
    ] {
        let reply = raw(content_type, body).await.expect(200);
        assert_eq!(reply.header("content-type"), Some("application/graphql-response+json"));
        assert_eq!(reply.json(), json!({"data": {"item": {"quantity": 40}}}));
    }
    let ordered = ask(&admin, SHOP, r#"{ z: item(sku: "nut") { supplier { name } } a: __typename }"#).await;
    assert_eq!(ordered.text, r#"{"data":{"z":{"supplier":{"name":"Fasteners"}},"a":"Query"}}"#);

    for (content_type, body, message) in [
        ("application/json", "{}", "Query cannot be null"),
        ("application/json", r#"{"query": 1}"#, "Query cannot be null"),
        ("application/json", r#"{"query": "{ a"#, "line 1"),
        ("application/json", r#"[{"query": "{ a }"}]"#, "object"),
        ("application/json", r#"{"query": "{ a }", "variables": [1]}"#, "`variables`"),
        ("text/plain", query, "Content-Type"),
    ] {
        let reply = raw(content_type, body).await.expect(400);
        assert!(reply.json()["message"].as_str().unwrap().contains(message), "{body}: {}", reply.text);
    }

    for (query, classification, message) in [
        ("{ items { sku }", "InvalidSyntax", "Invalid syntax"),
        ("{ items { quantiy } }", "ValidationError", r#"Did you mean "quantity""#),
        ("{ item { sku } }", "ValidationError", "sku"),
        ("query a { __typename } query b { __typename }", "ValidationError", "operationName"),
        (
            "query ($sku: ID!) { item(sku: $sku) { sku } }",
            "ValidationError",
            "$sku of type `ID!` is required",
        ),
        ("query ($n: String) { items(limit: $n) { sku } }", "ValidationError", "`Int` is expected"),
        (
            "query ($n: [Nope] = 1) { items(limit: $n) { sku } }",
            "ValidationError",
            "`Nope` is not an input type",
        ),
        ("{ ...a } fragment a on Query { ...a }", "ValidationError", "spreads itself"),
        (r#"mutation { restock(sku: "nut") { sku } }"#, "OperationNotSupported", "mappings only read"),
        ("subscription { items { sku } }", "OperationNotSupported", "mappings only read"),
    ] {
        let reply = expect_error(ask(&admin, SHOP, query).await, 400, message);
        assert_eq!(reply["errors"][0]["extensions"]["classification"], classification, "{query}");
        assert_eq!(reply.get("data"), None);
    }
    expect_error(
        admin.post(SHOP, json!({"query": query, "operationName": "c"})).await,
        400,
        "Unknown operation",
    );

    for (caller, path) in
        [(&admin, "/graphql/none"), (&admin, "/graphql/off"), (&app.anonymous(), "/graphql/none")]
    {
        assert_eq!(ask(caller, path, query).await.expect(404).json()["message"], "GraphQL app not found");
    }
    ask(&admin, "/graphql/broken", query).await.expect(400);
    ask(&app.anonymous(), SHOP, query).await.expect(401);
    admin.get(SHOP).await.expect(405);
}
