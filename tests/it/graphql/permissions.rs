use serde_json::{Value, json};

use super::{APPS, SHOP, app_document, ask, data, expect_error, shop, shop_app};

fn may(role: &str, id: &str, predicate: &str, mongo: Value) -> Value {
    json!({"_id": id, "roles": [role], "predicate": predicate, "mongo": mongo})
}

#[tokio::test]
async fn an_app_is_a_view_unless_it_runs_as_its_caller() {
    let mut as_caller = shop_app();
    as_caller["_id"] = "mine".into();
    as_caller["descriptor"] = json!({"uri": "mine", "enabled": true, "runAs": "caller"});
    let own_site = json!({"readFilter": {"site": "@user.site"}, "projectResponse": {"cost": 0}});
    let app = shop()
        .documents(APPS, as_caller)
        .user_document(json!({"_id": "clerk", "roles": ["clerk"], "site": "north"}))
        .user("guest", &["guest"])
        .permission(may("clerk", "apps", "path-prefix('/graphql') and method(POST)", json!({})))
        .permission(may("clerk", "items", "path-prefix('/shop/items') and method(GET)", own_site))
        .flags(&["--read-only"])
        .start()
        .await;
    let clerk = app.user("clerk");

    let query = "{ lowStock { sku cost } }";
    let everything = json!([{"sku": "bolt", "cost": 0.5}, {"sku": "saw", "cost": 9.5}]);
    assert_eq!(data(&clerk, SHOP, query).await["lowStock"], everything);
    assert_eq!(data(&app.admin(), "/graphql/mine", query).await["lowStock"], everything);
    assert_eq!(
        data(&clerk, "/graphql/mine", query).await["lowStock"],
        json!([{"sku": "bolt", "cost": null}])
    );
    ask(&app.user("guest"), SHOP, query).await.expect(403);

    let batch = r#"{ a: item(sku: "nut") { sku } b: item(sku: "saw") { sku } }"#;
    assert_eq!(data(&clerk, "/graphql/mine", batch).await, json!({"a": {"sku": "nut"}, "b": null}));
    let probe = ask(&clerk, "/graphql/mine", "{ items(where: {cost: 0.5}) { sku } }").await;
    assert!(!probe.text.contains("bolt"), "a hidden field cannot be filtered on: {}", probe.text);
    let reply = expect_error(
        ask(&clerk, "/graphql/mine", r#"{ item(sku: "nut") { sku supplier { name } } }"#).await,
        200,
        "",
    );
    assert_eq!(reply["data"], json!({"item": {"sku": "nut", "supplier": null}}));
    assert_eq!(reply["errors"][0]["path"], json!(["item", "supplier"]));
}

#[tokio::test]
async fn no_app_sees_passwords_or_reserved_namespaces() {
    let users = |more: Value| {
        let mut mapping = json!({"db": "restheart", "collection": "users"});
        mapping.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        mapping
    };
    let join =
        |from: Value| users(json!({"stages": [{"$lookup": {"from": from, "pipeline": [], "as": "copy"}}]}));
    let sdl = "scalar Any type User { _id: ID, password: String, copy: Any }
        type Query { all: [User], guess: [User], renamed: [User], me: [User], join(from: String): [User] }";
    let mappings = json!({"Query": {
        "all": users(json!({})),
        "guess": users(json!({"find": {"password": {"$regex": "^.2"}}})),
        "renamed": users(json!({"stages": [{"$project": {"copy": "$$ROOT"}}]})),
        "me": users(json!({"stages": [{"$replaceWith": {"copy": {"$arg": "@user"}}}]})),
        "join": join(json!({"$arg": "from"})),
    }});
    let app = shop()
        .config("aggregation: {stage_blacklist: []}")
        .documents(APPS, app_document("users", sdl, mappings));
    let app = app.start().await;
    let admin = app.admin();

    assert_eq!(
        data(&admin, "/graphql/users", "{ all { _id password } }").await["all"],
        json!([{"_id": "admin", "password": null}])
    );
    assert_eq!(data(&admin, "/graphql/users", "{ me { copy } }").await["me"][0]["copy"]["_id"], "admin");
    assert!(!ask(&admin, "/graphql/users", "{ guess { _id } }").await.text.contains("admin"));
    for field in ["renamed", "me", r#"join(from: "users")"#] {
        let reply = ask(&admin, "/graphql/users", &format!("{{ {field} {{ copy }} }}")).await.expect(200);
        assert!(!reply.text.contains("$2"), "{field}: {}", reply.text);
    }
    expect_error(
        ask(&admin, "/graphql/users", r#"{ join(from: "_properties") { copy } }"#).await,
        200,
        "reserved",
    );
}
