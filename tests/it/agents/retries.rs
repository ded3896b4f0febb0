//! A write that is sent again is stored once.

use bson::doc;
use futures::future::join_all;
use serde_json::{Value, json};

use super::*;

fn key(key: &str) -> Value {
    json!({"idempotency_key": key})
}

fn counter() -> TestAppBuilder {
    shop(opted_in(), json!({"_id": 1, "quantity": 0}))
}

#[tokio::test]
async fn a_repeated_idempotency_key_returns_the_first_result_and_writes_nothing() {
    let app = counter().user("operator", &["admin"]).start().await;
    let (agent, create) = (app.admin().agent().await, json!({"body": {"quantity": 7}}));
    call_with(&agent, "create", &create, joined(key("new"), json!({"dry_run": true}))).await.unwrap();
    let first = call_with(&agent, "create", &create, key("new")).await.unwrap();
    let again = call_with(&agent, "create", &create, key("new")).await.unwrap();
    assert_eq!((&again["status"], &again["body"]), (&json!(201), &first["body"]));
    refused(call_with(&agent, "create", &json!({"body": {"quantity": 8}}), key("new")).await, "conflict");
    assert_eq!(stored(&app).await.len(), 2);
    call_with(&app.user("operator").agent().await, "create", &create, key("new")).await.unwrap();
    assert_eq!(stored(&app).await.len(), 3, "each user has keys of their own");

    let sevens = json!({"filter": {"quantity": 7}});
    let confirm = call_with(&agent, "delete_many", &sevens, key("clear")).await.unwrap()["confirm"].clone();
    for _ in 0..2 {
        let deleted =
            call_with(&agent, "delete_many", &sevens, joined(key("clear"), json!({"confirm": confirm})))
                .await;
        assert_eq!(deleted.unwrap()["body"], json!({"deleted": 2}));
    }
    refused(call_with(&agent, "delete", &json!({"id": 5}), key("late")).await, "not_found");
    app.mongo.insert(STORED, json!({"_id": 5})).await;
    call_with(&agent, "delete", &json!({"id": 5}), key("late"))
        .await
        .expect("a failure does not use up its key");
}

#[tokio::test]
async fn calls_that_race_with_one_key_write_once() {
    let app = counter().start().await;
    let node = app.another_node("{}").await;
    let agents = [app.admin().agent().await, node.admin().agent().await];
    let writes = [
        ("create", json!({"body": {"quantity": 7}})),
        ("create", json!({"body": [{"_id": 2}, {"_id": 3}]})),
        ("update", json!({"id": 1, "body": {"$inc": {"quantity": 1}}})),
        ("delete", json!({"id": 3})),
    ];
    for (action, args) in writes {
        let racing = agents
            .iter()
            .cycle()
            .take(8)
            .map(|agent| call_with(agent, action, &args, key(&args.to_string())));
        let bodies: Vec<Value> =
            join_all(racing).await.into_iter().map(|result| result.unwrap()["body"].clone()).collect();
        assert!(bodies.iter().all(|body| *body == bodies[0]), "{bodies:?}");
    }
    let quantities: Value = stored(&app).await.iter().map(|item| item["quantity"].clone()).collect();
    assert_eq!(quantities, json!([1, null, 7]));
}

#[tokio::test]
async fn a_commit_whose_answer_is_lost_is_reported_as_the_one_write_that_it_was() {
    let app = counter().start().await;
    let agent = app.admin().agent().await;
    let faults = [
        doc! { "failCommands": ["commitTransaction"], "closeConnection": true },
        doc! { "failCommands": ["commitTransaction"], "writeConcernError": { "code": 64, "errmsg": "not replicated" } },
        doc! { "failCommands": ["findAndModify"], "errorCode": 112, "errorLabels": ["TransientTransactionError"] },
    ];
    for (earlier, fault) in faults.into_iter().enumerate() {
        app.mongo
            .admin_command(
                doc! { "configureFailPoint": "failCommand", "mode": { "times": 2 }, "data": fault },
            )
            .await;
        agent.call(ITEMS, "update", json!({"id": 1, "body": {"$inc": {"quantity": 1}}})).await.unwrap();
        assert_eq!(stored(&app).await[0]["quantity"], earlier + 1);
    }
    assert_eq!(app.mongo.find("docent.audit", json!({"outcome": "committed"})).await.len(), 3);
}
