//! Each predicate, and which permission wins.

use serde_json::json;

use super::{allow, sites};

/// A predicate, a request that it admits, and one that it denies. Each gets a user of its own.
const CASES: [(&str, &str, &str); 34] = [
    ("method(GET, PATCH)", "GET /shop/items", "DELETE /shop/items/a"),
    ("path('/shop/items/', '/shop')", "GET /shop/items", "GET /shop/items/a"),
    ("path-prefix('/shop/item', '/shop/items/a')", "GET /shop/items/a", "GET /shop/items/b"),
    ("path-prefix(/shop) and equals(${remaining}, '/items/a')", "GET /shop/items/a", "GET /shop/items"),
    ("path-suffix('/_size')", "GET /shop/items/_size", "GET /shop/items"),
    ("path-template('/shop/*')", "GET /shop/items/a", "GET /shop"),
    (
        "path-template('/shop/items/{id}') and equals(@user.item, ${id})",
        "GET /shop/items/a",
        "GET /shop/items/b",
    ),
    ("regex('/items/(.)$') and equals('${1}', a)", "GET /shop/items/a", "GET /shop/items/b"),
    (
        "regex(pattern='/SHOP/[a-z]+', full-match=true, case-sensitive=false)",
        "GET /shop/items",
        "GET /shop/items/a",
    ),
    ("regex(pattern='^[12]$', value=%{q,page})", "GET /shop/items?page=2", "GET /shop/items?page=3"),
    ("equals(%m, GET) and equals(%R, %U, '/shop')", "GET /shop", "GET /shop/items"),
    ("equals(%{i,X-Site}, @user.site)", "GET /shop X-Site:north", "GET /shop X-Site:south"),
    ("equals(%{c,site}, north) and equals(%a, 127.0.0.1)", "GET /shop Cookie:site=north", "GET /shop"),
    ("equals(%u, @request.userName) and equals(@request.collection, items)", "GET /shop/items", "GET /shop"),
    ("equals(@qparams['site'], @user.site)", "GET /shop?site=north", "GET /shop?site=south"),
    (
        "equals(@request.body.site, @user.site)",
        "POST /shop/items {site: 'north'}",
        "POST /shop/items {site: 1}",
    ),
    ("equals(@user.absent, @request.body.absent) or method(GET)", "GET /shop", "POST /shop/items {}"),
    ("contains(value=%q, search={'page=', 'sort='})", "GET /shop?page=1", "GET /shop?pagesize=1"),
    ("exists(%{q,why})", "GET /shop?why=audit", "GET /shop?why="),
    (
        "path-template('/shop/items/{id}') and in(value=${id}, array=@user.items)",
        "GET /shop/items/b",
        "GET /shop/items/s",
    ),
    ("gte(%{q,page}, 2) and lte(%{q,page}, 10)", "GET /shop?page=10", "GET /shop?page=11"),
    ("qparams-contain(page, pagesize)", "GET /shop?page=1&pagesize=1", "GET /shop?page=1"),
    ("qparams-blacklist(filter, sort)", "GET /shop/items?page=1", "GET /shop/items?sort_by=qty"),
    ("qparams-blacklist(filter)", "GET /shop/items", "GET /shop/items?pipeline=[]"),
    ("qparams-whitelist(page)", "GET /shop/items?page=1", "GET /shop/items?page=1&keys={qty:1}"),
    ("qparams-size(1)", "GET /shop/items?sort=qty&sort=site", "GET /shop/items"),
    (
        "bson-request-contains(qty, size.w)",
        "POST /shop/items {qty: 1, 'size.w': 1}",
        "POST /shop/items [{qty: 1, size: {w: 1}}, {qty: 1}]",
    ),
    (
        "bson-request-blacklist(cost)",
        "PATCH /shop/items/a {qty: 1}",
        "PATCH /shop/items/a {$rename: {qty: 'cost'}}",
    ),
    ("bson-request-blacklist(cost)", "GET /shop/items", "PATCH /shop/items/a [{$replaceWith: {}}]"),
    (
        "bson-request-whitelist(qty, size)",
        "PATCH /shop/items/a {$inc: {qty: 1}, 'size.w': 1}",
        "PATCH /shop/items/a {$unset: {cost: 1}}",
    ),
    (
        r#"bson-request-prop-equals(key=status, value='"open"')"#,
        "POST /shop/items {status: 'open'}",
        "POST /shop/items {status: 'shut'}",
    ),
    (
        "bson-request-array-contains(key=tags, values={1, 2})",
        "POST /shop/items {tags: [3, 2, 1]}",
        "POST /shop/items {tags: [1]}",
    ),
    (
        "bson-request-array-is-subset(key=tags, values={1, 2})",
        "POST /shop/items {tags: [2]}",
        "POST /shop/items {tags: [2, 3]}",
    ),
    ("not method(DELETE) and (path[/shop] or false) or path(/)", "GET /shop", "GET /shop/items"),
];

#[tokio::test]
async fn each_predicate_admits_and_denies() {
    let mut builder = sites();
    let mut script = String::new();
    for (index, (predicate, admitted, denied)) in CASES.into_iter().enumerate() {
        let name = format!("user{index}");
        let user = json!({"_id": name, "roles": [name], "site": "north", "item": "a", "items": ["a", "b"]});
        builder = builder.user_document(user).permission(allow(&name, predicate, json!({})));
        let success = if admitted.starts_with("POST") { 201 } else { 200 };
        script += &format!("as {name}\n{admitted} => {success}\n{denied} => 403 && empty\n");
    }
    builder.start().await.script(&script).await;
}

#[tokio::test]
async fn one_permission_wins_by_role_order_then_priority_then_id() {
    let shows = |id: &str, role: &str, priority: Option<i32>, path: &str, item: &str| {
        json!({"_id": id, "roles": [role], "priority": priority, "predicate": format!("path-prefix({path})"),
            "mongo": {"readFilter": {"_id": item}}})
    };
    let app = sites()
        .user("first", &["low", "high"])
        .user("second", &["high", "low"])
        .permission(shows("z", "low", None, "/shop/items", "s"))
        .permission(shows("m", "low", Some(-1), "/shop", "a"))
        .permission(shows("p", "high", Some(9), "/shop/items", "s"))
        .permission(shows("q", "high", Some(9), "/", "b"))
        .permission(shows("r", "high", Some(8), "/shop/items", "a"))
        .permission(shows("open", "$unauthenticated", None, "/shop/items", "s"))
        .start()
        .await;
    app.script(
        "
        as first
        GET /shop/items   => 200 && ids a
        as second
        GET /shop/items   => 200 && ids b
        as nobody
        GET /shop/items   => 200 && ids s
        GET /shop         => 401
        as clerk
        GET /shop/items   => 403
        ",
    )
    .await;
    app.basic("clerk", "wrong").get("/shop/items").await.expect(401);
}

#[tokio::test]
async fn a_request_that_needs_a_flag_passes_over_permissions_without_it() {
    let mut builder = sites().database("shop", json!({})).collection("shop.items", json!({}));
    for flag in ["allowManagementRequests", "allowBulkPatch", "allowBulkDelete", "allowWriteMode"] {
        builder = builder.user(flag, &["clerk", flag]).permission(allow(flag, "true", json!({flag: true})));
    }
    let app = builder.permission(allow("clerk", "true", json!({}))).start().await;
    app.script(
        "
        as clerk
        GET /shop                                     => 200
        POST /shop/items [{_id: 'x'}, {_id: 'y'}]     => 200
        PUT /other                                    => 403
        PATCH /shop {a: 1}                            => 403
        GET /shop/_meta                               => 403
        PUT /shop/bins                                => 403
        PATCH /shop/items {a: 1}                      => 403
        DELETE /shop/items                            => 403
        GET /shop/items/_meta                         => 403
        GET /shop/items/_indexes                      => 403
        PUT /shop/items/_indexes/q {keys: {qty: 1}}   => 403
        GET /shop/_schemas                            => 403
        PATCH /shop/items/*?filter={_id:'x'} {a: 1}   => 403
        DELETE /shop/items/*?filter={_id:'x'}         => 403
        PUT /shop/items/x?wm=update {}                => 403
        POST /shop/items?writeMode=upsert {_id: 'a'}  => 403
        as allowManagementRequests
        PUT /shop/bins                                => 201
        GET /shop/items/_meta                         => 200
        GET /shop/items/_indexes                      => 200
        DELETE /shop/items/*?filter={_id:'x'}         => 403
        as allowBulkPatch
        PATCH /shop/items/*?filter={_id:'x'} {a: 1}   => 200
        DELETE /shop/items/*?filter={_id:'x'}         => 403
        as allowBulkDelete
        DELETE /shop/items/*?filter={_id:'x'}         => 200
        as allowWriteMode
        PUT /shop/items/z?wm=upsert {}                => 201
        ",
    )
    .await;
}

#[tokio::test]
async fn a_broken_permission_grants_nothing_and_a_change_applies_at_once() {
    let app = sites()
        .permission(allow("clerk", "path-prefix('/shop'", json!({})))
        .permission(allow("clerk", "true or\nfalse", json!({})))
        .permission(allow("clerk", "true or less-than(1, 2)", json!({})))
        .permission(allow("clerk", "true", json!({"projectResponse": {"cost": 0, "qty": 1}})))
        .permission(allow("clerk", "true", json!({"readFilter": "north"})))
        .permission(allow("clerk", "true", json!({"readfilter": {"site": "north"}})))
        .start()
        .await;
    app.script(
        "
        as clerk
        GET /shop/items => 403
        as admin
        POST /restheart/acl {roles: ['clerk'], predicate: 'methd(GET)'} => 400 && says method
        POST /restheart/acl {_id: 'read', roles: ['clerk'], predicate: 'method(GET)'} => 201
        as clerk
        GET /shop/items => 200
        as admin
        DELETE /restheart/acl/read => 204
        as clerk
        GET /shop/items => 403
        ",
    )
    .await;
}
