//! Malformed, oversized and untidy input.

use http::Method;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::shop_with_notes;
use crate::support::PATIENCE;

#[tokio::test]
async fn a_malformed_request_is_told_the_cause_and_the_position_and_stores_nothing() {
    let app = shop_with_notes().start().await;
    app.script(
        r#"
        POST /shop/notes {"a": 1 "b": 2}              => 400 && says expected && says line 1, column 9
        POST /shop/notes [{a: 1}, {a: }]              => 400 && says column 14
        POST /shop/notes {a: 'open}                   => 400 && says never closed && says column 5
        POST /shop/notes {a: 1} {b: 2}                => 400 && says column 8
        POST /shop/notes {a: 1, a: 2}                 => 400 && says twice
        POST /shop/notes {a: {$oid: 'short'}}         => 400 && says $oid && says column 5
        POST /shop/notes {a: ISODate('31/01/2025')}   => 400 && says ISO 8601
        POST /shop/notes {a: 99999999999999999999}    => 400 && says 64 bits
        POST /shop/notes {"a\u0000": 1}               => 400 && says NUL
        POST /shop/notes {a: “curly”}                 => 400 && says quote
        POST /shop/notes "text"                       => 400 && says object
        POST /shop/notes {'a.999999999': 1}           => 400
        POST /shop/notes {_id: /pattern/}             => 400
        POST /shop/notes {_id: {$gt: 1}}              => 400 && says `_id`
        PATCH /shop/items/a {$inc: {qty: 'one'}}      => 400 && says `$inc` of `qty` needs a number
        PATCH /shop/items/a {'a..b': 1}               => 400 && says `a..b` && says empty part
        PATCH /shop/items/a {$pop: {tags: 2}}         => 400 && says 1 or -1
        PATCH /shop/items/a {$rename: {qty: 1}}       => 400 && says as text
        PATCH /shop/items/a {$pullAll: {tags: 1}}     => 400 && says an array
        PATCH /shop/items/a [{$set: {a: 1}}, {$match: {}}] => 400 && says Stage 1
        PUT /SHOP                                     => 400 && says only in case
        POST /shop/notes Content-Type:application/x-www-form-urlencoded {"a":1} => 400 && says Content-Type

        GET /shop/items?filter={qty:                  => 400 && says filter && says column 6
        GET /shop/items?filter=[1]                    => 400 && says filter
        GET /shop/items?filter={qty:{$gte_:1}}        => 400 && says $gte
        GET /shop/items?filter={qty:{$in:1}}          => 400 && says `$in` of `qty` needs an array
        GET /shop/items?filter={$or:[]}               => 400 && says `$or` needs an array
        GET /shop/items?filter={kind:{$regex:'('}}    => 400
        GET /shop/items?filter=%FF                    => 400 && says UTF-8
        GET /shop/items?sort={qty:'up'}               => 400
        GET /shop/items?sort={qty                     => 400 && says sort
        GET /shop/items?keys={qty:1,kind:0}           => 400
        GET /shop/items?keys=qty                      => 400 && says keys
        GET /shop/items?page=0                        => 400 && says page
        GET /shop/items?page=two                      => 400 && says page
        GET /shop/items?page=99999999999999999999     => 400
        GET /shop/items?pagesize=-1                   => 400 && says pagesize
        GET /shop/items?pagesize=1001                 => 400 && says 1000
        GET /shop/items?rep=fancy                     => 400 && says rep
        GET /shop/items/%FF                           => 400
        GET /shop/it%00ems                            => 400
        GET /shop/items?sort=a%00b                    => 400
        GET /shop/items?hint=-a%00b                   => 400
        PUT /shop/bins [1]                            => 400
        GET /shop                                     => 200 && ['items', 'notes']
        "#,
    )
    .await;
    let latin_1 =
        app.admin().request(Method::POST, "/shop/notes").body(&b"{\"name\": \"caf\xE9\"}"[..]).await;
    assert!(latin_1.expect(400).text.contains("UTF-8"));
    assert!(app.mongo.find("shop.notes", json!({})).await.is_empty());
}

#[tokio::test]
async fn input_past_a_limit_is_refused_without_being_read() {
    let app = shop_with_notes().config("limits: {max_body_bytes: 200000, max_depth: 20}").start().await;
    let nested = |depth: usize| format!("{}1{}", "{a:".repeat(depth), "}".repeat(depth));
    app.script(&format!(
        "
        POST /shop/notes {}         => 201
        POST /shop/notes {}         => 400 && says max_depth
        POST /shop/notes {}         => 400 && says max_depth && says column 21
        GET /shop/items?filter={}   => 400 && says max_depth
        GET /shop/notes/_size       => 200 && {{_size: 1}}
        ",
        nested(20),
        nested(21),
        "[".repeat(100_000),
        nested(21),
    ))
    .await;

    // The body is announced and never sent, so only a refusal that does not wait for it can arrive.
    let token = app.admin().token().await;
    let mut socket = tokio::net::TcpStream::connect(app.url.trim_start_matches("http://")).await.unwrap();
    let head = format!("Host: localhost\r\nAuthorization: Bearer {token}\r\nContent-Length: 200001");
    socket.write_all(format!("POST /shop/notes HTTP/1.1\r\n{head}\r\n\r\n").as_bytes()).await.unwrap();
    let mut status = String::new();
    tokio::time::timeout(PATIENCE, BufReader::new(socket).read_line(&mut status)).await.unwrap().unwrap();
    assert!(status.starts_with("HTTP/1.1 413"), "{status}");
}

#[tokio::test]
async fn a_body_as_editors_save_it_is_stored_like_a_clean_one() {
    let app = shop_with_notes().start().await;
    let expected = json!({"name": "Café 倉庫 مخزن 📦", "größe": 1});
    let clean = serde_json::to_string_pretty(&expected).unwrap();
    let saved = [
        (format!("\u{feff}{clean}"), "application/json"),
        (format!("{}\r\n\r\n", clean.replace('\n', "\r\n")), "application/json"),
        (clean.replace("  ", "\t"), "Application/JSON; charset=UTF-8"),
        (clean.replace('é', "\\u00e9").replace('📦', "\\ud83d\\udce6"), "application/json;charset=utf-8"),
    ];
    for (body, content_type) in saved {
        let request = app.admin().request(Method::PUT, "/shop/notes/a?wm=upsert").body(body.clone());
        assert!(request.header("content-type", content_type).await.status < 300, "{body:?}");
        let stored = app.admin().get("/shop/notes/a?keys={_id:0,_etag:0}").await.json();
        assert_eq!(stored, expected, "{body:?}");
    }
}

#[tokio::test]
async fn dotted_keys_cannot_blow_a_small_body_up_into_nulls() {
    let app = shop_with_notes().start().await;
    let fields = |value: &str| (0..150).map(|n| format!("'k{n}.999': {value}")).collect::<Vec<_>>().join(",");
    let (wide, stamps) = (fields("1"), fields("true"));
    let many = ["{'a.999': 1}"; 150].join(",");
    let filled = (0..2000).map(|index| format!("'a.{index}': 1")).collect::<Vec<_>>().join(",");
    app.script(&format!(
        "
        POST /shop/notes {{{wide}}}                         => 400 && says nulls
        POST /shop/notes [{many}]                           => 400 && says nulls
        PUT /shop/notes/a?wm=upsert {{$currentDate: {{{stamps}}}}} => 400 && says nulls
        PATCH /shop/notes {{$set: {{{wide}}}}}              => 400 && says nulls
        POST /shop/notes {{{filled}}}                       => 201
        GET /shop/notes/_size                               => 200 && {{_size: 1}}
        "
    ))
    .await;
}
