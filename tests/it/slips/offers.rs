//! What the catalog offers can be called, with all that permissions ask for.

use serde_json::{Value, json};

use super::{ORDERS, column, create, query, shop};
use crate::questions::{open, refused};
use crate::support::definitions::{block, keys_of, may_read};

fn for_clerk(predicate: &str) -> Value {
    json!({"roles": ["clerk"], "predicate": format!("path-prefix('{ORDERS}') and {predicate}")})
}

#[tokio::test]
async fn an_agent_can_pass_the_parameter_that_a_permission_depends_on() {
    let mut by_ticket = for_clerk("qparams-contain(ticket)");
    by_ticket["mongo"] = json!({"readFilter": {"code": "@qparams['ticket']"}});
    let mut metadata = open();
    metadata["aggrs"] = json!([{"uri": "all", "stages": [], "mcp": block("All.")}]);
    let app = shop()
        .collection("shop.orders", metadata)
        .user("clerk", &["clerk"])
        .permission(by_ticket)
        .start()
        .await;
    let clerk = app.user("clerk").agent().await;
    let action = clerk.context(ORDERS).await.unwrap()["actions"]["query"].take();
    assert_eq!(
        (&action["depends_on"], &action["params"]["ticket"]["type"]),
        (&json!(["ticket"]), &json!("string"))
    );
    assert!(refused(clerk.read(ORDERS, "query", json!({})).await, "forbidden").mentions("`ticket`"));
    assert_eq!(column(&query(&clerk, ORDERS, json!({"ticket": 2})).await, "_id"), json!([2]));
    assert_eq!(
        clerk.describe_and_send(ORDERS, "size", json!({"ticket": "2"})).await.json(),
        json!({"_size": 1})
    );
    assert_eq!(
        column(
            &clerk.read("/shop/orders/_aggrs/all", "execute", json!({"ticket": "3"})).await.unwrap(),
            "_id"
        ),
        json!([3])
    );
    clerk.call(ORDERS, "update", json!({"id": 1, "body": {"n": 9}, "ticket": "1"})).await.unwrap();
}

#[tokio::test]
async fn the_fields_that_a_permission_lets_be_written_are_listed_and_named() {
    let mut packer = for_clerk("method(PATCH) and bson-request-blacklist(price, address.zip)");
    packer["roles"] = json!(["packer"]);
    let app = shop()
        .user("clerk", &["clerk"])
        .user("packer", &["packer"])
        .permission(may_read("packer", ORDERS))
        .permission(packer)
        .permission(for_clerk(
            r#"(method(GET) or (method(PATCH) and bson-request-whitelist(status) and bson-request-prop-equals(key=status, value='"PAID"')))"#,
        ))
        .start()
        .await;
    let clerk = app.user("clerk").agent().await;
    let context = clerk.context(ORDERS).await.unwrap();
    assert_eq!(
        (&context["writable"], &context["actions"]["update"]["writable"]),
        (&json!(["status"]), &json!(["status"]))
    );
    let update = async |body: Value| clerk.call(ORDERS, "update", json!({"id": 1, "body": body})).await;
    update(json!({"status": "PAID"})).await.unwrap();
    update(json!({"$set": {"status": "PAID"}})).await.unwrap();
    assert!(
        refused(update(json!({"$set": {"status": "OPEN"}})).await, "forbidden")
            .mentions("some values of `status`")
    );
    assert!(refused(update(json!({"status": "PAID", "n": 5})).await, "forbidden").mentions("to write `n`"));

    let writable = app.user("packer").agent().await.context(ORDERS).await.unwrap()["writable"].take();
    let has = |field: &str| writable.as_array().unwrap().contains(&json!(field));
    assert_eq!(
        ["status", "address.city", "address", "price"].map(has),
        [true, true, false, false],
        "{writable}"
    );
}

#[tokio::test]
async fn what_can_only_fail_is_not_listed() {
    let stored = |uri: &str, stages: Value| json!({"uri": uri, "stages": stages, "mcp": block("Rows.")});
    let mut metadata = open();
    metadata["aggrs"] = json!([
        stored("fine", json!([{"_$match": {"n": {"_$var": "n"}}}])),
        stored("joins", json!([{"_$unionWith": "secrets"}])),
        stored("mine", json!([{"_$match": {"site": {"_$var": "@user.site"}}}])),
        stored("typo", json!([{"_$match": {"site": {"_$var": "@usr.site"}}}])),
        stored(
            "roles",
            json!([{"_$limit": 1}, {"_$project": {"_id": 0, "as": {"_$concatArrays": [{"_$var": "@roles"}]}}}])
        ),
    ]);
    let app = shop()
        .config("aggregation: {stored_joins: caller}")
        .collection("shop.orders", metadata)
        .user("clerk", &["clerk"])
        .permission(may_read("clerk", ORDERS))
        .start()
        .await;
    let (admin, clerk) = (app.admin().agent().await, app.user("clerk").agent().await);
    assert_eq!(clerk.paths().await, [ORDERS, "/shop/orders/_aggrs/fine", "/shop/orders/_aggrs/roles"]);
    assert_eq!(
        clerk.read("/shop/orders/_aggrs/roles", "execute", json!({})).await.unwrap()["body"],
        json!([{"as": ["clerk"]}])
    );
    assert!(
        refused(clerk.read("/shop/orders/_aggrs/joins", "execute", json!({})).await, "forbidden")
            .mentions("secrets")
    );

    create(&app, "view", json!({"viewOn": "orders", "pipeline": []})).await;
    create(&app, "series", json!({"timeseries": {"timeField": "at"}})).await;
    create(&app, "capped", json!({"capped": true, "size": 4096})).await;
    app.admin().patch("/shop/view", json!({"streams": [stored("all", json!([]))]})).await.expect(200);
    for (name, expected) in
        [("view", vec![]), ("series", vec!["create"]), ("capped", vec!["create", "delete", "update"])]
    {
        let context = admin.context(&format!("/shop/{name}")).await.unwrap();
        let is_write =
            |name: &&str| ["create", "delete", "update"].iter().any(|write| name.starts_with(write));
        assert_eq!(
            Vec::from_iter(keys_of(&context["actions"]).into_iter().filter(is_write)),
            expected,
            "{name}"
        );
        assert_eq!((&context["streams"], &context["subscribable"]), (&json!([]), &json!(name == "capped")));
    }
    admin.call("/shop/series", "create", json!({"body": {"at": "2025-01-01"}})).await.unwrap();
    for (action, args) in [
        ("create", json!({"body": {"_id": 1, "n": 1}})),
        ("update", json!({"id": 1, "body": {"n": 2}})),
        ("delete", json!({"id": 1})),
    ] {
        admin.call("/shop/capped", action, args).await.expect(action);
    }
}
