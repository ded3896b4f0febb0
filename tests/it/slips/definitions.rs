//! Schemas and permissions as operators write them.

use serde_json::json;

use crate::support::TestApp;

#[tokio::test]
async fn a_schema_binds_alike_stored_and_inline_by_its_draft() {
    let app = TestApp::builder().documents("shop.seed", json!({})).start().await;
    let admin = app.admin();
    admin.put("/shop/_schemas", json!({})).await.expect(201);
    let draft = |name: &str| Some(format!("http://json-schema.org/draft-{name}/schema#"));
    let newest = || Some("https://json-schema.org/draft/2020-12/schema".to_owned());
    for (index, (declared, rule, good, bad)) in [
        (None, json!({"const": 1}), json!(1), Some(json!(2))),
        (None, json!({"minimum": 0, "exclusiveMinimum": true}), json!(1), Some(json!(0))),
        (
            None,
            json!({"maximum": 0, "exclusiveMaximum": false, "deprecated": "soon"}),
            json!(0),
            Some(json!(1)),
        ),
        (None, json!({"exclusiveMinimum": 0}), json!(1), Some(json!(0))),
        (None, json!({"items": [{"type": "string"}]}), json!(["a", 1]), Some(json!([1]))),
        (
            None,
            json!({"prefixItems": [{"type": "string"}], "items": false}),
            json!(["a"]),
            Some(json!(["a", 1])),
        ),
        (None, json!({"dependencies": {"a": ["b"]}}), json!({"b": 1}), Some(json!({"a": 1}))),
        (None, json!({"$ref": "#/$defs/small"}), json!(1), Some(json!(10))),
        (draft("04"), json!({"const": 1}), json!(2), None),
        (draft("04"), json!({"minimum": 0, "exclusiveMinimum": true}), json!(1), Some(json!(0))),
        (
            draft("07"),
            json!({"if": {"type": "string"}, "then": {"const": "a"}}),
            json!("a"),
            Some(json!("b")),
        ),
        (newest(), json!({"$ref": "#/$defs/small", "minimum": 1}), json!(1), Some(json!(0))),
    ]
    .into_iter()
    .enumerate()
    {
        let mut schema = json!({"$defs": {"small": {"maximum": 9}}, "properties": {"v": rule}});
        if let Some(declared) = declared {
            schema["$schema"] = declared.into();
        }
        let (inline, stored) = (format!("/shop/inline{index}"), format!("/shop/stored{index}"));
        admin.put(&inline, json!({"jsonSchema": schema})).await.expect(201);
        schema["_id"] = format!("s{index}").into();
        admin.post("/shop/_schemas", schema.clone()).await.expect(201);
        let at = format!("/shop/_schemas/s{index}");
        admin.put(&at, admin.get(&at).await.json()).await.expect(200);
        admin.put(&stored, json!({"jsonSchema": {"schemaId": schema["_id"]}})).await.expect(201);
        for collection in [inline, stored] {
            admin.post(&collection, json!({"v": good})).await.expect(201);
            if let Some(bad) = &bad {
                admin.post(&collection, json!({"v": bad})).await.expect(400);
            }
        }
    }
}

#[tokio::test]
async fn a_schema_with_the_stores_stamp_keeps_its_old_keywords_and_gains_the_new() {
    let stamped = json!({"_id": "item", "id": "http://schema-store/shop/item#", "_$schema": "http://json-schema.org/draft-04/schema#",
        "definitions": {"positive": {"id": "#positive", "minimum": 0, "exclusiveMinimum": true}},
        "properties": {"qty": {"_$ref": "#positive"}, "kind": {"const": "item"}}});
    let app = TestApp::builder()
        .documents("shop._schemas", stamped)
        .collection("shop.items", json!({"jsonSchema": {"schemaId": "item"}}));
    app.start()
        .await
        .script(
            "
            POST /shop/items {qty: 1, kind: 'item'} => 201
            POST /shop/items {qty: 0}               => 400 && says qty
            POST /shop/items {kind: 'other'}        => 400 && says kind
            ",
        )
        .await;
}

#[tokio::test]
async fn restheart_variables_work_and_unknown_ones_are_named() {
    let under = |path: &str, test: &str| json!({"roles": ["clerk", "$unauthenticated"], "predicate": format!("path('/shop/{path}') and {test}")});
    let app = ["in", "staff", "old"]
        .into_iter()
        .fold(TestApp::builder(), |app, name| app.collection(&format!("shop.{name}"), json!({})))
        .user("clerk", &["clerk"])
        .user("boss", &["clerk", "staff"])
        .permission(under("in", "equals(@authenticated, 'true')"))
        .permission(under("staff", "in(value='staff', array=@roles)"))
        .permission(under("old", "not equals(@tenant, 'a')"))
        .start()
        .await;
    app.expect_log(&["needs attention", "@tenant"]).await;
    app.script(
        r#"
        POST /restheart/acl {roles: ['a'], predicate: "equals(@usr._id, 'a')"} => 400 && says @usr._id && says @user._id
        POST /restheart/acl {roles: ['a'], predicate: 'true', mongo: {readFilter: {a: '@request.remoteIP'}}} => 400 && says @request.remoteIp
        POST /restheart/acl {roles: ['a'], predicate: 'true', mongo: {readFilter: {a: {$exists: 'false'}}}} => 400 && says quotes
        POST /restheart/acl {roles: ['a'], predicate: "contains(value=%u, search='@example.com')"} => 201
        as clerk
        GET /shop/in    => 200
        GET /shop/old   => 200
        GET /shop/staff => 403
        as boss
        GET /shop/staff => 200
        as nobody
        GET /shop/in    => 401
        "#,
    )
    .await;
}
