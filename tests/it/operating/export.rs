//! `docent export`.

use serde_json::{Value, json};

use super::{EXAMPLE, Folder, changes};
use crate::support::TestApp;

async fn definitions(app: &TestApp) -> Vec<Value> {
    let mut all = Vec::new();
    for ns in ["warehouse._properties", "warehouse._schemas", "restheart.acl", "restheart.gql-apps"] {
        all.extend(app.mongo.find(ns, json!({})).await);
    }
    all.iter_mut().for_each(|stored| drop(stored.as_object_mut().unwrap().shift_remove("_etag")));
    all
}

#[tokio::test]
async fn what_is_exported_applies_to_another_cluster_unchanged() {
    let permission = |id: Value| json!({"_id": id, "roles": ["x"], "predicate": "method(GET)"});
    let typed = json!({"since": {"$date": "2020-01-02T03:04:05Z"}, "ratio": 2.0, "large": {"$numberLong": "9007199254740993"}});
    let source = TestApp::builder()
        .permission(permission(json!({"$oid": "0123456789abcdef01234567"})))
        .permission(permission(json!("../../outside")))
        .permission(permission(json!("_meta")))
        .permission(permission(json!(5)))
        .collection("warehouse.Orders", typed)
        .collection("warehouse.a b/c", json!({"note": "no"}))
        .start()
        .await;
    source.run(&["apply", EXAMPLE, "--json"]).await.json();

    for format in ["yaml", "json"] {
        let folder = Folder::with(&[]);
        let exported = source.run(&["export", folder.path(), "--format", format, "--json"]).await.json();
        let mut files: Vec<String> = exported["written"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["file"].as_str().unwrap().to_lowercase())
            .collect();
        assert!(files.iter().all(|file| file.ends_with(format) && !file.contains("../")), "{files:?}");
        files.sort();
        assert!(files.windows(2).all(|pair| pair[0] != pair[1]), "names differ by more than case: {files:?}");
        assert_eq!(changes(&source.run(&["apply", folder.path(), "--prune", "--json"]).await), [""; 0]);

        let target = TestApp::start().await;
        target.run(&["apply", folder.path(), "--json"]).await.json();
        assert_eq!(definitions(&target).await, definitions(&source).await);
    }
}

#[tokio::test]
async fn a_second_export_touches_only_what_changed() {
    let app = TestApp::builder()
        .collection("shop.same", json!({"note": "a"}))
        .collection("shop.changed", json!({"note": "new"}))
        .documents("shop.bare", json!({"_id": 1}))
        .start()
        .await;
    let folder = Folder::with(&[
        ("databases/shop/same.yaml", "# Kept.\nnote: a\n"),
        ("databases/shop/changed.json", r#"{"note": "old"}"#),
        ("permissions/gone.yaml", "roles: [x]\npredicate: 'true'\n"),
    ]);
    let expected = json!({
        "written": [{"file": "databases/shop/changed.json", "definition": "collection shop/changed"}],
        "unchanged": 1, "stale": ["permissions/gone.yaml"], "removed": [],
    });
    assert_eq!(app.run(&["export", folder.path(), "--json"]).await.json(), expected);
    assert_eq!(folder.read("databases/shop/same.yaml"), "# Kept.\nnote: a\n");
    assert_eq!(folder.read("databases/shop/changed.json"), "{\n  \"note\": \"new\"\n}\n");

    let pruned = app.run(&["export", folder.path(), "--prune", "--json"]).await.json();
    assert_eq!(pruned["removed"], json!(["permissions/gone.yaml"]));
    assert!(!folder.0.path().join("permissions/gone.yaml").exists());

    folder.write("databases/shop/same.yaml", "note: [half an edit");
    let refused = app.run(&["export", folder.path()]).await;
    assert!(!refused.status.success() && refused.stderr.contains("same.yaml:1"), "{refused:?}");
    assert_eq!(folder.read("databases/shop/same.yaml"), "note: [half an edit");
}
