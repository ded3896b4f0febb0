//! Slips in the body of a write.

use serde_json::json;

use super::{ORDERS, expect_hint, shop};
use crate::questions::refused;

#[tokio::test]
async fn a_formula_is_not_stored_as_data() {
    let app = shop().start().await;
    let (admin, before) = (app.admin().agent().await, app.mongo.find("shop.orders", json!({})).await);
    for (body, words) in [
        (json!({"$set": {"n": {"$add": ["$n", 1]}}}), "`$inc`"),
        (
            json!({"address": {"zip": {"$concat": ["$address.zip", "0"]}}}),
            "`$concat` would be stored in `address.zip`",
        ),
        (json!({"n": {"$inc": 1}}), r#"{"$inc": {"n": …}}"#),
        (json!({"$push": {"items": {"sku": "c", "qty": {"$multiply": [2, 2]}}}}), "`items.qty`"),
        (json!({"$set": {"at": "$$NOW"}}), "`$currentDate`"),
        (json!({"name": "$$REMOVE"}), "`$unset`"),
        (json!({"$set": {"code": "$name"}}), "`$name` would be stored"),
        (json!({"No. of items": 5}), "has a dot in its name"),
    ] {
        for (action, args) in [
            ("update", json!({"id": 1, "body": body})),
            ("update_many", json!({"filter": {"n": 1}, "body": body})),
        ] {
            let error = refused(admin.call(ORDERS, action, args).await, "invalid_argument");
            assert!(error.mentions(words), "{error:?}");
        }
    }
    refused(
        admin.call(ORDERS, "create", json!({"body": [{"n": {"$add": [1, 1]}}]})).await,
        "invalid_argument",
    );
    assert_eq!(app.mongo.find("shop.orders", json!({})).await, before);

    let body = json!({"rule": {"$literal": {"$gt": 1}}, "name": "$5 off"});
    admin.call(ORDERS, "update", json!({"id": 1, "body": body})).await.unwrap();
    assert_eq!(app.mongo.find("shop.orders", json!({"name": "$5 off"})).await[0]["rule"], json!({"$gt": 1}));
}

#[tokio::test]
async fn a_write_that_may_not_be_meant_gets_a_hint() {
    let app = shop().start().await;
    let admin = app.admin().agent().await;
    for (body, words) in [
        (json!({"address": {}}), "empties `address`"),
        (json!({"$set": {"address": {"city": "Rome"}}}), "such as `zip`"),
        (json!({"address": {"city": "Rome"}}), ""),
        (json!({"$push": {"tags": ["a", "b"]}}), "$each"),
        (json!({"$pull": {"tags": ["x"]}}), "$pullAll"),
        (json!({"$pull": {"tags": "X"}}), r#"has "x""#),
        (json!({"tags": "x"}), "use `$push`"),
        (json!({"name": ["Acme"]}), "is no array in other documents"),
        (json!({"$set": {"items.0": {"qty": 1}}}), "such as `sku`"),
        (json!({"tags.0": "x"}), ""),
        (json!({"price": 1.29}), "$numberDecimal"),
        (json!({"$set": {"price": 2}}), "$numberDecimal"),
        (json!({"$inc": {"price": 1}}), ""),
        (json!({"n": 1.5}), ""),
        (json!({"status": "open"}), r#"has "OPEN" in other documents"#),
    ] {
        let call =
            json!({"resource": ORDERS, "action": "update", "args": {"id": 1, "body": body}, "dry_run": true});
        expect_hint(&admin.tool("call_api", call).await.unwrap(), words);
    }
}
