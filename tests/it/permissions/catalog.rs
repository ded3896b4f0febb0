//! What the catalog says of permissions that depend on arguments, merge fields or only write.

use serde_json::{Value, json};

use super::{allow, sites};

fn action_names(context: &Value) -> Vec<&str> {
    context["actions"].as_object().unwrap().keys().map(String::as_str).collect()
}

#[tokio::test]
async fn actions_say_what_they_depend_on_and_what_the_server_sets() {
    let metadata = json!({
        "mcp": {"enabled": true, "description": "Items."},
        "jsonSchema": {"required": ["qty", "site"], "properties": {"qty": {"type": "integer"}, "site": {"type": "string"}}},
    });
    let merge = json!({"mergeRequest": {"site": "@user.site"}});
    let app = sites()
        .collection("shop.items", metadata)
        .user("analyst", &["analyst"])
        .permission(allow(
            "analyst",
            "method(GET) and path('/shop/items') and qparams-contain(filter)",
            json!({}),
        ))
        .permission(allow("analyst", "method(GET) and path('/shop/items/a')", json!({})))
        .permission(allow("clerk", "method(POST) and path('/shop/items')", merge))
        .start()
        .await;

    let analyst = app.user("analyst").agent().await;
    let context = analyst.context("/shop/items").await.unwrap();
    assert_eq!(action_names(&context), ["query", "get", "values", "explain", "export"]);
    assert_eq!(context["actions"]["query"]["depends_on"], json!(["filter"]));
    assert_eq!(context["actions"]["get"]["depends_on"], json!(["id"]));
    analyst.read("/shop/items", "query", json!({"filter": {"qty": 1}})).await.unwrap();
    analyst.read("/shop/items", "get", json!({"id": "a"})).await.unwrap();
    for (action, args) in [("query", json!({})), ("get", json!({"id": "b"})), ("size", json!({}))] {
        assert_eq!(
            analyst.read("/shop/items", action, args).await.unwrap_err().code,
            "forbidden",
            "{action}"
        );
    }

    let clerk = app.user("clerk").agent().await;
    assert_eq!(clerk.paths().await, ["/shop/items"], "a caller who may only write still sees it");
    let context = clerk.context("/shop/items").await.unwrap();
    assert_eq!(action_names(&context), ["create"]);
    assert_eq!(context["actions"]["create"]["server_sets"], json!(["site"]));
    assert_eq!(context["actions"]["create"]["body_schema"]["required"], json!(["qty"]));
    assert!(!context.to_string().contains("cost"), "fields come from rows that it cannot read: {context}");
    clerk.call("/shop/items", "create", json!({"body": {"_id": "new", "qty": 1}})).await.unwrap();
    assert_eq!(app.mongo.find("shop.items", json!({"_id": "new"})).await[0]["site"], "north");
}

#[tokio::test]
async fn hide_from_roles_and_show_if_work_on_every_kind() {
    let block = json!({
        "enabled": true, "description": "For the north.",
        "hide_from_roles": ["temp"], "show_if": "equals(@user.site, north)",
    });
    let definitions = json!([{"uri": "all", "stages": [], "mcp": block}]);
    let graphql = json!({
        "descriptor": {"uri": "stock", "name": "stock", "enabled": true}, "mcp": block,
        "schema": "type Item { qty: Int } type Query { items: [Item] }",
        "mappings": {"Query": {"items": {"db": "shop", "collection": "items"}}},
    });
    let app = sites()
        .database("shop", json!({"mcp": block}))
        .collection("shop.items", json!({"mcp": block, "aggrs": definitions, "streams": definitions}))
        .documents("restheart.gql-apps", graphql)
        .user_document(json!({"_id": "southern", "roles": ["clerk"], "site": "south"}))
        .user_document(json!({"_id": "temp", "roles": ["clerk", "temp"], "site": "north"}))
        .user_document(json!({"_id": "visitor", "roles": ["visitor"], "site": "north"}))
        .permission(allow("clerk", "true", json!({})))
        .start()
        .await;
    let all =
        ["/graphql/stock", "/shop", "/shop/items", "/shop/items/_aggrs/all", "/shop/items/_streams/all"];
    assert_eq!(app.user("clerk").agent().await.paths().await, all);
    for name in ["southern", "temp", "visitor"] {
        let agent = app.user(name).agent().await;
        assert_eq!(agent.paths().await, Vec::<String>::new(), "{name}");
        for path in all {
            assert_eq!(agent.context(path).await.unwrap_err().code, "unknown_resource", "{name} {path}");
        }
    }
    // They govern what agents see. Permissions alone govern HTTP.
    app.script("as temp \n GET /shop/items/_size => 200").await;
}
