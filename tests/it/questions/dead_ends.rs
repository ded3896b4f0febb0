//! An empty result says which condition emptied it, and the way out.

use super::*;

#[track_caller]
fn assert_explained(asked: &Value, result: &Value, words: &[&str]) {
    let count = result["hints"].as_array().map_or(0, Vec::len);
    assert!((1..=2).contains(&count), "{asked}: {result}");
    for word in words {
        assert!(hints(result).contains(word), "{asked}: no {word:?} in {result}");
    }
}

#[tokio::test]
async fn a_filter_that_matches_nothing_gets_the_way_out() {
    let app = shop().start().await;
    let clerk = app.user("clerk").agent().await;
    let cases: [(_, _, &[&str]); 17] = [
        (ORDERS, json!({"at": "2025-01-06"}), &["whole day", "2025-01-07"]),
        (ORDERS, json!({"code": {"$eq": "$status"}}), &["`$expr`"]),
        (ORDERS, json!({"lines.*.sku": "bolt"}), &["`$objectToArray`"]),
        (ORDERS, json!({"status": "paid"}), &[r#"`status` has "Paid""#]),
        (
            ORDERS,
            json!({"total": {"$gt": 0}, "status": {"$in": ["PAID", "opne"]}}),
            &["\"Paid\"", "\"Open\""],
        ),
        (ORDERS, json!({"status": "shipped"}), &[r#"has only "Paid", "Open""#]),
        (ORDERS, json!({"status": {"$regex": "^pai"}}), &["\"Paid\""]),
        (ORDERS, json!({"lines": {"$elemMatch": {"sku": "nuts", "qty": 5}}}), &[r#"`lines.sku` has "Nut""#]),
        (ORDERS, json!({"lines.sku": {"$all": ["bolt", "nut"]}}), &["\"Nut\""]),
        (ORDERS, json!({"lines": "bolt"}), &["of type object", r#"`lines.sku` has "bolt""#]),
        (ORDERS, json!({"code": 2}), &["`code` is of type string", "\"2\""]),
        (ORDERS, json!({"day": "2025-01-13"}), &["written DD/MM/YYYY"]),
        (ORDERS, json!({"total": {"$gt": 100}}), &["runs from 10 to 40"]),
        (ORDERS, json!({"lines": {"$size": 7}}), &["The length of `lines` runs from 0 to 2"]),
        (ORDERS, json!({"status": "Open", "total": 10}), &["none matches both", "40"]),
        (
            BUYERS,
            json!({"$or": [{"city": "LA"}, {"city": "Sao Paulo"}]}),
            &["\"Los Angeles\"", "\"São Paulo\""],
        ),
        (BUYERS, json!({"name": "lima"}), &[r#"`city` has "Lima""#]),
    ];
    for (resource, filter, words) in cases {
        let found = clerk.read(resource, "query", json!({"filter": filter})).await.unwrap();
        assert_eq!(found["body"], json!([]), "a guess never changes the answer");
        assert_explained(&filter, &found, words);
        assert_eq!(
            hints(&clerk.read(resource, "size", json!({"filter": filter})).await.unwrap()),
            hints(&found)
        );
    }
    let late = clerk.read(ORDERS, "query", json!({"page": 3, "pagesize": 2})).await.unwrap();
    assert_explained(&json!("page"), &late, &["only 3", "earlier page"]);
    let hidden = clerk.read(BUYERS, "query", json!({"filter": {"city": "oslo"}})).await.unwrap();
    assert!(!hints(&hidden).contains("Oslo"), "{hidden}");
    assert_eq!(
        clerk.read(ORDERS, "query", json!({"filter": {"status": "Paid"}})).await.unwrap().get("hints"),
        None
    );
}

#[tokio::test]
async fn the_stage_that_emptied_a_pipeline_is_named() {
    let app = shop().start().await;
    let clerk = app.user("clerk").agent().await;
    let by_status = json!({"$group": {"_id": "$status", "sum": {"$sum": "$total"}}});
    let join = |local: &str, foreign: &str| json!({"$lookup": {"from": "buyers", "localField": local, "foreignField": foreign, "as": "by"}});
    let (unwind, wrong_city) = (json!({"$unwind": "$by"}), json!({"$match": {"city": "los angeles"}}));
    let cases: [(_, &[&str]); 14] = [
        (
            json!([{"$unwind": "$lines"}, {"$match": {"lines.sku": "nut"}}, {"$count": "n"}]),
            &["Stage 2 (`$match`)", "\"Nut\""],
        ),
        (
            json!([{"$match": {"status": "paid"}}, {"$unwind": "$lines"}, {"$match": {"total": 1}}]),
            &["Stage 1", "\"Paid\""],
        ),
        (json!([by_status, {"$match": {"sum": {"$gt": 99}}}]), &["Stage 2", "runs from 30 to 40"]),
        (
            json!([by_status, {"$match": {"status": "Paid"}}]),
            &["dropped by stage 1 (`$group`)", "It is now `_id`"],
        ),
        (
            json!([{"$project": {"status": 1}}, {"$match": {"$expr": {"$gt": ["$total", 5]}}}]),
            &["`total` was dropped by stage 1"],
        ),
        (json!([{"$unwind": "$line"}]), &["Did you mean `lines`"]),
        (json!([{"$match": {"$expr": {"$eq": [{"$year": "$at"}, 2024]}}}]), &["2025"]),
        (json!([join_buyers(), unwind, {"$match": {"by.city": "LA"}}]), &["Stage 3", "\"Los Angeles\""]),
        (json!([join("code", "_id"), unwind]), &["never matches", "`code` is of type string", "$toLong"]),
        (
            json!([join("buyer", "credit_line"), {"$match": {"by": {"$ne": []}}}]),
            &["never matches", "`credit_line`"],
        ),
        (json!([join("status", "name"), unwind]), &["no value in common"]),
        (
            json!([{"$lookup": {"from": "buyers", "pipeline": [wrong_city], "as": "by"}}, unwind]),
            &["never matches", "\"Los Angeles\""],
        ),
        (
            json!([{"$match": {"_id": 0}}, {"$unionWith": "buyers"}, wrong_city]),
            &["Stage 3", "\"Los Angeles\""],
        ),
        (
            json!([{"$match": {"status": "open"}}, {"$facet": {"n": [{"$count": "n"}]}}]),
            &["Stage 1", "\"Open\""],
        ),
    ];
    for (pipeline, words) in cases {
        assert_explained(&pipeline, &aggregate(&clerk, ORDERS, &pipeline).await.unwrap(), words);
    }
}

#[tokio::test]
async fn a_stored_aggregation_explains_only_the_callers_values() {
    let mut orders = open();
    let stages = json!([{"$match": {"status": {"$var": "status"}, "total": {"$ne": 20}}}, {"$match": {"code": {"$ne": "3"}}}]);
    orders["aggrs"] =
        json!([{"uri": "some", "stages": stages, "mcp": {"enabled": true, "description": "Some."}}]);
    let app = shop().collection("shop.orders", orders).start().await;
    let clerk = app.user("clerk").agent().await;
    let run = async |status: &str| {
        hints(&clerk.read("/shop/orders/_aggrs/some", "execute", json!({"status": status})).await.unwrap())
    };
    assert_eq!(run("paid").await, r#"No row matches {"status":"paid"}. `status` has "Paid"."#);
    assert_eq!(run("Open").await, "");
}

#[tokio::test]
async fn secrets_are_never_quoted_and_personal_values_only_when_all_but_typed() {
    let app = patient()
        .collection("shop.people", open())
        .documents("shop.people", json!({"_id": 1, "email": "Desk@example.org", "token": "Hunter2"}))
        .start()
        .await;
    let admin = app.admin().agent().await;
    let told = async |filter: Value| {
        hints(&admin.read("/shop/people", "query", json!({"filter": filter})).await.unwrap())
    };
    assert!(told(json!({"email": "desk@example.org"})).await.contains("Desk@example.org"));
    assert!(!told(json!({"email": "other"})).await.contains("Desk"));
    for filter in [
        json!({"token": "hunter2"}),
        json!({"email": "hunter2"}),
        json!({"$expr": {"$eq": [{"$trim": {"input": "$token"}}, "x"]}}),
    ] {
        assert!(!told(filter).await.contains("Hunter2"));
    }
}

#[tokio::test]
async fn nothing_is_asked_for_a_result_with_rows_or_when_hints_have_no_time() {
    let app = shop().start().await;
    let admin = app.admin().agent().await;
    admin.context(ORDERS).await.unwrap();
    assert_eq!(
        examined_during(&app, admin.read(ORDERS, "size", json!({"filter": {"status": "Paid"}}))).await,
        3
    );
    let hurried = app.another_node("limits: {max_hint_ms: 0}").await;
    let admin = hurried.admin().agent().await;
    admin.context(ORDERS).await.unwrap();
    let asking = async {
        let result = admin.read(ORDERS, "size", json!({"filter": {"status": "paid"}})).await.unwrap();
        assert_eq!(hints(&result), r#"No row matches {"status":"paid"}."#);
    };
    assert_eq!(examined_during(&app, asking).await, 3);
}

#[tokio::test]
async fn text_that_the_sample_missed_is_named_with_a_filter_that_finds_it() {
    let refs = (0..400).map(|id| json!({"_id": id, "ref": if id == 100 { json!("777") } else { json!(id) }}));
    let app = patient().collection("shop.refs", open()).documents("shop.refs", refs.collect()).start().await;
    let admin = app.admin().agent().await;
    let count =
        async |filter: Value| admin.read("/shop/refs", "size", json!({"filter": filter})).await.unwrap();
    let missed = count(json!({"ref": "777"})).await;
    assert!(hints(&missed).contains(r#"as text, which {"$regex":"^777$"} matches"#), "{missed}");
    assert_eq!(count(json!({"ref": {"$regex": "^777$"}})).await["body"]["_size"], 1);
}
