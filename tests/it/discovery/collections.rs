//! Collections as resources.

use serde_json::{Value, json};

use crate::support::definitions::{block, keys_of, may_read, may_write, opted_in};
use crate::support::{TestApp, eventually};

const INVENTORY: &str = "/warehouse/inventory";

fn stock() -> Value {
    json!([
        {"_id": "bolt", "quantity": 3, "site": "north", "cost": 11},
        {"_id": "nut", "quantity": 8, "site": "south", "cost": 12},
        {"_id": "washer", "quantity": 50, "site": "north", "cost": 13},
    ])
}

#[tokio::test]
async fn a_patched_block_leads_an_agent_from_discovery_to_the_data() {
    let app = TestApp::builder().documents("warehouse.inventory", stock()).start().await;
    let admin = app.admin();
    let agent = admin.agent().await;
    assert_eq!(agent.paths().await, [""; 0]);

    let low_stock = json!({"filter": {"quantity": {"$lt": 10}}});
    let example = json!({"description": "Find low-stock", "action": "query", "args": low_stock});
    let mcp = json!({"enabled": true, "description": "Product inventory.", "examples": [example]});
    admin.patch(INVENTORY, json!({"mcp": mcp})).await.expect(200);

    let uri = format!("{}{INVENTORY}", app.url);
    let catalog = agent.catalog().await;
    let entry = &catalog["resources"][0];
    assert_eq!(catalog["total"], 1);
    assert_eq!(keys_of(entry), ["actions", "description", "kind", "uri"]);
    assert_eq!(entry["uri"], uri);
    assert_eq!(entry["kind"], "collection");
    assert_eq!(entry["description"], "Product inventory.");
    assert_eq!(entry["actions"]["query"], json!([]));
    assert_eq!(entry["actions"]["update"], json!(["id", "body"]));

    let context = agent.context(&uri).await.unwrap();
    assert_eq!(context, agent.context(INVENTORY).await.unwrap(), "a path names what its URI names");
    assert_eq!(context["transports"][0]["name"], "http");
    for (action, method, path) in [
        ("query", "GET", ""),
        ("get", "GET", "/{id}"),
        ("size", "GET", "/_size"),
        ("create", "POST", ""),
        ("update", "PATCH", "/{id}"),
        ("delete", "DELETE", "/{id}"),
    ] {
        assert_eq!(context["actions"][action]["method"], method);
        assert_eq!(context["actions"][action]["path_template"], path, "{action}");
        assert!(context["transports"][0]["actions"].as_array().unwrap().contains(&json!(action)));
    }
    for param in ["filter", "sort", "keys", "page", "pagesize"] {
        assert!(context["actions"]["query"]["params"][param]["type"].is_string(), "{param}");
    }
    assert_eq!(context["examples"][0]["args"], low_stock);
    let found = admin.send_descriptor(&context["examples"][0]["rendered"]).await.expect(200).json();
    assert_eq!(found, json!([stock()[1], stock()[0]]));

    let args = json!({"filter": {"quantity": {"$lt": 5}}});
    let descriptor = agent.how_to_call(&uri, "query", args.clone()).await.unwrap();
    let url = format!("{uri}?filter=%7B%22quantity%22%3A%7B%22%24lt%22%3A5%7D%7D");
    let headers = json!({"Authorization": "Bearer <token>"});
    assert_eq!(descriptor, json!({"transport": "http", "method": "GET", "url": url, "headers": headers}));
    assert_eq!(admin.send_descriptor(&descriptor).await.expect(200).json(), json!([stock()[0]]));
    assert_eq!(agent.read(&uri, "query", args).await.unwrap()["body"], json!([stock()[0]]));
}

#[tokio::test]
async fn every_action_works_as_a_descriptor_and_as_a_tool_call() {
    let mut writer = may_write("writer", "/warehouse");
    writer["mongo"] = json!({"allowBulkPatch": true, "allowBulkDelete": true});
    let app = TestApp::builder()
        .user("clerk", &["writer"])
        .permission(writer)
        .collection("warehouse.numbered", opted_in("Has numbers for ids."))
        .collection("warehouse.generated", opted_in("Has ObjectIds for ids."))
        .collection("warehouse.inventory", opted_in("Stock."))
        .documents("warehouse.inventory", stock())
        .start()
        .await;
    let agent = app.user("clerk").agent().await;

    for (action, args, expected) in [
        ("get", json!({"id": "nut"}), stock()[1].clone()),
        ("get", json!({"id": "nut", "keys": {"site": 1}}), json!({"_id": "nut", "site": "south"})),
        ("size", json!({}), json!({"_size": 3})),
        ("size", json!({"filter": {"site": "north"}}), json!({"_size": 2})),
        ("query", json!({"sort": {"quantity": -1}, "pagesize": 1}), json!([stock()[2]])),
        (
            "query",
            json!({"sort": "_id", "page": 2, "pagesize": 2, "keys": {"_id": 1}}),
            json!([{"_id": "washer"}]),
        ),
    ] {
        let sent = agent.describe_and_send(INVENTORY, action, args.clone()).await.expect(200);
        assert_eq!(sent.json(), expected, "{action} {args}");
        assert_eq!(agent.read(INVENTORY, action, args.clone()).await.unwrap()["body"], expected, "{args}");
    }

    let hex = "650000000000000000000001";
    for (name, id) in [
        ("inventory", json!("a/b c&d?é#%")),
        ("inventory", json!("42")),
        ("inventory", json!(hex)),
        ("numbered", json!(42)),
        ("generated", json!({"$oid": hex})),
    ] {
        let (path, namespace) = (format!("/warehouse/{name}"), format!("warehouse.{name}"));
        let quantities = async || {
            let stored = app.mongo.find(&namespace, json!({"_id": id})).await;
            stored.iter().map(|document| document["quantity"].as_i64().unwrap()).collect::<Vec<_>>()
        };
        let create = json!({"body": {"_id": id, "quantity": 1}});
        let update = json!({"id": id, "body": {"quantity": 2}});
        agent.describe_and_send(&path, "create", create.clone()).await.expect(201);
        agent.describe_and_send(&path, "update", update.clone()).await.expect(200);
        assert_eq!(quantities().await, [2], "{id}");
        agent.describe_and_send(&path, "delete", json!({"id": id})).await.expect(204);
        assert!(quantities().await.is_empty(), "{id}");

        let body = async |action, args| agent.call(&path, action, args).await.unwrap()["body"].clone();
        assert_eq!(body("create", create).await, json!({"inserted": 1, "ids": [id]}));
        assert_eq!(body("update", update).await, json!({"matched": 1, "modified": 1}));
        assert_eq!(quantities().await, [2], "{id}");
        assert_eq!(body("delete", json!({"id": id})).await, json!({"deleted": 1}));
    }

    let north = json!({"filter": {"site": "north"}, "body": {"quantity": 0}});
    assert_eq!(
        agent.describe_and_send(INVENTORY, "update_many", north).await.expect(200).json()["modified"],
        2
    );
    let empty = json!({"filter": {"quantity": 0}});
    assert_eq!(
        agent.describe_and_send(INVENTORY, "delete_many", empty).await.expect(200).json()["deleted"],
        2
    );
    assert_eq!(app.mongo.find("warehouse.inventory", json!({})).await, [stock()[1].clone()]);
}

#[tokio::test]
async fn body_schemas_come_from_the_stored_schema_and_follow_it() {
    let app = TestApp::start().await;
    let admin = app.admin();
    for path in ["/warehouse", "/warehouse/_schemas"] {
        admin.put(path, json!({})).await.expect(201);
    }
    let supplier =
        json!({"_id": "supplier", "type": "object", "properties": {"vatNumber": {"type": "string"}}});
    let item = json!({
        "_id": "item",
        "type": "object",
        "required": ["sku", "quantity"],
        "properties": {
            "sku": {"type": "string", "description": "Stock-keeping unit."},
            "quantity": {"type": "integer", "minimum": 0},
            "supplier": {"$ref": "http://schema-store/warehouse/supplier#"},
        },
    });
    for (schema, path) in [(supplier, "/warehouse/suppliers"), (item, INVENTORY)] {
        let metadata = json!({"mcp": block("Things."), "jsonSchema": {"schemaId": schema["_id"]}});
        admin.post("/warehouse/_schemas", schema).await.expect(201);
        admin.put(path, metadata).await.expect(201);
    }
    let agent = admin.agent().await;

    let context = agent.context(INVENTORY).await.unwrap();
    let (create, update) =
        (&context["actions"]["create"]["body_schema"], &context["actions"]["update"]["body_schema"]);
    assert_eq!(create["required"], json!(["sku", "quantity"]));
    assert_eq!(create["properties"]["quantity"], json!({"type": "integer", "minimum": 0}));
    assert_eq!(update["properties"]["quantity"], create["properties"]["quantity"]);
    assert_eq!(update.get("required"), None, "an update may name any part of a document");
    assert_eq!(context["fields"]["sku"], json!({"type": "string", "description": "Stock-keeping unit."}));
    let reference = create["properties"]["supplier"].to_string();
    assert!(reference.contains(&format!("{}/warehouse/suppliers", app.url)), "{reference}");
    assert!(!reference.contains("vatNumber"), "another collection's schema is pointed at, not copied");

    let refused =
        agent.call(INVENTORY, "create", json!({"body": {"sku": "A", "quantity": -1}})).await.unwrap_err();
    assert!(refused.code == "schema_violation" && refused.mentions("quantity"), "{refused:?}");
    agent
        .describe_and_send(INVENTORY, "create", json!({"body": {"sku": "A", "quantity": 1}}))
        .await
        .expect(201);

    let schemas = app.mongo.collection("warehouse._schemas");
    schemas
        .update_one(bson::doc! { "_id": "item" }, bson::doc! { "$set": { "required": ["sku"] } })
        .await
        .unwrap();
    eventually("the body schema follows the stored one", async || {
        agent.context(INVENTORY).await.unwrap()["actions"]["create"]["body_schema"]["required"]
            == json!(["sku"])
    })
    .await;
}

#[tokio::test]
async fn row_filters_and_projections_bind_tools_and_descriptors_alike() {
    let mut own_site = may_write("clerk", INVENTORY);
    own_site["mongo"] = json!({
        "readFilter": {"site": "@user.site"},
        "writeFilter": {"quantity": {"_$lt": 10}},
        "projectResponse": {"cost": 0},
    });
    let app = TestApp::builder()
        .user_document(json!({"_id": "clerk", "roles": ["clerk"], "site": "north"}))
        .permission(own_site)
        .collection("warehouse.inventory", opted_in("Stock."))
        .documents("warehouse.inventory", stock())
        .start()
        .await;
    let agent = app.user("clerk").agent().await;

    let visible = json!([{"_id": "washer", "quantity": 50, "site": "north"}, {"_id": "bolt", "quantity": 3, "site": "north"}]);
    assert_eq!(agent.read(INVENTORY, "query", json!({})).await.unwrap()["body"], visible);
    assert_eq!(agent.describe_and_send(INVENTORY, "query", json!({})).await.expect(200).json(), visible);
    assert_eq!(agent.read(INVENTORY, "size", json!({})).await.unwrap()["body"], json!({"_size": 2}));
    assert_eq!(keys_of(&agent.context(INVENTORY).await.unwrap()["fields"]), ["_id", "quantity", "site"]);

    for (action, args, code) in [
        ("get", json!({"id": "nut"}), "not_found"),
        ("delete", json!({"id": "nut"}), "not_found"),
        ("update", json!({"id": "washer", "body": {"quantity": 1}}), "not_found"),
        ("query", json!({"filter": {"cost": 11}}), "forbidden"),
    ] {
        assert_eq!(agent.call(INVENTORY, action, args).await.unwrap_err().code, code, "{action}");
    }
    assert_eq!(json!(app.mongo.find("warehouse.inventory", json!({})).await), stock());
    agent.call(INVENTORY, "update", json!({"id": "bolt", "body": {"quantity": 4}})).await.unwrap();
}

#[tokio::test]
async fn metadata_outside_the_block_never_reaches_an_agent() {
    let private = json!({"note": "CONFIDENTIAL", "CONFIDENTIAL-key": 1});
    let stages = json!([{"_$match": {"site": "CONFIDENTIAL"}}, {"_$addFields": {"tag": {"_$literal": "CONFIDENTIAL"}}}]);
    let metadata = json!({
        "mcp": block("Stock."),
        "owner": private,
        "aggrs": [
            {"uri": "shown", "stages": stages, "comment": "CONFIDENTIAL", "mcp": block("Shown.")},
            {"uri": "CONFIDENTIAL-aggregation", "stages": []},
        ],
        "streams": [{"uri": "CONFIDENTIAL-stream", "stages": []}],
    });
    let mut permission = may_read("reader", "/warehouse");
    permission["mongo"] = json!({"readFilter": {"site": {"_$ne": "CONFIDENTIAL"}}});
    let app = TestApp::builder()
        .user("analyst", &["reader"])
        .permission(permission)
        .database("warehouse", json!({"mcp": block("The warehouse."), "billing": private}))
        .collection("warehouse.inventory", metadata)
        .collection("warehouse.CONFIDENTIAL", json!({}))
        .documents("warehouse.inventory", stock())
        .start()
        .await;

    for user in ["admin", "analyst"] {
        let agent = app.user(user).agent().await;
        let paths = agent.paths().await;
        assert_eq!(paths, ["/warehouse", INVENTORY, "/warehouse/inventory/_aggrs/shown"]);
        let mut seen = vec![
            agent.catalog().await,
            agent.rpc("tools/list", json!({})).await.unwrap(),
            agent.server.clone(),
        ];
        for path in &paths {
            seen.push(agent.context(path).await.unwrap());
        }
        seen.push(agent.how_to_call(&paths[2], "execute", json!({})).await.unwrap());
        let seen = json!(seen).to_string();
        assert!(!seen.contains("CONFIDENTIAL"), "{user} saw {seen}");
        assert_eq!(agent.tool("mcp_discover", json!({"query": "confidential"})).await.unwrap()["total"], 0);
    }
}
