//! The bodies of failures, through tools and over HTTP, and the odd input that is let through.

use super::{Transcript, shop};

const DISCOVERY: &str = r#"
    {"resource": "/shop/itmes"}
    {"resource": "/shop/payroll"}
    {"resource": "/restheart/users"}
    {"kind": "table"}
    {"limit": "many"}
    {"cursor": "forged"}
    {"search": "items"}
"#;

const DESCRIPTIONS: &str = r#"
    /shop/items query {} | {"transport": "sse"}
    /shop/items/_streams/scarce subscribe {} | {"transport": "http"}
    /shop/items/_streams/scarce subscribe {} | {"transport": "pigeon"}
    /shop/items query {"filter": {"$where": "true"}}
    /shop/items delete_many {"filter": {}}
    /shop/items/_aggrs/low execute {}
"#;

const READS: &str = r#"
    {}
    {"resource": "/shop/items"}
    {"resource": "/shop/items", "action": "query", "filter": {}}
    {"resource": "/shop/items", "action": "query", "arguments": {}}
    /shop/items query []
    /shop/absent query {}
    /shop query {}
    /shop/items find {}
    /shop/items qurey {}
    /shop/items delete {"id": "bolt"}
    /shop/orders aggregate {"pipeline": []}
    /shop/rates size {}
    /shop/items query {"limit": 5}
    /shop/items query {"skip": 5}
    /shop/items query {"fliter": {}}
    /shop/items query {"cursor": "x"}
    /shop/items query {} | {"cursor": "forged"}
    /shop/items query {} | {"dry_run": true}
    /shop/items query {"filter": 5}
    /shop/items query {"filter": "{site:"}
    /shop/items query {"filter": {"added": {"$date": "next tuesday"}}}
    /shop/items query {"filter": {"supplier_id": {"$oid": "short"}}}
    /shop/items query {"filter": {"$where": "true"}}
    /shop/items query {"filter": {"$expr": {"$function": {"body": "function() {}", "args": [], "lang": "js"}}}}
    /shop/items query {"filter": {"site": {"$in": "north"}}}
    /shop/items query {"filter": {"$or": []}}
    /shop/items query {"filter": {"site": {"$regex": "("}}}
    /shop/items query {"filter": {"$text": {"$search": "bolt"}}}
    /shop/items query {"sort": 5}
    /shop/items query {"sort": {"site": "sideways"}}
    /shop/items query {"sort": {"site": 2}}
    /shop/items query {"keys": 5}
    /shop/items query {"keys": {"site": 1, "cost": 0}}
    /shop/items query {"keys": {"size": 1, "size.width": 1}}
    /shop/items query {"page": 0}
    /shop/items query {"page": 1.5}
    /shop/items query {"page": 100000}
    /shop/items query {"pagesize": -1}
    /shop/items query {"pagesize": 100000}
    /shop/items query {"with_count": "perhaps"}
    /shop/items query {"expand": ["suplier"]}
    /shop/items query {"expand": [1]}
    /shop/items query {"expand": ["supplier.items.supplier"]}
    /shop/items get {}
    /shop/items get {"_id": "bolt"}
    /shop/items get {"id": "absent"}
    /shop/items get {"id": ["bolt"]}
    /shop/items get {"id": "bolt", "filter": {}}
    /shop/items get {"id": "bolt"} | {"cursor": "x"}
    /shop/items size {"sort": "site"}
    /shop/items aggregate {}
    /shop/items aggregate {"pipeline": {"$match": {}}}
    /shop/items aggregate {"pipeline": [1]}
    /shop/items aggregate {"pipeline": [{"$match": {}, "$limit": 1}]}
    /shop/items aggregate {"pipeline": [{"$mach": {}}]}
    /shop/items aggregate {"pipeline": [{"$out": "copy"}]}
    /shop/items aggregate {"pipeline": [{"$collStats": {}}]}
    /shop/items aggregate {"pipeline": [{"$facet": {"a": [{"$unionWith": "payroll"}]}}]}
    /shop/items aggregate {"pipeline": [{"$match": {"$where": "true"}}]}
    /shop/items aggregate {"pipeline": [{"$limit": -1}]}
    /shop/items aggregate {"pipeline": [{"$project": {"x": {"$divide": ["$quantity", 0]}}}]}
    /shop/items/_aggrs/joined execute {}
    /shop/items/_aggrs/low query {}
    /shop/items/_aggrs/low execute {}
    /shop/items/_aggrs/low execute {"site": "west"}
    /shop/items/_aggrs/low execute {"site": "north", "below": "few"}
    /shop/items/_aggrs/low execute {"site": "north", "since": "soon"}
    /shop/items/_aggrs/low execute {"site": "north", "belwo": 1}
    /shop/items/_aggrs/low execute {"site": "north", "avars": {"site": "south"}}
    /shop/items/_aggrs/tagged execute {"tag": {"$ne": null}}
    /shop/items/_aggrs/totals execute {"site": "north"}
    /shop/items/_streams/scarce subscribe {}
    /shop/items/_streams/scarce poll {"wait_seconds": 26}
    /shop/items/_streams/scarce poll {"max_events": 0}
    /shop/items/_streams/scarce poll {"limit": "few"}
    /shop/items/_streams/scarce poll {} | {"cursor": "forged"}
    /graphql/stock execute {}
    /graphql/stock execute {"query": "{ lowStock {"}
    /graphql/stock execute {"query": "{ lowStock { skew } }"}
    /graphql/stock execute {"query": "mutation { restock }"}
    /graphql/stock execute {"query": "{ lowStock { sku } }", "variables": 1}
"#;

const WRITES: &str = r#"
    /shop/items query {} | {"dry_run": true}
    /shop/items insert {"body": {}}
    /shop/items create {}
    /shop/items create {"document": {}}
    /shop/items create {"body": 5}
    /shop/items create {"body": []}
    /shop/items create {"body": [1]}
    /shop/items create {"body": {"$set": {"quantity": 1}}}
    /shop/items create {"body": {"site": "north"}}
    /shop/items create {"body": {"site": "west", "quantity": 1}}
    /shop/items create {"body": {"site": "north", "quantity": 1, "colour": "red"}}
    /shop/items create {"body": {"_id": "bolt", "site": "north", "quantity": 1}}
    /shop/items create {"body": [{"site": "north", "quantity": 1}, {"site": "north", "quantity": -1}]}
    /shop/orders create {"body": [{"_id": 9}, {"_id": 1}]}
    /shop/orders create {"body": [{}, {}, {}, {}, {}, {}]}
    /shop/orders create {"body": {"_id": [1]}}
    /shop/orders create {"body": {}, "dry_run": true}
    /shop/orders create {"body": {}} | {"confirm": "yes"}
    /shop/orders create {"body": {}} | {"dry_run": "perhaps"}
    /shop/items update {"id": "bolt"}
    /shop/items update {"id": "bolt", "body": {}}
    /shop/items update {"id": "bolt", "body": [{"$set": {"quantity": 1}}]}
    /shop/items update {"filter": {"site": "north"}, "body": {"quantity": 1}}
    /shop/items update {"id": "absent", "body": {"quantity": 1}}
    /shop/items update {"id": "bolt", "body": {"_id": "screw"}}
    /shop/items update {"id": "bolt", "body": {"quantiy": 1}}
    /shop/items update {"id": "bolt", "body": {"$set": 1}}
    /shop/items update {"id": "bolt", "body": {"$incr": {"quantity": 1}}}
    /shop/items update {"id": "bolt", "body": {"$inc": {"quantity": -9}}}
    /shop/items update {"id": "bolt", "body": {"$inc": {"site": 1}}}
    /shop/items update {"id": "bolt", "body": {"$inc": {"quantity": 1}, "$set": {"quantity": 1}}}
    /shop/items update {"id": "bolt", "body": {"$rename": {"cost": "price"}}}
    /shop/rates update {"id": "2025-01-31", "body": {"source": "guess"}}
    /shop/rates delete {"id": "2025-01-31"}
    /shop/items delete {}
    /shop/items delete {"id": "absent"}
    /shop/items update_many {"body": {"quantity": 1}}
    /shop/items update_many {"filter": {}, "body": {"quantity": 1}}
    /shop/items update_many {"filter": {"site": "north"}, "body": {"quantity": -1}}
    /shop/items update_many {"filter": {"site": "north"}, "body": {"quantity": 1}} | {"confirm": "forged"}
    /shop/items delete_many {"filter": {"$or": [{}]}}
    /shop/items delete_many {"filter": {"$where": "true"}}
    /shop/scraps delete_many {"filter": {"_id": {"$gt": 0}}}
    /shop/items annotate {}
    /shop/items annotate {"note": ""}
    /shop/items annotate {"note": ["a"]}
"#;

const CONFINED_CALLS: &str = r#"
    /shop/suppliers query {}
    /shop/orders query {}
    /shop/orders get {"id": 1}
    /shop/items query {"page": 2}
    /shop/items get {"id": "saw"}
    /shop/items query {"filter": {"cost": {"$gt": 1}}}
    /shop/items query {"filter": {"$expr": {"$gt": ["$quantity", 1]}}}
    /shop/items query {"filter": {"$jsonSchema": {"required": ["cost"]}}}
    /shop/items query {"sort": "cost"}
    /shop/items query {"keys": {"price": "$cost"}}
    /shop/items query {"expand": ["supplier"]}
    /shop/items update {"id": "saw", "body": {"quantity": 1}}
    /shop/items update {"id": "bolt", "body": {"$inc": {"cost": 1}}}
    /shop/items update {"id": "bolt", "body": {"$rename": {"site": "tags"}}}
    /shop/items update_many {"filter": {"cost": 0.5}, "body": {"quantity": 1}}
    /shop/items delete {"id": "bolt"}
    /shop/items delete_many {"filter": {"site": "north"}}
"#;

const REQUESTS: &str = r#"
    GET /absent
    GET /shop/absent
    GET /shop/items/absent
    GET /shop/items/bolt/more
    GET /shop//items
    GET /admin/users
    GET /docent/audit
    GET /shop/_properties
    POST /shop | {}
    POST /shop/items/bolt | {}
    DELETE /shop/items/_size
    GET /shop/items?filter={site:
    GET /shop/items?filter=5
    GET /shop/items?filter={}
    GET /shop/items?filter={$where:'true'}
    GET /shop/items?filter={site:{$in:'north'}}
    GET /shop/items?filter={added:{$date:'soon'}}
    GET /shop/items?sort={site:2}
    GET /shop/items?sort={site
    GET /shop/items?keys=site
    GET /shop/items?keys={site:1,cost:0}
    GET /shop/items?keys={x:{$function:{body:'',args:[],lang:'js'}}}
    GET /shop/items?page=0
    GET /shop/items?page=first
    GET /shop/items?pagesize=100000
    GET /shop/items?cursor=forged
    GET /shop/items?cursor=&page=2
    GET /shop/items?hint=absent
    GET /shop/items?expand=absent
    GET /shop/items?jsonMode=yaml
    GET /shop/items?readConcern=sure
    GET /shop/items?readPreference=any
    GET /shop/items?shardkey=5
    GET /shop/items/bolt?id_type=number
    GET /shop/items/bolt?id_type=oid
    GET /shop/items/bolt?id_type=colour
    GET /shop/items?pipeline={}
    GET /shop/items?pipeline=[{$mach:{}}]
    GET /shop/items?pipeline=[{$out:'copy'}]
    GET /shop/items?pipeline=[{$limit:-1}]
    GET /shop/orders?pipeline=[]
    GET /shop/items/_aggrs/absent
    GET /shop/items/_aggrs/joined
    GET /shop/items/_aggrs/low
    GET /shop/items/_aggrs/low?avars=5
    GET /shop/items/_aggrs/low?avars={site:'west'}
    GET /shop/items/_aggrs/tagged?avars={tag:{$ne:null}}
    GET /shop/items/_streams/absent?poll=0
    GET /shop/items/_streams/scarce
    GET /shop/items/_streams/scarce?poll=26
    GET /shop/items/_streams/scarce?poll=0&cursor=forged
    POST /shop/absent | {}
    POST /shop/items
    POST /shop/items | {"a": 1 "b": 2}
    POST /shop/items | 5
    POST /shop/items | [1]
    POST /shop/items | content-type: text/plain | {}
    POST /shop/items | {"site": "north"}
    POST /shop/items | [{"site": "north", "quantity": 1}, {"site": "west", "quantity": 1}]
    POST /shop/orders | {"$inc": {"n": 1}}
    POST /shop/orders | {"_id": "_meta"}
    POST /shop/orders?wm=merge | {}
    POST /shop/orders?writeConcern=loud | {}
    PUT /shop/items/bolt | {"_id": "nut", "site": "north", "quantity": 1}
    PUT /shop/items/bolt | []
    PATCH /shop/items/absent | {"quantity": 1}
    PATCH /shop/items/bolt | {}
    PATCH /shop/items/bolt | {"quantity": -1}
    PATCH /shop/items/bolt | {"$incr": {"quantity": 1}}
    PATCH /shop/items/bolt | {"$inc": {"site": 1}}
    PATCH /shop/items/bolt | [{"$match": {}}]
    PATCH /shop/items/bolt | [{"$set": {"x": {"$function": {"body": "", "args": [], "lang": "js"}}}}]
    PATCH /shop/items/* | {"quantity": 1}
    PATCH /shop/items/*?filter={site:'north'} | [{"$set": {"quantity": 1}}]
    DELETE /shop/items/*
    DELETE /shop/items/*?filter={}
    POST /shop/items/_notes | {}
    PUT /absent/items
    PUT /shop/a$b
    PATCH /shop/absent | {"a": 1}
    PATCH /shop/orders | {"mcp": {"enabled": true}}
    PATCH /shop/orders | {"mcp.actions": ["qurey"]}
    PATCH /shop/orders | {"aggrs": [{"uri": "a"}]}
    PATCH /shop/orders | {"aggrs": [{"uri": "a", "stages": [{"$mach": {}}]}]}
    PATCH /shop/orders | {"rels": [{"rel": "a"}]}
    PUT /shop/orders/_indexes/a | {}
    PUT /shop/orders/_indexes/a | {"keys": {"status": "sideways"}}
    PUT /shop/orders/_indexes/a | {"keys": {"status": 1}, "ops": {"unique": true}}
    DELETE /shop/orders/_indexes/absent
    DELETE /shop/orders/_indexes/_id_
    POST /restheart/acl | {"roles": ["a"], "predicate": "methd(GET)"}
    GET /restheart/users?filter={password:{$gt:''}}
    GET /graphql/stock
    POST /graphql/absent | {"query": "{ a }"}
    POST /graphql/stock | {}
    POST /graphql/stock | {"query": "{ lowStock { skew } }"}
"#;

const CONFINED_REQUESTS: &str = r#"
    GET /shop/suppliers
    GET /shop/absent
    GET /shop/orders
    GET /shop/items?page=2
    GET /shop/items?cursor=
    GET /shop/items/saw
    GET /shop/items/_meta
    GET /shop/items?filter={cost:1}
    GET /shop/items?filter={$expr:{$gt:['$quantity',1]}}
    GET /shop/items?sort=cost
    GET /shop/items?keys={price:'$cost'}
    GET /shop/items?hint=_id_
    GET /shop/items?expand=supplier
    POST /shop/items | {"_id": "saw", "quantity": 1}
    POST /shop/items?wm=upsert | {"quantity": 1}
    PATCH /shop/items/saw | {"quantity": 1}
    PATCH /shop/items/bolt | {"$mul": {"cost": 2}}
    PATCH /shop/items/bolt | [{"$set": {"quantity": "$cost"}}]
    DELETE /shop/items/bolt
"#;

#[tokio::test]
async fn errors_are_as_recorded() {
    let scraps = (1..=6).map(|id| serde_json::json!({"_id": id})).collect();
    let app = shop().documents("shop.scraps", scraps).start().await;
    let (admin, clerk) = (app.admin().agent().await, app.user("clerk").agent().await);
    let mut transcript = Transcript::default();

    transcript.tools(&admin, "mcp_discover", DISCOVERY).await;
    transcript.tools(&admin, "how_to_call", DESCRIPTIONS).await;
    transcript.tools(&admin, "read_api", READS).await;
    transcript.rpcs(&admin, r#"tools/call {"name": "run_sql", "arguments": {}}"#).await;
    transcript.assert_matches("errors_of_tool_reads");

    transcript.tools(&admin, "call_api", WRITES).await;
    transcript.assert_matches("errors_of_tool_writes");

    transcript.requests(&app.admin(), REQUESTS).await;
    transcript.requests(&app.anonymous(), "GET /shop/items").await;
    transcript.requests(&app.basic("clerk", "wrong"), "GET /shop/items").await;
    transcript.assert_matches("errors_over_http");

    transcript.tools(&clerk, "call_api", CONFINED_CALLS).await;
    transcript.requests(&clerk.caller, CONFINED_REQUESTS).await;
    transcript.assert_matches("errors_of_a_confined_caller");
}
