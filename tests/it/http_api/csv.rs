//! `POST /csv`.

use http::Method;
use serde_json::json;

use super::shop;
use crate::support::definitions::may_write;
use crate::support::{Caller, Reply};

async fn import(caller: &Caller, query: &str, file: impl AsRef<[u8]>) -> Reply {
    let request = caller.request(Method::POST, &format!("/csv?db=shop&{query}"));
    request.header("content-type", "text/csv").body(file.as_ref().to_vec()).await
}

#[tokio::test]
async fn a_file_gives_the_same_rows_however_it_was_saved() {
    let app = shop().start().await;
    let clean = "sku,name,qty,zip,tags\nk1,\"Säge, \"\"big\"\"\",2,007,[1]\n2,,1.5,12345678901234567890123,true,more\n";
    let utf16 = "\u{feff}".encode_utf16().chain(clean.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let saved: [(&str, Vec<u8>); 6] = [
        ("", clean.into()),
        ("", format!("\u{feff}{}\r\n,,,,\r\n", clean.replace('\n', "\r\n")).into()),
        ("", clean.replace('\n', "\r").into()),
        ("", utf16),
        ("", format!("sep=;\r\n{}", clean.replace(',', ";").replace("; ", ", ")).into()),
        ("&sep=%3B", clean.replace(',', ";").replace("; ", ", ").into()),
    ];
    for (number, (options, file)) in saved.iter().enumerate() {
        import(&app.admin(), &format!("coll=c{number}&id=0&props=from&values=file{options}"), file)
            .await
            .expect(200);
        app.script(&format!(
            r#"GET /shop/c{number} => 200 && [{{_id: k1, name: 'Säge, "big"', qty: 2, zip: '007', tags: [1], from: file}},
             .. {{_id: 2, name: '', qty: 1.5, zip: '12345678901234567890123', tags: true, unnamed_0: more, from: file}}]"#
        ))
        .await;
    }
    import(&app.admin(), "coll=items", "sku,name\n").await.expect(304);
    app.script("POST /csv?db=shop&coll=items {} => 400 && says text/csv").await;
}

#[tokio::test]
async fn a_bad_row_is_named_by_its_line_and_nothing_is_stored() {
    let schema = json!({"properties": {"qty": {"type": "integer"}}});
    let rule = json!({"name": "stocked", "stages": [{"_$match": {"qty": {"_$lt": 0}}}]});
    let app =
        shop().collection("shop.items", json!({"jsonSchema": schema, "constraints": [rule]})).start().await;
    let before = app.mongo.find("shop.items", json!({})).await;
    for (options, file, status, cause) in [
        ("", &b"id,qty\nx,1\n\n\"y\ny\",2\nz,many\n"[..], 400, "Line 6"),
        ("", b"id,qty\nx,1\na,2\n", 409, "Line 3"),
        ("", b"id,qty\nx,1\ny\n", 400, "Line 3"),
        ("", b"id,qty\nx,1\n\"y,2\nz,3\n", 400, "Line 3: a quote"),
        ("", b"id,qty\nx,1\n\xe4,2\n", 400, "Line 3: this is not UTF-8"),
        ("", b"id,qty\nx,\"1\ny,2\nz,\"3\n", 400, "Line 2: a quote"),
        ("", b"id,qty\nx,\"cut off", 400, "Line 2: a quote"),
        ("", b"id, name\nx, \"a, b\"\n", 400, "Line 2: a space"),
        ("", b"id,Price (incl. VAT)\nx,1\n", 400, "Line 1: the column"),
        ("", b"id,Q.1\nx,1\n", 400, "Line 1: the column"),
        ("", b"id,No.\nx,1\n", 400, "Line 1: the column"),
        ("", b"id;qty\nx;1\n", 400, "sep=%3B"),
        ("&sep=%3B", b"sep=;\r\nid;qty\r\nx;many\r\n", 400, "Line 3"),
        ("&writeConcern=bogus", b"id,qty\nx,1\n", 400, "writeConcern"),
        ("&undo=1", b"id,qty\nx,1\n", 400, "`undo`"),
        ("", b"id,qty,qty\nx,1,2\n", 400, "Line 1"),
        ("", b"id,qty\nx,1\ny,-1\n", 409, "stocked"),
        ("&update=true", b"id,qty\na,5\nb,many\n", 400, "Line 3"),
        ("&update=true", b"id,qty\na,5\nb,-1\n", 409, "stocked"),
    ] {
        let reply = import(&app.admin(), &format!("coll=items&id=0{options}"), file).await;
        assert!(reply.status == status && reply.text.contains(cause), "{cause}: {reply:?}");
    }
    assert_eq!(app.mongo.find("shop.items", json!({})).await, before);
}

#[tokio::test]
async fn rows_update_by_id() {
    let app = shop().start().await;
    import(&app.admin(), "coll=items&id=1&update=true", "qty,id\n5,b\n6,7\n").await.expect(200);
    let conditional = "id,qty,_filter\nc,8,{kind:'tool'}\nd,8,{kind:'tool'}\nnew,8,\n";
    import(&app.admin(), "coll=items&id=0&update=true&upsert=false", conditional).await.expect(200);
    app.script(
        "GET /shop/items?filter={qty:{$gt:3}} => 200
            && [{_id: c, qty: 8, kind: tool}, {_id: b, qty: 5, kind: part}, {_id: 7, qty: 6}]",
    )
    .await;
}

#[tokio::test]
async fn an_import_is_judged_as_writes_to_its_collection() {
    let rules = json!({"writeFilter": {"kind": "tool"}, "mergeRequest": {"by": "@user._id"}});
    let own = json!({"_id": "items", "roles": ["clerk"], "predicate": "path-prefix('/shop/items')", "mongo": rules});
    let app = shop()
        .user("clerk", &["clerk"])
        .user("importer", &["importer"])
        .permission(json!([own, may_write("importer", "/csv")]))
        .start()
        .await;
    let (clerk, file) = (app.user("clerk"), "id,kind,by\nx,tool,other\n");
    import(&app.user("importer"), "coll=items&id=0", file).await.expect(403);
    import(&app.anonymous(), "coll=items&id=0", file).await.expect(401);
    import(&app.anonymous(), "coll=items", "a\n\"unread").await.expect(401);
    assert!(
        import(&clerk, "coll=items&id=0&update=true", file).await.expect(403).text.contains("allowWriteMode")
    );
    import(&clerk, "coll=new&id=0", file).await.expect(403);
    import(&app.admin(), "coll=_properties&id=0", file).await.expect(403);
    import(&clerk, "coll=items&id=0&update=true&upsert=false", "id,qty\na,9\nb,9\n").await.expect(200);
    import(&clerk, "coll=items&id=0", file).await.expect(200);
    app.script("GET /shop/items?filter={by:'clerk'} => 200 && ids x a\nGET /shop => 200 && [items]").await;
}

#[tokio::test]
async fn quotes_keep_a_cell_as_text_unless_every_cell_has_them() {
    let app = shop().start().await;
    let mixed = "id,zip,note,size,at.x,tags.0,tags.1\n1,\"123\",\"two\nlines\",6\" nail,2,a,b\n";
    import(&app.admin(), "coll=mixed&id=0", mixed).await.expect(200);
    import(&app.admin(), "coll=quoted&id=0", "\"id\",\"qty\"\n\"1\",\"2\"\n").await.expect(200);
    app.script(
        r#"GET /shop/mixed => 200 && [{_id: 1, zip: '123', note: "two\nlines", size: '6" nail', at: {x: 2}, tags: [a, b]}]
           GET /shop/quoted => 200 && [{_id: 1, qty: 2}]"#,
    )
    .await;
}

#[tokio::test]
async fn permissions_see_an_imports_headers_and_parameters() {
    let predicate =
        "path-prefix('/shop/items') and not equals(%{i,X-Outside},'1') and qparams-contain(ticket)";
    let rules = json!({"mergeRequest": {"ticket": "@qparams['ticket']"}});
    let own = json!({"_id": "items", "roles": ["clerk"], "predicate": predicate, "mongo": rules});
    let app = shop().user("clerk", &["clerk"]).permission(own).start().await;
    for (options, file) in [("", "id\nx\n"), ("&update=true&upsert=false", "id,qty\na,9\n")] {
        let send = |more: &str, outside: &str| {
            let request = app
                .user("clerk")
                .request(Method::POST, &format!("/csv?db=shop&coll=items&id=0{options}{more}"));
            request.header("content-type", "text/csv").header("x-outside", outside).body(file)
        };
        send("&ticket=T7", "1").await.expect(403);
        send("", "0").await.expect(403);
        send("&ticket=T7", "0").await.expect(200);
    }
    app.script("GET /shop/items?filter={ticket:'T7'} => 200 && ids x a").await;
}

#[tokio::test]
async fn a_password_that_is_no_text_is_named_by_its_line() {
    let app = shop().start().await;
    let request = app.admin().request(Method::POST, "/csv?db=restheart&coll=users&id=0");
    let file = "name,password\nfirst,long-enough\nsecond,12345678\n";
    let reply = request.header("content-type", "text/csv").body(file).await.expect(400);
    assert!(reply.text.contains("Line 3: `password` must be text"), "{reply:?}");
}
