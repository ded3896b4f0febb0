//! `/openapi.json`.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::console::shop;
use crate::support::{TestApp, run_node_test};

async fn every_kind() -> TestApp {
    let block = json!({"enabled": true, "description": "Described."});
    let schema = json!({"type": "object", "required": ["quantity"], "properties": {
        "quantity": {"type": "integer", "minimum": 0}, "cost": {"type": "number"}}});
    let below = json!({"below": {"type": "integer", "required": true}});
    shop()
        .config("mcp: {annotations: true}")
        .collection(
            "shop.items",
            json!({
                "mcp": {"enabled": true, "description": "Stock.", "aggregate": true},
                "jsonSchema": schema,
                "aggrs": [{"uri": "low", "stages": [{"_$match": {"quantity": {"_$lt": {"_$var": "below"}}}}],
                           "mcp": {"enabled": true, "description": "Low stock.", "params": below}}],
                "streams": [{"uri": "changes", "stages": [], "mcp": block}],
            }),
        )
        .collection("shop.odd {name}", json!({"mcp": block}))
        .collection("shop.odd-name", json!({"mcp": block}))
        .collection("shop.odd_name", json!({"mcp": block}))
        .documents(
            "restheart.gql-apps",
            json!({"_id": "stock", "descriptor": {"uri": "stock", "enabled": true}, "mcp": block,
                   "schema": "type Item { quantity: Int } type Query { items: [Item] }",
                   "mappings": {"Query": {"items": {"db": "shop", "collection": "items"}}}}),
        )
        .start()
        .await
}

fn operations(document: &Value) -> impl Iterator<Item = (&String, &String, &Value)> {
    let paths = document["paths"].as_object().unwrap().iter();
    paths.flat_map(|(path, item)| {
        item.as_object().unwrap().iter().map(move |(method, operation)| (method, path, operation))
    })
}

#[tokio::test]
#[ignore = "needs Node and its packages; .ci/run runs it"]
async fn the_document_is_the_callers_catalog_and_a_standard_validator_accepts_it() {
    let app = every_kind().await;
    app.anonymous().get("/openapi.json").await.expect(401);
    let clerk = app.user("clerk").get("/openapi.json").await.expect(200).json();
    let mut listed: Vec<String> =
        operations(&clerk).map(|(method, path, _)| format!("{method} {path}")).collect();
    listed.sort();
    let wanted = [
        "get /shop/items",
        "get /shop/items/_aggrs/low",
        "get /shop/items/_size",
        "get /shop/items/_streams/changes",
        "get /shop/items/{id}",
        "patch /shop/items/{id}",
        "post /shop/items",
        "post /shop/items/_notes",
    ];
    assert_eq!(listed, wanted);
    let body = &clerk["paths"]["/shop/items"]["post"]["requestBody"]["content"]["application/json"]["schema"]
        ["anyOf"][0];
    assert_eq!(body["required"], json!(["quantity"]));
    assert!(!["cost", "payroll"].iter().any(|hidden| clerk.to_string().contains(hidden)));

    let admin = app.admin().get("/openapi.json").await.expect(200).json();
    let mut ids = HashSet::new();
    assert!(
        operations(&admin).all(|(_, _, operation)| ids.insert(operation["operationId"].as_str().unwrap()))
    );
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("documents.json");
    let empty = app.user("trainee").get("/openapi.json").await.expect(200).json();
    std::fs::write(&file, json!([admin, clerk, empty]).to_string()).unwrap();
    run_node_test("openapi.test.js", &[("DOCUMENTS_FILE", file.to_str().unwrap())]).await;
}

#[tokio::test]
async fn every_descriptor_is_an_operation_of_the_document() {
    let app = every_kind().await;
    let (agent, document) = (app.admin().agent().await, app.admin().get("/openapi.json").await.json());
    let (filter, body) = (json!({"site": "north"}), json!({"quantity": 1}));
    let query = json!({"filter": filter, "sort": {"site": 1}, "keys": {"site": 1}, "page": 1, "pagesize": 2, "with_count": true});
    for (resource, action, args) in [
        ("/shop/items", "query", query),
        ("/shop/items", "get", json!({"id": 7})),
        ("/shop/items", "size", json!({"filter": filter})),
        ("/shop/items", "aggregate", json!({"pipeline": [{"$count": "all"}]})),
        ("/shop/items", "create", json!({"body": body})),
        ("/shop/items", "update", json!({"id": 7, "body": body})),
        ("/shop/items", "delete", json!({"id": 7})),
        ("/shop/items", "update_many", json!({"filter": filter, "body": body})),
        ("/shop/items", "delete_many", json!({"filter": filter})),
        ("/shop/items", "annotate", json!({"note": "Counted."})),
        ("/shop/items/_aggrs/low", "execute", json!({"below": 5})),
        ("/shop/items/_streams/changes", "poll", json!({"wait_seconds": 1, "max_events": 2})),
        ("/graphql/stock", "execute", json!({"query": "{ items { quantity } }"})),
    ] {
        let descriptor = agent.how_to_call(resource, action, args).await.unwrap();
        let url: url::Url = descriptor["url"].as_str().unwrap().parse().unwrap();
        let method = descriptor["method"].as_str().unwrap().to_lowercase();
        let operation = &document["paths"][url.path().replace("/7", "/{id}")][method];
        let declared =
            operation["parameters"].as_array().unwrap_or_else(|| panic!("no operation for {descriptor}"));
        let mut sent: Vec<(String, Value)> = url
            .query_pairs()
            .map(|(name, text)| (name.into(), serde_json::from_str(&text).unwrap_or(json!(text))))
            .collect();
        sent.extend(descriptor.get("body").map(|body| ("body".into(), body.clone())));
        for (name, value) in &sent {
            let holder = declared.iter().find(|parameter| parameter["name"] == **name);
            let holder = if name == "body" { operation.get("requestBody") } else { holder };
            let holder = holder.unwrap_or_else(|| panic!("{action} does not declare {name}"));
            let schema = holder.get("schema").unwrap_or(&holder["content"]["application/json"]["schema"]);
            assert!(jsonschema::draft202012::is_valid(schema, value), "{action}: {value} is not {schema}");
        }
        for parameter in
            declared.iter().filter(|parameter| parameter["required"] == true && parameter["in"] == "query")
        {
            assert!(sent.iter().any(|(name, _)| parameter["name"] == **name), "{action} lacks {parameter}");
        }
    }
}
