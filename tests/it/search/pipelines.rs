//! Search stages, on a MongoDB that has none of them.

use serde_json::json;

use super::*;

async fn run(agent: &Agent, pipeline: Value) -> Value {
    agent.read(TICKETS, "aggregate", json!({"pipeline": pipeline})).await.unwrap()
}

#[tokio::test]
async fn vector_stages_rank_the_callers_rows_and_hand_on_their_score() {
    let embedder = StandIn::start().await;
    let mut metadata = with_vectors();
    let scan = json!({"_$vectorScan": {"path": "vec", "queryVector": {"_$vectorize": {"_$var": "q"}}, "limit": 2, "maxCandidates": 1}});
    metadata["aggrs"] = json!([{"uri": "like", "stages": [{"_$match": {"_id": {"_$ne": 1}}}, scan, {"_$project": {"score": 1}}]}]);
    let listed = json!({"readFilter": {"site": "north"}, "projectResponse": {"body": 1, "vec": 1}});
    let app = with_reader(desk(metadata), "listed", listed).config(&embedder.settings("")).start().await;
    app.script(
        "GET /desk/tickets/_aggrs/like?avars={q:'$x+copier+stuck+paper'} => 200 && ids 2 3 && says \"score\":1.0
         as clerk
         GET /desk/tickets/_aggrs/like?avars={q:'copier+stuck'}          => 200 && ids 3 5",
    )
    .await;

    let clerk = app.user("clerk").agent().await;
    let search = json!({"$vectorSearch": {"index": "any", "path": "vec", "queryVector": vector_of("wifi wifi"), "numCandidates": 9, "limit": 2}});
    let whole = run(&clerk, json!([search])).await;
    assert_eq!(
        whole["body"][0].as_object().unwrap().keys().collect::<Vec<_>>(),
        ["_id", "site", "body", "vec"]
    );
    assert_eq!(ids(&whole), [4, 3]);
    let score = json!({"$meta": "vectorSearchScore"});
    let scored = json!([search, {"$project": {"_id": 0, "body": 1}}, {"$set": {"s": {"$round": [score, 3]}}}, {"$limit": 1}]);
    for user in ["clerk", "listed"] {
        assert_eq!(
            run(&app.user(user).agent().await, scored.clone()).await["body"],
            json!([{"body": "wifi router down", "s": 1.0}])
        );
    }
    assert_eq!(
        ids(&run(&clerk, json!([search, {"$sort": {"_id": 1}}, {"$sort": {"s": score}}])).await),
        [4, 3]
    );
    let by_distance = json!([{"$vectorScan": {"path": "vec", "queryVector": [0, 0, 0, 0, 0, 0.25], "similarity": "euclidean", "limit": 1}}]);
    assert_eq!(ids(&run(&clerk, by_distance.clone()).await), [3]);
    let exported = app
        .user("clerk")
        .get(TICKETS)
        .query("export", "jsonl")
        .query("pipeline", by_distance)
        .await
        .expect(200);
    assert_eq!(exported.json()["_id"], 3);

    let scan = json!({"$vectorScan": {"path": "vec", "queryVector": [1, 0, 0, 0, 0, 0]}});
    for (pipeline, cause) in [
        (json!([{"$limit": 3}, scan]), "can only open"),
        (json!([{"$unionWith": {"coll": "tickets", "pipeline": [scan]}}]), "can only open"),
        (json!([{"$set": {"v": {"$vectorize": "a"}}}]), "can only be the `queryVector`"),
        (json!([{"$match": {"cost": "refund3"}}, scan]), "`cost`"),
        (json!([{"$vectorScan": {"path": "vec", "queryVector": [1]}}]), "1 dimensions"),
        (json!([{"$vectorScan": {"path": "vec", "queryVector": [1], "limt": 1}}]), "Did you mean `limit`"),
        (json!([{"$vectorScan": {"path": "site", "queryVector": {"$vectorize": "a"}}}]), "needs an embedder"),
        (json!([search, {"$group": {"_id": null}}, {"$set": {"s": score}}]), "must be read before `$group`"),
        (json!([{"$unionWith": {"coll": "tickets", "pipeline": [search]}}]), "cannot be kept to the rows"),
    ] {
        let error = clerk.read(TICKETS, "aggregate", json!({"pipeline": pipeline})).await.unwrap_err();
        assert!(error.mentions(cause), "{pipeline}: {error:?}");
    }
}

#[tokio::test]
async fn the_text_index_answers_a_plain_search_stage() {
    let app = desk(json!({"mcp": block()})).start().await;
    let (admin, clerk) = (app.admin().agent().await, app.user("clerk").agent().await);
    let search = |path: Value| json!({"$search": {"text": {"query": "printer jam", "path": path}}});
    let refusal = async |agent: &Agent, stage: Value| {
        agent.read(TICKETS, "aggregate", json!({"pipeline": [stage]})).await.unwrap_err()
    };
    assert!(refusal(&admin, search(json!("body"))).await.mentions("create a text index"));
    index_text(&app, json!({"body": "text"})).await;
    let scored = json!([search(json!("body")), {"$project": {"s": {"$meta": "searchScore"}}}]);
    assert_eq!(run(&clerk, scored).await["body"], json!([{"_id": 5, "s": 0.625}]));
    assert_eq!(ids(&run(&admin, json!([search(json!({"wildcard": "*"})), {"$limit": 2}])).await), [1, 2]);
    assert_eq!(refusal(&clerk, search(json!("cost"))).await.code, "forbidden");
    assert!(
        refusal(&admin, json!({"$search": {"phrase": {"query": "a", "path": "body"}}}))
            .await
            .mentions("wildcard")
    );
}

#[tokio::test]
async fn the_score_reaches_facets_and_joins_and_stays_out_of_whole_rows() {
    let app = desk(with_vectors()).start().await;
    let admin = app.admin().agent().await;
    let search = json!({"$vectorSearch": {"index": "any", "path": "vec", "queryVector": vector_of("password login"), "exact": true, "limit": 1}});
    let score = json!({"$meta": "vectorSearchScore"});
    let facets =
        json!({"$facet": {"a": [{"$project": {"site": 1}}, {"$set": {"s": score}}], "b": [{"$limit": 1}]}});
    let faceted = run(&admin, json!([search, facets])).await;
    assert!(faceted["body"][0]["a"][0]["s"].as_f64().unwrap() > 0.99, "{faceted}");
    let wrapped = run(&admin, json!([search, {"$replaceWith": {"row": "$$ROOT", "s": score}}])).await;
    assert_eq!(wrapped["body"][0]["row"]["_id"], 6);
    let copying = json!([{"$limit": 1}, {"$project": {"s": "$$s", "row": "$$row"}}]);
    let join =
        json!({"from": "tickets", "let": {"s": score, "row": "$$ROOT"}, "pipeline": copying, "as": "other"});
    let joined = run(&admin, json!([search, {"$lookup": join}])).await;
    assert!(joined["body"][0]["other"][0]["s"].as_f64().unwrap() > 0.99, "{joined}");
    let all = format!("{faceted}{wrapped}{joined}");
    assert!(!all.contains("docentScore"), "{all}");
}

#[tokio::test]
async fn a_view_is_scored_exactly_for_a_caller_who_sees_all_of_it() {
    let app = desk(with_vectors()).start().await;
    let view =
        doc! { "create": "southern", "viewOn": "tickets", "pipeline": [{ "$match": { "site": "south" } }] };
    app.mongo.client.database("desk").run_command(view).await.unwrap();
    app.mongo.set_metadata("desk.southern", with_vectors()).await;
    let node = app.another_node("{}").await;
    let search = json!({"$vectorSearch": {"index": "any", "path": "vec", "queryVector": vector_of("login"), "numCandidates": 9, "limit": 1}});
    let best =
        node.admin().agent().await.read("/desk/southern", "aggregate", json!({"pipeline": [search]})).await;
    assert_eq!(ids(&best.unwrap()), [6]);
}
