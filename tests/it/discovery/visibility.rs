//! Who sees which resources and actions.

use serde_json::{Value, json};

use crate::support::definitions::{block, keys_of, may_read, may_write, opted_in};
use crate::support::{TestApp, TestAppBuilder};

const ORDERS: &str = "/shop/orders";
const TOTAL: &str = "/shop/orders/_aggrs/total";

fn shop() -> TestAppBuilder {
    let count = json!([{"_$count": "orders"}]);
    let aggregations = json!([{"uri": "total", "stages": count, "mcp": block("Counts orders.")}, {"uri": "private", "stages": count}]);
    TestApp::builder()
        .database("shop", opted_in("The shop."))
        .collection("shop.orders", json!({"mcp": block("Orders."), "aggrs": aggregations}))
        .documents("shop.orders", json!({"_id": "first"}))
        .collection("shop.salaries", opted_in("Salaries."))
        .collection("shop.drafts", json!({"mcp": {"enabled": false, "description": "Drafts."}}))
        .collection("shop.undecided", json!({"mcp": {"description": "Has no `enabled`."}}))
        .collection("shop.plain", json!({}))
        .collection("archive.orders", opted_in("Old orders."))
}

#[tokio::test]
async fn each_level_opts_in_by_itself_and_links_only_to_what_the_caller_sees() {
    let app = shop()
        .collection("restheart.users", opted_in("Users."))
        .collection("restheart.acl", opted_in("Permissions."))
        .user("analyst", &["reader"])
        .permission(
            json!({"roles": ["reader"], "predicate": "method(GET) and path('/shop', '/shop/orders')"}),
        )
        .start()
        .await;
    let uris =
        |paths: &[&str]| paths.iter().map(|path| json!(format!("{}{path}", app.url))).collect::<Value>();

    let admin = app.admin().agent().await;
    assert_eq!(admin.paths().await, ["/archive/orders", "/shop", ORDERS, TOTAL, "/shop/salaries"]);
    let database = admin.context("/shop").await.unwrap();
    assert_eq!(database["kind"], "database");
    assert_eq!(database["description"], "The shop.");
    assert_eq!(database["transports"], json!([]));
    assert_eq!(database["collections"], uris(&[ORDERS, "/shop/salaries"]));
    assert_eq!(admin.read("/shop", "query", json!({})).await.unwrap_err().code, "unknown_action");
    assert_eq!(admin.context(ORDERS).await.unwrap()["aggregations"], uris(&[TOTAL]));

    let analyst = app.user("analyst").agent().await;
    assert_eq!(analyst.paths().await, ["/shop", ORDERS]);
    assert_eq!(analyst.context("/shop").await.unwrap()["collections"], uris(&[ORDERS]));
    assert!(!analyst.context(ORDERS).await.unwrap().to_string().contains("_aggrs"));
}

#[tokio::test]
async fn the_catalog_holds_what_permissions_allow() {
    let mut bulk = may_write("bulk", ORDERS);
    bulk["mongo"] = json!({"allowBulkDelete": true});
    let with_filter = "method(GET) and path('/shop/orders') and qparams-contain(filter)";
    let app = shop()
        .permission(may_read("reader", ORDERS))
        .permission(may_write("writer", ORDERS))
        .permission(bulk)
        .permission(json!({"roles": ["depositor"], "predicate": "method(POST) and path('/shop/orders')"}))
        .permission(json!({"roles": ["searcher"], "predicate": with_filter}))
        .user("reader", &["reader"])
        .user("writer", &["writer"])
        .user("bulk", &["bulk"])
        .user("depositor", &["depositor"])
        .user("searcher", &["searcher"])
        .user("visitor", &[])
        .start()
        .await;

    for (user, actions, methods) in [
        ("reader", &["explain", "export", "get", "query", "size", "values"][..], json!(["GET"])),
        (
            "writer",
            &["create", "delete", "explain", "export", "get", "query", "size", "update", "values"],
            json!(["DELETE", "GET", "PATCH", "POST"]),
        ),
        (
            "bulk",
            &[
                "create",
                "delete",
                "delete_many",
                "explain",
                "export",
                "get",
                "query",
                "size",
                "update",
                "values",
            ],
            json!(["DELETE", "GET", "PATCH", "POST"]),
        ),
        ("depositor", &["create"], json!(["POST"])),
        ("searcher", &["explain", "export", "query", "values"], json!(["GET"])),
    ] {
        let agent = app.user(user).agent().await;
        assert!(!agent.catalog().await.to_string().contains("salaries"), "{user}");
        let context = agent.context(ORDERS).await.unwrap();
        assert_eq!(keys_of(&context["actions"]), actions, "{user}");
        let principal = &context["auth"]["current_principal"];
        assert_eq!(principal["roles"], json!([user]));
        assert_eq!(principal["effective_permissions"], methods, "{user}");
    }
    assert_eq!(app.user("visitor").agent().await.catalog().await, json!({"resources": [], "total": 0}));

    let reader = app.user("reader").agent().await;
    let first = json!({"id": "first"});
    assert_eq!(reader.how_to_call(ORDERS, "delete", first.clone()).await.unwrap_err().code, "forbidden");
    assert_eq!(reader.call(ORDERS, "delete", first).await.unwrap_err().code, "forbidden");

    let searcher = app.user("searcher").agent().await;
    assert_eq!(searcher.context(ORDERS).await.unwrap()["actions"]["query"]["depends_on"], json!(["filter"]));
    assert_eq!(searcher.read(ORDERS, "query", json!({})).await.unwrap_err().code, "forbidden");
    let filtered = searcher.describe_and_send(ORDERS, "query", json!({"filter": {"_id": "first"}})).await;
    assert_eq!(filtered.expect(200).json(), json!([{"_id": "first"}]));
}

#[tokio::test]
async fn hidden_unlisted_and_absent_resources_get_one_answer() {
    let with =
        |key: &str, value: Value| json!({"mcp": {"enabled": true, "description": "Perks.", key: value}});
    let app = shop()
        .collection("shop.perks", with("hide_from_roles", json!(["reader"])))
        .collection("shop.gold", with("show_if", json!("equals(@user.plan, 'gold')")))
        .user("analyst", &["reader"])
        .user_document(json!({"_id": "member", "roles": ["reader"], "plan": "gold"}))
        .user_document(json!({"_id": "outsider", "roles": [], "plan": "gold"}))
        .permission(
            json!({"roles": ["reader"], "predicate": "method(GET) and not path-prefix('/shop/salaries')"}),
        )
        .start()
        .await;
    let agent = app.user("analyst").agent().await;

    for tool in ["mcp_discover", "how_to_call", "read_api", "call_api"] {
        let mut messages = Vec::new();
        for name in ["salaries", "drafts", "undecided", "plain", "perks", "gold", "absent"] {
            let mut arguments = json!({"resource": format!("/shop/{name}")});
            if tool != "mcp_discover" {
                arguments["action"] = json!("query");
            }
            let error = agent.tool(tool, arguments).await.unwrap_err();
            assert_eq!(error.code, "unknown_resource", "{tool} {name}");
            messages.push(error.message.replace(name, "NAME"));
        }
        messages.dedup();
        assert_eq!(messages.len(), 1, "{messages:?}");
    }
    app.user("analyst").get("/shop/perks").await.expect(200);
    assert!(app.user("member").agent().await.paths().await.contains(&"/shop/gold".to_owned()));
    assert_eq!(app.user("outsider").agent().await.catalog().await["total"], 0, "`show_if` grants nothing");
}

#[tokio::test]
async fn server_settings_outrank_blocks() {
    let app = shop().start().await;

    let switched_off = app.another_node("mongo: {mcp: false}").await;
    let agent = switched_off.admin().agent().await;
    assert_eq!(agent.paths().await, [""; 0]);
    assert_eq!(agent.read(ORDERS, "query", json!({})).await.unwrap_err().code, "unknown_resource");
    switched_off.admin().get(ORDERS).await.expect(200);

    let read_only = app.another_node("read_only: true").await;
    let agent = read_only.admin().agent().await;
    assert_eq!(
        keys_of(&agent.context(ORDERS).await.unwrap()["actions"]),
        ["explain", "export", "get", "query", "size", "values"]
    );
    assert_eq!(agent.tool_names().await, ["how_to_call", "mcp_discover", "read_api"]);
    assert_eq!(agent.call(ORDERS, "delete", json!({"id": "first"})).await.unwrap_err().code, "forbidden");
    read_only.admin().delete("/shop/orders/first").await.expect(403);

    let mounted = app.another_node("mounts: [{what: /shop, where: /api}]").await;
    let agent = mounted.admin().agent().await;
    assert_eq!(agent.paths().await, ["/api", "/api/orders", "/api/orders/_aggrs/total", "/api/salaries"]);
    let total = agent.describe_and_send("/api/orders/_aggrs/total", "execute", json!({})).await;
    assert_eq!(total.expect(200).json(), json!([{"orders": 1}]));

    // The first node stands in for a proxy, and for a RESTHeart.
    for setting in ["public_url", "api_url"] {
        let node = app.another_node(&format!("{setting}: {}", app.url)).await;
        let agent = node.admin().agent().await;
        let reply = agent.describe_and_send(ORDERS, "size", json!({})).await.expect(200);
        assert_eq!(reply.url, format!("{}{ORDERS}/_size", app.url), "{setting}");
    }
}
