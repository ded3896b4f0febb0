//! The schema store, and validation of every kind of write.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::support::{TestApp, TestAppBuilder};

/// `shop.items`, whose documents need a `qty` from 0 to 10 and may have nothing else but a `name`.
fn validated() -> TestAppBuilder {
    let schema = json!({
        "_id": "item", "type": "object", "required": ["qty"], "additionalProperties": false,
        "properties": {"qty": {"type": "integer", "minimum": 0, "maximum": 10}, "name": {"type": "string"}},
    });
    TestApp::builder()
        .documents("shop._schemas", schema)
        .collection("shop.items", json!({"jsonSchema": {"schemaId": "item"}}))
        .documents("shop.items", json!([{"_id": "a", "qty": 1}, {"_id": "b", "qty": 9}]))
}

#[tokio::test]
async fn the_store_checks_schemas_and_resolves_references_between_them() {
    let app = TestApp::start().await;
    app.script(
        "
        PUT /shop => 201
        PUT /common => 201
        POST /shop/_schemas {_id: 'item'}                  => 404
        PUT /shop/_schemas                                 => 201
        PUT /common/_schemas                               => 201
        POST /shop/_schemas {_id: 'bad', type: 'colour'}   => 400
        POST /common/_schemas {_id: 'types', definitions: {qty: {type: 'integer'},
          .. date: {type: 'object', required: ['$date'], properties: {$date: {type: 'number'}}}}} => 201
        PUT /shop/_schemas/item?wm=upsert {properties: {'a.b': {type: 'string'},
          .. qty: {$ref: 'http://schema-store/common/types#/definitions/qty'},
          .. at: {$ref: 'http://schema-store/common/types#/definitions/date'}}} => 201
        GET /shop/_schemas/item?keys={properties:0} => 200
          && {_id: 'item', id: 'http://schema-store/shop/item#', $schema: 'http://json-schema.org/draft-04/schema#'}
        GET /shop/_schemas                                 => 200 && ids item && says \"$ref\"
        PATCH /shop/_schemas/item {title: 'x'}             => 405

        PUT /shop/items {jsonSchema: {schemaId: 'item'}}   => 201
        POST /shop/items {qty: 1, at: ISODate('2025-01-31')} => 201
        POST /shop/items {qty: 'one'}                      => 400 && says qty
        POST /shop/items {at: '2025-01-31'}                => 400 && says at
        PUT /common/far {jsonSchema: {schemaId: 'item', schemaStoreDb: 'shop'}} => 201
        POST /common/far {qty: 'one'}                      => 400

        # A change to a schema that is only referred to applies at once.
        PUT /common/_schemas/types {definitions: {qty: {type: 'string'}, date: {}}} => 200
        POST /shop/items {qty: 'one'}                      => 201
        POST /shop/items {qty: 1}                          => 400
        ",
    )
    .await;
    let stored = app.mongo.find("shop._schemas", json!({})).await.remove(0);
    assert!(stored["_$schema"].is_string() && stored["properties"]["qty"]["_$ref"].is_string(), "{stored}");
    assert!(stored["properties"]["a.b"].is_object(), "{stored}");

    app.script(
        "
        DELETE /shop/_schemas/item        => 204
        POST /shop/items {qty: 'two'}     => 500
        GET /shop/items/_size             => 200 && {_size: 2}
        ",
    )
    .await;
}

#[tokio::test]
async fn a_reference_is_never_fetched_from_the_network() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let remote = format!("http://{}/item.json", listener.local_addr().unwrap());
    let app = TestApp::builder()
        .documents("shop._schemas", json!({"_id": "item", "_$ref": remote}))
        .collection("shop.items", json!({"jsonSchema": {"schemaId": "item"}}))
        .start()
        .await;
    app.script("POST /shop/items {qty: 1} => 500 \n GET /shop/items => 200 && []").await;
    assert_eq!(listener.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}

#[tokio::test]
async fn every_kind_of_write_is_validated() {
    let app = validated().start().await;
    app.script(
        "
        POST /shop/items {qty: 11}                                  => 400 && says qty
        POST /shop/items {name: 'no quantity'}                      => 400 && says qty
        POST /shop/items [{qty: 1}, {qty: 1, extra: 1}]             => 400 && says extra
        POST /shop/items?wm=upsert [{_id: 'a', qty: 2}, {_id: 'b'}] => 400
        PUT /shop/items/a {qty: -1}                                 => 400
        PUT /shop/items/c?wm=upsert {}                              => 400
        PATCH /shop/items/a {qty: 'one'}                            => 400
        PATCH /shop/items/b {$inc: {qty: 2}}                        => 400
        PATCH /shop/items/a {$unset: {qty: ''}}                     => 400
        PATCH /shop/items/a {$rename: {qty: 'name'}}                => 400
        PATCH /shop/items/a [{$set: {extra: '$qty'}}]               => 400
        PATCH /shop/items/c?wm=upsert {name: 'no quantity'}         => 400
        PATCH /shop/items/c?wm=insert {name: 'no quantity'}         => 400
        PATCH /shop/items/*?filter={qty:{$gt:0}} {$inc: {qty: 2}}   => 400
        # The update moves the documents out of its own filter, and they are still checked.
        PATCH /shop/items/*?filter={qty:9} {qty: 99}                => 400
        GET /shop/items?sort=_id => 200 && [{_id: 'a', qty: 1}, {_id: 'b', qty: 9}] && lacks _etag

        # Neither `_etag` nor an undeclared `_id` counts as an additional property.
        POST /shop/items {_id: 'c', qty: 3}                         => 201
        PUT /shop/items/c {qty: 4}                                  => 200
        PATCH /shop/items/c {$inc: {qty: 1}}                        => 200
        PATCH /shop/items/d?wm=upsert {qty: 0}                      => 201
        PATCH /shop/items/*?filter={qty:{$gt:0}} {$inc: {qty: 1}}   => 200 && says \"modified\":3
        GET /shop/items?sort=_id&keys={_id:0}     => 200 && [{qty: 2}, {qty: 10}, {qty: 6}, {qty: 0}]
        ",
    )
    .await;
}

#[tokio::test]
async fn no_reader_sees_a_document_that_fails_validation() {
    let app = validated().start().await;
    let mut changes = app.mongo.collection("shop.items").watch().await.unwrap();
    let done = AtomicBool::new(false);
    let write = async {
        let refused =
            "PATCH /shop/items/a {qty: 99} => 400 \n PATCH /shop/items/*?filter={qty:9} {qty: 99} => 400 \n";
        app.script(&refused.repeat(10)).await;
        done.store(true, Ordering::SeqCst);
    };
    let read = async {
        while !done.load(Ordering::SeqCst) {
            assert_eq!(app.mongo.find("shop.items", json!({"qty": 99})).await, Vec::<Value>::new());
        }
    };
    tokio::join!(write, read);

    // A write that was stored and then undone would be in the change stream before this one.
    app.script("DELETE /shop/items/a => 204").await;
    let first = futures::StreamExt::next(&mut changes).await.unwrap().unwrap();
    assert_eq!(first.operation_type, mongodb::change_stream::event::OperationType::Delete);
}

#[tokio::test]
async fn a_validated_bulk_update_is_capped() {
    let many: Vec<Value> = (0..4).map(|id| json!({"_id": id, "qty": 5})).collect();
    let app =
        validated().config("limits: {max_affected: 3}").documents("shop.items", many.into()).start().await;
    app.script(
        "
        PATCH /shop/items/*?filter={qty:5} {qty: 6} => 400 && says max_affected
        GET /shop/items/_size?filter={qty:6}        => 200 && {_size: 0}
        PATCH /shop/items/*?filter={_id:{$lt:3}} {qty: 6} => 200 && says \"modified\":3
        ",
    )
    .await;
}

#[tokio::test]
async fn a_standalone_mongod_names_the_fix_for_what_needs_a_transaction() {
    let app = validated().standalone().collection("shop.notes", json!({})).start().await;
    app.script(
        "
        POST /shop/items {_id: 'c', qty: 1}             => 201
        POST /shop/items {qty: 11}                      => 400
        PUT /shop/items/c {qty: 2}                      => 200
        PATCH /shop/items/a {qty: 2}                    => 501 && says replica set && says --replSet
        PATCH /shop/items/*?filter={qty:1} {qty: 2}     => 501 && says replica set
        DELETE /shop/items/c                            => 204
        GET /shop/items?sort=_id                        => 200 && [{_id: 'a', qty: 1}, {_id: 'b', qty: 9}]

        POST /shop/notes [{_id: 'a'}, {_id: 'b'}]       => 200
        PATCH /shop/notes/a {$inc: {seen: 1}}           => 200
        PATCH /shop/notes/*?filter={seen:1} {seen: 2}   => 200
        DELETE /shop/notes/*?filter={seen:2}            => 200
        PUT /shop/bins {note: 'x'}                      => 201
        PATCH /shop/bins {note: 'z'}                    => 200
        GET /shop/bins/_meta                            => 200 && {_id: '_meta', note: 'z'}
        ",
    )
    .await;
}
