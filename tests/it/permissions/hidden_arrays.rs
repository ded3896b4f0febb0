//! `keys` that pick elements of an array tell nothing about a hidden one.

use bson::doc;
use regex::Regex;
use serde_json::{Value, json};

use super::allow;
use crate::support::definitions::opted_in;
use crate::support::{TestApp, document};

/// Every answer that `user` gets to each form of `keys` on the hidden arrays.
async fn answers(app: &TestApp, user: &str) -> Vec<String> {
    let (caller, agent) = (app.user(user), app.user(user).agent().await);
    let (filter, log_id) = (json!({"tags": "c"}), Regex::new("log id [0-9a-f]+").unwrap());
    let mut answers = Vec::new();
    for keys in [
        json!({"sec.$": 1}),
        json!({"sec.$": true, "tags": 1}),
        json!({"sec.code.$": 1}),
        json!({"box.sec.$": 1}),
        json!({"box": {"sec.$": 1}}),
        json!({"box.$": 1}),
        json!({"sec": {"$slice": 1}}),
        json!({"sec": {"$slice": [2, 1]}, "tags": 1}),
        json!({"box.sec": {"$slice": -1}}),
        json!({"sec": {"$elemMatch": {"code": 1}}}),
        json!({"sec": {"$elemMatch": {"$gt": 1}}}),
        json!({"box": {"$elemMatch": {"sec": 1}}}),
    ] {
        for path in ["/shop/items", "/shop/items/a"] {
            let reply = caller.get(path).query("filter", &filter).query("keys", &keys).await;
            answers.push(format!("{user} {path} {keys}: {} {}", reply.status, reply.text));
        }
        let result = agent.read("/shop/items", "query", json!({"filter": filter, "keys": keys})).await;
        answers.push(format!("{user} query {keys}: {result:?}"));
    }
    answers.iter().map(|answer| log_id.replace_all(answer, "").into_owned()).collect()
}

#[tokio::test]
async fn positional_keys_answer_the_same_whatever_a_hidden_array_holds() {
    let hiding = |role, projection| allow(role, "method(GET)", json!({"projectResponse": projection}));
    let app = TestApp::builder()
        .collection("shop.items", opted_in("Items."))
        .documents("shop.items", json!({"_id": "a", "tags": ["a", "b", "c"], "box": {"label": "x"}}))
        .user("excluded", &["excluded"])
        .user("included", &["included"])
        .user("partly", &["partly"])
        .permission(hiding("partly", json!({"_id": 1, "tags": 1, "sec.shown": 1})))
        .permission(hiding("excluded", json!({"sec": 0, "box.sec": 0})))
        .permission(hiding("included", json!({"_id": 1, "tags": 1, "box.label": 1})))
        .start()
        .await;
    let all_answers = async || [answers(&app, "excluded").await, answers(&app, "included").await].concat();
    let when_absent = all_answers().await;
    let mut differences = Vec::new();
    for hidden in [json!([]), json!([1]), json!([1, 2, 3]), json!([{"code": 1}]), json!("text"), Value::Null]
    {
        let change = document(json!({"$set": {"sec": hidden, "box.sec": hidden}}));
        app.mongo.collection("shop.items").update_one(doc! {}, change).await.unwrap();
        let changed = all_answers().await.into_iter().filter(|answer| !when_absent.contains(answer));
        differences.extend(changed.map(|answer| format!("with {hidden}, {answer}")));
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));

    for keys in ["{'sec.$':1}", "{sec:{$slice:1}}"] {
        app.user("partly").get(&format!("/shop/items?filter={{tags:'c'}}&keys={keys}")).await.expect(403);
    }
    let visible = app.user("excluded").get("/shop/items?filter={tags:'c'}&keys={'tags.$':1}").await;
    assert_eq!(visible.expect(200).json(), json!([{"_id": "a", "tags": ["c"]}]));
}

#[tokio::test]
async fn a_row_filter_on_an_array_does_not_choose_the_positional_element() {
    let rules = json!({"readFilter": {"readers": "clerk"}, "writeFilter": {"writers": "clerk"},
        "projectResponse": {"readers": 0, "writers": 0, "_etag": 0}});
    let app = TestApp::builder()
        .documents("shop.items", json!({"_id": "a", "tags": ["a", "b", "c"]}))
        .user("clerk", &["clerk"])
        .permission(allow("clerk", "path-prefix('/shop')", rules))
        .start()
        .await;
    let clerk = app.user("clerk");
    for names in [json!(["clerk"]), json!(["x", "y", "clerk"]), json!(["w", "x", "y", "z", "clerk"])] {
        let reset = document(json!({"$set": {"readers": names, "writers": names, "tags": ["a", "b", "c"]}}));
        app.mongo.collection("shop.items").update_one(doc! {}, reset).await.unwrap();
        let matched = clerk.get("/shop/items?filter={tags:'b'}&keys={'tags.$':1}").await;
        assert_eq!(matched.expect(200).json(), json!([{"_id": "a", "tags": ["b"]}]), "{names}");
        // With no condition of the caller's on an array, `$` stands for nothing.
        clerk.get("/shop/items?keys={'tags.$':1}").await.expect(400);
        clerk.patch("/shop/items/a", json!({"tags.$": "z"})).await.expect(400);
        clerk.patch("/shop/items/a?filter={tags:'b'}", json!({"tags.$": "z"})).await.expect(200);
        assert_eq!(clerk.get("/shop/items/a").await.json()["tags"], json!(["a", "z", "c"]), "{names}");
    }
}
