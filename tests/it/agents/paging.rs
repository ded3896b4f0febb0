//! Cursors, the byte budget and the caps on reads.

use std::collections::BTreeSet;

use bson::doc;
use futures::TryStreamExt;
use serde_json::{Value, json};

use super::*;
use crate::support::document;

async fn page(agent: &Agent, action: &str, args: &Value, cursor: &Value) -> Result<Value, ToolError> {
    agent.tool("read_api", json!({"resource": ITEMS, "action": action, "args": args, "cursor": cursor})).await
}

/// Follows `next_cursor` to the end, and runs `between` after each page.
async fn pages(agent: &Agent, action: &str, args: &Value, mut between: impl AsyncFnMut()) -> Vec<Value> {
    let (mut pages, mut cursor) = (Vec::new(), Value::Null);
    while pages.is_empty() || !cursor.is_null() {
        assert!(pages.len() < 200, "{args} never ends");
        let result =
            page(agent, action, args, &cursor).await.unwrap_or_else(|error| panic!("{args}: {error:?}"));
        cursor = result["next_cursor"].clone();
        pages.push(result);
        between().await;
    }
    pages
}

fn numbers(pages: &[Value], field: &str) -> Vec<i64> {
    pages
        .iter()
        .flat_map(|page| page["body"].as_array().unwrap())
        .map(|row| row[field].as_i64().unwrap())
        .collect()
}

/// The `n` of every item, as MongoDB itself sorts them.
async fn in_order(app: &TestApp, sort: &Value) -> Vec<i64> {
    let found = app.mongo.collection(STORED).find(doc! {}).sort(document(sort.clone())).await.unwrap();
    found.map_ok(|row| i64::from(row.get_i32("n").unwrap())).try_collect().await.unwrap()
}

/// Values of every common type, with `None` for a missing field.
fn mixed_keys() -> Vec<Option<Value>> {
    let values = json!([null, -1, 2, 2.5, {"$numberLong": "9007199254740993"}, {"$numberDecimal": "2.25"}, "", "b",
        {"a": 1}, {"$oid": SUPPLIER}, false, true, {"$date": "2025-01-01T00:00:00Z"},
        {"$binary": {"base64": "AQI=", "subType": "00"}}, {"$timestamp": {"t": 5, "i": 1}}]);
    values.as_array().unwrap().iter().cloned().map(Some).chain([None]).collect()
}

fn keyed(number: i64, key: Option<Value>) -> Value {
    let row = json!({"_id": number, "n": number, "group": number % 2});
    key.into_iter().fold(row, |row, key| joined(row, json!({"key": key, "inner": {"key": key}})))
}

#[tokio::test]
async fn a_cursor_leaves_no_gap_or_repeat_while_rows_of_any_type_are_inserted() {
    let (keys, mut random) = (mixed_keys(), fastrand::Rng::with_seed(4));
    let rows = numbered(48, |number| keyed(number * 1000, keys[number as usize % keys.len()].clone()));
    let app = shop(opted_in(), rows).start().await;
    let agent = app.admin().agent().await;
    let sorts = [
        json!({"key": 1, "_id": 1}),
        json!({"key": -1, "_id": -1}),
        json!({"inner.key": -1, "_id": 1}),
        json!({"group": -1, "key": 1, "_id": 1}),
        json!({"_id": -1}),
    ];
    for sort in sorts {
        let (expected, mut inserted) = (in_order(&app, &sort).await, 0);
        let insert = async || {
            inserted += 1;
            let row = keyed(random.i64(0..49) * 1000 + inserted, keys[random.usize(..keys.len())].clone());
            app.mongo.insert(STORED, joined(row, json!({"late": true}))).await;
        };
        let args = json!({"sort": sort, "pagesize": 3, "keys": {"n": 1, "_id": 0}});
        let mut seen = numbers(&pages(&agent, "query", &args, insert).await, "n");
        assert_eq!(seen.iter().collect::<BTreeSet<_>>().len(), seen.len(), "{sort} repeats: {seen:?}");
        seen.retain(|number| number % 1000 == 0);
        assert_eq!(seen, expected, "{sort}");
        app.mongo.collection(STORED).delete_many(doc! { "late": true }).await.unwrap();
    }
}

#[tokio::test]
async fn arrays_and_other_keys_that_no_filter_can_follow_are_paged_by_offset() {
    let odd = json!([[], [3, "a"], [1, 9], [[2]], [null], [{"key": 1}], {"$numberDouble": "NaN"}, {"$minKey": 1},
        {"$maxKey": 1}, {"$regularExpression": {"pattern": "a", "options": ""}}, "long".repeat(200)]);
    let keys: Vec<_> =
        mixed_keys().into_iter().chain(odd.as_array().unwrap().iter().cloned().map(Some)).collect();
    let app =
        shop(opted_in(), numbered(54, |number| keyed(number, keys[number as usize % keys.len()].clone())))
            .start()
            .await;
    let agent = app.admin().agent().await;
    for (field, order) in [("key", 1), ("key", -1), ("key.key", 1), ("key.key", -1)] {
        let expected = in_order(&app, &json!({field: order, "_id": order})).await;
        for pagesize in [1, 5] {
            let args = json!({"sort": {field: order}, "pagesize": pagesize});
            assert_eq!(numbers(&pages(&agent, "query", &args, async || {}).await, "n"), expected, "{args}");
        }
    }
}

#[tokio::test]
async fn ids_of_mixed_type_are_paged_in_order() {
    let rows =
        mixed_keys().into_iter().flatten().enumerate().map(|(number, id)| json!({"_id": id, "n": number}));
    let app = shop(opted_in(), rows.collect()).start().await;
    let agent = app.admin().agent().await;
    for sort in [json!({"_id": 1}), json!({"_id": -1})] {
        let found = pages(&agent, "query", &json!({"sort": sort, "pagesize": 1}), async || {}).await;
        assert_eq!(numbers(&found, "n"), in_order(&app, &sort).await, "{sort}");
    }
}

#[tokio::test]
async fn results_are_cut_between_documents_at_the_budget_with_a_way_to_go_on() {
    let rows = numbered(
        60,
        |number| json!({"_id": number, "n": number, "tie": number % 2, "text": "é\"".repeat(100)}),
    );
    let app = shop(opted_in_with(json!({"aggregate": true})), rows)
        .config("limits: {max_result_bytes: 4000, max_pagesize: 20}")
        .start()
        .await;
    let agent = app.admin().agent().await;
    let cases = [
        ("query", json!({"pagesize": 20})),
        ("aggregate", json!({"pipeline": [{"$sort": {"tie": 1}}]})),
        (
            "aggregate",
            json!({"pipeline": [{"$group": {"_id": "$n", "n": {"$first": "$n"}, "text": {"$first": "$text"}}}]}),
        ),
        ("aggregate", json!({"pipeline": [{"$project": {"_id": 0}}, {"$sort": {"tie": -1}}]})),
        ("aggregate", json!({"pipeline": [{"$project": {"n": 1}}]})),
    ];
    for (action, args) in cases {
        let found = pages(&agent, action, &args, async || {}).await;
        assert!(found.len() >= 3 && found.iter().all(|page| page.to_string().len() <= 4000), "{args}");
        let mut seen = numbers(&found, "n");
        seen.sort_unstable();
        assert_eq!(seen, (1..=60).collect::<Vec<_>>(), "{args}");
    }
}

#[tokio::test]
async fn one_document_over_the_budget_gets_an_error_that_points_to_keys() {
    let rows = json!([{"_id": 1}, {"_id": 2, "scan": "x".repeat(50_000)}, {"_id": 3}]);
    let app = shop(opted_in_with(json!({"aggregate": true})), rows).start().await;
    let agent = app.admin().agent().await;
    let first = page(&agent, "query", &json!({}), &Value::Null).await.unwrap();
    assert_eq!(ids(&first), json!([3]));
    for result in [
        page(&agent, "query", &json!({}), &first["next_cursor"]).await,
        agent.read(ITEMS, "get", json!({"id": 2})).await,
        agent.read(ITEMS, "aggregate", json!({"pipeline": [{"$match": {"_id": 2}}]})).await,
    ] {
        assert!(refused(result, "limit_exceeded").mentions("`keys`"));
    }
    let narrowed = page(&agent, "query", &json!({"keys": {"scan": 0}}), &first["next_cursor"]).await;
    assert_eq!(ids(&narrowed.unwrap()), json!([2, 1]), "the advice works where the agent stands");
}

#[tokio::test]
async fn a_cursor_serves_only_its_user_and_arguments_on_any_node() {
    let app = with_clerk(shop(opted_in(), numbered(4, |number| json!({"_id": number}))), "GET", json!({}))
        .start()
        .await;
    let (agent, args) = (app.admin().agent().await, json!({"pagesize": 2}));
    let cursor = page(&agent, "query", &args, &Value::Null).await.unwrap()["next_cursor"].clone();
    refused(page(&app.user("clerk").agent().await, "query", &args, &cursor).await, "invalid_argument");
    refused(page(&agent, "query", &json!({"filter": {"_id": 1}}), &cursor).await, "invalid_argument");
    refused(page(&agent, "query", &args, &json!("made-up")).await, "invalid_argument");
    let other = app.another_node("{}").await;
    let last = page(&other.admin().agent().await, "query", &args, &cursor).await.unwrap();
    assert_eq!((ids(&last), last.get("next_cursor")), (json!([2, 1]), None));
}

#[tokio::test]
async fn counting_happens_only_on_with_count() {
    let app = shop(opted_in(), numbered(7, |number| json!({"_id": number}))).start().await;
    let agent = app.admin().agent().await;
    let counted = agent
        .read(ITEMS, "query", json!({"with_count": true, "pagesize": 2, "filter": {"_id": {"$gt": 1}}}))
        .await;
    assert_eq!(counted.unwrap()["total"], 6);
    let plain = async { assert_eq!(agent.read(ITEMS, "query", json!({})).await.unwrap().get("total"), None) };
    let commands = commands_during(&app, STORED, plain).await;
    assert!(matches!(&commands[..], [only] if only["find"] == "items"), "{commands:?}");
}

#[tokio::test]
async fn pages_offsets_batches_and_time_are_capped() {
    let app = shop(opted_in(), numbered(130, |number| json!({"_id": number, "n": number})))
        .config("limits: {max_pagesize: 60, max_offset: 20, max_batch: 3, timeout_ms: 5000}")
        .start()
        .await;
    let agent = app.admin().agent().await;
    assert_eq!(agent.read(ITEMS, "query", json!({})).await.unwrap()["body"].as_array().unwrap().len(), 50);
    assert!(agent.read(ITEMS, "query", json!({"pagesize": 61})).await.unwrap_err().mentions("60"));
    refused(agent.read(ITEMS, "query", json!({"pagesize": 10, "page": 4})).await, "limit_exceeded");
    let from_page_three = pages(&agent, "query", &json!({"pagesize": 10, "page": 3}), async || {}).await;
    assert_eq!(numbers(&from_page_three, "n"), (1..=110).rev().collect::<Vec<_>>());
    refused(agent.call(ITEMS, "create", json!({"body": [{}, {}, {}, {}]})).await, "limit_exceeded");
    assert_eq!(stored(&app).await.len(), 130);

    // This fail point stops only the commands that carry a time limit.
    app.mongo.admin_command(doc! { "configureFailPoint": "maxTimeAlwaysTimeOut", "mode": "alwaysOn" }).await;
    for (action, args) in [("query", json!({})), ("size", json!({})), ("delete", json!({"id": 1}))] {
        refused(agent.call(ITEMS, action, args).await, "timeout");
    }
}
