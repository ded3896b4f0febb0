use bson::doc;
use serde_json::{Value, json};

use super::{APPS, SHOP, shop, shop_app, shop_data};
use crate::support::{LIST_CHANGED, TestApp, eventually};

#[tokio::test]
async fn the_context_tells_an_agent_all_that_a_query_needs() {
    let app = shop().start().await;
    let agent = app.admin().agent().await;
    let uri = format!("{}{SHOP}", app.url);
    let entry = json!({"uri": uri, "kind": "graphql-app", "description": "Stock and suppliers.", "actions": {"execute": ["query"]}});
    assert_eq!(agent.catalog().await["resources"], json!([entry]));

    let context = agent.context(SHOP).await.unwrap();
    assert_eq!(context["transports"], json!([{"name": "http", "actions": ["execute"]}]));
    let execute = &context["actions"]["execute"];
    assert_eq!(execute["method"], "POST");
    assert_eq!(execute["body_schema"]["required"], json!(["query"]));
    assert!(
        execute["body_schema"]["properties"]["query"]["description"]
            .as_str()
            .unwrap()
            .contains("lowStock, item, items")
    );

    let below = json!({"name": "below", "type": "Int", "required": false, "default": 10, "description": "Fewer than this."});
    let low_stock = json!({"name": "lowStock", "description": "Items that are running out.", "args": [below], "return_type": "[Item]"});
    assert_eq!(context["operations"]["queries"][0], low_stock);
    assert_eq!(
        context["operations"]["queries"][1]["args"],
        json!([{"name": "sku", "type": "ID!", "required": true}])
    );
    let restock = &context["operations"]["mutations"][0];
    assert_eq!((&restock["name"], &restock["executable"]), (&json!("restock"), &json!(false)));
    assert!(context["warnings"].to_string().contains("restock"), "{context}");

    assert_eq!(context["types"]["Item"]["description"], "One product.");
    assert_eq!(context["types"]["Item"]["fields"]["quantity"], "Int # Units in stock.");
    assert_eq!(
        context["types"]["Supplier"]["fields"],
        json!({"name": "String", "items(limit: Int)": "[Item]"})
    );
    assert!(!context.to_string().contains("supplier_id"), "mappings are not published");

    let example = app.admin().send_descriptor(&context["examples"][0]["rendered"]).await.expect(200).json();
    assert_eq!(
        example["data"]["lowStock"],
        json!([{"sku": "bolt", "quantity": 3}, {"sku": "saw", "quantity": 7}])
    );
}

#[tokio::test]
async fn how_to_call_validates_the_query_and_read_api_executes_it() {
    let bulky: Value = (0..50).map(|id| json!({"_id": format!("x{id}"), "site": "w".repeat(1000)})).collect();
    let app = shop().documents("shop.items", bulky).start().await;
    let agent = app.admin().agent().await;
    let body = json!({"query": "query low($n: Int) { lowStock(below: $n) { sku } }", "variables": {"n": 5}, "operationName": "low"});
    let expected = json!({"data": {"lowStock": [{"sku": "bolt"}]}});

    for args in [body.clone(), json!({"body": body})] {
        let descriptor = agent.how_to_call(SHOP, "execute", args.clone()).await.unwrap();
        assert_eq!((&descriptor["method"], &descriptor["body"]), (&json!("POST"), &body));
        assert_eq!(descriptor["url"], format!("{}{SHOP}", app.url));
        assert_eq!(app.admin().send_descriptor(&descriptor).await.expect(200).json(), expected);
        assert_eq!(
            agent.read(SHOP, "execute", args).await.unwrap(),
            json!({"status": 200, "body": expected})
        );
    }

    for (args, message) in [
        (json!({}), "query"),
        (json!({"query": "{ items { sku } }", "variabels": {}}), "variables"),
        (json!({"query": "{ items { quantiy } }"}), "quantity"),
        (json!({"query": "{ items {"}), "line 1"),
        (json!({"query": body["query"], "variables": {"n": "five"}}), "$n"),
        (json!({"query": r#"mutation { restock(sku: "nut") { sku } }"#}), "only read"),
    ] {
        for tool in ["how_to_call", "read_api", "call_api"] {
            let error = agent
                .tool(tool, json!({"resource": SHOP, "action": "execute", "args": args}))
                .await
                .unwrap_err();
            assert!(error.code == "invalid_argument" && error.mentions(message), "{tool} {args}: {error:?}");
        }
    }

    let partial =
        agent.read(SHOP, "execute", json!({"query": "{ items(limit: 5000) { sku } }"})).await.unwrap();
    assert_eq!(
        (&partial["body"]["data"], &partial["body"]["errors"][0]["path"]),
        (&json!({"items": null}), &json!(["items"]))
    );
    let error = agent.read(SHOP, "execute", json!({"query": "{ items { site } }"})).await.unwrap_err();
    assert!(error.code == "limit_exceeded" && error.mentions("fewer fields"), "{error:?}");
}

#[tokio::test]
async fn the_catalog_lists_only_opted_in_apps_that_the_caller_may_reach() {
    let variant = |id: &str, change: fn(&mut Value)| {
        let mut app = shop_app();
        (app["_id"], app["descriptor"]["uri"]) = (id.into(), id.into());
        change(&mut app);
        app
    };
    let apps = json!([
        variant("private", |_| ()),
        variant("plain", |app| drop(app.as_object_mut().unwrap().remove("mcp"))),
        variant("opted-out", |app| app["mcp"]["enabled"] = false.into()),
        variant("disabled", |app| app["descriptor"]["enabled"] = false.into()),
        variant("broken", |app| app["schema"] = "type {".into()),
        variant("hidden", |app| app["mcp"]["hide_from_roles"] = json!(["reader"])),
    ]);
    let predicate = "path-prefix('/graphql') and method(POST) and not path('/graphql/private')";
    let app = shop().documents(APPS, apps).user("analyst", &["reader"]).user("guest", &["guest"]);
    let app =
        app.permission(json!({"_id": "apps", "roles": ["reader"], "predicate": predicate})).start().await;

    assert_eq!(app.admin().agent().await.paths().await, ["/graphql/hidden", "/graphql/private", SHOP]);
    assert!(app.user("guest").agent().await.paths().await.is_empty());
    let analyst = app.user("analyst").agent().await;
    assert_eq!(analyst.paths().await, [SHOP]);
    let query = json!({"query": "{ __typename }"});
    for name in ["private", "plain", "opted-out", "disabled", "broken", "hidden", "absent"] {
        let error = analyst.read(&format!("/graphql/{name}"), "execute", query.clone()).await.unwrap_err();
        assert_eq!(error.code, "unknown_resource", "{name}");
    }

    let switched_off = app.another_node("graphql: {mcp: false}").await;
    let agent = switched_off.admin().agent().await;
    assert!(agent.paths().await.is_empty());
    assert_eq!(agent.read(SHOP, "execute", query.clone()).await.unwrap_err().code, "unknown_resource");
    switched_off.admin().post(SHOP, query).await.expect(200);
}

#[tokio::test]
async fn a_write_to_an_app_by_any_route_invalidates_the_catalog() {
    let app = shop_data().collection(APPS, json!({})).start().await;
    let agent = app.admin().agent().await;
    let mut notifications = agent.notifications().await;

    app.admin().post("/restheart/gql-apps", shop_app()).await.expect(201);
    notifications.expect(LIST_CHANGED).await;
    assert_eq!(agent.paths().await, [SHOP]);
    notifications.drain().await;

    let stored = app.mongo.collection(APPS);
    let schema = format!("{} extend type Supplier {{ country: String }}", super::SHOP_SDL);
    stored.update_one(doc! {}, doc! { "$set": { "schema": schema } }).await.unwrap();
    notifications.expect(LIST_CHANGED).await;
    assert_eq!(agent.context(SHOP).await.unwrap()["types"]["Supplier"]["fields"]["country"], "String");

    let other = app.another_node("{}").await;
    other.admin().patch("/restheart/gql-apps/shop", json!({"mcp.description": "Changed."})).await.expect(200);
    notifications.expect(LIST_CHANGED).await;
    assert_eq!(agent.context(SHOP).await.unwrap()["description"], "Changed.");

    stored.drop().await.unwrap();
    eventually("the app leaves the catalog", async || agent.paths().await.is_empty()).await;
}

#[tokio::test]
async fn the_example_app_is_valid_and_its_examples_run() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/mcp-mongodb");
    let read = |path: &str| std::fs::read_to_string(folder.join(path)).unwrap();
    let mut builder = TestApp::builder().collection(APPS, json!({}));
    for name in ["inventory", "orders", "suppliers"] {
        let lines = read(&format!("demo/data/warehouse/{name}.jsonl"));
        let rows = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        builder = builder.documents(&format!("warehouse.{name}"), rows.collect());
    }
    let app = builder.start().await;
    app.admin()
        .post("/restheart/gql-apps", serde_saphyr::from_str(&read("apps/warehouse.yaml")).unwrap())
        .await
        .expect(201);

    let agent = app.admin().agent().await;
    let context = agent.context("/graphql/warehouse").await.unwrap();
    assert_eq!(context["types"]["Status"], json!({"values": ["OPEN", "PICKED", "SHIPPED", "CANCELLED"]}));
    assert!(context["types"]["DateTime"]["description"].as_str().unwrap().contains("ISO 8601"));
    let examples = context["examples"].as_array().unwrap();
    assert_eq!(examples.len(), 2, "{}", context["warnings"]);
    for (example, field) in examples.iter().zip(["lowStock", "orders"]) {
        let body =
            &agent.read("/graphql/warehouse", "execute", example["args"].clone()).await.unwrap()["body"];
        assert_eq!((body["data"][field].as_array().unwrap().len(), body.get("errors")), (5, None));
    }
    let dated = json!({"query": "{ orders(limit: 1) { placedAt item { supplier { name } } } }"});
    let order =
        &agent.read("/graphql/warehouse", "execute", dated).await.unwrap()["body"]["data"]["orders"][0];
    assert!(
        order["placedAt"]["$date"].is_string() && order["item"]["supplier"]["name"].is_string(),
        "{order}"
    );
}
