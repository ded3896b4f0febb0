//! What reads and writes answer, through tools and over HTTP.

use serde_json::json;

use super::{Transcript, shop};

const TOOL_READS: &str = r#"
    /shop/items query {}
    /shop/items query {"filter": {"quantity": {"$lt": "10"}}, "sort": "quantity", "keys": "quantity", "with_count": true}
    /shop/items query {"filter": {"quantiy": 3}}
    /shop/items query {"filter": {"quantity": "many"}}
    /shop/items query {"pagesize": 1, "keys": "site"}
    /shop/items get {"id": "bolt", "expand": ["supplier", "supplier.items"]}
    /shop/items size {"filter": {"added": {"$gte": "2025-01-01"}}}
    /shop/items aggregate {"pipeline": [{"$group": {"_id": "$site", "cost": {"$sum": "$cost"}}}]}
    /shop/orders query {"filter": {"total": 19.99}}
    /shop/items/_aggrs/low execute {"site": "north", "since": "2025-01-01"}
    /shop/items/_aggrs/totals execute {}
    /shop/items/_streams/scarce poll {}
    /graphql/stock execute {"query": "{ lowStock { sku quantity cost } }"}
"#;

const HTTP_READS: &str = r#"
    GET /shop
    GET /shop/_size
    GET /shop/orders/_meta
    GET /shop/items/_indexes
    GET /shop/items?count&pagesize=1&page=2&sort=_id
    GET /shop/items?count=estimated&keys={site:1}
    GET /shop/items?cursor=&pagesize=1&keys={site:1}
    GET /shop/items/_size?filter={site:'north'}
    GET /shop/items/bolt?expand=supplier
    GET /shop/items/bolt?jsonMode=extended
    GET /shop/items/bolt?jsonMode=relaxed
    GET /shop/items?pipeline=[{$count:'n'}]
    GET /shop/items/_aggrs/low?avars={site:'north'}
    GET /shop/items/_streams/scarce?poll=0
    POST /graphql/stock | {"query": "{ lowStock { sku quantity cost } }"}
"#;

/// Each is made as a dry run, then with an idempotency key, and then again with that key.
const TOOL_WRITES: [&str; 10] = [
    r#"/shop/items create {"body": {"_id": "file", "site": "north", "quantity": "2"}}"#,
    r#"/shop/suppliers create {"body": {"name": "Paints", "phone": "1"}}"#,
    r#"/shop/orders create {"body": [{"_id": 4, "status": "open"}, {"_id": 5, "status": "open"}]}"#,
    r#"/shop/items update {"id": "bolt", "body": {"size": {"width": 9}}}"#,
    r#"/shop/items update {"id": "bolt", "body": {"$inc": {"quantity": 1}}}"#,
    r#"/shop/orders update {"id": 1, "body": {"status": "open"}}"#,
    r#"/shop/items delete {"id": "saw"}"#,
    r#"/shop/items annotate {"note": "Quantities are in boxes."}"#,
    r#"/shop/items update_many {"filter": {"site": "north"}, "body": {"$push": {"tags": "counted"}}}"#,
    r#"/shop/orders delete_many {"filter": {"status": "paid"}}"#,
];

const HTTP_WRITES: &str = r#"
    POST /shop/scraps | {"a": 1}
    POST /shop/scraps | {"_id": "a", "b.c": 1}
    POST /shop/scraps | {"_id": 7}
    POST /shop/scraps | {"_id": {"$date": 1000}}
    POST /shop/scraps | {"_id": {"x": 1}}
    POST /shop/scraps | {"_id": "a"}
    POST /shop/scraps?wm=upsert | {"_id": "a", "n": 1}
    POST /shop/scraps?wm=update | {"_id": "absent"}
    POST /shop/scraps | [{"_id": "b", "n": 1}, {"_id": 8, "n": "text"}, {"n": 3}]
    POST /shop/scraps | [{"_id": "b"}, {"_id": "c"}]
    POST /shop/scraps?wm=upsert | [{"_id": "b", "n": 2}, {"_id": "d"}]
    POST /shop/scraps?wm=update | [{"_id": "b", "n": 3}, {"_id": "absent"}]
    POST /shop/scraps | []
    PUT /shop/scraps/a | {"n": 2}
    PUT /shop/scraps/e | {"n": 2}
    PUT /shop/scraps/e?wm=upsert | {"n": 2}
    PUT /shop/scraps/e?wm=insert | {"n": 2}
    PUT /shop/scraps/e?wm=upsert&filter={n:9} | {"n": 2}
    PATCH /shop/scraps/a | {"$inc": {"n": 1}, "m": 1}
    PATCH /shop/scraps/a | [{"$set": {"twice": {"$multiply": ["$n", 2]}}}]
    PATCH /shop/scraps/f?wm=upsert | {"n": 1}
    GET /shop/scraps/a
    PATCH /shop/scraps/*?filter={n:{$gte:2}} | {"big": true}
    PATCH /shop/scraps/*?filter={n:'text'} | {"$inc": {"n": 1}}
    PATCH /shop/scraps/*?filter={n:-1} | {"big": true}
    PATCH /shop/items/*?filter={site:'north'} | {"$inc": {"quantity": 1}}
    DELETE /shop/scraps/*?filter={n:{$gte:3}}
    DELETE /shop/scraps/7?id_type=number
    DELETE /shop/scraps/7?id_type=number
    POST /shop/items/_notes | {"note": "Counted in May."}
    PUT /shop/scraps/e | if-match: 64b7f0c2a1d3e4f5a6b7c8ff | {"n": 3}
    PATCH /shop/scraps/e | if-match: 64b7f0c2a1d3e4f5a6b7c8ff | {"n": 3}
    DELETE /shop/scraps/e | if-match: 64b7f0c2a1d3e4f5a6b7c8ff
    PATCH /shop/scraps/e | if-match: nonsense | {"n": 3}
    PATCH /shop/scraps/e?checkEtag | {"n": 3}
    PATCH /shop/scraps/e | {"n": 3}
"#;

const MANAGEMENT: &str = r#"
    PUT /depot | {"owner": "ann"}
    PUT /depot | {"owner": "bob"}
    PATCH /depot | {"floor": 2}
    GET /depot/_meta
    PUT /depot/_schemas
    POST /depot/_schemas | {"_id": "bin", "properties": {"n": {"type": "integer"}}}
    PUT /depot/bins | {"jsonSchema": {"schemaId": "bin"}}
    PUT /depot/bins/_indexes/by_n | {"keys": {"n": 1}, "ops": {"unique": true}}
    GET /depot/bins/_indexes
    POST /depot/bins | [{"_id": "a", "n": 1}, {"_id": "b", "n": 1}]
    DELETE /depot/bins/_indexes/by_n
    DELETE /depot/bins
    DELETE /depot/bins | if-match: 64b7f0c2a1d3e4f5a6b7c8ff
    DELETE /depot
    PATCH /depot/bins | if-match: 64b7f0c2a1d3e4f5a6b7c8ff | {"floor": 1}
    PATCH /depot/bins | {"floor": 1}
"#;

#[tokio::test]
async fn results_are_as_recorded() {
    let app = shop().start().await;
    let mut transcript = Transcript::default();
    for user in ["admin", "clerk"] {
        transcript.tools(&app.user(user).agent().await, "read_api", TOOL_READS).await;
        transcript.requests(&app.user(user), HTTP_READS).await;
        transcript.assert_matches(&format!("reads_of_{user}"));
    }

    let (admin, agent) = (app.admin(), app.admin().agent().await);
    for (key, write) in TOOL_WRITES.into_iter().enumerate() {
        let mut call =
            async |guards| transcript.tools(&agent, "call_api", &format!("{write} | {guards}")).await;
        call(json!({"dry_run": true})).await;
        let mut guards = json!({"idempotency_key": key.to_string()});
        if let Some(confirm) = call(guards.clone()).await.get("confirm") {
            guards["confirm"] = confirm.clone();
            call(json!({"confirm": confirm, "dry_run": true})).await;
            call(guards.clone()).await;
            call(json!({"confirm": confirm})).await;
        }
        call(guards).await;
    }
    let confined = r#"
        /shop/items create {"body": {"_id": "rasp", "site": "south", "quantity": 1}}
        /shop/items update {"id": "rasp", "body": {"site": "south", "cost": 2}}
        /shop/items update_many {"filter": {"quantity": 99}, "body": {"quantity": 1}}
    "#;
    transcript.tools(&app.user("clerk").agent().await, "call_api", confined).await;
    transcript.requests(&admin, "GET /shop/items?sort=_id").await;
    for record in app.mongo.find("docent.audit", json!({})).await {
        let fields = ["user", "resource", "action", "ids", "outcome", "error"].map(|field| &record[field]);
        transcript.add("audit record", &json!(fields).to_string());
    }
    transcript.assert_matches("writes_through_tools");

    let written = transcript.requests(&admin, HTTP_WRITES).await;
    let etag = written.header("etag").unwrap();
    transcript.requests(&admin, &format!("GET /shop/scraps/e | if-none-match: {etag}")).await;
    transcript.requests(&admin, &format!("DELETE /shop/scraps/e | if-match: {etag}")).await;
    transcript.assert_matches("writes_over_http");

    let changed = transcript.requests(&admin, MANAGEMENT).await;
    let etag = changed.header("etag").unwrap();
    transcript.requests(&admin, &format!("DELETE /depot/bins | if-match: {etag}")).await;
    transcript.assert_matches("management");
}
