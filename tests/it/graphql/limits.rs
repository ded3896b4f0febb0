use bson::doc;
use serde_json::{Value, json};

use super::{APPS, SHOP, app_document, ask, data, expect_error, from, shop};

/// A query whose fields nest `pairs * 2 + 2` deep.
fn nested(pairs: usize, items: &str) -> String {
    format!(
        r#"{{ item(sku: "bolt") {{ {} sku {} }} }}"#,
        format!("supplier {{ {items} {{").repeat(pairs),
        "} }".repeat(pairs)
    )
}

fn aliased(count: usize) -> String {
    format!("{{ {} }}", (0..count).map(|index| format!("a{index}: __typename ")).collect::<String>())
}

#[tokio::test]
async fn oversized_queries_are_refused_and_the_server_carries_on() {
    let app = shop().config("limits: {max_response_bytes: 100000}").start().await;
    let admin = app.admin();
    let doubling: String = (0..40)
        .map(|level| format!("fragment f{level} on Query {{ ...f{0} ...f{0} }} ", level + 1))
        .collect();
    let chain: String =
        (0..5000).map(|level| format!("fragment f{level} on Query {{ ...f{} }} ", level + 1)).collect();
    let copies: String =
        (0..50).map(|index| format!("a{index}: types {{ fields {{ name description }} }} ")).collect();
    let introspection = format!("{{ __schema {{ {copies} }} }}");
    for (query, message) in [
        (nested(10, "items"), "nested deeper than 20"),
        (nested(32, "items"), "nested deeper than 64"),
        (format!("{{ items(where: {}) }}", "[".repeat(100_000)), "nested deeper than 64"),
        (format!(r#"{{ items(where: [""" " {}) }}"#, "[".repeat(100_000)), "a string is not closed"),
        (
            format!(
                r#"query ($v: String = "{}") {{ items(where: {{a: [{}]}}) {{ sku }} }}"#,
                "x".repeat(10_000),
                "$v ".repeat(100)
            ),
            "arguments are too large",
        ),
        (
            "query ($v: Boolean = true) { items @include(if: $v) @skip(if: [$v]) { sku } }".to_owned(),
            "true or false",
        ),
        (format!("{{ ...f0 }} {chain}"), "nested deeper than 64"),
        (format!("{{ __typename }} {chain}"), "never used"),
        (
            format!("{{ ...f0 }} {doubling} fragment f40 on Query {{ __typename }}"),
            "more than 5000 selections",
        ),
        (aliased(101), "graphql.max_aliases"),
        (format!("{{ __typename }}{}", " ".repeat(300_000)), "longer than"),
        (nested(9, "items"), "limits.max_response_bytes"),
        (introspection, "limits.max_response_bytes"),
    ] {
        expect_error(ask(&admin, SHOP, &query).await, 400, message);
    }
    assert_eq!(data(&admin, SHOP, &aliased(100)).await["a99"], "Query");
    let deepest = ask(&admin, SHOP, &nested(9, "items(limit: 1)")).await.expect(200);
    assert_eq!(deepest.text.matches("supplier").count(), 9);
}

#[tokio::test]
async fn settings_cap_depth_documents_pages_and_time() {
    let rows: Value = (0..30).map(|id| json!({"_id": id})).collect();
    let mappings = json!({
        "Row": {"later": from("rows", json!({"find": {"_id": {"$gt": {"$fk": "_id"}}}}))},
        "Query": {"rows": from("rows", json!({})), "all": from("rows", json!({"stages": [{"$match": {}}]}))},
    });
    let rows_app = app_document(
        "rows",
        "type Row { _id: Int, later: [Row] } type Query { rows: [Row], all: [Row] }",
        mappings,
    );
    let config = "{limits: {max_depth: 8, max_pagesize: 20}, graphql: {max_documents: 100}}";
    let app = shop().config(config).documents("shop.rows", rows).documents(APPS, rows_app).start().await;
    let admin = app.admin();

    data(&admin, SHOP, &nested(3, "items")).await;
    expect_error(ask(&admin, SHOP, &nested(4, "items")).await, 400, "limits.max_depth");
    assert_eq!(data(&admin, "/graphql/rows", "{ rows { _id } }").await["rows"].as_array().unwrap().len(), 20);
    expect_error(ask(&admin, "/graphql/rows", "{ all { _id } }").await, 200, "limits.max_pagesize");
    let reply = expect_error(
        ask(&admin, "/graphql/rows", "{ rows { later { _id } } }").await,
        400,
        "graphql.max_documents",
    );
    assert_eq!(reply.get("data"), None);

    let hasty = app.another_node("limits: {timeout_ms: 500}").await;
    let stall = doc! { "failCommands": ["aggregate"], "namespace": "shop.items", "blockConnection": true, "blockTimeMS": 3000 };
    app.mongo
        .admin_command(doc! { "configureFailPoint": "failCommand", "mode": { "times": 1 }, "data": stall })
        .await;
    ask(&hasty.admin(), SHOP, "{ items { sku } }").await.expect(408);
}

#[tokio::test]
async fn the_deepest_results_fit_on_the_stack() {
    let sdl = "interface Any { list: [Any!]!, grid: [[[[Any]]]], id: Int }
        type Row implements Any { list: [Any!]!, grid: [[[[Any]]]], id: Int }
        type Query { list: [Any!]! }";
    let rows = from("rows", json!({}));
    let mappings =
        json!({"Any": {"$typeResolver": {"Row": "true"}}, "Row": {"list": rows}, "Query": {"list": rows}});
    let grid = (0..12).fold(json!({}), |inner, _| json!({"grid": [[[[inner]]]]}));
    let app = shop()
        .documents("shop.rows", grid)
        .documents(APPS, app_document("deep", sdl, mappings))
        .start()
        .await;
    let query = |field: &str, depth| {
        format!("{{ list {{ {} id {} }} }}", format!("{field} {{ ").repeat(depth), "}".repeat(depth))
    };

    assert_eq!(
        data(&app.admin(), "/graphql/deep", &query("list", 18)).await.to_string().matches("list").count(),
        19
    );
    expect_error(ask(&app.admin(), "/graphql/deep", &query("grid", 12)).await, 400, "deeper than 40");
}
