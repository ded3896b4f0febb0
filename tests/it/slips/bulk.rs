//! Values that are too large, or that are not text although they claim to be.

use bson::{RawDocumentBuf, rawdoc};
use serde_json::json;

use super::{ORDERS, column, expect_hint, query, shop};
use crate::questions::{aggregate, open, patient, refused};
use crate::support::TestApp;
use crate::support::definitions::{block, may_read};

#[tokio::test]
async fn a_bulky_field_is_named_with_the_keys_that_leave_it_out() {
    let rows = |number: f64| {
        (0..3).map(|id| json!({"_id": id, "meta": {"title": "a", "embedding": vec![number; 3072]}})).collect()
    };
    let app = patient()
        .collection("shop.short", open())
        .documents("shop.short", rows(0.123_456))
        .collection("shop.long", open())
        .documents("shop.long", rows(0.123_456_789_012_345))
        .start()
        .await;
    let (admin, without) = (app.admin().agent().await, r#"{"meta.embedding":0}"#);
    expect_hint(&query(&admin, "/shop/short", json!({})).await, without);
    expect_hint(&aggregate(&admin, "/shop/short", &json!([])).await.unwrap(), without);
    for (action, args) in
        [("query", json!({})), ("get", json!({"id": 1})), ("aggregate", json!({"pipeline": []}))]
    {
        assert!(
            refused(admin.read("/shop/long", action, args).await, "limit_exceeded").mentions(without),
            "{action}"
        );
    }
    assert_eq!(column(&query(&admin, "/shop/long", json!({"keys": without})).await, "_id"), json!([2, 1, 0]));
    let fields = admin.context("/shop/long").await.unwrap()["fields"].take();
    assert_eq!((&fields["meta.embedding"]["bulky"], fields["meta"].get("bulky")), (&json!(true), None));
}

#[tokio::test]
async fn a_huge_name_does_not_take_an_answer_past_its_cap() {
    let app = shop().config("limits: {max_result_bytes: 4000}").start().await;
    let admin = app.admin().agent().await;
    for name in ["n".repeat(1 << 20), "\u{1}é".repeat(100_000)] {
        for args in [
            json!({"filter": {&name: 1}}),
            json!({"keys": {&name: 0}}),
            json!({&name: 1}),
            json!({"expand": name}),
        ] {
            let call = json!({"name": "read_api", "arguments": {"resource": ORDERS, "action": "query", "args": args}});
            let answer = admin.rpc("tools/call", call).await.unwrap();
            let text = answer["content"][0]["text"].as_str().unwrap();
            assert!(text.len() <= 4000 && text.contains('…'), "{} bytes", text.len());
        }
    }
}

/// Stores `document` in `shop.old`, with each `~` as the byte of a Latin-1 `é`.
async fn insert_as_latin_1(app: &TestApp, document: RawDocumentBuf) {
    let bytes = document.into_bytes().into_iter().map(|byte| if byte == b'~' { 0xe9 } else { byte });
    let old = app.mongo.collection("shop.old").clone_with_type::<RawDocumentBuf>();
    old.insert_one(RawDocumentBuf::from_bytes(bytes.collect()).unwrap()).await.unwrap();
}

#[tokio::test]
async fn text_that_is_not_utf_8_stops_nothing() {
    let mut metadata = open();
    metadata["streams"] = json!([{"uri": "all", "stages": [], "mcp": block("Changes.")}]);
    metadata["jsonSchema"] = json!({"required": ["name"]});
    metadata["rels"] = json!([{"rel": "own", "type": "MANY_TO_ONE", "role": "OWNING", "target-coll": "old", "ref-field": "_id"}]);
    let mut masked = may_read("clerk", "/shop/old");
    masked["mongo"] = json!({"projectResponse": {"inner.secret": 0}});
    let app =
        patient().collection("shop.old", metadata).user("clerk", &["clerk"]).permission(masked).start().await;
    let (admin, stream) = (app.admin().agent().await, "/shop/old/_streams/all");
    let cursor = admin.read(stream, "poll", json!({})).await.unwrap()["next_cursor"].take();
    let stored = rawdoc! { "_id": 1, "name": "caf~", "inner": { "list": ["caf~"], "secret": 1 } };
    insert_as_latin_1(&app, stored).await;

    let mended = "caf\u{fffd}";
    let poll = json!({"resource": stream, "action": "poll", "args": {"wait_seconds": 20}, "cursor": cursor});
    assert_eq!(admin.tool("read_api", poll).await.unwrap()["body"][0]["fullDocument"]["name"], mended);
    for caller in [app.admin(), app.user("clerk")] {
        let agent = caller.agent().await;
        for (action, args) in [
            ("query", json!({"sort": "name", "expand": "own"})),
            ("query", json!({"format": "table"})),
            ("get", json!({"id": 1})),
            ("values", json!({"field": "inner.list"})),
            ("aggregate", json!({"pipeline": []})),
        ] {
            assert!(
                agent.read("/shop/old", action, args).await.expect(action)["body"]
                    .to_string()
                    .contains(mended),
                "{action}"
            );
        }
        assert_eq!(agent.context("/shop/old").await.unwrap()["warnings"], json!([]));
        assert!(
            agent.describe_and_send("/shop/old", "export", json!({})).await.expect(200).text.contains(mended)
        );
    }
    admin.call("/shop/old", "update", json!({"id": 1, "body": {"n": 1}})).await.unwrap();
}

#[tokio::test]
async fn a_name_that_is_not_utf_8_fails_the_read_since_no_mask_could_name_it() {
    let mut masked = may_read("clerk", "/shop/old");
    masked["mongo"] = json!({"projectResponse": {"inner.caf\u{fffd}": 0}});
    let app =
        patient().collection("shop.old", open()).user("clerk", &["clerk"]).permission(masked).start().await;
    insert_as_latin_1(&app, rawdoc! { "_id": 1, "inner": [{ "caf~": "s3cret" }] }).await;

    let clerk = app.user("clerk");
    for path in ["/shop/old", "/shop/old?export=csv"] {
        assert!(!clerk.get(path).await.expect(500).text.contains("s3cret"), "{path}");
    }
    let refused = clerk.agent().await.read("/shop/old", "aggregate", json!({"pipeline": []})).await;
    assert!(!format!("{:?}", refused.unwrap_err()).contains("s3cret"));
}
