//! `suggest` and `--expose` notice what can be searched.

use bson::binary::Vector;
use mongodb::IndexModel;
use serde_json::json;

use super::*;
use crate::support::Cluster;

fn direction(id: i64) -> Vec<f64> {
    (0..64).map(|at| ((id * 64 + at) as f64).sin()).collect()
}

#[tokio::test]
async fn text_indexes_and_vector_fields_are_noticed() {
    let mongo = Cluster::start(false, false).await;
    let row = |id| json!({"_id": id, "body": format!("ticket{id}"), "embedding": direction(id), "readings": vec![20.5; 96]});
    mongo.insert(NAMESPACE, (0..8).map(row).collect()).await;
    mongo.insert("desk.bare", (0..8).map(row).collect()).await;
    mongo
        .collection(NAMESPACE)
        .create_index(IndexModel::builder().keys(doc! { "body": "text" }).build())
        .await
        .unwrap();
    let app = TestApp::builder().flags(&["--expose", "desk"]).config("key: open").start_on(mongo).await;
    let agent = app.bearer("open").agent().await;
    // Neither has been listed or described yet.
    let nearest =
        agent.read("/desk/bare", "search", json!({"vector": direction(5), "limit": 1})).await.unwrap();
    assert!(ids(&nearest) == [5] && nearest["body"][0].get("embedding").is_none(), "{nearest}");
    assert_eq!(found(&agent, json!({"vector": direction(2), "limit": 1})).await, [2]);
    assert_eq!(found(&agent, json!({"text": "ticket3"})).await, [3]);
    assert_eq!(
        agent.context(TICKETS).await.unwrap()["actions"]["search"]["description"],
        "Best first, by the words in body, and by a `vector` like those in embedding."
    );

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().to_str().unwrap();
    let drafted = app.run(&["suggest", "desk/tickets", "--out", path, "--enable"]).await;
    assert!(drafted.status.success(), "{}", drafted.stderr);
    let file = std::fs::read_to_string(folder.path().join("databases/desk/tickets.yaml")).unwrap();
    for part in ["action: search", "embeddingField: embedding", "look like embeddings: embedding."] {
        assert!(file.contains(part), "{file}");
    }
    assert!(app.run(&["check", path]).await.status.success());
}

#[tokio::test]
async fn a_drafted_schema_lets_docent_fill_the_vector() {
    let app = TestApp::start().await;
    let row = |id: i64| {
        let vector = Vector::Float32(direction(id).into_iter().map(|number| number as f32).collect());
        doc! { "_id": id, "body": "text", "embedding": vector }
    };
    app.mongo.collection(NAMESPACE).insert_many((0..12).map(row)).await.unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().to_str().unwrap();
    for command in [&["suggest", "desk/tickets", "--out", path][..], &["apply", path]] {
        let run = app.run(command).await;
        assert!(run.status.success(), "{}", run.stderr);
    }
    app.another_node("{}")
        .await
        .script(
            "POST /desk/tickets {_id: 20, embedding: [1, 2]}               => 400 && says body
             POST /desk/tickets {_id: 21, body: 'text'}                    => 201
             POST /desk/tickets {_id: 22, body: 'text', embedding: [1, 2]} => 201",
        )
        .await;
}
