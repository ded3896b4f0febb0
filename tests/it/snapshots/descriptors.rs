//! What `how_to_call` prints for each action.

use super::{Transcript, shop};

const READS: &str = r#"
    /shop/items query {}
    /shop/items query {"filter": {}}
    /shop/items query {"filter": {"site": "north", "quantity": {"$lt": 10}}}
    /shop/items query {"filter": "{site: 'north'}"}
    /shop/items query {"filter": {"quantity": "3", "added": {"$gte": "2025-01-01"}}}
    /shop/items query {"filter": {"supplier_id": {"$in": ["64b7f0c2a1d3e4f5a6b7c801"]}}}
    /shop/items query {"filter": {"$or": [{"cost": 1.0}, {"quantity": {"$numberLong": "9007199254740993"}}]}}
    /shop/items query {"filter": {"_id": {"$regex": "^a b&c+d/é", "$options": "i"}}}
    /shop/items query {"filter": {"quantiy": 1}}
    /shop/orders query {"filter": {"total": 19.99, "rush": "true"}}
    /shop/items query {"sort": {"quantity": -1, "_id": 1}}
    /shop/items query {"sort": {"quantity": "desc", "site": "ASC"}}
    /shop/items query {"sort": "quantity"}
    /shop/items query {"sort": "-quantity"}
    /shop/items query {"sort": "+site, -quantity"}
    /shop/items query {"sort": "quantity desc"}
    /shop/items query {"sort": "quantity:asc"}
    /shop/items query {"sort": ["site", "-quantity"]}
    /shop/items query {"sort": "{\"quantity\": 1}"}
    /shop/items query {"sort": {}}
    /shop/items query {"keys": {"quantity": 1, "_id": 0}}
    /shop/items query {"keys": {"quantity": true}}
    /shop/items query {"keys": ["site", "size.width"]}
    /shop/items query {"keys": "site,quantity"}
    /shop/items query {"keys": "-cost"}
    /shop/items query {"keys": {"tags": {"$slice": 1}, "twice": {"$multiply": ["$quantity", 2]}}}
    /shop/items query {"page": 2, "pagesize": 10}
    /shop/items query {"page": "2", "pagesize": 10.0}
    /shop/items query {"with_count": true}
    /shop/items query {"with_count": "False", "filter": null}
    /shop/items query {"expand": ["supplier", "supplier.items"]}
    /shop/items query {"expand": "supplier"}
    /shop/items query {"expand": []}
    /shop/items query {"expand": ["supplier"], "with_count": true, "pagesize": 5, "page": 1, "keys": "-cost", "sort": "site", "filter": {"site": "north"}}
    /shop/items query {} | {"transport": "http"}
    /shop/items size {}
    /shop/items size {"filter": {"quantity": {"$gt": "5"}}}
    /shop/items aggregate {"pipeline": []}
    /shop/items aggregate {"pipeline": [{"$match": {"added": {"$lt": "2026-01-01"}}}, {"$group": {"_id": "$site", "n": {"$sum": 1}}}]}
    /shop/items aggregate {"pipeline": "[{$count: 'n'}]"}
    /shop/items get {"id": "bolt", "keys": ["quantity"], "expand": ["supplier"]}
"#;

const IDS: &str = r#"
    /shop/items get {"id": "bolt"}
    /shop/items get {"id": 42}
    /shop/items get {"id": "64b7f0c2a1d3e4f5a6b7c801"}
    /shop/items get {"id": "a/b c?d#é%"}
    /shop/orders get {"id": 1}
    /shop/orders get {"id": "1"}
    /shop/suppliers get {"id": "64b7f0c2a1d3e4f5a6b7c801"}
    /shop/suppliers get {"id": {"$oid": "64b7f0c2a1d3e4f5a6b7c801"}}
    /shop/suppliers get {"id": "ObjectId('64b7f0c2a1d3e4f5a6b7c801')"}
    /shop/rates get {"id": "2025-01-31"}
    /shop/rates get {"id": {"$date": "2025-01-31T00:00:00Z"}}
    /shop/scraps get {"id": "42"}
    /shop/scraps get {"id": -42}
    /shop/scraps get {"id": 1.5}
    /shop/scraps get {"id": {"$numberLong": "9007199254740993"}}
    /shop/scraps get {"id": {"$numberDecimal": "1.5"}}
    /shop/scraps get {"id": "64b7f0c2a1d3e4f5a6b7c801"}
    /shop/scraps get {"id": true}
    /shop/scraps get {"id": {"$minKey": 1}}
    /shop/scraps get {"id": {"$maxKey": 1}}
    /shop/scraps get {"id": "_null"}
    /shop/scraps get {"id": "_size"}
    /shop/scraps get {"id": "*"}
    /shop/scraps get {"id": ".."}
    /shop/scraps get {"id": ""}
    /shop/scraps get {"id": {"$uuid": "00112233-4455-6677-8899-aabbccddeeff"}}
    /shop/scraps get {"id": {"a": 1, "b": 2}}
"#;

const WRITES: &str = r#"
    /shop/items create {"body": {"_id": "file", "site": "north", "quantity": 1}}
    /shop/items create {"body": {"site": "north", "quantity": "2", "added": "2025-02-01", "supplier_id": "64b7f0c2a1d3e4f5a6b7c802"}}
    /shop/items create {"body": [{"site": "north", "quantity": 1}, {"site": "south", "quantity": 2, "cost": 2.0}]}
    /shop/items create {"body": "{site: 'north', quantity: 1}"}
    /shop/orders create {"body": {"_id": {"$numberLong": "4"}, "total": {"$numberDecimal": "1.10"}, "new": null}}
    /shop/items update {"id": "bolt", "body": {"quantity": 5}}
    /shop/items update {"id": "bolt", "body": {"size": {"width": 9}, "tags": []}}
    /shop/items update {"id": "bolt", "body": {"size": {}}}
    /shop/items update {"id": "bolt", "body": {"$set": {"size": {"width": 9}}}}
    /shop/items update {"id": "bolt", "body": {"$inc": {"quantity": "1"}, "$push": {"tags": {"$each": ["a", "b"]}}}}
    /shop/items update {"id": "bolt", "body": {"cost": 1, "$unset": {"tags": ""}, "$currentDate": {"added": true}}}
    /shop/orders update {"id": "2", "body": {"$rename": {"rush": "urgent"}}}
    /shop/items update_many {"filter": {"quantity": {"$lt": "10"}}, "body": {"quantity": 10}}
    /shop/items update_many {"filter": {"site": "north"}, "body": {"$pull": {"tags": {"$in": ["metal"]}}}}
    /shop/items delete {"id": "bolt"}
    /shop/orders delete {"id": "1"}
    /shop/orders delete_many {"filter": {"status": "paid"}}
    /shop/items annotate {"note": "Quantities are in boxes."}
"#;

const STORED: &str = r#"
    /shop/items/_aggrs/totals execute {}
    /shop/items/_aggrs/low execute {"site": "north"}
    /shop/items/_aggrs/low execute {"below": "5", "site": "north", "since": "2025-01-01"}
    /shop/items/_aggrs/low execute {"avars": {"site": "south", "below": 8}}
    /shop/items/_aggrs/low execute {"avars": "{site: 'south'}", "below": 8}
    /shop/items/_aggrs/tagged execute {"tag": "metal"}
    /shop/items/_streams/scarce subscribe {}
    /shop/items/_streams/scarce subscribe {"limit": 3, "site": "north"} | {"transport": "websocket"}
    /shop/items/_streams/scarce subscribe {"avars": {"limit": "3"}} | {"transport": "sse"}
    /shop/items/_streams/scarce poll {}
    /shop/items/_streams/scarce poll {"limit": 3, "site": "north", "wait_seconds": 5, "max_events": 7}
    /graphql/stock execute {"query": "{ lowStock { sku } }"}
    /graphql/stock execute {"query": "query Low($n: Int) { lowStock(below: $n) { sku } }", "variables": {"n": 5}, "operationName": "Low"}
    /graphql/stock execute {"query": "query($n: Int) { lowStock(below: $n) { sku } }", "variables": "{\"n\": 5}"}
"#;

const CONFINED: &str = r#"
    /shop/items query {"filter": {"quantity": 3}}
    /shop/items query {"page": 2}
    /shop/items query {"filter": {"cost": 1}}
    /shop/orders query {"filter": {"status": "paid"}}
    /shop/orders query {}
    /shop/items create {"body": {"site": "south", "quantity": 1}}
    /shop/items update {"id": "saw", "body": {"quantity": 1}}
    /shop/items delete {"id": "bolt"}
    /shop/items/_streams/scarce subscribe {} | {"transport": "sse"}
"#;

#[tokio::test]
async fn descriptors_are_as_recorded() {
    let app = shop().start().await;
    let mut transcript = Transcript::default();
    for (name, user, table) in [
        ("reads", "admin", READS),
        ("ids", "admin", IDS),
        ("writes", "admin", WRITES),
        ("stored_definitions", "admin", STORED),
        ("a_confined_caller", "clerk", CONFINED),
    ] {
        transcript.tools(&app.user(user).agent().await, "how_to_call", table).await;
        transcript.assert_matches(&format!("descriptors_of_{name}"));
    }
}
