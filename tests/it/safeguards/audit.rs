//! The audit log says what was changed, by whatever route.

use bson::doc;
use http::Method;

use super::*;
use crate::support::eventually;

/// Each record's action, ids, outcome and error.
async fn records(app: &TestApp) -> Value {
    let mut all = app.mongo.find("docent.audit", json!({})).await;
    all.sort_by_key(|record| record["_id"].to_string());
    all.iter()
        .map(|record| json!(["action", "ids", "outcome", "error"].map(|field| &record[field])))
        .collect()
}

async fn key_of(app: &TestApp, user: &str, flags: &[&str]) -> crate::support::Caller {
    app.bearer(app.create_key(user, flags).await["key"].as_str().unwrap())
}

#[tokio::test]
async fn a_keys_writes_over_http_are_recorded_and_a_passwords_are_not() {
    for builder in [shop("", ""), shop("", "").standalone()] {
        let app = builder.start().await;
        let (clerk, admin) =
            (key_of(&app, "clerk", &["--label", "till"]).await, key_of(&app, "admin", &[]).await);
        app.user("clerk").patch("/shop/orders/a", json!({"status": "held"})).await.expect(200);
        clerk.get(ORDERS).await.expect(200);
        clerk.post(ORDERS, json!([{"_id": "d", "site": "north"}, {"_id": "a"}])).await.expect(207);
        clerk
            .patch("/shop/orders/*?filter={site:{$exists:true}}", json!({"status": "held"}))
            .await
            .expect(200);
        clerk.delete("/shop/orders/c").await.expect(404);
        clerk.put("/shop/items/nut", json!({})).await.expect(403);
        key_of(&app, "clerk", &["--mcp-only"]).await.delete("/shop/orders/a").await.expect(403);
        clerk.delete("/shop/orders/*?filter={status:'held'}").await.expect(200);
        admin.post("/shop/items?wm=upsert", json!([{"_id": "nut"}, {"_id": "pin"}])).await.expect(200);
        admin.put("/shop/items/_indexes/by_stock", json!({"keys": {"stock": 1}})).await.expect(201);
        admin.put("/shop/new", json!({})).await.expect(201);
        let expected = yaml(
            "[[create, [d], committed, partly_failed], [update_many, [b, d], committed, null], [delete, [c], failed, not_found],
              [replace, [nut], failed, forbidden], [delete, [a], failed, forbidden], [delete_many, [a, b, d], committed, null],
              [upsert, [pin, nut], committed, null], [create_index, [], committed, null], [define, [], committed, null]]",
        );
        assert_eq!(records(&app).await, expected);
        let labelled = json!({"key_label": "till", "user": "clerk", "over_http": true, "path": ORDERS});
        assert_eq!(app.mongo.find("docent.audit", labelled).await.len(), 4);
    }
}

#[tokio::test]
async fn a_bulk_write_that_stored_nothing_has_failed() {
    let app = shop("", "").start().await;
    let admin = key_of(&app, "admin", &[]).await;
    admin.post(ORDERS, json!([{"_id": "a"}, {"_id": "b"}])).await.expect(207);
    admin.patch("/shop/orders/*?filter={site:'north'}", json!({"$inc": {"site": 1}})).await.expect(207);
    let expected =
        yaml("[[create, [a, b], failed, conflict], [update_many, [a, b], failed, invalid_argument]]");
    assert_eq!(records(&app).await, expected);

    // Only the last of these rows changes, and more come before it than a record looks at.
    let unchanged = (0..10_000).map(|id| json!({"_id": id, "tags": ["x"]}));
    let last = [json!({"_id": 10_000, "tags": []}), json!({"_id": 10_001, "tags": "x"})];
    app.mongo.insert("shop.tagged", unchanged.chain(last).collect()).await;
    admin
        .patch("/shop/tagged/*?filter={_id:{$gte:0}}", json!({"$addToSet": {"tags": "x"}}))
        .await
        .expect(207);
    assert_eq!(app.mongo.find("shop.tagged", json!({"tags": []})).await.len(), 0);
    assert_eq!(records(&app).await[2], yaml("[update_many, [], committed, partly_failed]"));
}

#[tokio::test]
async fn a_collection_is_found_in_any_case_of_any_alphabet() {
    let app = shop("", "").collection("shop.Übrige", json!({})).start().await;
    key_of(&app, "admin", &[]).await.post("/shop/Übrige", json!({"_id": "spare"})).await.expect(201);
    for resource in ["/shop/Übrige", "/shop/übrige", "SHOP.üBRIGE"] {
        let found = app.run(&["audit", "--resource", resource]).await.stdout;
        assert!(found.contains("spare"), "{resource}: {found}");
    }
}

#[tokio::test]
async fn a_transactions_records_commit_with_it_and_an_import_has_one() {
    let app = shop("", "").start().await;
    let admin = key_of(&app, "admin", &[]).await;
    let session =
        admin.request(Method::POST, "/_sessions").await.header("location").unwrap().replace(&app.url, "");
    let sid = session.rsplit('/').next().unwrap();
    for (number, ending, id) in [(1, Method::DELETE, "nut"), (2, Method::PATCH, "bolt")] {
        admin.request(Method::POST, &format!("{session}/_txns")).await.expect(201);
        admin.delete(&format!("/shop/items/{id}?sid={sid}&txn={number}")).await.expect(204);
        assert_eq!(records(&app).await, json!([]));
        admin.request(ending, &format!("{session}/_txns/{number}")).await;
    }
    let import = admin
        .request(Method::POST, "/csv?db=shop&coll=items&id=0&update=true")
        .header("content-type", "text/csv");
    import.body("id,stock\nnut,1\npin,2\n").await.expect(200);
    assert_eq!(
        records(&app).await,
        yaml("[[delete, [bolt], committed, null], [update, [nut, pin], committed, null]]")
    );
}

#[tokio::test]
async fn a_write_on_a_hidden_resource_is_recorded_like_one_on_none() {
    let app = shop("", "").start().await;
    let clerk = app.user("clerk").agent().await;
    for resource in [ITEMS, "/shop/nothing"] {
        call(&clerk, resource, "delete", "{id: nut}", "").await.unwrap_err();
        call(&clerk, resource, "query", "{}", "").await.unwrap_err();
    }
    let tried = yaml("[delete, [nut], failed, unknown_resource]");
    assert_eq!(records(&app).await, json!([tried, tried]));
}

#[tokio::test]
async fn a_write_whose_concern_times_out_has_one_record_and_that_is_unknown() {
    for (builder, command) in
        [(shop("", ""), "commitTransaction"), (shop("", "").standalone(), "findAndModify")]
    {
        let app = builder.config("limits: {timeout_ms: 1500}").start().await;
        let key = key_of(&app, "clerk", &[]).await;
        let agent = key.agent().await;
        let fail = async |command: &str| {
            let late = doc! { "code": 64, "errmsg": "waiting for replication timed out", "errInfo": { "wtimeout": true } };
            let data = doc! { "failCommands": [command], "appName": "docent", "writeConcernError": late };
            app.mongo
                .admin_command(doc! { "configureFailPoint": "failCommand", "mode": "alwaysOn", "data": data })
                .await;
        };
        fail(command).await;
        refused(
            call(&agent, ORDERS, "update", "{id: a, body: {status: paid}}", "").await,
            "outcome_unknown",
            "",
        );
        fail("findAndModify").await;
        key.patch("/shop/orders/b", json!({"status": "paid"})).await.expect(504);
        let expected =
            yaml("[[update, [a], unknown, outcome_unknown], [update, [b], unknown, outcome_unknown]]");
        eventually("each has its record", async || records(&app).await == expected).await;
        assert_eq!(app.mongo.find("shop.orders", json!({"status": "paid"})).await.len(), 2);
    }
}
