//! `docent embed`.

use serde_json::json;

use super::embedder::Fault;
use super::*;

async fn without_vector(app: &TestApp) -> usize {
    app.mongo.find(NAMESPACE, json!({"vec": null})).await.len()
}

#[tokio::test]
async fn it_fills_in_batches_and_goes_on_where_it_was_stopped() {
    let embedder = StandIn::start().await;
    let app = desk(with_vectors()).config(&embedder.settings(", max_batch: 10")).start().await;
    let bare = (100..135).map(|id| json!({"_id": id, "body": "wifi ".repeat(id - 99)}));
    app.mongo.insert(NAMESPACE, bare.collect()).await;
    embedder.fail_next(&[Fault::Pass, Fault::Hang]);
    let mut running = app.command(&["embed", "desk/tickets"]).spawn().unwrap();
    let mut requests = 0;
    eventually("the second batch is asked for", async || {
        requests += embedder.take_requests().len();
        requests == 2
    })
    .await;
    running.kill().and_then(|()| running.wait()).unwrap();
    assert_eq!(without_vector(&app).await, 25);

    embedder.fail_next(&[Fault::Pass, Fault::Status(403)]);
    let failed = app.run(&["embed", "desk/tickets"]).await;
    assert!(!failed.status.success() && failed.stderr.contains("answered 403"), "{}", failed.stderr);
    embedder.take_requests();
    let done = app.run(&["embed", "desk/tickets"]).await;
    assert!(done.status.success() && done.stderr.contains("vec: 15 of 15"), "{}", done.stderr);
    assert_eq!(done.stdout, "vec: embedded 15 documents.\n");
    let sizes = Vec::from_iter(
        embedder.take_requests().iter().map(|request| request["input"].as_array().unwrap().len()),
    );
    assert_eq!(sizes, [10, 5]);
    for id in 100..135 {
        expect_fresh_vector(&app, id).await;
    }
}

#[tokio::test]
async fn a_refused_text_holds_up_no_other_and_a_mistake_is_named() {
    let embedder = StandIn::start().await;
    let app = embedding_desk(&embedder).collection("desk.plain", json!({})).start().await;
    let bodies =
        [json!("wifi"), json!("poison"), json!(["login", "bill"]), json!(" "), json!(5), json!("toner")];
    app.mongo
        .insert(
            NAMESPACE,
            bodies.iter().zip(100..).map(|(body, id)| json!({"_id": id, "body": body})).collect(),
        )
        .await;
    let run = app.run(&["embed", "desk/tickets", "--json"]).await;
    assert!(!run.status.success() && run.stderr.contains("1 document got no vector"), "{}", run.stderr);
    assert_eq!(run.stdout.trim(), r#"{"vec":{"embedded":3,"refused":1}}"#);
    assert_eq!(stored(&app, 102).await.get("vec"), Some(&vector_of("login bill").into()));
    assert_eq!(without_vector(&app).await, 3);
    for (name, cause) in
        [("desk", "DB/COLL"), ("desk/none", "no collection"), ("desk/plain", "needs `vectorSearch")]
    {
        assert!(app.run(&["embed", name]).await.stderr.contains(cause), "{name}");
    }
}

#[tokio::test]
async fn a_text_that_always_crashes_the_embedder_is_passed_over_but_a_broken_embedder_stops_the_run() {
    let embedder = StandIn::start().await;
    let app = desk(with_vectors()).config(&embedder.settings(", timeout_ms: 1500")).start().await;
    app.mongo.insert(NAMESPACE, json!([{"_id": 100, "body": "crash"}, {"_id": 101, "body": "wifi"}])).await;
    let run = app.run(&["embed", "desk/tickets", "--json"]).await;
    assert_eq!(run.stdout.trim(), r#"{"vec":{"embedded":1,"refused":1}}"#, "{}", run.stderr);
    embedder.fail_always(Fault::Status(500));
    let run = app.run(&["embed", "desk/tickets"]).await;
    assert!(run.stderr.contains("stopped") && run.stderr.contains("answered 500"), "{}", run.stderr);
}

#[tokio::test]
async fn text_in_arrays_within_arrays_is_embedded() {
    let embedder = StandIn::start().await;
    let metadata = json!({"vectorSearch": [{"textField": "replies.lines", "embeddingField": "vec"}]});
    let app = desk(metadata).config(&embedder.settings("")).start().await;
    let rows = json!([
        {"_id": 100, "replies": [{"lines": ["wifi", "router"]}, {"lines": "login"}]},
        {"_id": 101, "replies": [{"lines": "\u{a0}"}]},
    ]);
    app.mongo.insert(NAMESPACE, rows).await;
    let run = app.run(&["embed", "desk/tickets"]).await;
    assert!(run.status.success(), "{}", run.stderr);
    assert_eq!(stored(&app, 100).await.get("vec"), Some(&vector_of("wifi router login").into()));
}

#[tokio::test]
async fn it_goes_on_when_nobody_reads_its_progress() {
    let embedder = StandIn::start().await;
    let app = embedding_desk(&embedder).start().await;
    app.mongo.insert(NAMESPACE, json!([{"_id": 100, "body": "wifi"}])).await;
    let (reader, closed) = std::io::pipe().unwrap();
    drop(reader);
    let mut running = app.command(&["embed", "desk/tickets"]).stderr(closed).spawn().unwrap();
    assert!(tokio::task::spawn_blocking(move || running.wait()).await.unwrap().unwrap().success());
    expect_fresh_vector(&app, 100).await;
}
