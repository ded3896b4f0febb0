//! `writeFilter` and `mergeRequest`.

use serde_json::{Value, json};

use super::{allow, sites};
use crate::support::TestApp;

async fn writing_under(mut mongo: Value) -> TestApp {
    for flag in ["allowBulkPatch", "allowBulkDelete", "allowWriteMode"] {
        mongo[flag] = true.into();
    }
    sites().permission(allow("clerk", "path-prefix('/shop')", mongo)).start().await
}

#[tokio::test]
async fn the_write_filter_binds_every_update_upsert_and_delete() {
    let app = writing_under(json!({"writeFilter": {"site": "@user.site"}})).await;
    let before = app.mongo.find("shop.items", json!({"_id": "s"})).await;
    app.script(
        r#"
        as clerk
        GET /shop/items/s                                       => 200
        PUT /shop/items/s {site: 'north'}                       => 404
        PATCH /shop/items/s {site: 'north'}                     => 404
        PATCH /shop/items/s?filter={site:'south'} {qty: 9}      => 404
        PATCH /shop/items/s?shardkey={site:'south'} {qty: 9}    => 404
        PATCH /shop/items/s [{$set: {site: 'north'}}]           => 404
        POST /shop/items?wm=update {_id: 's', site: 'north'}    => 404
        DELETE /shop/items/s                                    => 404
        PUT /shop/items/s?wm=upsert {site: 'north'}             => 409
        PATCH /shop/items/s?wm=upsert {site: 'north'}           => 409
        POST /shop/items?wm=upsert {_id: 's', site: 'north'}    => 409
        POST /shop/items?wm=upsert [{_id: 's'}, {_id: 'b', site: 'north'}] => 207 && says "matched":1
        POST /shop/items?wm=update [{_id: 's'}]                 => 200 && says "matched":0
        PATCH /shop/items/a {qty: 9}                            => 200
        PATCH /shop/items/*?filter={_id:{$exists:true}} {qty: 8} => 200 && says "matched":2
        DELETE /shop/items/*?filter={$or:[{site:'south'},{qty:8}]} => 200 && says "deleted":2
        POST /shop/items {_id: 'inserts-are-free', site: 'west'} => 201
        "#,
    )
    .await;
    assert_eq!(app.mongo.find("shop.items", json!({"_id": "s"})).await, before);
}

#[tokio::test]
async fn merged_fields_cannot_be_overridden() {
    let app = writing_under(json!({"mergeRequest": {"owner": "@user._id", "audit.by": "@user._id"}})).await;
    let clerk = app.user("clerk");
    let attempts = [
        ("POST /shop/items {_id: 'ID', owner: 'other', audit: {by: 'other'}}", true),
        ("POST /shop/items {_id: 'ID', 'owner.name': 'other', 'audit.by': 'other'}", true),
        ("POST /shop/items [{_id: 'ID', owner: 'other'}]", true),
        ("POST /shop/items?wm=upsert [{_id: 'ID', owner: 'other'}]", true),
        ("POST /shop/items {_id: 'ID', $currentDate: {owner: true}}", true),
        ("POST /shop/items {_id: 'ID', audit: [{by: 'other'}]}", false),
        ("PUT /shop/items/ID?wm=upsert {owner: 'other'}", true),
        ("PATCH /shop/items/ID?wm=upsert {owner: 'other', audit: {by: 'other', note: 1}}", true),
        ("PATCH /shop/items/ID?wm=upsert {$set: {'owner.name': 'other'}}", true),
        ("PATCH /shop/items/ID?wm=upsert {$setOnInsert: {owner: 'other'}}", true),
        ("PATCH /shop/items/ID?wm=upsert {$unset: {owner: ''}, $max: {'audit.by': 'zz'}}", true),
        ("PATCH /shop/items/ID?wm=upsert {$unset: {audit: ''}}", false),
        ("PATCH /shop/items/ID?wm=upsert {$rename: {name: 'owner'}}", false),
        ("PATCH /shop/items/ID?wm=upsert {$rename: {owner: 'name'}}", false),
        ("PATCH /shop/items/ID?wm=upsert [{$set: {owner: 'other', audit: {by: 'other'}}}]", true),
        ("PATCH /shop/items/ID?wm=upsert [{$set: {audit: []}}]", true),
    ];
    for (index, (request, stores)) in attempts.into_iter().enumerate() {
        let id = format!("try{index}");
        let reply = clerk.send_line(&request.replace("ID", &id)).await;
        let stored = app.mongo.find("shop.items", json!({"_id": id})).await;
        let merged: Vec<_> = stored.iter().map(|item| json!([item["owner"], item["audit"]["by"]])).collect();
        let expected = Vec::from_iter(stores.then(|| json!(["clerk", "clerk"])));
        assert_eq!(merged, expected, "{request}: {reply:?}");
        assert_eq!(reply.status / 100, if stores { 2 } else { 4 }, "{request}: {reply:?}");
    }
    app.script(
        "
        as clerk
        PATCH /shop/items/*?filter={_id:'a'} {owner: 'other'} => 200
        GET /shop/items/a?keys={owner:1}                      => 200 && {_id: 'a', owner: 'clerk'}
        ",
    )
    .await;
}

#[tokio::test]
async fn a_merge_takes_typed_variables_and_operators() {
    let merge = json!({
        "by": "%USER", "roles": "%ROLES", "user": "@user", "method": "@request.method", "db": "@request.db",
        "why": "@qparams['why']", "copy": "@request.body.qty", "text": "@unknown",
        "at": "@now", "code": "@rnd(32)", "_$push": {"log": "@user.site"},
    });
    let app = writing_under(json!({"mergeRequest": merge})).await;
    app.script(
        "
        as clerk
        POST /shop/items?why=$site {_id: 'new', qty: 4, log: ['forged']} => 201
        PATCH /shop/items/new?why=$site {qty: 5}                => 200
        GET /shop/items/new?keys={at:0,code:0} => 200 && {_id: 'new', qty: 5, by: 'clerk', roles: ['clerk'],
          .. user: {_id: 'clerk', roles: ['clerk'], site: 'north'}, method: 'PATCH', db: 'shop', why: '$site',
          .. copy: 5, text: '@unknown', log: ['north', 'north']}
        GET /shop/items?filter={at:{$type:'date'},code:/^[0-9a-f]{8}$/} => 200 && ids new
        PATCH /shop/items/new {qty: 6}                          => 403
        ",
    )
    .await;
}

#[tokio::test]
async fn a_stored_pipeline_cannot_write_its_collection_past_the_rules() {
    let aggrs = json!([
        {"uri": "empty", "stages": [{"$set": {"qty": -1}}, {"$merge": "items"}]},
        {"uri": "rewrite", "stages": [{"$out": "items"}]},
        {"uri": "copy", "stages": [{"$out": "copy"}]},
    ]);
    let app = sites()
        .config("aggregation: {stage_blacklist: []}")
        .collection("shop.items", json!({"aggrs": aggrs}))
        .user("analyst", &["analyst"])
        .permission(allow("clerk", "true", json!({"writeFilter": {"site": "north"}})))
        .permission(allow("analyst", "true", json!({"readFilter": {"site": "north"}})))
        .start()
        .await;
    app.script(
        "
        as clerk
        GET /shop/items/_aggrs/empty            => 403
        GET /shop/items/_aggrs/copy             => 200
        as analyst
        GET /shop/items/_aggrs/rewrite          => 403
        as admin
        GET /shop/items?filter={qty:{$gte:0}}   => 200 && ids s b a
        ",
    )
    .await;
}
