//! Databases, collections, their metadata and their indexes.

use serde_json::json;

use super::shop;
use crate::support::TestApp;

#[tokio::test]
async fn databases_and_collections_are_created_listed_changed_and_dropped() {
    let settings = "mongo: {database_etag_policy: OPTIONAL, collection_etag_policy: OPTIONAL}";
    let app = TestApp::builder().config(settings).start().await;
    app.script(
        "
        GET /shop                             => 404
        PUT /shop/items                       => 404
        PATCH /shop {a: 1}                    => 404
        PUT /shop {owner: 'sales', floor: 1}  => 201 && empty && header etag
        GET /shop/_meta                       => 200 && {_id: '_meta', owner: 'sales', floor: 1}
        PATCH /shop {floor: 2}                => 200 && empty
        GET /shop/_meta                       => 200 && {_id: '_meta', owner: 'sales', floor: 2}
        PUT /shop {open: true}                => 200
        GET /shop/_meta                       => 200 && {_id: '_meta', open: true}
        GET /shop                             => 200 && []
        GET /                                 => 200 && ['restheart', 'shop']
        GET /?pagesize=1&page=2               => 200 && ['shop']
        GET /_size                            => 200 && {_size: 2}

        POST /shop/items {a: 1}               => 404
        PUT /shop/items/a?wm=upsert {a: 1}    => 404
        PATCH /shop/items {a: 1}              => 404
        PUT /shop/items {note: 'x', rank: 1}  => 201 && empty && header etag
        PUT /shop/bins                        => 201
        GET /shop/                            => 200 && ['bins', 'items']
        GET /shop?pagesize=1                  => 200 && ['bins']
        GET /shop/_size                       => 200 && {_size: 2}
        PATCH /shop/items {$inc: {rank: 2}}   => 200
        GET /shop/items/_meta                 => 200 && {_id: '_meta', note: 'x', rank: 3}
        POST /shop/items {_id: 'a'}           => 201
        PUT /shop/items {other: 1}            => 200
        GET /shop/items/_meta?nocache         => 200 && {_id: '_meta', other: 1}
        GET /shop/items/                      => 200 && ids a

        # What `_meta` gives can be sent back as it is.
        PUT /shop/items {_id: '_meta', other: 2, _etag: ObjectId('000000000000000000000001')} => 200
        GET /shop/items/_meta => 200 && {_id: '_meta', other: 2} && lacks 000000000000000000000001

        DELETE /shop/items                    => 204 && empty
        GET /shop/items                       => 404
        GET /shop/items/_meta                 => 404
        DELETE /shop/items                    => 404
        PUT /shop/items                       => 201
        GET /shop/items                       => 200 && []
        DELETE /shop                          => 204
        GET /shop/bins                        => 404
        GET /                                 => 200 && ['restheart']
        ",
    )
    .await;
    assert!(app.mongo.client.database("shop").list_collection_names().await.unwrap().is_empty());
}

#[tokio::test]
async fn metadata_is_optional_and_is_stored_in_restheart_form() {
    let app = shop().start().await;
    app.script(
        "
        GET /shop                   => 200 && ['items'] && no-header etag
        GET /shop/items             => 200 && no-header etag
        GET /shop/_meta             => 404
        GET /shop/items/_meta       => 404
        PUT /shop/bins {aggrs: [{uri: 'x', stages: [{$match: {'a.b': '$x'}}, {$unset: ['$y']}]}],
          .. streams: [{uri: 's', stages: [{_$match: {'fullDocument::a': 1}}]}]} => 201
        GET /shop/bins/_meta        => 200
          && {_id: '_meta', aggrs: [{uri: 'x', stages: [{$match: {a.b: '$x'}}, {$unset: ['$y']}]}],
          .. streams: [{uri: 's', stages: [{_$match: {'fullDocument::a': 1}}]}]}
        DELETE /shop/items          => 204
        ",
    )
    .await;
    let stored = app.mongo.find("shop._properties", json!({"_id": "_properties.bins"})).await.remove(0);
    assert_eq!(stored["aggrs"][0]["stages"], json!([{"_$match": {"a::b": "$x"}}, {"_$unset": ["_$y"]}]));
    assert!(stored["_etag"]["$oid"].is_string(), "{stored}");
}

#[tokio::test]
async fn indexes_are_listed_created_and_dropped() {
    let app = shop().start().await;
    app.script(
        "
        PUT /shop/items/_indexes/by_kind {keys: {kind: 1, qty: -1}, ops: {unique: true}} => 201 && empty
        GET /shop/items/_indexes => 200
          && [{v: 2, key: {_id: 1}, _id: '_id_'}, {v: 2, key: {kind: 1, qty: -1}, _id: 'by_kind', unique: true}]
        POST /shop/items {kind: 'tool', qty: 3}                             => 409
        PUT /shop/items/_indexes/clash {keys: {qty: 1}, ops: {unique: true}} => 400
        PUT /shop/items/_indexes/by_kind {keys: {other: 1}}                 => 400
        PUT /shop/items/_indexes/odd {keys: {qty: 'sideways'}}              => 400
        PUT /shop/items/_indexes/none {ops: {}}                             => 400 && says keys
        PUT /shop/items/_indexes/_mine {keys: {qty: 1}}                     => 400
        DELETE /shop/items/_indexes/_id_                                    => 401
        DELETE /shop/items/_indexes/by_kind                                 => 204
        GET /shop/items/_indexes                                            => 200 && ids _id_
        GET /shop/absent/_indexes                                           => 404
        ",
    )
    .await;
}

#[tokio::test]
async fn reserved_names_and_other_methods_are_refused() {
    let app =
        shop().documents("shop.files.chunks", json!({"_id": 1})).database("shop", json!({})).start().await;
    app.script(
        "
        GET /admin                        => 403
        GET /config/settings              => 403
        GET /local/oplog.rs               => 403
        GET /docent/keys                  => 403
        PUT /Docent                       => 403
        GET /shop/_properties             => 403
        GET /shop/system.views            => 403
        GET /shop/files.chunks            => 403
        GET /shop/items/_properties       => 403
        PUT /shop/items/_properties.x?wm=upsert {} => 403
        GET /                             => 200 && ['restheart', 'shop']
        GET /shop                         => 200 && ['items']
        PUT /a.b                          => 400
        PUT /shop/a$b                     => 400

        HEAD /shop/items                  => 405
        POST /                            => 405
        DELETE /                          => 405
        POST /shop {}                     => 405
        POST /shop/items/a {}             => 405
        GET /shop/items/*                 => 405
        PUT /shop/items/_size {}          => 405
        PUT /shop/items/_meta {}          => 405
        DELETE /shop/items/_indexes       => 405
        GET /shop/items/_aggrs            => 405
        GET /shop/items/_streams          => 405
        GET /shop/items/a/b/c             => 404
        ",
    )
    .await;
}

#[tokio::test]
async fn errors_have_restheart_bodies_and_denials_come_first() {
    let app = shop().user("clerk", &["clerk"]).start().await;
    let missing = app.admin().get("/shop/absent").await.expect(404).json();
    assert_eq!(missing["http status code"], 404);
    assert_eq!(missing["http status description"], "Not Found");
    assert!(missing["message"].as_str().unwrap().contains("absent"), "{missing}");
    app.script(
        "
        as clerk
        GET /shop/absent                          => 403 && empty
        GET /shop/items?filter={                  => 403 && empty
        POST /shop/items {broken                  => 403 && empty
        as nobody
        GET /shop/absent?page=0                   => 401 && empty && header www-authenticate
        GET /shop/items No-Auth-Challenge:true    => 401 && no-header www-authenticate
        GET /shop/items?noauthchallenge           => 401 && no-header www-authenticate
        OPTIONS /shop/items                       => 200
        ",
    )
    .await;
}

#[tokio::test]
async fn cors_admits_only_configured_origins() {
    let app = shop().config("allowed_origins: ['https://app.example.com']").start().await;
    app.script(
        "
        GET /shop/items Origin:https://app.example.com => 200
          && header access-control-allow-origin https://app.example.com
          && header access-control-allow-credentials true && header access-control-expose-headers
        GET /shop/items Origin:https://other.example.com => 200 && no-header access-control-allow-origin
        as nobody
        GET /shop/items Origin:https://app.example.com => 401 && header access-control-allow-origin
        OPTIONS /shop/items/a Origin:https://app.example.com Access-Control-Request-Method:PATCH => 200
          && header access-control-allow-methods && header access-control-allow-headers
        ",
    )
    .await;
}
