//! `expand` follows declared relations.

use serde_json::{Value, json};

use super::*;

fn relation(name: &str, kind: &str, role: &str, target: &str, field: &str) -> Value {
    json!({"rel": name, "type": kind, "role": role, "target-coll": target, "ref-field": field})
}

fn related(relations: Value) -> Value {
    joined(opted_in(), json!({"rels": relations}))
}

fn linked() -> TestAppBuilder {
    let relations = json!([
        relation("supplier", "MANY_TO_ONE", "OWNING", "suppliers", "supplier_id"),
        relation("tags", "MANY_TO_MANY", "OWNING", "tags", "tag_ids"),
        relation("contract", "MANY_TO_ONE", "OWNING", "contracts", "supplier_id"),
        relation("tally", "MANY_TO_ONE", "OWNING", "tallies", "supplier_id"),
        joined(
            relation("manual", "ONE_TO_ONE", "INVERSE", "manuals", "item"),
            json!({"target-db": "library"})
        ),
    ]);
    let items = json!([
        {"_id": 1, "supplier_id": "n", "tag_ids": ["metal", "small"]},
        {"_id": 2, "supplier_id": "s", "tag_ids": []},
        {"_id": 3, "supplier_id": "n"},
        {"_id": 4, "supplier_id": "gone"},
    ]);
    shop(related(relations), items)
        .collection(
            "shop.suppliers",
            related(json!([relation("items", "ONE_TO_MANY", "INVERSE", "items", "supplier_id")])),
        )
        .documents(
            "shop.suppliers",
            json!([{"_id": "n", "site": "north", "bank": 1}, {"_id": "s", "site": "south", "bank": 2}]),
        )
        .collection("shop.tags", opted_in())
        .documents("shop.tags", json!([{"_id": "metal"}, {"_id": "small"}, {"_id": "wood"}]))
        .collection("shop.contracts", json!({}))
        .documents("shop.contracts", json!({"_id": "n"}))
        .collection("shop.tallies", opted_in_with(json!({"actions": ["size"]})))
        .documents("shop.tallies", json!({"_id": "n"}))
        .collection("library.manuals", opted_in())
        .documents("library.manuals", json!({"_id": "m", "item": 1}))
}

fn column(result: &Value, pointer: &str) -> Value {
    result["body"].as_array().unwrap().iter().map(|row| row.pointer(pointer).cloned()).collect()
}

#[tokio::test]
async fn each_kind_of_relation_loads_into_a_field_named_after_it() {
    let app = linked().start().await;
    let agent = app.admin().agent().await;
    let args = json!({"sort": "_id", "expand": ["supplier", "tags", "manual"]});
    let items = agent.read(ITEMS, "query", args.clone()).await.unwrap();
    assert_eq!(column(&items, "/supplier/site"), json!(["north", "south", "north", null]));
    assert_eq!(column(&items, "/tags"), json!([[{"_id": "metal"}, {"_id": "small"}], [], [], []]));
    assert_eq!(column(&items, "/manual"), json!([{"_id": "m", "item": 1}, null, null, null]));
    assert_eq!(agent.describe_and_send(ITEMS, "query", args).await.expect(200).json(), items["body"]);

    let nested = agent
        .read(ITEMS, "get", json!({"id": 2, "keys": {"_id": 1}, "expand": "supplier.items"}))
        .await
        .unwrap();
    assert_eq!(nested["body"]["supplier"]["items"], json!([{"_id": 2, "supplier_id": "s", "tag_ids": []}]));
    assert_eq!(nested["body"].get("supplier_id"), None);
}

#[tokio::test]
async fn only_declared_relations_to_opted_in_targets_expand_within_the_caps() {
    let app = linked().config("limits: {max_expand_breadth: 1}").start().await;
    let agent = app.admin().agent().await;
    let context = agent.context(ITEMS).await.unwrap();
    assert_eq!(
        Vec::from_iter(context["relations"].as_object().unwrap().keys()),
        ["supplier", "tags", "manual"]
    );
    let expand = async |name: &str| agent.read(ITEMS, "get", json!({"id": 1, "expand": [name]})).await;
    assert!(refused(expand("suplier").await, "invalid_argument").mentions("`supplier`"));
    for name in ["contract", "tally", "supplier_id", "restheart.users", "supplier.bank"] {
        refused(expand(name).await, "invalid_argument");
    }
    assert!(expand("supplier.items.tags").await.unwrap_err().mentions("max_expand_depth"));
    let cut = expand("tags").await.unwrap();
    assert_eq!(cut["body"]["tags"], json!([{"_id": "metal"}]));
    assert_hint(&cut, "`tags`");
}

#[tokio::test]
async fn related_documents_obey_the_permissions_of_their_own_collection() {
    let on_suppliers = json!({"roles": ["clerk"], "predicate": "path-prefix('/shop/suppliers') and method(GET)",
        "mongo": {"readFilter": {"site": "@user.site"}, "projectResponse": {"bank": 0}}});
    let app = with_clerk(linked(), "GET", json!({})).permission(on_suppliers).start().await;
    let clerk = app.user("clerk").agent().await;
    let items = clerk.read(ITEMS, "query", json!({"sort": "_id", "expand": ["supplier"]})).await.unwrap();
    let north = json!({"_id": "n", "site": "north"});
    assert_eq!(column(&items, "/supplier"), json!([north, null, north, null]));
    refused(clerk.read(ITEMS, "query", json!({"expand": ["tags"]})).await, "invalid_argument");
    assert_eq!(clerk.context(ITEMS).await.unwrap()["relations"].get("tags"), None);
}

#[tokio::test]
async fn a_page_loads_a_relation_in_one_command() {
    let relations = json!([relation("supplier", "MANY_TO_ONE", "OWNING", "suppliers", "supplier_id")]);
    let app = shop(related(relations), numbered(50, |number| json!({"_id": number, "supplier_id": -number})))
        .collection("shop.suppliers", opted_in())
        .documents("shop.suppliers", numbered(50, |number| json!({"_id": -number})))
        .start()
        .await;
    let agent = app.admin().agent().await;
    let read = async {
        let items = agent.read(ITEMS, "query", json!({"expand": ["supplier"]})).await.unwrap();
        assert_eq!(column(&items, "/supplier/_id"), (-50..0).collect::<Value>());
    };
    assert_eq!(commands_during(&app, "shop.suppliers", read).await.len(), 1);
}
