//! Stored aggregations: variables and blacklists.

use serde_json::{Value, json};

use super::shop;
use crate::support::TestApp;

async fn shop_with(aggregations: Value, settings: &str) -> TestApp {
    let definitions = aggregations.as_object().unwrap().iter();
    let aggrs: Vec<Value> = definitions.map(|(uri, stages)| json!({"uri": uri, "stages": stages})).collect();
    shop().config(settings).collection("shop.items", json!({"aggrs": aggrs})).start().await
}

#[tokio::test]
async fn variables_are_bound_from_avars_and_by_the_server() {
    let by_id = json!({"$sort": {"_id": 1}});
    let echo = |value: Value| json!([{"$limit": 1}, {"$replaceWith": {"value": value}}]);
    let aggregations = json!({
        "kind": [{"$match": {"kind": {"$var": "kind"}}}, by_id],
        "least": [{"$match": {"qty": {"$gte": {"$var": ["qty", 3]}}}}, by_id],
        "paths": echo(json!([{"$var": "range.from"}, {"$var": "list[1]"}])),
        "maybe": [{"$ifvar": ["kind", {"$match": {"kind": {"$var": "kind"}}}]}, by_id],
        "either": [{"$ifvar": [["p", "q"], {"$match": {"_id": "a"}}, {"$match": {"_id": "b"}}]}],
        "paged": [by_id, {"$skip": {"$var": "@skip"}}, {"$limit": {"$var": "@limit"}}],
        "server": echo(json!([{"$var": "@page"}, {"$var": "@pagesize"}, {"$var": "@user._id"}])),
        "user": echo(json!({"$var": "@user"})),
        "echo": echo(json!({"$var": "value"})),
        "failing": echo(json!({"$divide": ["$qty", 0]})),
    });
    let app = shop_with(aggregations, "{}").await;
    app.script(
        "
        GET /shop/items/_aggrs/kind?avars={kind:'tool'}                 => 200 && ids a c
        GET /shop/items/_aggrs/kind?avars={kind:'tool'}&pagesize=1&filter={qty:9}&sort=-_id => 200 && ids a c
        GET /shop/items/_aggrs/kind?avars={kind:null}                   => 200 && []
        GET /shop/items/_aggrs/kind                                     => 400 && says kind
        GET /shop/items/_aggrs/kind?kind=tool                           => 400
        GET /shop/items/_aggrs/kind?avars=[1]                           => 400 && says avars
        GET /shop/items/_aggrs/least                                    => 200 && ids a
        GET /shop/items/_aggrs/least?avars={qty:2}                      => 200 && ids a c d
        GET /shop/items/_aggrs/paths?avars={range:{from:1},list:[2,3]}  => 200 && [{value: [1, 3]}]
        GET /shop/items/_aggrs/maybe                                    => 200 && ids a b c d
        GET /shop/items/_aggrs/maybe?avars={kind:'part'}                => 200 && ids b d
        GET /shop/items/_aggrs/either?avars={p:1,q:null}                => 200 && ids a
        GET /shop/items/_aggrs/either?avars={p:1}                       => 200 && ids b
        GET /shop/items/_aggrs/paged?page=2&pagesize=3                  => 200 && ids d
        GET /shop/items/_aggrs/server?page=2                            => 200 && [{value: [2, 100, 'admin']}]
        GET /shop/items/_aggrs/user             => 200 && [{value: {_id: 'admin', roles: ['admin']}}]
        GET /shop/items/_aggrs/echo?avars={value:{$date:5}}             => 200 && [{value: {$date: 5}}]
        GET /shop/items/_aggrs/absent                                   => 404
        GET /shop/items/_aggrs/failing                                  => 422
        POST /shop/items/_aggrs/maybe                                   => 405

        # A value is data.
        GET /shop/items/_aggrs/kind?avars={kind:{$ne:null}}             => 400 && says $ne
        GET /shop/items/_aggrs/kind?avars={kind:/./}                    => 400
        GET /shop/items/_aggrs/echo?avars={value:[{deep:{$concat:['$kind']}}]} => 400
        GET /shop/items/_aggrs/echo?avars={value:'$kind'}               => 200 && [{value: '$kind'}]
        GET /shop/items/_aggrs/echo?avars={value:'$$ROOT'}              => 200 && [{value: '$$ROOT'}]
        GET /shop/items/_aggrs/echo?avars={value:{all:['$$ROOT']}}      => 200 && [{value: {all: ['$$ROOT']}}]
        GET /shop/items/_aggrs/echo?avars={value:'@user'}               => 200 && [{value: '@user'}]
        GET /shop/items/_aggrs/server?avars={'@user._id':'x','@user':{_id:'x'},'@page':9}
          => 200 && [{value: [1, 100, 'admin']}]
        ",
    )
    .await;
}

#[tokio::test]
async fn a_declared_variable_is_checked_against_its_type_and_enum() {
    let params = json!({"kind": {"type": "string", "enum": ["tool", "part"]}, "qty": {"type": "integer"}});
    let aggregation = json!({
        "uri": "pick", "stages": [{"$match": {"kind": {"$var": "kind"}, "qty": {"$var": "qty"}}}],
        "mcp": {"enabled": true, "description": "Items of one kind and quantity.", "params": params},
    });
    let app = shop().collection("shop.items", json!({"aggrs": [aggregation]})).start().await;
    app.script(
        "
        GET /shop/items/_aggrs/pick?avars={kind:'tool',qty:2}     => 200 && ids c
        GET /shop/items/_aggrs/pick?avars={kind:'toy',qty:2}      => 400 && says kind && says part
        GET /shop/items/_aggrs/pick?avars={kind:'tool',qty:'2'}   => 400 && says qty && says integer
        GET /shop/items/_aggrs/pick?avars={kind:'tool',qty:2.5}   => 400
        GET /shop/items/_aggrs/pick?avars={kind:['tool'],qty:2}   => 400
        ",
    )
    .await;
}

#[tokio::test]
async fn a_part_of_a_declared_variable_obeys_its_enum_and_default() {
    let params = json!({"ids": {"type": "array", "enum": [["a"], ["b"]], "default": ["a"]}});
    let aggregation = json!({
        "uri": "first", "stages": [{"$match": {"_id": {"$var": "ids[0]"}}}],
        "mcp": {"enabled": true, "description": "The first of some items.", "params": params},
    });
    let app = shop().collection("shop.items", json!({"aggrs": [aggregation]})).start().await;
    app.script(
        "
        GET /shop/items/_aggrs/first                                => 200 && ids a
        GET /shop/items/_aggrs/first?avars={ids:['b']}              => 200 && ids b
        GET /shop/items/_aggrs/first?avars={ids:['c']}              => 400
        GET /shop/items/_aggrs/first?avars={'ids[0]':'c'}           => 400 && says enum
        GET /shop/items/_aggrs/first?avars={ids:['b'],'ids[0]':'c'} => 400 && says enum
        ",
    )
    .await;
}

#[tokio::test]
async fn blacklists_hold_at_any_depth_and_for_root() {
    let function = json!({"$function": {"body": "function() {}", "args": [], "lang": "js"}});
    let lookup = json!({"$lookup": {"from": "items", "pipeline": [], "as": "all"}});
    let aggregations = json!({
        "out": [{"$out": "copy"}],
        "merge": [{"$MERGE": "copy"}],
        "union": [{"$unionWith": "items"}],
        "nested": [{"$facet": {"inner": [lookup]}}],
        "function": [{"$facet": {"inner": [{"$set": {"x": [function]}}]}}],
        "default": [{"$set": {"x": {"$var": ["x", function]}}}],
    });
    let app =
        shop_with(aggregations, "aggregation: {stage_blacklist: [$out, $merge, $lookup, $unionWith]}").await;
    app.script(
        "
        GET /shop/items/_aggrs/out        => 403 && says BLACKLISTED_STAGE && says $out
        GET /shop/items/_aggrs/merge      => 403 && says BLACKLISTED_STAGE
        GET /shop/items/_aggrs/union      => 403 && says $unionWith
        GET /shop/items/_aggrs/nested     => 403 && says $lookup
        GET /shop/items/_aggrs/function   => 403 && says BLACKLISTED_OPERATOR && says $function
        GET /shop/items/_aggrs/default    => 403 && says BLACKLISTED_OPERATOR
        GET /shop                         => 200 && ['items']
        ",
    )
    .await;
}

#[tokio::test]
async fn allowed_stages_still_keep_to_their_database_and_off_reserved_collections() {
    let aggregations = json!({
        "out": [{"$out": "copy"}],
        "join": [{"$match": {"_id": "a"}}, {"$unionWith": {"coll": "items", "pipeline": [{"$match": {"qty": 1}}]}}],
        "away": [{"$out": {"db": "other", "coll": "copy"}}],
        "properties": [{"$unionWith": "_properties"}],
        "chosen": [{"$unionWith": {"coll": {"$var": "name"}}}],
    });
    let app = shop_with(aggregations, "aggregation: {stage_blacklist: []}").await;
    app.script(
        "
        GET /shop/items/_aggrs/out                                => 200 && []
        GET /shop/items/_aggrs/join                               => 200 && ids a b
        GET /shop/items/_aggrs/away                               => 403
        GET /shop/items/_aggrs/properties                         => 403
        GET /shop/items/_aggrs/chosen?avars={name:'_properties'}  => 403
        ",
    )
    .await;
    assert_eq!(app.mongo.find("shop.copy", json!({})).await.len(), 4);
}

#[tokio::test]
async fn a_malformed_definition_fails_alone() {
    let aggrs = json!([
        {"uri": "good", "type": "aggregation-pipeline", "allowDiskUse": true, "stages": [{"$count": "all"}]},
        {"uri": "old", "type": "mapReduce", "map": "function() {}", "reduce": "function() {}"},
    ]);
    let app = shop().collection("shop.items", json!({"aggrs": aggrs})).start().await;
    app.script(
        "
        GET /shop/items/_aggrs/good => 200 && [{all: 4}]
        GET /shop/items/_aggrs/old  => 422
        PUT /shop/bins {aggrs: [{uri: 'x', stages: 'none'}]} => 400 && says stages
        GET /shop/bins              => 404
        ",
    )
    .await;
}

#[tokio::test]
async fn a_variable_cannot_stand_for_the_pipelines_of_a_facet() {
    let app = shop_with(json!({"facets": [{"$facet": {"$var": "x"}}]}), "{}").await;
    app.script("GET /shop/items/_aggrs/facets?avars={x:{a:[]}} => 400 && says cannot be a stage").await;
}
