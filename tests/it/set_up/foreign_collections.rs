//! Collections that belong to another application: no `_etag`, and MongoDB's own validators.

use super::*;
use crate::support::Caller;

const PARTS: &str = "/shop/parts";

async fn with_strict_parts(builder: TestAppBuilder) -> TestApp {
    let mongo = Cluster::start(false, false).await;
    let line = doc! { "properties": { "qty": { "bsonType": "long", "minimum": 1 } } };
    let properties = doc! {
        "_id": {}, "price": { "bsonType": "double" }, "lines": { "bsonType": "array", "items": line }, "cost": { "maximum": 5 },
    };
    let schema = doc! { "additionalProperties": false, "required": ["price"], "properties": properties };
    mongo
        .client
        .database("shop")
        .create_collection("parts")
        .validator(doc! { "$jsonSchema": schema })
        .await
        .unwrap();
    builder.collection("shop.parts", opted_in("Parts.")).start_on(mongo).await
}

/// Writes the document `a` of `collection` with each method, under a current and a stale `If-Match`.
async fn follows_if_match(app: &TestApp, caller: &Caller, collection: &str) {
    let path = format!("{collection}/a");
    let etag = |reply: crate::support::Reply| reply.header("etag").unwrap().to_owned();
    let first = etag(caller.post(collection, json!({"price": 1.5, "_id": "a"})).await.expect(201));
    assert_eq!(etag(caller.get(&path).query("keys", "{_id:1}").await), first);
    caller.get(&path).header("if-none-match", &first).await.expect(304);

    let second =
        etag(caller.patch(&path, json!({"price": 2.5})).header("if-match", &first).await.expect(200));
    assert_eq!(
        etag(caller.put(&path, json!({"price": 9.5})).header("if-match", &first).await.expect(412)),
        second
    );
    let racing = (0..6).map(|n| {
        caller.put(&path, json!({"price": 3.5 + f64::from(n)})).header("if-match", &second).into_future()
    });
    let replies = futures::future::join_all(racing).await;
    assert_eq!(replies.iter().filter(|reply| reply.status == 200).count(), 1);

    let third = etag(caller.get(&path).await);
    let stored = app.mongo.collection(&collection[1..].replace('/', "."));
    assert_eq!(keys_of(&json!(stored.find_one(doc! { "_id": "a" }).await.unwrap())), ["_id", "price"]);
    stored.update_one(doc! { "_id": "a" }, doc! { "$set": { "price": 0.5 } }).await.unwrap();
    let current = etag(caller.delete(&path).header("if-match", &third).await.expect(412));
    caller.delete(&path).header("if-match", &current).await.expect(204);
}

#[tokio::test]
async fn if_match_works_where_no_etag_is_stored() {
    let app = with_strict_parts(TestApp::builder()).await;
    follows_if_match(&app, &app.admin(), PARTS).await;
    let app = exposing(bare_shop(), &["--allow-writes"]).start().await;
    follows_if_match(&app, &app.bearer(KEY), ORDERS).await;

    let etag = async || {
        app.bearer(KEY).get("/shop/customers/1?id_type=number").await.header("etag").unwrap().to_owned()
    };
    let before = etag().await;
    app.mongo
        .collection("shop.customers")
        .update_many(doc! {}, doc! { "$set": { "passwordHash": "new" } })
        .await
        .unwrap();
    assert_eq!(etag().await, before, "a hidden field has no part in it");
}

#[tokio::test]
async fn numbers_get_the_type_that_the_validator_demands() {
    let app = with_strict_parts(TestApp::builder()).await;
    let agent = app.admin().agent().await;
    agent
        .call(PARTS, "create", json!({"body": {"_id": 1, "price": 10, "lines": [{"qty": 5}]}}))
        .await
        .unwrap();
    let body = json!({"$set": {"price": 11}, "$push": {"lines": {"$each": [{"qty": 6.0}]}}});
    agent.call(PARTS, "update", json!({"id": 1, "body": body})).await.unwrap();
    app.admin().patch("/shop/parts/*?filter={_id:1}", json!({"lines.0.qty": 7})).await.expect(200);
    let stored = app.mongo.collection("shop.parts").find_one(doc! {}).await.unwrap();
    assert_eq!(stored, Some(doc! { "_id": 1, "price": 11.0, "lines": [{ "qty": 7_i64 }, { "qty": 6_i64 }] }));
}

#[tokio::test]
async fn a_validators_refusal_names_the_field_and_the_rule_unless_it_is_hidden() {
    let blind = json!({"roles": ["clerk"], "predicate": "true", "mongo": {"projectResponse": {"cost": 0}}});
    let app = with_strict_parts(TestApp::builder().user("clerk", &["clerk"]).permission(blind)).await;
    app.script(
        r#"
        POST /shop/parts {_id: 'a', price: 1}                   => 201
        POST /shop/parts {}                                     => 400 && says `price`: is required
        POST /shop/parts {price: 'low'}                         => 400 && says `price`: must satisfy && says double && lacks low
        POST /shop/parts [{price: 1, colour: 1}]                => 207 && says `colour`: is not allowed
        PUT /shop/parts/a {price: 1, lines: [{qty: 0}]}         => 400 && says `lines.qty` && says minimum
        PATCH /shop/parts/a {cost: 9}                           => 400 && says `cost` && says maximum
        PATCH /shop/parts/*?filter={_id:'a'} {cost: 9}          => 207 && says `cost`
        as clerk
        PATCH /shop/parts/a {cost: 9}                           => 400 && says hidden && lacks cost
        "#,
    )
    .await;
    let batch = json!({"body": [{"price": 1}, {"price": 1, "cost": 6}]});
    let error = app.admin().agent().await.call(PARTS, "create", batch).await.unwrap_err();
    assert!(
        error.code == "schema_violation" && error.mentions("Element 1") && error.mentions("`cost`"),
        "{error:?}"
    );
}

#[tokio::test]
async fn a_write_that_could_only_fail_is_not_listed() {
    let mut validated = opted_in("Orders.");
    validated["jsonSchema"] = json!({"properties": {"total": {"type": "integer"}}});
    let app = exposing(bare_shop().standalone().collection("shop.orders", validated), &["--allow-writes"])
        .start()
        .await;
    app.mongo.client.database("shop").create_collection("big").view_on("orders".to_owned()).await.unwrap();
    let agent = app.bearer(KEY).agent().await;
    agent.expect_paths(&["/shop/big", CUSTOMERS, ORDERS]).await;
    for (resource, expected) in [
        ("/shop/big", &[][..]),
        (ORDERS, &["create", "delete"]),
        (CUSTOMERS, &["create", "delete", "update"]),
    ] {
        let context = agent.context(resource).await.unwrap();
        let mut writes = keys_of(&context["actions"]);
        writes.retain(|name| context["actions"][name]["method"] != "GET");
        assert_eq!(writes, expected, "{resource}");
    }
    assert!(
        agent
            .call(ORDERS, "update", json!({"id": 1, "body": {"total": 1}}))
            .await
            .unwrap_err()
            .mentions("--replSet")
    );
}
