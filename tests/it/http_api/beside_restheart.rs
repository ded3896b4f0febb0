//! A cluster that RESTHeart wrote, served by Docent in its place or beside it.

use serde_json::{Value, json};
use url::Url;

use super::shop;
use crate::support::{PASSWORD, TestApp};

const ETAG: &str = "65a1b2c3d4e5f60718293a4b";

#[tokio::test]
async fn a_database_in_restheart_stored_form_works_unchanged() {
    let etag = json!({"$oid": ETAG});
    let hash = bcrypt::hash_with_result(PASSWORD, 4).unwrap().format_for_version(bcrypt::Version::TwoA);
    let by_city = json!([
        {"_$match": {"address::city": {"_$var": "city"}}},
        {"_$group": {"_id": "$status", "total": {"_$sum": {"_$multiply": ["_$qty", "_$price"]}}}},
    ]);
    let order = |id: &str, owner: &str, qty: i32| {
        json!({"_id": id, "_etag": etag, "owner": owner, "status": "open", "qty": qty, "price": 5,
            "address": {"city": "Oslo"}})
    };
    let app = TestApp::builder()
        .config("mounts: [{what: /restheart, where: /}]")
        .user_document(json!({"_id": "clerk", "password": hash, "roles": ["clerk"], "_etag": etag}))
        .documents(
            "restheart._properties",
            json!([
                {"_id": "_properties", "_etag": etag},
                {"_id": "_properties.users", "_etag": etag},
                {"_id": "_properties.acl", "_etag": etag},
                {"_id": "_properties._schemas", "_etag": etag},
                {"_id": "_properties.drafts", "_etag": etag},
                {
                    "_id": "_properties.orders", "_etag": etag, "descr": "Orders",
                    "jsonSchema": {"schemaId": {"$oid": ETAG}},
                    "aggrs": [{"uri": "by-city", "type": "pipeline", "stages": by_city}],
                    "streams": [{"uri": "all", "stages": [{"_$match": {"fullDocument::status": "open"}}]}],
                },
            ]),
        )
        .documents(
            "restheart._schemas",
            json!({
                "_id": {"$oid": ETAG}, "_etag": etag, "id": format!("http://schema-store/restheart/{ETAG}#"),
                "_$schema": "http://json-schema.org/draft-04/schema#", "required": ["owner"],
                "definitions": {"count": {"type": "integer"}},
                "properties": {"qty": {"_$ref": "#/definitions/count"}},
            }),
        )
        .permission(json!({
            "_id": "clerkOwnsOrders", "_etag": etag, "roles": ["clerk"], "priority": 100,
            "predicate": "path-prefix[path=\"/orders\"] and not method[value=\"DELETE\"]",
            "mongo": {
                "readFilter": {"_$or": [{"owner": "@user._id"}, {"address::city": "Bergen"}]},
                "writeFilter": {"owner": "%USER"},
                "mergeRequest": {"owner": "@user._id"},
                "projectResponse": null,
            },
        }))
        .documents("restheart.orders", json!([order("a", "clerk", 2), order("b", "analyst", 4)]))
        .start()
        .await;
    app.script(&format!(
        "
        GET /                                   => 200 && says orders && says drafts && header etag {ETAG}
        GET /drafts                             => 200 && []
        GET /orders/_meta                       => 200 && says \"$match\":{{\"address.city\"
        GET /orders/_aggrs/by-city?avars={{city:'Oslo'}} => 200 && [{{_id: 'open', total: 30}}]
        GET /users/clerk                        => 200 && {{_id: 'clerk', roles: ['clerk']}}
        GET /acl/clerkOwnsOrders                => 200 && says _$or
        PATCH /orders {{descr: 'All orders'}}   => 200
        as clerk
        GET /orders                             => 200 && ids a
        GET /orders/_aggrs/by-city?avars={{city:'Oslo'}} => 200 && [{{_id: 'open', total: 10}}]
        PATCH /orders/a If-Match:{ETAG} {{qty: 3}} => 200
        PATCH /orders/b {{qty: 3}}              => 404
        POST /orders {{qty: 'three'}}           => 400
        POST /orders {{_id: 'c', qty: 3}}       => 201 && header location /orders/c
        GET /orders/c                           => 200 && {{_id: 'c', qty: 3, owner: 'clerk'}}
        DELETE /orders/c                        => 403
        "
    ))
    .await;
    let rewritten = app.mongo.find("restheart._properties", json!({"_id": "_properties.orders"})).await;
    assert_eq!(rewritten[0]["aggrs"][0]["stages"], by_city, "RESTHeart must still be able to read it");
}

#[tokio::test]
async fn descriptors_for_restheart_use_only_its_parameters() {
    const PARAMETERS: [&str; 13] = [
        "page",
        "pagesize",
        "filter",
        "sort",
        "keys",
        "hint",
        "count",
        "wm",
        "jsonMode",
        "checkEtag",
        "rep",
        "id_type",
        "avars",
    ];
    let block = json!({"enabled": true, "description": "Items."});
    let stages = json!([{"$match": {"kind": {"$var": "kind"}}}]);
    let metadata = json!({
        "mcp": {"enabled": true, "description": "Items.", "aggregate": true},
        "aggrs": [{"uri": "kind", "stages": stages, "mcp": block}],
        "streams": [{"uri": "kind", "stages": stages, "mcp": block}],
    });
    // Nothing listens there: descriptors are only printed, and the tools run their requests in Docent.
    let restheart = "http://127.0.0.1:9/api";
    let app = shop().collection("shop.items", metadata).flags(&["--api-url", restheart]).start().await;
    let agent = app.admin().agent().await;
    let url_of = async |resource: &str, action: &str, args: Value| {
        let descriptor = agent.how_to_call(resource, action, args).await.unwrap();
        Url::parse(&descriptor["url"].as_str().unwrap().replacen("ws:", "http:", 1)).unwrap()
    };

    let filter = json!({"qty": 2});
    let query =
        json!({"filter": filter, "sort": {"qty": 1}, "keys": {"qty": 1}, "page": 2, "with_count": true});
    for (resource, action, args) in [
        ("/shop/items", "query", query),
        ("/shop/items", "query", json!({"filter": {}})),
        ("/shop/items", "get", json!({"id": 7, "keys": {"qty": 1}})),
        ("/shop/items", "size", json!({"filter": filter})),
        ("/shop/items", "create", json!({"body": {"qty": 1}})),
        ("/shop/items", "update", json!({"id": "a", "body": {"qty": 1}})),
        ("/shop/items", "update_many", json!({"filter": filter, "body": {"qty": 1}})),
        ("/shop/items", "delete", json!({"id": "a"})),
        ("/shop/items", "delete_many", json!({"filter": filter})),
        ("/shop/items/_aggrs/kind", "execute", json!({"kind": "tool"})),
        ("/shop/items/_streams/kind", "subscribe", json!({"kind": "tool"})),
    ] {
        let url = url_of(resource, action, args).await;
        assert!(url.as_str().starts_with(&format!("{restheart}{resource}")), "{url}");
        for (name, value) in url.query_pairs() {
            assert!(PARAMETERS.contains(&&*name), "{url}");
            assert!(name != "filter" || value != "{}", "RESTHeart refuses an empty filter: {url}");
        }
    }
    for (resource, action, args) in [
        ("/shop/items", "aggregate", json!({"pipeline": [{"$count": "all"}]})),
        ("/shop/items/_streams/kind", "poll", json!({"kind": "tool"})),
    ] {
        let url = url_of(resource, action, args).await;
        assert!(url.as_str().starts_with(&app.url), "only Docent serves {url}");
    }
    let size = agent.read(&format!("{restheart}/shop/items"), "size", json!({})).await.unwrap();
    assert_eq!(size["body"], json!({"_size": 4}));
}
