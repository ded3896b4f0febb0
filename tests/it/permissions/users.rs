//! The users collection: passwords stay secret, and only root hands out rights.

use serde_json::json;

use super::{allow, sites};
use crate::support::{PASSWORD, TestApp};

#[tokio::test]
async fn a_password_is_hashed_however_it_is_written() {
    let app = TestApp::builder().config("auth: {bcrypt_cost: 4}").user("clerk", &["clerk"]).start().await;
    let admin = app.admin();
    for (index, (user, request)) in [
        ("one", "POST /restheart/users {_id: 'one', password: 'SECRET'}"),
        ("two", "POST /restheart/users [{_id: 'two', password: 'SECRET'}]"),
        ("two", "POST /restheart/users?wm=upsert [{_id: 'two', password: 'SECRET'}]"),
        (
            "form",
            "POST /restheart/users Content-Type:application/x-www-form-urlencoded _id=form&password=SECRET",
        ),
        ("clerk", "PUT /restheart/users/clerk {password: 'SECRET'}"),
        ("clerk", "PATCH /restheart/users/clerk {password: 'SECRET'}"),
        ("clerk", "PATCH /restheart/users/clerk {$set: {password: 'SECRET'}}"),
        ("clerk", "PATCH /restheart/users/*?filter={_id:'clerk'} {$set: {password: 'SECRET'}}"),
        ("new", "PATCH /restheart/users/new?wm=upsert {$setOnInsert: {password: 'SECRET'}}"),
    ]
    .into_iter()
    .enumerate()
    {
        let password = format!("secret{index}");
        let reply = admin.send_line(&request.replace("SECRET", &password)).await;
        assert!(reply.status < 300, "{request}: {reply:?}");
        let stored = app.mongo.find("restheart.users", json!({"_id": user})).await.remove(0);
        assert!(stored["password"].as_str().unwrap().starts_with("$2a$04$"), "{request}: {stored}");
        // Signed in, but without a permission.
        app.basic(user, &password).get("/").await.expect(403);
        app.basic(user, PASSWORD).get("/").await.expect(401);
    }

    let before = app.mongo.find("restheart.users", json!({})).await;
    app.script(
        "
        PATCH /restheart/users/clerk [{$set: {password: 'plain'}}]    => 403
        PATCH /restheart/users/clerk {$rename: {note: 'password'}}    => 403
        PATCH /restheart/users/clerk {$max: {password: 'plain'}}      => 403
        PATCH /restheart/users/clerk {'password.inner': 'plain'}      => 403
        PATCH /restheart/users/clerk {password: 1234}                 => 400
        PUT /restheart/users/x?wm=upsert&filter={password:'plain'} {} => 403
        ",
    )
    .await;
    assert_eq!(app.mongo.find("restheart.users", json!({})).await, before);
}

#[tokio::test]
async fn not_even_root_can_learn_a_password() {
    let aggrs = json!([
        {"uri": "copy", "stages": [{"$project": {"hash": "$password", "all": "$$ROOT"}}]},
        {"uri": "guess", "stages": [{"$match": {"password": {"$gt": ""}}}]},
    ]);
    let joining = json!({"aggrs": [{"uri": "join", "stages": [{"$unionWith": "users"}]}]});
    let app = TestApp::builder()
        .config("aggregation: {stage_blacklist: []}")
        .collection("restheart.users", json!({"aggrs": aggrs}))
        .collection("restheart.other", joining)
        .start()
        .await;
    app.script(
        "
        GET /restheart/users                                        => 200 && [{_id: 'admin', roles: ['admin']}]
        GET /restheart/users/admin?keys={password:1}                => 200 && {_id: 'admin'}
        GET /restheart/users?keys={hash:'$password'}                => 403
        GET /restheart/users?filter={password:/^.2/}                => 403
        GET /restheart/users/_size?filter={$or:[{password:{$gt:''}}]} => 403
        GET /restheart/users?filter={$expr:{$gt:['$password','']}}  => 403
        GET /restheart/users?sort=password                          => 403
        GET /restheart/users/_aggrs/copy                            => 200 && says roles && lacks $2
        GET /restheart/users/_aggrs/guess                           => 200 && []
        GET /restheart/other/_aggrs/join                            => 403
        PATCH /restheart/users/admin {$rename: {password: 'hash'}}  => 403
        PATCH /restheart/users/admin [{$set: {hash: '$password'}}]  => 403
        DELETE /restheart/users/*?filter={password:/^x/}            => 403
        ",
    )
    .await;
}

#[tokio::test]
async fn no_write_by_another_role_raises_any_rights() {
    let every_flag = json!({
        "allowManagementRequests": true, "allowBulkPatch": true, "allowBulkDelete": true, "allowWriteMode": true,
    });
    let app = sites()
        .config("auth: {bcrypt_cost: 4}")
        .user("analyst", &["analyst"])
        .permission(allow("clerk", "path-prefix('/restheart')", every_flag))
        .permission(allow("clerk", "path-prefix('/shop')", json!({"readFilter": {"site": "@user.site"}})))
        .start()
        .await;
    let stored = async || {
        [app.mongo.find("restheart.users", json!({})).await, app.mongo.find("restheart.acl", json!({})).await]
    };
    let before = stored().await;
    app.script(
        r#"
        as clerk
        PATCH /restheart/users/clerk {roles: ['admin']}                       => 403
        PATCH /restheart/users/clerk {$push: {roles: 'analyst'}}              => 403
        PATCH /restheart/users/clerk {'roles.0': 'admin'}                     => 403
        PATCH /restheart/users/clerk {$rename: {wish: 'roles'}}               => 403
        PATCH /restheart/users/clerk [{$set: {roles: ['admin']}}]             => 403
        PATCH /restheart/users/*?filter={_id:'clerk'} {$addToSet: {roles: 'admin'}} => 403
        PATCH /restheart/users/clerk {site: 'south'}                          => 403
        PUT /restheart/users/clerk {roles: ['admin']}                         => 403
        POST /restheart/users {_id: 'x', password: 'p', roles: ['analyst']}   => 403
        POST /restheart/users [{_id: 'x', 'roles.0': 'admin'}]                => 403
        PATCH /restheart/users/x?wm=upsert&filter={roles:['admin']} {note: 1} => 403
        PATCH /restheart/users/x?wm=insert&filter={roles:['admin']} {note: 1} => 403
        PATCH /restheart/users/analyst {password: 'mine now'}                 => 403
        PATCH /restheart/users/*?filter={_id:'admin'} {password: 'mine now'}  => 403
        PATCH /restheart/users/admin {note: 1}                                => 404
        DELETE /restheart/users/admin                                         => 404
        DELETE /restheart/users/*?filter={_id:'admin'}                        => 200 && says "deleted":0
        POST /restheart/acl {roles: ['clerk'], predicate: 'true'}             => 403
        DELETE /restheart/acl/*?filter={roles:'clerk'}                        => 403
        PATCH /restheart/users {aggrs: []}                                    => 403
        DELETE /restheart/users                                               => 403
        DELETE /restheart                                                     => 403
        "#,
    )
    .await;
    assert_eq!(stored().await, before);

    app.script(
        "
        as clerk
        POST /restheart/users {_id: 'guest', password: 'p'}       => 201
        PATCH /restheart/users/clerk {password: 'a new one'}      => 200
        GET /shop/items                                           => 401
        as admin
        PATCH /restheart/users/analyst {roles: ['admin']}         => 200
        as analyst
        GET /shop/items                                           => 200
        ",
    )
    .await;
    app.basic("clerk", "a new one").get("/shop/items").await.expect(200);
}

#[tokio::test]
async fn sign_up_gets_the_roles_that_the_permission_merges() {
    let sign_up = |role: &str| json!({"mergeRequest": {"roles": [role]}});
    let app = sites()
        .config("auth: {bcrypt_cost: 4}")
        .permission(allow("$unauthenticated", "path('/restheart/users') and method(POST)", sign_up("guest")))
        .permission(allow("clerk", "path('/restheart/users')", sign_up("admin")))
        .start()
        .await;
    app.script(
        "
        as nobody
        POST /restheart/users {_id: 'visitor', password: 'p', roles: ['admin']} => 201
        as clerk
        POST /restheart/users {_id: 'second', password: 'p'}                    => 403
        as admin
        GET /restheart/users/visitor => 200 && {_id: 'visitor', roles: ['guest']}
        ",
    )
    .await;
}

#[tokio::test]
async fn a_new_cluster_takes_its_first_permission_without_any_setup() {
    let builder = TestApp::builder().without_users().config("auth: {bcrypt_cost: 4}");
    let app = builder.env("DOCENT_ADMIN_PASSWORD", PASSWORD).start().await;
    app.script("POST /restheart/acl {roles: ['clerk'], predicate: 'method(GET)'} => 201").await;
}

#[tokio::test]
async fn only_root_sets_a_user_field_by_which_a_definition_chooses_rows() {
    let mine = |field: &str| json!([{"uri": "mine", "stages": [{"$match": {"site": {"$var": field}}}]}]);
    let find = json!({"db": "shop", "collection": "items", "find": {"site": {"$arg": "@user.org.region"}}});
    let graphql = json!({
        "_id": "stock", "descriptor": {"name": "stock", "uri": "stock", "enabled": true},
        "schema": "type Query { items: [Item] } type Item { name: String }",
        "mappings": {"Query": {"items": find}},
    });
    let app = sites()
        .collection("shop.items", json!({"aggrs": mine("@user.team"), "streams": mine("@user.desk")}))
        .documents("restheart.gql-apps", graphql)
        .permission(allow("clerk", "path-prefix('/restheart/users')", json!({})))
        .start()
        .await;
    app.script(
        "
        as clerk
        PATCH /restheart/users/clerk {team: 'south'}                => 403 && says team
        PATCH /restheart/users/clerk {desk: 'south'}                => 403 && says desk
        PATCH /restheart/users/clerk {org: {region: 'south'}}       => 403 && says org.region
        POST /restheart/users {_id: 'x', org: [{region: 'south'}]}  => 403
        POST /restheart/users {_id: 'x', team: []}                  => 403
        POST /restheart/users {_id: 'x', roles: []}                 => 201
        PATCH /restheart/users/clerk {nickname: 'c'}                => 200
        ",
    )
    .await;
}
