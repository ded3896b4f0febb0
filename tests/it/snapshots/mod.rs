//! What callers see on the wire, compared with the files in `expected/`.
//!
//! After a deliberate change, run these tests with `INSTA_UPDATE=always` and read the diff.

mod descriptors;
mod discovery;
mod errors;
mod results;
mod transcript;

use serde_json::{Value, json};

use self::transcript::Transcript;
use crate::support::definitions::{block, opted_in};
use crate::support::{TestApp, TestAppBuilder};

/// Every ObjectId that a test chooses starts with this, which tells it from a generated one.
const CHOSEN_ID_PREFIX: &str = "64b7f0c2";
const FASTENERS: &str = "64b7f0c2a1d3e4f5a6b7c801";
const TOOLS: &str = "64b7f0c2a1d3e4f5a6b7c802";

/// A shop with each kind of resource. The clerk is confined to the north's items, and cannot see their cost.
fn shop() -> TestAppBuilder {
    let item = |id: &str, site: &str, quantity: i32, cost: f64, supplier: &str| {
        json!({"_id": id, "site": site, "quantity": quantity, "cost": cost, "supplier_id": {"$oid": supplier},
            "added": {"$date": "2025-01-31T08:00:00Z"}, "tags": ["metal"], "size": {"width": 1, "height": 2}})
    };
    let items = json!([
        item("bolt", "north", 3, 0.5, FASTENERS),
        item("nut", "north", 40, 0.25, FASTENERS),
        item("saw", "south", 7, 9.5, TOOLS),
    ]);
    let suppliers =
        json!([{"_id": {"$oid": FASTENERS}, "name": "Fasteners"}, {"_id": {"$oid": TOOLS}, "name": "Tools"}]);
    let supplies = json!({"rel": "items", "type": "ONE_TO_MANY", "role": "INVERSE", "target-coll": "items",
        "ref-field": "supplier_id"});
    let orders = json!([
        {"_id": 1, "status": "open", "total": {"$numberDecimal": "19.99"}, "rush": true},
        {"_id": 2, "status": "paid", "total": {"$numberDecimal": "5.00"}, "rush": false},
        {"_id": 3, "status": "paid", "total": {"$numberDecimal": "7.50"}, "rush": false},
    ]);
    let rates = json!({"enabled": true, "description": "Daily rates.", "actions": ["query", "get", "update"],
        "writable": ["rate"]});
    TestApp::builder()
        .config(
            "{mcp: {annotations: true}, limits: {calls_per_second: 10000, max_batch: 5, max_affected: 5}}",
        )
        .database("shop", opted_in("A hardware shop."))
        .collection("shop.items", items_metadata())
        .documents("shop.items", items)
        .collection("shop.suppliers", json!({"mcp": block("Who sells to the shop."), "rels": [supplies]}))
        .documents("shop.suppliers", suppliers)
        .collection("shop.orders", opted_in("Customer orders."))
        .documents("shop.orders", orders)
        .collection("shop.rates", json!({"mcp": rates}))
        .documents(
            "shop.rates",
            json!({"_id": {"$date": "2025-01-31T00:00:00Z"}, "rate": 1.5, "source": "bank"}),
        )
        .collection("shop.scraps", opted_in("Anything, under any id."))
        .collection("shop.payroll", json!({}))
        .documents("restheart.gql-apps", graphql_app())
        .user_document(json!({"_id": "clerk", "roles": ["clerk"], "site": "north"}))
        .permission(clerk_permissions())
}

fn items_metadata() -> Value {
    let wrapper = |key: &str| json!({"type": "object", "properties": {key: {}}, "required": [key]});
    json!({
        "mcp": {
            "enabled": true,
            "description": "Stock on hand.",
            "aggregate": true,
            "examples": [
                {"description": "Running out", "args": {"filter": {"quantity": {"_$lt": 10}}, "sort": "quantity"}},
                {"description": "Restock", "action": "update", "args": {"id": "bolt", "body": {"quantity": 50}}},
            ],
        },
        "jsonSchema": {
            "type": "object",
            "required": ["site", "quantity"],
            "properties": {
                "_id": {"type": "string"},
                "site": {"type": "string", "enum": ["north", "south"], "description": "Where it is kept."},
                "quantity": {"type": "integer", "minimum": 0},
                "cost": {"type": "number"},
                "supplier_id": wrapper("_$oid"),
                "added": {"bsonType": "date"},
                "tags": {"type": "array", "items": {"type": "string"}},
                "size": {"type": "object", "properties": {"width": {"type": "integer"}, "height": {"type": "integer"}}},
            },
        },
        "rels": [{"rel": "supplier", "type": "MANY_TO_ONE", "role": "OWNING", "target-coll": "suppliers",
            "ref-field": "supplier_id"}],
        "aggrs": [
            {
                "uri": "low",
                "stages": [
                    {"_$match": {"site": {"_$var": "site"}, "quantity": {"_$lt": {"_$var": ["below", 10]}}}},
                    {"_$ifvar": ["since", {"_$match": {"added": {"_$gte": {"_$var": "since"}}}}]},
                    {"_$sort": {"_id": 1}},
                    {"_$project": {"quantity": 1, "cost": 1}},
                ],
                "mcp": {
                    "enabled": true,
                    "description": "Items that are running out at one site.",
                    "params": {
                        "site": {"type": "string", "enum": ["north", "south"], "description": "The site."},
                        "below": {"type": "integer", "default": 10},
                        "since": {"type": "date"},
                    },
                    "examples": [{"description": "In the north", "args": {"site": "north"}}],
                },
            },
            {
                "uri": "totals",
                "stages": [{"_$group": {"_id": "$site", "units": {"_$sum": "$quantity"}}}, {"_$sort": {"_id": 1}}],
                "mcp": block("Units at each site."),
            },
            {"uri": "tagged", "stages": [{"_$match": {"tags": {"_$var": "tag"}}}], "mcp": block("Items with a tag.")},
            {"uri": "joined", "stages": [{"_$unionWith": "suppliers"}]},
        ],
        "streams": [{
            "uri": "scarce",
            "stages": [{"_$match": {"fullDocument::quantity": {"_$lt": {"_$var": ["limit", 10]}}}}],
            "notify_when": {"fullDocument::site": {"_$var": "site"}},
            "mcp": {"enabled": true, "description": "Writes that leave an item short.", "event_type": "Any write.",
                "params": {"limit": {"type": "integer", "default": 10}}},
        }],
    })
}

fn graphql_app() -> Value {
    json!({
        "_id": "stock",
        "descriptor": {"uri": "stock", "enabled": true, "runAs": "caller"},
        "schema": r#""One product." type Item { sku: ID!, quantity: Int, cost: Float }
            type Query { "Items that are running out." lowStock(below: Int = 10): [Item] }"#,
        "mappings": {
            "Item": {"sku": "_id"},
            "Query": {"lowStock": {"db": "shop", "collection": "items", "sort": {"_id": 1},
                "find": {"quantity": {"$lt": {"$arg": "below"}}}}},
        },
        "mcp": {"enabled": true, "description": "Stock, by GraphQL.",
            "examples": [{"description": "Running out", "args": {"query": "{ lowStock { sku } }"}}]},
    })
}

fn clerk_permissions() -> Value {
    let own_site = json!({"site": "@user.site"});
    json!([
        {
            "_id": "items",
            "roles": ["clerk"],
            "predicate": "path-prefix('/shop/items') and method(GET, POST, PATCH) and qparams-blacklist(page)",
            "mongo": {"readFilter": own_site, "writeFilter": own_site, "mergeRequest": own_site,
                "projectResponse": {"cost": 0}, "allowBulkPatch": true},
        },
        {"_id": "orders", "roles": ["clerk"],
            "predicate": "path('/shop/orders') and method(GET) and qparams-contain(filter)"},
        {"_id": "database", "roles": ["clerk"], "predicate": "path('/shop') and method(GET)"},
        {"_id": "graphql", "roles": ["clerk"], "predicate": "path('/graphql/stock') and method(POST)"},
    ])
}
