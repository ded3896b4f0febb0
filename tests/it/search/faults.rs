//! Embedders that fail.

use serde_json::json;

use super::embedder::{Fault, KEY};
use super::*;

#[tokio::test]
async fn what_may_pass_is_tried_again_and_nothing_else() {
    let embedder = StandIn::start().await;
    let app = desk(with_vectors())
        .config(&embedder.settings(", timeout_ms: 4000"))
        .config("log: {level: trace}")
        .start()
        .await;
    let admin = app.admin().agent().await;
    embedder.fail_next(&[Fault::RetryAfter("0.01"), Fault::Status(503), Fault::Status(429)]);
    assert_eq!(found(&admin, json!({"text": "login", "limit": 1})).await, [6]);
    assert_eq!(embedder.take_requests().len(), 4);

    let entry = |index: usize| json!({"index": index, "embedding": [1, 2, 3, 4, 5, 6]});
    for (fault, cause) in [
        (Fault::Status(401), "answered 401"),
        (Fault::Status(400), "answered 400"),
        (Fault::Status(307), "answered 307"),
        (Fault::RetryAfter("3600"), "answered 429"),
        (Fault::RetryAfter("Fri, 01 Jan 2100 00:00:00 GMT"), "answered 429"),
        (Fault::Body(429, json!({"error": {"code": "insufficient_quota"}})), "quota"),
        (Fault::Body(200, json!({"data": [entry(1)]})), "one vector for each text"),
        (Fault::Body(200, json!({"data": [entry(0), entry(0)]})), "one vector for each text"),
        (Fault::Body(200, json!("<html>")), "one vector for each text"),
        (Fault::Hang, "in time"),
    ] {
        embedder.fail_next(std::slice::from_ref(&fault));
        let error = admin.read(TICKETS, "search", json!({"text": "login"})).await.unwrap_err();
        assert!(
            error.code == "unavailable" && error.mentions(cause) && !error.mentions(KEY),
            "{fault:?}: {error:?}"
        );
        assert_eq!(embedder.take_requests().len(), 1, "{fault:?}");
    }
    assert!(!app.logs().contains(KEY));
}

#[tokio::test]
async fn without_its_embedder_a_search_falls_back_to_words_and_says_so() {
    let embedder = StandIn::start().await;
    let app = embedding_desk(&embedder).start().await;
    index_text(&app, json!({"body": "text"})).await;
    embedder.fail_always(Fault::Status(404));
    let result = app.admin().agent().await.read(TICKETS, "search", json!({"text": "toner"})).await.unwrap();
    assert_eq!(ids(&result), [3]);
    assert!(result["hints"].to_string().contains("was not searched by meaning"), "{result}");
    app.script(
        "GET /desk/tickets?search=toner => 200 && ids 3 && header x-search-hint was not searched by meaning.",
    )
    .await;
}

#[tokio::test]
async fn metadata_chooses_among_embedders_and_names_no_url() {
    let embedder = StandIn::start().await;
    let app = desk(with_vectors())
        .config(
            &embedder
                .settings(", dimensions_field: output_dimension, max_characters: 5")
                .replace(KEY, "wrong"),
        )
        .env("DOCENT_EMBEDDERS_LOCAL_KEY", KEY)
        .start()
        .await;
    app.script(
        "PATCH /desk/tickets {vectorSearch: [{textField: 'body', embeddingField: 'vec', model: 'big', dimensions: 6, url: 'http://127.0.0.1:1'}]} => 200
         GET /desk/tickets?search=login+later&limit=1 => 200 && ids 6
         PATCH /desk/tickets {vectorSearch: [{textField: 'body', embeddingField: 'vec', provider: 'http://127.0.0.1:1'}]} => 200
         GET /desk/tickets?search=login => 400 && says no text index or embedder
         PATCH /desk/tickets {vectorSearch: [{textField: 'body', embeddingField: 'body'}]} => 400 && says a field of its own
         PATCH /desk/tickets {vectorSearch: [{textField: '$body', embeddingField: 'v'}]}   => 400 && says a field's name
         PATCH /desk/tickets {vectorSearch: [{textField: 'body'}]}                         => 400 && says is required",
    )
    .await;
    assert_eq!(
        embedder.take_requests(),
        [json!({"model": "big", "input": ["login"], "output_dimension": 6})]
    );
    let check = app.run(&["check"]).await;
    assert!(format!("{}{}", check.stdout, check.stderr).contains("is not among the settings' `embedders`"));
}

#[tokio::test]
async fn what_a_search_left_out_is_said() {
    let embedder = StandIn::start().await;
    let app = embedding_desk(&embedder).start().await;
    let bare = json!([{"_id": 7, "site": "south", "body": "printer"}]);
    app.mongo.insert(NAMESPACE, bare).await;
    let (admin, clerk) = (app.admin().agent().await, app.user("clerk").agent().await);
    let hints =
        async |agent: &Agent, args| agent.read(TICKETS, "search", args).await.unwrap()["hints"].to_string();
    assert!(hints(&admin, json!({"text": "printer"})).await.contains("no vector of 6 dimensions"));
    assert_eq!(hints(&clerk, json!({"text": "printer"})).await, "null");
    let both = json!({"text": "printer", "vector": vector_of("wifi")});
    assert!(hints(&clerk, both).await.contains("`text` was not used"));

    index_text(&app, json!({"site": 1, "body": "text"})).await;
    assert!(hints(&admin, json!({"text": "printer"})).await.contains("one value for site"));
    assert_eq!(hints(&clerk, json!({"text": "printer"})).await, "null");
}
