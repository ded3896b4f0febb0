//! Files go in and come out whole, and are the drivers' kind of file.

use futures::{AsyncReadExt, AsyncWriteExt, StreamExt};

use super::*;

#[tokio::test]
async fn the_driver_reads_what_docent_stores_and_the_reverse() {
    let app = with_bucket(docs()).await;
    let (admin, bucket) = (app.admin(), app.mongo.client.database("docs").gridfs_bucket(None));
    for length in [0, 1, CHUNK_BYTES, 5 * CHUNK_BYTES + 7] {
        let (content, id) = (noise(1, length), format!("f{length}"));
        upload(&admin, &format!("/{id}"), json!({}), &content).await.expect(201);
        let mut read = Vec::new();
        bucket.open_download_stream(id.as_str().into()).await.unwrap().read_to_end(&mut read).await.unwrap();
        assert!(read == content && content_of(&admin, &id).await == content, "{length}");

        let id = format!("d{length}");
        let mut writing =
            bucket.open_upload_stream("d").id(id.as_str().into()).chunk_size_bytes(70_000).await.unwrap();
        writing.write_all(&content).await.unwrap();
        writing.close().await.unwrap();
        assert!(content_of(&admin, &id).await == content, "{length}");
        upload(&admin, &format!("/{id}"), json!({}), b"new").await.expect(200);
        assert_eq!(content_of(&admin, &id).await, b"new");
    }
    assert_eq!(chunk_count(&app).await, 1 + 1 + 6 + 4);
}

#[tokio::test]
async fn a_file_is_described_changed_and_deleted_as_in_restheart() {
    let app = with_bucket(docs()).await;
    let admin = app.admin();
    let made = upload(&admin, "", json!({}), b"%PDF-1.4 x").await.expect(201);
    let file = admin.get(&made.header("location").unwrap().replace(&app.url, "")).await.expect(200).json();
    assert_eq!(
        json!([file["filename"], file["length"], file["metadata"]["contentType"]]),
        json!(["file", 10, "application/pdf"])
    );
    upload(&admin, "", json!({"_id": "a", "filename": "é \"1\".txt", "kind": 1}), b"0123456789")
        .await
        .expect(201);
    upload(&admin, "", json!({"_id": "a"}), b"other").await.expect(409);
    upload(&admin, "/a", json!({"_id": "b"}), b"other").await.expect(400);
    upload(&admin, "/a", json!([1]), b"other").await.expect(400);
    let etag = admin.get("/docs/fs.files/a/binary").await.header("etag").unwrap().to_owned();
    app.script(&format!(
        r#"GET /docs/fs.files/a/binary => 200 && says 0123456789 && header content-type text/plain
            && header content-disposition filename="_ _1_.txt"; filename*=UTF-8''%C3%A9%20%221%22.txt
         GET /docs/fs.files/a/binary If-None-Match:{etag}            => 304
         GET /docs/fs.files/a If-None-Match:{etag}                   => 304
         GET /docs/fs.files/a/binary Range:bytes=2-4                 => 206 && says 234 && header content-range 2-4/10
         GET /docs/fs.files/a/binary Range:bytes=8-99                => 206 && header content-range 8-9/10
         GET /docs/fs.files/a/binary Range:bytes=-99                 => 206 && header content-range 0-9/10
         GET /docs/fs.files/a/binary Range:bytes=10-                 => 416 && header content-range */10
         GET /docs/fs.files/a/binary Range:bytes=0-1,4-5             => 200
         GET /docs/fs.files/a/binary Range:bytes=2-4 If-Range:stale  => 200
          POST /docs/fs.files {{a: 1}}                                => 400 && says multipart
         PATCH /docs/fs.files/a {{$inc: {{kind: 1}}}}                => 400
         PATCH /docs/fs.files/nope {{kind: 2}}                       => 404
         PATCH /docs/fs.files/a {{metadata: {{filename: 'b.txt', length: 1}}}} => 200
         PATCH /docs/fs.files/a If-Match:{etag} {{kind: 2}}          => 412
         GET /docs/fs.files/a?keys={{filename:1,length:1,'metadata.kind':1}}
            => 200 && {{_id: a, length: 10, filename: b.txt, metadata: {{kind: 1}}}}
         PUT /docs/fs.files/a {{tag: 1}}                             => 200
         GET /docs/fs.files/a                                        => 200 && lacks kind
         GET /docs/fs.files/a/binary       => 200 && says 0123456789 && header content-type octet-stream
         GET /docs/fs.files/_size                                    => 200 && {{_size: 2}}
         DELETE /docs/fs.files/a                                     => 204
         GET /docs/fs.files/a/binary                                 => 404
         DELETE /docs/fs.files/*                                     => 400
         DELETE /docs/fs.files/*?filter={{length:10}}                => 200 && says "deleted":1"#
    ))
    .await;
    assert_eq!(chunk_count(&app).await, 0);

    let etag = admin.get("/docs/fs.files/_meta").await.header("etag").unwrap().to_owned();
    upload(&admin, "/a", json!({}), b"kept").await.expect(201);
    admin.delete(BUCKET).await.expect(409);
    assert_eq!(content_of(&admin, "a").await, b"kept");
    admin.delete(BUCKET).header("if-match", &etag).await.expect(204);
    assert_eq!(chunk_count(&app).await, 0);
}

#[tokio::test]
async fn any_range_gives_just_its_bytes() {
    let app = with_bucket(docs()).await;
    let (content, mut random) = (noise(2, 3 * CHUNK_BYTES + 5), fastrand::Rng::with_seed(3));
    upload(&app.admin(), "/a", json!({}), &content).await.expect(201);
    for _ in 0..20 {
        let mut near_an_edge = || (random.usize(0..4) * CHUNK_BYTES + random.usize(0..4)).saturating_sub(2);
        let mut ends = [near_an_edge(), near_an_edge()];
        ends.sort();
        let [first, last] = ends;
        let request =
            app.admin().get("/docs/fs.files/a/binary").header("range", &format!("bytes={first}-{last}"));
        assert!(request.open().await.bytes().await.unwrap() == content[first..=last], "{ends:?}");
    }
}

#[tokio::test]
async fn a_large_file_passes_through_in_little_memory() {
    const MEBIBYTES: usize = 128;
    let app = with_bucket(docs()).await;
    upload(&app.admin(), "/warm", json!({}), &noise(4, 1 << 20)).await.expect(201);
    let (before, piece) = (app.peak_memory(), bytes::Bytes::from(noise(5, 1 << 20)));
    let pieces = std::iter::repeat_n(piece, MEBIBYTES).chain([FORM_END.into()]);
    let form = futures::stream::iter([form_start(&json!({})).into()].into_iter().chain(pieces));
    sending_form(&app.admin(), "/big")
        .body(reqwest::Body::wrap_stream(form.map(Ok::<_, std::io::Error>)))
        .await
        .expect(201);
    let (mut response, mut length) = (app.admin().get("/docs/fs.files/big/binary").open().await, 0);
    while let Some(bytes) = response.chunk().await.unwrap() {
        length += bytes.len();
    }
    assert_eq!(length, MEBIBYTES << 20);
    assert!(app.peak_memory() - before < 32 << 20, "{before} became {}", app.peak_memory());
}

#[tokio::test]
async fn a_stored_page_is_sandboxed() {
    let app = with_bucket(docs()).await;
    for metadata in
        [json!({}), json!({"contentType": "image/svg+xml"}), json!({"contentType": "text/html\r\nX: y"})]
    {
        upload(&app.admin(), "/page", metadata, b"<html><script>alert(1)</script>").await;
        let reply = app.admin().get("/docs/fs.files/page/binary").await.expect(200);
        assert!(reply.header("content-security-policy").unwrap().starts_with("sandbox;"));
        assert_eq!(reply.header("x-content-type-options"), Some("nosniff"));
    }
}

#[tokio::test]
async fn a_collection_that_is_only_named_like_a_bucket_stays_a_collection() {
    let app = docs().documents("docs.fs.files", json!({"_id": "case", "open": true})).start().await;
    upload(&app.admin(), "", json!({}), b"x").await.expect(400);
    app.script(
        "POST /docs/fs.files {_id: 'other'}               => 201
         PATCH /docs/fs.files/case {$inc: {hearings: 1}}  => 200
         GET /docs/fs.files/case                          => 200 && {_id: case, open: true, hearings: 1}
         GET /docs/fs.files/case/binary                   => 404",
    )
    .await;
}

#[tokio::test]
async fn a_files_document_can_be_sent_back_whatever_a_driver_added() {
    let app = with_bucket(docs()).await;
    let (admin, path) = (app.admin(), format!("{BUCKET}/a"));
    upload(&admin, "/a", json!({"filename": "old.txt", "owner": "ann"}), b"text").await.expect(201);
    let own = doc! { "$set": { "contentType": "text/plain", "encoding": "utf-8" } };
    app.mongo.collection("docs.fs.files").update_one(doc! {}, own).await.unwrap();
    let mut file = admin.get(&path).await.json();
    admin.put(&path, file.clone()).await.expect(200);
    let stored = admin.get(&path).await.json();
    assert!(stored["metadata"]["owner"] == "ann" && stored["metadata"].get("length").is_none(), "{stored}");
    assert_eq!(stored["encoding"], "utf-8");

    file["filename"] = "new.txt".into();
    assert!(admin.put(&path, file.clone()).await.expect(400).text.contains("`metadata.filename` differ"));
    app.anonymous().put(&path, file.clone()).await.expect(401);
    file["metadata"]["filename"] = "new.txt".into();
    admin.put(&path, file).await.expect(200);
    assert_eq!(admin.get(&path).await.json()["filename"], "new.txt");
}

#[tokio::test]
async fn a_file_that_is_deleted_under_another_spelling_leaves_no_chunks() {
    let app = with_bucket(docs()).await;
    app.mongo.collection("docs.fs.files").drop().await.unwrap();
    let caseless = doc! { "create": "fs.files", "collation": { "locale": "en", "strength": 2 } };
    app.mongo.client.database("docs").run_command(caseless).await.unwrap();
    let node = app.another_node("{}").await;
    upload(&node.admin(), "/Doc", json!({}), b"text").await.expect(201);
    assert_eq!(chunk_count(&app).await, 1);
    node.admin().delete(&format!("{BUCKET}/DOC")).await.expect(204);
    assert_eq!(chunk_count(&app).await, 0);
}
