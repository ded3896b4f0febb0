//! Clients' sessions and transactions.

use http::Method;
use serde_json::json;

use super::shop;
use crate::support::definitions::may_write;
use crate::support::{Caller, TestAppBuilder, eventually};

fn with_clerk(rules: serde_json::Value) -> TestAppBuilder {
    let permission =
        json!({"_id": "shop", "roles": ["clerk"], "predicate": "path-prefix('/shop')", "mongo": rules});
    shop().user("clerk", &["clerk"]).permission(json!([permission, may_write("clerk", "/_sessions")]))
}

async fn open(caller: &Caller) -> String {
    let reply = caller.request(Method::POST, "/_sessions").await.expect(201);
    reply.header("location").unwrap().rsplit('/').next().unwrap().to_owned()
}

/// A new session, with transaction 1 in progress.
async fn begin(caller: &Caller) -> String {
    let sid = open(caller).await;
    caller.request(Method::POST, &format!("/_sessions/{sid}/_txns")).await.expect(201);
    sid
}

#[tokio::test]
async fn a_transaction_is_seen_only_from_inside_until_it_commits() {
    let app = shop()
        .collection("shop.items", json!({"aggrs": [{"uri": "n", "stages": [{"_$count": "n"}]}]}))
        .start()
        .await;
    let sid = open(&app.admin()).await;
    let (txns, one, two) =
        (format!("/_sessions/{sid}/_txns"), format!("sid={sid}&txn=1"), format!("sid={sid}&txn=2"));
    app.script(&format!(
        "GET {txns}                                            => 200 && {{currentTxn: null}}
         POST {txns}                                           => 201 && header location {txns}/1
         POST {txns}                                           => 304
         POST /shop/items?{one} [{{_id: 'e'}}, {{_id: 'f'}}]   => 200
         PATCH /shop/items/a?{one} {{qty: 9}}                  => 200
         DELETE /shop/items/*?{one}&filter={{_id:'b'}}         => 200
         DELETE /shop/items/nope?{one}                         => 404
         GET /shop/items?{one}&count                           => 200 && ids f e d c a && header x-total-count 5
         GET /shop/items/a?{one}&keys={{qty:1}}                => 200 && {{_id: a, qty: 9}}
         GET /shop/items/_size?{one}                           => 200 && {{_size: 5}}
         GET /shop/items/_aggrs/n?{one}                        => 200 && [{{n: 5}}]
         GET /shop/items?sid={sid}                             => 200 && ids d c b a
         GET /shop/items?{two}                                 => 400 && says The given transaction is not in-progress
         GET {txns}                                            => 200 && {{currentTxn: {{id: 1, status: IN}}}}
         PATCH {txns}/1                                        => 200
         GET {txns}                                            => 200 && says COMMITTED
         PATCH {txns}/1                                        => 400
         GET /shop/items                                       => 200 && ids f e d c a
         POST {txns}                                           => 201 && header location /2
         DELETE /shop/items/a?{two}                            => 204
         DELETE {txns}/2                                       => 204
         GET {txns}                                            => 200 && says ABORTED
         DELETE /shop/items/a?txn=2                            => 400 && says sid
         DELETE /shop/items/a?sid=1&txn=2                      => 400 && says UUID
         DELETE /_sessions/{sid}                               => 200
         GET {txns}                                            => 400 && says no such session
         GET /shop/items/a                                     => 200"
    ))
    .await;
}

#[tokio::test]
async fn a_clash_or_a_failed_write_aborts_the_transaction() {
    let app = shop().start().await;
    let (first, second, third) =
        (begin(&app.admin()).await, begin(&app.admin()).await, begin(&app.admin()).await);
    app.script(&format!(
        "PATCH /shop/items/a?sid={first}&txn=1 {{qty: 7}}     => 200
         PATCH /shop/items/b?sid={second}&txn=1 {{qty: 8}}    => 200
         PATCH /shop/items/a?sid={second}&txn=1 {{qty: 8}}    => 409 && says Write conflict inside transaction
         PATCH /_sessions/{second}/_txns/1                    => 400
         POST /shop/items?sid={third}&txn=1 [{{_id: 'e'}}, {{_id: 'c'}}] => 409 && says aborted
         PATCH /_sessions/{third}/_txns/1                     => 400
         PATCH /_sessions/{first}/_txns/1                     => 200
         GET /shop/items?filter={{qty:{{$nin:[1,2]}}}}&keys={{qty:1}} => 200 && [{{_id: a, qty: 7}}]"
    ))
    .await;
}

#[tokio::test]
async fn a_request_that_is_refused_before_it_joins_aborts_the_transaction_too() {
    let app = with_clerk(json!({})).start().await;
    for (user, refused, answer) in [
        ("clerk", "DELETE /shop/items/*?IN&filter={qty:1}", "403"),
        ("clerk", "POST /shop/items?IN {_id:", "400 && says aborted"),
        ("clerk", "GET /shop/items?IN&filter={", "400 && says aborted"),
        ("admin", "PUT /shop/other?IN", "400 && says cannot join"),
    ] {
        let sid = begin(&app.user(user)).await;
        let joined = format!("sid={sid}&txn=1");
        app.script(&format!(
            "as {user}
             POST /shop/items?{joined} {{_id: 'e'}} => 201
             {} => {answer}
             GET /_sessions/{sid}/_txns => 200 && says ABORTED
             PATCH /_sessions/{sid}/_txns/1 => 400
             GET /shop/items/e => 404",
            refused.replace("IN", &joined)
        ))
        .await;
    }
}

#[tokio::test]
async fn a_session_is_its_users_and_its_nodes_and_permissions_hold_inside_it() {
    let tools = json!({"kind": "tool"});
    let app = with_clerk(json!({"readFilter": tools, "writeFilter": tools, "projectResponse": {"qty": 0}}))
        .start()
        .await;
    let sid = begin(&app.user("clerk")).await;
    app.script(&format!(
        "GET /shop/items?sid={sid}&txn=1                      => 400 && says no such session
         PATCH /_sessions/{sid}/_txns/1                       => 400
         as nobody
         POST /_sessions                                      => 401
         as clerk
         GET /shop/items?sid={sid}&txn=1                      => 200 && ids c a && lacks qty
         DELETE /shop/items/b?sid={sid}&txn=1                 => 404
         PATCH /_sessions/{sid}/_txns/1                       => 200"
    ))
    .await;
    let other = app.another_node("{}").await;
    other.script(&format!("as clerk\nGET /_sessions/{sid}/_txns => 400 && says another node")).await;
}

#[tokio::test]
async fn constraints_are_checked_at_the_commit() {
    let rule = json!({"name": "stocked", "stages": [{"_$match": {"qty": {"_$lt": 0}}}]});
    let app = shop().collection("shop.items", json!({"constraints": [rule]})).start().await;
    let (mended, broken) = (begin(&app.admin()).await, begin(&app.admin()).await);
    app.script(&format!(
        "PATCH /shop/items/a?sid={mended}&txn=1 {{qty: -1}}   => 200
         PATCH /shop/items/a?sid={mended}&txn=1 {{qty: 0}}    => 200
         PATCH /_sessions/{mended}/_txns/1                    => 200
         PATCH /shop/items/b?sid={broken}&txn=1 {{qty: -1}}   => 200
         PATCH /_sessions/{broken}/_txns/1                    => 409 && says stocked
         GET /shop/items?filter={{qty:{{$lte:0}}}}            => 200 && ids a"
    ))
    .await;
}

#[tokio::test]
async fn sessions_are_capped_and_expire() {
    let app = with_clerk(json!({})).config("limits: {max_client_sessions_per_user: 2}").start().await;
    let (clerk, idle) = (app.user("clerk"), open(&app.user("clerk")).await);
    begin(&clerk).await;
    begin(&clerk).await;
    app.script(&format!(
        "POST /_sessions => 201
         as clerk
         GET /_sessions/{idle}/_txns => 400
         POST /_sessions => 429 && says max_client_sessions_per_user"
    ))
    .await;

    let brief = app.another_node("limits: {timeout_ms: 2000}").await;
    let sid = begin(&brief.admin()).await;
    let txns = format!("/_sessions/{sid}/_txns");
    eventually("the transaction ends", async || brief.admin().get(&txns).await.text.contains("ABORTED"))
        .await;
    let briefer = app.another_node("limits: {client_session_seconds: 1}").await;
    let sid = open(&briefer.admin()).await;
    tokio::time::sleep(std::time::Duration::from_millis(1100)).await;
    briefer.script(&format!("GET /_sessions/{sid}/_txns => 400 && says expired")).await;
}

#[tokio::test]
async fn a_standalone_has_sessions_and_no_transactions() {
    let app = shop().standalone().start().await;
    let sid = open(&app.admin()).await;
    app.script(&format!(
        "GET /shop/items/a?sid={sid} => 200
         POST /_sessions/{sid}/_txns => 405 && says replica set"
    ))
    .await;
}

#[tokio::test]
async fn a_later_user_of_the_same_name_does_not_get_the_session() {
    let app = with_clerk(json!({})).start().await;
    let sid = begin(&app.user("clerk")).await;
    app.admin().delete("/restheart/users/clerk").await.expect(204);
    let again = json!({"_id": "clerk", "roles": ["clerk"], "password": crate::support::PASSWORD});
    app.admin().post("/restheart/users", again).await.expect(201);
    app.script(&format!("as clerk\nPATCH /_sessions/{sid}/_txns/1 => 400 && says no such session")).await;
}
