//! `expand` meets the budget before it copies a shared document for each parent.

use serde_json::{Value, json};

use super::*;

const MIB: usize = 1024 * 1024;

fn related(relations: &[(&str, &str, &str)]) -> Value {
    let relation = |(name, kind, target): &(&str, &str, &str)| json!({"rel": name, "type": kind, "role": "OWNING", "target-coll": target, "ref-field": format!("{name}_id")});
    joined(opted_in(), json!({"rels": relations.iter().map(relation).collect::<Value>()}))
}

#[tokio::test]
async fn a_large_document_that_many_parents_share_is_not_copied_for_each() {
    let manual = ("manual", "MANY_TO_ONE", "manuals");
    let relations = [manual, ("guides", "MANY_TO_MANY", "manuals"), ("kit", "MANY_TO_ONE", "kits")];
    let items =
        numbered(1000, |id| json!({"_id": id, "manual_id": 1, "guides_id": [1], "kit_id": id % 20 + 1}));
    let app = shop(related(&relations), items)
        .config("limits: {timeout_ms: 30000}")
        .collection("shop.kits", related(&[manual]))
        .documents("shop.kits", numbered(20, |id| json!({"_id": id, "manual_id": 1})))
        .collection("shop.manuals", opted_in())
        .documents("shop.manuals", json!({"_id": 1, "text": "x".repeat(MIB)}))
        .start()
        .await;
    for expand in ["manual", "guides", "kit.manual"] {
        for over_http in [false, true] {
            // The peak never falls, so each case has a process of its own.
            let node = app.another_node("{}").await;
            let agent = node.admin().agent().await;
            agent.read(ITEMS, "query", json!({"pagesize": 1, "expand": ["kit"]})).await.unwrap();
            let before = node.peak_memory();
            if over_http {
                let reply = node.admin().get("/shop/items?pagesize=1000").query("expand", expand).await;
                assert!(reply.expect(400).text.contains("max_response_bytes"));
            } else {
                let args = json!({"pagesize": 1000, "expand": [expand]});
                refused(agent.read(ITEMS, "query", args).await, "limit_exceeded");
            }
            let growth = (node.peak_memory() - before) / MIB;
            assert!(growth < 64, "`{expand}` took {growth} MiB more (over HTTP: {over_http})");
        }
    }
}

#[tokio::test]
async fn a_page_may_have_as_many_distinct_references_as_parents() {
    let items = numbered(1000, |id| json!({"_id": id, "kit_id": id}));
    let app = shop(related(&[("kit", "MANY_TO_ONE", "kits")]), items)
        .collection("shop.kits", opted_in())
        .documents("shop.kits", numbered(1000, |id| json!({"_id": id})))
        .start()
        .await;
    let page = app.admin().get("/shop/items?pagesize=1000&sort=_id&expand=kit").await.expect(200).json();
    assert_eq!(page, numbered(1000, |id| json!({"_id": id, "kit_id": id, "kit": {"_id": id}})));
}
