//! Only the operators in MongoDB's manual may be used, wherever a caller can write one.

use serde_json::{Value, json};

use crate::support::definitions::block;
use crate::support::{Agent, Reply, TestApp, TestAppBuilder};

const ITEMS: &str = "/shop/items";

/// Harmless expressions that MongoDB knows and its manual does not.
fn undocumented_expressions() -> [(&'static str, Value); 2] {
    let script = json!({"this": "$$ROOT", "eval": "function() { emit(1, 6 * 7) }"});
    [("$_internalJsEmit", json!({"$_internalJsEmit": script})), ("$const", json!({"$const": 42}))]
}

/// Filters, each with the undocumented operator that it holds.
fn undocumented_filters() -> Vec<(&'static str, Value)> {
    let length = json!({"$_internalSchemaMinLength": 1});
    let mut filters = vec![
        ("$_internalSchemaMinProperties", json!({"$_internalSchemaMinProperties": 0})),
        (
            "$_internalSchemaMinProperties",
            json!({"$or": [{"n": 1}, {"$nor": [{"$_internalSchemaMinProperties": 0}]}]}),
        ),
        ("$_internalExprEq", json!({"n": {"$gt": 0, "$_internalExprEq": 1}})),
        ("$_internalSchemaMinLength", json!({"name": {"$not": length}})),
        ("$_internalSchemaMinLength", json!({"tags": {"$elemMatch": length}})),
        ("$_internalSchemaMinLength", json!({"lines": {"$elemMatch": {"sku": length}}})),
        ("$_internalSchemaMinLength", json!({"lines": {"$all": [{"$elemMatch": {"sku": length}}]}})),
    ];
    for (name, expression) in undocumented_expressions() {
        filters.push((name, json!({"$expr": expression})));
        filters.push((name, json!({"$and": [{"$expr": {"$ne": [{"a": [expression]}, 0]}}]})));
    }
    filters
}

/// Stages that an ad-hoc pipeline may use, each with the undocumented operator that it holds.
fn undocumented_stages() -> Vec<(&'static str, Value)> {
    let reduce = json!({"data": {"k": 1, "v": 1}, "eval": "function() { return 6 * 7 }"});
    let mut stages = vec![
        ("$_internalInhibitOptimization", json!({"$_internalInhibitOptimization": {}})),
        ("$_internalJsReduce", json!({"$group": {"_id": 1, "x": {"$_internalJsReduce": reduce}}})),
        (
            "$_internalJsReduce",
            json!({"$bucketAuto": {"groupBy": "$n", "buckets": 1, "output": {"x": {"$_internalJsReduce": reduce}}}}),
        ),
        (
            "$_internalJsReduce",
            json!({"$setWindowFields": {"output": {"x": {"$_internalJsReduce": reduce}}}}),
        ),
        ("$_internalSchemaMinProperties", json!({"$match": {"$_internalSchemaMinProperties": 0}})),
    ];
    for (name, expression) in undocumented_expressions() {
        let holders = [
            json!({"$project": {"a": {"b": expression}}}),
            json!({"$set": {"x": {"$let": {"vars": {"v": expression}, "in": "$$v"}}}}),
            json!({"$addFields": {"x": {"$switch": {"branches": [{"case": true, "then": expression}]}}}}),
            json!({"$set": {"x": {"$getField": {"field": "a", "input": {"a": expression}}}}}),
            json!({"$match": {"$expr": expression}}),
            json!({"$group": {"_id": expression}}),
            json!({"$group": {"_id": 1, "x": {"$top": {"sortBy": {"n": 1}, "output": expression}}}}),
            json!({"$bucket": {"groupBy": "$n", "boundaries": [0, 9], "output": {"x": {"$push": expression}}}}),
            json!({"$sortByCount": expression}),
            json!({"$replaceWith": {"x": expression}}),
            json!({"$replaceRoot": {"newRoot": {"x": expression}}}),
            json!({"$redact": {"$cond": [expression, "$$KEEP", "$$PRUNE"]}}),
            json!({"$setWindowFields": {"output": {"x": {"$push": expression}}}}),
            json!({"$setWindowFields": {"partitionBy": {"$size": [[expression]]}, "output": {"x": {"$sum": 1}}}}),
            json!({"$fill": {"output": {"x": {"value": expression}}}}),
        ];
        stages.extend(holders.map(|stage| (name, stage)));
    }
    stages
}

fn shop(mut metadata: Value) -> TestAppBuilder {
    metadata["mcp"] = json!({"enabled": true, "description": "Items.", "aggregate": true});
    let item = json!({"_id": "a", "n": 1, "name": "bolt", "tags": ["x", "y"], "lines": [{"sku": "s", "n": 2}],
        "at": [0, 0], "maker": {"$ref": "makers", "$id": 7}});
    TestApp::builder()
        .config("limits: {calls_per_second: 10000}")
        .collection("shop.items", metadata)
        .documents("shop.items", item)
}

/// Collects every request that was not refused by name, so that one run reports them all.
#[derive(Default)]
struct Lapses(Vec<String>);

impl Lapses {
    fn check_reply(&mut self, operator: &str, request: &Value, reply: &Reply) {
        if !(matches!(reply.status, 400 | 403 | 422) && reply.text.contains(operator)) {
            self.0.push(format!("{request}: {} {}", reply.status, reply.text));
        }
    }

    async fn check_tool(&mut self, agent: &Agent, operator: &str, action: &str, args: Value) {
        match agent.call(ITEMS, action, args.clone()).await {
            Err(error)
                if ["invalid_argument", "forbidden"].contains(&&*error.code)
                    && error.message.contains(operator) => {}
            other => self.0.push(format!("{action} {args}: {other:?}")),
        }
    }

    #[track_caller]
    fn assert_none(self) {
        assert!(self.0.is_empty(), "{} were not refused by name:\n{}", self.0.len(), self.0.join("\n"));
    }
}

#[tokio::test]
async fn undocumented_operators_are_refused_in_reads() {
    let app = shop(json!({})).start().await;
    let (admin, agent, mut lapses) = (app.admin(), app.admin().agent().await, Lapses::default());
    let mut cases = vec![(
        "$_internalSchemaMinProperties",
        "keys",
        json!({"lines": {"$elemMatch": {"$_internalSchemaMinProperties": 0}}}),
    )];
    for (name, expression) in undocumented_expressions() {
        cases.push((name, "keys", json!({"x": expression})));
        cases.push((name, "keys", json!({"x": {"y": {"$concatArrays": [[expression]]}}})));
        cases.push((name, "sort", json!({"n": {"$meta": expression}})));
    }
    cases.extend(undocumented_filters().into_iter().map(|(name, filter)| (name, "filter", filter)));
    for (name, stage) in undocumented_stages() {
        cases.push((name, "pipeline", json!([{"$facet": {"inner": [stage]}}])));
        cases.push((name, "pipeline", json!([stage])));
    }
    for (name, parameter, value) in cases {
        let (paths, actions): (&[&str], &[&str]) = match parameter {
            "filter" => (&["", "/a", "/_size"], &["query", "size"]),
            "keys" => (&["", "/a"], &["query"]),
            "sort" => (&[""], &["query"]),
            _ => (&[""], &["aggregate"]),
        };
        for path in paths {
            let reply = admin.get(&format!("{ITEMS}{path}")).query(parameter, &value).await;
            lapses.check_reply(name, &json!([path, parameter, value]), &reply);
        }
        for action in actions {
            lapses.check_tool(&agent, name, action, json!({parameter: value})).await;
        }
    }
    for (name, expression) in undocumented_expressions() {
        lapses.check_tool(&agent, name, "get", json!({"id": "a", "keys": {"x": expression}})).await;
        let reply = admin.get("/shop/items/a").query("shardkey", json!({"$expr": expression})).await;
        lapses.check_reply(name, &json!("shardkey"), &reply);
    }
    lapses.assert_none();
}

#[tokio::test]
async fn undocumented_operators_are_refused_in_writes_and_indexes() {
    let app = shop(json!({})).start().await;
    let (admin, agent, mut lapses) = (app.admin(), app.admin().agent().await, Lapses::default());
    let before = app.mongo.find("shop.items", json!({})).await;
    for (name, expression) in undocumented_expressions() {
        for stage in [
            json!({"$set": {"x": expression}}),
            json!({"$replaceWith": {"$mergeObjects": ["$$ROOT", {"x": expression}]}}),
        ] {
            lapses.check_reply(name, &stage, &admin.patch("/shop/items/a", json!([stage])).await);
        }
    }
    let length = json!({"$_internalSchemaMinLength": 9});
    for (name, condition) in [
        ("$_internalSchemaMinLength", json!({"tags": length})),
        ("$_internalSchemaMinLength", json!({"lines": {"sku": length}})),
        ("$_internalSchemaMaxProperties", json!({"lines": {"$or": [{"$_internalSchemaMaxProperties": 1}]}})),
    ] {
        let update = json!({"$pull": condition});
        lapses.check_reply(name, &update, &admin.patch("/shop/items/a", update.clone()).await);
        lapses.check_reply(name, &update, &admin.patch("/shop/items/*?filter={n:1}", update.clone()).await);
        lapses.check_tool(&agent, name, "update", json!({"id": "a", "body": update})).await;
        lapses.check_tool(&agent, name, "update_many", json!({"filter": {"n": 1}, "body": update})).await;
    }
    for (number, (name, filter)) in undocumented_filters().into_iter().enumerate() {
        let index = json!({"keys": {format!("f{number}"): 1}, "ops": {"partialFilterExpression": filter}});
        lapses.check_reply(
            name,
            &index,
            &admin.put(&format!("{ITEMS}/_indexes/i{number}"), index.clone()).await,
        );
        lapses.check_tool(&agent, name, "update_many", json!({"filter": filter, "body": {"n": 2}})).await;
        lapses.check_tool(&agent, name, "delete_many", json!({"filter": filter})).await;
        for path in ["/shop/items/a", "/shop/items/*"] {
            lapses.check_reply(
                name,
                &filter,
                &admin.patch(path, json!({"n": 2})).query("filter", &filter).await,
            );
            lapses.check_reply(name, &filter, &admin.delete(path).query("filter", &filter).await);
        }
    }
    lapses.assert_none();
    assert_eq!(app.mongo.find("shop.items", json!({})).await, before);
}

fn definition(uri: impl ToString, stage: &Value) -> Value {
    json!({"uri": uri.to_string(), "stages": [stage], "mcp": block("A stored pipeline.")})
}

#[tokio::test]
async fn stored_definitions_with_undocumented_operators_do_not_run() {
    let [(emit, script), (constant, expression)] = undocumented_expressions();
    let set = json!({"$set": {"x": expression}});
    let streamed = [
        (emit, json!({"$set": {"x": script}})),
        (constant, json!({"$ifvar": ["absent", {"$match": {}}, set]})),
        ("$_internalSchemaMinProperties", json!({"$match": {"$_internalSchemaMinProperties": 0}})),
    ];
    let mut aggregated = streamed.to_vec();
    let graph = json!({"from": "items", "startWith": "$n", "connectFromField": "n", "connectToField": "n", "as": "x",
        "restrictSearchWithMatch": {"$_internalSchemaMinProperties": 0}});
    aggregated.extend([
        ("$_internalInhibitOptimization", json!({"$_internalInhibitOptimization": {}})),
        (constant, json!({"$lookup": {"from": "items", "pipeline": [set], "as": "x"}})),
        (
            constant,
            json!({"$lookup": {"from": "items", "let": {"v": expression}, "pipeline": [], "as": "x"}}),
        ),
        (constant, json!({"$unionWith": {"coll": "items", "pipeline": [set]}})),
        (constant, json!({"$merge": {"into": "copies", "whenMatched": [set]}})),
        ("$_internalSchemaMinProperties", json!({"$graphLookup": graph})),
    ]);
    let definitions = |cases: &[(&str, Value)]| -> Value {
        cases.iter().enumerate().map(|(number, (_, stage))| definition(number, stage)).collect()
    };
    let mappings = [
        (emit, json!({"find": {"$expr": script}})),
        ("$_internalSchemaMinProperties", json!({"find": {"$_internalSchemaMinProperties": 0}})),
        (constant, json!({"stages": [set]})),
    ];
    let mut builder = shop(json!({"aggrs": definitions(&aggregated), "streams": definitions(&streamed)}))
        .config("aggregation: {stage_blacklist: []}");
    for (number, (_, mut mapping)) in mappings.clone().into_iter().enumerate() {
        (mapping["db"], mapping["collection"]) = ("shop".into(), "items".into());
        let graphql_app = json!({"_id": format!("app{number}"), "descriptor": {"enabled": true},
            "schema": "type Item { n: Int } type Query { items: [Item] }", "mappings": {"Query": {"items": mapping}}});
        builder = builder.documents("restheart.gql-apps", graphql_app);
    }
    let app = builder.start().await;
    let (admin, agent, mut lapses) = (app.admin(), app.admin().agent().await, Lapses::default());

    for (place, action, query, cases) in
        [("_aggrs", "execute", "", &aggregated[..]), ("_streams", "poll", "?poll=0", &streamed[..])]
    {
        for (number, (name, stage)) in cases.iter().enumerate() {
            let path = format!("{ITEMS}/{place}/{number}");
            let reply = admin.get(&format!("{path}{query}")).await;
            if reply.status < 400 || !reply.text.contains(name) {
                lapses.0.push(format!("{place} {stage}: {} {}", reply.status, reply.text));
            }
            // An invalid definition may be left out of the catalog, and then nothing names its fault.
            match agent.call(&path, action, json!({})).await {
                Err(error) if error.mentions(name) || error.code == "unknown_resource" => {}
                other => lapses.0.push(format!("{action} {stage}: {other:?}")),
            }
        }
    }
    let events = admin.get("/shop/items/_streams/0").header("accept", "text/event-stream").open().await;
    if events.status().is_success() {
        lapses.0.push("server-sent events began".into());
    }
    for (number, (name, mapping)) in mappings.iter().enumerate() {
        let reply = admin.post(&format!("/graphql/app{number}"), json!({"query": "{ items { n } }"})).await;
        if !reply.json()["data"]["items"].is_null() || !reply.text.contains(name) {
            lapses.0.push(format!("GraphQL {mapping}: {}", reply.text));
        }
    }
    lapses.assert_none();
}

#[tokio::test]
async fn a_setting_allows_further_operators_by_name() {
    let stage = json!({"$_internalInhibitOptimization": {}});
    let app = shop(json!({"aggrs": [definition("newer", &stage)]}))
        .config("mongo: {extra_operators: [$const, $_internalSchemaMinProperties, $_internalInhibitOptimization]}")
        .start()
        .await;
    let (admin, agent) = (app.admin(), app.admin().agent().await);
    let args = json!({"filter": {"$_internalSchemaMinProperties": 0}, "keys": {"x": {"$const": 42}}});
    assert_eq!(agent.read(ITEMS, "query", args).await.unwrap()["body"], json!([{"_id": "a", "x": 42}]));
    assert_eq!(admin.get("/shop/items/_aggrs/newer").await.expect(200).json()[0]["_id"], "a");

    let [(name, script), _] = undocumented_expressions();
    let mut lapses = Lapses::default();
    lapses.check_tool(&agent, name, "query", json!({"keys": {"x": script}})).await;
    lapses
        .check_tool(
            &agent,
            name,
            "query",
            json!({"filter": {"$_internalSchemaMinProperties": 0, "$expr": script}}),
        )
        .await;
    lapses.assert_none();
}

/// Each matches the one item.
const DOCUMENTED_FILTERS: &str = r#"
    {"n": {"$eq": 1, "$ne": 2, "$gt": 0, "$gte": 1, "$lt": 2, "$lte": 1, "$in": [1], "$nin": [2]}}
    {"$and": [{"n": {"$exists": true}}], "$or": [{"n": {"$type": "int"}}], "$nor": [{"n": {"$not": {"$mod": [2, 1]}}}]}
    {"name": {"$regex": "^B", "$options": "i"}, "$comment": "a note"}
    {"tags": {"$all": ["x"], "$size": 2}, "lines": {"$elemMatch": {"n": {"$gt": 1}, "$or": [{"sku": "s"}]}}}
    {"n": {"$bitsAllSet": 1, "$bitsAnySet": 1, "$bitsAllClear": 2, "$bitsAnyClear": 2}}
    {"$expr": {"$lt": [{"$rand": {}}, 2]}, "$sampleRate": 1}
    {"$text": {"$search": "bolt", "$language": "en", "$caseSensitive": false, "$diacriticSensitive": false}}
    {"at": {"$geoWithin": {"$box": [[-1, -1], [1, 1]]}}}
    {"at": {"$geoWithin": {"$center": [[0, 0], 1]}}}
    {"at": {"$geoWithin": {"$centerSphere": [[0, 0], 1]}}}
    {"at": {"$geoWithin": {"$polygon": [[-1, -1], [0, 2], [1, -1]]}}}
    {"at": {"$geoIntersects": {"$geometry": {"type": "Point", "coordinates": [0, 0]}}}}
    {"at": {"$near": {"$geometry": {"type": "Point", "coordinates": [0, 0]}, "$minDistance": 0, "$maxDistance": 9}}}
    {"at": {"$nearSphere": [0, 0], "$maxDistance": 1}}
    {"maker": {"$ref": "makers", "$id": 7}}
    {"maker": {"$in": [{"$ref": "makers", "$id": 7}, {"$ref": "makers", "$id": 8, "$db": "shop"}]}}
    {"maker.$id": 7}
    {"name": {"$not": {"$eq": {"$price": 1}}}}
    {"$jsonSchema": {"required": ["n"], "properties": {"maker": {"properties": {"$id": {"bsonType": "int"}}}}}}
    {"$jsonSchema": {"properties": {"name": {"enum": ["bolt", {"$price": 1}]}}}}
"#;

/// An operand, and the expression operators that take it.
const DOCUMENTED_EXPRESSIONS: &str = r#"
    "$n" => abs ceil floor exp ln log10 sqrt round trunc sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh
    "$n" => degreesToRadians radiansToDegrees bitNot not isNumber isArray type toBool toDecimal toDouble toInt toLong
    "$n" => toString toHashedIndexKey
    ["$n", 2] => add subtract multiply divide mod pow log atan2 bitAnd bitOr bitXor and or cmp eq ne gt gte lt lte
    ["$n", 2] => ifNull range sum avg min max stdDevPop stdDevSamp
    "$name" => toLower toUpper strLenBytes strLenCP binarySize
    ["$name", "o"] => concat split strcasecmp indexOfBytes indexOfCP
    ["$name", 0, 1] => substr substrBytes substrCP cond
    {"input": "$name"} => trim ltrim rtrim
    {"input": "$name", "regex": "o"} => regexFind regexFindAll regexMatch
    {"input": "$name", "find": "o", "replacement": "e"} => replaceOne replaceAll
    ["$tags"] => size first last reverseArray allElementsTrue anyElementTrue
    ["$tags", 1] => arrayElemAt slice indexOfArray
    ["$tags", ["x"]] => concatArrays in setDifference setEquals setIntersection setIsSubset setUnion
    {"input": "$tags", "n": 1} => firstN lastN maxN minN
    {"input": "$tags", "in": "$$this"} => map
    {"input": "$tags", "cond": true} => filter
    {"input": "$tags", "initialValue": 0, "in": "$$value"} => reduce
    {"input": "$tags", "sortBy": -1} => sortArray
    {"inputs": ["$tags"]} => zip
    {"input": ["$n"], "method": "approximate"} => median
    {"input": ["$n"], "p": [0.5], "method": "approximate"} => percentile
    [[["k", "$n"]]] => arrayToObject
    {"k": "$n"} => objectToArray mergeObjects bsonSize
    {"field": "k", "input": {"k": 1}} => getField unsetField
    {"field": "k", "input": {}, "value": 1} => setField
    {"vars": {"v": 1}, "in": "$$v"} => let
    {"branches": [{"case": true, "then": 1}]} => switch
    {"input": "$n", "to": "string"} => convert
    "$absent" => toObjectId toUUID tsSecond tsIncrement
    "$$NOW" => year month week hour minute second millisecond dayOfMonth dayOfWeek dayOfYear isoWeek isoWeekYear
    "$$NOW" => isoDayOfWeek toDate
    {"date": "$$NOW"} => dateToParts dateToString
    {"date": "$$NOW", "unit": "day"} => dateTrunc
    {"startDate": "$$NOW", "unit": "day", "amount": 1} => dateAdd dateSubtract
    {"startDate": "$$NOW", "endDate": "$$NOW", "unit": "day"} => dateDiff
    {"year": 2025} => dateFromParts
    {"dateString": "2025-01-31"} => dateFromString
"#;

/// The same, for accumulators that are also window functions.
const DOCUMENTED_ACCUMULATORS: &str = r#"
    "$n" => addToSet avg first last max min push stdDevPop stdDevSamp sum
    {} => count
    {"input": "$n", "n": 1} => firstN lastN maxN minN
    {"sortBy": {"n": 1}, "output": "$n"} => top bottom
    {"sortBy": {"n": 1}, "output": "$n", "n": 1} => topN bottomN
"#;

const DOCUMENTED_WINDOW_FUNCTIONS: &str = r#"
    {} => rank denseRank documentNumber
    "$n" => locf linearFill
    ["$n", "$n"] => covariancePop covarianceSamp
    {"input": "$n"} => integral
    {"input": "$n", "N": 2} => expMovingAvg
    {"output": "$n", "by": 1} => shift
"#;

/// Each leaves at least one document.
const DOCUMENTED_STAGES: &str = r#"
    [{"$geoNear": {"near": [0, 0], "spherical": true, "distanceField": "far", "query": {"n": {"$gt": 0}}}}]
    [{"$match": {"$text": {"$search": "bolt"}}}, {"$sort": {"score": {"$meta": "textScore"}}}, {"$skip": 0}, {"$limit": 1}]
    [{"$unwind": {"path": "$tags"}}, {"$unset": "name"}, {"$sample": {"size": 1}}, {"$sortByCount": "$tags"}, {"$count": "n"}]
    [{"$bucket": {"groupBy": "$n", "boundaries": [0, 9]}}, {"$bucketAuto": {"groupBy": "$count", "buckets": 1}}]
    [{"$redact": "$$KEEP"}, {"$replaceRoot": {"newRoot": {"n": "$n"}}}, {"$facet": {"a": [{"$replaceWith": {"m": "$n"}}]}}]
    [{"$densify": {"field": "n", "range": {"step": 1, "bounds": [0, 3]}}}, {"$fill": {"output": {"name": {"value": "none"}}}}]
    [{"$setWindowFields": {"sortBy": {"n": 1}, "output": {"x": {"$derivative": {"input": "$n"}, "window": {"documents": [-1, 0]}}}}}]
    [{"$lookup": {"from": "items", "let": {"n": "$n"}, "pipeline": [{"$match": {"$expr": {"$eq": ["$n", "$$n"]}}}], "as": "x"}}]
    [{"$graphLookup": {"from": "items", "startWith": "$n", "connectFromField": "n", "connectToField": "n", "as": "x", "restrictSearchWithMatch": {"n": {"$exists": true}}}}]
    [{"$unionWith": {"pipeline": [{"$documents": [{"n": {"$add": [1, 1]}}]}]}}]
    [{"$collStats": {"count": {}}}]
    [{"$indexStats": {}}]
"#;

const DOCUMENTED_UPDATES: &str = r#"
    {"$inc": {"a": 1}, "$mul": {"b": 2}, "$min": {"c": 1}, "$max": {"d": 1}, "$bit": {"e": {"or": 1}}}
    {"$rename": {"a": "f"}, "$unset": {"b": ""}, "$setOnInsert": {"g": 1}, "$currentDate": {"h": {"$type": "timestamp"}}}
    {"$push": {"tags": {"$each": ["z"], "$position": 0, "$sort": 1, "$slice": 5}}, "$addToSet": {"i": {"$each": [1, 2]}}}
    {"$pull": {"tags": {"$in": ["z"]}, "lines": {"n": {"$gt": 5}}}, "$pullAll": {"i": [1]}}
    {"$pop": {"i": 1}, "$set": {"lines.$[].n": 3, "owner": {"$ref": "people", "$id": 1}}}
    {"$push": {"links": {"$ref": "people", "$id": 1}}}
    {"$pull": {"links": {"$ref": "people", "$id": 1}}}
    [{"$set": {"j": {"$add": ["$n", 1]}}}, {"$addFields": {"k": 1}}, {"$unset": "k"}, {"$project": {"c": 0}}]
"#;

fn rows(table: &str) -> impl Iterator<Item = &str> {
    table.lines().map(str::trim).filter(|line| !line.is_empty())
}

fn values(table: &str) -> impl Iterator<Item = Value> {
    rows(table).map(|row| serde_json::from_str(row).unwrap())
}

/// An object with a field for each operator of the table, which applies that operator.
fn applications(table: &str) -> Value {
    let mut fields = json!({});
    for (operand, names) in rows(table).map(|row| row.split_once(" => ").unwrap()) {
        for name in names.split(' ') {
            fields[name] = json!({format!("${name}"): serde_json::from_str::<Value>(operand).unwrap()});
        }
    }
    fields
}

#[tokio::test]
async fn documented_operators_and_data_that_looks_like_an_operator_are_let_through() {
    let mut group = applications(DOCUMENTED_ACCUMULATORS);
    group["_id"] = Value::Null;
    let window = |table| json!([{"$setWindowFields": {"sortBy": {"n": 1}, "output": applications(table)}}]);
    let mut ad_hoc = [
        json!([{"$project": applications(DOCUMENTED_EXPRESSIONS)}]),
        json!([{"$group": group}]),
        window(DOCUMENTED_ACCUMULATORS),
        window(DOCUMENTED_WINDOW_FUNCTIONS),
    ];
    let stored = values(DOCUMENTED_STAGES).enumerate();
    let stored: Vec<Value> =
        stored.map(|(uri, stages)| json!({"uri": uri.to_string(), "stages": stages})).collect();
    let app = shop(json!({"aggrs": stored})).config("aggregation: {stage_blacklist: []}").start().await;
    let (admin, agent) = (app.admin(), app.admin().agent().await);
    for (name, index) in [
        ("text", json!({"keys": {"name": "text"}})),
        ("place", json!({"keys": {"at": "2dsphere"}})),
        ("any", json!({"keys": {"$**": 1}})),
        ("some", json!({"keys": {"n": 1}, "ops": {"partialFilterExpression": {"n": {"$gt": 5}}}})),
    ] {
        admin.put(&format!("{ITEMS}/_indexes/{name}"), index).await.expect(201);
    }

    if app.mongo.major_version().await < 8 {
        let newer = ["bitAnd", "bitNot", "bitOr", "bitXor", "median", "percentile", "toUUID"];
        ad_hoc[0][0]["$project"].as_object_mut().unwrap().retain(|name, _| !newer.contains(&name.as_str()));
    }
    for filter in values(DOCUMENTED_FILTERS) {
        let found = admin.get(ITEMS).query("filter", &filter).await.expect(200).json();
        assert_eq!(found[0]["_id"], "a", "{filter}");
    }
    for pipeline in ad_hoc {
        let result = agent.read(ITEMS, "aggregate", json!({"pipeline": pipeline})).await.unwrap();
        assert!(result["body"][0].is_object(), "{pipeline}");
    }
    for (number, definition) in stored.iter().enumerate() {
        let output = admin.get(&format!("{ITEMS}/_aggrs/{number}")).await.expect(200).json();
        assert!(output[0].is_object(), "{definition}");
    }
    let price = json!({"$literal": {"$price": 5}});
    for (keys, field, expected) in [
        (json!({"tags": {"$slice": [1, 1]}}), "tags", json!(["y"])),
        (json!({"lines": {"$elemMatch": {"n": {"$gt": 1}}}}), "lines", json!([{"sku": "s", "n": 2}])),
        (
            json!({"x": {"$literal": {"$const": {"$_internalJsEmit": 1}}}}),
            "x",
            json!({"$const": {"$_internalJsEmit": 1}}),
        ),
        (json!({"x": {"$getField": {"field": {"$literal": "$price"}, "input": price}}}), "x", json!(5)),
        (json!({"x": "$maker.$id"}), "x", json!(7)),
    ] {
        let item = admin.get("/shop/items/a").query("keys", &keys).await.expect(200).json();
        assert_eq!(item[field], expected, "{keys}");
    }
    for update in values(DOCUMENTED_UPDATES) {
        let reply = admin.patch("/shop/items/a", update.clone()).await;
        assert_eq!(reply.status, 200, "{update}: {}", reply.text);
    }
    admin.post(ITEMS, json!({"_id": "b", "quote": {"$price": 5}})).await.expect(201);
    admin.patch("/shop/items/b", json!({"$set": {"offer": {"$price": 4}}})).await.expect(200);
    let kept = admin.get("/shop/items/b").await.expect(200).json();
    assert_eq!((&kept["quote"], &kept["offer"]), (&json!({"$price": 5}), &json!({"$price": 4})));
}

#[tokio::test]
async fn a_filter_that_only_a_permission_reads_is_checked_too() {
    let rules = json!({"readFilter": {"$and": ["@filter"]}});
    let app = shop(json!({"aggrs": [{"uri": "all", "stages": []}]}))
        .user("reader", &["reader"])
        .permission(super::allow("reader", "method(GET)", rules))
        .start()
        .await;
    let read = |filter: Value| app.user("reader").get("/shop/items/_aggrs/all").query("filter", filter);
    assert_eq!(read(json!({"n": 2})).await.expect(200).json(), json!([]));
    read(json!({"$expr": {"$function": {"body": "function() { return 1 }", "args": [], "lang": "js"}}}))
        .await
        .expect(403);
    assert!(read(json!({"$expr": {"$const": 1}})).await.expect(400).text.contains("$const"));
}
