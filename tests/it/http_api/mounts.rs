//! Which part of the cluster a path stands for.

use serde_json::json;

use super::shop;

#[tokio::test]
async fn the_longest_mount_wins_and_permissions_see_the_path_as_sent() {
    let mounts = "mounts: [{what: /shop, where: /}, {what: /shop/items, where: /api/stock/},
        {what: '*', where: /api}]";
    let app = shop()
        .config(mounts)
        .user("clerk", &["clerk"])
        .permission(json!({"roles": ["clerk"], "predicate": "path-prefix('/api/stock')"}))
        .start()
        .await;
    app.script(
        "
        GET /                           => 200 && ['items']
        GET /_size                      => 200 && {_size: 1}
        GET /items/a?keys={qty:1}       => 200 && {_id: 'a', qty: 3}
        GET /shop/items                 => 404
        GET /api                        => 200 && ['restheart', 'shop']
        GET /api/shop/items/_size       => 200 && {_size: 4}
        GET /api/docent/keys            => 403
        PUT /bins                       => 201
        GET /api/shop                   => 200 && ['bins', 'items']
        as clerk
        GET /api/stock                  => 200 && ids d c b a
        POST /api/stock {_id: 'e'}      => 201 && header location /api/stock/e
        POST /api/stock [{_id: 'f'}]    => 200 && says /api/stock/f
        GET /items                      => 403
        GET /api/shop/items             => 403
        ",
    )
    .await;
}

#[tokio::test]
async fn a_template_mount_fills_in_the_database_and_leaves_the_rest_unreachable() {
    let app = shop()
        .config("mounts: [{what: '/tenant_{name}/{*}', where: '/t/{name}/{*}'}]")
        .documents("tenant_north.items", json!({"_id": "north"}))
        .start()
        .await;
    app.script(
        "
        GET /t/north/items     => 200 && ids north
        GET /t/south/items     => 404
        GET /shop/items        => 404
        GET /restheart/users   => 404
        ",
    )
    .await;
}

#[tokio::test]
async fn a_tool_call_cannot_name_a_document_by_a_path_that_means_something_else() {
    let app = crate::support::TestApp::builder()
        .config("mounts: [{what: /shop/items, where: /items}, {what: /shop/bins, where: /items/bins}]")
        .collection("shop.items", crate::support::definitions::opted_in("Items."))
        .documents("shop.items", json!([{"_id": "a"}, {"_id": "bins"}]))
        .documents("shop.bins", json!({"_id": 1}))
        .start()
        .await;
    let agent = app.admin().agent().await;
    assert_eq!(agent.read("/items", "get", json!({"id": "a"})).await.unwrap()["body"], json!({"_id": "a"}));
    for action in ["get", "delete"] {
        let refusal = agent.call("/items", action, json!({"id": "bins"})).await.unwrap_err();
        assert!(refusal.mentions("No URL can name"), "{refusal:?}");
    }
}
